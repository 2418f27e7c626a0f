"""Kernels that turn tables of log scores into probabilities."""

import numpy as np

from .._data import Array
from ._compile import kernel, wide_vectors
from ._elementary import exp_above, log

# Smaller posteriors change no sum, and would breed slow denormals.
_NEGLIGIBLE = 1e-16
_DROPPED = -345.0  # About log(1e-150).
_TILE = 512
_SHORT_TILE = 128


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
                value = exp_above(row[t] + log_weight - peak[t], _DROPPED)
                row[t] = value
                total[t] += value
        for t in range(len(peak)):
            value = total[t] if total[t] > 0.0 else 1.0
            peak[t] += log(value)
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
                values[t] = exp_above(row[t] - peak[t], _DROPPED)
            for t in range(len(peak)):
                out[t, state] = values[t]
    for t in offsets[:-1]:
        peaks[t] = -np.inf
        for state in range(n_states):
            peaks[t] = max(peaks[t], table[state, t] + log_start[state])
        for state in range(n_states):
            scores[t, state] = exp_above(
                table[state, t] + log_start[state] - peaks[t], _DROPPED
            )
    return peaks
