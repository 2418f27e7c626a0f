"""The type of all arrays, and arrays of arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def ragged(items: Sequence[Any]) -> Array:
    """Return a 1-D object array, even when all items have one length."""
    result = np.empty(len(items), object)
    for index, item in enumerate(items):
        result[index] = item
    return result
