"""A semi-Markov chain over segments whose frames depend on each other."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from .._chains import SemiMarkovChain, check_table, safe_log
from .._data import Array, Sequences
from .._emissions import SegmentEmission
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
    """`mass` is of the running segments, by state, age and length."""

    def __init__(self, model: SegmentalModel, lag: int) -> None:
        super().__init__(model, lag)
        n_states, longest = model.chain.durations.table.shape
        check_table(longest, n_states, longest)
        self.past = np.empty((0, model.emission.gaussians.shape[-1]))
        # Logs, given the frames so far, of entering at each age and of the tail.
        self.entered = model.chain.steps.log_start[:, None]
        self.held = self.left = np.full(n_states, -np.inf)
        self.mass, self.tail = np.zeros((n_states, 0, longest)), np.zeros(n_states)

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.tail.shape

    def step(self, chunk: Sequences) -> tuple[Array, Array]:
        rows, scores = np.empty((chunk.n_frames, len(self.held))), []
        for t, frame in enumerate(chunk.frames):
            scores.append(self._step(frame))
            rows[t] = self.mass.sum(axis=(1, 2)) + self.tail
        return rows, np.array(scores)

    def smooth_first(self, chunk: Sequences, ends: bool) -> Array:
        """Weigh each state by the likelihood of the frames, with the first in it."""
        steps, logs = self._model.chain.steps, np.empty((len(self.held), 2))
        for state, own in enumerate(logs):
            trial: SegmentFilter = copy(self)
            frames = chunk.frames
            own[:] = trial._step(frames[0], state) + sum(map(trial._step, frames[1:]))
            own[1] += logsumexp(trial.left + steps.log_end)
        exits = ends and steps.has_exits and logs[:, 1].max() > -np.inf
        return softmax(np.maximum(logs[:, int(exits)], -1e300))

    def _step(self, frame: Array, state: int | None = None) -> float:
        chain = self._model.chain
        durations, longest = chain.durations, chain.longest
        is_early = len(self.past) < longest
        self.past = np.vstack([self.past, frame])[-longest:]
        window = Sequences.from_frames(self.past)
        cells, tails = self._model.emission.cells(window, longest)
        # The segments that reach the last frame, by state, age and length.
        too_short = np.tri(len(self.past), longest, -1, bool)
        logs = np.where(too_short, -np.inf, cells[:, ::-1])
        lengths = durations.log_table[:, None].repeat(len(self.past), axis=1)
        if is_early:
            lengths[:, -1] = safe_log(chain.first_lengths)
        logs += lengths + self.entered[:, :, None]
        held = self.held + durations.log_tail[:, 0] + tails[:, -1]
        if state is not None:
            others = np.arange(len(held)) != state
            logs[others] = held[others] = -np.inf
            self.entered = np.where(others[:, None], -np.inf, self.entered)
        total = float(np.logaddexp(logsumexp(logs), logsumexp(held)))
        score = total if total > -np.inf else 0.0
        self.mass, self.tail = np.exp(logs - score), np.exp(held - score)
        ended = logs.diagonal(axis1=1, axis2=2) - score
        full = ended[:, -1] if len(self.past) == longest else -np.inf
        self.held = np.logaddexp(held - score, full)
        ways = np.column_stack([ended[:, : longest - 1], self.held])
        ways[:, -1] += durations.log_tail[:, 1]
        self.left = np.logaddexp.reduce(ways, axis=1)
        entering = chain.steps.graph.step(self.left)
        self.entered = np.column_stack([entering, self.entered - score])[:, :longest]
        return total

    def forecast(self, future: Sequences, spread: bool) -> Forecast:
        steps, durations = self._model.chain.steps, self._model.chain.durations
        (n_states, longest), past = durations.table.shape, self.past
        # One more age stands for the tail.
        mass = np.zeros((n_states, longest + 1, longest))
        mass[:, : self.mass.shape[1]], mass[:, -1, -1] = self.mass, self.tail
        lengths, rows = np.arange(longest - 1), []
        for gap in range(future.n_frames):
            held = mass[:, -2:, -1].sum(axis=1)
            left = mass[:, lengths, lengths].sum(axis=1) + held * (1 - durations.stay)
            entering = (left @ steps.transmat)[:, None] * durations.table
            if not (len(past) or gap):
                entering = steps.startprob[:, None] * self._model.chain.first_lengths
            mass[:, lengths, lengths] = 0.0
            mass[:, 1:] = mass[:, :-1].copy()
            mass[:, -1, -1] = held * durations.stay
            mass[:, 0] = entering
            if not mass.any():
                raise ValueError(
                    f"The chain must exit within {gap} more frames, so it has no "
                    f"forecast for n_steps={future.n_frames}."
                )
            mass /= mass.sum()
            states, ages, sizes = np.nonzero(mass > 1e-20)
            means, variances = self._model.emission.predict(
                states, ages, sizes + 1, past, gap
            )
            weights = mass[states, ages, sizes]
            centre = weights @ means
            variance = weights @ (variances + (means - centre) ** 2)
            rows.append((centre, variance, mass.sum(axis=(1, 2))))
        return Forecast(*map(np.array, zip(*rows)))
