"""Viterbi beam search over words.

A copy is a word on its way to one state of the automaton. A token is a node of a
copy, and exists only while it is within the beam. A joint is a state at a boundary
between frames. It is open if a word may follow at once, and closed while the choice
of a silence is still to come.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._data import Array
from ._compile import inline, kernel

NO_WORD = -1
_BINS = 128
_REGROWTH = 1.05


def record(integers: str, reals: str) -> np.dtype[Any]:
    fields = [(name, "i4") for name in integers.split()]
    return np.dtype(fields + [(name, "f8") for name in reals.split()], align=True)


_TOKEN = record("copy node origin", "score")
_VISIT = record("state origin next", "score")
_JOINT = record("frame state open origin word endings", "score")
_ENDING = record("word next", "score")


class Network(NamedTuple):
    """An `Automaton` and `WordModels`, with integers as int64.

    Weights are language scores after scaling and the insertion penalty. The copy
    numbered s is the silence in state s. `silence` is its word, or NO_WORD.
    The ways into each word, at `entry_offsets`, are kept after the other edges.
    """

    start: int
    arc_offsets: Array
    arc_words: Array
    arc_copies: Array
    arc_scores: Array
    arc_weights: Array
    backoff_targets: Array
    backoff_scores: Array
    backoff_weights: Array
    final_weights: Array
    copy_words: Array
    copy_targets: Array
    node_offsets: Array
    states: Array
    entry_offsets: Array
    exit_scores: Array
    edge_offsets: Array
    edge_targets: Array
    edge_scores: Array
    branching: int
    silence: int
    skip_score: float
    take_score: float


@kernel
def _room(array: Array, used: int, size: int) -> Array:
    if size <= len(array):
        return array
    larger = np.empty(2 * size, array.dtype)
    for index in range(used):
        larger[index] = array[index]
    return larger


@inline
def _find(offsets: Array, words: Array, state: int, word: int) -> int:
    """Return the state's first arc for the word, or -1."""
    low, high = offsets[state], offsets[state + 1]
    while low < high:
        middle = (low + high) >> 1
        if words[middle] < word:
            low = middle + 1
        else:
            high = middle
    return low if low < offsets[state + 1] and words[low] == word else -1


@kernel
def _thresholds(net: Network, row: Array, floor: float, needed: Array) -> None:
    """Find the score that a path needs to enter each word and stay above `floor`."""
    offsets, states = net.entry_offsets, net.states
    targets, scores = net.edge_targets, net.edge_scores
    for word in range(len(needed)):
        onset = -np.inf
        for edge in range(offsets[word], offsets[word + 1]):
            onset = max(onset, scores[edge] + row[states[targets[edge]]])
        needed[word] = floor - onset if onset > -np.inf else np.inf


@kernel
def _back_off(
    net: Network, joints: Array, first: int, stop: int, visits: Array, heads: Array
) -> tuple[Array, int]:
    """List, for each state, the open joints that back off to it, best first."""
    count = 0
    for joint in range(first, stop):
        state = joints[joint]["state"] if joints[joint]["open"] else -1
        score = joints[joint]["score"]
        while state >= 0:
            if count == len(visits):
                visits = _room(visits, count, count + 1)
            visit = visits[count]
            visit["state"], visit["origin"], visit["score"] = state, joint, score
            count += 1
            score += net.backoff_weights[state]
            state = net.backoff_targets[state]
    scores = np.empty(count)
    for index in range(count):
        scores[index] = visits[index]["score"]
    for index in np.argsort(scores):
        visits[index]["next"] = heads[visits[index]["state"]]
        heads[visits[index]["state"]] = index
    return visits, count


@kernel
def _offer(
    net: Network,
    joints: Array,
    visits: Array,
    heads: Array,
    needed: Array,
    offers: Array,
    places: Array,
) -> int:
    """Give each arc of a visited state the best joint that may take it.

    So a state's arcs are read once a frame, however many histories back off to it.
    """
    offsets, words, weights = net.arc_offsets, net.arc_words, net.arc_weights
    backoff_targets, arc_copies = net.backoff_targets, net.arc_copies
    count = 0
    for head in range(len(visits)):
        state = visits[head]["state"]
        if heads[state] != head:
            continue
        heads[state] = -1
        for arc in range(offsets[state], offsets[state + 1]):
            word, index = words[arc], head
            while index >= 0:
                score = visits[index]["score"] + weights[arc]
                if not score > needed[word]:
                    break
                origin = visits[index]["origin"]
                above = joints[origin]["state"]
                while above != state and _find(offsets, words, above, word) < 0:
                    above = backoff_targets[above]
                if above != state:
                    index = visits[index]["next"]
                    continue
                copy = arc_copies[arc]
                if places[copy] < 0:
                    places[copy] = count
                    offers[count]["copy"], offers[count]["score"] = copy, -np.inf
                    count += 1
                offer = offers[places[copy]]
                if score > offer["score"]:
                    offer["score"], offer["origin"] = score, origin
                break
    return count


@kernel
def _advance(
    net: Network,
    row: Array,
    old: Array,
    offers: Array,
    places: Array,
    new: Array,
    slots: Array,
    old_floor: float,
    peak: float,
    beam: float,
) -> tuple[int, float]:
    """Move the tokens, which lie grouped by copy, and the offers on by one frame."""
    edge_offsets, entry_offsets = net.edge_offsets, net.entry_offsets
    edge_targets, edge_scores = net.edge_targets, net.edge_scores
    states, copy_words = net.states, net.copy_words
    count, index, waiting = 0, 0, 0
    while index < len(old) or waiting < len(offers):
        if index < len(old):
            copy = old[index]["copy"]
        else:
            copy = offers[waiting]["copy"]
            waiting += 1
        first = count
        while True:
            if index < len(old) and old[index]["copy"] == copy:
                source = old[index]
                index += 1
                if source["score"] < old_floor:
                    continue
                node = source["node"]
                low, high = edge_offsets[node], edge_offsets[node + 1]
            elif places[copy] >= 0:
                source = offers[places[copy]]
                places[copy] = -1
                word = copy_words[copy]
                low, high = entry_offsets[word], entry_offsets[word + 1]
            else:
                break
            for edge in range(low, high):
                node = edge_targets[edge]
                score = source["score"] + edge_scores[edge] + row[states[node]]
                if not score > peak - beam:
                    continue
                peak = max(peak, score)
                slot = slots[node]
                if not (first <= slot < count and new[slot]["node"] == node):
                    slot = slots[node] = count
                    new[slot]["copy"], new[slot]["node"] = copy, node
                    count += 1
                elif score <= new[slot]["score"]:
                    continue
                new[slot]["score"], new[slot]["origin"] = score, source["origin"]
    return count, peak


@inline
def _join(
    joints: Array,
    count: int,
    slots: Array,
    frame: int,
    state: int,
    is_open: bool,
    origin: int,
    word: int,
    score: float,
) -> int:
    """Bring a path to its joint, which is made if new, and return its number."""
    slot = slots[2 * state + is_open]
    if slot < 0 or joints[slot]["frame"] != frame:
        slot = slots[2 * state + is_open] = count
        joint = joints[slot]
        joint["frame"], joint["state"], joint["open"] = frame, state, is_open
        joint["score"], joint["endings"] = -np.inf, -1
    joint = joints[slot]
    if score > joint["score"]:
        joint["score"], joint["origin"], joint["word"] = score, origin, word
    return slot


@kernel
def _leave(
    net: Network,
    tokens: Array,
    floor: float,
    frame: int,
    joints: Array,
    count: int,
    slots: Array,
    endings: Array,
    n_endings: int,
) -> tuple[int, int]:
    """End words at joints, and note every ending."""
    for token in tokens:
        score = token["score"] + net.exit_scores[token["node"]]
        if score == -np.inf or token["score"] < floor:
            continue
        word, state = net.copy_words[token["copy"]], net.copy_targets[token["copy"]]
        is_open = net.silence in (NO_WORD, word)
        slot = _join(
            joints, count, slots, frame, state, is_open, token["origin"], word, score
        )
        count = max(count, slot + 1)
        last = joints[slot]["endings"]
        if last >= 0 and endings[last]["word"] == word:
            endings[last]["score"] = max(endings[last]["score"], score)
        else:
            ending = endings[n_endings]
            ending["word"], ending["next"], ending["score"] = word, last, score
            joints[slot]["endings"] = n_endings
            n_endings += 1
    return count, n_endings


@kernel
def _narrow(tokens: Array, peak: float, beam: float, max_tokens: float) -> float:
    """Return a beam that holds about `max_tokens`, by a histogram of the scores."""
    counts = np.zeros(_BINS + 1, np.int64)
    for token in tokens:
        counts[int(min((peak - token["score"]) / beam, 1.0) * _BINS)] += 1
    total = 0
    for index in range(_BINS):
        total += counts[index]
        if total > max_tokens:
            return beam * (index + 1) / _BINS
    return beam


@kernel
def search(
    net: Network, table: Array, max_beam: float, max_tokens: float, keep_endings: bool
) -> tuple[Array, Array, Array]:
    """Return the joints in order of time, their endings and each frame's best score.

    Unlike other tables, this one has shape (n_frames, n_states).
    """
    n_states, n_copies = len(net.final_weights), len(net.copy_words)
    joints, endings = np.empty(1024, _JOINT), np.empty(1024, _ENDING)
    old, new = np.empty(1024, _TOKEN), np.empty(1024, _TOKEN)
    visits, offers = np.empty(1024, _VISIT), np.empty(n_copies, _TOKEN)
    places, heads = np.full(n_copies, -1, np.int32), np.full(n_states, -1, np.int32)
    joint_slots = np.full(2 * n_states, -1, np.int32)
    node_slots = np.full(len(net.states), -1, np.int32)
    needed, peaks = np.empty(len(net.node_offsets) - 1), np.empty(len(table))

    _join(joints, 0, joint_slots, 0, net.start, net.silence < 0, -1, NO_WORD, 0.0)
    first, n_joints, n_endings, n_old, floor = 0, 1, 0, 0, -np.inf
    beam = max_beam
    for frame in range(len(table) + 1):
        for joint in range(first, n_joints):
            score = joints[joint]["score"] + net.skip_score
            if not joints[joint]["open"] and score > -np.inf:
                state = joints[joint]["state"]
                slot = _join(
                    joints, n_joints, joint_slots, frame, state, True, joint, -1, score
                )
                n_joints = max(n_joints, slot + 1)
        if frame == len(table):
            break

        # The best token's next step bounds this frame's peak from below.
        row, peak = table[frame], -np.inf
        for token in old[:n_old]:
            if token["score"] == peaks[frame - 1]:
                node = token["node"]
                for edge in range(net.edge_offsets[node], net.edge_offsets[node + 1]):
                    step = (
                        net.edge_scores[edge] + row[net.states[net.edge_targets[edge]]]
                    )
                    peak = max(peak, token["score"] + step)
                break

        n_offers = 0
        if n_joints > first:
            _thresholds(net, row, peak - beam, needed)
            visits, n_visits = _back_off(net, joints, first, n_joints, visits, heads)
            n_offers = _offer(
                net, joints, visits[:n_visits], heads, needed, offers, places
            )
        for joint in range(first, n_joints):
            if not joints[joint]["open"]:
                offer = offers[n_offers]
                offer["copy"], offer["origin"] = joints[joint]["state"], joint
                offer["score"] = joints[joint]["score"] + net.take_score
                places[offer["copy"]] = n_offers
                n_offers += 1

        new = _room(new, 0, (n_old + n_offers) * net.branching)
        n_old, peak = _advance(
            net,
            row,
            old[:n_old],
            offers[:n_offers],
            places,
            new,
            node_slots,
            floor,
            peak,
            beam,
        )
        old, new = new, old
        if n_old > max_tokens:
            beam = _narrow(old[:n_old], peak, beam, max_tokens)
        peaks[frame], floor, first = peak, peak - beam, n_joints
        # A narrowed beam recovers slowly, or it would flood the next frame.
        beam = min(max(beam * _REGROWTH, max_beam / _BINS), max_beam)

        n_endings = n_endings if keep_endings else 0
        joints = _room(joints, n_joints, n_joints + 2 * n_old)
        endings = _room(endings, n_endings, n_endings + n_old)
        n_joints, n_endings = _leave(
            net,
            old[:n_old],
            floor,
            frame + 1,
            joints,
            n_joints,
            joint_slots,
            endings,
            n_endings,
        )
    return joints[:n_joints], endings[:n_endings], peaks
