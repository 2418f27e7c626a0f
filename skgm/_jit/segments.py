"""From frames to segments and back. A segment costs the same whatever its length.

`cells` is as in `semi_markov`, and `room[s]` counts the frames from s to the end of its
sequence. Every running sum starts where its segment does. None is a difference of
prefix sums, so an outlier or a long past costs other segments no digits.
"""

from __future__ import annotations

import numpy as np

from .._data import Array
from ._compile import inline, kernel


@kernel
def region_cells(table: Array, room: Array, bounds: Array) -> Array:
    """Sum `table` (n_states, n_regions, n_frames) over the regions of each segment.

    Region r of length d + 1 runs from bounds[r, d] to bounds[r + 1, d].
    """
    n_states, n_regions, n_frames = table.shape
    longest = bounds.shape[1]
    cells = np.zeros((n_states, n_frames, longest))
    runs = np.zeros((n_frames, longest // n_regions + 2))
    for k in range(n_states):
        for r in range(n_regions):
            for s in range(n_frames):
                total = 0.0
                for j in range(runs.shape[1] - 1):
                    if j < room[s]:
                        total += table[k, r, s + j]
                    runs[s, j + 1] = total
            for s in range(n_frames):
                for d in range(longest):
                    low = bounds[r, d]
                    if low < room[s]:
                        length = np.uint64(bounds[r + 1, d] - low)
                        cells[k, s, d] += runs[np.uint64(s + low), length]
    return cells


@kernel
def region_weights(cells: Array, room: Array, bounds: Array) -> Array:
    """Return posteriors of shape (n_states, n_regions, n_frames)."""
    n_states, n_frames, longest = cells.shape
    n_regions = len(bounds) - 1
    weights = np.zeros((n_states, n_regions, n_frames))
    runs = np.zeros((n_frames, longest // n_regions + 2))
    for k in range(n_states):
        for r in range(n_regions):
            for s in range(n_frames):
                for d in range(longest):
                    low = bounds[r, d]
                    if low < room[s]:
                        runs[s + low, bounds[r + 1, d] - low] += cells[k, s, d]
            for s in range(n_frames):
                total = 0.0
                for j in range(runs.shape[1] - 2, -1, -1):
                    total += runs[s, j + 1]
                    runs[s, j + 1] = 0.0
                    if j < room[s]:
                        weights[k, r, s + j] += total
    return weights


@kernel
def trend_cells(table: Array, room: Array, ages: Array, scales: Array) -> Array:
    """Sum scores that are polynomials in (age + 1/2) / length.

    `table` (n_states, n_powers, n_frames) has their coefficients. `ages` and `scales`
    (n_powers, longest) have the powers of age + 1/2 and of 1 / length.
    """
    n_states, n_powers, n_frames = table.shape
    cells = np.zeros((n_states, n_frames, ages.shape[1]))
    for k in range(n_states):
        for s in range(n_frames):
            for p in range(n_powers):
                total = 0.0
                for d in range(ages.shape[1]):
                    if d < room[s]:
                        total += ages[p, d] * table[k, p, np.uint64(s + d)]
                    cells[k, s, d] += total * scales[p, d]
    return cells


@kernel
def trend_weights(cells: Array, room: Array, ages: Array, scales: Array) -> Array:
    """Return each frame's posterior times the powers of its place in the segment."""
    n_states, n_frames, longest = cells.shape
    weights = np.zeros((n_states, len(ages), n_frames))
    for k in range(n_states):
        for s in range(n_frames):
            for p in range(len(ages)):
                total = 0.0
                for d in range(longest - 1, -1, -1):
                    total += cells[k, s, d] * scales[p, d]
                    if d < room[s]:
                        weights[k, p, s + d] += total * ages[p, d]
    return weights


@inline
def _welford(
    frames: Array, t: int, reset: bool, seen: Array, mean: Array, scatter: Array
) -> None:
    """Add frame t to each feature's count, mean and scatter."""
    if reset:
        for f in range(len(seen)):
            seen[f], mean[f], scatter[f] = 0, 0.0, 0.0
    for f in range(len(seen)):
        present = frames[t, f] == frames[t, f]
        gap = frames[t, f] - mean[f] if present else 0.0
        seen[f] += present
        step = gap / max(seen[f], 1)
        mean[f] += step
        scatter[f] += gap * (gap - step)


@kernel
def level_cells(
    frames: Array,
    room: Array,
    means: Array,
    precisions: Array,
    gains: Array,
    constants: Array,
) -> Array:
    """Score segments whose mean is integrated out.

    `gains` and `constants` (n_states, longest + 1, n_features) hold, for each count of
    frames, the precision of their average and -2 log of the normaliser.
    """
    n_states, n_features = means.shape
    longest = gains.shape[1] - 1
    cells = np.empty((n_states, len(frames), longest))
    seen = np.empty(n_features, np.int64)
    mean, scatter = np.empty(n_features), np.empty(n_features)
    for s in range(len(frames)):
        size = min(room[s], longest)
        for d in range(size):
            _welford(frames, s + d, d == 0, seen, mean, scatter)
            n_seen = 0
            for f in range(n_features):
                n_seen += seen[f]
            for k in range(n_states):
                total = 0.0
                # With nothing missing, the look-ups are contiguous and vectorise.
                if n_seen == (d + 1) * n_features:
                    for f in range(n_features):
                        total += scatter[f] * precisions[k, f] + constants[k, d + 1, f]
                        total += (mean[f] - means[k, f]) ** 2 * gains[k, d + 1, f]
                else:
                    for f in range(n_features):
                        n = seen[f]
                        total += scatter[f] * precisions[k, f] + constants[k, n, f]
                        total += (mean[f] - means[k, f]) ** 2 * gains[k, n, f]
                cells[k, s, d] = -0.5 * total
        for k in range(n_states):
            for d in range(size, longest):
                cells[k, s, d] = cells[k, s, size - 1]
    return cells


@kernel
def level_moments(
    frames: Array, room: Array, segments: Array, means: Array, cells: Array
) -> tuple[Array, Array]:
    """Return the moments of segment averages, by count of frames, and their scatter.

    The shapes are (n_segments, 3, n_states, longest + 1, n_features), about `means`,
    and (n_segments, n_states, n_features).
    """
    n_states, n_features = means.shape
    longest = cells.shape[2]
    moments = np.zeros((len(segments) - 1, 3, n_states, longest + 1, n_features))
    within = np.zeros((len(segments) - 1, n_states, n_features))
    seen = np.empty(n_features, np.int64)
    mean, scatter = np.empty(n_features), np.empty(n_features)
    for i in range(len(segments) - 1):
        for s in range(segments[i], segments[i + 1]):
            size = min(room[s], longest)
            for d in range(size):
                _welford(frames, s + d, d == 0, seen, mean, scatter)
                for k in range(n_states):
                    weight = cells[k, s, d]
                    for longer in range(d + 1, longest if d == size - 1 else 0):
                        weight += cells[k, s, longer]
                    for f in range(n_features if weight > 0 else 0):
                        gap, n = mean[f] - means[k, f], seen[f]
                        moments[i, 0, k, n, f] += weight
                        moments[i, 1, k, n, f] += weight * gap
                        moments[i, 2, k, n, f] += weight * gap * gap
                        within[i, k, f] += weight * scatter[f]
    return moments, within
