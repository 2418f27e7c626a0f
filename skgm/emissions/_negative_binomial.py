"""The negative binomial distribution."""

from __future__ import annotations

from types import MappingProxyType
from typing import Any

import numpy as np
from scipy.special import betainc, betaln, digamma, zeta

from .._data import Array
from ._base import BaseEmission
from ._rates import NOT_COUNTS

# Training keeps the shapes here. The last is a Poisson in all but name.
_SHAPE_RANGE = 1e-4, 1e7


class NegativeBinomial(BaseEmission):
    """Counts that vary more than a Poisson's do.

    Attributes
    ----------
    means_, shapes_ : ndarray of shape (n_states, n_features)
        The variance is ``means_ + means_ ** 2 / shapes_``. Training keeps the shapes
        from 1e-4 to 1e7.

    See Also
    --------
    Poisson : The limit of large shapes.
    ZeroInflated : For an excess of zeros.

    References
    ----------
    .. [1] W. Zucchini, I. L. MacDonald and R. Langrock, "Hidden Markov Models for Time
       Series: An Introduction Using R", CRC Press, 2016.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.emissions import NegativeBinomial
    >>> from skgm.sequence import HMM
    >>> counts = np.random.default_rng(0).negative_binomial(2, 0.2, 2000)
    >>> HMM(1, NegativeBinomial()).fit([counts]).shapes_.round()
    array([[2.]])
    """

    parameter_names = ("means", "shapes")
    bounds = MappingProxyType({"means": (0, np.inf), "shapes": (0, np.inf)})
    univariate = is_discrete = True

    def faults(self) -> list[tuple[Any, str]]:
        return [NOT_COUNTS]

    def locating_names(self) -> tuple[str, ...]:
        return ("means",)

    def log_densities(self, X: Array, parameters: dict[str, Array]) -> Array:
        (x, places), (means, r) = _distinct(X), parameters.values()
        logs = -x * np.log1p(r / means) - r * np.log1p(means / r)
        return (logs - betaln(r, x + 1) - np.log(r + x)).take(places, axis=1).T

    def statistics(
        self, X: Array, weights: Array, parameters: dict[str, Array]
    ) -> Array:
        """Sum the counts, and the slope, its square and the curvature by log shape."""
        (x, places), (means, r) = _distinct(X), parameters.values()
        totals = np.array([np.bincount(places, own, len(x)) for own in weights])
        excess = (x - means) / (r + means)
        slopes = r * (digamma(r + x) - digamma(r) - np.log1p(means / r) - excess)
        bends = zeta(2, r + x) - zeta(2, r) + (means / r + excess) / (r + means)
        # Near the Poisson limit the differences above lose their digits.
        limit = (x - (x - means) ** 2) / (2 * r)
        near = r > 1e4 * (1 + means)
        slopes, bends = (
            np.where(near, limit, slopes),
            np.where(near, limit, -slopes - r**2 * bends),
        )
        return np.array(
            [np.vecdot(totals, own) for own in (x, slopes, slopes**2, bends)]
        ).T

    def expected_statistics(self, parameters: dict[str, Array]) -> Array:
        means, r = parameters.values()
        # Fisher's information on the log shape, roughly.
        information = (means / (r + means)) ** 2 * r / (2 * (r + 1))
        return np.hstack([means, 0 * means, information, information])

    def gradients(
        self, averages: Array, parameters: dict[str, Array]
    ) -> dict[str, Array]:
        means, r = parameters.values()
        by_means = (averages[:, :1] - means) * r / (means * (r + means))
        return {"means": by_means, "shapes": averages[:, 1:2] / r}

    def maximize(
        self, averages: Array, parameters: dict[str, Array], frozen: frozenset[str]
    ) -> dict[str, Array]:
        """Take the mean count, and a cautious Newton step in the log shape."""
        counts, slopes, squares, bends = np.hsplit(averages, 4)
        # The slope is at the old mean, so it waits while the mean moves far.
        means, r = parameters.values()
        moved = (counts - means) ** 2 / (means + means**2 / r) * ("means" not in frozen)
        steps = (
            slopes / np.maximum(np.maximum(squares, bends), 1e-300) / (1 + 10 * moved)
        )
        shapes = np.clip(r * np.exp(np.clip(steps, -1, 1)), *_SHAPE_RANGE)
        return {"means": np.maximum(counts, 1e-10), "shapes": shapes}

    def guess(self, X: Array, weights: Array) -> dict[str, Array]:
        mean = max(np.average(X[:, 0], weights=weights), 1e-3)
        return {"means": np.array([[mean]]), "shapes": np.array([[2 + mean]])}

    def moments(self, parameters: dict[str, Array]) -> tuple[Array, Array]:
        means, r = parameters.values()
        return means, means + means**2 / r

    def cdf(self, X: Array, parameters: dict[str, Array]) -> Array:
        means, r = parameters.values()
        counts = X[:, None] + 1
        return np.where(counts <= 0, 0.0, 1 - betainc(counts, r, means / (r + means)))

    def sample(
        self, states: Array, parameters: dict[str, Array], rng: np.random.Generator
    ) -> Array:
        means, r = (value[states] for value in parameters.values())
        return rng.poisson(rng.gamma(r, means / r))


def _distinct(X: Array) -> tuple[Array, Array]:
    """Return values that cover the counts, and each count's place among them."""
    if (largest := X.max(initial=0)) < len(X):
        return np.arange(largest + 1), X[:, 0].astype(np.intp)
    return np.unique(X[:, 0], return_inverse=True)
