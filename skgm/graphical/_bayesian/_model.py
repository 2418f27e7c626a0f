"""A Bayesian network as a factor graph."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from copy import copy
from itertools import compress
from typing import Any, Self

import numpy as np

from ..._data import Array
from .._columns import brief
from .._inference._engines import make_engine
from .._inference._factor_graph import Engine, log_table
from .._static._evidence import Evidence, States
from .._static._network import check_possible, map_blocks
from ._gaussians import (
    LARGEST_GROUP,
    Conditioned,
    Family,
    Group,
    LinearGaussian,
    find_groups,
)


class NetworkModel:
    """Implements `Network`. A node with no table and no Gaussian is conditional.

    `parents` lists parents before their children. The factors are the tables, then
    one for each scope among the groups of continuous nodes, then any soft evidence.
    """

    def __init__(
        self,
        parents: Mapping[Hashable, Sequence[Hashable]],
        states: States,
        tables: Mapping[Hashable, Array],
        gaussians: Mapping[Hashable, LinearGaussian],
        inference: str,
        options: Mapping[str, Any],
    ) -> None:
        self.parents, self.inference, self.options = parents, inference, options
        self.states = {name: states[name] for name in parents if name in states}
        self.continuous = [name for name in parents if name not in states]
        self.cardinalities = [len(own) for own in self.states.values()]
        self.number = {
            name: k
            for names in (self.states, self.continuous)
            for k, name in enumerate(names)
        }
        self.scopes = [tuple(self.number[n] for n in (*parents[t], t)) for t in tables]
        self.families = {
            self.number[name]: Family(
                tuple(self.number[p] for p in parents[name] if p in states),
                tuple(self.number[p] for p in parents[name] if p not in states),
                name,
            )
            for name in gaussians
        }
        self.conditional = [
            n for n in parents if n not in tables and n not in gaussians
        ]
        self.groups: list[Group] = []
        self._set(tables, gaussians)

    def _set(self, tables: Mapping[Hashable, Array], gaussians: Any) -> None:
        self.tables, self.gaussians = tables, gaussians
        self.log_tables = [log_table(table) for table in tables.values()]

    def with_parameters(self, tables: Mapping[Hashable, Array], gaussians: Any) -> Self:
        other: Self = copy(self)
        other._set(tables, gaussians)
        return other

    def check_conditions(self, evidence: Evidence) -> None:
        for name in self.conditional:
            if name in self.states:
                lacking = evidence.codes[:, self.number[name]] < 0
            else:
                lacking = np.isnan(evidence.values[:, self.number[name]])
            if lacking.any():
                raise ValueError(
                    f"Node {name!r} is conditional, so its value must be given, but it "
                    "is missing or is a category that fit never saw."
                )

    def pruned(
        self, evidence: Evidence, wanted: Collection[Hashable]
    ) -> tuple[NetworkModel, Evidence]:
        """Drop each node with nothing known or wanted at or below it: it sums to 1."""
        names = [*self.states, *self.continuous]
        kept = {*wanted, *self.conditional, *compress(names, evidence.shown)}
        kept |= {names[k] for k in evidence.soft}
        for name in reversed(list(self.parents)):
            if name in kept:
                kept.update(self.parents[name])
        if len(kept) == len(names):
            return self, evidence
        kept = kept or {next(iter(self.parents))}  # A model needs a node.

        def only(by_node: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
            return {name: own for name, own in by_node.items() if name in kept}

        parts = map(only, (self.parents, self.states, self.tables, self.gaussians))
        parents, states, tables, gaussians = parts
        other = NetworkModel(
            parents, states, tables, gaussians, self.inference, self.options
        )
        return other, Evidence(
            evidence.codes[:, [self.number[name] for name in other.states]],
            evidence.values[:, [self.number[name] for name in other.continuous]],
            {other.number[names[k]]: table for k, table in evidence.soft.items()},
        )

    def expecting(self, evidence: Evidence) -> Self:
        """Return the model for these rows, whose gaps decide the continuous groups."""
        self.check_conditions(evidence)
        other, unknown = copy(self), np.isnan(evidence.values).sum(axis=0) > 0
        other.groups = find_groups(self.families, unknown, self.cardinalities)
        for group in other.groups:
            if (size := group.size * len(group.columns)) > LARGEST_GROUP:
                names = [family.key for family in group.families.values()]
                raise MemoryError(
                    f"Unknown values tie together the continuous nodes {brief(names)}, "
                    f"whose discrete parents have {group.n_states:,} joint states. "
                    f"Their covariances need {size:,} numbers, and the limit is "
                    f"{LARGEST_GROUP:,}. Observe more nodes, or use fewer parents."
                )
        return other

    @property
    def width(self) -> int:
        return 1 + sum(self.cardinalities) + 2 * sum(g.size for g in self.groups)

    def factor_graph(
        self, evidence: Evidence
    ) -> tuple[Engine, list[Array], list[Conditioned]]:
        results = [group.condition(self.gaussians, evidence) for group in self.groups]
        sums: dict[tuple[int, ...], Any] = {}
        for group, result in zip(self.groups, results):
            scores = result.scores.T.reshape(-1, *group.shape)
            sums[group.scope] = sums.get(group.scope, 0.0) + scores
        soft = map(log_table, evidence.soft.values())
        tables = [*self.log_tables, *sums.values(), *soft]
        scopes = [*self.scopes, *sums, *zip(evidence.soft)]
        engine = make_engine(self.inference, self.cardinalities, scopes, **self.options)
        return engine, tables, results

    def _responsibilities(self, posteriors: list[Array]) -> list[Array]:
        """Return each group's posterior, of shape (n_states, n_rows)."""
        scopes = dict.fromkeys(group.scope for group in self.groups)
        by_scope = {
            scope: np.ascontiguousarray(table.reshape(len(table), -1).T)
            for scope, table in zip(scopes, posteriors[len(self.scopes) :])
        }
        return [by_scope[group.scope] for group in self.groups]

    def log_likelihoods(self, evidence: Evidence) -> Array:
        engine, tables, _ = self.factor_graph(evidence)
        return engine.log_partition(tables, evidence.codes)

    def marginals(self, evidence: Evidence) -> tuple[Array, list[Array]]:
        engine, tables, results = self.factor_graph(evidence)
        logs, discrete = engine.marginals(tables, evidence.codes)
        moments = np.stack([evidence.values.T, 0 * evidence.values.T], axis=-1)
        if (missing := np.isnan(evidence.values)).any():
            found = self._responsibilities(engine.posteriors(tables, evidence.codes)[1])
            for group, result, posterior in zip(self.groups, results, found):
                means = np.einsum("sr,src->rc", posterior, result.means)
                squares = result.variances + (result.means - means) ** 2
                both = np.stack(
                    [means, np.einsum("sr,src->rc", posterior, squares)], -1
                )
                for k, node in enumerate(group.columns):
                    moments[node, missing[:, node]] = both[missing[:, node], k]
        return logs, [*discrete, *moments]

    def complete(
        self, codes: Array, values: Array, rng: np.random.Generator | None = None
    ) -> Evidence:
        """Fill in the continuous nodes, given all the discrete ones."""
        given, filled = Evidence(np.maximum(codes, 0), values), values.copy()
        for group in self.groups:
            if np.isnan(values[:, group.columns]).any():
                means = group.condition(self.gaussians, given, rng=rng).means
                filled[:, group.columns] = means.sum(axis=0)
        return Evidence(codes, filled)

    def most_probable(self, evidence: Evidence) -> tuple[Array, Evidence]:
        engine, tables, _ = self.factor_graph(evidence)
        logs, codes = engine.most_probable(tables, evidence.codes)
        return logs, self.complete(codes, evidence.values)

    def sample(self, evidence: Evidence, rng: np.random.Generator) -> Evidence:
        """Draw the unknown nodes of each row from their posterior."""
        if evidence.shown.sum() <= len(self.conditional) and not evidence.soft:
            self.check_conditions(evidence)
            return self._ancestral(evidence, rng)
        model = self.expecting(evidence)

        def draw(block: Evidence) -> tuple[Array, Evidence]:
            engine, tables, _ = model.factor_graph(block)
            logs, codes = engine.sample(tables, block.codes, rng)
            return logs, model.complete(codes, block.values, rng)

        logs, parts = zip(*map_blocks(draw, model, evidence, in_order=True))
        check_possible(model, evidence, np.concatenate(logs))
        return Evidence.join(parts)

    def _ancestral(self, evidence: Evidence, rng: np.random.Generator) -> Evidence:
        codes, values = evidence.codes.T.copy(), evidence.values.T.copy()
        for table, (*parents, node) in zip(self.tables.values(), self.scopes):
            bounds = table.cumsum(axis=-1)
            at, draws = tuple(codes[parents]), rng.random(len(evidence))
            draws *= bounds[..., -1][at]
            codes[node] = sum(b[at] <= draws for b in np.moveaxis(bounds, -1, 0)[:-1])
        for node, family in self.families.items():
            own, at = self.gaussians[family.key], tuple(codes[list(family.switches)])
            means = own.intercepts[at]
            means = means + (own.coefs[at] * values[list(family.parents)].T).sum(axis=1)
            values[node] = rng.normal(means, np.sqrt(own.variances[at]))
        return Evidence(codes.T, values.T)

    def expectations(
        self, evidence: Evidence, weights: Array, centres: Mapping[Hashable, Array]
    ) -> tuple[Array, dict[Hashable, Array]]:
        """Return the rows' log likelihoods, and each node's counts or moments."""
        engine, tables, results = self.factor_graph(evidence)
        logs, posteriors = engine.posteriors(tables, evidence.codes, weights)
        totals = dict(zip(self.tables, posteriors))
        for group, result, posterior in zip(
            self.groups, results, self._responsibilities(posteriors)
        ):
            posterior = posterior * weights
            if result.variances.any():
                result = group.condition(self.gaussians, evidence, posterior)
            totals |= group.moments(self.gaussians, centres, result, posterior)
        return logs, totals
