"""Starting values of a Bayesian network."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from itertools import compress
from typing import Any

import networkx as nx
import numpy as np
from sklearn.cluster import KMeans

from ..._data import Array, Sequences
from ..._training import (
    Constraints,
    collect,
    floor_fraction,
    hash_direction,
    single_threaded_openmp,
    summarize,
)
from ...decomposition._solvers import fit_factors
from .._local_set import make_locals
from .._nodes import Nodes
from .._static._evidence import Evidence, States
from ._gaussian_nodes import (
    frozen_names,
    given_values,
    make_gaussian,
    shared_gaussians,
    shared_settings,
)
from ._gaussians import LinearGaussian
from ._learner import Learner
from ._model import NetworkModel

_MOST_INDICATORS = 32


class Starts:
    """A graph and its data, whose rows are merged and sorted so order cannot matter."""

    def __init__(
        self,
        nodes: Nodes,
        states: States,
        evidence: Evidence,
        weights: Array,
        settings: Any,
        options: Mapping[str, Any],
    ) -> None:
        self.options = options
        self.nodes, self.states, self.settings = nodes, states, settings
        self.one_row = min(1.0, weights.min())
        self.evidence, self.weights = evidence.distinct(weights)
        rows = np.arange(len(self.weights))
        self.data = replace(Sequences.from_rows(rows[:, None]), weights=self.weights)
        self.graph = nx.DiGraph(
            {n: node.parents for n, node in nodes.items()}
        ).reverse()
        self.columns = dict(zip(states, self.evidence.codes.T))
        continuous = [name for name in nodes if name not in states]
        self.columns |= zip(continuous, self.evidence.values.T)
        self.hidden = [
            name
            for name, column in self.columns.items()
            if (column < 0 if name in states else np.isnan(column)).all()
        ]
        self.mean: dict[Hashable, float] = {}
        self.std: dict[Hashable, float] = {}
        self.scale: dict[Hashable, float] = {}
        self.varying: set[Hashable] = set()
        if continuous:
            table = Sequences.from_rows(self.evidence.values, has_missing=True)
            summary = summarize(replace(table, weights=self.weights))
            self.mean = dict(zip(continuous, summary.mean))
            self.std = dict(zip(continuous, summary.std))
            self.scale = dict(zip(continuous, summary.scale))
            self.varying = set(compress(continuous, summary.varies))
        least = floor_fraction(settings.variance_floor)
        self.floors = {name: least * own**2 for name, own in self.scale.items()}
        self.factors = self._factor_analyses()

    def _factor_analyses(self) -> dict[tuple[Hashable, ...], Any]:
        """Solve each part of the graph that is plain factor analysis, by its factors.

        That is a set of hidden Gaussian roots that are the only parents of the same
        columns. EM would take hundreds of steps from each of several starts.
        """
        children: dict[frozenset[Hashable], list[Hashable]] = {}
        for name, node in self.nodes.items():
            children.setdefault(frozenset(node.parents), []).append(name)
        found = {}
        for parents, names in children.items():
            are_factors = parents and all(
                p in self.hidden
                and p not in self.states
                and not self.nodes[p].parents
                and len(self.graph[p]) == len(names)
                for p in parents
            )
            are_free = not any(
                node.name in self.hidden or node.init or node.frozen or node.share
                for node in (self.nodes[name] for name in names)
            )
            if are_factors and are_free and len(names) > len(parents):
                table = np.column_stack([self.columns[name] for name in names])
                data = Sequences.from_rows(table, bool(np.isnan(table).any()))
                data = replace(data, weights=self.weights)
                floor = self.settings.variance_floor
                constraints = Constraints().with_floor(floor, summarize(data))
                fit = fit_factors(data, len(parents), constraints, 1000, 1e-10)
                found[tuple(self.nodes[names[0]].parents)] = names, fit.model
        return found

    def _factor_start(
        self, gaussians: Mapping[Hashable, LinearGaussian]
    ) -> Iterator[tuple[Hashable, LinearGaussian]]:
        """Yield the children of factors, given the factors' own means and variances."""
        for factors, (names, solved) in self.factors.items():
            for k, name in enumerate(names):
                parents = self.nodes[name].parents
                means = np.array([gaussians[p].intercepts for p in parents])
                stds = np.sqrt([gaussians[p].variances for p in parents])
                coefs = solved.components[[*map(factors.index, parents)], k] / stds
                intercept = np.array(solved.mean[k] - coefs @ means)
                yield name, LinearGaussian(intercept, coefs, np.array(solved.noise[k]))

    def needs_seed(self, name: Hashable) -> bool:
        """Tell whether a hidden node is free, and no child's start gives it meaning."""
        children = [self.nodes[child] for child in self.graph[name]]
        given = [
            child.table is not None or given_values(child).keys() - {"variances"}
            for child in children
        ]
        return self.nodes[name].function is None and bool(given) and not any(given)

    def n_redundant(self) -> int:
        """Count the shifts, scalings and turns of hidden nodes that children undo."""
        total = 0
        for name in set(self.hidden) - set(self.states):
            own, *children = (self.nodes[n] for n in (name, *self.graph[name]))
            if own.share is None and all(child.share is None for child in children):
                ours = frozen_names(own)
                theirs = {key for child in children for key in frozen_names(child)}
                total += "intercepts" not in ours | theirs
                total += "variances" not in ours and "coefs" not in theirs
        return total + sum(math.comb(len(factors), 2) for factors in self.factors)

    def make(self, restart: int, rng: np.random.Generator) -> Learner:
        """Return the model that one run of EM begins with."""
        nodes, states = self.nodes, self.states
        shared = shared_gaussians(nodes, states)
        gaussians, centres = {}, {}
        for names in shared:
            node, given = shared_settings([nodes[name] for name in names])
            parents = [p for p in node.parents if p not in states]
            shape = tuple(len(states[p]) for p in node.parents if p in states)
            std = self.std[node.name]
            # A hidden parent with no effect would never gain one.
            hidden = np.array([p in self.hidden for p in parents], bool)
            coefs = rng.normal(size=len(parents)) * hidden / max(hidden.sum(), 1) ** 0.5
            values = {
                "intercepts": self.mean[node.name],
                "coefs": np.broadcast_to(std * coefs, (*shape, len(parents))),
                "variances": std**2,
            }
            gaussian = make_gaussian(node, states, values | given)
            for name in sorted(gaussian.frozen - {*given, *["coefs"] * (not parents)}):
                raise ValueError(f"Node {node.name!r} is frozen, so init needs {name}.")
            gaussians.update(dict.fromkeys(names, gaussian))
            centres.update(
                dict.fromkeys(names, np.array([self.mean[p] for p in parents]))
            )
        gaussians |= dict(self._factor_start(gaussians))
        locals_ = make_locals(nodes, states, prior=self.settings.prior)
        model = NetworkModel(
            {name: node.parents for name, node in nodes.items()},
            states,
            locals_.tables(),
            {name: gaussians[name] for name in nodes if name in gaussians},
            self.settings.inference,
            self.options,
        ).expecting(self.evidence)
        learner = Learner(
            model, locals_, self.evidence, shared, centres, self.floors, self.one_row
        )
        seeds = self._seeds(restart, rng)
        # A tree has no penalty until it is grown, so the objective would seem to fall.
        trees = any(
            case.tree is not None
            for node in nodes.values()
            for case in [node, *(node.cases or {}).values()]
        )
        if not (seeds or trees):
            return learner
        seeded, soft = copy(learner), self.evidence.soft
        soft = soft | {k: table * soft.get(k, 1.0) for k, table in seeds.items()}
        seeded.evidence = replace(self.evidence, soft=soft)
        moved = learner.update(collect(seeded, self.data), Constraints())
        # Given values are still where EM starts.
        for keys in locals_.groups():
            own = [nodes[key] for key in keys]
            if any(node.table is not None and node.tree is None for node in own):
                moved.locals.update({key: locals_[key] for key in keys})
        found = dict(moved.model.gaussians)
        for names in shared:
            given = shared_settings([nodes[name] for name in names])[1]
            kept = {key: getattr(gaussians[names[0]], key) for key in given}
            found.update(dict.fromkeys(names, replace(found[names[0]], **kept)))
        moved.model = model.with_parameters(moved.locals.tables(), found)
        return moved

    def _features(self, name: Hashable, rng: np.random.Generator) -> Array:
        column = self.columns[name]
        if name not in self.states:
            return np.nan_to_num((column - self.mean[name]) / self.std[name])[:, None]
        n_states = len(self.states[name])
        if n_states <= _MOST_INDICATORS:
            places = np.eye(n_states)
        else:
            places = rng.normal(0, _MOST_INDICATORS**-0.5, (n_states, _MOST_INDICATORS))
        known = (column >= 0)[:, None]
        mean = np.average(places[column], 0, self.weights * known[:, 0])
        return (places[column] - mean) * known

    def _seeds(self, restart: int, rng: np.random.Generator) -> dict[int, Array]:
        """Tell hidden states apart, by soft evidence from clusters of what they cause.

        Odd restarts cluster a random view, which takes in the children's other parents.
        """
        seeds: dict[int, Array] = {}
        features: dict[Hashable, Array] = {}
        for number, (name, states) in enumerate(self.states.items()):
            if name not in self.hidden or not self.needs_seed(name):
                continue
            if number in self.evidence.soft and restart == 0:
                continue
            near = self.first_observed(name)
            if restart % 2:
                near |= {p for child in near for p in self.graph.pred[child]}
            used = [n for n in self.nodes if n in near and n not in self.hidden]
            if not used:
                continue
            features |= {n: self._features(n, rng) for n in used if n not in features}
            table = np.hstack([features[n] for n in used])
            if restart % 2:
                table = table @ rng.normal(size=(table.shape[1], len(states)))
            labels = _cluster(table, self.weights, len(states), rng)
            seeds[number] = 0.02 / len(states) + (labels[:, None] == range(len(states)))
            # Another hidden parent of the same children should explain what is left.
            for child in filter(features.__contains__, self.graph[name]):
                for rows in labels == np.unique(labels)[:, None]:
                    own = features[child]
                    own[rows] -= np.average(own[rows], 0, self.weights[rows])
        return seeds

    def first_observed(self, name: Hashable) -> set[Hashable]:
        """Return the descendants that are reached through hidden nodes alone."""
        inner = nx.descendants(self.graph.subgraph(self.hidden), name) | {name}
        return {child for node in inner for child in self.graph[node]} - inner


def _cluster(table: Array, weights: Array, n: int, rng: np.random.Generator) -> Array:
    keys = (table * hash_direction(table.shape[1])).sum(axis=1).round(9)
    n_distinct = len(np.unique(keys))  # KMeans warns if it is asked for more.
    kmeans = KMeans(min(n, n_distinct), n_init=1, random_state=rng.integers(2**31))
    with single_threaded_openmp():
        return kmeans.fit_predict(table, sample_weight=weights)
