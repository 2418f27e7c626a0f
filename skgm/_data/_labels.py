"""Class labels, and the samples that they belong to."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from ._arrays import Array
from ._bags import gathered, is_bag, refuse_bag
from ._checks import check_weights


class Labels(NamedTuple):
    """`codes` points into `classes`, or is -1 for a sample of weight zero."""

    classes: Array
    codes: Array
    weights: Array

    @property
    def totals(self) -> Array:
        used = self.codes >= 0
        return np.bincount(self.codes[used], self.weights[used])


def check_labels(y: Any, sample_weight: Any, n_samples: int) -> Labels:
    if y is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None."
        )
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "iubU"):
        y = column_or_1d(gathered(y), warn=True)
    if len(y) != n_samples:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_samples} and {len(y)}. "
            "y needs one label for each sequence or row."
        )
    is_discrete = y.dtype.kind in "iubU"
    if not is_discrete:
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
    weights = check_weights(sample_weight, n_samples)
    codes, used = np.full(n_samples, -1), y[weights > 0]
    classes = np.unique(used)
    codes[weights > 0] = classes.searchsorted(used)
    if is_discrete and 2 * len(classes) > n_samples:
        check_classification_targets(y)  # It warns that these may not be classes.
    return Labels(classes, codes, weights)


def as_samples(X: Any) -> tuple[Any, int]:
    """Return X in a form whose samples can be indexed, and their number."""
    if is_bag(X):
        refuse_bag("A density from outside skgm")
    if not hasattr(X, "shape") and hasattr(X, "__array__"):
        X = np.asarray(X)
    if hasattr(X, "tocsr"):
        X = X.tocsr()
    return X, X.shape[0] if hasattr(X, "shape") else len(X)
