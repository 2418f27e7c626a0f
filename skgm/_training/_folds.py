"""Folds that depend on the samples alone, never on their order or on chance."""

from __future__ import annotations

import numpy as np

from .._data import Array, Sequences

_FEATURES = 8


def fingerprints(data: Sequences) -> Array:
    """Return a row for each sequence. Copies agree, and units do not alter the sort."""

    def of_block(block: Sequences) -> Array:
        starts, lengths = block.offsets[:-1], block.lengths
        frames = block.values[:, :_FEATURES]
        probes = [frames[starts + (lengths - 1) * k // 4] for k in range(5)]
        terms = np.nan_to_num(frames) * np.cos(block.times)[:, None]
        keys = np.column_stack([lengths, *probes, np.add.reduceat(terms, starts)])
        return np.nan_to_num(keys, nan=-np.inf)

    def of_part(part: Sequences) -> Array:
        return np.concatenate([of_block(block) for block in part.blocks(_FEATURES)])

    return data.parts.reduce(of_part, np.concatenate)


def deal_folds(
    keys: Array, codes: Array, n_folds: int, most: int | None = None
) -> Array:
    """Deal each class's samples to folds, in the order of their keys.

    Parameters
    ----------
    keys : ndarray of shape (n_samples,) or (n_samples, n_keys)
        Samples with equal keys are copies, and share a fold.
    codes : ndarray of shape (n_samples,)
        The classes, or -1 to leave a sample out.
    n_folds : int
    most : int, default=None
        The most distinct samples of a class to deal. They are taken at even steps.

    Returns
    -------
    ndarray of shape (n_samples,)
        -1 for a sample that is never held out, such as the only one of its class.
    """
    table = np.column_stack([codes, keys])
    order = np.lexsort(table.T[::-1])
    table, classes = table[order], codes[order]
    ranks = np.append(0, np.cumsum((table[1:] != table[:-1]).any(axis=1)))
    first = ranks[np.searchsorted(classes, classes)]
    sizes = ranks[np.searchsorted(classes, classes, "right") - 1] - first + 1
    kept = sizes if most is None else np.minimum(sizes, most)
    turns, past = np.divmod((ranks - first) * kept, sizes)
    dealt = (classes >= 0) & (sizes > 1) & (past < kept)
    folds = np.empty(len(codes), int)
    folds[order] = np.where(dealt, turns % n_folds, -1)
    return folds


def hold_out(keys: Array, weights: Array, fraction: float) -> Array:
    """Return the part of each sample's weight that goes to a single validation set.

    Samples are lined up by their keys, and taken at even steps. A weight equals
    repetition. Unlike `deal_folds`, this parts the copies of a sample, which suits data
    that repeat by nature, such as sentences.
    """
    owners = np.unique(keys, return_inverse=True)[1]
    copies = np.ceil(np.bincount(owners, weights))
    total = copies.sum()
    n_held = min(max(round(fraction * total), 1), total - 1)
    taken = np.diff(np.floor(copies.cumsum() * n_held / total), prepend=0)
    return (taken / np.maximum(copies, 1))[owners]
