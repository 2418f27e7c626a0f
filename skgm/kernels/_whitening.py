"""Metrics with correlations, held as their principal axes."""

from __future__ import annotations

import numpy as np

from .._data import Array

# The largest matrix to decompose: 800 MB, and some minutes.
_MAX_RANK = 10_000
# Derivatives by logits sum to zero, so no amount of data gives full rank.
_LEAST_SHRINKAGE = 1e-3

# (columns, axes, what each axis adds, what all directions are multiplied by)
Whitener = tuple[Array, Array, Array, float]


def fit_whitener(rows: Array, columns: Array, scale: Array, weights: Array) -> Whitener:
    """Find G^(-1/2) for columns that `scale` standardises, with G shrunk towards I.

    The shrinkage is the oracle approximation of Chen et al. (2010).
    """
    n_rows, n_columns = len(rows), len(columns)
    if min(n_rows, n_columns) > _MAX_RANK:
        raise ValueError(
            f"The metric would couple {n_columns} columns over {n_rows} samples, but "
            f"one of the two must be at most {_MAX_RANK}. Use metric='diagonal', or "
            "selection."
        )
    proportions, gaps = weights / weights.sum(), rows[:, columns]
    gaps *= scale[columns]
    gaps -= proportions @ gaps
    gaps *= np.sqrt(proportions)[:, None]
    wide = n_rows < n_columns
    values, vectors = np.linalg.eigh(gaps @ gaps.T if wide else gaps.T @ gaps)
    kept = values > 1e-10
    values, axes = values[kept], vectors[:, kept].T
    if wide:
        axes = axes @ gaps / np.sqrt(values)[:, None]
    squares, trace = values @ values, values.sum()
    # Weights under 1 are proportions, not fractions of a sample.
    n_samples = weights.sum() / min(weights[weights > 0].min(), 1.0)
    excess = (n_samples + 1) * (squares - trace**2 / n_columns)
    shrinkage = (squares + trace**2) / excess if excess > squares + trace**2 else 1.0
    shrinkage = max(shrinkage, _LEAST_SHRINKAGE)
    gains = ((1 - shrinkage) * values + shrinkage) ** -0.5 - shrinkage**-0.5
    return columns, axes, gains, float(shrinkage**-0.5)


def whiten(rows: Array, whiteners: list[Whitener]) -> None:
    for columns, axes, gains, factor in whiteners:
        # A few rows at a time keep the copies small.
        for start in range(0, len(rows), 256):
            part = rows[start : start + 256, columns]
            part = factor * part + (part @ axes.T * gains) @ axes
            rows[start : start + 256, columns] = part
