"""The search for a joint state that no zero in a factor graph's tables forbids."""

from typing import Any

import numpy as np

from .._data import Array
from ._compile import helper, kernel
from .loopy import Graph

FOUND, IMPOSSIBLE, GAVE_UP = 0, 1, 2
MAX_BACKTRACKS = 100_000


@helper
def _prune(
    g: Graph, logs: Array, hard: Array, gone: Array, depth: Any, queue: Array, n: int
) -> bool:
    """Strike out states that no entry supports, from the first n factors in `queue`.

    `gone` is the depth at which each state was struck out, or 0. `hard` is 1 for a
    table with zeros, and 2 while it is queued.
    """
    alive = True
    while n:
        n -= 1
        f = queue[n]
        for e in range(g.edges[f], g.edges[f + 1] if alive else 0):
            v, stride, left = g.variable[e], g.stride[e], 0
            for s in range(g.size[v]):
                if gone[g.states[v] + s]:
                    continue
                held = False
                for j in range((g.entries[f + 1] - g.entries[f]) // g.size[v]):
                    i = (j // stride * g.size[v] + s) * stride + j % stride
                    held = logs[g.entries[f] + i] > -np.inf
                    for other in range(g.edges[f], g.edges[f + 1]):
                        u = g.variable[other]
                        held = (
                            held
                            and not gone[g.states[u] + i // g.stride[other] % g.size[u]]
                        )
                    if held:
                        break
                if held:
                    left += 1
                    continue
                gone[g.states[v] + s] = depth
                for k in range(g.links[v], g.links[v + 1]):
                    if hard[g.factor[g.link[k]]] == 1:
                        queue[n] = g.factor[g.link[k]]
                        hard[queue[n]] = 2
                        n += 1
            alive = alive and left > 0
        hard[f] = 1
    return alive


@kernel
def find_state(
    g: Graph, logs: Array, liking: Array, allowed: Array, state: Array
) -> int:
    """Search for a joint state of positive weight, best liked states first.

    `allowed` is 0 or -inf for each state, and gains -inf where zeros rule one out.
    """
    n_factors = len(g.order)
    hard, queue = np.zeros(n_factors, np.int64), np.zeros(n_factors, np.int64)
    gone = np.zeros(len(allowed), np.int64)
    for i in range(len(allowed)):
        gone[i] = allowed[i] < 0
    n: Any = np.int64(0)  # A literal would compile `_prune` again.
    for f in range(n_factors):
        zeros = 0
        for i in range(g.entries[f], g.entries[f + 1]):
            zeros += logs[i] == -np.inf
        if zeros == g.entries[f + 1] - g.entries[f]:
            return IMPOSSIBLE
        if zeros:
            hard[f], queue[n] = 2, f
            n += 1
    if not _prune(g, logs, hard, gone, np.int64(1), queue, n):
        return IMPOSSIBLE
    for i in range(len(allowed)):
        if gone[i]:
            allowed[i] = -np.inf
    v = backtracks = 0
    while v < len(state):
        first, best = g.states[v], -1
        for s in range(g.size[v]):
            if not gone[first + s] and (
                best < 0 or liking[first + s] > liking[first + best]
            ):
                best = s
        if best < 0:
            v -= 1
            if v < 0:
                return IMPOSSIBLE
        else:
            state[v], n = best, 0
            for s in range(g.size[v]):
                if s != best and not gone[first + s]:
                    gone[first + s] = v + 2
            for k in range(g.links[v], g.links[v + 1]):
                f = g.factor[g.link[k]]
                if hard[f]:
                    hard[f], queue[n] = 2, f
                    n += 1
            if _prune(g, logs, hard, gone, v + 2, queue, n):
                v += 1
                continue
        backtracks += 1
        if backtracks > MAX_BACKTRACKS:
            return GAVE_UP
        for i in range(len(gone)):
            if gone[i] >= v + 2:
                gone[i] = 0
        gone[g.states[v] + state[v]] = v + 1
    return FOUND
