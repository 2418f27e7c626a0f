"""The search for the best words, given a table of state scores."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data import Array, ragged
from .._jit import beam as kernels
from .._jit.beam import NO_WORD, Network
from .._jit.beam_lattice import ARC, trace_lattice
from ..language._automaton import Automaton
from ._lattice import Lattice
from ._word_models import WordModels

_WIDENINGS = (1, 2, 4, 16, 64, np.inf)
_MAX_ARCS = 4**11
# Up to this many nodes in all, pruning could cost words and would save little time.
_EXACT_NODES = 2000
_TOKENS_PER_BEAM = 20


def free_loop(n_words: int) -> Automaton:
    """Let any word follow any other, at no price."""
    return Automaton(
        start=0,
        offsets=np.array([0, n_words]),
        arc_words=np.arange(n_words),
        arc_targets=np.zeros(n_words, int),
        arc_scores=np.zeros(n_words),
        backoff_targets=np.array([-1]),
        backoff_scores=np.zeros(1),
        final_scores=np.zeros(1),
    )


def _integers(values: Any) -> Array:
    return np.array(values, np.int64)


def _reals(values: Any) -> Array:
    return np.array(values, np.float64)


def _scaled(scores: Array, scale: float) -> Array:
    """What is impossible stays so, even at scale 0."""
    result = _reals(scores)
    result[result > -np.inf] *= scale
    return result


def _network(
    automaton: Automaton, models: WordModels, scale: float, penalty: float
) -> Network:
    n_words, n_states = len(models.words), len(automaton.final_scores)
    silence = NO_WORD if models.silence_scores is None else n_words
    skip, take = models.silence_scores or (0.0, -np.inf)
    pairs, copies = np.unique(
        _integers(automaton.arc_targets) * n_words + automaton.arc_words,
        return_inverse=True,
    )
    entries = np.flatnonzero(models.entry_scores > -np.inf)
    entry_offsets = len(models.edge_targets) + np.searchsorted(entries, models.offsets)
    return Network(
        start=int(automaton.start),
        arc_offsets=_integers(automaton.offsets),
        arc_words=_integers(automaton.arc_words),
        arc_copies=_integers(n_states + copies),
        arc_scores=_reals(automaton.arc_scores),
        arc_weights=_scaled(automaton.arc_scores, scale) - penalty,
        backoff_targets=_integers(automaton.backoff_targets),
        backoff_scores=_reals(automaton.backoff_scores),
        backoff_weights=_scaled(automaton.backoff_scores, scale),
        final_weights=_scaled(automaton.final_scores, scale),
        copy_words=_integers(np.append(np.full(n_states, silence), pairs % n_words)),
        copy_targets=_integers(np.append(np.arange(n_states), pairs // n_words)),
        node_offsets=_integers(models.offsets),
        states=_integers(models.states),
        entry_offsets=_integers(entry_offsets),
        exit_scores=_reals(models.exit_scores),
        edge_offsets=_integers(models.edge_offsets),
        edge_targets=_integers(np.append(models.edge_targets, entries)),
        edge_scores=_reals(np.append(models.edge_scores, models.entry_scores[entries])),
        branching=int(
            max(np.diff(models.edge_offsets).max(), np.diff(entry_offsets).max())
        ),
        silence=silence,
        skip_score=float(skip),
        take_score=float(take),
    )


def _backtrace(joints: Array, totals: Array) -> list[int]:
    """Return the joints of the best path, in order."""
    path, origins = [int(totals.argmax())], joints["origin"]
    while origins[path[-1]] >= 0:
        path.append(int(origins[path[-1]]))
    return path[::-1]


class Search:
    """An automaton and word models, made ready to decode many utterances.

    Tables have shape (n_tied_states, n_frames).
    """

    def __init__(
        self,
        automaton: Automaton,
        models: WordModels,
        lm_scale: float = 1.0,
        insertion_penalty: float = 0.0,
        beam: float = np.inf,
    ) -> None:
        self.net = _network(automaton, models, lm_scale, insertion_penalty)
        self.words = np.asarray(models.words).tolist()
        self.final_scores = automaton.final_scores
        self.lm_scale, self.insertion_penalty = lm_scale, insertion_penalty
        # A word pays on entry, so a penalty wider than the beam would bar all words.
        self.beam = float(beam) + abs(insertion_penalty)
        copied = self.net.copy_words[self.net.copy_words != NO_WORD]
        if np.diff(models.offsets)[copied].sum() <= _EXACT_NODES:
            self.beam = np.inf

    def _forward(self, rows: Array, keep_endings: bool) -> tuple[Array, ...] | None:
        """Widen the beam until a path ends. Add each joint's price of ending."""
        for beam in sorted({self.beam * factor for factor in _WIDENINGS}):
            max_tokens = max(_TOKENS_PER_BEAM * beam, float(_EXACT_NODES))
            joints, endings, peaks = kernels.search(
                self.net, rows, beam, max_tokens, keep_endings
            )
            last = np.flatnonzero((joints["frame"] == len(rows)) & (joints["open"] > 0))
            finals = np.full(len(joints), -np.inf)
            finals[last] = self.net.final_weights[joints["state"][last]]
            if finals.max() > -np.inf:
                return joints, endings, peaks, finals
        return None

    def best(self, table: Array) -> tuple[float, list[Any]]:
        """Return the best path's score and words, or -inf and none."""
        found = self._forward(np.array(table.T, np.float64, order="C"), False)
        if found is None:
            return -np.inf, []
        joints, _, _, finals = found
        totals = joints["score"] + finals
        codes = joints["word"][_backtrace(joints, totals)]
        silent = NO_WORD, self.net.silence
        return float(totals.max()), [self.words[c] for c in codes if c not in silent]

    def lattice(self, table: Array, beam: float) -> Lattice | None:
        """Return the paths within `beam` of the best, or None if there is no path."""
        rows = np.array(table.T, np.float64, order="C")
        found = self._forward(rows, True)
        if found is None:
            return None
        joints, endings, peaks, finals = found
        totals = joints["score"] + finals
        cutoff, slack = totals.max() - beam, 1e-8 + 1e-12 * np.abs(peaks).max()
        size, count = 4**7, -1
        while count < 0:
            if size > _MAX_ARCS:
                raise ValueError(
                    f"A lattice has more than {_MAX_ARCS} arcs. Lower lattice_beam."
                )
            arcs, size = np.empty(size, ARC), 4 * size
            count = trace_lattice(
                self.net,
                rows,
                joints,
                endings,
                peaks,
                finals.copy(),
                cutoff,
                slack,
                arcs,
            )
        arcs, last = arcs[:count][::-1], np.flatnonzero(totals > cutoff - slack)
        # Of arcs that tie, as homophones do, a lattice takes the last. So the search's
        # own path goes last.
        path, ends = _backtrace(joints, totals), joints[arcs["target"]]
        own = (arcs["source"] == ends["origin"]) & (arcs["word"] == ends["word"])
        arcs = arcs[np.argsort(own & np.isin(arcs["target"], path), kind="stable")]
        sources = np.append(arcs["source"], last)
        targets = np.append(arcs["target"], np.full(len(last), len(joints)))
        nodes = np.union1d(sources, targets)
        names = ragged([*self.words, None])  # Both silence and NO_WORD index the last.
        return Lattice(
            np.searchsorted(nodes, sources),
            np.searchsorted(nodes, targets),
            names[np.append(arcs["word"], np.full(len(last), NO_WORD))],
            times=np.append(joints["frame"][nodes[:-1]], len(rows)),
            acoustic=np.append(arcs["acoustic"], np.zeros(len(last))),
            language=np.append(
                arcs["language"], self.final_scores[joints["state"][last]]
            ),
            lm_scale=self.lm_scale,
            insertion_penalty=self.insertion_penalty,
        )
