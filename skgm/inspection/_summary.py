"""Estimates with their standard errors and intervals."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from .._base import Engine
from .._data import Array, check_choice, check_level
from .._training import STEP, ParameterMap, Surface, threads, warn_user
from ._bootstrap import draw_like, matched_model, plain_frames, refit, run_draws
from ._fitted import density
from ._information import Information, NotAtOptimum
from ._quantities import Quantities
from ._tables import Tabular

# Each takes three passes over the data, or more if it is poorly identified.
_MAX_PARAMETERS = 2000
_METHODS = {
    "information": "the observed information",
    "sandwich": "the sandwich, clustered by sample",
    "bootstrap": "a parametric bootstrap",
}


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Tabular):
    """The result of `summarize`. It prints as a table.

    Attributes
    ----------
    names : ndarray of str, of shape (n_rows,)
        A fitted attribute and its index, such as "transmat[0, 1]". Then, for a chain,
        come "stationary_distribution", "expected_durations" and any "transmat_at".
    columns : ndarray of str, of shape (n_rows,)
        The named columns of X that each row concerns.
    estimates, standard_errors, lower, upper : ndarray of shape (n_rows,)
        The last three are NaN in a row that has a note.
    notes : ndarray of str, of shape (n_rows,)
        "boundary", "not identified" or "".
    covariance : ndarray of shape (n_rows, n_rows)
        Of the estimates.
    log_likelihood, aic, bic : float
    n_parameters : int
    level : float
    method : str

    See Also
    --------
    summarize : Makes one.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.inspection import summarize
    >>> from skgm.sequence import PoissonHMM
    >>> X = [np.array([2, 6, 3, 5])]
    >>> summarize(PoissonHMM(1).fit(X), X).to_frame()["standard_error"].round(2)
    name
    lambdas[0, 0]    1.0
    Name: standard_error, dtype: float64
    """

    names: Array
    columns: Array
    estimates: Array
    standard_errors: Array
    lower: Array
    upper: Array
    notes: Array
    covariance: Array
    log_likelihood: float
    n_parameters: int
    aic: float
    bic: float
    level: float
    method: str

    def _columns(self) -> dict[str, Any]:
        return {
            "name": self.names,
            "column": self.columns,
            "estimate": self.estimates,
            "standard_error": self.standard_errors,
            "lower": self.lower,
            "upper": self.upper,
            "note": self.notes,
        }

    def _caption(self) -> str:
        return (
            f"log likelihood {self.log_likelihood:.2f}, "
            f"{self.n_parameters} parameters, AIC {self.aic:.2f}, BIC {self.bic:.2f}\n"
            f"{100 * self.level:g}% intervals from {_METHODS[self.method]}"
        )


@threads()
def summarize(
    model: Any,
    X: Any,
    level: float = 0.95,
    method: str = "information",
    *,
    inputs: Any = None,
    states: Any = None,
    n_draws: int = 200,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Summary:
    """Table a fitted model's estimates, with standard errors and intervals.

    Intervals are formed on the log or logit scale of a bounded quantity. The logits
    of a softmax are given against staying, or else against the first outcome.

    Parameters
    ----------
    model : fitted HMM, Gaussian mixture, factor analysis or dynamical system
        Or a search or Pipeline that ends in one. It can have 2,000 free parameters.
    X : the data that `model` was fitted to, with no sample weights
    level : float, default=0.95
        The intervals' coverage.
    method : {"information", "sandwich", "bootstrap"}, default="information"
        "information" inverts the observed information. "sandwich" holds even if the
        model is wrong within each sequence; it needs dozens of them, and takes a t
        quantile. "bootstrap" refits data drawn from the model, with the lengths,
        inputs and gaps of X, and gives percentile intervals.
    inputs : DataFrame, or dict from columns to array-likes, default=None
        Rows of covariates. "transmat_at[k, i, j]" is then the probability of moving
        from i to j at row k. Inputs left out stay at their means. In continuous time,
        the time column gives the length of the interval.
    states : n_samples integer arrays, default=None
        Any known states that `fit` was given. The criteria do not use them.
    n_draws : int, default=200
    random_state : int, RandomState, Generator or None, default=None
    n_jobs : int, default=None
    verbose : int, default=0
        The bootstrap's size, seed, number of fits at once, and progress bar.

    Returns
    -------
    Summary

    Raises
    ------
    ValueError
        If the model is over half a standard error from an optimum for X.

    See Also
    --------
    pseudo_residuals : Whether the model fits at all.
    compare_models : The criteria of several models.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.inspection import summarize
    >>> from skgm.sequence import PoissonHMM
    >>> X = [np.random.default_rng(0).poisson(np.repeat([1, 9] * 5, 20))]
    >>> found = summarize(PoissonHMM(2, random_state=0).fit(X), X)
    >>> found.names[:2].tolist(), found.standard_errors[:2].round(1).tolist()
    (['lambdas[0, 0]', 'lambdas[1, 0]'], [0.1, 0.3])
    """
    check_choice(method, "method", _METHODS)
    level = check_level(level)
    model, X = density(model, X, "summarize")
    surface = _surface(model, X, states, method)
    parameters, data = surface.parameters, surface.data
    quantities = Quantities(model, parameters, inputs)
    try:
        information = Information(surface)
    except NotAtOptimum as error:
        raise ValueError(
            f"This {type(model).__name__} is not at an optimum for X, above all in "
            f"{parameters.names[error.args[0]]}, so it has no standard errors. Pass "
            "the data that it was fitted to. If these are they, go on training: "
            "model.set_params(warm_start=True, tol=1e-9).fit(X)."
        ) from None
    estimates = quantities(parameters.origin)
    slopes, notes = _derivatives(quantities, parameters, information)
    quantile = ndtri((1 + level) / 2)
    if method == "sandwich":
        scores = parameters.scores(information.point, data)[1] @ information.axes
        meat = np.atleast_2d(np.cov(scores, rowvar=False)) * len(data)
        covariance = slopes @ meat @ slopes.T
        quantile = stdtrit(len(data) - 1, (1 + level) / 2)
    else:
        covariance = slopes @ slopes.T
    with np.errstate(all="ignore"):
        if method == "bootstrap":
            options = n_draws, random_state, n_jobs, verbose
            draws = _bootstrap(model, X, quantities, estimates, *options)
            covariance = np.atleast_2d(np.cov(draws, rowvar=False))
            ends = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
        else:
            errors = np.sqrt(covariance.diagonal())
            ends = _intervals(quantities, estimates, quantile * errors)
    marked, kept = notes != "", notes != "constant"
    covariance[marked] = covariance[:, marked] = ends[:, marked] = np.nan
    total, aic = float(model.score_samples(X).sum()), model.aic(X)
    return Summary(
        np.array(quantities.names, object)[kept],
        np.array(quantities.columns, object)[kept],
        estimates[kept],
        np.sqrt(covariance.diagonal())[kept],
        lower=ends[0, kept],
        upper=ends[1, kept],
        notes=notes[kept],
        covariance=covariance[np.ix_(kept, kept)],
        log_likelihood=total,
        n_parameters=round(aic / 2 + total),
        aic=aic,
        bic=model.bic(X),
        level=level,
        method=method,
    )


def _surface(model: Any, X: Any, states: Any, method: str) -> Surface:
    data, parameters = Engine(model).pack(X), Engine(model).parameter_map()
    if getattr(parameters.origin, "is_approximate", False):
        raise ValueError(
            f"This {type(model).__name__} has only an approximate likelihood, whose "
            "curvature gives no standard errors."
        )
    if states is not None:
        if method == "bootstrap" or not Engine(model).takes_states:
            raise ValueError("states needs a hidden chain, and no bootstrap.")
        data = replace(data, states=Engine(model).known_states(states, data))
    if not 0 < len(parameters.vector) <= _MAX_PARAMETERS:
        raise ValueError(
            f"summarize takes from 1 to {_MAX_PARAMETERS} free parameters, not "
            f"{len(parameters.vector)}."
        )
    if method == "sandwich" and len(data) < 2:
        raise ValueError("method='sandwich' compares sequences, so it needs several.")
    if not Engine(model).has_constraints:
        return Surface(parameters, data)
    # The data may make a fit hold more than its settings do.
    constraints, own = Engine(model).constraints(data), parameters.restrictions
    if (frozen := constraints.frozen - own.names) != parameters.frozen:
        parameters = ParameterMap(parameters.origin, parameters.build, frozen, own)
    return Surface(parameters, data, replace(constraints, frozen=frozen))


def _unbounded(quantities: Quantities, values: Array) -> Array:
    """Take the log or the logit of each quantity that has bounds."""
    low, high = quantities.low, quantities.high
    with np.errstate(all="ignore"):
        kinds = [np.isinf(low), np.isinf(high)]
        logits = logit(np.clip((values - low) / (high - low), 0, 1))
        return np.select(kinds, [values, np.log(values - low)], logits)


def _stretch(quantities: Quantities, values: Array) -> Array:
    """Differentiate `_unbounded`."""
    low, high = quantities.low, quantities.high
    return np.where(np.isinf(low), 1.0, 1 / (values - low) + 1 / (high - values))


def _intervals(quantities: Quantities, estimates: Array, widths: Array) -> Array:
    low, high = quantities.low, quantities.high
    ends = _unbounded(quantities, estimates) + np.outer(
        [-1, 1], widths * _stretch(quantities, estimates)
    )
    kinds = [np.isinf(low), np.isinf(high)]
    return np.select(
        kinds, [ends, low + np.exp(ends)], low + (high - low) * expit(ends)
    )


@np.errstate(all="ignore")
def _derivatives(
    quantities: Quantities, parameters: ParameterMap, information: Information
) -> tuple[Array, Array]:
    """Return each quantity's slope along each of the axes, and its note."""

    def at(move: Any) -> Array:
        return quantities(parameters.model(information.point + move))

    def slopes(directions: Array) -> Array:
        # A weak direction's standard error may be too long for a difference.
        logs = abs(directions[parameters.bounded]).max(axis=0, initial=1.0)
        steps = zip(STEP / logs, directions.T)
        columns = [(at(h * own) - at(-h * own)) / (2 * h) for h, own in steps]
        return np.reshape(columns, (-1, len(centre))).T

    def follows(move: Array) -> Array:
        """Mark what a move changes by over a standard error."""
        if not move.any():
            return np.zeros(len(centre), bool)
        try:
            moved = at(move)
        except ValueError:  # The move passed a limit of the model's own.
            moved = at(-move)
        change = abs(_unbounded(quantities, moved) - _unbounded(quantities, centre))
        noise = np.minimum(errors * _stretch(quantities, centre), 2.0 / bounded)
        return (moved != centre) & ~(change <= noise + 1e-9 * bounded)

    centre, bounded = at(0.0), np.isfinite(quantities.low)
    found = slopes(information.axes)
    errors = np.linalg.norm(found, axis=1)
    loose = np.linalg.norm(slopes(information.null), axis=1) > 1e-2 * errors
    still = ~(errors > 1e-10 * abs(centre))
    notes = np.full(len(centre), "", object)
    notes[still] = np.where(quantities.is_derived[still], "constant", "boundary")
    notes[(loose & ~still) | follows(information.idle)] = "not identified"
    notes[loose & still & (notes != "constant")] = "not identified"
    notes[follows(information.to_bounds) & (notes != "not identified")] = "boundary"
    return np.nan_to_num(found), notes


def _bootstrap(
    model: Any, X: Any, quantities: Quantities, estimates: Array, *options: Any
) -> Array:
    plain = plain_frames(model, X)

    def draw(rng: np.random.Generator) -> Array:
        twin, data = refit(model, draw_like(model, plain, rng), warm_start=True)
        converged = getattr(twin, "converged_", True)
        return np.append(quantities(matched_model(model, twin, data)), converged)

    found = run_draws(draw, *options)
    if n_short := int((found[:, -1] == 0).sum()):
        warn_user(f"{n_short} bootstrap fits did not converge; raise max_iter.")
    draws, period = found[:, :-1], quantities.period
    turns = np.round((draws - estimates) / np.where(period > 0, period, np.inf))
    return draws - period * np.nan_to_num(turns)
