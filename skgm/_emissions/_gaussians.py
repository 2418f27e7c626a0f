"""A set of Gaussians, under any covariance structure."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import ndtr

from .._data import Array, Sequences, check_parameter
from .._jit import gaussian as kernels
from .._jit import missing
from .._training import (
    Constraints,
    ExtendedStep,
    Parameter,
    Statistics,
    index_labels,
    segment_sums,
)
from ._covariance import Covariance, per_frame
from ._emission import Collapse, Emission
from ._registry import covariance_structure
from ._scoring import Expansion, Scorer, centre_of, expands_safely, pooled_moments


class Gaussians(Emission):
    """Moments are taken about the current means, so they never cancel.

    `means` has shape (n_gaussians, n_features), and `shape` is its public shape.
    """

    def __init__(
        self, means: Array, covariance: Covariance, shape: tuple[int, ...] | None = None
    ) -> None:
        self.means, self.covariance = means, covariance
        self.shape = shape or means.shape
        self.closed_form = covariance.closed_form

    @property
    def width(self) -> int:
        return len(self.means) + 2 * self.means.shape[1]

    def arrays(self) -> dict[str, Array]:
        return {
            "means": self.means.reshape(self.shape),
            **self.covariance.arrays(self.shape),
        }

    @cached_property
    def scorer(self) -> Scorer:
        return self.covariance.scorer(self.means)

    def _split_off_incomplete(self, block: Sequences) -> tuple[Array, Array]:
        """Return the frames with stand-ins for incomplete ones, and where those are."""
        if not block.has_missing:
            return block.frames, np.empty(0, int)
        incomplete = np.isnan(block.frames).any(axis=1, keepdims=True)
        frames = np.where(incomplete, self.means[0], block.frames)
        return frames, np.flatnonzero(incomplete)

    def score(self, block: Sequences) -> tuple[Array, None]:
        frames, incomplete = self._split_off_incomplete(block)
        table = self.scorer(frames)
        if not len(incomplete):
            return table, None
        covariance, frames = self.covariance, block.frames[incomplete]
        if covariance.moments == "diag":
            marginal = kernels.diagonal_log_densities(
                frames, self.means, covariance.variances
            )
        else:
            marginal = missing.marginal_log_densities(
                frames, self.means, covariance.precisions, covariance.log_determinants
            )
        table[:, incomplete] = marginal
        return table, None

    def statistics(
        self, block: Sequences, posteriors: Array, memo: None, pooled: bool
    ) -> Statistics:
        segments = block.segments(pooled)
        # A matrix product does not pay for a few frames at a time.
        runs = pooled or block.n_frames >= 8 * len(block)
        if isinstance(self.scorer, Expansion) and runs and not block.has_missing:
            moments = self.scorer.moments(block.frames, posteriors, segments)
            return dict(zip(("counts", "first", "second"), moments))
        if self.covariance.moments == "diag":
            first, second = kernels.diagonal_moments(
                block.frames,
                posteriors,
                segments,
                self.means,
                self.covariance.variances,
            )
        else:
            first, second = self.matrix_moments(block, posteriors, segments)
        return {
            "counts": segment_sums(posteriors, segments),
            "first": first,
            "second": second,
        }

    def matrix_moments(
        self, block: Sequences, posteriors: Array, segments: Array
    ) -> tuple[Array, Array]:
        means, covariance = self.means, self.covariance
        frames, incomplete = self._split_off_incomplete(block)
        if len(incomplete):
            set_aside = posteriors.take(incomplete, axis=1)
            posteriors = posteriors.copy()
            posteriors[:, incomplete] = 0.0
        shared = covariance.moments == "pooled"
        if (
            shared
            and len(segments) == 2
            and expands_safely(means - centre_of(means), covariance.variances)
        ):
            first, second = (m[None] for m in pooled_moments(frames, posteriors, means))
        else:
            size = means.shape[1]
            second = np.zeros(
                (len(segments) - 1, 1 if shared else len(means), size, size)
            )
            first = kernels.full_moments(frames, posteriors, segments, means, second)
        if len(incomplete):
            missing.add_expected_moments(
                block.frames[incomplete],
                set_aside,
                np.searchsorted(segments, incomplete, "right") - 1,
                means,
                covariance.precisions,
                first,
                second,
            )
        return first, second

    def update(self, statistics: Statistics, constraints: Constraints) -> Gaussians:
        counts, first, scatter = (
            statistics[k][0] for k in ("counts", "first", "second")
        )
        step = np.zeros_like(first)
        if "means" not in constraints.frozen:
            step = per_frame(counts, first, step)
        covariance = self.covariance
        if not constraints.frozen.issuperset(covariance.names):
            if covariance.moments == "diag":
                scatter = scatter - step * first
            elif covariance.moments == "pooled":
                scatter = scatter - step.T @ first
            else:
                scatter = scatter - step[:, :, None] * first[:, None]
            if constraints.shrinkage:
                target = _pooled_diagonal(counts, scatter)
                scatter = scatter + constraints.shrinkage * (target - scatter)
            covariance = covariance.update(counts, scatter, constraints)
        return Gaussians(self.means + step, covariance, self.shape)

    @property
    def frames_needed(self) -> int:
        """The fewest frames that give one Gaussian parameters of its own."""
        return self.covariance.frames_needed

    def tally(self, block: Sequences, labels: Array) -> Statistics:
        return self.statistics(block, labels, None, True)

    def start(self, statistics: Statistics, constraints: Constraints) -> Gaussians:
        counts, fitted = statistics["counts"][0], self.update(statistics, constraints)
        # A part with too few frames would start as a spike that EM could never leave.
        small = counts < fitted.frames_needed * constraints.one_frame
        if not (small & (counts > 0)).any():
            return fitted
        own = np.broadcast_to(fitted.covariance.variances, self.means.shape)
        floor = 0.1 * np.average(own, axis=0, weights=counts)
        floor = np.maximum(fitted.floor(counts, own, constraints), floor)
        return self.update(statistics, replace(constraints, floor=floor, summary=None))

    def floor(self, counts: Array, variances: Array, constraints: Constraints) -> Array:
        """Return the least variances, for Gaussians that would have those given."""
        return constraints.floor

    def collapsed(
        self, statistics: Statistics, constraints: Constraints
    ) -> list[Collapse]:
        covariance, summary = self.covariance, constraints.summary
        if summary is None or constraints.frozen.issuperset(covariance.names):
            return []
        counts, size = statistics["counts"][0], self.means.shape[1]
        spreads = np.broadcast_to(covariance.variances, self.means.shape)
        floor = 1.001 * self.floor(counts, spreads, constraints)
        if covariance.moments != "diag":
            # What the other features leave of each one's variance.
            spreads = 1 / np.einsum("gii->gi", covariance.precisions)
            floor = size * floor
        floored = (spreads <= floor) & summary.varies[:size]
        floored = np.broadcast_to(floored, self.means.shape)
        # Among many frames, some two or three always lie close together.
        limit = min(3.5 * constraints.one_frame, 0.05 * counts.sum())
        few = (counts < limit)[:, None] & summary.varies[:size]
        usual = counts @ np.broadcast_to(spreads, floored.shape) / counts.sum()
        widths = np.where(floored, summary.scale[:size] ** 2, few * usual)
        gains = np.log(np.maximum(widths / spreads, 1)).sum(axis=1)
        return [
            Collapse(count * gain / 2, count, mean, own.any())
            for count, gain, mean, own in zip(counts, gains, self.means, floored)
            if gain and count > 0.5 * constraints.one_frame
        ]

    def discriminate(
        self,
        numerator: Statistics,
        denominator: Statistics,
        constraints: Constraints,
        step: ExtendedStep,
    ) -> Gaussians:
        """Add D of each Gaussian's own frames to the difference, and update."""
        own, rivals = numerator["counts"][0], denominator["counts"][0]
        boost, covariance = step.boost(own), self.covariance
        pooled = covariance.moments == "pooled"
        # Pooled moments cannot be boosted one Gaussian at a time.
        boost = np.full_like(own, step.boost(own.mean())) if pooled else boost
        counts, first, second = (
            (numerator[k][0].T * boost[: len(numerator[k][0])]).T - denominator[k][0]
            for k in ("counts", "first", "second")
        )
        if covariance.moments == "diag":
            spread = second / covariance.variances
            shift = first**2 / covariance.variances
        else:
            whiteners = covariance.whiteners
            spread = np.linalg.eigvalsh(whiteners @ second @ whiteners.mT)[:, :1]
            shift = ((whiteners @ first[..., None]) ** 2).sum(axis=1)
            if pooled:
                spread = (
                    np.minimum(spread, 0) * (rivals / (rivals.sum() or 1.0))[:, None]
                )
        # Variances stay positive while (spread + D) (count + D) exceeds the shift.
        half_gap = (spread - counts[:, None]) / 2
        least = (np.sqrt(half_gap**2 + shift) - half_gap).max(axis=1) - counts
        constant = step.constant(own * boost, rivals, least)
        added = self.own_statistics({"counts": constant[None]})["second"][0]
        smoothed = {
            "counts": counts + constant,
            "first": first,
            "second": second + added,
        }
        return self.update({k: v[None] for k, v in smoothed.items()}, constraints)

    def own_statistics(self, statistics: Statistics) -> Statistics:
        counts, covariance = statistics["counts"][0], self.covariance
        each = (
            covariance.variances if covariance.moments == "diag" else covariance.dense()
        )
        second = (
            each.T * (counts.sum() if covariance.moments == "pooled" else counts)
        ).T
        first = np.zeros((1, *self.means.shape))
        return {"counts": counts[None], "first": first, "second": second[None]}

    def impute(self, block: Sequences, posteriors: Array) -> Array:
        """Return the frames with each missing entry replaced by its expectation."""
        frames, incomplete = block.frames.copy(), self._split_off_incomplete(block)[1]
        holed, posteriors = frames[incomplete], posteriors.take(incomplete, axis=1)
        expected = posteriors.T @ self.means
        if self.covariance.moments != "diag":
            precisions = self.covariance.precisions
            missing.add_expected_gaps(
                holed, posteriors, self.means, precisions, expected
            )
        frames[incomplete] = np.where(np.isnan(holed), expected, holed)
        return frames

    def moments(self) -> tuple[Array, Array]:
        return self.means, np.broadcast_to(self.covariance.variances, self.means.shape)

    def cdf(self, block: Sequences) -> Array:
        found = ndtr(self._standard_scores(block))
        return np.broadcast_to(found, (2, *found.shape))

    def _standard_scores(self, block: Sequences) -> Array:
        stds = np.sqrt(self.covariance.variances[:, None])
        return (block.frames - self.means[:, None]) / stds

    def take(self, gaussians: Array, shape: tuple[int, ...] | None = None) -> Gaussians:
        """Select or repeat Gaussians."""
        return Gaussians(self.means[gaussians], self.covariance.take(gaussians), shape)

    def gaps(self, frames: Array, gaussian: int) -> Array:
        """Return the frames less what one Gaussian expects of them."""
        return frames - self.means[gaussian]

    def split(
        self, donors: Array, heirs: Array, sample: Array, responsibilities: Array
    ) -> Gaussians:
        """Replace each heir by a copy of its donor, and part the two.

        They move along the main axis of the `sample` frames that the donor holds.
        """
        order = np.arange(len(self.means))
        order[heirs] = donors
        result = self.take(order, self.shape)
        stds = np.sqrt(np.broadcast_to(self.covariance.variances, self.means.shape))
        for donor, heir in zip(donors, heirs):
            near = responsibilities[donor] > 1e-3 * responsibilities[donor].max()
            gaps = np.nan_to_num(self.gaps(sample[near], donor) / stds[donor])
            step = _main_axis(gaps, responsibilities[donor, near]) * stds[donor]
            result.means[donor] -= step
            result.means[heir] += step
        return result

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        def by_means(statistics: Statistics, natural: bool) -> Array:
            return self.covariance.mean_gradient(statistics["first"], natural)

        owners = partial(index_labels, self.shape[:-1])
        return [
            Parameter("means", self.means.reshape(self.shape), by_means),
            *self.covariance.parameters(self.shape, owners, frozen),
        ]

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((len(states), self.means.shape[1]))
        return self.means[states] + self.covariance.colour(noise, states)


def _pooled_diagonal(counts: Array, scatter: Array) -> Array:
    """Return the scatter as it would be with uncorrelated, pooled variances."""
    proportions = counts / counts.sum() if len(scatter) > 1 else np.ones(1)
    total = scatter.sum(axis=0)
    return np.multiply.outer(
        proportions, total if total.ndim == 1 else np.diag(total.diagonal())
    )


def _main_axis(gaps: Array, weights: Array) -> Array:
    """Return half a deviation along the widest direction, by power iteration."""
    axis = np.cos(np.arange(gaps.shape[1]))
    if len(gaps) < 3:
        return 0.2 * axis
    weights = weights / weights.sum()
    for _ in range(15):
        axis = (weights * (gaps @ axis)) @ gaps + 1e-3 * axis
        variance = np.linalg.norm(axis)
        axis /= variance
    return np.clip(0.5 * np.sqrt(variance) * axis, -1, 1)


def flat_gaussians(
    shape: tuple[int, ...], covariance_type: Any, constraints: Constraints
) -> Gaussians:
    """Return Gaussians, as many as `shape` holds, that each fit all the frames."""
    summary, count = constraints.summary, (math.prod(shape), 1)
    assert summary is not None
    structure, settings = covariance_structure(covariance_type)
    variances = np.maximum(summary.std**2 * summary.varies, constraints.floor)
    covariance = structure.from_variances(np.tile(variances, count), settings)
    return Gaussians(np.tile(summary.mean, count), covariance, (*shape, len(variances)))


def checked_gaussians(
    arrays: Mapping[str, Any], shape: tuple[int, ...], covariance_type: Any
) -> Gaussians:
    """Validate public arrays. `shape` is that of the means."""
    structure, settings = covariance_structure(covariance_type)
    means = check_parameter(arrays["means"], "means", shape).reshape(-1, shape[-1])
    return Gaussians(means, structure.from_arrays(arrays, shape, settings), shape)
