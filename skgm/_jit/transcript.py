"""Pruned recursions over a graph of HMM states, such as that of one transcript.

Node n has the edges `offsets[n]:offsets[n + 1]`. It emits from the row `rows[n]` of a
table of scores, or emits nothing if that is -1. Edges into such a node lead forwards.
Paths go from the first node to the last.

Row t of `beta` is the score of the frames from t on, given that a node was reached with
t frames emitted. It holds only the nodes `bands[t, 0]:bands[t, 1]`. It comes first, so
the forward pass visits only likely nodes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data import Array
from ._compile import inline, kernel

_NEGLIGIBLE = 1e-14
NEVER = 2**40


class Trellis(NamedTuple):
    """A graph, with the three arrays that `reach` finds for it."""

    rows: Array
    offsets: Array
    targets: Array
    scores: Array
    earliest: Array
    lowest: Array
    highest: Array


@kernel
def reach(rows: Array, offsets: Array, targets: Array) -> tuple[Array, Array, Array]:
    """Return what limits a backward pass, for each node n.

    These are the fewest frames by which it is reached, the lowest node with an edge to
    n or above, and the highest with an edge to n or below.
    """
    size = len(rows)
    earliest, lowest, highest = np.full(size, NEVER), np.arange(size), np.arange(size)
    earliest[0], changed = 0, True
    while changed:
        changed = False
        for node in range(size):
            for target in targets[offsets[node] : offsets[node + 1]]:
                lowest[target] = min(lowest[target], node)
                highest[target] = max(highest[target], node)
                time = earliest[node] + (rows[target] >= 0)
                if time < earliest[target]:
                    earliest[target], changed = time, True
    for node in range(1, size):
        highest[node] = max(highest[node], highest[node - 1])
        lowest[size - 1 - node] = min(lowest[size - 1 - node], lowest[size - node])
    return earliest, lowest, highest


@kernel
def backward(
    graph: Trellis,
    table: Array,
    start: int,
    is_end: bool,
    best: bool,
    beam: float,
    beta: Array,
    bands: Array,
) -> None:
    """Fill `beta` for the frames of `table`, which begin at `start`, from its last row.

    That row is given, unless `is_end`. With `best`, paths are maximised, not summed.
    """
    rows, offsets, targets, scores, earliest, lowest, highest = graph
    last, size = table.shape[1], len(rows)
    # What an edge gains by leading to each node, and this frame's own scores.
    ahead, here = np.full(size, -np.inf), np.empty(size)
    for t in range(last if is_end else last - 1, -1, -1):
        low, high = size - 1, size
        if t < last:
            low, high = bands[t + 1, 0], bands[t + 1, 1]
            if low == high:
                bands[t, 0], bands[t, 1] = low, high
                continue
            for node in range(low, high):
                if rows[node] >= 0:
                    ahead[node] = table[rows[node], t] + beta[t + 1, node - low]
        stop, high, peak = lowest[low], highest[high - 1] + 1, -np.inf
        low = high
        while low > stop:
            low -= 1
            top = 0.0 if t == last and low == size - 1 else -np.inf
            if earliest[low] <= start + t:
                for edge in range(offsets[low], offsets[low + 1]):
                    value = scores[edge] + ahead[targets[edge]]
                    less, top = min(value, top), max(value, top)
                    if not best and less > top - 33.0:
                        top += np.log(1.0 + np.exp(less - top))
            here[low], peak = top, max(peak, top)
            if rows[low] < 0 and top > -np.inf:
                ahead[low], stop = top, min(stop, lowest[low])
        for node in range(low, high):
            ahead[node] = -np.inf
        margin = beam if start + t else np.inf
        while True:
            while low < high and not here[low] > peak - margin:
                low += 1
            while low < high and not here[high - 1] > peak - margin:
                high -= 1
            if high - low <= beta.shape[1]:
                break
            margin = min(margin, peak - min(here[low], here[high - 1])) * 0.9
            if margin < 1.0:
                low = high - beta.shape[1]
                break
        bands[t, 0], bands[t, 1] = low, high
        for node in range(low, high):
            # An emitting node may be dropped alone, since no other in this row uses it.
            kept = here[node] > peak - margin or rows[node] < 0
            beta[t, node - low] = here[node] if kept else -np.inf


@inline
def _gain(
    rows: Array, table: Array, beta: Array, bands: Array, t: int, target: int
) -> float:
    """Return the score of the rest, after an edge to `target` with t frames emitted."""
    emits = rows[target] >= 0
    then = t + 1 if emits else t
    if then > table.shape[1] or not bands[then, 0] <= target < bands[then, 1]:
        return -np.inf
    rest = beta[then, target - bands[then, 0]]
    return rest + table[rows[target], t] if emits else rest


@kernel
def spread(
    graph: Trellis,
    table: Array,
    is_end: bool,
    beta: Array,
    bands: Array,
    mass: Array,
    posteriors: Array,
    counts: Array,
) -> None:
    """Carry each node's posterior `mass` through the frames, and add up its uses."""
    rows, offsets, targets, scores = graph[:4]
    last = table.shape[1]
    following = np.zeros(len(rows))
    for t in range(last + 1 if is_end else last):
        for node in range(bands[t, 0], bands[t, 1]):
            own, mass[node] = mass[node], 0.0
            if own < _NEGLIGIBLE:
                continue
            total = beta[t, node - bands[t, 0]]
            for edge in range(offsets[node], offsets[node + 1]):
                target = targets[edge]
                gap = scores[edge] + _gain(rows, table, beta, bands, t, target) - total
                if not gap > -33.0:
                    continue
                # Rounding in a huge score must not make mass.
                flow = own * np.exp(min(gap, 0.0))
                if flow < _NEGLIGIBLE:
                    continue
                counts[edge] += flow
                if rows[target] < 0:
                    mass[target] += flow
                else:
                    following[target] += flow
                    posteriors[rows[target], t] += flow
        if t < last:
            for node in range(bands[t + 1, 0], bands[t + 1, 1]):
                mass[node], following[node] = following[node], 0.0


@kernel
def follow(
    graph: Trellis, table: Array, beta: Array, bands: Array, node: int, path: Array
) -> None:
    """Go on from `node` along the best edges, and write each frame's node."""
    rows, offsets, targets, scores = graph[:4]
    t = 0
    while t < table.shape[1]:
        top, chosen = -np.inf, node
        for edge in range(offsets[node], offsets[node + 1]):
            value = scores[edge] + _gain(rows, table, beta, bands, t, targets[edge])
            if value > top:
                top, chosen = value, targets[edge]
        node = chosen
        if rows[node] >= 0 or top == -np.inf:
            path[t] = node
            t += 1
