"""Student's t distribution."""

from __future__ import annotations

from types import MappingProxyType

import numpy as np
from scipy.special import digamma, poch, polygamma, stdtr

from .._data import Array
from ._base import BaseEmission

# Training keeps the degrees of freedom here. The last is a Gaussian in all but name.
_DF_RANGE = 0.5, 1e6


class StudentT(BaseEmission):
    """Heavy tails: a Student t in each state, with learned degrees of freedom.

    Several columns have a scale each and no correlation, but share each frame's tail:
    they are large together.

    Attributes
    ----------
    means_, scales_ : ndarray of shape (n_states, n_features)
        The variance is ``scales_ ** 2 * df_ / (df_ - 2)``, if `df_` is above 2.
    df_ : ndarray of shape (n_states,)
        The degrees of freedom, from 0.5 to 1e6. To hold them, give and freeze "df".

    See Also
    --------
    Gaussian : The limit of many degrees of freedom.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.emissions import StudentT
    >>> from skgm.sequence import HMM
    >>> returns = np.random.default_rng(0).standard_t(3, 2000)
    >>> HMM(1, StudentT()).fit([returns]).df_.round()
    array([3.])
    """

    parameter_names = ("means", "scales", "df")
    bounds = MappingProxyType({"scales": (0, np.inf), "df": (0.1, np.inf)})
    scale_name = "scales"
    allow_nan = True

    def _gaps(self, X: Array, parameters: dict[str, Array]) -> tuple[Array, ...]:
        """Return standard scores (n_features, n_states, n_frames), and what is seen."""
        gaps = X.T.copy()[:, None] - parameters["means"].T.copy()[..., None]
        gaps *= 1 / parameters["scales"].T[..., None]
        seen = np.ones((1, X.shape[1]))
        if np.isnan(X).any():
            gaps, seen = np.nan_to_num(gaps, copy=False), 1.0 - np.isnan(X)
        return gaps, seen, np.einsum("fkt,fkt->kt", gaps, gaps)

    def log_densities(self, X: Array, parameters: dict[str, Array]) -> Array:
        (_, seen, squares), df = self._gaps(X, parameters), parameters["df"][:, None]
        sizes, n_seen = np.arange(X.shape[1] + 1), seen.sum(axis=1).astype(int)
        # A difference of log gammas would lose its digits at large df.
        steps = np.log(poch((df + sizes) / 2, 0.5) / np.sqrt(np.pi * df))
        heights = steps.cumsum(axis=1) - steps
        logs = np.log1p(squares / df) * ((df + n_seen) / -2)
        logs += heights[:, n_seen] - np.log(parameters["scales"]) @ seen.T
        return logs.T

    def statistics(
        self, X: Array, weights: Array, parameters: dict[str, Array]
    ) -> Array:
        """Sum what is seen, its precision-weighted moments, and the slope in df."""
        (gaps, seen, squares), df = self._gaps(X, parameters), parameters["df"][:, None]
        sizes, n_seen = np.arange(X.shape[1] + 1), seen.sum(axis=1).astype(int)
        precisions = (df + n_seen) / (df + squares)
        slopes = (digamma((df + sizes) / 2) - digamma(df / 2) + 1)[
            :, n_seen
        ] - precisions
        slopes -= np.log1p(squares / df)
        precisions *= weights
        first = np.vecdot(gaps, precisions).T
        second = np.vecdot(np.square(gaps, out=gaps), precisions).T
        # With nothing missing, one row of `seen` stands for every frame.
        counts = [
            (a.sum(1)[:, None] if len(seen) == 1 else a) @ seen
            for a in (weights, precisions)
        ]
        slope = np.vecdot(weights, slopes)[:, None] / 2
        return np.hstack([*counts, first, second, slope])

    def expected_statistics(self, parameters: dict[str, Array]) -> Array:
        ones = np.ones_like(parameters["means"])
        return np.hstack([ones, ones, 0 * ones, ones, 0 * ones[:, :1]])

    def gradients(
        self, averages: Array, parameters: dict[str, Array]
    ) -> dict[str, Array]:
        seen, _, first, second = np.hsplit(averages[:, :-1], 4)
        by_scales = (second - seen) / parameters["scales"]
        return {
            "means": first / parameters["scales"],
            "scales": by_scales,
            "df": averages[:, -1],
        }

    def maximize(
        self, averages: Array, parameters: dict[str, Array], frozen: frozenset[str]
    ) -> dict[str, Array]:
        """Take EM's step in location and scale, and a damped scoring step in 1 / df."""
        seen, precision, first, second = np.hsplit(averages[:, :-1], 4)
        means, scales, df = parameters.values()
        shift = first / np.maximum(precision, 1e-300) * ("means" not in frozen)
        ratios = np.divide(
            second - shift * first, seen, np.ones_like(seen), where=seen > 0
        )
        df = np.clip(df, *_DF_RANGE)
        size, known = seen.sum(axis=1), np.minimum(df, 300)
        # Fisher's information on df, which falls as df ** -4 and then loses its digits.
        information = (polygamma(1, known / 2) - polygamma(1, (known + size) / 2)) / 4
        information -= (
            size
            * (known + size + 4)
            / (2 * known * (known + size) * (known + size + 2))
        )
        change = 0.7 * averages[:, -1] * df**3 / (information * known**4)
        return {
            "means": means + shift * scales,
            "scales": scales * np.sqrt(np.maximum(ratios, 1e-30)),
            "df": np.clip(df / np.clip(1 - change, 0.5, 2), *_DF_RANGE),
        }

    def guess(self, X: Array, weights: Array) -> dict[str, Array]:
        means = np.nan_to_num(np.ma.median(np.ma.masked_invalid(X), axis=0).filled(0))
        scales = 1.5 * np.ma.median(
            abs(np.ma.masked_invalid(X) - means), axis=0
        ).filled(1)
        return {"means": means[None], "scales": scales[None], "df": np.array([8.0])}

    def moments(self, parameters: dict[str, Array]) -> tuple[Array, Array]:
        df = parameters["df"][:, None]
        factors = np.divide(df, df - 2, np.full_like(df, np.inf), where=df > 2)
        return parameters["means"], parameters["scales"] ** 2 * factors

    def cdf(self, X: Array, parameters: dict[str, Array]) -> Array:
        scores = (X[:, None] - parameters["means"]) / parameters["scales"]
        return stdtr(parameters["df"][:, None], scores)

    def sample(
        self, states: Array, parameters: dict[str, Array], rng: np.random.Generator
    ) -> Array:
        means, scales, df = (value[states] for value in parameters.values())
        tails = np.sqrt(df / rng.chisquare(df))[:, None]
        return means + scales * tails * rng.standard_normal(means.shape)
