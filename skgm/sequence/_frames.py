"""How an estimator's frames are packed, for methods that go on past the given ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._data import Array, Sequences, with_lags


class FrameFormat(NamedTuple):
    """`pack` reads X into frames of `width` columns, and `extend` adds their lags.

    `inputs` are the positions of the columns that are given, and `names` their labels.
    The first `n_hidden` frames are taken as given too.
    """

    pack: Callable[[Any], Sequences]
    width: int
    inputs: Sequence[int] | Array = ()
    names: Sequence[Any] = ()
    lags: tuple[int, ...] = ()
    n_hidden: int = 0
    check: Callable[[Sequences], None] = lambda data: None

    def extend(self, data: Sequences) -> Sequences:
        """Put the lags beside packed frames, and refuse any that are unusable."""
        self.check(data := with_lags(data, self.lags, self.n_hidden))
        return data

    def recent(self, frames: Array) -> Array:
        """Keep the last frames, as far back as the lags reach."""
        return np.array(frames[max(len(frames) - max(self.lags, default=0), 0) :])

    def after(self, past: Array, frames: Array) -> Sequences:
        """Extend new frames of a sequence, given those before them."""
        if not self.lags:
            return self.extend(Sequences.from_frames(frames))
        joined = np.concatenate([self.recent(past), frames])
        whole = self.extend(Sequences.from_frames(joined))
        return whole.window(len(joined) - len(frames), len(joined))

    def following(self, block: Sequences, frames: Array) -> Sequences:
        """Extend the frames (n_sequences, n_steps, width) that follow a block's."""
        joined = block.tails(max(self.lags, default=0)).continued(frames)
        return self.extend(joined).tails(frames.shape[1])

    def blank(self, inputs: Array) -> Array:
        """Return frames that hold the inputs (n_frames, n_inputs), and nothing else."""
        frames = np.full((len(inputs), self.width), np.nan)
        frames[:, list(self.inputs)] = inputs
        return frames
