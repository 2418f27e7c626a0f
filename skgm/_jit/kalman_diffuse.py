"""The exact diffuse likelihood, from that of a very vague start.

An output that shows a new direction of the first state has a variance in proportion to
the start's. Dividing that by the variance under a unit start leaves the limit that
Durbin and Koopman define in chapter 7 of Time Series Analysis by State Space Methods.
"""

from __future__ import annotations

import math

import numpy as np

from .._data import Array
from ._compile import helper, kernel


@helper
def _take_out(vector: Array, basis: Array, rank: int) -> float:
    """Remove the part that `rank` orthonormal rows span; return the squared rest."""
    for k in range(2 * rank):  # Twice, as once leaves rounding of the larger part.
        along = 0.0
        for i in range(len(vector)):
            along += basis[k % rank, i] * vector[i]
        for i in range(len(vector)):
            vector[i] -= along * basis[k % rank, i]
    square = 0.0
    for i in range(len(vector)):
        square += vector[i] ** 2
    return square


@kernel
def add_diffuse_terms(
    frames: Array,
    offsets: Array,
    transition: Array,
    first_root: Array,
    start: Array,
    scores: Array,
) -> Array:
    """Correct the frames' scores, and return what `start` is after the last frame.

    `start` stacks the map from the first state to the outputs, then a basis of the
    directions already seen, in the first state's units, and one in those of its root.
    """
    n, p = len(transition), frames.shape[1]
    state, own, white = start.copy(), np.empty(n), np.empty(n)
    for s in range(len(offsets) - 1):
        state, rank, n_complete = start.copy(), 0, 0
        while rank < n and state[p + rank].any():
            rank += 1
        for t in range(offsets[s], offsets[s + 1]):
            # What n complete frames in a row do not show, no frame will.
            if rank == n or n_complete == n:
                break
            n_complete += 1
            for k in range(p):
                if math.isnan(frames[t, k]):
                    n_complete = 0
                elif rank < n:
                    for j in range(n):
                        own[j], white[j] = state[k, j], 0.0
                        for i in range(n):
                            white[j] += state[k, i] * first_root[i, j]
                    whole = _take_out(white, state[p + n :], 0)
                    vague = _take_out(white, state[p + n :], rank)
                    unit = _take_out(own, state[p:], rank)
                    if vague > 1e-18 * whole and unit > 0:
                        scores[t] += 0.5 * np.log(vague / unit)
                        for j in range(n):
                            state[p + rank, j] = own[j] / math.sqrt(unit)
                            state[p + n + rank, j] = white[j] / math.sqrt(vague)
                        rank += 1
                for j in range(n):
                    own[j] = 0.0
                    for i in range(n):
                        own[j] += state[k, i] * transition[i, j]
                for j in range(n):
                    state[k, j] = own[j]
    return state
