"""Independent Markov chains that run side by side."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._data import Array, check_parameter
from .._jit import product_chain as kernels
from .._jit import softmax
from .._training import (
    Constraints,
    Parameter,
    Statistics,
    Table,
)
from ._markov import MarkovChain
from ._trellis import safe_log

_MAX_JOINT_STATES = 65_536


class Forward(NamedTuple):
    """`filters` (n_frames, n_joint) are logs unless `mode` is SCALED."""

    filters: Array
    mode: int
    scores: Array
    log_ahead: Array

    def probabilities(self) -> Array:
        return self.filters if self.mode == kernels.SCALED else np.exp(self.filters)


class ProductChain:
    """A unit is one state of one chain; a joint state takes a unit from every chain.

    Public arrays have an axis of chains and one of states, padded with zeros.
    """

    def __init__(self, chains: list[MarkovChain]) -> None:
        self.chains = chains
        self.sizes = np.array([chain.n_states for chain in chains])
        self.n_joint = prod(self.sizes.tolist())
        self.live = np.arange(self.sizes.max()) < self.sizes[:, None]
        self.units = [slice(*ends) for ends in pairwise([0, *self.sizes.cumsum()])]
        self.transmat = np.zeros((*self.live.shape, self.sizes.max()))
        for matrix, chain in zip(self.transmat, chains):
            matrix[: chain.n_states, : chain.n_states] = chain.transmat

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], sizes: list[int]) -> ProductChain:
        shape = (len(sizes), max(sizes))
        starts = check_parameter(arrays["startprob"], "startprob", shape)
        moves = check_parameter(arrays["transmat"], "transmat", (*shape, max(sizes)))
        each = (
            {"startprob": start[:n], "transmat": move[:n, :n], "endprob": np.zeros(n)}
            for start, move, n in zip(starts, moves, sizes)
        )
        return cls([MarkovChain.from_arrays(*pair) for pair in zip(each, sizes)])

    def padded(self, by_unit: Array) -> Array:
        """Turn a first axis of units into axes of chains and states."""
        result = np.zeros((*self.live.shape, *by_unit.shape[1:]))
        result[self.live] = by_unit
        return result

    def settled(self) -> ProductChain:
        return ProductChain([chain.settled() for chain in self.chains])

    def by_chain(self, rows: Array) -> Array:
        """Turn (n_rows, n_units) into (n_rows, n_chains, n_states)."""
        return np.ascontiguousarray(self.padded(rows.T).transpose(2, 0, 1))

    def arrays(self) -> dict[str, Array]:
        starts = np.concatenate([chain.startprob for chain in self.chains])
        return {"startprob": self.padded(starts), "transmat": self.transmat}

    # Exact inference

    @cached_property
    def joint(self) -> Array:
        """Each chain's state in each joint state, of shape (n_joint, n_chains)."""
        if self.n_joint > _MAX_JOINT_STATES:
            raise ValueError(
                f"Exact inference over these {len(self.chains)} chains has "
                f"{self.n_joint:,} joint states, over the limit of "
                f"{_MAX_JOINT_STATES:,}. inference='variational' needs none of them, "
                "and offers all but filter and stream."
            )
        strides = self.n_joint // self.sizes.cumprod()
        return np.arange(self.n_joint)[:, None] // strides % self.sizes

    @cached_property
    def design(self) -> Array:
        """The units of each joint state, as 0 or 1: (n_joint, n_units)."""
        columns = zip(self.joint.T, self.sizes)
        return np.hstack([np.eye(size)[states] for states, size in columns])

    @cached_property
    def log_start(self) -> Array:
        starts = [c.log_start[states] for c, states in zip(self.chains, self.joint.T)]
        return np.sum(starts, axis=0)

    def _moves(self, mode: int) -> Array:
        return self.transmat if mode == kernels.SCALED else safe_log(self.transmat)

    def _in_logs(
        self, table: Array, offsets: Array, start: Array, mode: int
    ) -> Forward:
        filters = np.array(table.T, order="C")
        filters[offsets[:-1]] += start
        found = kernels.forward(filters, offsets, self._moves(mode), self.sizes, mode)
        return Forward(filters, mode, *found[1:])

    def forward(
        self, table: Array, offsets: Array, log_start: Array | None = None
    ) -> Forward:
        """Run by scaling where that proves exact, and in the log domain otherwise."""
        start = self.log_start if log_start is None else log_start
        filters = np.empty(table.shape[::-1])
        peaks = softmax.scaled_scores(table, offsets, start, filters)
        exact, scores, ahead = kernels.forward(
            filters, offsets, self.transmat, self.sizes, kernels.SCALED
        )
        if exact:
            return Forward(filters, kernels.SCALED, scores + peaks, np.log(ahead))
        return self._in_logs(table, offsets, start, kernels.LOGS)

    def smooth(
        self, table: Array, offsets: Array, log_start: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """Return posteriors (n_joint, n_frames), edge counts and log likelihoods.

        The posteriors overwrite `table`.
        """
        run = self.forward(table, offsets, log_start)
        counts = kernels.backward(
            run.filters, offsets, self._moves(run.mode), self.sizes, run.mode
        )
        edges = [
            counts[:, m, chain.graph.sources, chain.graph.targets]
            for m, chain in enumerate(self.chains)
        ]
        totals = np.add.reduceat(run.scores, offsets[:-1])
        table[:] = run.probabilities().T
        return table, np.hstack(edges), totals

    def viterbi(self, table: Array, offsets: Array) -> tuple[Array, Array]:
        """Return best paths' log probabilities, and states (n_frames, n_chains)."""
        run = self._in_logs(table, offsets, self.log_start, kernels.BEST)
        moves = self._moves(run.mode)
        path = kernels.trace_back(run.filters, offsets, moves, self.joint)
        return np.add.reduceat(run.scores, offsets[:-1]), self.joint[path]

    # Training

    def _each(self, statistics: Statistics) -> Iterator[tuple[MarkovChain, Statistics]]:
        cuts = np.cumsum([len(chain.graph.sources) for chain in self.chains])[:-1]
        edges = np.split(statistics["transitions"], cuts, axis=1)
        for chain, units, counts in zip(self.chains, self.units, edges):
            starts = statistics["starts"][:, units]
            yield chain, {"starts": starts, "transitions": counts, "exits": 0 * starts}

    def update(self, statistics: Statistics, constraints: Constraints) -> ProductChain:
        return ProductChain(
            [c.update(own, constraints) for c, own in self._each(statistics)]
        )

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        arrays, width = self.arrays(), self.live.shape[1]
        edges = [
            (m, i, j)
            for m, chain in enumerate(self.chains)
            for i, j in zip(chain.graph.sources, chain.graph.targets)
        ]

        def by_edge(statistics: Statistics, _: bool) -> Array:
            pairs = self._each(statistics)
            return np.hstack([c.parameters()[0].derivatives(own) for c, own in pairs])

        moves = Parameter(
            "transmat",
            self.transmat,
            by_edge,
            "simplex",
            entries=np.array(edges) @ [width**2, width, 1],
            labels=lambda _: [f"{m}_{i}_{j}" for m, i, j in edges],
            is_transition=True,
        )
        if self.chains[0].stationary:
            return [moves]
        starts = Table(
            "startprob", arrays["startprob"], lambda s: self.by_chain(s["starts"])
        )
        return [moves, starts.parameter(kind="")]

    def pairs(self, marginals: Array, across: Array | None = None) -> Array:
        """Return P(two units at once), given their marginals (..., n_units).

        Units of different chains are independent, unless `across` gives their pairs.
        """
        outer = marginals[..., :, None] * marginals[..., None, :]
        result = outer if across is None else across
        for units, size in zip(self.units, self.sizes):
            result[..., units, units] = marginals[..., units, None] * np.eye(size)
        return result
