"""Ridge regression on wide vectors, in time and memory linear in the samples.

Many samples are dealt into shards, and each is solved exactly on its Gram matrix. The
solutions are combined in two ways, and held-out errors choose. Their average suits
noisy targets. Clean ones gain more if each shard fits the residuals of those before it.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from .._data import Array, Sequences
from .._training import parallel_map
from ._distinct import distinct, evenly, select
from ._window_map import WindowMap
from ._window_space import MOST_SEQUENCES, WindowScoreSpace

_SHARD = 3000
_GRAM_ROWS = 384
# Each shard gets this many samples of a rare class, if classes are few.
_LEAST_OF_A_CLASS = 20
# Gram matrices are in single precision, whose rounding a smaller ridge would not cover.
_LEAST_RIDGE = 1e-4
# A part's weight falls as this power of its leave-one-out loss.
_SHARPNESS = 6


class Training:
    """The distinct training sequences, in an order of their own, and their shards.

    Integer targets are classes. Samples that differ in `side` are distinct.

    Attributes
    ----------
    indices, weights, targets : ndarray of shape (n_distinct,)
        Each one's place in the data, the weight of all its copies, and its target.
    sample : ndarray
        Those few, of every class, on which settings are chosen and outputs held out.
    shards : list of ndarray
    """

    def __init__(
        self, data: Sequences, weights: Array, targets: Array, side: Array | None = None
    ) -> None:
        self.data = data
        self.indices, self.weights = distinct(data, weights, targets, side)
        self.targets, count = targets[self.indices], len(self.indices)
        classes = targets.dtype.kind == "i"
        cuts: Any = np.flatnonzero(np.diff(self.targets)) + 1 if classes else []
        groups = np.split(np.arange(count), cuts)
        self.sample = np.arange(count)
        if count > MOST_SEQUENCES:
            most = max(MOST_SEQUENCES // len(groups), 4)
            kept = [groups[k] for k in evenly(len(groups), MOST_SEQUENCES // most)]
            self.sample = np.concatenate([g[evenly(len(g), most)] for g in kept])
        n_shards = -(-count // _SHARD)
        least = min(_SHARD // (4 * len(groups)), _LEAST_OF_A_CLASS)
        self.shards = [
            np.concatenate([_deal(g, shard, n_shards, least) for g in groups])
            for shard in range(n_shards)
        ]

    def sequences(self, chosen: Array) -> Sequences:
        return select(self.data, self.indices[chosen], self.weights[chosen])


def _deal(group: Array, shard: int, n_shards: int, least: int) -> Array:
    """Return a shard's members of a class, in order. Shards share a small class."""
    if len(group) >= least * n_shards:
        return group[(group % n_shards) == shard]
    size = min(least, len(group))
    return np.sort(group[(shard * size + np.arange(size)) % len(group)])


class Ridge(NamedTuple):
    """One row of `coef` an output. `held_out` is for the training's sample."""

    coef: Array
    intercept: Array
    held_out: Array
    objective: float


def solve(
    gram: Array, targets: Array, penalties: Array, left_out: Array
) -> tuple[Array, Array]:
    """Return the duals, and the outputs that fits without each of `left_out` give it.

    The loss is penalties @ errors**2 + |w|**2 / 2, and w includes an intercept.
    """
    system = np.add(gram, 1.0, dtype=float)
    system.flat[:: len(gram) + 1] += np.maximum(0.5 / penalties, _LEAST_RIDGE)
    factor = cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
    duals = cho_solve((factor, True), targets, check_finite=False)
    units = np.zeros((len(gram), len(left_out)), order="F")
    units[left_out, np.arange(len(left_out))] = 1.0
    roots = solve_triangular(factor, units, lower=True, check_finite=False)
    precisions = np.einsum("ij,ij->j", roots, roots)[:, None]
    return duals, targets[left_out] - duals[left_out] / precisions


def fit_ridge(
    training: Training,
    vectors_of: Callable[[Array], Array],
    sample_vectors: Array,
    targets_of: Callable[[Array], Array],
    C: float,
    sample_gram: Array | None = None,
) -> Ridge:
    """Combine the shards' solutions. The functions take indices into `training`."""
    sample, n_shards = training.sample, len(training.shards)
    known, weights = len(training.indices) == len(sample), training.weights
    # The first axis of each is the way of combining: by averages, or by residuals.
    n_ways, own = min(n_shards, 2), targets_of(sample)
    coef = np.zeros((n_ways, own.shape[1], sample_vectors.shape[1]))
    intercept, objective = np.zeros(coef.shape[:2]), 0.0
    held_out = np.zeros((len(sample), *intercept.shape))
    for count, shard in enumerate(training.shards, 1):
        vectors = sample_vectors if known else vectors_of(shard)
        targets, inside = targets_of(shard), np.isin(sample, shard)
        if n_ways > 1:
            residuals = targets - vectors @ single(coef[1]).T - intercept[1]
            targets = np.hstack([targets / n_shards, residuals / np.sqrt(count)])
        mean = weights[shard] @ targets / weights[shard].sum()
        duals, left_out = solve(
            sample_gram if known and sample_gram is not None else _gram(vectors),
            targets - mean,
            C * n_shards * weights[shard],
            np.searchsorted(shard, sample[inside]),
        )
        step, shift = single(duals.T) @ vectors, duals.sum(axis=0) + mean
        del vectors  # Or two shards would be in memory at once.
        outputs = np.empty((len(sample), len(mean)))
        outputs[~inside] = sample_vectors[~inside] @ step.T + shift
        outputs[inside] = left_out + mean
        coef += step.reshape(coef.shape)
        intercept += shift.reshape(intercept.shape)
        held_out += outputs.reshape(held_out.shape)
        objective += n_shards * (duals * (targets - mean))[:, : own.shape[1]].sum() / 2
    best = np.argmin(weights[sample] @ ((held_out - own[:, None]) ** 2).sum(axis=2))
    return Ridge(coef[best].copy(), intercept[best], held_out[:, best], objective)


def _gram(vectors: Array) -> Array:
    """Return the upper triangle of the Gram matrix, which is all that is read."""
    gram = np.zeros((len(vectors), len(vectors)), vectors.dtype)

    def fill(start: int) -> None:
        rows = slice(start, start + _GRAM_ROWS)
        np.matmul(vectors[rows], vectors[start:].T, out=gram[rows, start:])

    parallel_map(fill, range(0, len(gram), _GRAM_ROWS))
    return gram


def single(vectors: Array) -> Array:
    return vectors.astype(np.float32, copy=False)


def weigh_parts(
    space: WindowScoreSpace, vectors: Array, loss_of: Callable[[Array], float]
) -> Array:
    """Share out the space's length by the loss that each part's Gram matrix has alone.

    A part is one view under one pooling. `vectors`, the training sample's, are scaled
    to match. Returns their Gram matrix.
    """
    parts = WindowMap(space).parts()
    bounds = space.bounds_[np.searchsorted(parts, np.arange(parts.max() + 2))]
    columns = [vectors[:, a:b] for a, b in pairwise(bounds)]
    grams = parallel_map(lambda part: len(columns) * (part @ part.T), columns)
    losses = np.array(parallel_map(loss_of, grams)) + 1e-12
    weights = (losses.min() / losses) ** _SHARPNESS
    weights /= weights.sum()
    space.shares_ = (weights / np.bincount(parts))[parts]
    for part, weight in zip(columns, weights.tolist()):
        part *= (weight * len(columns)) ** 0.5
    return np.asarray(
        sum(weight * gram for weight, gram in zip(weights.tolist(), grams))
    )
