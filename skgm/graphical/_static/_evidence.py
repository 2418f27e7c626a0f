"""What each row says of a network's variables, as inference reads it."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from ..._data import Array, as_array, check_parameter, column_names, is_table, ragged
from .._columns import Column, brief

States: TypeAlias = Mapping[Hashable, Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of the variables in each row.

    Attributes
    ----------
    codes : ndarray of shape (n_rows, n_discrete)
        -1 where unknown.
    values : ndarray of shape (n_rows, n_continuous)
        NaN where unknown.
    soft : dict
        From the number of a discrete variable to likelihoods (n_rows, n_states).
    """

    codes: Array
    values: Array
    soft: dict[int, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Evidence:
        soft = {variable: table[rows] for variable, table in self.soft.items()}
        return Evidence(self.codes[rows], self.values[rows], soft)

    @property
    def shown(self) -> Array:
        """Whether any row shows each discrete variable, then each continuous one."""
        return np.r_[(self.codes >= 0).any(0), ~np.isnan(self.values).all(0)]

    def informative(self, ignored: Collection[int] = ()) -> Array:
        """Tell which rows say anything of a variable, numbered as in `shown`."""
        known = np.hstack([self.codes >= 0, ~np.isnan(self.values)])
        for variable, table in self.soft.items():
            known[:, variable] |= np.ptp(table, axis=1) > 0
        return np.asarray(np.delete(known, list(ignored), axis=1).any(axis=1))

    @staticmethod
    def join(parts: Sequence[Evidence]) -> Evidence:
        """Put blocks of hard evidence end to end."""
        codes, values = zip(*((part.codes, part.values) for part in parts))
        return Evidence(np.concatenate(codes), np.concatenate(values))

    def distinct(self, weights: Array) -> tuple[Evidence, Array]:
        """Merge equal rows and sort them, so that their given order cannot matter."""
        values = np.nan_to_num(self.values, nan=np.inf)
        keys = [*self.codes.T, *values.T, *(c for t in self.soft.values() for c in t.T)]
        order = np.lexsort(keys)
        new = np.arange(len(self)) == 0
        for key in keys:
            ordered = key[order]
            new[1:] |= ordered[1:] != ordered[:-1]
        return self[order[new]], np.add.reduceat(weights[order], np.flatnonzero(new))


def check_node(name: Any, nodes: Collection[Hashable], where: str) -> None:
    if not isinstance(name, Hashable) or name not in nodes:
        raise ValueError(
            f"{where} names {name!r}, which is no node of the network. Its nodes are "
            f"{brief(nodes)}."
        )


def node_of(name: Any, nodes: Collection[Hashable]) -> Any:
    """Return the node that a column stands for: a file turns the name 0 into "0"."""
    return str(name) if name not in nodes and str(name) in nodes else name


def encode(
    columns: Mapping[Hashable, Column],
    n_rows: int,
    states: States,
    continuous: Sequence[Hashable] = (),
    soft: Mapping[Hashable, Any] | None = None,
    open_nodes: Collection[Hashable] = (),
    where: str = "X",
) -> tuple[Evidence, dict[Hashable, Array]]:
    """Return the evidence, and for each open node the rows with an unseen state."""
    numbers = {
        name: k for names in (states, continuous) for k, name in enumerate(names)
    }
    codes = np.full((len(states), n_rows), -1, np.int64)
    values = np.full((n_rows, len(continuous)), np.nan)
    unseen = {}
    for label, column in columns.items():
        check_node(name := node_of(label, numbers), numbers, where)
        if name in states:
            codes[numbers[name]], rows = column.codes(states[name], name in open_nodes)
            if rows.any():
                unseen[name] = rows
        else:
            values[:, numbers[name]] = column.numbers()
    if soft is not None and not isinstance(soft, Mapping):
        raise TypeError(f"soft must be a dict by node, not {type(soft).__name__}.")
    likelihoods = {}
    for name, given in (soft or {}).items():
        check_node(name, numbers, "soft")
        if name not in states:
            raise ValueError(
                f"Node {name!r} is continuous, and takes no soft evidence."
            )
        likelihoods[numbers[name]] = _likelihoods(name, given, states[name], n_rows)
    return Evidence(np.ascontiguousarray(codes.T), values, likelihoods), unseen


def _likelihoods(
    name: Hashable, given: Any, states: Sequence[Any], n_rows: int
) -> Array:
    label = f"The soft evidence on {name!r}"
    if isinstance(given, Mapping) or is_table(given):
        keys = list(given) if isinstance(given, Mapping) else column_names(given)
        table = np.zeros((n_rows, len(states)))
        for key, code in zip(keys, Column(name, ragged(keys)).codes(states, False)[0]):
            own = as_array(given[key])
            table[:, code] = check_parameter(own, label, (n_rows,) if own.ndim else ())
    else:
        table = check_parameter(given, label, (n_rows, len(states)))
    if (table < 0).any():
        raise ValueError(f"{label} contains a negative likelihood.")
    return table
