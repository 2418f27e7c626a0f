"""The two forms of a finished forward pass, and the choice between them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._data import Array
from .._jit import dense_chain, edge_chain, softmax


def safe_log(probabilities: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


class Graph:
    """A transition matrix, dense or CSC, in the forms that the recursions read."""

    def __init__(self, transmat: Any) -> None:
        self.transmat, n_states = transmat, transmat.shape[0]
        self.targets, self.sources = transmat.T.nonzero()
        self.probabilities = transmat[self.sources, self.targets]
        self.log_probabilities = np.log(self.probabilities)
        pointers = np.searchsorted(self.targets, np.arange(n_states + 1))
        # Unsigned indices spare the kernels a test for negative ones.
        self.edges = (
            pointers.astype(np.uint64),
            self.sources.astype(np.uint64),
            self.log_probabilities,
        )
        self.enterable = (np.diff(pointers) > 0).astype(np.float64)
        # A one-way chain leaves states behind for good, so scaling would underflow.
        two_way = (self.sources > self.targets).any() and (
            self.sources < self.targets
        ).any()
        self.dense = two_way and len(self.sources) > n_states**2 / 8

    @cached_property
    def padded(self) -> Array:
        matrix = self.transmat
        return dense_chain.padded(matrix.toarray() if issparse(matrix) else matrix)

    @cached_property
    def reversed(self) -> Graph:
        matrix = self.transmat
        return Graph(matrix.T.tocsc() if issparse(matrix) else matrix.T)

    def forward(self, table: Array, offsets: Array, log_start: Array) -> Trellis:
        """Run by scaling where that proves exact, and in the log domain otherwise."""
        if self.dense:
            scaled = ScaledTrellis(self, table, offsets, log_start)
            if scaled.exact:
                return scaled
        return LogTrellis(self, table, offsets, log_start)

    def step(self, logs: Array) -> Array:
        """Return log(exp(logs) @ transmat)."""
        result = np.full(len(logs), -np.inf)
        np.logaddexp.at(
            result, self.targets, logs[self.sources] + self.log_probabilities
        )
        return result

    def settle(self, table: Array) -> Array | None:
        """Return the log forward vector after `table`, if the past cannot affect it.

        Any past is a mixture of starts in single states. When all of those lead to the
        same vector, up to scale, so does the mixture.
        """
        n_states, length = table.shape
        copies = np.tile(table, n_states)
        copies[:, ::length] = safe_log(np.eye(n_states))
        offsets = np.arange(n_states + 1) * length
        last = self.forward(copies, offsets, np.zeros(n_states)).last
        if not np.isfinite(last).all():
            return None
        last -= last.max(axis=1, keepdims=True)
        return last[0] if (abs(last - last[0]) < 1e-11 * (1 - last[0])).all() else None

    def sweep(
        self, tables: Iterable[Array], log_start: Array
    ) -> tuple[list[Array], float]:
        """Run through the pieces of one sequence.

        Returns the log forward vector after each, with its largest entry moved to 0,
        and the shift that restores the last one.
        """
        messages, shift = [], 0.0
        for table in tables:
            last = self.forward(table, np.array([0, table.shape[1]]), log_start).last[0]
            peak = last.max() if last.max() > -np.inf else 0.0
            messages.append(last - peak)
            log_start, shift = self.step(messages[-1]), shift + peak
        return messages, shift


class Trellis:
    """`last` is log p(sequence, last state), of shape (n_sequences, n_states)."""

    last: Array

    def backward(
        self, final: Array, weights: Array, pooled: bool
    ) -> tuple[Array, Array]:
        """Return weighted state posteriors and edge counts. It can be called once."""
        raise NotImplementedError


class LogTrellis(Trellis):
    def __init__(
        self, graph: Graph, table: Array, offsets: Array, log_start: Array
    ) -> None:
        self.edges, self.offsets = graph.edges, offsets
        self.levels, self.masses, self.last = edge_chain.forward(
            table, offsets, log_start, graph.edges
        )

    def backward(
        self, final: Array, weights: Array, pooled: bool
    ) -> tuple[Array, Array]:
        return edge_chain.backward(
            self.levels, self.masses, self.offsets, weights, self.edges, final, pooled
        )

    def sample(self, final: Array, rng: np.random.Generator) -> Array:
        """Draw each frame's state from the posterior over paths."""
        noise = rng.random(len(self.levels))
        return edge_chain.sample_backward(
            self.levels, self.masses, self.offsets, self.edges, final, noise
        )


class ScaledTrellis(Trellis):
    def __init__(
        self, graph: Graph, table: Array, offsets: Array, log_start: Array
    ) -> None:
        self.graph, self.offsets = graph, offsets
        self.filtered, peaks = softmax.scaled_scores(table, offsets, log_start)
        self.exact, self.predicted, log_scales = dense_chain.forward(
            self.filtered, peaks, offsets, graph.padded, graph.enterable
        )
        if self.exact:
            ends = offsets[1:] - 1
            log_predicted = safe_log(self.predicted[ends])
            log_predicted[ends == offsets[:-1]] = log_start
            self.last = log_scales[:, None] + log_predicted + table.T[ends]

    def backward(
        self, final: Array, weights: Array, pooled: bool
    ) -> tuple[Array, Array]:
        graph, filtered, ratios = self.graph, self.filtered, self.predicted
        posteriors = dense_chain.backward(
            filtered, ratios, self.offsets, weights, graph.reversed.padded, final
        )
        segments = [0, len(filtered)] if pooled else self.offsets
        counts = [
            (filtered[a : b - 1].T @ ratios[a + 1 : b])[graph.sources, graph.targets]
            for a, b in pairwise(segments)
        ]
        return posteriors, np.array(counts) * graph.probabilities
