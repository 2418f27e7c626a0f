"""Recursions over the joint states of independent chains, one chain at a time.

Joint states are numbered as `np.ndindex(sizes)` lists them. `moves` holds the padded
transition matrices: probabilities if `mode` is SCALED, and otherwise their logs.
"""

import numpy as np
from numpy import uint64

from .._data import Array
from ._compile import helper, kernel
from ._vectors import LANES, load, spread, store, total

SCALED, LOGS, BEST = 0, 1, 2

# Scaled scores under 1e-150 are dropped, which a prediction above this cannot feel.
_SMALLEST_PREDICTION = 1e-130


@helper
def _combine(source: Array, weights: Array, best: bool) -> float:
    """Return the largest of source + weights, or else the log of its summed exps."""
    peak, mass = -np.inf, 0.0
    for i in range(len(source)):
        peak = max(peak, source[i] + weights[i])
    if best or peak == -np.inf:
        return peak
    for i in range(len(source)):
        gap = source[i] + weights[i] - peak
        if gap > -40.0:
            mass += np.exp(gap) if gap < 0.0 else 1.0
    return peak + np.log(mass) if mass > 1.0 else peak


@helper
def _renormalise(logs: Array) -> None:
    """Make log probabilities sum to 1 again, after huge terms have cancelled."""
    peak, mass = -np.inf, 0.0
    for value in logs:
        peak = max(peak, value)
    if peak > -np.inf:
        for j in range(len(logs)):
            logs[j] -= peak
            mass += np.exp(logs[j]) if logs[j] > -40.0 else 0.0
        rest = np.log(mass)
        for j in range(len(logs)):
            logs[j] -= rest


@helper
def _predict(stages: Array, moves: Array, sizes: Array, mode: int, work: Array) -> None:
    """Fill stages[m + 1] by moving chain m of stages[m].

    Each move sends the leading axis to the back, so the last stage is in order again.
    """
    for m in range(len(sizes)):
        size = sizes[m]
        rest = (stages.shape[1] - LANES) // size
        for j in range(size):
            if mode == SCALED:
                for r in range(0, rest, LANES):
                    sums = spread(0.0)
                    for i in range(size):
                        sums = sums + spread(moves[m, i, j]) * load(
                            stages, m, i * rest + r
                        )
                    store(work, m, j * rest + r, sums)
            else:
                for r in range(rest):
                    source = stages[m, r : size * rest : rest]
                    work[m, j * rest + r] = _combine(
                        source, moves[m, :, j], mode == BEST
                    )
        for j in range(size):
            for r in range(rest):
                stages[m + 1, uint64(r * size + j)] = work[m, uint64(j * rest + r)]


@kernel
def forward(
    table: Array, offsets: Array, moves: Array, sizes: Array, mode: int
) -> tuple[bool, Array, Array]:
    """Overwrite scores (n_frames, n_joint), which include the start, with filters.

    Returns whether they are exact, each frame's log normaliser, and for each sequence
    the prediction of its next frame.
    """
    n_joint = table.shape[1]
    stages = np.zeros((len(sizes) + 1, n_joint + LANES))
    work, zeros = np.zeros(stages.shape), np.zeros((n_joint, 2))
    scores, ahead = np.empty(len(table)), np.empty((len(offsets) - 1, n_joint))
    filtered, predicted = stages[0], stages[len(sizes)]
    for n in range(len(offsets) - 1):
        for j in range(n_joint):
            predicted[j] = 1.0 if mode == SCALED else 0.0
        for t in range(offsets[n], offsets[n + 1]):
            row, mass = table[t], 0.0
            if mode == SCALED:
                for j in range(n_joint):
                    filtered[j] = row[j] * predicted[j]
                    mass += filtered[j]
                scores[t] = np.log(mass)
                for j in range(n_joint):
                    row[j] = filtered[j] = filtered[j] / mass
            else:
                for j in range(n_joint):
                    filtered[j] = row[j] + predicted[j]
                scores[t] = _combine(filtered[:n_joint:1], zeros[:, 0], mode == BEST)
                shift = scores[t] if scores[t] > -np.inf else 0.0
                for j in range(n_joint):
                    row[j] = filtered[j] = filtered[j] - shift
                if mode == LOGS and abs(shift) > 1e4:
                    _renormalise(row)
                    for j in range(n_joint):
                        filtered[j] = row[j]
            _predict(stages, moves, sizes, mode, work)
            n_sound = 0
            for j in range(n_joint):
                n_sound += predicted[j] * mass > _SMALLEST_PREDICTION
            if mode == SCALED and n_sound < n_joint:
                return False, scores, ahead
        for j in range(n_joint):
            ahead[n, j] = predicted[j]
    return True, scores, ahead


@helper
def _step_back(
    stages: Array,
    ratios: Array,
    moves: Array,
    sizes: Array,
    mode: int,
    work: Array,
    counts: Array,
) -> None:
    """Undo each chain's move on the ratios of posterior to prediction, and count it."""
    for m in range(len(sizes) - 1, -1, -1):
        size = sizes[m]
        rest = (stages.shape[1] - LANES) // size
        # Each row of these is whole vectors wide, and ends in zeros.
        wide = rest + -rest % LANES
        for j in range(size):
            for r in range(rest):
                work[m, uint64(j * wide + r)] = ratios[0, uint64(r * size + j)]
        for i in range(size):
            if mode == SCALED:
                for r in range(0, rest, LANES):
                    sums, stage = spread(0.0), load(stages, m, i * rest + r)
                    for j in range(size):
                        term = spread(moves[m, i, j]) * load(work, m, j * wide + r)
                        sums, cell = sums + term, (i * size + j) * LANES
                        store(counts, m, cell, load(counts, m, cell) + stage * term)
                    store(ratios, 0, i * rest + r, sums)
                continue
            for r in range(rest):
                after = work[m, r : size * wide : wide]
                ratios[0, i * rest + r] = _combine(after, moves[m, i, :size:1], False)
                for j in range(size):
                    pair = stages[m, i * rest + r] + moves[m, i, j] + after[j]
                    if pair > -200.0:
                        counts[m, (i * size + j) * LANES] += np.exp(min(pair, 0.0))


@kernel
def backward(
    table: Array, offsets: Array, moves: Array, sizes: Array, mode: int
) -> Array:
    """Overwrite filters with posteriors; return each sequence's transition counts."""
    n_chains, n_joint, most = len(sizes), table.shape[1], moves.shape[1]
    stages = np.zeros((n_chains + 1, n_joint + LANES))
    work, ratios = np.zeros(stages.shape), np.zeros((1, n_joint + LANES))
    afters = np.zeros((n_chains, n_joint + most * LANES))
    sums = np.zeros((n_chains, most * most * LANES))
    counts = np.zeros((len(offsets) - 1, n_chains, most, most))
    for n in range(len(offsets) - 1):
        for t in range(offsets[n + 1] - 1, offsets[n], -1):
            for j in range(n_joint):
                stages[0, j] = table[t - 1, j]
            _predict(stages, moves, sizes, mode, work)
            if mode == SCALED:
                for j in range(n_joint):
                    # Smaller posteriors change no sum, and would breed denormals.
                    kept = table[t, j] if table[t, j] > 1e-100 else 0.0
                    ratios[0, j] = kept / stages[n_chains, j]
            else:
                for j in range(n_joint):
                    ratio = table[t, j] - stages[n_chains, j]
                    ratios[0, j] = ratio if table[t, j] > -np.inf else -np.inf
            _step_back(stages, ratios, moves, sizes, mode, afters, sums)
            if mode == SCALED:
                for j in range(n_joint):
                    table[t - 1, j] *= ratios[0, j]
            else:
                for j in range(n_joint):
                    table[t - 1, j] += ratios[0, j]
                _renormalise(table[t - 1])
        for m in range(n_chains):
            for k in range(sizes[m] ** 2):
                counts[n, m, k // sizes[m], k % sizes[m]] = total(
                    load(sums, m, k * LANES)
                )
                store(sums, m, k * LANES, spread(0.0))
    return counts


@kernel
def trace_back(table: Array, offsets: Array, moves: Array, joint: Array) -> Array:
    """Return the best joint state of each frame, after `forward` in mode BEST."""
    path = np.zeros(len(table), np.int64)
    for n in range(len(offsets) - 1):
        for t in range(offsets[n + 1] - 1, offsets[n] - 1, -1):
            best = -np.inf
            for j in range(len(joint)):
                value = table[t, j]
                for m in range(len(moves) if t + 1 < offsets[n + 1] else 0):
                    value += moves[m, joint[j, m], joint[path[t + 1], m]]
                if value > best:
                    best, path[t] = value, j
    return path
