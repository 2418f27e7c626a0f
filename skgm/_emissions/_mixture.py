"""A mixture of Gaussians in each state."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._data import Array, Sequences, check_distribution
from .._jit import softmax
from .._training import (
    SMALLEST_PROBABILITY,
    Constraints,
    Outlook,
    Parameter,
    Statistics,
    Table,
    recounted,
)
from ._cuts import two_groups
from ._emission import Collapse, Emission
from ._gaussians import Gaussians

# In frames.
_STARVED = 0.5


class Mixture(Emission):
    """`weights` has shape (n_states, n_mix); components are ordered state by state."""

    def __init__(self, weights: Array, components: Gaussians) -> None:
        self.weights, self.components = weights, components
        self.closed_form = weights.shape[1] == 1 and components.closed_form
        with np.errstate(divide="ignore"):
            self._log_weights = np.log(weights)

    @classmethod
    def over(cls, components: Gaussians, weights: Any = None) -> Mixture:
        """Mix the last axis of the Gaussians, by public weights or else evenly."""
        shape = components.shape[:-1]
        if weights is None:
            weights = np.full(shape, 1 / shape[-1])
        weights = check_distribution(weights, "weights", shape)
        return cls(weights.reshape(-1, shape[-1]), components)

    @property
    def width(self) -> int:
        return self.components.width

    @property
    def _table(self) -> Table:
        public = self.weights.reshape(self.components.shape[:-1])
        return Table("weights", public, "counts")

    def arrays(self) -> dict[str, Array]:
        return {"weights": self._table.values, **self.components.arrays()}

    def score(self, block: Sequences) -> tuple[Array, Any]:
        """The memo starts with each component's responsibility within its state."""
        responsibilities, memo = self.components.score(block)
        if self.weights.shape[1] == 1:
            return responsibilities, (np.ones_like(responsibilities), memo)
        return softmax.responsibilities_of(responsibilities, self._log_weights), (
            responsibilities,
            memo,
        )

    def statistics(
        self, block: Sequences, posteriors: Array, memo: Any, pooled: bool
    ) -> Statistics:
        responsibilities, inner_memo = memo
        softmax.weigh_responsibilities(responsibilities, posteriors)
        return self.components.statistics(block, responsibilities, inner_memo, pooled)

    def update(self, statistics: Statistics, constraints: Constraints) -> Mixture:
        weights = self._table.update(statistics, constraints)
        components = self.components.update(statistics, constraints)
        return Mixture(weights.reshape(self.weights.shape), components)

    def discriminate(self, *step: Any) -> Mixture:
        weights = self._table.discriminate(*step).reshape(self.weights.shape)
        return Mixture(weights, self.components.discriminate(*step))

    def own_statistics(self, statistics: Statistics) -> Statistics:
        totals = statistics["counts"].reshape(len(self.weights), -1).sum(axis=1)
        counts = totals[:, None] * self.weights
        return self.components.own_statistics(
            recounted(statistics, counts.reshape(1, -1))
        )

    def tally(self, block: Sequences, labels: Array) -> Statistics:
        """Give each frame to the likeliest component of its state."""
        n_states, n_mix = self.weights.shape
        if n_mix > 1:
            table = self.components.score(block)[0].reshape(n_states, n_mix, -1)
            chosen = table.argmax(axis=1)[:, None] == np.arange(n_mix)[:, None]
            labels = (chosen * labels[:, None]).reshape(n_states * n_mix, -1)
        return self.components.tally(block, labels)

    def start(self, statistics: Statistics, constraints: Constraints) -> Mixture:
        weights = self._table.update(statistics, constraints).reshape(
            self.weights.shape
        )
        # A component with no frames yet may come to have some.
        weights = 0.99 * weights + 0.01 * self.weights
        return Mixture(weights, self.components.start(statistics, constraints))

    def collapsed(self, *context: Any) -> list[Collapse]:
        return self.components.collapsed(*context)

    def doubled(
        self, n_mix: int, statistics: Statistics, constraints: Constraints
    ) -> Mixture:
        size = min(2 * self.weights.shape[1], n_mix)
        if size <= self.weights.shape[1]:
            return self
        return self.grow(size, statistics["counts"], constraints)

    def forecast(
        self, future: Sequences, outlook: Outlook, spread: bool
    ) -> tuple[Array, Array]:
        if self.weights.shape[1] > 1:
            outlook = outlook.through(self._by_state)
        return self.components.forecast(future, outlook, spread)

    @cached_property
    def _by_state(self) -> Any:
        units, n_mix = np.arange(self.weights.size), self.weights.shape[1]
        return csr_array((self.weights.ravel(), (units // n_mix, units)))

    def impute(self, block: Sequences, posteriors: Array) -> Array:
        responsibilities = self.score(block)[1][0]
        softmax.weigh_responsibilities(responsibilities, posteriors)
        return self.components.impute(block, responsibilities)

    def revive(
        self, statistics: Statistics, constraints: Constraints
    ) -> Mixture | None:
        if statistics["counts"].min() >= _STARVED * constraints.one_frame:
            return None
        # A split would change the weights and covariances as well as the means.
        if constraints.frozen & self.arrays().keys():
            return None
        return self._split_heaviest(
            statistics["counts"].reshape(self.weights.shape), constraints
        )

    def grow(self, n_mix: int, counts: Array, constraints: Constraints) -> Mixture:
        """Split up to `n_mix` components a state. Those with no data stay idle."""
        n_states, old = self.weights.shape
        copied = np.arange(n_states)[:, None] * old + np.arange(n_mix) % old
        shape = (n_states, n_mix, self.components.shape[-1])
        padding = ((0, 0), (0, n_mix - old))
        padded = Mixture(
            np.pad(self.weights, padding, constant_values=SMALLEST_PROBABILITY),
            self.components.take(copied.ravel(), shape),
        )
        counts = np.pad(counts.reshape(n_states, old), padding)
        return padded._split_heaviest(counts, constraints) or padded

    def _split_heaviest(
        self, counts: Array, constraints: Constraints
    ) -> Mixture | None:
        """Give each starved component half of one of the heaviest in its state."""
        frames = counts / constraints.one_frame
        starved = (frames < _STARVED) & (self.weights > 0)
        enough = 2 * self.components.covariance.frames_needed
        pairs = [
            (state * counts.shape[1] + donor, state * counts.shape[1] + heir)
            for state in np.flatnonzero(starved.any(axis=1))
            for donor, heir in zip(
                np.argsort(-counts[state]), np.flatnonzero(starved[state])
            )
            if frames[state, donor] > enough - 1e-6
        ]
        if not pairs or constraints.summary is None:
            return None
        donors, heirs = np.array(pairs).T
        sample = constraints.summary.sample
        responsibilities = self.components.score(
            Sequences.from_rows(sample, has_missing=True)
        )[0]
        softmax.responsibilities_of(
            responsibilities, np.log(counts.reshape(1, -1) + SMALLEST_PROBABILITY)
        )
        responsibilities *= constraints.summary.sample_weights
        weights = self.weights.ravel().copy()
        weights[donors] = weights[heirs] = (weights[donors] + weights[heirs]) / 2
        components = self.components.split(donors, heirs, sample, responsibilities)
        # A donor's own variances hide groups along a feature from its main axis.
        for donor, heir in pairs:
            near = responsibilities[donor] > 1e-3 * responsibilities[donor].max()
            mean = self.components.means[donor]
            gaps = np.nan_to_num(self.components.gaps(sample[near], donor))
            if near.any() and (
                groups := two_groups(gaps, responsibilities[donor, near])
            ):
                components.means[[donor, heir]] = mean + groups
        return Mixture(weights.reshape(counts.shape), components)

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        return [*self.components.parameters(frozen), self._table.parameter()]

    def moments(self) -> tuple[Array, Array]:
        means, variances = (
            moment.reshape(*self.weights.shape, -1)
            for moment in self.components.moments()
        )
        weights = (self.weights / self.weights.sum(axis=1, keepdims=True))[..., None]
        centres = (weights * means).sum(axis=1)
        spreads = variances + (means - centres[:, None]) ** 2
        return centres, (weights * spreads).sum(axis=1)

    def cdf(self, block: Sequences) -> Array:
        each = self.components.cdf(block)
        each = each.reshape(2, *self.weights.shape, *each.shape[2:])
        return np.einsum("km,skmtf->sktf", self.weights, each)

    def choose(self, states: Array, rng: np.random.Generator) -> Array:
        """Draw the index of a component for each entry of `states`."""
        bounds = np.cumsum(self.weights, axis=1)
        within = (
            rng.random((len(states), 1)) >= (bounds / bounds[:, -1:])[states]
        ).sum(axis=1)
        return states * self.weights.shape[1] + within

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        return self.components.sample(self.choose(states, rng), rng)

    def simulate(
        self, block: Sequences, states: Array, rng: np.random.Generator
    ) -> Array:
        return self.components.simulate(block, self.choose(states, rng), rng)
