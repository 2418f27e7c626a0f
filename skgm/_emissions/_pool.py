"""One pool of Gaussians, which each state mixes with weights of its own."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from .._data import Array, Sequences
from .._training import (
    Constraints,
    Parameter,
    Statistics,
    Table,
    draw_rows,
    segment_sums,
)
from ._emission import Collapse, Emission, mixed_moments
from ._gaussians import Gaussians
from ._rates import segment_products
from ._streams import prefixed, unprefixed

# Below this share of a frame's best density, a state's sum may have lost its terms.
_UNDERFLOW = 1e-100
_LOG_NEGLIGIBLE = -300.0


class SharedPool(Emission):
    """`weights` has shape (n_states, n_components)."""

    def __init__(self, weights: Array, pool: Gaussians) -> None:
        self.weights, self.pool = weights, pool
        self._table = Table("weights", weights, "uses")

    @property
    def width(self) -> int:
        return self.pool.width + sum(self.weights.shape)

    def arrays(self) -> dict[str, Array]:
        return {"weights": self.weights, **self.pool.arrays()}

    def _lost(self, logs: Array, sums: Array) -> Iterator[tuple[int, Array, Array]]:
        """Yield states, the frames where their sums underflow, and the log terms."""
        for state in np.flatnonzero(sums.min(axis=1) < _UNDERFLOW).tolist():
            frames = np.flatnonzero(sums[state] < _UNDERFLOW)
            with np.errstate(divide="ignore"):
                terms = logs[:, frames] + np.log(self.weights[state, :, None])
            yield state, frames, terms

    def score(self, block: Sequences) -> tuple[Array, Any]:
        logs = self.pool.score(block)[0]
        best = logs.max(axis=0)
        densities = np.exp(np.maximum(logs - best, _LOG_NEGLIGIBLE))
        sums = self.weights @ densities
        table = np.log(np.maximum(sums, _UNDERFLOW)) + best
        for state, frames, terms in self._lost(logs, sums):
            table[state, frames] = logsumexp(terms, axis=0)
        return table, (logs, densities, sums)

    def _responsibilities(
        self, posteriors: Array, memo: Any, segments: Array
    ) -> tuple[Array, Array]:
        """Return the pool's posteriors, and each segment's counts of its uses."""
        logs, densities, sums = memo
        ratios = posteriors / np.where(sums < _UNDERFLOW, np.inf, sums)
        responsibilities = densities * (self.weights.T @ ratios)
        uses = self.weights * segment_products(ratios, densities.T, segments)
        for state, frames, terms in self._lost(logs, sums):
            exact = np.exp(terms - logsumexp(terms, axis=0)) * posteriors[state, frames]
            responsibilities[:, frames] += exact
            owners = np.searchsorted(segments, frames, "right") - 1
            np.add.at(uses[:, state], owners, exact.T)
        return responsibilities, uses

    def statistics(
        self, block: Sequences, posteriors: Array, memo: Any, pooled: bool
    ) -> Statistics:
        segments = block.segments(pooled)
        responsibilities, uses = self._responsibilities(posteriors, memo, segments)
        inner = prefixed(
            "pool", self.pool.statistics(block, responsibilities, None, pooled)
        )
        return {"counts": segment_sums(posteriors, segments), "uses": uses, **inner}

    def own_statistics(self, statistics: Statistics) -> Statistics:
        counts = statistics["counts"]
        uses = counts[..., None] * self.weights
        inner = {"counts": uses.sum(axis=1)}
        inner = prefixed("pool", self.pool.own_statistics(inner))
        return {"counts": counts.copy(), "uses": uses, **inner}

    def update(self, statistics: Statistics, constraints: Constraints) -> SharedPool:
        pool = self.pool.update(unprefixed("pool", statistics), constraints)
        return SharedPool(self._table.update(statistics, constraints), pool)

    def discriminate(
        self, numerator: Statistics, denominator: Statistics, *step: Any
    ) -> SharedPool:
        own, rivals = unprefixed("pool", numerator), unprefixed("pool", denominator)
        weights = self._table.discriminate(numerator, denominator, *step)
        return SharedPool(weights, self.pool.discriminate(own, rivals, *step))

    def moments(self) -> tuple[Array, Array]:
        return mixed_moments(self.weights, *self.pool.moments())

    def cdf(self, block: Sequences) -> Array:
        return np.einsum("km,smtf->sktf", self.weights, self.pool.cdf(block))

    def collapsed(
        self, statistics: Statistics, constraints: Constraints
    ) -> list[Collapse]:
        return self.pool.collapsed(unprefixed("pool", statistics), constraints)

    def impute(self, block: Sequences, posteriors: Array) -> Array:
        memo = self.score(block)[1]
        responsibilities = self._responsibilities(
            posteriors, memo, block.segments(True)
        )[0]
        return self.pool.impute(block, responsibilities)

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        own = partial(unprefixed, "pool")
        pool = [p.reading(own) for p in self.pool.parameters(frozen)]
        return [*pool, self._table.parameter()]

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        return self.pool.sample(draw_rows(self.weights, states, rng), rng)
