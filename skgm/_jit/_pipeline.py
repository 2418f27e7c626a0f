"""numba's compiler, less the work that these kernels gain nothing from.

By default each function is optimised three times over and turned into machine code,
and a helper goes through all of that again within each of its callers.
"""

from __future__ import annotations

import gc
from functools import cache
from typing import Any

from llvmlite import binding as llvm
from numba.core import ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import LoweringPass, register_pass
from numba.core.typed_passes import AnnotateTypes, NopythonRewrites


@cache
def _machine(triple: str, cpu: str, features: str) -> Any:
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features)


class _Library(JITCodeLibrary):
    """Optimises once, when the helpers have been linked in."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            # The wrapper only unpacks Python's arguments.
            if function.name.startswith("_ZN7cpython"):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = str(self.codegen.target_data)

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = True
        # Vector loops are still interleaved, which is the unrolling that pays.
        options.loop_unrolling = False
        builder = llvm.create_pass_builder(
            _machine(*self.codegen.magic_tuple()), options
        )
        # Counting references would keep loops from vectorising, so that goes first.
        tidy = llvm.create_new_module_pass_manager()
        tidy.add_always_inliner_pass()
        tidy.add_sroa_pass()
        tidy.add_instruction_combine_pass()
        tidy.add_simplify_cfg_pass()
        tidy.add_refprune_pass()
        tidy.run(self._final_module, builder)
        full = builder.getModulePassManager()
        full.add_refprune_pass()
        full.run(self._final_module, builder)


class _HelperLibrary(_Library):
    """Hands its code to the callers as it is, and makes no machine code of it."""

    def _optimize_final_module(self) -> None:
        self._source = self._final_module.clone()
        for function in self.get_defined_functions():
            if function.linkage == llvm.Linkage.external:
                self._source.get_function(function.name).linkage = "linkonce_odr"
            function.linkage = "available_externally"

    def _get_module_for_linking(self) -> Any:
        self._ensure_finalized()
        return self._source


class _InlineLibrary(_HelperLibrary):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                function.attributes.add("alwaysinline")
        super().add_ir_module(module)


@register_pass(mutates_CFG=False, analysis_only=False)
class _SpareCounting(LoweringPass):
    """Count no references in a function that only borrows its arrays."""

    _name = "skgm_spare_counting"
    _BORROWING = (
        *("build_tuple", "exhaust_iter", "getattr", "getitem", "static_getitem"),
        *("getiter", "iternext", "pair_first", "null", "undef"),
    )

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        models = state.targetctx.data_model_manager

        def is_counted(value: Any) -> bool:
            name = value.name if isinstance(value, ir.Var) else value
            kind = state.typemap.get(name) if isinstance(name, str) else None
            return kind is not None and models[kind].contains_nrt_meminfo()

        def may_allocate(step: Any) -> bool:
            if isinstance(step, ir.Assign) and isinstance(step.value, ir.Expr):
                if step.value.op not in self._BORROWING:
                    return is_counted(step.target)
                return step.value.op == "getitem" and is_counted(step.value.index)
            is_set = isinstance(step, ir.SetItem | ir.StaticSetItem | ir.Return)
            return is_set and any(
                is_counted(getattr(step, part, None)) for part in ("index", "value")
            )

        blocks = state.func_ir.blocks.values()
        counts = any(may_allocate(step) for block in blocks for step in block.body)
        if not counts:
            state.targetctx = state.targetctx.subtarget(enable_nrt=False)
        # Deleting any other variable only clears its slot.
        for block in blocks:
            block.body = [
                step
                for step in block.body
                if not isinstance(step, ir.Del) or (counts and is_counted(step.value))
            ]
        return True


class KernelCompiler(Compiler):
    library_class: type[_Library] = _Library

    def define_pipelines(self) -> list[Any]:
        state = self.state
        name = state.func_id.func_qualname
        state.library = self.library_class(state.targetctx.codegen(), name)
        state.library.enable_object_caching()
        # Set here, since options that differ compile `min` and `np.empty` again.
        state.flags.no_cpython_wrapper = self.library_class is not _Library
        (pipeline,) = super().define_pipelines()
        pipeline.add_pass_after(_SpareCounting, AnnotateTypes)
        # It fuses array expressions, which kernels do without.
        pipeline.passes = [p for p in pipeline.passes if p[0] is not NopythonRewrites]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        # Collecting would search all that scikit-learn has imported, time and again.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class HelperCompiler(KernelCompiler):
    library_class = _HelperLibrary


class InlineCompiler(KernelCompiler):
    library_class = _InlineLibrary
