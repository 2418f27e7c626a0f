"""Distributions of a discrete node given its discrete parents.

Each is immutable and shows inference a dense `table` of shape (*parents, node). That
table is also all that a fitted model stores: `with_table` recovers the rest from it.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from .._data import Array
from .._training import Constraints, Parameter, Statistics, Table, reestimate
from .._training._parameters import index_labels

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

    def parts(self) -> dict[str, Array]:
        """Return the free tables that make up this one, by a prefix for labels."""
        return {}

    def part_counts(self, counts: Array) -> dict[str, Array]:
        """Sum counts (n, *shape) into those of each part."""
        return {}

    def with_parts(self, parts: Mapping[str, Array]) -> Local:
        return self

    @property
    def n_parameters(self) -> int:
        free = (Table("", own, "").parameter() for own in self.parts().values())
        return sum(parameter.count(frozenset()) for parameter in free)

    def parameters(
        self,
        name: str,
        label: str,
        counts: Callable[[Statistics], Array],
        **fields: Any,
    ) -> list[Parameter]:
        """Describe each part. `counts` reads this table's own from the statistics."""

        def describe(part: str, values: Array) -> Parameter:
            table = Table(
                part_name(name, part),
                values,
                lambda s: self.part_counts(counts(s))[part],
            )
            return table.parameter(
                lambda: np.sqrt(np.maximum(values, _RAREST_UNIT / values.shape[-1])),
                labels=lambda _: [label + part + k for k in index_labels(values.shape)],
                **fields,
            )

        return [describe(*item) for item in self.parts().items()]


def part_name(name: str, part: str) -> str:
    return f"{name}.{part.rstrip('_')}" if part else name


class FullTable(Local):
    """One free distribution for each configuration of the parents."""

    def __init__(self, table: Array, prior: float = 0.0) -> None:
        self.table, self.prior = table, prior

    def _trained(self) -> Table:
        return Table("table", self.table, "counts", self.prior)

    def update(self, counts: Array, one_frame: float = 1.0) -> Local:
        constraints = Constraints(one_frame=one_frame)
        return self.with_table(self._trained().update({"counts": counts}, constraints))

    def log_prior(self, one_frame: float = 1.0) -> float:
        return self._trained().log_prior(Constraints(one_frame=one_frame))

    def parts(self) -> dict[str, Array]:
        return {"": self.table}

    def part_counts(self, counts: Array) -> dict[str, Array]:
        return {"": counts}

    def with_parts(self, parts: Mapping[str, Array]) -> Local:
        return self.with_table(parts[""])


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
        return FullTable(self.table, self.prior).log_prior(one_frame) - penalty

    def parts(self) -> dict[str, Array]:
        return {"leaf": self.table.reshape(-1, self.table.shape[-1])[self._leaves()[0]]}

    def part_counts(self, counts: Array) -> dict[str, Array]:
        rows = counts.reshape(len(counts), -1, counts.shape[-1]).swapaxes(0, 1)
        return {"leaf": _sum_by(self._leaves()[1], rows).swapaxes(0, 1)}

    def with_parts(self, parts: Mapping[str, Array]) -> Local:
        rows = parts["leaf"][self._leaves()[1]]
        return self.with_table(rows.reshape(self.table.shape))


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

    def parts(self) -> dict[str, Array]:
        return {
            f"case{name}_{part}": values
            for name, case in self.cases.items()
            for part, values in case.parts().items()
        }

    def part_counts(self, counts: Array) -> dict[str, Array]:
        return {
            f"case{name}_{part}": sums
            for name, own in self._own(counts).items()
            for part, sums in self.cases[name].part_counts(own).items()
        }

    def with_parts(self, parts: Mapping[str, Array]) -> Local:
        cases = {
            name: case.with_parts({p: parts[f"case{name}_{p}"] for p in case.parts()})
            for name, case in self.cases.items()
        }
        return Switching(self.table.shape, cases, self.uses)
