"""Recursions over the joint states of independent chains, one chain at a time.

Joint states are numbered as `np.ndindex(sizes)` lists them. `moves` holds the padded
transition matrices: probabilities if `mode` is SCALED, and otherwise their logs.
"""

import numpy as np

from .._data import Array
from ._compile import kernel

SCALED, LOGS, BEST = 0, 1, 2

# Scaled scores under 1e-150 are dropped, which a prediction above this cannot feel.
_SMALLEST_PREDICTION = 1e-130


@kernel
def _combine(source: Array, weights: Array, best: bool) -> float:
    """Return the largest of source + weights, or else the log of its summed exps."""
    peak, total = -np.inf, 0.0
    for i in range(len(source)):
        peak = max(peak, source[i] + weights[i])
    if best or peak == -np.inf:
        return peak
    for i in range(len(source)):
        gap = source[i] + weights[i] - peak
        if gap > -40.0:
            total += np.exp(gap) if gap < 0.0 else 1.0
    return peak + np.log(total) if total > 1.0 else peak


@kernel
def _renormalise(logs: Array) -> None:
    """Make log probabilities sum to 1 again, after huge terms have cancelled."""
    peak, total = -np.inf, 0.0
    for value in logs:
        peak = max(peak, value)
    if peak > -np.inf:
        for j in range(len(logs)):
            logs[j] -= peak
            total += np.exp(logs[j]) if logs[j] > -40.0 else 0.0
        rest = np.log(total)
        for j in range(len(logs)):
            logs[j] -= rest


@kernel
def _predict(stages: Array, moves: Array, sizes: Array, mode: int) -> None:
    """Fill stages[m + 1] by moving chain m of stages[m].

    Each move sends the leading axis to the back, so the last stage is in order again.
    """
    for m in range(len(sizes)):
        size, rest = sizes[m], stages.shape[1] // sizes[m]
        source = stages[m].reshape(size, rest)
        target = stages[m + 1].reshape(rest, size)
        for j in range(size):
            if mode != SCALED:
                for r in range(rest):
                    target[r, j] = _combine(source[:, r], moves[m, :, j], mode == BEST)
                continue
            for r in range(rest):
                target[r, j] = 0.0
            for i in range(size):
                weight = moves[m, i, j]
                for r in range(rest):
                    target[r, j] += weight * source[i, r]


@kernel
def forward(
    table: Array, offsets: Array, moves: Array, sizes: Array, mode: int
) -> tuple[bool, Array, Array]:
    """Overwrite scores (n_frames, n_joint), which include the start, with filters.

    Returns whether they are exact, each frame's log normaliser, and for each sequence
    the prediction of its next frame.
    """
    n_joint = table.shape[1]
    stages, zeros = np.empty((len(sizes) + 1, n_joint)), np.zeros((2, n_joint))
    scores, ahead = np.empty(len(table)), np.empty((len(offsets) - 1, n_joint))
    filtered, predicted = stages[0], stages[len(sizes)]
    for n in range(len(offsets) - 1):
        for j in range(n_joint):
            predicted[j] = 1.0 if mode == SCALED else 0.0
        for t in range(offsets[n], offsets[n + 1]):
            row, total = table[t], 0.0
            if mode == SCALED:
                for j in range(n_joint):
                    filtered[j] = row[j] * predicted[j]
                    total += filtered[j]
                scores[t] = np.log(total)
                for j in range(n_joint):
                    row[j] = filtered[j] = filtered[j] / total
            else:
                for j in range(n_joint):
                    filtered[j] = row[j] + predicted[j]
                scores[t] = _combine(stages.T[:, 0], zeros.T[:, 0], mode == BEST)
                shift = scores[t] if scores[t] > -np.inf else 0.0
                for j in range(n_joint):
                    row[j] = filtered[j] = filtered[j] - shift
                if mode == LOGS and abs(shift) > 1e4:
                    _renormalise(row)
                    for j in range(n_joint):
                        filtered[j] = row[j]
            _predict(stages, moves, sizes, mode)
            for j in range(n_joint if mode == SCALED else 0):
                if not predicted[j] * total > _SMALLEST_PREDICTION:
                    return False, scores, ahead
        for j in range(n_joint):
            ahead[n, j] = predicted[j]
    return True, scores, ahead


@kernel
def _step_back(
    stage: Array, after: Array, before: Array, move: Array, mode: int, counts: Array
) -> None:
    """Undo one chain's move on the ratios of posterior to prediction, and count it."""
    size, rest = stage.shape
    for i in range(size):
        for r in range(rest):
            before[i, r] = 0.0
        if mode == SCALED:
            for j in range(size):
                weight, total = move[i, j], 0.0
                for r in range(rest):
                    before[i, r] += weight * after[r, j]
                    total += stage[i, r] * after[r, j]
                counts[i, j] += weight * total
            continue
        for r in range(rest):
            before[i, r] = _combine(after.T[:, r], move.T[:, i], False)
            for j in range(size):
                share = stage[i, r] + move[i, j] + after[r, j]
                if share > -200.0:
                    counts[i, j] += np.exp(min(share, 0.0))


@kernel
def backward(
    table: Array, offsets: Array, moves: Array, sizes: Array, mode: int
) -> Array:
    """Overwrite filters with posteriors; return each sequence's transition counts."""
    n_chains, n_joint = len(sizes), table.shape[1]
    stages, ratios = (
        np.empty((n_chains + 1, n_joint)),
        np.empty((n_chains + 1, n_joint)),
    )
    counts = np.zeros((len(offsets) - 1, n_chains, moves.shape[1], moves.shape[1]))
    for n in range(len(offsets) - 1):
        for t in range(offsets[n + 1] - 1, offsets[n], -1):
            for j in range(n_joint):
                stages[0, j] = table[t - 1, j]
            _predict(stages, moves, sizes, mode)
            for j in range(n_joint):
                posterior, predicted = table[t, j], stages[n_chains, j]
                if mode == SCALED:
                    # Smaller posteriors change no sum, and would breed denormals.
                    ratio = posterior / predicted if posterior > 1e-100 else 0.0
                else:
                    ratio = posterior - predicted if posterior > -np.inf else -np.inf
                ratios[n_chains, j] = ratio
            for m in range(n_chains - 1, -1, -1):
                size, rest = sizes[m], n_joint // sizes[m]
                _step_back(
                    stages[m].reshape(size, rest),
                    ratios[m + 1].reshape(rest, size),
                    ratios[m].reshape(size, rest),
                    moves[m],
                    mode,
                    counts[n, m],
                )
            for j in range(n_joint):
                if mode == SCALED:
                    table[t - 1, j] *= ratios[0, j]
                else:
                    table[t - 1, j] += ratios[0, j]
            if mode != SCALED:
                _renormalise(table[t - 1])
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
