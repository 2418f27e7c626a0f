"""A tree of softmax gates over linear experts, and its EM steps.

Inputs end with a column of ones, so the last of each row of weights is an intercept.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._data import Array, Sequences
from .._emissions import LOG_2PI
from .._training import Constraints, Statistics, Trainable, parallel_map
from .._training._softmax import (
    MAX_HALVINGS,
    damped_solve,
    grams,
    linear,
    log_softmax,
    log_total,
    newton_step,
    ridge_of,
    softmax_sums,
)


@dataclass(frozen=True, eq=False)
class Experts:
    """The conditional distribution. Tables have rows of the data as their last axis.

    Attributes
    ----------
    gates : list of ndarray of shape (n_nodes, n_branches, n_inputs)
        One for each level of the tree, from the root.
    weights : ndarray of shape (n_experts, n_outputs or n_classes, n_inputs)
    noise : ndarray of shape (n_experts, n_outputs), or None for classes
    """

    gates: list[Array]
    weights: Array
    noise: Array | None

    @property
    def width(self) -> int:
        n_experts, n_outputs, n_inputs = self.weights.shape
        return n_experts * (n_outputs + 2) + n_inputs

    def log_priors(self, inputs: Array) -> Array:
        """Return log P(expert | x): the sum along each path from the root."""
        paths = log_softmax(self.gates[0], inputs)[0]
        for gate in self.gates[1:]:
            paths = paths[:, None] + log_softmax(gate, inputs)
            paths = paths.reshape(-1, len(inputs))
        return paths

    def outputs(self, inputs: Array) -> Array:
        """Return each expert's means, or its log probabilities of the classes."""
        return (log_softmax if self.noise is None else linear)(self.weights, inputs)

    def log_joint(self, inputs: Any, targets: Array) -> Array:
        """Return log p(expert, y | x). Classes are one column of indices."""
        outputs = self.outputs(inputs)
        if self.noise is None:
            own = outputs[:, targets[:, 0].astype(int), np.arange(len(inputs))]
        else:
            noise = self.noise[..., None]
            terms = (targets.T - outputs) ** 2 / noise + np.log(noise) + LOG_2PI
            own = -0.5 * terms.sum(axis=1)
        return self.log_priors(inputs) + own


@dataclass(frozen=True, eq=False)
class ExpertTraining(Trainable):
    """Penalised EM on rows of [standardised x, 1, targets].

    A softmax has no closed-form M-step. It takes a Newton step, which is halved until
    the objective on `data` does not fall.
    """

    experts: Experts
    data: Sequences
    alpha: float

    @property
    def width(self) -> int:
        return self.experts.width

    def arrays(self) -> dict[str, Any]:
        return vars(self.experts) | {"gates": dict(enumerate(self.experts.gates))}

    def with_arrays(self, arrays: Mapping[str, Any]) -> Self:
        gates = list(arrays["gates"].values())
        return replace(self, experts=Experts(gates, arrays["weights"], arrays["noise"]))

    @property
    def _ridge(self) -> Array:
        return ridge_of(self.alpha, self.experts.weights.shape[2])

    def penalty(self) -> float:
        arrays = [*self.experts.gates, self.experts.weights]
        return 0.5 * sum(float((array**2 @ self._ridge).sum()) for array in arrays)

    @cached_property
    def _penalty_per_row(self) -> float:
        return self.penalty() / self.data.total_weight

    def _columns(self, block: Sequences) -> list[Array]:
        return np.hsplit(block.frames, [self.experts.weights.shape[2]])

    def objective(self) -> float:
        def of_block(block: Sequences) -> float:
            joint = self.experts.log_joint(*self._columns(block))
            return log_total(joint, 0)[0] @ block.weights

        blocks = self.data.blocks(self.width)
        return sum(parallel_map(of_block, blocks)) - self.penalty()

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        experts, (inputs, targets) = self.experts, self._columns(block)
        joint = experts.log_joint(inputs, targets)
        totals = log_total(joint, 0)[0]
        posteriors = np.exp(joint - totals) * block.weights
        penalty = self._penalty_per_row * block.total_weight
        sums = {"log_likelihood": totals @ block.weights - penalty}
        for level, gate in enumerate(experts.gates):
            counts = posteriors.reshape(*gate.shape[:2], -1, len(inputs)).sum(axis=2)
            sums |= softmax_sums(f"gate{level}", gate, inputs, counts)
        if experts.noise is None:
            is_class = np.arange(experts.weights.shape[1])[:, None] == targets.T
            counts = posteriors[:, None] * is_class
            sums |= softmax_sums("expert", experts.weights, inputs, counts)
        else:
            # Sums of residuals, unlike sums of targets, do not cancel.
            residuals = targets.T - experts.outputs(inputs)
            weighted = posteriors[:, None] * residuals
            sums["gram"] = grams(inputs, posteriors)
            sums["cross"] = weighted @ inputs
            sums["squares"] = (weighted * residuals).sum(axis=2)
        return {name: np.array(value)[None] for name, value in sums.items()}

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        sums = {name: value[0] for name, value in statistics.items()}
        experts = self.experts
        steps = [
            newton_step(f"gate{level}", gate, sums, self._ridge)
            for level, gate in enumerate(experts.gates)
        ]
        if experts.noise is None:
            own_step = newton_step("expert", experts.weights, sums, self._ridge)
        else:
            experts, own_step = self._regressed(sums, constraints), np.zeros(1)
        lowest = sums["log_likelihood"] - 1e-13 * self.data.total_weight
        for size in 0.5 ** np.arange(MAX_HALVINGS):
            gates = [gate + size * step for gate, step in zip(experts.gates, steps)]
            moved = Experts(gates, experts.weights + size * own_step, experts.noise)
            if (trial := replace(self, experts=moved)).objective() >= lowest:
                return trial
        return replace(self, experts=experts)

    def _regressed(self, sums: Statistics, constraints: Constraints) -> Experts:
        """Maximise over the weights, and then over the variances."""
        weights, noise, gram = self.experts.weights, self.experts.noise, sums["gram"]
        assert noise is not None
        ridge = noise[..., None] * self._ridge
        matrices = gram[:, None] + ridge[..., None] * np.eye(gram.shape[1])
        step = damped_solve(matrices, sums["cross"] - ridge * weights)
        squares = sums["squares"] + (step * (step @ gram - 2 * sums["cross"])).sum(2)
        counts = gram[:, -1, -1:]
        noise = np.divide(squares, counts, out=noise.copy(), where=counts > 1e-100)
        return Experts(
            self.experts.gates, weights + step, np.maximum(noise, constraints.floor)
        )
