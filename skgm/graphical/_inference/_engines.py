"""The methods of inference, by name."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from ._approximate import APPROXIMATIONS
from ._factor_graph import Engine, Scopes
from ._junction_tree import JunctionTree

_ENGINES: dict[str, Any] = {"exact": JunctionTree, **APPROXIMATIONS}
METHODS = tuple(_ENGINES)


def make_engine(
    method: str,
    cardinalities: Iterable[int],
    scopes: Iterable[Iterable[int]],
    **options: Any,
) -> Engine:
    """Return the engine of a graph, kept for later calls. Options are hashable."""
    if method not in METHODS:
        raise ValueError(f"inference must be one of {METHODS}, not {method!r}.")
    return _engine(method, tuple(cardinalities), tuple(map(tuple, scopes)), **options)


@lru_cache(maxsize=32)
def _engine(
    method: str, cardinalities: tuple[int, ...], scopes: Scopes, **options: Any
) -> Engine:
    return _ENGINES[method](cardinalities, scopes, **options)
