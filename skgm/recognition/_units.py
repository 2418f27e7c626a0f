"""Units in context, and how a graph of units becomes a graph of HMM states."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._data import Array

Lexicon: TypeAlias = Mapping[Any, Mapping[tuple[Any, ...], float]]


class Context(NamedTuple):
    """A unit, and what a tree may ask about it.

    `left` and `right` are its neighbours in the word, or None at the word's edge. Where
    contexts cross words, `before` and `after` are its neighbours in any word, or None
    at a pause.
    """

    unit: Any
    left: Any = None
    right: Any = None
    before: Any = None
    after: Any = None


class Layout(NamedTuple):
    """A graph of HMM states. Each join is a node, followed by the states of its arcs.

    For each node, `arcs` is its arc, or -1 for a join, and `positions` its place in
    the unit. Edges are sorted by source. For each, `moves` is its index in
    `Units.moves`, and `entered` is the arc that it enters, or -1.
    """

    arcs: Array
    positions: Array
    sources: Array
    targets: Array
    moves: Array
    entered: Array


@dataclass(frozen=True, eq=False)
class Units:
    """The parts of a `Recognizer` that say which states a word passes through.

    The fields are its fitted attributes of the same names.
    """

    lexicon: Lexicon
    transitions: Mapping[Any, Array]
    states: Mapping[Any, Array]
    silence: Any = None
    silence_prob: float = 0.5
    tree: Array = field(default_factory=lambda: np.zeros((0, 4), np.int64))
    questions: tuple[tuple[Any, ...], ...] = ()
    fillers: Mapping[Any, float] = field(default_factory=dict)

    @property
    def crosses_words(self) -> bool:
        return bool((self.tree[:, 0] > 1).any())

    @cached_property
    def _found(self) -> dict[Context, tuple[int, ...]]:
        return {}

    @cached_property
    def _splits(self) -> list[tuple[int, set[Any], int, int]]:
        rows = self.tree.tolist()
        return [(side, set(self.questions[q]), yes, no) for side, q, yes, no in rows]

    def states_of(self, context: Context) -> tuple[int, ...]:
        """Return the tied state at each position of a unit."""
        if context not in self._found:
            states = []
            for state in np.asarray(self.states[context.unit]).tolist():
                while state < 0:
                    side, members, yes, no = self._splits[~state]
                    state = yes if context[1 + side] in members else no
                states.append(state)
            self._found[context] = tuple(states)
        return self._found[context]

    def seen_across(self, unit: Any) -> Any:
        """Return what the next word sees of a unit. Noises count as a pause."""
        return None if unit == self.silence or unit in self.fillers else unit

    def is_tee(self, unit: Any) -> bool:
        return bool(self.transitions[unit][0, -1] > 0)

    @property
    def skip_prob(self) -> float:
        """The probability that a gap between words has no frames."""
        if self.silence is None:
            return 1.0
        return 1 - self.silence_prob * (1 - self.transitions[self.silence][0, -1])

    @cached_property
    def _matrices(self) -> list[Array]:
        # The last is that of an arc with no unit.
        return [*map(np.asarray, self.transitions.values()), np.eye(2, k=1)]

    @cached_property
    def moves(self) -> tuple[Array, Array, Array, Array]:
        """The unit, row, column and probability of every possible transition."""
        found = [
            (np.full(np.count_nonzero(m), number), *np.nonzero(m), m[m != 0])
            for number, m in enumerate(self._matrices)
        ]
        unit, row, column, chance = map(np.concatenate, zip(*found))
        return unit, row, column, chance

    def with_moves(self, chances: Array) -> dict[Any, Array]:
        """Return `transitions` with new probabilities for `moves`."""
        matrices = [np.zeros(matrix.shape) for matrix in self._matrices]
        for unit, row, column, chance in zip(*self.moves[:3], chances):
            matrices[unit][row, column] = chance
        return dict(zip(self.transitions, matrices))

    def lay_out(
        self, units: Iterable[Any], starts: Array, ends: Array, solid: Array | bool
    ) -> Layout:
        """Replace arcs between numbered joins by their units' HMMs.

        The unit None has no states. A `solid` arc cannot be passed over as a tee.
        """
        numbers = {unit: k for k, unit in enumerate([*self.transitions, None])}
        kinds = np.array([numbers[unit] for unit in units])
        sizes = np.array([len(matrix) - 2 for matrix in self._matrices])[kinds]
        order = np.argsort(starts, kind="stable")
        n_joins = max(starts.max(), ends.max()) + 1
        before = np.append(0, np.cumsum(sizes[order]))
        joins = np.arange(n_joins)
        joins += before[np.searchsorted(starts[order], joins)]
        firsts = np.empty(len(order), np.int64)
        firsts[order] = before[:-1] + starts[order] + 1
        owners, places = runs(sizes)
        arcs, positions = np.full((2, n_joins + len(owners)), -1)
        arcs[firsts[owners] + places] = owners
        positions[firsts[owners] + places] = places

        bounds = np.searchsorted(self.moves[0], np.arange(len(numbers) + 1))
        owners, moves = runs(np.diff(bounds)[kinds])
        moves += bounds[kinds[owners]]
        rows, columns = self.moves[1][moves], self.moves[2][moves]
        enters, leaves = rows == 0, columns > sizes[owners]
        sources = np.where(enters, joins[starts[owners]], firsts[owners] + rows - 1)
        targets = np.where(leaves, joins[ends[owners]], firsts[owners] + columns - 1)
        kept = np.flatnonzero(~(enters & leaves & (solid & (sizes > 0))[owners]))
        kept = kept[np.argsort(sources[kept], kind="stable")]
        entered = np.where(enters, owners, -1)
        edges = (each[kept] for each in (sources, targets, moves, entered))
        return Layout(arcs, positions, *edges)


def runs(sizes: Array) -> tuple[Array, Array]:
    """Number the items of runs that lie end to end: each one's run, and place in it."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) - (np.cumsum(sizes) - sizes)[owners]


def in_context(
    units: tuple[Any, ...], index: int, before: Any, after: Any, across: bool
) -> Context:
    """Return one unit of a word that comes between `before` and `after`."""
    left = units[index - 1] if index else None
    right = units[index + 1] if index + 1 < len(units) else None
    if not across:
        return Context(units[index], left, right)
    before, after = before if left is None else left, after if right is None else right
    return Context(units[index], left, right, before, after)


def left_right(size: int, stay: float = 0.5) -> Array:
    """Return the transitions, with entry and exit, of states that stay or step."""
    stays = np.full(size, stay)
    return np.diag([0.0, *stays, 0.0]) + np.diag([1.0, *(1 - stays)], 1)
