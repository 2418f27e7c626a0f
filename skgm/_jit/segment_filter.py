"""The causal filter over segments whose frames' scores depend on the segment.

`logs[k, a, d]` is the log probability, given the frames so far, that the next frame is
a frames into a segment of state k and length d + 1. The last age stands for the tail.
Rows are whole vectors wide. Frame t has there the log density

    table[k, :, t] @ basis[:, a, d] + cells[k, t - a, a] - cells[k, t - a, a - 1],

of which `table` may have no rows, and `cells` no states.
"""

from __future__ import annotations

import math

import numpy as np

from .._data import Array
from ._compile import helper, kernel, wide_vectors
from ._elementary import exp_above
from ._vectors import LANES, load, spread, store, where_above

# In nats. A term this far under the largest is lost in rounding.
_NEGLIGIBLE = -45.0
_IMPOSSIBLE = -1e280


@helper
def _log_add(a: float, b: float) -> float:
    low, high = min(a, b), max(a, b)
    return high + math.log1p(math.exp(low - high)) if low > high + _NEGLIGIBLE else high


@helper
def _observe(
    logs: Array,
    n_ages: int,
    table: Array,
    basis: Array,
    cells: Array,
    t: int,
    peaks: Array,
) -> float:
    """Add frame t's scores, and return the largest result. `peaks` gets each row's."""
    peak, longest = _IMPOSSIBLE, logs.shape[1] - 1
    for k in range(len(logs)):
        own = logs[k]
        for a in range(n_ages):
            added, top = 0.0, spread(_IMPOSSIBLE)
            if len(cells):
                age = a % longest
                added = cells[k, t - age, age]
                if age and added > -np.inf:
                    added -= cells[k, t - age, age - 1]
            for d in range(min(a, longest - 1) // LANES * LANES, own.shape[1], LANES):
                row = load(own, a, d) + spread(added)
                for p in range(table.shape[1]):
                    row = row + spread(table[k, p, t]) * load(basis[p], a, d)
                store(own, a, d, row)
                top = where_above(row, top, row) + (top - where_above(row, top, top))
            store(peaks, len(logs), 0, top)
            best = _IMPOSSIBLE
            for lane in range(LANES):
                best = max(best, peaks[len(logs), lane])
            peaks[k, a], peak = best, max(peak, best)
    return peak


@helper
def _age(
    logs: Array,
    n_ages: int,
    peak: float,
    rest: float,
    log_lengths: Array,
    log_tail: Array,
    log_moves: Array,
    left: Array,
) -> None:
    """Subtract `peak` and then `rest`, and move on a frame. `left` gets what ended."""
    last = logs.shape[1] - 2
    for k in range(len(logs)):
        own, ended = logs[k], -np.inf
        held = _log_add(own[last, last], own[last + 1, last])
        own[last, last] = held + log_tail[k, 0]
        for a in range(min(n_ages, last)):
            ended, own[a, a] = _log_add(ended, own[a, a]), -np.inf
        left[k] = _log_add(ended, held + log_tail[k, 1]) - peak
        for a in range(min(n_ages, last + 1), 0, -1):
            for d in range(min(a, last) // LANES * LANES, own.shape[1], LANES):
                store(own, a, d, load(own, a - 1, d) - spread(peak) - spread(rest))
    for k in range(len(logs)):
        left[k] -= rest
    for k in range(len(logs)):
        entering = -np.inf
        for j in range(len(logs)):
            entering = _log_add(entering, left[j] + log_moves[j, k])
        for d in range(last + 1):
            logs[k, 0, d] = entering + log_lengths[k, d]


@kernel
def advance(
    start: Array,
    n_seen: int,
    offsets: Array,
    table: Array,
    basis: Array,
    cells: Array,
    log_lengths: Array,
    log_tail: Array,
    log_moves: Array,
    slots: Array,
    logs: Array,
    peaks: Array,
    left: Array,
    rows: Array,
    scores: Array,
    by_place: Array,
    by_age: Array,
) -> None:
    """Run each sequence on from the logs `start`, which follow `n_seen` frames.

    `logs` comes as a copy of those. Each frame gets its zeroed `rows` (n_frames,
    n_states) and `scores`. If it has a slot, that place in the zeroed `by_place` and
    `by_age` gets its probabilities, up to a factor, summed with `basis` and by age.
    """
    wide_vectors()
    n_states, most, width = logs.shape
    n_ages = 0
    for n in range(len(offsets) - 1):
        for k in range(n_states):
            for a in range(min(n_ages + 1, most)):
                for d in range(width):
                    logs[k, a, d] = start[k, a, d]
        for t in range(offsets[n], offsets[n + 1]):
            n_ages, slot = min(n_seen + t - offsets[n] + 1, most), slots[t]
            peak, whole = _observe(logs, n_ages, table, basis, cells, t, peaks), 0.0
            if peak == _IMPOSSIBLE:
                peak = np.inf
            masses = peaks[n_states]
            for k in range(n_states):
                for a in range(n_ages):
                    if peaks[k, a] - peak < _NEGLIGIBLE:
                        continue
                    row, mass = logs[k, a], 0.0
                    for d in range(width):
                        masses[d] = value = exp_above(row[d] - peak, _NEGLIGIBLE)
                        mass += value
                    rows[t, k] += mass
                    if slot >= 0:
                        by_age[k, a, slot] = mass
                        for p in range(len(basis)):
                            value = 0.0
                            for d in range(width):
                                value += masses[d] * basis[p, a, d]
                            by_place[k, p, slot] += value
                whole += rows[t, k]
            for k in range(n_states if whole else 0):
                rows[t, k] /= whole
            rest = math.log(whole) if whole else 0.0
            scores[t] = peak + rest if whole else -np.inf
            _age(logs, n_ages, peak, rest, log_lengths, log_tail, log_moves, left)
