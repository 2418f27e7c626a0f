"""Training under `Restrictions`, by quasi-Newton steps on the parameter map."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._data import Array, Sequences
from ._constraints import Constraints
from ._curvature import STEP, Surface
from ._em import Fit, collect
from ._parameter_map import ParameterMap
from ._quasi_newton import climb
from ._restrictions import Restrictions
from ._statistics import Statistics
from ._stopping import Stopping, Tolerance

Build = Callable[[Mapping[str, Any]], Any]


def with_shared(
    model: Any, build: Build, data: Sequences, names: Collection[str]
) -> Any:
    """Give all states the likeliest of their own values and the average."""
    for name in names:
        arrays = model.arrays()
        rows = arrays[name]
        choices = (
            build(arrays | {name: np.broadcast_to(row, rows.shape)})
            for row in (rows.mean(axis=0), *rows[:16])
        )
        model = max(choices, key=lambda own: collect(own, data)["log_likelihood"][0])
    return model


class _Coordinates:
    """Those of a `Surface`, about its own model and in standard errors."""

    def __init__(self, surface: Surface) -> None:
        self.surface, self.parameters = surface, surface.parameters
        origin, bounded = self.parameters.vector, self.parameters.bounded
        self.size, gradient = len(origin), surface(origin)[1]
        bends = (surface.bend(origin, gradient, k) for k in range(self.size))
        units = np.array([bend.unit for bend in bends])
        # Where the likelihood does not curve down, go as far as gains one nat.
        blind = np.minimum(1 / np.maximum(abs(gradient), 1e-300), abs(origin) + 1)
        units = np.where(np.isfinite(units), units, blind)
        units = np.where(bounded, np.minimum(units, 1.0), units)
        self.units = units * ~(surface.floored() & (abs(gradient) * units > 0.01))

    def _point(self, vector: Array) -> Array:
        return self.parameters.vector + self.units * vector

    def model(self, vector: Array) -> Any:
        return self.parameters.model(self._point(vector))

    def gradient(self, vector: Array, model: Any, statistics: Statistics) -> Array:
        point, surface = self._point(vector), self.surface
        if _is_under_floor(model, statistics, surface.constraints):
            raise ValueError("A variance is under its floor.")
        if self.parameters.pools:
            slopes = self.parameters.derivatives(model, statistics)[0]
        else:
            slopes = surface(point)[1]
        return (slopes + surface.prior_gradient(point, STEP * self.units)) * self.units


def _is_under_floor(model: Any, statistics: Statistics, constraints: Any) -> bool:
    lower = replace(constraints, floor=0.998 * constraints.floor)
    collapsed = getattr(model.emission, "collapsed", None)
    return bool(collapsed and collapsed(statistics, lower))


def finish_restricted(
    fit: Fit[Any],
    build: Build,
    data: Sequences,
    constraints: Constraints,
    restrictions: Restrictions,
    max_iter: int,
    tol: Tolerance,
) -> Fit[Any]:
    """Go on from EM, which left the restricted arrays alone, with all that is free."""
    before = fit.model.log_prior(constraints)
    held = constraints
    constraints = replace(held, frozen=held.frozen - restrictions.names)
    # EM left out the priors of those arrays, which were constant.
    shift = fit.model.log_prior(constraints) - before

    def evaluate(model: Any) -> tuple[float, Statistics]:
        statistics = collect(model, data)
        objective = float(statistics["log_likelihood"][0])
        return objective + model.log_prior(constraints), statistics

    def coordinates(model: Any, _: Statistics) -> _Coordinates:
        parameters = ParameterMap(model, build, constraints.frozen, restrictions)
        return _Coordinates(Surface(parameters, data, constraints))

    stop = Stopping(tol, data, 1, fit.model.rough_tol)
    room = max_iter - len(fit.history)
    history = [value + shift for value in fit.history]
    fit = replace(fit, history=history, converged=fit.converged and room > 0)
    for end in climb(fit.model, coordinates, evaluate, stop, room):
        values, model, (_, statistics), converged = end
        # Those steps know nothing of the floors, which an M-step brings back.
        fit = Fit(
            model.update(statistics, held), fit.history + values, converged, statistics
        )
    return fit
