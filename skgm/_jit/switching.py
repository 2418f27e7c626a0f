"""Filtering, smoothing and Gibbs sampling of switching linear dynamical systems.

`dynamics` holds, for each regime, (matrix, offset, covariance) of the transition and
(mean, covariance) of the first state. `evidence` is (table, targets, loadings, kinds):
under regime k, frame t has the log density

    table[t, k] - |targets[t, k] - loadings[kinds[t], k] @ state|^2 / 2.

`beliefs` is (log probabilities, means, covariances), by frame and regime.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._data import Array
from ._compile import inline, kernel

# Smoothing skips a pair of regimes that is less probable than this.
_NEGLIGIBLE = 1e-14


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


@kernel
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
    for row in range(n):
        error, variance = targets[t, k, row], 0.0
        for a in range(n):
            value = 0.0
            for b in range(row, n):  # Loadings are upper triangular.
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
    share: float, mean: Array, cov: Array, to_mean: Array, to_cov: Array
) -> None:
    """Match the moments of a mixture that gives N(mean, cov) a share."""
    rest = 1 - share
    for a in range(len(mean)):
        gap = rest * (mean[a] - to_mean[a])
        for b in range(len(mean)):
            own = cov[a, b] + gap * (mean[b] - to_mean[b])
            to_cov[a, b] = rest * to_cov[a, b] + share * own
    for a in range(len(mean)):
        to_mean[a] = rest * to_mean[a] + share * mean[a]


@kernel
def forward(
    dynamics: Any,
    evidence: Any,
    edges: Any,
    log_start: Array,
    offsets: Array,
    n_done: int,
    beliefs: Any,
) -> tuple[Array, Array]:
    """Fill zeroed `beliefs`, after the first `n_done`, with one Gaussian a regime.

    Returns each frame's predictive log density, and for each frame and edge
    log P(source | target, frames so far).
    """
    pointers, sources, log_probabilities = edges
    logs, means, covs = beliefs
    n_frames, n_regimes, n = means.shape
    scores = np.zeros(n_frames)
    origins = np.full((n_frames, len(sources)), -np.inf)
    mean, gain = np.empty(n), np.empty(n)
    cov, cross = np.empty((n, n)), np.empty((n, n))
    for s in range(len(offsets) - 1):
        for t in range(max(offsets[s], n_done), offsets[s + 1]):
            first, peak = t == offsets[s], -np.inf
            for k in range(n_regimes):
                level, mass = -np.inf, 0.0
                lo, hi = np.int64(pointers[k]), np.int64(pointers[k + 1])
                for e in range(lo, lo + 1 if first else hi):
                    i = 0 if first else np.int64(sources[e])
                    value = (
                        log_start[k] if first else logs[t - 1, i] + log_probabilities[e]
                    )
                    if value + evidence[0][t, k] == -np.inf:
                        continue
                    if first:
                        _copy(dynamics[3][k], dynamics[4][k], mean, cov)
                    else:
                        old, spread = means[t - 1, i], covs[t - 1, i]
                        _predict(dynamics, k, old, spread, mean, cov, cross)
                    value += _observe(evidence, t, k, mean, cov, gain)
                    if not first:
                        origins[t, e] = value
                    if value > level:
                        mass = mass * math.exp(level - value) + 1
                        level, own = value, 1.0
                    else:
                        own = math.exp(value - level)
                        mass += own
                    if own > 0:
                        _merge(own / mass, mean, cov, means[t, k], covs[t, k])
                logs[t, k] = level + math.log(mass) if mass > 0 else -np.inf
                if mass > 0:
                    # In two passes, or a huge level would absorb the log of the mass.
                    for e in range(lo, hi):
                        origins[t, e] -= level
                    for e in range(lo, hi):
                        origins[t, e] -= math.log(mass)
                peak = max(peak, logs[t, k])
            scores[t] = peak
            if peak > -np.inf:
                mass = 0.0
                for k in range(n_regimes):
                    logs[t, k] -= peak
                    mass += math.exp(logs[t, k])
                scores[t] += math.log(mass)
                for k in range(n_regimes):
                    logs[t, k] -= math.log(mass)
    return scores, origins


@kernel
def backward(
    dynamics: Any,
    edges: Any,
    offsets: Array,
    origins: Array,
    final: Array,
    beliefs: Any,
) -> tuple[Array, Array, Array]:
    """Smooth the means and covariances of `beliefs` in place.

    Returns the regime probabilities and, for each sequence, the edge counts and each
    regime's second moments of [previous state, 1, state].
    """
    pointers, sources, _ = edges
    _, means, covs = beliefs
    n_frames, n_regimes, n = means.shape
    posteriors = np.zeros((n_frames, n_regimes))
    counts = np.zeros((len(final), len(sources)))
    moments = np.zeros((len(final), n_regimes, 2 * n + 1, 2 * n + 1))
    new_means, new_covs = np.zeros((n_regimes, n)), np.zeros((n_regimes, n, n))
    mean, joint = np.empty(n), np.ones(2 * n + 1)
    cov, gain, cross = np.empty((n, n)), np.empty((n, n)), np.empty((n, n))
    change, lagged = np.empty((n, n)), np.empty((n, n))
    for s in range(len(final)):
        for k in range(n_regimes):
            posteriors[offsets[s + 1] - 1, k] = final[s, k]
        for t in range(offsets[s + 1] - 1, offsets[s], -1):
            for k in range(n_regimes):
                for e in range(np.int64(pointers[k]), np.int64(pointers[k + 1])):
                    weight = posteriors[t, k] * math.exp(origins[t, e])
                    if not weight > _NEGLIGIBLE:
                        continue
                    i = np.int64(sources[e])
                    old, spread = means[t - 1, i], covs[t - 1, i]
                    _predict(dynamics, k, old, spread, mean, cov, gain)
                    for a in range(n):
                        for b in range(n):
                            change[a, b] = covs[t, k, a, b] - cov[a, b]
                    _solve(cov, gain)  # The smoother's gain, transposed.
                    _multiply(change, gain, cross)
                    _multiply(covs[t, k], gain, lagged)
                    for a in range(n):
                        total = old[a]
                        for c in range(n):
                            total += gain[c, a] * (means[t, k, c] - mean[c])
                        joint[a], joint[n + 1 + a] = total, means[t, k, a]
                        for b in range(a + 1):
                            total = spread[a, b]
                            for c in range(n):
                                total += gain[c, a] * cross[c, b]
                            cov[a, b] = cov[b, a] = total
                    counts[s, e] += weight
                    posteriors[t - 1, i] += weight
                    share = weight / posteriors[t - 1, i]
                    _merge(share, joint[:n], cov, new_means[i], new_covs[i])
                    for a in range(2 * n + 1):
                        for b in range(a + 1):
                            moments[s, k, a, b] += weight * joint[a] * joint[b]
                    for a in range(n):
                        for b in range(n):
                            moments[s, k, a, b] += weight * cov[a, b]
                            moments[s, k, n + 1 + a, b] += weight * lagged[a, b]
                            moments[s, k, n + 1 + a, n + 1 + b] += (
                                weight * covs[t, k, a, b]
                            )
            for k in range(n_regimes):
                _copy(new_means[k], new_covs[k], means[t - 1, k], covs[t - 1, k])
        for k in range(n_regimes):
            for a in range(2 * n + 1):
                for b in range(a):
                    moments[s, k, b, a] = moments[s, k, a, b]
    return posteriors, counts, moments


@kernel
def best_path(edges: Any, offsets: Array, origins: Array, log_final: Array) -> Array:
    """Return the mode of the chain of regimes that `forward` leaves, run backwards."""
    pointers, sources, _ = edges
    n_regimes = log_final.shape[1]
    path = np.empty(len(origins), np.int64)
    came_from = np.zeros((len(origins), n_regimes), np.int64)
    for s in range(len(log_final)):
        best = np.zeros(n_regimes)
        for t in range(offsets[s] + 1, offsets[s + 1]):
            previous, best = best, np.full(n_regimes, -np.inf)
            for k in range(n_regimes):
                for e in range(pointers[k], pointers[k + 1]):
                    value = previous[sources[e]] + origins[t, e]
                    if value > best[k]:
                        best[k], came_from[t, k] = value, sources[e]
        last = 0
        for k in range(n_regimes):
            if best[k] + log_final[s, k] > best[last] + log_final[s, last]:
                last = k
        for t in range(offsets[s + 1] - 1, offsets[s] - 1, -1):
            path[t], last = last, came_from[t, last]
    return path


@kernel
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


@kernel
def _look_ahead(dynamics: Any, evidence: Any, offsets: Array, path: Array) -> Array:
    """Return the density of the later frames, given each frame's state and the path."""
    matrices, shifts, noises = dynamics[0], dynamics[1], dynamics[2]
    _, targets, loadings, kinds = evidence
    n = targets.shape[2]
    messages = np.zeros((len(path), n, n + 1))
    seen, blurred, work = np.empty((n, n + 1)), np.empty((n, n + 1)), np.empty((n, n))
    for s in range(len(offsets) - 1):
        for t in range(offsets[s + 1] - 1, offsets[s], -1):
            k = path[t]
            rows = loadings[kinds[t], k]
            for a in range(n):
                for b in range(n + 1):
                    total = messages[t, a, b]
                    for c in range(n):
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


@kernel
def gibbs_sweep(
    dynamics: Any, evidence: Any, chain: Any, offsets: Array, noise: Array, path: Array
) -> None:
    """Redraw each regime of `path` given the others, with the states integrated out.

    `chain` holds the log start (n_regimes,), transition (n_regimes, n_regimes) and end
    (n_sequences, n_regimes) probabilities, and `noise` a uniform number a frame.
    """
    log_start, log_transmat, log_end = chain
    messages = _look_ahead(dynamics, evidence, offsets, path)
    n_regimes, n = dynamics[1].shape
    means, covs = np.empty((n_regimes, n)), np.empty((n_regimes, n, n))
    old, spread, gain = np.empty(n), np.empty((n, n)), np.empty(n)
    work, unused, odds = np.empty((n, n)), np.empty((n, n + 1)), np.empty(n_regimes)
    for s in range(len(offsets) - 1):
        for t in range(offsets[s], offsets[s + 1]):
            first, last, peak = t == offsets[s], t == offsets[s + 1] - 1, -np.inf
            for k in range(n_regimes):
                odds[k] = log_start[k] if first else log_transmat[path[t - 1], k]
                odds[k] += log_end[s, k] if last else log_transmat[k, path[t + 1]]
                if odds[k] == -np.inf:
                    continue
                mean, cov = means[k], covs[k]
                if first:
                    _copy(dynamics[3][k], dynamics[4][k], mean, cov)
                else:
                    _predict(dynamics, k, old, spread, mean, cov, work)
                odds[k] += _observe(evidence, t, k, mean, cov, gain)
                odds[k] += _blur(messages[t], mean, cov, work, unused)
                peak = max(peak, odds[k])
            total = 0.0
            for k in range(n_regimes):
                total += math.exp(odds[k] - peak)
                odds[k] = total
            for k in range(n_regimes):
                if odds[k] > noise[t] * total:
                    path[t] = k
                    break
            _copy(means[path[t]], covs[path[t]], old, spread)
