"""Starting values for a template: guess labels for hidden nodes, and take an M-step.

A node that never moves back is labelled by time. Any other parent of an observed node
is labelled by clustering what the nodes before it leave unexplained. Labels enter as
soft evidence, so the chain itself makes them agree with its functions and zeros.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..._chains import is_left_right
from ..._data import Array, Sequences
from ..._emissions import Emission, column_constraints
from ..._models import (
    around_random_points,
    even_cuts,
    kmeans,
    mix_up,
    parts_states,
    race,
    race_floor,
    views_of,
    without_outliers,
)
from ..._training import Constraints, collect, subsample
from .._local import Local
from .._local_set import Locals
from .._nodes import Node
from ._model import DynamicModel
from ._template import Template

_N_VIEWS = 5
# Only this many of a node's commonest states guide the starting clusters.
_MAX_INDICATORS = 16
_N_RANDOM_TABLES = 3


def has_values(node: Node) -> bool:
    """Tell whether a discrete node comes with its probabilities."""
    if node.table is None and node.cases is not None:
        return all(map(has_values, node.cases.values()))
    return node.table is not None or node.function is not None


def flat_model(
    template: Template,
    data: Sequences,
    constraints: Constraints,
    rng: np.random.Generator,
) -> DynamicModel:
    """Return the model with the nodes' given values, and no other distinctions."""
    tables = template.locals()
    template.state_space(tables)
    emissions = {
        m.name: m.part.build_flat(column_constraints(constraints, m.columns), {}, rng)
        for m in template.members
    }
    partial = {}
    for name, emitter in template.emitters.items():
        if given := template.given(name, template.nodes[name].init or {}):
            if len(given) == len(emitter.array_names()):
                emissions[name] = template.emission(name, given)
            else:
                partial[name] = given
    model = DynamicModel(template, tables, emissions)
    if not partial:
        return model
    grown = _grow(
        model, data, replace(constraints, frozen=frozenset()), partial
    ).emissions
    for name, given in partial.items():
        emissions[name] = template.emission(name, grown[name].arrays() | given)
    return DynamicModel(template, tables, emissions)


def _grow(
    model: DynamicModel, data: Sequences, constraints: Constraints, names: Any
) -> Any:
    sizes = {name: model.template.emitters[name].n_gaussians for name in names}
    return mix_up(model, sizes, data, constraints)


def find_start(
    flat: DynamicModel,
    data: Sequences,
    constraints: Constraints,
    at_random: bool,
    rng: np.random.Generator,
) -> DynamicModel:
    """Race several labellings on part of the data, or else try a random one."""
    template, even = flat.template, flat.tables
    given = {key for key, node in template.tabled.items() if has_values(node)}
    inits = {name: template.nodes[name].init or () for name in template.emitters}
    held = {f"{name}_{array}" for name, own in inits.items() for array in own}
    constraints = replace(constraints, frozen=constraints.frozen | held)
    guide = _Guide(flat, data, constraints)
    # Pieces of sequences say nothing of how whole ones start.
    fixed = given | {key for key in even if key[1]}
    fixed |= {key for keys in even.groups() if fixed & set(keys) for key in keys}
    assert constraints.summary is not None
    floor = race_floor(constraints)
    rough = replace(constraints, floor=floor) if guide.free else constraints

    def tables(drawn: Any) -> Locals:
        random, result = template.locals(rng=rng), Locals(even)
        for keys in even.groups():
            local = (random if drawn(keys[0][0]) else even)[keys[0]]
            local = Local(even[keys[0]].table) if keys[0] in fixed else local
            result.update(dict.fromkeys(keys, local))
        return result

    def candidates() -> Iterator[DynamicModel]:
        racing = guide.free and not at_random
        for view in range(_N_VIEWS) if racing else [int(rng.integers(_N_VIEWS))]:
            model = flat.with_tables(tables(guide.has_blind_parent))
            yield guide.step(model, guide.labels(view, at_random, rng), rough)
        # Clusters of single symbols seldom show the states.
        for _ in range(_N_RANDOM_TABLES if racing and not template.emitters else 0):
            yield flat.with_tables(tables(lambda name: True))

    model, *others = candidates()
    if others:
        model = race([model, *others], guide.subset, constraints).model
    found = Locals(even)
    for keys in even.groups():
        if keys[0] not in fixed:
            # What the subsample lacks may yet occur in the rest.
            local = even[keys[0]]
            table = 0.99 * model.tables[keys[0]].table + 0.01 * local.table
            found.update(dict.fromkeys(keys, local.with_table(table)))
    model = _grow(model.with_tables(found), data, constraints, template.emitters)
    return model.with_tables(Locals(model.tables | {key: even[key] for key in given}))


class _Guided(DynamicModel):
    """The `states` of its data hold a guess for each node in `guessed`."""

    guessed: list[Any]

    def _score(self, block: Sequences) -> tuple[Array, Any]:
        table, memo = self.emission.score(block)
        assert block.states is not None
        for name, guess in zip(self.guessed, block.states.T):
            doubt = np.log(Emission.doubt / self.space.sizes[name])
            table += doubt * (self.space.held(name)[:, None] != guess)
        return table, memo


class _Guide:
    """Which nodes get labels, and the subsample on which they get them."""

    def __init__(
        self, flat: DynamicModel, data: Sequences, constraints: Constraints
    ) -> None:
        self.template = template = flat.template
        moves = {name: _own_moves(flat, name) for name in flat.space.sizes}
        self.constant = {n for n, m in moves.items() if (m == np.eye(len(m))).all()}
        one_way = [
            n for n in moves if n not in self.constant and is_left_right(moves[n])
        ]
        whole = bool(one_way or self.constant or template.end)
        size = max(8000, 50 * max(len(m.indptr) for m in flat.emission.members))
        assert constraints.summary is not None
        self.subset = subset = _tamed(
            subsample(data, constraints.summary, size, whole), template
        )
        self.known = {
            name: np.nan_to_num(subset.frames[:, columns[0]], nan=-1).astype(np.intp)
            for name, columns in template.columns.items()
            if name in moves
        }
        self.seen = [name for name, own in self.known.items() if own.min() >= 0]
        blank = [
            name for name in template.columns if not _is_told(flat, name, constraints)
        ]
        settled = {*self.seen, *one_way}
        self.timed = [n for n in one_way if n not in self.seen and blank]
        self.free = {}
        for name in moves:
            parents = dict(template.families[name].parents).keys()
            if template.nodes[name].function is not None and parents <= settled:
                settled.add(name)
            children = [c for c in template.children(name) if c in blank and c != name]
            if name not in settled and children and template.sizes[name] > 1:
                self.free[name] = children
        self.labelled = settled | self.free.keys()

    def has_blind_parent(self, name: Any) -> bool:
        """Tell whether only random values can part some parent's states."""
        return any(
            p not in self.labelled for p, _ in self.template.families[name].parents
        )

    def _points(self) -> dict[Any, Array]:
        template, points = self.template, {}
        for name in {child for own in self.free.values() for child in own}:
            own = replace(
                self.subset, values=self.subset.frames[:, template.columns[name]]
            )
            if name in template.emitters:
                points[name] = template.emitters[name].describe(own)[0][0]
                continue
            codes, counts = np.unique(own.frames, return_counts=True)
            commonest = codes[np.sort(np.argsort(-counts)[:_MAX_INDICATORS])]
            points[name] = np.where(
                np.isnan(own.frames), np.nan, own.frames == commonest
            )
        return points

    def labels(
        self, view: int, at_random: bool, rng: np.random.Generator
    ) -> dict[Any, Array]:
        template, subset, points = self.template, self.subset, self._points()
        weights, labels = subset.frame_weights, {}

        def explain(own: Array, children: Any) -> None:
            for child in points.keys() & children:
                points[child] = points[child] - _means(points[child], own, weights)[own]

        for name in self.seen:
            explain(self.known[name], set(template.children(name)) - {name})
        for k, name in enumerate(self.timed):
            size = max(template.end.get(name, [template.sizes[name] - 1])) + 1
            # Two chains that were cut alike would stay alike.
            lengths = np.repeat(np.maximum(subset.lengths, size), subset.lengths)
            cuts = even_cuts(size, rng if at_random or k else None)
            labels[name] = np.searchsorted(cuts, (subset.times + 0.5) / lengths)
            explain(labels[name], points)
        for name in sorted(self.free, key=lambda name: name not in self.constant):
            own = np.hstack([points[child] for child in self.free[name]])
            labels[name] = self._cluster(name, own, view, at_random, rng)
            explain(labels[name], self.free[name])
        return labels

    def _cluster(
        self,
        name: Any,
        features: Array,
        view: int,
        at_random: bool,
        rng: np.random.Generator,
    ) -> Array:
        subset, size = self.subset, self.template.sizes[name]
        weights, views = subset.frame_weights, list(views_of(features, subset))
        points = views[view % len(views)][0]
        if name in self.constant:
            owners = np.repeat(np.arange(len(subset)), subset.lengths)
            points = _means(points, owners, weights)[owners]
        if at_random:
            labels = around_random_points(points, size, rng)
        else:
            labels = kmeans(points, weights, size, 3, rng)[1]
        known = self.known.get(name, np.full(len(labels), -1))
        if (told := known >= 0).any():
            agreement = np.zeros((size, size))
            np.add.at(agreement, (labels[told], known[told]), weights[told])
            order = linear_sum_assignment(agreement, maximize=True)[1]
            return np.where(told, known, order[labels])
        # States are numbered by their first feature, so that seeds tend to agree.
        levels = _means(features[:, :1], labels, weights)[:, 0]
        return levels.argsort(kind="stable").argsort()[labels]

    def step(
        self, model: DynamicModel, labels: dict[Any, Array], constraints: Constraints
    ) -> DynamicModel:
        guided = _Guided(self.template, model.tables, model.emissions, labels)
        guided.guessed = list(labels)
        guesses = np.array([*labels.values()]).reshape(-1, self.subset.n_frames).T
        statistics = collect(guided, replace(self.subset, states=guesses))
        fitted = guided.update(statistics, constraints)
        return DynamicModel(self.template, fitted.tables, fitted.emissions)


def _tamed(subset: Sequences, template: Template) -> Sequences:
    """Hide the continuous columns' lone outliers, which would each take a state."""
    columns = [k for m in template.members if m.part.has_variances for k in m.columns]
    return without_outliers(subset, np.array(columns, int))[0]


def _own_moves(model: DynamicModel, name: Any) -> Array:
    """Return which of a node's states can follow which."""
    parents = model.template.families[name].parents
    table = model.tables[name, False].table > 0
    if (name, 1) not in parents:
        return np.ones((2, 2), bool)
    table = np.moveaxis(table, parents.index((name, 1)), -2)
    return table.reshape(-1, *table.shape[-2:]).max(axis=0)


def _is_told(model: DynamicModel, name: Any, constraints: Constraints) -> bool:
    """Tell whether an observed node's given values already part its parents' states."""
    if name not in model.emissions:
        rows = model.template.rows(name, model.tables)
        return not np.allclose(rows, rows[0])
    part = next(part for part in model.emission.parts if part.name == name)
    given = model.template.nodes[name].init
    return bool(given) and parts_states(part.emission, part.constraints(constraints))


def _means(points: Array, labels: Array, weights: Array) -> Array:
    """Return each label's weighted mean, less missing values."""
    present = ~np.isnan(points) * weights[:, None]
    sums = np.array(
        [np.bincount(labels, x) for x in (np.nan_to_num(points) * present).T]
    )
    totals = np.array([np.bincount(labels, x) for x in present.T])
    return (sums / np.where(totals > 0, totals, 1.0)).T
