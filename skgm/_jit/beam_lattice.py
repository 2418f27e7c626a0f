"""The backward pass that makes a lattice of a beam search's joints."""

from __future__ import annotations

import numpy as np

from .._data import Array
from ._compile import inline, kernel
from .beam import NO_WORD, Network, record

ARC = record("source target word", "acoustic language score")


@kernel
def _onsets(
    net: Network,
    table: Array,
    peaks: Array,
    word: int,
    stop: int,
    floor: float,
    out: Array,
) -> int:
    """Score the word from each frame up to `stop`, and return the earliest frame.

    Viterbi runs backwards, until not even a frame's best token could reach `floor`.
    """
    first, last = net.node_offsets[word], net.node_offsets[word + 1]
    tails, scores = net.exit_scores[first:last].copy(), np.empty(last - first)
    for frame in range(stop - 1, -1, -1):
        alive = False
        for node in range(last - first):
            scores[node] = -np.inf
            if peaks[frame] + tails[node] > floor:
                scores[node] = tails[node] + table[frame, net.states[first + node]]
                alive = True
        if not alive:
            return frame + 1
        out[frame] = _best_edge(net, net.entry_offsets, word, scores, first)
        for node in range(last - first):
            tails[node] = _best_edge(net, net.edge_offsets, first + node, scores, first)
    return 0


@inline
def _best_edge(
    net: Network, offsets: Array, row: int, scores: Array, first: int
) -> float:
    best = -np.inf
    for edge in range(offsets[row], offsets[row + 1]):
        best = max(best, net.edge_scores[edge] + scores[net.edge_targets[edge] - first])
    return best


@inline
def _language(net: Network, state: int, word: int, target: int) -> tuple[float, float]:
    """Return the score and the weight of the word's best arc between two states."""
    score, weight, best = 0.0, 0.0, -1
    while True:
        low, high = net.arc_offsets[state], net.arc_offsets[state + 1]
        arc = low + np.searchsorted(net.arc_words[low:high], word)
        if arc < high and net.arc_words[arc] == word:
            break
        score += net.backoff_scores[state]
        weight += net.backoff_weights[state]
        state = net.backoff_targets[state]
        if state < 0:
            return -np.inf, -np.inf
    while arc < high and net.arc_words[arc] == word:
        if net.copy_targets[net.arc_copies[arc]] == target and (
            best < 0 or net.arc_scores[arc] > net.arc_scores[best]
        ):
            best = arc
        arc += 1
    if best < 0:
        return -np.inf, -np.inf
    return score + net.arc_scores[best], weight + net.arc_weights[best]


@kernel
def trace_lattice(
    net: Network,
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

    count, onsets = 0, np.empty(len(table))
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
                    acoustic = net.skip_score if word < 0 else onsets[begin["frame"]]
                    language, weight = 0.0, 0.0
                    if word in (NO_WORD, net.silence):
                        if begin["open"] or begin["state"] != end["state"]:
                            continue
                        acoustic += 0.0 if word < 0 else net.take_score
                    elif begin["open"] and acoustic > -np.inf:
                        language, weight = _language(
                            net, begin["state"], word, end["state"]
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
                start = _onsets(net, table, peaks, word, stop, floor, onsets)
                latest = stop
    return count
