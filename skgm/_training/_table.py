"""The one probability table: of transitions, mixture weights, symbols or durations."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import Array
from ._constraints import Constraints, reestimate
from ._extended import ExtendedStep
from ._parameters import Parameter, index_labels
from ._statistics import Statistics


@dataclass(frozen=True, eq=False)
class Table:
    """Distributions on the last axis of `values`. Training leaves their zeros alone.

    Attributes
    ----------
    name : str
        The public array.
    values : ndarray
    counts : str or callable
        The statistic that counts the entries, or a function of the statistics.
    prior : float
        A count added to each entry that is not zero.
    """

    name: str
    values: Array
    counts: str | Callable[[Statistics], Array]
    prior: float = 0.0

    def _counts(self, statistics: Statistics) -> Array:
        source = self.counts
        counts = statistics[source] if isinstance(source, str) else source(statistics)
        return counts.reshape(-1, *self.values.shape)

    def update(self, statistics: Statistics, constraints: Constraints) -> Array:
        """Return the values after an M-step."""
        if self.name in constraints.frozen:
            return self.values
        counts = self._counts(statistics)[0]
        if self.prior:
            counts = counts + self.prior * constraints.one_frame * (self.values > 0)
        return np.ascontiguousarray(reestimate(counts, self.values))

    def discriminate(
        self,
        numerator: Statistics,
        denominator: Statistics,
        constraints: Constraints,
        step: ExtendedStep,
    ) -> Array:
        """Return the values after a step of extended Baum-Welch."""
        if self.name in constraints.frozen:
            return self.values
        own, rivals = self._counts(numerator)[0], self._counts(denominator)[0]
        return np.ascontiguousarray(step.probabilities(own, rivals, self.values))

    def log_prior(self, constraints: Constraints) -> float:
        if not self.prior or self.name in constraints.frozen:
            return 0.0
        total = np.log(self.values[self.values > 0]).sum()
        return float(self.prior * constraints.one_frame * total)

    def parameter(
        self, units: Callable[[], Array] | None = None, **fields: Any
    ) -> Parameter:
        """Describe the table. Natural derivatives are divided by `units`, if any."""
        entries = fields.get("entries")

        def gradient(statistics: Statistics, natural: bool) -> Array:
            counts = self._counts(statistics)
            by_logit = counts - counts.sum(axis=-1, keepdims=True) * self.values
            if natural and units is not None:
                by_logit /= units()
            rows = by_logit.reshape(len(counts), -1)
            return rows if entries is None else rows[:, entries]

        def labels(_: list[str]) -> list[str]:
            every = index_labels(self.values.shape)
            return every if entries is None else [every[k] for k in entries]

        fields.setdefault("labels", labels)
        return Parameter(self.name, self.values, gradient, "simplex", **fields)


def draw_rows(table: Array, rows: Array, rng: np.random.Generator) -> Array:
    """Draw a column from each of the given rows of a table, which need not sum to 1."""
    columns = np.empty(len(rows), np.intp)
    for row in np.unique(rows):
        weights, here = table[row], rows == row
        columns[here] = rng.choice(len(weights), here.sum(), p=weights / weights.sum())
    return columns
