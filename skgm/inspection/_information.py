"""The observed information at a fit, and the directions in which it says nothing."""

from __future__ import annotations

import numpy as np

from .._data import Array
from .._training import STEP, Surface

# A fit may lie this many nats under its optimum: half a standard error away.
_LARGEST_GAIN = 0.125
# A change of the log likelihood that counts as none.
_NO_LOSS = 2e-3
# Eigenvalues of the scaled information. An inexact optimum can turn 0 into a weak one.
_WEAK, _NULL = 0.02, 1e-7


class NotAtOptimum(Exception):
    """Holds the coordinate that is furthest from its optimum."""


class Information:
    """Sorts a surface's coordinates, and inverts the curvature of the regular ones.

    Attributes
    ----------
    point : ndarray of shape (size,)
        Where the curvature was taken: the fit, or the optimum right beside it.
    axes : ndarray of shape (size, n_identified)
        Independent directions, each one standard error long.
    null : ndarray of shape (size, n_null)
        Directions of no curvature, as long as a well identified one would be.
    to_bounds, idle : ndarray of shape (size,)
        Moves of the coordinates that are at a bound, and of those with no effect.
    """

    def __init__(self, surface: Surface) -> None:
        self.surface, self.point = surface, surface.parameters.vector.copy()
        self.value, gradient = surface(self.point)
        if not np.isfinite(self.value):
            raise ValueError("X has no finite log likelihood under this model.")
        size = len(self.point)
        bends = [surface.bend(self.point, gradient, k) for k in range(size)]
        units = np.array([bend.unit for bend in bends])
        self.to_bounds, self.idle = np.zeros((2, size))
        self._tilt = surface.prior_gradient(self.point, STEP * np.minimum(units, 1e3))
        pulls = (gradient + self._tilt) * np.where(np.isfinite(units), units, 0.0)
        if (abs(pulls) > 0.05).any():
            self.to_bounds -= 5 * (surface.floored() & (pulls < -0.05))
        for k in np.flatnonzero([bend.skew > 0.5 for bend in bends]):
            self._probe(int(k), units[k])
        regular = np.flatnonzero((self.to_bounds == 0) & (self.idle == 0))
        if not np.isfinite(units[regular]).all():
            raise NotAtOptimum(regular[units[regular].argmax()])
        self._basis = np.eye(size)[:, regular] * units[regular]
        columns = np.reshape([bends[k].column for k in regular], (-1, size or 1))
        curvature = (columns * units[regular, None])[:, :size] @ self._basis
        self._invert(curvature, pulls[regular], regular)

    def _loses(self, move: Array) -> bool:
        return self.surface(self.point + move)[0] < self.value - _NO_LOSS

    def _probe(self, k: int, unit: float) -> None:
        """See whether a coordinate can run off to infinity at no loss."""
        axis, far = np.arange(len(self.point)) == k, abs(self.point[k]) + 10
        step = 3 * unit if np.isfinite(unit) else far
        step = 5.0 if self.surface.parameters.bounded[k] else step
        free = [move for move in (-step, step) if not self._loses(move * axis)]
        # Deep in a bound, only a long way back shows which side it is on.
        distant = (m for m in free if not self._loses(np.sign(m) * far * axis))
        if len(free) == 2 and len(ends := list(distant)) == 2:
            self.idle[k] = step
        elif free:
            self.to_bounds[k] = (ends or free)[0] if len(free) == 2 else free[0]

    def _invert(self, curvature: Array, pulls: Array, regular: Array) -> None:
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        along = pulls @ vectors
        gain, least = along**2 @ (0.5 / np.maximum(abs(values), 1e-3)), _NULL
        if gain < _LARGEST_GAIN and values.min(initial=1) < _WEAK:
            for _ in range(2):
                self._polish(self._basis @ vectors, values)
                curvature = self._curvature(self._basis)
                values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
            moved = self.point - self.surface.parameters.vector
            before, self.value = self.value, self.surface(self.point)[0]
            gain = self.value - before + self._tilt @ moved
            least = max(least, 3 * abs(curvature - curvature.T).max())
        if not gain < _LARGEST_GAIN:
            raise NotAtOptimum(regular[abs(pulls).argmax()])
        if values.min(initial=1) < -max(least, 1e-3):
            raise NotAtOptimum(regular[abs(vectors[:, 0]).argmax()])
        directions, known = self._basis @ vectors, values > least
        for k in np.flatnonzero(known & (values < _WEAK)):
            move = 3 * directions[:, k] / np.sqrt(values[k])
            known[k] = self._loses(move) and self._loses(-move)
        self.axes = directions[:, known] / np.sqrt(values[known])
        self.null = directions[:, ~known]

    def _polish(self, directions: Array, values: Array) -> None:
        """Take Newton steps, since only at the very optimum is a ridge exactly flat."""
        point, least = self.point, np.inf
        for _ in range(20):
            along = (self.surface(point)[1] + self._tilt) @ directions
            steps = along / np.maximum(abs(values), 1e-3)
            if not (remaining := along @ steps) < least:
                return
            self.point, least, point = point, remaining, point + directions @ steps

    def _curvature(self, basis: Array) -> Array:
        surface, point = self.surface, self.point
        changes = [
            surface(point - m)[1] - surface(point + m)[1] for m in STEP * basis.T
        ]
        return np.array(changes) @ basis / (2 * STEP)
