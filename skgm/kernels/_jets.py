"""The algebra of jets: chosen derivatives, and all that their product rule needs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations

import numpy as np

from .._data import Array
from .._jit import jets as kernels


class Jets:
    """Numbers the derivatives by order. Number 0 is the function's own value.

    Parameters
    ----------
    entries : list of int ndarrays of shape (n_entries, order)
        Each row lists the parameters to differentiate by, in rising order.

    Attributes
    ----------
    members : list of int ndarrays
        `members[k]` has a row for each derivative of order k.
    starts : list of int
        The number of each order's first derivative, and then the size of a jet.
    """

    def __init__(self, entries: list[Array]) -> None:
        entries = [rows for rows in entries if len(rows)]
        self._base = max((int(rows.max()) + 1 for rows in entries), default=1)
        self.members, self.starts = [np.empty((1, 0), int)], [0, 1]
        self._keys: list[Array] = []
        for order in range(1, max((rows.shape[1] for rows in entries), default=0) + 1):
            parts = [
                self._rank(rows[:, columns[:-1]]) * self._base + rows[:, columns[-1]]
                for rows in entries
                for columns in combinations(range(rows.shape[1]), order)
            ]
            self._keys.append(np.unique(np.concatenate(parts)))
            heads, tails = np.divmod(self._keys[-1], self._base)
            self.members.append(np.column_stack([self.members[-1][heads], tails]))
            self.starts.append(self.starts[-1] + len(tails))

    def __len__(self) -> int:
        return self.starts[-1]

    def _rank(self, rows: Array) -> Array:
        ranks = np.zeros(len(rows), np.int64)
        for keys, column in zip(self._keys, rows.T):
            ranks = np.searchsorted(keys, ranks * self._base + column)
        return ranks

    def find(self, rows: Array) -> Array:
        """Return the numbers of derivatives of one order."""
        return self.starts[rows.shape[1]] + self._rank(rows)

    def orders(self) -> Iterator[tuple[slice, Array]]:
        """Yield the place and the members of each order from the first."""
        for order, rows in enumerate(self.members[1:], 1):
            yield slice(*self.starts[order : order + 2]), rows

    def splits(self) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Yield Leibniz's rule, as (derivatives, mask, masked members, the others)."""
        for place, rows in self.orders():
            for code in range(1, 2 ** rows.shape[1]):
                mask = code >> np.arange(rows.shape[1]) & 1 > 0
                yield np.r_[place], mask, rows[:, mask], rows[:, ~mask]

    @cached_property
    def _chain_rule(self) -> Array:
        """The terms of f' = f (log f)', but for those with f's own value."""
        terms = [
            np.column_stack([numbers, self.find(part), self.find(rest)]).astype(
                np.uint32
            )
            for numbers, mask, part, rest in self.splits()
            if mask[0] and not mask.all()
        ]
        return np.concatenate([np.empty((0, 3), np.uint32), *terms])

    def exp(self, logs: Array) -> Array:
        """Map rows of derivatives of log f to derivatives of f, over f, in place."""
        kernels.exponentiate(logs, self._chain_rule)
        return logs

    def log(self, ratios: Array) -> Array:
        """Undo `exp`, in place."""
        kernels.take_logarithm(ratios, self._chain_rule)
        return ratios
