"""The mapping from base forms to surface forms: a chain of edits, and its trees.

With V phones, code V is the edge of the word in a base form and an unknown phone in a
surface form. The edits are: keep, delete, V + 1 substitutions and V + 1 insertions.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from .._data import Array
from .._jit.edit import transduce
from ._pronunciation_lexicon import Phones

MAX_LENGTH = 200
_BLOCK = 1000
_N_ALIGNMENTS = 5
# Edits with a lower posterior are not counted.
_FLOOR = 0.01
# The imagined edits that pull a phone's table towards that of all phones.
_POOLED_COUNT = 5.0

Tree = dict[str, Array]


class Packed(NamedTuple):
    codes: Array
    offsets: Array


class Pairs(NamedTuple):
    """Each observation beside each base form of its word."""

    owners: Array
    log_priors: Array
    bases: list[Phones]
    surfaces: list[Phones]

    @classmethod
    def of(cls, lexicon: Any, observed: Sequence[tuple[Any, Phones]]) -> Pairs:
        owners, priors, bases, surfaces = zip(
            *(
                (index, prior, base, surface)
                for index, (word, surface) in enumerate(observed)
                for base, prior in lexicon[word].items()
                if prior > 0
            )
        )
        return cls(np.array(owners), np.log(priors), list(bases), list(surfaces))

    def totals(self, scores: Array) -> Array:
        """Sum the likelihoods over each observation's base forms."""
        starts = np.flatnonzero(np.diff(self.owners, prepend=-1))
        return np.logaddexp.reduceat(scores + self.log_priors, starts)


class Edits:
    """The probabilities of edits, rebuilt from a fitted model's arrays and trees."""

    def __init__(
        self,
        phones: Array,
        classes: Mapping[str, Sequence[str]],
        context: int,
        smoothing: float,
        table: Array | None = None,
        trees: Mapping[str, Tree] | None = None,
    ):
        self.phones, self.classes = list(phones), classes
        self.codes = {phone: code for code, phone in enumerate(self.phones)}
        self.edge = len(self.phones)
        self.offsets = [o for o in range(-context, context + 1) if o]
        self.smoothing, self.trees = smoothing, dict(trees or {})
        self.table = self._start() if table is None else table

    def edit_names(self) -> list[str]:
        names = [*self.phones, "an unknown phone"]
        changes = [f"{verb} {name}" for verb in ("say", "insert") for name in names]
        return ["keep", "delete", *changes]

    def question_names(self) -> list[str]:
        names = [*self.phones, "the edge", *self.classes]
        return [f"{offset:+d} is {name}" for offset in self.offsets for name in names]

    def pack(self, forms: Sequence[Phones], *, ends: bool) -> Packed:
        longest = max(forms, key=len)
        if len(longest) > MAX_LENGTH:
            raise ValueError(
                f"The pronunciation '{' '.join(longest[:8])} ...' has {len(longest)} "
                f"phones, but the limit is {MAX_LENGTH}."
            )
        phones = chain.from_iterable((*form, "") if ends else form for form in forms)
        codes = np.array([self.codes.get(p, self.edge) for p in phones], np.int64)
        return Packed(codes, np.cumsum([0, *(len(form) + ends for form in forms)]))

    def probabilities(self, bases: Packed) -> Array:
        """Return the table of each slot, of shape (n_slots, 2, n_edits)."""
        result = self.table[bases.codes]
        if self.trees:
            neighbours = self._neighbours(bases)
        for code in np.unique(bases.codes):
            if (tree := self.trees.get(self._name(code))) is not None:
                slots = np.flatnonzero(bases.codes == code)
                leaves = _leaves(tree, self._answers(neighbours[slots]))
                counted, inherited = self._shrunk(tree)
                edits = inherited[leaves, None] * self.table[code, 0]
                edits[:, tree["edits"]] += counted[leaves]
                result[slots, 0] = edits
        return result

    def score(self, pairs: Pairs) -> Array:
        """Return the log likelihood of each observation."""
        scores = []
        for start in range(0, len(pairs.bases), _BLOCK):
            bases = self.pack(pairs.bases[start : start + _BLOCK], ends=True)
            surfaces = self.pack(pairs.surfaces[start : start + _BLOCK], ends=False)
            table, rows = _log(self.probabilities(bases)), np.arange(len(bases.codes))
            scores.append(transduce(table, rows, *bases, *surfaces, 1.0)[0])
        return pairs.totals(np.concatenate(scores))

    def learn(self, pairs: Pairs, weights: Array, min_gain: float) -> None:
        """Align by EM without context, then grow trees on the expected edits."""
        bases = self.pack(pairs.bases, ends=True)
        surfaces = self.pack(pairs.surfaces, ends=False)
        for _ in range(_N_ALIGNMENTS):
            scores, events, counts = transduce(
                _log(self.table), bases.codes, *bases, *surfaces, _FLOOR
            )
            pair, slots, inserted, edits = events.T
            logs = scores + pairs.log_priors - pairs.totals(scores)[pairs.owners]
            counts = counts * (weights[pairs.owners] * np.exp(logs))[pair]
            codes, sums = bases.codes[slots], np.zeros_like(self.table)
            np.add.at(sums, (codes, inserted, edits), counts)
            self.table = self._estimate(sums)
        if not self.offsets:
            return
        neighbours = self._neighbours(bases)
        for code in np.unique(codes):
            own = (codes == code) & (inserted == 0) & (counts > 0)
            cases = np.column_stack([neighbours[slots[own]], edits[own]])
            cases, inverse = np.unique(cases, axis=0, return_inverse=True)
            sizes = np.bincount(inverse.ravel(), counts[own])
            if sizes.sum() > _FLOOR and np.ptp(cases[:, -1]):
                tree = self._grow(cases, sizes, min_gain)
                if len(tree["questions"]) > 1:
                    self.trees[self._name(code)] = tree

    def _grow(self, cases: Array, sizes: Array, min_gain: float) -> Tree:
        """Return plain arrays: a stored scikit-learn tree is tied to its version."""
        tree = DecisionTreeClassifier(
            criterion="entropy",
            # scikit-learn counts in bits for each sample.
            min_impurity_decrease=min_gain / math.log(2) / sizes.sum(),
            random_state=0,
        )
        if 2 * len(np.unique(cases[:, -1])) > len(cases):
            # scikit-learn would warn that so many classes look like a regression.
            cases, sizes = np.repeat(cases, 2, axis=0), np.repeat(sizes / 2, 2)
        nodes = tree.fit(self._answers(cases[:, :-1]), cases[:, -1], sizes).tree_
        return {
            "questions": nodes.feature.copy(),
            "children": np.column_stack([nodes.children_left, nodes.children_right]),
            "edits": tree.classes_,
            "counts": nodes.value[:, 0] * nodes.weighted_n_node_samples[:, None],
        }

    def _name(self, code: int) -> str:
        return self.phones[code] if code < self.edge else ""

    def _start(self) -> Array:
        n_symbols = self.edge + 1
        row = np.r_[0.85, 0.05, np.full(2 * n_symbols, 0.05 / n_symbols)]
        return self._legal(np.tile(row, (n_symbols, 2, 1)))

    def _legal(self, table: Array) -> Array:
        """Rule out impossible edits. Those of known phones then sum to 1."""
        edge = self.edge
        table[np.arange(edge), :, 2 + np.arange(edge)] = 0
        table[edge, :, 1 : edge + 3] = 0
        known = table.sum(axis=2) - table[..., edge + 2] - table[..., -1]
        return table / known[..., None]

    def _estimate(self, counts: Array) -> Array:
        pooled = self._legal(counts[:-1].sum(axis=0) + self._start())
        return self._legal(counts + _POOLED_COUNT * pooled)

    def _neighbours(self, bases: Packed) -> Array:
        lengths = np.diff(bases.offsets)
        first = np.repeat(bases.offsets[:-1], lengths)[:, None]
        last = np.repeat(bases.offsets[1:] - 1, lengths)[:, None]
        places = np.arange(len(bases.codes))[:, None] + self.offsets
        return bases.codes[np.where((places < first) | (places > last), last, places)]

    @cached_property
    def _memberships(self) -> Array:
        names = [*self.phones, ""]
        classes = [np.isin(names, list(each)) for each in self.classes.values()]
        return np.column_stack([np.eye(len(names)), *classes]).astype(np.float32)

    def _answers(self, neighbours: Array) -> Array:
        return self._memberships[neighbours].reshape(len(neighbours), -1)

    def _shrunk(self, tree: Tree) -> tuple[Array, Array]:
        """Shrink each node towards its parent; return its own part and the root's."""
        sizes, (left, right) = tree["counts"].sum(axis=1), tree["children"].T
        borrowed = self.smoothing / (sizes + self.smoothing)
        counted = tree["counts"] / (sizes + self.smoothing)[:, None]
        counted[0], inherited = 0, np.ones(len(sizes))
        level = np.zeros(1, int)
        while len(parents := level[left[level] >= 0]):
            level, parents = np.r_[left[parents], right[parents]], np.tile(parents, 2)
            counted[level] += borrowed[level, None] * counted[parents]
            inherited[level] = borrowed[level] * inherited[parents]
        return counted, inherited


def _leaves(tree: Tree, answers: Array) -> Array:
    nodes = np.zeros(len(answers), int)
    while len(rows := np.flatnonzero(tree["questions"][nodes] >= 0)):
        yes = answers[rows, tree["questions"][nodes[rows]]].astype(int)
        nodes[rows] = tree["children"][nodes[rows], yes]
    return nodes


def _log(table: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(table)
