"""A part of the data, of bounded size, on which to try starting values."""

from __future__ import annotations

import numpy as np

from .._data import Array, Sequences
from .._jit import summary as kernels
from ._summary import Summary, hash_rank

_LONGEST_PIECE = 400


def pilot_data(data: Sequences, summary: Summary, n_frames: int) -> Sequences:
    """Return distinct pieces of sequences, about `n_frames` in all.

    As with `Summary`, order does not matter, and a weight equals repetition.
    """
    direction = np.cos(np.arange(1, data.n_features + 1)) / summary.std
    pieces: dict[float, Array] = {}
    weights: dict[float, float] = {}
    cutoff = 1.0
    for window in data.windows(data.n_features // 8 + 1):
        times = window.times % _LONGEST_PIECE
        bounds = np.append(np.flatnonzero(times == 0), window.n_frames)
        terms = kernels.project(window.frames, summary.mean, direction) + np.e
        keys = np.add.reduceat(terms * np.cos(times + 1), bounds[:-1])
        frame_weights = window.frame_weights
        for index in np.flatnonzero(hash_rank(keys) <= cutoff):
            key, start = keys[index], bounds[index]
            pieces[key] = window.frames[start : bounds[index + 1]].copy()
            weights[key] = weights.get(key, 0.0) + frame_weights[start]
        ranked = sorted(pieces, key=hash_rank)
        last = np.searchsorted(np.cumsum([len(pieces[k]) for k in ranked]), n_frames)
        if last < len(ranked):
            cutoff = hash_rank(ranked[last])
            for key in ranked[last + 1 :]:
                del pieces[key], weights[key]
    order = sorted(pieces)
    return Sequences(
        np.concatenate([pieces[key] for key in order]),
        np.cumsum([0, *(len(pieces[key]) for key in order)]),
        np.array([weights[key] for key in order]),
        data.has_missing,
    )
