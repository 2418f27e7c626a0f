"""A tree of softmax gates over linear experts, and its EM steps.

Inputs end with a column of ones, so the last of each row of weights is an intercept.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from .._data import Array, Sequences
from .._emissions._scoring import LOG_2PI
from .._training import Rules, Statistics, Trainable, parallel_map

# A softmax with more weights than this ignores the curvature between its outputs.
_MAX_COUPLED = 700
_MAX_HALVINGS = 12
# Intercepts are penalised just enough to keep those of unused outputs finite.
_INTERCEPT_SHARE = 1e-3


def with_ones(X: Array) -> Array:
    return np.column_stack([X, np.ones(len(X))])


def log_total(scores: Array, axis: int) -> Array:
    """Add in the log domain; several times faster than SciPy on small blocks."""
    top = scores.max(axis=axis, keepdims=True)
    return top + np.log(np.exp(scores - top).sum(axis=axis, keepdims=True))


def _linear(weights: Array, inputs: Array) -> Array:
    flat = weights.reshape(-1, inputs.shape[1]) @ inputs.T
    return flat.reshape(*weights.shape[:2], -1)


def _log_softmax(weights: Array, inputs: Array) -> Array:
    scores = _linear(weights, inputs)
    return scores - log_total(scores, 1)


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
        paths = np.zeros((1, len(inputs)))
        for gate in self.gates:
            paths = paths[:, None] + _log_softmax(gate, inputs)
            paths = paths.reshape(-1, len(inputs))
        return paths

    def outputs(self, inputs: Array) -> Array:
        """Return each expert's means, or its log probabilities of the classes."""
        return (_log_softmax if self.noise is None else _linear)(self.weights, inputs)

    def log_joint(self, inputs: Array, targets: Array) -> Array:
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

    @property
    def _ridge(self) -> Array:
        n_slopes = self.experts.weights.shape[2] - 1
        return self.alpha * np.append(np.ones(n_slopes), _INTERCEPT_SHARE)

    def _penalty(self) -> float:
        arrays = [*self.experts.gates, self.experts.weights]
        return 0.5 * sum(float((array**2 @ self._ridge).sum()) for array in arrays)

    @cached_property
    def _penalty_per_row(self) -> float:
        return self._penalty() / self.data.total_weight

    def _columns(self, block: Sequences) -> list[Array]:
        return np.hsplit(block.frames, [self.experts.weights.shape[2]])

    def objective(self) -> float:
        def of_block(block: Sequences) -> float:
            joint = self.experts.log_joint(*self._columns(block))
            return log_total(joint, 0)[0] @ block.weights

        blocks = self.data.blocks(self.width)
        return sum(parallel_map(of_block, blocks)) - self._penalty()

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        experts, (inputs, targets) = self.experts, self._columns(block)
        joint = experts.log_joint(inputs, targets)
        totals = log_total(joint, 0)[0]
        shares = np.exp(joint - totals) * block.weights
        penalty = self._penalty_per_row * block.total_weight
        sums = {"log_likelihood": totals @ block.weights - penalty}
        for level, gate in enumerate(experts.gates):
            counts = shares.reshape(*gate.shape[:2], -1, len(inputs)).sum(axis=2)
            sums |= _softmax_sums(f"gate{level}", gate, inputs, counts)
        if experts.noise is None:
            is_class = np.arange(experts.weights.shape[1])[:, None] == targets.T
            counts = shares[:, None] * is_class
            sums |= _softmax_sums("expert", experts.weights, inputs, counts)
        else:
            # Sums of residuals, unlike sums of targets, do not cancel.
            residuals = targets.T - experts.outputs(inputs)
            weighted = shares[:, None] * residuals
            sums["gram"] = _grams(inputs, shares)
            sums["cross"] = weighted @ inputs
            sums["squares"] = (weighted * residuals).sum(axis=2)
        return {name: np.array(value)[None] for name, value in sums.items()}

    def update(self, statistics: Statistics, rules: Rules) -> Self:
        sums = {name: value[0] for name, value in statistics.items()}
        experts = self.experts
        steps = [
            self._newton_step(f"gate{level}", gate, sums)
            for level, gate in enumerate(experts.gates)
        ]
        if experts.noise is None:
            own_step = self._newton_step("expert", experts.weights, sums)
        else:
            experts, own_step = self._regressed(sums, rules), np.zeros(1)
        lowest = sums["log_likelihood"] - 1e-13 * self.data.total_weight
        for size in 0.5 ** np.arange(_MAX_HALVINGS):
            gates = [gate + size * step for gate, step in zip(experts.gates, steps)]
            moved = Experts(gates, experts.weights + size * own_step, experts.noise)
            if (trial := replace(self, experts=moved)).objective() >= lowest:
                return trial
        return replace(self, experts=experts)

    def _newton_step(self, name: str, weights: Array, sums: Statistics) -> Array:
        slope = sums[f"{name}_slope"] - weights * self._ridge
        curvature = sums[f"{name}_curvature"]
        ridge = np.diag(np.resize(self._ridge, curvature.shape[-1]))
        step = _solve(curvature + ridge, slope.reshape(curvature.shape[:-1]))
        return step.reshape(weights.shape)

    def _regressed(self, sums: Statistics, rules: Rules) -> Experts:
        """Maximise over the weights, and then over the variances."""
        weights, noise, gram = self.experts.weights, self.experts.noise, sums["gram"]
        assert noise is not None
        ridge = noise[..., None] * self._ridge
        matrices = gram[:, None] + ridge[..., None] * np.eye(gram.shape[1])
        step = _solve(matrices, sums["cross"] - ridge * weights)
        squares = sums["squares"] + (step * (step @ gram - 2 * sums["cross"])).sum(2)
        counts = gram[:, -1, -1:]
        noise = np.divide(squares, counts, out=noise.copy(), where=counts > 1e-100)
        return Experts(
            self.experts.gates, weights + step, np.maximum(noise, rules.floor)
        )


def _grams(inputs: Array, weights: Array) -> Array:
    roots = (inputs * np.sqrt(row)[:, None] for row in weights)
    return np.array([root.T @ root for root in roots])


def _softmax_sums(
    name: str, weights: Array, inputs: Array, counts: Array
) -> Statistics:
    """Return the slope and curvature of sum(counts * log softmax), for each node."""
    chances = np.exp(_log_softmax(weights, inputs))
    totals, n_outputs = counts.sum(axis=1), weights.shape[1]
    curvatures = []
    for p, total in zip(chances, totals):
        blocks = _grams(inputs, total * p * (1 - p))
        if weights[0].size > _MAX_COUPLED:
            # The factor makes the step exact when all outputs are equally likely.
            curvatures.append(blocks * n_outputs / max(n_outputs - 1, 1))
            continue
        spread = (np.sqrt(total) * p).T[:, :, None] * inputs[:, None]
        spread = spread.reshape(len(inputs), -1)
        within = block_diag(*np.ones_like(blocks)) > 0
        curvatures.append(np.where(within, block_diag(*blocks), -(spread.T @ spread)))
    return {
        f"{name}_slope": (counts - totals[:, None] * chances) @ inputs,
        f"{name}_curvature": np.array(curvatures),
    }


def _solve(matrices: Array, vectors: Array) -> Array:
    """Solve with a little damping, since an unpenalised system can be singular."""
    damping = 1e-12 * (1e-3 + matrices.max(axis=(-2, -1), keepdims=True))
    damped = matrices + damping * np.eye(matrices.shape[-1])
    return np.linalg.solve(damped, vectors[..., None])[..., 0]
