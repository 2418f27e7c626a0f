"""The Gaussian mixture."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .._base import BaseDensity, GaussianFamily, shape_of
from .._data import Array, Sequences, check_integer
from .._emissions import Gaussians, Mixture, flat_gaussians
from .._models import (
    IndependentModel,
    Search,
    gaussians_by_clustering,
    gaussians_by_labels,
)
from .._training import Constraints, Tolerance, reestimate


class _MixtureModel(IndependentModel):
    """One state, whose components stand for the states of a chain."""

    def responsibilities(self, block: Sequences) -> Array:
        return self.emission.score(block)[1][0].T

    def is_solved_in_one_step(self, data: Sequences) -> bool:
        return self.emission.closed_form and not data.has_missing

    def posteriors(self, block: Sequences) -> Array:
        return self.responsibilities(block) * block.frame_weights[:, None]


class GaussianMixture(
    GaussianFamily,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    BaseDensity[_MixtureModel],
):
    """Gaussian mixture model of the rows of a table.

    Parameters
    ----------
    n_components : int, default=1
        Number of Gaussians.
    covariance_type : str or structure object, default="full"
        "spherical", "diag", "full", "tied" (one matrix for all Gaussians), "semi-tied",
        "factor" or "directed". The last three have settings, and fitted attributes of
        their own: see `SemiTied`, `Factor` and `Directed` in `skgm.covariance`.
    init : {"auto", "kmeans", "random"} or dict, default="auto"
        "kmeans" clusters the standardised rows, and "random" starts around random
        rows. "auto" clusters them in several ways, trains each start briefly on part
        of the data, and keeps the likeliest. A dict gives starting values for any of
        "weights", "means" and "covariances"; the others are estimated to suit them.
    frozen : collection of str, or dict, default=()
        Names, as in `init`, of parameters that keep their starting values.
        A dict gives each name True, or a boolean mask of the entries to keep.
    variance_floor : float, default=1e-6
        The least variance, as a share of each feature's variance in the training
        data. 0 gives plain maximum likelihood.
    max_iter : int, default=1000
        The most EM iterations.
    tol : "auto" or float, default="auto"
        "auto" ends at the optimum. With a number, EM stops when the objective gains
        less than that for each row. 0 runs exactly `max_iter` iterations.
    n_init : int, default=1
        Number of starts. The likeliest result is kept.
    warm_start : bool, default=False
        Whether `fit` goes on from the fitted parameters.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts and `sample`.
    n_jobs : int, default=None
        How many starts run at once. Each uses threads in any case.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        A component that has no data, and none to take over, has a weight near 0.
    means_ : ndarray of shape (n_components, n_features)
    covariances_ : ndarray
        Of shape (n_components, n_features, n_features) if "full",
        (n_components, n_features) if "diag", (n_components,) if "spherical" and
        (n_features, n_features) if "tied".
    history_ : ndarray of shape (n_iter_,)
        The total log likelihood of the training data as each iteration began.
    n_iter_ : int
    converged_ : bool
        Whether `tol` was met.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    See Also
    --------
    skgm.sequence.GaussianHMM : The same, with components that persist in time.

    Notes
    -----
    The names of a structure's attributes, less the underscore, work in `init`, `frozen`
    and `from_params`. `frozen="covariances"` suits every structure: it holds both
    arrays of `"factor"` and `"directed"`, but only the diagonals of `"semi-tied"`.

    References
    ----------
    .. [1] A. P. Dempster, N. M. Laird and D. B. Rubin, "Maximum likelihood from
       incomplete data via the EM algorithm", Journal of the Royal Statistical Society
       B, 39, 1977.

    Examples
    --------
    >>> from skgm.mixture import GaussianMixture
    >>> X = [[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]]
    >>> model = GaussianMixture(2, random_state=0).fit(X)
    >>> sorted(model.means_[:, 0].round(1).tolist())
    [0.1, 5.1]
    """

    _init_methods = ("auto", "kmeans", "random")
    _searches_again = True

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: Any = "full",
        init: str | Mapping[str, ArrayLike] = "auto",
        frozen: Any = (),
        variance_floor: float = 1e-6,
        max_iter: int = 1000,
        tol: Tolerance = "auto",
        n_init: int = 1,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.init = init
        self.frozen = frozen
        self.variance_floor = variance_floor
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def from_params(
        cls, *, means: ArrayLike, covariance_type: Any = "full", **arrays: ArrayLike
    ) -> Self:
        """Make a ready model.

        Parameters
        ----------
        means : array-like of shape (n_components, n_features)
        covariance_type : str, default="full"
        **arrays : array-like
            `weights` and `covariances`, shaped as the fitted attributes are.

        Returns
        -------
        GaussianMixture
        """
        n_components, n_features = shape_of(
            means, "means", "n_components", "n_features"
        )
        model = cls(n_components, covariance_type=covariance_type)
        return model._adopt({"means": means, **arrays}, n_features)

    def _gaussian_shape(self) -> tuple[int, ...]:
        return (check_integer(self.n_components, "n_components"),)

    def _parameter_names(self) -> tuple[str, ...]:
        return self._emission_names()

    def _build(self, arrays: Mapping[str, Any]) -> _MixtureModel:
        return _MixtureModel(self._build_emission(arrays))

    def _start(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        method = "random" if self.init == "random" else "kmeans"

        def build(gaussians: Any, counts: Array, _: bool) -> _MixtureModel:
            weights = reestimate(counts[None], np.ones((1, len(counts))))
            return _MixtureModel(Mixture(weights, gaussians))

        def find(constraints: Constraints) -> tuple[Gaussians, Array]:
            if self.n_components == 1:
                alike = np.zeros(data.n_frames, int)
                return gaussians_by_labels(
                    data, alike, 1, self.covariance_type, constraints
                )
            named = self.init in ("kmeans", "random")
            if not (named or restart):
                size, every = self.n_components, np.arange(data.n_features)
                flat = flat_gaussians((size,), self.covariance_type, constraints)
                mixture = (
                    Search(flat, size, build, data, constraints, every)
                    .best(rng)
                    .emission
                )
                assert isinstance(mixture, Mixture)
                return mixture.components, mixture.weights
            return gaussians_by_clustering(
                data,
                self.n_components,
                method,
                not restart,
                self.covariance_type,
                constraints,
                rng,
            )

        return self._start_emission(data, constraints, given, find)

    @property
    def _n_features_out(self) -> int:
        return len(self.weights_)

    def predict_proba(self, X: ArrayLike) -> Array:
        """Compute each component's posterior probability.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        return np.concatenate(self._map(X, _MixtureModel.responsibilities))

    def transform(self, X: ArrayLike) -> Array:
        """Give the posteriors of `predict_proba` as features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        return self.predict_proba(X)

    def predict(self, X: ArrayLike) -> Array:
        """Find each row's likeliest component.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.decode(X)[1]

    def fit_predict(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Call `fit`, and then `predict` on the same rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def decode(self, X: ArrayLike) -> tuple[Array, Array]:
        """Find each row's likeliest component, with their joint log probability.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        log_probabilities, components : ndarray of shape (n_samples,)
        """

        def best(model: IndependentModel, block: Sequences) -> tuple[Array, Array]:
            table, (responsibilities, _) = model.emission.score(block)
            return table[0] + np.log(
                responsibilities.max(axis=0)
            ), responsibilities.argmax(axis=0)

        scores, components = zip(*self._map(X, best))
        return np.concatenate(scores), np.concatenate(components)

    def sample(
        self, n_samples: int = 1, *, random_state: Any = None
    ) -> tuple[Array, Array]:
        """Draw independent rows.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, RandomState, Generator or None, default=None
            None uses the estimator's.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
        components : ndarray of shape (n_samples,)
        """
        mixture, rng = self._model().emission, self._rng(random_state)
        assert isinstance(mixture, Mixture)
        components = mixture.choose(
            np.zeros(check_integer(n_samples, "n_samples"), int), rng
        )
        return mixture.components.sample(components, rng), components
