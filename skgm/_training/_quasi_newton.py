"""Quasi-Newton steps on the exact gradient, for likelihoods on which EM crawls."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from .._data import Array
from ._extrapolation import CYCLE
from ._statistics import Statistics
from ._stopping import Stopping

# Coordinates suit the model that they were made at, so they are renewed this often.
_ROUND = 60


class Coordinates(Protocol):
    """Unconstrained coordinates about a model, which lies at zero.

    The nearer the objective's curvature is to 1 in them, the fewer steps it takes.
    """

    size: int

    def model(self, vector: Array) -> Any:
        """Return the model at a point."""

    def gradient(self, vector: Array, model: Any, statistics: Statistics) -> Array:
        """Return the objective's gradient at a point, from its pooled statistics."""


def climb(
    model: Any,
    coordinates: Callable[[Any, Statistics], Coordinates],
    evaluate: Callable[[Any], tuple[float, Statistics]],
    stop: Stopping,
    max_iter: int,
) -> Iterator[tuple[list[float], Any, tuple[float, Statistics], bool]]:
    """Take rounds of steps, each in the `coordinates` of the model that it starts at.

    After each, yields the objective before each step, the model, its evaluation, and
    whether it has converged. Ends early where there is no gradient.
    """
    now, converged = evaluate(model), False
    while max_iter and not converged:
        n_steps, before = min(max_iter, _ROUND), now[0]
        around = coordinates(model, now[1])
        values, best = _run_lbfgs(around, evaluate, n_steps, stop.least_gain)
        if best is None:
            return
        model, now = best
        max_iter -= len(values)
        # A stall in worn coordinates says less than one in fresh ones.
        gain = now[0] - (before if stop.is_exact else [before, *values][-CYCLE:][0])
        converged = gain < stop.negligible and (
            len(values) < n_steps or n_steps > CYCLE
        )
        yield values, model, now, converged


def _run_lbfgs(
    coordinates: Coordinates,
    evaluate: Callable[[Any], tuple[float, Statistics]],
    max_iter: int,
    least_gain: float,
) -> tuple[list[float], Any]:
    """Run L-BFGS until `CYCLE` steps together gain less than `least_gain`.

    Returns the objective before each step, and any best model with its evaluation.
    """
    values: list[float] = []
    best: Any = None

    def loss(vector: Array) -> tuple[float, Array]:
        nonlocal best
        try:
            with np.errstate(all="ignore"):
                model = coordinates.model(vector)
                value, statistics = evaluate(model)
                gradient = coordinates.gradient(vector, model, statistics)
        except ValueError:  # An overflow.
            value, gradient = np.nan, vector
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            # The line search backs away from a finite value, but stops at infinity.
            return 1e3 + vector @ vector, np.zeros_like(vector)
        if best is None:
            values.append(value)
        if best is None or value > best[1][0]:
            best = model, (value, statistics)
        return values[0] - value, -gradient

    def note(intermediate_result: OptimizeResult) -> None:
        values.append(values[0] - intermediate_result.fun)
        if len(values) > CYCLE and values[-1] - values[-1 - CYCLE] < least_gain:
            raise StopIteration

    if coordinates.size:
        options = {"maxiter": max_iter, "maxcor": 30, "ftol": 0, "gtol": 1e-5}
        start = np.zeros(coordinates.size)
        minimize(
            loss, start, jac=True, method="L-BFGS-B", callback=note, options=options
        )
    return values[:-1] or values, best
