"""What a static network's estimator needs from its model, and builds on it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from ..._data import Array
from ..._training import parallel_map
from ._evidence import Evidence, States

_BLOCK_CELLS = 2_000_000


class Network(Protocol):
    """An immutable model. Its variables are numbered as `states`, then `continuous`.

    Each method returns first the log probability of each row, -inf if it is impossible.
    """

    @property
    def states(self) -> States: ...

    @property
    def continuous(self) -> Sequence[Hashable]: ...

    @property
    def width(self) -> int:
        """Roughly how many numbers a row needs."""

    def log_likelihoods(self, evidence: Evidence) -> Array: ...

    def marginals(self, evidence: Evidence) -> tuple[Array, list[Array]]:
        """Give each variable (n_rows, n_states), or means and variances (n_rows, 2)."""

    def most_probable(self, evidence: Evidence) -> tuple[Array, Evidence]: ...


def map_blocks(
    function: Callable[[Evidence], Any],
    network: Network,
    evidence: Evidence,
    *,
    in_order: bool = False,
) -> list[Any]:
    """Apply a function to blocks of rows; `in_order` keeps to the calling thread."""
    size = min(max(_BLOCK_CELLS // network.width, 1), 5000)
    blocks = (evidence[k : k + size] for k in range(0, len(evidence), size))
    return list(map(function, blocks)) if in_order else parallel_map(function, blocks)


def check_possible(
    network: Network, evidence: Evidence, logs: Array, subject: str = "The evidence"
) -> None:
    """Refuse impossible evidence, naming a part of it in which every item matters."""
    if not np.isneginf(logs).any():
        return
    index = int(np.isneginf(logs).argmax())
    row, causes = evidence[[index]], []
    for variable, (name, states) in enumerate(network.states.items()):
        if (code := row.codes[0, variable]) < 0 and variable not in row.soft:
            continue
        soft = {k: table for k, table in row.soft.items() if k != variable}
        codes = np.where(np.arange(len(network.states)) == variable, -1, row.codes)
        if np.isneginf(
            network.log_likelihoods(replace(row, codes=codes, soft=soft))[0]
        ):
            row = replace(row, codes=codes, soft=soft)
        else:
            hard = code >= 0
            causes.append(f"{name}={states[code]!r}" if hard else f"soft {name!r}")
    place = f" in row {index}" if len(evidence) > 1 else ""
    raise ValueError(
        f"{subject}{place} is impossible: the network gives probability 0 to "
        f"{' with '.join(causes) or 'every joint state'}."
    )


def fill_jointly(
    network: Network,
    evidence: Evidence,
    gaps: Mapping[Hashable, Array],
    posteriors: Mapping[Hashable, Array],
) -> dict[Hashable, Array]:
    """Return the states of each discrete node, with its gaps filled.

    The best state of each gap alone may make an impossible row. The best joint state
    never does, but it maximises over the other unknown nodes where it should sum.
    """
    codes, is_gap = evidence.codes.copy(), np.zeros(evidence.codes.shape, bool)
    for k, name in enumerate(network.states):
        if name in gaps:
            is_gap[:, k] = rows = gaps[name]
            codes[rows, k] = posteriors[name][rows].argmax(axis=1)
    if (rows := np.flatnonzero(is_gap.sum(axis=1) > 1)).size:
        parts = map_blocks(network.most_probable, network, evidence[rows])
        joint = np.concatenate([complete.codes for _, complete in parts])
        joint = np.where(is_gap[rows], joint, codes[rows])
        differs = (joint != codes[rows]).any(axis=1)
        rows, joint = rows[differs], joint[differs]
        if rows.size:
            together, alone = (
                log_likelihoods(network, replace(evidence[rows], codes=own))
                for own in (joint, codes[rows])
            )
            codes[rows[together > alone]] = joint[together > alone]
    return dict(zip(network.states, codes.T))


def log_likelihoods(network: Network, evidence: Evidence) -> Array:
    return np.concatenate(map_blocks(network.log_likelihoods, network, evidence))
