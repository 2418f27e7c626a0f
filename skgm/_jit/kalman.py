"""The Kalman filter and smoother, on square roots of the covariances.

Covariances depend only on which entries are missing. So they live in a table of steps,
to which frames point: complete sequences share their first steps, and a step that maps
its covariance to itself serves every following frame with the same gaps.

Row t + 1 of `states` has the mean of frame t, and then the next frame's prediction.
It is whole vectors wide.
"""

from __future__ import annotations

import math

from .._data import Array
from ._compile import helper, kernel
from ._vectors import LANES, load, spread, store, total

# A step's matrices: roots of the filtered covariance and of the next frame's predicted
# one; then the slope and the covariance of this state, given the next.
FILTERED, PREDICTED, SLOPE, REST = range(4)

# A relative change that is only rounding.
STEADY = 1e-13


@helper
def _observe(
    transition: Array, rows: Array, root: Array, update: Array, work: Array
) -> float:
    """Shrink a root by one target at a time (Potter), and return the log normaliser.

    `update` gets the matrix that maps [prediction, targets] to a row of `states`,
    followed by the whitened innovations.
    """
    n, logs = len(root), 0.0
    first = -(-2 * n // LANES) * LANES
    for u in range(len(update)):
        for j in range(0, update.shape[1], LANES):
            store(update, u, j, spread(0.0))
        if u < n:
            update[u, u] = 1.0
    for k in range(len(rows)):
        variance = 1.0
        for j in range(n):
            value = 0.0
            for i in range(n):
                value += rows[k, i] * root[i, j]
            work[0, j] = value
            variance += value * value
        unit = 1 / math.sqrt(variance)
        for i in range(n):
            gain = 0.0
            for j in range(n):
                gain += root[i, j] * work[0, j]
            work[1, i] = gain = gain / variance
            for j in range(n):
                root[i, j] -= gain / (1 + unit) * work[0, j]
        for u in range(n + k + 1):
            error = 1.0 if u == n + k else 0.0
            for i in range(n):
                error -= rows[k, i] * update[u, i]
            for i in range(n):
                update[u, i] += work[1, i] * error
            update[u, first + k] = error * unit
        logs += math.log(variance)
    for u in range(len(update)):
        for i in range(n):
            value = 0.0
            for j in range(n):
                value += transition[i, j] * update[u, j]
            update[u, n + i] = value
    return -logs / 2


@helper
def _advance(transition: Array, noise_root: Array, step: Array, work: Array) -> None:
    """Fill in a step from its filtered root.

    The rows of `work` write the next state and this one in terms of white noise.
    Gram-Schmidt takes the former out of the latter, so no covariance is a difference.
    """
    n = len(transition)
    for i in range(n):
        size = 0.0
        for j in range(n):
            value = 0.0
            for k in range(n):
                value += transition[i, k] * step[FILTERED, k, j]
            work[i, j], work[i, n + j] = value, noise_root[i, j]
            work[n + i, j], work[n + i, n + j] = step[FILTERED, i, j], 0.0
            step[PREDICTED, i, j] = step[SLOPE, i, j] = 0.0
            size += value * value + noise_root[i, j] ** 2
        step[REST, i, i] = size
    for i in range(n):
        square = 0.0
        for k in range(2 * n):
            square += work[i, k] ** 2
        # The earlier entries of the next state may determine this one. An overflow
        # must not pass for that.
        if square <= 1e-28 * step[REST, i, i] < math.inf:
            continue
        step[PREDICTED, i, i] = norm = math.sqrt(square)
        for j in range(i + 1, 2 * n):
            value = 0.0
            for k in range(2 * n):
                value += work[i, k] * work[j, k]
            slope = value / square
            for k in range(2 * n):
                work[j, k] -= slope * work[i, k]
            if j < n:
                step[PREDICTED, j, i] = slope * norm
            else:
                step[SLOPE, j - n, i] = slope * norm
    for i in range(n):
        for j in range(n - 1, -1, -1):
            if step[PREDICTED, j, j] > 0:
                value = step[SLOPE, i, j]
                for k in range(j + 1, n):
                    value -= step[SLOPE, i, k] * step[PREDICTED, k, j]
                step[SLOPE, i, j] = value / step[PREDICTED, j, j]
        for j in range(i + 1):
            value = 0.0
            for k in range(2 * n):
                value += work[n + i, k] * work[n + j, k]
            step[REST, i, j] = step[REST, j, i] = value


@helper
def _is_steady(before: Array, after: Array) -> bool:
    for i in range(len(before)):
        size = change = 0.0
        for j in range(len(before)):
            size += abs(before[i, j])
            change += abs(after[i, j] - before[i, j])
        if not change <= STEADY * size:
            return False
    return True


@helper
def _filter_means(
    update: Array, n: int, constant: float, targets: Array, states: Array, scores: Array
) -> None:
    """Take a run of frames that share one step."""
    rank = len(update) - n
    for t in range(len(targets)):
        squares = spread(0.0)
        for j in range(0, update.shape[1], LANES):
            row = load(states, t + 1, j) if j < 2 * n else spread(0.0)
            for k in range(rank):
                row = row + spread(targets[t, k]) * load(update, n + k, j)
            for i in range(n):
                row = row + spread(states[t, n + i]) * load(update, i, j)
            if j < 2 * n:
                store(states, t + 1, j, row)
            else:
                squares = squares + row * row
        scores[t] += constant - 0.5 * total(squares)


@kernel
def forward(
    targets: Array,
    loadings: Array,
    kinds: Array,
    offsets: Array,
    transition: Array,
    noise_root: Array,
    first_means: Array,
    first_roots: Array,
    keep: bool,
    updates: Array,
    notes: Array,
    before: Array,
    work: Array,
    table: Array,
    states: Array,
    scores: Array,
    steps: Array,
    ends: Array,
) -> bool:
    """Filter frames from `reduce_frames`; return False if `table` is too small.

    `updates` has one matrix for each step that the starts of complete sequences share,
    and one more. `notes` has their log normalisers, and whether they are steady.
    Unless `keep` is set, all later steps overwrite one more of the table.
    `states` comes in with what is added to each prediction. `scores` are added to, and
    `ends` gets the root of the predicted covariance that follows each sequence.
    """
    n, n_shared = len(transition), len(updates) - 1
    n_known, n_used, step, slot = 0, n_shared, 0, 0
    for sequence in range(len(offsets) - 1):
        t = start = offsets[sequence]
        shared, own, end = True, sequence % len(first_means), offsets[sequence + 1]
        for i in range(n):
            states[start, n + i] = first_means[own, i]
        while t < end:
            time = t - start
            shared &= kinds[t] == 0 and time < n_shared
            if shared and time < n_known:
                step = slot = time
            else:
                last, step = step, time if shared else n_used
                if step >= len(table):
                    return False
                n_known += shared
                n_used += keep and not shared
                slot = time if shared else n_shared
                prior = table[last, PREDICTED] if time else first_roots[own]
                root = table[step, FILTERED]
                for i in range(n):
                    for j in range(n):
                        before[i, j] = root[i, j] = prior[i, j]
                rows = loadings[kinds[t]]
                notes[slot, 0] = _observe(transition, rows, root, updates[slot], work)
                _advance(transition, noise_root, table[step], work)
                notes[slot, 1] = _is_steady(before, table[step, PREDICTED])
            steps[t], stop = step, t + 1
            while notes[slot, 1] and stop < end and kinds[stop] == kinds[t]:
                steps[stop], stop = step, stop + 1
            _filter_means(
                updates[slot],
                n,
                notes[slot, 0],
                targets[t:stop],
                states[t:],
                scores[t:],
            )
            t = stop
        for i in range(n):
            for j in range(n):
                ends[sequence, i, j] = table[step, PREDICTED, i, j]
    return True


@kernel
def smooth_means(
    offsets: Array, table: Array, steps: Array, slopes: Array, states: Array
) -> None:
    """Turn filtered means into smoothed ones. `slopes` is zeros, `states` wide."""
    n, step = len(slopes), -1
    for sequence in range(len(offsets) - 1):
        for t in range(offsets[sequence + 1] - 1, offsets[sequence], -1):
            if steps[t - 1] != step:
                step = steps[t - 1]
                for i in range(n):
                    for j in range(n):
                        slopes[j, i] = table[step, SLOPE, i, j]
            for j in range(0, n, LANES):
                row = load(states, t, j)
                for i in range(n):
                    surprise = states[t + 1, i] - states[t, n + i]
                    row = row + spread(surprise) * load(slopes, i, j)
                store(states, t, j, row)
