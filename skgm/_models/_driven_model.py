"""A chain whose transitions and outputs depend on inputs in the same frames."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._chains import safe_log
from .._data import Array, Sequences
from .._emissions import Regressions, column_constraints
from .._emissions._softmaxes import Softmaxes
from .._jit import driven_chain, edge_chain
from .._training import (
    Constraints,
    ExtendedStep,
    Parameter,
    Statistics,
    Table,
    parallel_map,
    reestimate,
    sum_statistics,
)
from .._training._gate import Gate
from .._training._softmax import MAX_HALVINGS
from ._chain_model import clamp
from ._model import Model


@dataclass(frozen=True, eq=False)
class DrivenConstraints(Constraints):
    """Adds the data on which a Newton step must prove itself."""

    data: Any = None


class Run(NamedTuple):
    """The forward pass over a block, or over one piece of a long sequence."""

    window: Sequences
    first: Array
    logs: Array
    memo: Any
    filtered: Array
    scores: Array
    origins: Array


class DrivenModel(Model):
    """The density of the `targets` columns, given those that `gate` reads."""

    emission: Regressions | Softmaxes
    has_higher_derivatives = False

    def __init__(
        self, startprob: Array, gate: Gate, emission: Any, targets: Array
    ) -> None:
        super().__init__(emission)
        self.startprob, self.gate, self.targets = startprob, gate, targets

    @property
    def width(self) -> int:
        return self.emission.width + self.gate.allowed.size + self.gate.weights[0].size

    def arrays(self) -> dict[str, Array]:
        inputs = self.gate.inputs
        own = {
            "startprob": self.startprob,
            "input_mean": inputs.mean,
            "input_scale": inputs.scale,
        }
        return own | self.gate.arrays() | self.emission.arrays()

    # Inference

    def _run(self, window: Sequences, before: Array | None, best_only: bool) -> Run:
        table, memo = self.emission.score(window)
        first, logs = window.times == 0, self.gate.logs(window)
        first[0] = before is None
        log_start = safe_log(self.startprob)
        results = driven_chain.advance(
            logs,
            clamp(table, window),
            first,
            log_start,
            log_start if before is None else np.array(before),
            best_only,
        )
        return Run(window, first, logs, memo, *results)

    def runs(
        self, block: Sequences, before: Array | None = None, best_only: bool = False
    ) -> Iterator[Run]:
        """Go forward, from the log filter `before` if a sequence is under way."""
        for window in block.windows(self.width):
            yield (run := self._run(window, before, best_only))
            before = run.filtered[-1]

    def forward(self, block: Sequences, before: Array | None = None) -> list[Array]:
        """Return the log filters (n_frames, n_states) and each frame's score."""
        parts = ((run.filtered, run.scores) for run in self.runs(block, before))
        return [np.concatenate(each) for each in zip(*parts)]

    def log_likelihoods(self, block: Sequences) -> tuple[Array, Array]:
        totals = np.add.reduceat(self.forward(block)[1], block.offsets[:-1])
        return totals, np.ones(len(block), bool)

    def viterbi(self, block: Sequences) -> tuple[Array, Array]:
        parts = (run[-3:] for run in self.runs(block, best_only=True))
        levels, scores, origins = map(np.concatenate, zip(*parts))
        final = levels[block.offsets[1:] - 1].argmax(axis=1)
        paths = edge_chain.trace_back(origins, block.offsets, final)
        return np.add.reduceat(scores, block.offsets[:-1]), paths

    def _smooth(self, block: Sequences) -> Iterator[tuple[Run, Array]]:
        """Yield runs from last to first, with their weighted posteriors.

        Their `logs` have become counts. Only the filters of a long sequence are kept
        on the way forward, and its pieces are redone on the way back.
        """
        windows, filters = list(block.windows(self.width)), []
        for run in self.runs(block):
            filters.append(run.filtered)
        posteriors = np.exp(np.concatenate(filters)) * block.frame_weights[:, None]
        stop = block.n_frames
        for index in reversed(range(len(windows))):
            if stop < block.n_frames:
                before = filters[index - 1][-1] if index else None
                run = self._run(windows[index], before, False)
            start = stop - run.window.n_frames
            driven_chain.retreat(run.logs, run.first, start, posteriors)
            yield run, posteriors[start:stop]
            stop = start

    def posteriors(self, block: Sequences) -> Array:
        return np.concatenate([each for _, each in self._smooth(block)][::-1])

    def moments(self, block: Sequences, states: Array) -> tuple[Array, Array]:
        """Return the outputs' means and variances, given each frame's state shares.

        For tokens they are those of the indicators.
        """
        parts, emission, done = [], self.emission, 0
        for window in block.windows(self.width):
            if isinstance(emission, Softmaxes):
                means = emission.probabilities(window)
                variances = means * (1 - means)
            else:
                means = emission.predict(window.frames[:, self.gate.inputs.columns])
                variances = emission.covariance.variances[:, None]
            shares = states[done : done + window.n_frames].T[..., None]
            centre = (shares * means).sum(axis=0)
            parts.append(
                (centre, (shares * (variances + (means - centre) ** 2)).sum(0))
            )
            done += window.n_frames
        means, variances = map(np.concatenate, zip(*parts))
        return means, variances

    def without_outputs(self, block: Sequences) -> Sequences:
        frames = block.frames.copy()
        frames[:, self.targets] = np.nan
        return replace(block, values=frames, has_missing=True)

    def sample(self, one: Sequences, rng: np.random.Generator) -> list[Array]:
        """Draw the outputs and the states of one sequence of inputs."""
        parts, emission = [], self.emission
        state = rng.choice(len(self.startprob), p=self.startprob / self.startprob.sum())
        for index, window in enumerate(one.windows(self.width)):
            logs = self.gate.logs(window)
            successors = (logs + rng.gumbel(size=logs.shape)).argmax(axis=1)
            if not index:
                successors[:, 0] = state
            path = np.array([state := row[state] for row in successors.T.tolist()])
            given: Any = window
            if isinstance(emission, Regressions):
                given = window.frames[:, self.gate.inputs.columns]
            parts.append((emission.sample(path, rng, given), path))
        return [np.concatenate(each) for each in zip(*parts)]

    # Training

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        def of_run(run: Run, posteriors: Array) -> Statistics:
            window, bounds = run.window, run.window.segments(pooled)[:-1]
            scores = run.scores * window.frame_weights
            table = np.ascontiguousarray(posteriors.T)
            return {
                "log_likelihood": np.add.reduceat(scores, bounds),
                "starts": np.add.reduceat(posteriors * run.first[:, None], bounds),
                **self.gate.statistics(window, run.logs, pooled),
                **self.emission.statistics(window, table, run.memo, pooled),
            }

        return sum_statistics(of_run(*each) for each in self._smooth(block))

    def occupancy(self, statistics: Statistics) -> Array:
        return statistics["counts"][0]

    def own_statistics(self, occupancy: Array, statistics: Statistics) -> Statistics:
        counts = {"counts": occupancy[None], "seen": statistics["counts"]}
        return {
            "starts": self.startprob[None] * statistics["starts"].sum(),
            **self.gate.own_statistics(statistics),
            **self.emission.own_statistics(statistics | counts),
        }

    def log_prior(self, constraints: Constraints) -> float:
        return self.gate.log_prior(constraints) + self.emission.log_prior(constraints)

    def _objective(self, constraints: DrivenConstraints) -> float:
        def of_block(block: Sequences) -> float:
            return float(self.log_likelihoods(block)[0] @ block.weights)

        blocks = constraints.data.blocks(self.width)
        return sum(parallel_map(of_block, blocks)) + self.log_prior(constraints)

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        """Halve the softmaxes' Newton steps until the objective does not fall."""
        assert isinstance(constraints, DrivenConstraints)
        startprob, old = self.startprob, self.emission
        if "startprob" not in constraints.frozen:
            startprob = reestimate(statistics["starts"][0], startprob)
        gate = self.gate.update(statistics, constraints)
        new = old.update(statistics, column_constraints(constraints, self.targets))

        def moved(share: float) -> Any:
            emission, between = new, self.gate.toward(gate, share)
            if isinstance(old, Softmaxes) and isinstance(new, Softmaxes):
                emission = replace(old, gate=old.gate.toward(new.gate, share))
            return type(self)(startprob, between, emission, self.targets)

        if "log_likelihood" in statistics:
            lowest = statistics["log_likelihood"][0] + self.log_prior(constraints)
        else:  # Blended statistics, of which the data are only the latest batch.
            lowest = moved(0.0)._objective(constraints)
        lowest -= 1e-13 * constraints.data.total_weight
        trials = map(moved, 0.5 ** np.arange(MAX_HALVINGS))
        return next(
            (m for m in trials if m._objective(constraints) >= lowest), moved(0.0)
        )

    def discriminate(
        self,
        numerator: Statistics,
        denominator: Statistics,
        constraints: Constraints,
        step: ExtendedStep,
    ) -> Self:
        own = column_constraints(constraints, self.targets)
        return super().discriminate(numerator, denominator, own, step)

    def revive(self, statistics: Statistics, constraints: Constraints) -> None:
        return None

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        def of_targets(inner: Parameter) -> Parameter:
            if isinstance(self.emission, Softmaxes):
                return inner
            return replace(
                inner,
                labels=lambda f: inner.column_labels([f[k] for k in self.targets if f]),
            )

        start = Table("startprob", self.startprob, "starts").parameter(kind="")
        own = map(of_targets, self.emission.parameters(frozen))
        return [*own, *self.gate.parameters(), start]
