"""Softmaxes over some columns of the frames, as a part of a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from .._data import Array, Sequences, check_parameter
from ._constraints import Constraints
from ._parameters import Parameter
from ._softmax import (
    largest_change,
    log_softmax,
    newton_step,
    reach_of,
    ridge_of,
    safe_step_sizes,
    softmax_sums,
    with_ones,
)
from ._statistics import Statistics

# Small enough to leave an estimate as it is, unless that would be infinite.
DEFAULT_ALPHA = 1e-3


@dataclass(frozen=True, eq=False)
class Inputs:
    """The columns that a model conditions on, and how they are standardised."""

    columns: Array
    mean: Array
    scale: Array

    def of(self, block: Sequences) -> Array:
        return with_ones((block.frames[:, self.columns] - self.mean) / self.scale)


@dataclass(frozen=True, eq=False)
class Gate:
    """One softmax for each node. Its public arrays are in the inputs' own units.

    Attributes
    ----------
    prefix : str
        Goes before "intercepts" and "coefs" in their names.
    weights : ndarray of shape (n_nodes, n_outcomes, n_inputs + 1)
        On standardised inputs, with the intercept last.
    allowed : ndarray of shape (n_nodes, n_outcomes)
    alpha : float
        The L2 penalty on `weights`.
    """

    prefix: str
    inputs: Inputs
    weights: Array
    allowed: Array
    alpha: float

    @classmethod
    def from_arrays(
        cls,
        prefix: str,
        inputs: Inputs,
        arrays: Mapping[str, Any],
        allowed: Array,
        alpha: float,
    ) -> Gate:
        """Validate the public arrays."""
        shapes = {
            "intercepts": allowed.shape,
            "coefs": (*allowed.shape, len(inputs.mean)),
        }
        intercepts, coefs = (
            check_parameter(arrays[prefix + k], prefix + k, shape)
            for k, shape in shapes.items()
        )
        weights = np.dstack([coefs * inputs.scale, intercepts + coefs @ inputs.mean])
        return cls(prefix, inputs, weights * allowed[..., None], allowed, alpha)

    @staticmethod
    def check_frozen(prefix: str, frozen: frozenset[str]) -> None:
        if f"{prefix}intercepts" in frozen and f"{prefix}coefs" not in frozen:
            raise ValueError(
                f"frozen can hold '{prefix}intercepts' only with '{prefix}coefs'."
            )

    @property
    def names(self) -> tuple[str, str]:
        return f"{self.prefix}intercepts", f"{self.prefix}coefs"

    def arrays(self) -> dict[str, Array]:
        coefs = self.weights[..., :-1] / self.inputs.scale
        intercepts = self.weights[..., -1] - coefs @ self.inputs.mean
        return dict(zip(self.names, (intercepts, coefs)))

    def logs(self, block: Sequences) -> Array:
        """Return log probabilities of shape (n_nodes, n_outcomes, n_frames)."""
        return log_softmax(self.weights, self.inputs.of(block), self.allowed)

    def at_centre(self) -> Array:
        """Return the probabilities (n_nodes, n_outcomes) at the inputs' means."""
        return np.exp(log_softmax(self.weights, self._centre, self.allowed)[..., 0])

    @property
    def _centre(self) -> Array:
        return with_ones(np.zeros((1, len(self.inputs.columns))))

    def _sums(self, inputs: Array, counts: Array) -> Statistics:
        name = f"{self.prefix}gate"
        sums = softmax_sums(name, self.weights, inputs, counts, self.allowed)
        sums[f"{name}_reach"] = reach_of(inputs, counts.sum(axis=(0, 1)))
        return {key: value[None] for key, value in sums.items()}

    def statistics(self, block: Sequences, counts: Array, pooled: bool) -> Statistics:
        """Accumulate counts, shaped as `logs`. Only pooled ones give a curvature."""
        inputs = self.inputs.of(block)
        if pooled:
            return self._sums(inputs, counts)
        gaps = counts - counts.sum(axis=1, keepdims=True) * np.exp(self.logs(block))
        slopes = [gaps[..., a:b] @ inputs[a:b] for a, b in pairwise(block.offsets)]
        return {f"{self.prefix}gate_slope": np.array(slopes)}

    def statistics_at_centre(self, counts: Array, pooled: bool) -> Statistics:
        """Return those of counts (n_segments, n_nodes, n_outcomes) at mean inputs."""
        if pooled:
            return self._sums(self._centre, counts[0, ..., None])
        gaps = counts - counts.sum(axis=2, keepdims=True) * self.at_centre()
        return {f"{self.prefix}gate_slope": gaps[..., None] * self._centre}

    def own_statistics(self, statistics: Statistics) -> Statistics:
        """Return those of frames like the given ones, but which these weights fit."""
        slope, *others = (
            f"{self.prefix}gate_{k}" for k in ("slope", "curvature", "reach")
        )
        return {slope: 0 * statistics[slope]} | {k: statistics[k] for k in others}

    def _ridge(self, constraints: Constraints) -> Array:
        return ridge_of(self.alpha * constraints.one_frame, self.weights.shape[2])

    def log_prior(self, constraints: Constraints) -> float:
        if self.names[0] in constraints.frozen:
            return 0.0
        return -0.5 * float((self.weights**2 @ self._ridge(constraints)).sum())

    def update(self, statistics: Statistics, constraints: Constraints) -> Gate:
        """Take a Newton step, damped to climb. Frozen intercepts freeze all."""
        if self.names[0] in constraints.frozen:
            return self
        name, size = f"{self.prefix}gate", self.weights.shape[2]
        sums = {key: value[0] for key, value in statistics.items()}
        free = slice(size - 1 if self.names[1] in constraints.frozen else 0, None)
        curvature = sums[f"{name}_curvature"]
        kept = np.arange(curvature.shape[-1]).reshape(-1, size)[:, free].ravel()
        sums[f"{name}_curvature"] = curvature[..., kept[:, None], kept]
        sums[f"{name}_slope"] = sums[f"{name}_slope"][..., free]
        step, ridge = np.zeros_like(self.weights), self._ridge(constraints)[free]
        step[..., free] = newton_step(name, self.weights[..., free], sums, ridge)
        # The curvature within each outcome is at least half of the whole.
        step *= self.allowed[..., None] * (1.0 if curvature.ndim == 3 else 0.5)
        reach = sums[f"{name}_reach"] / constraints.one_frame
        sizes = safe_step_sizes(2 * largest_change(step, reach).max(axis=1))
        return replace(self, weights=self.weights + sizes[:, None, None] * step)

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        pairs = [f"{i}_{j}" for i, j in np.argwhere(self.allowed)]
        (intercepts, coefs), inputs = self.arrays().values(), self.inputs

        def slope(statistics: Statistics) -> Array:
            return statistics[f"{self.prefix}gate_slope"][:, self.allowed]

        def by_coefs(statistics: Statistics, natural: bool) -> Array:
            own, last = np.split(slope(statistics), [-1], axis=-1)
            return own if natural else own * inputs.scale + last * inputs.mean

        def labels(features: list[str]) -> list[str]:
            own = [features[k] for k in inputs.columns] if features else []
            return [f"{pair}_{name}" for pair in pairs for name in own]

        base = np.arange(self.allowed.shape[1]) == self.bases[:, None]
        return [
            Parameter(
                self.names[0],
                intercepts,
                lambda statistics, _: slope(statistics)[..., -1],
                entries=np.flatnonzero(self.allowed),
                fixed=base,
                baseline=intercepts[base][:, None],
                labels=lambda _: pairs,
            ),
            Parameter(
                self.names[1],
                coefs,
                by_coefs,
                entries=np.flatnonzero(self.allowed[..., None] * np.ones(coefs.shape)),
                fixed=base[..., None],
                baseline=coefs[base][:, None],
                labels=labels,
            ),
        ]

    @property
    def bases(self) -> Array:
        """The outcome of each node that the others' log odds are against."""
        stays = self.prefix == "transition_" and self.allowed.diagonal()
        return np.where(
            stays, np.arange(len(self.allowed)), self.allowed.argmax(axis=1)
        )
