"""The engine's view of an emission that is written on `BaseEmission`'s methods."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from .._data import Array, Sequences, check_parameter
from .._training import (
    Constraints,
    ExtendedStep,
    Parameter,
    Statistics,
    index_labels,
    segment_sums,
)
from ._emission import Collapse, Emission

_UNBOUNDED = -np.inf, np.inf
# The relative step of numerical derivatives.
_STEP = 1e-5


class Custom(Emission):
    """`recipe` is a `skgm.emissions.BaseEmission`, and `values` are its parameters.

    Its methods see one group of columns at a time: each alone if it is `univariate`,
    and otherwise all. "seen" (n_segments, n_groups, n_states) counts the frames that a
    group has, and "sums" holds their statistics.
    """

    def __init__(self, recipe: Any, values: dict[str, Array]) -> None:
        self.recipe, self.values = recipe, values
        first = next(iter(values.values()))
        self.n_states, self.closed_form = len(first), recipe.has_closed_form
        self.n_groups = first.shape[1] if recipe.univariate else 1

    @classmethod
    def flat(cls, recipe: Any, frames: Array, weights: Array, n_states: int) -> Custom:
        """Fit every state to all the frames."""
        groups = []
        for X, seen in _groups(recipe, frames, True):
            if not len(X):
                raise ValueError(
                    f"{type(recipe).__name__} has only missing frames to fit."
                )
            groups.append(_checked(recipe, recipe.guess(X, weights[seen]), 1))
        return cls(recipe, {k: v.repeat(n_states, 0) for k, v in _join(groups).items()})

    def _own(self, group: int, states: Any = slice(None)) -> dict[str, Array]:
        """Return one group's parameters, in some of the states."""
        values = {name: value[states] for name, value in self.values.items()}
        if not self.recipe.univariate:
            return values
        return {name: value[:, group : group + 1] for name, value in values.items()}

    @property
    def width(self) -> int:
        return 3 * self.n_states + sum(a[0].size for a in self.values.values())

    def arrays(self) -> dict[str, Array]:
        return dict(self.values)

    def _logs(self, X: Array, parameters: dict[str, Array]) -> Array:
        logs = np.asarray(self.recipe.log_densities(X, parameters))
        source = f"{type(self.recipe).__name__}.log_densities"
        if logs.shape != (shape := (len(X), self.n_states)):
            raise ValueError(
                f"{source} must return (n_frames, n_states), {shape}, not {logs.shape}."
            )
        if not logs.max() < np.inf:
            raise ValueError(f"{source} returned NaN or +inf.")
        return logs.T

    def score(self, block: Sequences) -> tuple[Array, Any]:
        table = np.zeros((self.n_states, block.n_frames))
        groups = list(_groups(self.recipe, block.frames, block.has_missing))
        for group, (X, seen) in enumerate(groups):
            if len(X):
                # A row at a time is several times faster, if some frames are missing.
                for row, logs in zip(table, self._logs(X, self._own(group))):
                    row[seen] += logs
        return table, groups

    def statistics(
        self, block: Sequences, posteriors: Array, memo: Any, pooled: bool
    ) -> Statistics:
        segments, each = block.segments(pooled), []
        for group, (X, seen) in enumerate(memo):
            is_whole, parameters = isinstance(seen, slice), self._own(group)
            weights = posteriors if is_whole else posteriors.take(seen, axis=1)
            bounds = segments if is_whole else np.searchsorted(seen, segments)
            runs = [(X[a:b], weights[:, a:b]) for a, b in pairwise(bounds)]
            found = {
                "seen": np.array([own.sum(axis=1) for _, own in runs]),
                "sums": np.array([self._sums(*run, parameters) for run in runs]),
            }
            if not (pooled or hasattr(self.recipe, "gradients")):
                found |= self._differences(X, weights, bounds, parameters)
            each.append(found)
        joined = {name: np.stack([own[name] for own in each], 1) for name in each[0]}
        return joined | {"counts": segment_sums(posteriors, segments)}

    def _sums(self, X: Array, weights: Array, parameters: dict[str, Array]) -> Array:
        sums = self.recipe.statistics(X, weights, parameters)
        return check_by_state(
            sums, f"{type(self.recipe).__name__}.statistics", len(weights)
        )

    def _differences(
        self, X: Array, weights: Array, bounds: Array, parameters: dict[str, Array]
    ) -> Statistics:
        """Differentiate numerically. All states move at once, as none sees another."""
        found = {}
        for name, value in parameters.items():
            low, high = self._bounds(name)
            room = np.minimum(np.where(value, abs(value), 1.0), value - low)
            sizes = _STEP * np.maximum(np.minimum(room, high - value), 1e-100)
            slopes = np.zeros((len(bounds) - 1, *value.shape))
            for index in np.ndindex(value.shape[1:]) if len(X) else ():
                step, place = np.zeros_like(value), (slice(None), *index)
                step[place] = sizes[place]
                with np.errstate(all="ignore"):
                    above, below = (
                        self.recipe.log_densities(X, parameters | {name: value + move})
                        for move in (step, -step)
                    )
                    terms = np.nan_to_num(above - below, posinf=0, neginf=0).T * weights
                totals = [terms[:, a:b].sum(axis=1) for a, b in pairwise(bounds)]
                slopes[:, *place] = totals / (2 * sizes[place])
            found[f"by_{name}"] = slopes
        return found

    def _bounds(self, name: str) -> tuple[float, float]:
        return self.recipe.bounds.get(name, _UNBOUNDED)

    # Training

    def _maximized(
        self, group: int, states: Array, averages: Array, frozen: frozenset[str]
    ) -> dict[str, Array]:
        old = self._own(group, states)
        found = self.recipe.maximize(averages, old, frozen)
        found = _checked(self.recipe, found, len(averages))
        return found | {name: old[name] for name in frozen}

    def update(self, statistics: Statistics, constraints: Constraints) -> Custom:
        frozen, groups = constraints.frozen & set(self.values), []
        if len(frozen) == len(self.values):
            return self
        for group, (seen, sums) in enumerate(
            zip(statistics["seen"][0], statistics["sums"][0])
        ):
            groups.append({k: value.copy() for k, value in self._own(group).items()})
            if (used := seen > 1e-100 * constraints.one_frame).any():
                averages = sums[used] / seen[used, None]
                for name, new in self._maximized(group, used, averages, frozen).items():
                    groups[-1][name][used] = new
        values, scale = _join(groups), self.recipe.scale_name
        if scale and scale not in frozen and len(constraints.floor):
            values[scale] = np.maximum(values[scale], self._least(values, constraints))
        return Custom(self.recipe, values)

    def _least(self, values: dict[str, Array], constraints: Constraints) -> Array:
        """Return the floor of the scales, which is lower where amounts are small."""
        name, least = self.recipe.size_name, np.sqrt(constraints.floor)
        if name is None or constraints.summary is None:
            return least
        return least * np.minimum(values[name] / constraints.summary.scale, 1)

    def collapsed(
        self, statistics: Statistics, constraints: Constraints
    ) -> list[Collapse]:
        name, summary = self.recipe.scale_name, constraints.summary
        if not name or name in constraints.frozen or summary is None:
            return []
        scales, places = self.values[name], next(iter(self.values.values()))
        narrow = (
            scales <= 1.001 * self._least(self.values, constraints)
        ) & summary.varies
        gains = (narrow * np.log(summary.scale / scales)).sum(axis=1)
        return [
            Collapse(count * gain, count, place)
            for count, gain, place in zip(statistics["seen"][0].max(0), gains, places)
            if gain > 0 and count > 0.5 * constraints.one_frame
        ]

    def _own_averages(self, statistics: Statistics) -> Array:
        """Return averages (n_groups, n_states, n) that the M-step maps to `values`."""
        if hasattr(self.recipe, "expected_statistics"):
            groups = map(self._own, range(self.n_groups))
            return np.array([self.recipe.expected_statistics(own) for own in groups])
        seen, sums = statistics["seen"][0, ..., None], statistics["sums"][0]
        # A little of all the frames gives every state somewhere to start from.
        seen, sums = (a + 1e-6 * a.sum(axis=1, keepdims=True) for a in (seen, sums))
        averages = sums / np.maximum(seen, 1e-300)
        for group, state in np.ndindex(averages.shape[:2]):
            gaps, start = partial(self._gaps, group, [state]), averages[group, state]
            units = np.where(start, abs(start), 1.0)
            with np.errstate(all="ignore"):
                found = least_squares(gaps, start, x_scale=units, xtol=1e-12, gtol=None)
            averages[group, state] = found.x
        return averages

    def _gaps(self, group: int, states: Any, averages: Array) -> Array:
        old = self._own(group, states)
        new = self.recipe.maximize(averages[None], old, frozenset())
        return np.concatenate(
            [((new[k] - v) / np.where(v, abs(v), 1.0)).ravel() for k, v in old.items()]
        )

    def own_statistics(self, statistics: Statistics) -> Statistics:
        counts = statistics["counts"]
        seen = np.tile(counts, (1, self.n_groups, 1))
        sums = seen[..., None] * self._own_averages(statistics)
        return {"counts": counts.copy(), "seen": seen, "sums": sums}

    def discriminate(
        self,
        numerator: Statistics,
        denominator: Statistics,
        constraints: Constraints,
        step: ExtendedStep,
    ) -> Custom:
        """Add D of each state's own frames to the difference, and more until valid."""
        own, rivals = numerator["seen"], denominator["seen"]
        boost, averages = step.boost(own), self._own_averages(numerator)
        seen = own * boost - rivals
        sums = numerator["sums"] * boost[..., None] - denominator["sums"]
        least = step.constant(own * boost, rivals, -seen)
        for constant in np.multiply.outer(4.0 ** np.arange(8), least):
            added = {
                "seen": seen + constant,
                "sums": sums + constant[..., None] * averages,
            }
            try:
                with np.errstate(all="ignore"):
                    return self.update(added, constraints)
            except ValueError:
                continue
        return self

    def _gradient(self, name: str, statistics: Statistics, natural: bool) -> Array:
        seen, sums, value = statistics["seen"], statistics["sums"], self.values[name]
        if hasattr(self.recipe, "gradients"):
            states, slopes = np.tile(np.arange(self.n_states), len(seen)), []
            for group in range(self.n_groups):
                totals, own = np.concatenate(sums[:, group]), self._own(group, states)
                # This stays linear in the sums, even where they come with no count.
                counts = np.maximum(seen[:, group].ravel(), 1e-100 * totals.any(axis=1))
                averages = totals / np.maximum(counts, 1e-100)[:, None]
                slope = self.recipe.gradients(averages, own)[name]
                slopes.append(
                    (slope.T * counts).T.reshape(len(seen), -1, *slope.shape[1:])
                )
        else:
            slopes = list(statistics[f"by_{name}"].swapaxes(0, 1))
        gradient = np.concatenate(slopes, axis=2) if len(slopes) > 1 else slopes[0]
        (low, high), scale = self._bounds(name), self.values.get(self.recipe.scale_name)
        if natural and low > -np.inf:
            return gradient * (value - low) * (1 - (value - low) / (high - low))
        return gradient * scale if natural and scale is not None else gradient

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        def labels(shape: tuple[int, ...], features: list[str]) -> list[str]:
            if shape[1:] != (len(features),):
                return index_labels(shape)
            return [f"{k}_{feature}" for k in range(shape[0]) for feature in features]

        excess = sum(value.size for value in self.values.values())
        excess -= int(self.recipe.n_parameters(self.values))
        found = []
        for name, value in self.values.items():
            found.append(
                Parameter(
                    name,
                    value,
                    partial(self._gradient, name),
                    bounds=self._bounds(name),
                    labels=partial(labels, value.shape),
                    n_redundant=min(excess, value.size),
                    pools=hasattr(self.recipe, "gradients"),
                    period=2 * np.pi * (name in self.recipe.angle_names),
                )
            )
            excess -= found[-1].n_redundant
        return found

    # Other uses

    def _optional(self, method: str, purpose: str) -> Any:
        if not hasattr(self.recipe, method):
            raise ValueError(
                f"For {purpose}, {type(self.recipe).__name__} must define {method}."
            )
        return getattr(self.recipe, method)

    def moments(self) -> tuple[Array, Array]:
        moments = self._optional("moments", "means and variances")
        means, variances = zip(*(moments(self._own(g)) for g in range(self.n_groups)))
        return np.hstack(means), np.hstack(variances)

    def expected(self, block: Sequences, states: Array) -> tuple[Array, Array]:
        if hasattr(self.recipe, "mixed_moments"):
            return self.recipe.mixed_moments(states, self.values)
        return super().expected(block, states)

    def cdf(self, block: Sequences) -> Array:
        cdf, each = self._optional("cdf", "residuals"), []
        for group, (X, _) in enumerate(_groups(self.recipe, block.frames, False)):
            below = upto = cdf(X, self._own(group))
            if self.recipe.is_discrete:
                below = cdf(X - 1, self._own(group))
            each.append(np.where(np.isnan(X)[:, None], np.nan, [below, upto]))
        return np.concatenate(each, axis=3).swapaxes(1, 2)

    def impute(self, block: Sequences, posteriors: Array) -> Array:
        if not (gaps := np.isnan(block.frames)).any():
            return block.frames.copy()
        return np.where(gaps, self.expected(block, posteriors.T)[0], block.frames)

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        draw = self._optional("sample", "drawing")
        groups = (draw(states, self._own(g), rng) for g in range(self.n_groups))
        return np.hstack([np.reshape(own, (len(states), -1)) for own in groups])


def _groups(recipe: Any, frames: Array, has_missing: bool) -> Iterator[Any]:
    """Yield each group's frames that are not wholly missing, and where they are."""
    for X in frames.T.copy()[:, :, None] if recipe.univariate else [frames]:
        gaps = np.isnan(X).all(axis=1) if has_missing else np.False_
        if gaps.any():
            yield X.take(seen := np.flatnonzero(~gaps), axis=0), seen
        else:
            yield X, slice(None)


def _join(groups: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.hstack([own[name] for own in groups]) for name in groups[0]}


def _checked(recipe: Any, found: Any, n_states: int) -> dict[str, Array]:
    source, names = f"{type(recipe).__name__}.update", recipe.parameter_names
    if not isinstance(found, dict) or set(found) != set(names):
        raise ValueError(f"{source} must return a dict of {list(names)}.")
    return {k: check_by_state(found[k], f"{k} from {source}", n_states) for k in names}


def check_by_state(value: Any, name: str, n_states: int) -> Array:
    array = check_parameter(value, name)
    if array.shape[:1] != (n_states,):
        raise ValueError(
            f"{name} must have a row for each of {n_states} states, but has shape "
            f"{array.shape}."
        )
    return array
