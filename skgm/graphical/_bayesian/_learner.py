"""The E-step and M-step of a Bayesian network."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from copy import copy
from typing import Any, Self

import numpy as np

from ..._data import Array, Sequences
from ..._training import Constraints, Statistics, Trainable
from .._local_set import Locals
from .._static._evidence import Evidence
from .._static._network import check_possible
from ._gaussians import LARGEST_GROUP
from ._model import NetworkModel


class Learner(Trainable):
    """What EM trains. Its blocks hold the numbers of rows in `evidence`.

    `shared` lists the continuous nodes that have one set of parameters. For each of
    these, `centres` has the point about which its parents' moments are taken, and
    `floors` its smallest variance.
    """

    # A row holds less than a frame of speech.
    rough_tol = 1e-5

    def __init__(
        self,
        model: NetworkModel,
        locals_: Locals,
        evidence: Evidence,
        shared: list[list[Hashable]],
        centres: Mapping[Hashable, Array],
        floors: Mapping[Hashable, float],
        one_row: float,
    ) -> None:
        self.model, self.locals, self.evidence = model, locals_, evidence
        self.shared, self.centres, self.floors = shared, centres, floors
        self.one_row = one_row

    @property
    def width(self) -> int:
        return self.model.width

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        rows, total = block.values[:, 0], {"log_likelihood": np.zeros(1)}
        size = max(LARGEST_GROUP // self.width, 1)
        for part in (slice(k, k + size) for k in range(0, len(rows), size)):
            evidence, weights = self.evidence[rows[part]], block.weights[part]
            logs, own = self.model.expectations(evidence, weights, self.centres)
            worst = [logs.argmin()]
            check_possible(self.model, evidence[worst], logs[worst], "A row of X")
            total["log_likelihood"] += weights @ logs
            for name, value in own.items():
                total[repr(name)] = total.get(repr(name), 0) + value
        return total

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        gaussians = dict(self.model.gaussians)
        counts = {name: statistics[repr(name)] for name in self.locals}
        for names in self.shared:
            moments = sum(statistics[repr(name)] for name in names)
            floor = min(self.floors[name] for name in names)
            new = gaussians[names[0]].update(moments, self.centres[names[0]], floor)
            gaussians.update(dict.fromkeys(names, new))
        return self._with(self.locals.updated(counts, self.one_row), gaussians)

    def arrays(self) -> dict[str, Any]:
        """Return what EM may extrapolate, under the first node of each group."""
        firsts = [keys[0] for keys in self.locals.groups()]
        gaussians = {names[0]: self.model.gaussians[names[0]] for names in self.shared}
        return {
            "tables": {
                k: self.locals[k].table for k in firsts if self.locals[k].n_parameters
            },
            "gaussians": {name: own.free_arrays() for name, own in gaussians.items()},
        }

    def with_arrays(self, arrays: Mapping[str, Any]) -> Self:
        tables, gaussians = Locals(self.locals), dict(self.model.gaussians)
        for keys in tables.groups():
            if (table := arrays["tables"].get(keys[0])) is not None:
                tables.update(dict.fromkeys(keys, tables[keys[0]].with_table(table)))
        for names in self.shared:
            new = gaussians[names[0]].with_arrays(arrays["gaussians"][names[0]])
            gaussians.update(dict.fromkeys(names, new))
        return self._with(tables, gaussians)

    def _with(self, tables: Locals, gaussians: Mapping[Hashable, Any]) -> Self:
        other = copy(self)
        other.locals = tables
        other.model = self.model.with_parameters(tables.tables(), gaussians)
        return other

    def log_prior(self, constraints: Constraints) -> float:
        return self.locals.log_prior(self.one_row)

    def is_solved_in_one_step(self, data: Sequences) -> bool:
        codes, values = self.evidence.codes, self.evidence.values
        return not ((codes < 0).any() or np.isnan(values).any())

    @property
    def n_parameters(self) -> int:
        own = (self.model.gaussians[names[0]].n_parameters for names in self.shared)
        return self.locals.n_parameters + sum(own)
