"""From any classifier's scores to log posteriors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from .._data import Array, Labels, check_choice, check_real
from .._training import deal_folds

# About how many samples are used. More add only time.
_MOST_SAMPLES = 3000
# As in Platt scaling, imagined errors keep clean scores from claiming certainty.
_IMAGINED_ERRORS = 0.3
# In nats: the least that is left of the typical gap between a class and its best rival.
# Small folds may do no better than chance, yet must not silence the full models.
_LEAST_GAP = 0.3
# The prior mean and deviation of the log of the knee, in units of the typical gap.
_LOG_KNEE = -1.3, 1.2
# In nats: the largest prior deviation of an offset. Bayes' rule puts a boundary nearly
# right, but a discriminative one leans far away from the common class.
_LIKELIHOOD_OFFSET, _MARGIN_OFFSET = 0.2, 5.0


class Calibration(NamedTuple):
    """A map from scores to log posteriors, up to a constant for each sample.

    Each class's gap from the best score counts in full well below `knee`, and as its
    logarithm far above it. Then come `scale` and `intercept`.
    """

    scale: float
    intercept: Any = 0.0
    knee: float | None = None

    def logits(self, scores: Array) -> Array:
        """Map an array (n_samples, n_classes). -inf stays so."""
        if self.knee is not None:
            best = np.nan_to_num(scores.max(axis=1, keepdims=True), neginf=0.0)
            scores = self.knee * np.arcsinh((scores - best) / self.knee)
        return self.scale * scores + self.intercept


def class_weights(class_weight: Any, labels: Labels) -> Array:
    """Resolve a `class_weight` parameter to one factor for each class."""
    if class_weight is None:
        return np.ones(len(labels.classes))
    if not isinstance(class_weight, Mapping):
        check_choice(class_weight, "class_weight, unless None or a dict,", ["balanced"])
        return labels.totals.mean() / labels.totals
    classes = labels.classes.tolist()
    # A fold may lack a class that the dict names, but then the dict names all the rest.
    unknown = [label for label in class_weight if label not in classes]
    if unknown and any(label not in class_weight for label in classes):
        raise ValueError(
            f"class_weight names {unknown}, but the classes are {classes}."
        )
    return np.array(
        [
            check_real(class_weight.get(c, 1.0), f"class_weight[{c!r}]", positive=True)
            for c in classes
        ]
    )


def calibrate(
    scores: Array,
    labels: Labels,
    scored: Array | None = None,
    *,
    likelihoods: bool = False,
    memorised: bool = False,
) -> Calibration:
    """Fit the map that minimises the log loss, with classes as common as in `labels`.

    Offsets correct for unequal class sizes alone, so with equal ones the winner stays.

    Parameters
    ----------
    scores : ndarray of shape (n_scored, n_classes)
        Each row from a model that was not fitted to that sample. Larger is likelier.
    labels : Labels
        Of all the training samples.
    scored : ndarray of shape (n_scored,), default=None
        The index of each row's sample. None means all, in order.
    likelihoods : bool, default=False
        Whether the scores are log likelihoods. These have long tails, which need a
        knee, and a scale of at most 1. Other scores get no knee.
    memorised : bool, default=False
        No sample could be spared, so the scores tell only of their own size.
    """
    totals = labels.totals / min(1.0, labels.weights[labels.codes >= 0].mean())
    log_priors = np.log(totals / totals.sum()) * likelihoods
    scores, codes, counts = _sample(scores, labels, scored, len(totals))
    if not len(codes):
        return Calibration(1.0, log_priors)
    own = np.arange(len(totals)) == codes[:, None]
    rivals = np.where(own, -np.inf, scores)
    sizes = np.bincount(codes, counts, len(totals))
    gaps, parts = abs(scores[own] - rivals.max(axis=1)), counts / sizes[codes]
    unit = np.quantile(gaps, 0.5 + 1e-9, weights=parts, method="inverted_cdf")
    if unit <= (_LEAST_GAP if likelihoods else 1e-12 * abs(scores[own]).max()):
        return Calibration(1.0, log_priors)
    if memorised:
        scale = min(1 / unit, 1.0) if likelihoods else 1 / unit
        return Calibration(scale, scale * log_priors, unit if likelihoods else None)

    doubt = _IMAGINED_ERRORS / (counts.sum() + 2)
    targets = own * (1 - doubt)
    targets[np.arange(len(codes)), rivals.argmax(axis=1)] = doubt
    # A class that was never scored would seem never to be right.
    rarity = (np.median(np.log(totals[sizes > 0])) - np.log(totals)) * (sizes > 0)
    limit = _LIKELIHOOD_OFFSET if likelihoods else _MARGIN_OFFSET
    scale, intercept, knee = _minimise(
        (scores - scores.max(axis=1, keepdims=True)) / unit,
        targets * (parts * totals[codes])[:, None],
        np.clip(3 * rarity, -limit, limit),
        log_priors / unit if likelihoods else None,
        unit if likelihoods else 1e4,
    )
    return Calibration(float(scale / unit), intercept, knee and float(knee * unit))


def _sample(
    scores: Array, labels: Labels, scored: Array | None, n_classes: int
) -> tuple[Array, Array, Array]:
    """Return the scores, codes and counts of a bounded number of contested samples."""
    index = slice(None) if scored is None else scored
    codes, weights = labels.codes[index], labels.weights[index]
    own, possible = scores[np.arange(len(codes)), codes], np.isfinite(scores)
    kept = (codes >= 0) & np.isfinite(own) & (possible.sum(axis=1) > 1)
    most = max(_MOST_SAMPLES // n_classes, 10)
    crowded = kept & (np.bincount(codes[kept], minlength=n_classes) > most)[codes]
    if crowded.any():
        # Even steps through the sorted scores keep their distribution.
        keys = own[crowded] - scores[crowded].mean(axis=1, where=possible[crowded])
        folds = deal_folds(keys, codes[crowded], 1, most)
        kept[crowded] = (folds == 0) | ~np.isin(
            codes[crowded], codes[crowded][folds == 0]
        )
    mean = labels.weights[labels.codes >= 0].mean()
    return scores[kept], codes[kept], weights[kept] / min(1.0, mean)


def _minimise(
    gaps: Array, targets: Array, spreads: Array, log_priors: Array | None, top: float
) -> Calibration:
    """Find the most probable calibration whose scale is at most `top`.

    An offset is its class's spread times a normal variable, of which most is shared.
    `log_priors` are scaled with the scores, and ask for a knee.
    """
    barred = np.where(np.isfinite(gaps), 0.0, -np.inf)
    gaps, masses = np.nan_to_num(gaps, neginf=0.0), targets.sum(axis=1, keepdims=True)
    bent, bias = log_priors is not None, 0.0 if log_priors is None else log_priors

    def unpack(point: Array) -> Calibration:
        scale, offsets = np.exp(point[0]), spreads * (point[2] + point[3:] / 2)
        knee = np.exp(_LOG_KNEE[0] + _LOG_KNEE[1] * point[1]) if bent else None
        return Calibration(scale, scale * bias + offsets, knee)

    def loss(point: Array) -> tuple[float, Array]:
        scale, intercept, knee = unpack(point)
        soft, by_knee = gaps, np.zeros_like(gaps)
        if knee is not None:
            soft = knee * np.arcsinh(gaps / knee)
            by_knee = soft - gaps / np.hypot(1, gaps / knee)
        logits = scale * soft + intercept
        logs = log_softmax(logits + barred, axis=1)
        errors = masses * np.exp(logs) - targets
        by_class = errors.sum(axis=0) * spreads
        gradient = np.r_[
            scale * np.vdot(errors, soft + bias),
            scale * _LOG_KNEE[1] * np.vdot(errors, by_knee),
            by_class.sum(),
            by_class / 2,
        ]
        gradient[1:] += point[1:]
        fit = np.vdot(targets, np.where(targets > 0, logs, 0.0))
        return point[1:] @ point[1:] / 2 - fit, gradient

    start = np.zeros(len(spreads) + 3)
    bounds = [np.log([_LEAST_GAP, top]), (-6, 6)] + [(None, None)] * (len(start) - 2)
    options = {"ftol": 1e-13, "gtol": 1e-7}
    return unpack(minimize(loss, start, jac=True, bounds=bounds, options=options).x)
