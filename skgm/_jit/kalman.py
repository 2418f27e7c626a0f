"""The Kalman filter and smoother, on square roots of the covariances.

Covariances depend only on which entries are missing. So they live in a table of steps,
to which frames point: complete sequences share their first steps, and a step that maps
its covariance to itself serves every following frame with the same gaps.
"""

from __future__ import annotations

import math

import numpy as np

from .._data import Array
from ._compile import inline, kernel

# A step's matrices: roots of the filtered covariance and of the next frame's predicted
# one; then the slope and the covariance of this state, given the next.
FILTERED, PREDICTED, SLOPE, REST = range(4)

# A relative change that is only rounding.
_STEADY = 1e-13
_TILE = 256
_LOG_2PI = math.log(2 * math.pi)


@inline
def _note_gaps(frames: Array, t: int, seen: Array) -> tuple[int, bool]:
    """Mark and count a frame's observed entries, and tell whether the marks changed."""
    count, changed = 0, False
    for k in range(len(seen)):
        present = not math.isnan(frames[t, k])
        changed |= present != seen[k]
        seen[k] = present
        count += present
    return count, changed


@kernel
def _decorrelate(
    noise: Array, loadings: Array, seen: Array, slopes: Array, rows: Array
) -> None:
    """Regress each observed output's noise out of the later and the missing outputs.

    Row k of `slopes` gets its slopes if k is observed, with its remaining variance on
    the diagonal; the missing outputs' block gets their remaining covariance. `rows`
    gets the loadings after the same subtractions.
    """
    p, n = loadings.shape
    for k in range(p):
        for j in range(p):
            slopes[k, j] = noise[k, j]
        for i in range(n):
            rows[k, i] = loadings[k, i]
    for k in range(p):
        if not seen[k]:
            continue
        slopes[k, k] = max(slopes[k, k], 1e-16 * noise[k, k])
        for j in range(p):
            if j != k and (j > k or not seen[j]) and slopes[k, j] != 0:
                slope = slopes[k, j] / slopes[k, k]
                for i in range(p):
                    slopes[j, i] -= slope * slopes[k, i]
                slopes[j, k] = 0.0
                for i in range(n):
                    rows[j, i] -= slope * rows[k, i]
        for j in range(p):
            if j != k:
                slopes[k, j] /= slopes[k, k]


@kernel
def _observe(
    root: Array, rows: Array, slopes: Array, seen: Array, gains: Array, work: Array
) -> float:
    """Shrink a root by one output at a time (Potter), and return the log normaliser.

    Each row of `gains` gets an output's gain, then the precision of its innovation.
    """
    n, total = len(root), 0.0
    for k in range(len(seen)):
        if not seen[k]:
            continue
        variance = slopes[k, k]
        for j in range(n):
            value = 0.0
            for i in range(n):
                value += rows[k, i] * root[i, j]
            work[0, j] = value
            variance += value * value
        shrink = 1 / (1 + math.sqrt(slopes[k, k] / variance))
        for i in range(n):
            gain = 0.0
            for j in range(n):
                gain += root[i, j] * work[0, j]
            gains[k, i] = gain = gain / variance
            for j in range(n):
                root[i, j] -= shrink * gain * work[0, j]
        gains[k, n] = 1 / variance
        total += _LOG_2PI + math.log(variance)
    return -total / 2


@kernel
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
            share = value / square
            for k in range(2 * n):
                work[j, k] -= share * work[i, k]
            if j < n:
                step[PREDICTED, j, i] = share * norm
            else:
                step[SLOPE, j - n, i] = share * norm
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


@inline
def _is_steady(before: Array, table: Array, step: int) -> bool:
    for i in range(len(before)):
        size = change = 0.0
        for j in range(len(before)):
            size += abs(before[i, j])
            change += abs(table[step, PREDICTED, i, j] - before[i, j])
        if not change <= _STEADY * size:
            return False
    return True


@kernel
def forward(
    frames: Array,
    offsets: Array,
    system: tuple[Array, Array, Array, Array, Array],
    n_shared: int,
    keep: bool,
    table: Array,
    results: tuple[Array, Array, Array, Array, Array],
) -> bool:
    """Filter frames that are net of their offsets; False if `table` is too small.

    The first `n_shared` steps of the table are for the starts of complete sequences.
    Unless `keep` is set, all later steps overwrite one more. `predicted` comes in with
    what is added to each state, which for a first frame is its whole prior mean.
    `ends` gets the root of the predicted covariance that follows each sequence.
    """
    transition, noise_root, loadings, noise, first_root = system
    predicted, filtered, scores, steps, ends = results
    p, n = loadings.shape
    seen = np.zeros(p, np.bool_)
    slopes, rows, errors = np.empty((p, p)), np.empty((p, n)), np.empty(p)
    before, work, mean = np.empty((n, n)), np.empty((2 * n, 2 * n)), np.empty(n)
    gains, constants = np.empty((n_shared + 1, p, n + 1)), np.empty(n_shared + 1)
    steady = np.zeros(n_shared + 1, np.bool_)
    n_known, n_used, step, slot = 0, n_shared, 0, 0
    for sequence in range(len(offsets) - 1):
        shared = True
        for t in range(offsets[sequence], offsets[sequence + 1]):
            time = t - offsets[sequence]
            count, changed = _note_gaps(frames, t, seen)
            if changed:
                _decorrelate(noise, loadings, seen, slopes, rows)
            shared &= count == p and time < n_shared
            if time and not changed and steady[slot]:
                pass
            elif shared and time < n_known:
                step = slot = time
            else:
                last, step = step, time if shared else n_used
                if step >= len(table):
                    return False
                n_known += shared
                n_used += keep and not shared
                slot = min(step, n_shared)
                for i in range(n):
                    for j in range(n):
                        value = (
                            table[last, PREDICTED, i, j] if time else first_root[i, j]
                        )
                        before[i, j] = table[step, FILTERED, i, j] = value
                constants[slot] = _observe(
                    table[step, FILTERED], rows, slopes, seen, gains[slot], work
                )
                _advance(transition, noise_root, table[step], work)
                steady[slot] = _is_steady(before, table, step)
            for i in range(n):
                value = predicted[t, i]
                if time:
                    for j in range(n):
                        value += transition[i, j] * filtered[t - 1, j]
                predicted[t, i] = mean[i] = value
            for k in range(p):
                errors[k] = frames[t, k]
            score = constants[slot]
            for k in range(p):
                if seen[k]:
                    error = own = errors[k]
                    for j in range(p):
                        errors[j] -= slopes[k, j] * own
                    for i in range(n):
                        error -= rows[k, i] * mean[i]
                    for i in range(n):
                        mean[i] += gains[slot, k, i] * error
                    score -= 0.5 * error * error * gains[slot, k, n]
            for i in range(n):
                filtered[t, i] = mean[i]
            scores[t], steps[t] = score, step
        for i in range(n):
            for j in range(n):
                ends[sequence, i, j] = table[step, PREDICTED, i, j]
    return True


@kernel
def smooth_means(
    offsets: Array, table: Array, steps: Array, predicted: Array, means: Array
) -> None:
    """Turn filtered means into smoothed ones."""
    n = means.shape[1]
    for sequence in range(len(offsets) - 1):
        for t in range(offsets[sequence + 1] - 2, offsets[sequence] - 1, -1):
            for i in range(n):
                value = 0.0
                for j in range(n):
                    surprise = means[t + 1, j] - predicted[t + 1, j]
                    value += table[steps[t], SLOPE, i, j] * surprise
                means[t, i] += value


@kernel
def smooth_covariances(
    offsets: Array, table: Array, steps: Array, counted: Array, sums: Array, each: Array
) -> None:
    """Add up each sequence's smoothed covariances, and fill `each` unless it is empty.

    The five sums are: of the first frame; of all but the first; of all but the last; of
    each state with the one before; and of the frames that `counted` marks.
    """
    n = table.shape[2]
    later, own, cross = np.zeros((n, n)), np.zeros((n, n)), np.zeros((n, n))
    for sequence in range(len(offsets) - 1):
        first, last = offsets[sequence], offsets[sequence + 1] - 1
        t = last
        while t >= first:
            step, stop = steps[t], t + 1
            if t == last:
                for i in range(n):
                    for j in range(n):
                        value = 0.0
                        for k in range(n):
                            value += (
                                table[step, FILTERED, i, k]
                                * table[step, FILTERED, j, k]
                            )
                        own[i, j] = value
            else:
                for i in range(n):
                    for j in range(n):
                        value = 0.0
                        for k in range(n):
                            value += own[i, k] * table[step, SLOPE, j, k]
                        later[i, j], cross[i, j] = own[i, j], value
                steady = True
                for i in range(n):
                    for j in range(i, -1, -1):
                        value = table[step, REST, i, j]
                        for k in range(n):
                            value += table[step, SLOPE, i, k] * cross[k, j]
                        own[i, j] = own[j, i] = value
                        change = (value - later[i, j]) ** 2
                        steady &= change <= _STEADY**2 * own[i, i] * own[j, j]
                while steady and t > first and steps[t - 1] == step:
                    t -= 1
            count, linked = stop - t, (stop - t) * (t < last)
            for i in range(n):
                for j in range(n):
                    sums[sequence, 0, i, j] = own[i, j]
                    sums[sequence, 1, i, j] += linked * later[i, j]
                    sums[sequence, 2, i, j] += linked * own[i, j]
                    sums[sequence, 3, i, j] += linked * cross[i, j]
                    sums[sequence, 4, i, j] += count * counted[t] * own[i, j]
            for frame in range(t, min(stop, len(each))):
                for i in range(n):
                    for j in range(n):
                        each[frame, i, j] = own[i, j]
            t -= 1


@kernel
def add_moments(
    targets: Array,
    states: Array,
    inputs: Array,
    coefficients: Array,
    roots: Array,
    bounds: Array,
    sums: Array,
) -> None:
    """Add each segment's squares of [residual, state, input, 1], scaled by `roots`."""
    p, n, size = targets.shape[1], states.shape[1], sums.shape[1]
    tile = np.empty((size, _TILE))
    for segment in range(len(bounds) - 1):
        for start in range(bounds[segment], bounds[segment + 1], _TILE):
            count = min(_TILE, bounds[segment + 1] - start)
            for t in range(count):
                tile[size - 1, t] = root = roots[start + t]
                for i in range(p):
                    tile[i, t] = root * targets[start + t, i]
                for i in range(n):
                    tile[p + i, t] = root * states[start + t, i]
                for i in range(inputs.shape[1]):
                    tile[p + n + i, t] = root * inputs[start + t, i]
            for i in range(p):
                for j in range(size - p):
                    slope = coefficients[i, j]
                    for t in range(count):
                        tile[i, t] -= slope * tile[p + j, t]
            for i in range(size):
                for j in range(i + 1):
                    value = 0.0
                    for t in range(count):
                        value += tile[i, t] * tile[j, t]
                    sums[segment, i, j] += value
                    if j < i:
                        sums[segment, j, i] += value


@kernel
def complete_noise(
    errors: Array,
    partial: Array,
    owners: Array,
    weights: Array,
    loadings: Array,
    noise: Array,
    covariances: Array,
    sums: Array,
) -> None:
    """Put the expected noise in the gaps of the `partial` rows of `errors`.

    Unless `sums` is empty, add the weighted posterior covariance of each such row's
    [noise, state] to the sum that `owners` names.
    """
    p, n = loadings.shape
    seen = np.zeros(p, np.bool_)
    slopes, rows, rest = np.empty((p, p)), np.empty((p, n)), np.empty(p)
    # How [noise, state] moves with the state, and its covariance with the state.
    moves, spread = np.zeros((p + n, n)), np.empty((p + n, n))
    for i in range(n):
        moves[p + i, i] = 1.0
    for index in range(len(partial)):
        t, owner = partial[index], owners[index]
        if _note_gaps(errors, t, seen)[1]:
            _decorrelate(noise, loadings, seen, slopes, rows)
        for k in range(p):
            rest[k] = errors[t, k] if seen[k] else 0.0
        for k in range(p):
            if seen[k]:
                own = rest[k]
                for j in range(p):
                    rest[j] -= slopes[k, j] * own
        for k in range(p):
            if not seen[k]:
                errors[t, k] = -rest[k]
            for i in range(n):
                moves[k, i] = (0.0 if seen[k] else rows[k, i]) - loadings[k, i]
        if not len(sums):
            continue
        for k in range(p + n):
            for i in range(n):
                value = 0.0
                for j in range(n):
                    value += moves[k, j] * covariances[t, i, j]
                spread[k, i] = value
            for j in range(k + 1):
                hidden = k < p and not seen[k] and not seen[j]
                value = slopes[k, j] if hidden else 0.0
                for i in range(n):
                    value += spread[k, i] * moves[j, i]
                sums[owner, k, j] += weights[index] * value
                if j < k:
                    sums[owner, j, k] += weights[index] * value
