"""What a chain does in the long run.

Nothing here subtracts a probability from 1, which would lose rare transitions.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components
from scipy.special import logsumexp, softmax

from .._data import Array
from ._trellis import safe_log

# The cost grows with the cube.
_MAX_STATES = 2_000


def mean_stays(rates: Array, exits: Array | float = 0.0) -> Array:
    others = ~np.eye(len(rates), dtype=bool)
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / (rates.sum(axis=1, where=others) + exits)


def stationary_distribution(
    startprob: Array, rates: Array, exits: Array | None = None
) -> Array:
    """Return long-run probabilities from the start, to which an exit leads back."""
    _check_size(len(rates))
    exits = np.zeros(len(rates)) if exits is None else exits
    if not exits.any() and (rates + np.eye(len(rates))).all():
        return np.exp(log_balance(rates))
    # Node 0 stands for the start.
    rows = np.block([[np.zeros(1), startprob], [exits[:, None], rates]])
    nodes = breadth_first_order(csr_array(rows > 0), 0, return_predecessors=False)
    rows = rows[np.ix_(nodes, nodes)]
    n_classes, labels = connected_components(csr_array(rows > 0), connection="strong")
    sources, targets = labels[np.array(np.nonzero(rows))]
    closed = np.setdiff1d(np.arange(n_classes), sources[sources != targets])
    # If entering a closed class led back to the start, its share of such visits would
    # be its chance of being entered.
    trapped, entries = np.isin(labels, closed), np.zeros(len(nodes))
    if n_classes > 1:
        entries = log_balance(np.where(trapped[:, None], nodes == 0, rows))
    logs = np.full(len(rates) + 1, -np.inf)
    for label in closed:
        members = np.flatnonzero(labels == label)
        within = log_balance(rows[np.ix_(members, members)])
        logs[nodes[members]] = within + logsumexp(entries[members])
    return softmax(logs[1:])


def _check_size(n_states: int) -> None:
    if n_states > _MAX_STATES:
        raise ValueError(
            f"The stationary distribution is limited to {_MAX_STATES} states, not "
            f"{n_states}."
        )


def check_irreducible(allowed: Array) -> None:
    """Refuse a chain that cannot get from each state to every other."""
    _check_size(len(allowed))
    reached = allowed | np.eye(len(allowed), dtype=bool)
    if not reached.all() and connected_components(reached, connection="strong")[0] > 1:
        raise ValueError(
            "start='stationary' needs a chain that can get from each state to every "
            "other. In the long run, this one has left some for good."
        )


def log_balance(rows: Array) -> Array:
    """Solve a chain in which every state leads to the first, by state reduction.

    This is the method of Grassmann, Taksar and Heyman (1985), in logs.
    """
    logs = safe_log(rows)
    for k in range(len(rows) - 1, 0, -1):
        logs[:k, k] -= np.logaddexp.reduce(logs[k, :k])
        into = np.flatnonzero(logs[:k, k] > -np.inf)
        logs[into, :k] = np.logaddexp(logs[into, :k], logs[into, k, None] + logs[k, :k])
    balance = np.zeros(len(rows))
    for k in range(1, len(rows)):
        balance[k] = np.logaddexp.reduce(balance[:k] + logs[:k, k])
    return balance - np.logaddexp.reduce(balance)


def balance_gradient(rates: Array, balance: Array, counts: Array) -> Array:
    """Differentiate counts @ log(balance), for each row of counts, by each log rate."""
    moves = rates - np.diag(rates.diagonal())
    moves /= moves.max() or 1.0
    generator = moves - np.diag(moves.sum(axis=1))
    ahead = counts / balance @ np.linalg.pinv(balance - generator).T
    return balance[:, None] * moves * (ahead[:, None, :] - ahead[:, :, None])
