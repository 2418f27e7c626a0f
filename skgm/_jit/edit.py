"""Alignment of two strings by least edit cost."""

import numpy as np

from .._data import Array
from ._compile import kernel


@kernel
def edit_path(reference: Array, hypothesis: Array, costs: Array) -> Array:
    """Return index pairs of shape (n_steps, 2), with -1 for a gap.

    A gap costs 1 and a pair `costs[r, h]`. If `costs` is empty, a pair of different
    codes costs 1, and of the alignments with fewest edits one with most matches wins.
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
            if len(costs):
                best = diagonal + costs[code, hypothesis[j - 1]]
            else:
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
