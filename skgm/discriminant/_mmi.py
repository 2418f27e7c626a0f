"""Maximum mutual information training of class models."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy.special import log_softmax
from sklearn.base import BaseEstimator

from .._data import Array, Parts, Sequences, check_choice, check_integer, check_real
from .._models import Model
from .._training import (
    Constraints,
    ExtendedStep,
    Statistics,
    collect,
    merge_statistics,
    parallel_map,
)

M = TypeVar("M")

# In nats, the typical lead of the true class after "auto" scaling; cross-validated.
_TYPICAL_LEAD = 3.0
# A class less probable than this adds nothing of note to the denominator.
_NEGLIGIBLE = 1e-4
_MAX_CAUTION = 100


class MMI(BaseEstimator):
    """Settings for maximum mutual information training; ``criterion="mmi"`` is `MMI()`.

    After maximum likelihood, extended Baum-Welch raises the mean log posterior of the
    true classes. A step that would lower it is shortened, or training ends.

    Parameters
    ----------
    acoustic_scale : "auto" or float, default="auto"
        Multiplies the log likelihoods in the posteriors. A small scale lets samples
        that are right, but not by much, take part. "auto" brings the median gap
        between the true class and its best rival to 3, and is at most 1.
    smoothing : float, default=2.0
        Each Gaussian's constant D is this times its denominator count, or twice the
        least that keeps its covariance positive if that is more.
    i_smoothing : float, default=10.0
        How many frames' weight pulls each Gaussian or distribution towards its maximum
        likelihood estimate.
    max_iter : int, default=10
    tol : float, default=1e-3
        Training ends when the objective gains less than this share of its size.
    boost : float, default=0.0
        Asks for a margin: what is right loses this much among its rivals, after the
        acoustic scale. It counts once a sample, or in a `Recognizer` once a frame.

    See Also
    --------
    GenerativeClassifier : Takes these settings as its `criterion`.

    References
    ----------
    .. [1] P. F. Brown, "The Acoustic Modeling Problem in Automatic Speech Recognition",
       PhD thesis, Carnegie Mellon University, 1987.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skgm.discriminant import MMI, GenerativeClassifier
    >>> from skgm.mixture import GaussianMixture
    >>> base = GaussianMixture(covariance_type="spherical")
    >>> model = GenerativeClassifier(base, criterion=MMI(max_iter=5))
    >>> history = model.fit(*load_iris(return_X_y=True)).history_
    >>> bool(history[-1] > history[0])
    True
    """

    boost = 0.0  # For stored models that lack it.

    def __init__(
        self,
        acoustic_scale: str | float = "auto",
        smoothing: float = 2.0,
        i_smoothing: float = 10.0,
        max_iter: int = 10,
        tol: float = 1e-3,
        boost: float = 0.0,
    ) -> None:
        self.acoustic_scale = acoustic_scale
        self.smoothing = smoothing
        self.i_smoothing = i_smoothing
        self.max_iter = max_iter
        self.tol = tol
        self.boost = boost


def check_criterion(criterion: Any) -> MMI | None:
    """Return the MMI settings, or None for maximum likelihood."""
    if not isinstance(criterion, MMI):
        name = "criterion, unless it is an MMI object,"
        return MMI() if check_choice(criterion, name, ("ml", "mmi")) == "mmi" else None
    if criterion.acoustic_scale != "auto":
        check_real(criterion.acoustic_scale, "acoustic_scale", positive=True)
    check_real(criterion.smoothing, "smoothing", positive=True)
    check_real(criterion.i_smoothing, "i_smoothing")
    check_integer(criterion.max_iter, "max_iter", 0)
    check_real(criterion.tol, "tol")
    check_real(criterion.boost, "boost")
    return criterion


def class_log_likelihoods(models: Sequence[Model], data: Sequences) -> Array:
    """Return (n_samples, n_classes); a sequence too short for all counts as cut off."""

    def score(block: Sequences) -> Array:
        values, fits = map(np.array, zip(*(m.log_likelihoods(block) for m in models)))
        return np.where(fits | ~fits.any(axis=0), values, -np.inf).T

    def of_part(part: Sequences) -> Array:
        return np.concatenate(parallel_map(score, part.blocks(models[0].width)))

    return data.parts.reduce(of_part, np.concatenate)


def split_scores(scores: Array, codes: Array) -> tuple[Array, Array]:
    """Return the true classes' scores, and all scores with those set to -inf."""
    own = np.arange(scores.shape[1]) == codes[:, None]
    return scores[own], np.where(own, -np.inf, scores)


def train_mmi(
    models: list[Model],
    constraints: list[Constraints],
    data: Sequences,
    codes: Array,
    log_priors: Array,
    settings: MMI,
) -> tuple[list[Model], list[float]]:
    """Return the new models, and the objective at the start and after each step."""
    scores = class_log_likelihoods(models, data)
    # No step can rescue a sample that its own class rules out.
    usable = np.isfinite(split_scores(scores + log_priors, codes)[0])
    if len(models) < 2 or not usable.any():
        return models, []
    data, codes, scores = data.take(usable), codes[usable], scores[usable]
    scale = _acoustic_scale(settings, scores, codes, data.weights)

    # What has a row a sample stays with the samples from here on.
    truth = data.deal(codes).map(lambda own: own[:, None] == np.arange(len(log_priors)))

    def assess(scores: Parts) -> tuple[float, tuple[Parts, Array]]:
        """Return the objective, the posteriors, and each class's highest one."""
        logs = scores.map(
            lambda own, right: log_softmax(
                scale * own + log_priors - settings.boost * right, axis=1
            ),
            truth,
        )
        total, peaks = data.parts.reduce(_assess, _merge_assessments, logs, truth)
        return float(total / data.weights.sum()), (logs.map(np.exp), peaks)

    def evaluate(trial: list[Model]) -> tuple[float, tuple[Parts, Array]]:
        return assess(data.parts.map(partial(class_log_likelihoods, trial)))

    def steps(now: list[Model], found: Any) -> Callable[[ExtendedStep], list[Model]]:
        posteriors, peaks = found
        pairs = [
            (
                _gather(model, k, data, truth, float((codes == k).any())),
                _gather(model, k, data, posteriors, min(_NEGLIGIBLE, peaks[k])),
            )
            for k, model in enumerate(now)
        ]
        return lambda step: [
            model.discriminate(*pair, own, step)
            for model, pair, own in zip(now, pairs, constraints)
        ]

    first, one_frame = assess(data.deal(scores)), min(1.0, data.weights.min())
    return climb(models, first, evaluate, steps, settings, one_frame)


def climb(
    model: M,
    first: tuple[float, Any],
    evaluate: Callable[[M], tuple[float, Any]],
    steps: Callable[[M, Any], Callable[[ExtendedStep], M]],
    settings: MMI,
    one_frame: float,
) -> tuple[M, list[float]]:
    """Run extended Baum-Welch, and shorten each step that would lower the objective.

    `evaluate` gives a model's objective, and what `steps` needs to update that model.
    `first` is its result for the model given.
    """
    history, found, caution = [first[0]], first[1], 1.0
    prior_count = settings.i_smoothing * one_frame
    for _ in range(settings.max_iter):
        take = steps(model, found)
        while caution < _MAX_CAUTION:
            trial = take(ExtendedStep(settings.smoothing, prior_count, caution))
            objective, found = evaluate(trial)
            if objective >= history[-1]:
                break
            caution *= 3
        else:
            break
        model, caution = trial, max(caution / 1.5, 1.0)
        history.append(objective)
        if objective - history[-2] < settings.tol * abs(objective):
            break
    return model, history


def _assess(part: Sequences, logs: Array, truth: Array) -> tuple[float, Array]:
    return float(part.weights @ logs[truth]), np.exp(logs).max(axis=0)


def _merge_assessments(parts: list[tuple[float, Array]]) -> tuple[float, Array]:
    totals, peaks = zip(*parts)
    return sum(totals), np.max(peaks, axis=0)


def _gather(
    model: Model, code: int, data: Sequences, factors: Parts, least: float
) -> Statistics:
    """Weigh samples by one class's column of `factors`; skip those under `least`."""

    def of_part(part: Sequences, table: Array) -> Statistics:
        chosen = table[:, code] >= least
        weighted = replace(part, weights=part.weights * table[:, code])
        return collect(model, weighted.take(chosen)) if chosen.any() else {}

    return data.parts.reduce(of_part, merge_statistics, factors)


def _acoustic_scale(
    settings: MMI, scores: Array, codes: Array, weights: Array
) -> float:
    if not isinstance(settings.acoustic_scale, str):
        return settings.acoustic_scale
    own, rivals = split_scores(scores, codes)
    gaps = np.minimum(abs(own - rivals.max(axis=1)), 1e100)
    median = np.quantile(gaps, 0.5, weights=weights, method="inverted_cdf")
    return _TYPICAL_LEAD / max(float(median), _TYPICAL_LEAD)
