"""Frames that carry their own past, so that any run of them can be scored alone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from ._arrays import Array
from ._checks import check_integer
from ._sequences import Sequences
from ._stored import StoredFrames

_LONGEST_LAG = 100_000


def check_lags(lags: Any) -> tuple[int, ...]:
    """Return 1 to `lags` for an integer, and otherwise the lags in the order given."""
    if isinstance(lags, Integral):
        lags = range(1, min(check_integer(lags, "lags", 0), _LONGEST_LAG + 1) + 1)
    elif isinstance(lags, str) or not np.iterable(lags):
        raise TypeError(f"lags must be an integer or a list of them, not {lags!r}.")
    chosen = tuple(check_integer(lag, "Each of lags") for lag in lags)
    if max(chosen, default=0) > _LONGEST_LAG:
        raise ValueError(f"lags must be at most {_LONGEST_LAG}.")
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"lags must be distinct, not {list(chosen)}.")
    return chosen


@dataclass(frozen=True, eq=False)
class LaggedFrames(StoredFrames):
    """Rows `start` to `stop` of [frame, frame at each lag], built when they are read.

    What precedes a sequence is NaN, and so are its first `n_hidden` frames themselves.
    """

    plain: Array
    offsets: Array
    lags: tuple[int, ...]
    n_hidden: int
    start: int
    stop: int

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return self.stop - self.start, self.plain.shape[1] * (1 + len(self.lags))

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice) or index.step is not None:
            return np.asarray(self)[index]
        rows = range(self.start, self.stop)[index]
        return replace(self, start=rows.start, stop=rows.start + len(rows))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        start, stop = self.start, self.stop
        first, last = np.searchsorted(self.offsets, [start, stop - 1], "right")
        bounds = self.offsets[first - 1 : last + 1]
        lengths = np.diff(np.clip(bounds, start, stop))
        times = np.arange(start, stop) - np.repeat(bounds[:-1], lengths)
        lags, earliest = (0, *self.lags), max(start - max(self.lags), 0)
        # Taking whole rows is several times faster than copying a lag at a time.
        sources = np.stack([np.arange(start, stop) - lag for lag in lags], axis=1)
        nearby = np.asarray(self.plain[earliest:stop])
        rows = nearby.take(sources - earliest, axis=0, mode="clip")
        for place, lag in enumerate(lags):
            rows[np.flatnonzero(times < (lag or self.n_hidden)), place] = np.nan
        return np.asarray(rows.reshape(self.shape), dtype)

    def rebuilt(self, change: Callable[[Array], Array], offsets: Array) -> Any:
        plain = change(np.asarray(self.plain))
        return replace(self, plain=plain, offsets=offsets, stop=len(plain))

    def select(self, chosen: Array) -> LaggedFrames:
        offsets = self.offsets[
            (self.start <= self.offsets) & (self.offsets <= self.stop)
        ]
        plain = self.plain
        if len(self) < len(plain):
            plain = plain[self.start : self.stop]
        kept = Sequences(plain, offsets - self.start, np.ones(len(chosen))).take(chosen)
        return replace(
            self, plain=kept.values, offsets=kept.offsets, start=0, stop=kept.n_frames
        )


def with_lags(data: Sequences, lags: tuple[int, ...], n_hidden: int = 0) -> Sequences:
    """Put the frames at each lag beside every frame."""
    if not lags:
        return data
    values: Any = LaggedFrames(
        data.values, data.offsets, lags, n_hidden, 0, data.n_frames
    )
    return replace(data, values=values, has_missing=True)
