"""Baum-Welch over whole transcripts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._data import Array, Sequences
from .._emissions import Emission, Mixture
from .._training import Constraints, Statistics, Trainable, reestimate, sum_statistics
from ._transcripts import Library

# Neither staying nor leaving is ever ruled out by a few training examples.
_LEAST_CHANCE = 1e-3


def state_table(emission: Emission, block: Sequences) -> Array:
    """Return scores of shape (n_frames, n_states), a window at a time."""
    windows = block.windows(emission.width)
    parts = [emission.score(window)[0].T for window in windows]
    return np.ascontiguousarray(np.concatenate(parts))


@dataclass(frozen=True, eq=False)
class EmbeddedModel(Trainable):
    """Tied states, and a graph for each utterance. `Sequences.states` tells which.

    Attributes
    ----------
    library : Library
        Scored as if every choice were even.
    transcripts : list of ndarray
    chances : ndarray of shape (n_choices, 2)
        Of staying and leaving, for each state of each unit. The last row is of taking
        silence and leaving it out.
    outcomes : ndarray of shape (n_edges,)
        Each edge's flat index into `chances`, or -1.
    """

    emission: Mixture
    library: Library
    transcripts: list[Array]
    chances: Array
    outcomes: Array

    @property
    def width(self) -> int:
        return self.emission.width + 2 * len(self.emission.weights)

    @cached_property
    def _scored(self) -> Library:
        changes = np.append(np.log(2 * self.chances), 0.0)[self.outcomes]
        return replace(self.library, scores=self.library.scores + changes)

    def with_emission(self, emission: Mixture) -> EmbeddedModel:
        return replace(self, emission=emission)

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        assert pooled and block.states is not None
        emission, library = self.emission, self._scored
        # The Gaussians' scores for a long utterance are not kept, but computed again.
        windows = list(block.windows(emission.width))
        if len(windows) == 1:
            scores, memo = emission.score(block)
            table = np.ascontiguousarray(scores.T)
        else:
            table, memo = state_table(emission, block), None
        posteriors, counts = np.zeros_like(table), np.zeros(len(self.outcomes))
        total = 0.0
        for a, b, weight in zip(block.offsets, block.offsets[1:], block.weights):
            nodes = library.nodes(self.transcripts[block.states[a]])
            own = np.zeros_like(counts)
            total += weight * library.smooth(table[a:b], nodes, posteriors[a:b], own)
            posteriors[a:b] *= weight
            counts += weight * own
        cuts = np.cumsum([window.n_frames for window in windows])
        statistics = sum_statistics(
            emission.statistics(
                window, part.T.copy(), memo or emission.score(window)[1], True
            )
            for window, part in zip(windows, np.split(posteriors, cuts))
        )
        choices = np.bincount(self.outcomes + 1, counts, self.chances.size + 1)[1:]
        return statistics | {
            "choices": choices.reshape(1, -1, 2),
            "log_likelihood": np.array([total]),
        }

    def update(self, statistics: Statistics, constraints: Constraints) -> EmbeddedModel:
        chances = reestimate(statistics["choices"][0], self.chances)
        return replace(
            self,
            emission=self.emission.update(statistics, constraints),
            chances=np.clip(chances, _LEAST_CHANCE, 1 - _LEAST_CHANCE),
        )

    def revive(
        self, statistics: Statistics, constraints: Constraints
    ) -> EmbeddedModel | None:
        emission = self.emission.revive(statistics, constraints)
        return None if emission is None else self.with_emission(emission)
