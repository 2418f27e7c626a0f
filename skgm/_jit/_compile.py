"""The decorators behind every kernel and helper."""

from __future__ import annotations

import hashlib
import pkgutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import is_jitted, lower_builtin, register_jitable, type_callable

from ._pipeline import HelperCompiler, InlineCompiler, KernelCompiler

F = TypeVar("F", bound=Callable[..., Any])

SHARED_FILES = "_compile.py", "_elementary.py", "_pipeline.py", "_vectors.py"

# Full fastmath would assume away the -inf and NaN that the kernels rely on.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "no_cpython_wrapper": False,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
}


@cache
def _shared_stamp() -> bytes:
    """Hash the files that go into every kernel. numba watches only a kernel's own."""
    digest = hashlib.sha256()
    for name in SHARED_FILES:
        digest.update(pkgutil.get_data(__package__, name) or b"")
    return digest.digest()


class _CacheFile(IndexDataCacheFile):
    """Takes a damaged or outdated file for a missing one, which is then replaced."""

    def __init__(self, folder: str, name: str, stamp: Any) -> None:
        self.stamp = stamp, _shared_stamp()
        super().__init__(folder, name, self.stamp)

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):  # Unpickling can raise anything.
            return super()._load_index()
        return {}

    def save(self, key: Any, data: Any) -> None:
        # The index is written first. If the disk then fills, it names old code.
        super().save(key, (self.stamp, key, data))

    def load(self, key: Any) -> Any:
        with suppress(Exception):
            *label, data = super().load(key)
            if label == [self.stamp, key]:
                return data
        return None


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CacheFile(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk costs only the next start its speed.
            super().save_overload(sig, data)


def kernel(function: F) -> F:
    """Compile a serial function that releases the GIL, cached on disk if possible."""
    compiled = numba.njit(pipeline_class=KernelCompiler, **_OPTIONS)(function)
    if is_jitted(compiled):
        with suppress(RuntimeError, OSError):  # No writable folder, or no source.
            compiled._cache = _Cache(function)
    return cast(F, compiled)


def helper(function: F) -> F:
    """Compile a function only as a part of the kernels that call it.

    That is quicker than making it a kernel. Called from Python, it runs as Python.
    """
    return cast(
        F, register_jitable(pipeline_class=HelperCompiler, **_OPTIONS)(function)
    )


def inline(function: F) -> F:
    """Make a `helper` that is always inlined, which saves passing its arrays."""
    return cast(
        F, register_jitable(pipeline_class=InlineCompiler, **_OPTIONS)(function)
    )


def wide_vectors() -> None:
    """Let the calling kernel use 512-bit registers, which LLVM shuns by default."""


@type_callable(wide_vectors)
def _type_wide_vectors(_: Any) -> Any:
    return lambda: numba.void


@lower_builtin(wide_vectors)
def _prefer_wide_vectors(context: Any, builder: Any, *_: Any) -> Any:
    # llvmlite's own `add` knows only the attributes that take no value.
    set.add(builder.function.attributes, '"prefer-vector-width"="512"')
    return context.get_dummy_value()
