"""The log probability of each variable given all the others."""

import math

import numpy as np

from .._data import Array
from ._compile import kernel
from .loopy import Graph


@kernel
def pseudo_likelihood(
    g: Graph, logs: Array, codes: Array, usable: Array, weights: Array, gradient: Array
) -> float:
    """Sum the `usable` terms (n_rows, n_variables), and add their gradient."""
    place, scores = np.empty(len(g.order), np.int64), np.empty(g.states[-1])
    value = 0.0
    for row in range(len(codes)):
        for f in range(len(place)):
            place[f] = g.entries[f]
            for e in range(g.edges[f], g.edges[f + 1]):
                place[f] += g.stride[e] * codes[row, g.variable[e]]
        for v in range(len(g.size)):
            if not usable[row, v]:
                continue
            seen, top, total = codes[row, v], -np.inf, 0.0
            for s in range(g.size[v]):
                score = 0.0
                for k in range(g.links[v], g.links[v + 1]):
                    e = g.link[k]
                    score += logs[place[g.factor[e]] + (s - seen) * g.stride[e]]
                scores[s], top = score, max(top, score)
            value += weights[row] * (scores[seen] - top)
            for s in range(g.size[v]):
                scores[s] = math.exp(scores[s] - top)
                total += scores[s]
            value -= weights[row] * math.log(total)
            for s in range(g.size[v]):
                slope = weights[row] * ((s == seen) - scores[s] / total)
                for k in range(g.links[v], g.links[v + 1]):
                    e = g.link[k]
                    gradient[place[g.factor[e]] + (s - seen) * g.stride[e]] += slope
    return value
