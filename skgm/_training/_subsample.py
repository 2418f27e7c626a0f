"""A part of the data, of bounded size, on which to try starting values."""

from __future__ import annotations

import math

import numpy as np

from .._data import Array, Sequences
from .._jit import summary as kernels
from ._summary import Summary, hash_direction, hash_rank

_LONGEST_PIECE = 400

# The frames and the weight of each piece, by its key.
_Pieces = dict[float, tuple[Array, float]]


def subsample(
    data: Sequences, summary: Summary, n_frames: int, whole: bool = False
) -> Sequences:
    """Return distinct pieces of sequences, or `whole` ones, about `n_frames` in all.

    As with `Summary`, order does not matter, and a weight equals repetition.
    """
    direction = hash_direction(data.n_features) / summary.std
    mean = summary.mean

    def of_part(part: Sequences) -> _Pieces:
        pieces: _Pieces = {}
        cutoff = 1.0
        runs = part.blocks if whole else part.windows
        for window in runs(part.n_features // 8 + 1):
            times = window.times if whole else window.times % _LONGEST_PIECE
            bounds = np.append(np.flatnonzero(times == 0), window.n_frames)
            terms = kernels.project(window.frames, mean, direction) + math.e
            keys = np.add.reduceat(terms * np.cos(times + 1), bounds[:-1])
            frame_weights = window.frame_weights
            for index in np.flatnonzero(hash_rank(keys) <= cutoff):
                start, stop = bounds[index : index + 2]
                frames = window.frames[start:stop].copy()
                _add(pieces, keys[index], frames, float(frame_weights[start]))
            cutoff = _trim(pieces, n_frames)
        return pieces

    def merge(parts: list[_Pieces]) -> _Pieces:
        pieces: _Pieces = {}
        for part in parts:
            for key, piece in part.items():
                _add(pieces, key, *piece)
        _trim(pieces, n_frames)
        return pieces

    pieces = data.parts.reduce(of_part, merge)
    frames, weights = zip(*(pieces[key] for key in sorted(pieces)))
    offsets = np.cumsum([0, *map(len, frames)])
    return Sequences(
        np.concatenate(frames), offsets, np.array(weights), data.has_missing
    )


def _add(pieces: _Pieces, key: float, frames: Array, weight: float) -> None:
    pieces[key] = frames, weight + (pieces[key][1] if key in pieces else 0.0)


def _trim(pieces: _Pieces, n_frames: int) -> float:
    """Drop the pieces that are not needed, and return the last rank that could be."""
    ranked = sorted(pieces, key=hash_rank)
    last = np.searchsorted(np.cumsum([len(pieces[k][0]) for k in ranked]), n_frames)
    for key in ranked[last + 1 :]:
        del pieces[key]
    return hash_rank(ranked[last]) if last < len(ranked) else 1.0
