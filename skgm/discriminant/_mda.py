"""Mixture discriminant analysis."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils.validation import check_is_fitted

from .._base import BaseEM, GaussianFamily, atomic
from .._chains import safe_log
from .._data import Array, Sequences, check_integer, check_labels, check_real
from .._emissions import Gaussians, Mixture, Tied
from .._emissions._scoring import centre_of, expands_safely
from .._jit.softmax import responsibilities_of
from .._models import Model, gaussians_by_labels, kmeans
from .._training import (
    CollapseWarning,
    Constraints,
    Fit,
    Statistics,
    Summary,
    collect,
    quiet,
    summarize,
)
from ._generative import BayesRuleMixin, class_priors


class _ClassMixtures(Model):
    """One state a class, which is known in training."""

    def is_solved_in_one_step(self, data: Sequences) -> bool:
        return self.emission.closed_form and not data.has_missing

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        table, memo = self.emission.score(block)
        own = block.states, np.arange(len(block))
        posteriors = np.zeros_like(table)
        posteriors[own] = block.weights
        statistics = self.emission.statistics(block, posteriors, memo, pooled=True)
        return statistics | {"log_likelihood": table[own][None] @ block.weights}

    @cached_property
    def _linear(self) -> tuple[Array, Array, Array] | None:
        """Under one covariance: the centre, slopes and levels of the discriminants."""
        assert isinstance(self.emission, Mixture)
        gaussians = self.emission.components
        if not isinstance(gaussians.covariance, Tied):
            return None
        centre, whitener = centre_of(gaussians.means), gaussians.covariance.whiteners[0]
        white = (gaussians.means - centre) @ whitener.T
        if not expands_safely(white, np.ones(1)):
            return None
        return centre, white @ whitener, -0.5 * (white**2).sum(axis=1, keepdims=True)

    def discriminants(self, block: Sequences) -> Array:
        """Return the classes' log likelihoods, up to a constant for each row."""
        assert isinstance(self.emission, Mixture)
        if block.has_missing or self._linear is None:
            return self.emission.score(block)[0].T
        centre, slopes, levels = self._linear
        table = slopes @ (block.frames - centre).T + levels
        return responsibilities_of(table, safe_log(self.emission.weights)).T


def _noise_deviations(classes: list[Summary], std: Array) -> Array:
    """Return how much each feature varies within a class, given all the others.

    In these units k-means follows what features share, and not their private noise.
    """
    gaps = np.nan_to_num(np.concatenate([c.sample - c.mean for c in classes])) / std
    weights = np.concatenate([c.sample_weights for c in classes])
    within = gaps.T * (weights / weights.sum()) @ gaps
    within += np.diag(0.05 * within.diagonal() + 1e-12)
    return std / np.sqrt(np.linalg.inv(within).diagonal())


def _subclasses(
    data: Sequences, std: Array, n_mix: int, n_trials: int, rng: np.random.Generator
) -> Array:
    """Label each row by its cluster within its class, numbered class by class."""
    classes, labels = np.asarray(data.states), np.empty(len(data), int)
    members = [data.take(classes == k) for k in range(classes.max() + 1)]
    summaries = [summarize(part) for part in members]
    unit = _noise_deviations(summaries, std)
    for k, (part, own) in enumerate(zip(members, summaries)):
        sample = np.nan_to_num(own.sample - own.mean) / unit
        centres = kmeans(sample, own.sample_weights, n_mix, n_trials, rng)[0]
        points = np.nan_to_num(part.frames - own.mean) / unit
        labels[classes == k] = k * n_mix + pairwise_distances_argmin(points, centres)
    return labels


class MixtureDiscriminantAnalysis(
    GaussianFamily,
    BayesRuleMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    BaseEM[_ClassMixtures],
):
    """Model each class as a mixture of Gaussians, with tying across the classes.

    With one Gaussian a class and the default covariance, this is linear discriminant
    analysis. NaN marks a missing entry.

    Parameters
    ----------
    n_mix : int, default=3
        Number of Gaussians, or subclasses, in each class.
    n_components : int, default=None
        Output dimensions of `transform`. None gives all in which the subclass means
        can differ. It does not affect `predict`.
    covariance_type : str or structure object, default="tied"
        Any structure of `GaussianMixture`. What a structure shares, such as the matrix
        of "tied" or the transform of "semi-tied", it shares across all classes.
    shrinkage : "auto" or float, default="auto"
        From 0 to 1: how far a last M-step moves the covariances towards the diagonal of
        the pooled one. "auto" is 2.5 n_features / n_samples, at most 0.5, or 0 if
        `n_mix` is 1.
    priors : "uniform" or array-like of shape (n_classes,), default=None
        None uses the classes' proportions in the training data.
    variance_floor : float, default=1e-6
        The least variance, as a share of each feature's variance.
    max_iter : int, default=100
        The most EM iterations.
    tol : float, default=0.01
        EM stops when the log likelihood gains less than this for each row. Going on
        to the optimum tends to classify worse.
    n_init : int, default=1
        Number of k-means starts. The likeliest result is kept.
    random_state : int, RandomState, Generator or None, default=None
    n_jobs : int, default=None
        How many starts run at once.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (n_classes,)
    weights_ : ndarray of shape (n_classes, n_mix)
    means_ : ndarray of shape (n_classes, n_mix, n_features)
    covariances_ : ndarray
        Shaped as in `GMMHMM`, with classes for states; so are the attributes of other
        structures.
    shrinkage_ : float
    mean_ : ndarray of shape (n_features,)
    scalings_ : ndarray of shape (n_features, n_components)
        `transform` is (X - mean_) @ scalings_, with unit variance within subclasses.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each direction's share of the variance between subclasses.
    history_ : ndarray of shape (n_iter_,)
        The total log likelihood of the rows given their classes.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    See Also
    --------
    HeteroscedasticDiscriminantAnalysis : For classes that differ in their spread.
    GenerativeClassifier : Any density for each class, with nothing tied.

    References
    ----------
    .. [1] T. Hastie and R. Tibshirani, "Discriminant analysis by Gaussian mixtures",
       Journal of the Royal Statistical Society B, 58, 1996.

    Examples
    --------
    >>> from skgm.discriminant import MixtureDiscriminantAnalysis
    >>> X = [[0.0], [0.2], [9.0], [9.2], [3.0], [3.2], [6.0], [6.2]]
    >>> y = ["outer"] * 4 + ["inner"] * 4
    >>> model = MixtureDiscriminantAnalysis(2, random_state=0).fit(X, y)
    >>> model.predict([[0.5], [4.0], [8.5]]).tolist()
    ['outer', 'inner', 'outer']
    """

    _init_methods = ("auto",)
    init, frozen, warm_start = "auto", (), False

    def __init__(
        self,
        n_mix: int = 3,
        *,
        n_components: int | None = None,
        covariance_type: Any = "tied",
        shrinkage: str | float = "auto",
        priors: str | ArrayLike | None = None,
        variance_floor: float = 1e-6,
        max_iter: int = 100,
        tol: float = 1e-2,
        n_init: int = 1,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_mix = n_mix
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.shrinkage = shrinkage
        self.priors = priors
        self.variance_floor = variance_floor
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic
    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the subclasses by EM, and find the directions that part them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        data = self._pack(X, reset=True)
        labels = check_labels(y, sample_weight, len(data))
        self.classes_ = labels.classes
        priors, n_components = class_priors(self.priors, labels.totals), self._rank()
        # A classifier has no likelihood to report, and is judged by its errors.
        with quiet(CollapseWarning):
            self._fit(replace(data, weights=labels.weights, states=labels.codes))
        self.priors_ = priors
        self._find_directions(n_components)
        return self

    def _store(self, fit: Fit[_ClassMixtures]) -> None:
        classes = self.classes_
        super()._store(fit)
        self.classes_ = classes

    def _gaussian_shape(self) -> tuple[int, ...]:
        return len(self.classes_), check_integer(self.n_mix, "n_mix")

    def _parameter_names(self) -> tuple[str, ...]:
        return self._emission_names()

    def _build(self, arrays: Mapping[str, Any]) -> _ClassMixtures:
        return _ClassMixtures(self._build_emission(arrays))

    def _report(
        self, fit: Fit[_ClassMixtures], data: Sequences, constraints: Constraints
    ) -> None:
        if self.shrinkage == "auto":
            assert constraints.summary is not None
            n_rows = data.total_weight / constraints.one_frame
            size = int(constraints.summary.varies.sum())
            shrinkage = min(2.5 * size / n_rows, 0.5) * (self.n_mix > 1)
        else:
            shrinkage = check_real(self.shrinkage, "shrinkage", maximum=1)
        if shrinkage:
            statistics = collect(fit.model, data)
            model = fit.model.update(
                statistics, replace(constraints, shrinkage=shrinkage)
            )
            self._store(replace(fit, model=model))
        self.shrinkage_ = shrinkage

    def _start(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        n_classes, n_mix = self._gaussian_shape()
        assert constraints.summary is not None
        labels = np.asarray(data.states)
        if n_mix > 1:
            trials = 1 if restart else 8
            labels = _subclasses(data, constraints.summary.std, n_mix, trials, rng)

        def find(free: Constraints) -> tuple[Gaussians, Array]:
            size = n_classes * n_mix
            return gaussians_by_labels(data, labels, size, self.covariance_type, free)

        return self._start_emission(data, constraints, given, find)

    def _rank(self) -> int:
        most = max(
            min(int(np.prod(self._gaussian_shape())) - 1, self.n_features_in_), 1
        )
        if self.n_components is None:
            return most
        if check_integer(self.n_components, "n_components") > most:
            raise ValueError(
                f"n_components must be at most {most}, the smaller of n_features and "
                f"n_classes * n_mix - 1, not {self.n_components}."
            )
        return self.n_components

    def _gaussians(self, model: _ClassMixtures) -> tuple[Gaussians, Array]:
        """Return all the subclasses, and their prior probabilities."""
        assert isinstance(model.emission, Mixture)
        priors = self.priors_[:, None] * model.emission.weights
        return model.emission.components, priors.ravel()

    def _find_directions(self, n_components: int) -> None:
        gaussians, priors = self._gaussians(self._model())
        matrices = gaussians.covariance.dense()
        within = (
            matrices[0] if len(matrices) == 1 else np.tensordot(priors, matrices, 1)
        )
        factor = np.linalg.cholesky(within)
        self.mean_ = priors @ gaussians.means
        white = np.linalg.solve(factor, (gaussians.means - self.mean_).T) * np.sqrt(
            priors
        )
        axes, spreads, _ = np.linalg.svd(white, full_matrices=False)
        axes = axes[:, :n_components]
        axes *= np.sign(axes[abs(axes).argmax(axis=0), np.arange(n_components)])
        # Directions in which the means agree would be arbitrary.
        axes *= spreads[:n_components] > 1e-8 * spreads[0]
        self.scalings_ = np.linalg.solve(factor.T, axes)
        total = (spreads**2).sum() or 1.0
        self.explained_variance_ratio_ = spreads[:n_components] ** 2 / total

    def _log_likelihoods(self, X: Any) -> Array:
        return np.concatenate(self._map(X, _ClassMixtures.discriminants))

    @property
    def _n_features_out(self) -> int:
        return self.scalings_.shape[1]

    def transform(self, X: ArrayLike) -> Array:
        """Project on the directions that best part the subclasses.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            A missing entry is replaced by its expectation given the rest of its row.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        check_is_fitted(self)

        def project(model: _ClassMixtures, block: Sequences) -> Array:
            frames = block.frames
            if block.has_missing:
                gaussians, priors = self._gaussians(model)
                posteriors = Mixture(priors[None], gaussians).score(block)[1][0]
                frames = gaussians.impute(block, posteriors)
            return (frames - self.mean_) @ self.scalings_

        return np.concatenate(self._map(X, project))
