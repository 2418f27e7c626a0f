"""Scores and statistics of only the tied states that some frames can be in."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._data import Array, Sequences
from .._emissions import Mixture
from .._training import Statistics


class SomeStates:
    """Chosen states of a mixture, which score and count runs of one block's frames."""

    def __init__(self, emission: Mixture, states: Array | None, block: Sequences):
        self.whole, self.block, self.emission = emission, block, emission
        self.gaussians: Any = slice(None)
        if states is not None:
            n_mix = emission.weights.shape[1]
            self.gaussians = (states[:, None] * n_mix + np.arange(n_mix)).ravel()
            components = emission.components.take(self.gaussians)
            self.emission = Mixture(emission.weights[states], components)
        self._scored: tuple[Any, ...] = (None,)

    def scores(self, a: int, b: int) -> Array:
        """Return the scores of the frames a to b, of shape (n_states, n_frames)."""
        if self._scored[0] != (a, b):
            whole = b - a == self.block.n_frames
            window = self.block if whole else self.block.window(a, b)
            self._scored = (a, b), window, *self.emission.score(window)
        return self._scored[2]

    def add_statistics(
        self, totals: Statistics, a: int, b: int, posteriors: Array, prefix: str = ""
    ) -> None:
        """Add those of the frames a to b to the totals of the whole mixture."""
        self.scores(a, b)
        _, window, _, memo = self._scored
        self._scored = (None,)  # The memo is overwritten.
        found = self.emission.statistics(window, posteriors, memo, True)
        shared = self.emission.components.covariance.moments == "pooled"
        for name, value in found.items():
            pooled = shared and name == "second"
            if prefix + name not in totals:
                size = 1 if pooled else self.whole.weights.size
                totals[prefix + name] = np.zeros((1, size, *value.shape[2:]))
            rows = slice(None) if pooled else self.gaussians
            totals[prefix + name][0, rows] += value[0]


def utterances_of(block: Sequences) -> Iterator[Sequences]:
    return block.blocks(1, 1)


def state_table(emission: Mixture, block: Sequences) -> Array:
    """Return scores of shape (n_states, n_frames), a window at a time."""
    windows = block.windows(emission.width)
    return np.concatenate([emission.score(window)[0] for window in windows], axis=1)
