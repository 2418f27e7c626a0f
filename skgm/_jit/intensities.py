"""Transition probabilities of a chain in continuous time, and their derivatives.

The exponentials are taken of the generator plus a multiple of the identity that leaves
no entry negative. No sum then cancels, so small probabilities keep their digits.
"""

from __future__ import annotations

import numpy as np

from .._data import Array
from ._compile import helper, kernel

# Of Taylor's series, at a norm of at most 1/2.
_TERMS = 12


@helper
def _add_product(left: Array, right: Array, scale: float, out: Array) -> None:
    for i in range(len(left)):
        for k in range(len(left)):
            if left[i, k] != 0.0:
                for j in range(len(left)):
                    out[i, j] += scale * left[i, k] * right[k, j]


@kernel
def exponentials(rates: Array, gaps: Array, directions: Array) -> tuple[Array, Array]:
    """Return exp(Q gap) for each frame, and its derivative along any `directions`.

    `rates` (n_frames or 1, n_states, n_states) are Q with zeros on its diagonal.
    """
    size, both = rates.shape[1], len(directions) > 0
    values, slopes = np.empty((len(gaps), size, size)), np.empty(directions.shape)
    work = np.empty((5, size, size))
    for t in range(len(gaps)):
        shifted, value, slope, new_value, new_slope = (
            work[0],
            work[1],
            work[2],
            work[3],
            work[4],
        )
        own, fastest = rates[t % len(rates)], 0.0
        for i in range(size):
            leaving = 0.0
            for j in range(size):
                shifted[i, j], value[i, j], slope[i, j] = own[i, j], i == j, 0.0
                leaving += own[i, j]
            shifted[i, i], fastest = -leaving, max(fastest, leaving)
        for i in range(size):
            shifted[i, i] += fastest
        step, n_squarings = gaps[t], 0
        while fastest * step > 0.5 and n_squarings < 1000:
            step, n_squarings = step / 2, n_squarings + 1
        n_terms = max(_TERMS, size)
        for turn in range(n_terms + n_squarings):
            is_series = turn < n_terms
            for i in range(size):
                for j in range(size):
                    new_value[i, j], new_slope[i, j] = is_series and i == j, 0.0
            left, scale = (
                (shifted, step / (n_terms - turn)) if is_series else (value, 1.0)
            )
            _add_product(left, value, scale, new_value)
            if both:
                _add_product(left, slope, scale, new_slope)
                _add_product(
                    directions[t] if is_series else slope, value, scale, new_slope
                )
            value, new_value, slope, new_slope = new_value, value, new_slope, slope
            if turn >= n_terms - 1:
                # Rows sum to 1, which undoes the shift and stops rounding from growing.
                for i in range(size):
                    total = 0.0
                    for j in range(size):
                        total += value[i, j]
                    for j in range(size):
                        value[i, j], slope[i, j] = (
                            value[i, j] / total,
                            slope[i, j] / total,
                        )
        for i in range(size):
            for j in range(size):
                values[t, i, j] = value[i, j]
                if both:
                    slopes[t, i, j] = slope[i, j]
    return values, slopes
