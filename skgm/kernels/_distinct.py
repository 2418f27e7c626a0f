"""Samples of sequences that depend on neither their order, units nor repetition."""

from __future__ import annotations

from dataclasses import replace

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
    data = replace(data.take(weights > 0), weights=weights[used], whole=None)
    summary = summarize(data, 1)
    units = summary.mean, 1 / summary.std

    def of_part(part: Sequences) -> Array:
        blocks = part.blocks(part.n_features)
        return np.concatenate(
            [sequence_keys(b.frames, b.offsets, *units) for b in blocks]
        )

    keys = data.parts.reduce(of_part, np.concatenate)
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


def fetch(data: Sequences, indices: Array, weights: Array) -> Sequences:
    """As `select`, for a few sequences of data that may lie on other machines."""
    data = data.take(np.isin(np.arange(len(data)), indices))
    values = data.parts.reduce(lambda part: np.asarray(part.values), np.concatenate)
    places = np.searchsorted(np.unique(indices), indices)
    return select(replace(data, values=values), places, weights)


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
