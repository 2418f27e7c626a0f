"""The backward pass that makes a lattice of a beam search's joints."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data import Array
from ._compile import helper, inline, kernel
from .beam import NO_WORD, Language, Tree, record

ARC = record("source target word", "acoustic language score")


class Reversed(NamedTuple):
    """A `Tree`'s edges listed by their targets, and its exits by their words."""

    rows: Array
    offsets: Array
    sources: Array
    scores: Array
    exit_offsets: Array
    exit_nodes: Array
    exit_junctions: Array
    exit_scores: Array


@helper
def _onsets(
    back: Reversed,
    table: Array,
    peaks: Array,
    joints: Array,
    firsts: Array,
    target: int,
    word: int,
    is_pause: bool,
    floor: float,
    work: tuple[Array, Array, Array, Array],
    out: Array,
) -> int:
    """Score the word from each joint up to `target`, and return the earliest frame.

    Viterbi runs backwards, until not even a frame's best token could reach `floor`.
    """
    tails, live, nodes, scores = work
    n_live, n_nodes = 0, len(back.rows)
    for way in range(back.exit_offsets[word], back.exit_offsets[word + 1]):
        node = back.exit_nodes[way]
        if back.exit_junctions[way] == joints[target]["junction"]:
            tails[node], live[n_live] = back.exit_scores[way], node
            n_live += 1
    frame = int(np.int64(joints[target]["frame"]))
    while True:
        frame, count = frame - 1, 0
        for node in live[:n_live]:
            if frame >= 0 and node < n_nodes and peaks[frame] + tails[node] > floor:
                nodes[count] = node
                scores[count] = tails[node] + table[frame, back.rows[node]]
                count += scores[count] > -np.inf
            tails[node] = -np.inf
        if not count:
            return frame + 1
        n_live = 0
        for k in range(count):
            for edge in range(back.offsets[nodes[k]], back.offsets[nodes[k] + 1]):
                node = back.sources[edge]
                if tails[node] == -np.inf:
                    live[n_live] = node
                    n_live += 1
                tails[node] = max(tails[node], scores[k] + back.scores[edge])
        for source in range(firsts[frame], firsts[frame + 1]):
            out[source] = tails[
                -1 if is_pause else n_nodes + joints[source]["junction"]
            ]


@inline
def _language(
    language: Language, state: int, word: int, target: int
) -> tuple[float, float]:
    """Return the score and the weight of the word's best arc between two states."""
    score, weight, best = 0.0, 0.0, -1
    while True:
        low, high = language.offsets[state], language.offsets[state + 1]
        arc = low + np.searchsorted(language.words[low:high], word)
        if arc < high and language.words[arc] == word:
            break
        score += language.backoff_scores[state]
        weight += language.backoff_weights[state]
        state = language.backoff_targets[state]
        if state < 0:
            return -np.inf, -np.inf
    while arc < high and language.words[arc] == word:
        if language.targets[arc] == target and (
            best < 0 or language.scores[arc] > language.scores[best]
        ):
            best = arc
        arc += 1
    if best < 0:
        return -np.inf, -np.inf
    return score + language.scores[best], weight + language.weights[best]


@kernel
def trace_lattice(
    automaton: Language,
    net: Tree,
    back: Reversed,
    table: Array,
    joints: Array,
    endings: Array,
    peaks: Array,
    rests: Array,
    cutoff: float,
    slack: float,
    arcs: Array,
) -> int:
    """Fill `arcs` with those on paths that score over `cutoff`, and count them.

    `rests`, the best score from each joint to the end, is given for the last frame.
    Each word ending keeps its best start for every distinct string of words before it.
    The count is -1 if there is no room.
    """
    firsts = np.zeros(len(table) + 2, np.int64)
    histories = np.ones(len(joints), np.int64)  # Hashes of each best path's words.
    for index, joint in enumerate(joints):
        firsts[joint["frame"] + 1] = index + 1
        history = histories[max(joint["origin"], 0)]
        if joint["word"] not in (NO_WORD, net.silence):
            history = (history * 1_000_003 + joint["word"] + 1) % (2**40 - 87)
        histories[index] = history
    for frame in range(1, len(firsts)):
        firsts[frame] = max(firsts[frame], firsts[frame - 1])

    count, onsets, size = 0, np.empty(len(joints)), len(net.offsets) - 1
    live, nodes = np.empty(size, np.int64), np.empty(size, np.int64)
    work = np.full(size, -np.inf), live, nodes, np.empty(size)
    for step in range(2 * len(table) + 1, -1, -1):
        stop, is_open = divmod(step, 2)
        for target in range(firsts[stop], firsts[stop + 1]):
            end = joints[target]
            if (
                end["open"] != is_open
                or not end["score"] + rests[target] > cutoff - slack
            ):
                continue
            # The joint's own best path must get through, whatever the rounding.
            floor = min(cutoff - rests[target], end["score"]) - slack
            # First comes the arc of no length that skips silence, then each ending.
            ending, word = end["endings"], NO_WORD
            start, latest = stop, stop + (is_open and net.silence >= 0)
            while True:
                before = count
                for source in range(firsts[start], firsts[latest]):
                    begin = joints[source]
                    acoustic = net.skip_score if word < 0 else onsets[source]
                    language, weight = 0.0, 0.0
                    if word in (NO_WORD, net.silence):
                        if begin["open"] or begin["state"] != end["state"]:
                            continue
                        if word < 0 and begin["junction"] != end["junction"]:
                            continue
                        if word >= 0 and not net.pausable[begin["junction"]]:
                            continue
                    elif begin["open"] and acoustic > -np.inf:
                        language, weight = _language(
                            automaton, begin["state"], word, end["state"]
                        )
                    else:
                        continue
                    score = begin["score"] + acoustic + weight
                    # Beating the joint takes a path that the search had pruned.
                    own = source == end["origin"] and word == end["word"]
                    if own and score > end["score"] + slack:
                        acoustic, score = acoustic + end["score"] - score, end["score"]
                    if not floor < score <= end["score"] + slack:
                        continue
                    slot = before
                    while slot < count and (
                        histories[arcs[slot]["source"]] != histories[source]
                        or joints[arcs[slot]["source"]]["state"] != begin["state"]
                    ):
                        slot += 1
                    if slot == len(arcs):
                        return -1
                    if slot == count:
                        count += 1
                    elif score <= arcs[slot]["score"]:
                        continue
                    arc = arcs[slot]
                    arc["source"], arc["target"], arc["word"] = source, target, word
                    arc["acoustic"], arc["language"] = acoustic, language
                    arc["score"] = score
                for arc in arcs[before:count]:
                    rest = arc["score"] - joints[arc["source"]]["score"] + rests[target]
                    rests[arc["source"]] = max(rests[arc["source"]], rest)
                while ending >= 0 and not endings[ending]["score"] > floor:
                    ending = endings[ending]["next"]
                if ending < 0:
                    break
                word, ending = endings[ending]["word"], endings[ending]["next"]
                known, pauses = (table, peaks, joints, firsts), word == net.silence
                start = _onsets(back, *known, target, word, pauses, floor, work, onsets)
                latest = stop
    return count
