"""What score spaces do after their base models: selection, metric, normalisation."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .._base import Engine, atomic, by_partition, is_native
from .._data import Array, Labels, Sequences, check_choice, check_flag
from .._jit import scores as kernels
from .._training import threads
from ._higher import check_entries
from ._scores import Scores, allocate, feature_names
from ._selection import check_selection, select
from ._whitening import fit_whitener, whiten

_EMPIRICAL = ("diagonal", "block", "full")
# The spread of the log likelihoods over that of the derivatives, by cross-validation.
_LIKELIHOOD_SPREAD = 0.3
# Under the "fisher" metric, an idle Gaussian must not swamp the others.
_LEAST_WEIGHT = 1e-6


def check_native(estimator: Any) -> None:
    if not is_native(estimator):
        raise TypeError(f"estimator must be an skgm density model, not {estimator!r}.")


def product_with(weights: Any) -> Callable[[Array], Array]:
    return lambda rows: rows if weights is None else rows @ weights.T


def own_base(estimator: Any) -> tuple[Any, bool]:
    """Return a copy of a base model, and whether it is frozen and so fitted."""
    frozen = isinstance(estimator, FrozenEstimator)
    base = estimator.estimator if frozen else estimator
    check_native(base)
    if not frozen:
        return clone(base), False
    check_is_fitted(base)
    return deepcopy(base), True


class BaseScoreSpace(TransformerMixin):
    """Maps samples to the derivatives of the models that a subclass fits."""

    wrt: Any
    order: int
    entries: Any
    selection: Any
    metric: str
    signed_sqrt: bool
    normalize: bool

    def _fit_models(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Sequences, Labels]:
        raise NotImplementedError

    def _base_models(self) -> list[Any]:
        raise NotImplementedError

    def _owners(self) -> list[str]:
        """Name the models whose log likelihoods are the first columns: all or none."""
        return []

    def _pack(self, X: Any) -> Sequences:
        return Engine(self._base_models()[0]).load(X)

    @atomic
    def fit(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the base models, the selection, the metric and the mean.

        Parameters
        ----------
        X : n_samples sequences or rows, as `estimator` takes them
            Sequences may be in a Dask bag, unless the space has `stride`, `deltas` or
            `windows`. Their frames stay on the workers, and their vectors come here.
        y : array-like of shape (n_samples,)
            The classes. `FisherScoreSpace` reads them only for `selection`.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        self._fit_transform(X, y, sample_weight)
        return self

    @atomic
    def fit_transform(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Fit, and return the training vectors without computing them twice.

        Parameters
        ----------
        X : n_samples sequences or rows, as `estimator` takes them
        y : array-like of shape (n_samples,)
            The classes. `FisherScoreSpace` reads them only for `selection`.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
        """
        return self._fit_transform(X, y, sample_weight)

    @threads()
    def _fit_transform(self, X: Any, y: Any, sample_weight: Any) -> Array:
        self._check_steps()
        return self._fit_metric(*self._fit_models(X, y, sample_weight))

    def _check_steps(self) -> None:
        check_choice(
            self.metric, "metric", ("model", "fisher", *_EMPIRICAL, "identity")
        )
        check_flag(self.signed_sqrt, "signed_sqrt")
        check_flag(self.normalize, "normalize")
        check_entries(self.order, self.entries)
        check_selection(self.selection)

    @threads()
    def _fit_metric(self, data: Sequences, labels: Labels) -> Array:
        """Refit all that follows the base models, and return the training vectors."""
        scores = self._scores()
        bounds = scores.layout(data)[0]
        if not bounds[-1]:
            raise ValueError("wrt must name at least one kind of parameter.")
        rows = scores.compute(data, self._relative)
        proportions = labels.weights / labels.weights.sum()
        scale = self._scale(scores, rows, proportions)
        support = np.ones(bounds[-1], bool)
        if self.selection is not None and bounds[-1] > bounds[0]:
            candidates = rows[:, bounds[0] :].copy()
            kernels.rescale(candidates, scale[bounds[0] :], bool(self.signed_sqrt))
            support[bounds[0] :] = select(self.selection, candidates, labels)
            del candidates
            if not support.any():
                raise ValueError("selection kept none of the columns.")
            rows = rows.compress(support, axis=1)
        self.support_, self.scale_ = support, scale[support]
        self.bounds_ = np.append(0, np.cumsum(support))[bounds]
        self.whiteners_ = []
        if self.metric in ("block", "full"):
            blocks = scores.blocks() * (self.metric == "block")
            blocks = np.append(np.full(bounds[0], -1), blocks)[support]
            blocks[self.scale_ == 0] = -1
            self.whiteners_ = [
                fit_whitener(
                    rows, np.flatnonzero(blocks == b), self.scale_, labels.weights
                )
                for b in np.unique(blocks[blocks >= 0])
            ]
        self._apply_metric(rows, self.scale_)
        if self.metric in ("model", "fisher"):
            self._balance(rows, proportions)
        self.mean_ = proportions @ rows if self.normalize else np.zeros(rows.shape[1])
        if self.normalize:
            kernels.centre_and_normalise(rows, self.mean_)
        return rows

    def _scale(self, scores: Scores, rows: Array, proportions: Array) -> Array:
        """Return the diagonal part of the metric."""
        scale = np.ones(rows.shape[1])
        if self.metric != "identity":
            squares = np.einsum("i,ij,ij->j", proportions, rows, rows)
            # A constant feature has no say, however far new data stray from it.
            scale[squares < 1e-24] = 0.0
        if self.metric in _EMPIRICAL:
            scale /= deviations(squares - (proportions @ rows) ** 2)
        if self.metric == "fisher":
            weights = np.maximum(scores.occupancies(), _LEAST_WEIGHT)
            scale[scores.n_likelihoods :] /= np.sqrt(weights)
        return scale

    def _apply_metric(self, rows: Array, scale: Array) -> None:
        if self.whiteners_:
            kernels.rescale(rows, scale, False)
            whiten(rows, self.whiteners_)
            scale = np.ones_like(scale)
        kernels.rescale(rows, scale, bool(self.signed_sqrt))

    def _balance(self, rows: Array, proportions: Array) -> None:
        """Stop the few, heavy-tailed log likelihoods from drowning the derivatives."""
        n_classes = len(self._owners())
        variances = (
            np.einsum("i,ij,ij->j", proportions, rows, rows) - (proportions @ rows) ** 2
        )
        own, rest = variances[:n_classes].sum(), variances[n_classes:].sum()
        if own > 1e-12 and rest > 1e-12:
            factor = _LIKELIHOOD_SPREAD * np.sqrt(rest / own)
            rows[:, :n_classes] *= factor
            self.scale_[:n_classes] *= factor**2 if self.signed_sqrt else factor

    def _scores(self) -> Scores:
        check_is_fitted(self)
        return Scores(
            self._base_models(),
            self.wrt,
            natural=self.metric != "identity",
            order=check_entries(self.order, self.entries),
            entries=self.entries,
            likelihoods=bool(self._owners()),
        )

    def _relative(self, rows: Array) -> Array:
        likelihoods = rows[:, : len(self._owners())]
        if self.metric != "identity" and likelihoods.size:
            likelihoods -= likelihoods.max(axis=1, keepdims=True)
        return rows

    def _map(self, X: Any, use: Any) -> Array:
        """Stack use(vectors) over the blocks of X, never holding all the vectors."""
        check_is_fitted(self)
        return self._map_packed(self._pack(X), use)

    def _map_packed(self, data: Sequences, use: Any) -> Array:
        def finish(rows: Array) -> Array:
            if rows.shape[1] != len(self.support_):
                raise ValueError(
                    "The models or wrt, order or entries have changed; fit again."
                )
            if len(scale) < rows.shape[1]:
                rows = rows.compress(self.support_, axis=1)
            self._apply_metric(self._relative(rows), scale)
            if self.normalize:
                kernels.centre_and_normalise(rows, mean)
            return use(rows)

        scores = self._scores()
        scale, mean = np.array(self.scale_), np.array(self.mean_)
        return scores.compute(data, finish)

    @by_partition
    def transform(self, X: Any) -> Array:
        """Compute each sample's vector.

        Parameters
        ----------
        X : n_samples sequences or rows, as in `fit`

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
        """
        return self._project(X, None)

    def _project(self, X: Any, weights: Any) -> Array:
        """Return the vectors of X or, if there are weights, vectors @ weights.T."""
        return self._map(X, product_with(weights))

    def gram(self, X: Any, Y: Any = None) -> Array:
        """Compute the kernel, for `SVC(kernel="precomputed")`.

        Parameters
        ----------
        X : n_samples_X sequences or rows, as in `fit`
        Y : n_samples_Y sequences or rows, default=None
            None means X. To predict, pass the training samples.

        Returns
        -------
        ndarray of shape (n_samples_X, n_samples_Y)
            The inner products of the samples' vectors.
        """
        others = self._project(X if Y is None else Y, None)
        if Y is None:
            return np.matmul(others, others.T, out=allocate(len(others), len(others)))
        return self._project(X, others)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the columns, as class, parameter, state, Gaussian and feature.

        A higher derivative joins the names of its parameters with "*".

        Parameters
        ----------
        input_features : array-like of shape (n_features_in_,), default=None

        Returns
        -------
        object ndarray of shape (n_features_out,)
        """
        check_is_fitted(self)
        return self._names_out(feature_names(self, input_features))

    def _names_out(self, features: list[str]) -> Array:
        names = self._scores().labels(self._owners(), features)
        return np.array(names, object)[self.support_]


def deviations(variances: Array) -> Array:
    """Return deviations, floored so that a seldom used parameter cannot dominate."""
    roots = np.sqrt(np.maximum(variances, 0))
    varying = roots[roots > 1e-9]
    return np.maximum(roots, 0.01 * np.median(varying) if len(varying) else 1.0)
