"""Which transitions a chain allows, and its probabilities before training."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse.csgraph import shortest_path

from .._data import Array, check_choice
from ._markov import MarkovChain

_LONGEST_STEP = {"left-right": 1, "bakis": 2}


def allowed_transitions(topology: Any, n_states: int) -> Array:
    """Return the boolean mask (n_states, n_states) that `topology` stands for."""
    if isinstance(topology, str):
        if check_choice(topology, "topology", ["ergodic", *_LONGEST_STEP]) == "ergodic":
            return np.ones((n_states, n_states), bool)
        steps = np.arange(n_states) - np.arange(n_states)[:, None]
        return (steps >= 0) & (steps <= _LONGEST_STEP[topology])
    mask = np.asarray(topology)
    if mask.shape != (n_states, n_states) or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            "topology must be 'ergodic', 'left-right', 'bakis' or a boolean mask of "
            f"shape {(n_states, n_states)}, not {topology!r}."
        )
    return mask.astype(bool)


def is_left_right(mask: Array) -> bool:
    """Tell whether the chain moves on, and never back."""
    moves_on = len(mask) == 1 or bool(np.triu(mask, 1).any())
    return moves_on and not np.tril(mask, -1).any()


def uninformed_chain(mask: Array, must_exit: bool, mean_length: float) -> MarkovChain:
    """Spread the probabilities evenly; a left-right chain is paced to `mean_length`."""
    n_states = len(mask)
    exits = must_exit & (np.arange(n_states) == n_states - 1)
    rows = np.column_stack([mask, exits]).astype(np.float64)
    if not rows.any(axis=1).all():
        state = np.argmin(rows.any(axis=1))
        raise ValueError(f"topology allows no transition from state {state}.")
    startprob = np.ones(n_states)
    if is_left_right(mask):
        startprob[np.triu(mask, 1).any(axis=0)] = 0.0
        n_ways_on = np.maximum(rows.sum(axis=1) - mask.diagonal(), 1)
        stays = max(mean_length / n_states - 1, 1)
        np.fill_diagonal(rows, mask.diagonal() * n_ways_on * stays)
    if (
        must_exit
        and np.isinf(
            shortest_path(mask, indices=np.flatnonzero(startprob))[:, -1]
        ).all()
    ):
        raise ValueError("end='last', but topology has no path to the last state.")
    rows /= rows.sum(axis=1, keepdims=True)
    return MarkovChain(
        startprob / startprob.sum(), rows[:, :-1].copy(), rows[:, -1].copy()
    )
