"""Forward-backward by scaling, for chains in which most transitions are allowed."""

import numpy as np

from .._data import Array
from ._compile import inline, kernel

_NEGLIGIBLE = 1e-16

# Scores under 1e-150 were flushed. While every predicted probability and normaliser
# exceeds this bound, the mass lost is under 1e-90 and cannot matter later.
_SAFE = 1e-60


@inline
def _times(vectors: Array, t: int, matrix: Array, out: Array, u: int) -> None:
    """Set out[u] to vectors[t] @ matrix, four rows of the matrix at a time."""
    size = len(matrix)
    for j in range(size):
        out[u, j] = 0.0
    for quad in range(size // 4):
        i = np.uint64(4 * quad)
        k, m, n = i + np.uint64(1), i + np.uint64(2), i + np.uint64(3)
        a, b, c, d = vectors[t, i], vectors[t, k], vectors[t, m], vectors[t, n]
        for j in range(size):
            out[u, j] += (
                a * matrix[i, j]
                + b * matrix[k, j]
                + c * matrix[m, j]
                + d * matrix[n, j]
            )
    for row in range(size - size % 4, size):
        a = vectors[t, row]
        for j in range(size):
            out[u, j] += a * matrix[row, j]


@kernel
def forward(
    scores: Array, peaks: Array, offsets: Array, transmat: Array, bounds: Array
) -> tuple[bool, Array, Array]:
    """Overwrite `scores` (n_frames, n_states) with filtered probabilities.

    `bounds` is 0 for states that nothing leads to, and 1 for the others. Returns
    whether scaling was exact, the predicted probabilities, and the log likelihood of
    each sequence without its last frame.
    """
    n_states = len(transmat)
    predicted = np.empty(scores.shape)
    log_prefix = np.empty(len(offsets) - 1)
    for sequence in range(len(offsets) - 1):
        start, stop = offsets[sequence], offsets[sequence + 1]
        log_total, product = 0.0, 1.0
        for t in range(start, stop):
            if t == start:
                for j in range(n_states):
                    predicted[t, j] = 1.0
            else:
                _times(scores, t - 1, transmat, predicted, t)
            total, unsafe = 0.0, 0
            for j in range(n_states):
                unsafe += predicted[t, j] < _SAFE * bounds[j]
                scores[t, j] *= predicted[t, j]
                total += scores[t, j]
            if unsafe or not total > _SAFE:
                return False, predicted, log_prefix
            inverse = 1.0 / total
            for j in range(n_states):
                scores[t, j] *= inverse
            if t < stop - 1:
                log_total += peaks[t]
                product *= total
                if not 1e-200 < product < 1e200:
                    log_total += np.log(product)
                    product = 1.0
        log_prefix[sequence] = log_total + np.log(product)
    return True, predicted, log_prefix


@kernel
def backward(
    filtered: Array,
    predicted: Array,
    offsets: Array,
    weights: Array,
    transposed: Array,
    final: Array,
) -> Array:
    """Return weighted posteriors (n_states, n_frames), from those of the last frames.

    `predicted` becomes posterior / predicted, and 0 at first frames, so that expected
    transitions are transmat * (filtered[:-1].T @ predicted[1:]).
    """
    n_frames, n_states = filtered.shape
    posteriors = np.empty((n_states, n_frames))
    current = np.empty((1, n_states))
    for sequence in range(len(offsets) - 1):
        start, stop = offsets[sequence], offsets[sequence + 1]
        weight = weights[sequence]
        for t in range(stop - 1, start - 1, -1):
            if t == stop - 1:
                for j in range(n_states):
                    current[0, j] = final[sequence, j] * weight
            else:
                _times(predicted, t + 1, transposed, current, 0)
                for j in range(n_states):
                    current[0, j] *= filtered[t, j]
            for j in range(n_states):
                value = current[0, j] if current[0, j] > _NEGLIGIBLE * weight else 0.0
                posteriors[j, t] = value
                predicted[t, j] = value / max(predicted[t, j], _SAFE)
        for j in range(n_states):
            predicted[start, j] = 0.0
    return posteriors
