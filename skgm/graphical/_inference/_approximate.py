"""Inference whose cost follows the size of the tables, however the graph is knit.

Each method borrows what it lacks: the most probable state always comes from
max-product, draws from Gibbs sampling, and Gibbs sampling's log partition from loopy
belief propagation.
"""

from __future__ import annotations

import zlib
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import prod
from typing import Any

import networkx as nx
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._data import Array, check_integer, check_real, make_rng
from ..._jit import constraints, loopy
from ..._jit.gibbs import gibbs
from ..._training import parallel_map, warn
from ._factor_graph import Engine, Scopes

_N_CHAINS = 8
_TROUBLES = {
    "loopy": "Loopy belief propagation did not converge for {rows}. Raise damping or "
    'max_iter in inference_options, or try inference="gibbs".',
    "max": "Max-product did not converge for {rows}, so a more probable state may "
    "exist. Raise damping or max_iter in inference_options.",
    "mean-field": "Mean field did not converge for {rows}. Raise max_iter in "
    "inference_options.",
    "zeros": "Zeros in the tables made mean field rule out states that may be "
    "possible, for {rows}. Its bound holds, but its marginals can be far off. Try "
    'inference="loopy".',
    "gibbs": "The chains of Gibbs sampling disagree for {rows}, so the result is "
    "unreliable. Raise n_sweeps in inference_options; if tables are deterministic, "
    "even that may not help.",
}


def _bounds(sizes: Iterable[int]) -> Array:
    return np.cumsum([0, *sizes], dtype=np.int64)


def _compile(cardinalities: tuple[int, ...], scopes: Scopes) -> loopy.Graph:
    size = np.array(cardinalities, np.int64)
    variable = np.array([v for scope in scopes for v in scope], np.int64)
    factor = np.repeat(np.arange(len(scopes)), [len(scope) for scope in scopes])
    shapes = [[cardinalities[v] for v in scope] for scope in scopes]
    # Factor f is node f, and variable v is node ~v.
    graph = nx.empty_graph(len(scopes))
    graph.add_edges_from(zip(factor.tolist(), (~variable).tolist()))
    roots = [max(part) for part in nx.connected_components(graph)]
    layers = nx.bfs_layers(graph, roots) if roots else []
    return loopy.Graph(
        size=size,
        states=_bounds(size),
        links=_bounds(np.bincount(variable, minlength=len(size))),
        link=np.argsort(variable, kind="stable"),
        entries=_bounds(map(prod, shapes)),
        edges=_bounds(map(len, scopes)),
        variable=variable,
        factor=factor,
        stride=np.array(
            [prod(s[i + 1 :]) for s in shapes for i in range(len(s))], np.int64
        ),
        messages=_bounds(size[variable]),
        order=np.array([f for layer in layers for f in layer if f >= 0], np.int64),
    )


@dataclass
class _Row:
    """One row's problem, and what a method has found out so far."""

    logs: Array
    codes: Array
    allowed: Array
    state: Array
    beliefs: Array
    joint: Array
    index: int
    value: float = -np.inf
    troubles: set[str] = field(default_factory=set)


class _Approximation(Engine):
    def __init__(
        self,
        cardinalities: Iterable[int],
        scopes: Iterable[Iterable[int]],
        *,
        max_iter: int = 1000,
        tol: float = 1e-6,
        damping: float = 0.2,
        n_sweeps: int = 250,
        seed: int = 0,
    ) -> None:
        super().__init__(cardinalities, scopes)
        self.max_iter = check_integer(max_iter, "max_iter")
        self.tol = check_real(tol, "tol")
        self.damping = check_real(damping, "damping")
        if self.damping >= 1:
            raise ValueError(f"damping must be under 1, not {damping}.")
        self.n_sweeps = check_integer(n_sweeps, "n_sweeps")
        self.seed = check_integer(seed, "seed", 0)
        self.graph = _compile(self.cardinalities, self.scopes)

    @abstractmethod
    def _solve(self, row: _Row) -> None:
        """Set the row's log partition, and its beliefs and joint as probabilities."""

    def log_partition(self, log_tables: Sequence[Array], codes: Array) -> Array:
        return self._run(self._partition, log_tables, codes, lambda *_: None)

    def marginals(
        self,
        log_tables: Sequence[Array],
        codes: Array,
        variables: Sequence[int] | None = None,
    ) -> tuple[Array, list[Array]]:
        states = self.graph.states
        asked = range(len(self.cardinalities)) if variables is None else variables
        columns = np.array([i for v in asked for i in range(*states[v : v + 2])], int)
        out = np.zeros((len(codes), len(columns)))

        def keep(places: Array, row: _Row) -> None:
            out[places] = row.beliefs[columns]

        values = self._run(self._solve, log_tables, codes, keep)
        ends = _bounds(self.cardinalities[v] for v in asked)
        return values, [out[:, a:b] for a, b in pairwise(ends)]

    def posteriors(
        self, log_tables: Sequence[Array], codes: Array, weights: Array | None = None
    ) -> tuple[Array, list[Array]]:
        ends = self.graph.entries
        each = np.ones(len(codes)) if weights is None else np.asarray(weights)
        total = np.zeros(ends[-1])
        own = {
            f: np.zeros(np.shape(table))
            for f, (table, shape) in enumerate(zip(log_tables, self.shapes))
            if np.ndim(table) > len(shape)
        }

        def keep(places: Array, row: _Row) -> None:
            total[:] += each[places].sum() * row.joint[: len(total)]
            for f, out in own.items():
                out[places] = row.joint[ends[f] : ends[f + 1]].reshape(self.shapes[f])

        values = self._run(self._solve, log_tables, codes, keep)
        return values, [
            own[f] if f in own else total[ends[f] : ends[f + 1]].reshape(shape)
            for f, shape in enumerate(self.shapes)
        ]

    def most_probable(
        self, log_tables: Sequence[Array], codes: Array
    ) -> tuple[Array, Array]:
        return self._fill(self._maximize, log_tables, codes, merge=True)

    def sample(
        self, log_tables: Sequence[Array], codes: Array, random_state: Any
    ) -> tuple[Array, Array]:
        seed = int(make_rng(random_state).integers(2**62))
        values = self.log_partition(log_tables, codes)
        # One draw cannot show that a chain is stuck, so a few rows get a full run.
        watched = np.unique(codes, axis=0, return_index=True)[1][:_N_CHAINS]

        def draw(row: _Row) -> None:
            rng = np.random.default_rng([seed, row.index])
            if row.index in watched:
                self._average_chains(row)
            self._chain(row, rng, self.n_sweeps, 0)

        return values, self._fill(draw, log_tables, codes, merge=False)[1]

    def _fill(
        self,
        solve: Callable[[_Row], None],
        log_tables: Sequence[Array],
        codes: Array,
        merge: bool,
    ) -> tuple[Array, Array]:
        filled = np.array(codes, np.int64)

        def keep(places: Array, row: _Row) -> None:
            filled[places] = row.state

        return self._run(solve, log_tables, codes, keep, merge), filled

    def _run(
        self,
        solve: Callable[[_Row], None],
        log_tables: Sequence[Array],
        codes: Array,
        keep: Callable[[Array, _Row], None],
        merge: bool = True,
    ) -> Array:
        """Solve each possible row once, and give `keep` it and its places."""
        tables, codes = self.check(log_tables, codes)
        g = self.graph
        shared, own = np.zeros(g.entries[-1]), {}
        for f, (table, shape) in enumerate(zip(tables, self.shapes)):
            if table.shape == shape:
                shared[g.entries[f] : g.entries[f + 1]] = table.ravel()
            else:
                own[f] = table
        groups: dict[Any, list[int]] = {}
        for i, known in enumerate(codes):
            groups.setdefault(known.tobytes() if merge and not own else i, []).append(i)
        owner = np.repeat(np.arange(len(g.size)), g.size)
        rank = np.arange(len(owner)) - g.states[owner]

        def work(places: list[int]) -> _Row | None:
            i = places[0]
            logs = shared.copy() if own else shared
            for f, table in own.items():
                logs[g.entries[f] : g.entries[f + 1]] = table[i].ravel()
            known = codes[i][owner]
            row = _Row(
                logs,
                codes[i],
                allowed=np.where((known < 0) | (known == rank), 0.0, -np.inf),
                state=np.zeros(len(g.size), np.int64),
                beliefs=np.zeros(len(owner)),
                joint=np.zeros(max(len(logs), len(owner))),
                index=i,
            )
            if not self._find_state(row, row.beliefs):
                return None
            solve(row)
            return row

        values = np.full(len(codes), -np.inf)
        troubles: Counter[str] = Counter()

        def gather(rows: Iterator[_Row | None]) -> None:
            for places, row in zip(groups.values(), rows):
                if row is not None:
                    values[places] = row.value
                    keep(np.array(places), row)
                    troubles.update(dict.fromkeys(row.troubles, len(places)))

        parallel_map(work, groups.values(), gather)
        for trouble, count in sorted(troubles.items()):
            message = _TROUBLES[trouble].format(rows=f"{count} of {len(codes)} rows")
            warn(message, ConvergenceWarning, stacklevel=3)
        return values

    def _find_state(self, row: _Row, liking: Array) -> bool:
        status = constraints.find_state(
            self.graph, row.logs, liking, row.allowed, row.state
        )
        if status == constraints.GAVE_UP:
            raise ValueError(
                f"Approximate inference cannot tell whether row {row.index} is "
                "possible: the zeros in the tables led its search into "
                f"{constraints.MAX_BACKTRACKS:,} dead ends. Use "
                'inference="exact", or put small numbers in place of the zeros.'
            )
        return status == constraints.FOUND

    def _propagate(self, row: _Row, maximize: bool = False, limit: int = 0) -> bool:
        """Leave log beliefs in the row, and return whether they converged."""
        row.beliefs[:] = row.allowed
        row.value, converged = loopy.propagate(
            self.graph,
            row.logs,
            row.beliefs,
            row.joint,
            maximize,
            self.damping,
            limit or self.max_iter,
            self.tol,
        )
        return converged

    def _partition(self, row: _Row) -> None:
        if not self._propagate(row):
            row.troubles.add("loopy")

    def _maximize(self, row: _Row, limit: int = 0) -> None:
        if not self._propagate(row, True, limit) and not limit:
            row.troubles.add("max")
        # Tracing breaks ties consistently; the search mends it if it meets a zero.
        traced = np.full(len(row.state), -1)
        loopy.trace(self.graph, row.joint, traced)
        row.beliefs[(self.graph.states[:-1] + traced)[traced >= 0]] = 1.0
        self._find_state(row, row.beliefs)
        self._sweep(row, np.random.default_rng(0), True, 5, 0)

    def _sweep(
        self, row: _Row, rng: Any, greedy: bool, burn_in: int, n_sweeps: int
    ) -> None:
        row.value = gibbs(
            self.graph,
            row.logs,
            row.codes,
            row.state,
            rng,
            greedy,
            burn_in,
            n_sweeps,
            row.beliefs,
            row.joint,
        )

    def _chain(self, row: _Row, rng: Any, burn_in: int, n_sweeps: int) -> None:
        self._find_state(row, rng.random(len(row.beliefs)))
        self._sweep(row, rng, False, burn_in, n_sweeps)

    def _average_chains(self, row: _Row) -> None:
        # Seeded by the evidence, so a row's result doesn't depend on the other rows.
        rng = np.random.default_rng([self.seed, zlib.crc32(row.codes.tobytes())])
        visits = np.zeros((_N_CHAINS, len(row.beliefs)))
        row.joint[:] = 0
        for counts in visits:
            row.beliefs = counts
            self._chain(row, rng, self.n_sweeps // 5, self.n_sweeps)
        visits /= self.n_sweeps
        row.beliefs = visits.mean(axis=0)
        row.joint /= _N_CHAINS * self.n_sweeps
        if visits.std(axis=0, ddof=1).max(initial=0) > 0.05 * _N_CHAINS**0.5:
            row.troubles.add("gibbs")


class Loopy(_Approximation):
    """Belief propagation, which is exact on trees, and the Bethe estimate."""

    def _solve(self, row: _Row) -> None:
        self._partition(row)
        row.beliefs, row.joint = np.exp(row.beliefs), np.exp(row.joint)


class MeanField(_Approximation):
    """Independent marginals that give a lower bound on the log partition."""

    def _solve(self, row: _Row) -> None:
        zeros = row.logs.min(initial=0) == -np.inf
        if zeros:
            # A start that put any weight on a zero would have a bound of -inf.
            self._maximize(row, limit=20)
            row.beliefs[:] = -np.inf
            row.beliefs[self.graph.states[:-1] + row.state] = 0
        else:
            self._propagate(row, limit=10)
        row.value, converged = loopy.mean_field(
            self.graph,
            row.logs,
            row.allowed,
            row.beliefs,
            row.joint,
            self.max_iter,
            self.tol,
        )
        if not converged:
            row.troubles.add("mean-field")
        if (np.isinf(row.beliefs) & (row.allowed == 0)).any():
            row.troubles.add("zeros")
        row.beliefs, row.joint = np.exp(row.beliefs), np.exp(row.joint)

    _partition = _solve


class Gibbs(_Approximation):
    """Averages over chains from random starts, which are checked against each other."""

    def _solve(self, row: _Row) -> None:
        # The marginals owe nothing to this estimate, so only `log_partition` warns.
        self._propagate(row, limit=min(self.max_iter, self.n_sweeps))
        estimate = row.value
        self._average_chains(row)
        row.value = estimate


APPROXIMATIONS = {"loopy": Loopy, "mean-field": MeanField, "gibbs": Gibbs}
