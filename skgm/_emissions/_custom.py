"""The engine's view of an emission that a user wrote."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data import Array, Sequences, check_parameter
from .._training import Constraints, Parameter, Statistics, segment_sums
from ._emission import Emission
from ._rates import segment_products


class Custom(Emission):
    """`recipe` is a `skgm.sequence.BaseEmission`. It never sees a missing frame."""

    closed_form = True

    def __init__(self, recipe: Any, parameters: dict[str, Array]) -> None:
        self.recipe, self.values = recipe, parameters
        self.n_states = len(next(iter(parameters.values())))

    @classmethod
    def from_averages(cls, recipe: Any, averages: Array) -> Custom:
        """Run the user's M-step, and check what it returns."""
        found, source = recipe.update(averages), f"{type(recipe).__name__}.update"
        if not isinstance(found, dict) or set(found) != set(recipe.parameter_names):
            raise ValueError(
                f"{source} must return a dict of {list(recipe.parameter_names)}."
            )
        parameters = {
            name: check_by_state(value, f"{name} from {source}", len(averages))
            for name, value in found.items()
        }
        return cls(recipe, parameters)

    @classmethod
    def flat(cls, recipe: Any, frames: Array, weights: Array, n_states: int) -> Custom:
        """Fit every state to all the frames."""
        seen = ~np.isnan(frames).any(axis=1)
        if not seen.any():
            raise ValueError(f"{type(recipe).__name__} has only missing frames to fit.")
        averages = np.average(_terms(recipe, frames[seen]), 0, weights[seen])
        return cls.from_averages(recipe, np.tile(averages, (n_states, 1)))

    @property
    def width(self) -> int:
        return self.n_states + sum(a[0].size for a in self.values.values())

    def arrays(self) -> dict[str, Array]:
        return dict(self.values)

    def score(self, block: Sequences) -> tuple[Array, Any]:
        table = np.zeros((self.n_states, block.n_frames))
        seen = ~np.isnan(block.frames[:, 0])
        if not seen.any():
            return table, None
        logs = np.asarray(self.recipe.log_densities(block.frames[seen], self.values))
        source = f"{type(self.recipe).__name__}.log_densities"
        if logs.shape != (shape := (int(seen.sum()), self.n_states)):
            raise ValueError(
                f"{source} must return (n_frames, n_states), {shape}, not {logs.shape}."
            )
        if not (logs < np.inf).all():
            raise ValueError(f"{source} returned NaN or +inf.")
        table[:, seen] = logs.T
        return table, None

    def statistics(
        self, block: Sequences, posteriors: Array, memo: Any, pooled: bool
    ) -> Statistics:
        segments, seen = block.segments(pooled), ~np.isnan(block.frames[:, 0])
        found = _terms(self.recipe, block.frames[seen])
        terms = np.zeros((block.n_frames, found.shape[1]))
        terms[seen] = found
        return {
            "counts": segment_sums(posteriors, segments),
            "seen": segment_sums(posteriors * seen, segments),
            "sums": segment_products(posteriors, terms, segments),
        }

    def own_statistics(self, statistics: Statistics) -> Statistics:
        counts = statistics["counts"]
        averages = self._optional("expected_statistics", "partial_fit")(self.values)
        sums = counts[..., None] * averages
        return {"counts": counts.copy(), "seen": counts.copy(), "sums": sums}

    def update(self, statistics: Statistics, constraints: Constraints) -> Custom:
        seen, sums = statistics["seen"][0], statistics["sums"][0]
        used = seen > 1e-100 * constraints.one_frame
        if constraints.frozen & self.values.keys() or not used.any():
            return self
        found = self.from_averages(self.recipe, sums[used] / seen[used, None])
        parameters = {name: array.copy() for name, array in self.values.items()}
        for name, array in parameters.items():
            array[used] = found.values[name]
        return Custom(self.recipe, parameters)

    def _optional(self, method: str, purpose: str) -> Any:
        if not hasattr(self.recipe, method):
            raise ValueError(
                f"For {purpose}, {type(self.recipe).__name__} must define {method}."
            )
        return getattr(self.recipe, method)

    def moments(self) -> tuple[Array, Array]:
        return self._optional("moments", "means and variances")(self.values)

    def impute(self, block: Sequences, posteriors: Array) -> Array:
        if not np.isnan(block.frames).any():
            return block.frames.copy()
        return super().impute(block, posteriors)

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        def absent(statistics: Statistics, natural: bool) -> Array:
            raise ValueError(f"{type(self.recipe).__name__} has no derivatives.")

        excess = sum(a.size for a in self.values.values())
        excess -= int(self.recipe.n_parameters(self.values))
        return [
            Parameter(name, value, absent, kind="", n_redundant=excess * (k == 0))
            for k, (name, value) in enumerate(self.values.items())
        ]

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        frames = self._optional("sample", "drawing")(states, self.values, rng)
        return np.reshape(frames, (len(states), -1))


def check_by_state(value: Any, name: str, n_states: int) -> Array:
    array = check_parameter(value, name)
    if array.shape[:1] != (n_states,):
        raise ValueError(
            f"{name} must have a row for each of {n_states} states, but has shape "
            f"{array.shape}."
        )
    return array


def _terms(recipe: Any, frames: Array) -> Array:
    name = f"The result of {type(recipe).__name__}.sufficient_statistics"
    terms = check_parameter(recipe.sufficient_statistics(frames), name)
    if terms.ndim != 2 or len(terms) != len(frames):
        raise ValueError(
            f"{name} must have shape (n_frames, n_statistics), not {terms.shape}."
        )
    return terms
