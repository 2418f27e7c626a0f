"""Confusion networks: lattices flattened to a row of choices between words."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base import AnyKeysMixin
from .._data import Array, check_integer, check_real
from .._jit.lattice import assign_slots
from ._arcs import by_node, is_word
from ._lattice import Lattice
from ._lattice_passes import log_posteriors, sweeps

# What is left of a slot's mass below this is rounding, and not a way to skip it.
_ROUNDING = 1e-9


class ConfusionNetwork(AnyKeysMixin):
    """A row of slots, in each of which some words compete.

    Parameters
    ----------
    slots : iterable of dict
        Each maps words to their posteriors. None stands for no word.
    spans : array-like of shape (n_slots, 2), default=None
        Where each slot starts and ends, in frames.

    Attributes
    ----------
    slots : list of dict
        Each has its likeliest word first.
    spans : ndarray of shape (n_slots, 2) or None

    See Also
    --------
    Lattice : What it is made from.

    References
    ----------
    .. [1] L. Mangu, E. Brill and A. Stolcke, "Finding consensus in speech recognition:
       Word error minimization and other applications of confusion networks", Computer
       Speech and Language 14(4), 2000.

    Examples
    --------
    The likeliest string starts with "a", but "b" is the likelier word:

    >>> import numpy as np
    >>> from skgm.recognition import ConfusionNetwork, Lattice
    >>> lattice = Lattice(
    ...     [0, 1, 0, 2, 0, 3], [1, 4, 2, 4, 3, 4], list("axbybz"),
    ...     language=np.log([0.4, 1, 0.35, 1, 0.25, 1]),
    ... )
    >>> lattice.best_path()
    ['a', 'x']
    >>> ConfusionNetwork.from_lattice(lattice).consensus()
    ['b', 'x']
    """

    def __init__(
        self, slots: Iterable[Mapping[Any, float]], spans: ArrayLike | None = None
    ) -> None:
        self.slots = [dict(sorted(s.items(), key=lambda pair: -pair[1])) for s in slots]
        for k, slot in enumerate(self.slots):
            values = slot.values()
            if not (slot and min(values) >= 0 and sum(values) <= 1 + 1e-6):
                raise ValueError(
                    f"Slot {k} needs probabilities that sum to at most 1, not {slot}."
                )
        self.spans = None if spans is None else np.array(spans).reshape(-1, 2)
        if self.spans is not None and len(self.spans) != len(self):
            raise ValueError(
                f"There are {len(self.spans)} spans for {len(self)} slots."
            )

    def __len__(self) -> int:
        return len(self.slots)

    def __repr__(self) -> str:
        return f"<ConfusionNetwork of {len(self)} slots>"

    @classmethod
    def from_lattice(
        cls, lattice: Lattice, acoustic_scale: float | None = None
    ) -> Self:
        """Gather a lattice's arcs into slots, keeping their order along every path.

        Parameters
        ----------
        lattice : Lattice
        acoustic_scale : float, default=None
            As in `Lattice.posteriors`.

        Returns
        -------
        ConfusionNetwork
            Each slot sums to 1. Its span is the mean of its arcs', weighted by their
            posteriors and rounded to frames.

        Notes
        -----
        Arcs are placed one at a time, from the likeliest word down. An arc may join
        only a slot that keeps the order of words along every path. It prefers one that
        overlaps it in time and has its word, and then the one that overlaps it most. If
        none overlaps, it starts a new slot.

        So every path of the lattice is a path of the network. The cost is at most arcs
        times slots. Slots go by time and by the word itself, not by how words sound.
        With no times, a node's share of the words before it stands in.
        """
        if not isinstance(lattice, Lattice):
            raise TypeError(f"Expected a Lattice, not {type(lattice).__name__}.")
        logs = log_posteriors(lattice, acoustic_scale)
        arcs = np.flatnonzero(is_word(lattice.words) & (logs > -np.inf))
        masses = np.maximum(np.exp(logs), np.finfo(float).tiny)
        numbers: dict[Any, int] = {}
        codes = np.zeros(len(logs), np.int64)
        codes[arcs] = [numbers.setdefault(w, len(numbers)) for w in lattice.words[arcs]]
        sources, targets, times = lattice.sources, lattice.targets, _times(lattice)

        # Language-model contexts split one word at one time over many arcs.
        keys = np.column_stack([codes, times[sources], times[targets]])[arcs]
        twins = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        arcs = arcs[np.lexsort([twins, -np.bincount(twins, masses[arcs])[twins]])]
        links = []
        for near, far in (sources, targets), (targets, sources):
            offsets, order = by_node(near, lattice.n_nodes)
            links.append((offsets, far[order]))
        sources, targets, masses = sources[arcs], targets[arcs], masses[arcs]
        places = assign_slots(
            sources, targets, codes[arcs], masses, times, links[0], links[1]
        )

        totals = np.bincount(places, masses)
        slots = [{None: 1 - t} if t < 1 - _ROUNDING else {} for t in totals.tolist()]
        for place, word, mass in zip(places, lattice.words[arcs], masses.tolist()):
            slots[place][word] = min(slots[place].get(word, 0.0) + mass, 1.0)
        if lattice.times is None:
            return cls(slots)
        proportions = masses / totals[places]
        spans = [
            np.bincount(places, proportions * times[n]) for n in (sources, targets)
        ]
        return cls(slots, np.column_stack(spans).round().astype(np.int64))

    def consensus(self) -> list[Any]:
        """Take each slot's likeliest word, which minimises the expected slot errors.

        Returns
        -------
        list of words
        """
        firsts = (next(iter(slot)) for slot in self.slots)
        return [word for word in firsts if word is not None]

    def prune(self, n_words: int = 2, *, min_posterior: float = 0.0) -> Self:
        """Keep each slot's likeliest entries, of which one may be None.

        Parameters
        ----------
        n_words : int, default=2
        min_posterior : float, default=0.0
            What any entry but the first needs.

        Returns
        -------
        ConfusionNetwork
            A new one, without the slots left with no word. Posteriors are not rescaled.
        """
        check_integer(n_words, "n_words", 1)
        check_real(min_posterior, "min_posterior")
        slots = {}
        for k, slot in enumerate(self.slots):
            first, *rest = list(slot.items())[:n_words]
            kept = dict([first, *(pair for pair in rest if pair[1] >= min_posterior)])
            if list(kept) != [None]:
                slots[k] = kept
        spans = None if self.spans is None else self.spans[list(slots)]
        return type(self)(slots.values(), spans)


def _times(lattice: Lattice) -> Array:
    """Return the nodes' times or, for want of any, the share of words that precede."""
    if lattice.times is not None:
        return lattice.times.astype(float)
    before, after = sweeps(lattice, is_word(lattice.words) * 1.0, best=True)
    before, after = np.maximum(before, 0), np.maximum(after, 0)
    return before / np.maximum(before + after, 1)
