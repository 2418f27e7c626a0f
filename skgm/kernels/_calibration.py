"""From an SVM's margins to probabilities, by one scale that keeps the winner."""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from .._data import Array, Labels

# One trial learns from a quarter of the samples and is tried on as many again. If those
# are few, it is tried on more.
_FOLDS = 4
_ENOUGH_HELD_OUT = 300


def _deal_folds(keys: Array, labels: Labels, n_folds: int) -> Array:
    """Deal each class's distinct samples into folds, whatever their order.

    Duplicates share a fold. A class of one distinct sample is never held out: -1.
    """
    folds = np.full(len(keys), -1)
    for code in range(len(labels.classes)):
        members = np.flatnonzero(labels.codes == code)
        members = members[np.argsort(keys[members])]
        steps = np.diff(keys[members]) > 1e-9 * abs(keys).max()
        if steps.any():
            folds[members] = np.append(0, np.cumsum(steps)) % n_folds
    return folds


def calibration_splits(
    keys: Array, labels: Labels, n_folds: int | None
) -> list[tuple[Array, Array]]:
    """Return pairs of training and test indices. Equal `keys` mark duplicates."""
    folds = _deal_folds(keys, labels, n_folds or _FOLDS)
    if n_folds:
        masks = [(folds != k, folds == k) for k in range(n_folds)]
    else:
        sizes = np.bincount(folds[folds > 0], counts_of(labels)[folds > 0], _FOLDS)
        last = np.searchsorted(np.cumsum(sizes), _ENOUGH_HELD_OUT)
        masks = [(folds <= 0, (folds > 0) & (folds <= last))]
    return [(np.flatnonzero(a), np.flatnonzero(b)) for a, b in masks if b.any()]


def counts_of(labels: Labels) -> Array:
    """Return weights under which each sample counts at least once."""
    return labels.weights / min(1.0, labels.weights.min())


def fit_scale(scores: Array, codes: Array, counts: Array) -> float:
    """Return the s that makes softmax(s * scores) fit the classes best."""
    # Platt's soft targets keep the scale finite when no held-out sample is wrong.
    doubt = 1 / (counts.sum() + 2)
    targets = np.full(scores.shape, doubt / (scores.shape[1] - 1))
    targets[np.arange(len(codes)), codes] = 1 - doubt
    unit = np.average(np.ptp(scores, axis=1), weights=counts) or 1.0

    def loss(log_scale: float) -> float:
        logs = log_softmax(np.exp(log_scale) / unit * scores, axis=1)
        return -counts @ (targets * logs).sum(axis=1)

    return float(np.exp(minimize_scalar(loss, bounds=(-4, 8)).x) / unit)
