"""Probabilistic principal component analysis."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base import cached
from .._data import Array, Sequences, check_flag, check_real
from .._emissions import LOG_2PI
from .._training import Constraints, Fit, Tolerance
from ._base import BaseGaussianFactors, blank_model
from ._filled import with_few_gaps
from ._model import FactorModel
from ._rotation import rotation_matrix
from ._solvers import principal_axes, scaled_rows, summary_of


class ProbabilisticPCA(BaseGaussianFactors):
    """Gaussian factors, with one noise variance for all features.

    On complete data it has a closed form, and equals scikit-learn's `PCA`. Data with
    NaN are fitted by EM.

    Parameters
    ----------
    n_components : int, float or None, default=None
        None means min(n_samples, n_features). A float under 1 is the share of the
        variance to explain, and needs complete data.
    whiten : bool, default=False
        Give the output of `transform` unit variance. The density stays the same.
    rotation : {"varimax", "quartimax", "promax", "oblimin"} or None, default=None
        Rotate `loadings_` and the output of `transform`, which is then whitened first.
    kaiser : bool, default=False
        Give each feature's loadings length 1 while the rotation is sought, as R's
        `varimax` and SPSS do. scikit-learn does not.
    ddof : float, default=1
        Variances are divided by n_samples - ddof. 1 is as `PCA`, and 0 is maximum
        likelihood, which it always is if anything is frozen.
    init : "auto" or dict, default="auto"
        Starting values for any of "mean", "loadings" and "noise_variance".
    frozen : str or list of str, default=None
        Which of those training leaves at their starting values.
    max_iter : int, default=1000
    tol : "auto" or float, default="auto"
        "auto" ends at the optimum. With a number, training stops when its objective
        gains less than that for each row.
    variance_floor : float, default=1e-6
        The smallest noise variance, relative to the scale of the narrowest feature.
    random_state : int, RandomState, Generator or None, default=None
        Seeds `sample`; fitting is deterministic.
    verbose : int, default=0
        Show a progress bar for EM.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The principal axes: orthonormal, and never rotated.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
    singular_values_ : ndarray of shape (n_components,)
    noise_variance_ : float
        0 if n_components is n_features. The data then cannot tell noise from factors,
        and `loadings_` and `posterior` take it as half the smallest variance.
    mean_ : ndarray of shape (n_features,)
    rotation_matrix_ : ndarray of shape (n_components, n_components)
    n_components_, n_samples_ : int
    history_ : ndarray of shape (n_iter_,)
        The training log likelihood at each iteration.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set if X has column names.

    See Also
    --------
    FactorAnalysis : The same with a noise variance for each feature.

    References
    ----------
    .. [1] M. E. Tipping and C. M. Bishop, "Probabilistic principal component analysis",
       Journal of the Royal Statistical Society B, 61(3), 1999.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.decomposition import ProbabilisticPCA
    >>> X = np.array([[1, 2], [2, 4.1], [3, 5.9], [4, 8], [5, np.nan]])
    >>> ProbabilisticPCA(1).fit(X).impute(X)[-1].round()
    array([ 5., 10.])
    """

    _names: ClassVar[dict[str, str]] = {
        "mean": "mean",
        "loadings": "components",
        "noise_variance": "noise_variance",
    }

    def __init__(
        self,
        n_components: float | None = None,
        *,
        whiten: bool = False,
        rotation: str | None = None,
        kaiser: bool = False,
        ddof: float = 1,
        init: str | Mapping[str, ArrayLike] = "auto",
        frozen: str | Collection[str] | None = None,
        max_iter: int = 1000,
        tol: Tolerance = "auto",
        variance_floor: float = 1e-6,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.rotation = rotation
        self.kaiser = kaiser
        self.ddof = ddof
        self.init = init
        self.frozen = frozen
        self.max_iter = max_iter
        self.tol = tol
        self.variance_floor = variance_floor
        self.random_state = random_state
        self.verbose = verbose

    @property
    def loadings_(self) -> Array:
        """The effect of each factor, of shape (n_components, n_features)."""
        return self.rotation_matrix_ @ self._model().components

    @property
    def factor_correlation_(self) -> Array:
        """The identity of size n_components, unless the rotation is oblique."""
        return self._readout().T @ self._readout()

    @classmethod
    def from_params(
        cls, *, mean: ArrayLike, loadings: ArrayLike, noise_variance: float
    ) -> Self:
        """Make a ready model.

        Parameters
        ----------
        mean : array-like of shape (n_features,)
        loadings : array-like of shape (n_components, n_features)
        noise_variance : float

        Returns
        -------
        ProbabilisticPCA
        """
        blank = blank_model(loadings, "loadings", spherical=True)
        arrays = {"mean": mean, "noise_variance": noise_variance}
        model = cls(len(blank.components))
        return model._adopt(blank, arrays)

    def _rank(self, data: Sequences, values: Array) -> int:
        wanted, largest = self.n_components, len(values)
        if wanted is None:
            loadings = self._given().get("loadings", ())
            return len(loadings) if np.ndim(loadings) == 2 else largest
        if isinstance(wanted, float) and 0 < wanted < 1:
            if data.has_missing:
                raise ValueError("n_components must be an integer when X has NaN.")
            return min(
                int((values.cumsum() <= wanted * values.sum()).sum()) + 1, largest
            )
        if self._check_rank(wanted, "n_components", 0) > largest:
            raise ValueError(f"n_components={wanted} is more than n_samples={largest}.")
        return int(wanted)

    def _fit(self, data: Sequences, constraints: Constraints) -> Fit[Any]:
        check_flag(self.whiten, "whiten")
        self._check_rotation(constraints.frozen)
        count = data.total_weight / constraints.one_frame
        if count <= check_real(self.ddof, "ddof"):
            raise ValueError(f"n_samples={count:g} must be more than ddof={self.ddof}.")
        summary, size = summary_of(constraints), data.n_features
        wanted: Any = self.n_components
        wanted = wanted if isinstance(wanted, Integral) else None
        spectrum, axes = principal_axes(scaled_rows(data, summary.mean, 1.0), wanted)
        rank = self._rank(data, spectrum)
        floors = (
            constraints.floor[summary.varies]
            if summary.varies.any()
            else constraints.floor
        )
        floor = max(floors.min(), 1e-14 * spectrum[0])
        noise = max(spectrum[rank:].sum() / max(size - rank, 1), floor)
        values, axes = np.maximum(spectrum[:rank], noise), axes[:rank]
        if data.has_missing or constraints.frozen or self._given():
            start = _from_axes(summary.mean, axes, values, noise * (rank < size))
            start = self._with(start, self._given())
            floor = min(floor, start.noise[0])
            fit = self._run_em(
                with_few_gaps(start, data, constraints),
                data,
                replace(constraints, floor=np.full(size, floor)),
            )
            _, lengths, axes = np.linalg.svd(fit.model.components, full_matrices=False)
            noise = fit.model.noise[0]
            values = lengths**2 + noise
        else:
            fitted = np.append(values, np.full(size - rank, noise))
            loss = (np.log(fitted) + LOG_2PI).sum()
            loss += (spectrum / fitted[: len(spectrum)]).sum()
            model = _from_axes(summary.mean, axes, values, noise)
            fit = Fit(model, [-0.5 * loss * data.total_weight], True, None)
        if constraints.frozen:
            self._store(fit.model)
        else:
            inflation, noise = count / (count - self.ddof), noise * (rank < size)
            self._set_axes(fit.model.mean, axes, values * inflation, noise * inflation)
        self.singular_values_, self.n_samples_ = np.sqrt(values * count), len(data)
        if "components" not in constraints.frozen:
            loadings = self._model().components
            self.rotation_matrix_ = rotation_matrix(
                loadings, self.rotation, self.kaiser
            )
        return fit

    def _store(self, model: FactorModel) -> None:
        turn, lengths, axes = np.linalg.svd(model.components, full_matrices=False)
        self._set_axes(model.mean, axes, lengths**2 + model.noise[0], model.noise[0])
        self.rotation_matrix_ = turn * np.sign(np.vecdot(axes, self.components_))

    def _set_axes(self, mean: Array, axes: Array, values: Array, noise: float) -> None:
        rank, size = axes.shape
        signs = np.sign(axes[np.arange(rank), abs(axes).argmax(axis=1)])
        self.mean_, self.components_ = mean, axes * signs[:, None]
        self.explained_variance_, self.noise_variance_ = values, float(noise)
        self.explained_variance_ratio_ = values / (values.sum() + (size - rank) * noise)
        self.n_components_ = rank

    @cached
    def _model(self) -> FactorModel:
        return _from_axes(
            self.mean_, self.components_, self.explained_variance_, self.noise_variance_
        )

    def _readout(self) -> Array:
        return np.linalg.inv(self.rotation_matrix_)

    def _units(self) -> Array:
        if self.whiten or self.rotation is not None:
            return np.sqrt(self.explained_variance_)[:, None]
        return np.ones((1, 1))

    def _mixing(self) -> Array:
        axes = self.components_ * self._units()
        return axes if self.rotation is None else self.rotation_matrix_ @ axes

    def transform(self, X: ArrayLike) -> Array:
        """Project on the principal axes, after imputing any NaN.

        Unlike the means of `posterior`, these are not shrunk towards zero.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        data = self._pack(X, reset=False)
        axes = (self.components_ / self._units()).T
        axes = axes if self.rotation is None else axes @ self._readout()
        blocks = data.blocks(8 * data.n_features)
        return np.concatenate([(self._filled(b) - self.mean_) @ axes for b in blocks])


def _from_axes(mean: Array, axes: Array, values: Array, noise: float) -> FactorModel:
    noise = noise or values.min() / 2
    components = np.sqrt(np.maximum(values - noise, 0))[:, None] * axes
    return FactorModel(mean, components, np.full(len(mean), noise), True)
