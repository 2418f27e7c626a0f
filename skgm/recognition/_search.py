"""The search for the best words, given a table of state scores."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .._data import Array, ragged
from .._jit import beam as kernels
from .._jit.beam import EDGE, JOINT, NO_WORD, TOKEN, Language, Tree
from .._jit.beam_lattice import ARC, Reversed, trace_lattice
from ..language._automaton import Automaton
from ._lattice import Lattice
from ._units import runs
from ._word_models import WordModels

_WIDENINGS = (1, 2, 4, 16, 64, np.inf)
_MAX_ARCS = 4**11
# Up to this many nodes in all, pruning could cost words and would save little time.
_EXACT_NODES = 2000
_TOKENS_PER_BEAM = 4
# Each start tries all the first phones, so few are made for the tokens allowed.
_START_FRACTION = 0.02
# Two paths at one node differ only in their histories, for which an n-gram may yet make
# up. They keep this fraction of the beam for each unit of `lm_scale`.
_HISTORY_FRACTION = 0.05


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


def _language(
    automaton: Automaton, models: WordModels, scale: float, penalty: float
) -> Language:
    weights = _scaled(automaton.arc_scores, scale) - penalty
    # An arc is listed once for each pronunciation of its word.
    n_leaves = np.bincount(models.leaves, minlength=len(models.words))
    arcs, turns = runs(n_leaves[automaton.arc_words])
    firsts = (np.cumsum(n_leaves) - n_leaves)[automaton.arc_words[arcs]]
    leaves = np.argsort(models.leaves)[firsts + turns]
    states = runs(np.diff(automaton.offsets))[0][arcs]
    order = np.argsort(states * len(models.leaves) + leaves)
    return Language(
        _integers(automaton.offsets),
        _integers(automaton.arc_words),
        _integers(automaton.arc_targets),
        _reals(automaton.arc_scores),
        weights,
        _integers(automaton.backoff_targets),
        _reals(automaton.backoff_scores),
        _scaled(automaton.backoff_scores, scale),
        _integers(np.searchsorted(arcs, automaton.offsets)),
        np.array(leaves[order], np.int32),
        weights[arcs[order]],
        _integers(models.spans),
    )


def _tree(models: WordModels) -> Tree:
    edges = np.empty(len(models.targets), EDGE)
    edges["target"], edges["score"] = models.targets, models.scores
    edges["row"] = models.states[models.targets]
    edges["span"] = models.node_spans[models.targets]
    return Tree(
        np.array(models.offsets, np.int32),
        edges,
        np.array(models.exit_offsets, np.int32),
        _integers(models.exit_words),
        _integers(models.exit_junctions),
        _reals(models.exit_scores),
        np.array(models.pausable, bool),
        NO_WORD if models.skip_score is None else len(models.words),
        models.skip_score or 0.0,
    )


def _backtrace(joints: Array, last: int) -> list[int]:
    """Return the joints of the path that ends at `last`, in order."""
    path, origins = [last], joints["origin"]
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
        self.models, self.tree = models, _tree(models)
        self.language = _language(automaton, models, lm_scale, insertion_penalty)
        self.words = np.asarray(models.words).tolist()
        self.first_state, self.final_scores = automaton.start, automaton.final_scores
        self.final_weights = _scaled(automaton.final_scores, lm_scale)
        self.lm_scale, self.insertion_penalty = lm_scale, insertion_penalty
        # A word pays on entry, so a penalty wider than the beam would bar all words.
        self.beam = float(beam) + abs(insertion_penalty)
        if len(models.states) * len(self.final_scores) <= _EXACT_NODES:
            self.beam = np.inf
        # A grammar may forbid the rest of the leading path, so no lead is safe there.
        backs_off = (automaton.backoff_targets >= 0).any()
        self.history_fraction = (
            _HISTORY_FRACTION * max(lm_scale, 1) if backs_off else np.inf
        )

    def begin(self) -> tuple[Array, Array]:
        """Return the tokens and joints that come before any frame."""
        joints = np.zeros(3, JOINT)
        joints["state"], joints["word"], joints["endings"] = self.first_state, -1, -1
        joints["origin"], joints["open"] = [-1, 0, -1], [False, True, False]
        joints["score"] = 0.0, self.tree.skip_score, -np.inf
        if self.tree.silence == NO_WORD:
            joints = joints[1:]
            joints["origin"] = -1
        return np.empty(0, TOKEN), joints

    def advance(
        self,
        rows: Array,
        tokens: Array,
        joints: Array,
        beam: float,
        widest: float,
        keep_endings: bool = False,
    ) -> tuple[Array, Array, Array, Array, float]:
        """Search on through scores of shape (n_frames, n_tied_states)."""
        max_tokens = max(_TOKENS_PER_BEAM * widest, _EXACT_NODES / 2)
        # A word ends at several junctions if contexts cross words.
        max_starts = max_tokens * _START_FRACTION * min(len(self.tree.pausable), 5)
        limits = beam, widest, max_tokens, self.history_fraction * widest, max_starts
        return kernels.search(
            self.language, self.tree, rows, tokens, joints, *limits, keep_endings
        )

    def finals(self, joints: Array) -> Array:
        """Return each joint's price of ending the utterance."""
        last = np.flatnonzero(joints["frame"] == joints["frame"][-1])[:-1]
        last = last[
            (joints["open"][last] > 0) & self.tree.pausable[joints["junction"][last]]
        ]
        finals = np.full(len(joints), -np.inf)
        finals[last] = self.final_weights[joints["state"][last]]
        return finals

    def words_to(self, joints: Array, last: int) -> list[Any]:
        """Return the words on the best path to a joint."""
        codes = joints["word"][_backtrace(joints, last)].tolist()
        return [self.words[code] for code in codes if 0 <= code < len(self.words)]

    def _forward(self, rows: Array, keep_endings: bool) -> tuple[Array, ...] | None:
        """Widen the beam until a path ends. Add each joint's price of ending."""
        for beam in sorted({self.beam * factor for factor in _WIDENINGS}):
            found = self.advance(rows, *self.begin(), beam, beam, keep_endings)
            _, joints, endings, peaks, _ = found
            finals = self.finals(joints)
            if (joints["score"] + finals).max() > -np.inf:
                return joints[:-1], endings, peaks, finals[:-1]
        return None

    def best(self, table: Array) -> tuple[float, list[Any]]:
        """Return the best path's score and words, or -inf and none."""
        found = self._forward(np.array(table.T, np.float64, order="C"), False)
        if found is None:
            return -np.inf, []
        joints, _, _, finals = found
        totals = joints["score"] + finals
        return float(totals.max()), self.words_to(joints, int(totals.argmax()))

    @cached_property
    def _reversed(self) -> Reversed:
        models = self.models
        edges, exits = np.argsort(models.targets), np.argsort(models.exit_words)
        n_nodes, n_words = len(models.states), len(self.words) + 1
        return Reversed(
            _integers(models.states),
            np.searchsorted(models.targets[edges], np.arange(n_nodes + 1)),
            runs(np.diff(models.offsets))[0][edges],
            _reals(models.scores[edges]),
            np.searchsorted(models.exit_words[exits], np.arange(n_words + 1)),
            runs(np.diff(models.exit_offsets))[0][exits],
            _integers(models.exit_junctions[exits]),
            _reals(models.exit_scores[exits]),
        )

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
                self.language,
                self.tree,
                self._reversed,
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
        path, ends = _backtrace(joints, int(totals.argmax())), joints[arcs["target"]]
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
