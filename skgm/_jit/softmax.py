"""Kernels that turn tables of log scores into probabilities."""

import numpy as np

from .._data import Array
from ._compile import inline, kernel

# Smaller posteriors change no sum, and would breed slow denormals.
_NEGLIGIBLE = 1e-16


@inline
def _exp(x: float) -> float:
    """Return exp(x) for x <= 0, or 0 below 1e-150. Unlike libm's, it vectorises."""
    clipped = x if x > -345.0 else -345.0
    power = np.floor(clipped * 1.4426950408889634 + 0.5)
    r = (clipped - power * 0.6931471803691238) - power * 1.9082149292705877e-10
    r2 = r * r
    even = 1 / 40320 + r2 * (1 / 3628800 + r2 * (1 / 479001600))
    even = 1.0 + r2 * (1 / 2 + r2 * (1 / 24 + r2 * (1 / 720 + r2 * even)))
    odd = 1 / 5040 + r2 * (1 / 362880 + r2 * (1 / 39916800))
    odd = 1.0 + r2 * (1 / 6 + r2 * (1 / 120 + r2 * odd))
    two_to_power = np.int64((np.int64(np.int32(power)) + 1023) << 52).view(np.float64)
    return (even + r * odd) * two_to_power if x > -345.0 else 0.0


@kernel
def mixture_shares(table: Array, log_weights: Array) -> tuple[Array, Array]:
    """Overwrite components' log densities with their shares of their state.

    Returns (peak, total); a state's log density is peak + log(total).
    """
    n_states, n_mix = log_weights.shape
    n_frames = table.shape[1]
    peaks = np.empty((n_states, n_frames))
    totals = np.empty((n_states, n_frames))
    inverse = np.empty(n_frames)
    for state in range(n_states):
        peak, total = peaks[state], totals[state]
        for t in range(n_frames):
            peak[t] = -np.inf
            total[t] = 0.0
        for m in range(n_mix):
            row, log_weight = table[state * n_mix + m], log_weights[state, m]
            for t in range(n_frames):
                value = row[t] + log_weight
                row[t] = value
                peak[t] = value if value > peak[t] else peak[t]
        for m in range(n_mix):
            row = table[state * n_mix + m]
            for t in range(n_frames):
                value = _exp(row[t] - peak[t])
                row[t] = value
                total[t] += value
        for t in range(n_frames):
            total[t] = total[t] if total[t] > 0.0 else 1.0
            inverse[t] = 1.0 / total[t]
        for m in range(n_mix):
            row = table[state * n_mix + m]
            for t in range(n_frames):
                row[t] = row[t] * inverse[t] if row[t] > _NEGLIGIBLE else 0.0
    return peaks, totals


@kernel
def scaled_scores(
    table: Array, offsets: Array, log_start: Array
) -> tuple[Array, Array]:
    """Return exp(table - peak), transposed, and each frame's peak.

    The first frame of each sequence includes the start probabilities.
    """
    n_states, n_frames = table.shape
    peak = np.empty(n_frames)
    for t in range(n_frames):
        peak[t] = -np.inf
    for state in range(n_states):
        row = table[state]
        for t in range(n_frames):
            peak[t] = row[t] if row[t] > peak[t] else peak[t]
    scores = np.empty((n_frames, n_states))
    for t in range(n_frames):
        for state in range(n_states):
            scores[t, state] = table[state, t] - peak[t]
    for t in offsets[:-1]:
        peak[t] = -np.inf
        for state in range(n_states):
            peak[t] = max(peak[t], table[state, t] + log_start[state])
        for state in range(n_states):
            scores[t, state] = table[state, t] + log_start[state] - peak[t]
    flat = scores.reshape(-1)
    for index in range(len(flat)):
        flat[index] = _exp(flat[index])
    return scores, peak
