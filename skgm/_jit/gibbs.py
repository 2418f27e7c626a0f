"""Gibbs sampling on a factor graph."""

import math

import numpy as np

from .._data import Array
from ._compile import helper, kernel
from .loopy import Graph

# Gibbs sampling moves a table's variables together if its entries differ by this
# ratio, and the move costs no more than so many look-ups.
_STIFF = math.log(50.0)
_MAX_MOVE = 20_000


@helper
def _moves(g: Graph, logs: Array, codes: Array) -> tuple[Array, Array]:
    """List the moves end to end, and give their boundaries.

    A move is: its number of variables; the variables; then for each factor that they
    touch, the factor and its stride for each variable.
    """
    n_variables, n_factors = len(g.size), len(g.order)
    moves, bounds = [0], [1]
    found = np.zeros(n_factors, np.int64)
    members = np.empty(n_variables, np.int64)
    for k in range(n_variables + n_factors):
        n, cost, degree = 0, 1, 0
        if k >= n_variables:
            f, low, high = k - n_variables, np.inf, -np.inf
            for i in range(g.entries[f], g.entries[f + 1]):
                low, high = min(low, logs[i]), max(high, logs[i])
            for e in range(g.edges[f], g.edges[f + 1]):
                v = g.variable[e]
                if codes[v] < 0:
                    members[n], n = v, n + 1
                    cost *= g.size[v]
                    degree += g.links[v + 1] - g.links[v]
            if n < 2 or high - low < _STIFF or cost * degree > _MAX_MOVE:
                continue
        elif codes[k] < 0:
            members[0], n = k, 1
        else:
            continue
        moves.append(n)
        for j in range(n):
            moves.append(members[j])
        for j in range(n):
            for link in range(g.links[members[j]], g.links[members[j] + 1]):
                f = g.factor[g.link[link]]
                if found[f] < bounds[-1]:
                    found[f] = len(moves)
                    moves.append(f)
                    for _ in range(n):
                        moves.append(0)
                moves[found[f] + 1 + j] = g.stride[g.link[link]]
        bounds.append(len(moves))
    return np.array(moves), np.array(bounds)


@kernel
def gibbs(
    g: Graph,
    logs: Array,
    codes: Array,
    state: Array,
    rng: np.random.Generator,
    greedy: bool,
    burn_in: int,
    n_sweeps: int,
    beliefs: Array,
    joint: Array,
) -> float:
    """Move `state`, and add to `beliefs` and `joint` the visits after `burn_in`.

    Returns the log weight of the last state. `greedy` takes the best of each move.
    """
    moves, bounds = _moves(g, logs, codes)
    place = g.entries[:-1].copy()
    for e in range(len(g.variable)):
        place[g.factor[e]] += g.stride[e] * state[g.variable[e]]
    scores = np.empty(max(len(logs), len(beliefs)))
    index = np.empty(len(scores), np.int64)
    for sweep in range(burn_in + n_sweeps):
        for k in range(len(bounds) - 1):
            n, first, count = moves[bounds[k]], bounds[k] + 1, 1
            for j in range(n):
                count *= g.size[moves[first + j]]
            for i in range(count):
                scores[i] = 0.0
            for at in range(first + n, bounds[k + 1], n + 1):
                f, filled = moves[at], 1
                for j in range(n):
                    place[f] -= moves[at + 1 + j] * state[moves[first + j]]
                index[0] = place[f]
                for j in range(n):
                    size, stride = g.size[moves[first + j]], moves[at + 1 + j]
                    for i in range(filled * (size - 1)):
                        index[filled + i] = index[i] + stride
                    filled *= size
                for i in range(count):
                    scores[i] += logs[index[i]]
            pick = 0
            for i in range(count):
                if scores[i] > scores[pick]:
                    pick = i
            if not greedy:
                top, total = scores[pick], 0.0
                for i in range(count):
                    if scores[i] > top - 40:
                        total += math.exp(scores[i] - top)
                    scores[i] = total
                target = rng.random() * total
                for i in range(count):
                    if scores[i] > target:
                        pick = i
                        break
            for j in range(n):
                v = moves[first + j]
                state[v] = pick % g.size[v]
                pick //= g.size[v]
            for at in range(first + n, bounds[k + 1], n + 1):
                for j in range(n):
                    place[moves[at]] += moves[at + 1 + j] * state[moves[first + j]]
        if sweep >= burn_in:
            for v in range(len(state)):
                beliefs[g.states[v] + state[v]] += 1
            for i in place:
                joint[i] += 1
    weight = 0.0
    for i in place:
        weight += logs[i]
    return weight
