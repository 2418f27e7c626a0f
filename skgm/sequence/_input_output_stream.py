"""An input-output HMM fed frame by frame."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import numpy as np

from .._data import Array, Sequences, check_flag, check_parameter, ragged, with_padding
from .._models._driven_model import DrivenModel


def look_ahead(model: DrivenModel, before: Array | None, inputs: Array) -> list[Array]:
    """Return the outputs' means and deviations, for inputs that follow a log filter."""
    frames = np.full((len(inputs), inputs.shape[1] + len(model.targets)), np.nan)
    frames[:, model.gate.inputs.columns] = inputs
    future = Sequences(frames, np.array([0, len(frames)]), np.ones(1), True)
    means, variances = model.moments(future, np.exp(model.forward(future, before)[0]))
    return [means, np.sqrt(variances)]


class InputOutputStream:
    """State probabilities of one sequence as it arrives, in constant memory.

    `InputOutputHMM.stream` makes one. It can be pickled at any point.

    Parameters
    ----------
    estimator : fitted InputOutputHMM
        It is copied, so refitting it later does not affect the stream.

    Attributes
    ----------
    log_likelihood_ : float
        Of the outputs so far, given the inputs.
    log_filter_ : ndarray of shape (n_states,), or None before the first frame

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import InputOutputHMM
    >>> x = np.arange(10.0)
    >>> stream = InputOutputHMM(1).fit([x], [2 * x]).stream()
    >>> stream.update([[1.0]], [2.0]).tolist()
    [[1.0]]
    >>> stream.forecast([[4.0]]).round(3).tolist()
    [[8.0]]
    """

    def __init__(self, estimator: Any) -> None:
        estimator._model()
        self.estimator = deepcopy(estimator)
        self.log_likelihood_ = 0.0
        self.log_filter_: Array | None = None

    def update(self, X: Any, y: Any = None) -> Array:
        """Take the next frames. If they are refused, nothing changes.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
        y : array-like of shape (n_frames, n_outputs) or (n_frames,), default=None
            Unless X holds the outputs. None means that they are unknown.

        Returns
        -------
        ndarray of shape (n_frames, n_states)
            As from `filter`.
        """
        chunk = self.estimator._pair(ragged([X]), None if y is None else [y])
        chunk = self.estimator._with_inputs(with_padding(chunk))
        filtered, scores = self.estimator._model().forward(chunk, self.log_filter_)
        self.log_filter_ = filtered[-1].copy()
        self.log_likelihood_ += float(scores.sum())
        return np.exp(filtered)

    def forecast(self, inputs: Any, *, return_std: bool = False) -> Any:
        """Predict the outputs of the frames after the latest.

        Parameters
        ----------
        inputs : array-like of shape (n_steps, n_inputs)
        return_std : bool, default=False

        Returns
        -------
        means : ndarray of shape (n_steps, n_outputs), or probabilities of the tokens
        stds : ndarray of the same shape, if `return_std`
        """
        shape = max(len(inputs), 1), len(self.estimator.input_columns_)
        inputs = check_parameter(inputs, "inputs", shape)
        means, stds = look_ahead(self.estimator._model(), self.log_filter_, inputs)
        return (means, stds) if check_flag(return_std, "return_std") else means
