"""Kernels for categorical emissions. Tables have a row a symbol, to keep it local."""

import numpy as np

from .._data import Array
from ._compile import kernel

_TILE = 64


@kernel
def look_up(by_symbol: Array, codes: Array) -> Array:
    """Return by_symbol[codes].T, of shape (n_states, n_frames)."""
    table = np.empty((by_symbol.shape[1], len(codes)))
    for start in range(0, len(codes), _TILE):
        part = codes[start : start + _TILE]
        for state in range(len(table)):
            row = table[state, start:]
            for t in range(len(part)):
                row[t] = by_symbol[np.uint64(part[t]), state]
    return table


@kernel
def tally(posteriors: Array, codes: Array, segments: Array, sums: Array) -> None:
    """Add each frame's posteriors to sums[segment, code]."""
    for segment in range(len(segments) - 1):
        own = sums[segment]
        for t in range(np.uint64(segments[segment]), np.uint64(segments[segment + 1])):
            code = np.uint64(codes[t])
            for state in range(len(posteriors)):
                own[code, state] += posteriors[state, t]
