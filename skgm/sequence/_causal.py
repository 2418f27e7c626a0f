"""The methods of an HMM that never look ahead."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._base import by_partition
from .._chains import Filter
from .._data import Array, Sequences, extrapolate, labelled, repad
from .._models import ChainModel
from .._training import parallel_map
from ._forecast import Forecaster
from ._stream import StateStream, causal_tables


def map_sequences(
    model: ChainModel, data: Sequences, function: Callable[[Sequences], Any]
) -> list[Any]:
    """Apply a function to each sequence alone, a block to a thread."""
    parts = parallel_map(
        lambda block: [function(one) for one in block.blocks(model.width, 1)],
        data.blocks(model.width),
    )
    return [result for part in parts for result in part]


def causal_results(
    model: Any, data: Sequences, function: Callable[[Sequences], Array], scores: bool
) -> Array:
    """Map a filter over sequences. On padding it runs ahead, or scores 0."""
    if scores:
        return repad(data, map_sequences(model, data, function), 0.0)
    return extrapolate(data, lambda own: map_sequences(model, own, function))


class CausalMixin:
    """Filtering, forecasts and streams."""

    _model: Callable[..., ChainModel]
    _pack: Callable[..., Sequences]

    def _run_filter(self, X: Any, *, scores: bool) -> Array:
        model = self._model()

        def run(sequence: Sequences) -> Array:
            running, shape = (
                Filter(model.chain),
                () if scores else (model.chain.n_states,),
            )
            result = np.empty((sequence.n_frames, *shape))
            for table in causal_tables(model.emission, sequence, 0):
                start = running.n_seen
                _, posteriors, values = running.advance(table)
                result[start : running.n_seen] = values if scores else posteriors
            return result

        return causal_results(model, self._pack(X, reset=False), run, scores)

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
            Each item has shape (n_frames, n_states).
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
    def forecast(
        self,
        X: Any,
        n_steps: int = 1,
        *,
        return_std: bool = False,
        return_proba: bool = False,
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

        Returns
        -------
        means : ndarray of shape (n_samples, n_steps, n_features)
            For `CategoricalHMM`, the probability of each column of `emissionprob_`.
            A categorical stream's column widens, in its place, to such probabilities.
        stds : ndarray of the same shape, if `return_std`
        probabilities : ndarray (n_samples, n_steps, n_states), if `return_proba`
        """
        model, data = self._model(), self._pack(X, reset=False)
        finish = Forecaster(
            model.emission, len(data), n_steps, return_std, return_proba
        )

        def ahead(sequence: Sequences) -> Array:
            running = Filter(model.chain)
            for table in causal_tables(model.emission, sequence, 0):
                running.advance(table)
            return running.ahead(n_steps)

        return finish(np.array(map_sequences(model, data, ahead)))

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
