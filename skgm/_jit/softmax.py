"""Kernels that turn tables of log scores into probabilities."""

import numpy as np

from .._data import Array
from ._compile import kernel, wide_vectors
from ._elementary import exp_above, log
from ._vectors import aligned, transpose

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


def responsibilities_of(table: Array, log_weights: Array) -> Array:
    """Turn components' log densities to responsibilities; return the states'."""
    scores = np.empty((len(log_weights), table.shape[1]))
    _mix(table, log_weights, scores, np.empty(_TILE))
    return scores


@kernel
def _mix(table: Array, log_weights: Array, peaks: Array, total: Array) -> None:
    wide_vectors()
    n_states, n_mix = log_weights.shape
    n_frames = table.shape[1]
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


def scaled_scores(
    table: Array, offsets: Array, log_start: Array, scores: Array
) -> Array:
    """Write exp(table - peak), transposed, into `scores`; return each frame's peak.

    The first frame of each sequence includes the start probabilities.
    """
    peaks = np.empty(table.shape[1])
    _scale(table, offsets, log_start, scores, peaks)
    return peaks


@kernel
def _scale(
    table: Array, offsets: Array, log_start: Array, scores: Array, peaks: Array
) -> None:
    wide_vectors()
    n_states, n_frames = table.shape
    tile, sequence = aligned(n_states, _SHORT_TILE), 0
    for start in range(0, n_frames, _SHORT_TILE):
        peak = peaks[start : start + _SHORT_TILE]
        count = len(peak)
        for state in range(n_states):
            for t in range(count):
                tile[state, t] = table[state, np.uint64(start + t)]
        while offsets[sequence] < start + count:
            for state in range(n_states):
                tile[state, offsets[sequence] - start] += log_start[state]
            sequence += 1
        for state in range(n_states):
            for t in range(count):
                best = peak[t] if state else -np.inf
                peak[t] = tile[state, t] if tile[state, t] > best else best
        for state in range(n_states):
            for t in range(count):
                tile[state, t] = exp_above(tile[state, t] - peak[t], _DROPPED)
        transpose(tile[:, :count], scores[start:])
