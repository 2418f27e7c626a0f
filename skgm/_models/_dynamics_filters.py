"""The running states of linear and switching systems."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._data import Array, Sequences
from ._causal import DelayedFilter, Forecast


class KalmanFilter(DelayedFilter):
    """`mean_` and `covariance_` are the latest state's, given all frames so far.

    The filter goes on from `next_root_`, a root of the next state's covariance, and
    `unseen_`, which tracks what has yet to be seen of a diffuse first state.
    """

    side_by_side = True
    mean_ = covariance_ = next_root_ = unseen_ = None

    @property
    def row_shape(self) -> tuple[int, ...]:
        return (self._model.emission.n_states,)

    @property
    def _after(self) -> Any:
        if self.mean_ is None or self.next_root_ is None:
            return None
        return self.mean_[None], self.next_root_[None], self.unseen_

    def step(self, chunk: Sequences) -> tuple[Array, Array]:
        run = self._model.filter(chunk, False, self._after)
        self.mean_, self.next_root_ = run.means[-1].copy(), run.ends[-1]
        self.covariance_ = self._model.filtered_covariances(run, slice(-1, None))[0]
        self.unseen_ = run.unseen
        return run.means, run.scores

    def smooth_first(self, chunk: Sequences, ends: bool) -> Array:
        return self._model.smooth(chunk, self._after).means[0]

    def forecast(self, future: Sequences, spread: bool) -> Forecast:
        return self._model.ahead(future, spread, self._after)


class SwitchingFilter(DelayedFilter):
    """`beliefs_` has the latest frame's `Nodes`, and is empty before the first."""

    side_by_side = True

    def __init__(self, model: Any, lag: int) -> None:
        super().__init__(model, lag)
        self.beliefs_: list[Array] = []

    @property
    def n_seen_(self) -> int:
        return self.n_seen

    @property
    def row_shape(self) -> tuple[int, ...]:
        return (self._model.chain.n_states,)

    def restore(self, state: Mapping[str, Any]) -> None:
        state = dict(state)
        if "n_seen_" in state:  # Stored by 0.1.0, with one node a regime.
            state["n_seen"] = state.pop("n_seen_")
            if beliefs := state["beliefs_"]:
                state["beliefs_"] = [*beliefs, np.arange(len(beliefs[0]))]
        super().restore(state)

    def step(self, chunk: Sequences) -> tuple[Array, Array]:
        rows, scores, beliefs = [], [], self.beliefs_
        for window in chunk.pieces(self._model.width):
            run = self._model.forward(_following(beliefs, window), beliefs)
            rows.append(run.by_regime(run.nodes.logs)[-window.n_frames :])
            scores.append(run.scores[-window.n_frames :])
            beliefs = run.last_nodes()
        self.beliefs_ = beliefs
        return np.concatenate(rows), np.concatenate(scores)

    def smooth_first(self, chunk: Sequences, ends: bool) -> Array:
        run = self._model.forward(_following(self.beliefs_, chunk), self.beliefs_)
        return run.by_regime(run.smoothed_logs(ends=ends))[-chunk.n_frames]

    def forecast(self, future: Sequences, spread: bool) -> Forecast:
        block = _following(self.beliefs_, future)
        return self._model.ahead(block, future.n_frames, self.beliefs_)


def _following(beliefs: list[Array], chunk: Sequences) -> Sequences:
    """Put a frame, which is never read, in the place of any beliefs."""
    if not beliefs:
        return chunk
    return Sequences.from_frames(np.concatenate([chunk.frames[:1], chunk.frames]))
