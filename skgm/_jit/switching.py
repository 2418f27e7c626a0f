"""Filtering, smoothing and Gibbs sampling of switching linear dynamical systems.

`dynamics` holds, for each regime, (matrix, offset, covariance) of the transition and
(mean, covariance) of the first state. `evidence` is (table, targets, loadings, kinds):
under regime k, frame t has the log density

    table[t, k] - |targets[t, k] - loadings[kinds[t], k] @ state|^2 / 2.

Each frame has a few nodes, from `bounds[t]` to `bounds[t + 1]`. A node stands for the
paths that end in one regime with much the same Gaussian. `nodes` is (log probabilities,
means, covariances, regimes). Row k of `moves`, (regimes, edges, log probabilities),
lists where regime k may go, and `arcs` is (nodes, log P(source | target, frames so
far)) in that order for each node. -1 and -inf mark no move and no arc.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._data import Array
from ._compile import helper, inline, kernel

# Smoothing skips an arc that is less probable than this.
_NEGLIGIBLE = 1e-14
# A path joins a node if their squared distance, or its product with the path's odds
# against the best, is under these.
_NEAR, _SLIGHT = 0.02, 1e-5


@inline
def _multiply(left: Array, right: Array, out: Array) -> None:
    for a in range(len(left)):
        for b in range(len(left)):
            total = 0.0
            for c in range(len(left)):
                total += left[a, c] * right[c, b]
            out[a, b] = total


@inline
def _copy(mean: Array, covariance: Array, to_mean: Array, to_covariance: Array) -> None:
    for a in range(len(mean)):
        to_mean[a] = mean[a]
        for b in range(len(mean)):
            to_covariance[a, b] = covariance[a, b]


@helper
def _solve(matrix: Array, sides: Array) -> float:
    """Overwrite `sides` with matrix^-1 @ sides, and return log |det matrix|.

    `matrix` is destroyed. An unknown that it leaves open is set to 0.
    """
    n, width = sides.shape
    log_determinant = 0.0
    for a in range(n):
        best = a
        for b in range(a + 1, n):
            if abs(matrix[b, a]) > abs(matrix[best, a]):
                best = b
        if best != a:
            for c in range(a, n):
                matrix[a, c], matrix[best, c] = matrix[best, c], matrix[a, c]
            for c in range(width):
                sides[a, c], sides[best, c] = sides[best, c], sides[a, c]
        inverse = 1 / matrix[a, a] if matrix[a, a] else 0.0
        log_determinant += math.log(abs(matrix[a, a])) if inverse else 0.0
        for c in range(a + 1, n):
            matrix[a, c] *= inverse
        for c in range(width):
            sides[a, c] *= inverse
        for b in range(n):
            if b != a:
                factor = matrix[b, a]
                for c in range(a + 1, n):
                    matrix[b, c] -= factor * matrix[a, c]
                for c in range(width):
                    sides[b, c] -= factor * sides[a, c]
    return log_determinant


@inline
def _predict(
    dynamics: Any,
    k: int,
    old: Array,
    spread: Array,
    mean: Array,
    cov: Array,
    cross: Array,
) -> None:
    """Move N(old, spread) on to N(mean, cov); `cross` is Cov(new state, old state)."""
    matrices, offsets, noises = dynamics[0], dynamics[1], dynamics[2]
    _multiply(matrices[k], spread, cross)
    for a in range(len(old)):
        total = offsets[k, a]
        for c in range(len(old)):
            total += matrices[k, a, c] * old[c]
        mean[a] = total
        for b in range(a + 1):
            total = noises[k, a, b]
            for c in range(len(old)):
                total += cross[a, c] * matrices[k, b, c]
            cov[a, b] = cov[b, a] = total


@inline
def _observe(
    evidence: Any, t: int, k: int, mean: Array, cov: Array, gain: Array
) -> float:
    """Condition N(mean, cov) on a frame, and return the frame's log density."""
    table, targets, loadings, kinds = evidence
    n, kind = len(mean), kinds[t]
    total, volume = 0.0, 1.0
    for row in range(targets.shape[2]):
        error, variance = targets[t, k, row], 0.0
        for a in range(n):
            value = 0.0
            for b in range(n):
                value += cov[a, b] * loadings[kind, k, row, b]
            gain[a] = value
            error -= loadings[kind, k, row, a] * mean[a]
            variance += loadings[kind, k, row, a] * value
        variance = 1 + max(variance, 0.0)
        inverse = 1 / variance
        for a in range(n):
            mean[a] += gain[a] * error * inverse
            for b in range(a + 1):
                cov[a, b] = cov[b, a] = cov[a, b] - gain[a] * gain[b] * inverse
        total += error * error * inverse
        volume *= variance
        if volume > 1e50:
            total, volume = total + math.log(volume), 1.0
    return table[t, k] - 0.5 * (total + math.log(volume))


@inline
def _merge(
    weight: float, mean: Array, cov: Array, to_mean: Array, to_cov: Array
) -> None:
    """Match the moments of a mixture that gives N(mean, cov) a weight."""
    rest = 1 - weight
    for a in range(len(mean)):
        gap = rest * (mean[a] - to_mean[a])
        for b in range(len(mean)):
            own = cov[a, b] + gap * (mean[b] - to_mean[b])
            to_cov[a, b] = rest * to_cov[a, b] + weight * own
    for a in range(len(mean)):
        to_mean[a] = rest * to_mean[a] + weight * mean[a]


@inline
def _distance(means: Array, covs: Array, c: int, nodes: Any, j: int) -> float:
    """Return roughly the squared distance of two Gaussians, in standard deviations."""
    total = 0.0
    for a in range(means.shape[1]):
        own, other = covs[c, a, a], nodes[2][j, a, a]
        inverse = 1 / (abs(own + other) + 1e-300)
        total += (means[c, a] - nodes[1][j, a]) ** 2 * inverse
        total += ((own - other) * inverse) ** 2
    return total


@kernel
def forward(
    dynamics: Any,
    evidence: Any,
    moves: Any,
    log_start: Array,
    firsts: Array,
    beams: Array,
    beam: int,
    n_done: int,
    bounds: Array,
    nodes: Any,
    arcs: Any,
    scores: Array,
) -> int:
    """Filter from frame `n_done` on, with `beams[t] <= beam` nodes a regime at most.

    `scores` gets each frame's predictive log density. Returns how many frames are done,
    which is fewer than all if the nodes run out.
    """
    logs, node_means, node_covs, regimes = nodes
    targets, origins = arcs
    (n_regimes, degree), n = moves[0].shape, node_means.shape[1]
    most = n_regimes * beam
    n_candidates = max(most, bounds[n_done] - bounds[max(n_done - 1, 0)]) * degree
    # The candidates, each a node moved on by one step, and their ranking.
    means, covs = np.empty((n_candidates, n)), np.empty((n_candidates, n, n))
    values, order = np.empty(n_candidates), np.empty(n_candidates, np.int64)
    places = np.empty((n_candidates, 3), np.int64)
    members, sizes = (
        np.empty((n_regimes, beam), np.int64),
        np.empty(n_regimes, np.int64),
    )
    masses, gain, cross = np.empty(most), np.empty(n), np.empty((n, n))
    for t in range(n_done, len(scores)):
        first, low, count = firsts[t], bounds[t], 0
        if low + most > len(logs):
            return t
        for j in range(0 if first else bounds[t - 1], n_regimes if first else low):
            for d in range(1 if first else degree):
                k = j if first else moves[0][regimes[j], d]
                value = log_start[k] if first else logs[j] + moves[2][regimes[j], d]
                if not value + evidence[0][t, k] > -np.inf:
                    continue
                mean, cov = means[count], covs[count]
                if first:
                    _copy(dynamics[3][k], dynamics[4][k], mean, cov)
                else:
                    _predict(dynamics, k, node_means[j], node_covs[j], mean, cov, cross)
                values[count] = value = value + _observe(
                    evidence, t, k, mean, cov, gain
                )
                if not value > -np.inf:
                    continue
                places[count, 0], places[count, 1], places[count, 2] = j, d, k
                at = count
                while at and values[order[at - 1]] < value:
                    order[at], at = order[at - 1], at - 1
                order[at], count = count, count + 1
        top, total = low, 0.0
        peak = values[order[0]] if count else -np.inf
        for k in range(n_regimes):
            sizes[k] = 0
        for c in order[:count]:
            k, odds = places[c, 2], math.exp(values[c] - peak)
            node, least, total = -1, np.inf, total + odds
            for m in range(sizes[k]):
                distance = _distance(means, covs, c, nodes, members[k, m])
                if node < 0 or distance < least:
                    node, least = members[k, m], distance
            is_apart = least > _NEAR and least * odds > _SLIGHT
            if node < 0 or (is_apart and sizes[k] < beams[t]):
                node, members[k, sizes[k]] = top, top
                top, sizes[k] = top + 1, sizes[k] + 1
                logs[node], regimes[node], masses[node - low] = values[c], k, 1.0
                _copy(means[c], covs[c], node_means[node], node_covs[node])
                for d in range(degree):
                    targets[node, d], origins[node, d] = -1, -np.inf
            elif values[c] > logs[node] - 700:
                own = math.exp(values[c] - logs[node])
                masses[node - low] += own
                weight = own / masses[node - low]
                _merge(weight, means[c], covs[c], node_means[node], node_covs[node])
            if not first:
                targets[places[c, 0], places[c, 1]] = node
                origins[places[c, 0], places[c, 1]] = values[c] - logs[node]
        # The logs are taken apart, or a huge level would absorb that of the mass.
        for node in range(low, top):
            masses[node - low] = math.log(masses[node - low])
            logs[node] -= peak
        for c in range(0 if first else count):
            j, d = places[c, 0], places[c, 1]
            origins[j, d] -= masses[targets[j, d] - low]
        total = math.log(total) if count else 0.0
        for node in range(low, top):
            logs[node] += masses[node - low] - total
        scores[t], bounds[t + 1] = peak + total, top
    return len(scores)


@kernel
def sweep_back(arcs: Any, logs: Array, best: bool) -> None:
    """Give each node its log posterior or, if `best`, that of its best way onward.

    `logs` comes in with those of the last frames' nodes, and -inf elsewhere.
    """
    targets, origins = arcs
    for j in range(len(logs) - 1, -1, -1):
        for d in range(targets.shape[1]):
            if 0 <= targets[j, d] < len(logs):
                value = logs[targets[j, d]] + origins[j, d]
                low, logs[j] = min(value, logs[j]), max(value, logs[j])
                if not best and low > logs[j] - 40:
                    logs[j] += math.log1p(math.exp(low - logs[j]))


@kernel
def backward(
    dynamics: Any,
    moves: Any,
    offsets: Array,
    bounds: Array,
    nodes: Any,
    arcs: Any,
    results: Any,
) -> None:
    """Smooth in place the Gaussians of `nodes`, whose logs are the smoothed ones.

    The zeroed `results` get each frame's probability, mean and covariance by regime
    and, for each sequence, the edge counts and each regime's second moments of
    [previous state, 1, state].
    """
    logs, means, covs, regimes = nodes
    targets, origins = arcs
    posteriors, regime_means, regime_covs, counts, moments = results
    n = means.shape[1]
    new_mean, new_cov = np.zeros(n), np.zeros((n, n))
    mean, joint = np.empty(n), np.ones(2 * n + 1)
    cov, gain, cross = np.empty((n, n)), np.empty((n, n)), np.empty((n, n))
    change, lagged = np.empty((n, n)), np.empty((n, n))
    for s in range(len(counts)):
        for t in range(offsets[s + 1] - 1, offsets[s] - 1, -1):
            for j in range(bounds[t], bounds[t + 1]):
                old, spread, i, mass = means[j], covs[j], regimes[j], 0.0
                for d in range(targets.shape[1]):
                    later = targets[j, d]
                    weight = (
                        math.exp(logs[later] + origins[j, d]) if later >= 0 else 0.0
                    )
                    if not weight > _NEGLIGIBLE:
                        continue
                    k = regimes[later]
                    _predict(dynamics, k, old, spread, mean, cov, gain)
                    for a in range(n):
                        for b in range(n):
                            change[a, b] = covs[later, a, b] - cov[a, b]
                    _solve(cov, gain)  # The smoother's gain, transposed.
                    _multiply(change, gain, cross)
                    _multiply(covs[later], gain, lagged)
                    for a in range(n):
                        total = old[a]
                        for c in range(n):
                            total += gain[c, a] * (means[later, c] - mean[c])
                        joint[a], joint[n + 1 + a] = total, means[later, a]
                        for b in range(a + 1):
                            total = spread[a, b]
                            for c in range(n):
                                total += gain[c, a] * cross[c, b]
                            cov[a, b] = cov[b, a] = total
                    counts[s, moves[1][i, d]] += weight
                    mass += weight
                    _merge(weight / mass, joint[:n], cov, new_mean, new_cov)
                    for a in range(2 * n + 1):
                        for b in range(a + 1):
                            moments[s, k, a, b] += weight * joint[a] * joint[b]
                    for a in range(n):
                        for b in range(n):
                            moments[s, k, a, b] += weight * cov[a, b]
                            moments[s, k, n + 1 + a, b] += weight * lagged[a, b]
                            moments[s, k, n + 1 + a, n + 1 + b] += (
                                weight * covs[later, a, b]
                            )
                if mass > 0:
                    _copy(new_mean, new_cov, old, spread)
                mass = math.exp(logs[j])
                if mass > 0:
                    posteriors[t, i] += mass
                    part = mass / posteriors[t, i]
                    _merge(part, old, spread, regime_means[t, i], regime_covs[t, i])
        for k in range(posteriors.shape[1]):
            for a in range(2 * n + 1):
                for b in range(a):
                    moments[s, k, b, a] = moments[s, k, a, b]


@helper
def _ways_on(lattice: Any, t: int, node: int, nexts: Array, odds: Array) -> None:
    """Find, by regime, frame t's node after `node` and its log odds. -1 is the start.

    `lattice` is (bounds, the logs from `sweep_back`, regimes, *arcs).
    """
    bounds, logs, regimes, targets, origins = lattice
    for k in range(len(odds)):
        nexts[k], odds[k] = -1, -np.inf
    for d in range(bounds[t + 1] - bounds[t] if node < 0 else targets.shape[1]):
        j = bounds[t] + d if node < 0 else targets[node, d]
        if j >= 0:
            nexts[regimes[j]] = j
            odds[regimes[j]] = logs[j] + (0.0 if node < 0 else origins[node, d])


@kernel
def best_path(lattice: Any, firsts: Array, n_regimes: int) -> Array:
    """Follow the best ways onward."""
    path = np.zeros(len(firsts), np.int64)
    nexts, odds, node = np.empty(n_regimes, np.int64), np.empty(n_regimes), -1
    for t in range(len(path)):
        _ways_on(lattice, t, -1 if firsts[t] else node, nexts, odds)
        for k in range(n_regimes):
            if odds[k] > odds[path[t]]:
                path[t] = k
        node = nexts[path[t]]
    return path


@helper
def _blur(message: Array, mean: Array, cov: Array, work: Array, out: Array) -> float:
    """Average exp(v'x - x'Mx / 2) over x = u + N(mean, cov); `message` is [M, v].

    The result, as a function of u, goes to `out`. Returns its logarithm at u = 0.
    """
    n = len(mean)
    _multiply(message, cov, work)
    total = 0.0
    for a in range(n):
        work[a, a] += 1
        out[a, n] = message[a, n]
        for b in range(n):
            out[a, b] = message[a, b]
            out[a, n] -= message[a, b] * mean[b]
        total += mean[a] * (message[a, n] + out[a, n])
    total -= _solve(work, out)
    for a in range(n):
        slope, step = message[a, n], 0.0
        for b in range(n):
            slope -= message[a, b] * mean[b]
            step += cov[a, b] * out[b, n]
        total += slope * step
    return 0.5 * total


@helper
def _look_ahead(dynamics: Any, evidence: Any, offsets: Array, path: Array) -> Array:
    """Return the density of the later frames, given each frame's state and the path."""
    matrices, shifts, noises = dynamics[0], dynamics[1], dynamics[2]
    _, targets, loadings, kinds = evidence
    n = loadings.shape[3]
    messages = np.zeros((len(path), n, n + 1))
    seen, blurred, work = np.empty((n, n + 1)), np.empty((n, n + 1)), np.empty((n, n))
    for s in range(len(offsets) - 1):
        for t in range(offsets[s + 1] - 1, offsets[s], -1):
            k = path[t]
            rows = loadings[kinds[t], k]
            for a in range(n):
                for b in range(n + 1):
                    total = messages[t, a, b]
                    for c in range(len(rows)):
                        total += rows[c, a] * (
                            rows[c, b] if b < n else targets[t, k, c]
                        )
                    seen[a, b] = total
            _blur(seen, shifts[k], noises[k], work, blurred)
            _multiply(blurred, matrices[k], work)
            for a in range(n):
                for c in range(n):
                    messages[t - 1, a, n] += matrices[k, c, a] * blurred[c, n]
                    for b in range(n):
                        messages[t - 1, a, b] += matrices[k, c, a] * work[c, b]
    return messages


@helper
def _choose(odds: Array, uniform: float) -> int:
    """Normalise log odds in place, and draw by them; 0 if all are impossible."""
    peak, total, chosen = -np.inf, 0.0, 0
    for k in range(len(odds)):
        peak = max(peak, odds[k])
    if peak == -np.inf:
        return 0
    for k in range(len(odds)):
        odds[k] -= peak
        total += math.exp(odds[k])
    rest = uniform * total
    for k in range(len(odds)):
        if rest >= 0 and odds[k] > -np.inf:
            chosen, rest = k, rest - math.exp(odds[k])
        odds[k] -= math.log(total)
    return chosen


@kernel
def gibbs_sweep(
    dynamics: Any,
    evidence: Any,
    chain: Any,
    lattice: Any,
    offsets: Array,
    cuts: Array,
    noise: Array,
    path: Array,
) -> None:
    """Redraw each stretch of `path` given the rest, with the states integrated out.

    A stretch ends where `cuts` is true. One frame may take any regime. A longer stretch
    is drawn from the lattice, and kept by the Metropolis-Hastings rule. `chain` holds
    the log start (n_regimes,), transition (n_regimes, n_regimes) and end (n_sequences,
    n_regimes) probabilities, and `noise` two uniform numbers a frame.
    """
    log_start, log_transmat, log_end = chain
    messages = _look_ahead(dynamics, evidence, offsets, path)
    n_regimes, n = dynamics[1].shape
    most, drawn = max(n_regimes, 2), path.copy()
    means, covs = np.empty((most, n)), np.empty((most, n, n))
    totals, ends = np.empty(most), np.empty(most, np.int64)
    nexts, odds = np.empty(n_regimes, np.int64), np.empty(n_regimes)
    old, spread, gain = np.empty(n), np.empty((n, n)), np.empty(n)
    moved, wider = np.empty(n), np.empty((n, n))
    work, unused = np.empty((n, n)), np.empty((n, n + 1))
    for s in range(len(offsets) - 1):
        start, last, node = offsets[s], offsets[s + 1] - 1, -1
        for stop in range(offsets[s], offsets[s + 1]):
            if not (cuts[stop] or stop == last):
                continue
            n_rivals = n_regimes if start == stop else 2
            for c in range(n_rivals):
                mean, cov, ends[c], total, k = means[c], covs[c], node, 0.0, 0
                _copy(old, spread, mean, cov)
                for t in range(start, stop + 1):
                    before, k = path[t - 1] if t == start else k, c
                    _ways_on(lattice, t, ends[c], nexts, odds)
                    if start < stop:
                        drawn[t] = _choose(odds, noise[t, 0])
                        k = drawn[t] if c else path[t]
                        total -= odds[k] if odds[k] > -np.inf else np.inf
                    ends[c], first = nexts[k], t == offsets[s]
                    total += log_start[k] if first else log_transmat[before, k]
                    if total == -np.inf:
                        break
                    if first:
                        _copy(dynamics[3][k], dynamics[4][k], mean, cov)
                    else:
                        _predict(dynamics, k, mean, cov, moved, wider, work)
                        _copy(moved, wider, mean, cov)
                    total += _observe(evidence, t, k, mean, cov, gain)
                total += (
                    log_end[s, k] if stop == last else log_transmat[k, path[stop + 1]]
                )
                if total > -np.inf:
                    total += _blur(messages[stop], mean, cov, work, unused)
                totals[c] = total
            if start == stop:
                c = _choose(totals[:n_rivals], noise[stop, 1])
            else:
                c = int(
                    totals[0] > -np.inf
                    and noise[stop, 1] < np.exp(totals[1] - totals[0])
                )
            for t in range(start, stop + 1):
                path[t] = c if start == stop else drawn[t] if c else path[t]
            _copy(means[c], covs[c], old, spread)
            start, node = stop + 1, ends[c]
