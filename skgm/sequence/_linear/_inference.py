"""What a fitted linear dynamical system says of sequences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._base import by_partition, decodes_bags
from ..._data import (
    Array,
    Sequences,
    check_flag,
    check_integer,
    labelled,
)
from ..._models._linear_model import LinearModel
from .._causal import CausalMixin
from .._forecast import check_output, read_inputs
from .._frames import FrameFormat


class LinearInferenceMixin(CausalMixin):
    """Filtering, smoothing, forecasts and draws."""

    _map: Callable[..., list[Any]]
    _map_frames: Callable[..., Array]
    _rng: Callable[..., np.random.Generator]

    def _takes_inputs(self) -> bool:
        return len(self._model().outputs) < self.n_features_in_

    def _frame_format(self) -> FrameFormat:
        inputs, names = self._model().inputs, getattr(self, "feature_names_in_", None)
        labels = inputs if names is None else names[inputs]
        return super()._frame_format()._replace(inputs=inputs, names=labels.tolist())

    @by_partition
    def _by_frame(self, X: Any, function: Callable[..., Array]) -> Array:
        return self._map_frames(X, function)

    def _states(self, X: Any, return_cov: bool, means: Any, covariances: Any) -> Any:
        if check_flag(return_cov, "return_cov"):
            return self._by_frame(X, means), self._by_frame(X, covariances)
        return self._by_frame(X, means)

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
        return self._states(
            X,
            return_cov,
            lambda m, block: m.smooth(block).means,
            lambda m, block: m.smoothed_covariances(block, m.filter(block, True))[0],
        )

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
        return self._states(
            X,
            return_cov,
            lambda m, block: m.filter(block, False).means,
            lambda m, block: m.filtered_covariances(m.filter(block, True)),
        )

    @labelled("state")
    @decodes_bags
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

        scores, paths = map(np.concatenate, zip(*self._map(X, best)))
        # The likeliest path is the smoothed one, which goes on through padding.
        padded = self._pack(X, reset=False).padding is not None
        return scores, self.predict(X) if padded else paths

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
        width = self.n_features_in_ + model.emission.n_states
        n_frames = check_output("n_frames", n_frames, n_samples * width)
        blanks = read_inputs(self._frame_format(), inputs, n_samples, n_frames)
        offsets = n_frames * np.arange(n_samples + 1)
        blank = Sequences(np.concatenate(blanks), offsets, np.ones(n_samples))
        frames, states = model.sample(blank, self._rng(random_state))
        return blank.split(frames), blank.split(states)
