"""Moments of regressions with few columns.

BLAS does poorly on such thin matrices, and cannot skip half of a symmetric product. The
loops work on tiles with a column a frame, four rows at a time, which share their loads.
"""

from __future__ import annotations

from .._data import Array
from ._compile import helper, inline, kernel, wide_vectors
from ._vectors import aligned

# An odd number of cache lines, so that the rows of a tile don't evict each other.
_TILE = 232

_Four = tuple[float, float, float, float]


@helper
def _load(frames: Array, tile: Array, row: int, stop: int) -> None:
    """Write frames into the first columns of a tile, from `row` to `stop`."""
    for j in range(stop - row):
        for t in range(len(frames)):
            tile[row + j, t] = frames[t, j]


@inline
def _four(matrix: Array, i: int, j: int) -> _Four:
    return matrix[i, j], matrix[i + 1, j], matrix[i + 2, j], matrix[i + 3, j]


@inline
def _plus(a: _Four, x: float, b: _Four) -> _Four:
    return a[0] + x * b[0], a[1] + x * b[1], a[2] + x * b[2], a[3] + x * b[3]


@helper
def _add_squares(tile: Array, count: int, sums: Array) -> None:
    """Add tile @ tile.T, over `count` columns, to the lower triangle of `sums`."""
    wide_vectors()
    for i in range(0, len(tile) // 4 * 4, 4):
        for j in range(0, i + 1, 4):
            a = b = c = d = (0.0, 0.0, 0.0, 0.0)
            for t in range(count):
                x, y = _four(tile, i, t), _four(tile, j, t)
                a, b = _plus(a, y[0], x), _plus(b, y[1], x)
                c, d = _plus(c, y[2], x), _plus(d, y[3], x)
            for k in range(4):
                sums[i + k, j] += a[k]
                sums[i + k, j + 1] += b[k]
                sums[i + k, j + 2] += c[k]
                sums[i + k, j + 3] += d[k]


@helper
def _add_symmetric(lower: Array, sums: Array) -> None:
    for i in range(len(sums)):
        for j in range(len(sums)):
            sums[i, j] += lower[max(i, j), min(i, j)]


@kernel
def add_residual_moments(
    targets: Array,
    states: Array,
    inputs: Array,
    coefficients: Array,
    roots: Array,
    bounds: Array,
    sums: Array,
) -> None:
    """Add each segment's squares of [residual, state, input, 1], scaled by `roots`.

    `targets` and `states` may have spare columns.
    """
    wide_vectors()
    p, size = len(coefficients), sums.shape[1]
    tile, last = aligned(size + -size % 4, _TILE), size - 1 - inputs.shape[1]
    for segment in range(len(bounds) - 1):
        lower = aligned(len(tile), len(tile))
        for start in range(bounds[segment], bounds[segment + 1], _TILE):
            stop = min(start + _TILE, bounds[segment + 1])
            _load(targets[start:stop], tile, 0, p)
            _load(states[start:stop], tile, p, last)
            _load(inputs[start:stop], tile, last, size - 1)
            scales = roots[start:stop]
            for t in range(len(scales)):
                tile[size - 1, t] = scales[t]
            for i in range(size - 1):
                for t in range(len(scales)):
                    tile[i, t] *= scales[t]
            for i in range(p):
                for j in range(size - p):
                    out, source, slope = tile[i], tile[p + j], coefficients[i, j]
                    for t in range(len(scales)):
                        out[t] -= slope * source[t]
            _add_squares(tile, len(scales), lower)
        _add_symmetric(lower, sums[segment])
