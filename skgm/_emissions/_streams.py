"""Groups of columns that are independent given the state."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._data import Array, Sequences
from .._training import (
    Constraints,
    ExtendedStep,
    Parameter,
    Statistics,
    Summary,
    segment_sums,
)
from ._emission import Emission


def prefixed(owner: str, items: Mapping[str, Any]) -> dict[str, Any]:
    """Keep a part's statistics apart from those of the whole."""
    return {f"{owner}/{name}": value for name, value in items.items()}


def unprefixed(owner: str, items: Mapping[str, Any]) -> dict[str, Any]:
    start = f"{owner}/"
    return {k.removeprefix(start): v for k, v in items.items() if k.startswith(start)}


def column_constraints(constraints: Constraints, columns: Array) -> Constraints:
    """Return the constraints as they bear on some of the features."""
    if (whole := constraints.summary) is None:
        return constraints
    by_feature = (whole.mean, whole.std, whole.scale, whole.varies, whole.sample)
    mean, std, scale, varies, sample = (a.take(columns, axis=-1) for a in by_feature)
    summary = Summary(mean, std, scale, varies, sample, whole.sample_weights)
    return replace(constraints, floor=constraints.floor[columns], summary=summary)


class Part(NamedTuple):
    """One stream. Its public arrays are named "{name}_{array}"."""

    name: str
    columns: Array
    weight: float
    emission: Emission

    def of(self, block: Sequences) -> Sequences:
        return replace(block, values=block.frames.take(self.columns, axis=1))

    def own(self, statistics: Statistics) -> Statistics:
        return unprefixed(self.name, statistics)

    def lift(self, inner: Parameter) -> Parameter:
        """Describe one of this stream's parameters as the whole emission's."""

        def labels(features: list[str]) -> list[str]:
            own = [features[column] for column in self.columns] if features else []
            return [f"{self.name}_{label}" for label in inner.column_labels(own)]

        return replace(
            inner,
            name=f"{self.name}_{inner.name}",
            kind=inner.offered_as,
            labels=labels,
            gradient=lambda s, n: self.weight * inner.gradient(self.own(s), n),
        )

    def frozen(self, frozen: frozenset[str]) -> frozenset[str]:
        names = self.emission.arrays()
        return frozenset(name for name in names if f"{self.name}_{name}" in frozen)

    def constraints(self, constraints: Constraints) -> Constraints:
        own = replace(constraints, frozen=self.frozen(constraints.frozen))
        return column_constraints(own, self.columns)


class Streams(Emission):
    """The log density is the weighted sum of the parts'.

    A weight scales its part's whole objective, so it has no say in the M-step.
    """

    def __init__(self, parts: list[Part]) -> None:
        self.parts = parts
        self.closed_form = all(part.emission.closed_form for part in parts)
        self._order = np.argsort(np.concatenate([part.columns for part in parts]))

    def with_emissions(self, emissions: Iterable[Emission]) -> Streams:
        return Streams([p._replace(emission=e) for p, e in zip(self.parts, emissions)])

    def _join(self, pieces: Iterable[Array]) -> Array:
        return np.hstack(list(pieces)).take(self._order, axis=1)

    @property
    def width(self) -> int:
        return sum(part.emission.width for part in self.parts)

    def arrays(self) -> dict[str, Array]:
        return {
            f"{part.name}_{name}": array
            for part in self.parts
            for name, array in part.emission.arrays().items()
        }

    def score(self, block: Sequences) -> tuple[Array, Any]:
        tables, memos = zip(*(p.emission.score(p.of(block)) for p in self.parts))
        total = np.zeros(tables[0].shape)
        for part, table in zip(self.parts, tables):
            if part.weight:
                total += part.weight * table
        return total, memos

    def statistics(
        self, block: Sequences, posteriors: Array, memo: Any, pooled: bool
    ) -> Statistics:
        result = {"counts": segment_sums(posteriors, block.segments(pooled))}
        for part, inner in zip(self.parts, memo):
            own = part.emission.statistics(part.of(block), posteriors, inner, pooled)
            result |= prefixed(part.name, own)
        return result

    def own_statistics(self, statistics: Statistics) -> Statistics:
        result = {"counts": statistics["counts"].copy()}
        for part in self.parts:
            own = part.emission.own_statistics({"counts": result["counts"].copy()})
            result |= prefixed(part.name, own)
        return result

    def update(self, statistics: Statistics, constraints: Constraints) -> Streams:
        return self.with_emissions(
            p.emission.update(p.own(statistics), p.constraints(constraints))
            for p in self.parts
        )

    def discriminate(
        self,
        numerator: Statistics,
        denominator: Statistics,
        constraints: Constraints,
        step: ExtendedStep,
    ) -> Streams:
        return self.with_emissions(
            part.emission.discriminate(
                part.own(numerator),
                part.own(denominator),
                part.constraints(constraints),
                step,
            )
            for part in self.parts
        )

    def log_prior(self, constraints: Constraints) -> float:
        return sum(
            p.weight * p.emission.log_prior(p.constraints(constraints))
            for p in self.parts
        )

    def revive(
        self, statistics: Statistics, constraints: Constraints
    ) -> Streams | None:
        new = [
            p.emission.revive(p.own(statistics), p.constraints(constraints))
            for p in self.parts
        ]
        if not any(new):
            return None
        return self.with_emissions(e or p.emission for e, p in zip(new, self.parts))

    def _part_moments(self) -> list[tuple[Array, Array]]:
        return [part.emission.moments() for part in self.parts]

    def moments(self) -> tuple[Array, Array]:
        """A column of tokens widens, in its place, to one for each symbol."""
        means, variances = zip(*self._part_moments())
        places = [np.resize(p.columns, m.shape[1]) for p, m in zip(self.parts, means)]
        order = np.argsort(np.concatenate(places), kind="stable")
        return np.hstack(means)[:, order], np.hstack(variances)[:, order]

    def impute(self, block: Sequences, posteriors: Array) -> Array:
        return self._join(
            part.emission.impute(part.of(block), posteriors) for part in self.parts
        )

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        return [
            part.lift(parameter)
            for part in self.parts
            for parameter in part.emission.parameters(part.frozen(frozen))
        ]

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        return self._join(part.emission.sample(states, rng) for part in self.parts)
