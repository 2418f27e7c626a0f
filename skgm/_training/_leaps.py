"""Extrapolation of slow EM."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._data import Array
from ._constraints import Constraints
from ._statistics import Statistics

# The EM steps from one jump to the next.
ROUND = 4
_LONGEST = 64.0


class Leaps:
    """Follows EM, and after each round of steps tries to jump ahead along its path.

    The model's `chart(models, statistics, rules)` returns the models' coordinates, one
    row each and free of units, and a function that makes the model of a weighted sum of
    those rows.
    """

    def __init__(
        self, constraints: Constraints, collect: Callable[[Any], Statistics]
    ) -> None:
        self.constraints, self.collect = constraints, collect
        self.trail: list[Any] = []

    def follow(
        self, model: Any, statistics: Statistics, least: float
    ) -> tuple[Any, Statistics | None]:
        """Return a jump's model and statistics if it beats `least`, or else `model`."""
        self.trail.append(model)
        if len(self.trail) < ROUND:
            return model, None
        points, combine = model.chart(self.trail, statistics, self.constraints)
        self.trail = []
        for jumped in map(combine, _proposals(points)):
            try:
                trial = self.collect(jumped)
            except ValueError:  # The jump overflowed.
                continue
            if trial["log_likelihood"][0] + jumped.log_prior(self.constraints) > least:
                return jumped, trial
        return model, None


def _proposals(points: Array) -> Iterator[Array]:
    """Yield weights of the points, the boldest first."""
    steps, pick = np.diff(points, axis=0), np.eye(len(points))
    bends = np.diff(steps, axis=0)
    # Reduced-rank extrapolation finds the fixed point of a linear iteration.
    shares = np.linalg.lstsq(bends.T, steps[-1], 1e-6)[0]
    move = -shares @ np.diff(pick[1:], axis=0)
    # One that lies behind is a saddle.
    if move @ points @ steps[-1] > 0:
        yield pick[-1] + move
    # SQUAREM (Varadhan and Roland, 2008) also serves where the path curves.
    step, bend = np.linalg.norm(steps[-2]), np.linalg.norm(bends[-1])
    length = step / max(bend, step / _LONGEST) if step else 0.0
    while length > 1.5:
        rest = 1 - length
        yield [rest**2, 2 * rest * length, length**2] @ pick[-3:]
        length /= 3
