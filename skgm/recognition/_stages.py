"""The stages of training: a start, tying by context, mixtures, and Baum-Welch."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._data import Array, Parts, Sequences, ragged
from .._emissions import Diagonal, Gaussians, Mixture, covariance_structure
from .._training import Constraints, Fit, collect, run_em
from ._alignment import Alignment
from ._embedded import (
    TRAINING_BEAM,
    EmbeddedModel,
    KnownStates,
    by_state,
    derive,
    for_each,
    with_graphs,
)
from ._transcripts import Transcripts
from ._trellis import WIDEST_BAND, Sweep
from ._tying import find_questions, grow_trees

_MOST_GAUSSIANS = 32
_FRAMES_PER_GAUSSIAN = 50
_STEPS_BETWEEN_SPLITS = 4
# Until the states differ, a frame's best path says nothing of the whole utterance's.
_EXACT_STEPS = 3
# A flat start takes about this many frames, and this many utterances of each unit.
_START_FRAMES, _START_FRAMES_PER_STATE, _START_USES = 50_000, 400, 10
# The frames are aligned again once each state has this many Gaussians.
_REALIGNED = 4
# The limit on an utterance's frames times its nodes, when nothing is pruned.
MAX_CELLS = 2 * 10**9
# What a frame costs where a path leaves a given alignment's state, or its unit.
_OTHER_STATE, _OTHER_UNIT = 3.0, 10.0


class Trainer:
    """One fit's data, with the units and the model as trained so far."""

    model: EmbeddedModel

    def __init__(
        self,
        compiled: Transcripts,
        data: Sequences,
        constraints: Constraints,
        pronunciation_prior: float,
    ) -> None:
        assert constraints.summary is not None
        self.compiled = compiled
        self.units = compiled.units
        self.constraints = constraints
        self.summary = constraints.summary
        self._frames = data
        self.data = derive(data, with_graphs, data.deal(compiled.graphs))
        self.imagined = np.zeros(len(compiled.chances))
        self.imagined[compiled.of_variants] = (
            pronunciation_prior
            * constraints.one_frame
            * compiled.chances[compiled.of_variants]
        )
        self._places: Parts | None = None
        self._is_rough = True

    def start(self, emission: Mixture | None = None) -> None:
        """With no emission, give every state the moments of all the frames."""
        compiled, n_exact = self.compiled, 0
        if emission is None:
            summary, n_exact = self.summary, _EXACT_STEPS
            rows = sum(map(len, self.units.states.values())), 1
            variances = np.maximum(
                summary.std**2 * summary.varies, self.constraints.floor
            )
            covariance = Diagonal.from_variances(np.tile(variances, rows), None)
            emission = single(Gaussians(np.tile(summary.mean, rows), covariance))
        shared = (
            compiled.tying(self.units),
            compiled.chances,
            compiled.groups,
            self.imagined,
        )
        self.model = EmbeddedModel(emission, *shared, n_exact)

    def baum_welch(self, max_iter: int, tol: float, bar: str | None) -> Fit[Any]:
        limits: Any = {"max_iter": max_iter, "tol": tol, "progress": bar}
        fit = run_em(self.model, self.data, self.constraints, **limits)
        self.model, self._places = fit.model, None
        return fit

    def flat_start(self, max_iter: int, tol: float, bar: str | None) -> None:
        """Train single Gaussians, on no more utterances than they need."""
        frames, graphs, tying = self._frames, self.compiled.graphs, self.model.tying
        n_uses = np.zeros(len(self.model.emission.weights))
        wanted = max(_START_FRAMES, _START_FRAMES_PER_STATE * len(n_uses))
        step = max(frames.n_frames // wanted, 1)
        chosen = np.arange(len(frames)) % step == 0
        for index in np.argsort(~chosen, kind="stable") if step > 1 else ():
            states = tying[graphs[index].places[graphs[index].places >= 0]]
            chosen[index] |= n_uses[states].min() < _START_USES
            n_uses[states] += chosen[index]
        some = frames.take(chosen)
        some = derive(some, with_graphs, some.deal(graphs[chosen]))
        # All else builds on these alignments, and single Gaussians do not overfit.
        limits: Any = {"max_iter": max_iter, "tol": tol / 10, "progress": bar}
        self.model = run_em(self.model, some, self.constraints, **limits).model

    def follow(self, alignments: list[Alignment]) -> None:
        """Estimate the states from the paths that keep closest to some alignments."""
        model, own = self.model, self.units.states
        owners = np.repeat(np.arange(len(own)), list(map(len, own.values())))
        labels = [
            _roots(alignment, own, length)
            for alignment, length in zip(alignments, self.data.lengths)
        ]

        def closest(roots: Array, utterance: Any) -> Array:
            wanted = roots[utterance.states[0]]
            graph, states = utterance.graph.trellis(model.tying, model.logs)

            def scores(a: int, b: int) -> Array:
                table = _OTHER_STATE * (states[:, None] != wanted[a:b])
                table += _OTHER_UNIT * (owners[states, None] != owners[wanted[a:b]])
                return -table * (wanted[a:b] >= 0)

            limits: Any = {"best": True, "beam": TRAINING_BEAM, "band": WIDEST_BAND}
            path = Sweep(graph, scores, len(wanted), len(states), **limits).path()[0]
            return np.where(wanted < 0, -1, utterance.graph.places[path])

        self._places = self.data.parts.map(
            lambda part, roots: np.concatenate(for_each(partial(closest, roots), part)),
            self.data.deal(ragged(labels)),
        )
        self.model, self._is_rough = replace(model, n_exact=0), False
        self._estimate(self._known(model.tying), 1)

    def _known(self, tying: Array) -> Sequences:
        """Return the frames with their states, which `tying` gives each place."""
        best = self.model.best_places
        if self._places is None:
            self._places = self.data.parts.map(
                lambda part: np.concatenate(for_each(best, part))
            )

        def label(part: Sequences, places: Array) -> Sequences:
            part = replace(part, states=tying[places])
            # Sorting once saves sorting each block, but would load a memory map.
            return by_state(part) if isinstance(part.values, np.ndarray) else part

        return derive(self.data, label, self._places)

    def _estimate(self, known: Sequences, n_steps: int) -> Array:
        """Train the states on their frames, and return the Gaussians' counts."""
        model = KnownStates(self.model.emission)
        fit = run_em(model, known, self.constraints, max_iter=n_steps, tol=0)
        assert fit.statistics is not None
        self.model = self.model.with_emission(fit.model.emission)
        return fit.statistics["counts"].reshape(fit.model.emission.weights.shape)

    def tie(
        self,
        questions: list[tuple[Any, ...]] | None,
        min_occupancy: float,
        max_states: int | None,
        across: bool,
    ) -> None:
        """Gather each context's frames, and cluster the contexts."""
        units, roots = self.units, self.model.tying[:-1]
        gaussians = self.model.emission.components
        known = self._known(np.append(np.arange(len(roots)), -1))
        found = collect(KnownStates(single(gaussians.take(roots))), known)
        counts, first, second = (found[k][0] for k in ("counts", "first", "second"))
        moments = np.stack(np.broadcast_arrays(counts[:, None], first, second), axis=1)
        if questions is None:
            means = gaussians.means / self.summary.std
            questions = find_questions(
                {
                    unit: means[own].mean(axis=0)
                    for unit, own in units.states.items()
                    if units.seen_across(unit) is not None
                }
            )
        varies = self.summary.varies | ~self.summary.varies.any()
        asked = (*questions, (None,))
        entries, tree, parents = grow_trees(
            [context for context, _ in self.compiled.places],
            roots,
            moments[..., varies],
            self.constraints.floor[varies],
            asked,
            min_occupancy,
            max_states,
            across,
        )
        states = {unit: entries[own] for unit, own in units.states.items()}
        self.units = replace(units, states=states, tree=tree, questions=asked)
        self.model = replace(
            self.model,
            tying=self.compiled.tying(self.units),
            emission=single(gaussians.take(parents)),
        )

    def mix_up(self, covariance_type: Any, n_mix: int | str) -> None:
        """Give single diagonal Gaussians their structure, and split them."""
        structure, settings = covariance_structure(covariance_type)
        old = self.model.emission.components
        covariance = structure.from_variances(old.covariance.variances, settings)
        known = self._known(self.model.tying)
        self.model = self.model.with_emission(single(Gaussians(old.means, covariance)))
        counts, least = self._estimate(known, 1), float(covariance.frames_needed)
        one_frame, (n_states, n_features) = self.constraints.one_frame, old.means.shape
        if isinstance(n_mix, str):
            # The factor is the ratio of a Gaussian's parameters to a diagonal one's.
            factor = (n_features + 3) / 4 if covariance_type == "full" else 1.0
            average = self.data.total_weight / one_frame / n_states
            least = max(least, _FRAMES_PER_GAUSSIAN * factor)
            affordable = average // (_FRAMES_PER_GAUSSIAN * factor)
            n_mix = int(np.clip(affordable, 1, _MOST_GAUSSIANS))
        while (size := counts.shape[1]) < n_mix:
            if size == _REALIGNED and self._is_rough:
                self._places = None
                known = self._known(self.model.tying)
            splits = counts >= 2 * least * one_frame * (1 - 1e-9)
            emission = _split(self.model.emission, splits, min(2 * size, n_mix))
            self.model = self.model.with_emission(emission)
            counts = self._estimate(known, _STEPS_BETWEEN_SPLITS)


def single(gaussians: Gaussians) -> Mixture:
    size, width = gaussians.means.shape
    shaped = Gaussians(gaussians.means, gaussians.covariance, (size, 1, width))
    return Mixture(np.ones((size, 1)), shaped)


def _split(mixture: Mixture, allowed: Array, n_mix: int) -> Mixture:
    """Halve each state's heaviest Gaussians. One too light leaves an idle twin."""
    n_states, size = mixture.weights.shape
    states = np.arange(n_states)[:, None]
    donors = np.argsort(-mixture.weights, axis=1, kind="stable")[:, : n_mix - size]
    copied = states * size + np.hstack(
        [np.tile(np.arange(size), (n_states, 1)), donors]
    )
    shape = n_states, n_mix, mixture.components.means.shape[1]
    gaussians = mixture.components.take(copied.ravel(), shape)
    weights, signs = np.zeros((2, n_states, n_mix))
    splits = allowed[states, donors]
    weights[:, :size] = mixture.weights
    weights[:, size:] = splits * weights[states, donors] / 2
    weights[states, donors] -= weights[:, size:]
    signs[:, size:], signs[states, donors] = splits, -1.0 * splits
    # Each round parts the twins in another direction.
    direction = np.sign(np.cos(size * np.arange(shape[2])))
    steps = 0.2 * signs.reshape(-1, 1) * direction * np.sqrt(gaussians.moments()[1])
    return Mixture(
        weights, Gaussians(gaussians.means + steps, gaussians.covariance, shape)
    )


def _roots(alignment: Alignment, own: Any, length: int) -> Array:
    """Give each frame its unit's state out of context, or -1.

    A phone with another number of states, or none, is divided evenly.
    """
    roots = np.full(length, -1)
    starts = np.array([span.start for span in alignment.states], np.int64)
    for name, start, end, _ in alignment.phones:
        if name in own:
            cuts: Array = starts[slice(*np.searchsorted(starts, [start, end]))]
            if len(cuts) != len(own[name]):
                cuts = np.linspace(start, end, len(own[name]), endpoint=False)
            positions = np.searchsorted(cuts, np.arange(start, end), "right") - 1
            roots[start:end] = own[name][positions]
    return roots
