"""The running states of linear and switching systems."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._chains._switching import SwitchingPass
from .._data import Array, Sequences
from ._causal import DelayedFilter, Forecast


class KalmanFilter(DelayedFilter):
    """`mean_` and `covariance_` are the latest state's, given all frames so far.

    The filter goes on from `next_root_`, a root of the next state's covariance, and
    `unseen_`, which tracks what has yet to be seen of a diffuse first state.
    """

    mean_ = covariance_ = next_root_ = unseen_ = None

    @property
    def row_shape(self) -> tuple[int, ...]:
        return (self._model.dynamics.n_states,)

    @property
    def _after(self) -> Any:
        return (self.mean_, self.next_root_, self.unseen_) if self.n_seen else None

    def step(self, chunk: Sequences) -> tuple[Array, Array]:
        run = self._model.filter(chunk, False, self._after)
        self.mean_, self.next_root_ = run.means[-1].copy(), run.ends[0]
        self.covariance_ = self._model.filtered_covariances(run, slice(-1, None))[0]
        self.unseen_ = run.unseen
        return run.means, run.scores

    def smooth_first(self, chunk: Sequences, ends: bool) -> Array:
        return self._model.smooth(chunk, self._after).means[0]

    def forecast(self, future: Sequences, spread: bool) -> Forecast:
        found = self._model.expected(future, slice(None), spread, self._after)
        return Forecast(found[0], found[1], None)


class SwitchingFilter(DelayedFilter):
    """`beliefs_` has the latest frame's `Nodes`, and is empty before the first."""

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

    def _resume(
        self, frames: Array, beliefs: list[Array], beam: Any = None
    ) -> SwitchingPass:
        """Filter frames that follow the beliefs, which lead the result if any."""
        frames = np.vstack([frames[:1], frames]) if beliefs else frames
        return self._model.forward(Sequences.from_frames(frames), beliefs, beam)

    def step(self, chunk: Sequences) -> tuple[Array, Array]:
        rows, scores, beliefs = [], [], self.beliefs_
        for window in chunk.windows(self._model.width):
            run = self._resume(window.frames, beliefs)
            rows.append(run.by_regime(run.nodes.logs)[-window.n_frames :])
            scores.append(run.scores[-window.n_frames :])
            beliefs = run.last_nodes()
        self.beliefs_ = beliefs
        return np.concatenate(rows), np.concatenate(scores)

    def smooth_first(self, chunk: Sequences, ends: bool) -> Array:
        run = self._resume(chunk.frames, self.beliefs_)
        return run.by_regime(run.smoothed_logs(ends=ends))[-chunk.n_frames]

    def forecast(self, future: Sequences, spread: bool) -> Forecast:
        # With no frames to see, merging loses nothing of the means and variances.
        run, regimes = (
            self._resume(future.frames, self.beliefs_, 1),
            self._model.emission,
        )
        if np.isinf(run.scores).any():
            raise ValueError(
                f"The chain always exits within n_steps={future.n_frames}."
            )
        shares, states, spreads = (own[-future.n_frames :] for own in run.collapsed())
        means = regimes.outputs(states)
        centre = np.einsum("tk,tki->ti", shares, means)
        variances = (regimes.loadings @ spreads * regimes.loadings).sum(axis=-1)
        variances += regimes.noises.diagonal(0, 1, 2) + (means - centre[:, None]) ** 2
        return Forecast(centre, np.einsum("tk,tki->ti", shares, variances), shares)
