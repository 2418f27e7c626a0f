"""Kernels that turn tables of log scores into probabilities."""

import numpy as np

from .._data import Array
from ._compile import inline, kernel, wide_vectors

# Smaller posteriors change no sum, and would breed slow denormals.
_NEGLIGIBLE = 1e-16
_TILE = 512
_SHORT_TILE = 128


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


@inline
def _log(x: float) -> float:
    """Return log(x) for a positive, normal x, in a form that vectorises."""
    bits = np.float64(x).view(np.int64)
    # Split x into a power of two and a factor between sqrt(1/2) and sqrt(2).
    power = (bits - 0x3FE6A09E667F3BCD) >> 52
    factor = np.int64(bits - (power << 52)).view(np.float64)
    s = (factor - 1.0) / (factor + 1.0)
    z = s * s
    tail = 1 / 11 + z * (1 / 13 + z * (1 / 15 + z * (1 / 17 + z * (1 / 19))))
    series = 1.0 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * tail))))
    return 2.0 * s * series + np.int32(power) * 0.6931471805599453


@kernel
def weigh_responsibilities(responsibilities: Array, posteriors: Array) -> None:
    """Multiply each component's responsibilities by its state's posteriors."""
    n_mix = len(responsibilities) // len(posteriors)
    for state in range(len(posteriors)):
        factors, n_changes = posteriors[state], 0
        for t in range(len(factors)):
            n_changes += factors[t] != 1.0
        for g in range(state * n_mix, (state + 1) * n_mix if n_changes else 0):
            row = responsibilities[g]
            for t in range(len(factors)):
                row[t] *= factors[t]


@kernel
def responsibilities_of(table: Array, log_weights: Array) -> Array:
    """Turn components' log densities to responsibilities; return the states'."""
    wide_vectors()
    n_states, n_mix = log_weights.shape
    n_frames = table.shape[1]
    peaks = np.empty((n_states, n_frames))
    total = np.empty(_TILE)
    for task in range(n_states * -(-n_frames // _TILE)):
        state, start = task % n_states, task // n_states * _TILE
        peak = peaks[state, start : start + _TILE]
        for t in range(len(peak)):
            peak[t] = -np.inf
            total[t] = 0.0
        for m in range(n_mix):
            row, log_weight = table[state * n_mix + m, start:], log_weights[state, m]
            for t in range(len(peak)):
                value = row[t] + log_weight
                peak[t] = value if value > peak[t] else peak[t]
        for m in range(n_mix):
            row, log_weight = table[state * n_mix + m, start:], log_weights[state, m]
            for t in range(len(peak)):
                value = _exp(row[t] + log_weight - peak[t])
                row[t] = value
                total[t] += value
        for t in range(len(peak)):
            value = total[t] if total[t] > 0.0 else 1.0
            peak[t] += _log(value)
            total[t] = 1.0 / value
        for m in range(n_mix):
            row = table[state * n_mix + m, start:]
            for t in range(len(peak)):
                row[t] = row[t] * total[t] if row[t] > _NEGLIGIBLE else 0.0
    return peaks


@kernel
def scaled_scores(
    table: Array, offsets: Array, log_start: Array, scores: Array
) -> Array:
    """Write exp(table - peak), transposed, into `scores`; return each frame's peak.

    The first frame of each sequence includes the start probabilities.
    """
    wide_vectors()
    n_states, n_frames = table.shape
    peaks, values = np.empty(n_frames), np.empty(_SHORT_TILE)
    for start in range(0, n_frames, _SHORT_TILE):
        peak, out = peaks[start : start + _SHORT_TILE], scores[start:]
        for t in range(len(peak)):
            peak[t] = -np.inf
        for state in range(n_states):
            row = table[state, start:]
            for t in range(len(peak)):
                peak[t] = row[t] if row[t] > peak[t] else peak[t]
        for state in range(n_states):
            row = table[state, start:]
            for t in range(len(peak)):
                values[t] = _exp(row[t] - peak[t])
            for t in range(len(peak)):
                out[t, state] = values[t]
    for t in offsets[:-1]:
        peaks[t] = -np.inf
        for state in range(n_states):
            peaks[t] = max(peaks[t], table[state, t] + log_start[state])
        for state in range(n_states):
            scores[t, state] = _exp(table[state, t] + log_start[state] - peaks[t])
    return peaks
