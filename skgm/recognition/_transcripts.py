"""The graphs of transcripts, and inference over them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from .._data import Array
from .._jit import transcript as kernels
from ._word_models import WordModels

# The limit on an utterance's frames times its nodes.
MAX_CELLS = 2 * 10**9
# Above this, backward scores are kept only at checkpoints, and computed twice.
_STORED_CELLS = 4_000_000


@dataclass(frozen=True, eq=False)
class Library:
    """Graphs of words in a form that a transcript's graph only has to list.

    Graph g has the nodes `bounds[g]:bounds[g + 1]`, of which the first emits nothing.
    Edges are relative, so those that leave a word reach whatever is listed next. One
    more node, the last, ends a transcript. `origins` are the nodes' numbers in the
    `WordModels`, and `sources` the nodes that the edges leave.
    """

    bounds: Array
    origins: Array
    states: Array
    sources: Array
    steps: Array
    scores: Array
    has_silence: bool

    @classmethod
    def of(cls, models: WordModels) -> Library:
        sizes = np.diff(models.offsets)
        bounds = models.offsets + np.arange(len(models.offsets))
        graph = np.repeat(np.arange(len(sizes)), sizes)
        own = np.arange(len(graph)) + graph + 1
        inner = np.repeat(own, np.diff(models.edge_offsets))
        entries = models.entry_scores
        parts = [
            (inner, own[models.edge_targets], models.edge_scores),
            (own, bounds[graph + 1], models.exit_scores),
        ]
        if models.silence_scores is not None:
            skip, take = models.silence_scores
            entries = entries + take * (graph == len(sizes) - 1)
            parts.append((bounds[-2:-1], bounds[-1:], np.array([skip])))
        parts.append((bounds[graph], own, entries))
        sources, targets, scores = map(np.concatenate, zip(*parts))
        kept = np.flatnonzero(scores > -np.inf)
        kept = kept[np.argsort(sources[kept], kind="stable")]
        origins, states = np.full((2, bounds[-1] + 1), -1, np.int64)
        origins[own], states[own] = np.arange(len(own)), models.states
        steps = (targets - sources)[kept]
        has_silence = models.silence_scores is not None
        return cls(
            bounds, origins, states, sources[kept], steps, scores[kept], has_silence
        )

    @cached_property
    def _arrays(self) -> tuple[Array, Array, Array, Array]:
        offsets = np.searchsorted(self.sources, np.arange(len(self.states) + 1))
        return self.states, offsets, self.steps, self.scores

    @cached_property
    def least_frames(self) -> Array:
        """The length of the shortest way through each graph; 0 for silence."""
        size, targets = len(self.states), self.sources + self.steps
        ends = self.sources.astype(np.int32), targets.astype(np.int32)
        graph = csr_array((np.ones(len(targets)), ends), (size, size))
        return np.diff(dijkstra(graph, indices=0)[self.bounds]) - 1

    def nodes(self, words: Array) -> Array:
        """List the nodes of a transcript, given as numbers of words."""
        graphs = words
        if self.has_silence:
            graphs = np.full(2 * len(words) + 1, len(self.bounds) - 2)
            graphs[1::2] = words
        firsts = self.bounds[graphs]
        sizes = self.bounds[graphs + 1] - firsts
        shifts = np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes)
        return np.append(np.arange(len(shifts)) + shifts, self.bounds[-1])

    def smooth(
        self, table: Array, nodes: Array, posteriors: Array, counts: Array
    ) -> float:
        """Add to the states' posteriors and edges' counts; return the log likelihood.

        `table` and `posteriors` have shape (n_frames, n_states).
        """
        mass, total = np.zeros(len(nodes)), 0.0
        mass[0] = 1.0
        for a, b, beta in self._pieces(table, nodes, best=False):
            total = total if a else beta[0, 0]
            if total == -np.inf:
                break
            graph = table[a:b], nodes, *self._arrays
            kernels.spread(*graph, beta, b == len(table), mass, posteriors[a:b], counts)
        return total

    def best_path(self, table: Array, nodes: Array) -> tuple[float, Array]:
        """Return the best path's score, and each frame's place in `nodes`."""
        path, total = np.zeros(len(table), np.int64), 0.0
        for a, b, beta in self._pieces(table, nodes, best=True):
            total = total if a else beta[0, 0]
            if total == -np.inf:
                break
            place = int(path[a - 1]) if a else 0
            kernels.follow(table[a:b], nodes, *self._arrays, beta, place, path[a:b])
        return float(total), path

    def _pieces(
        self, table: Array, nodes: Array, best: bool
    ) -> Iterator[tuple[int, int, Array]]:
        """Yield runs of frames in order, each with its backward scores."""
        length = len(table)
        size = min(max(_STORED_CELLS // len(nodes), math.isqrt(length)), length)
        runs = list(pairwise([*range(0, length, size), length]))
        beta = np.empty((size + 1, len(nodes)))
        checkpoints: dict[int, Array] = {}

        def fill(a: int, b: int) -> None:
            if b < length:
                beta[b - a] = checkpoints[b]
            kernels.backward(table[a:b], nodes, *self._arrays, beta, b == length, best)

        for a, b in reversed(runs[1:]):
            fill(a, b)
            checkpoints[a] = beta[0].copy()
        for a, b in runs:
            fill(a, b)
            yield a, b, beta


def too_short(
    library: Library, transcripts: list[Array], lengths: Array
) -> dict[int, str]:
    """Describe the utterances that their transcripts cannot fit. Refuse huge ones."""
    found = {}
    for index, (words, length) in enumerate(zip(transcripts, lengths.tolist())):
        if not len(words) and not library.has_silence:
            raise ValueError(
                f"Transcript {index} is empty, which needs a model of silence."
            )
        least = library.least_frames[words].sum()
        if length < least:
            found[index] = f"{index} ({length} frames, needs {least:.0f})"
        elif length * (size := len(library.nodes(words))) > MAX_CELLS:
            raise ValueError(
                f"Utterance {index} has {length} frames and its transcript {size} "
                f"states, whose product passes the limit of {MAX_CELLS:.0e}. Cut it "
                "into shorter utterances."
            )
    return found
