"""The one decorator behind every kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic, overload

F = TypeVar("F", bound=Callable[..., Any])

# Full fastmath would assume away the -inf and NaN that the kernels rely on.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
}


def kernel(function: F) -> F:
    """Compile a serial function that releases the GIL, cached on disk if possible."""
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No cache folder is writable.
        return cast(F, numba.njit(**_OPTIONS)(function))


def inline(function: F) -> F:
    """Compile a helper into its callers, which saves the cost of passing arrays."""
    return cast(F, numba.njit(inline="always", **_OPTIONS)(function))


def wide_vectors() -> None:
    """Let the calling kernel use 512-bit registers, which LLVM shuns by default."""


@overload(wide_vectors, inline="always")
def _compiled_wide_vectors() -> Any:
    return lambda: _prefer_wide_vectors()  # type: ignore[call-arg]


@intrinsic
def _prefer_wide_vectors(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # llvmlite's own `add` knows only the attributes that take no value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return numba.void(), generate
