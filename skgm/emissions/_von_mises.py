"""The von Mises distribution."""

from __future__ import annotations

from types import MappingProxyType
from typing import Any

import numpy as np
from scipy.special import i0e, i1e
from scipy.stats import vonmises

from .._data import Array
from ._base import BaseEmission

_CONCENTRATION_RANGE = 1e-9, 1e6


class VonMises(BaseEmission):
    """Angles in radians, such as an animal's turns or the wind's direction.

    Forecasts give the circular mean and the circular standard deviation.

    Attributes
    ----------
    means_ : ndarray of shape (n_states, n_features)
        From -pi to pi.
    concentrations_ : ndarray of shape (n_states, n_features)
        Near 0 every angle is as likely. Training keeps them at 1e6 or less.

    See Also
    --------
    Gamma : For the step lengths of a track.

    References
    ----------
    .. [1] W. Zucchini, I. L. MacDonald and R. Langrock, "Hidden Markov Models for Time
       Series: An Introduction Using R", CRC Press, 2016.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.emissions import VonMises
    >>> from skgm.sequence import HMM
    >>> HMM(1, VonMises()).fit([np.array([2.9, 3.0, -3.1])]).means_.round(1)
    array([[3.]])
    """

    parameter_names = ("means", "concentrations")
    bounds = MappingProxyType({"concentrations": (0, np.inf)})
    angle_names = ("means",)
    univariate = True

    def faults(self) -> list[tuple[Any, str]]:
        reason = "angles must be in radians, from -2 pi to 2 pi; see numpy.radians"
        return [(lambda x: abs(x) > 2 * np.pi + 1e-2, reason)]

    def locating_names(self) -> tuple[str, ...]:
        return ("means",)

    def describe(self, subset: Any) -> list[tuple[Array, tuple[str, ...]]]:
        return [(np.hstack([np.cos(subset.frames), np.sin(subset.frames)]), ())]

    def sufficient_statistics(self, X: Array) -> Array:
        # One tangent costs less than a sine and a cosine.
        tangents = np.tan(X[:, 0] / 2)
        factors = 2 / (1 + tangents**2)
        return np.array([factors - 1, factors * tangents]).T

    def log_densities(self, X: Array, parameters: dict[str, Array]) -> Array:
        means, kappas = parameters.values()
        logs = kappas * _directions(means) @ self.sufficient_statistics(X).T
        logs -= kappas + np.log(2 * np.pi * i0e(kappas))
        return logs.T

    def update(self, averages: Array) -> dict[str, Array]:
        return self.maximize(averages, {}, frozenset())

    def maximize(
        self, averages: Array, parameters: dict[str, Array], frozen: frozenset[str]
    ) -> dict[str, Array]:
        best = np.arctan2(averages[:, 1:], averages[:, :1])
        means = parameters["means"] if "means" in frozen else best
        lengths = np.vecdot(averages, _directions(means))[:, None]
        lengths = np.clip(lengths, *_resultants(np.array(_CONCENTRATION_RANGE)))
        # Newton's method, from a guess that is exact at both ends.
        kappas = lengths * (2 - lengths**2) / (1 - lengths**2)
        for _ in range(4):
            found = _resultants(kappas)
            kappas = kappas - (found - lengths) / (1 - found / kappas - found**2)
        return {
            "means": means,
            "concentrations": np.clip(kappas, *_CONCENTRATION_RANGE),
        }

    def expected_statistics(self, parameters: dict[str, Array]) -> Array:
        means, kappas = parameters.values()
        return _resultants(kappas) * _directions(means)

    def gradients(
        self, averages: Array, parameters: dict[str, Array]
    ) -> dict[str, Array]:
        means, kappas = parameters.values()
        along, across = (
            np.vecdot(averages, _directions(m))[:, None]
            for m in (means, means + np.pi / 2)
        )
        return {"means": kappas * across, "concentrations": along - _resultants(kappas)}

    def moments(self, parameters: dict[str, Array]) -> tuple[Array, Array]:
        means, kappas = parameters.values()
        return means, -2 * np.log(_resultants(kappas))

    def mixed_moments(
        self, states: Array, parameters: dict[str, Array]
    ) -> tuple[Array, Array]:
        means, kappas = parameters.values()
        resultants = states @ (_resultants(kappas) * np.exp(1j * means))
        return np.angle(resultants), -2 * np.log(np.clip(abs(resultants), 1e-300, 1))

    def cdf(self, X: Array, parameters: dict[str, Array]) -> Array:
        """Measure from -pi."""
        means, kappas = parameters.values()
        angles = np.angle(np.exp(1j * X))[:, None]
        return vonmises.cdf(angles, kappas, means) - vonmises.cdf(-np.pi, kappas, means)

    def sample(
        self, states: Array, parameters: dict[str, Array], rng: np.random.Generator
    ) -> Array:
        return rng.vonmises(*(value[states] for value in parameters.values()))


def _directions(angles: Array) -> Array:
    return np.hstack([np.cos(angles), np.sin(angles)])


def _resultants(kappas: Array) -> Array:
    """Return the mean cosine of the angle from the mean."""
    return i1e(kappas) / i0e(kappas)
