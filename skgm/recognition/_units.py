"""From units, their tied states and a lexicon to the graphs of words."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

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

    def graphs(self, words: Array) -> tuple[WordModels, list[Place]]:
        """Return the graphs of these words and of silence, and each node's meaning."""
        variants = [self.lexicon[word] for word in words]
        silence_scores = None
        if self.silence is not None:
            variants.append({(self.silence,): 1.0})
            taken = self.silence_prob * (1 - self.transitions[self.silence][0, -1])
            with np.errstate(divide="ignore"):
                silence_scores = np.log1p(-taken), np.log(self.silence_prob)
        builder, offsets = _Builder(self.transitions), [0]
        for pronunciations in variants:
            for units, probability in pronunciations.items():
                builder.add(units, probability)
            offsets.append(len(builder.places))
        edges = [edge for leaving in builder.edges for edge in leaving]
        with np.errstate(divide="ignore"):
            models = WordModels(
                words,
                np.array(offsets, np.int64),
                np.array([self.state_of(place) for place in builder.places], np.int64),
                np.log(builder.entries),
                np.log(builder.exits),
                np.cumsum([0, *map(len, builder.edges)], dtype=np.int64),
                np.array([target for target, _ in edges], np.int64),
                np.array([math.log(probability) for _, probability in edges]),
                silence_scores,
            )
        return models, builder.places


class _Builder:
    """Joins units end to end, multiplying out the ways between them."""

    def __init__(self, transitions: Mapping[Any, Array]) -> None:
        self.matrices = {unit: matrix.tolist() for unit, matrix in transitions.items()}
        self.places: list[Place] = []
        self.entries: list[float] = []
        self.exits: list[float] = []
        self.edges: list[list[tuple[int, float]]] = []

    def add(self, units: tuple[Any, ...], probability: float) -> None:
        # The chance of coming this far with no frame, and from each earlier node.
        unentered = probability
        arriving: list[tuple[int, float]] = []
        padded = (None, *units, None)
        for ordinal, unit in enumerate(units):
            (_, *entries, skip), *rows, _ = self.matrices[unit]
            first = len(self.places)
            for position, (entry, row) in enumerate(zip(entries, rows)):
                left, right = padded[ordinal], padded[ordinal + 2]
                self.places.append(Place(unit, position, left, right, ordinal))
                self.entries.append(unentered * entry)
                self.exits.append(0.0)
                self.edges.append([e for e in enumerate(row[1:-1], first) if e[1] > 0])
                for source, chance in arriving:
                    if chance * entry > 0:
                        self.edges[source].append((first + position, chance * entry))
            unentered *= skip
            arriving = [(node, chance * skip) for node, chance in arriving if skip]
            arriving += [(n, row[-1]) for n, row in enumerate(rows, first) if row[-1]]
        for node, chance in arriving:
            self.exits[node] = chance


def left_right(stays: Array) -> Array:
    """Return the transitions, with entry and exit, of states that stay or step."""
    return np.diag([0.0, *stays, 0.0]) + np.diag([1.0, *(1 - stays)], 1)
