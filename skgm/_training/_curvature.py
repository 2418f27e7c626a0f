"""The log likelihood over a parameter map, and its curvature."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data import Array, Sequences
from ._constraints import Constraints
from ._em import collect
from ._parameter_map import ParameterMap

# Differences span this share of a standard error.
STEP = 2e-3
# The longest step of a log or a logit.
_LONGEST = 0.02


class Bend(NamedTuple):
    """How the gradient changes along one coordinate.

    `unit` is the standard error that the coordinate would have alone, or infinity.
    `skew` is the share by which the curvature changes over one unit.
    """

    unit: float
    column: Array
    skew: float


class Surface:
    """The log likelihood of `data`, in the coordinates of `parameters`."""

    def __init__(
        self,
        parameters: ParameterMap,
        data: Sequences,
        constraints: Constraints | None = None,
    ) -> None:
        self.parameters, self.data, self.constraints = parameters, data, constraints

    def __call__(self, vector: Array) -> tuple[float, Array]:
        """Return the value and the gradient, or -inf and NaN where there is none."""
        try:
            with np.errstate(all="ignore"):
                value, gradient = self.parameters.gradient(vector, self.data)
            if np.isfinite(value) and np.isfinite(gradient).all():
                return value, gradient
        except ValueError:
            pass
        return -np.inf, np.full(len(vector), np.nan)

    def prior_gradient(self, vector: Array, steps: Array) -> Array:
        """Differentiate what training maximises beside the likelihood."""
        slopes, make = np.zeros(len(vector)), self.parameters.model
        if self.constraints and self.parameters.origin.log_prior(self.constraints):
            for k in np.flatnonzero(np.isfinite(steps) & (steps > 0)):
                move = steps[k] * (np.arange(len(vector)) == k)
                above, below = (
                    make(vector + own).log_prior(self.constraints)
                    for own in (move, -move)
                )
                slopes[k] = (above - below) / (2 * steps[k])
        return slopes

    @np.errstate(all="ignore")
    def bend(self, vector: Array, gradient: Array, k: int) -> Bend:
        """Take differences of the gradient, over a step that suits the data's units."""
        axis, bounded = np.arange(len(vector)) == k, self.parameters.bounded[k]
        step = 1e-4 * (1.0 if bounded else abs(vector[k]) or 1.0)
        for _ in range(10):
            above = self(vector + step * axis)[1] - gradient
            best = STEP * np.sqrt(step / max(abs(above[k]), 1e-300))
            best = min(best, _LONGEST) if bounded else best
            if step / 4 < best < 4 * step:
                below = gradient - self(vector - step * axis)[1]
                column = (above + below) / (-2 * step)
                if not column[k] > 1e-200:
                    break
                unit = column[k] ** -0.5
                return Bend(unit, column, abs(above - below)[k] / step**2 * unit**3)
            step = np.clip(np.nan_to_num(best), step / 1e3, step * 1e3)
        return Bend(np.inf, np.zeros(len(vector)), np.inf)

    def floored(self) -> Array:
        """Mark the bounded coordinates that an M-step leaves exactly where they are."""
        parameters, origin = self.parameters, self.parameters.origin
        if self.constraints is None:
            return np.zeros(len(parameters.vector), bool)
        updated = origin.update(collect(origin, self.data), self.constraints)
        before, after = (parameters.entries(model) for model in (origin, updated))
        return parameters.bounded & (before == after)
