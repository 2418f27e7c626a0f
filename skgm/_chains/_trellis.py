"""The two forms of a finished forward pass, and the choice between them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._data import Array
from .._jit import aligned, dense_chain, edge_chain, padded, softmax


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
        # A one-way chain leaves states behind for good, so scaling would underflow.
        two_way = (self.sources > self.targets).any() and (
            self.sources < self.targets
        ).any()
        self.dense = two_way and len(self.sources) > n_states**2 / 8

    @cached_property
    def padded(self) -> Array:
        matrix = self.transmat
        return dense_chain.square(matrix.toarray() if issparse(matrix) else matrix)

    @cached_property
    def enterable(self) -> Array:
        pointers = self.edges[0][None]
        return padded((pointers[:, 1:] > pointers[:, :-1]).astype(np.float64))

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
        result = np.empty(len(logs))
        edge_chain.step(np.ascontiguousarray(logs[None]), self.edges, result)
        return result

    def settle(self, tables: list[Array]) -> list[Array | None]:
        """Return the log forward vector after each table, if the past cannot affect it.

        Any past is a mixture of starts in single states. When all of those lead to the
        same vector, up to scale, so does the mixture. The tables have one shape.
        """
        n_states, length = tables[0].shape
        copies = np.stack(tables, axis=1)[:, :, None].repeat(n_states, axis=2)
        copies[..., 0] = safe_log(np.eye(n_states))[:, None]
        offsets = np.arange(len(tables) * n_states + 1) * length
        flat = copies.reshape(n_states, -1)
        last = self.forward(flat, offsets, np.zeros(n_states)).last
        last = last.reshape(-1, n_states, n_states)
        with np.errstate(invalid="ignore"):
            last -= last.max(axis=2, keepdims=True)
            agree = abs(last - last[:, :1]) < 1e-11 * (1 - last[:, :1])
        return [runs[0] if same.all() else None for runs, same in zip(last, agree)]

    def sweep(
        self, tables: Iterable[Array], log_start: Array
    ) -> tuple[list[Array], float]:
        """Run through the pieces of one sequence.

        Returns the log forward vector after each, with its largest entry moved to 0,
        and the shift that restores the last one.
        """
        messages: list[Array] = []
        shift = 0.0
        for table in tables:
            log_start = self.step(messages[-1]) if messages else log_start
            last = self.forward(table, np.array([0, table.shape[1]]), log_start).last[0]
            peak = last[last.argmax()]
            peak = peak if peak > -np.inf else 0.0
            messages.append(last - peak)
            shift += peak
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
        n_states, n_frames = table.shape
        self.filtered = aligned(n_frames, n_states)
        self.predicted = aligned(n_frames, n_states)
        log_scales = np.empty(len(offsets) - 1)
        self.exact = dense_chain.forward(
            self.filtered,
            softmax.scaled_scores(table, offsets, log_start, self.filtered),
            offsets,
            graph.padded,
            graph.enterable,
            self.predicted,
            log_scales,
        )
        if self.exact:
            ends = offsets[1:] - 1
            log_predicted = safe_log(self.predicted[ends, :n_states])
            log_predicted[ends == offsets[:-1]] = log_start
            self.last = log_scales[:, None] + log_predicted + table.T[ends]

    def backward(
        self, final: Array, weights: Array, pooled: bool
    ) -> tuple[Array, Array]:
        graph, rows, n_states = self.graph, self.filtered, final.shape[1]
        moves = np.zeros((1 if pooled else len(weights), n_states, rows.shape[1]))
        transposed = graph.reversed.padded
        dense_chain.backward(
            rows, self.predicted, self.offsets, weights, transposed, final, moves
        )
        counts = moves[:, graph.sources, graph.targets] * graph.probabilities
        posteriors = np.empty((n_states, len(rows)))
        dense_chain.by_state(rows, posteriors)
        return posteriors, np.ascontiguousarray(counts)
