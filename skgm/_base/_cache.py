"""What an estimator derives from its attributes, kept for as long as they last."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator

from .._data import Array

T = TypeVar("T")

# A larger array is not worth a copy, and the comparison with it.
_MAX_BYTES = 32_000_000
_PLAIN = frozenset({int, float, str, bool, type(None)})


def cached(method: Callable[[Any], T]) -> Callable[[Any], T]:
    """Reuse a method's result until an attribute is assigned, or edited in place.

    The result is kept outside the estimator, so no copy or pickle holds it. It must not
    refer to the estimator, and callers must not change it.
    """
    results: WeakKeyDictionary[Any, tuple[Any, Any, T]] = WeakKeyDictionary()

    @wraps(method)
    def reuse(self: Any) -> T:
        # These are held on to, so that no other object takes their ids.
        objects: list[Any] = []
        state = _fingerprint(vars(self), objects)
        known = results.get(self)
        if known is None or known[0] != state:
            for cells in objects:
                if isinstance(cells, _Cells):
                    cells.keep()
            known = results[self] = state, objects, method(self)
        return known[2]

    return reuse


class _Cells:
    """An array's contents, which are compared in place and copied only to be kept."""

    kept: bytes

    def __init__(self, array: Array) -> None:
        self.array = array

    def keep(self) -> None:
        self.kept = self.array.tobytes()

    def __eq__(self, new: Any) -> bool:
        if not isinstance(new, _Cells) or len(self.kept) != new.array.nbytes:
            return False
        is_plain = new.array.flags.c_contiguous and new.array.dtype.kind in "fiub"
        # Unlike ==, startswith takes any buffer at the speed of memcmp.
        return self.kept.startswith(new.array.data if is_plain else new.array.tobytes())


def _fingerprint(value: Any, objects: list[Any]) -> Any:
    if isinstance(value, np.ndarray):
        if value.nbytes > _MAX_BYTES:
            return object()
        objects += (
            (cells := _Cells(value)),
            value.copy() if value.dtype.hasobject else None,
        )
        return id(value), value.shape, cells
    if isinstance(value, BaseEstimator):
        # A part may point back to the model that it came from.
        own = {k: v for k, v in vars(value).items() if k != "_owner"}
        return type(value), _fingerprint(own, objects)
    if isinstance(value, dict):
        return list(value), _fingerprint(list(value.values()), objects)
    if isinstance(value, list | tuple | set):
        return [
            (type(item), item) if type(item) in _PLAIN else _fingerprint(item, objects)
            for item in value
        ]
    objects.append(value)
    return id(value)
