"""All the words' HMMs as one prefix tree, the form in which a search sees them."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from .._data import Array, ragged
from ._units import Context, Units, in_context


class WordModels(NamedTuple):
    """A graph of emitting nodes, with scores as natural logarithms.

    Node n emits from the tied state `states[n]`, and has the edges
    `offsets[n]:offsets[n + 1]`. After the nodes, `offsets` goes on with the ways in
    from each junction, and last with those into a pause. A junction is what the next
    word needs to know of the one before. Paths start at junction 0, and may pause or
    end only at a `pausable` one.

    Words end at `exit_offsets[n]:exit_offsets[n + 1]`, each at a junction. A pause ends
    as the word `len(words)`. It may come once before, between and after the words,
    unseen by the language model. Leaving it out costs `skip_score`, which is None if
    there are no pauses.

    `leaves` lists each pronunciation's word, so that those below node n are a run, row
    `node_spans[n]` of `spans`. Row 0 holds them all, and a pause's nodes have -1.
    """

    words: Array
    states: Array
    offsets: Array
    targets: Array
    scores: Array
    exit_offsets: Array
    exit_words: Array
    exit_junctions: Array
    exit_scores: Array
    pausable: Array
    skip_score: float | None
    leaves: Array
    spans: Array
    node_spans: Array


class _Branch(NamedTuple):
    """One HMM for a unit. At a word's edges, it serves only some neighbours."""

    unit: Any
    states: tuple[int, ...]
    # The units that it may follow, and what they see of it.
    entry: tuple[frozenset[Any], Any] | None
    junction: int


class _Builder:
    """Collects arcs between joins, which are numbered as they are first named."""

    def __init__(self, units: Units) -> None:
        self.units, self.across = units, units.crosses_words
        chains = [chain for variants in units.lexicon.values() for chain in variants]
        self.heads, self.tails = (
            list(dict.fromkeys([None, *(self._seen(chain[k]) for chain in chains)]))
            for k in (0, -1)
        )
        self.junctions = {(None, frozenset(self.heads)): 0}
        self.steps: dict[tuple[_Branch, ...], int] = {}
        self.step = cache(self._step)
        self.joins: dict[Any, int] = {}
        self.arcs: list[tuple[int, int, Any, tuple[int, ...], float, int]] = []
        self.spans: dict[tuple[int, int], int] = {(0, len(chains)): 0}

    def _seen(self, unit: Any) -> Any:
        return self.units.seen_across(unit) if self.across else None

    def _step(self, left: Any, unit: Any, right: Any) -> int:
        """Number the set of HMMs that a unit needs between these neighbours."""
        chain = tuple(each for each in (left, unit, right) if each is not None)
        groups: dict[Any, list[Any]] = {}
        for before in self.tails if left is None else [None]:
            afters: dict[tuple[int, ...], list[Any]] = {}
            for after in self.heads if right is None else [None]:
                context = in_context(
                    chain, left is not None, before, after, self.across
                )
                afters.setdefault(self.units.states_of(context), []).append(after)
            for states, own in afters.items():
                key = self._seen(unit), frozenset(own)
                junction = 0
                if right is None:
                    junction = self.junctions.setdefault(key, len(self.junctions))
                groups.setdefault((states, junction), []).append(before)
        branches = tuple(
            _Branch(
                unit,
                states,
                (frozenset(befores), self._seen(unit)) if left is None else None,
                junction,
            )
            for (states, junction), befores in groups.items()
        )
        return self.steps.setdefault(branches, len(self.steps))

    def add(
        self,
        start: Any,
        end: Any,
        unit: Any = None,
        states: tuple[int, ...] = (),
        chance: float = 1.0,
        span: int = -1,
    ) -> None:
        source = self.joins.setdefault(start, len(self.joins))
        target = self.joins.setdefault(end, len(self.joins))
        self.arcs.append((source, target, unit, states, chance, span))

    def add_words(self) -> list[int]:
        """Add the tree, and return the word of each leaf."""
        leaves = sorted(
            (tuple(map(self.step, (None, *chain), chain, (*chain[1:], None))), word, p)
            for word, variants in enumerate(self.units.lexicon.values())
            for chain, p in variants.items()
        )
        steps, bounds = list(self.steps), dict[tuple[int, ...], list[int]]()
        for leaf, (path, word, chance) in enumerate(leaves):
            for depth in range(1, len(path) + 1):
                bounds.setdefault(path[:depth], [leaf, 0])[1] = leaf + 1
            for junction in {branch.junction for branch in steps[path[-1]]}:
                self.add((path, junction), ("end", word, junction), chance=chance)
        # A search reads a node's children together, so they are numbered together.
        for path, (low, high) in sorted(bounds.items(), key=lambda item: len(item[0])):
            span = self.spans.setdefault((low, high), len(self.spans))
            for unit, states, entry, junction in steps[path[-1]]:
                start = entry or (path[:-1], 0)
                self.add(start, (path, junction), unit, states, 1.0, span)
        entries = dict.fromkeys(b.entry for step in steps for b in step if b.entry)
        for (tail, afters), junction in self.junctions.items():
            self.add(junction, "nowhere")  # It is a node, even if no word can follow.
            for befores, head in entries:
                if head in afters and tail in befores:
                    self.add(junction, (befores, head))
        return [word for _, word, _ in leaves]

    def add_pauses(self) -> None:
        """A pause is silence, or a filler with optional silence on each side."""
        units, silence = self.units, self.units.silence

        def add(start: Any, end: Any, unit: Any, chance: float) -> None:
            states = () if unit is None else units.states_of(Context(unit))
            self.add(start, end, unit, states, chance)

        end = "end", len(units.lexicon), 0
        if silence is None:
            return self.add("pause", "nowhere")
        add(
            "pause",
            end,
            silence,
            units.silence_prob * (1 - sum(units.fillers.values())),
        )
        for filler, chance in units.fillers.items():
            add("noise", "after noise", filler, chance)
        for unit in (None, silence) if units.fillers else ():
            add("pause", "noise", unit, units.silence_prob / 2)
            add("after noise", end, unit, 0.5)


def word_models(units: Units) -> WordModels:
    """Join the units of all the words in the lexicon."""
    builder = _Builder(units)
    leaves = builder.add_words()
    builder.add_pauses()
    starts, ends, names, states, chances, spans = zip(*builder.arcs)
    layout = units.lay_out(names, np.array(starts), np.array(ends), False)
    size, silent = len(layout.arcs), layout.arcs < 0
    weights = units.moves[3][layout.moves] * np.append(chances, 1.0)[layout.entered]
    moves = csr_array((weights, (layout.sources, layout.targets)), shape=(size, size))

    # Follow each move that ends at a join, until it reaches a node or a word's end.
    through = diags_array(silent.astype(float)) @ moves
    step = moves
    while (step := step @ through).nnz:
        moves = moves + step
    moves.eliminate_zeros()
    nodes, joins = np.flatnonzero(~silent), np.flatnonzero(silent)
    ways_in = [builder.joins[key] for key in [*builder.junctions.values(), "pause"]]
    edges = moves[np.append(nodes, joins[ways_in])][:, nodes]
    ways_out = np.array(
        [
            (join, *key[1:])
            for key, join in builder.joins.items()
            if isinstance(key, tuple) and key[0] == "end"
        ]
    )
    exits = moves[nodes][:, joins[ways_out[:, 0]]]
    edges.sort_indices()
    exits.sort_indices()
    firsts = np.cumsum([0, *map(len, states)])
    tied = np.array([state for own in states for state in own])
    with np.errstate(divide="ignore"):
        skip = None if units.silence is None else float(np.log(units.skip_prob))
    return WordModels(
        ragged(list(units.lexicon)),
        tied[firsts[layout.arcs[nodes]] + layout.positions[nodes]],
        edges.indptr,
        edges.indices,
        np.log(edges.data),
        exits.indptr,
        ways_out[exits.indices, 1],
        ways_out[exits.indices, 2],
        np.log(exits.data),
        np.array([None in afters for _, afters in builder.junctions]),
        skip,
        np.array(leaves),
        np.array(list(builder.spans)),
        np.array(spans)[layout.arcs[nodes]],
    )
