"""From units, their tied states and a lexicon to the graphs of words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import block_diag, csr_array, diags_array

from .._data import Array
from ._word_models import WordModels

Lexicon: TypeAlias = Mapping[Any, Mapping[tuple[Any, ...], float]]


class Place(NamedTuple):
    """What a node of a word's graph stands for. None is the word's edge."""

    unit: Any
    position: int
    left: Any
    right: Any
    # Which unit of its pronunciation this is.
    ordinal: int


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

    def state_of(self, place: Place) -> int:
        state = self.states[place.unit][place.position]
        while state < 0:
            side, question, yes, no = self.tree[~state]
            neighbour = place.right if side else place.left
            state = yes if neighbour in self.questions[question] else no
        return int(state)

    def places(self, words: Array) -> list[Place]:
        """Return the meaning of each node of `graphs(words)`."""
        return [
            Place(unit, position, left, right, ordinal)
            for units in chain.from_iterable(self._variants(words))
            for ordinal, (left, unit, right) in enumerate(_contexts(units))
            for position in range(len(self.states[unit]))
        ]

    def graphs(self, words: Array) -> WordModels:
        """Return the graphs of these words and of silence."""
        variants = self._variants(words)
        chains = list(chain.from_iterable(variants))
        chances = np.array([p for each in variants for p in each.values()])
        entries, edges, exits, bounds = _join(self.transitions, chains)
        silence_scores = None
        with np.errstate(divide="ignore"):
            if self.silence is not None:
                taken = self.silence_prob * (1 - self.transitions[self.silence][0, -1])
                silence_scores = np.log1p(-taken), np.log(self.silence_prob)
            return WordModels(
                words,
                bounds[np.cumsum([0, *map(len, variants)])],
                self._tied_states(chains),
                np.log(entries * np.repeat(chances, np.diff(bounds))),
                np.log(exits),
                edges.indptr.astype(np.int64),
                edges.indices.astype(np.int64),
                np.log(edges.data),
                silence_scores,
            )

    def _variants(self, words: Array) -> list[Mapping[tuple[Any, ...], float]]:
        pauses = [] if self.silence is None else [{(self.silence,): 1.0}]
        return [self.lexicon[word] for word in words] + pauses

    def _tied_states(self, chains: list[tuple[Any, ...]]) -> Array:
        @cache
        def states(left: Any, unit: Any, right: Any) -> list[int]:
            positions = range(len(self.states[unit]))
            return [self.state_of(Place(unit, k, left, right, 0)) for k in positions]

        if not len(self.tree):
            return np.concatenate([self.states[u] for units in chains for u in units])
        found = (states(*context) for units in chains for context in _contexts(units))
        return np.fromiter(chain.from_iterable(found), np.int64)


def _contexts(units: tuple[Any, ...]) -> Iterator[tuple[Any, Any, Any]]:
    return zip((None, *units), units, (*units[1:], None))


def _join(
    transitions: Mapping[Any, Array], chains: list[tuple[Any, ...]]
) -> tuple[Array, csr_array, Array, Array]:
    """Join each chain's units end to end, multiplying out the ways between them.

    Return the chances of entering each node, of moving between nodes and of leaving
    each, and the bounds of each chain's nodes.
    """
    numbers = {unit: number for number, unit in enumerate(transitions)}
    units = np.array([numbers[unit] for each in chains for unit in each])
    lengths = np.array(list(map(len, chains)))
    widths = np.array([len(matrix) for matrix in transitions.values()])
    bank = csr_array(block_diag(list(map(csr_array, transitions.values()))))

    # Lay out a matrix for every unit, whose exit is the entry of the next in its chain.
    sizes = widths[units] - 1
    owners = np.repeat(np.arange(len(chains)), lengths)
    firsts = np.cumsum(sizes) - sizes + owners
    shifts = np.repeat(firsts - (np.cumsum(widths) - widths)[units], sizes)
    laid = np.arange(sizes.sum()) + np.repeat(owners, sizes)
    own = bank[laid - shifts].tocoo()
    size = len(laid) + len(chains)
    moves = csr_array(
        (own.data, (laid[own.row], own.col + shifts[own.row])), shape=(size, size)
    )
    starts = firsts[np.cumsum(lengths) - lengths]
    ends = np.append(starts[1:], size) - 1
    silent = np.zeros(size, bool)
    silent[firsts] = silent[ends] = True

    # Follow each move that ends at a join, until it reaches a node or the chain's end.
    through = diags_array(silent.astype(float)) @ moves
    step = moves
    while (step := step @ through).nnz:
        moves = moves + step
    nodes = np.flatnonzero(~silent)
    leaving = moves[nodes]
    edges = leaving[:, nodes]
    edges.sort_indices()
    entries, exits = moves[starts].sum(axis=0)[nodes], leaving[:, ends].sum(axis=1)
    return entries, edges, exits, np.searchsorted(nodes, np.append(starts, size))


def left_right(stays: Array) -> Array:
    """Return the transitions, with entry and exit, of states that stay or step."""
    return np.diag([0.0, *stays, 0.0]) + np.diag([1.0, *(1 - stays)], 1)
