"""Any emission, with a further chance of an exact zero."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._data import Array, Sequences, check_parameter
from .._emissions import Emission, prefixed, segment_products, unprefixed
from .._training import (
    Constraints,
    Parameter,
    Statistics,
    Table,
    recounted,
    segment_sums,
)
from ._part import EmissionPart

_own = partial(unprefixed, "base")


def _without_zeros(frames: Array) -> Array:
    return np.where(frames == 0, np.nan, frames)


class ZeroInflated(EmissionPart):
    """Each column is exactly 0 with some probability, and otherwise follows `base`.

    Parameters
    ----------
    base : emission
        One with no inputs, lags or tokens. If it is of counts, it gives zeros too.

    Attributes
    ----------
    zero_mass_ : ndarray of shape (n_states, n_features)
        The probability of a zero that does not come from `base`, whose own arrays stand
        beside this one.

    See Also
    --------
    Gamma, Poisson, NegativeBinomial : The usual bases.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.emissions import Gamma, ZeroInflated
    >>> from skgm.sequence import HMM
    >>> model = HMM(1, ZeroInflated(Gamma())).fit([np.array([0.0, 1.0, 2.0, 6.0])])
    >>> model.zero_mass_, model.means_
    (array([[0.25]]), array([[3.]]))
    """

    def __init__(self, base: Any) -> None:
        self.base = base

    @property
    def _base(self) -> EmissionPart:
        base = self.base
        if not isinstance(base, EmissionPart) or isinstance(base, ZeroInflated):
            raise TypeError(f"base must be an emission, such as Gamma(), not {base!r}.")
        if base.takes_tokens or base.frame_lags or base.input_columns != ():
            raise ValueError(
                f"base must have no tokens, lags or inputs, unlike {base!r}."
            )
        return base.bound(**{k: v for k, v in vars(self).items() if k.startswith("n_")})

    is_discrete = property(lambda self: self._base.is_discrete)  # type: ignore[assignment]
    has_variances = property(lambda self: self._base.has_variances)  # type: ignore[assignment]
    n_gaussians = property(lambda self: self._base.n_gaussians)  # type: ignore[assignment]

    def array_names(self) -> tuple[str, ...]:
        return *self._base.array_names(), "zero_mass"

    def name_groups(self) -> dict[str, tuple[str, ...]]:
        return self._base.name_groups()

    def state_axes(self) -> dict[str, tuple[int, ...]]:
        return self._base.state_axes() | {"zero_mass": (0,)}

    def locating_names(self) -> tuple[str, ...]:
        return self._base.locating_names()

    def check_frozen(self, frozen: frozenset[str]) -> None:
        self._base.check_frozen(frozen - {"zero_mass"})

    def faults(self) -> list[tuple[Any, str]]:
        def of_base(marks: Any, frames: Array) -> Array:
            return marks(_without_zeros(frames))

        return [(partial(of_base, marks), why) for marks, why in self._base.faults()]

    def describe(self, subset: Sequences) -> list[tuple[Array, tuple[str, ...]]]:
        return [*self._base.describe(subset), (1.0 * (subset.frames == 0), ())]

    def build(self, arrays: Mapping[str, Any]) -> Emission:
        shape = self.n_states_, self.n_features_in_
        mass = check_parameter(arrays["zero_mass"], "zero_mass", shape)
        if mass.min() < 0 or mass.max() >= 1:
            raise ValueError("zero_mass must be at least 0 and under 1.")
        return _Inflated(mass, self._base.build(arrays), self.is_discrete)

    def build_flat(
        self,
        constraints: Constraints,
        given: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> Emission:
        summary = constraints.summary
        assert summary is not None
        zeros = np.average(summary.sample == 0, 0, summary.sample_weights)
        if not self.is_discrete:
            sample = _without_zeros(summary.sample)
            # A column of zeros says nothing of the base, so any start will do.
            sample[:, np.isnan(sample).all(axis=0)] = 1.0
            summary = replace(summary, sample=sample)
        base = self._base.build_flat(replace(constraints, summary=summary), given, rng)
        mass = np.tile(np.clip(zeros / 2, 1e-3, 0.5), (self.n_states_, 1))
        return _Inflated(mass, base, self.is_discrete)


@dataclass(frozen=True, eq=False)
class _Inflated(Emission):
    """ "sources" counts the added zeros, and the values that the base gave."""

    mass: Array
    base: Emission
    is_discrete: bool

    @property
    def width(self) -> int:
        return self.base.width + 3 * self.mass.shape[1]

    def arrays(self) -> dict[str, Array]:
        return self.base.arrays() | {"zero_mass": self.mass}

    @cached_property
    def _table(self) -> Table:
        return Table("zero_mass", np.dstack([self.mass, 1 - self.mass]), "sources")

    def _with(self, table: Array, base: Emission) -> _Inflated:
        return _Inflated(np.minimum(table[..., 0], 1 - 1e-12), base, self.is_discrete)

    def _lone_zeros(self, n_segments: int) -> Sequences:
        """Return sequences with a frame for each column, in which it alone is seen."""
        size = self.mass.shape[1]
        frames = np.tile(np.where(np.eye(size), 0.0, np.nan), (n_segments, 1))
        return Sequences(
            frames, size * np.arange(n_segments + 1), np.ones(n_segments), True
        )

    @cached_property
    def _of_zero(self) -> Array:
        """The whole probability of a zero."""
        own = np.exp(self.base.score(self._lone_zeros(1))[0]) if self.is_discrete else 0
        return np.maximum(self.mass + (1 - self.mass) * own, 1e-300)

    def _split(self, block: Sequences) -> tuple[Sequences, Array]:
        rest = replace(block, values=_without_zeros(block.frames), has_missing=True)
        columns = block.frames.T.copy()
        return rest, np.concatenate([columns == 0, abs(columns) > 0], dtype=float).T

    def score(self, block: Sequences) -> tuple[Array, Any]:
        rest, marks = self._split(block)
        table, memo = self.base.score(rest)
        table += np.hstack([np.log(self._of_zero), np.log1p(-self.mass)]) @ marks.T
        return table, (rest, marks, memo)

    def statistics(
        self, block: Sequences, posteriors: Array, memo: Any, pooled: bool
    ) -> Statistics:
        (rest, marks, inner), segments = memo, block.segments(pooled)
        zeros, others = np.dsplit(segment_products(posteriors, marks, segments), 2)
        added = zeros * (self.mass / self._of_zero)
        sums = self.base.statistics(rest, posteriors, inner, pooled)
        if self.is_discrete:
            lone, weights = self._lone_zeros(len(zeros)), np.hstack(list(zeros - added))
            more = self.base.statistics(lone, weights, self.base.score(lone)[1], pooled)
            sums = {name: value + more[name] for name, value in sums.items()}
        sources = np.stack([added, others + zeros - added], axis=-1)
        own = {"counts": segment_sums(posteriors, segments), "sources": sources}
        return own | prefixed("base", sums)

    def own_statistics(self, statistics: Statistics) -> Statistics:
        counts = statistics["counts"]
        sums = self.base.own_statistics(
            recounted(_own(statistics), counts * (1 - self.mass.mean(1)))
        )
        sources = counts[..., None, None] * self._table.values
        return {"counts": counts.copy(), "sources": sources} | prefixed("base", sums)

    def update(self, statistics: Statistics, constraints: Constraints) -> _Inflated:
        base = self.base.update(_own(statistics), constraints)
        return self._with(self._table.update(statistics, constraints), base)

    def discriminate(self, numerator: Any, denominator: Any, *step: Any) -> _Inflated:
        base = self.base.discriminate(_own(numerator), _own(denominator), *step)
        return self._with(self._table.discriminate(numerator, denominator, *step), base)

    def doubled(
        self, n_mix: Any, statistics: Statistics, constraints: Constraints
    ) -> _Inflated:
        return replace(
            self, base=self.base.doubled(n_mix, _own(statistics), constraints)
        )

    def collapsed(self, statistics: Statistics, constraints: Constraints) -> list[Any]:
        return self.base.collapsed(_own(statistics), constraints)

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        by_logits = self._table.parameter().gradient
        own = Parameter(
            "zero_mass",
            self.mass,
            lambda *arguments: by_logits(*arguments)[:, ::2],
            bounds=(0.0, 1.0),
            linked=True,
            fixed=self.mass == 0,
        )
        return [*(p.reading(_own) for p in self.base.parameters(frozen)), own]

    def moments(self) -> tuple[Array, Array]:
        (means, variances), kept = self.base.moments(), 1 - self.mass
        return kept * means, kept * (variances + self.mass * means**2)

    def cdf(self, block: Sequences) -> Array:
        mass, frames = self.mass[:, None], block.frames
        zeros = np.array([frames > 0, frames >= 0])[:, None]
        return (1 - mass) * self.base.cdf(block) + mass * zeros

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        frames = self.base.sample(states, rng)
        return np.where(rng.random(frames.shape) < self.mass[states], 0, frames)
