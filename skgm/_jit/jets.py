"""A forward recursion in jets: lists of a function's derivatives, over its value.

A path's probability is a product of steps. Each step depends on the parameters of one
site: a state's transitions, its mixture weights, or one component.
"""

from typing import TypeAlias

import numpy as np

from .._data import Array
from ._compile import helper, inline, kernel

# (pointers, terms): rows pointers[s] to pointers[s + 1] of terms hold the
# (product, past, step) indices of Leibniz's rule for a step at site s.
Products: TypeAlias = tuple[Array, Array]


@kernel
def exponentiate(rows: Array, terms: Array) -> None:
    """Replace each row's derivatives of log f by those of f, over f."""
    logs = np.empty(rows.shape[1])
    for index in range(len(rows)):
        row = rows[index]
        for k in range(len(row)):
            logs[k] = row[k]
        for k in range(len(terms)):
            row[terms[k, 0]] += logs[terms[k, 1]] * row[terms[k, 2]]


@kernel
def take_logarithm(rows: Array, terms: Array) -> None:
    """Undo `exponentiate`."""
    ratios = np.empty(rows.shape[1])
    for index in range(len(rows)):
        row = rows[index]
        for k in range(len(row)):
            ratios[k] = row[k]
        for k in range(len(terms)):
            row[terms[k, 0]] -= row[terms[k, 1]] * ratios[terms[k, 2]]


@kernel
def quadratics(z: Array, places: Array, factors: Array, out: Array) -> None:
    """For each (column, feature) in `places`, add a + b z + c z^2 unless z is NaN."""
    for t in range(len(z)):
        row = out[t]
        for k in range(len(row)):
            row[k] = 0.0
        for k in range(len(places)):
            x = z[t, places[k, 1]]
            value = factors[k, 0] + x * (factors[k, 1] + x * factors[k, 2])
            row[places[k, 0]] += 0.0 if np.isnan(x) else value


@inline
def _add(out: Array, chance: float, source: Array) -> None:
    for k in range(len(out)):
        out[k] += chance * source[k]


@helper
def _step(
    products: Products,
    site: int | np.int64,
    past: Array,
    step: Array,
    carried: Array,
    chance: float,
    total: Array,
    posterior: float,
) -> None:
    """Add past * (step - 1) to the jet that is carried on, and to the total."""
    pointers, terms = products
    for k in range(pointers[site], pointers[site + 1]):
        target, value = terms[k, 0], past[terms[k, 1]] * step[terms[k, 2]]
        total[target] += posterior * value
        if target < len(carried):
            carried[target] += chance * value


@kernel
def accumulate(
    trellis: tuple[Array, Array, Array, Array, Array],
    edges: tuple[Array, Array, Array],
    products: Products,
    steps: tuple[Array, Array, Array],
    first: int,
    pasts: Array,
    totals: Array,
) -> None:
    """Add a run of frames to each sequence's jet in `totals`.

    `trellis` is (offsets, log forward scores, state posteriors, responsibilities,
    exit posteriors). `steps` is (values, where the jet of each transition and weight
    starts, where that of each component starts at each frame from `first`, or -1).
    `pasts[t & 1, j]` is the expected jet of the path up to t, given state j then. It
    omits the highest order, which no later product reads.
    """
    offsets, forward, posteriors, responsibilities, exits = trellis
    pointers, sources, logs = edges
    values, fixed, varying = steps
    n_states, n_units = len(posteriors), len(responsibilities)
    n_mix, moves = n_units // n_states, n_units + n_states
    arrived, chosen = np.empty(pasts.shape[2]), np.empty(pasts.shape[2])
    ways = np.empty(len(sources))
    sequence = np.searchsorted(offsets, first, "right") - 1
    for t in range(first, first + varying.shape[1]):
        sequence += t == offsets[sequence + 1]
        total = totals[sequence]
        for j in range(n_states):
            posterior = posteriors[j, t]
            if posterior == 0.0:
                continue
            arrived[:] = 0.0
            if t > offsets[sequence]:
                best, mass = -np.inf, 0.0
                for edge in range(pointers[j], pointers[j + 1]):
                    i = sources[edge]
                    alive = posteriors[i, t - 1] > 0.0
                    ways[edge] = forward[t - 1, i] + logs[edge] if alive else -np.inf
                    best = max(best, ways[edge])
                for edge in range(pointers[j], pointers[j + 1]):
                    ways[edge] = np.exp(ways[edge] - best) if best > -np.inf else 0.0
                    mass += ways[edge]
                for edge in range(pointers[j], pointers[j + 1]):
                    if ways[edge] > 0.0:
                        i, chance = np.int64(sources[edge]), ways[edge] / mass
                        past, step = (
                            pasts[1 - (t & 1), i],
                            values[fixed[i, n_mix + j] :],
                        )
                        _add(arrived, chance, past)
                        weight = posterior * chance
                        _step(
                            products,
                            moves + i,
                            past,
                            step,
                            arrived,
                            chance,
                            total,
                            weight,
                        )
            arrived[0] = 1.0
            now = pasts[t & 1, j]
            now[:] = 0.0
            _add(now, 1.0, arrived)
            weighted = products[0][n_units + j] < products[0][n_units + j + 1]
            for m in range(n_mix):
                unit = j * n_mix + m
                if varying[unit, t - first] < 0:
                    continue
                chance, past = responsibilities[unit, t], arrived
                weight = posterior * chance
                if weighted:
                    past, step = chosen, values[fixed[j, m] :]
                    chosen[:] = 0.0
                    _step(
                        products, n_units + j, arrived, step, chosen, 1.0, total, weight
                    )
                    _add(now, chance, chosen)
                    _add(chosen, 1.0, arrived)
                step = values[varying[unit, t - first] :]
                _step(products, unit, past, step, now, chance, total, weight)
            if t + 1 == offsets[sequence + 1] and exits[sequence, j] > 0.0:
                step, weight = values[fixed[j, n_mix + n_states] :], exits[sequence, j]
                _step(products, moves + j, now, step, chosen, 0.0, total, weight)
