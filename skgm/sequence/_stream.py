"""An HMM fed frame by frame, and the steps that it shares with whole sequences."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np

from .._chains import Filter
from .._data import Array, Sequences, check_integer, ragged, with_padding
from .._emissions import Emission
from .._training import threads
from ._forecast import Forecaster

_TILE = 192


def causal_tables(emission: Emission, chunk: Sequences, n_seen: int) -> Iterator[Array]:
    """Yield the tables of one sequence's frames, which follow `n_seen` others.

    Rounding in BLAS and in vector loops depends on an array's size and on the place in
    it. So a frame is always scored at the same place in a padded tile, and as if values
    might be missing. Its scores then depend on nothing but itself.
    """
    offsets, weights, start = np.array([0, _TILE]), np.ones(1), 0
    while start < chunk.n_frames:
        first = (n_seen + start) % _TILE
        frames = chunk.window(start, start + _TILE - first).frames
        place = slice(first, first + len(frames))
        tile = frames[:1].repeat(_TILE, axis=0)
        tile[place] = frames
        yield emission.score(Sequences(tile, offsets, weights, True))[0][:, place]
        start += len(frames)


class BaseStream:
    """Holds a copy of an estimator, and reads frames for it. Pickles omit the model."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = deepcopy(estimator)
        self._model = self._build()

    def _build(self) -> Any:
        return self.estimator._model()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_model"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._model = self._build()

    def _as_chunk(self, frames: Any) -> Any:
        """Make a lone frame a sequence."""
        if hasattr(self.estimator, "alphabet_"):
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

    def _take(self, frames: Any) -> Sequences:
        return with_padding(self.estimator._pack(ragged([frames]), reset=False))


class StateStream(BaseStream):
    """State probabilities of one sequence as it arrives, in constant memory.

    An HMM's `stream` method makes one. It can be pickled at any point.

    Parameters
    ----------
    estimator : fitted HMM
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

    Examples
    --------
    >>> from skgm.sequence import CategoricalHMM
    >>> stream = CategoricalHMM(2).fit(["aaaabbbb"]).stream(lag=2)
    >>> len(stream.update("aab")), len(stream.update("b")), len(stream.flush())
    (1, 1, 2)
    """

    def __init__(self, estimator: Any, lag: int = 0) -> None:
        super().__init__(estimator)
        self.lag = check_integer(lag, "lag", 0)
        self._restart()

    def _restart(self) -> None:
        self._filter = Filter(self._model.chain, self.lag)
        self.log_likelihood_, self.frame_scores_ = 0.0, np.empty(0)

    @property
    def n_frames_(self) -> int:
        return self._filter.n_seen

    def __getstate__(self) -> dict[str, Any]:
        public = {k: v for k, v in vars(self).items() if not k.startswith("_")}
        running = {k: v for k, v in vars(self._filter).items() if k != "chain"}
        return public | {"filter": running}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({k: v for k, v in state.items() if k != "filter"})
        self._filter = Filter(self._model.chain)
        # The filter writes to its arrays, which may come shared or read-only.
        vars(self._filter).update(deepcopy(state["filter"]))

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
            The state probabilities of each frame that now has `lag` frames after it.
        """
        frames = self._as_chunk(frames)
        due, scores = [np.empty((0, self._model.chain.n_states))], [np.empty(0)]
        if len(frames):
            chunk = self._take(frames)
            running = self._filter
            with threads():
                # Scoring comes first, since an emission may refuse a late frame.
                for table in list(
                    causal_tables(self._model.emission, chunk, running.n_seen)
                ):
                    _, posteriors, part = running.advance(table)
                    due.append(posteriors)
                    scores.append(part)
        self.frame_scores_ = np.concatenate(scores)
        terms = np.append(self.log_likelihood_, self.frame_scores_)
        self.log_likelihood_ = float(terms.cumsum()[-1])
        return np.concatenate(due)

    def flush(self) -> Array:
        """End the sequence, and get ready for a new one.

        Returns
        -------
        ndarray of shape (min(lag, n_frames_), n_states)
            The state probabilities still owed, equal to those of `predict_proba`.
        """
        rows = self._filter.pending()
        self._restart()
        return rows

    def forecast(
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
        finish = Forecaster(self._model.emission, 1, n_steps, return_std, return_proba)
        return finish(self._filter.ahead(n_steps))
