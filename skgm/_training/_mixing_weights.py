"""The weights of a mixture whose components are fixed."""

from __future__ import annotations

import numpy as np

from .._data import Array, Sequences
from ._constraints import Constraints, reestimate
from ._em import Trainable, run_em
from ._statistics import Statistics


class _MixingWeights(Trainable):
    """The weights of a mixture, when each row holds its components' likelihoods."""

    def __init__(self, values: Array) -> None:
        self.values = values

    @property
    def width(self) -> int:
        return len(self.values)

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        totals = block.frames @ self.values
        return {
            "counts": (block.weights / totals)[None] @ block.frames * self.values,
            "log_likelihood": np.log(totals)[None] @ block.weights,
        }

    def update(
        self, statistics: Statistics, constraints: Constraints
    ) -> _MixingWeights:
        return _MixingWeights(reestimate(statistics["counts"][0], self.values))


def fit_mixing_weights(logs: Array, weights: Array, one_row: float = 1.0) -> Array:
    """Return the likeliest weights, with one imagined row spread over them all."""
    size = logs.shape[1]
    rows = np.vstack([np.exp(logs - logs.max(axis=1, keepdims=True)), np.eye(size)])
    weights = np.append(weights, np.full(size, one_row / size))
    data = Sequences(rows, np.arange(len(rows) + 1), weights)
    start = _MixingWeights(np.full(size, 1 / size))
    return run_em(start, data, Constraints(), max_iter=300, tol=1e-8).model.values
