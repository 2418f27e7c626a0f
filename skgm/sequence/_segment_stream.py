"""Filtering and forecasts of a segment model."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data import Array, Sequences
from .._models._segment_model import SemiMarkovModel, check_table
from .._training import threads
from ._forecast import check_output, chosen
from ._stream import BaseStream, StateStream


def _running(cells: Array, empty: float) -> Array:
    """Index the segments that reach the last frame by state, age and length."""
    longest = cells.shape[2]
    latest = cells[:, : -longest - 1 : -1]
    return np.where(np.tri(latest.shape[1], longest, -1, bool), empty, latest)


class SegmentFilter:
    """The running state of one sequence, as plain data. The model is passed in."""

    def __init__(self, model: SemiMarkovModel) -> None:
        n_states, longest = model.durations.table.shape
        check_table(longest, n_states, longest)
        self.n_seen, self.past = 0, np.empty((0, model.emission.gaussians.shape[-1]))
        # Logs, given the frames so far, of entering at each age and of the tail.
        self.entered = model.chain.log_start[:, None]
        self.held = np.full(n_states, -np.inf)
        self.mass, self.tail = np.zeros((n_states, 0, longest)), np.zeros(n_states)

    def advance(self, model: SemiMarkovModel, frames: Array) -> tuple[Array, Array]:
        """Return each frame's state probabilities and predictive log likelihood."""
        rows, scores = np.empty((len(frames), len(self.held))), np.empty(len(frames))
        for t, frame in enumerate(frames):
            scores[t] = self._step(model, frame)
            rows[t] = self.mass.sum(axis=(1, 2)) + self.tail
        return rows, scores

    def _step(self, model: SemiMarkovModel, frame: Array) -> float:
        durations, longest = model.durations, model.durations.longest
        self.past = np.vstack([self.past, frame])[-longest:]
        missing = bool(np.isnan(self.past).any())
        window = Sequences(
            self.past, np.array([0, len(self.past)]), np.ones(1), missing
        )
        cells, tails = model.emission.cells(window, longest)
        logs = _running(cells, -np.inf) + durations.log_table[:, None]
        logs += self.entered[:, :, None]
        held = self.held + durations.log_tail[:, 0] + tails[:, -1]
        peak = max(logs.max(), held.max())
        self.n_seen += 1
        if peak == -np.inf:
            self.mass, self.tail = np.zeros_like(logs), np.zeros_like(held)
            score = 0.0
        else:
            mass, tail = np.exp(logs - peak), np.exp(held - peak)
            total = mass.sum() + tail.sum()
            self.mass, self.tail, score = (
                mass / total,
                tail / total,
                peak + np.log(total),
            )
        ended = logs.diagonal(axis1=1, axis2=2) - score
        full = ended[:, -1] if len(self.past) == longest else -np.inf
        self.held = np.logaddexp(held - score, full)
        ways = np.column_stack([ended[:, : longest - 1], self.held])
        ways[:, -1] += durations.log_tail[:, 1]
        entering = model.chain.graph.step(np.logaddexp.reduce(ways, axis=1))
        self.entered = np.column_stack([entering, self.entered - score])[:, :longest]
        return score if peak > -np.inf else peak


def forecast_after(
    model: SemiMarkovModel, sequence: Sequences, n_steps: int
) -> tuple[Array, Array, Array]:
    """Forecast from the end of a whole sequence, which needs no filter."""
    run = model.forward(sequence, censor=True)
    past = sequence.frames[-model.durations.longest :]
    return _ahead(model, _running(run.cells, 0.0), run.tails[:, -1], past, n_steps)


def _ahead(
    model: SemiMarkovModel, running: Array, tail: Array, past: Array, n_steps: int
) -> tuple[Array, Array, Array]:
    """Return the means, deviations and state probabilities of the next frames."""
    durations, (n_states, longest) = model.durations, model.durations.table.shape
    check_table(longest, n_states, longest)
    # One more age stands for the tail.
    mass = np.zeros((n_states, longest + 1, longest))
    mass[:, : running.shape[1]], mass[:, -1, -1] = running, tail
    lengths, steps = np.arange(longest - 1), []
    for gap in range(n_steps):
        held = mass[:, -2:, -1].sum(axis=1)
        left = mass[:, lengths, lengths].sum(axis=1) + held * (1 - durations.stay)
        entering = left @ model.chain.transmat if len(past) or gap else None
        mass[:, lengths, lengths] = 0.0
        mass[:, 1:] = mass[:, :-1].copy()
        mass[:, -1, -1] = held * durations.stay
        entering = model.chain.startprob if entering is None else entering
        mass[:, 0] = entering[:, None] * durations.table
        if not mass.any():
            raise ValueError(
                f"The chain must exit within {gap} more frames, so it has no forecast "
                f"for n_steps={n_steps}."
            )
        mass /= mass.sum()
        states, ages, sizes = np.nonzero(mass > 1e-20)
        means, variances = model.emission.predict(states, ages, sizes + 1, past, gap)
        weights = mass[states, ages, sizes]
        centre = weights @ means
        spread = np.sqrt(weights @ (variances + (means - centre) ** 2))
        steps.append((centre, spread, mass.sum(axis=(1, 2))))
    means, stds, probabilities = map(np.array, zip(*steps))
    return means, stds, probabilities


class SegmentStream(StateStream):
    """The `StateStream` of a `SegmentModel`, which has no lag.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import SegmentModel
    >>> series = np.repeat([0.0, 5, 0, 5], 5) + np.cos(np.arange(20))
    >>> SegmentModel(2).fit([series]).stream().update([0.2, 0.1]).argmax(axis=1)
    array([0, 0])
    """

    _filter: Any

    def _restart(self) -> None:
        if self.lag:
            raise ValueError(f"A SegmentModel streams with lag=0, not {self.lag}.")
        self._filter = SegmentFilter(self._model)
        self.log_likelihood_, self.frame_scores_ = 0.0, np.empty(0)

    def __setstate__(self, state: dict[str, Any]) -> None:
        BaseStream.__setstate__(self, {k: v for k, v in state.items() if k != "filter"})
        self._filter = SegmentFilter(self._model)
        vars(self._filter).update(state["filter"])

    def update(self, frames: Any) -> Array:
        """Take one frame or several, and return their state probabilities."""
        frames = self._as_chunk(frames)
        if len(frames):
            frames = self._take(frames).frames
        with threads():
            rows, self.frame_scores_ = self._filter.advance(self._model, frames)
        self.log_likelihood_ += float(self.frame_scores_.sum())
        return rows

    def flush(self) -> Array:
        """End the sequence, and get ready for a new one. No frames are owed."""
        self._restart()
        return np.empty((0, self._model.chain.n_states))

    def forecast(
        self, n_steps: int = 1, *, return_std: bool = False, return_proba: bool = False
    ) -> Any:
        """Predict the frames after the latest, as the estimator's `forecast` does."""
        now = self._filter
        n_steps = check_output("n_steps", n_steps, len(now.tail) + now.past.shape[1])
        results = _ahead(self._model, now.mass, now.tail, now.past, n_steps)
        return chosen(results, return_std, return_proba)
