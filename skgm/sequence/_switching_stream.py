"""A switching system fed frame by frame, and its forecasts."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._chains._switching import SwitchingPass
from .._data import Array, Sequences
from .._models._switching_model import SwitchingModel
from ._forecast import check_output, chosen
from ._stream import BaseStream, StateStream


def resume(model: SwitchingModel, last: list[Array], frames: Array) -> SwitchingPass:
    """Filter frames that follow the beliefs `last`, which lead the result if any."""
    frames = np.vstack([frames[:1], frames]) if last else frames
    block = Sequences(frames, np.array([0, len(frames)]), np.ones(1), True)
    if len(last) == 3:  # Stored by 0.1.0, with one node a regime.
        last = [*last, np.arange(len(last[0]))]
    return model.forward(block, last)


def forecast_from(
    model: SwitchingModel, lasts: list[list[Array]], n_steps: int
) -> list[Array]:
    """Return the means, deviations and regime probabilities after each belief."""
    # With no frames to see, merging loses nothing of the means and variances.
    regimes, model = model.emission, SwitchingModel(model.chain, model.emission)
    n_regimes, n_features, _ = regimes.loadings.shape
    check_output("n_steps", n_steps, len(lasts) * (n_regimes + n_features))

    def ahead(last: list[Array]) -> tuple[Array, Array, Array]:
        run = resume(model, last, np.full((n_steps, n_features), np.nan))
        if np.isinf(run.scores).any():
            raise ValueError(f"The chain always exits within n_steps={n_steps}.")
        smoothed = run.collapsed()
        shares, states, spreads = (array[-n_steps:] for array in smoothed)
        means = regimes.outputs(states)
        centre = np.einsum("tk,tki->ti", shares, means)
        variances = (regimes.loadings @ spreads * regimes.loadings).sum(axis=-1)
        variances += regimes.noises.diagonal(0, 1, 2) + (means - centre[:, None]) ** 2
        return centre, np.sqrt(np.einsum("tk,tki->ti", shares, variances)), shares

    return [np.array(result) for result in zip(*map(ahead, lasts))]


class SwitchingStream(StateStream):
    """Regime probabilities of one sequence as it arrives, in constant memory.

    `SwitchingLDS.stream` makes one. It is a `StateStream` with no lag.

    Parameters
    ----------
    estimator : fitted SwitchingLDS

    Attributes
    ----------
    beliefs_ : list of ndarray
        Each regime's log probability, state mean and state covariance at the latest
        frame. It is empty before the first.
    n_seen_ : int
        The same as `n_frames_`.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import SwitchingLDS
    >>> X = np.random.default_rng(0).normal(size=(3, 40, 2))
    >>> stream = SwitchingLDS(2, 1, tol=0.01, random_state=0).fit(X).stream()
    >>> stream.update(X[0, :5]).shape, stream.forecast(3).shape
    ((5, 2), (3, 2))
    """

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)

    def _restart(self) -> None:
        self.beliefs_: list[Array] = []
        self.n_seen_ = 0
        self.log_likelihood_, self.frame_scores_ = 0.0, np.empty(0)

    @property
    def n_frames_(self) -> int:
        return self.n_seen_

    # There is no `Filter` to take apart.
    __getstate__, __setstate__ = BaseStream.__getstate__, BaseStream.__setstate__

    def update(self, frames: Any) -> Array:
        """Take the next frame or frames. If they are refused, nothing changes.

        Parameters
        ----------
        frames : one frame, or a sequence of shape (n_frames, n_features)

        Returns
        -------
        ndarray of shape (n_frames, n_states)
            The regime probabilities of `filter`.
        """
        frames, last = self._as_chunk(frames), self.beliefs_
        logs, scores = [np.empty((0, self._model.chain.n_states))], [np.empty(0)]
        if len(frames):
            chunk = self._take(frames)
            for window in chunk.windows(self._model.width):
                run = resume(self._model, last, window.frames)
                logs.append(run.by_regime(run.nodes.logs)[-window.n_frames :])
                scores.append(run.scores[-window.n_frames :])
                last = run.nodes_at(len(run.scores) - 1)
        self.beliefs_, self.frame_scores_ = last, np.concatenate(scores)
        self.n_seen_ += len(self.frame_scores_)
        self.log_likelihood_ += float(self.frame_scores_.sum())
        return np.concatenate(logs)

    def flush(self) -> Array:
        """End the sequence, and get ready for a new one.

        Returns
        -------
        ndarray of shape (0, n_states)
        """
        self._restart()
        return np.empty((0, self._model.chain.n_states))

    def forecast(  # type: ignore[override]
        self, n_steps: int = 1, *, return_std: bool = False, return_proba: bool = False
    ) -> Any:
        """Predict the frames after the latest, as the estimator's `forecast` does.

        Parameters
        ----------
        n_steps : int, default=1
        return_std, return_proba : bool, default=False

        Returns
        -------
        means : ndarray of shape (n_steps, n_features)
        stds : ndarray of shape (n_steps, n_features), if `return_std`
        probabilities : ndarray of shape (n_steps, n_states), if `return_proba`
        """
        results = forecast_from(self._model, [self.beliefs_], n_steps)
        return chosen([result[0] for result in results], return_std, return_proba)
