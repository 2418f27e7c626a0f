"""Decision trees that tie context-dependent states."""

from __future__ import annotations

import heapq
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import linkage

from .._data import Array
from ._units import Context


def find_questions(profiles: Mapping[Any, Array]) -> list[tuple[Any, ...]]:
    """Return each phone, and each group that Ward's clustering makes of them."""
    groups: list[tuple[Any, ...]] = [(phone,) for phone in profiles]
    if len(groups) > 1:
        merges = linkage(np.array(list(profiles.values())), "ward")[:, :2]
        for first, second in merges.astype(int):
            groups.append(groups[first] + groups[second])
    # Among questions that split the data alike, the first and broadest is chosen.
    return sorted(groups, key=len, reverse=True)


def grow_trees(
    places: Sequence[Context],
    roots: Array,
    moments: Array,
    floor: Array,
    questions: Sequence[tuple[Any, ...]],
    min_occupancy: float,
    max_states: int | None,
    across: bool,
) -> tuple[Array, Array, Array]:
    """Split the leaf that gains most likelihood, for as long as any gains.

    Parameters
    ----------
    places : the context of each state
    roots : ndarray of shape (n_places,)
        The state out of context of each, numbered from 0 with no gaps.
    moments : ndarray of shape (n_places, 3, n_features)
        Counts, sums and sums of squares, about one point for each root.
    across : bool
        Whether to ask about the neighbours in other words.

    Returns
    -------
    entries : ndarray of shape (n_roots,)
    tree : ndarray of shape (n_splits, 4)
        As `Recognizer.states_` and `tree_`.
    parents : ndarray of shape (n_tied_states,)
        The root of each leaf.
    """
    sets = [set(question) for question in questions]
    answers = np.array(
        [
            [place[side] in members for place in places]
            for side in range(1, 5 if across else 3)
            for members in sets
        ]
    )
    parents = list(range(roots.max() + 1))
    entries = parents.copy()
    tree: list[list[int]] = []
    # Without a limit, a split must pay for its Gaussian by the description length.
    price = len(floor) * np.log(max(moments[:, 0, 0].sum(), 2.0))
    least_gain = price if max_states is None else 0.0
    heap: list[Any] = []

    def consider(leaf: int, members: Array, holder: list[int], slot: int) -> None:
        own = moments[members]
        whole, yes = own.sum(axis=0), np.tensordot(answers[:, members], own, 1)
        no = np.tensordot(~answers[:, members], own, 1)
        smaller = np.minimum(yes[:, 0, 0], no[:, 0, 0])
        allowed = np.flatnonzero(smaller >= max(min_occupancy, 1e-9))
        if len(allowed):
            gains = _likelihood(yes[allowed], floor) + _likelihood(no[allowed], floor)
            best = np.argmax(gains >= gains.max() - 1e-6)
            gain = gains[best] - _likelihood(whole, floor)
            if gain > least_gain:
                heapq.heappush(
                    heap, (-gain, leaf, allowed[best], members, holder, slot)
                )

    for root in parents:
        consider(root, np.flatnonzero(roots == root), entries, root)
    while heap and (max_states is None or len(parents) < max_states):
        _, leaf, asked, members, holder, slot = heapq.heappop(heap)
        node = [*divmod(asked, len(sets)), leaf, len(parents)]
        holder[slot] = ~len(tree)
        tree.append(node)
        parents.append(parents[leaf])
        consider(leaf, members[answers[asked, members]], node, 2)
        consider(node[3], members[~answers[asked, members]], node, 3)
    return np.array(entries), np.array(tree, np.int64).reshape(-1, 4), np.array(parents)


def _likelihood(moments: Array, floor: Array) -> Array:
    """Score pooled frames under their own diagonal Gaussian, less a constant."""
    counts, sums, squares = np.moveaxis(moments, -2, 0)
    spread = squares / counts - (sums / counts) ** 2
    variances = np.maximum(spread, floor)
    return -0.5 * (counts * (np.log(variances) + spread / variances)).sum(axis=-1)
