"""A linear dynamical system fed frame by frame."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data import Array, check_flag, check_parameter
from .._models._linear_model import LinearModel
from ._forecast import check_output
from ._stream import BaseStream


def check_inputs(model: LinearModel, inputs: Any, shape: tuple[int, ...]) -> Array:
    """Return the inputs of frames that are yet to be made, as (*shape, n_inputs)."""
    n_inputs = len(model.inputs)
    if (inputs is None) != (n_inputs == 0):
        raise ValueError(
            f"This model needs inputs of shape {(*shape, n_inputs)}."
            if n_inputs
            else "inputs were given, but this model has no input_columns."
        )
    if inputs is None:
        return np.empty((*shape, 0))
    return check_parameter(inputs, "inputs", (*shape, n_inputs))


class KalmanStream(BaseStream):
    """The filtered state of one sequence as it arrives, in constant memory.

    `LinearDynamicalSystem.stream` makes one. It can be pickled at any point.

    Parameters
    ----------
    estimator : fitted LinearDynamicalSystem
        It is copied, so refitting it later does not affect the stream.

    Attributes
    ----------
    mean_ : ndarray of shape (n_states,)
    covariance_ : ndarray of shape (n_states, n_states)
        Of the latest state, given all frames so far. Both are None before the first.
    next_root_ : ndarray of shape (n_states, n_states)
        A square root of the next state's covariance, from which the filter goes on.
    unseen_ : ndarray or None
        Tracks what the frames have yet to show of a diffuse first state.
    n_frames_ : int
    log_likelihood_ : float
    frame_scores_ : ndarray of shape (n_frames,)
        Those of the latest `update`, as from `score_frames`.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import LinearDynamicalSystem
    >>> wave = np.sin(np.arange(100) / 5)
    >>> stream = LinearDynamicalSystem(2, max_iter=0).fit([wave]).stream()
    >>> stream.update(wave[:9]).shape, stream.update(wave[9]).shape, stream.n_frames_
    ((9, 2), (1, 2), 10)
    """

    unseen_: Array | None = None

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.mean_: Any = None
        self.covariance_: Any = None
        self.next_root_: Any = None
        self.n_frames_, self.log_likelihood_, self.frame_scores_ = 0, 0.0, np.empty(0)

    def update(self, frames: Any) -> Array:
        """Take the next frame or frames. If they are refused, nothing changes.

        Parameters
        ----------
        frames : one frame, or a sequence of shape (n_frames, n_features)

        Returns
        -------
        ndarray of shape (n_frames, n_states)
            The filtered means.
        """
        frames = self._as_chunk(frames)
        if not len(frames):
            self.frame_scores_ = np.empty(0)
            return np.empty((0, self._model.dynamics.n_states))
        chunk = self._take(frames)
        after = (self.mean_, self.next_root_, self.unseen_) if self.n_frames_ else None
        run = self._model.filter(chunk, False, after)
        self.mean_, self.next_root_ = run.means[-1].copy(), run.ends[0]
        self.covariance_ = self._model.filtered_covariances(run, slice(-1, None))[0]
        self.unseen_ = run.unseen
        self.n_frames_ += chunk.n_frames
        self.log_likelihood_ += float(run.scores.sum())
        self.frame_scores_ = run.scores
        return run.means

    def forecast(
        self, n_steps: int = 1, *, return_std: bool = False, inputs: Any = None
    ) -> Any:
        """Predict the outputs after the latest frame, as the estimator's method does.

        Parameters
        ----------
        n_steps : int, default=1
        return_std : bool, default=False
        inputs : array-like of shape (n_steps, n_inputs), default=None

        Returns
        -------
        means : ndarray of shape (n_steps, n_outputs)
        stds : ndarray of the same shape, if `return_std`
        """
        if not self.n_frames_:
            raise ValueError("The stream needs a frame before it can forecast.")
        n_steps = check_output("n_steps", n_steps, self.estimator.n_features_in_)
        given = check_inputs(self._model, inputs, (n_steps,))
        means, stds = self._model.forecast(
            self.mean_[None], self.next_root_[None], given[None]
        )
        return (means[0], stds[0]) if check_flag(return_std, "return_std") else means[0]
