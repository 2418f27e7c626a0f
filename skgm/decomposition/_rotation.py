"""Rotations of factors towards loadings that are either large or near zero."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data import Array, check_choice
from ._solvers import signs_of


def check_rotation(rotation: Any) -> None:
    if rotation is not None:
        choices = ("varimax", "quartimax", "promax")
        check_choice(rotation, "rotation, unless it is None,", choices)


def rotation_matrix(loadings: Array, method: str | None) -> Array:
    """Return T such that T @ loadings is rotated, and the factors keep variance 1."""
    result = np.eye(len(loadings))
    lengths = np.linalg.norm(loadings, axis=1)
    used = lengths > 1e-7 * lengths.max(initial=0)
    if method is None or used.sum() < 2:
        return result
    loadings = loadings[used] / lengths.max()
    turn = _orthomax(loadings, 0.0 if method == "quartimax" else 1.0)
    if method == "promax":
        simple = turn @ loadings
        target = simple * (abs(simple) / abs(simple).max(axis=1, keepdims=True)) ** 3
        turn = np.linalg.lstsq(loadings.T, target.T)[0].T
        turn *= np.linalg.norm(np.linalg.inv(turn), axis=0)[:, None]
    rotated = turn @ loadings
    order = np.argsort(-np.vecdot(rotated, rotated))
    result[np.ix_(used, used)] = (turn * signs_of(rotated)[:, None])[order]
    return result


def _orthomax(loadings: Array, gamma: float) -> Array:
    """Turn each pair of factors by its best angle, until none moves."""
    rank, size = loadings.shape
    both = np.hstack([loadings, np.eye(rank)])
    for _ in range(500):
        largest = 0.0
        for i, j in zip(*np.triu_indices(rank, 1)):
            pair = both[i] + 1j * both[j]
            squares = pair[:size] ** 2
            criterion = squares @ squares - gamma * squares.sum() ** 2 / size
            if abs(criterion) > 1e-12 * np.vdot(squares, squares).real:
                angle = np.angle(criterion) / 4
                pair *= np.exp(-1j * angle)
                both[i], both[j] = pair.real, pair.imag
                largest = max(largest, abs(angle))
        if largest < 1e-7:
            break
    return both[:, size:]
