"""Recursions of a chain whose transitions change from frame to frame.

`logs[i, j, t]` is the log probability of entering j at frame t from i, and `first`
marks the frames that begin a sequence. A call covers any run of frames.
"""

from __future__ import annotations

import numpy as np

from .._data import Array
from ._compile import kernel


@kernel
def advance(
    logs: Array,
    table: Array,
    first: Array,
    log_starts: Array,
    before: Array,
    best_only: bool,
) -> tuple[Array, Array, Array]:
    """Return log filters, frame scores and best predecessors, from the filter `before`.

    `log_starts` has a row for each first frame. A frame that is impossible scores -inf,
    and is passed over. With `best_only`, sums over paths become maxima. `logs` is
    overwritten with the log probability of each predecessor, given the state that is
    entered and the past.
    """
    n_states, n_frames = table.shape
    filtered, scores = np.empty((n_frames, n_states)), np.empty(n_frames)
    origins = np.zeros((n_frames, n_states), np.int32)
    predicted, n_begun = np.empty(n_states), 0
    for t in range(n_frames):
        peak = -np.inf
        for j in range(n_states):
            level = -np.inf
            for i in range(n_states):
                logs[i, j, t] += filtered[t - 1, i] if t else before[i]
                if logs[i, j, t] > level:
                    level, origins[t, j] = logs[i, j, t], i
            if first[t]:
                level = log_starts[n_begun, j]
            elif level > -np.inf and not best_only:
                total = 0.0
                for i in range(n_states):
                    total += np.exp(logs[i, j, t] - level)
                level += np.log(total)
                for i in range(n_states):
                    logs[i, j, t] -= level
            predicted[j], filtered[t, j] = level, level + table[j, t]
            peak = max(peak, filtered[t, j])
        scores[t] = peak
        n_begun += 1 if first[t] else 0
        if peak == -np.inf:
            for j in range(n_states):
                filtered[t, j] = predicted[j]
                peak = max(peak, predicted[j])
        if peak > -np.inf:
            total = 0.0
            for j in range(n_states):
                filtered[t, j] -= peak
                total += np.exp(filtered[t, j])
            rest = 0.0 if best_only else np.log(total)
            scores[t] += rest
            for j in range(n_states):
                filtered[t, j] -= rest
    return filtered, scores, origins


@kernel
def retreat(logs: Array, first: Array, start: int, posteriors: Array) -> None:
    """Turn the `logs` that `advance` left into counts of transitions, in place.

    `posteriors` (n_frames, n_states) must be right at the run's last frame and at the
    ends of sequences. The rest are filled in, down to the frame before `start`.
    """
    n_states = len(logs)
    for t in range(len(first) - 1, -1, -1):
        for i in range(n_states):
            total = 0.0
            for j in range(n_states):
                conditional = 0.0 if first[t] else np.exp(logs[i, j, t])
                logs[i, j, t] = conditional * posteriors[start + t, j]
                total += logs[i, j, t]
            if not first[t]:
                posteriors[start + t - 1, i] = total
