"""Samples of sequences that depend on neither their order, units nor repetition."""

from __future__ import annotations

import numpy as np

from .._data import Array, Sequences
from .._jit.windows import sequence_keys
from .._training import hash_direction, summarize


def distinct(
    data: Sequences,
    weights: Array,
    targets: Array | None = None,
    side: Array | None = None,
) -> tuple[Array, Array]:
    """Return an index for each distinct pair of target and sequence, and its weight.

    They are sorted by target, and then by a hash of the standardised frames.
    """
    used = np.flatnonzero(weights > 0)
    data = select(data, used, weights[used])
    summary = summarize(data, 1)
    units = summary.mean, 1 / summary.std
    blocks = data.blocks(data.n_features)
    keys = np.concatenate([sequence_keys(b.frames, b.offsets, *units) for b in blocks])
    if side is not None:
        keys += (side[used] * hash_direction(side.shape[1])).sum(axis=1)
    table = np.stack([keys, np.zeros(len(used)) if targets is None else targets[used]])
    order = np.lexsort(table)
    firsts = np.flatnonzero(np.append(True, np.diff(table[:, order]).any(axis=0)))
    return used[order[firsts]], np.add.reduceat(data.weights[order], firsts)


def evenly(count: int, most: int) -> Array:
    """Return at most `most` of the indices below `count`, at even steps."""
    kept = min(count, most)
    return (2 * np.arange(kept) + 1) * count // (2 * kept)


def select(data: Sequences, indices: Array, weights: Array) -> Sequences:
    """Return these sequences in this order, with these weights."""
    starts, stops = data.offsets[indices], data.offsets[indices + 1]
    if len(indices) == len(data) and (np.diff(indices) > 0).all():
        values = data.values
    else:
        spans = zip(starts.tolist(), stops.tolist())
        values = np.concatenate([data.values[a:b] for a, b in spans])
    offsets = np.append(0, np.cumsum(stops - starts))
    return Sequences(values, offsets, weights, data.has_missing)
