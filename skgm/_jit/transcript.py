"""Recursions over the graph of one transcript.

The graph is `nodes`, a list of nodes of a library. Node n of the library has the edges
`offsets[n]:offsets[n + 1]`, and each leads `steps` places along the list. A node whose
state is -1 emits nothing, and edges into it lead forwards.

Row t of `beta` is the score of the frames from t on, given that a node was reached with
t frames emitted. It comes first, so the forward pass visits only likely nodes.
"""

from __future__ import annotations

import math

import numpy as np

from .._data import Array
from ._compile import kernel

_NEGLIGIBLE = 1e-14


@kernel
def backward(
    table: Array,
    nodes: Array,
    states: Array,
    offsets: Array,
    steps: Array,
    scores: Array,
    beta: Array,
    is_end: bool,
    best: bool,
) -> None:
    """Fill `beta` for the frames of `table` (n_frames, n_states), from its last row.

    That row is given, unless `is_end`. With `best`, paths are maximised, not summed.
    """
    last = len(table)
    for t in range(last if is_end else last - 1, -1, -1):
        for place in range(len(nodes) - 1, -1, -1):
            node = nodes[place]
            top = 0.0 if t == last and place == len(nodes) - 1 else -np.inf
            for edge in range(offsets[node], offsets[node + 1]):
                target = place + steps[edge]
                state = states[nodes[target]]
                if state < 0:
                    value = scores[edge] + beta[t, target]
                elif t < last:
                    value = scores[edge] + table[t, state] + beta[t + 1, target]
                else:
                    continue
                low, top = min(value, top), max(value, top)
                if not best and low > top - 33.0:
                    top += math.log(1.0 + math.exp(low - top))
            beta[t, place] = top


@kernel
def spread(
    table: Array,
    nodes: Array,
    states: Array,
    offsets: Array,
    steps: Array,
    scores: Array,
    beta: Array,
    is_end: bool,
    mass: Array,
    posteriors: Array,
    counts: Array,
) -> None:
    """Carry each node's posterior `mass` through the frames, and add up its uses."""
    last = len(table)
    following = np.zeros(len(nodes))
    for t in range(last + 1 if is_end else last):
        for place in range(len(nodes)):
            if mass[place] < _NEGLIGIBLE:
                continue
            node = nodes[place]
            for edge in range(offsets[node], offsets[node + 1]):
                target = place + steps[edge]
                state = states[nodes[target]]
                if state < 0:
                    value = scores[edge] + beta[t, target]
                elif t < last:
                    value = scores[edge] + table[t, state] + beta[t + 1, target]
                else:
                    continue
                # Rounding in a huge score must not make mass.
                share = mass[place] * math.exp(min(value - beta[t, place], 0.0))
                if share < _NEGLIGIBLE:
                    continue
                counts[edge] += share
                if state < 0:
                    mass[target] += share
                else:
                    following[target] += share
                    posteriors[t, state] += share
        for place in range(len(nodes)):
            mass[place], following[place] = following[place], 0.0


@kernel
def follow(
    table: Array,
    nodes: Array,
    states: Array,
    offsets: Array,
    steps: Array,
    scores: Array,
    beta: Array,
    place: int,
    path: Array,
) -> None:
    """Go on from `place` along the best edges, and write each frame's place."""
    t = 0
    while t < len(table):
        top, chosen = -np.inf, place
        for edge in range(offsets[nodes[place]], offsets[nodes[place] + 1]):
            target = place + steps[edge]
            state = states[nodes[target]]
            if state < 0:
                value = scores[edge] + beta[t, target]
            else:
                value = scores[edge] + table[t, state] + beta[t + 1, target]
            if value > top:
                top, chosen = value, target
        place = chosen
        if states[nodes[place]] >= 0 or top == -np.inf:
            path[t] = place
            t += 1
