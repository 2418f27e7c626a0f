"""Scores for calibration, from refits of a classifier that never saw the samples."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils import _safe_indexing

from .._data import Array, Labels, as_samples
from .._training import deal_folds, quiet

# Scores, and the indices of their samples.
HeldOut: TypeAlias = tuple[Array, Array]

# One trial learns from a quarter of the samples and is tried on as many again. If those
# are few, it is tried on more.
_FOLDS = 4
_ENOUGH_HELD_OUT = 300
# A class of fewer samples, and of under half the largest's, is too rare for that trial.
_RARE = 100


def held_out_confidences(
    fit: Callable[[Any, Array, Array], Callable[[Any], Array]],
    X: Any,
    keys: Array,
    labels: Labels,
    cv: int | None,
) -> HeldOut | None:
    """Refit the class models too, since they alone can memorise the labels.

    fit(X, y, weights) returns a function that scores samples.
    Equal `keys` mark duplicates. Returns None if no sample can be spared.
    """
    X, scores, tried = as_samples(X)[0], [], []
    for train, test in _splits(keys, labels, cv):
        try:
            # What a trial says of its small sample would only mislead.
            with quiet(UserWarning):
                confidences = fit(
                    _safe_indexing(X, train),
                    labels.classes[labels.codes[train]],
                    labels.weights[train],
                )
            scores.append(confidences(_safe_indexing(X, test)))
        except ValueError:
            if cv:
                raise
        else:
            tried.append(test)
    return (np.concatenate(scores), np.concatenate(tried)) if scores else None


def _splits(keys: Array, labels: Labels, cv: int | None) -> list[tuple[Array, Array]]:
    """Return pairs of training and test indices."""
    n_folds, totals, used = cv or _FOLDS, labels.totals, labels.codes >= 0
    folds = deal_folds(keys, labels.codes, n_folds)
    unit = min(1, labels.weights[used].mean())
    if cv or totals.min() < min(_RARE * unit, totals.max() / 2):
        masks = [(folds != k, folds == k) for k in range(n_folds)]
    else:
        sizes = np.bincount(folds[folds > 0], labels.weights[folds > 0], _FOLDS)
        last = np.searchsorted(np.cumsum(sizes), _ENOUGH_HELD_OUT * unit)
        masks = [(folds <= 0, (folds > 0) & (folds <= last))]
    return [(np.flatnonzero(a & used), np.flatnonzero(b)) for a, b in masks if b.any()]
