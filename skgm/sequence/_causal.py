"""The methods of a sequence model that never look ahead."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._base import by_partition, forecasts_bags
from .._data import Array, Sequences, extrapolate, labelled, repad
from .._models import Forecast
from .._training import parallel_map
from ._forecast import check_request, read_inputs, requested
from ._frames import FrameFormat
from ._stream import StateStream

_FORECAST_CELLS = 500_000


def run_filter(
    model: Any, data: Sequences, report: Callable[[Array], Array] | None
) -> Array:
    """Return each sequence's reported filter or, with no `report`, its scores."""

    def of_block(block: Sequences) -> list[Array]:
        pieces = model.follow(block)
        return [report(rows) if report else scores for rows, scores in pieces]

    parts = parallel_map(of_block, data.blocks(model.width))
    return data.split(np.concatenate([piece for part in parts for piece in part]))


class CausalMixin:
    """Filtering, forecasts and streams, all from the model's `causal` filter."""

    _model: Callable[..., Any]
    _pack: Callable[..., Sequences]
    _takes_inputs: Callable[..., bool]
    n_features_in_: int

    def _run_filter(self, X: Any, *, scores: bool) -> Array:
        model, data = self._model(), self._pack(X, reset=False)

        def each(data: Sequences) -> Array:
            return run_filter(model, data, None if scores else model.report)

        if scores or self._takes_inputs():
            return repad(data, each(data), 0.0 if scores else np.nan)
        return extrapolate(data, each)

    @labelled("state")
    @by_partition
    def filter(self, X: Any) -> Array:
        """Compute each frame's state probabilities, given the frames up to it.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item is shaped as one of `predict_proba`.
        """
        return self._run_filter(X, scores=False)

    @labelled("log_likelihood")
    @by_partition
    def score_frames(self, X: Any) -> Array:
        """Compute each frame's log likelihood, given the frames before it.

        Low values mark anomalies. They sum to `score_samples`, less the log probability
        of the exit if end="last".

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_frames,).
        """
        return self._run_filter(X, scores=True)

    @labelled("forecast")
    @forecasts_bags
    def forecast(
        self,
        X: Any,
        n_steps: int = 1,
        *,
        return_std: bool = False,
        return_proba: bool = False,
        inputs: Any = None,
    ) -> Any:
        """Predict the frames that follow each sequence.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)
        n_steps : int, default=1
            With end="last", each step is predicted given that the sequence gets there.
        return_std : bool, default=False
            Whether to add the predictive standard deviations.
        return_proba : bool, default=False
            Whether to add the state probabilities.
        inputs : n_samples arrays of shape (n_steps, n_inputs), default=None
            The future's inputs and times, if the model has any, in the order of their
            columns in X. A DataFrame gives them by name.

        Returns
        -------
        means : ndarray of shape (n_samples, n_steps, n_outputs)
            Of the modelled columns. One of tokens widens, in its place, to the
            probability of each symbol.
        stds : ndarray of the same shape, if `return_std`
        probabilities : ndarray (n_samples, n_steps, n_states), if `return_proba`
        """
        model, frames = self._model(), self._frame_format()
        plain = frames.pack(X)
        request = check_request(model, len(plain), n_steps, return_std, return_proba)
        futures = read_inputs(frames, inputs, len(plain), n_steps)

        def of_block(block: Sequences, start: int) -> Forecast:
            ahead = frames.following(
                block, np.array(futures[start : start + len(block)])
            )
            return model.forecasts(frames.extend(block), ahead, request[0])

        most = max(_FORECAST_CELLS // (n_steps * model.width), 1)
        blocks = list(plain.blocks(model.width, most))
        starts = np.cumsum([0, *map(len, blocks)])
        found = parallel_map(lambda b: of_block(*b), zip(blocks, starts), Forecast.join)
        results = [
            own.reshape(len(plain), n_steps, *own.shape[1:])
            for own in requested(model.report, found, *request)
        ]
        return tuple(results) if any(request) else results[0]

    def stream(self, lag: int = 0) -> StateStream:
        """Make an object that takes one sequence a frame or a chunk at a time.

        Parameters
        ----------
        lag : int, default=0
            How many later frames each frame's state probabilities wait for. 0 gives
            those of `filter`.

        Returns
        -------
        StateStream
        """
        return StateStream(self, lag)

    def _frame_format(self) -> FrameFormat:
        return FrameFormat(lambda X: self._pack(X, reset=False), self.n_features_in_)
