"""Outputs that are linear in a state, with correlated noise and with gaps.

Outputs are whitened with zeros in their gaps. `columns` has a row for each of the p
outputs and then for each entry of the state: its effect on the whitened outputs. Rows
are whole vectors wide, and an output's has at most `reach` entries, from its own place.

A gap is an unknown with a flat prior. So Gram-Schmidt takes the gaps' rows out first,
and the state's next. With m gaps, that costs p (m + n)^2 and not p^3.
Frame t has the gaps `patterns[kinds[t]]`, and kind 0 has none.
"""

from __future__ import annotations

import math

from .._data import Array
from ._compile import helper, kernel
from ._vectors import LANES, load, multiply, spread, store, total

_HALF_LOG_2PI = math.log(2 * math.pi) / 2


@helper
def _dot(left: Array, a: int, right: Array, b: int, low: int, high: int) -> float:
    sums = spread(0.0)
    for i in range(low, high, LANES):
        sums = sums + load(left, a, i) * load(right, b, i)
    return total(sums)


@helper
def _take_out(basis: Array, k: int, rows: Array, a: int, low: int, high: int) -> float:
    """Remove from row a its part along a unit row of `basis`, and return its size."""
    along = _dot(basis, k, rows, a, low, high)
    for i in range(low, high, LANES):
        store(rows, a, i, load(rows, a, i) - spread(along) * load(basis, k, i))
    return along


@helper
def _factorize(
    columns: Array, reach: int, gaps: Array, basis: Array, factor: Array, places: Array
) -> int:
    """Orthonormalise the gaps' rows and then the state's; return the number of gaps.

    `places` gets, for each row of `basis`, the row of `columns` that it came from and
    the span of its entries. `factor[k, j]` is the part of `columns[j]` along row k.
    """
    p, width, m = len(gaps), columns.shape[1], 0
    for j in range(p):
        if gaps[p - 1 - j]:
            places[m, 0] = own = p - 1 - j
            places[m, 1], places[m, 2] = own - own % LANES, min(own + reach, p)
            m += 1
    size = m + len(columns) - p if m < p else 0
    for a in range(size):
        if a >= m:
            places[a, 0], places[a, 1], places[a, 2] = p + a - m, 0, p
        for i in range(0, width, LANES):
            store(basis, a, i, load(columns, places[a, 0], i))
    for k in range(min(size, p)):
        low, high, best, largest = places[k, 1], places[k, 2], k, 0.0
        # The longest row goes first, or an exact sensor would swamp the others.
        for a in range(k, k + 1 if k < m else size):
            square = _dot(basis, a, basis, a, low, high)
            if square > largest:
                best, largest = a, square
        scale = spread(1 / math.sqrt(largest) if largest > 0 else 0.0)
        for i in range(0, width, LANES):
            chosen = load(basis, best, i)
            store(basis, best, i, load(basis, k, i))
            store(basis, k, i, chosen * scale)
        places[k, 0], places[best, 0] = places[best, 0], places[k, 0]
        for a in range(min(k, m), size):
            along = _take_out(basis, k, basis, a, low, high) if a > k else 0.0
            factor[k, places[a, 0]] = along
        factor[k, places[k, 0]] = math.sqrt(largest)
    return m


@kernel
def reduce_complete(
    frames: Array,
    rotation: Array,
    tile: Array,
    constant: float,
    table: Array,
    targets: Array,
) -> None:
    """Do as `reduce_frames`, by a `rotation` that leaves the targets first."""
    for start in range(0, len(frames), len(tile)):
        part = frames[start : start + len(tile)]
        multiply(part, rotation, tile, False)
        for k in range(targets.shape[1]):
            for t in range(len(part)):
                targets[start + t, k], tile[t, k] = tile[t, k], 0.0
        for t in range(len(part)):
            table[start + t] = constant - 0.5 * _dot(tile, t, tile, t, 0, tile.shape[1])


@kernel
def reduce_frames(
    white: Array,
    columns: Array,
    reach: int,
    patterns: Array,
    kinds: Array,
    basis: Array,
    factor: Array,
    places: Array,
    constant: float,
    table: Array,
    targets: Array,
    loadings: Array,
) -> None:
    """Fill in the last three so that each frame t with gaps has the log density

    table[t] - |targets[t] - loadings[kinds[t]] @ state|^2 / 2.

    `loadings` comes as zeros.
    """
    p, n = patterns.shape[1], loadings.shape[2]
    kind, m, size, own = 0, 0, 0, 0.0
    for t in range(len(white)):
        if kinds[t] == 0:
            continue
        if kinds[t] != kind:
            kind, own = kinds[t], constant
            m = _factorize(columns, reach, patterns[kind], basis, factor, places)
            size = min(m + n, p) if m < p else 0
            for k in range(size):
                if k < m:
                    own += _HALF_LOG_2PI - math.log(factor[k, places[k, 0]])
                for j in range(n if k >= m else 0):
                    loadings[kind, k - m, j] = factor[k, p + j]
        for k in range(targets.shape[1]):
            targets[t, k] = 0.0
        for k in range(size):
            along = _take_out(basis, k, white, t, places[k, 1], places[k, 2])
            if k >= m:
                targets[t, k - m] = along
        table[t] = own - 0.5 * _dot(white, t, white, t, places[m, 1], p) if size else 0


@kernel
def complete_noise(
    white: Array,
    columns: Array,
    reach: int,
    patterns: Array,
    kinds: Array,
    basis: Array,
    factor: Array,
    places: Array,
    errors: Array,
    covariances: Array,
    weights: Array,
    owners: Array,
    sums: Array,
) -> None:
    """Put the expected noise in the gaps of `errors`, of which `white` is made.

    Unless `covariances` is empty, add each gap's weighted posterior covariances with
    [outputs, state] to its row of the sum that `owners` names.
    """
    p, kind, m = patterns.shape[1], 0, 0
    for t in range(len(white)):
        if kinds[t] == 0:
            continue
        if kinds[t] != kind:
            kind = kinds[t]
            m = _factorize(columns, reach, patterns[kind], basis, factor, places) % p
            # Back-substitution leaves in row a how gap a follows from white noise,
            # under the columns of the gaps, and from the state.
            for a in range(m - 1, -1, -1):
                pivot, factor[a, places[a, 0]] = factor[a, places[a, 0]], 1.0
                for c in range(len(columns) - p + m - 1, a - 1, -1):
                    j = places[c, 0]
                    value = factor[a, j] if c == a or c >= m else 0.0
                    for b in range(a + 1, min(c + 1, m, a + reach)):
                        value -= factor[a, places[b, 0]] * factor[b, j]
                    factor[a, j] = value / pivot
        for b in range(m):
            along = _take_out(basis, b, white, t, places[b, 1], places[b, 2])
            for a in range(b + 1):
                errors[t, places[a, 0]] -= factor[a, places[b, 0]] * along
        for a in range(m if len(covariances) else 0):
            s, row, n = owners[t], places[a, 0], covariances.shape[1]
            for i in range(n):
                value = 0.0
                for j in range(n):
                    value += weights[t] * factor[a, p + j] * covariances[t, i, j]
                sums[s, row, p + i] += value
                for b in range(m):
                    sums[s, row, places[b, 0]] += value * factor[b, p + i]
            for c in range(a, min(m, a + reach)):
                j = places[c, 0]
                for b in range(c + 1):
                    sums[s, row, places[b, 0]] += (
                        weights[t] * factor[a, j] * factor[b, j]
                    )
