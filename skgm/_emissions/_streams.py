"""Groups of columns that are independent given the state."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from .._data import Array, Sequences
from .._training import (
    Constraints,
    ExtendedStep,
    Outlook,
    Parameter,
    Statistics,
    recounted,
    segment_sums,
)
from ._emission import Collapse, Emission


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
    names = "mean", "std", "scale", "varies", "sample"
    own = replace(whole, **{k: getattr(whole, k).take(columns, -1) for k in names})
    return replace(constraints, floor=constraints.floor[columns], summary=own)


class Part(NamedTuple):
    """One stream. Its public arrays are named "{name}_{array}", if it has a name.

    The first `n_outputs` of its columns are modelled, and the rest are given.
    """

    name: Any
    columns: Array
    weight: float
    emission: Emission
    n_outputs: int | None = None

    @property
    def outputs(self) -> Array:
        return self.columns[: self.n_outputs]

    def public(self, name: str) -> str:
        return name if self.name == "" else f"{self.name}_{name}"

    def of(self, block: Sequences) -> Sequences:
        frames = block.frames.take(self.columns, axis=1)
        holed = block.has_missing and bool(np.isnan(frames.min()))
        return replace(block, values=frames, has_missing=holed)

    def own(self, statistics: Statistics) -> Statistics:
        return unprefixed(self.name, statistics)

    def lift(self, inner: Parameter) -> Parameter:
        """Describe one of this stream's parameters as the whole emission's."""

        def labels(features: list[str]) -> list[str]:
            own = [features[k] for k in self.columns if k < len(features)]
            return list(map(self.public, inner.column_labels(own)))

        return replace(
            inner,
            name=self.public(inner.name),
            kind=inner.offered_as,
            labels=labels,
            gradient=lambda s, n: self.weight * inner.gradient(self.own(s), n),
        )

    def frozen(self, frozen: frozenset[str]) -> frozenset[str]:
        names = self.emission.arrays() if frozen else ()
        return frozenset(name for name in names if self.public(name) in frozen)

    def constraints(self, constraints: Constraints) -> Constraints:
        own = replace(constraints, frozen=self.frozen(constraints.frozen))
        return column_constraints(own, self.columns)


class Streams(Emission):
    """The log density is the weighted sum of the parts'.

    A weight scales its part's whole objective, so it has no say in the M-step. Where
    the states are joint ones, `digits` (n_parts, n_states) holds each part's own state
    in each, and `members` the matrices (n_own, n_states) that sum the others out.
    """

    def __init__(
        self, parts: list[Part], digits: Any = None, members: Any = None
    ) -> None:
        self.parts, self.members = parts, members
        self.digits: Any = [slice(None)] * len(parts) if digits is None else digits
        self.closed_form = all(part.emission.closed_form for part in parts)
        self.is_normalized = all(part.weight == 1 for part in parts)

    def with_emissions(self, emissions: Iterable[Emission]) -> Self:
        streams = copy(self)
        streams.parts = [p._replace(emission=e) for p, e in zip(self.parts, emissions)]
        return streams

    def _each(self, posteriors: Array) -> Iterable[tuple[Part, Array]]:
        """Pair each part with the posteriors (n_states, ...) of its own states."""
        if self.members is None:
            return ((part, posteriors) for part in self.parts)
        return ((p, own @ posteriors) for p, own in zip(self.parts, self.members))

    def _join(self, pieces: Iterable[Array]) -> Array:
        """Put the parts' columns in order. One of tokens may have widened in place."""
        pieces = list(pieces)
        places = [np.resize(p.outputs, x.shape[1]) for p, x in zip(self.parts, pieces)]
        return np.hstack(pieces)[:, np.argsort(np.concatenate(places), kind="stable")]

    def _joined(self, pairs: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
        means, variances = zip(*pairs)
        return self._join(means), self._join(variances)

    def _stepped(
        self, step: Callable[..., Any], statistics: Statistics, constraints: Constraints
    ) -> list[Any]:
        return [
            step(p, p.own(statistics), p.constraints(constraints)) for p in self.parts
        ]

    @property
    def width(self) -> int:
        return sum(part.emission.width for part in self.parts)

    def arrays(self) -> dict[str, Array]:
        return {
            part.public(name): array
            for part in self.parts
            for name, array in part.emission.arrays().items()
        }

    def score(self, block: Sequences) -> tuple[Array, Any]:
        memos, total = [], None
        for part, digits in zip(self.parts, self.digits):
            table, memo = part.emission.score(own := part.of(block))
            memos.append((own, memo))
            table = (part.weight * table if part.weight else np.zeros(table.shape))[
                digits
            ]
            total = table if total is None else total + table
        return np.ascontiguousarray(total), memos

    def statistics(
        self, block: Sequences, posteriors: Array, memo: Any, pooled: bool
    ) -> Statistics:
        result = {"counts": segment_sums(posteriors, block.segments(pooled))}
        for (part, own), (frames, inner) in zip(self._each(posteriors), memo):
            sums = part.emission.statistics(frames, own, inner, pooled)
            result |= prefixed(part.name, sums)
        return result

    def tally(self, block: Sequences, labels: Array) -> Statistics:
        result = {"counts": labels.sum(axis=1)[None]}
        for part, own in self._each(labels):
            result |= prefixed(part.name, part.emission.tally(part.of(block), own))
        return result

    def own_statistics(self, statistics: Statistics) -> Statistics:
        result = {"counts": statistics["counts"].copy()}
        for part, counts in self._each(result["counts"].T):
            batch = recounted(part.own(statistics), counts.T.copy())
            result |= prefixed(part.name, part.emission.own_statistics(batch))
        return result

    def update(self, *context: Any) -> Self:
        new = self._stepped(lambda p, *own: p.emission.update(*own), *context)
        return self.with_emissions(new)

    def start(self, *context: Any) -> Self:
        new = self._stepped(lambda p, *own: p.emission.start(*own), *context)
        return self.with_emissions(new)

    def doubled(self, n_mix: Mapping[Any, int], *context: Any) -> Self:
        def double(part: Part, *own: Any) -> Emission:
            return part.emission.doubled(n_mix.get(part.name, 1), *own)

        return self.with_emissions(self._stepped(double, *context))

    def revive(self, *context: Any) -> Self | None:
        new = self._stepped(lambda p, *own: p.emission.revive(*own), *context)
        if not any(new):
            return None
        return self.with_emissions(e or p.emission for e, p in zip(new, self.parts))

    def collapsed(self, *context: Any) -> list[Collapse]:
        found = self._stepped(lambda p, *own: p.emission.collapsed(*own), *context)
        return [collapse for own in found for collapse in own]

    def scattered(self, rng: np.random.Generator) -> Self:
        new = [part.emission.scattered(rng) for part in self.parts]
        same = all(e is p.emission for e, p in zip(new, self.parts))
        return self if same else self.with_emissions(new)

    def discriminate(
        self,
        numerator: Statistics,
        denominator: Statistics,
        constraints: Constraints,
        step: ExtendedStep,
    ) -> Self:
        return self.with_emissions(
            p.emission.discriminate(
                p.own(numerator), p.own(denominator), p.constraints(constraints), step
            )
            for p in self.parts
        )

    def log_prior(self, constraints: Constraints) -> float:
        # No prior reads the summary, which is slow to narrow.
        return sum(
            p.weight
            * p.emission.log_prior(
                replace(constraints, frozen=p.frozen(constraints.frozen))
            )
            for p in self.parts
        )

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        return [
            part.lift(parameter)
            for part in self.parts
            for parameter in part.emission.parameters(part.frozen(frozen))
        ]

    def moments(self) -> tuple[Array, Array]:
        pairs = zip((part.emission.moments() for part in self.parts), self.digits)
        return self._joined((m[own], v[own]) for (m, v), own in pairs)

    def expected(self, block: Sequences, states: Array) -> tuple[Array, Array]:
        pairs = self._each(states.T)
        return self._joined(p.emission.expected(p.of(block), own.T) for p, own in pairs)

    def forecast(
        self, future: Sequences, outlook: Outlook, spread: bool
    ) -> tuple[Array, Array]:
        views = [outlook] * len(self.parts)
        if self.members is not None:
            views = [outlook.through(csr_array(own.T)) for own in self.members]
        pairs = zip(self.parts, views)
        return self._joined(
            p.emission.forecast(p.of(future), v, spread) for p, v in pairs
        )

    def cdf(self, block: Sequences) -> Array:
        pairs = zip(self.parts, self.digits)
        each = [p.emission.cdf(p.of(block))[:, own] for p, own in pairs]
        joined = self._join(own.reshape(-1, own.shape[3]) for own in each)
        return joined.reshape(*each[0].shape[:3], -1)

    def impute(self, block: Sequences, posteriors: Array) -> Array:
        frames = block.frames.copy()
        for part, own in self._each(posteriors):
            filled = part.emission.impute(part.of(block), own)
            frames[:, part.outputs] = filled[:, : part.n_outputs]
        return frames

    def _own_states(self, states: Array) -> Iterable[tuple[Part, Array]]:
        joint = self.members is not None
        return zip(
            self.parts, (own[states] if joint else states for own in self.digits)
        )

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        pairs = self._own_states(states)
        return self._join(part.emission.sample(own, rng) for part, own in pairs)

    def simulate(
        self, block: Sequences, states: Array, rng: np.random.Generator
    ) -> Array:
        pairs = self._own_states(states)
        return self._join(
            p.emission.simulate(p.of(block), own, rng) for p, own in pairs
        )
