"""Strings of words, made by joining recordings of single words."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils import Bunch, check_consistent_length, column_or_1d

from .._data import (
    as_sequence_list,
    check_integer,
    make_rng,
    ragged,
)


def join_sequences(
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    lengths: tuple[int, int] = (2, 7),
    random_state: Any = None,
) -> Bunch:
    """Join each group's sequences, in random order, into strings.

    Every sequence is used exactly once. The joins have none of the coarticulation of
    connected speech. Add deltas and normalisation afterwards, or they mark the joins.

    Parameters
    ----------
    X : n_samples sequences, each of shape (n_frames, n_features) or (n_frames,)
    y : array-like of shape (n_samples,)
        The word of each sequence.
    groups : array-like of shape (n_samples,), default=None
        The speaker of each sequence. None puts all in one group.
    lengths : (int, int), default=(2, 7)
        The fewest and most words in a string. Each length is drawn evenly from those
        that let the rest of the group be used up.
    random_state : int, Generator or RandomState, default=None

    Returns
    -------
    Bunch
        Arrays of shape (n_strings,): `data`, `target` (lists of words), `groups`,
        `boundaries` (the frames at which words start, and then the string's length)
        and `indices` (the places of the words in X).

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.datasets import join_sequences
    >>> X = [np.zeros((3, 2)), np.ones((3, 2))]
    >>> strings = join_sequences(X, ["no", "yes"], random_state=0)
    >>> strings.data[0].shape, sorted(strings.target[0]), strings.boundaries[0]
    ((6, 2), ['no', 'yes'], array([0, 3, 6]))
    """
    items = [np.asarray(item) for item in as_sequence_list(X)]
    for index, item in enumerate(items):
        if not item.ndim or not len(item) or item.shape[1:] != items[0].shape[1:]:
            raise ValueError(
                f"Sequence {index} has shape {item.shape}, but all need at least one "
                "frame and the same features."
            )
    y = column_or_1d(y)
    groups = np.zeros(len(y), int) if groups is None else column_or_1d(groups)
    check_consistent_length(items, y, groups)
    if np.shape(lengths) != (2,):
        raise ValueError(f"lengths must be a pair (fewest, most), not {lengths!r}.")
    fewest = check_integer(lengths[0], "lengths[0]")
    most = check_integer(lengths[1], "lengths[1]", fewest)
    rng = make_rng(random_state)
    strings = []
    names, codes = np.unique(groups, return_inverse=True)
    members = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
    for name, rows in zip(names.tolist(), members):
        rest = rng.permutation(rows)
        while len(rest):
            sizes = np.arange(fewest, min(most, len(rest)) + 1)
            left = len(rest) - sizes
            sizes = sizes[left // fewest * most >= left]
            if not len(sizes):
                raise ValueError(
                    f"Group {name!r} has {len(rows)} sequences, which cannot be split "
                    f"into strings of {fewest} to {most}."
                )
            string, rest = np.split(rest, [rng.choice(sizes)])
            strings.append(string)
    return Bunch(
        data=ragged([np.concatenate([items[i] for i in s]) for s in strings]),
        target=ragged([y[s].tolist() for s in strings]),
        groups=groups[[s[0] for s in strings]],
        boundaries=ragged(
            [np.cumsum([0, *(len(items[i]) for i in s)]) for s in strings]
        ),
        indices=ragged(strings),
    )
