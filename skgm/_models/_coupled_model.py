"""Coupled chains, each of which emits one stream."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._chains._coupled import CoupledChains
from .._data import Array, Sequences
from ._chain_model import ChainModel


def join_labels(labels: Iterable[Array], n_own: int) -> Array:
    """Pack each chain's known state, or -1, as the digits of one number a frame."""
    return np.sum([(own + 1) * (n_own + 1) ** k for k, own in enumerate(labels)], 0)


def chain_labels(joined: Array, chain: int, n_own: int) -> Array:
    """Undo `join_labels` for one chain."""
    return joined // (n_own + 1) ** chain % (n_own + 1) - 1


class CoupledModel(ChainModel):
    """The `states` of its data are those of `join_labels`."""

    chain: CoupledChains

    def _score(self, block: Sequences) -> tuple[Array, Any]:
        table, memo = self.emission.score(block)
        if block.states is not None:
            for index, digits in enumerate(self.chain.digits):
                known = chain_labels(block.states, index, self.chain.starts.shape[1])
                table[(known != digits[:, None]) & (known >= 0)] = -np.inf
        return table, memo

    def report(self, posteriors: Array) -> Array:
        return np.tensordot(posteriors, self.chain.members, (1, 2))

    def report_path(self, path: Array) -> Array:
        return self.chain.digits.T[path]
