"""The factor on log likelihoods that makes class posteriors honest."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from .._data import Array, Sequences
from .._models import Model
from ._mmi import class_log_likelihoods, split_scores

# The most distinct samples of a class in each fold. More add time, but no accuracy.
_FOLD_SIZE = 50
# Models of fewer samples say little about those of the whole class.
_LEAST_FOLD = 3
# In nats: the least that scaling leaves of the typical gap between two classes.
_LEAST_GAP = 0.3


def fit_likelihood_scale(
    data: Sequences,
    codes: Array,
    log_priors: Array,
    train: Callable[[Array], list[Model]],
) -> float:
    """Minimise the log loss of two held-out folds. `train` takes a mask of samples."""
    folds = _folds(data, codes)
    # A class too small to halve is trained on in both folds, and tested in neither.
    tested = np.isin(np.arange(len(log_priors)), codes[folds == 1])
    lone = (codes >= 0) & ~tested[codes]
    held = [(folds == fold) & ~lone for fold in (0, 1)]
    if tested.sum() < 2:
        return 1.0
    scores = np.concatenate(
        [
            class_log_likelihoods(train(held[1 - k] | lone), data.take(held[k]))
            for k in (0, 1)
        ]
    )
    # Such a class is never right here, so as a rival it would only reward the priors.
    log_priors = np.where(tested, log_priors, -np.inf)
    order = np.concatenate([np.flatnonzero(mask) for mask in held])
    # Weigh each class as in all the data, of which the folds are only a part.
    used, weights = codes >= 0, data.weights[order]
    totals = np.bincount(codes[used], data.weights[used])
    shares = (
        weights
        * totals[codes[order]]
        / np.bincount(codes[order], weights)[codes[order]]
    )
    own, rivals = split_scores(scores + log_priors, codes[order])
    usable = np.isfinite(own) & np.isfinite(rivals.max(axis=1))
    if not usable.any():
        return 1.0
    rows, truth, rival = (
        np.arange(usable.sum()),
        codes[order][usable],
        rivals.argmax(axis=1)[usable],
    )
    # As in Platt scaling, one imagined error keeps clean folds from claiming certainty.
    doubt = 1 / (weights.sum() / min(1.0, weights.min()) + 2)

    def loss(log_scale: float) -> float:
        logs = log_softmax(np.exp(log_scale) * scores[usable] + log_priors, axis=1)
        # A bounded loss stops one wild outlier from dragging the scale to zero.
        logs = np.logaddexp(logs, np.log(doubt / (10 * len(log_priors))))
        return -shares[usable] @ (
            (1 - doubt) * logs[rows, truth] + doubt * logs[rows, rival]
        )

    # Small folds may do no better than chance, yet must not silence the full models.
    gaps = abs(scores[usable][rows, truth] - scores[usable][rows, rival])
    typical = np.quantile(gaps, 0.5, weights=shares[usable], method="inverted_cdf")
    if typical <= _LEAST_GAP:
        return 1.0
    # The loss may have several dips, so a grid brackets the lowest.
    grid = np.linspace(np.log(_LEAST_GAP / typical), 0, 30)
    best = int(np.argmin([loss(point) for point in grid]))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return float(np.exp(minimize_scalar(loss, bounds=bounds).x))


def _fingerprints(part: Sequences) -> Array:
    starts, lengths = part.offsets[:-1], part.lengths
    probes = [part.values[starts + (lengths - 1) * k // 4] for k in range(5)]
    return np.nan_to_num(
        np.column_stack([lengths, *(p[:, :8] for p in probes)]), nan=-np.inf
    )


def _folds(data: Sequences, codes: Array) -> Array:
    """Deal samples to folds 0, 1 and -1, in any order, with copies together."""
    keys = data.parts.reduce(_fingerprints, np.concatenate)
    folds = np.full(len(data), -1)
    for code in range(codes.max() + 1):
        ranks = np.unique(keys[codes == code], axis=0, return_inverse=True)[1].ravel()
        if ranks.max() + 1 < 2 * _LEAST_FOLD:
            continue
        stride = ranks.max() // (2 * _FOLD_SIZE) + 1
        folds[codes == code] = np.where(ranks % stride, -1, ranks // stride % 2)
    return folds
