"""Padding: the trailing frames of a sequence that are wholly missing.

Packing drops them, so no model sees them. `repad` gives results their length back.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sized
from typing import Any, Literal, TypeAlias

import numpy as np

from ._arrays import Array, ragged
from ._sequences import Sequences
from ._stored import MappedFrames, StoredFrames
from ._tables import is_pandas

# Gives an array for each sequence, with a row for each frame.
PerFrame: TypeAlias = Callable[[Sequences], Any]


def without_padding(data: Sequences) -> Sequences:
    """Drop the padding. A sequence that is nothing else keeps one frame."""
    if not data.has_missing:
        return data
    padded = np.isnan(data.values[data.offsets[1:] - 1]).all(axis=1)
    if not padded.any():
        return data
    values: Any
    if isinstance(data.values, MappedFrames):
        whole = zip(data.values.sequences, padded)
        pieces = [x[: _lengths(x, [0])[0]] if cut else x for x, cut in whole]
        values = MappedFrames(pieces, data.n_features)
        offsets, has_missing = values.offsets, any(np.isnan(x).any() for x in pieces)
    else:
        lengths = _lengths(data.values, data.offsets[:-1])
        if len(data) == 1:
            values = data.values[: lengths[0]]
        else:
            kept = data.times < np.repeat(lengths, data.lengths)
            values = data.values.compress(kept, axis=0)
        offsets, has_missing = np.append(0, lengths.cumsum()), np.isnan(values.min())
    padding = data.lengths - np.diff(offsets)
    return Sequences(values, offsets, data.weights, bool(has_missing), padding=padding)


def _lengths(frames: Array, starts: Any) -> Array:
    """Return the length without padding of the sequences that begin at `starts`."""
    stops = np.arange(1, len(frames) + 1) * ~np.isnan(frames).all(axis=1)
    return np.maximum(np.maximum.reduceat(stops, starts) - starts, 1)


def with_padding(data: Sequences) -> Sequences:
    """Put the padding back, as frames that are missing, such as a stream's are."""
    if data.padding is None:
        return data
    offsets = data.offsets + np.append(0, np.cumsum(data.padding))
    places = data.times + np.repeat(offsets[:-1], data.lengths)

    def spread(frames: Array) -> Array:
        result = np.full((offsets[-1], frames.shape[1]), np.nan)
        result[places] = frames
        return result

    values: Any = data.values
    stored = isinstance(values, StoredFrames)
    values = values.rebuilt(spread, offsets) if stored else spread(values)
    return Sequences(values, offsets, data.weights, has_missing=True)


def unpadded(data: Sequences, items: Iterable[Any]) -> list[Any]:
    """Cut from each sequence's labels or targets those that stand beside padding.

    Items of any other length stay as they are, for the caller to check.
    """
    result = list(items)
    if data.padding is not None:
        for k, (item, length) in enumerate(zip(result, data.lengths)):
            is_sized = isinstance(item, Sized) and getattr(item, "ndim", 1) > 0
            if is_sized and len(item) == length + data.padding[k]:
                result[k] = (item.iloc if is_pandas(item) else item)[:length]
    return result


def repad(
    data: Sequences, items: Any, fill: float | Literal["hold"] | PerFrame = np.nan
) -> Array:
    """Return the results for `data`, one array a sequence, with rows for its padding.

    Those rows hold `fill`. Features take NaN, which is padding to the next step, and
    the terms of a sum take 0. "hold" repeats the last row, as a path does. A function
    is run on the padded sequences, and so extrapolates.
    """
    result = ragged(items)
    if data.padding is None or not data.padding.any():
        return result
    chosen = data.padding > 0
    beyond = iter(fill(with_padding(data.take(chosen))) if callable(fill) else ())
    for k in np.flatnonzero(chosen):
        rows, count = result[k], data.padding[k]
        if callable(fill):
            tail = next(beyond)[-count:]
        elif fill == "hold":
            tail = rows[-1:].repeat(count, axis=0)
        else:
            tail = np.full((count, *rows.shape[1:]), fill, np.result_type(rows, fill))
        result[k] = np.concatenate([rows, tail])
    return result


def extrapolate(data: Sequences, run: PerFrame) -> Array:
    """Return run(data), and on the padding what it expects of frames to come."""
    return repad(data, run(data), run)
