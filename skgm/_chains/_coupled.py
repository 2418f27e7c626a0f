"""Chains that each choose, at every step, which chain's last state to follow."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._data import Array, check_distribution
from .._training import (
    Constraints,
    Parameter,
    Statistics,
    Table,
    reestimate,
)
from ._markov import MarkovChain

# The choice of parent is hidden too. Its own EM steps need no pass over the data.
_SWITCH_STEPS = 10


class CoupledChains(MarkovChain):
    """The Markov chain over joint states, with its transitions tied to small tables.

    Attributes
    ----------
    starts : ndarray of shape (n_chains, n_own)
    tables : ndarray of shape (n_chains, n_chains, n_own, n_own)
        By chain, parent, the parent's last state and the chain's next state.
    coupling : ndarray of shape (n_chains, n_chains)
        By chain and parent.
    digits : ndarray of shape (n_chains, n_states)
        Each chain's state in each joint state.
    """

    names = ("startprob", "transmat", "coupling")
    closed_form = False

    def __init__(self, starts: Array, tables: Array, coupling: Array) -> None:
        self.starts, self.tables, self.coupling = starts, tables, coupling
        n_chains, n_own = starts.shape
        places = n_own ** np.arange(n_chains)[::-1, None]
        self.digits = np.arange(n_own**n_chains) // places % n_own
        # Of shape (n_chains, n_own, n_states): multiplying by it sums out other chains.
        self.members = 1.0 * (self.digits[:, None] == np.arange(n_own)[:, None])
        startprob = np.take_along_axis(starts, self.digits, 1).prod(axis=0)
        transmat = np.ones((len(startprob),) * 2)
        for rows, digits in zip(self._rows(tables, coupling), self.digits):
            transmat *= rows[:, digits]
        super().__init__(startprob, transmat, np.zeros(len(startprob)))

    @classmethod
    def checked(
        cls, arrays: Mapping[str, Any], n_chains: int, n_own: int
    ) -> CoupledChains:
        pairs = n_chains, n_chains
        shapes = (n_chains, n_own), (*pairs, n_own, n_own), pairs
        return cls(
            *(check_distribution(arrays[k], k, s) for k, s in zip(cls.names, shapes))
        )

    def arrays(self) -> dict[str, Array]:
        return dict(zip(self.names, (self.starts, self.tables, self.coupling)))

    def _set_start(self, startprob: Array) -> None:
        super()._set_start(startprob)
        self.starts = self.members @ self.startprob

    def _rows(self, tables: Array, coupling: Array) -> Array:
        """Return P(a chain's next state | joint state), (n_chains, n_states, n_own)."""
        parents = np.arange(len(tables))[:, None]
        return np.einsum("mn,mnsj->msj", coupling, tables[:, parents, self.digits])

    @cached_property
    def _edges_to_moves(self) -> list[csr_array]:
        graph, n_own = self.graph, self.starts.shape[1]
        edges = np.arange(len(graph.sources))
        shape = self.n_states * n_own, len(edges)
        cells = (graph.sources * n_own + own[graph.targets] for own in self.digits)
        return [csr_array((np.ones(len(edges)), (c, edges)), shape) for c in cells]

    def _moves(self, statistics: Statistics) -> Array:
        """Return counts by segment, chain, last joint state and next own state."""
        counts = statistics["transitions"]
        moves = np.stack([(each @ counts.T).T for each in self._edges_to_moves], 1)
        return moves.reshape(len(counts), len(self.starts), self.n_states, -1)

    def _by_parent(self, moves: Array, tables: Array, coupling: Array) -> Array:
        """Share the moves among the parents, as counts of each entry of `tables`."""
        rows = self._rows(tables, coupling)
        ratios = moves / np.where(rows > 0, rows, 1.0)
        return self.members @ ratios[:, :, None] * tables * coupling[..., None, None]

    def _update(
        self, statistics: Statistics, constraints: Constraints
    ) -> CoupledChains:
        tables, coupling = self.tables, self.coupling
        starts = self._start_table.update(statistics, constraints)
        moves = self._moves(statistics)
        for _ in range(_SWITCH_STEPS):
            counts = self._by_parent(moves, tables, coupling)[0]
            if "transmat" not in constraints.frozen:
                tables = reestimate(counts, tables)
            if "coupling" not in constraints.frozen:
                coupling = reestimate(counts.sum(axis=(2, 3)), coupling)
        return CoupledChains(starts, tables, coupling)

    def _parameters(self) -> list[Parameter]:
        def moves(statistics: Statistics) -> Array:
            return self._by_parent(self._moves(statistics), self.tables, self.coupling)

        tables = Table("transmat", self.tables, moves)
        coupling = Table("coupling", self.coupling, lambda s: moves(s).sum(axis=(3, 4)))
        unused = (self.coupling == 0)[..., None, None]
        return [
            tables.parameter(
                entries=np.flatnonzero(self.tables), fixed=unused, is_transition=True
            ),
            coupling.parameter(
                entries=np.flatnonzero(self.coupling), is_transition=True
            ),
            self._start_table.parameter(kind=""),
        ]

    @property
    def _start_table(self) -> Table:
        def counts(statistics: Statistics) -> Array:
            return np.tensordot(statistics["starts"], self.members, (1, 2))

        return Table("startprob", self.starts, counts)
