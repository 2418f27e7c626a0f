"""Forced alignment: when each word, phone and state of a transcript was spoken."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._data import Array
from ._transcripts import Library
from ._units import Place


class Span(NamedTuple):
    """A run of frames, `frames[start:end]`, and what was said in it.

    Attributes
    ----------
    name : word, phone or number of a tied state
    start, end : int
    score : float
        The log density of these frames in their states.

    Examples
    --------
    >>> from skgm.recognition import Span
    >>> span = Span("yes", 25, 75, -3.0)
    >>> span.end - span.start
    50
    """

    name: Any
    start: int
    end: int
    score: float


class Alignment(NamedTuple):
    """The best path through a transcript, at three levels.

    Attributes
    ----------
    words : list of Span
        One for each word of the transcript. Optional silence leaves gaps.
    phones, states : list of Span
        The units and tied states, silence included. Each list covers all frames.
    score : float
        The path's log likelihood, with transitions and pronunciations.

    Examples
    --------
    >>> from skgm.recognition import Alignment, Span
    >>> Alignment([Span("yes", 25, 75, -3.0)], [], [], -4.0).words[0].name
    'yes'
    """

    words: list[Span]
    phones: list[Span]
    states: list[Span]
    score: float


def align_one(
    library: Library, places: list[Place], words: Array, codes: Array, table: Array
) -> Alignment | None:
    """Align the transcript `words[codes]`, or return None if no path fits."""
    nodes = library.nodes(codes)
    score, path = library.best_path(table, nodes)
    if score == -np.inf:
        return None
    states = library.states[nodes[path]]
    scores = table[np.arange(len(path)), states]
    visited = [places[node] for node in library.origins[nodes[path]]]
    slots = (np.cumsum(library.states[nodes] < 0) - 1)[path]
    ordinals = np.array([place.ordinal for place in visited])
    spoken = dict(enumerate(words[codes]))
    if library.has_silence:
        spoken = {2 * slot + 1: word for slot, word in spoken.items()}

    def spans(names: list[Any], *keys: Array) -> list[Span]:
        changes = np.flatnonzero(np.diff(keys).any(axis=0)) + 1
        return [
            Span(names[a], a, b, float(scores[a:b].sum()))
            for a, b in pairwise([0, *changes.tolist(), len(path)])
            if names[a] is not None
        ]

    return Alignment(
        spans([spoken.get(slot) for slot in slots.tolist()], slots),
        spans([place.unit for place in visited], slots, ordinals),
        spans(states.tolist(), path),
        score,
    )
