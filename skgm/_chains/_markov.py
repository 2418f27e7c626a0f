"""The first-order Markov chain."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._data import Array, Sequences, check_distribution, check_parameter
from .._jit import edge_chain
from .._training import (
    Constraints,
    Parameter,
    Statistics,
    Table,
    reestimate,
)
from . import _paths
from ._chain import Chain, Ending, Reader
from ._filter import Filter
from ._long_run import mean_stays, stationary_distribution
from ._trellis import Graph, LogTrellis, safe_log

_LONGEST_DRAW = 10_000_000
_EDGE_CELLS = 1_000_000


class MarkovChain(Chain):
    """Each row of `transmat` sums to 1 with its `endprob`. No exits means any end."""

    names = ("startprob", "transmat", "endprob")
    closed_form = True

    def __init__(self, startprob: Array, transmat: Array, endprob: Array) -> None:
        self.startprob, self.transmat, self.endprob = startprob, transmat, endprob
        self.n_states = len(startprob)
        self.has_exits = bool(endprob.any())
        self.graph = Graph(transmat)
        self.log_start = safe_log(startprob)
        self.log_end = safe_log(endprob) if self.has_exits else np.zeros(self.n_states)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], n_states: int) -> MarkovChain:
        startprob = check_distribution(arrays["startprob"], "startprob", (n_states,))
        transmat = check_parameter(arrays["transmat"], "transmat", (n_states, n_states))
        endprob = check_parameter(arrays["endprob"], "endprob", (n_states,))
        check_distribution(
            np.column_stack([transmat, endprob]),
            "transmat, with endprob as a last column," if endprob.any() else "transmat",
            (n_states, n_states + 1),
        )
        return cls(startprob, transmat, endprob)

    def arrays(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in self.names}

    def blend(self, transmat: Array, weight: Array | float) -> MarkovChain:
        """Move the transitions a fraction of the way to `transmat`."""
        blended = (1 - weight) * self.transmat + weight * transmat
        return MarkovChain(self.startprob, blended, self.endprob)

    def sticky(self) -> MarkovChain:
        """Make each state that may stay do so most of the time."""
        loops = np.diag(self.transmat.diagonal() > 0) * (1 - self.endprob)
        return self.blend(loops, 0.8 * loops.any(axis=1, keepdims=True))

    def loosened(self, flat: MarkovChain) -> MarkovChain:
        pairs = zip(self.arrays().values(), flat.arrays().values())
        return MarkovChain(*(new + 0.01 * (old - new) for new, old in pairs))

    # Inference

    def likelihood(self, tables: Iterator[Array], block: Sequences) -> Ending:
        if len(block) > 1:
            trellis = self.graph.forward(next(tables), block.offsets, self.log_start)
            return self.finish(trellis.last)
        messages, shift = self.graph.sweep(tables, self.log_start)
        return self.finish(messages[-1][None] + shift)

    def finish(self, last: Array, log_end: Array | None = None) -> Ending:
        return Ending(
            *edge_chain.finish(last, self.log_end if log_end is None else log_end)
        )

    def smooth(
        self, table: Array, block: Sequences, pooled: bool
    ) -> tuple[Array, Statistics]:
        trellis = self.graph.forward(table, block.offsets, self.log_start)
        ending = self.finish(trellis.last)
        posteriors, transitions = trellis.backward(ending.final, block.weights, pooled)
        statistics = {
            "log_likelihood": ending.log_likelihoods * block.weights,
            "starts": posteriors.T[block.offsets[:-1]],
            "exits": self.exits(ending, block.weights),
        }
        if pooled:
            statistics = {
                k: v.sum(axis=0, keepdims=True) for k, v in statistics.items()
            }
        return posteriors, statistics | {"transitions": transitions}

    def edge_posteriors(
        self, table: Array, offsets: Array, posteriors: Array, frames: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Yield runs of `frames`, each with P(edge into the frame) (n_run, n_edges).

        `posteriors` has shape (n_frames, n_states). No frame may start a sequence.
        """
        graph = self.graph
        trellis = LogTrellis(graph, table, offsets, self.log_start)
        forward = trellis.levels + safe_log(trellis.masses)
        size = max(_EDGE_CELLS // max(len(graph.sources), 1), 1)
        for start in range(0, len(frames), size):
            run = frames[start : start + size]
            reached = np.where(posteriors[run] > 0, forward[run], 0.0)
            backward = safe_log(posteriors[run]) - reached + table.T[run]
            logs = forward[run - 1][:, graph.sources] + backward[:, graph.targets]
            logs += graph.log_probabilities
            # The floors turn an impossible sequence into zeros.
            terms = np.exp(logs - logs.max(axis=1, keepdims=True, initial=-1e300))
            yield run, terms / np.maximum(terms.sum(axis=1, keepdims=True), 1.0)

    def exits(self, ending: Ending, weights: Array) -> Array:
        """Return the weighted count of exits from each state, for each sequence."""
        return ending.final * (weights * ending.finished * self.has_exits)[:, None]

    def viterbi(self, tables: Iterator[Array], block: Sequences) -> tuple[Array, Array]:
        offsets = block.offsets
        origins = np.empty((offsets[-1], self.n_states), np.int32)
        done, log_start = 0, self.log_start
        for table in tables:
            if done:  # Repeat the previous frame, to carry its scores across.
                table = np.column_stack([np.zeros(self.n_states), table])
                done = done - 1
            bounds = offsets if len(offsets) > 2 else np.array([0, table.shape[1]])
            last = edge_chain.viterbi_forward(
                table, bounds, log_start, self.graph.edges, origins[done:]
            )
            done, log_start = done + table.shape[1], last[0]
        return edge_chain.trace_back(origins, offsets, last, self.log_end)

    def filter(self, lag: int) -> Filter:
        return Filter(self, lag)

    def best_paths(self, read: Reader, one: Sequences, *others: Any) -> Any:  # type: ignore[override]
        return _paths.best_paths(self, read, one.n_frames, *others)

    def draw_paths(self, read: Reader, one: Sequences, *others: Any) -> Any:  # type: ignore[override]
        return _paths.draw_paths(self, read, one.n_frames, *others)

    def long_run(self) -> Array:
        return stationary_distribution(self.startprob, self.transmat, self.endprob)

    def mean_durations(self) -> Array:
        return mean_stays(self.transmat, self.endprob)

    # Training

    def occupancy(self, statistics: Statistics) -> Array:
        entered = np.bincount(
            self.graph.targets, statistics["transitions"][0], self.n_states
        )
        return statistics["starts"][0] + entered

    def own_statistics(self, occupancy: Array, batch: Statistics) -> Statistics:
        # As many sequences to the step as in the batch.
        n_sequences = batch["starts"].sum() / self.occupancy(batch).sum()
        return {
            "starts": self.startprob[None] * n_sequences * occupancy.sum(),
            "transitions": (occupancy[self.graph.sources] * self.graph.probabilities)[
                None
            ],
            "exits": (occupancy * self.endprob)[None],
        }

    def rates(self) -> Array:
        return self.transmat

    def _set_start(self, startprob: Array) -> None:
        super()._set_start(startprob)
        self.log_start = np.log(self.startprob)

    def _with_moves(
        self, statistics: Statistics, counts: Array, exposure: Array | None
    ) -> Statistics:
        added = counts[:, self.graph.sources, self.graph.targets]
        return statistics | {"transitions": statistics["transitions"] + added}

    def _prior_counts(self, constraints: Constraints) -> Array:
        stays = self.graph.sources == self.graph.targets
        return constraints.transmat_prior + constraints.stickiness * stays

    def log_prior(self, constraints: Constraints) -> float:
        if "transmat" in constraints.frozen:
            return 0.0
        return float(self._prior_counts(constraints) @ self.graph.log_probabilities)

    def _update(self, statistics: Statistics, constraints: Constraints) -> MarkovChain:
        start = Table("startprob", self.startprob, "starts")
        startprob = start.update(statistics, constraints)
        # Rows sum to 1 with their exits, so freezing transmat fixes endprob too.
        if "transmat" in constraints.frozen:
            return MarkovChain(startprob, self.transmat, self.endprob)
        counts = np.zeros((self.n_states, self.n_states + 1))
        counts[self.graph.sources, self.graph.targets] = statistics["transitions"][0]
        counts[self.graph.sources, self.graph.targets] += self._prior_counts(
            constraints
        )
        if "endprob" in constraints.frozen:
            staying = (1 - self.endprob)[:, None]
            rows = self.transmat / np.where(staying > 0, staying, 1.0)
            transmat = reestimate(counts[:, :-1], rows) * staying
            return MarkovChain(startprob, transmat, self.endprob)
        counts[:, -1] = statistics["exits"][0]
        rows = reestimate(counts, np.column_stack([self.transmat, self.endprob]))
        return MarkovChain(startprob, rows[:, :-1].copy(), rows[:, -1].copy())

    def _parameters(self) -> list[Parameter]:
        sources, targets = self.graph.sources, self.graph.targets

        def by_edge(statistics: Statistics, _: bool) -> Array:
            counts, leaving = statistics["transitions"], statistics["exits"].copy()
            np.add.at(leaving.T, sources, counts.T)
            return counts - leaving[:, sources] * self.graph.probabilities

        moves = Parameter(
            "transmat",
            self.transmat,
            by_edge,
            "simplex",
            entries=sources * self.n_states + targets,
            rest=("endprob", self.endprob),
            labels=lambda _: [f"{i}_{j}" for i, j in zip(sources, targets)],
            is_transition=True,
        )
        return [moves, Table("startprob", self.startprob, "starts").parameter(kind="")]

    # Sampling

    def sample_given_length(self, n_frames: int, rng: np.random.Generator) -> Array:
        flat = np.zeros((self.n_states, n_frames))
        trellis = LogTrellis(self.graph, flat, np.array([0, n_frames]), self.log_start)
        ending = self.finish(trellis.last)
        if not ending.finished[0]:
            raise ValueError(f"No path of n_frames={n_frames} reaches an exit.")
        return trellis.sample(ending.final, rng)

    def sample(self, n_frames: int | None, rng: np.random.Generator) -> Array:
        """Draw a path of the given length, or one that runs until it exits."""
        if n_frames is not None and self.has_exits:
            return self.sample_given_length(n_frames, rng)
        # One more row stands for the start, and one more column for the exit.
        rows = np.zeros((self.n_states + 1, self.n_states + 1))
        rows[:-1, :-1], rows[:-1, -1] = self.transmat, self.endprob
        rows[-1, :-1] = self.startprob
        size = n_frames or 256
        path = edge_chain.walk(rows, self.n_states, rng.random(size))
        while n_frames is None and len(path) == size:
            if size > _LONGEST_DRAW:
                raise ValueError(
                    f"No exit came within {_LONGEST_DRAW} frames; pass n_frames."
                )
            path = np.append(path, edge_chain.walk(rows, path[-1], rng.random(size)))
            size *= 2
        return path

    def simulate(
        self, one: Sequences, rng: np.random.Generator
    ) -> tuple[Sequences, Array]:
        return one, self.sample(one.n_frames, rng)
