"""How well predicted paths agree with labels, frame by frame."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array

from .._data import Array, as_array, as_sequence_list, check_weights, is_missing, paired


def _labelled_frames(y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[Array, ...]:
    """Return the label, prediction and weight of each frame that has a label."""
    sample_weight = paired(y_true, sample_weight, "y_true and sample_weight")
    truths, paths = (
        list(as_array(y)) if len(getattr(y, "shape", ())) == 2 else as_sequence_list(y)
        for y in (y_true, paired(y_true, y_pred, "y_true and y_pred"))
    )
    if len(truths) != len(paths):
        raise ValueError(
            f"y_true has {len(truths)} sequences, but y_pred has {len(paths)}."
        )
    for index, (truth, path) in enumerate(zip(truths, paths)):
        path = paired(truth, path, f"Sequence {index} of y_true and of y_pred")
        truths[index], paths[index] = truth, path = as_array(truth), as_array(path)
        if truth.ndim != 1 or truth.shape != path.shape:
            raise ValueError(
                f"Sequence {index} has shape {truth.shape} in y_true and {path.shape} "
                "in y_pred; both need one label a frame."
            )
    truth, path = np.concatenate(truths), np.concatenate(paths)
    weights = np.repeat(
        check_weights(sample_weight, len(truths)), list(map(len, truths))
    )
    missing = [*map(is_missing, truth)] if truth.dtype == object else truth != truth
    known = ~np.array(missing) & (weights > 0)
    known[known] = truth[known] != -1
    if not known.any():
        raise ValueError("y_true has no labelled frame.")
    return truth[known], path[known], weights[known]


def frame_accuracy(
    y_true: Any, y_pred: Any, *, sample_weight: ArrayLike | None = None
) -> float:
    """Compute the share of labelled frames that are predicted right.

    Parameters
    ----------
    y_true, y_pred : n_samples label arrays, each of shape (n_frames,)
        -1 in `y_true` marks a frame to leave out.
    sample_weight : array-like of shape (n_samples,), default=None

    Returns
    -------
    float

    Examples
    --------
    >>> from skgm.metrics import frame_accuracy
    >>> frame_accuracy([[0, 0, 1], [1, -1]], [[0, 1, 1], [1, 0]])
    0.75
    """
    truth, path, weights = _labelled_frames(y_true, y_pred, sample_weight)
    if (truth.dtype.kind == "U") != (path.dtype.kind == "U") and object not in (
        truth.dtype,
        path.dtype,
    ):
        raise ValueError("y_true and y_pred mix text and numbers, which never agree.")
    return float(np.average(truth == path, weights=weights))


def matched_frame_accuracy(
    y_true: Any, y_pred: Any, *, sample_weight: ArrayLike | None = None
) -> float:
    """Compute frame accuracy under the best one-to-one naming of the states.

    Parameters
    ----------
    y_true, y_pred : n_samples label arrays, each of shape (n_frames,)
        -1 in `y_true` marks a frame to leave out. One naming serves all sequences.
    sample_weight : array-like of shape (n_samples,), default=None

    Returns
    -------
    float

    Examples
    --------
    >>> from skgm.metrics import matched_frame_accuracy
    >>> matched_frame_accuracy([["rest", "rest", "walk", "walk"]], [[1, 1, 0, 1]])
    0.75
    """
    *labels, weights = _labelled_frames(y_true, y_pred, sample_weight)
    codes = tuple(np.unique(each, return_inverse=True)[1] for each in labels)
    table = coo_array((weights, codes)).toarray()
    return float(
        table[linear_sum_assignment(table, maximize=True)].sum() / weights.sum()
    )


def frame_accuracy_scorer(
    estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None = None
) -> float:
    """Score a chain model by `frame_accuracy`; pass it as `scoring`.

    Parameters
    ----------
    estimator : fitted chain model, or a pipeline that ends in one
    X : n_samples sequences
    y : n_samples label arrays, each of shape (n_frames,)
    sample_weight : array-like of shape (n_samples,), default=None

    Returns
    -------
    float

    Examples
    --------
    >>> from skgm.metrics import frame_accuracy_scorer
    >>> from skgm.sequence import CategoricalHMM
    >>> X, y = ["aab", "abb"], [[0, 0, 1], [0, 1, 1]]
    >>> frame_accuracy_scorer(CategoricalHMM(2).fit(X, states=y), X, y)
    1.0
    """
    return frame_accuracy(y, estimator.predict(X), sample_weight=sample_weight)


def matched_frame_accuracy_scorer(
    estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None = None
) -> float:
    """Score a chain model by `matched_frame_accuracy`; pass it as `scoring`.

    Parameters
    ----------
    estimator : fitted chain model, or a pipeline that ends in one
    X : n_samples sequences
    y : n_samples label arrays, each of shape (n_frames,)
    sample_weight : array-like of shape (n_samples,), default=None

    Returns
    -------
    float

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.metrics import matched_frame_accuracy_scorer
    >>> from skgm.sequence import GaussianHMM
    >>> X, y = [np.array([9.0, 9.1, 0.0, 0.1])], [[0, 0, 1, 1]]
    >>> matched_frame_accuracy_scorer(GaussianHMM(2, random_state=0).fit(X), X, y)
    1.0
    """
    return matched_frame_accuracy(y, estimator.predict(X), sample_weight=sample_weight)
