"""A semi-Markov chain over segments whose frames depend on each other."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
from scipy.special import softmax

from .._chains import SemiMarkovChain, check_table, safe_log
from .._data import Array, Sequences
from .._emissions import SegmentEmission
from .._emissions._emission import mixed_moments
from .._jit import segment_filter as kernels
from .._training import Statistics
from ._causal import DelayedFilter, Forecast
from ._chain_model import ChainModel


class SegmentalModel(ChainModel):
    """The emission scores whole segments, in place of frames."""

    chain: SemiMarkovChain
    emission: SegmentEmission

    def cells(self, block: Sequences) -> tuple[Array, Array]:
        check_table(block.lengths.max(), self.chain.n_states, self.chain.longest)
        cells, tails = self.emission.cells(block, self.chain.longest)
        if block.states is not None:
            _clamp(cells, tails, block)
        return cells, tails

    def _passes(self, block: Sequences, pooled: bool = True) -> tuple[Any, Statistics]:
        run = self.chain.forward(*self.cells(block), block)
        return run, self.chain.backward(run, block, pooled)

    def log_likelihoods(self, block: Sequences) -> tuple[Array, Array]:
        return self.chain.ending(self.chain.forward(*self.cells(block), block))[:2]

    def posteriors(self, block: Sequences) -> Array:
        return self.chain.by_frame(self._passes(block)[0], block).T.copy()

    def viterbi(self, block: Sequences) -> tuple[Array, Array]:
        return self.chain.best_segments(*self.cells(block), block)[:2]

    def impute(self, block: Sequences) -> Array:
        return self.emission.fill(block, *self._passes(block)[0][:2])

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        run, own = self._passes(block, pooled)
        return own | self.emission.statistics(block, run.tails, run.cells, pooled)

    def occupancy(self, statistics: Statistics) -> Array:
        return statistics["counts"].reshape(self.chain.n_states, -1).sum(axis=1)

    def sample(
        self, n_frames: int | None, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Draw the frames and states of one sequence, cut off after `n_frames`."""
        if n_frames is not None and self.chain.has_exits:
            raise ValueError("With end='last', a SegmentModel needs n_frames=None.")
        states, ages, heads = self.chain.draw_segments(n_frames, rng)
        return self.emission.draw(states, ages, heads, rng), states

    def causal(self, lag: int = 0) -> SegmentFilter:
        return SegmentFilter(self, lag)

    def forecasts(self, block: Sequences, future: Sequences, spread: bool) -> Forecast:
        if len(block) == 1:
            return super().forecasts(block, future, spread)
        joined = block.continued(
            future.frames.reshape(len(block), -1, block.n_features)
        )
        n_steps = future.lengths[0]
        return self.causal().ahead(joined, joined.room <= n_steps, n_steps)


def _clamp(cells: Array, tails: Array, block: Sequences) -> None:
    """Rule out, in place, the segments that cover a frame of another state."""
    assert block.states is not None
    times = np.arange(block.n_frames)
    seen = np.minimum(np.arange(1, cells.shape[2] + 1), block.room[:, None])
    for state in range(len(cells)):
        others = (block.states != state) & (block.states >= 0)
        next_other = np.minimum.accumulate(np.where(others, times, len(times))[::-1])
        cells[state, seen > (next_other[::-1] - times)[:, None]] = -np.inf
        tails[state, others] = -np.inf


class SegmentFilter(DelayedFilter):
    """`logs` is as in the kernel. `past` has the frames that a segment can span."""

    side_by_side = True

    def __init__(self, model: SegmentalModel, lag: int) -> None:
        super().__init__(model, lag)
        chain, longest = model.chain, model.chain.longest
        check_table(longest, chain.n_states, longest)
        self.past = np.empty((0, model.emission.gaussians.shape[-1]))
        width = longest + -longest % kernels.LANES
        self.logs = np.full((chain.n_states, longest + 1, width), -np.inf)
        starts = chain.steps.log_start[:, None] + safe_log(chain.first_lengths)
        self.logs[:, 0, :longest] = starts
        ages, lengths = np.ogrid[: longest + 1, 1 : width + 1]
        self._basis = model.emission.basis(ages, lengths)

    @property
    def row_shape(self) -> tuple[int, ...]:
        return (len(self.logs),)

    def restore(self, state: Mapping[str, Any]) -> None:
        if "mass" in state and state["mass"].size:
            # Version 0.1 stored the latest frame's probabilities.
            durations, mass = self._model.chain.durations, np.triu(state["mass"], 1)
            ahead = self.logs[..., : durations.longest]
            ahead[:, 0] = state["entered"][:, :1] + durations.log_table
            ahead[:, 1 : mass.shape[1] + 1] = safe_log(mass)
            ahead[:, -1, -1] = state["held"] + durations.log_tail[:, 0]
        old = "mass", "entered", "held", "left", "tail"
        super().restore({k: v for k, v in state.items() if k not in old})

    def step(self, chunk: Sequences) -> tuple[Array, Array]:
        pieces = chunk.pieces(self._model.width)
        rows, scores, *_ = zip(*map(self._take, pieces))
        return np.concatenate(rows), np.concatenate(scores)

    def _take(self, block: Sequences, wanted: Array | None = None) -> tuple[Any, ...]:
        """Return the rows, the scores, what ended last, and what `predict` takes."""
        chain = self._model.chain
        emission = self._model.emission
        n_past = len(self.past)
        offsets, n_states = block.offsets + n_past, len(self.logs)
        if n_past:
            block = Sequences.from_frames(np.concatenate([self.past, block.frames]))
        frames = np.flatnonzero([] if wanted is None else wanted) + n_past
        slots = np.full(block.n_frames, -1)
        slots[frames] = np.arange(len(frames))
        sizes = len(self._basis), chain.longest + 1
        sums = [np.zeros((n_states, size, len(frames))) for size in sizes]
        rows, scores = np.zeros((block.n_frames, n_states)), np.zeros(block.n_frames)
        logs, left = self.logs.copy(), np.empty(n_states)
        table, cells = emission.increments(block, chain.longest)
        kernels.advance(
            self.logs,
            n_past,
            offsets,
            table,
            self._basis,
            cells,
            chain.durations.log_table,
            chain.durations.log_tail,
            safe_log(chain.steps.transmat),
            slots,
            logs,
            np.empty((n_states + 1, logs.shape[2] + 1)),
            left,
            rows,
            scores,
            *sums,
        )
        self.logs, self.past = logs, block.frames[-chain.longest :].copy()
        return rows[n_past:], scores[n_past:], left, (block, frames, *sums)

    def smooth_first(self, chunk: Sequences, ends: bool) -> Array:
        """Weigh each state by the likelihood of the frames, with the first in it."""
        steps, logs = self._model.chain.steps, np.empty((len(self.logs), 2))
        for state, own in enumerate(logs):
            trial: SegmentFilter = copy(self)
            trial.logs = np.full_like(self.logs, -np.inf)
            trial.logs[state] = self.logs[state]
            _, scores, left, _ = trial._take(chunk)
            own[:] = scores.sum() + np.array(
                [0, np.logaddexp.reduce(left + steps.log_end)]
            )
        exits = ends and steps.has_exits and logs[:, 1].max() > -np.inf
        return softmax(np.maximum(logs[:, int(exits)], -1e300))

    def ahead(self, block: Sequences, wanted: Array, n_steps: int) -> Forecast:
        """Take frames, and predict those that are `wanted`, which are blank."""
        rows, scores, _, sums = self._take(block, wanted)
        if scores[wanted].min() == -np.inf:
            raise ValueError(f"The chain always exits within n_steps={n_steps}.")
        moments = self._model.emission.predict(*sums)
        return Forecast(*mixed_moments(rows[wanted], *moments), rows[wanted])

    def forecast(self, future: Sequences, spread: bool) -> Forecast:
        trial = copy(self)
        return Forecast.join(
            trial.ahead(piece, np.ones(piece.n_frames, bool), future.n_frames)
            for piece in future.pieces(self._model.width)
        )
