"""A bounded random part of all the batches so far, as plain arrays."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from .._data import Array, Sequences

Reservoir: TypeAlias = dict[str, Array]

_MOST_FRAMES = 4000
_LONGEST_PIECE = 200


def with_batch(reservoir: Reservoir | None, batch: Sequences, seed: int) -> Reservoir:
    """Give each piece of a sequence a random rank, and keep those that rank first."""

    def pieces(part: Sequences) -> Reservoir:
        starts = np.flatnonzero(part.times % _LONGEST_PIECE == 0)
        lengths = np.diff(starts, append=part.n_frames)
        ranks = np.random.default_rng([seed, part.n_frames]).random(len(starts))
        weights = part.frame_weights[starts]
        own = {"frames": part.values, "lengths": lengths, "weights": weights}
        return _first([own | {"ranks": ranks}])

    new = batch.parts.reduce(pieces, _first)
    return new if reservoir is None else _first([reservoir, new])


def _first(parts: list[Reservoir]) -> Reservoir:
    joined = {k: np.concatenate([own[k] for own in parts]) for k in parts[0]}
    order = joined["ranks"].argsort()
    kept = np.zeros(len(order), bool)
    kept[order[joined["lengths"][order].cumsum() <= _MOST_FRAMES]] = True
    frames = joined.pop("frames")[kept.repeat(joined["lengths"])]
    return {"frames": frames} | {name: value[kept] for name, value in joined.items()}


def as_sequences(reservoir: Reservoir) -> Sequences:
    frames, offsets = reservoir["frames"], np.append(0, reservoir["lengths"].cumsum())
    return Sequences(
        frames, offsets, reservoir["weights"], bool(np.isnan(frames).any())
    )
