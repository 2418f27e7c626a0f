"""Exchange clustering of words by the likelihood of a class bigram."""

from __future__ import annotations

import math

import numpy as np

from .._data import Array
from ._compile import inline, kernel


@inline
def _xlogx(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0


@kernel
def exchange_words(
    words: Array,
    classes: Array,
    pairs: Array,
    offsets: Array,
    neighbours: Array,
    counts: Array,
) -> int:
    """Move each of `words` to its best class in turn, and count the moves.

    `classes` and the class bigram counts `pairs` are updated. The last class is that
    of sentence boundaries, which no word joins. The sparse rows `offsets`, `neighbours`
    and `counts` give the successors of each word, and then the predecessors of each.
    """
    n_words, size = len(classes), len(pairs)
    # Side 1 is the transpose of side 0, so that both are read along rows.
    table = np.empty((2, size, size))
    terms = np.empty((2, size, size))
    totals = np.zeros(size)
    for c in range(size):
        for d in range(size):
            table[0, d, c] = table[1, c, d] = pairs[c, d]
            terms[0, d, c] = terms[1, c, d] = _xlogx(pairs[c, d])
            totals[c] += pairs[c, d]
    members = np.zeros(size, np.int64)
    for word in range(n_words):
        members[classes[word]] += 1
    links = np.empty((2, size))
    gains = np.empty(size)
    moves = 0
    for word in words:
        old = new = classes[word]
        if members[old] == 1:  # Merging two classes never gains.
            continue
        repeats = total = 0.0
        for side in range(2):
            for c in range(size):
                links[side, c] = 0.0
            row = side * n_words + word
            for k in range(offsets[row], offsets[row + 1]):
                total += counts[k] / 2
                if neighbours[k] == word:
                    repeats = counts[k]
                else:
                    links[side, classes[neighbours[k]]] += counts[k]
        for sign in (-1, 1):  # Take the word out, choose, and put it back.
            members[new] += sign
            totals[new] += sign * total
            for d in range(size):
                if links[0, d] > 0 or links[1, d] > 0 or d == new:
                    pairs[new, d] += sign * (links[0, d] + repeats * (d == new))
                    pairs[d, new] += sign * links[1, d]
                    for a, b in ((new + 0, d), (d, new + 0)):
                        table[0, b, a] = table[1, a, b] = pairs[a, b]
                        terms[0, b, a] = terms[1, a, b] = _xlogx(pairs[a, b])
            if sign == 1:
                break
            for c in range(size - 1):
                inside = pairs[c, c] + links[0, c] + links[1, c] + repeats
                gains[c] = _xlogx(inside) - terms[0, c, c]
                gains[c] -= 2 * (_xlogx(totals[c] + total) - _xlogx(totals[c]))
            for side in range(2):
                for d in range(size):
                    if links[side, d] > 0:
                        for c in range(size - 1):
                            if c != d:
                                joined = _xlogx(table[side, d, c] + links[side, d])
                                gains[c] += joined - terms[side, d, c]
            # The margin keeps rounding from breaking ties, or from cycling.
            for c in range(size - 1):
                if gains[c] > gains[new] + 1e-7 * total:
                    new = c
        classes[word] = new
        moves += new != old
    return moves
