"""From frames laid end to end to sequences."""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from .._data import (
    Array,
    as_array,
    check_integer,
    is_column,
    is_pandas,
    is_table,
    ragged,
)


def split_sequences(
    X: Any, lengths: ArrayLike | None = None, *, n_frames: int | None = None
) -> Array:
    """Cut sequences that are laid end to end, as hmmlearn takes them, apart.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n_rows, n_features) or (n_rows,)
    lengths : array-like of shape (n_sequences,), default=None
        Positive whole numbers that sum to the length of X.
    n_frames : int, default=None
        In place of `lengths`, cuts one long series into pieces of this length and a
        last one of what is left, as samples for `TimeSeriesSplit` and `GridSearchCV`.

    Returns
    -------
    ndarray of shape (n_sequences,) and dtype object
        Slices of X, which may share its memory. A DataFrame gives DataFrames.

    Examples
    --------
    >>> from skgm.preprocessing import split_sequences
    >>> list(split_sequences([1, 2, 3, 4, 5], [2, 3]))
    [array([1, 2]), array([3, 4, 5])]
    >>> list(split_sequences([1, 2, 3, 4, 5], n_frames=2))
    [array([1, 2]), array([3, 4]), array([5])]
    """
    if issparse(X):
        raise TypeError("X is sparse, but sequences must be dense arrays.")
    if not (is_table(X) or is_column(X) or isinstance(X, np.ndarray)):
        X = as_array(X)
    if getattr(X, "ndim", 1) not in (1, 2):
        raise ValueError(
            f"The frames have shape {X.shape}, but need (n_frames, n_features) or "
            "(n_frames,)."
        )
    if (lengths is None) == (n_frames is None):
        raise ValueError("split_sequences needs either lengths or n_frames.")
    if lengths is None:
        size = check_integer(n_frames, "n_frames")
        lengths = np.diff([*range(0, len(X), size), len(X)])
    sizes = np.asarray(lengths)
    if sizes.ndim != 1 or not sizes.size or sizes.dtype.kind not in "iuf":
        raise ValueError(
            f"lengths must be a flat list of one or more integers, not {sizes!r}."
        )
    valid = np.isfinite(sizes) & (sizes >= 1) & (sizes == np.round(sizes))
    if not valid.all():
        index = np.argmin(valid)
        raise ValueError(
            f"lengths must be positive integers, but entry {index} is {sizes[index]}."
        )
    offsets = [0, *accumulate(map(int, sizes))]
    if offsets[-1] != len(X):
        raise ValueError(
            f"lengths add up to {offsets[-1]}, but there are {len(X)} frames."
        )
    rows = X.iloc if is_pandas(X) else X
    return ragged([rows[start:stop] for start, stop in pairwise(offsets)])
