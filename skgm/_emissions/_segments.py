"""Distributions of whole segments.

`cells` has shape (n_states, n_frames, longest): a segment's state, start and length.
Frames in the tail of a longer segment are independent, and `tails` has their table.
"""

from __future__ import annotations

from abc import abstractmethod
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from .._data import Array, Sequences
from .._jit import segments as kernels
from .._training import (
    Constraints,
    Parameter,
    Statistics,
)
from ._emission import Emission, mixed_moments
from ._gaussians import Gaussians
from ._scoring import LOG_2PI
from ._structures import Diagonal


def region_bounds(n_regions: int, longest: int) -> Array:
    """Return the first frame of each region for each length, and then the lengths."""
    products = np.outer(np.arange(n_regions + 1), np.arange(1, longest + 1))
    return (2 * products + n_regions - 1) // (2 * n_regions)


def places(ages: Array, lengths: Array) -> Array:
    """Return how far through its segment each frame is. A tail is at the very end."""
    return np.minimum((ages + 0.5) / lengths, 1.0)


def growth(statistics: Statistics) -> Array:
    """Return what scales each state's frames in a batch up to its "counts"."""
    counts = statistics["counts"]
    return counts / np.maximum(statistics.get("observed", counts), 1e-200)


def averages(sums: Array, counts: Array) -> Array:
    """Divide (n_states, n_frames, n) by (n_states, n_frames), which may be 0."""
    return sums / np.maximum(counts, 1e-300)[..., None]


class SegmentEmission(Emission):
    """`statistics` and `fill` take the posteriors of tails, and those of cells."""

    gaussians: Gaussians

    @property
    def width(self) -> int:
        return self.gaussians.width

    def score(self, block: Sequences) -> tuple[Array, Any]:
        raise ValueError("A SegmentModel has no scores for single frames.")

    @abstractmethod
    def cells(self, block: Sequences, longest: int) -> tuple[Array, Array]:
        """Return the log densities of `cells` and of `tails`."""

    @abstractmethod
    def fill(self, block: Sequences, cells: Array, tails: Array) -> Array:
        """Return the frames with each missing entry at its expectation."""

    @abstractmethod
    def moments_at(
        self, states: Array, ages: Array, lengths: Array
    ) -> tuple[Array, Array]:
        """Return the means and variances of frames at given places in new segments."""

    # The filter's view, as in `_jit.segment_filter`

    @abstractmethod
    def basis(self, ages: Array, lengths: Array) -> Array:
        """Stack the functions of a frame's place in which its score is linear."""

    @abstractmethod
    def increments(self, block: Sequences, longest: int) -> tuple[Array, Array]:
        """Return the filter's `table` and `cells`."""

    @abstractmethod
    def predict(
        self, block: Sequences, frames: Array, by_place: Array, by_age: Array
    ) -> tuple[Array, Array]:
        """Return some blank frames' means and variances in each state."""

    def draw(
        self, states: Array, ages: Array, lengths: Array, rng: np.random.Generator
    ) -> Array:
        """Draw the frames of segments that lie end to end."""
        means, variances = self.moments_at(states, ages, lengths)
        return rng.normal(means, np.sqrt(variances))

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        return self.draw(states, np.zeros_like(states), np.ones_like(states), rng)

    def moments(self) -> tuple[Array, Array]:
        """Return those of each state's segments of one frame."""
        states = np.arange(self.gaussians.shape[0])
        return self.moments_at(states, 0 * states, 1 + 0 * states)

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        return [
            Parameter(
                name,
                value,
                partial(self._derivatives, name),
                bounds=(0.0 if "variances" in name else -np.inf, np.inf),
            )
            for name, value in self.arrays().items()
        ]

    def _derivatives(self, name: str, statistics: Statistics, natural: bool) -> Array:
        raise NotImplementedError


class Regions(SegmentEmission):
    """Equal parts of a segment, each with a Gaussian."""

    def __init__(self, gaussians: Gaussians, n_regions: int) -> None:
        self.gaussians, self.n_regions = gaussians, n_regions

    def arrays(self) -> dict[str, Array]:
        return self.gaussians.arrays()

    def _table(self, block: Sequences) -> Array:
        table = np.ascontiguousarray(self.gaussians.score(block)[0])
        return table.reshape(-1, self.n_regions, block.n_frames)

    def basis(self, ages: Array, lengths: Array) -> Array:
        return (
            np.equal.outer(range(self.n_regions), self._index(0, ages, lengths)) * 1.0
        )

    def increments(self, block: Sequences, longest: int) -> tuple[Array, Array]:
        return np.maximum(self._table(block), -1e290), np.empty((0, 0, 0))

    def predict(
        self, block: Sequences, frames: Array, by_place: Array, by_age: Array
    ) -> tuple[Array, Array]:
        shape = len(by_place), self.n_regions, 1, -1
        means, variances = (own.reshape(shape) for own in self.gaussians.moments())
        weights = averages(by_place.mT, by_place.sum(axis=1))
        found = zip(*map(mixed_moments, weights, means, variances))
        return np.array(next(found)), np.array(next(found))

    def cells(self, block: Sequences, longest: int) -> tuple[Array, Array]:
        table = self._table(block)
        bounds = region_bounds(self.n_regions, longest)
        return kernels.region_cells(table, block.room, bounds), table[:, -1].copy()

    def _weights(self, block: Sequences, cells: Array, tails: Array) -> Array:
        bounds = region_bounds(self.n_regions, cells.shape[2])
        weights = kernels.region_weights(cells, block.room, bounds)
        weights[:, -1] += tails
        return weights.reshape(-1, block.n_frames)

    def statistics(
        self, block: Sequences, posteriors: Array, memo: Array, pooled: bool
    ) -> Statistics:
        weights = self._weights(block, memo, posteriors)
        return self.gaussians.statistics(block, weights, None, pooled)

    def fill(self, block: Sequences, cells: Array, tails: Array) -> Array:
        return self.gaussians.impute(block, self._weights(block, cells, tails))

    def update(self, statistics: Statistics, constraints: Constraints) -> Regions:
        return Regions(self.gaussians.update(statistics, constraints), self.n_regions)

    def discriminate(self, *step: Any) -> Regions:
        return Regions(self.gaussians.discriminate(*step), self.n_regions)

    def own_statistics(self, statistics: Statistics) -> Statistics:
        counts = statistics["counts"].repeat(self.n_regions, axis=1) / self.n_regions
        return self.gaussians.own_statistics({"counts": counts})

    def log_prior(self, constraints: Constraints) -> float:
        return self.gaussians.log_prior(constraints)

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        return self.gaussians.parameters(frozen)

    def _index(self, states: Array | int, ages: Array, lengths: Array) -> Array:
        regions = (2 * ages + 1) * self.n_regions // (2 * lengths)
        return states * self.n_regions + np.minimum(regions, self.n_regions - 1)

    def moments_at(
        self, states: Array, ages: Array, lengths: Array
    ) -> tuple[Array, Array]:
        means, variances = self.gaussians.moments()
        index = self._index(states, ages, lengths)
        return means[index], variances[index]

    def draw(
        self, states: Array, ages: Array, lengths: Array, rng: np.random.Generator
    ) -> Array:
        return self.gaussians.sample(self._index(states, ages, lengths), rng)


class Trends(SegmentEmission):
    """The mean is a polynomial in the place, from 0 to 1, of a frame in its segment.

    `coefficients` has shape (n_states, degree + 1, n_features).
    """

    def __init__(self, coefficients: Array, variances: Array) -> None:
        self.coefficients, self.variances = coefficients, variances
        self.gaussians = Gaussians(coefficients[:, 0].copy(), Diagonal(variances))
        self.n_terms = coefficients.shape[1]
        # Moments are taken about the middle of the trend, where they cancel least.
        self.centres = 0.5 ** np.arange(self.n_terms) @ coefficients
        self.centred = coefficients.copy()
        self.centred[:, 0] -= self.centres

    def arrays(self) -> dict[str, Array]:
        return self.gaussians.arrays() | {"trends": self.coefficients[:, 1:].copy()}

    def _powers(self, longest: int) -> tuple[Array, Array]:
        powers, ages = np.arange(2 * self.n_terms - 1)[:, None], np.arange(longest)
        return (ages + 0.5) ** powers, (ages + 1.0) ** -powers

    def _gaps(self, block: Sequences, state: int) -> Array:
        gaps = block.frames - self.centres[state]
        return np.nan_to_num(gaps, copy=False) if block.has_missing else gaps

    def basis(self, ages: Array, lengths: Array) -> Array:
        powers = np.arange(2 * self.n_terms - 1)
        return places(ages, lengths) ** powers[:, None, None]

    def increments(self, block: Sequences, longest: int) -> tuple[Array, Array]:
        size, seen = self.n_terms, 1.0 - np.isnan(block.frames)
        table = np.empty((len(self.variances), 2 * size - 1, block.n_frames))
        for k, (terms, variances) in enumerate(zip(self.centred, self.variances)):
            gaps, scaled = self._gaps(block, k), terms / variances
            squares = np.zeros((2 * size - 1, len(variances)))
            squares[0] = LOG_2PI + np.log(variances)
            for power, term in enumerate(terms):
                squares[power : power + size] += term * scaled
            table[k] = -0.5 * squares @ seen.T
            table[k, :size] += scaled @ gaps.T
            table[k, 0] -= gaps**2 @ (0.5 / variances)
        return table, np.empty((0, 0, 0))

    def predict(
        self, block: Sequences, frames: Array, by_place: Array, by_age: Array
    ) -> tuple[Array, Array]:
        powers, terms = averages(by_place.mT, by_place[:, 0]), np.arange(self.n_terms)
        gaps = powers[..., terms] @ self.centred
        squares = powers[..., terms[:, None] + terms] @ self.centred[:, None]
        spread = np.maximum((squares * self.centred[:, None]).sum(axis=2) - gaps**2, 0)
        return self.centres[:, None] + gaps, self.variances[:, None] + spread

    def cells(self, block: Sequences, longest: int) -> tuple[Array, Array]:
        table = self.increments(block, longest)[0]
        cells = kernels.trend_cells(table, block.room, *self._powers(longest))
        return cells, table.sum(axis=1)

    def _weights(self, block: Sequences, cells: Array, tails: Array) -> Array:
        powers = self._powers(cells.shape[2])
        return kernels.trend_weights(cells, block.room, *powers) + tails[:, None]

    def statistics(
        self, block: Sequences, posteriors: Array, memo: Array, pooled: bool
    ) -> Statistics:
        weights = self._weights(block, memo, posteriors)
        segments = block.segments(pooled)

        def sums(left: Array, right: Array) -> Array:
            return np.array(
                [left[..., a:b] @ right[a:b] for a, b in pairwise(segments)]
            )

        first, second = [], []
        for k, own in enumerate(weights):
            gaps = self._gaps(block, k)
            first.append(sums(own[: self.n_terms], gaps))
            second.append(sums(own[0], gaps**2))
        return {
            "counts": sums(weights[:, 0], np.ones(block.n_frames)),
            "powers": sums(weights, 1.0 - np.isnan(block.frames)),
            "first": np.stack(first, axis=1),
            "second": np.stack(second, axis=1),
        }

    def _residuals(self, statistics: Statistics) -> tuple[Array, Array, Array]:
        """Return the Gram matrices, and the residuals' first and second moments."""
        terms = np.arange(self.n_terms)
        gram = statistics["powers"][:, :, terms[:, None] + terms]
        first = statistics["first"] - np.einsum("nkpqf,kqf->nkpf", gram, self.centred)
        explained = ((statistics["first"] + first) * self.centred).sum(axis=2)
        return gram, first, statistics["second"] - explained

    def own_statistics(self, statistics: Statistics) -> Statistics:
        powers = statistics["powers"] * growth(statistics)[..., None, None]
        terms = np.arange(self.n_terms)
        gram = powers[:, :, terms[:, None] + terms]
        first = np.einsum("nkpqf,kqf->nkpf", gram, self.centred)
        second = powers[:, :, 0] * self.variances + (first * self.centred).sum(axis=2)
        return {"powers": powers, "first": first, "second": second}

    def update(self, statistics: Statistics, constraints: Constraints) -> Trends:
        gram, first, second = (m[0] for m in self._residuals(statistics))
        names = ["means"] + ["trends"] * (self.n_terms - 1)
        free = np.array([name not in constraints.frozen for name in names])
        counts, gram = gram[:, 0, 0], np.moveaxis(gram, 3, 1)
        # Damping leaves alone what short segments cannot determine.
        damping = (1e-7 * counts + 1e-100)[..., None, None] * np.eye(self.n_terms)
        pulls = (first.mT * free)[..., None]
        step = np.linalg.solve(gram * np.outer(free, free) + damping, pulls)
        variances = self.variances
        if "covariances" not in constraints.frozen:
            scatter = second - (step.mT @ (2 * pulls - gram @ step))[..., 0, 0]
            variances = np.divide(scatter, counts, variances.copy(), where=counts > 0)
            variances = np.maximum(variances, constraints.floor)
        return Trends(self.coefficients + step[..., 0].mT, variances)

    def _derivatives(self, name: str, statistics: Statistics, natural: bool) -> Array:
        gram, first, second = self._residuals(statistics)
        if name == "covariances":
            gradient = second / self.variances - gram[:, :, 0, 0]
            gradient /= np.sqrt(2) if natural else 2 * self.variances
        else:
            first /= (np.sqrt(self.variances) if natural else self.variances)[:, None]
            gradient = first[:, :, 0] if name == "means" else first[:, :, 1:]
        return gradient.reshape(len(gradient), -1)

    def fill(self, block: Sequences, cells: Array, tails: Array) -> Array:
        weights = self._weights(block, cells, tails)[:, : self.n_terms]
        means = np.einsum("kpt,kpf->tf", weights, self.coefficients)
        return np.where(np.isnan(block.frames), means, block.frames)

    def moments_at(
        self, states: Array, ages: Array, lengths: Array
    ) -> tuple[Array, Array]:
        place = places(ages, lengths)[:, None]
        terms = (self.coefficients[states, p] * place**p for p in range(self.n_terms))
        return np.asarray(sum(terms)), self.variances[states]
