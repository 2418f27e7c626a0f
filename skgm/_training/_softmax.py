"""Softmax regressions, many at once, and Newton steps on their weights.

Weights have shape (n_nodes, n_outputs, n_inputs), and inputs end with a column of ones.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import block_diag

from .._data import Array
from ._statistics import Statistics

# A softmax with more weights than this ignores the curvature between its outputs.
_MAX_COUPLED = 700
MAX_HALVINGS = 12
# Intercepts are penalised just enough to keep those of unused outputs finite.
INTERCEPT_PENALTY = 1e-3


def with_ones(X: Array) -> Array:
    return np.column_stack([X, np.ones(len(X))])


def log_total(scores: Array, axis: int) -> Array:
    """Add in the log domain; several times faster than SciPy on small blocks."""
    top = scores.max(axis=axis, keepdims=True)
    terms = scores - top
    total = np.exp(terms, out=terms).sum(axis=axis, keepdims=True)
    return np.add(top, np.log(total, out=total), out=total)


def linear(weights: Array, inputs: Array) -> Array:
    flat = weights.reshape(-1, weights.shape[2]) @ inputs.T
    return flat.reshape(*weights.shape[:2], -1)


def log_softmax(weights: Array, inputs: Array, allowed: Array | None = None) -> Array:
    """Return (n_nodes, n_outputs, n_rows); `allowed` masks the first two axes."""
    scores = linear(weights, inputs)
    if allowed is not None:
        scores[~allowed] = -np.inf
    scores -= log_total(scores, 1)
    return scores


def grams(inputs: Array, weights: Array) -> Array:
    roots = (inputs * np.sqrt(row)[:, None] for row in weights)
    return np.array([root.T @ root for root in roots])


def softmax_sums(
    name: str,
    weights: Array,
    inputs: Array,
    counts: Array,
    allowed: Array | None = None,
) -> Statistics:
    """Return the slope and curvature of sum(counts * log softmax), for each node."""
    chances = np.exp(log_softmax(weights, inputs, allowed))
    totals, n_outputs = counts.sum(axis=1), weights.shape[1]
    curvatures = []
    for p, total in zip(chances, totals):
        blocks = grams(inputs, total * p * (1 - p))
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


def damped_solve(matrices: Array, vectors: Array) -> Array:
    """Solve with a little damping, since an unpenalised system can be singular."""
    damping = 1e-12 * (1e-3 + matrices.max(axis=(-2, -1), keepdims=True))
    damped = matrices + damping * np.eye(matrices.shape[-1])
    return np.linalg.solve(damped, vectors[..., None])[..., 0]


def ridge_of(alpha: float, n_inputs: int) -> Array:
    return alpha * np.append(np.ones(n_inputs - 1), INTERCEPT_PENALTY)


def newton_step(name: str, weights: Array, sums: Statistics, ridge: Array) -> Array:
    """Return the step that `softmax_sums` imply, under a penalty on each input."""
    slope = sums[f"{name}_slope"] - weights * ridge
    curvature = sums[f"{name}_curvature"]
    penalty = np.diag(np.resize(ridge, curvature.shape[-1]))
    step = damped_solve(curvature + penalty, slope.reshape(curvature.shape[:-1]))
    return step.reshape(weights.shape)


def reach_of(inputs: Array, weights: Array) -> Array:
    """Sum high powers of each input and their norm, whose roots bound the largest."""
    squares = np.minimum(inputs**2, 1e30)
    squares[:, -1] = squares[:, :-1].sum(axis=1)
    for _ in range(3):
        squares *= squares
    return weights @ squares


def largest_change(steps: Array, reach: Array) -> Array:
    """Bound how far a step of weights (..., n_inputs) moves any frame's logit."""
    bounds, slopes = reach ** (1 / 16), steps[..., :-1]
    moved = np.minimum(
        abs(slopes) @ bounds[:-1], np.linalg.norm(slopes, axis=-1) * bounds[-1]
    )
    return moved + abs(steps[..., -1])


def safe_step_sizes(changes: Array) -> Array:
    """Return the share of a Newton step that must climb, if logits move this far apart.

    The curvature of a log-linear model grows at most as the exponential of that move.
    """
    changes = np.maximum(changes, 1e-12)
    return np.log1p(changes) / changes
