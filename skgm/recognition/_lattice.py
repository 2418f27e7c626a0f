"""Word lattices."""

from __future__ import annotations

import heapq
import math
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data import Array, check_integer, check_real
from ._arcs import (
    check_arcs,
    check_scores,
    count_nodes,
    is_word,
    on_paths,
    only_end,
    sorted_arcs,
)
from ._lattice_passes import log_posteriors, regrets_of, scores_through, sweeps

_ROUNDING = 1e-12


class Lattice:
    """The likely word strings of one utterance, as a graph with no cycle.

    An arc scores `acoustic + lm_scale * language`, less `insertion_penalty` if it has
    a word. A path runs from the one node that no arc enters to the one that none
    leaves, and scores the sum of its arcs.

    Parameters
    ----------
    sources, targets : array-like of int of shape (n_arcs,)
        The nodes that each arc leaves and enters.
    words : array-like of shape (n_arcs,)
        None on a null arc, such as optional silence.
    times : array-like of shape (n_nodes,), default=None
        In frames. An arc covers `X[times[source]:times[target]]`.
    acoustic, language : array-like of shape (n_arcs,), default=None
        Natural logarithms. None is all zeros.
    lm_scale : float, default=1.0
    insertion_penalty : float, default=0.0

    Attributes
    ----------
    sources, targets, words, times, acoustic, language, lm_scale, insertion_penalty
        As given. Assign new scores or scales to rescore the lattice.
    n_nodes, start, end : int

    See Also
    --------
    Recognizer.predict_lattices : Makes them.
    ConfusionNetwork : Lines the rival words up in slots.

    References
    ----------
    .. [1] S. Young, "A review of large-vocabulary continuous-speech recognition", IEEE
       Signal Processing Magazine 13(5), 1996.

    Examples
    --------
    >>> from skgm.recognition import Lattice
    >>> lattice = Lattice([0, 0, 1], [1, 1, 2], ["no", "a", "way"], acoustic=[0, -1, 0])
    >>> lattice.n_best(2)
    [(0.0, ['no', 'way']), (-1.0, ['a', 'way'])]
    >>> lattice.posteriors().round(2)
    array([0.73, 0.27, 1.  ])
    """

    def __init__(
        self,
        sources: ArrayLike,
        targets: ArrayLike,
        words: Any,
        *,
        times: ArrayLike | None = None,
        acoustic: ArrayLike | None = None,
        language: ArrayLike | None = None,
        lm_scale: float = 1.0,
        insertion_penalty: float = 0.0,
    ) -> None:
        self.sources, self.targets, self.words = check_arcs(sources, targets, words)
        self.acoustic = check_scores(acoustic, "acoustic", len(self.words))
        self.language = check_scores(language, "language", len(self.words))
        self.lm_scale, self.insertion_penalty = lm_scale, insertion_penalty
        self.n_nodes = count_nodes(self.sources, self.targets)
        sorted_arcs(self.sources, self.targets)
        self.start = only_end(self.sources, self.targets, "start")
        self.end = only_end(self.targets, self.sources, "end")
        self.times = None if times is None else self._check_times(np.array(times))
        sweeps(self, self.scores, best=True)

    def __repr__(self) -> str:
        return f"<Lattice of {self.n_nodes} nodes and {len(self.words)} arcs>"

    def _check_times(self, times: Array) -> Array:
        if times.ndim != 1 or len(times) < self.n_nodes:
            raise ValueError(
                f"times has the shape {times.shape}, for {self.n_nodes} nodes."
            )
        if times.dtype.kind not in "iuf" or not np.isfinite(times).all():
            raise ValueError("times must be finite numbers.")
        if (back := times[self.targets] < times[self.sources]).any():
            arc = back.argmax()
            raise ValueError(
                f"The arc from node {self.sources[arc]} to node {self.targets[arc]} "
                "goes back in time."
            )
        return times[: self.n_nodes]

    @property
    def scores(self) -> Array:
        """Each arc's whole score, of shape (n_arcs,)."""
        check_real(self.lm_scale, "lm_scale")
        if not math.isfinite(self.insertion_penalty):
            raise ValueError(f"insertion_penalty is {self.insertion_penalty}.")
        n_arcs = len(self.words)
        scores = check_scores(self.acoustic, "acoustic", n_arcs)
        with np.errstate(over="ignore", invalid="ignore"):
            if self.lm_scale:
                scores += self.lm_scale * check_scores(
                    self.language, "language", n_arcs
                )
            scores -= self.insertion_penalty * is_word(self.words)
        return check_scores(scores, "its scaled score", n_arcs)

    def posteriors(self, acoustic_scale: float | None = None) -> Array:
        """Compute the probability that the path takes each arc.

        Parameters
        ----------
        acoustic_scale : float, default=None
            A path has the weight `exp(acoustic_scale * score)`, so the best stays the
            best. None is `1 / lm_scale`, which leaves the language model unscaled.

        Returns
        -------
        ndarray of shape (n_arcs,)
            They sum to 1 over the arcs that cross any moment.
        """
        return np.exp(log_posteriors(self, acoustic_scale))

    def prune(
        self,
        beam: float | None = None,
        *,
        min_posterior: float = 0.0,
        acoustic_scale: float | None = None,
    ) -> Lattice:
        """Drop unlikely arcs, and those left stranded. The best path always stays.

        Parameters
        ----------
        beam : float, default=None
            An arc needs a path that scores within this of the best.
        min_posterior : float, default=0.0
            An arc needs this posterior.
        acoustic_scale : float, default=None
            As in `posteriors`.

        Returns
        -------
        Lattice
            A new one, with its nodes renumbered in the same order.
        """
        scores = self.scores
        gaps = -scores_through(self, scores, best=True)
        # Sums along one path differ in their last digits from arc to arc.
        slack = _ROUNDING * np.abs(scores[np.isfinite(scores)]).sum()
        keep = np.isfinite(gaps)
        if beam is not None and beam != np.inf:
            keep &= gaps <= check_real(beam, "beam") + slack
        if check_real(min_posterior, "min_posterior"):
            keep &= self.posteriors(acoustic_scale) >= min_posterior
        keep[self._best_arcs()] = True
        arcs = np.flatnonzero(keep)
        arcs = arcs[
            on_paths(self.sources[arcs], self.targets[arcs], self.start, self.end)
        ]
        nodes = np.union1d(self.targets[arcs], [self.start])
        return Lattice(
            np.searchsorted(nodes, self.sources[arcs]),
            np.searchsorted(nodes, self.targets[arcs]),
            self.words[arcs],
            times=None if self.times is None else self.times[nodes],
            acoustic=np.asarray(self.acoustic)[arcs],
            language=np.asarray(self.language)[arcs],
            lm_scale=self.lm_scale,
            insertion_penalty=self.insertion_penalty,
        )

    def _rounded_regrets(self) -> tuple[float, Array]:
        """Make ties exact, so that the order of the arcs breaks them, not rounding."""
        best, regrets = regrets_of(self)
        return best, np.where(regrets > _ROUNDING * abs(best), regrets, 0.0)

    def _best_arcs(self) -> list[int]:
        order = np.argsort(-self._rounded_regrets()[1], kind="stable")
        choices = dict(zip(self.sources[order].tolist(), order.tolist()))
        arcs, node = [], self.start
        while node != self.end:
            arcs.append(choices[node])
            node = int(self.targets[arcs[-1]])
        return arcs

    def best_path(self) -> list[Any]:
        """Find the words of the path that scores highest. Later arcs win ties.

        Returns
        -------
        list of words
        """
        return [word for word in self.words[self._best_arcs()] if word is not None]

    def n_best(self, n: int) -> list[tuple[float, list[Any]]]:
        """Find the best distinct word strings.

        Parameters
        ----------
        n : int

        Returns
        -------
        list of (float, list of words)
            At most `n` strings, best first, each with the score of its best path.
        """
        check_integer(n, "n", 1)
        best, regrets = self._rounded_regrets()
        leaving: dict[int, list[tuple[float, int, Any]]] = {}
        for arc in np.flatnonzero(regrets < np.inf):
            leaving.setdefault(int(self.sources[arc]), []).append(
                (float(regrets[arc]), int(self.targets[arc]), self.words[arc])
            )
        # A* over (node, words so far). Ties go to the newest entry, so that the search
        # finishes one of many equal paths before it starts the next.
        clock = count(0, -1)
        heap = [(0.0, next(clock), self.start, 0, None)]
        numbers: dict[tuple[int, Any], int] = {}
        seen, found = set(), list[tuple[float, int]]()
        while heap and len(found) < n:
            loss, _, node, prefix, word = heapq.heappop(heap)
            if word is not None:
                prefix = numbers.setdefault((prefix, word), len(numbers) + 1)
            if (node, prefix) in seen:
                continue
            seen.add((node, prefix))
            if node == self.end:
                found.append((best - loss, prefix))
            for regret, target, word in leaving.get(node, ()):
                heapq.heappush(heap, (loss + regret, next(clock), target, prefix, word))
        links, strings = list(numbers), []
        for score, prefix in found:
            words = []
            while prefix:
                prefix, word = links[prefix - 1]
                words.append(word)
            strings.append((score, words[::-1]))
        return strings
