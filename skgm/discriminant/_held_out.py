"""Log likelihoods from class models that have forgotten the sample."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data import Array, Sequences
from .._training import collect, deal_folds, fingerprints, merge_statistics, threads
from ._mmi import MMI, class_log_likelihoods, train_mmi

_FOLDS = 5
# The most distinct samples of a class to score, and to learn from. More add only time.
_MOST_SCORED = 100
_MOST_USED = 500


@threads()
def held_out_log_likelihoods(
    estimators: Sequence[Any],
    data: Sequences,
    codes: Array,
    log_priors: Array,
    settings: MMI | None,
) -> tuple[Array, Array]:
    """Return scores (n_scored, n_classes), and the indices of the samples scored.

    Statistics add, so one M-step on those of the other folds takes the place of a fit.
    A class of one distinct sample has nothing to spare, and is not scored.
    """
    keys, n_folds = fingerprints(data), _FOLDS if settings is None else 2
    used = deal_folds(keys, codes, 1, _MOST_USED) == 0
    folds = deal_folds(keys, np.where(used, codes, -1), n_folds, _MOST_SCORED)
    used |= (codes >= 0) & ~np.isin(codes, codes[used])
    places, data = np.flatnonzero(used), data.take(used)
    codes, folds = codes[used], folds[used]

    trials, constraints = [], []
    for code, estimator in enumerate(estimators):
        own, dealt = data.take(codes == code), folds[codes == code]
        model, limits = estimator._model(), estimator._constraints_for(own)
        parts = {k: collect(model, own.take(dealt == k)) for k in np.unique(dealt)}
        trials.append([model] * n_folds)
        constraints.append(limits)
        # A model that training never moved has nothing to forget.
        for fold in parts.keys() - {-1} if estimator.n_iter_ else ():
            rest = merge_statistics([part for k, part in parts.items() if k != fold])
            trials[-1][fold] = model.update(rest, limits)

    scores = np.empty((len(data), len(estimators)))
    for fold in range(folds.max() + 1):
        models = [trial[fold] for trial in trials]
        if settings is not None:
            rest = (folds == 1 - fold) | ~np.isin(codes, codes[folds >= 0])
            models = train_mmi(
                models, constraints, data.take(rest), codes[rest], log_priors, settings
            )[0]
        scores[folds == fold] = class_log_likelihoods(models, data.take(folds == fold))
    return scores[folds >= 0], places[folds >= 0]
