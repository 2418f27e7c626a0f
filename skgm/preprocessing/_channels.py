"""To and from aeon's collections, which put channels before time."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data import Array, as_array, as_sequence_list, is_table, ragged


def from_channels_first(X: Any) -> Array:
    """Turn one of aeon's collections into sequences.

    Parameters
    ----------
    X : array of shape (n_cases, n_channels, n_frames), or list of 2-D arrays
        As in aeon, one 2-D array is (n_cases, n_frames), with a single channel.

    Returns
    -------
    object ndarray of shape (n_cases,)
        Each item has shape (n_frames, n_channels), and may share X's memory.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.preprocessing import from_channels_first
    >>> from_channels_first(np.zeros((5, 2, 30)))[0].shape
    (30, 2)
    """
    if isinstance(X, np.ndarray) and X.ndim == 2:
        X = X[:, None]
    return ragged(_transposed(X, channel_axis=0))


def to_channels_first(X: Any) -> Array | list[Array]:
    """Turn sequences into one of aeon's collections.

    Parameters
    ----------
    X : n_samples sequences, each of shape (n_frames, n_features) or (n_frames,)

    Returns
    -------
    ndarray of shape (n_samples, n_features, n_frames), or list
        A list of (n_features, n_frames) arrays if the lengths differ.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.preprocessing import to_channels_first
    >>> to_channels_first([np.zeros((30, 2)), np.ones((30, 2))]).shape
    (2, 2, 30)
    """
    cases = [np.ascontiguousarray(case) for case in _transposed(X, channel_axis=1)]
    return np.stack(cases) if len({case.shape for case in cases}) == 1 else cases


def _transposed(X: Any, channel_axis: int) -> list[Array]:
    cases: list[Array] = []
    for index, item in enumerate(as_sequence_list(X)):
        if is_table(item) and channel_axis == 0:
            raise TypeError(
                f"Case {index} of X is a DataFrame, whose rows may be frames or "
                "channels. If they are channels, pass its to_numpy()."
            )
        case = as_array(item)
        if np.ma.is_masked(item):
            case = case.astype(np.float64)
        case = np.expand_dims(case, channel_axis) if case.ndim == 1 else case
        if case.ndim != 2:
            raise ValueError(f"Case {index} of X has {case.ndim} dimensions, not 2.")
        if cases and case.shape[channel_axis] != cases[0].T.shape[channel_axis]:
            raise ValueError(
                f"Case {index} of X has {case.shape[channel_axis]} channels, but case "
                f"0 has {cases[0].T.shape[channel_axis]}. Are its axes swapped?"
            )
        cases.append(case.T)
    return cases
