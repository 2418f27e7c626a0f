"""A sequence model fed frame by frame."""

from __future__ import annotations

from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np

from .._base import Engine
from .._data import Array, check_integer, ragged, with_padding
from .._training import threads
from ._forecast import check_request, read_inputs, requested
from ._frames import FrameFormat

# What a stream stores of its own. The rest of an older one is its filter's.
_OWN = (
    "estimator",
    "lag",
    "log_likelihood_",
    "frame_scores_",
    "recent_frames_",
    "nodes_",
)


class StateStream:
    """State probabilities of one sequence as it arrives, in constant memory.

    A sequence model's `stream` method makes one. It can be pickled at any point.
    A `LinearDynamicalSystem`'s gives the state's means in place of probabilities, and
    has the latest state's `mean_` and `covariance_`.

    Parameters
    ----------
    estimator : fitted sequence model
        It is copied, so refitting it later does not affect the stream.
    lag : int, default=0
        How many later frames each frame waits for.

    Attributes
    ----------
    n_frames_ : int
        Frames taken since the sequence began.
    log_likelihood_ : float
        The sum of their one-step predictive log likelihoods.
    frame_scores_ : ndarray of shape (n_frames,)
        Those of the latest `update`, as from `score_frames`. They do not lag.
    recent_frames_ : ndarray of shape (n_frames, n_features)
        The latest frames, as far back as the model looks.

    See Also
    --------
    HMM.filter : The same probabilities, for whole sequences.

    Notes
    -----
    Memory, and the time for each frame, grow with `lag`, whose product with the number
    of transitions may be 100 million.

    With end="last", filters and forecasts assume that the sequence gets as far as the
    frame in question, and only `flush` ends it. A frame's score includes the chance of
    not having exited. The sum lacks only the final exit. A forecast past a forced exit
    is refused. Frames past one get `-inf` and rows of zeros.

    Examples
    --------
    >>> from skgm.sequence import CategoricalHMM
    >>> stream = CategoricalHMM(2).fit(["aaaabbbb"]).stream(lag=2)
    >>> len(stream.update("aab")), len(stream.update("b")), len(stream.flush())
    (1, 1, 2)
    """

    lag = 0
    # A MixedMemoryHMM's stream that version 0.1 stored goes on with joint states.
    gives_joint_states = False
    recent_frames_, frame_scores_ = np.empty((0, 0)), np.empty(0)

    def __init__(self, estimator: Any, lag: int = 0) -> None:
        self.estimator = deepcopy(estimator)
        self._model = self._build()
        self.lag = check_integer(lag, "lag", 0)
        self._restart()

    def _build(self) -> Any:
        return Engine(self.estimator).model()

    def _restart(self) -> None:
        self._filter = self._model.causal(self.lag)
        self.log_likelihood_, self.frame_scores_ = 0.0, np.empty(0)
        self.recent_frames_ = np.empty((0, self._format.width))

    @cached_property
    def _format(self) -> FrameFormat:
        return Engine(self.estimator).frame_format()

    @property
    def n_frames_(self) -> int:
        return self._filter.n_seen

    def __getattr__(self, name: str) -> Any:
        """Give the filter's own fitted attributes."""
        if name.endswith("_") and not name.startswith("_"):
            return getattr(self._filter, name)
        raise AttributeError(f"{type(self).__name__!r} has no attribute {name!r}")

    def __getstate__(self) -> dict[str, Any]:
        public = {k: v for k, v in vars(self).items() if not k.startswith("_")}
        return public | {"running": self._filter.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        rest = dict(state)
        if (running := rest.pop("running", None)) is None:
            running = rest.pop(
                "filter", {k: v for k, v in rest.items() if k not in _OWN}
            )
            running = {"n_seen": rest.get("n_frames_", 0)} | running
            running.pop("n_frames_", None)
            rest = {k: v for k, v in rest.items() if k in _OWN}
            rest["gives_joint_states"] = hasattr(rest["estimator"], "coupling_")
        vars(self).update(rest)
        self._model = self._build()
        self._filter = self._model.causal(self.lag)
        # The filter writes to its arrays, which may come shared or read-only.
        self._filter.restore(deepcopy(running))

    def _as_chunk(self, frames: Any) -> Any:
        """Make a lone frame a sequence."""
        if hasattr(self.estimator, "alphabet_") and self.estimator.n_features_in_ == 1:
            tokens = self.estimator.alphabet_
            if isinstance(frames, str):
                lone = any(isinstance(t, str) and len(t) > 1 for t in tokens)
            elif isinstance(frames, tuple):
                lone = any(isinstance(t, tuple) for t in tokens)
            else:
                lone = not hasattr(frames, "__len__")
            return ragged([frames]) if lone else frames
        n_dimensions = np.ndim(frames)
        if n_dimensions == 1 and len(frames) and self.estimator.n_features_in_ > 1:
            if hasattr(frames, "to_frame"):
                return frames.to_frame().T
            n_dimensions = 0
        if n_dimensions:
            return frames
        # As objects, numbers beside a token do not turn into text.
        return np.asanyarray(frames, None if hasattr(frames, "dtype") else object)[None]

    def _report(self, rows: Array) -> Array:
        return rows if self.gives_joint_states else self._model.report(rows)

    def update(self, frames: Any) -> Array:
        """Take the next frame or frames. If they are refused, nothing changes.

        Parameters
        ----------
        frames : one frame, or a sequence of shape (n_frames, n_features)
            A string is one token if the alphabet holds words, and otherwise a run of
            characters.

        Returns
        -------
        ndarray of shape (n_due, n_states)
            The state probabilities of each frame that now has `lag` frames after it,
            shaped as those of `filter`.
        """
        frames = self._as_chunk(frames)
        if len(frames):
            return self._advance(ragged([frames]))
        self.frame_scores_ = np.empty(0)
        return self._report(self._model.causal().pending())

    @threads()
    def _advance(self, X: Any) -> Array:
        new, past = with_padding(self._format.pack(X)).frames, self.recent_frames_
        rows, self.frame_scores_ = self._filter.advance(self._format.after(past, new))
        if self._format.lags:
            self.recent_frames_ = self._format.recent(np.concatenate([past, new]))
        terms = np.append(self.log_likelihood_, self.frame_scores_)
        self.log_likelihood_ = float(terms.cumsum()[-1])
        return self._report(rows)

    def flush(self) -> Array:
        """End the sequence, and get ready for a new one.

        Returns
        -------
        ndarray of shape (min(lag, n_frames_), n_states)
            The state probabilities still owed, equal to those of `predict_proba`.
        """
        rows = self._filter.pending()
        self._restart()
        return self._report(rows)

    def forecast(
        self,
        n_steps: int = 1,
        *,
        return_std: bool = False,
        return_proba: bool = False,
        inputs: Any = None,
    ) -> Any:
        """Predict the frames after the latest, as the estimator's `forecast` does.

        Parameters
        ----------
        n_steps : int, default=1
        return_std, return_proba : bool, default=False
        inputs : array-like of shape (n_steps, n_inputs), default=None

        Returns
        -------
        means : ndarray of shape (n_steps, n_outputs)
        stds : ndarray of shape (n_steps, n_outputs), if `return_std`
        probabilities : ndarray of shape (n_steps, n_states), if `return_proba`
        """
        request = check_request(self._model, 1, n_steps, return_std, return_proba)
        given = None if inputs is None else [inputs]
        (blank,) = read_inputs(self._format, given, 1, n_steps)
        future = self._format.after(self.recent_frames_, blank)
        found = self._filter.forecast(future, request[0])
        results = requested(self._report, found, *request)
        return tuple(results) if any(request) else results[0]
