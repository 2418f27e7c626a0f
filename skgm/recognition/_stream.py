"""Decoding an utterance as it arrives."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import numpy as np

from .._base import Engine
from .._data import Array, Sequences, is_table, with_padding
from .._jit.beam import forget
from .._training import threads
from ._scoring import state_table
from ._search_settings import prepare_search


class WordStream:
    """The words of one utterance, decoded as its frames arrive.

    `Recognizer.stream` makes one. It keeps the utterance's frames, and can be pickled
    at any point.

    Parameters
    ----------
    estimator : Recognizer
        It is copied, so changing it later does not affect the stream.

    Attributes
    ----------
    n_frames_ : int
        Frames taken since the utterance began.

    See Also
    --------
    Recognizer.predict : Decodes whole utterances.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.recognition import Recognizer
    >>> up, down = np.repeat([[0.0, 4], [12, 8]], 6, axis=1)
    >>> stream = Recognizer(2, silence=False).fit([up, down], ["up", "down"]).stream()
    >>> stream.update(up), stream.update(down), stream.flush()
    ([], ['up'], ['up', 'down'])
    """

    def __init__(self, estimator: Any) -> None:
        self.__setstate__({"estimator": deepcopy(estimator), "chunks": []})

    def __getstate__(self) -> dict[str, Any]:
        return {"estimator": self.estimator, "chunks": self._chunks}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.estimator = state["estimator"]
        self._emission = Engine(self.estimator).model().emission
        self._search = prepare_search(self.estimator)
        self._restart()
        for frames in state["chunks"]:
            self._take(np.array(frames))

    def _restart(self) -> None:
        self._chunks: list[Array] = []
        self._tokens, self._joints = self._search.begin()
        self._beam = self._search.beam

    @property
    def n_frames_(self) -> int:
        return int(self._joints["frame"][-1])

    def _table(self, frames: Array) -> Array:
        bounds, missing = np.array([0, len(frames)]), bool(np.isnan(frames).any())
        with threads():
            block = Sequences(frames, bounds, np.ones(1), missing)
            return state_table(self._emission, block)

    def _take(self, frames: Array) -> None:
        rows = np.array(self._table(frames).T, order="C")
        self._tokens, joints, _, _, self._beam = self._search.advance(
            rows, self._tokens, self._joints, self._beam, self._search.beam
        )
        self._joints = forget(self._tokens, joints)
        self._chunks.append(frames)

    def update(self, frames: Any) -> list[Any]:
        """Take the next frame or frames. If they are refused, nothing changes.

        Parameters
        ----------
        frames : array-like of shape (n_frames, n_features) or (n_features,)

        Returns
        -------
        list of words
            Those that the best path has finished so far. Later frames may revise them.
        """
        if not is_table(frames) and np.ndim(frames) < 2:
            frames = np.reshape(frames, (1, -1) if self._is_frame(frames) else (-1, 1))
        if len(frames):
            data = with_padding(Engine(self.estimator).pack([frames]))
            self._take(data.frames.copy())
        if not len(self._tokens):
            return []
        best = self._tokens["origin"][self._tokens["score"].argmax()]
        return self._search.words_to(self._joints, int(best))

    def _is_frame(self, values: Any) -> bool:
        return self.estimator.n_features_in_ > 1 and np.size(values) > 0

    def flush(self) -> list[Any]:
        """End the utterance, and get ready for a new one.

        Returns
        -------
        list of words
            As from `Recognizer.predict`.
        """
        totals = self._joints["score"] + self._search.finals(self._joints)
        if totals.max() > -np.inf or not self._chunks:
            words = self._search.words_to(self._joints, int(totals.argmax()))
        else:
            words = self._search.best(self._table(np.concatenate(self._chunks)))[1]
        self._restart()
        return words
