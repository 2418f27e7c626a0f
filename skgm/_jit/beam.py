"""Viterbi beam search over a prefix tree of words.

A token is a node of the tree in one state of the automaton, and exists only while it
is within the beam. Its score includes its look-ahead: the most that the automaton could
give any word below that node. A joint is a state and a junction at a boundary between
frames. It is open if a word may follow at once, and closed while the choice of a
silence is still to come.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._data import Array
from ._compile import helper, inline, kernel

NO_WORD = -1
_BINS = 128
_REGROWTH = 1.05


def record(integers: str, reals: str) -> np.dtype[Any]:
    fields = [(name, "i4") for name in integers.split()]
    return np.dtype(fields + [(name, "f8") for name in reals.split()], align=True)


TOKEN = record("state node origin span", "score ahead")
JOINT = record("frame state junction open origin word endings next", "score")
ENDING = record("word next", "score")
EDGE = record("target row span", "score")
_CACHED = record("state span", "score")


class Language(NamedTuple):
    """An `Automaton`. Weights are its scores after scaling and the insertion penalty.

    For the look-ahead, each state's arcs are listed again at `leaf_offsets`, sorted by
    the tree's leaves. Each of `spans` is a run of leaves.
    """

    offsets: Array
    words: Array
    targets: Array
    scores: Array
    weights: Array
    backoff_targets: Array
    backoff_scores: Array
    backoff_weights: Array
    leaf_offsets: Array
    leaves: Array
    leaf_weights: Array
    spans: Array


class Tree(NamedTuple):
    """`WordModels`. Each edge holds its target's tied state and span.

    `silence` is the word that ends a pause, or NO_WORD.
    """

    offsets: Array
    edges: Array
    exit_offsets: Array
    exit_words: Array
    exit_junctions: Array
    exit_scores: Array
    pausable: Array
    silence: int
    skip_score: float


@helper
def _room(array: Array, used: int, size: int) -> Array:
    if size <= len(array):
        return array
    larger = np.empty(2 * size, array.dtype)
    for index in range(used):
        larger[index] = array[index]
    return larger


@inline
def _bisect(values: Array, low: int, high: int, value: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _slot(size: int, state: int, span: int) -> int:
    return (int(np.int64(state)) * 40_503 + span) & (size - 1)


@inline
def _look_ahead(language: Language, cache: Array, state: int, span: int) -> float:
    """Bound the weight of any word in a span, from the bound after backing off."""
    backoffs, leaves = language.backoff_targets, language.leaves
    known, best = int(np.int64(state)), -np.inf
    while known >= 0:
        entry = cache[_slot(len(cache), known, span)]
        if entry["state"] == known and entry["span"] == span:
            best = entry["score"]
            break
        known = backoffs[known]
    while known != state:
        above = int(np.int64(state))
        while backoffs[above] != known:
            above = backoffs[above]
        known, best = above, best + language.backoff_weights[above]
        first, last = language.leaf_offsets[known], language.leaf_offsets[known + 1]
        arc = _bisect(leaves, first, last, language.spans[span, 0])
        while arc < last and leaves[arc] < language.spans[span, 1]:
            best = max(best, language.leaf_weights[arc])
            arc += 1
        entry = cache[_slot(len(cache), known, span)]
        entry["state"], entry["span"], entry["score"] = known, span, best
    return best


@helper
def _advance(
    language: Language,
    tree: Tree,
    cache: Array,
    row: Array,
    old: Array,
    offers: Array,
    heads: Array,
    new: Array,
    slots: Array,
    peak: float,
    beam: float,
) -> tuple[int, float]:
    """Move the tokens and the offers, which both lie grouped by state, on by a frame.

    `heads` gives each state's first offer, or -1.
    """
    offsets, edges = tree.offsets, tree.edges
    count, index, waiting = 0, 0, 0
    while index < len(old) or waiting < len(offers):
        if index < len(old):
            state = old[index]["state"]
        else:
            state = offers[waiting]["state"]
            waiting += 1
        first, offer = count, heads[state]
        heads[state] = -1
        while True:
            if index < len(old) and old[index]["state"] == state:
                source = old[index]
                index += 1
            elif 0 <= offer < len(offers) and offers[offer]["state"] == state:
                source = offers[offer]
                offer += 1
            else:
                break
            for number in range(offsets[source["node"]], offsets[source["node"] + 1]):
                edge, ahead = edges[number], source["ahead"]
                score = source["score"] + edge["score"] + row[edge["row"]]
                if not score > peak - beam:
                    continue
                if edge["span"] != source["span"]:
                    ahead = _look_ahead(language, cache, state, edge["span"])
                    score += ahead - source["ahead"]
                    if not score > peak - beam:
                        continue
                peak, node = max(peak, score), edge["target"]
                slot = slots[node]
                if not (first <= slot < count and new[slot]["node"] == node):
                    slot = slots[node] = count
                    token = new[slot]
                    token["state"], token["node"] = state, node
                    token["span"], token["ahead"] = edge["span"], ahead
                    count += 1
                elif score <= new[slot]["score"]:
                    continue
                new[slot]["score"], new[slot]["origin"] = score, source["origin"]
    return count, peak


@inline
def _start_floor(joints: Array, margin: float, max_starts: float) -> float:
    """Return the least score from which a word may start."""
    if margin == np.inf or not len(joints):
        return -np.inf
    peak = -np.inf
    for joint in joints:
        peak = max(peak, joint["score"])
    return peak - _narrow(joints, peak, margin, max_starts)


@helper
def _offer(
    language: Language,
    tree: Tree,
    cache: Array,
    joints: Array,
    first: int,
    margin: float,
    max_starts: float,
    heads: Array,
    offers: Array,
) -> tuple[int, int]:
    """Make a token at each joint. Return their number, and that of their edges.

    `heads` comes with each state's last joint, and leaves with its first offer.
    """
    pause, count, n_edges = len(tree.offsets) - 2, 0, 0
    floor = _start_floor(joints[first:], margin, max_starts)
    for last in range(first, len(joints)):
        state = joints[last]["state"]
        if heads[state] != last:  # Only a state's last joint is its head.
            continue
        heads[state], index = count, last
        while index >= 0:
            joint, offer = joints[index], offers[count]
            offer["state"], offer["origin"], index = state, index, joint["next"]
            if joint["open"] and joint["score"] >= floor:
                offer["node"] = pause - len(tree.pausable) + joint["junction"]
                offer["span"], offer["ahead"] = (
                    0,
                    _look_ahead(language, cache, state, np.int32(0)),  # type: ignore[arg-type]
                )
            elif not joint["open"] and tree.pausable[joint["junction"]]:
                offer["node"], offer["span"], offer["ahead"] = pause, -1, 0.0
            else:
                continue
            offer["score"] = joint["score"] + offer["ahead"]
            n_edges += tree.offsets[offer["node"] + 1] - tree.offsets[offer["node"]]
            count += 1
        if heads[state] == count:
            heads[state] = -1
    return count, n_edges


@inline
def _join(
    joints: Array,
    count: int,
    heads: Array,
    frame: int,
    state: int,
    junction: int,
    is_open: bool,
    origin: int,
    word: int,
    score: float,
) -> int:
    """Bring a path to its joint, which is made if new, and return its number."""
    slot = int(np.int64(heads[state]))
    while slot >= 0 and (
        joints[slot]["junction"] != junction or joints[slot]["open"] != is_open
    ):
        slot = joints[slot]["next"]
    if slot < 0:
        joint, slot = joints[count], count
        joint["frame"], joint["state"], joint["open"] = frame, state, is_open
        joint["junction"], joint["next"] = junction, heads[state]
        joint["score"], joint["endings"], heads[state] = -np.inf, -1, count
    joint = joints[slot]
    if score > joint["score"]:
        joint["score"], joint["origin"], joint["word"] = score, origin, word
    return slot


@helper
def _leave(
    language: Language,
    tree: Tree,
    tokens: Array,
    ends: Array,
) -> int:
    """Fill `ends` with the words that end, as joints. Return how many there are.

    If that is more than it holds, the rest are only counted.
    """
    offsets, words, count = language.offsets, language.words, 0
    for token in tokens:
        node = token["node"]
        for way in range(tree.exit_offsets[node], tree.exit_offsets[node + 1]):
            word, state = tree.exit_words[way], np.int64(token["state"])
            score = token["score"] - token["ahead"] + tree.exit_scores[way]
            arc, last = 0, 1
            while word != tree.silence and state >= 0:
                arc = last = _bisect(words, offsets[state], offsets[state + 1], word)
                while last < offsets[state + 1] and words[last] == word:
                    last += 1
                if last > arc:
                    break
                score += language.backoff_weights[state]
                state = language.backoff_targets[state]
            for each in range(arc, last):
                total, target = score, state
                if word != tree.silence:
                    total = score + language.weights[each]
                    target = language.targets[each]
                if total == -np.inf:
                    continue
                if count < len(ends):
                    end = ends[count]
                    end["state"], end["junction"] = target, tree.exit_junctions[way]
                    end["origin"], end["word"] = token["origin"], word
                    end["score"] = total
                count += 1
    return count


@helper
def _meet(
    tree: Tree,
    ends: Array,
    frame: int,
    joints: Array,
    count: int,
    heads: Array,
    endings: Array,
    n_endings: int,
) -> tuple[int, int]:
    """Bring ends to their joints, and open those. Note the endings, given room."""
    first = count
    for end in ends:
        word, score = end["word"], end["score"]
        is_open = tree.silence == NO_WORD or tree.silence == word
        slot = _join(
            joints,
            count,
            heads,
            frame,
            end["state"],
            end["junction"],
            is_open,
            end["origin"],
            word,
            score,
        )
        count = max(count, slot + 1)
        if not len(endings):
            continue
        same = joints[slot]["endings"]
        while same >= 0 and endings[same]["word"] != word:
            same = endings[same]["next"]
        if same >= 0:
            endings[same]["score"] = max(endings[same]["score"], score)
        else:
            ending = endings[n_endings]
            ending["word"], ending["score"] = word, score
            ending["next"], joints[slot]["endings"] = joints[slot]["endings"], n_endings
            n_endings += 1
    for index in range(first, count):
        joint = joints[index]
        score = joint["score"] + tree.skip_score
        if not joint["open"] and score > -np.inf:
            state, junction = joint["state"], joint["junction"]
            slot = _join(
                joints, count, heads, frame, state, junction, True, index, -1, score
            )
            count = max(count, slot + 1)
    return count, n_endings


@helper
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


@helper
def _prune(tokens: Array, floor: float, margin: float, leaders: Array) -> int:
    """Keep the tokens above `floor` and within `margin` of the best at their node."""
    for index in range(len(tokens) if margin < np.inf else 0):
        node = tokens[index]["node"]
        rival = leaders[node]
        is_stale = rival >= index or tokens[rival]["node"] != node
        if is_stale or tokens[index]["score"] > tokens[rival]["score"]:
            leaders[node] = index
    for token in tokens[: len(tokens) if margin < np.inf else 0]:
        if token["score"] < tokens[leaders[token["node"]]]["score"] - margin:
            token["score"] = -np.inf
    count = 0
    for index in range(len(tokens)):
        tokens[count] = tokens[index]
        count += tokens[index]["score"] >= floor
    return count


@helper
def _next_step(tree: Tree, tokens: Array, row: Array, peak: float) -> tuple[float, int]:
    """Bound the next peak from below by the best token's step, and count the edges."""
    bound, n_edges = -np.inf, 0
    for token in tokens:
        low, high = tree.offsets[token["node"]], tree.offsets[token["node"] + 1]
        n_edges += high - low
        for number in range(low, high if token["score"] == peak else low):
            edge = tree.edges[number]
            if edge["span"] == token["span"]:
                bound = max(bound, peak + edge["score"] + row[edge["row"]])
    return bound, n_edges


@kernel
def search(
    language: Language,
    tree: Tree,
    table: Array,
    old: Array,
    joints: Array,
    beam: float,
    max_beam: float,
    max_tokens: float,
    margin: float,
    max_starts: float,
    keep_endings: bool,
) -> tuple[Array, Array, Array, Array, float]:
    """Go on from these tokens and joints through a table (n_frames, n_states).

    The last joint only marks the frame that has been reached. A path is also dropped
    if one at the same place, in another state, leads it by `margin`. Given such a
    margin, words start from about `max_starts` joints at most. Return the tokens, the
    joints in order of time, their endings, each frame's best score, and the beam as it
    has narrowed.
    """
    start, n_joints, n_old = joints[-1]["frame"], len(joints) - 1, len(old)
    old, joints = old.copy(), joints.copy()
    new, offers = np.empty(1024, TOKEN), np.empty(1024, TOKEN)
    ends, endings = np.empty(1024, JOINT), np.empty(0, ENDING)
    heads = np.full(len(language.backoff_targets), -1, np.int32)
    slots, peaks = np.zeros(len(tree.offsets), np.int32), np.empty(len(table))
    size = 1024
    while size < min(2**16, 256 * len(table), len(heads) * len(language.spans)):
        size *= 2
    cache = np.empty(size, _CACHED)
    for entry in cache:
        entry["state"] = -1

    first, n_endings, peak = n_joints, 0, -np.inf
    while first and joints[first - 1]["frame"] == start:
        first -= 1
    for index in range(first, n_joints):
        state = joints[index]["state"]
        joints[index]["next"], heads[state] = heads[state], index
    for token in old:
        peak = max(peak, token["score"])

    for t in range(len(table)):
        offers = _room(offers, 0, n_joints - first + 1)
        n_offers, n_ways = _offer(
            language,
            tree,
            cache,
            joints[:n_joints],
            first,
            margin,
            max_starts,
            heads,
            offers,
        )
        peak, n_edges = _next_step(tree, old[:n_old], table[t], peak)
        new = _room(new, 0, n_ways + n_edges)
        n_old, peak = _advance(
            language,
            tree,
            cache,
            table[t],
            old[:n_old],
            offers[:n_offers],
            heads,
            new,
            slots,
            peak,
            beam,
        )
        old, new = new, old
        if n_old > max_tokens:
            beam = _narrow(old[:n_old], peak, beam, max_tokens)
        if beam < np.inf:
            n_old = _prune(old[:n_old], peak - beam, margin, slots)
        peaks[t], first = peak, n_joints
        # A narrowed beam recovers slowly, or it would flood the next frame.
        beam = min(max(beam * _REGROWTH, max_beam / _BINS), max_beam)

        n_ends = _leave(language, tree, old[:n_old], ends)
        if n_ends > len(ends):
            ends = _room(ends, 0, n_ends)
            _leave(language, tree, old[:n_old], ends)
        joints = _room(joints, n_joints, n_joints + 2 * n_ends + 1)
        if keep_endings:
            endings = _room(endings, n_endings, n_endings + n_ends)
        n_joints, n_endings = _meet(
            tree, ends[:n_ends], start + t + 1, joints, first, heads, endings, n_endings
        )
    mark = joints[n_joints]
    mark["frame"], mark["open"], mark["origin"] = start + len(table), False, -1
    mark["word"], mark["score"] = NO_WORD, -np.inf
    return old[:n_old], joints[: n_joints + 1], endings[:n_endings], peaks, beam


@kernel
def forget(tokens: Array, joints: Array) -> Array:
    """Return only the joints that a live path has passed, and renumber the origins."""
    numbers = np.zeros(len(joints), np.int64)
    for token in tokens:
        numbers[token["origin"]] = 1
    n_kept = 0
    for index in range(len(joints) - 1, -1, -1):
        joint = joints[index]
        numbers[index] |= joint["frame"] == joints[-1]["frame"]
        n_kept += numbers[index]
        if numbers[index] and joint["origin"] >= 0:
            numbers[joint["origin"]] = 1
    kept, count = np.empty(n_kept, JOINT), 0
    for index in range(len(joints)):
        if numbers[index]:
            kept[count], numbers[index] = joints[index], count
            if joints[index]["origin"] >= 0:
                kept[count]["origin"] = numbers[joints[index]["origin"]]
            count += 1
    for token in tokens:
        token["origin"] = numbers[token["origin"]]
    return kept
