"""How many factors a table holds."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import chi2
from sklearn.utils import Bunch, check_array

from .._data import (
    Array,
    Sequences,
    check_choice,
    check_integer,
    check_real,
    make_rng,
    numeric_table,
)
from .._training import summarize, threads
from ._ppca import ProbabilisticPCA


def likelihood_ratio_test(
    data: Sequences, log_likelihood: float, n_parameters: int, rank: int
) -> Bunch:
    """Compare a fit of `rank` factors with the best of all Gaussians."""
    size = data.n_features
    if (df := size * (size + 3) // 2 - n_parameters) < 1:
        raise ValueError(
            f"{rank} factors of {size} features leave no degrees of freedom to test."
        )
    data = data.take((data.weights > 0) & ~np.isnan(data.frames).all(axis=1))
    count, summary = data.total_weight, summarize(data)
    rows = (data.frames - summary.mean) / summary.std
    best = ProbabilisticPCA(ddof=0, tol=1e-9, variance_floor=1e-12)
    if min(len(data), count) <= size or (
        best.fit(rows, sample_weight=data.weights).explained_variance_[-1] < 1e-9
    ):
        raise ValueError(
            "The test needs a covariance of full rank: more rows than features, and no "
            "feature that is constant or that others determine."
        )
    jacobians = ~np.isnan(rows) @ np.log(summary.std)
    gap = (best.score_samples(rows) - jacobians) @ data.weights - log_likelihood
    corrected = count - 1 - (2 * size + 5) / 6 - 2 * rank / 3
    statistic = float(max(2 * gap * corrected / count, 0))
    return Bunch(statistic=statistic, df=df, pvalue=float(chi2.sf(statistic, df)))


@threads()
def parallel_analysis(
    X: ArrayLike,
    *,
    method: str = "components",
    quantile: float = 0.95,
    n_draws: int = 100,
    random_state: Any = None,
) -> Bunch:
    """Count the factors that are stronger than any that chance would give.

    This is Horn's method. It compares the eigenvalues of the correlation matrix with
    those of tables in which each column has been shuffled on its own.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        NaN marks a missing entry. Each correlation uses the rows that have both
        features, and the gaps stay in place through the shuffles.
    method : {"components", "factors"}, default="components"
        "factors" puts each feature's squared multiple correlation on the diagonal. It
        finds weaker factors, and is more apt to find too many.
    quantile : float, default=0.95
        The share of the shuffles that an eigenvalue must exceed.
    n_draws : int, default=100
        The number of shuffles.
    random_state : int, RandomState, Generator or None, default=None

    Returns
    -------
    Bunch
        `eigenvalues` and `thresholds`, both of shape (n_features,) and largest first,
        and `n_factors`, the number of leading eigenvalues that exceed theirs. Features
        that never vary are left out.

    See Also
    --------
    FactorAnalysis.chi2_test : Test whether a number of factors suffices.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.decomposition import parallel_analysis
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 2)).repeat(4, axis=1) + rng.normal(size=(300, 8))
    >>> parallel_analysis(X, random_state=0).n_factors
    2
    """
    check_choice(method, "method", ("components", "factors"))
    quantile = check_real(quantile, "quantile", maximum=1)
    n_draws, rng = check_integer(n_draws, "n_draws"), make_rng(random_state)
    table = check_array(
        numeric_table(X), dtype=np.float64, ensure_all_finite="allow-nan"
    )
    summary = summarize(Sequences.from_rows(table, bool(np.isnan(table).any())))
    columns = ((table - summary.mean) / summary.std).T[summary.varies]
    if len(columns) < 2:
        raise ValueError("X must have at least 2 features that vary.")
    if method == "factors" and len(table) <= len(columns):
        raise ValueError('method="factors" needs more rows than features.')
    seen, columns = ~np.isnan(columns), np.nan_to_num(columns)
    observed = _eigenvalues(columns, seen, method)
    draws = []
    for _ in range(n_draws):
        for column, own in zip(columns, seen):
            column[own] = rng.permutation(column[own])
        draws.append(_eigenvalues(columns, seen, method))
    thresholds = np.quantile(draws, quantile, axis=0)
    n_factors = int(np.cumprod(observed > thresholds + 1e-9).sum())
    return Bunch(n_factors=n_factors, eigenvalues=observed, thresholds=thresholds)


def _eigenvalues(columns: Array, seen: Array, method: str) -> Array:
    """Of standardised columns, which are 0 where they are not seen."""
    if seen.all():
        if len(columns) > columns.shape[1]:
            values = np.linalg.svd(columns, compute_uv=False) ** 2 / columns.shape[1]
            return np.pad(values, (0, len(columns) - len(values)))
        matrix = columns @ columns.T / columns.shape[1]
    else:
        both = seen.astype(np.float64)
        counts, sums = np.maximum(both @ both.T, 1), columns @ both.T
        spreads = np.maximum(columns**2 @ both.T - sums**2 / counts, 1e-9)
        matrix = columns @ columns.T - sums * sums.T / counts
        matrix /= np.sqrt(spreads * spreads.T)
    if method == "factors":
        precision = np.linalg.inv(matrix + 1e-9 * np.eye(len(matrix)))
        matrix -= np.diag(np.clip(1 / precision.diagonal(), 0, 1))
    return np.linalg.eigvalsh(matrix)[::-1]
