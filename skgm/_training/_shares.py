"""The weights of a mixture whose components are fixed."""

from __future__ import annotations

import numpy as np

from .._data import Array, Sequences
from ._constraints import Constraints, reestimate
from ._em import Trainable, run_em
from ._statistics import Statistics


class _Shares(Trainable):
    """The weights of a mixture, when each row holds its components' likelihoods."""

    def __init__(self, shares: Array) -> None:
        self.shares = shares

    @property
    def width(self) -> int:
        return len(self.shares)

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        totals = block.frames @ self.shares
        return {
            "counts": (block.weights / totals)[None] @ block.frames * self.shares,
            "log_likelihood": np.log(totals)[None] @ block.weights,
        }

    def update(self, statistics: Statistics, constraints: Constraints) -> _Shares:
        return _Shares(reestimate(statistics["counts"][0], self.shares))


def fit_shares(logs: Array, weights: Array, one_row: float = 1.0) -> Array:
    """Return the likeliest weights, with one imagined row spread over them all."""
    size = logs.shape[1]
    rows = np.vstack([np.exp(logs - logs.max(axis=1, keepdims=True)), np.eye(size)])
    weights = np.append(weights, np.full(size, one_row / size))
    data = Sequences(rows, np.arange(len(rows) + 1), weights)
    start = _Shares(np.full(size, 1 / size))
    return run_em(start, data, Constraints(), max_iter=300, tol=1e-8).model.shares
