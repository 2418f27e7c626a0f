"""Directed graphs over features, as boolean matrices [child, parent]."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from .._data import Array, check_integer
from .._jit import directed as kernels


def check_limit(max_parents: Any, n_features: int) -> int:
    """Return the most parents that a feature can have."""
    if max_parents is None:
        return n_features - 1
    return min(check_integer(max_parents, "max_parents", 0), n_features - 1)


def feature_index(feature: Any, name: str, size: int, columns: Sequence[str]) -> int:
    """Look up a feature that the parameter `name` gives by position or by column."""
    if isinstance(feature, str) and feature in columns:
        return columns.index(feature)
    whole = isinstance(feature, Integral) and not isinstance(feature, bool)
    if whole and 0 <= feature < size:
        return int(feature)
    raise ValueError(
        f"{name} holds {feature!r}, but the features are 0 to {size - 1}"
        + (f", or {list(columns)}." if columns else ".")
    )


def check_graph(parents: Any, size: int, columns: Sequence[str] = ()) -> Array:
    """Read a dict of lists, one list a feature, or a boolean matrix."""
    if getattr(parents, "dtype", None) == np.bool_ and parents.shape == (size, size):
        graph = np.array(parents, order="C")
    else:
        graph = _from_lists(parents, size, columns)
    topological_order(graph, "parents")
    return graph


def _from_lists(parents: Any, size: int, columns: Sequence[str]) -> Array:
    if not isinstance(parents, Mapping):
        if not _is_list(parents) or len(parents) != size:
            raise ValueError(
                f"parents must be a dict, or have an entry for each of the {size} "
                f"features, not {parents!r}."
            )
        parents = dict(enumerate(parents))
    graph = np.zeros((size, size), bool)
    for child, listed in parents.items():
        if not _is_list(listed):
            raise ValueError(f"parents of {child!r} must be a list, not {listed!r}.")
        if np.shape(listed) == (size,) and np.asarray(listed).dtype == bool:
            listed = np.flatnonzero(listed)
        indices = [feature_index(item, "parents", size, columns) for item in listed]
        if len(set(indices)) < len(indices):
            raise ValueError(
                f"parents of {child!r} repeat a feature. A matrix must be boolean."
            )
        graph[feature_index(child, "parents", size, columns), indices] = True
    return graph


def _is_list(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str)


def topological_order(graph: Array, name: str) -> Array:
    """Put parents before children, and otherwise keep the features' own order."""
    order = np.arange(len(graph))
    if not np.triu(graph).any():
        return order
    waiting = graph.sum(axis=1)
    for place in range(len(graph)):
        ready = np.flatnonzero(waiting == 0)
        if not len(ready):
            raise ValueError(
                f"{name} must have no cycle, but there is one among the features "
                f"{np.flatnonzero(waiting > 0).tolist()}."
            )
        order[place] = ready[0]
        waiting -= graph[:, ready[0]]
        waiting[ready[0]] = -1
    return order


def correlations(matrices: Array) -> Array:
    std = np.sqrt(np.einsum("...ii->...i", matrices))
    return np.ascontiguousarray(matrices / std[..., None] / std[..., None, :])


def regress(matrix: Array, graph: Array) -> Array:
    """Regress each feature on its parents, given a positive definite covariance."""
    std = np.sqrt(matrix.diagonal())
    return kernels.regress(correlations(matrix), graph) * std[:, None] / std
