"""Posteriors and best paths over a graph of HMM states, in bounded memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from .._data import Array
from .._jit import transcript as kernels
from .._jit.transcript import Trellis

# Above this, backward scores are kept only at checkpoints, and computed twice.
_STORED_CELLS = 4_000_000
# The most nodes of a transcript that a pruned pass holds for one frame.
WIDEST_BAND = 3000

# From the bounds of a run of frames to their scores, of shape (n_rows, n_frames).
Scores: TypeAlias = Callable[[int, int], Array]


class Sweep:
    """The backward pass over one utterance, which the forward passes then follow.

    `cost` is how many numbers `scores` needs for each frame. If the beam drops every
    path, the pass runs again with a wider one. `total` is -inf if there is no path.
    """

    def __init__(
        self,
        graph: Trellis,
        scores: Scores,
        length: int,
        cost: int,
        *,
        best: bool,
        beam: float,
        band: int | None = None,
    ) -> None:
        self.graph, self.scores, self.length, self.best = graph, scores, length, best
        width = len(graph.rows)
        if band is not None and beam < np.inf:
            width = min(width, band)
        size = max(_STORED_CELLS // max(width, cost), math.isqrt(length))
        self.runs = list(pairwise([*range(0, length, size), length]))
        self.beta = np.empty((min(size, length) + 1, width))
        self.bands = np.empty((len(self.beta), 2), np.int64)
        self.total = -np.inf
        for self.beam in sorted({beam, 8 * beam, np.inf}):
            if self.total > -np.inf or graph.earliest[-1] > length:
                break
            self._checkpoints: dict[int, tuple[Array, Array]] = {}
            for a, b in reversed(self.runs):
                self._table = self._fill(a, b)
                low, high = self.bands[0]
                saved = self.beta[0, : high - low].copy()
                self._checkpoints[a] = saved, self.bands[0].copy()
            if low == 0 < high:
                self.total = float(self.beta[0, 0])
                break

    def _fill(self, a: int, b: int) -> Array:
        if b < self.length:
            saved, self.bands[b - a] = self._checkpoints[b]
            self.beta[b - a, : len(saved)] = saved
        table = self.scores(a, b)
        settings = a, b == self.length, self.best, float(self.beam)
        kernels.backward(self.graph, table, *settings, self.beta, self.bands)
        return table

    def _pieces(self) -> Iterator[tuple[int, int, Array]]:
        """Yield runs of frames with their scores. Each was the last to be scored."""
        for a, b in self.runs if self.total > -np.inf else ():
            yield a, b, self._fill(a, b) if a else self._table

    def posteriors(self, counts: Array) -> Iterator[tuple[int, int, Array]]:
        """Yield runs of frames with their posteriors, and add to the edges' counts."""
        mass = np.zeros(len(self.graph.rows))
        mass[0] = 1.0
        for a, b, table in self._pieces():
            found, known = np.zeros_like(table), (self.beta, self.bands)
            is_end = b == self.length
            kernels.spread(self.graph, table, is_end, *known, mass, found, counts)
            yield a, b, found

    def path(self) -> tuple[Array, Array]:
        """Return each frame's node on the best path, and its score there."""
        path, scores = np.zeros(self.length, np.int64), np.zeros(self.length)
        for a, b, table in self._pieces():
            node = int(path[a - 1]) if a else 0
            kernels.follow(self.graph, table, self.beta, self.bands, node, path[a:b])
            scores[a:b] = table[self.graph.rows[path[a:b]], np.arange(b - a)]
        return path, scores
