"""Factor analysis."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from .._base import cached
from .._data import Array, Sequences, check_parameter, check_weights
from .._training import Constraints, Fit, Tolerance, run_em, warn
from ._base import BaseGaussianFactors, blank_model
from ._dimension import likelihood_ratio_test
from ._filled import FilledModel, with_few_gaps
from ._model import FactorModel
from ._rotation import rotation_matrix
from ._solvers import exact_tol, fit_factors, in_standard_form, summary_of

_HEYWOOD_RATIO = 0.01


class FactorAnalysis(BaseGaussianFactors):
    """Gaussian factors, with a noise variance for each feature.

    Changing a feature's units rescales its loadings and changes nothing else. Complete
    data are fitted by L-BFGS on the noise variances, and data with NaN by EM.

    Parameters
    ----------
    n_components : int or None, default=None
        The number of factors. None means min(n_samples, n_features).
    rotation : {"varimax", "quartimax", "promax", "oblimin"} or None, default=None
        Applied to the loadings of the standardised features. "promax" and "oblimin"
        are oblique: they let the factors correlate. No rotation changes the density.
    kaiser : bool, default=False
        Give each feature's loadings length 1 while the rotation is sought, as R's
        `varimax` and SPSS do. scikit-learn does not.
    noise_variance_init : array-like of shape (n_features,), default=None
    init : "auto" or dict, default="auto"
        Starting values for any of "mean", "components" and "noise_variance".
    frozen : str or list of str, default=None
        Which of those training leaves at their starting values.
    max_iter : int, default=1000
    tol : "auto" or float, default="auto"
        "auto" ends at the optimum. With a number, training stops when its objective
        gains less than that for each row.
    variance_floor : float, default=1e-6
        The smallest noise variance, relative to the feature's scale.
    random_state : int, RandomState, Generator or None, default=None
        Seeds `sample`; fitting is deterministic.
    verbose : int, default=0
        Show a progress bar for EM.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    noise_variance_, mean_ : ndarray of shape (n_features,)
    factor_correlation_ : ndarray of shape (n_components, n_components)
        The identity, unless the rotation is oblique.
    standardized_loadings_ : ndarray of shape (n_components, n_features)
        `components_` in units of each feature's standard deviation.
    communalities_, uniquenesses_ : ndarray of shape (n_features,)
        The shares of each feature's variance that are the factors', and the noise's.
    ss_loadings_ : ndarray of shape (n_components,)
        Each factor's sum of squared standardised loadings. Correlated factors split
        what they explain together, so the total is always that of `communalities_`.
    heywood_ : ndarray of shape (n_features,)
        True where the noise has all but vanished, which also gives a warning.
    history_ : ndarray of shape (n_iter_,)
        The training log likelihood at each iteration.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set if X has column names.

    See Also
    --------
    parallel_analysis : Choose the number of factors.
    ProbabilisticPCA : The same with one noise variance.

    Notes
    -----
    The likelihood has local maxima, so up to 100 features it tries two starts;
    `noise_variance_init` gives your own. "promax" has power 4, and "oblimin" is direct
    quartimin.

    In a Heywood case the likelihood is highest when a feature has no noise. The fit
    stays finite, warns, and marks the feature in `heywood_`: its noise is at the floor,
    or is under 1% of the variance that the other features leave unexplained.

    Unlike scikit-learn's, it has no solver options. `chi2_test` and `parallel_analysis`
    use the rows that have gaps, where R's `factanal` needs them dropped.

    References
    ----------
    .. [1] K. V. Mardia, J. T. Kent and J. M. Bibby, "Multivariate Analysis", Academic
       Press, 1979.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.decomposition import FactorAnalysis
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 1)) + 0.5 * rng.normal(size=(500, 4))
    >>> X[0, 0] = np.nan
    >>> FactorAnalysis(1).fit(X).components_.round()
    array([[1., 1., 1., 1.]])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        rotation: str | None = None,
        kaiser: bool = False,
        noise_variance_init: ArrayLike | None = None,
        init: str | Mapping[str, ArrayLike] = "auto",
        frozen: str | Collection[str] | None = None,
        max_iter: int = 1000,
        tol: Tolerance = "auto",
        variance_floor: float = 1e-6,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.rotation = rotation
        self.kaiser = kaiser
        self.noise_variance_init = noise_variance_init
        self.init = init
        self.frozen = frozen
        self.max_iter = max_iter
        self.tol = tol
        self.variance_floor = variance_floor
        self.random_state = random_state
        self.verbose = verbose

    @property
    def loglike_(self) -> Array:
        """scikit-learn's name for `history_`."""
        return self.history_

    @property
    def uniquenesses_(self) -> Array:
        """The noise's share of each feature's variance."""
        return self.noise_variance_ / self._variances()

    @property
    def communalities_(self) -> Array:
        """The factors' share of each feature's variance."""
        return 1 - self.uniquenesses_

    @property
    def standardized_loadings_(self) -> Array:
        """`components_` in units of each feature's standard deviation."""
        return self.components_ / np.sqrt(self._variances())

    @property
    def ss_loadings_(self) -> Array:
        """The variance of the standardised features that each factor explains."""
        loadings = self.standardized_loadings_
        return np.vecdot(self.factor_correlation_ @ loadings, loadings)

    def _variances(self) -> Array:
        return (self._model().components ** 2).sum(axis=0) + self.noise_variance_

    @classmethod
    def from_params(
        cls, *, mean: ArrayLike, components: ArrayLike, noise_variance: ArrayLike
    ) -> Self:
        """Make a ready model, of uncorrelated factors.

        Parameters
        ----------
        mean : array-like of shape (n_features,)
        components : array-like of shape (n_components, n_features)
        noise_variance : array-like of shape (n_features,)

        Returns
        -------
        FactorAnalysis
        """
        blank = blank_model(components, "components")
        arrays = {"mean": mean, "noise_variance": noise_variance}
        model = cls(len(blank.components))
        return model._adopt(blank, arrays)

    def chi2_test(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> Bunch:
        """Test that this many factors suffice, against an unrestricted Gaussian.

        This is the likelihood ratio test with Bartlett's correction, as in R's
        `factanal`. With NaN, both likelihoods are those of the observed entries.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data to which the model was fitted.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row occurs, as in `fit`.

        Returns
        -------
        Bunch
            `statistic`, its degrees of freedom `df`, and `pvalue`, which is small if
            more factors are needed.
        """
        data = self._pack(X, reset=False)
        data = replace(data, weights=check_weights(sample_weight, len(data)))
        own = self._gather(data, lambda posterior: posterior.log_likelihoods)
        return likelihood_ratio_test(
            data, float(own @ data.weights), self._n_parameters(), len(self.components_)
        )

    def _fit(self, data: Sequences, constraints: Constraints) -> Fit[Any]:
        given, frozen = self._given(), constraints.frozen
        rank = min(data.values.shape)
        if np.ndim(given.get("components", ())) == 2:
            rank = len(given["components"])
        if self.n_components is not None:
            rank = self._check_rank(self.n_components, "n_components", 0)
        self._check_rotation(constraints.frozen)
        std, start = summary_of(constraints).std, None
        if (noise := given.get("noise_variance", self.noise_variance_init)) is not None:
            name = "noise_variance" + "_init" * ("noise_variance" not in given)
            start = check_parameter(noise, name, (data.n_features,))
            if (start <= 0).any():
                raise ValueError(f"{name} must be positive.")
        tol = exact_tol(data.total_weight) if self.tol == "auto" else self.tol
        fit = fit_factors(data, rank, constraints, self.max_iter, tol, start)
        if "noise_variance" in frozen and start is not None:
            given["noise_variance"] = start
        elif list(given) == ["noise_variance"]:
            given = {}  # The fit above has started from it.
        if data.has_missing or given or frozen:
            first = with_few_gaps(self._with(fit.model, given), data, constraints)
            fit = self._run_em(first, data, constraints)
            if "noise_variance" not in frozen and not isinstance(first, FilledModel):
                fit = self._try_boundary(fit, data, constraints)
        model = (
            fit.model if "components" in frozen else in_standard_form(fit.model, std)
        )
        self._store(model)
        turn = rotation_matrix(model.components / std, self.rotation, self.kaiser)
        self.components_ = turn @ model.components
        self.factor_correlation_ = np.linalg.inv(turn @ turn.T)
        self._report_heywood(model, constraints)
        return fit

    def _store(self, model: FactorModel) -> None:
        self.mean_, self.noise_variance_ = model.mean, model.noise
        self.components_ = model.components
        self.factor_correlation_ = np.eye(len(model.components))
        self.heywood_ = np.zeros(len(model.mean), bool)

    def _try_boundary(
        self, fit: Fit[Any], data: Sequences, constraints: Constraints
    ) -> Fit[Any]:
        """EM only crawls towards a Heywood case, so jump there and see if it pays."""
        ratios = _noise_ratios(fit.model)
        for feature in np.argsort(ratios)[: len(fit.model.components)]:
            if not _HEYWOOD_RATIO < ratios[feature] < 0.25:
                continue
            noise = fit.model.noise.copy()
            noise[feature] = max(noise[feature] / 1000, constraints.floor[feature])
            budget = self.max_iter - len(fit.history)
            start = replace(fit.model, noise=noise)
            trial = run_em(
                start,
                data,
                constraints,
                max_iter=min(budget, 50),
                tol=self.tol,
                build=start.with_arrays,
            )
            if gains := [value for value in trial.history if value > fit.history[-1]]:
                fit = replace(trial, history=fit.history + gains)
        return fit

    def _report_heywood(self, model: FactorModel, constraints: Constraints) -> None:
        if "noise_variance" in constraints.frozen:
            return
        ratios = _noise_ratios(model)
        floored = self.noise_variance_ < 1.01 * constraints.floor
        self.heywood_ = summary_of(constraints).varies & (
            floored | (ratios < _HEYWOOD_RATIO)
        )
        if self.heywood_.any():
            names = getattr(self, "feature_names_in_", np.arange(len(ratios)))
            warn(
                f"Heywood case: the noise of the features {names[self.heywood_]} has "
                "all but vanished. There may be too many factors, or a feature may "
                "repeat others.",
                stacklevel=5,
            )

    def _readout(self) -> Array:
        return np.linalg.cholesky(self.factor_correlation_).T

    @cached
    def _model(self) -> FactorModel:
        components = self._readout() @ self.components_
        return FactorModel(self.mean_, components, self.noise_variance_, False)


def _noise_ratios(model: FactorModel) -> Array:
    """Return the noise's share of the variance that the other features leave open.

    Unlike the uniqueness, it stays large when all features are precise.
    """
    scaled = model.components / np.sqrt(model.noise)
    _, values, axes = np.linalg.svd(scaled, full_matrices=False)
    return 1 - (values**2 / (1 + values**2)) @ axes**2
