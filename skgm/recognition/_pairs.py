"""From confusion networks and their transcripts to two-class problems."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._data import Array
from ._confusion import ConfusionNetwork
from ._lattice import Lattice

# The least posterior of any word, so that one that the search lost has finite odds.
_FLOOR = 1e-4
_SCALES = 2.0 ** -np.arange(9)

Slot = dict[Any, float]
Pair = tuple[Any, Any]


class Segment(NamedTuple):
    """A slot with its frames, the word that was said, and the fold that decoded it."""

    slot: Slot
    frames: Array
    word: Any = None
    fold: int = 0


def rivals(slot: Slot) -> frozenset[Any]:
    """Return the two likeliest entries."""
    return frozenset(list(slot)[:2])


def log_ratios(segments: Sequence[Segment], pair: Pair) -> Array:
    """Return log P(second word) - log P(first word) in each slot."""
    both = np.array([[s.slot.get(word, 0.0) for word in pair] for s in segments])
    return np.log(both + _FLOOR) @ [-1, 1]


def match(network: ConfusionNetwork, words: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    """Give each slot its true word or None, and each word with no slot the slot -1."""
    # The fewest expected errors. Pairing a word with a slot saves the word's deletion
    # and the slot's insertion, 1 - P(None), and costs 1 - P(word).
    saved = np.zeros((len(words) + 1, len(network) + 1))
    for i, word in enumerate(words):
        gains = [1 + slot.get(word, 0) - slot.get(None, 0) for slot in network.slots]
        options = np.maximum(saved[i, :-1] + gains, saved[i, 1:])
        saved[i + 1, 1:] = np.maximum.accumulate(options)
    i, j = len(words), len(network)
    while i or j:
        if j and saved[i, j] == saved[i, j - 1]:
            j -= 1
            yield j, None
        elif saved[i, j] == saved[i - 1, j]:
            i -= 1
            yield -1, words[i]
        else:
            i, j = i - 1, j - 1
            yield j, words[i]


def segments_of(
    network: ConfusionNetwork, frames: Array, words: Sequence[Any] = (), fold: int = 0
) -> list[Segment]:
    """Cut out at least one frame for each slot."""
    assert network.spans is not None
    said = dict(match(network, words))
    starts = np.minimum(network.spans[:, 0], len(frames) - 1)
    ends = np.maximum(network.spans[:, 1], starts + 1)
    return [
        Segment(slot, frames[starts[k] : ends[k]], said[k], fold)
        for k, slot in enumerate(network.slots)
    ]


def best_scale(lattices: Sequence[Lattice], transcripts: Sequence[Any]) -> float:
    """Find the acoustic scale under which the transcripts are likeliest."""

    def log_likelihood(scale: float) -> float:
        chances = []
        for lattice, words in zip(lattices, transcripts):
            network = ConfusionNetwork.from_lattice(lattice, scale)
            slots = [*network.slots, {}]
            chances += [slots[k].get(word, 0.0) for k, word in match(network, words)]
        return float(np.log(np.maximum(chances, _FLOOR)).sum())

    return float(max(_SCALES, key=log_likelihood))


def commonest_pairs(segments: Sequence[Segment], min_examples: int) -> dict[Pair, int]:
    """Count the slots in which the runner-up was right, by pair, commonest first."""
    examples = Counter(s.word for s in segments if s.word is not None)
    errors: Counter[Pair] = Counter()
    for segment in segments:
        top = list(segment.slot)[:2]
        if top[1:] == [segment.word] and min(examples[w] for w in top) >= min_examples:
            first, second = sorted(top, key=str)
            errors[first, second] += 1
    return dict(sorted(errors.items(), key=lambda item: (-item[1], str(item[0]))))
