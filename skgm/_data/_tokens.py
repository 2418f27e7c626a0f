"""From sequences of tokens to `Sequences` of their places in an alphabet."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from ._arrays import Array, ragged
from ._index import check_time_order
from ._packing import as_sequence_list
from ._padding import without_padding
from ._sequences import Sequences
from ._slices import unlabelled
from ._tables import as_array, unmasked
from ._unseen import is_missing, refuse_unseen


def pack_tokens(
    X: Any, alphabet: Array | None, *, closed: bool, grow: bool = False
) -> tuple[Sequences, Array]:
    """Return the codes of X's tokens, and the alphabet, which None learns from X.

    A missing token becomes NaN. One outside the alphabet is an error if that is
    `closed`. Otherwise it gets the code len(alphabet) or, with `grow`, joins the
    alphabet, which is then the one that all the data so far would have given.
    """
    data, alphabet = code_tokens(X, alphabet, closed=closed, grow=grow)
    return without_padding(data), alphabet


def code_tokens(
    X: Any, alphabet: Array | None, *, closed: bool, grow: bool = False
) -> tuple[Sequences, Array]:
    """As `pack_tokens`, with the padding still there."""
    items = unlabelled(as_sequence_list(X), numbers=False)
    items = [_as_tokens(item, k) for k, item in enumerate(items)]
    offsets = np.cumsum([0, *map(len, items)])
    distinct, places = _factorize(items)
    missing = np.array([is_missing(token) for token in distinct])
    present = [token for token, gap in zip(distinct, missing) if not gap]
    if alphabet is None:
        if not present:
            raise ValueError("X holds only missing tokens.")
        alphabet = _as_array(_sorted(present))
    elif not closed:
        old = dict.fromkeys(alphabet.tolist())
        if new := [token for token in present if token not in old]:
            refuse_unseen(present, np.bincount(places)[~missing], old, growing=grow)
            alphabet = _as_array(_sorted([*old, *new])) if grow else alphabet
    known = {token: code for code, token in enumerate(alphabet.tolist())}
    codes = np.array([known.get(token, len(known)) for token in distinct], np.float64)
    codes[missing] = np.nan

    def refuse(bad: Array, reason: str) -> None:
        if bad.any():
            frame = np.argmax(bad[places])
            index = np.searchsorted(offsets, frame, "right") - 1
            token = distinct[places[frame]]
            raise ValueError(f"Sequence {index} of X holds {token!r}, {reason}.")

    infinite = [isinstance(t, float | np.floating) and np.isinf(t) for t in distinct]
    refuse(np.array(infinite), "but infinity is no token; use NaN for a missing one")
    refuse((codes == len(known)) & closed, "which is not in the alphabet")
    values = codes[places][:, None]
    return Sequences(
        values, offsets, np.ones(len(items)), bool(missing.any())
    ), alphabet


def widened(probabilities: Array, old: Array, new: Array) -> Array:
    """Move probabilities, whose last axis is `old` and "unseen", to a grown alphabet.

    The new tokens and the unseen ones share the old last column equally.
    """
    codes = {token: code for code, token in enumerate(new.tolist())}
    portion = probabilities[..., -1:] / (len(new) - len(old) + 1)
    result = portion.repeat(len(new) + 1, axis=-1)
    result[..., [codes[token] for token in old.tolist()]] = probabilities[..., :-1]
    return result


def check_alphabet(alphabet: Any) -> Array:
    """Return declared tokens as a 1-D array, in their order."""
    if isinstance(alphabet, set | frozenset):
        alphabet = _sorted(list(alphabet))
    try:
        counts = Counter(alphabet.tolist() if hasattr(alphabet, "tolist") else alphabet)
    except TypeError as error:
        raise TypeError(
            f"alphabet must be a collection of tokens, such as 'ACGT' or range(4): "
            f"{error}"
        ) from error
    if repeated := [token for token, count in counts.items() if count > 1]:
        raise ValueError(f"alphabet holds {repeated[0]!r} more than once.")
    if not counts or any(map(is_missing, counts)):
        raise ValueError("alphabet must hold at least one token, and no None or NaN.")
    return _as_array(list(counts))


def _as_tokens(item: Any, index: int) -> Any:
    """Return a 1-D integer array, or a Python sequence."""
    name = f"Sequence {index} of X"
    if hasattr(item, "__array__") and not isinstance(item, str):
        check_time_order(item, index)
        item = as_array(item)
        if item.ndim == 0 or item.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"{name} has shape {item.shape}, but tokens need (n_frames,) or "
                "(n_frames, 1)."
            )
        item = item.reshape(-1)
        if item.dtype.kind != "i":
            item = item.tolist()
    elif not isinstance(item, Sequence):
        raise TypeError(
            f"{name} must be a string, list or array, not {type(item).__name__}."
        )
    elif all(isinstance(row, list) and len(row) == 1 for row in item):
        item = [row[0] for row in item]
    if not len(item):
        raise ValueError(f"{name} is empty.")
    return unmasked(item)


def _factorize(items: list[Any]) -> tuple[list[Any], Array]:
    """Return the distinct tokens, and each frame's place among them."""
    if all(isinstance(item, np.ndarray) for item in items):
        values, places = np.unique(np.concatenate(items), return_inverse=True)
        return values.tolist(), places
    items = [item.tolist() if isinstance(item, np.ndarray) else item for item in items]
    seen: dict[Any, Any] = {}
    for index, item in enumerate(items):
        try:
            seen.update(dict.fromkeys(item))
        except TypeError as error:
            raise TypeError(
                f"Sequence {index} of X holds something that is no token: {error}"
            ) from error
    place = {token: k for k, token in enumerate(seen)}
    places = np.fromiter(map(place.__getitem__, chain.from_iterable(items)), np.intp)
    return list(seen), places


def _sorted(tokens: list[Any]) -> list[Any]:
    try:
        return sorted(tokens)
    except TypeError:
        return sorted(tokens, key=lambda token: (type(token).__name__, repr(token)))


def _as_array(tokens: list[Any]) -> Array:
    """Only integers get a dtype: NumPy would merge mixed types and split tuples."""
    tokens = [t.item() if isinstance(t, np.generic) else t for t in tokens]
    if all(type(t) in (int, float) and abs(t) < 2**53 and t % 1 == 0 for t in tokens):
        return np.array(tokens, np.int64)
    return ragged(tokens)
