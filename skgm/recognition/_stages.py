"""The stages of training: a flat start, tying by context, and mixtures."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._data import Array, Sequences
from .._emissions import Diagonal, Gaussians, Mixture, covariance_structure
from .._training import Constraints, collect
from ._embedded import EmbeddedModel
from ._transcripts import Library
from ._tying import find_questions, grow_trees
from ._units import Lexicon, Place, Units, left_right

MOST_GAUSSIANS = 4
_FRAMES_PER_GAUSSIAN = 50


class Plan:
    """Left-right units, and the graphs of the words that the transcripts use.

    `sizes` gives each unit's number of states. Transcripts are numbers into `words`.
    """

    def __init__(
        self, lexicon: Lexicon, sizes: dict[Any, int], silence: Any, words: Array
    ) -> None:
        ends = np.cumsum(list(sizes.values()))
        self.own = {u: np.arange(b - n, b) for (u, n), b in zip(sizes.items(), ends)}
        self.n_roots = int(ends[-1])
        even = {unit: left_right(np.full(size, 0.5)) for unit, size in sizes.items()}
        self.units = Units(lexicon, even, self.own, silence)
        self.words, self.library = words, Library.of(self.units.graphs(words))

    def flat_start(
        self, transcripts: list[Array], constraints: Constraints
    ) -> EmbeddedModel:
        """Give every state the mean and variance of all the frames."""
        assert constraints.summary is not None
        library, rows = self.library, (self.n_roots, 1)
        variances = np.maximum(
            constraints.summary.std**2 * constraints.summary.varies, constraints.floor
        )
        gaussians = Gaussians(
            np.tile(constraints.summary.mean, rows),
            Diagonal.from_variances(np.tile(variances, rows), None),
        )
        states = library.states[library.sources]
        outcomes = np.where(states < 0, -1, 2 * states + (library.steps != 0))
        if library.has_silence:
            optional = library.sources == library.bounds[-2]
            outcomes[optional] = 2 * self.n_roots + (library.steps[optional] != 1)
        chances = np.full((self.n_roots + 1, 2), 0.5)
        return EmbeddedModel(
            _single(gaussians), library, transcripts, chances, outcomes
        )

    def tie(
        self,
        model: EmbeddedModel,
        data: Sequences,
        constraints: Constraints,
        questions: list[tuple[Any, ...]] | None,
        min_occupancy: float,
        max_states: int | None,
    ) -> tuple[EmbeddedModel, Units]:
        """Gather each context's frames under `model`, and cluster the contexts."""
        assert constraints.summary is not None
        numbers: dict[Place, int] = {}
        places = self.units.places(self.words)
        keys = [place._replace(ordinal=0) for place in places]
        contexts = [numbers.setdefault(key, len(numbers)) for key in keys]
        roots = np.array([self.units.state_of(place) for place in numbers])
        statistics = collect(_copy_states(model, contexts, roots), data)
        counts, first, second = (
            statistics[k][0] for k in ("counts", "first", "second")
        )
        moments = np.stack(np.broadcast_arrays(counts[:, None], first, second), axis=1)
        if questions is None:
            means = model.emission.components.means / constraints.summary.std
            questions = find_questions(
                {
                    unit: means[own].mean(axis=0)
                    for unit, own in self.own.items()
                    if unit != self.units.silence
                }
            )
        varies = constraints.summary.varies | ~constraints.summary.varies.any()
        asked = (*questions, (None,))
        entries, tree, parents = grow_trees(
            list(numbers),
            roots,
            moments[..., varies],
            constraints.floor[varies],
            asked,
            min_occupancy,
            max_states,
        )
        states = {unit: entries[own] for unit, own in self.own.items()}
        units = replace(self.units, states=states, tree=tree, questions=asked)
        leaves = [units.state_of(place) for place in places]
        return _copy_states(model, leaves, parents), units

    def with_chances(self, units: Units, chances: Array) -> Units:
        transitions = {u: left_right(chances[own, 0]) for u, own in self.own.items()}
        return replace(
            units, transitions=transitions, silence_prob=float(chances[-1, 0])
        )


def restructure(model: EmbeddedModel, covariance_type: Any) -> EmbeddedModel:
    """Turn single diagonal Gaussians into a start for any structure."""
    structure, settings = covariance_structure(covariance_type)
    old = model.emission.components
    covariance = structure.from_variances(old.covariance.variances, settings)
    return model.with_emission(_single(Gaussians(old.means, covariance)))


def affordable_gaussians(model: EmbeddedModel, n_frames: float, full: bool) -> int:
    """Return how many Gaussians a state these frames can train without overfitting."""
    n_states, n_features = model.emission.components.means.shape
    needed = float(_FRAMES_PER_GAUSSIAN * n_states)
    if full:
        # This is the ratio of its parameters to a diagonal Gaussian's.
        needed *= (n_features + 3) / 4
    return int(np.clip(n_frames // needed, 1, MOST_GAUSSIANS))


def _single(gaussians: Gaussians) -> Mixture:
    size, width = gaussians.means.shape
    shaped = Gaussians(gaussians.means, gaussians.covariance, (size, 1, width))
    return Mixture(np.ones((size, 1)), shaped)


def _copy_states(model: EmbeddedModel, states: list[int], old: Array) -> EmbeddedModel:
    """Give the nodes new `states`, each of which starts as a copy of an `old` one."""
    library = model.library
    return replace(
        model,
        library=replace(library, states=np.append(states, -1)[library.origins]),
        emission=_single(model.emission.components.take(old)),
    )
