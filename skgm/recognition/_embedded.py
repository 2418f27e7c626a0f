"""Baum-Welch over whole transcripts, and EM on frames whose states are known."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from .._chains import safe_log
from .._data import Array, Parts, Sequences
from .._emissions import Mixture
from .._training import Constraints, Statistics, Trainable, parallel_map
from ._scoring import SomeStates, utterances_of
from ._transcripts import Graph
from ._trellis import WIDEST_BAND, Sweep

# No transition or silence is ever ruled out by a few training examples.
_LEAST_CHANCE = 1e-3
# In nats. Training drops the paths that are this far below a frame's best.
TRAINING_BEAM = 250.0
# Each utterance is scored apart, so a block need not fit the cache.
_WIDTH = 40
# Fewer frames than this do not pay for a call, so they share one with the next state.
_CHUNK = 128


@dataclass(frozen=True, eq=False)
class Utterances(Sequences):
    """Sequences with their transcripts. Each frame's `states` indexes `graphs`."""

    graphs: Any = None

    @property
    def graph(self) -> Graph:
        """That of the first utterance."""
        assert self.states is not None
        return self.graphs[self.states[0]]


@dataclass(frozen=True, eq=False)
class _Derived(Sequences):
    held: Any = None

    @property
    def parts(self) -> Parts:
        return self.held


def derive(data: Sequences, function: Callable[..., Any], *others: Parts) -> Sequences:
    """Change each partition of the data where it lies, and keep the frames' weights."""
    held = data.parts.map(function, *others)
    return _Derived(
        data.values, data.offsets, data.weights, data.has_missing, held=held
    )


def with_graphs(part: Sequences, graphs: Array) -> Utterances:
    numbers = np.repeat(np.arange(len(part)), part.lengths)
    fields = part.values, part.offsets, part.weights, part.has_missing
    return Utterances(*fields, states=numbers, graphs=graphs)


def for_each(function: Callable[[Any], Any], part: Sequences) -> list[Any]:
    """Apply a function to each utterance, on threads."""

    def run(block: Sequences) -> list[Any]:
        return list(map(function, utterances_of(block)))

    return [
        each for found in parallel_map(run, part.blocks(4 * _WIDTH)) for each in found
    ]


@dataclass(frozen=True, eq=False)
class KnownStates(Trainable):
    """Tied states, for frames that `Sequences.states` assigns to them, or to -1."""

    emission: Mixture

    @property
    def width(self) -> int:
        return _WIDTH

    def with_emission(self, emission: Mixture) -> Self:
        return replace(self, emission=emission)

    def _chunks(self, rows: Sequences) -> Iterator[tuple[int, int, SomeStates, Any]]:
        """Yield runs of sorted rows, their states, and their cells in the scores."""
        assert rows.states is not None
        changes = np.flatnonzero(np.diff(rows.states, prepend=-2))
        states = np.maximum(rows.states, 0)
        cuts = changes[np.unique(changes // _CHUNK, return_index=True)[1]]
        for a, b in pairwise([*cuts.tolist(), len(states)]):
            own, index = np.unique(states[a:b], return_inverse=True)
            yield a, b, SomeStates(self.emission, own, rows), (index, np.arange(b - a))

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        rows = by_state(block)
        assert pooled and rows.states is not None
        weights = rows.weights * (rows.states >= 0)
        totals = {"log_likelihood": np.zeros(1)}
        for a, b, some, cells in self._chunks(rows):
            scores = some.scores(a, b)
            posteriors = np.zeros_like(scores)
            posteriors[cells] = weights[a:b]
            totals["log_likelihood"] += scores[cells] @ weights[a:b]
            some.add_statistics(totals, a, b, posteriors)
        return totals

    def score_frames(self, data: Sequences) -> Array:
        """Return each frame's log density in its state. It means nothing for -1."""
        assert data.states is not None
        scores, order = np.empty(data.n_frames), np.argsort(data.states, kind="stable")
        for a, b, some, cells in self._chunks(by_state(data)):
            scores[order[a:b]] = some.scores(a, b)[cells]
        return scores

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        return self.with_emission(self.emission.update(statistics, constraints))


def by_state(data: Sequences) -> Sequences:
    """Make the frames the rows of a table, sorted by their states."""
    assert data.states is not None
    in_order = (data.states[1:] >= data.states[:-1]).all()
    order: Any = slice(None) if in_order else np.argsort(data.states, kind="stable")
    rows = Sequences.from_rows(data.frames[order], data.has_missing)
    return replace(rows, weights=data.frame_weights[order], states=data.states[order])


@dataclass(frozen=True, eq=False)
class EmbeddedModel(Trainable):
    """Tied states and probabilities, for `Utterances`.

    `tying`, `chances` and `groups` are as in `Transcripts`. `imagined` counts are added
    to each outcome's, and one that is infinite holds its probability as it is. Nothing
    is pruned until the model has been updated `n_exact` times.
    """

    emission: Mixture
    tying: Array
    chances: Array
    groups: Array
    imagined: Array
    n_exact: int = 0

    @property
    def width(self) -> int:
        return _WIDTH

    @cached_property
    def logs(self) -> Array:
        return safe_log(self.chances)

    def with_emission(self, emission: Mixture) -> Self:
        return replace(self, emission=emission)

    def _sweep(self, utterance: Any, best: bool) -> tuple[Sweep, SomeStates]:
        graph, states = utterance.graph.trellis(self.tying, self.logs)
        some = SomeStates(self.emission, states, utterance)
        shape = utterance.n_frames, some.emission.width
        beam = np.inf if self.n_exact > 0 else TRAINING_BEAM
        sweep = Sweep(
            graph, some.scores, *shape, best=best, beam=beam, band=WIDEST_BAND
        )
        return sweep, some

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        assert pooled
        totals = {
            "log_likelihood": np.zeros(1),
            "choices": np.zeros((1, len(self.chances))),
        }
        utterance: Any
        for utterance in utterances_of(block):
            (sweep, some), weight = self._sweep(utterance, False), utterance.weights[0]
            counts = np.zeros(len(sweep.graph.targets))
            for a, b, posteriors in sweep.posteriors(counts):
                posteriors *= weight
                some.add_statistics(totals, a, b, posteriors)
            if sweep.total == -np.inf:
                raise ValueError(
                    f"No path through a transcript has its {utterance.n_frames} frames."
                )
            totals["log_likelihood"] += weight * sweep.total
            for outcomes in utterance.graph.outcomes:
                np.add.at(totals["choices"][0], outcomes, weight * counts)
        return totals

    def best_places(self, utterance: Any) -> Array:
        """Return each frame's place on the best path, or -1 if there is none."""
        return utterance.graph.places[self._sweep(utterance, True)[0].path()[0]]

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        free = np.isfinite(self.imagined)
        counts = statistics["choices"][0] + np.where(free, self.imagined, 0.0)
        chances = self._normalized(counts * free)
        chances = np.where(
            self.imagined == 0, np.maximum(chances, _LEAST_CHANCE), chances
        )
        return replace(
            self,
            emission=self.emission.update(statistics, constraints),
            chances=self._normalized(chances * (self.chances > 0)),
            n_exact=self.n_exact - 1,
        )

    def _normalized(self, counts: Array) -> Array:
        totals = np.bincount(self.groups, counts)[self.groups]
        return np.divide(counts, totals, out=self.chances.copy(), where=totals > 0)

    def log_prior(self, constraints: Constraints) -> float:
        used = np.isfinite(self.imagined) & (self.imagined > 0)
        return float(self.imagined[used] @ self.logs[used])
