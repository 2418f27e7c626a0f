"""The gamma distribution."""

from __future__ import annotations

from types import MappingProxyType
from typing import Any

import numpy as np
from scipy.special import digamma, gammainc, gammaln, polygamma

from .._data import Array
from ._base import BaseEmission


class Gamma(BaseEmission):
    """Positive amounts, such as step lengths or waiting times, by mean and deviation.

    Attributes
    ----------
    means_, stds_ : ndarray of shape (n_states, n_features)
        The shape is ``(means_ / stds_) ** 2``, and the rate ``means_ / stds_ ** 2``.

    See Also
    --------
    ZeroInflated : For amounts that can be exactly 0.
    VonMises : For the turning angles of a track.

    References
    ----------
    .. [1] W. Zucchini, I. L. MacDonald and R. Langrock, "Hidden Markov Models for Time
       Series: An Introduction Using R", CRC Press, 2016.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.emissions import Gamma
    >>> from skgm.sequence import HMM
    >>> HMM(1, Gamma()).fit([np.array([1.0, 2.0, 6.0])]).means_
    array([[3.]])
    """

    parameter_names = ("means", "stds")
    bounds = MappingProxyType({"means": (0, np.inf), "stds": (0, np.inf)})
    scale_name, size_name = "stds", "means"
    univariate = True

    def faults(self) -> list[tuple[Any, str]]:
        reason = "a Gamma's values must be positive; ZeroInflated(Gamma()) takes zeros"
        return [(lambda x: x <= 0, reason)]

    def describe(self, subset: Any) -> list[tuple[Array, tuple[str, ...]]]:
        return [(np.cbrt(subset.frames), ())]

    def sufficient_statistics(self, X: Array) -> Array:
        return np.array([X[:, 0], np.log(X[:, 0])]).T

    def log_densities(self, X: Array, parameters: dict[str, Array]) -> Array:
        shapes, rates = _shapes_and_rates(parameters)
        logs = np.hstack([-rates, shapes - 1]) @ self.sufficient_statistics(X).T
        logs += shapes * np.log(rates) - gammaln(shapes)
        return logs.T

    def update(self, averages: Array) -> dict[str, Array]:
        means, logs = np.hsplit(averages, 2)
        shapes = _shapes(np.log(means) - logs)
        return {"means": means, "stds": means / np.sqrt(shapes)}

    def maximize(
        self, averages: Array, parameters: dict[str, Array], frozen: frozenset[str]
    ) -> dict[str, Array]:
        if not frozen:
            return self.update(averages)
        (amounts, logs), (means, stds) = np.hsplit(averages, 2), parameters.values()
        if "means" in frozen:
            gap = np.log(means) - logs + amounts / means - 1
            return {"means": means, "stds": means / np.sqrt(_shapes(gap))}
        # With the deviation held, the best mean has no closed form.
        trials = means * np.exp(np.append(0, np.outer([-1, 1], 0.5 ** np.arange(24))))
        shapes, rates = _shapes_and_rates({"means": trials, "stds": stds})
        fits = shapes * (np.log(rates) + logs) - rates * amounts - gammaln(shapes)
        return parameters | {
            "means": np.take_along_axis(trials, fits.argmax(1)[:, None], 1)
        }

    def expected_statistics(self, parameters: dict[str, Array]) -> Array:
        shapes, rates = _shapes_and_rates(parameters)
        return np.hstack([parameters["means"], digamma(shapes) - np.log(rates)])

    def gradients(
        self, averages: Array, parameters: dict[str, Array]
    ) -> dict[str, Array]:
        (shapes, rates), (means, stds) = (
            _shapes_and_rates(parameters),
            parameters.values(),
        )
        amounts, logs = np.hsplit(averages - self.expected_statistics(parameters), 2)
        by_shape, by_rate = shapes * logs, -rates * amounts
        return {
            "means": (2 * by_shape + by_rate) / means,
            "stds": -2 * (by_shape + by_rate) / stds,
        }

    def moments(self, parameters: dict[str, Array]) -> tuple[Array, Array]:
        return parameters["means"], parameters["stds"] ** 2

    def cdf(self, X: Array, parameters: dict[str, Array]) -> Array:
        shapes, rates = _shapes_and_rates(parameters)
        return gammainc(shapes, rates * X[:, None])

    def sample(
        self, states: Array, parameters: dict[str, Array], rng: np.random.Generator
    ) -> Array:
        shapes, rates = _shapes_and_rates(parameters)
        return np.maximum(rng.gamma(shapes[states]) / rates[states], 1e-300)


def _shapes_and_rates(parameters: dict[str, Array]) -> tuple[Array, Array]:
    ratios = parameters["means"] / parameters["stds"]
    return ratios**2, ratios / parameters["stds"]


def _shapes(gaps: Array) -> Array:
    """Solve log(shape) - digamma(shape) = gap, by Newton's method on 1 / shape."""
    gaps = np.maximum(gaps, 1e-9)
    shapes = (3 - gaps + np.sqrt((gaps - 3) ** 2 + 24 * gaps)) / (12 * gaps)
    # Above 1e4 the first guess is as exact as the differences below.
    for _ in range(3):
        errors = (np.log(shapes) - digamma(shapes) - gaps) * (shapes < 1e4)
        shapes = 1 / (1 / shapes + errors / (shapes - shapes**2 * polygamma(1, shapes)))
    return shapes
