"""Coordinates in which quasi-Newton steps train a linear dynamical system."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import orth

from .._data import Array
from .._training import Constraints, Statistics
from ._dynamics import COEFFICIENTS, Dynamics, inverse_root, square_root
from ._dynamics_identify import basis_slopes, hold_origin

# How far the state's noise may fall from one origin. Much less is lost in rounding.
_LEAST_NOISE = 1e-6
_PAST_FRAMES = 5


class DynamicsCoordinates:
    """The free parameters about `origin`, in standard errors given the states.

    A gradient step of length 1 is then about one of EM. `wrap` makes the model.
    """

    def __init__(
        self,
        origin: Dynamics,
        statistics: Statistics,
        constraints: Constraints,
        wrap: Callable[[Dynamics], Any],
    ) -> None:
        self.origin, self.constraints, self.wrap = origin, constraints, wrap
        spreads = _spreads(origin)
        self.blocks: list[Any] = [
            kind(origin, part, statistics[part][0], spreads[part], constraints)
            for part in COEFFICIENTS
            for kind, names in [
                (_Coefficients, COEFFICIENTS[part]),
                (_Noise, [f"{part}_covariance"]),
            ]
            if statistics[part][0, -1, -1] > 0
            and any(origin.entries(k).any() for k in set(names) - constraints.frozen)
        ]
        self.bounds = np.cumsum([0, *(block.size for block in self.blocks)])
        self.size = int(self.bounds[-1])
        slopes = basis_slopes(origin, constraints)
        normals = np.zeros((len(slopes.get("transition", ())), self.size))
        for block, (start, stop) in zip(self.blocks, pairwise(self.bounds)):
            if isinstance(block, _Coefficients) and block.part in slopes:
                normals[:, start:stop] = block.gradient(normals, slopes[block.part])
        # The directions that steps may not take, as orthonormal columns.
        self.barred = orth(normals.T) if normals.size else normals.T

    def _split(self, vector: Array) -> list[tuple[Any, Array]]:
        return [
            (b, vector[slice(*ends)])
            for b, ends in zip(self.blocks, pairwise(self.bounds))
        ]

    def model(self, vector: Array) -> Any:
        new = {k: v for b, own in self._split(vector) for k, v in b.at(own).items()}
        moved = [replace(self.origin, **new)]
        return self.wrap(*hold_origin([self.origin], moved, self.constraints))

    def gradient(self, vector: Array, model: Any, statistics: Statistics) -> Array:
        slopes = {
            part: model.emission.slopes(part, statistics[part])
            for part in {block.part for block in self.blocks}
        }
        gradient = np.hstack(
            [b.gradient(own, *slopes[b.part]) for b, own in self._split(vector)]
        )[0]
        return gradient - self.barred @ (gradient @ self.barred)


def _spreads(system: Dynamics) -> dict[str, Array]:
    """Return the covariance of each regression's target, given a few past frames."""
    transition, loadings = system.transition_matrix, system.observation_matrix
    state = system.transition_covariance
    for _ in range(_PAST_FRAMES):
        seen = loadings @ state
        output = seen @ loadings.T + system.observation_covariance
        left = state - seen.T @ np.linalg.solve(output, seen)
        state = transition @ left @ transition.T + system.transition_covariance
        state = (state + state.T) / 2
    initial = system.initial_covariance
    return {"observation": output, "transition": state, "initial": initial}


class _Coefficients:
    """One regression's coefficients, whitened by its noise and its regressors."""

    def __init__(
        self,
        origin: Dynamics,
        part: str,
        moments: Array,
        spread: Array,
        constraints: Constraints,
    ) -> None:
        self.origin, self.part = origin, part
        free, noise = origin.free(part, constraints.frozen), origin.noise(part)
        gram = moments[len(noise) :, len(noise) :]
        masks, kinds = np.unique(free, axis=0, return_inverse=True)
        # Rows with the same regressors, and the two matrices that whiten them.
        self.groups = []
        for kind, columns in enumerate(masks):
            if columns.any():
                rows = kinds == kind
                left = square_root(spread[rows][:, rows])
                right = inverse_root(gram[columns][:, columns])
                self.groups.append((np.ix_(rows, columns), left, right))
        self.size = int(free.sum())

    def at(self, vector: Array) -> dict[str, Array]:
        moved = self.origin.coefficients(self.part).copy()
        for cells, left, right in self.groups:
            size = len(left) * len(right)
            own, vector = vector[:size], vector[size:]
            moved[cells] += left @ own.reshape(len(left), -1) @ right.T
        return self.origin.named(self.part, moved)

    def gradient(self, vector: Array, by_coefficients: Array, *_: Array) -> Array:
        whitened = (
            a.T @ by_coefficients[:, cells[0], cells[1]] @ b
            for cells, a, b in self.groups
        )
        return np.hstack([own.reshape(len(own), -1) for own in whitened])


class _Noise:
    """A covariance as its floor plus F F'. F is linear in the coordinates.

    So a variance whose optimum is the floor has a plain peak there, not a long slope.
    """

    def __init__(
        self,
        origin: Dynamics,
        part: str,
        moments: Array,
        spread: Array,
        constraints: Constraints,
    ) -> None:
        self.part, self.name, noise = part, f"{part}_covariance", origin.noise(part)
        marks = origin.entries(self.name)
        self.cells = marks | marks.T
        self.size, unit = int(self.cells.sum()), np.sqrt(0.5 / moments[-1, -1])
        least = _LEAST_NOISE * noise
        self.floor = np.diag(constraints.floor) if part == "observation" else least

        def root(matrix: Array) -> Array:
            if self.name in origin.diagonal:
                return np.diag(np.sqrt(np.maximum(matrix.diagonal(), 0)))
            live, result = np.ix_(*[origin.noisy(part)] * 2), np.zeros_like(matrix)
            result[live] = square_root(matrix[live])
            return result

        self.root, self.left = root(noise - self.floor), unit * root(spread)

    def _factor(self, vector: Array) -> Array:
        step = np.zeros_like(self.root)
        step[self.cells] = vector
        return self.root + self.left @ step

    def at(self, vector: Array) -> dict[str, Array]:
        factor = self._factor(vector)
        return {self.name: self.floor + factor @ factor.T}

    def gradient(self, vector: Array, _: Array, by_noise: Array) -> Array:
        return (2 * self.left.T @ by_noise @ self._factor(vector))[:, self.cells]
