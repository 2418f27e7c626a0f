"""Rotations of factors towards loadings that are either large or near zero."""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize

from .._data import Array
from ._solvers import signs_of

ROTATIONS = ("varimax", "quartimax", "promax", "oblimin")


def rotation_matrix(loadings: Array, method: str | None, kaiser: bool) -> Array:
    """Return T such that T @ loadings is rotated, and the factors keep variance 1."""
    result = np.eye(len(loadings))
    lengths = np.linalg.norm(loadings, axis=1)
    used = lengths > 1e-7 * lengths.max(initial=0)
    if method is None or used.sum() < 2:
        return result
    loadings = weighted = loadings[used] / lengths.max()
    if kaiser:
        norms = np.linalg.norm(loadings, axis=0)
        weighted = loadings[:, norms > 1e-7] / norms[norms > 1e-7]
    turn = _orthomax(weighted, 0.0 if method == "quartimax" else 1.0)
    if method == "promax":
        simple = turn @ loadings
        target = simple * (abs(simple) / abs(simple).max(axis=1, keepdims=True)) ** 3
        turn = np.linalg.lstsq(loadings.T, target.T)[0].T
        turn *= np.linalg.norm(np.linalg.inv(turn), axis=0)[:, None]
    elif method == "oblimin":
        turn = _quartimin(turn @ weighted) @ turn
    rotated = turn @ loadings
    order = np.argsort(-np.vecdot(rotated, rotated))
    result[np.ix_(used, used)] = (turn * signs_of(rotated)[:, None])[order]
    return result


def _quartimin(loadings: Array) -> Array:
    """Minimise the products of each feature's squared loadings on distinct factors.

    The factors are the directions of the columns of a free matrix.
    """
    rank = len(loadings)

    def loss(flat: Array) -> tuple[float, Array]:
        lengths = np.linalg.norm(flat.reshape(rank, rank), axis=0)
        axes = flat.reshape(rank, rank) / lengths
        turn = np.linalg.inv(axes)
        rotated = turn @ loadings
        slopes = rotated * ((rotated**2).sum(axis=0) - rotated**2)
        gradient = -turn.T @ slopes @ rotated.T
        gradient -= axes * (axes * gradient).sum(axis=0)
        return np.vdot(slopes, rotated) / 4, (gradient / lengths).ravel()

    options = {"ftol": 0, "gtol": 1e-10}
    start = np.eye(rank).ravel()
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    axes = found.x.reshape(rank, rank)
    return np.linalg.inv(axes / np.linalg.norm(axes, axis=0))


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
