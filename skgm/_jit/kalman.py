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
from ._vectors import LANES, aligned, load, multiply, spread, total

# A step's matrices: roots of the filtered covariance and of the next frame's predicted
# one; then the slope and the covariance of this state, given the next.
FILTERED, PREDICTED, SLOPE, REST = range(4)

# A relative change that is only rounding.
STEADY = 1e-13
# Steady runs of at least `_SHORTEST` frames are matrix products, a tile at a time.
_SHORTEST, _TILE = 32, 128
_LOG_2PI = math.log(2 * math.pi)

_Steady = tuple[Array, Array, Array, Array, Array, Array]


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
    n, logs = len(root), 0.0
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
        logs += _LOG_2PI + math.log(variance)
    return -logs / 2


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
        if not change <= STEADY * size:
            return False
    return True


@kernel
def _recur(matrix: Array, values: Array, start: int, stop: int, way: int) -> None:
    """Add matrix @ values[t - way] to values[t], for t in range(start, stop, way)."""
    n = len(matrix)
    if n > 4:
        for t in range(start, stop, way):
            for i in range(n):
                value = values[t, i]
                for j in range(n):
                    value += matrix[i, j] * values[t - way, j]
                values[t, i] = value
        return
    # A small state stays in registers. Its spare entries repeat the last one.
    m, first = np.zeros((4, 4)), start - way
    for i in range(4):
        for j in range(n):
            m[i, j] = matrix[min(i, n - 1), j]
    i, j, k = min(1, n - 1), min(2, n - 1), n - 1
    a, b, c, d = values[first, 0], values[first, i], values[first, j], values[first, k]
    for t in range(start, stop, way):
        a, b, c, d = (
            values[t, 0] + m[0, 0] * a + m[0, 1] * b + m[0, 2] * c + m[0, 3] * d,
            values[t, i] + m[1, 0] * a + m[1, 1] * b + m[1, 2] * c + m[1, 3] * d,
            values[t, j] + m[2, 0] * a + m[2, 1] * b + m[2, 2] * c + m[2, 3] * d,
            values[t, k] + m[3, 0] * a + m[3, 1] * b + m[3, 2] * c + m[3, 3] * d,
        )
        values[t, 0], values[t, i], values[t, j], values[t, k] = a, b, c, d


@kernel
def _add(target: Array, source: Array, sign: float) -> None:
    out, added = target.ravel(), source.ravel()
    for i in range(len(out)):
        out[i] += sign * added[i]


@kernel
def _count_complete(frames: Array) -> int:
    """Count the frames before the first gap."""
    flat = frames.ravel()
    for i in range(len(flat)):
        if math.isnan(flat[i]):
            return i // frames.shape[1]
    return len(frames)


@kernel
def _as_matrices(
    transition: Array, loadings: Array, slopes: Array, rows: Array, gains: Array
) -> _Steady:
    """Return a steady step as the matrices that `_filter_steadily` multiplies by."""
    p, n = rows.shape
    # What a row of errors is multiplied by, to move the mean and to whiten.
    moves, white = aligned(p, n), aligned(p, p)
    for unit in range(p):
        white[unit, unit] = 1.0
        for k in range(unit, p):
            error = own = white[unit, k]
            for j in range(k + 1, p):
                white[unit, j] -= slopes[k, j] * own
            for i in range(n):
                error -= rows[k, i] * moves[unit, i]
            for i in range(n):
                moves[unit, i] += gains[k, i] * error
            white[unit, k] = error * math.sqrt(gains[k, n])
    onward, kept, outward = aligned(n, n), aligned(n, n), aligned(n, p)
    closed = np.zeros((n, n))
    for i in range(n):
        kept[i, i] = 1.0
        for k in range(p):
            for j in range(n):
                kept[i, j] -= loadings[k, i] * moves[k, j]
            for j in range(p):
                outward[i, j] -= loadings[k, i] * white[k, j]
        for j in range(n):
            onward[j, i] = transition[i, j]
            for k in range(n):
                closed[j, k] += kept[i, j] * transition[i, k]
    return onward, kept, moves, white, outward, closed


@kernel
def _filter_steadily(
    frames: Array,
    system: _Steady,
    predicted: Array,
    filtered: Array,
    scores: Array,
) -> None:
    """Filter complete frames by one gain, and subtract half their squared errors.

    `filtered` has one more row, which comes first and is given.
    """
    onward, kept, moves, white, outward, closed = system
    n, width = len(closed), white.shape[1]
    size = min(_TILE, len(frames))
    means, added, errors = aligned(size + 1, n), aligned(size, n), aligned(size, width)
    for start in range(0, len(frames), _TILE):
        part, prior = frames[start : start + _TILE], predicted[start : start + _TILE]
        out = filtered[start : start + _TILE + 1]
        for i in range(n):
            means[0, i] = out[0, i]
        multiply(part, moves, means[1:], False)
        multiply(prior, kept, means[1:], True)
        _recur(closed, means, 1, len(out), 1)
        multiply(means[: len(part), :n], onward, added, False)
        for i in range(n):
            for t in range(len(part)):
                prior[t, i] += added[t, i]
                out[t + 1, i] = means[t + 1, i]
        multiply(part, white, errors, False)
        multiply(prior, outward, errors, True)
        for t in range(len(part)):
            squares = spread(0.0)
            for j in range(0, width, LANES):
                squares = squares + load(errors, t, j) * load(errors, t, j)
            scores[start + t] -= 0.5 * total(squares)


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
        shared, t, stop = True, offsets[sequence], offsets[sequence + 1]
        gap = t
        while t < stop:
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
            t += 1
            if steady[slot] and count == p and t > gap:
                gap = t + _count_complete(frames[t:stop])
                if gap - t >= max(_SHORTEST, p):
                    for u in range(t, gap):
                        scores[u], steps[u] = constants[slot], step
                    _filter_steadily(
                        frames[t:gap],
                        _as_matrices(transition, loadings, slopes, rows, gains[slot]),
                        predicted[t:gap],
                        filtered[t - 1 : gap],
                        scores[t:gap],
                    )
                    t = gap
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
        t = offsets[sequence + 1] - 2
        while t >= offsets[sequence]:
            first = t
            while first > offsets[sequence] and steps[first - 1] == steps[t]:
                first -= 1
            if t - first >= _SHORTEST:
                # Less their predictions, the means follow a plain recursion.
                _add(means[first : t + 2], predicted[first : t + 2], -1.0)
                _recur(table[steps[t], SLOPE], means, t, first - 1, -1)
                _add(means[first : t + 2], predicted[first : t + 2], 1.0)
            else:
                for u in range(t, first - 1, -1):
                    for i in range(n):
                        value = 0.0
                        for j in range(n):
                            surprise = means[u + 1, j] - predicted[u + 1, j]
                            value += table[steps[u], SLOPE, i, j] * surprise
                        means[u, i] += value
            t = first - 1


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
    moves, cross = np.zeros((p + n, n)), np.empty((p + n, n))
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
                cross[k, i] = value
            for j in range(k + 1):
                hidden = k < p and not seen[k] and not seen[j]
                value = slopes[k, j] if hidden else 0.0
                for i in range(n):
                    value += cross[k, i] * moves[j, i]
                sums[owner, k, j] += weights[index] * value
                if j < k:
                    sums[owner, j, k] += weights[index] * value
