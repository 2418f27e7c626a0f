"""The scale of a node's variance floor, where its parents explain nearly all of it."""

from __future__ import annotations

import numpy as np

from .._data import Array

# A column's own scale serves while its parents leave this much of its variance.
_LEAST_LEFT = 0.01
_ROUNDING = 1e-12


def floor_factor(
    child: Array,
    parents: Array,
    weights: Array,
    scale: float,
    groups: Array | None = None,
) -> float:
    """Return what a floor that is relative to `scale` must be multiplied by.

    That makes it relative to the residual of a regression on `parents`, of shape
    (n_rows, n_parents), in each group of rows. An exact fit has no scale of its own,
    and keeps the column's. Rows with gaps are left out.
    """
    table = np.column_stack([parents, child])
    complete = np.flatnonzero(~np.isnan(table).any(axis=1))
    labels = np.zeros(len(complete)) if groups is None else groups[complete]
    order = labels.argsort(kind="stable")
    squares = total = 0.0
    for rows in np.split(complete[order], np.flatnonzero(np.diff(labels[order])) + 1):
        if len(rows) > table.shape[1]:
            own = table[rows] - np.average(table[rows], 0, weights[rows])
            own *= np.sqrt(weights[rows, None])
            lengths = np.linalg.norm(own[:, :-1], axis=0)
            inputs = own[:, :-1] / np.where(lengths > 0, lengths, 1)
            left = own[:, -1] - inputs @ np.linalg.lstsq(inputs, own[:, -1])[0]
            squares, total = squares + left @ left, total + weights[rows].sum()
    if not total or squares / total <= (_ROUNDING * abs(child[complete]).max()) ** 2:
        return 1.0
    factor = squares / total / scale**2
    return factor if factor < _LEAST_LEFT else 1.0
