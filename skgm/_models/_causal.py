"""The running state of one sequence, behind `filter`, `forecast` and `stream`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._chains import check_lag
from .._data import Array, Sequences
from .._emissions import Emission

_TILE = 192


class Forecast(NamedTuple):
    """Each has a row a future frame. `states` is None for a model that has none."""

    means: Array
    variances: Array
    states: Array | None

    @classmethod
    def join(cls, parts: Iterable[Forecast]) -> Forecast:
        means, variances, states = zip(*parts)
        joined = None if states[0] is None else np.concatenate(states)
        return cls(np.concatenate(means), np.concatenate(variances), joined)


class CausalFilter(ABC):
    """What a model's `causal(lag)` returns. Its public attributes are plain data."""

    # Whether a new one without a lag can take a block of whole sequences at once, and
    # then forecast them all. Otherwise it takes one sequence.
    side_by_side = False

    def __init__(self, model: Any, lag: int) -> None:
        self._model, self.lag, self.n_seen = model, lag, 0

    @abstractmethod
    def advance(self, chunk: Sequences) -> tuple[Array, Array]:
        """Take frames, or refuse them and change nothing.

        Return the rows that are now due, and each new frame's predictive score.
        """

    @abstractmethod
    def pending(self) -> Array:
        """Return the rows not yet due, given that the sequence ends here."""

    @abstractmethod
    def forecast(self, future: Sequences, spread: bool) -> Forecast:
        """Predict frames of which only the inputs and the lags are filled in.

        Without `spread`, the variances need not be right.
        """

    def state(self) -> dict[str, Any]:
        return _public(self)

    def restore(self, state: Mapping[str, Any]) -> None:
        """Undo `state`, of this release or an earlier one."""
        vars(self).update(state)


def _public(owner: Any) -> dict[str, Any]:
    return {k: v for k, v in vars(owner).items() if k[0] != "_" and k != "chain"}


class ChainFilter(CausalFilter):
    """For any chain over any emission that scores each frame alone."""

    side_by_side = True

    def __init__(self, model: Any, lag: int) -> None:
        self._model, self.running = model, model.chain.filter(lag)

    @property
    def n_seen(self) -> int:  # type: ignore[override]
        return self.running.n_seen

    def state(self) -> dict[str, Any]:
        return _public(self.running)

    def restore(self, state: Mapping[str, Any]) -> None:
        self.running.restore(state)

    def advance(self, chunk: Sequences) -> tuple[Array, Array]:
        # Scoring comes first, since an emission may refuse a late frame.
        table = _tiled_table(self._model.emission, chunk.frames, self.n_seen)
        found = []
        for window in chunk.pieces(self._model.width):
            found.append(self.running.step(table[:, : window.n_frames], window))
            table = table[:, window.n_frames :]
        rows, scores = zip(*found)
        return np.concatenate(rows), np.concatenate(scores)

    def pending(self) -> Array:
        return self.running.pending()

    def forecast(self, future: Sequences, spread: bool) -> Forecast:
        outlook = self.running.outlook(future)
        means, variances = self._model.emission.forecast(future, outlook, spread)
        return Forecast(means, variances, outlook.states)


def _tiled_table(emission: Emission, frames: Array, n_seen: int) -> Array:
    """Score the frames that follow `n_seen` others.

    Rounding in BLAS and in vector loops depends on an array's size and on the place in
    it. So a frame is always scored at the same place in a padded tile, and as if values
    might be missing. Neither later frames nor chunking can then change its scores.
    """
    offsets, weights, tables = np.array([0, _TILE]), np.ones(1), []
    for start in range(-(n_seen % _TILE), len(frames), _TILE):
        own = frames[max(start, 0) : start + _TILE]
        place = slice(max(-start, 0), max(-start, 0) + len(own))
        tile = own[:1].repeat(_TILE, axis=0)
        tile[place] = own
        tables.append(
            emission.score(Sequences(tile, offsets, weights, True))[0][:, place]
        )
    return np.concatenate(tables, axis=1)


class DelayedFilter(CausalFilter):
    """Gets its lag from a second filter, which runs behind and smooths the rest."""

    def __init__(self, model: Any, lag: int) -> None:
        super().__init__(model, check_lag(lag, model.width))
        self.waiting: Array | None = None
        self._behind = type(self)(model, 0) if lag else self

    @abstractmethod
    def step(self, chunk: Sequences) -> tuple[Array, Array]:
        """Take frames, and return their filtered rows and their scores."""

    @abstractmethod
    def smooth_first(self, chunk: Sequences, ends: bool) -> Array:
        """Return the row of the first of the next frames, given them all.

        `ends` tells whether the sequence ends with them. Nothing changes.
        """

    @property
    @abstractmethod
    def row_shape(self) -> tuple[int, ...]: ...

    def state(self) -> dict[str, Any]:
        return _public(self) | ({"behind": self._behind.state()} if self.lag else {})

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore({k: v for k, v in state.items() if k != "behind"})
        if "behind" in state:
            self._behind.restore(state["behind"])

    def advance(self, chunk: Sequences) -> tuple[Array, Array]:
        rows, scores = self.step(chunk)
        self.n_seen += chunk.n_frames
        if not self.lag:
            return rows, scores
        earlier = [] if self.waiting is None else [self.waiting]
        frames = np.vstack([*earlier, chunk.frames])
        self.waiting = frames[-self.lag :].copy()
        return self._release(self._behind, frames, len(frames) - self.lag), scores

    def pending(self) -> Array:
        if self.waiting is None:
            return np.empty((0, *self.row_shape))
        behind = type(self)(self._model, 0)
        behind.restore(self._behind.state())
        return self._release(behind, self.waiting, len(self.waiting), ends=True)

    def _release(
        self, behind: DelayedFilter, frames: Array, count: int, ends: bool = False
    ) -> Array:
        rows = np.empty((max(count, 0), *self.row_shape))
        for t in range(count):
            window = Sequences.from_frames(frames[t : t + self.lag + 1])
            rows[t] = behind.smooth_first(window, ends)
            behind.advance(window.window(0, 1))
        return rows
