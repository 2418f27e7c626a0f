"""Classification by Bayes' rule."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from sklearn.base import ClassifierMixin
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.validation import check_is_fitted

from .._base import Engine, atomic, fit_router, is_native
from .._chains import safe_log
from .._data import (
    Array,
    Labels,
    Sequences,
    as_samples,
    check_choice,
    check_distribution,
    check_real,
    gathered,
    map_rows,
)
from ._calibration import Calibration, calibrate, class_weights
from ._class_models import BaseClassModels
from ._held_out import (
    ends_in_sequence_model,
    held_out_log_likelihoods,
    held_out_of_pipelines,
)
from ._mmi import MMI, check_criterion, class_log_likelihoods

# exp() of this is exactly zero, so it can stand for -inf in finite scores.
_IMPOSSIBLE = -800.0


class BayesRuleMixin(ClassifierMixin):
    """The classifier's methods, from `priors_` and each class's log likelihood."""

    classes_: Array
    priors_: Array

    def _log_likelihoods(self, X: Any) -> Array:
        raise NotImplementedError

    def predict_log_proba(self, X: Any) -> Array:
        """Compute the log posterior of each class.

        Parameters
        ----------
        X : n_samples sequences or rows, as in `fit`

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Always finite. A sample that no class can produce gets the priors.
        """
        if not hasattr(self, "priors_"):
            check_is_fitted(self)
        log_priors = safe_log(self.priors_)
        joint = map_rows(X, self._log_likelihoods) + log_priors
        joint[np.isneginf(joint).all(axis=1)] = log_priors
        possible = joint > -np.inf
        lowest = joint.min(axis=1, keepdims=True, where=possible, initial=np.inf)
        highest = joint.max(axis=1, keepdims=True)
        joint = np.where(possible, joint - highest, lowest - highest + _IMPOSSIBLE)
        return joint - np.log(np.exp(joint).sum(axis=1, keepdims=True))

    def predict_proba(self, X: Any) -> Array:
        """Compute the posterior of each class.

        Parameters
        ----------
        X : n_samples sequences or rows, as in `fit`

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return np.exp(self.predict_log_proba(X))

    def decision_function(self, X: Any) -> Array:
        """Compute the log odds of each class against all the others.

        Parameters
        ----------
        X : n_samples sequences or rows, as in `fit`

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            With two classes, the second's odds alone, of shape (n_samples,).
        """
        logs = self.predict_log_proba(X)
        if logs.shape[1] <= 2:
            return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs
        # 1 - p cancels for the best class, so its rivals are summed directly.
        best = np.arange(logs.shape[1]) == logs.argmax(axis=1)[:, None]
        rivals = np.where(best, -np.inf, logs)
        best_rest = logsumexp(rivals, axis=1, keepdims=True)
        return logs - np.where(best, best_rest, np.log1p(-np.exp(rivals)))

    def predict(self, X: Any) -> Array:
        """Find the most probable class.

        Parameters
        ----------
        X : n_samples sequences or rows, as in `fit`

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Compute the accuracy.

        Parameters
        ----------
        X : n_samples sequences or rows, as in `fit`
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        float
        """
        return super().score(X, gathered(y), gathered(sample_weight))


def class_priors(priors: Any, totals: Array) -> Array:
    """Resolve a `priors` parameter, given each class's total weight."""
    if priors is None:
        return totals / totals.sum()
    if isinstance(priors, str):
        check_choice(priors, "priors, unless it is None or an array,", ["uniform"])
        return np.full(len(totals), 1 / len(totals))
    return check_distribution(priors, "priors", totals.shape)


class GenerativeClassifier(BayesRuleMixin, BaseClassModels):
    """Fit one density to each class, and classify by Bayes' rule.

    A sequence that is too short for chains with end="last" is scored as if it had
    been cut off, so it still gets a class.

    Parameters
    ----------
    estimator : estimator
        Any density model with `fit` and `score_samples`, scikit-learn's too. X is
        whatever it takes: sequences or a table.
    criterion : {"ml", "mmi"} or MMI, default="ml"
        Maximum likelihood, or that followed by maximum mutual information, which needs
        one of skgm's models.
    priors : "uniform" or array-like of shape (n_classes,), default=None
        The class probabilities. None uses their proportions in the training data.
    class_weight : "balanced" or dict, default=None
        Multiplies each class's prior, as the cost of missing it. "balanced" divides by
        the class's share of the training data.
    likelihood_scale : "auto" or float, default="auto"
        Multiplies the log likelihoods; 1 is Bayes' rule as it stands. For skgm's models
        of sequences, whose raw posteriors are all 0 or 1, and after MMI, "auto"
        calibrates the posteriors on held-out samples. Otherwise it is 1.
    n_jobs : int, default=None
        How many classes are fitted at once.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimators_ : list of n_classes estimators
    priors_ : ndarray of shape (n_classes,)
        After `class_weight`.
    likelihood_scale_ : float
    likelihood_knee_ : float or None
        A log likelihood that is further than this below the best counts
        logarithmically. None without calibration.
    intercept_ : ndarray of shape (n_classes,)
        What calibration adds to the log priors, where the classes differ in size.
    history_ : ndarray
        Only after MMI: the mean log posterior of the true classes, under the acoustic
        scale, at the start and after each step.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    See Also
    --------
    MMI : The settings of discriminative training.
    skgm.kernels.AugmentedClassifier : Adds a linear model of the derivatives.

    References
    ----------
    .. [1] M. Gales and M. Layton, "Augmented Statistical Models for Speech
       Recognition", 2005.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.discriminant import GenerativeClassifier
    >>> from skgm.sequence import GaussianHMM
    >>> X = [np.linspace(0, 1, 12), np.linspace(0, 1, 20), np.linspace(1, 0, 15)]
    >>> model = GenerativeClassifier(GaussianHMM(3, topology="left-right"))
    >>> model.fit(X, ["up", "up", "down"]).predict([np.linspace(1, 0, 9)]).tolist()
    ['down']
    """

    # For models that were stored without them.
    class_weight: Any = None
    likelihood_knee_: float | None = None
    intercept_: Any = 0.0

    def __init__(
        self,
        estimator: Any,
        *,
        criterion: str | MMI = "ml",
        priors: str | ArrayLike | None = None,
        class_weight: Any = None,
        likelihood_scale: str | float = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.criterion = criterion
        self.priors = priors
        self.class_weight = class_weight
        self.likelihood_scale = likelihood_scale
        self.n_jobs = n_jobs

    @atomic
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the densities and the priors.

        Parameters
        ----------
        X : n_samples sequences or rows, as `estimator` takes them
            Sequences may be in a Dask bag, and then so may `y` and `sample_weight`.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Refused if `estimator` takes no weights.
        **params
            With metadata routing, what a Pipeline or another library's density wants.

        Returns
        -------
        self
        """
        if not hasattr(self.estimator, "score_samples"):
            raise TypeError(
                f"estimator must have score_samples; {self.estimator!r} has not."
            )
        settings, scale = check_criterion(self.criterion), self.likelihood_scale
        if isinstance(scale, str):
            check_choice(scale, "likelihood_scale, unless it is a number,", ["auto"])
        else:
            check_real(scale, "likelihood_scale", positive=True)
        fitted = Calibration(1.0 if isinstance(scale, str) else float(scale))
        if is_native(self.estimator):
            if params:
                raise TypeError(f"{self.estimator!r} has no use for {sorted(params)}.")
            data, labels = self._fit_native(X, y, sample_weight)
            if isinstance(scale, str) and (settings or data.n_frames > len(data)):
                fitted = self._calibrate(data, labels, settings)
        elif settings:
            raise ValueError(
                f"criterion='mmi' needs an skgm density model, not {self.estimator!r}."
            )
        else:
            labels = self._fit_foreign(X, y, sample_weight, params)
            if isinstance(scale, str) and ends_in_sequence_model(self.estimator):
                fitted = self._calibrate_pipelines(as_samples(X)[0], labels)
        self.likelihood_scale_, self.likelihood_knee_ = fitted.scale, fitted.knee
        self.intercept_ = fitted.intercept + np.zeros(len(self.classes_))
        self.priors_ = self._priors(labels)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Say that `fit` passes metadata to a Pipeline or another library's density.

        Returns
        -------
        MetadataRouter
        """
        foreign = {} if is_native(self.estimator) else {"estimator": self.estimator}
        return fit_router(self, foreign)

    def _priors(self, labels: Labels) -> Array:
        priors = class_priors(self.priors, labels.totals)
        priors = priors * class_weights(self.class_weight, labels)
        return priors / priors.sum()

    def _log_priors(self, labels: Labels) -> Array:
        return safe_log(self._priors(labels))

    def _calibrate(
        self, data: Sequences, labels: Labels, settings: MMI | None
    ) -> Calibration:
        data = replace(data, weights=labels.weights)
        scores, scored = held_out_log_likelihoods(
            self.estimators_, data, labels.codes, self._log_priors(labels), settings
        )
        if len(scored):
            return _for_priors(scores, labels, scored)
        scores = class_log_likelihoods(
            [Engine(e).model() for e in self.estimators_], data
        )
        return _for_priors(scores, labels, None)

    def _calibrate_pipelines(self, X: Any, labels: Labels) -> Calibration:
        scores, scored = held_out_of_pipelines(self.estimators_, X, labels)
        if len(scored):
            return _for_priors(scores, labels, scored)
        scores = np.column_stack([each.score_samples(X) for each in self.estimators_])
        return _for_priors(scores, labels, None)

    def _log_likelihoods(self, X: Any) -> Array:
        if not is_native(self.estimators_[0]):
            table = np.column_stack(
                [each.score_samples(X) for each in self.estimators_]
            )
            if not (table < np.inf).all():
                sample = np.argmin((table < np.inf).all(axis=1))
                raise ValueError(
                    f"estimator scored sample {sample} as NaN or +infinity."
                )
            return calibration_of(self).logits(table.astype(np.float64))
        models = [Engine(estimator).model() for estimator in self.estimators_]
        data = Engine(self.estimators_[0]).pack(X)
        return calibration_of(self).logits(class_log_likelihoods(models, data))


def _for_priors(scores: Array, labels: Labels, scored: Array | None) -> Calibration:
    """Calibrate, and take the class sizes out. None marks memorised scores."""
    fitted = calibrate(
        scores, labels, scored, likelihoods=True, memorised=scored is None
    )
    intercept = fitted.intercept - np.log(labels.totals)
    return fitted._replace(intercept=intercept - intercept.mean())


def calibration_of(model: GenerativeClassifier) -> Calibration:
    """Return the map from log likelihoods to what is added to the log priors."""
    return Calibration(
        model.likelihood_scale_, model.intercept_, model.likelihood_knee_
    )
