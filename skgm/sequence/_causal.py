"""The methods of a sequence model that never look ahead."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._base import by_partition, forecasts_bags
from .._data import Array, Sequences, extrapolate, labelled, repad
from .._training import parallel_map
from ._forecast import check_request, read_inputs, requested
from ._frames import FrameFormat
from ._stream import StateStream


def map_sequences(
    model: Any, data: Sequences, function: Callable[[Sequences], Any]
) -> list[Any]:
    """Apply a function to each sequence alone, a block to a thread."""
    parts = parallel_map(
        lambda block: [function(one) for one in block.blocks(model.width, 1)],
        data.blocks(model.width),
    )
    return [result for part in parts for result in part]


class CausalMixin:
    """Filtering, forecasts and streams, all from the model's `causal` filter."""

    _model: Callable[..., Any]
    _pack: Callable[..., Sequences]
    _takes_inputs: Callable[..., bool]
    n_features_in_: int

    def _run_filter(self, X: Any, *, scores: bool) -> Array:
        model, data = self._model(), self._pack(X, reset=False)

        def run(one: Sequences) -> Array:
            steps = map(model.causal().advance, one.windows(model.width))
            parts = [values if scores else model.report(rows) for rows, values in steps]
            return np.concatenate(parts)

        def each(data: Sequences) -> list[Array]:
            return map_sequences(model, data, run)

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

        def of_block(item: tuple[Sequences, int]) -> list[Any]:
            block, start = item
            own = zip(block.split(block.frames), futures[start : start + len(block)])
            ahead = [frames.after(past, future) for past, future in own]
            return model.forecasts(frames.extend(block), ahead, request[0])

        blocks = list(plain.blocks(model.width))
        parts = parallel_map(of_block, zip(blocks, np.cumsum([0, *map(len, blocks)])))
        return requested(
            model.report, [one for part in parts for one in part], *request
        )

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
