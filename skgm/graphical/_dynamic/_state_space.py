"""From a template to a sparse Markov chain, by listing the frames that can occur.

A joint state holds the values that a later frame or an emission reads. A route is one
assignment of a whole frame, after one joint state. Routes that join the same two states
make one edge, which sums out the nodes that neither holds.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from ..._chains import MarkovChain
from ..._data import Array
from ..._training import Statistics

MAX_STATES = 50_000
MAX_ROUTES = 4_000_000
# Of states times the values that each holds, and of routes times nodes.
_MAX_CELLS = 100_000_000
# Up to this many states, a dense matrix is quicker to build.
_SMALL = 200
# A product of floored probabilities must not underflow and close its edge.
_TINY = 1e-300

Slot = tuple[Any, int]


class Family(NamedTuple):
    """A node's parents as (name, lag), and those it has in the first frames.

    Its distributions are rows: one for each configuration of `parents`, in C order,
    and then, if any is lagged, one for each configuration of `first`.
    """

    parents: tuple[Slot, ...]
    first: tuple[Slot, ...] | None

    def counts(self, sizes: Mapping[Any, int]) -> list[int]:
        groups = [self.parents] if self.first is None else [self.parents, self.first]
        return [math.prod(sizes[name] for name, _ in group) for group in groups]

    def rows(
        self, read: Callable[[Any, int], Array], sizes: Mapping[Any, int], n: int
    ) -> Array:
        """read(name, lag) gives n values, with -1 for before the first frame."""
        rows, first, early = np.zeros(n, np.intp), 0, np.zeros(n, bool)
        for name, lag in self.parents:
            values = read(name, lag)
            rows, early = rows * sizes[name] + values, early | (values < 0)
        if not early.any():
            return rows
        for name, lag in self.first or ():
            first = first * sizes[name] + read(name, lag)  # type: ignore[assignment]
        return np.where(early, self.counts(sizes)[0] + first, rows)


class Step(NamedTuple):
    """A node of the chain; `support` packs which cells of its rows are positive."""

    name: Any
    size: int
    family: Family
    support: bytes


class StateSpace:
    """The joint states, edges and routes of a template.

    Attributes
    ----------
    values : ndarray of shape (n_states, n_slots)
        What each joint state holds; the states are in lexical order.
    sources, targets : ndarray of shape (n_edges,)
        Ordered by target. The source `n_states` is the start of a sequence.
    edge_of : ndarray of shape (n_routes,)
        In rising order.
    cells : ndarray of shape (n_steps, n_routes)
        The probabilities that a route multiplies, among all the tables end to end.
    bounds : ndarray of shape (n_steps + 1,)
        Where each node's tables start.
    """

    def __init__(self, steps: tuple[Step, ...], depths: tuple[Slot, ...]) -> None:
        self.steps, self.depths = steps, dict(depths)
        self.sizes = {step.name: step.size for step in steps}
        self._check(sum(self.depths.values()), 0)
        slots = [(name, lag) for name, depth in depths for lag in range(depth)]
        self.slots = {slot: k for k, slot in enumerate(slots)}
        lengths = [s.size * sum(s.family.counts(self.sizes)) for s in steps]
        self.bounds = np.cumsum([0, *lengths])
        self._rows: dict[Family, tuple[Array, csr_array]] = {}
        self._choices = []
        for step, length in zip(steps, lengths):
            bits = np.unpackbits(np.frombuffer(step.support, np.uint8), count=length)
            cells = np.flatnonzero(bits).astype(np.int32)
            starts = np.searchsorted(cells, np.arange(0, length + 1, step.size))
            self._choices.append((cells, starts))
        values, sources, targets, cells = self._explore()
        self.n_states = n = len(values)
        order = np.lexsort(values.T[::-1]) if slots else np.arange(1)
        self.values, rank = values[order], np.append(order.argsort(), n)
        keys = rank[targets] * (n + 1) + rank[sources]
        routes = np.argsort(keys, kind="stable")
        self.keys, self.edge_of = np.unique(keys[routes], return_inverse=True)
        self.targets, self.sources = np.divmod(self.keys, n + 1)
        self.is_start = self.sources == n
        self.cells = cells[:, routes] + self.bounds[:-1, None].astype(np.int32)

    def _check(self, n_states: int, n_routes: int) -> None:
        width = sum(self.depths.values())
        most_states = min(MAX_STATES, _MAX_CELLS // max(width, 1))
        most_routes = min(MAX_ROUTES, _MAX_CELLS // max(len(self.steps), 1))
        if n_states <= most_states and n_routes <= most_routes:
            return
        digits = sum(d * math.log10(self.sizes[n]) for n, d in self.depths.items())
        bound = f"{round(10**digits):,}" if digits < 12 else f"10^{digits:.0f}"
        found = (
            f"at least {n_states:,} of them occur, and the limit is {most_states:,}"
            if n_states > most_states
            else f"there are at least {n_routes:,} ways to go from one to the next, "
            f"and the limit is {most_routes:,}"
        )
        raise ValueError(
            f"The template is too large for exact inference. The nodes "
            f"{list(self.depths)} have up to {bound} joint states; {found}. Use fewer "
            "states or shorter lags, or put zeros in the tables. For many independent "
            "chains there is FactorialHMM(inference='variational'), and a "
            "BayesianNetwork over all the frames can use inference='loopy', "
            "'mean-field' or 'gibbs'."
        )

    def _expand(self, frontier: Array, n_before: int) -> tuple[Array, dict[Any, Array]]:
        """Return the routes out of some states: their sources, and each node's cell."""
        sources = np.arange(len(frontier))
        cells: dict[Any, Array] = {}

        def read(name: Any, lag: int) -> Array:
            if lag:
                return frontier[sources, self.slots[name, lag - 1]]
            return cells[name] % self.sizes[name]

        for step, (choices, starts) in zip(self.steps, self._choices):
            rows = step.family.rows(read, self.sizes, len(sources))
            places = starts[rows]
            counts = starts[rows + 1] - places
            self._check(0, n_before + (total := int(counts.sum())))
            if total > len(sources):
                places = np.repeat(places - counts.cumsum() + counts, counts)
                places += np.arange(total)
                sources = np.repeat(sources, counts)
                cells = {name: np.repeat(own, counts) for name, own in cells.items()}
            cells[step.name] = choices[places]
        return sources, cells

    def _explore(self) -> tuple[Array, Array, Array, Array]:
        """Search breadth first from the start, which is state -1."""
        # States are told apart by a 64-bit hash, since their number may not fit one.
        salts = np.random.default_rng(0).integers(2**63, size=len(self.slots))
        older = np.array([k for (_, lag), k in self.slots.items() if lag], np.intp)
        frontier, numbers = np.full((1, len(salts)), -1, np.int32), np.array([-1])
        known: dict[int, int] = {}
        found, n_routes = [], 0
        while len(frontier):
            sources, cells = self._expand(frontier, n_routes)
            n_routes += len(sources)
            now = {self.slots[n, 0]: cells[n] % self.sizes[n] for n in self.depths}
            hashes = (frontier[:, older - 1] @ salts[older])[sources]
            for slot, values in now.items():
                hashes += values.astype(np.int64) * salts[slot]
            distinct, example, which = np.unique(hashes, True, True)
            self._check(len(distinct), 0)
            n_known = len(known)
            ids = np.array([known.setdefault(h, len(known)) for h in distinct.tolist()])
            self._check(len(known), 0)
            example = example[ids >= n_known]
            new = np.empty((len(example), len(salts)), np.int32)
            new[:, older] = frontier[sources[example]][:, older - 1]
            for slot, values in now.items():
                new[:, slot] = values[example]
            stacked = np.array([*cells.values()], np.int32).reshape(-1, len(sources))
            found.append((new, numbers[sources], ids[which], stacked))
            frontier, numbers = new, ids[ids >= n_known]
        states, origins, targets, products = zip(*found)
        return (
            np.vstack(states),
            np.concatenate(origins),
            np.concatenate(targets),
            np.hstack(products),
        )

    def held(self, name: Any, lag: int = 0) -> Array:
        """Return a node's value in each joint state."""
        return self.values[:, self.slots[name, lag]]

    def rows(self, family: Family) -> tuple[Array, csr_array]:
        """Return a child's row in each joint state, and the matrix that sums by it."""
        if family not in self._rows:
            n = self.n_states
            rows = family.rows(self.held, self.sizes, n)
            shape = sum(family.counts(self.sizes)), n
            sums = csr_array((np.ones(n), (rows, np.arange(n))), shape)
            self._rows[family] = rows, sums
        return self._rows[family]

    def assigned(self, name: Any, routes: Array) -> Array:
        """Return a node's value on each of some routes."""
        k = list(self.sizes).index(name)
        return (self.cells[k, routes] - self.bounds[k]) % self.sizes[name]

    def edges_along(self, path: Array, offsets: Array) -> Array:
        """Return the edge into each frame of some sequences of joint states."""
        before = np.roll(path, 1)
        before[offsets[:-1]] = self.n_states
        edges = np.searchsorted(self.keys, path * (self.n_states + 1) + before)
        return np.minimum(edges, len(self.keys) - 1)

    @cached_property
    def first_routes(self) -> Array:
        return np.searchsorted(self.edge_of, np.arange(len(self.keys)))

    @cached_property
    def uses(self) -> csc_array:
        """Which cells each route multiplies, of shape (n_cells, n_routes)."""
        n_steps, n_routes = self.cells.shape
        entries = np.ones(self.cells.size), self.cells.T.ravel()
        starts = np.arange(n_routes + 1) * n_steps
        return csc_array((*entries, starts), (self.bounds[-1], n_routes))


compile_space = lru_cache(maxsize=8)(StateSpace)


class JointChain(MarkovChain):
    """The chain over a template's joint states, which must end in one of `finals`.

    With `best`, an edge has the probability of its likeliest route, not of all.
    """

    def __init__(
        self, space: StateSpace, cells: Array, finals: Array | None, best: bool = False
    ) -> None:
        self.space, self.cells, self.finals = space, cells, finals
        routes = np.ones(len(space.edge_of))
        for own in space.cells:
            routes *= cells[own]
        routes = np.maximum(routes, _TINY)
        edges = (np.maximum if best else np.add).reduceat(routes, space.first_routes)
        # Each route's part of the probability of its edge.
        self.fractions = routes / edges[space.edge_of]
        n, start, moves = space.n_states, space.is_start, ~space.is_start
        at = space.sources[moves], space.targets[moves]
        transmat: Any
        if n <= _SMALL:
            transmat = np.zeros((n, n))
            transmat[at] = edges[moves]
        else:
            transmat = csc_array((edges[moves], at), (n, n))
        startprob = np.bincount(space.targets[start], edges[start], n)
        super().__init__(startprob, transmat, np.zeros(n) if finals is None else finals)

    def counts(self, statistics: Statistics) -> Array:
        """Return how often each cell is used, of shape (n_segments, n_cells)."""
        space = self.space
        edges = np.empty((len(space.keys), len(statistics["starts"])))
        edges[space.is_start] = statistics["starts"].T[space.targets[space.is_start]]
        edges[~space.is_start] = statistics["transitions"].T
        return (space.uses @ (edges[space.edge_of] * self.fractions[:, None])).T

    def best_routes(self, edges: Array) -> Array:
        """Return the likeliest route of each edge, in a chain made with `best`."""
        winners = np.flatnonzero(self.fractions == 1)
        return winners[np.searchsorted(winners, self.space.first_routes[edges])]

    def draw_routes(self, edges: Array, rng: np.random.Generator) -> Array:
        bounds = np.append(self.space.first_routes, len(self.fractions))
        # An edge's routes sum to 1, so edge k has the interval from k to k + 1.
        drawn = np.searchsorted(self.fractions.cumsum(), edges + rng.random(len(edges)))
        return np.clip(drawn, bounds[edges], bounds[edges + 1] - 1)
