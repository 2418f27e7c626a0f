"""From the moments of a speaker's frames to adapted Gaussians.

Every prior is imagined data, drawn from the model as adapted so far. So a transform
leans on the simpler one before it, and a node of the tree on its parent.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._base import Engine
from .._data import Array
from .._training import Constraints
from ._adapt_gaussians import GaussianSet, Moments, Warps
from ._adapt_solve import best_step

TRANSFORMS = ("bias", "diagonal", "block", "full")
# Keeps the equations solvable when no prior is wanted.
LEAST_PRIOR = 1e-6


@dataclass(frozen=True)
class Schedule:
    """The steps of an estimate.

    `shapes` holds the free columns of each row, for ever richer transforms. `nodes`
    holds the Gaussians of each node of the tree, parents first.
    """

    shapes: list[Array]
    nodes: list[Array]
    prior: float

    def for_coverage(self, seen: Array, expected: Array) -> Schedule:
        """Strengthen the prior if the classes' frame counts, `seen`, leave some out.

        More of the same few classes says no more about the rest. The cube lets one
        absent class in ten pass, and holds a map back when most are absent.
        """
        total = seen.sum()
        if self.prior <= LEAST_PRIOR or not total:
            return self
        absent = np.maximum(expected - 2 * seen / total, 0).sum()
        return replace(self, prior=self.prior + total * absent**3)

    def steps(self, counts: Array) -> Iterator[tuple[Array, Array, float]]:
        """Yield Gaussians, free columns, and the imagined frames of each Gaussian."""
        for index, members in enumerate(self.nodes):
            # A node needs more real frames than imagined ones to leave its parent.
            needed = self.prior * self.shapes[-1].shape[1] if index else 0
            if counts[members].sum() > needed:
                for free in self.shapes[-1:] if index else self.shapes:
                    yield members, free, self.prior * free.shape[1] / len(members)


def transform_shapes(transform: str, n_features: int, n_blocks: int) -> list[Array]:
    """List the free columns up to `transform`. The last column is the bias."""
    if transform == "block" and n_features % n_blocks:
        raise ValueError(
            f"n_blocks={n_blocks} does not divide the model's {n_features} features."
        )
    widths = {"bias": 0, "diagonal": 1, "block": n_features // n_blocks}
    last, rows = widths.get(transform, n_features), np.arange(n_features)[:, None]
    bias = np.full_like(rows, n_features)
    return [
        np.hstack([rows - rows % max(width, 1) + np.arange(width), bias])
        for width in sorted({0, min(1, last), last})
    ]


def regression_tree(points: Array, n_leaves: int) -> list[Array]:
    """Halve the widest leaf by 2-means until there are enough; list all the nodes."""
    nodes = [np.arange(len(points))]
    spreads = [points.var(axis=0).sum() * len(points)]
    while len(nodes) < 2 * n_leaves - 1 and max(spreads) > 1e-12:
        widest = int(np.argmax(spreads))
        members, spreads[widest] = nodes[widest], 0.0
        own = points[members] - points[members].mean(axis=0)
        side = own @ np.linalg.svd(own, full_matrices=False)[2][0] > 0
        for _ in range(10):
            one, other = own[side].mean(axis=0), own[~side].mean(axis=0)
            side = (own - (one + other) / 2) @ (one - other) > 0
        for half in (members[side], members[~side]):
            nodes.append(half)
            spreads.append(points[half].var(axis=0).sum() * len(half))
    return nodes


def _times(precisions: Array, vectors: Array) -> Array:
    if precisions.ndim == 2:
        return precisions * vectors
    return np.einsum("gij,gj->gi", precisions, vectors)


def _with_ones(rows: Array) -> Array:
    return np.column_stack([rows, np.ones(len(rows))])


def mllr_means(gaussians: GaussianSet, moments: Moments, schedule: Schedule) -> Array:
    """Return the means after an affine map."""
    inputs = _with_ones(gaussians.standard_means)
    shifts = np.zeros_like(gaussians.means)
    outer = inputs[:, :, None] * inputs[:, None]
    for members, free, imagined in schedule.steps(moments.counts):
        counts = moments.counts[members]
        precisions = gaussians.standard_precisions[members]
        gaps = (
            moments.first[members] / gaussians.scale - counts[:, None] * shifts[members]
        )
        slope = _times(precisions, gaps).T @ inputs[members]
        products = outer[members]
        products *= (counts + imagined)[:, None, None]
        step = best_step(products, precisions, slope, free, products[:, -1, -1].sum())
        shifts[members] += inputs[members] @ step.T
    return gaussians.means + shifts * gaussians.scale


def _products(counts: Array, first: Array, second: Array, means: Array) -> Array:
    """Return the sums of [x, 1] [x, 1].T, from moments about `means`."""
    size = means.shape[1]
    products = np.empty((len(counts), size + 1, size + 1))
    products[:, :-1, :-1] = Moments(counts, first, second).moved(-means).second
    products[:, -1, :-1] = products[:, :-1, -1] = first + counts[:, None] * means
    products[:, -1, -1] = counts
    return products


def feature_maps(
    gaussians: GaussianSet, moments: Moments, schedule: Schedule, means: Array
) -> tuple[Array, Array]:
    """Find the maps of the frames that best fit the Gaussians, placed at `means`.

    All is in standard units. Returns matrices that act on [x, 1], and the
    index of each Gaussian's.
    """
    (counts, first, second), size = moments, means.shape[1]
    if second.ndim == 2:
        second = second[:, :, None] * np.eye(size)
    second = second / np.outer(gaussians.scale, gaussians.scale)
    real = _products(counts, first / gaussians.scale, second, means)
    own = _products(
        np.ones(len(means)), 0 * means, gaussians.standard_covariances, means
    )
    maps, assignments = [np.eye(size + 1)], np.zeros(len(means), int)
    for members, free, imagined in schedule.steps(counts):
        parent = maps[assignments[members[0]]]
        precisions = gaussians.standard_precisions
        n_frames = counts[members].sum() + imagined * len(members)
        precisions = precisions[members]
        if gaussians.is_diagonal:
            # Each row of the map needs only its own weighted sum over the Gaussians.
            weights = np.zeros((size, len(means)))
            weights[:, members] = precisions.T
            products = parent @ np.tensordot(weights, real, 1) @ parent.T
            products += imagined * np.tensordot(weights, own, 1)
            sums = real[:, -1] @ parent.T + imagined * own[:, -1]
            slope = (weights * means.T) @ sums - np.einsum("iij->ij", products[:, :-1])
            precisions = np.eye(size)
        else:
            products = parent @ real[members] @ parent.T + imagined * own[members]
            gaps = means[members, :, None] * products[:, -1:] - products[:, :-1]
            slope = (precisions @ gaps).sum(axis=0)
        step = best_step(
            products, precisions, slope, free, n_frames, (free < size).any()
        )
        assignments[members] = len(maps)
        maps.append(parent + np.vstack([step @ parent, np.zeros(size + 1)]))
    used, assignments = np.unique(assignments, return_inverse=True)
    return np.array(maps)[used], assignments


def in_own_units(gaussians: GaussianSet, maps: Array) -> tuple[Array, Array]:
    """Return the matrices and biases that standard maps stand for."""
    matrices = maps[:, :-1, :-1] * (gaussians.scale[:, None] / gaussians.scale)
    return matrices, gaussians.centre + maps[
        :, :-1, -1
    ] * gaussians.scale - matrices @ gaussians.centre


def _separate_scales(
    gaussians: GaussianSet, moments: Moments, schedule: Schedule
) -> Warps:
    """Solve for diagonal Gaussians, where each feature's scale has a closed form."""
    counts = moments.counts
    squares = np.maximum(moments.second, 0) / gaussians.variances
    gains, assignments = [np.ones(len(gaussians.scale))], np.zeros(len(counts), int)
    for members, _, imagined in schedule.steps(counts):
        parent, n_imagined = gains[assignments[members[0]]], imagined * len(members)
        spread = parent**2 * squares[members].sum(axis=0) + n_imagined
        assignments[members] = len(gains)
        gains.append(parent * np.sqrt((counts[members].sum() + n_imagined) / spread))
    used, assignments = np.unique(assignments, return_inverse=True)
    return Warps(np.array([np.diag(gains[index]) for index in used]), assignments)


def mllr(
    gaussians: GaussianSet, moments: Moments, schedule: Schedule, variances: bool
) -> list[Any]:
    means = mllr_means(gaussians, moments, schedule)
    if not variances:
        return gaussians.rewritten(means)
    # Scaling the deviations is a diagonal map of what the new means leave over.
    scales = Schedule(
        [np.arange(means.shape[1])[:, None]], schedule.nodes, schedule.prior
    )
    rest = moments.moved(means - gaussians.means)
    if gaussians.is_diagonal:
        return gaussians.rewritten(means, _separate_scales(gaussians, rest, scales))
    maps, assignments = feature_maps(gaussians, rest, scales, np.zeros_like(means))
    return gaussians.rewritten(means, Warps(maps[:, :-1, :-1], assignments))


def constrained(gaussians: GaussianSet, maps: Array, assignments: Array) -> list[Any]:
    """Fold maps of the frames into the Gaussians, whose norms are the Jacobians."""
    standard = _with_ones(gaussians.standard_means)
    for index, inverse in enumerate(np.linalg.inv(maps)):
        standard[assignments == index] = standard[assignments == index] @ inverse.T
    means = gaussians.centre + standard[:, :-1] * gaussians.scale
    return gaussians.rewritten(
        means, Warps(in_own_units(gaussians, maps)[0], assignments)
    )


def map_estimate(
    gaussians: GaussianSet, moments: Moments, prior: float, variances: bool
) -> list[Any]:
    """Give each Gaussian `prior` frames of its own beside the real ones."""
    step = moments.first / (moments.counts + prior)[:, None]
    estimators = gaussians.rewritten(gaussians.means + step)
    if not variances:
        return estimators
    floor = 1e-6 * gaussians.variances.min(axis=0)
    for estimator, part, counts, first, second in zip(
        estimators, gaussians.parts, *map(gaussians.split, moments)
    ):
        if not counts.any():
            continue
        if part.covariance.moments == "pooled":
            second = second.sum(axis=0, keepdims=True)
        real = {"counts": counts, "first": first, "second": second}
        imagined = part.own_statistics({"counts": np.full((1, len(counts)), prior)})
        both = {name: imagined[name] + real[name] for name in real}
        Engine(estimator).set_arrays(
            part.update(both, Constraints(floor=floor)).arrays()
        )
    return estimators
