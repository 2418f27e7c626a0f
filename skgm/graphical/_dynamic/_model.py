"""A template at given parameters: a chain of joint states over its observed nodes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..._data import Array, Sequences
from ..._emissions import Categorical, Emission, Part, Streams
from ..._emissions._streams import prefixed
from ..._models import ChainModel
from ..._training import Constraints, ExtendedStep, Parameter, Statistics
from .._local import part_name
from .._local_set import Locals
from ._state_space import Family, JointChain, StateSpace
from ._template import Key, Template


class _Lookup(Categorical):
    """Scores a discrete column. Its numbers belong to the model, which trains them."""

    def arrays(self) -> dict[str, Array]:
        return {}

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        return self

    def discriminate(self, *args: Any, **kwargs: Any) -> Self:
        return self

    def moments(self) -> tuple[Array, Array]:
        rows = self.emissionprob / self.emissionprob.sum(axis=1, keepdims=True)
        return Categorical(rows).moments()

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        return []


class DynamicModel(ChainModel):
    """`tables` are the discrete nodes' distributions; `emissions` are the others'."""

    chain: JointChain
    emission: Streams
    has_higher_derivatives = False

    def __init__(
        self,
        template: Template,
        tables: Locals,
        emissions: Mapping[Any, Emission],
        keep: Collection[Any] = (),
    ) -> None:
        self.template = template
        self.space = space = template.state_space(tables, keep)
        parts, digits, members = [], [], []
        for name, columns in template.columns.items():
            size = space.sizes.get(name)
            family = Family(((name, 0),), None) if size else template.families[name]
            rows, sums = space.rows(family)
            digits.append(rows)
            members.append(sums)
            emission = emissions.get(name) or _Lookup(np.ones((1, 1)))
            if size:
                # The chain draws a conditional node evenly, and this undoes it.
                scale = size if template.nodes[name].conditional else 1
                emission = _Lookup(scale * np.eye(size))
            parts.append(Part(name, columns, 1.0, emission))
        self.emission = Streams(parts, np.array(digits), members)
        self.leaves = [name for name in template.states if name not in space.sizes]
        self.finals = _finals(template, space)
        self._take(tables)

    def _take(self, tables: Locals) -> None:
        rows, self.tables = self.template.rows, tables
        cells = [rows(name, tables).ravel() for name in self.space.sizes]
        self.chain = JointChain(self.space, np.concatenate([[], *cells]), self.finals)
        self.emission = self.emission.with_emissions(
            _Lookup(rows(p.name, tables)) if p.name in self.leaves else p.emission
            for p in self.emission.parts
        )

    @property
    def is_normalized(self) -> bool:
        return not any(node.conditional for node in self.template.nodes.values())

    def with_tables(self, tables: Locals) -> Self:
        """Return the model with other probabilities, which have the same zeros."""
        model: Self = copy(self)
        model._take(tables)
        return model

    @property
    def emissions(self) -> dict[Any, Emission]:
        parts = self.emission.parts
        return {p.name: p.emission for p in parts if p.name in self.template.emitters}

    def keeping(self, names: Collection[Any]) -> DynamicModel:
        """Return the same model, with these nodes in its joint states."""
        if all((name, 0) in self.space.slots for name in names):
            return self
        return DynamicModel(self.template, self.tables, self.emissions, names)

    def arrays(self) -> dict[str, Any]:
        tables = self.tables.tables().items()
        return {
            "tables": {name: t for (name, first), t in tables if not first},
            "initial_tables": {name: t for (name, first), t in tables if first},
            "emissions": {
                name: emitter.arrays() for name, emitter in self.emissions.items()
            },
        }

    # Inference

    def marginals(self, posteriors: Array, names: Iterable[Any]) -> Array:
        """Sum (..., n_states) to the states of some nodes, side by side."""
        rows, space = posteriors.reshape(-1, posteriors.shape[-1]), self.space
        sums = [space.rows(Family(((name, 0),), None))[1] @ rows.T for name in names]
        joined = np.vstack([np.empty((0, len(rows))), *sums]).T
        return np.ascontiguousarray(joined).reshape(
            *posteriors.shape[:-1], len(joined.T)
        )

    def maximizing(self) -> Self:
        """Return the model whose best path is the best assignment of every node."""
        model = copy(self)
        model.chain = JointChain(self.space, self.chain.cells, self.finals, best=True)
        return model

    def fill_states(self, block: Sequences, places: list[int]) -> Array:
        """Return the frames, with the gaps in these discrete columns filled jointly."""
        alone, together = block.frames.copy(), block.frames.copy()
        if not (gaps := np.isnan(alone[:, places])).any():
            return alone
        alone[:, places] = self.impute(block)[:, places]
        path = self.viterbi(block)[1]
        for part, rows in zip(self.emission.parts, self.emission.digits):
            if (place := part.columns[0]) in places:
                own = gaps[:, places.index(place)]
                best = part.emission.moments()[0].argmax(axis=1)
                together[own, place] = best[rows[path[own]]]
        scores = []
        for frames in together, alone:
            logs, fits = self.log_likelihoods(replace(block, values=frames))
            scores.append(np.where(fits, logs, -np.inf))
        wins = np.repeat(scores[0] > scores[1], block.lengths)
        return np.where(wins[:, None], together, alone)

    # Training

    def counts(self, statistics: Statistics) -> dict[Key, Array]:
        """Return each table's expected counts, with a first axis for the segments."""
        pieces = np.split(
            self.chain.counts(statistics), self.space.bounds[1:-1], axis=1
        )
        found = dict(zip(self.space.sizes, pieces))
        for part in self.emission.parts:
            if part.name in self.leaves:
                symbols = part.own(statistics)["symbols"]
                found[part.name] = symbols.reshape(len(symbols), -1)
        counts = {}
        for name, rest in found.items():
            for key in self.template.keys(name):
                table = self.tables[key].table
                own, rest = np.split(rest, [table.size], axis=1)
                counts[key] = own.reshape(-1, *table.shape)
        return counts

    def is_solved_in_one_step(self, data: Sequences) -> bool:
        return False

    def _imagined(
        self, constraints: Constraints
    ) -> Iterator[tuple[Part, Sequences, Array]]:
        """Yield a prior for the first frames' Gaussians, as frames and their weights.

        They see a frame or two of each sequence, and would collapse on few sequences.
        """
        template = self.template
        for part in self.emission.parts if template.prior else ():
            node, family = template.nodes[part.name], template.families[part.name]
            if family.first is None or node.emission != "gaussian":
                continue
            if node.covariance_type == "tied":
                continue
            summary, size = part.constraints(constraints).summary, len(part.columns)
            assert summary is not None
            steps = np.diag(size**0.5 * summary.scale * summary.varies)
            frames = summary.mean + np.vstack([steps, -steps])
            n_later, n_first = family.counts(template.sizes)
            weights = np.zeros((n_later + n_first, len(frames)))
            weights[n_later:] = constraints.one_frame / len(frames)
            offsets = np.array([0, len(frames)])
            yield part, Sequences(frames, offsets, np.ones(1), False), weights

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        counts = {key: own[0] for key, own in self.counts(statistics).items()}
        statistics = dict(statistics)
        for part, block, weights in self._imagined(constraints):
            memo = part.emission.score(block)[1]
            added = part.emission.statistics(block, weights, memo, True)
            for key, own in prefixed(part.name, added).items():
                statistics[key] = statistics[key] + own
        model = self.with_emission(self.emission.update(statistics, constraints))
        return model.with_tables(self.tables.updated(counts, constraints.one_frame))

    def discriminate(
        self,
        numerator: Statistics,
        denominator: Statistics,
        constraints: Constraints,
        step: ExtendedStep,
    ) -> Self:
        """Move the emissions, and the plain tables of observed nodes."""
        own, rivals = self.counts(numerator), self.counts(denominator)
        tables = Locals(self.tables)
        for keys in tables.groups():
            local, node = tables[keys[0]], self.template.tabled[keys[0]]
            if local.n_parameters and node.name in self.template.columns:
                if node.tree is not None or node.switch is not None:
                    raise ValueError(
                        f"criterion='mmi' trains plain tables, and {node.name!r} has "
                        "a tree or a switch."
                    )
                ours, theirs = (_total(c, keys)[0] for c in (own, rivals))
                moved = local.with_table(step.probabilities(ours, theirs, local.table))
                tables.update(dict.fromkeys(keys, moved))
        model = super().discriminate(numerator, denominator, constraints, step)
        return model.with_tables(tables)

    def log_prior(self, constraints: Constraints) -> float:
        total = self.emission.log_prior(constraints) + self.tables.log_prior(
            constraints.one_frame
        )
        for part, block, weights in self._imagined(constraints):
            total += float((weights * part.emission.score(block)[0]).sum())
        return total

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        latest: list[Any] = [None, None]

        def counts(keys: list[Key], statistics: Statistics) -> Array:
            # One pass over the routes serves every table.
            seen, found = latest
            if seen is not statistics:
                latest[:] = statistics, (found := self.counts(statistics))
            return _total(found, keys)

        described = self.emission.parameters(frozen)
        for keys in self.tables.groups():
            name, first = keys[0]
            described += self.tables[keys[0]].parameters(
                _array_name(keys[0]),
                f"{name}{'_initial' * first}_",
                partial(counts, keys),
                kind="tables",
                is_transition=all(
                    not early and self.template.families[node].first is not None
                    for node, early in keys
                ),
            )
        return described

    def with_parameters(self, arrays: Mapping[str, Any]) -> DynamicModel:
        """Take any of the arrays that `parameters` names."""
        tables, emissions = Locals(self.tables), self.emissions
        for keys in tables.groups():
            local, name = tables[keys[0]], _array_name(keys[0])
            parts = local.parts().items()
            moved = {
                part: arrays.get(part_name(name, part), own) for part, own in parts
            }
            tables.update(dict.fromkeys(keys, local.with_parts(moved)))
        for name, emission in emissions.items():
            own = {
                k: arrays.get(f"{name}_{k}", a) for k, a in emission.arrays().items()
            }
            emissions[name] = self.template.emission(name, own)
        return DynamicModel(self.template, tables, emissions)


def _array_name(key: Key) -> str:
    return f"{'initial_' * key[1]}tables[{key[0]!r}]"


def _total(counts: Mapping[Key, Array], keys: list[Key]) -> Array:
    return np.sum([counts[key] for key in keys], axis=0)


def _finals(template: Template, space: StateSpace) -> Array | None:
    """Mark the joint states in which a sequence may end."""
    if not template.end:
        return None
    allowed = [np.isin(space.held(name), own) for name, own in template.end.items()]
    if not (finals := np.all(allowed, axis=0)).any():
        raise ValueError("No path through the template reaches the states in end.")
    return finals.astype(np.float64)
