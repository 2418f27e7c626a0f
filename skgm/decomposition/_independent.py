"""Independent factor analysis, on one level or two."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data import Array, Sequences, check_integer, make_rng
from .._training import Constraints, Fit
from ._base import BaseFactorModel
from ._sources import MultilevelModel, SourceModel, start_sources

_MAX_STATES = 10_000


class BaseSourceModel(BaseFactorModel):
    """Factor models with mixtures of Gaussians at the top."""

    _sample_size = 4096

    n_components: int
    n_mix: int

    def _start(
        self, data: Sequences, constraints: Constraints, n_factors: int
    ) -> SourceModel:
        n_mix = check_integer(self.n_mix, "n_mix", maximum=100)
        n_sources = int(self.n_components)
        if n_mix**n_sources > _MAX_STATES:
            raise ValueError(
                f"Exact inference needs n_mix ** n_components = {n_mix} ** {n_sources} "
                f"joint states, and the limit is {_MAX_STATES}. Lower either one."
            )
        rng = make_rng(self.random_state)
        return start_sources(data, n_factors, n_sources, n_mix, constraints, rng)

    def _store(self, model: SourceModel) -> None:
        self.mean_, self.noise_variance_ = model.mean, model.noise
        self.components_ = model.components
        self.source_weights_ = model.weights
        self.source_means_ = model.means
        self.source_variances_ = model.variances

    def _model(self) -> SourceModel:
        return SourceModel(
            self.mean_,
            self.components_,
            self.noise_variance_,
            False,
            self.source_weights_,
            self.source_means_,
            self.source_variances_,
        )

    def _readout(self) -> Array:
        return np.eye(len(self._model().loadings), len(self.source_weights_))

    def _count(self, n_gaussian: int, n_mixing: int) -> int:
        """Count parameters, given the rank of the hidden Gaussians' covariance."""
        (n_sources, n_mix), size = self.source_weights_.shape, self.n_features_in_
        if n_mix == 1:
            n_gaussian, n_mixing = len(self.components_), 0
        covariance = size * (n_gaussian + 1) - n_gaussian * (n_gaussian - 1) // 2
        # Each source's mean and variance are fixed at 0 and 1.
        shapes = 3 * n_sources * (n_mix - 1)
        return size + min(covariance, size * (size + 1) // 2) + n_mixing + shapes


class IndependentFactorAnalysis(BaseSourceModel):
    """Independent non-Gaussian sources, mixed linearly, plus noise: ICA as a density.

    Each source is a mixture of Gaussians with mean 0 and variance 1. Inference sums
    exactly over the ``n_mix ** n_components`` joint states, of which there may be
    10,000. `transform` gives the sources' posterior means, which are not linear in X.

    Parameters
    ----------
    n_components : int, default=2
        The number of sources, at most n_features.
    n_mix : int, default=3
        Gaussians a source, at most 100. With 1, this is factor analysis.
    max_iter : int, default=1000
    tol : float, default=1e-4
        Training stops when the log likelihood gains less than this a row.
    variance_floor : float, default=1e-6
        The smallest noise variance, relative to the feature's scale.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the start, and `sample`.
    verbose : int, default=0
        Show a progress bar for EM.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The effect of each source: the transpose of FastICA's `mixing_`.
    noise_variance_, mean_ : ndarray of shape (n_features,)
    source_weights_, source_means_, source_variances_ : ndarray
        Of shape (n_components, n_mix).
    history_ : ndarray of shape (n_iter_,)
        The training log likelihood at each iteration.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set if X has column names.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.decomposition import IndependentFactorAnalysis
    >>> rng = np.random.default_rng(0)
    >>> sources = rng.choice([-1, 1], (300, 2))
    >>> X = sources @ rng.normal(size=(2, 5)) + 0.1 * rng.normal(size=(300, 5))
    >>> model = IndependentFactorAnalysis(2, n_mix=2, random_state=0).fit(X)
    >>> np.unique(model.transform(X).round())
    array([-1.,  1.])
    """

    def __init__(
        self,
        n_components: int = 2,
        n_mix: int = 3,
        *,
        max_iter: int = 1000,
        tol: float = 1e-4,
        variance_floor: float = 1e-6,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.n_mix = n_mix
        self.max_iter = max_iter
        self.tol = tol
        self.variance_floor = variance_floor
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, data: Sequences, constraints: Constraints) -> Fit[Any]:
        n_sources = self._check_rank(self.n_components, "n_components", 1)
        fit = self._run_em(self._start(data, constraints, n_sources), data, constraints)
        self._store(fit.model)
        return fit

    def _n_parameters(self) -> int:
        return self._count(0, self.components_.size)


class MultilevelFactorAnalysis(BaseSourceModel):
    """Independent sources cause correlated hidden factors, which cause the features.

    ``hidden = sources @ hidden_components_ + noise`` and
    ``X = mean_ + hidden @ components_ + noise``. The sources are as in
    `IndependentFactorAnalysis`, with the same limit on joint states. The middle level
    absorbs Gaussian variation that features share. `transform` gives the sources'
    posterior means.

    Parameters
    ----------
    n_components : int, default=2
        The number of sources.
    n_hidden : int or None, default=None
        Factors in the middle level, from n_components to n_features. None means
        min(2 * n_components, n_features).
    n_mix : int, default=3
        Gaussians a source, at most 100.
    max_iter : int, default=1000
    tol : float, default=1e-4
        Training stops when the log likelihood gains less than this a row.
    variance_floor : float, default=1e-6
        The smallest noise variance, relative to the feature's scale.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the start, and `sample`.
    verbose : int, default=0
        Show a progress bar for EM.

    Attributes
    ----------
    hidden_components_ : ndarray of shape (n_components, n_hidden)
    hidden_noise_variance_ : ndarray of shape (n_hidden,)
    components_ : ndarray of shape (n_hidden, n_features)
    noise_variance_, mean_ : ndarray of shape (n_features,)
    source_weights_, source_means_, source_variances_ : ndarray
        Of shape (n_components, n_mix).
    history_ : ndarray of shape (n_iter_,)
        The training log likelihood at each iteration.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set if X has column names.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.decomposition import MultilevelFactorAnalysis
    >>> rng = np.random.default_rng(0)
    >>> hidden = rng.choice([-2, 2], (300, 1)) + rng.normal(size=(300, 3))
    >>> X = hidden @ rng.normal(size=(3, 8)) + 0.3 * rng.normal(size=(300, 8))
    >>> model = MultilevelFactorAnalysis(1, n_hidden=3, random_state=0).fit(X)
    >>> model.transform(X).shape, model.transform_hidden(X).shape
    ((300, 1), (300, 3))
    """

    def __init__(
        self,
        n_components: int = 2,
        n_hidden: int | None = None,
        n_mix: int = 3,
        *,
        max_iter: int = 1000,
        tol: float = 1e-4,
        variance_floor: float = 1e-6,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.n_hidden = n_hidden
        self.n_mix = n_mix
        self.max_iter = max_iter
        self.tol = tol
        self.variance_floor = variance_floor
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, data: Sequences, constraints: Constraints) -> Fit[Any]:
        n_sources = self._check_rank(self.n_components, "n_components", 1)
        n_hidden = min(2 * n_sources, data.n_features)
        if self.n_hidden is not None:
            n_hidden = self._check_rank(self.n_hidden, "n_hidden", n_sources)
        start = self._start(data, constraints, n_hidden)
        upper = np.sqrt(0.9) * np.eye(n_sources, n_hidden)
        model = MultilevelModel(
            **vars(start), upper=upper, upper_noise=1 - (upper**2).sum(axis=0)
        )
        fit = self._run_em(model, data, constraints)
        self._store(fit.model)
        self.hidden_components_ = fit.model.upper
        self.hidden_noise_variance_ = fit.model.upper_noise
        return fit

    def _model(self) -> MultilevelModel:
        return MultilevelModel(
            **vars(super()._model()),
            upper=self.hidden_components_,
            upper_noise=self.hidden_noise_variance_,
        )

    def _n_parameters(self) -> int:
        return self._count(len(self.components_), self.hidden_components_.size)

    def transform_hidden(self, X: ArrayLike) -> Array:
        """Compute the posterior means of the middle level.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_hidden)
        """
        means = self._gather(self._pack(X, reset=False), lambda p: p.means)
        return means @ self._model().to_factors
