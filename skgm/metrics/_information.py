"""Measures by which to choose the edges of a graphical model."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from .._data import Array, check_weights, numeric_table

# A perfect correlation counts as this much short of 1, so that differences are finite.
_CLOSEST = 1e-12


def conditional_mutual_information(
    X: ArrayLike, Z: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> Any:
    """Estimate I(X; Z | y) for each pair of a column of X and a column of Z.

    Each pair is taken to be Gaussian within a class, where its information is
    -log(1 - correlation^2) / 2. That is the log likelihood that a linear edge from Z to
    X gains for each row. The classes are averaged by their shares of the rows.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_children) or (n_rows,)
    Z : array-like of shape (n_rows, n_parents) or (n_rows,)
        A pair uses the rows in which neither is NaN.
    y : array-like of shape (n_rows,)
        Each row's class or state.
    sample_weight : array-like of shape (n_rows,), default=None

    Returns
    -------
    ndarray of shape (n_children, n_parents)
        In nats. A 1-D input has no axis here, so two give a float.

    Examples
    --------
    >>> from skgm.metrics import conditional_mutual_information
    >>> x, z = [1, 2, 3, 1, 2, 3], [1, 3, 2, 3, 1, 2]
    >>> round(conditional_mutual_information(x, z, list("aaabbb")), 3)
    0.144
    """
    return _measure(X, Z, y, sample_weight, residual=False)


def explaining_away_residual(
    X: ArrayLike, Z: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> Any:
    """Estimate Bilmes' EAR measure, I(X; Z | y) - I(X; Z), for each pair of columns.

    It is high for an edge whose effect differs between the classes, and near or below
    zero for one that would help all their models alike. Both terms take the pair to be
    Gaussian, as `conditional_mutual_information` does.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_children) or (n_rows,)
    Z : array-like of shape (n_rows, n_parents) or (n_rows,)
        A pair uses the rows in which neither is NaN.
    y : array-like of shape (n_rows,)
        Each row's class or state.
    sample_weight : array-like of shape (n_rows,), default=None

    Returns
    -------
    ndarray of shape (n_children, n_parents)
        In nats. A 1-D input has no axis here, so two give a float.

    Examples
    --------
    >>> from skgm.metrics import explaining_away_residual
    >>> x, labels = [1, 2, 3, 1, 2, 3], list("aaabbb")
    >>> round(explaining_away_residual(x, [1, 3, 2, 3, 1, 2], labels), 3)
    0.144
    >>> abs(round(explaining_away_residual(x, [1, 3, 2, 1, 3, 2], labels), 3))
    0.0
    """
    return _measure(X, Z, y, sample_weight, residual=True)


def _measure(X: Any, Z: Any, y: Any, sample_weight: Any, *, residual: bool) -> Any:
    X, Z = (
        check_array(
            numeric_table(table),
            dtype=np.float64,
            ensure_2d=False,
            ensure_all_finite="allow-nan",
            input_name=name,
        )
        for table, name in ((X, "X"), (Z, "Z"))
    )
    y = column_or_1d(y)
    check_consistent_length(X, Z, y)
    check_classification_targets(y)
    weights, shape = check_weights(sample_weight, len(y)), X.shape[1:] + Z.shape[1:]
    used = weights > 0
    X = X.reshape(len(y), -1)[used]
    Z = Z.reshape(len(y), -1)[used]
    weights = weights[used]
    codes = np.unique(y[used], return_inverse=True)[1]
    groups = np.split(codes.argsort(), np.bincount(codes).cumsum()[:-1])
    total = counts = np.zeros((X.shape[1], Z.shape[1]))
    for rows in groups:
        information, count = _information(X[rows], Z[rows], weights[rows])
        total, counts = total + count * information, counts + count
    result = total / np.where(counts > 0, counts, 1)
    if residual:
        result -= _information(X, Z, weights)[0]
    return result.reshape(shape) if shape else result.item()


def _information(X: Array, Z: Array, weights: Array) -> tuple[Array, Array]:
    """Return each pair's information, and the weight of its complete rows."""
    (x, has_x), (z, has_z) = _centred(X), _centred(Z)
    counts = has_x.T * weights @ has_z

    def mean(left: Array, right: Array) -> Array:
        return left.T * weights @ right / np.where(counts > 0, counts, 1)

    mean_x, mean_z = mean(x, has_z), mean(has_x, z)
    var_x, var_z = mean(x**2, has_z) - mean_x**2, mean(has_x, z**2) - mean_z**2
    # A line passes through any two points.
    enough = has_x.T * np.maximum(weights, 1) @ has_z > 2
    varies = (var_x > _CLOSEST * mean_x**2) & (var_z > _CLOSEST * mean_z**2) & enough
    explained = (mean(x, z) - mean_x * mean_z) ** 2 / np.where(
        varies, var_x * var_z, np.inf
    )
    return -0.5 * np.log1p(-np.minimum(explained, 1 - _CLOSEST)), counts


def _centred(table: Array) -> tuple[Array, Array]:
    """Return columns of size at most 1 about their first value, and what is known."""
    known = ~np.isnan(table)
    gaps = np.nan_to_num(table - table[known.argmax(axis=0), np.arange(table.shape[1])])
    sizes = abs(gaps).max(axis=0)
    return gaps / np.where(sizes > 0, sizes, 1), known.astype(np.float64)
