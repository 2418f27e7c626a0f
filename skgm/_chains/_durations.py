"""How long the segments of each state last."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betainc, betaln, gammainc, gammaln, xlogy

from .._data import Array, check_distribution, check_parameter
from .._training import (
    Constraints,
    Parameter,
    Statistics,
    Table,
    draw_rows,
    index_labels,
    reestimate,
)
from ._trellis import safe_log

DURATION_NAMES = {
    "negative-binomial": ("duration_means", "duration_shapes", "tailprob"),
    "poisson": ("duration_means", "tailprob"),
    "geometric": ("duration_means",),
    "free": ("durationprob", "tailprob"),
}

_TINY = 1e-300
# Training keeps a mean, less its first frame, within these bounds.
_EXTRA_RANGE = 1e-8, 1e8
_SHAPE_RANGE = 1e-2, 1e4
_SHAPE_STEPS = 2.0 ** np.append(0, np.outer([-1, 1], 4.0 ** np.arange(-3, 1)))


def _at_least(count: int, extra: Array, shapes: Array | None) -> Array:
    """P(X >= count) for a negative binomial of mean `extra`, or else a Poisson."""
    if count <= 0:
        return np.ones(np.shape(extra if shapes is None else extra * shapes))
    if shapes is None:
        return gammainc(count, extra)
    return betainc(count, shapes, extra / (extra + shapes))


def length_table(extra: Array, shapes: Array | None, longest: int) -> Array:
    """Return the probabilities of 1 + X; the last is that of `longest` or more."""
    x, mean = np.arange(longest), extra[..., None]
    if shapes is None:
        logs = xlogy(x, mean) - mean - gammaln(x + 1)
    else:
        r = shapes[..., None]
        logs = xlogy(x, mean / (mean + r)) - r * np.log1p(mean / r)
        logs -= betaln(r, x + 1) + np.log(r + x)
    table = np.exp(logs)
    table[..., -1] = _at_least(longest - 1, extra, shapes)
    return np.maximum(table, _TINY)


class Durations:
    """`table[k, d]` is the probability of d + 1 frames, and its last that of no fewer.

    Beyond the table, a segment takes each further frame with probability `tailprob`.
    `prior` is a number of imagined segments that keep free tables and tails off zero.
    """

    def __init__(
        self, family: str, values: dict[str, Array], longest: int, prior: float
    ) -> None:
        self.family, self.values = family, values
        self.longest, self.prior = longest, prior
        if family == "free":
            self.table = values["durationprob"]
        else:
            self.extra = values["duration_means"] - 1
            ones = np.ones_like(self.extra) if family == "geometric" else None
            self.shapes = values.get("duration_shapes", ones)
            self.table = length_table(self.extra, self.shapes, longest)
        geometric = family == "geometric"
        self.stay = self.extra / (1 + self.extra) if geometric else values["tailprob"]
        self.log_table = safe_log(self.table)
        self.log_tail = safe_log(np.column_stack([self.stay, 1 - self.stay]))

    @classmethod
    def from_arrays(
        cls,
        family: str,
        arrays: Mapping[str, Any],
        shape: tuple[int, int],
        prior: float,
    ) -> Durations:
        values = {
            name: check_distribution(arrays[name], name, shape)
            if name == "durationprob"
            else check_parameter(arrays[name], name, shape[:1])
            for name in DURATION_NAMES[family]
        }
        for name, needs, holds in (
            ("duration_means", "at least 1", lambda v: v >= 1),
            ("duration_shapes", "positive", lambda v: v > 0),
            ("tailprob", "at least 0 and under 1", lambda v: (v >= 0) & (v < 1)),
        ):
            if name in values and not holds(values[name]).all():
                raise ValueError(f"{name} must be {needs}.")
        return cls(family, values, shape[1], prior)

    @cached_property
    def survival(self) -> Array:
        """The probability of no fewer than d + 1 frames."""
        return np.maximum(self.table[:, ::-1].cumsum(axis=1)[:, ::-1], _TINY)

    def means(self) -> Array:
        tail = self.table[:, -1] * self.stay / (1 - self.stay)
        return self.table @ np.arange(1, self.longest + 1) + tail

    def _totals(self, statistics: Statistics) -> tuple[Array, Array]:
        """Return the frames after each segment's first, and the number of segments."""
        counts, last = statistics["lengths"], self.longest - 1
        frames = counts @ np.arange(self.longest)
        if self.family == "geometric":
            stays, leaves = np.moveaxis(statistics["tails"], -1, 0)
            return frames + stays, counts[..., :-1].sum(axis=-1) + leaves
        # The family's own lengths beyond the table are hidden, so take their mean.
        beyond = _at_least(last, self.extra, self.shapes)
        biased = None if self.shapes is None else self.shapes + 1
        scale = 1 if self.shapes is None else biased / self.shapes
        mean = self.extra * _at_least(last - 1, self.extra * scale, biased)
        excess = np.where(beyond > _TINY, mean / np.maximum(beyond, _TINY) - last, 0)
        return frames + counts[..., -1] * excess, counts.sum(axis=-1)

    def update(self, statistics: Statistics, constraints: Constraints) -> Durations:
        values, free = dict(self.values), self.values.keys() - constraints.frozen
        counts, prior = statistics["lengths"][0], self.prior * constraints.one_frame
        if "durationprob" in free:
            smoothed = (counts + prior / self.longest) * (self.table > 0)
            values["durationprob"] = reestimate(smoothed, self.table)
        if "tailprob" in free:
            old = np.exp(self.log_tail)
            stay = reestimate(statistics["tails"][0] + prior / 2, old)[:, 0]
            values["tailprob"] = np.minimum(stay, 1 - 1e-12)
        if "duration_means" in free:
            frames, segments = (total[0] for total in self._totals(statistics))
            extra = np.clip(frames / np.maximum(segments, 1e-100), *_EXTRA_RANGE)
            seen = frames + segments > 0
            values["duration_means"] = 1 + np.where(seen, extra, self.extra)
        if "duration_shapes" in free:
            values["duration_shapes"] = self._better_shapes(values, counts)
        return Durations(self.family, values, self.longest, self.prior)

    def _better_shapes(self, values: dict[str, Array], counts: Array) -> Array:
        """Try steps of several sizes, since the shape has no closed form."""
        shapes, extra = values["duration_shapes"], values["duration_means"] - 1
        trials = np.clip(np.outer(_SHAPE_STEPS, shapes), *_SHAPE_RANGE)
        trials[0] = shapes
        fits = (np.log(length_table(extra, trials, self.longest)) * counts).sum(axis=2)
        # Rounding must not decide.
        fits[0] += 1e-9 * counts.sum(axis=1)
        return trials[fits.argmax(axis=0), np.arange(len(shapes))]

    def log_prior(self, constraints: Constraints) -> float:
        free, total = self.values.keys() - constraints.frozen, 0.0
        for name, logs in (
            ("durationprob", self.log_table),
            ("tailprob", self.log_tail),
        ):
            if name in free:
                total += logs[logs > -np.inf].sum() / logs.shape[1]
        return self.prior * constraints.one_frame * total

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        def by_mean(statistics: Statistics, _: bool) -> Array:
            frames, segments = self._totals(statistics)
            spread = 1 if self.shapes is None else 1 + self.extra / self.shapes
            return (frames - segments * self.extra) / spread

        def by_shape(statistics: Statistics, _: bool) -> Array:
            # The last length's probability has no derivative in closed form.
            trials = np.outer(np.exp([1e-5, -1e-5]), self.values["duration_shapes"])
            above, below = np.log(length_table(self.extra, trials, self.longest))
            return (statistics["lengths"] * (above - below)).sum(axis=2) / 2e-5

        def by_tail(statistics: Statistics, _: bool) -> Array:
            tails = statistics["tails"]
            return tails[..., 0] - tails.sum(axis=2) * self.stay

        def each(name: str, value: Array) -> Parameter:
            if name == "durationprob":
                return Table(name, value, "lengths").parameter(kind="durations")
            gradient, bounds, kind = {
                "duration_means": (by_mean, (1.0, np.inf), "durations"),
                "duration_shapes": (by_shape, (0.0, np.inf), ""),
                "tailprob": (by_tail, (0.0, 1.0), ""),
            }[name]
            return Parameter(
                name,
                value,
                gradient,
                bounds=bounds,
                linked=True,
                fixed=value == 0,
                kind=kind,
                labels=lambda _: index_labels(value.shape),
            )

        return [
            replace(each(*item), is_transition=True) for item in self.values.items()
        ]

    def sample(
        self, states: Array, rng: np.random.Generator, table: Array | None = None
    ) -> Array:
        lengths = 1 + draw_rows(self.table if table is None else table, states, rng)
        tails = rng.geometric(1 - self.stay[states]) - 1
        return lengths + tails * (lengths == self.longest)
