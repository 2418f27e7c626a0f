"""Word networks: grammars that say which word strings may be spoken."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data import check_integer
from ..language._automaton import Automaton
from ._arcs import check_arcs, check_scores, count_nodes, on_paths, only_end

_MAX_ARCS = 10**7

Links = dict[int, list[tuple[int, float]]]


class WordNetwork:
    """A grammar for a `Recognizer`: a graph of words that may have cycles.

    Parameters
    ----------
    sources, targets : array-like of int of shape (n_arcs,)
        The nodes that each arc leaves and enters.
    words : array-like of shape (n_arcs,)
        None on a null arc.
    scores : array-like of shape (n_arcs,), default=None
        Log probabilities, which need not sum to 1. None is all zeros. A word string
        gets the score of its best path.
    start, end : int, default=None
        None is the one node that no arc enters, or leaves.

    Attributes
    ----------
    sources, targets, words, scores, start, end
    n_nodes : int

    See Also
    --------
    skgm.language.NGramModel : Learns which words follow which from text.

    Examples
    --------
    "call", and then any number of digits:

    >>> from skgm.recognition import WordNetwork
    >>> WordNetwork([0, 1, 1], [1, 1, 1], ["call", "one", "two"], end=1)
    <WordNetwork of 2 nodes and 3 arcs>
    """

    def __init__(
        self,
        sources: ArrayLike,
        targets: ArrayLike,
        words: Any,
        *,
        scores: ArrayLike | None = None,
        start: int | None = None,
        end: int | None = None,
    ) -> None:
        self.sources, self.targets, self.words = check_arcs(sources, targets, words)
        self.scores = check_scores(scores, "scores", len(self.words))
        self.n_nodes = count_nodes(self.sources, self.targets)
        if start is None:
            start = only_end(self.sources, self.targets, "start")
        if end is None:
            end = only_end(self.targets, self.sources, "end")
        self.start = check_integer(start, "start", 0)
        self.end = check_integer(end, "end", 0)
        if max(start, end) >= self.n_nodes or not (start == end or self._live().any()):
            raise ValueError(f"No path leads from node {start} to node {end}.")

    def __repr__(self) -> str:
        return f"<WordNetwork of {self.n_nodes} nodes and {len(self.words)} arcs>"

    def _live(self) -> Any:
        live = self.scores > -np.inf
        live[live] = on_paths(
            self.sources[live], self.targets[live], self.start, self.end
        )
        return live

    def _automaton(self, words: Any) -> Automaton:
        """Remove the null arcs, and number the words by their place in `words`."""
        codes = {word: code for code, word in enumerate(words)}
        nulls: Links = {}
        spoken: dict[int, list[tuple[int, int, float]]] = {}
        for arc in np.flatnonzero(self._live()):
            source, word = int(self.sources[arc]), self.words[arc]
            link = int(self.targets[arc]), float(self.scores[arc])
            if word is None:
                nulls.setdefault(source, []).append(link)
            elif word in codes:
                spoken.setdefault(source, []).append((codes[word], *link))
            else:
                raise ValueError(f"The network's word {word!r} has no model.")
        # Passing over nodes that offer no choice keeps a loop of words to one state.
        for links in spoken.values():
            for k, (code, node, score) in enumerate(links):
                while node not in spoken and node != self.end and len(nulls[node]) == 1:
                    node, step = nulls[node][0]
                    score += step
                links[k] = code, node, score

        nodes, states = [self.start], {self.start: 0}
        offsets, finals = [0], []
        arcs: list[tuple[int, int, float]] = []
        for node in nodes:
            closure = _null_closure(node, nulls)
            best: dict[tuple[int, int], float] = {}
            for via, so_far in closure.items():
                for code, target, score in spoken.get(via, ()):
                    if target not in states:
                        states[target] = len(nodes)
                        nodes.append(target)
                    key = code, states[target]
                    best[key] = max(best.get(key, -np.inf), so_far + score)
            arcs += [(*key, best[key]) for key in sorted(best)]
            if len(arcs) > _MAX_ARCS:
                raise ValueError(
                    f"Without its null arcs the network has over {_MAX_ARCS:,} arcs. "
                    "If it spells out a back-off model, use an NGramModel."
                )
            offsets.append(len(arcs))
            finals.append(closure.get(self.end, -np.inf))
        table = np.array(arcs, dtype=float).reshape(-1, 3)
        return Automaton(
            start=0,
            offsets=np.array(offsets),
            arc_words=table[:, 0].astype(np.int64),
            arc_targets=table[:, 1].astype(np.int64),
            arc_scores=table[:, 2].copy(),
            backoff_targets=np.full(len(nodes), -1),
            backoff_scores=np.zeros(len(nodes)),
            final_scores=np.array(finals),
        )


def _null_closure(start: int, nulls: Links) -> dict[int, float]:
    """Score the best path of null arcs from `start` to each node that has one."""
    best, queue = {start: 0.0}, deque([(start, 0.0, 0)])
    while queue:
        node, so_far, n_steps = queue.popleft()
        if n_steps >= len(best):
            raise ValueError(
                f"A cycle of null arcs that leads to node {node} has a positive score, "
                "so no path is best."
            )
        if so_far < best[node]:
            continue
        for target, score in nulls.get(node, ()):
            if so_far + score > best.get(target, -np.inf) + 1e-12:
                best[target] = so_far + score
                queue.append((target, so_far + score, n_steps + 1))
    return best
