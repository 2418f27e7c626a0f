"""Drawing and listing the surface forms of one word."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

import numpy as np

from .._data import Array
from ._pronunciation_edits import Edits
from ._pronunciation_lexicon import Phones

_MAX_PREFIXES = 20_000


class WordChain:
    """The slots of all a word's base forms in a row, each in two states."""

    def __init__(self, edits: Edits, word: Any, entry: Mapping[Phones, float]):
        self.word, self.phones, edge = word, edits.phones, edits.edge
        bases = edits.pack(list(entry), ends=True)
        table = edits.probabilities(bases)
        inner = np.flatnonzero(bases.codes < edge)
        self.start = np.zeros(table.shape[:2])
        self.start[bases.offsets[:-1], 0] = list(entry.values())
        self.stop = table[..., 0] * (bases.codes == edge)[:, None]
        self.delete, self.insert = table[..., 1], table[..., edge + 3 : -1]
        self.say = table[..., 2 : edge + 2]
        self.say[inner, :, bases.codes[inner]] = table[inner, :, 0]

    def sample(self, size: int, rng: np.random.Generator) -> list[Phones]:
        edge = len(self.phones)
        moves = [self.say, self.insert, self.delete[..., None], self.stop[..., None]]
        limits = np.concatenate(moves, axis=2).cumsum(axis=2)
        limits /= limits[..., -1:]
        forms = []
        for slot in rng.choice(len(limits), size, p=self.start[:, 0]):
            form, inserted = [], 0
            while True:
                move = limits[slot, inserted].searchsorted(rng.random(), "right")
                if move > 2 * edge:
                    break
                if move < 2 * edge:
                    form.append(self.phones[move % edge])
                inserted = int(edge <= move < 2 * edge)
                slot += 1 - inserted
            forms.append(tuple(form))
        return forms

    def likeliest(self) -> Iterator[tuple[Phones, float]]:
        """Yield surface forms, best first, each summed over all its alignments.

        This is A* on prefixes. Listing the best alignments would not be exact.
        """
        bounds, order = self._bounds(), count()
        heap: list[Any] = [(-1.0, next(order), (), -1, self.start)]
        for _ in range(_MAX_PREFIXES):
            while heap and heap[0][4] is None:
                score, _, form, _, _ = heapq.heappop(heap)
                yield form, -score
            if not heap:
                return
            _, _, form, code, before = heapq.heappop(heap)
            mass = before.copy()
            if code >= 0:
                form = (*form, self.phones[code])
                mass[0, 0] = 0
                mass[1:, 0] = (before * self.say[..., code]).sum(axis=1)[:-1]
                mass[:, 1] = (before * self.insert[..., code]).sum(axis=1)
            for slot in range(len(mass) - 1):
                mass[slot + 1, 0] += mass[slot] @ self.delete[slot]
            whole = float((mass * self.stop).sum())
            heapq.heappush(heap, (-whole, next(order), form, -1, None))
            for code, bound in enumerate(np.tensordot(mass, bounds).tolist()):
                heapq.heappush(heap, (-bound, next(order), form, code, mass))
        raise ValueError(
            f"Listing the variants of {self.word!r} took over {_MAX_PREFIXES} steps. "
            "Ask for fewer, or use sample."
        )

    def _bounds(self) -> Array:
        """Bound the likeliest ending from each state, given the next phone."""
        bounds = np.zeros_like(self.say)
        # The best ending from the next slot: overall, by first phone, and if empty.
        best, by_phone, empty = 0.0, np.zeros(len(self.phones)), 0.0
        for slot in reversed(range(len(bounds))):
            said = self.say[slot] * best
            onward = said + self.delete[slot, :, None] * by_phone
            ends = self.stop[slot] + self.delete[slot] * empty
            again = max(ends[1], (onward[1] / (1 - self.insert[slot, 1])).max())
            bounds[slot] = said + self.insert[slot] * again
            by_phone, empty = onward[0] + self.insert[slot, 0] * again, ends[0]
            best = max(empty, by_phone.max())
        return bounds
