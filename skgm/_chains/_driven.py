"""The chain whose transitions are softmaxes of inputs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from .._data import Array, Sequences
from .._training import Constraints, Gate, Parameter, Statistics, Table
from ._varying import VaryingChain


class DrivenChain(VaryingChain):
    """`start` is the first state's probabilities, or a gate of one node for them."""

    def __init__(self, start: Array | Gate, gate: Gate) -> None:
        self.gate, self.n_states = gate, len(gate.allowed)
        self.start_gate = start if isinstance(start, Gate) else None
        self.startprob = start.at_centre()[0] if isinstance(start, Gate) else start

    @property
    def _start(self) -> Any:
        return self.start_gate or Table("startprob", self.startprob, "starts")

    @property
    def _gates(self) -> list[Gate]:
        return [self.gate, self.start_gate] if self.start_gate else [self.gate]

    @property
    def width(self) -> int:
        return super().width + self.gate.weights[0].size

    def arrays(self) -> dict[str, Array]:
        own = (item for gate in self._gates for item in gate.arrays().items())
        return {"startprob": self.startprob, **dict(own)}

    def log_moves(self, block: Sequences) -> Array:
        return self.gate.logs(block)

    def log_starts(self, block: Sequences) -> Array:
        gate = self.start_gate
        return gate.logs(block)[0] if gate else super().log_starts(block)

    def statistics(
        self, block: Sequences, counts: Array, starts: Array, pooled: bool
    ) -> Statistics:
        found = self.gate.statistics(block, counts, pooled)
        if self.start_gate:
            found |= self.start_gate.statistics(block, starts[None], pooled)
        return found

    def own_statistics(self, occupancy: Array, batch: Statistics) -> Statistics:
        found = {"starts": self.startprob[None] * batch["starts"].sum()}
        for gate in self._gates:
            found |= gate.own_statistics(batch)
        return found

    def _update(self, statistics: Statistics, constraints: Constraints) -> DrivenChain:
        start = self._start.update(statistics, constraints)
        return DrivenChain(start, self.gate.update(statistics, constraints))

    def log_prior(self, constraints: Constraints) -> float:
        return sum(gate.log_prior(constraints) for gate in self._gates)

    def _parameters(self) -> list[Parameter]:
        moves = [replace(p, is_transition=True) for p in self.gate.parameters()]
        if self.start_gate:
            return moves + self.start_gate.parameters()
        return [*moves, self._start.parameter(kind="")]

    def rates(self) -> Array:
        return self.gate.at_centre()

    def _with_moves(
        self, statistics: Statistics, counts: Array, exposure: Array | None
    ) -> Statistics:
        added = self.gate.statistics_at_centre(counts, exposure is not None)
        return statistics | {k: statistics[k] + value for k, value in added.items()}
