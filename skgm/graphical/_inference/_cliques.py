"""A tree of cliques laid out as the flat tables that the kernels run."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from ..._data import Array
from ..._jit.junction import CliqueLayout
from ._factor_graph import Scopes
from ._triangulate import junction_tree, moralize, triangulate


@lru_cache(maxsize=256)
def _digits(shape: tuple[int, ...]) -> Array:
    """Return every index into `shape` in C order, as (n_axes, n_entries)."""
    return np.indices(shape).reshape(len(shape), math.prod(shape))


def _starts(sizes: Sequence[int]) -> Array:
    return np.cumsum([0, *sizes], dtype=np.int64)


class Tree:
    """The junction tree of the free variables, with the others sliced out.

    Its size is known before anything large is allocated.
    """

    def __init__(
        self, cardinalities: tuple[int, ...], scopes: Scopes, free: frozenset[int]
    ) -> None:
        self.cardinalities, self.scopes, self.free = cardinalities, scopes, free
        kept = [tuple(v for v in scope if v in free) for scope in scopes]
        steps = triangulate(moralize(sorted(free), kept), cardinalities)
        self.cliques = junction_tree(steps)
        # The variables of each slot, in the order that `CliqueLayout` describes.
        self.slots = [
            *kept,
            *((v,) for v in range(len(cardinalities))),
            *(clique.separator for clique in self.cliques),
            *(clique.separator + clique.residual for clique in self.cliques),
        ]
        self.sizes = [math.prod(self._shape(slot)) for slot in self.slots]
        for v in set(range(len(cardinalities))) - free:
            self.sizes[len(scopes) + v] = 0
        self.n_entries = sum(self.sizes)
        self.width = max(len(slot) for slot in self.slots[-len(self.cliques) :])

    def _shape(self, variables: Sequence[int]) -> tuple[int, ...]:
        return tuple(self.cardinalities[v] for v in variables)

    def _strides(self, variables: Sequence[int]) -> dict[int, int]:
        strides, stride = {}, 1
        for v in reversed(variables):
            strides[v] = stride
            stride *= self.cardinalities[v]
        return strides

    @cached_property
    def _linked_slots(self) -> list[list[int]]:
        """Give each factor and variable to the smallest clique that holds it."""
        n_cliques = len(self.cliques)
        first = len(self.slots) - n_cliques
        members = [set(slot) for slot in self.slots[first:]]
        holders: dict[int, list[int]] = {v: [] for v in self.free}
        for c in sorted(range(n_cliques), key=lambda c: self.sizes[first + c]):
            for v in members[c]:
                holders[v].append(c)
        linked: list[list[int]] = [[] for _ in self.cliques]
        for slot, variables in enumerate(self.slots[: first - n_cliques]):
            if not variables:
                linked[-1].append(slot)
            elif self.sizes[slot]:
                few = min((holders[v] for v in variables), key=len)
                home = next(c for c in few if members[c].issuperset(variables))
                linked[home].append(slot)
        for c, clique in enumerate(self.cliques[:-1]):
            linked[clique.parent].append(first - n_cliques + c)
        return linked

    @cached_property
    def cost(self) -> int:
        """The additions that one row takes on the way up."""
        sizes = self.sizes[-len(self.cliques) :]
        return sum(size * len(slots) for size, slots in zip(sizes, self._linked_slots))

    @cached_property
    def layout(self) -> CliqueLayout:
        starts, linked = _starts(self.sizes), self._linked_slots
        n_low, maps, map_sizes = [], [], []
        for variables, slots in zip(self.slots[-len(linked) :], linked):
            shape = self._shape(variables)
            cut = len(shape) // 2 if math.prod(shape) > 64 else 0
            strides = np.array(
                [
                    [by_variable.get(v, 0) for v in variables]
                    for by_variable in (self._strides(self.slots[s]) for s in slots)
                ],
                np.int64,
            ).reshape(len(slots), len(shape))
            low = strides[:, cut:] @ _digits(shape[cut:]) + starts[slots, None]
            both = np.hstack([low, strides[:, :cut] @ _digits(shape[:cut])])
            n_low.append(low.shape[1])
            maps.append(both.ravel())
            map_sizes += [both.shape[1]] * len(slots)
        origin = np.zeros(1, np.int64)
        offsets, sliced = [np.empty(0, np.int64)], []
        for scope, kept in zip(self.scopes, self.slots):
            stride = self._strides(scope)
            offset = origin
            for v in kept:
                offset = offset[..., None] + stride[v] * np.arange(
                    self.cardinalities[v]
                )
            offsets.append(offset.ravel())
            sliced.append([(v, stride[v]) for v in scope if v not in self.free])
        links = zip((slot for slots in linked for slot in slots), _starts(map_sizes))
        return CliqueLayout(
            starts,
            np.array(list(links), np.int64).reshape(-1, 2),
            _starts([len(slots) for slots in linked]),
            np.array(n_low, np.int64),
            np.concatenate(maps),
            np.concatenate(offsets),
            np.array([p for pairs in sliced for p in pairs], np.int64).reshape(-1, 2),
            _starts([len(pairs) for pairs in sliced]),
        )
