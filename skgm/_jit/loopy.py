"""Loopy belief propagation and mean field, for one row at a time.

`logs` holds the logarithms of all tables end to end, and `beliefs` a number for each
state of each variable. An edge joins a factor to one of its variables.
"""

import math
from typing import NamedTuple

import numpy as np

from .._data import Array
from ._compile import helper, inline, kernel

# Loops of deterministic tables double a log belief at each sweep, until it overflows.
_LOWEST = -1e7


class Graph(NamedTuple):
    """Index tables. Those named in the plural are boundaries: i to i + 1."""

    size: Array  # of each variable
    states: Array  # of each variable, in `beliefs`
    links: Array  # of each variable, in `link`
    link: Array  # edges, grouped by variable
    entries: Array  # of each factor, in `logs`
    edges: Array  # of each factor
    variable: Array  # of each edge
    factor: Array  # of each edge
    stride: Array  # of each edge, in its table
    messages: Array  # of each edge
    order: Array  # factors, breadth first


@inline
def _normalize(values: Array, start: int, stop: int) -> float:
    """Make log values sum to 1, unless all are -inf, and return their log sum."""
    top = -np.inf
    for i in range(start, stop):
        top = max(top, values[i])
    if top == -np.inf:
        return top
    total = 0.0
    for i in range(start, stop):
        # Taken off first, since a huge top would absorb the log of the total.
        values[i] -= top
        if values[i] > -40:
            total += math.exp(values[i])
    rest = math.log(total)
    for i in range(start, stop):
        values[i] -= rest
    return top + rest


@helper
def _spread(g: Graph, f: int, values: Array, starts: Array, out: Array) -> int:
    """Write the outer sum of a vector an edge, at values[starts[edge]:]."""
    out[0] = 0.0
    n = 1
    for e in range(g.edges[f + 1] - 1, g.edges[f] - 1, -1):
        size = g.size[g.variable[e]]
        for s in range(size - 1, -1, -1):
            value = values[starts[e] + s]
            for i in range(n):
                out[s * n + i] = out[i] + value
        n *= size
    return n


@kernel
def propagate(
    g: Graph,
    logs: Array,
    beliefs: Array,
    joint: Array,
    maximize: bool,
    damping: float,
    max_iter: int,
    tol: float,
) -> tuple[float, bool]:
    """Update log `beliefs` a factor at a time, and fill the factors' in `joint`.

    Returns the Bethe estimate and whether `tol` was met. The first two sweeps, in
    and out, are undamped, so they solve a tree.
    """
    messages, cavity = np.zeros(g.messages[-1]), np.zeros(g.messages[-1])
    work, new = np.empty(len(logs)), np.empty(len(beliefs))
    converged = False
    for sweep in range(max_iter):
        change = 0.0
        keep = damping if sweep > 1 else 0.0
        for k in range(len(g.order)):
            f = g.order[k if sweep % 2 else len(g.order) - 1 - k]
            if sweep > 1 and g.edges[f + 1] - g.edges[f] < 2:
                continue  # Its message cannot change.
            for e in range(g.edges[f], g.edges[f + 1]):
                v = g.variable[e]
                for s in range(g.size[v]):
                    m = g.messages[e] + s
                    cavity[m] = beliefs[g.states[v] + s] - messages[m]
            n = _spread(g, f, cavity, g.messages, work)
            base, top = g.entries[f], -np.inf
            for i in range(n):
                joint[base + i] = work[i] + logs[base + i]
                top = max(top, joint[base + i])
            for i in range(n):
                joint[base + i] -= top
                work[i] = math.exp(joint[base + i]) if joint[base + i] > -700 else 0.0
            for e in range(g.edges[f], g.edges[f + 1]):
                v, stride = g.variable[e], g.stride[e]
                first, size = g.states[v], g.size[v]
                for s in range(size):
                    new[s] = -np.inf
                    if beliefs[first + s] == -np.inf:
                        continue
                    total, peak = 0.0, -np.inf
                    for j in range(s * stride, n, size * stride):
                        for i in range(j, j + stride):
                            total += work[i]
                            peak = max(peak, joint[base + i])
                    if maximize or peak == -np.inf:
                        new[s] = peak
                    elif peak > -650:
                        new[s] = math.log(total)
                    else:
                        total = 0.0
                        for j in range(s * stride, n, size * stride):
                            for i in range(j, j + stride):
                                total += math.exp(joint[base + i] - peak)
                        new[s] = peak + math.log(total)
                peak = -np.inf
                for s in range(size):
                    peak = max(peak, new[s])
                for s in range(size):
                    old = beliefs[first + s]
                    if new[s] == -np.inf:
                        if old > -np.inf:
                            change = np.inf
                        beliefs[first + s] = -np.inf
                        continue
                    step = max(new[s] - peak, _LOWEST) - old
                    # A negligible belief may fall for ever, but must not be rising.
                    change = max(change, step if old < -30 else abs(step))
                    beliefs[first + s] += (1 - keep) * step
                    messages[g.messages[e] + s] += (1 - keep) * step
        if sweep > 1 and change <= tol:
            converged = True
            break
    # This form of the estimate is stationary in the messages, so errors are squared.
    bethe = 0.0
    for f in range(len(g.order)):
        for e in range(g.edges[f], g.edges[f + 1]):
            v = g.variable[e]
            for s in range(g.size[v]):
                m = g.messages[e] + s
                cavity[m] = beliefs[g.states[v] + s] - messages[m]
        for i in range(_spread(g, f, cavity, g.messages, work)):
            joint[g.entries[f] + i] = work[i] + logs[g.entries[f] + i]
        bethe += _normalize(joint, g.entries[f], g.entries[f + 1])
    for v in range(len(g.size)):
        degree = g.links[v + 1] - g.links[v]
        bethe += (1 - degree) * _normalize(beliefs, g.states[v], g.states[v + 1])
    return bethe, converged


@kernel
def trace(g: Graph, joint: Array, state: Array) -> None:
    """Give each factor in turn its best entry that agrees with the states so far."""
    for f in g.order:
        best, top = -1, -np.inf
        for i in range(g.entries[f + 1] - g.entries[f]):
            fits = joint[g.entries[f] + i] > top
            for e in range(g.edges[f], g.edges[f + 1]):
                v = g.variable[e]
                fits = fits and (
                    state[v] < 0 or state[v] == i // g.stride[e] % g.size[v]
                )
            if fits:
                best, top = i, joint[g.entries[f] + i]
        for e in range(g.edges[f], g.edges[f + 1] if best >= 0 else 0):
            state[g.variable[e]] = best // g.stride[e] % g.size[g.variable[e]]


@kernel
def mean_field(
    g: Graph,
    logs: Array,
    allowed: Array,
    beliefs: Array,
    joint: Array,
    max_iter: int,
    tol: float,
) -> tuple[float, bool]:
    """Raise the bound a variable at a time, from log `beliefs` where it is finite."""
    work, new = np.empty(len(logs)), np.empty(len(beliefs))
    starts = np.empty(len(g.variable), np.int64)
    for e in range(len(starts)):
        starts[e] = g.states[g.variable[e]]
    converged = False
    for _ in range(max_iter):
        change = 0.0
        for v in range(len(g.size)):
            first, size, options = g.states[v], g.size[v], 0
            for s in range(first, first + size):
                options += allowed[s] == 0
            if options == 1:
                continue
            for s in range(first, first + size):
                new[s], beliefs[s] = beliefs[s], allowed[s]
            for s in range(first, first + size):
                joint[s - first] = allowed[s]
            for k in range(g.links[v], g.links[v + 1]):
                f, stride = g.factor[g.link[k]], g.stride[g.link[k]]
                n = _spread(g, f, beliefs, starts, work)
                for s in range(size):
                    for j in range(s * stride, n, size * stride):
                        for i in range(j, j + stride):
                            if work[i] > -np.inf:
                                # However small the weight, a zero must count.
                                weight = math.exp(max(work[i], -700.0))
                                joint[s] += weight * logs[g.entries[f] + i]
            _normalize(joint, 0, size)
            for s in range(size):
                beliefs[first + s] = joint[s]
                change = max(change, abs(math.exp(joint[s]) - math.exp(new[first + s])))
        if change <= tol:
            converged = True
            break
    bound = 0.0
    for f in range(len(g.order)):
        for i in range(_spread(g, f, beliefs, starts, work)):
            joint[g.entries[f] + i] = work[i]
            if work[i] > -np.inf:
                bound += math.exp(work[i]) * logs[g.entries[f] + i]
    for belief in beliefs:
        if belief > -np.inf:
            bound -= math.exp(belief) * belief
    return bound, converged
