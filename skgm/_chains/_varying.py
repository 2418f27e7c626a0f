"""Chains whose transitions change from frame to frame."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._data import Array, Sequences
from .._jit import causal, driven_chain, edge_chain
from .._training import Outlook, Statistics, segment_sums, sum_statistics
from ._chain import Chain, Ending, Reader
from ._filter import check_lag
from ._long_run import mean_stays, stationary_distribution
from ._trellis import safe_log


class _Run(NamedTuple):
    """The forward pass over a block, or over one piece of a long sequence."""

    window: Sequences
    first: Array
    logs: Array
    filtered: Array
    scores: Array
    origins: Array


class VaryingChain(Chain):
    """A subclass gives each frame's transitions, and sums their expected counts."""

    @property
    def width(self) -> int:
        return self.n_states * (self.n_states + 2)

    @abstractmethod
    def log_moves(self, block: Sequences) -> Array:
        """Return a new array [i, j, t]: the log probability of entering j at t."""

    @abstractmethod
    def statistics(
        self, block: Sequences, counts: Array, starts: Array, pooled: bool
    ) -> Statistics:
        """Accumulate counts, shaped as `log_moves`, and `starts` (n_states, t)."""

    def log_starts(self, block: Sequences) -> Array:
        """Return (n_states, n_frames or 1), for sequences that began at each frame."""
        return safe_log(self.startprob)[:, None]

    def run(
        self, table: Array, window: Sequences, before: Array | None, best: bool = False
    ) -> _Run:
        """Go forward, from the log filter `before` if a sequence is under way.

        If several are, `before` has a row for each.
        """
        first, logs = window.times == 0, self.log_moves(window)
        if before is not None and before.ndim == 2:
            starts = np.logaddexp.reduce(before.T[:, None] + logs[..., first]).T.copy()
            before = None
        else:
            first[0] = before is None
            starts = np.broadcast_to(self.log_starts(window), table.shape).T[first]
        previous = np.zeros(self.n_states) if before is None else np.array(before)
        table = np.ascontiguousarray(table)
        found = driven_chain.advance(logs, table, first, starts, previous, best)
        return _Run(window, first, logs, *found)

    def _runs(self, table: Array, block: Sequences, best: bool) -> Iterator[_Run]:
        before, done = None, 0
        for window in block.pieces(self.width):
            run = self.run(
                table[:, done : done + window.n_frames], window, before, best
            )
            before, done = run.filtered[-1], done + window.n_frames
            yield run

    def _forward(self, tables: Any, block: Sequences, best: bool) -> list[Array]:
        """Return each sequence's score and last log filter, and the predecessors."""
        runs = (run[-3:] for run in self._runs(np.hstack([*tables]), block, best))
        levels, scores, origins = map(np.concatenate, zip(*runs))
        totals = np.add.reduceat(scores, block.offsets[:-1])
        return [totals, levels[block.offsets[1:] - 1], origins]

    def likelihood(self, tables: Iterator[Array], block: Sequences) -> Ending:
        totals, last, _ = self._forward(tables, block, False)
        return Ending(totals, np.ones(len(block), bool), np.exp(last))

    def viterbi(self, tables: Iterator[Array], block: Sequences) -> tuple[Array, Array]:
        totals, last, origins = self._forward(tables, block, True)
        anywhere = np.zeros(last.shape[1])
        return totals, edge_chain.trace_back(origins, block.offsets, last, anywhere)[1]

    def _backward(self, table: Array, block: Sequences) -> tuple[Array, Iterator[Any]]:
        """Return the log filters, and the runs from last to first with their starts.

        A long sequence's pieces are redone on the way back, so as not to keep them.
        """
        windows, filters = block.pieces(self.width), []
        for last in self._runs(table, block, False):
            filters.append(last.filtered)
        filtered = np.concatenate(filters)

        def runs() -> Iterator[tuple[int, _Run]]:
            start = block.n_frames - last.window.n_frames
            yield start, last
            for window in windows[-2::-1]:
                start, stop = start - window.n_frames, start
                before = filtered[start - 1] if start else None
                yield start, self.run(table[:, start:stop], window, before)

        return filtered, runs()

    def smooth(
        self, table: Array, block: Sequences, pooled: bool
    ) -> tuple[Array, Statistics]:
        filtered, runs = self._backward(table, block)
        posteriors = np.exp(filtered) * block.frame_weights[:, None]

        def of_run(start: int, run: _Run) -> Statistics:
            driven_chain.retreat(run.logs, run.first, start, posteriors)
            window, segments = run.window, run.window.segments(pooled)
            own = posteriors[start : start + window.n_frames].T
            scores, starts = run.scores * window.frame_weights, own * run.first
            return {
                "log_likelihood": np.add.reduceat(scores, segments[:-1]),
                "starts": segment_sums(starts, segments),
                "visits": segment_sums(own, segments),
                **self.statistics(window, run.logs, starts, pooled),
            }

        statistics = sum_statistics(of_run(*each) for each in runs)
        return np.ascontiguousarray(posteriors.T), statistics

    def occupancy(self, statistics: Statistics) -> Array:
        return statistics["visits"][0]

    def filter(self, lag: int) -> VaryingFilter:
        return VaryingFilter(self, lag)

    def best_paths(
        self, read: Reader, one: Sequences, width: int, n_paths: int
    ) -> tuple[Array, Array]:
        size, table, origins = self.n_states, read(0, one.n_frames), []
        pointers = np.arange(0, size**2 + 1, size, dtype=np.uint64)
        sources = np.tile(np.arange(size, dtype=np.uint64), size)
        levels = np.full((size, n_paths), -np.inf)
        levels[:, 0] = self.log_starts(one.window(0, 1))[:, 0] + table[:, 0]
        moves = (logs for w in one.pieces(self.width) for logs in self.log_moves(w).T)
        next(moves)
        for logs, scores in zip(moves, table.T[1:]):
            edges = pointers, sources, logs.flatten()
            levels, origin = causal.extend_best(scores[:, None].copy(), levels, edges)
            origins.append(origin)
        places = np.argsort(-levels.ravel(), kind="stable")[:n_paths]
        places = places[levels.flat[places] > -np.inf]
        scores = levels.flat[places]
        steps = np.vstack([np.empty((0, levels.size), np.int32), *origins])
        later = causal.trace_best(steps, places, n_paths)
        return scores, np.column_stack([places // n_paths, later])

    def draw_paths(
        self,
        read: Reader,
        one: Sequences,
        width: int,
        n_paths: int,
        rng: np.random.Generator,
    ) -> Array | None:
        filtered, runs = self._backward(read(0, one.n_frames), one)
        paths, logs = np.empty((n_paths, one.n_frames), np.int64), filtered[-1]
        for start, run in runs:
            if run.scores.min() == -np.inf:
                return None
            for t in reversed(range(run.window.n_frames)):
                noise = rng.gumbel(size=(n_paths, self.n_states))
                paths[:, start + t] = states = (logs + noise).argmax(axis=1)
                logs = run.logs[:, states, t].T
        return paths

    def simulate(
        self, one: Sequences, rng: np.random.Generator
    ) -> tuple[Sequences, Array]:
        logs, path = self.log_starts(one.window(0, 1))[:, 0], []
        state = (logs + rng.gumbel(size=logs.shape)).argmax()
        for index, window in enumerate(one.pieces(self.width)):
            logs = self.log_moves(window)
            successors = (logs + rng.gumbel(size=logs.shape)).argmax(axis=1)
            if not index:
                successors[:, 0] = state
            path += [state := row[state] for row in successors.T.tolist()]
        return one, np.array(path)

    def long_run(self) -> Array:
        return stationary_distribution(self.startprob, self.rates())

    def mean_durations(self) -> Array:
        return mean_stays(self.rates())


class VaryingFilter:
    """The `Filter` of a `VaryingChain`. `ring` has P(predecessor | state, past)."""

    def __init__(self, chain: VaryingChain, lag: int) -> None:
        self.chain, self.n_seen = chain, 0
        self.lag = check_lag(lag, chain.n_states**2)
        self.log_filtered: Array | None = None
        self.ring = np.empty((0, chain.n_states, chain.n_states))

    def restore(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)

    def step(self, table: Array, window: Sequences) -> tuple[Array, Array]:
        run, lag = self.chain.run(table, window, self.log_filtered), self.lag
        rows, last = np.exp(run.filtered), run.filtered[window.offsets[1:] - 1]
        self.log_filtered = last if len(window) > 1 else last[0]
        self.n_seen += window.n_frames
        if not lag:
            return rows, run.scores
        run.logs[..., run.first] = 0.0
        ring = np.concatenate([self.ring, np.exp(run.logs).transpose(2, 0, 1)])
        rows = rows[max(len(rows) - (self.n_seen - lag), 0) :]
        for back in range(lag if len(rows) else 0):
            conditionals = ring[len(ring) - back - len(rows) : len(ring) - back]
            rows = np.einsum("tij,tj->ti", conditionals, rows)
        self.ring = ring[-lag:].copy()
        return rows, run.scores

    def pending(self) -> Array:
        rows = np.empty((min(self.lag, self.n_seen), self.chain.n_states))
        if self.log_filtered is not None:
            rows[-1:] = np.exp(self.log_filtered)
        for back in range(1, len(rows)):
            rows[-1 - back] = self.ring[-back] @ rows[-back]
        return rows

    def outlook(self, future: Sequences) -> Outlook:
        chain = self.chain
        blank = np.zeros((chain.n_states, future.n_frames))
        states = np.exp(chain.run(blank, future, self.log_filtered).filtered)

        def move(step: int) -> Array:
            frames = future.frames[step :: future.n_frames // len(future)].copy()
            return np.exp(chain.log_moves(Sequences.from_frames(frames)))

        return Outlook(states, move)
