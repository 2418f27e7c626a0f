"""Recursions over segments with explicit durations.

`cells[k, s, d]` stands for a segment of state k that starts at frame s and has d + 1
frames, of which some may lie past the end of the sequence. A segment of the last length
may go on into a tail, whose frames are scored one by one.

The forward pass replaces each log density by that segment's share of the sum that it
enters. The backward pass then only hands probability down, and takes no exponentials.
"""

from __future__ import annotations

import math

import numpy as np

from .._data import Array
from ._compile import helper, kernel

# In nats. A term this far under the largest is lost in rounding.
_NEGLIGIBLE = 50.0


@helper
def _normalize(terms: Array, size: int, best: bool) -> float:
    """Normalise exp(terms) and return the log sum, or give all to the largest."""
    peak, place = -np.inf, -1
    for i in range(size):
        if terms[i] > peak:
            peak, place = terms[i], i
    if best or place < 0:
        for i in range(size):
            terms[i] = 1.0 if i == place else 0.0
        return peak
    total = 0.0
    for i in range(size):
        gap = terms[i] - peak
        terms[i] = math.exp(gap) if gap > -_NEGLIGIBLE else 0.0
        total += terms[i]
    for i in range(size):
        terms[i] /= total
    return peak + math.log(total)


@kernel
def forward(
    cells: Array,
    tails: Array,
    offsets: Array,
    log_start: Array,
    edges: tuple[Array, Array, Array],
    log_end: Array,
    log_lengths: Array,
    log_tail: Array,
    best: bool,
) -> tuple[Array, Array, Array, Array]:
    """Return log likelihoods, which sequences exit, and edges' and tails' chances.

    `log_tail` (n_states, 2) is for staying in the tail and for leaving it. A sequence
    that cannot exit has its last segment censored. `tails` becomes the share of the
    paths that were in the tail already.
    """
    pointers, sources, log_edges = edges
    n_states, n_frames, longest = cells.shape
    last = longest - 1
    totals, exits = np.empty(len(offsets) - 1), np.zeros(len(offsets) - 1, np.bool_)
    moves, via_tail = np.empty((n_frames, len(sources))), np.empty((n_states, n_frames))
    enter, leave, held = np.empty(tails.shape), np.empty(n_states), np.empty(n_states)
    terms, endings = np.empty(longest + n_states + 1), np.empty(n_states * (last + 2))
    for n in range(len(totals)):
        first, stop = offsets[n], offsets[n + 1]
        for k in range(n_states):
            enter[k, first], held[k] = log_start[k], -np.inf
        for t in range(first, stop - 1):
            size = min(t - first + 1, last)
            for k in range(n_states):
                terms[0], terms[1] = held[k] + log_tail[k, 0] + tails[k, t], -np.inf
                s = t - last
                if s >= first:
                    terms[1] = enter[k, s] + log_lengths[k, last] + cells[k, s, last]
                held[k] = _normalize(terms, 2, best)
                tails[k, t] = terms[0]
                if s >= first:
                    cells[k, s, last] = terms[1]
                for d in range(size):
                    terms[d] = enter[k, t - d] + log_lengths[k, d] + cells[k, t - d, d]
                terms[size] = held[k] + log_tail[k, 1]
                leave[k] = _normalize(terms, size + 1, best)
                for d in range(size):
                    cells[k, t - d, d] = terms[d]
                via_tail[k, t] = terms[size]
            for k in range(n_states):
                low, high = np.int64(pointers[k]), np.int64(pointers[k + 1])
                for e in range(low, high):
                    terms[e - low] = leave[sources[e]] + log_edges[e]
                enter[k, t + 1] = _normalize(terms, int(high - low), best)
                for e in range(low, high):
                    moves[t + 1, e] = terms[e - low]

        # For each state, the last segment has 1 to `size` frames so far, or a tail.
        t, size = stop - 1, min(stop - first, longest)
        for k in range(n_states):
            row = k * (size + 1)
            held[k] += log_tail[k, 0] + tails[k, t]
            endings[row + size] = held[k] + log_tail[k, 1] + log_end[k]
            for d in range(size):
                score = enter[k, t - d] + log_lengths[k, d] + cells[k, t - d, d]
                leaving = log_tail[k, 1] if d == last else 0.0
                endings[row + d] = score + leaving + log_end[k]
        totals[n] = _normalize(endings, n_states * (size + 1), best)
        exits[n] = totals[n] > -np.inf
        for k in range(n_states):
            row = k * (size + 1)
            if not exits[n]:
                endings[row + size] = held[k]
            for age in range(size):
                s = t - age
                for d in range(age, longest):
                    terms[d - age] = (
                        (d == age) if exits[n] else log_lengths[k, d] + cells[k, s, d]
                    )
                if not exits[n]:
                    # Even the best path sums over the length that was never seen.
                    unseen = _normalize(terms, longest - age, False)
                    endings[row + age] = enter[k, s] + unseen
                for d in range(age, longest):
                    cells[k, s, d] = terms[d - age]
        if not exits[n]:
            totals[n] = _normalize(endings, n_states * (size + 1), best)
        for k in range(n_states):
            tails[k, t] = endings[k * (size + 1) + size]
            for age in range(size):
                for d in range(age, longest):
                    cells[k, t - age, d] *= endings[k * (size + 1) + age]
    return totals, exits, moves, via_tail


@kernel
def backward(
    cells: Array,
    tails: Array,
    offsets: Array,
    edges: tuple[Array, Array, Array],
    exits: Array,
    moves: Array,
    via_tail: Array,
) -> tuple[Array, Array, Array]:
    """Turn the chances that the forward pass left into posteriors, in place.

    Returns each sequence's counts of edges, of exits, and of tails that were left.
    """
    pointers, sources, _ = edges
    n_states, _, longest = cells.shape
    last, n_sequences = longest - 1, len(exits)
    transitions = np.zeros((n_sequences, len(sources)))
    ends, released = (
        np.zeros((n_sequences, n_states)),
        np.zeros((n_sequences, n_states)),
    )
    leave = np.empty(n_states)
    for n in range(n_sequences):
        first, t = offsets[n], offsets[n + 1] - 1
        for k in range(n_states if exits[n] else 0):
            ends[n, k] = released[n, k] = tails[k, t]
            for d in range(min(t - first + 1, longest)):
                ends[n, k] += cells[k, t - d, d]
            if t - last >= first:
                released[n, k] += cells[k, t - last, last]
        for t in range(offsets[n + 1] - 2, first - 1, -1):
            for k in range(n_states):
                leave[k] = 0.0
            for k in range(n_states):
                entered = 0.0
                for d in range(longest):
                    entered += cells[k, t + 1, d]
                for e in range(pointers[k], pointers[k + 1]):
                    transitions[n, e] += entered * moves[t + 1, e]
                    leave[sources[e]] += entered * moves[t + 1, e]
            for k in range(n_states):
                # Denormals are slow.
                left = leave[k] if leave[k] > 1e-60 else 0.0
                for d in range(min(t - first + 1, last)):
                    cells[k, t - d, d] *= left
                released[n, k] += left * via_tail[k, t]
                held = tails[k, t + 1] + left * via_tail[k, t]
                held = held if held > 1e-60 else 0.0
                tails[k, t] *= held
                if t - last >= first:
                    cells[k, t - last, last] *= held
    return transitions, ends, released
