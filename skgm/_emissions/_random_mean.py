"""The segmental HMM: each segment draws a mean of its own, and its frames from that."""

from __future__ import annotations

import numpy as np

from .._data import Array, Sequences
from .._jit import segments as kernels
from .._training import Constraints, Statistics, segment_sums
from ._gaussians import Gaussians
from ._scoring import LOG_2PI
from ._segments import SegmentEmission, averages, growth
from ._structures import Diagonal

_INNER_STEPS = 5


class RandomMeans(SegmentEmission):
    """Variances are `within` a segment and `between` segments; all are diagonal."""

    def __init__(self, means: Array, within: Array, between: Array) -> None:
        self.means, self.within, self.between = means, within, between
        self.gaussians = Gaussians(means, Diagonal(within + between))

    def arrays(self) -> dict[str, Array]:
        return {
            "means": self.means,
            "covariances": self.within,
            "mean_variances": self.between,
        }

    def _by_count(self, longest: int) -> tuple[Array, Array]:
        """Return each count of frames, and the precision of the average of so many."""
        n = np.arange(longest + 1.0)[:, None]
        return n, n / (self.within[:, None] + n * self.between[:, None])

    def cells(self, block: Sequences, longest: int) -> tuple[Array, Array]:
        n, gains = self._by_count(longest)
        constants = n * (LOG_2PI + np.log(self.within))[:, None]
        constants += np.log1p(n * (self.between / self.within)[:, None])
        cells = kernels.level_cells(
            block.frames, block.room, self.means, 1 / self.within, gains, constants
        )
        return cells, cells[:, :, 0].copy()

    def statistics(
        self, block: Sequences, posteriors: Array, memo: Array, pooled: bool
    ) -> Statistics:
        # A frame in a tail is distributed as a segment of one frame is.
        memo[:, :, 0] += posteriors
        room, segments = block.room, block.segments(pooled)
        moments, scatter = kernels.level_moments(
            block.frames, room, segments, self.means, memo
        )
        seen = np.minimum(np.arange(1.0, memo.shape[2] + 1), room[:, None])
        counts = segment_sums(np.einsum("ksd,sd->ks", memo, seen), segments)
        return {"counts": counts, "averages": moments, "scatter": scatter}

    def own_statistics(self, statistics: Statistics) -> Statistics:
        counts = statistics["averages"][0, 0] * growth(statistics)[0, :, None, None]
        n = np.maximum(np.arange(counts.shape[1]), 1)[:, None]
        second = counts * (self.between[:, None] + self.within[:, None] / n)
        return {
            "averages": np.array([[counts, 0 * counts, second]]),
            "scatter": ((n - 1) * counts).sum(axis=1)[None] * self.within,
        }

    def update(self, statistics: Statistics, constraints: Constraints) -> RandomMeans:
        """Alternate generalised least squares for the means and EM for variances."""
        (counts, first, second), model = statistics["averages"][0], self
        n = np.arange(counts.shape[1])[:, None]
        n_frames, n_segments = (n * counts).sum(axis=1), counts[:, 1:].sum(axis=1)

        def ratio(name: str, top: Array, bottom: Array, old: Array) -> Array:
            used = (bottom > 1e-200) & (name not in constraints.frozen)
            new = np.divide(top, bottom, old.copy(), where=used)
            return new if name == "means" else np.maximum(new, constraints.floor * used)

        step = np.zeros_like(self.means)
        for _ in range(_INNER_STEPS):
            gains, between = model._by_count(len(n) - 1)[1], model.between[:, None]
            trust = gains * between
            weights = gains / gains[:, -1:]
            step = ratio(
                "means", (weights * first).sum(1), (weights * counts).sum(1), step
            )
            squares = second - step[:, None] * (2 * first - step[:, None] * counts)
            rest = model.within[:, None] / (model.within[:, None] + n * between)
            doubt = counts * between * rest
            inner = statistics["scatter"][0] + (n * (rest**2 * squares + doubt)).sum(1)
            outer = (trust**2 * squares + doubt)[:, 1:].sum(axis=1)
            model = RandomMeans(
                self.means + step,
                ratio("covariances", inner, n_frames, model.within),
                ratio("mean_variances", outer, n_segments, model.between),
            )
        return model

    def _derivatives(self, name: str, statistics: Statistics, natural: bool) -> Array:
        counts, first, second = np.moveaxis(statistics["averages"], 1, 0)
        n, gains = self._by_count(counts.shape[2] - 1)
        if name == "means":
            gradient = (gains * first).sum(axis=2)
            unit = np.sqrt(self.within + self.between)
        elif name == "mean_variances":
            gradient = (gains * (gains * second - counts)).sum(axis=2) / 2
            unit = np.sqrt(2) * self.between
        else:
            excess = statistics["scatter"] / self.within
            excess -= (np.maximum(n - 1, 0) * counts).sum(axis=2)
            shared = gains * (gains * second - counts) / np.maximum(n, 1)
            gradient = (excess / self.within + shared.sum(axis=2)) / 2
            unit = np.sqrt(2) * self.within
        return (gradient * unit if natural else gradient).reshape(len(gradient), -1)

    def _level(self, state: Array | int, n: Array, sums: Array) -> tuple[Array, Array]:
        """Return a segment's expected mean and its variance, given `n` frames' sum."""
        means, within, between = (v[state] for v in self.arrays().values())
        gain = between / (within + n * between)
        return means + gain * (sums - n * means), gain * within

    def fill(self, block: Sequences, cells: Array, tails: Array) -> Array:
        room, frames = block.room, block.frames
        filled, means = np.nan_to_num(frames), tails.T @ self.means
        ahead = [np.flatnonzero(room > d) for d in range(cells.shape[2])]
        n, sums = np.zeros_like(filled), np.zeros_like(filled)
        # Each segment's level enters at its first frame and leaves after its last.
        changes = np.zeros((len(frames) + 1, frames.shape[1]))
        origin = self.means.mean(axis=0)
        for d, starts in enumerate(ahead):
            n[starts] += ~np.isnan(frames[starts + d])
            sums[starts] += filled[starts + d]
            stops = np.arange(len(frames)) + np.minimum(room, d + 1)
            for k, weights in enumerate(cells[:, :, d, None]):
                levels = weights * (self._level(k, n, sums)[0] - origin)
                changes[:-1] += levels
                np.subtract.at(changes, stops, levels)
        means += changes[:-1].cumsum(axis=0) + np.outer(1 - tails.sum(axis=0), origin)
        return np.where(np.isnan(frames), means, frames)

    def moments_at(
        self, states: Array, ages: Array, lengths: Array
    ) -> tuple[Array, Array]:
        return self.means[states], (self.within + self.between)[states]

    def basis(self, ages: Array, lengths: Array) -> Array:
        return np.empty((0, 0, 0))

    def increments(self, block: Sequences, longest: int) -> tuple[Array, Array]:
        return np.empty((len(self.means), 0, 0)), self.cells(block, longest)[0]

    def predict(
        self, block: Sequences, frames: Array, by_place: Array, by_age: Array
    ) -> tuple[Array, Array]:
        states, weights = np.arange(len(by_age))[:, None], by_age[..., None]
        n, sums = np.zeros((2, len(frames), block.n_features))
        # A frame in a tail is distributed as a first frame is.
        second = (weights[:, 0] + weights[:, -1]) * self.between[:, None]
        first, times = np.zeros_like(second), block.times[frames]
        for age in range(1, min(by_age.shape[1] - 1, times.max() + 1)):
            past = block.frames[frames - np.minimum(age, times)]
            n, sums = n + ~np.isnan(past), sums + np.nan_to_num(past)
            levels, doubt = self._level(states, n, sums)
            levels -= self.means[:, None]
            first += weights[:, age] * levels
            second += weights[:, age] * (levels**2 + doubt)
        first, second = (averages(own, by_age.sum(axis=1)) for own in (first, second))
        spread = np.maximum(second - first**2, 0)
        return self.means[:, None] + first, self.within[:, None] + spread

    def draw(
        self, states: Array, ages: Array, lengths: Array, rng: np.random.Generator
    ) -> Array:
        fresh = (ages == 0) | (ages >= lengths)
        levels = rng.normal(
            self.means[states[fresh]], self.between[states[fresh]] ** 0.5
        )
        return rng.normal(levels[fresh.cumsum() - 1], np.sqrt(self.within[states]))
