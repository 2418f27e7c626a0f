"""Exact derivatives of any order of a model's log likelihood, linear in the length.

The derivatives of p, over p, are the posterior expectation of the same for a single
path, which is a product over its steps. So one forward recursion in jets gives them.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from itertools import chain, combinations_with_replacement
from math import comb
from typing import Any

import numpy as np

from .._chains import MarkovChain
from .._chains._trellis import LogTrellis
from .._data import Array, Sequences, check_choice, check_integer
from .._emissions import Mixture
from .._jit import jets as kernels
from ._jets import Jets
from ._sites import Sites, sites_of, softmax_jets

# A component with a smaller posterior adds less than rounding error.
_NEGLIGIBLE = 1e-16
# The most numbers in the components' jets for one run of frames.
_RUN_CELLS = 1_000_000


class Parameters:
    """The first-order columns of one model, and the site that each belongs to.

    The sites are the components, each state's weights, each state's transitions, and
    one for parameters that components share.
    """

    def __init__(self, model: Any, kinds: list[str], features: list[str]) -> None:
        self.emission = components = model.emission
        self.chain: Any = getattr(model, "chain", None)
        if not isinstance(self.chain, MarkovChain):
            size = getattr(self.chain, "n_states", 1)
            self.chain = MarkovChain(np.ones(size), np.eye(size), np.zeros(size))
        self.weights = np.ones((self.chain.n_states, 1))
        if isinstance(components, Mixture):
            self.weights, components = components.weights, components.components
        plain = getattr(model, "has_higher_derivatives", True)
        self.site_model = (sites_of if plain else Sites)(components, self.weights.size)
        (n_states, n_mix), n_units = self.weights.shape, self.weights.size
        self.n_sites = n_units + 2 * n_states + 1
        labels, graph = model.gradient_labels(features), self.chain.graph
        self.names = [f"{kind}_{label}" for kind in kinds for label in labels[kind]]
        places, occupancies = [np.empty((2, 0), int)], [np.empty(0)]
        for kind in kinds:
            occupancy = np.ones(len(labels[kind]))
            if kind == "transmat" and plain and hasattr(model, "chain"):
                sites, indices = n_units + n_states + graph.sources, graph.targets
            elif kind == "weights" and isinstance(self.emission, Mixture):
                states, indices = np.divmod(np.arange(n_units), n_mix)
                sites, occupancy = n_units + states, self.weights.ravel()
            else:
                units, indices = self.site_model.places(kind, labels[kind])
                sites = units % self.n_sites
                occupancy = np.append(self.weights, 1.0)[units]
            places.append(np.array([sites, indices]))
            occupancies.append(occupancy)
        self.sites, self.indices = np.hstack(places)
        # The mixture weight of each parameter's component.
        self.occupancies = np.concatenate(occupancies)

    def _groups(self, entries: str) -> list[Array]:
        if check_choice(entries, "entries", ("diagonal", "block", "full")) == "full":
            return [np.arange(len(self.sites))]
        return [np.flatnonzero(self.sites == site) for site in np.unique(self.sites)]

    def count(self, entries: Any, order: int) -> int:
        """Count the derivatives of one order, without listing them."""
        if not isinstance(entries, str):
            return sum(len(entry) == order for entry in entries)
        if entries == "diagonal":
            return len(self.sites)
        return sum(comb(len(g) + order - 1, order) for g in self._groups(entries))

    def choose(self, entries: Any, order: int) -> Array:
        """List the derivatives of one order, as rows of columns in rising order."""
        if not isinstance(entries, str):
            listed = [list(map(self._find, e)) for e in entries if len(e) == order]
            rows = np.sort(np.array(listed, int).reshape(-1, order))
        elif entries == "diagonal":
            rows = np.repeat(np.arange(len(self.sites))[:, None], order, axis=1)
        else:
            tuples = chain.from_iterable(
                combinations_with_replacement(group.tolist(), order)
                for group in self._groups(entries)
            )
            rows = np.fromiter(chain.from_iterable(tuples), int).reshape(-1, order)
        if len(refused := rows[self.indices[rows] < 0]):
            owner = getattr(
                self.site_model.components, "covariance", self.site_model.components
            )
            raise ValueError(
                f"order={order} is not offered for {self.names[refused[0]]!r} of a "
                f"{type(owner).__name__} model. It is for means, diagonal or spherical "
                "covariances, weights, transmat and emissionprob, outside streams and "
                "shared pools: change wrt, or list the entries."
            )
        return rows

    @cached_property
    def _columns(self) -> dict[Any, int]:
        by_name = {name: column for column, name in enumerate(self.names)}
        return by_name | {column: column for column in range(len(self.names))}

    def _find(self, item: Any) -> int:
        if not isinstance(item, str | int | np.integer) or item not in self._columns:
            raise ValueError(
                f"entries holds {item!r}, which is neither an index under "
                f"{len(self.names)} nor a parameter in wrt, such as {self.names[:1]}."
            )
        return self._columns[item]


def check_entries(order: Any, entries: Any) -> int:
    """Check the settings that need no model, and return the order."""
    check_integer(order, "order", maximum=8)
    if isinstance(entries, str) or not isinstance(entries, Collection):
        name = "entries, unless it is a list of tuples,"
        check_choice(entries, name, ("diagonal", "block", "full"))
        return order
    for entry in entries:
        if not (
            isinstance(entry, tuple | list | np.ndarray) and 2 <= len(entry) <= order
        ):
            raise ValueError(
                "Each of entries must be a tuple of at least 2 and at most "
                f"order={order} parameters, not {entry!r}."
            )
    return order


class HigherDerivatives:
    """Computes the `entries`, arrays of shape (n_entries, order), for one model."""

    def __init__(
        self, parameters: Parameters, entries: list[Array], natural: bool
    ) -> None:
        self.parameters, self.jets = parameters, Jets(entries)
        self.wanted = np.concatenate([self.jets.find(e) for e in entries if len(e)])
        self.local, numbers = self._local_jets()
        self.products = self._products(numbers)
        self.constants, self.fixed = self._constant_steps()
        self.components = [
            parameters.site_model.prepare(unit, jets, natural)
            if len(jets) > 1
            else None
            for unit, jets in enumerate(self.local[: parameters.weights.size])
        ]

    def _within_site(self, rows: Array) -> tuple[Array, Array]:
        sites = self.parameters.sites[rows]
        return (sites == sites[:, :1]).all(axis=1), sites[:, 0]

    def _local_jets(self) -> tuple[list[Jets], Array]:
        """Return each site's own algebra, and each derivative's number in it."""
        orders = []
        for place, rows in self.jets.orders():
            within, sites = self._within_site(rows)
            indices = np.sort(self.parameters.indices[rows[within]])
            orders.append((np.r_[place][within], sites[within], indices))
        local, numbers = [], np.zeros(len(self.jets), int)
        shared: dict[tuple[bytes, ...], Jets] = {}
        for site in range(self.parameters.n_sites):
            own = [indices[sites == site] for _, sites, indices in orders]
            key = tuple(rows.tobytes() for rows in own)
            local.append(shared.get(key) or shared.setdefault(key, Jets(own)))
            for (places, sites, _), rows in zip(orders, own):
                if len(rows):
                    numbers[places[sites == site]] = local[-1].find(rows)
        return local, numbers

    def _products(self, numbers: Array) -> kernels.Products:
        parts = []
        for targets, _, step, past in self.jets.splits():
            within, sites = self._within_site(step)
            found = self.jets.find(past[within]), numbers[self.jets.find(step[within])]
            parts.append(np.array([sites[within], targets[within], *found], np.uint32))
        terms = np.hstack(parts)
        terms = terms[:, np.argsort(terms[0], kind="stable")]
        pointers = np.searchsorted(terms[0], np.arange(self.parameters.n_sites + 1))
        return pointers, np.ascontiguousarray(terms[1:].T)

    def _constant_steps(self) -> tuple[Array, Array]:
        """Return the jets of each state's weights and moves, and where each starts."""
        weights, markov = self.parameters.weights, self.parameters.chain
        moves = np.column_stack([markov.transmat, markov.endprob])
        values, starts, size = [], [], 0
        for row, jets in zip([*weights, *moves], self.local[weights.size :]):
            possible = np.flatnonzero(row)
            values.append(jets.exp(softmax_jets(row, jets)(possible)).ravel())
            starts.append(size + len(jets) * (np.cumsum(row > 0) - 1))
            size += len(values[-1])
        halves = starts[: len(weights)], starts[len(weights) :]
        return np.concatenate(values), np.hstack(halves)

    def _smooth(self, block: Sequences) -> tuple[Array, Array, Array, Array, Array]:
        emission, markov = self.parameters.emission, self.parameters.chain
        table, memo = emission.score(block)
        responsibilities = (
            memo[0] if isinstance(emission, Mixture) else np.ones_like(table)
        )
        trellis = LogTrellis(markov.graph, table, block.offsets, markov.log_start)
        ending, ones = markov.finish(trellis.last), np.ones(len(block))
        posteriors = trellis.backward(ending.final, ones, True)[0]
        forward = trellis.levels + np.log(trellis.masses)
        return (
            block.offsets,
            forward,
            posteriors,
            responsibilities,
            markov.exits(ending, ones),
        )

    def __call__(self, block: Sequences) -> Array:
        """Return the derivatives, of shape (n_sequences, n_entries)."""
        trellis, markov = self._smooth(block), self.parameters.chain
        posteriors, responsibilities = trellis[2:4]
        active = np.repeat(posteriors, len(responsibilities) // len(posteriors), axis=0)
        active = active * responsibilities > _NEGLIGIBLE
        widths = (
            np.array([len(jets) for jets in self.local[: len(responsibilities)]])
            @ active
        )
        cuts = np.flatnonzero(np.diff(np.cumsum(widths) // _RUN_CELLS)) + 1
        room = min(_RUN_CELLS + widths.max(), widths.sum())
        values = np.empty(len(self.constants) + room)
        values[: len(self.constants)] = self.constants
        pasts = np.zeros((2, markov.n_states, self.jets.starts[-2]))
        totals = np.zeros((len(block), len(self.jets)))
        for start, stop in zip([0, *cuts], [*cuts, block.n_frames]):
            starts = self._fill(values, block.frames[start:stop], active[:, start:stop])
            steps = values, self.fixed, starts
            kernels.accumulate(
                trellis, markov.graph.edges, self.products, steps, start, pasts, totals
            )
        return self.jets.log(totals)[:, self.wanted]

    def _fill(self, values: Array, frames: Array, active: Array) -> Array:
        """Write the active components' jets, and return where each starts."""
        starts = np.ascontiguousarray(np.where(active, 0, -1))
        size = len(self.constants)
        for unit, (differentiate, jets) in enumerate(zip(self.components, self.local)):
            times = np.flatnonzero(active[unit])
            if differentiate is not None and len(times):
                rows = values[size : size + len(times) * len(jets)].reshape(
                    len(times), -1
                )
                differentiate(frames[times], rows)
                jets.exp(rows)
                starts[unit, times] = size + len(jets) * np.arange(len(times))
                size += rows.size
        return starts
