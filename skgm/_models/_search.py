"""The one initialiser: cluster views of a subsample, and race the starts they give."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from .._data import Array, Sequences
from .._emissions import Collapse, Emission
from .._training import Constraints, Fit, collect, run_em, subsample, summarize
from ._model import Model
from ._start import around_random_points, fit_to_labels, kmeans
from ._views import views_of, without_outliers

M = TypeVar("M", bound=Model)

# Every start takes the first steps, and the best few go on.
_FIRST_STEPS, _FINAL_STEPS, _N_FINALISTS = 8, 20, 3
# In nats a frame. A smaller lead is rounding, or the same optimum a step sooner.
_CLEAR_LEAD = 1e-4
# A share of each variance, which keeps the first steps from falling into a spike.
_RACE_FLOOR = 1e-3
# A floor above this share of the variance is there to be reached.
_DELIBERATE_FLOOR = 0.99e-4
# Random starts are added while they cost no more than this many values in all.
_RANDOM_VALUES, _MOST_RANDOM = 6000, 12
# The mean posterior of the likeliest state, above which those are not needed.
_CLEAR_POSTERIOR = 0.975
# In ranges of the other values: an outlier this far out may need a state.
_FAR_OUT = 5.0


def race_floor(constraints: Constraints) -> Array:
    """Return the smallest variances for a race between starts."""
    assert constraints.summary is not None
    return np.maximum(constraints.floor, _RACE_FLOOR * constraints.summary.scale**2)


def collapses(fit: Fit[Any], constraints: Constraints) -> list[Collapse]:
    """List the components that only the variance floor keeps from being points."""
    summary, emission = constraints.summary, getattr(fit.model, "emission", None)
    if summary is None or fit.statistics is None or not isinstance(emission, Emission):
        return []
    if not constraints.floor.any() or type(emission).collapsed is Emission.collapsed:
        return []
    if (constraints.floor > _DELIBERATE_FLOOR * summary.scale**2).any():
        return []
    return emission.collapsed(fit.statistics, constraints)


def merit(objective: float, fit: Fit[Any], constraints: Constraints) -> float:
    """Return the objective, less what it owes to collapsed components."""
    return objective - sum(collapse.gain for collapse in collapses(fit, constraints))


def likeliest(
    fits: Iterable[Fit[M]],
    subset: Sequences,
    score: Callable[[Fit[M]], float] = lambda fit: max(fit.history),
    lead: float = 10 * _CLEAR_LEAD,
) -> Fit[M]:
    """Return the best fit. A later one must `lead` by so many nats a frame."""
    best, *others = fits
    for fit in others:
        if score(fit) > score(best) + lead * subset.total_weight:
            best = fit
    return best


def race(models: Iterable[M], subset: Sequences, constraints: Constraints) -> Fit[M]:
    """Train the starts briefly and the best few further, and return the winner."""
    rough = replace(constraints, floor=race_floor(constraints))
    left = [run_em(m, subset, rough, max_iter=_FIRST_STEPS, tol=1e-4) for m in models]
    finals: list[Fit[M]] = []
    n_sound, margin = 0, _CLEAR_LEAD * subset.total_weight
    while left and n_sound < _N_FINALISTS and len(finals) < 3 * _N_FINALISTS:
        best = likeliest(left, subset, lead=_CLEAR_LEAD)
        # Those that tie with it are the same start.
        left = [fit for fit in left if max(fit.history) < max(best.history) - margin]
        fit = run_em(best.model, subset, constraints, max_iter=_FINAL_STEPS, tol=1e-5)
        n_sound += not collapses(fit, constraints)
        finals.append(fit)
    return _winner(finals, subset, constraints)


def _winner(fits: list[Fit[M]], subset: Sequences, constraints: Constraints) -> Fit[M]:
    return likeliest(
        fits, subset, lambda f: merit(max(f.history), f, constraints), _CLEAR_LEAD
    )


@dataclass
class Search(Generic[M]):
    """Parts the states of an emission in which they are all alike.

    Attributes
    ----------
    assemble : callable
        Makes the model of an emission, given its states' counts and whether they
        should persist in time.
    describe : callable
        Gives tables of features, with a row for each frame of a subsample. Each comes
        with the names of parameters to hold while its clusters settle.
    robust : ndarray
        The columns in which to look for outliers.
    """

    flat: Emission
    n_states: int
    assemble: Callable[[Emission, Array, bool], M]
    data: Sequences
    constraints: Constraints
    robust: Array
    describe: Callable[[Sequences], list[Any]] = lambda subset: [(subset.frames, ())]
    n_frames: int = 8000

    def __post_init__(self) -> None:
        data, summary = self.data, self.constraints.summary
        assert summary is not None
        if data.n_frames == len(data):
            rows = Sequences.from_rows(summary.sample, data.has_missing)
            self.whole = replace(rows, weights=summary.sample_weights)
        else:
            self.whole = subsample(
                data, summary, max(self.n_frames, 50 * self.n_states)
            )
        self.subset, self.distances = without_outliers(self.whole, self.robust)
        if self.distances.max() > _FAR_OUT:
            scale = np.minimum(summary.scale, summarize(self.subset).scale)
            floor = self.constraints.floor * (scale / summary.scale) ** 2
            summary = replace(summary, scale=scale)
            self.constraints = replace(self.constraints, floor=floor, summary=summary)

    @cached_property
    def _views(self) -> list[tuple[Array, bool, Any]]:
        return [
            (*view, held)
            for features, held in self.describe(self.subset)
            for view in views_of(features, self.subset)
        ]

    def _start(self, subset: Sequences, labels: Array, persists: bool, held: Any) -> M:
        frozen = self.constraints.frozen | set(held)
        floor = race_floor(self.constraints)
        own = replace(self.constraints, frozen=frozen, floor=floor)
        found = fit_to_labels(
            self.flat, self.n_states, replace(subset, states=labels), own
        )
        model = self.assemble(*found, persists)
        return run_em(model, subset, own, max_iter=4, tol=0).model if held else model

    def _clusterings(self, size: int, rng: np.random.Generator) -> Iterator[Any]:
        """Yield the distinct clusterings of the views, as arguments of `_start`."""
        seen = set()
        for points, *others in self._views:
            labels = kmeans(points, self.subset.frame_weights, size, 3, rng)[1]
            first = np.unique(labels, return_index=True, return_inverse=True)[1:]
            if (key := (first[0][first[1]].tobytes(), *others)) not in seen:
                seen.add(key)
                yield labels, *others

    def by_kmeans(self, n_trials: int, rng: np.random.Generator) -> M:
        """Start from k-means on the standardised frames."""
        points, *others = self._views[0]
        labels = kmeans(
            points, self.subset.frame_weights, self.n_states, n_trials, rng
        )[1]
        return self._start(self.subset, labels, *others)

    def at_random(self, rng: np.random.Generator, any_view: bool = True) -> M:
        """Start around random frames, or else from scattered probabilities."""
        scattered = self.flat.scattered(rng)
        if scattered is not self.flat and not (any_view and rng.random() < 0.3):
            return self.assemble(scattered, np.ones(self.n_states), False)
        points, *others = self._views[rng.integers(len(self._views)) * any_view]
        labels = around_random_points(points, self.n_states, rng)
        return self._start(self.subset, labels, *others)

    def best(self, rng: np.random.Generator) -> M:
        """Race the clusterings and, if the winner leaves doubt, random starts too."""
        subset = self.subset
        starts = [
            self._start(subset, *c) for c in self._clusterings(self.n_states, rng)
        ]
        n_random = min(_RANDOM_VALUES // subset.frames.size, _MOST_RANDOM)
        if self.flat.scattered(rng) is not self.flat:
            starts += [self.at_random(rng) for _ in range(max(n_random, 4))]
            n_random = 0
        fit = race(starts, subset, self.constraints)
        if n_random and not self._is_clear(fit):
            starts = [self.at_random(rng) for _ in range(n_random)]
            rival = race(starts, subset, self.constraints)
            if not self._has_sliver(rival):
                fit = _winner([fit, rival], subset, self.constraints)
        if self.n_states < 2 or self.distances.max() <= _FAR_OUT:
            return fit.model
        return self._with_spare_state(fit, rng)

    def _posteriors(self, fit: Fit[Any]) -> Array:
        blocks = self.subset.blocks(fit.model.width)
        return np.concatenate(list(map(fit.model.posteriors, blocks)))

    def _is_clear(self, fit: Fit[M]) -> bool:
        """Tell whether the states are sound, and all but certain of their frames."""
        certainty = self._posteriors(fit).max(axis=1).sum() / self.subset.total_weight
        return certainty > _CLEAR_POSTERIOR and not collapses(fit, self.constraints)

    def _has_sliver(self, fit: Fit[M]) -> bool:
        """Tell whether a state has so few frames that chance explains its gain."""
        needed = fit.model.emission.n_parameters(frozenset()) / self.n_states + 3
        least = self._posteriors(fit).sum(axis=0).min()
        return least < needed * self.constraints.one_frame

    def _with_spare_state(self, rival: Fit[M], rng: np.random.Generator) -> M:
        """Give far outliers the last state, if the other frames can do without it."""
        far, last = self.distances > _FAR_OUT, self.n_states - 1
        starts = (
            self._start(self.whole, np.where(far, last, labels), *others)
            for labels, *others in self._clusterings(last, rng)
        )
        model = race(starts, self.whole, self.constraints).model
        own, best = (
            collect(m, self.subset)["log_likelihood"][0] for m in (model, rival.model)
        )
        one_frame = self.constraints.one_frame
        # What BIC would ask of one more state.
        cost = model.n_parameters(frozenset()) / self.n_states * one_frame / 2
        cost *= np.log(self.subset.total_weight / one_frame)
        return model if own > best - 2 * cost else rival.model
