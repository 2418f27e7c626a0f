"""Independent counts or bits, each described by its mean."""

from __future__ import annotations

from abc import abstractmethod
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import gammaincc, gammaln

from .._data import Array, Sequences
from .._training import (
    Constraints,
    ExtendedStep,
    Parameter,
    Statistics,
    segment_sums,
)
from ._emission import Emission

# Training stops this far short of ruling a value out, so new data score finitely.
_MARGIN = 1e-10
# The least variance that a natural derivative is measured by.
_RAREST_UNIT = 1e-2


def segment_products(table: Array, values: Array, segments: Array) -> Array:
    """Return table @ values over each segment's frames: (n_segments, n_rows, n)."""
    return np.array([table[:, a:b] @ values[a:b] for a, b in pairwise(segments)])


class Rates(Emission):
    """`means` has shape (n_states, n_features); `name` is its public name."""

    closed_form = True
    name: ClassVar[str]
    largest: ClassVar[float]

    def __init__(self, means: Array) -> None:
        self.means = means

    @abstractmethod
    def _log_densities(self, values: Array, seen: Array) -> Array:
        """Score frames that have zeros in place of their missing entries."""

    @property
    def width(self) -> int:
        return len(self.means) + 2 * self.means.shape[1]

    def arrays(self) -> dict[str, Array]:
        return {self.name: self.means}

    def score(self, block: Sequences) -> tuple[Array, Any]:
        return self._log_densities(*_observed(block)), None

    def statistics(
        self, block: Sequences, posteriors: Array, memo: Any, pooled: bool
    ) -> Statistics:
        """Add the "sums" of each feature, and the count of frames it is "seen" in."""
        segments, (values, seen) = block.segments(pooled), _observed(block)
        return {
            "counts": segment_sums(posteriors, segments),
            "sums": segment_products(posteriors, values, segments),
            "seen": segment_products(posteriors, seen, segments),
        }

    def own_statistics(self, statistics: Statistics) -> Statistics:
        counts = statistics["counts"]
        seen = counts[..., None] * np.ones_like(self.means)
        return {"counts": counts.copy(), "sums": seen * self.means, "seen": seen}

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        if self.name in constraints.frozen:
            return self
        sums, seen = statistics["sums"][0], statistics["seen"][0]
        means = np.divide(sums, seen, out=self.means.copy(), where=seen > 0)
        return type(self)(np.clip(means, _MARGIN, self.largest - _MARGIN))

    def discriminate(
        self,
        numerator: Statistics,
        denominator: Statistics,
        constraints: Constraints,
        step: ExtendedStep,
    ) -> Self:
        own, rivals = numerator["seen"][0], denominator["seen"][0]
        boost = step.boost(own)
        seen = own * boost - rivals
        sums = numerator["sums"][0] * boost - denominator["sums"][0]
        # The new mean stays in its range for any constant above this.
        means = np.clip(self.means, _MARGIN, self.largest - _MARGIN)
        least = np.maximum(-sums / means, -seen)
        if self.largest == 1:
            least = np.maximum(least, (sums - seen) / (1 - means))
        constant = step.constant(own * boost, rivals, least)
        smoothed = {"sums": sums + constant * means, "seen": seen + constant}
        return self.update({k: v[None] for k, v in smoothed.items()}, constraints)

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        def gradient(statistics: Statistics, natural: bool) -> Array:
            excess = statistics["sums"] - statistics["seen"] * self.means
            if natural:
                excess /= np.sqrt(np.maximum(self.moments()[1], _RAREST_UNIT))
            return excess

        bounds = 0.0, self.largest
        return [Parameter(self.name, self.means, gradient, bounds=bounds, linked=True)]


class Poisson(Rates):
    name, largest = "lambdas", np.inf

    def _log_densities(self, values: Array, seen: Array) -> Array:
        table = _log_powers(self.means, values) - self.means @ seen.T
        return table - gammaln(values + 1).sum(axis=1)

    def moments(self) -> tuple[Array, Array]:
        return self.means, self.means

    def cdf(self, block: Sequences) -> Array:
        counts = np.array([block.frames, block.frames + 1])[:, None]
        return np.where(counts == 0, 0.0, gammaincc(counts, self.means[:, None]))

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        if self.means.max() > 9e18:
            raise ValueError("Counts cannot be drawn at a rate above 9e18.")
        return rng.poisson(self.means[states])


class Bernoulli(Rates):
    name, largest = "probabilities", 1.0

    def _log_densities(self, values: Array, seen: Array) -> Array:
        ones = _log_powers(self.means, values)
        return ones + _log_powers(1 - self.means, seen - values)

    def moments(self) -> tuple[Array, Array]:
        return self.means, self.means * (1 - self.means)

    def cdf(self, block: Sequences) -> Array:
        bits, zeros = block.frames, 1 - self.means[:, None]
        return np.array([bits * zeros, bits + (1 - bits) * zeros])

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        return rng.binomial(1, self.means[states])


def _observed(block: Sequences) -> tuple[Array, Array]:
    if not block.has_missing:
        return block.frames, np.ones_like(block.frames)
    seen = ~np.isnan(block.frames)
    return np.where(seen, block.frames, 0.0), seen.astype(np.float64)


def _log_powers(bases: Array, powers: Array) -> Array:
    """Return log(bases) @ powers.T, taking 0 log 0 as 0."""
    table = np.log(np.where(bases > 0, bases, 1.0)) @ powers.T
    if not bases.all():
        table[(bases == 0) @ powers.T > 0] = -np.inf
    return table
