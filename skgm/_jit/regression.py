"""Moments of regressions with few columns.

BLAS does poorly on such thin matrices, and cannot skip half of a symmetric product. The
loops work on tiles with a column a frame, four rows at a time, which share their loads.
"""

from __future__ import annotations

from .._data import Array
from ._compile import helper, inline, kernel, wide_vectors
from ._vectors import LANES, aligned, load, multiply, store, transpose

# An odd number of cache lines, so that the rows of a tile don't evict each other.
_TILE = 232

_Four = tuple[float, float, float, float]


@inline
def _four(matrix: Array, i: int, j: int) -> _Four:
    return matrix[i, j], matrix[i + 1, j], matrix[i + 2, j], matrix[i + 3, j]


@inline
def _plus(a: _Four, x: float, b: _Four) -> _Four:
    return a[0] + x * b[0], a[1] + x * b[1], a[2] + x * b[2], a[3] + x * b[3]


@helper
def _add_squares(tile: Array, size: int, count: int, sums: Array) -> None:
    """Add tile @ tile.T, over `count` columns, to the lower triangle of `sums`."""
    wide_vectors()
    for i in range(0, size, 4):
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
    negated: Array,
    roots: Array,
    bounds: Array,
    sums: Array,
) -> None:
    """Add each segment's squares of [residual, state, input, 1], scaled by `roots`.

    `negated` is minus the coefficients. `targets` and `states` may have spare columns.
    """
    wide_vectors()
    p, size = len(negated), sums.shape[1]
    tile = aligned(size + max(targets.shape[1], states.shape[1], 3), _TILE)
    for segment in range(len(bounds) - 1):
        lower = aligned(size + 3, size + 3)
        for start in range(bounds[segment], bounds[segment + 1], _TILE):
            count = min(_TILE, bounds[segment + 1] - start)
            # Each overwrites the spare rows of the one before.
            transpose(targets[start : start + count], tile)
            transpose(states[start : start + count], tile[p:])
            transpose(inputs[start : start + count], tile[size - 1 - inputs.shape[1] :])
            for t in range(count):
                tile[size - 1, t] = roots[start + t]
            for t in range(0, count, LANES):
                root = load(tile, size - 1, t)
                for i in range(size - 1):
                    store(tile, i, t, load(tile, i, t) * root)
            multiply(negated, tile[p:size, : count + -count % LANES], tile, True)
            _add_squares(tile, size, count, lower)
        _add_symmetric(lower, sums[segment])
