"""Alignment of two strings by edits."""

import math

import numpy as np

from .._data import Array
from ._compile import inline, kernel


@kernel
def edit_path(reference: Array, hypothesis: Array) -> Array:
    """Return index pairs of shape (n_steps, 2), with -1 for a gap.

    Of the alignments with fewest edits, one with most matches wins.
    """
    n, m = len(reference), len(hypothesis)
    bonus = -(0.5 ** np.ceil(np.log2(n + 2.0)))  # Exact, and all add up to under 1.
    moves = np.empty((n + 1, m + 1), np.int8)
    row = np.empty(m + 1)
    for j in range(m + 1):
        row[j], moves[0, j] = j, 2
    for i in range(1, n + 1):
        diagonal, code = row[0], reference[i - 1]
        row[0], moves[i, 0] = i, 1
        for j in range(1, m + 1):
            best = diagonal + (bonus if code == hypothesis[j - 1] else 1.0)
            move, diagonal = 0, row[j]
            if diagonal + 1 < best:
                best, move = diagonal + 1, 1
            if row[j - 1] + 1 < best:
                best, move = row[j - 1] + 1, 2
            row[j], moves[i, j] = best, move
    pairs = np.empty((n + m, 2), np.int64)
    at = n + m
    while n or m:
        at, move = at - 1, moves[n, m]
        pairs[at, 0] = -1 if move == 2 else n - 1
        pairs[at, 1] = -1 if move == 1 else m - 1
        n, m = n - (move != 2), m - (move != 1)
    return pairs[at:]


@inline
def _log_add(a: float, b: float) -> float:
    high, low = max(a, b), min(a, b)
    return high + math.log1p(math.exp(low - high)) if low > high - 37 else high


@kernel
def transduce(
    table: Array,
    rows: Array,
    bases: Array,
    base_offsets: Array,
    surfaces: Array,
    surface_offsets: Array,
    floor: float,
) -> tuple[Array, Array, Array]:
    """Sum over the ways of editing each base form into its surface form.

    A slot is a base phone or, last in each form, its end. `table[rows[slot], inserted]`
    has the log probabilities of keeping, of deleting, of each substitution and of each
    insertion. Return each pair's log likelihood, and the (pair, slot, inserted, edit)
    and posterior of each edit whose posterior is over `floor`.
    """
    first_insertion = 1 + table.shape[2] // 2
    scores = np.empty(len(base_offsets) - 1)
    events, posteriors, count = np.empty((0, 4), np.int64), np.empty(0), 0
    log_floor = math.log(floor)
    for pair in range(len(scores)):
        start, n = base_offsets[pair], base_offsets[pair + 1] - base_offsets[pair] - 1
        surface = surfaces[surface_offsets[pair] : surface_offsets[pair + 1]]
        m = len(surface)
        if floor < 1 and count + 6 * (n + 1) * (m + 1) > len(posteriors):
            size = 2 * (count + 6 * (n + 1) * (m + 1))
            more, room = np.empty((size, 4), np.int64), np.empty(size)
            for k in range(count):
                room[k] = posteriors[k]
                for column in range(4):
                    more[k, column] = events[k, column]
            events, posteriors = more, room
        ahead = np.full((n + 2, m + 2, 2), -np.inf)
        ahead[n + 1, m, 0] = 0.0
        for i in range(n, -1, -1):
            row, base = rows[start + i], bases[start + i]
            for j in range(m, -1, -1):
                for f in range(2):
                    total = table[row, f, int(i < n)] + ahead[i + 1, j, 0]
                    if j < m:
                        edit = first_insertion + surface[j]
                        total = _log_add(
                            total, table[row, f, edit] + ahead[i, j + 1, 1]
                        )
                    if j < m and i < n:
                        edit = 0 if surface[j] == base else 2 + surface[j]
                        step = table[row, f, edit] + ahead[i + 1, j + 1, 0]
                        total = _log_add(total, step)
                    ahead[i, j, f] = total
        scores[pair] = ahead[0, 0, 0]
        if floor >= 1:
            continue
        # Log posteriors flow forward, and stop where they fall under the floor.
        reached = np.full((n + 2, m + 2, 2), -np.inf)
        reached[0, 0, 0] = 0.0
        for i in range(n + 1):
            row, base = rows[start + i], bases[start + i]
            for j in range(m + 1):
                for f in range(2):
                    if reached[i, j, f] <= log_floor:
                        continue
                    for move in range(1 if j == m else 2 if i == n else 3):
                        if move == 0:
                            edit, to = int(i < n), (i + 1, j, 0)
                        elif move == 1:
                            edit, to = first_insertion + surface[j], (i, j + 1, 1)
                        else:
                            edit = 0 if surface[j] == base else 2 + surface[j]
                            to = (i + 1, j + 1, 0)
                        step = table[row, f, edit] + ahead[to] - ahead[i, j, f]
                        log_mass = reached[i, j, f] + step
                        reached[to] = _log_add(reached[to], log_mass)
                        if log_mass > log_floor:
                            events[count, 0], events[count, 1] = pair, start + i
                            events[count, 2], events[count, 3] = f, edit
                            posteriors[count] = math.exp(log_mass)
                            count += 1
    return scores, events[:count], posteriors[:count]
