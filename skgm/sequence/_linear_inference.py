"""What a fitted linear dynamical system says of sequences."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._base import by_partition
from .._data import (
    Array,
    Sequences,
    check_flag,
    check_integer,
    is_bag,
    labelled,
    ragged,
    repad,
)
from .._models._linear_model import LinearModel
from .._training import parallel_map
from ._forecast import check_output
from ._kalman_stream import KalmanStream, check_inputs


class LinearInferenceMixin:
    """Filtering, smoothing, forecasts and draws."""

    n_features_in_: int
    _model: Callable[..., LinearModel]
    _map: Callable[..., list[Any]]
    _map_frames: Callable[..., Array]
    _pack: Callable[..., Sequences]
    _rng: Callable[..., np.random.Generator]

    def _gather(self, X: Any, function: Callable[..., Any]) -> tuple[Array, ...]:
        """Join the blocks of each of the function's results."""
        return tuple(map(np.concatenate, zip(*self._map(X, function))))

    def _takes_inputs(self) -> bool:
        return len(self._model().outputs) < self.n_features_in_

    def _repadded(
        self, X: Any, function: Callable[..., list[Array]]
    ) -> tuple[Array, ...]:
        """As `_gather`, for arrays with a row a frame, extrapolated on padding."""
        model, data = self._model(), self._pack(X, reset=False)

        def run(data: Sequences) -> list[Array]:
            parts = parallel_map(partial(function, model), data.blocks(model.width))
            return [data.split(np.concatenate(rows)) for rows in zip(*parts)]

        def fill(k: int) -> Any:
            return np.nan if self._takes_inputs() else lambda padded: run(padded)[k]

        return tuple(repad(data, own, fill(k)) for k, own in enumerate(run(data)))

    def _states(self, X: Any, return_cov: bool, *, causal: bool) -> Any:
        def estimate(model: LinearModel, block: Sequences) -> list[Array]:
            run = model.filter(block, return_cov) if causal else model.smooth(block)
            results = [run.means]
            if return_cov and causal:
                results.append(model.filtered_covariances(run))
            elif return_cov:
                results.append(model.smoothed_covariances(block, run)[0])
            return results

        if check_flag(return_cov, "return_cov"):
            return self._repadded(X, estimate)
        if is_bag(X):
            return self._bag_of_states(X, causal)
        return self._repadded(X, estimate)[0]

    @by_partition
    def _bag_of_states(self, X: Any, causal: bool) -> Array:
        return self._states(X, False, causal=causal)

    @labelled("state")
    def predict(self, X: Any, *, return_cov: bool = False) -> Any:
        """Estimate each frame's state, given its whole sequence: the Kalman smoother.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)
        return_cov : bool, default=False

        Returns
        -------
        means : object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_states), and is also the likeliest path.
        covariances : object ndarray of shape (n_samples,), if `return_cov`
            Each item has shape (n_frames, n_states, n_states).
        """
        return self._states(X, return_cov, causal=False)

    @labelled("transform")
    @by_partition
    def transform(self, X: Any) -> Array:
        """Give the smoothed states of `predict` as new sequences, NaN on padding.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_states).
        """
        return self._map_frames(X, lambda m, block: m.smooth(block).means, np.nan)

    @labelled("state")
    def filter(self, X: Any, *, return_cov: bool = False) -> Any:
        """Estimate each frame's state, given the frames up to it: the Kalman filter.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)
        return_cov : bool, default=False

        Returns
        -------
        means, and covariances if `return_cov`, shaped as those of `predict`
        """
        return self._states(X, return_cov, causal=True)

    @labelled("state")
    def decode(self, X: Any) -> tuple[Array, Array]:
        """Find the likeliest state path of each sequence.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        log_densities : ndarray of shape (n_samples,)
            Of each sequence jointly with its path.
        paths : object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_states).
        """

        def best(model: LinearModel, block: Sequences) -> tuple[Array, Array]:
            scores, states = model.decode(block)
            return scores, block.split(states)

        scores, paths = self._gather(X, best)
        # The likeliest path is the smoothed one, which goes on through padding.
        padded = self._pack(X, reset=False).padding is not None
        return scores, self.predict(X) if padded else paths

    @labelled("log_likelihood")
    @by_partition
    def score_frames(self, X: Any) -> Array:
        """Compute each frame's log likelihood, given the frames before it.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_frames,), and sums to that of `score_samples`.
        """
        return self._map_frames(X, lambda m, block: m.filter(block, False).scores, 0.0)

    @labelled("forecast")
    def forecast(
        self, X: Any, n_steps: int = 1, *, return_std: bool = False, inputs: Any = None
    ) -> Any:
        """Predict the outputs that follow each sequence.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)
        n_steps : int, default=1
        return_std : bool, default=False
            Whether to add the deviations. The forecasts are Gaussian, so 1.96 of them
            on each side make a 95% interval.
        inputs : array-like of shape (n_samples, n_steps, n_inputs), default=None
            The coming inputs, for a model that has any.

        Returns
        -------
        means : ndarray of shape (n_samples, n_steps, n_outputs)
        stds : ndarray of the same shape, if `return_std`
        """

        def last(model: LinearModel, block: Sequences) -> tuple[Array, Array]:
            run = model.filter(block, False)
            return run.means[block.offsets[1:] - 1], run.ends

        (means, ends), model = self._gather(X, last), self._model()
        n_steps = check_output("n_steps", n_steps, len(means) * self.n_features_in_)
        given = check_inputs(model, inputs, (len(means), n_steps))
        result = model.forecast(means, ends, given)
        return result if check_flag(return_std, "return_std") else result[0]

    def stream(self) -> KalmanStream:
        """Make an object that filters one sequence a frame or a chunk at a time.

        Returns
        -------
        KalmanStream
        """
        return KalmanStream(self)

    def sample(
        self,
        n_samples: int = 1,
        n_frames: int = 100,
        *,
        inputs: Any = None,
        random_state: Any = None,
    ) -> tuple[Array, Array]:
        """Draw sequences with their states.

        Parameters
        ----------
        n_samples : int, default=1
        n_frames : int, default=100
        inputs : array-like of shape (n_samples, n_frames, n_inputs), default=None
            For a model that has any. They are copied into their columns of X.
        random_state : int, RandomState, Generator or None, default=None
            None uses the estimator's.

        Returns
        -------
        X : object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_features).
        states : object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_states).
        """
        model, n_samples = self._model(), check_integer(n_samples, "n_samples")
        width = self.n_features_in_ + model.dynamics.n_states
        n_frames = check_output("n_frames", n_frames, n_samples * width)
        given = check_inputs(model, inputs, (n_samples, n_frames))
        frames, states = model.sample(given, self._rng(random_state))
        return ragged(list(frames)), ragged(list(states))
