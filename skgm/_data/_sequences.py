"""The packed form in which the engine sees all data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ._arrays import Array, ragged
from ._parts import LocalParts, Parts
from ._stored import StoredFrames

# Larger blocks leave the cache; smaller ones make threads queue for the GIL.
_BLOCK_CELLS = 500_000


def _block_frames(width: int) -> int:
    return min(max(_BLOCK_CELLS // width, 250), 12_000)


@dataclass(frozen=True, eq=False)
class Sequences:
    """Sequences laid end to end. A table is sequences of one frame.

    Attributes
    ----------
    values : ndarray of shape (n_frames, n_features)
        May be the caller's memory, so it is never written to. For memory maps and
        Dask bags it is a `StoredFrames`, to be read through `parts` and `blocks`.
    offsets : ndarray of shape (n_sequences + 1,)
    weights : ndarray of shape (n_sequences,)
    has_missing : bool
        False promises that there is no NaN.
    whole : Sequences or None
        The data set that `take` drew these from.
    states : ndarray of shape (n_frames,) or None
        The known state of each frame.
    padding : ndarray of shape (n_sequences,) or None
        How many wholly missing frames packing dropped from the end of each sequence.
        Blocks do not carry it.
    """

    values: Array
    offsets: Array
    weights: Array
    has_missing: bool = False
    whole: Sequences | None = None
    states: Array | None = None
    padding: Array | None = None

    @classmethod
    def from_rows(cls, rows: Array, has_missing: bool = False) -> Sequences:
        """Treat each row as a sequence of one frame and weight 1."""
        weights = np.broadcast_to(1.0, len(rows))
        return cls(rows, np.arange(len(rows) + 1), weights, has_missing)

    @classmethod
    def from_frames(cls, frames: Array) -> Sequences:
        """Make one sequence of weight 1, in which values may be missing."""
        return cls(frames, np.array([0, len(frames)]), np.ones(1), True)

    def __len__(self) -> int:
        return len(self.weights)

    def __sizeof__(self) -> int:
        """Tell Dask what it would cost to move these."""
        return 8 * self.n_frames * self.n_features

    @property
    def parts(self) -> Parts:
        """The partitions, each a `Sequences` in the process that holds it."""
        if isinstance(self.values, StoredFrames):
            return self._stored_parts
        return LocalParts(self)

    @cached_property
    def _stored_parts(self) -> Parts:
        assert isinstance(self.values, StoredFrames)
        return self.values.parts(self)

    def deal(self, rows: Array) -> Parts:
        """Give each of `parts` its share of an array with one row a sequence."""
        if isinstance(self.values, StoredFrames):
            return self.values.deal(rows)
        return LocalParts(rows)

    @cached_property
    def frames(self) -> Array:
        """The values in the one type and layout that kernels are compiled for."""
        frames = np.asarray(self.values, np.float64, order="C")
        return frames if frames.flags.behaved else frames.copy()

    @property
    def n_frames(self) -> int:
        return int(self.offsets[-1])

    @property
    def n_features(self) -> int:
        return self.values.shape[1]

    @property
    def lengths(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def times(self) -> Array:
        """Each frame's position in its sequence."""
        return np.arange(self.n_frames) - np.repeat(self.offsets[:-1], self.lengths)

    @property
    def room(self) -> Array:
        """The number of frames from each one to the end of its sequence."""
        return np.repeat(self.lengths, self.lengths) - self.times

    @property
    def frame_weights(self) -> Array:
        return np.repeat(self.weights, self.lengths)

    @property
    def total_weight(self) -> float:
        """The weighted number of frames."""
        if self.n_frames == len(self):
            return float(self.weights.sum())
        return float(self.weights @ self.lengths)

    def weigh(self, rows: Array, pooled: bool) -> Array:
        """Weight an array with a row a sequence, and sum the rows if `pooled`."""
        weighted = (rows.T * self.weights).T
        return weighted.sum(axis=0, keepdims=True) if pooled else weighted

    def segments(self, pooled: bool) -> Array:
        """Return the bounds of the runs of frames that get statistics of their own."""
        return np.array([0, self.n_frames]) if pooled else self.offsets

    def blocks(
        self, width: int, max_sequences: int | None = None
    ) -> Iterator[Sequences]:
        """Yield runs of whole sequences, sized for `width` numbers a frame."""
        return self._runs(_block_frames(width), max_sequences)

    def shards(self, width: int) -> Iterator[Sequences]:
        """Yield one to four blocks at a time, so that threads meet less often."""
        size = _block_frames(width)
        return self._runs(size * min(max(self.n_frames // (12 * size), 1), 4), None)

    @property
    def _as_block(self) -> Sequences:
        if (
            self.padding is None
            and self.weights.flags.behaved
            and self.weights.strides == (8,)
        ):
            return self
        return replace(self, weights=self.weights.copy(), padding=None)

    def _runs(self, size: int, max_sequences: int | None) -> Iterator[Sequences]:
        first, is_local = 0, type(self.values) is np.ndarray
        if is_local and 0 < self.n_frames <= size and not max_sequences:
            yield self._as_block
            return
        while first < len(self):
            start = self.offsets[first]
            stop = int(np.searchsorted(self.offsets, start + size, "right")) - 1
            stop = min(max(stop, first + 1), first + (max_sequences or len(self)))
            yield self._part(
                slice(start, self.offsets[stop]),
                offsets=self.offsets[first : stop + 1] - start,
                weights=self.weights[first:stop].copy(),
            )
            first = stop

    def windows(self, width: int) -> Iterator[Sequences]:
        """Yield blocks, with each sequence longer than a block cut into pieces."""
        size = _block_frames(width)
        for block in self.blocks(width):
            if block.n_frames <= size:
                yield block
                continue
            for start in range(0, block.n_frames, size):
                yield block.window(start, start + size)

    def pieces(self, width: int) -> list[Sequences]:
        """Return a block whole or, if it is one long sequence, its windows."""
        whole = len(self) > 1 or self.n_frames <= _block_frames(width)
        return [self] if whole else list(self.windows(width))

    def continued(self, frames: Array) -> Sequences:
        """Append frames (n_sequences, n_steps, n_features) to the sequences."""
        offsets = self.offsets + frames.shape[1] * np.arange(len(self) + 1)
        values = np.empty((offsets[-1], self.n_features))
        joined = Sequences(values, offsets, self.weights, True)
        new = joined.room <= frames.shape[1]
        values[~new], values[new] = self.frames, frames.reshape(-1, self.n_features)
        return joined

    def tails(self, n_frames: int) -> Sequences:
        """Return the last frames of each sequence."""
        offsets = np.append(0, np.minimum(self.lengths, n_frames).cumsum())
        values = self.frames.compress(self.room <= n_frames, axis=0)
        return Sequences(values, offsets, self.weights, self.has_missing)

    def window(self, start: int, stop: int) -> Sequences:
        """Return a run of the frames of a single sequence."""
        length = min(stop, self.n_frames) - start
        return self._part(slice(start, stop), offsets=np.array([0, length]))

    def _part(self, frames: slice, **fields: Any) -> Sequences:
        states = None if self.states is None else self.states[frames]
        return replace(
            self, values=self.values[frames], states=states, padding=None, **fields
        )

    def take(self, chosen: Array) -> Sequences:
        """Return the sequences that a boolean mask chooses."""
        if chosen.all():
            return self
        lengths, states = self.lengths, self.states
        values: Any
        if isinstance(self.values, StoredFrames):
            values = self.values.select(chosen)
        else:
            values = self.values.compress(np.repeat(chosen, lengths), axis=0)
        return replace(
            self,
            values=values,
            states=None if states is None else states[np.repeat(chosen, lengths)],
            offsets=np.append(0, np.cumsum(lengths[chosen])),
            weights=self.weights[chosen],
            padding=None if self.padding is None else self.padding[chosen],
            whole=self if self.whole is None else self.whole,
        )

    def split(self, per_frame: Array) -> Array:
        """Cut an array with one row a frame into one array a sequence."""
        return ragged([per_frame[a:b] for a, b in pairwise(self.offsets.tolist())])
