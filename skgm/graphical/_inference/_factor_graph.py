"""What every method of inference on a factor graph takes and gives.

Variables are numbered, and a factor's scope is a tuple of distinct variables.

`log_tables` holds the **logarithm** of each factor, with -inf for zero. A table has the
shape of its scope, or a leading axis of n_rows if each row has its own. That is how
continuous observations and soft evidence enter.

`codes` has shape (n_rows, n_variables), and holds each state, or -1 if it is unknown.

Each method returns first a log value for each row. For an impossible row that is -inf,
its probabilities are all 0, and its unknown states stay -1.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..._data import Array

Scopes = tuple[tuple[int, ...], ...]


class Engine(ABC):
    """A method of inference, bound to one factor graph and to no numbers."""

    def __init__(
        self, cardinalities: Iterable[int], scopes: Iterable[Iterable[int]]
    ) -> None:
        self.cardinalities = tuple(map(int, cardinalities))
        self.scopes: Scopes = tuple(tuple(map(int, scope)) for scope in scopes)
        if min(self.cardinalities, default=1) < 1:
            raise ValueError("Every variable needs at least one state.")
        variables = set(range(len(self.cardinalities)))
        for scope in self.scopes:
            if len(variables.intersection(scope)) != len(scope):
                raise ValueError(
                    f"The scope {scope} has a repeated or unknown variable."
                )
        self.shapes = [tuple(self.cardinalities[v] for v in s) for s in self.scopes]

    @abstractmethod
    def log_partition(self, log_tables: Sequence[Array], codes: Array) -> Array:
        """Return the log of each row's sum over its unknown states."""

    @abstractmethod
    def marginals(
        self,
        log_tables: Sequence[Array],
        codes: Array,
        variables: Sequence[int] | None = None,
    ) -> tuple[Array, list[Array]]:
        """Return the log partition, and (n_rows, n_states) for each variable asked."""

    @abstractmethod
    def posteriors(
        self, log_tables: Sequence[Array], codes: Array, weights: Array | None = None
    ) -> tuple[Array, list[Array]]:
        """Return the log partition, and each factor's posterior, shaped like its table.

        A shared table gets the weighted sum over rows. The others are not weighted.
        """

    @abstractmethod
    def most_probable(
        self, log_tables: Sequence[Array], codes: Array
    ) -> tuple[Array, Array]:
        """Return the largest log product of the factors, and the filled codes."""

    @abstractmethod
    def sample(
        self, log_tables: Sequence[Array], codes: Array, random_state: Any
    ) -> tuple[Array, Array]:
        """Return the log partition, and the codes filled by one draw for each row."""

    def check(
        self, log_tables: Sequence[Array], codes: Array
    ) -> tuple[list[Array], Array]:
        """Return float64 tables and C-ordered int64 codes that kernels can trust."""
        codes = np.require(codes, np.int64, ["C", "W"])
        if codes.ndim != 2 or codes.shape[1] != len(self.cardinalities):
            raise ValueError(
                f"codes has shape {codes.shape}, but there are "
                f"{len(self.cardinalities)} variables."
            )
        wrong = (codes < -1) | (codes >= np.array(self.cardinalities))
        if wrong.any():
            row, variable = np.argwhere(wrong)[0]
            raise ValueError(
                f"Variable {variable} has no state {codes[row, variable]}."
            )
        tables = [np.asarray(table, np.float64) for table in log_tables]
        if len(tables) != len(self.scopes):
            raise ValueError(
                f"Got {len(tables)} tables for {len(self.scopes)} factors."
            )
        for factor, (table, shape) in enumerate(zip(tables, self.shapes)):
            if table.shape not in (shape, (len(codes), *shape)):
                raise ValueError(
                    f"The table of factor {factor} has shape {table.shape}, not "
                    f"{shape} or {(len(codes), *shape)}."
                )
            if not table.max(initial=0.0) < np.inf:
                raise ValueError(f"The table of factor {factor} holds NaN or infinity.")
        return tables, codes


def log_table(table: Array) -> Array:
    """Return the logarithm of a table that may hold zeros."""
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(table, np.float64))
