"""Gaussians whose means are linear in inputs, or in earlier frames."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._data import Array, Sequences, check_lags, check_parameter
from .._emissions import (
    Emission,
    LagDesign,
    LaggedRegressions,
    Regressions,
    check_variances,
    column_constraints,
    covariance_structure,
    flat_gaussians,
)
from .._models import standardize
from .._training import Constraints
from ._gaussian import GaussianPart

# The most numbers in the moments of all Gaussians: 400 MB.
_MAX_MOMENTS = 50_000_000
# The most products of a residual and a regressor by which frames are clustered.
_MAX_PRODUCTS = 128


class Regression(GaussianPart):
    """A linear regression in each state, on inputs, on earlier frames, or on both.

    Parameters
    ----------
    inputs : str, int, slice, or list of str or int, default=None
        The columns of X that are regressors. They cannot be missing.
    lags : int or list of int, default=0
        How many frames back the modelled columns are regressors. An integer p means 1
        to p. One from before the start, or a missing one, is integrated out.
    covariance_type : str or structure object, default="diag"
        That of the noise, as in `skgm.sequence.GaussianHMM`.

    Attributes
    ----------
    intercepts_ : ndarray of shape (n_states, n_features)
    coefs_ : ndarray of shape (n_states, n_features, n_lags * n_features + n_inputs)
        On the features at each lag in turn, and then on the inputs.
    covariances_ : ndarray
        Of the noise, shaped as in `GaussianHMM`.
    feature_means_, feature_variances_ : ndarray of shape (n_features,)
        Only with lags: the training frames', under which an unknown one is integrated.

    See Also
    --------
    skgm.sequence.AutoregressiveHMM : Mixtures of autoregressions, with a ridge.
    skgm.transitions.InputDriven : Inputs that drive the transitions.

    References
    ----------
    .. [1] J. D. Hamilton, "A new approach to the economic analysis of nonstationary
       time series and the business cycle", Econometrica 57(2), 1989.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.emissions import Regression
    >>> from skgm.sequence import HMM
    >>> x = np.arange(20.0)
    >>> frames = np.column_stack([x, 3 * x + np.cos(x)])
    >>> HMM(1, Regression(inputs=0)).fit([frames]).coefs_.round(1)
    array([[[3.]]])
    """

    def __init__(
        self,
        inputs: Any = None,
        lags: int | Iterable[int] = 0,
        covariance_type: Any = "diag",
    ) -> None:
        self.inputs = inputs
        self.lags = lags
        self.covariance_type = covariance_type

    @property
    def input_columns(self) -> Any:
        return () if self.inputs is None else self.inputs

    @property
    def frame_lags(self) -> tuple[int, ...]:  # type: ignore[override]
        return check_lags(self.lags)

    def array_names(self) -> tuple[str, ...]:
        moments = ("feature_means", "feature_variances") if self.frame_lags else ()
        return "intercepts", "coefs", *self._structure.names, *moments

    def locating_names(self) -> tuple[str, ...]:
        return "intercepts", "coefs"

    def complete(self, given: dict[str, Any]) -> dict[str, Any]:
        n_gaussians, n_lags = self.n_states_ * self.n_gaussians, len(self.frame_lags)
        size = self.n_features_in_ * (1 + n_lags) + self.n_inputs_
        if n_gaussians * size**2 > _MAX_MOMENTS:
            raise ValueError(
                f"{n_gaussians} Gaussians on {n_lags} lags of {self.n_features_in_} "
                f"features and {self.n_inputs_} inputs need {n_gaussians * size**2:,} "
                f"moments, over the limit of {_MAX_MOMENTS:,}. List only the lags that "
                "matter, or use fewer states or features."
            )
        return given

    def _design(self, arrays: Mapping[str, Any], ridge: float = 0.0) -> LagDesign:
        shape = (self.n_features_in_,)
        mean = check_parameter(
            arrays.get("feature_means", np.zeros(shape)), "feature_means", shape
        )
        variance = arrays.get("feature_variances", np.ones(shape))
        variance = check_variances(variance, "feature_variances", shape)
        inputs = arrays.get("input_mean", ()), np.square(arrays.get("input_scale", ()))
        return LagDesign.of(self.frame_lags, mean, variance, ridge, inputs)

    @property
    def _engine(self) -> type[Regressions]:
        return LaggedRegressions if self.frame_lags else Regressions

    def build(self, arrays: Mapping[str, Any]) -> Emission:
        design, shape = self._design(arrays), (self.n_states_, self.n_features_in_)
        structure, settings = covariance_structure(self.covariance_type)
        return self._engine.from_intercepts(
            design,
            check_parameter(arrays["intercepts"], "intercepts", shape),
            check_parameter(arrays["coefs"], "coefs", (*shape, len(design.centre))),
            structure.from_arrays(arrays, shape, settings),
        )

    def _flat(
        self, shape: tuple[int, ...], constraints: Constraints, given: Mapping[str, Any]
    ) -> Regressions:
        own = column_constraints(constraints, np.arange(self.n_features_in_))
        plain = flat_gaussians(shape, self.covariance_type, own)
        assert own.summary is not None
        variances = np.maximum(own.summary.std**2 * own.summary.varies, own.floor)
        moments = {"feature_means": plain.means[0], "feature_variances": variances}
        design = self._design(moments | dict(given))
        coefs = np.zeros((*plain.means.shape, len(design.centre)))
        return self._engine(design, plain.means, coefs, plain.covariance, plain.shape)

    def build_flat(
        self,
        constraints: Constraints,
        given: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> Emission:
        return self._flat((self.n_states_,), constraints, given)

    def describe(self, subset: Sequences) -> list[tuple[Array, tuple[str, ...]]]:
        targets, regressors = np.hsplit(subset.frames, [self.n_features_in_])
        return residual_features(targets, regressors, subset)


def residual_features(
    targets: Array, regressors: Array, subset: Sequences
) -> list[tuple[Array, tuple[str, ...]]]:
    """Describe frames by their level, and by how one regression of them all errs."""
    if not regressors.shape[1]:
        return [(targets, ())]
    roots, known = np.sqrt(subset.frame_weights), ~np.isnan(targets + regressors[:, :1])
    roots *= ~np.isnan(regressors).any(axis=1) & known.all(axis=1) | (
        not known.all(1).any()
    )
    now, given = (standardize(x, subset.frame_weights) for x in (targets, regressors))
    design = np.column_stack([given, np.ones(len(given))])
    coefs = np.linalg.lstsq(design * roots[:, None], now * roots[:, None], 1e-8)[0]
    errors = standardize(
        np.where(roots[:, None] > 0, now - design @ coefs, np.nan).round(9),
        subset.frame_weights,
    )
    # The products are the derivatives of that regression's likelihood.
    if now.shape[1] * given.shape[1] <= _MAX_PRODUCTS:
        products = (errors[:, :, None] * given[:, None]).reshape(len(now), -1)
    else:
        columns = np.arange(min(given.shape[1], _MAX_PRODUCTS))
        products = errors[:, columns % now.shape[1]] * given[:, columns]
    products = np.hstack([products, errors**2]).round(9)
    # Left free, the coefficients would explain the levels away.
    return [
        (targets, ("coefs",)),
        (errors, ()),
        (np.sign(products) * abs(products) ** 0.5, ()),
    ]
