"""How many states, and which structure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Bunch

from .._data import Array, check_n_jobs
from .._training import run_jobs
from ._bootstrap import draw_like, log_likelihood, plain_frames, refit, run_draws
from ._fitted import density, modelled_columns
from ._tables import Tabular


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabular):
    """The result of `compare_models`. It prints as a table.

    Attributes
    ----------
    names : ndarray of str, of shape (n_models,)
    models : list of fitted estimators
    log_likelihood, n_parameters, aic, bic, converged : ndarray of shape (n_models,)

    See Also
    --------
    compare_models : Makes one.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.inspection import compare_models
    >>> from skgm.sequence import PoissonHMM
    >>> compare_models({"plain": PoissonHMM(1)}, [np.array([2, 6, 3, 5])]).n_parameters
    array([1])
    """

    names: Array
    models: list[Any]
    log_likelihood: Array
    n_parameters: Array
    aic: Array
    bic: Array
    converged: Array

    _digits = ".2f"

    @property
    def best(self) -> Any:
        """The fitted model with the lowest BIC."""
        return self.models[self.bic.argmin()]

    def _columns(self) -> dict[str, Any]:
        fields = "log_likelihood", "n_parameters", "aic", "bic", "converged"
        return {"model": self.names} | {name: getattr(self, name) for name in fields}

    def _caption(self) -> str:
        aic, bic = (self.names[own.argmin()] for own in (self.aic, self.bic))
        return f"lowest AIC: {aic}\nlowest BIC: {bic}"


def compare_models(
    models: Any, X: Any, param_grid: Any = None, *, n_jobs: int | None = None
) -> Comparison:
    """Fit several models to the same data, and table their criteria.

    Parameters
    ----------
    models : estimator, or dict from names to estimators
        Each has `aic` and `bic`, and is cloned. All must model the same columns.
    X : the data, as the models take them
    param_grid : dict or list of dicts, default=None
        Settings to try on each model, as in `GridSearchCV`.
    n_jobs : int, default=None
        How many fits run at once.

    Returns
    -------
    Comparison

    See Also
    --------
    likelihood_ratio_test : Whether the larger of two models is needed.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.inspection import compare_models
    >>> from skgm.sequence import PoissonHMM
    >>> X = [np.random.default_rng(0).poisson(np.repeat([1, 9] * 5, 20))]
    >>> sizes = {"n_states": [1, 2, 3]}
    >>> compare_models(PoissonHMM(random_state=0), X, sizes).best.n_states
    2
    """
    check_n_jobs(n_jobs)
    named = models if isinstance(models, Mapping) else {"": models}
    names, candidates = [], []
    for name, model in named.items():
        if not (hasattr(model, "aic") and hasattr(model, "bic")):
            raise TypeError(f"Each model must have aic and bic, unlike {model!r}.")
        for settings in ParameterGrid({} if param_grid is None else param_grid):
            words = [str(name), *(f"{k}={v!r}" for k, v in settings.items())]
            names.append(", ".join(filter(None, words)) or type(model).__name__)
            candidates.append(clone(model).set_params(**clone(settings, safe=False)))
    if not candidates:
        raise ValueError("There are no models to compare.")

    def fit(model: Any) -> tuple[Any, ...]:
        total = model.fit(X).score_samples(X).sum()
        return model, total, model.aic(X), model.bic(X)

    fitted, *columns = zip(*run_jobs(fit, candidates, n_jobs))
    totals, aic, bic = np.array(columns)
    sizes = np.rint(aic / 2 + totals).astype(int)
    converged = np.array([getattr(model, "converged_", True) for model in fitted])
    return Comparison(
        np.array(names, object), list(fitted), totals, sizes, aic, bic, converged
    )


def likelihood_ratio_test(
    null: Any,
    alternative: Any,
    X: Any,
    *,
    n_draws: int = 99,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Bunch:
    """Test a model against a larger one, by a parametric bootstrap.

    The usual chi-squared distribution does not hold for a number of states. So both
    models are fitted afresh to X, and then to data drawn from the fitted `null`.

    Parameters
    ----------
    null, alternative : estimators
        Of the same columns; the alternative may have more inputs. They are cloned.
    X : the data, as the models take them
    n_draws : int, default=99
        The smallest p-value is 1 / (n_draws + 1).
    random_state : int, RandomState, Generator or None, default=None
    n_jobs : int, default=None
        How many draws are fitted at once.
    verbose : int, default=0
        Whether to show a progress bar.

    Returns
    -------
    Bunch
        `statistic` is twice the gain in log likelihood, `null_distribution` holds that
        of each draw, and `pvalue` is the share of them all that are no smaller.

    See Also
    --------
    compare_models : AIC and BIC, which take one fit of each.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.inspection import likelihood_ratio_test
    >>> from skgm.sequence import PoissonHMM
    >>> X = [np.random.default_rng(0).poisson(np.repeat([1, 9] * 2, 10))]
    >>> likelihood_ratio_test(PoissonHMM(1), PoissonHMM(2), X, n_draws=4).pvalue
    0.2
    """
    pair = [
        density(clone(model).fit(X), X, "likelihood_ratio_test")
        for model in (null, alternative)
    ]
    (small, large), plains = [m for m, _ in pair], [plain_frames(*own) for own in pair]
    if not np.array_equal(modelled_columns(small), modelled_columns(large)):
        raise ValueError("null and alternative must model the same columns of X.")
    # Ignored columns are packed as gaps, and the alternative may read some of them.
    extra, new = np.isnan(plains[0].frames).all(axis=0), plains[1].frames

    def draw(rng: np.random.Generator) -> float:
        drawn = draw_like(small, plains[0], rng)
        rows = np.repeat(plains[0].offsets[:-1], drawn.lengths) + drawn.times
        wide = replace(drawn, values=np.where(extra, new[rows], drawn.frames))
        options = {"warm_start": False, "random_state": int(rng.integers(2**31))}
        first = log_likelihood(*refit(small, drawn, **options))
        return 2 * (log_likelihood(*refit(large, wide, **options)) - first)

    first, second = (model.score_samples(own).sum() for model, own in pair)
    statistic = float(2 * (second - first))
    draws = run_draws(draw, n_draws, random_state, n_jobs, verbose)
    pvalue = (1 + int((draws >= statistic).sum())) / (1 + len(draws))
    return Bunch(statistic=statistic, pvalue=pvalue, null_distribution=draws)
