"""Several paths through one sequence: the best ones, or draws from the posterior.

Both keep one checkpoint a piece on the way forward, and redo each piece on the way
back. `read(start, stop)` gives the table of a run of frames.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from math import isqrt
from typing import Any

import numpy as np

from .._data import Array
from .._jit import causal
from ._filter import Filter

_PIECE_CELLS = 500_000
_MAX_PIECE_CELLS = 100_000_000


def _pieces(start: int, stop: int, width: int) -> list[tuple[int, int]]:
    """Cut up a run, so that its checkpoints never outweigh a piece."""
    size = max(_PIECE_CELLS // width, isqrt(stop))
    return list(pairwise([*range(start, stop, size), stop]))


def best_paths(
    chain: Any,
    read: Callable[[int, int], Array],
    n_frames: int,
    width: int,
    n_paths: int,
) -> tuple[Array, Array]:
    """Return the log probabilities and states of up to `n_paths` paths, best first."""
    n_levels, edges = chain.n_states * n_paths, chain.graph.edges
    if n_levels * isqrt(n_frames) > _MAX_PIECE_CELLS:
        raise ValueError(
            f"n_paths={n_paths} times {chain.n_states} states times the square root of "
            f"{n_frames} frames is over the limit of {_MAX_PIECE_CELLS}."
        )
    levels = np.full((chain.n_states, n_paths), -np.inf)
    levels[:, 0] = chain.log_start + read(0, 1)[:, 0]
    pieces, checkpoints = _pieces(1, n_frames, width + n_levels), []
    for piece in pieces:
        checkpoints.append(levels)
        levels, origins = causal.extend_best(read(*piece), levels, edges)
    ended = (levels + chain.log_end[:, None]).ravel()
    ranked = ended if ended.max() > -np.inf else levels.ravel()
    places = np.argsort(-ranked, kind="stable")[:n_paths]
    places = places[ranked[places] > -np.inf]
    scores, paths = ended[places], np.empty((len(places), n_frames), np.int64)
    for (start, stop), levels in zip(pieces[::-1], checkpoints[::-1]):
        if stop < n_frames:
            origins = causal.extend_best(read(start, stop), levels, edges)[1]
        paths[:, start:stop] = causal.trace_best(origins, places, n_paths)
    paths[:, 0] = places // n_paths
    return scores, paths


def draw_paths(
    chain: Any,
    read: Callable[[int, int], Array],
    n_frames: int,
    width: int,
    n_paths: int,
    rng: np.random.Generator,
) -> Array | None:
    """Return states (n_paths, n_frames), or None if the sequence is impossible."""
    running, checkpoints = Filter(chain), []
    pieces = _pieces(0, n_frames, width + 2 * n_paths)
    for piece in pieces:
        checkpoints.append(running.log_predicted.copy())
        filtered, _, scores = running.advance(read(*piece))
        if scores.min() == -np.inf:
            return None
    paths = np.empty((n_paths, n_frames), np.int64)
    paths[:, -1] = rng.choice(chain.n_states, n_paths, p=running.final())
    for (start, stop), checkpoint in zip(pieces[::-1], checkpoints[::-1]):
        if stop < n_frames:
            filtered = Filter.resume(chain, checkpoint).advance(read(start, stop))[0]
        known = min(stop, n_frames - 1)
        noise = rng.random((n_paths, known - start))
        paths[:, start:known] = causal.draw_back(
            filtered, chain.graph.edges, paths[:, known].copy(), noise
        )
    return paths
