"""Factor analysis."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data import Array, Sequences, check_parameter
from .._training import Constraints, Fit, run_em, warn
from ._base import BaseFactorModel
from ._model import FactorModel
from ._rotation import check_rotation, rotation_matrix
from ._solvers import fit_factors, in_standard_form, summary_of

_HEYWOOD_SHARE = 0.01


class FactorAnalysis(BaseFactorModel):
    """Gaussian factors, with a noise variance for each feature.

    Changing a feature's units rescales its loadings and changes nothing else. Complete
    data are fitted by L-BFGS on the noise variances, and data with NaN by EM.

    Parameters
    ----------
    n_components : int or None, default=None
        The number of factors. None means min(n_samples, n_features).
    rotation : {"varimax", "quartimax", "promax"} or None, default=None
        Applied to the loadings of the standardised features. "promax" lets the factors
        correlate. No rotation changes the density.
    noise_variance_init : array-like of shape (n_features,), default=None
    max_iter : int, default=1000
    tol : float, default=1e-6
        Training stops when the log likelihood gains less than this a row.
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
        The identity, unless the rotation is "promax".
    heywood_ : ndarray of shape (n_features,)
        True where the noise has all but vanished, which also gives a warning.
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
        noise_variance_init: ArrayLike | None = None,
        max_iter: int = 1000,
        tol: float = 1e-6,
        variance_floor: float = 1e-6,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.rotation = rotation
        self.noise_variance_init = noise_variance_init
        self.max_iter = max_iter
        self.tol = tol
        self.variance_floor = variance_floor
        self.random_state = random_state
        self.verbose = verbose

    @property
    def loglike_(self) -> Array:
        """scikit-learn's name for `history_`."""
        return self.history_

    def _fit(self, data: Sequences, constraints: Constraints) -> Fit[Any]:
        rank = min(data.values.shape)
        if self.n_components is not None:
            rank = self._check_rank(self.n_components, "n_components", 0)
        check_rotation(self.rotation)
        start = None
        if self.noise_variance_init is not None:
            start = check_parameter(
                self.noise_variance_init, "noise_variance_init", (data.n_features,)
            )
            if (start <= 0).any():
                raise ValueError("noise_variance_init must be positive.")
        fit = fit_factors(data, rank, constraints, self.max_iter, self.tol, start)
        if data.has_missing:
            fit = self._try_boundary(
                self._run_em(fit.model, data, constraints), data, constraints
            )
        std = summary_of(constraints).std
        model = in_standard_form(fit.model, std)
        turn = rotation_matrix(model.components / std, self.rotation)
        self.mean_, self.noise_variance_ = model.mean, model.noise
        self.components_ = turn @ model.components
        self.factor_correlation_ = np.linalg.inv(turn @ turn.T)
        self._report_heywood(model, constraints)
        return fit

    def _try_boundary(
        self, fit: Fit[Any], data: Sequences, constraints: Constraints
    ) -> Fit[Any]:
        """EM only crawls towards a Heywood case, so jump there and see if it pays."""
        shares = _noise_shares(fit.model)
        for feature in np.argsort(shares)[: len(fit.model.components)]:
            if not _HEYWOOD_SHARE < shares[feature] < 0.25:
                continue
            noise = fit.model.noise.copy()
            noise[feature] = max(noise[feature] / 1000, constraints.floor[feature])
            budget = self.max_iter - len(fit.history)
            start = replace(fit.model, noise=noise)
            trial = run_em(
                start, data, constraints, max_iter=min(budget, 50), tol=self.tol
            )
            if gains := [value for value in trial.history if value > fit.history[-1]]:
                fit = replace(trial, history=fit.history + gains)
        return fit

    def _report_heywood(self, model: FactorModel, constraints: Constraints) -> None:
        shares = _noise_shares(model)
        floored = self.noise_variance_ < 1.01 * constraints.floor
        self.heywood_ = summary_of(constraints).varies & (
            floored | (shares < _HEYWOOD_SHARE)
        )
        if self.heywood_.any():
            names = getattr(self, "feature_names_in_", np.arange(len(shares)))
            warn(
                f"Heywood case: the noise of the features {names[self.heywood_]} has "
                "all but vanished. There may be too many factors, or a feature may "
                "repeat others.",
                stacklevel=5,
            )

    def _readout(self) -> Array:
        return np.linalg.cholesky(self.factor_correlation_).T

    def _model(self) -> FactorModel:
        components = self._readout() @ self.components_
        return FactorModel(self.mean_, components, self.noise_variance_, False)

    def _n_parameters(self) -> int:
        return self.n_features_in_ + self._covariance().n_parameters(frozenset())


def _noise_shares(model: FactorModel) -> Array:
    """Return the noise's share of the variance that the other features leave open.

    Unlike the uniqueness, it stays large when all features are precise.
    """
    scaled = model.components / np.sqrt(model.noise)
    _, values, axes = np.linalg.svd(scaled, full_matrices=False)
    return 1 - (values**2 / (1 + values**2)) @ axes**2
