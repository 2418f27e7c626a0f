"""Passes over the arcs of a word lattice."""

from __future__ import annotations

import numpy as np

from .._data import Array
from ._compile import helper, kernel


@kernel
def sort_arcs(offsets: Array, arcs: Array, targets: Array, waiting: Array) -> Array:
    """List each arc after all that lead to it, leaving out those on or past a cycle.

    Node n is left by `arcs[offsets[n]:offsets[n + 1]]`, and entered by `waiting[n]`
    arcs, which is counted down.
    """
    order, ready = np.empty(len(arcs), np.int64), np.empty(len(waiting), np.int64)
    n_sorted = n_ready = 0
    for node in range(len(waiting)):
        if waiting[node] == 0:
            ready[n_ready] = node
            n_ready += 1
    while n_ready:
        n_ready -= 1
        node = ready[n_ready]
        for k in range(offsets[node], offsets[node + 1]):
            order[n_sorted] = arcs[k]
            n_sorted += 1
            target = targets[arcs[k]]
            waiting[target] -= 1
            if waiting[target] == 0:
                ready[n_ready] = target
                n_ready += 1
    return order[:n_sorted]


@kernel
def sweep(
    sources: Array, targets: Array, scores: Array, best: bool, totals: Array
) -> None:
    """Add up, or maximise, the paths into each node, along sorted arcs."""
    for arc in range(len(sources)):
        new, old = totals[sources[arc]] + scores[arc], totals[targets[arc]]
        high, low = max(new, old), min(new, old)
        if not best and low > -np.inf:
            high += np.log1p(np.exp(low - high))
        totals[targets[arc]] = high


@helper
def _spread(
    node: int, slot: int, sign: int, bounds: Array, ranks: Array, links: tuple
) -> None:
    """Make `slot` the bound of each node from `node` on that has a looser one."""
    offsets, neighbours = links
    stack = [node]
    while stack:
        node = stack.pop()
        if sign * (ranks[slot] - ranks[bounds[node]]) > 0:
            bounds[node] = slot
            for k in range(offsets[node], offsets[node + 1]):
                stack.append(neighbours[k])


@kernel
def assign_slots(
    sources: Array,
    targets: Array,
    words: Array,
    masses: Array,
    times: Array,
    onward: tuple,
    backward: tuple,
) -> Array:
    """Put each arc in turn in a slot, so that slots rise along every path.

    `onward` and `backward` hold the whole lattice's neighbours, as (offsets, nodes).
    """
    n_arcs, n_nodes = len(sources), len(times)
    # Slots 0 and 1 are the two ends. `line` has the slots in order; `ranks` undoes it.
    line, ranks = np.arange(n_arcs + 2), np.arange(n_arcs + 2)
    n_slots = 2
    after, before = np.zeros(n_nodes, np.int64), np.ones(n_nodes, np.int64)
    mass, starts, ends = (
        np.zeros(n_arcs + 2),
        np.zeros(n_arcs + 2),
        np.zeros(n_arcs + 2),
    )
    slots = np.empty(n_arcs, np.int64)
    # Each word has a chain of arcs, one for every slot that it is in.
    latest, earlier = np.full(n_arcs, -1), np.full(n_arcs, -1)
    holds = np.full(n_arcs + 2, -1)
    for arc in range(n_arcs):
        source, target, word = sources[arc], targets[arc], words[arc]
        start = times[source]
        end = max(times[target], start + 1e-6)
        other = latest[word]
        while other >= 0:
            holds[slots[other]] = word
            other = earlier[other]
        slot, closest, place = -1, 0.0, ranks[after[source]] + 1
        for rank in range(place, ranks[before[target]]):
            other = line[rank]
            if starts[other] + ends[other] < start + end:
                place = rank + 1
            shared = min(end, ends[other]) - max(start, starts[other])
            shared /= max(end, ends[other]) - min(start, starts[other])
            if shared > 0 and holds[other] == word:
                shared += 1.0
            if shared > closest:
                slot, closest = other, shared
        if slot < 0:
            slot = n_slots
            for rank in range(n_slots, place, -1):
                line[rank] = line[rank - 1]
                ranks[line[rank]] = rank
            line[place], ranks[slot] = slot, place
            n_slots += 1
        if holds[slot] != word:
            earlier[arc], latest[word] = latest[word], arc
        slots[arc] = slot
        mass[slot] += masses[arc]
        starts[slot] += (start - starts[slot]) * (masses[arc] / mass[slot])
        ends[slot] += (end - ends[slot]) * (masses[arc] / mass[slot])
        _spread(target, slot, 1, after, ranks, onward)
        _spread(source, slot, -1, before, ranks, backward)
    for arc in range(n_arcs):
        slots[arc] = ranks[slots[arc]] - 1
    return slots
