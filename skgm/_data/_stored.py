"""Stand-ins for the packed frames, when those are not in this process's memory."""

from __future__ import annotations

import mmap
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np

from ._arrays import Array
from ._parts import LocalParts, Parts


class StoredFrames(ABC):
    """Indexes like an array of shape (n_frames, n_features)."""

    shape: tuple[int, int]

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self[:], dtype, copy=copy or None)

    @abstractmethod
    def __getitem__(self, index: Any) -> Array: ...

    @abstractmethod
    def select(self, chosen: Array) -> StoredFrames:
        """Keep the sequences that a mask chooses, and read none of them."""

    def rebuilt(self, change: Callable[[Array], Array], offsets: Array) -> Any:
        """Return the values of the sequences that `change` makes of these frames."""
        return change(np.asarray(self))

    def parts(self, data: Any) -> Parts:
        """Return the partitions of the `Sequences` whose values these are."""
        return LocalParts(data)

    def deal(self, rows: Array) -> Parts:
        """Give each partition its share of an array with one row a sequence."""
        return LocalParts(rows)


def is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


class MappedFrames(StoredFrames):
    """Memory-mapped sequences, of which only the rows asked for are read."""

    def __init__(self, sequences: list[Array], n_features: int) -> None:
        self.sequences = sequences
        self.offsets = np.cumsum([0, *map(len, sequences)])
        self.shape = int(self.offsets[-1]), n_features

    def select(self, chosen: Array) -> MappedFrames:
        return MappedFrames(list(compress(self.sequences, chosen)), self.shape[1])

    def __getitem__(self, index: Any) -> Array:
        if isinstance(index, slice) and index.step is None:
            return self._run(*index.indices(len(self))[:2])
        if isinstance(index, np.ndarray) and index.dtype.kind == "i":
            owners = np.searchsorted(self.offsets, index, "right") - 1
            times = index - self.offsets[owners]
            return np.array([self.sequences[k][t] for k, t in zip(owners, times)])
        return self[:][index]

    def _run(self, start: int, stop: int) -> Array:
        if start >= stop:
            return np.empty((0, self.shape[1]))
        first, last = np.searchsorted(self.offsets, [start, stop - 1], "right") - 1
        pieces = self.sequences[first : last + 1]
        pieces[-1] = pieces[-1][: stop - self.offsets[last]]
        pieces[0] = pieces[0][start - self.offsets[first] :]
        return pieces[0] if first == last else np.concatenate(pieces)
