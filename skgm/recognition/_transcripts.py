"""The graphs of transcripts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, pairwise, product
from typing import Any, NamedTuple

import numpy as np

from .._data import Array, ragged
from .._jit.transcript import Trellis, reach
from ._units import Context, Units, in_context

# The choices that an arc may stand for. Those of pronunciations follow.
_TAKE, _SKIP, _N_FIXED = 0, 1, 2
_NO_CHOICE = -1


class _Arc(NamedTuple):
    start: int
    end: int
    context: int = -1
    choice: int = _NO_CHOICE
    slot: int = -1
    solid: bool = True


@dataclass(frozen=True, eq=False)
class Graph:
    """Every way to say one transcript.

    For each node, `places` is its index in `Transcripts.places`, `arcs` numbers its
    unit, and `slots` is its word's place in the transcript. They are -1 where there is
    none. Each edge has two `outcomes`, indices of the probabilities that it multiplies.
    """

    places: Array
    arcs: Array
    slots: Array
    offsets: Array
    targets: Array
    outcomes: Array
    limits: tuple[Array, Array, Array]

    @property
    def least_frames(self) -> int:
        return int(self.limits[0][-1])

    def trellis(self, tying: Array, logs: Array) -> tuple[Trellis, Array]:
        """Return the scored graph, and the tied states that are its rows."""
        states, rows = np.unique(tying[self.places], return_inverse=True)
        scores = logs[self.outcomes[0]] + logs[self.outcomes[1]]
        graph = Trellis(rows - 1, self.offsets, self.targets, scores, *self.limits)
        return graph, states[1:]


class Transcripts:
    """The graphs of some transcripts, and the probabilities that their edges share.

    Attributes
    ----------
    graphs : object ndarray of Graph
    places : list of (Context, position)
        The distinct meanings of the graphs' nodes.
    chances : ndarray
        Those of `Units.moves`, of taking silence and leaving it out, and of each
        pronunciation. The last is 1, for an edge that makes no choice.
    groups : ndarray
        Numbers the sets of `chances` that sum to 1.
    """

    def __init__(
        self, units: Units, transcripts: Sequence[Sequence[Any]], across: bool
    ) -> None:
        self.units, self._across = units, across
        self._contexts: dict[Context, int] = {}
        self._choices: dict[tuple[Any, tuple[Any, ...]], int] = {}
        self._joins = count()
        arcs: list[_Arc] = []
        firsts = []
        for words in transcripts:
            firsts.append(next(self._joins))
            arcs += self._arcs(words, firsts[-1])
        self.places = [
            (context, position)
            for context in self._contexts
            for position in range(len(units.states[context.unit]))
        ]
        unit, row, _, moves = units.moves
        self._n_moves = len(moves)
        variants = [units.lexicon[word][variant] for word, variant in self._choices]
        gaps = units.silence_prob, units.skip_prob
        self.chances = np.array([*moves, *gaps, *variants, 1.0])
        numbers: dict[Any, int] = {}
        keys = [*zip(unit, row), "gap", "gap", *((w,) for w, _ in self._choices), None]
        self.groups = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        self.graphs = ragged(list(self._graphs(np.array(arcs), firsts)))

    @property
    def of_variants(self) -> slice:
        """Where `chances` holds the pronunciations."""
        return slice(self._n_moves + _N_FIXED, -1)

    def tying(self, units: Units) -> Array:
        """Return the tied state of each place, and then -1 for the joins."""
        states = [s for context in self._contexts for s in units.states_of(context)]
        return np.array([*states, -1])

    def updated(self, units: Units, chances: Array) -> Units:
        """Write trained `chances` into the units."""
        learnt: dict[Any, dict[Any, float]] = {}
        for (word, variant), chance in zip(self._choices, chances[self.of_variants]):
            learnt.setdefault(word, {})[variant] = float(chance)
        return replace(
            units,
            lexicon={**units.lexicon, **learnt},
            transitions=self.units.with_moves(chances[: self._n_moves]),
            silence_prob=float(chances[self._n_moves + _TAKE]),
        )

    def _number(self, context: Context) -> int:
        return self._contexts.setdefault(context, len(self._contexts))

    def _edges(self, word: Any, index: int) -> list[Any]:
        """List what a neighbour may see of one end of a word. None has no units."""
        if word is None or not self._across:
            return [None]
        ends = (variant[index] for variant in self.units.lexicon[word])
        return list(dict.fromkeys(map(self.units.seen_across, ends)))

    def _fresh(self, keys: Iterable[Any]) -> dict[Any, int]:
        return {key: next(self._joins) for key in dict.fromkeys(keys)}

    def _arcs(self, words: Sequence[Any], first: int) -> Iterator[_Arc]:
        """Yield a transcript's arcs, each of which leads to a later join.

        Between words there is a join for each pair of the units on either side.
        """
        silence = self.units.silence
        pause = [] if silence is None else [None]
        lasts: list[Any] = [None]
        padded = [*words, None, None]
        closed = dict.fromkeys(product(lasts, self._edges(padded[0], 0) + pause), first)
        for slot, (word, following) in enumerate(pairwise(padded)):
            firsts = self._edges(word, 0)
            opened = closed
            if word is None:
                opened = dict.fromkeys(
                    product(lasts + pause, firsts), next(self._joins)
                )
            elif pause:
                opened = self._fresh(product(lasts + pause, firsts))
            for pair in product(lasts, firsts) if opened is not closed else ():
                yield _Arc(closed[pair], opened[pair], -1, _SKIP if pause else -1)
                if pause:
                    ends = closed[pair[0], None], opened[None, pair[1]]
                    yield _Arc(*ends, self._number(Context(silence)), _TAKE)
            if word is None:
                return
            variants = self.units.lexicon[word]
            inner = [[next(self._joins) for _ in units[1:]] for units in variants]
            befores, lasts = dict.fromkeys(lasts + pause), self._edges(word, -1)
            afters = dict.fromkeys(self._edges(following, 0) + pause)
            closed = self._fresh(product(lasts, afters))
            for units, joins in zip(variants, inner):
                head, tail = (
                    self.units.seen_across(units[k]) if self._across else None
                    for k in (0, -1)
                )
                stops = [
                    {before: opened[before, head] for before in befores},
                    *({None: join} for join in joins),
                    {after: closed[tail, after] for after in afters},
                ]
                yield from self._variant(word, units, slot, stops)

    def _variant(
        self, word: Any, units: tuple[Any, ...], slot: int, stops: list[dict[Any, int]]
    ) -> Iterator[_Arc]:
        choice = _N_FIXED + self._choices.setdefault((word, units), len(self._choices))
        # A word takes at least one frame.
        solid = len(units) - 1 if all(map(self.units.is_tee, units)) else -1
        for index, (starts, ends) in enumerate(pairwise(stops)):
            for (before, start), (after, end) in product(starts.items(), ends.items()):
                across = self._across and units[index] not in self.units.fillers
                context = in_context(units, index, before, after, across)
                own = _NO_CHOICE if index else choice
                yield _Arc(start, end, self._number(context), own, slot, index == solid)

    def _graphs(self, arcs: Array, firsts: list[int]) -> Iterator[Graph]:
        """Lay out all the transcripts at once, and cut them apart."""
        starts, ends, contexts, choices, slots, solid = arcs.T
        names = [context.unit for context in self._contexts]
        units = ragged([*names, None])[contexts]
        layout = self.units.lay_out(units, starts, ends, solid > 0)
        bases = np.cumsum([0, *(len(self.units.states[name]) for name in names)])
        emits = layout.arcs >= 0
        places = np.where(emits, bases[contexts[layout.arcs]] + layout.positions, -1)
        slots = np.append(slots, -1)[layout.arcs]
        choices = np.append(np.where(choices < 0, -1, self._n_moves + choices), -1)
        outcomes = np.array([layout.moves, choices[layout.entered]])
        offsets = np.searchsorted(layout.sources, np.arange(len(places) + 1))
        for a, b in pairwise([*np.flatnonzero(~emits)[firsts], len(places)]):
            edges = slice(offsets[a], offsets[b])
            shape = offsets[a : b + 1] - offsets[a], layout.targets[edges] - a
            nodes = places[a:b], layout.arcs[a:b], slots[a:b]
            yield Graph(*nodes, *shape, outcomes[:, edges], reach(places[a:b], *shape))
