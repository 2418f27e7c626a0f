"""Log likelihoods from class models that have forgotten the sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from .._base import Engine, is_native
from .._data import Array, Labels, Sequences
from .._models import Model
from .._training import (
    Constraints,
    collect,
    deal_folds,
    fingerprints,
    merge_statistics,
    threads,
)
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
    n_folds = _FOLDS if settings is None else 2
    used, folds = _deal(data, codes, n_folds)
    places, data = np.flatnonzero(used), data.take(used)
    codes, folds = codes[used], folds[used]
    trials, constraints = [], []
    for code, estimator in enumerate(estimators):
        own = data.take(codes == code)
        constraints.append(Engine(estimator).constraints(own))
        trials.append(_forget(estimator, own, folds[codes == code], constraints[-1]))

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


def ends_in_sequence_model(estimator: Any) -> bool:
    """Tell whether this is a Pipeline whose last step is an skgm model of sequences."""
    last = estimator[-1] if isinstance(estimator, Pipeline) else None
    return is_native(last) and not get_tags(last).input_tags.two_d_array


@threads()
def held_out_of_pipelines(
    pipelines: Sequence[Pipeline], X: Any, labels: Labels
) -> tuple[Array, Array]:
    """As `held_out_log_likelihoods`, where each class sees its own features.

    Only the last step forgets.
    """

    def features(pipeline: Pipeline, rows: Array) -> Sequences:
        part = _safe_indexing(X, rows)
        part = pipeline[:-1].transform(part) if len(pipeline) > 1 else part
        data = Engine(pipeline[-1]).pack(part)
        return replace(data, weights=labels.weights[rows])

    folds, trials = np.full(len(labels.codes), -1), []
    for code, pipeline in enumerate(pipelines):
        rows = np.flatnonzero(labels.codes == code)
        own, last = features(pipeline, rows), pipeline[-1]
        used, folds[rows] = _deal(own, labels.codes[rows], _FOLDS)
        own = own.take(used)
        trials.append(
            _forget(last, own, folds[rows[used]], Engine(last).constraints(own))
        )

    scored = np.flatnonzero(folds >= 0)
    scores, folds = np.empty((len(scored), len(pipelines))), folds[scored]
    for code, pipeline in enumerate(pipelines) if len(scored) else ():
        data = features(pipeline, scored)
        for fold in np.unique(folds):
            model, held = trials[code][fold], folds == fold
            scores[held, code] = class_log_likelihoods([model], data.take(held))[:, 0]
    return scores, scored


def _deal(data: Sequences, codes: Array, n_folds: int) -> tuple[Array, Array]:
    """Return a mask of the samples to learn from, and the folds of those to score."""
    keys = fingerprints(data)
    used = deal_folds(keys, codes, 1, _MOST_USED) == 0
    folds = deal_folds(keys, np.where(used, codes, -1), n_folds, _MOST_SCORED)
    return used | (codes >= 0) & ~np.isin(codes, codes[used]), folds


def _forget(
    estimator: Any, data: Sequences, folds: Array, constraints: Constraints
) -> list[Model]:
    """Return the estimator's model as it would be without each fold."""
    model = Engine(estimator).model()
    trials = [model] * _FOLDS
    if estimator.n_iter_:  # A model that training never moved has nothing to forget.
        parts = {k: collect(model, data.take(folds == k)) for k in np.unique(folds)}
        for fold in parts.keys() - {-1}:
            rest = merge_statistics([part for k, part in parts.items() if k != fold])
            trials[fold] = model.update(rest, constraints)
    return trials
