"""The likeliest projection for classes whose covariances differ."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from sklearn.utils import Tags

from .._base import atomic, warn_not_converged
from .._data import Array, check_choice, check_integer, check_real
from .._emissions._diagonalize import Diagonalization
from ..mixture import GaussianMixture
from ._class_covariances import ClassCovariances
from ._class_moments import SMALLEST_VARIANCE, BaseClassTransform
from ._generative import BayesRuleMixin, class_priors


class HeteroscedasticDiscriminantAnalysis(BayesRuleMixin, BaseClassTransform):
    """Project onto the dimensions in which classes differ, in mean or in spread.

    The model is a Gaussian for each class in `n_components` dimensions, and one that
    all classes share in the rest. Its maximum likelihood projection spans LDA's if the
    class covariances are equal. At full dimension it is QDA, with small classes shrunk.

    NaN marks a missing entry. Training and prediction integrate it out, and `transform`
    gives the expected projection.

    Parameters
    ----------
    n_components : int, default=None
        At most n_features; None is n_classes - 1. Fewer are kept if the data span
        fewer dimensions, as with constant or duplicated columns.
    covariance_type : {"full", "diag"}, default="full"
        The form of the class covariances after projection. "diag" also decorrelates
        the output, for diagonal models that follow.
    shrinkage : "auto" or float, default="auto"
        How far, from 0 to 1, each class's covariance moves to the pooled one; 1 gives
        LDA. "auto" is ``1 / (1 + (n_cases / (4 * n_features))**2)`` for each class,
        but 0 from 10 cases a feature unless the class's covariance is singular where
        the others' is not. For such a class, a given 0 is refused.
    priors : "uniform" or array-like of shape (n_classes,), default=None
        The class probabilities in prediction. None uses the training proportions.
    max_iter : int, default=500
    tol : float, default=1e-5
        Stop when an iteration gains less log likelihood a sample.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Each output has unit variance within classes; the most telling comes first.
    mean_ : ndarray of shape (n_features,)
    means_ : ndarray of shape (n_classes, n_features)
    covariances_ : ndarray of shape (n_classes, n_components, n_components)
        Of the output. With "diag", of shape (n_classes, n_components).
    total_covariance_ : ndarray of shape (n_features, n_features)
        Of all classes together. It relates missing entries to the others.
    classes_, priors_, shrinkage_ : ndarray of shape (n_classes,)
    history_ : ndarray of shape (n_iter_,)
        The log likelihood a sample, less that of one Gaussian for all classes.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    See Also
    --------
    MixtureDiscriminantAnalysis : For classes that have several clusters.
    SemiTiedTransform : Decorrelates the classes, and keeps every dimension.

    Notes
    -----
    With T the total covariance, S[k] that of class k and p[k] its proportion, the
    projection W maximises ``log det(W T W') - sum(p[k] * log det(W S[k] W'))``. L-BFGS
    finds a local maximum from a fixed start. Each iteration costs at most `n_classes *
    n_features^2 * n_components`, and memory is at most a few matrices a class.

    A direction in which no class varies, as with more features than cases, gets a
    variance of 0.01, on features scaled to 1 within classes.

    References
    ----------
    .. [1] N. Kumar, "Investigation of Silicon Auditory Models and Generalization of
       Linear Discriminant Analysis for Improved Speech Recognition", PhD thesis, Johns
       Hopkins University, 1997.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skgm.discriminant import HeteroscedasticDiscriminantAnalysis
    >>> X, y = load_wine(return_X_y=True)
    >>> model = HeteroscedasticDiscriminantAnalysis(3).fit(X, y)
    >>> model.transform(X).shape, model.predict(X[:2]).tolist()
    ((178, 3), [0, 0])
    """

    total_covariance_: Any = None  # For models that were stored without it.

    def __init__(
        self,
        n_components: int | None = None,
        *,
        covariance_type: str = "full",
        shrinkage: float | str = "auto",
        priors: str | ArrayLike | None = None,
        max_iter: int = 500,
        tol: float = 1e-5,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.shrinkage = shrinkage
        self.priors = priors
        self.max_iter = max_iter
        self.tol = tol

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @atomic
    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Find the projection, and the class Gaussians in it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts a sample twice.

        Returns
        -------
        self
        """
        kind = check_choice(self.covariance_type, "covariance_type", ("full", "diag"))
        max_iter = check_integer(self.max_iter, "max_iter")
        tol = check_real(self.tol, "tol")
        moments = self._moments(X, y, sample_weight)
        self.priors_ = class_priors(self.priors, moments.totals)
        size = self._size()
        basis, classes = moments.sphered()
        if not basis.size:
            raise ValueError("X has only constant features, or only one sample.")
        for k in range(len(self.classes_)) if self.shrinkage == 0 else ():
            if np.linalg.eigvalsh(classes.matrix(k))[0] < 1.001 * SMALLEST_VARIANCE:
                raise ValueError(
                    f"The covariance of class {self.classes_[k]} is singular, so the "
                    "likelihood has no maximum. Set shrinkage above 0."
                )
        problem = _Problem(moments.offsets @ basis, classes, kind == "diag")
        columns, covariances, history, self.converged_ = problem.solve(
            size, max_iter, tol
        )
        self.history_, self.n_iter_ = np.array(history), len(history)

        components = (basis @ columns).T
        signs = np.sign(components @ np.cos(np.arange(len(basis))))
        self.components_ = components * signs[:, None] / moments.scale
        covariances *= signs * signs[:, None]
        if kind == "diag":
            covariances = np.einsum("kii->ki", covariances).copy()
        self.covariances_ = covariances
        total = moments.between + moments.covariances.pooled + moments.fill()
        self.total_covariance_ = total * moments.scale * moments.scale[:, None]
        if not self.converged_:
            warn_not_converged(self, "sample")
        return self

    def _size(self) -> int:
        if self.n_components is None:
            return max(len(self.classes_) - 1, 1)
        size = check_integer(self.n_components, "n_components")
        if size > self.n_features_in_:
            raise ValueError(
                f"n_components={size} is more than n_features={self.n_features_in_}."
            )
        return size

    def _gaussians(self) -> tuple[Array, Array]:
        """Return each class's mean and covariance over all the features."""
        if self.total_covariance_ is None:
            raise ValueError(
                "X has NaN, but this stored model predates that. Refit it."
            )
        total, kept = self.total_covariance_, self.components_
        shared = kept @ total @ kept.T
        # Given the projection, the rest of a row is alike in all classes.
        lift = np.linalg.solve(shared, kept @ total)
        own = self.covariances_
        own = own if own.ndim == 3 else own[..., None] * np.eye(len(kept))
        matrices = total + lift.T @ (own - shared) @ lift
        means = self.mean_ + (self.means_ - self.mean_) @ kept.T @ lift
        return means, (matrices + matrices.mT) / 2

    def _filled(self, table: Array) -> Array:
        if not np.isnan(table).any():
            return table
        means, matrices = self._gaussians()
        return GaussianMixture.from_params(
            weights=self.priors_, means=means, covariances=matrices
        ).impute(table)

    def _log_likelihoods(self, X: Any) -> Array:
        rows = self._table(X, reset=False)
        holed = np.isnan(rows).any(axis=1)
        table = self._projected_log_likelihoods(rows)
        for k, (mean, matrix) in (
            enumerate(zip(*self._gaussians())) if holed.any() else ()
        ):
            gaussian = GaussianMixture.from_params(
                weights=[1], means=[mean], covariances=[matrix]
            )
            table[holed, k] = gaussian.score_samples(rows[holed])
        return table

    def _projected_log_likelihoods(self, rows: Array) -> Array:
        points = (rows - self.mean_) @ self.components_.T
        centres = (self.means_ - self.mean_) @ self.components_.T
        table, own = np.empty((len(points), len(centres))), self.covariances_
        roots = np.linalg.cholesky(
            own if own.ndim == 3 else own[..., None] * np.eye(own.shape[1])
        )
        for k, whitening in enumerate(np.linalg.inv(roots)):
            white = (points - centres[k]) @ whitening.T
            table[:, k] = -0.5 * np.einsum("ij,ij->i", white, white)
        table -= np.log(np.einsum("kii->ki", roots)).sum(axis=1)
        return table


@dataclass(frozen=True)
class _Problem:
    """The classes, in coordinates that whiten their pooled covariance.

    The discarded dimensions have a closed form, which leaves only the kept columns W:
    maximise log|W' total W| - sum(proportions * log|W' matrices W|).
    """

    offsets: Array
    classes: ClassCovariances
    diagonal: bool

    def solve(
        self, size: int, max_iter: int, tol: float
    ) -> tuple[Array, Array, list[float], bool]:
        """Return the columns, their covariances, the objectives, and if it settled."""
        start = self._start(size)
        history: list[float] = []

        def loss(flat: Array) -> tuple[float, Array]:
            value, gradient = self._loss(flat)
            if not history:
                history.append(-value)
            return value, gradient

        def record(intermediate_result: Any) -> None:
            history.append(-intermediate_result.fun)
            if history[-1] - history[-2] < tol:
                raise StopIteration

        result = minimize(
            loss,
            start.ravel(),
            jac=True,
            method="L-BFGS-B",
            callback=record,
            options={"maxiter": max_iter, "maxfun": np.inf, "ftol": 0, "gtol": 1e-7},
        )
        settled = len(history) <= max_iter or history[-1] - history[-2] < tol
        columns = result.x.reshape(start.shape)
        small = self._restricted(columns)
        turn = small.standard_basis()
        covariances = turn.T @ small.classes.times(turn)
        return columns @ turn, covariances, history[1:] or history, bool(settled)

    @property
    def proportions(self) -> Array:
        return self.classes.proportions

    def _restricted(self, columns: Array) -> _Problem:
        matrices = columns.T @ self.classes.times(columns)
        classes = ClassCovariances.of(self.proportions, matrices)
        return _Problem(self.offsets @ columns, classes, self.diagonal)

    def axes(self) -> Array:
        """Order axes by how much classes differ, to second order in the spreads."""
        contrast = self.offsets.T * self.proportions @ self.offsets
        return np.linalg.eigh(contrast + self.classes.dispersion() / 2)[1][:, ::-1]

    def _ranked(self, columns: Array) -> Array:
        """Sort columns by the objective that each has alone."""
        spreads = np.einsum("kij,ij->kj", self.classes.times(columns), columns)
        total = self.proportions @ (spreads + (self.offsets @ columns) ** 2)
        losses = self.proportions @ np.log(spreads) - np.log(total)
        return columns[:, np.argsort(losses, kind="stable")]

    def _start(self, size: int) -> Array:
        columns = self._ranked(self.axes()[:, : 3 * size])[:, :size]
        if not self.diagonal:
            return columns
        identity = np.eye(columns.shape[1])
        matrices = self._restricted(columns).classes.matrices
        floor = SMALLEST_VARIANCE * identity.diagonal()
        best = Diagonalization(identity, matrices, self.proportions, floor).improved(
            100, 1e-7
        )
        return columns @ best.transform.T / np.sqrt(self.proportions @ best.variances)

    def standard_basis(self) -> Array:
        """Pick one basis of the many that are equally likely."""
        pooled = self.classes.pooled
        if self.diagonal:
            return self._ranked(np.diag(pooled.diagonal() ** -0.5))
        columns = np.linalg.inv(np.linalg.cholesky(pooled)).T
        return self._ranked(columns @ self._restricted(columns).axes())

    def _loss(self, flat: Array) -> tuple[float, Array]:
        columns = flat.reshape(self.offsets.shape[1], -1)
        products = self.classes.times(columns)
        total = np.tensordot(self.proportions, products, 1)
        total += self.offsets.T * self.proportions @ (self.offsets @ columns)
        overall, inner = columns.T @ total, columns.T @ products
        if self.diagonal:
            inner = inner * np.eye(len(overall))
        loss = (
            self.proportions @ np.linalg.slogdet(inner)[1]
            - np.linalg.slogdet(overall)[1]
        )
        gradient = np.tensordot(self.proportions, products @ np.linalg.inv(inner), 1)
        return loss / 2, (gradient - total @ np.linalg.inv(overall)).ravel()
