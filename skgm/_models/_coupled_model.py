"""Coupled chains, each of which emits one stream."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._chains._coupled import CoupledChains
from .._data import Array, Sequences
from .._emissions import Emission, Part, Streams
from .._emissions._streams import prefixed
from .._training import Statistics, segment_sums
from ._chain_model import ChainModel


class ChainStreams(Streams):
    """Streams over joint states, of which each part sees only its own chain's.

    `members` is that of `CoupledChains`.
    """

    def __init__(self, parts: list[Part], members: Array) -> None:
        super().__init__(parts)
        self.members, self.digits = members, members.argmax(axis=1)

    def with_emissions(self, emissions: Iterable[Emission]) -> ChainStreams:
        return ChainStreams(super().with_emissions(emissions).parts, self.members)

    def score(self, block: Sequences) -> tuple[Array, Any]:
        tables, memos = zip(*(p.emission.score(p.of(block)) for p in self.parts))
        total = np.zeros((self.digits.shape[1], block.n_frames))
        for part, table, digits in zip(self.parts, tables, self.digits):
            if part.weight:
                total += (part.weight * table)[digits]
        return total, memos

    def statistics(
        self, block: Sequences, posteriors: Array, memo: Any, pooled: bool
    ) -> Statistics:
        result = {"counts": segment_sums(posteriors, block.segments(pooled))}
        for part, own, inner in zip(self.parts, self.members @ posteriors, memo):
            sums = part.emission.statistics(part.of(block), own, inner, pooled)
            result |= prefixed(part.name, sums)
        return result

    def own_statistics(self, statistics: Statistics) -> Statistics:
        result = {"counts": statistics["counts"].copy()}
        for part, members in zip(self.parts, self.members):
            counts = {"counts": result["counts"] @ members.T}
            result |= prefixed(part.name, part.emission.own_statistics(counts))
        return result

    def _part_moments(self) -> list[tuple[Array, Array]]:
        pairs = zip(super()._part_moments(), self.digits)
        return [(means[own], variances[own]) for (means, variances), own in pairs]

    def impute(self, block: Sequences, posteriors: Array) -> Array:
        pairs = zip(self.parts, self.members @ posteriors)
        return self._join(p.emission.impute(p.of(block), own) for p, own in pairs)

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        pairs = zip(self.parts, self.digits)
        return self._join(p.emission.sample(own[states], rng) for p, own in pairs)


def join_labels(labels: Iterable[Array], n_own: int) -> Array:
    """Pack each chain's known state, or -1, as the digits of one number a frame."""
    return np.sum([(own + 1) * (n_own + 1) ** k for k, own in enumerate(labels)], 0)


def chain_labels(joined: Array, chain: int, n_own: int) -> Array:
    """Undo `join_labels` for one chain."""
    return joined // (n_own + 1) ** chain % (n_own + 1) - 1


class CoupledModel(ChainModel):
    """The `states` of its data are those of `join_labels`."""

    chain: CoupledChains
    has_higher_derivatives = False

    def _score(self, block: Sequences) -> tuple[Array, Any]:
        table, memo = self.emission.score(block)
        if block.states is not None:
            for index, digits in enumerate(self.chain.digits):
                known = chain_labels(block.states, index, self.chain.starts.shape[1])
                table[(known != digits[:, None]) & (known >= 0)] = -np.inf
        return table, memo

    def is_solved_in_one_step(self, data: Sequences) -> bool:
        return False
