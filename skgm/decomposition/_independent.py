"""Independent factor analysis, on one level or two."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base import cached
from .._data import Array, Sequences, check_integer, check_parameter, make_rng
from .._training import Constraints, Fit, Tolerance
from ._base import BaseFactorModel, blank_model
from ._sources import MultilevelModel, SourceModel, start_sources

_MAX_STATES = 10_000


class BaseSourceModel(BaseFactorModel):
    """Factor models with mixtures of Gaussians at the top."""

    _sample_size = 4096
    _names: ClassVar[dict[str, str]] = {name: name for name in SourceModel.fields}

    n_components: int
    n_mix: int

    @classmethod
    def from_params(cls, **arrays: ArrayLike) -> Self:
        """Make a ready model.

        Parameters
        ----------
        **arrays : array-like
            Each fitted array, from `mean` to `source_variances`, by its name with no
            trailing underscore. The sources may have any mean and variance.

        Returns
        -------
        estimator
        """
        if arrays.keys() != cls._names.keys():
            raise TypeError(
                f"from_params needs {list(cls._names)}, not {list(arrays)}."
            )
        weights = check_parameter(arrays["source_weights"], "source_weights")
        if weights.ndim != 2:
            raise ValueError("source_weights must have shape (n_components, n_mix).")
        factors = vars(blank_model(arrays["components"], "components"))
        blank = SourceModel(
            **factors, weights=weights, means=weights, variances=weights
        )
        model = cls()
        model.set_params(n_components=len(weights), n_mix=weights.shape[1])
        model._check_sizes()
        if "n_hidden" in model.get_params():
            model.set_params(n_hidden=len(blank.components))
        return model._adopt(model._on_top(blank), arrays)

    def _on_top(self, model: SourceModel) -> SourceModel:
        """Add any levels between the sources and the model's factors."""
        if len(model.components) != len(model.weights):
            raise ValueError("components and source_weights differ in their rows.")
        return model

    def _check_sizes(self) -> tuple[int, int]:
        n_mix = check_integer(self.n_mix, "n_mix", maximum=100)
        n_sources = int(self.n_components)
        if n_mix**n_sources > _MAX_STATES:
            raise ValueError(
                f"Exact inference needs n_mix ** n_components = {n_mix} ** {n_sources} "
                f"joint states, and the limit is {_MAX_STATES}. Lower either one."
            )
        return n_sources, n_mix

    def _train(
        self, data: Sequences, constraints: Constraints, n_factors: int
    ) -> Fit[Any]:
        given, rng = self._given(), make_rng(self.random_state)
        start = start_sources(data, n_factors, *self._check_sizes(), constraints, rng)
        fit = self._run_em(self._with(self._on_top(start), given), data, constraints)
        self._store(fit.model)
        return fit

    def _store(self, model: SourceModel) -> None:
        self.mean_, self.noise_variance_ = model.mean, model.noise
        self.components_ = model.components
        self.source_weights_ = model.weights
        self.source_means_ = model.means
        self.source_variances_ = model.variances

    @cached
    def _model(self) -> SourceModel:
        return self._source_model()

    def _source_model(self) -> SourceModel:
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

    def _n_parameters(self) -> int:
        model, frozen = self._model(), self._frozen()
        (n_sources, n_mix), (rank, size) = model.weights.shape, model.components.shape
        free = {
            n: getattr(model, f).size * (n not in frozen)
            for n, f in model.fields.items()
        }
        noise = free["noise_variance"]
        # The most that a covariance can tell of the factors' loadings and the noise.
        spare = rank * (rank + 1) // 2 + (size - rank) * rank + noise
        spare = max(spare - size * (size + 1) // 2, 0)
        if n_mix == 1:
            turns = rank * (rank - 1) // 2
            return free["mean"] + noise + max(free["components"] - turns - spare, 0)
        count = sum(free.values()) - n_sources * sum(model.invariances(frozen))
        count -= n_sources * bool(free["source_weights"])
        if free["components"] and free.get("hidden_components"):
            # The middle level can be turned, and rescaled if its noise is free.
            count -= rank * (rank - 1) // 2 + free["hidden_noise_variance"] + spare
        return count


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
    init : "auto" or dict, default="auto"
        Starting values for any of the fitted arrays, such as "components".
    frozen : str or list of str, default=None
        Which of those training leaves at their starting values.
    max_iter : int, default=1000
    tol : "auto" or float, default=1e-4
        "auto" ends at the optimum. With a number, training stops when its objective
        gains less than that for each row.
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

    See Also
    --------
    MultilevelFactorAnalysis : Adds a level of Gaussian factors.
    sklearn.decomposition.FastICA : Separates sources that have no noise.

    Notes
    -----
    Sources come back in any order and sign. EM starts from factor analysis, turned by
    FastICA.

    References
    ----------
    .. [1] H. Attias, "Independent factor analysis", Neural Computation, 11(4), 1999.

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
        init: str | Mapping[str, ArrayLike] = "auto",
        frozen: str | Collection[str] | None = None,
        max_iter: int = 1000,
        tol: Tolerance = 1e-4,
        variance_floor: float = 1e-6,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.n_mix = n_mix
        self.init = init
        self.frozen = frozen
        self.max_iter = max_iter
        self.tol = tol
        self.variance_floor = variance_floor
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, data: Sequences, constraints: Constraints) -> Fit[Any]:
        n_sources = self._check_rank(self.n_components, "n_components", 1)
        return self._train(data, constraints, n_sources)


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
    init : "auto" or dict, default="auto"
        Starting values for any of the fitted arrays, such as "components".
    frozen : str or list of str, default=None
        Which of those training leaves at their starting values.
    max_iter : int, default=1000
    tol : "auto" or float, default=1e-4
        Training stops when the log likelihood gains less than this a row. "auto" goes
        on to the optimum, which for this model can take thousands of iterations.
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

    See Also
    --------
    IndependentFactorAnalysis : The same without the middle level.

    References
    ----------
    .. [1] J. Bilmes, "Graphical Models and Automatic Speech Recognition", section 3.2.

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

    _names: ClassVar[dict[str, str]] = {name: name for name in MultilevelModel.fields}

    def __init__(
        self,
        n_components: int = 2,
        n_hidden: int | None = None,
        n_mix: int = 3,
        *,
        init: str | Mapping[str, ArrayLike] = "auto",
        frozen: str | Collection[str] | None = None,
        max_iter: int = 1000,
        tol: Tolerance = 1e-4,
        variance_floor: float = 1e-6,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.n_hidden = n_hidden
        self.n_mix = n_mix
        self.init = init
        self.frozen = frozen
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
        return self._train(data, constraints, n_hidden)

    def _on_top(self, model: SourceModel) -> MultilevelModel:
        upper = np.sqrt(0.9) * np.eye(len(model.weights), len(model.components))
        return MultilevelModel(
            **vars(model), upper=upper, upper_noise=1 - (upper**2).sum(axis=0)
        )

    def _store(self, model: Any) -> None:
        super()._store(model)
        self.hidden_components_ = model.upper
        self.hidden_noise_variance_ = model.upper_noise

    @cached
    def _model(self) -> MultilevelModel:
        return MultilevelModel(
            **vars(self._source_model()),
            upper=self.hidden_components_,
            upper_noise=self.hidden_noise_variance_,
        )

    def transform_hidden(self, X: ArrayLike) -> Array:
        """Compute the posterior means of the middle level.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_hidden)
        """
        return self._means(self._pack(X, reset=False)) @ self._model().to_factors
