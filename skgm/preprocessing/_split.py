"""From frames laid end to end to sequences."""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from .._data import Array, ragged


def split_sequences(X: Any, lengths: ArrayLike) -> Array:
    """Cut sequences that are laid end to end, as hmmlearn takes them, apart.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n_frames, n_features) or (n_frames,)
    lengths : array-like of shape (n_sequences,)
        Positive whole numbers that sum to n_frames.

    Returns
    -------
    ndarray of shape (n_sequences,) and dtype object
        Slices of X, which may share its memory. A DataFrame gives DataFrames.

    Examples
    --------
    >>> from skgm.preprocessing import split_sequences
    >>> list(split_sequences([1, 2, 3, 4, 5], [2, 3]))
    [array([1, 2]), array([3, 4, 5])]
    """
    if issparse(X):
        raise TypeError("X is sparse, but sequences must be dense arrays.")
    if not hasattr(X, "iloc"):
        X = np.asanyarray(X)
    if X.ndim not in (1, 2):
        raise ValueError(
            f"The frames have shape {X.shape}, but need (n_frames, n_features) or "
            "(n_frames,)."
        )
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
    rows = getattr(X, "iloc", X)
    return ragged([rows[start:stop] for start, stop in pairwise(offsets)])
