"""Distributions of a discrete node given its discrete parents.

Each is immutable and shows inference a dense `table` of shape (*parents, node). That
table is also all that a fitted model stores: `with_table` recovers the rest from it.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from .._data import Array
from .._training import reestimate

# As a fraction of the uniform probability. Rarer states would swamp a score space.
_RAREST_UNIT = 0.1


class Local:
    """A distribution that training leaves alone: a function, or a frozen table.

    Counts are expected counts shaped like `table`, and `one_frame` is the count that
    stands for a single row or frame.
    """

    def __init__(self, table: Array) -> None:
        self.table = table

    def with_table(self, table: Array) -> Self:
        """Return the same kind of distribution, at these probabilities."""
        other = copy.copy(self)
        other.table = table
        return other

    def update(self, counts: Array, one_frame: float = 1.0) -> Local:
        """Return the result of the M-step."""
        return self

    def log_prior(self, one_frame: float = 1.0) -> float:
        """Return what the M-step maximises beside the likelihood."""
        return 0.0

    @property
    def n_parameters(self) -> int:
        return 0

    def gradient(self, counts: Array, natural: bool = False) -> Array:
        """Map counts (n, *shape) to derivatives by logits (n, n_labels)."""
        return np.zeros((len(counts), 0))

    def gradient_labels(self) -> list[str]:
        return []


class Table(Local):
    """One free distribution for each configuration of the parents."""

    def __init__(self, table: Array, prior: float = 0.0) -> None:
        self.table, self.prior = table, prior

    def _added(self, one_frame: float) -> Array:
        return self.prior * one_frame * (self.table > 0)

    def update(self, counts: Array, one_frame: float = 1.0) -> Local:
        return self.with_table(reestimate(counts + self._added(one_frame), self.table))

    def log_prior(self, one_frame: float = 1.0) -> float:
        return self.prior * one_frame * float(np.log(self.table[self.table > 0]).sum())

    @property
    def n_parameters(self) -> int:
        return int(np.count_nonzero(self.table)) - math.prod(self.table.shape[:-1])

    def gradient(self, counts: Array, natural: bool = False) -> Array:
        by_logit = counts - counts.sum(axis=-1, keepdims=True) * self.table
        if natural:
            rarest = _RAREST_UNIT / self.table.shape[-1]
            by_logit /= np.sqrt(np.maximum(self.table, rarest))
        return by_logit.reshape(len(counts), -1)

    def gradient_labels(self) -> list[str]:
        return ["_".join(map(str, cell)) for cell in np.ndindex(self.table.shape)]


class Tree(Local):
    """Configurations that reach one leaf of a decision tree share a distribution.

    The prior is spread over all configurations, so the objective does not depend on
    how they are grouped. Under `by_bic` each leaf also costs its BIC penalty.
    """

    def __init__(self, table: Array, prior: float, grower: Any, by_bic: bool) -> None:
        self.table, self.grower, self.by_bic = table, grower, by_bic
        self.prior = prior / math.prod(table.shape[:-1])
        # None until a tree is grown: a starting table need not be one.
        self.leaf_cost: float | None = None

    def _leaves(self) -> tuple[Array, Array]:
        """Return each leaf's first configuration, and each configuration's leaf."""
        rows = self.table.reshape(-1, self.table.shape[-1])
        _, first, leaf = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        return np.sort(first), first.argsort().argsort()[leaf]

    def _at_leaves(self) -> Table:
        return Table(self.table.reshape(-1, self.table.shape[-1])[self._leaves()[0]])

    def _grow(self, counts: Array, leaf_cost: float) -> Array:
        sizes = self.table.shape[:-1]
        if not sizes:
            return np.zeros(1, np.intp)
        # One indicator a parent's state, since states have no order.
        codes = np.indices(sizes).reshape(len(sizes), -1)
        asked = np.hstack([c[:, None] == np.arange(n) for c, n in zip(codes, sizes)])
        grower = clone(self.grower)
        if self.by_bic:
            grower.min_impurity_decrease = leaf_cost / counts.sum() / math.log(2)
        rows, states = counts.nonzero()
        grower.fit(asked[rows], states, sample_weight=counts[rows, states])
        return np.unique(grower.apply(asked), return_inverse=True)[1]

    def update(self, counts: Array, one_frame: float = 1.0) -> Local:
        shape = self.table.shape
        counts = (counts + self.prior * one_frame).reshape(-1, shape[-1])
        if not counts.any():
            return self
        n_rows = max(counts.sum() / one_frame, 1.0)
        cost = self.by_bic * one_frame * (shape[-1] - 1) * math.log(n_rows) / 2

        def fitted(leaf: Array) -> tuple[float, Array]:
            sums = _sum_by(leaf, counts)
            rows = reestimate(sums, np.full(sums.shape, 1 / shape[-1]))
            return (sums * np.log(rows)).sum() - cost * len(sums), rows[leaf]

        # Growth is greedy. The old tree competes, so that EM never loses ground.
        rivals = [] if self.leaf_cost is None else [self._leaves()[1]]
        rivals.append(self._grow(counts, cost))
        best = max(map(fitted, rivals), key=lambda result: result[0])[1]
        other = self.with_table(best.reshape(shape))
        other.leaf_cost = cost
        return other

    def log_prior(self, one_frame: float = 1.0) -> float:
        penalty = (self.leaf_cost or 0.0) * len(self._leaves()[0])
        return Table(self.table, self.prior).log_prior(one_frame) - penalty

    @property
    def n_parameters(self) -> int:
        return self._at_leaves().n_parameters

    def gradient(self, counts: Array, natural: bool = False) -> Array:
        rows = counts.reshape(len(counts), -1, counts.shape[-1]).swapaxes(0, 1)
        sums = _sum_by(self._leaves()[1], rows).swapaxes(0, 1)
        return self._at_leaves().gradient(sums, natural)

    def gradient_labels(self) -> list[str]:
        return [f"leaf{label}" for label in self._at_leaves().gradient_labels()]


def _sum_by(groups: Array, values: Array) -> Array:
    sums = np.zeros((groups.max() + 1, *values.shape[1:]))
    np.add.at(sums, groups, values)
    return sums


class Switching(Local):
    """The states of some parents choose which distribution holds.

    `uses` has an entry for each configuration of the switch: the name of its case,
    its index into the table, and the axes of that slice that the case depends on, in
    the order of the case's own table.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        cases: dict[str, Local],
        uses: Sequence[tuple[str, tuple[Any, ...], list[int]]],
    ) -> None:
        self.cases, self.uses = cases, uses
        self.table = np.empty(shape)
        for name, index, axes in uses:
            self._view(self.table, index, axes)[...] = cases[name].table

    @staticmethod
    def _view(array: Array, index: tuple[Any, ...], axes: list[int]) -> Array:
        """Return a case's slice, with the axes that it ignores first."""
        return np.moveaxis(array[index], axes, range(-len(axes), 0))

    def _own(self, counts: Array) -> dict[str, Array]:
        """Sum counts (n, *shape) into those of each case."""
        sums: dict[str, Any] = dict.fromkeys(self.cases, 0.0)
        for name, index, axes in self.uses:
            view = self._view(counts, (slice(None), *index), [a + 1 for a in axes])
            sums[name] += view.sum(axis=tuple(range(1, view.ndim - len(axes))))
        return sums

    def with_table(self, table: Array) -> Self:
        other = super().with_table(table)
        other.cases = dict(self.cases)
        for name, index, axes in self.uses:
            view = self._view(table, index, axes)
            own = view[(0,) * (view.ndim - len(axes))].copy()
            other.cases[name] = self.cases[name].with_table(own)
        return other

    def update(self, counts: Array, one_frame: float = 1.0) -> Local:
        own = self._own(counts[None])
        cases = {n: case.update(own[n][0], one_frame) for n, case in self.cases.items()}
        return Switching(self.table.shape, cases, self.uses)

    def log_prior(self, one_frame: float = 1.0) -> float:
        return sum(case.log_prior(one_frame) for case in self.cases.values())

    @property
    def n_parameters(self) -> int:
        return sum(case.n_parameters for case in self.cases.values())

    def gradient(self, counts: Array, natural: bool = False) -> Array:
        own = self._own(counts)
        return np.hstack([c.gradient(own[n], natural) for n, c in self.cases.items()])

    def gradient_labels(self) -> list[str]:
        return [
            f"case{name}_{label}"
            for name, case in self.cases.items()
            for label in case.gradient_labels()
        ]
