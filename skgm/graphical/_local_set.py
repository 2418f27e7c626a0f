"""The discrete distributions of a whole network: built from nodes, and shared."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from .._data import Array, check_integer
from ._local import FullTable, Local, Switching, Tree
from ._nodes import Node, replace, split_parent

States = Mapping[Any, Sequence[Any]]

MAX_CELLS = 2**26
# Three thirds, each rounded to two places, are this far out.
_ROUNDING = 0.01 + 1e-9


class Locals(dict[Any, Local]):
    """Each node's distribution. Nodes that share parameters hold the same object."""

    def groups(self) -> list[list[Any]]:
        """Return the nodes' keys, grouped by their parameters."""
        found: dict[int, list[Any]] = {}
        for key, local in self.items():
            found.setdefault(id(local), []).append(key)
        return list(found.values())

    def tables(self) -> dict[Any, Array]:
        return {key: local.table for key, local in self.items()}

    def updated(self, counts: Mapping[Any, Array], one_frame: float = 1.0) -> Locals:
        """Return the M-step's result, from counts shaped like each node's table."""
        result = Locals(self)
        for keys in self.groups():
            total: Any = sum(counts[key] for key in keys)
            result.update(dict.fromkeys(keys, self[keys[0]].update(total, one_frame)))
        return result

    def log_prior(self, one_frame: float = 1.0) -> float:
        return sum(self[keys[0]].log_prior(one_frame) for keys in self.groups())

    @property
    def n_parameters(self) -> int:
        return sum(self[keys[0]].n_parameters for keys in self.groups())


def make_locals(
    nodes: Mapping[Any, Node],
    states: States,
    *,
    prior: float = 0.0,
    rng: np.random.Generator | None = None,
    tables: Mapping[Any, Any] | None = None,
) -> Locals:
    """Build the distributions of checked nodes, less emissions and conditional ones.

    The keys of `nodes` are any labels, and `states` goes by the nodes' names. `prior`
    is for nodes that set none. `tables`, by label, take the place of the nodes' own,
    as when a fitted model is rebuilt. Other tables are drawn from `rng`, or uniform.
    """
    groups: dict[Any, list[Any]] = {}
    for key, node in nodes.items():
        if node.emission is None and not node.conditional:
            groups.setdefault((key,) if node.share is None else node.share, []).append(
                key
            )
    built = {}
    for keys in groups.values():
        members = [nodes[key] for key in keys]
        fitted = [tables[key] for key in keys if key in tables] if tables else []
        local = make_local(_merged(members, states), states, prior=prior, rng=rng)
        if fitted:
            checked = [check_table(table, members[0], states) for table in fitted]
            if any(not np.array_equal(table, checked[0]) for table in checked[1:]):
                raise ValueError(f"{keys} share parameters, but their tables differ.")
            local = local.with_table(checked[0])
        built.update(dict.fromkeys(keys, local))
    return Locals((key, built[key]) for key in nodes if key in built)


def _merged(members: list[Node], states: States) -> Node:
    """Return the one description that nodes with shared parameters agree on."""
    first = members[0]
    for other in members[1:]:
        both = f"Nodes {first.name!r} and {other.name!r} share parameters, but"
        shapes = [table_shape(node, states) for node in (first, other)]
        if shapes[0] != shapes[1]:
            raise ValueError(
                f"{both} have tables of shapes {shapes[0]} and {shapes[1]}."
            )
        for ours, theirs in zip(_axes(first, states), _axes(other, states)):
            if set(ours) & set(theirs) and list(ours) != list(theirs):
                raise ValueError(
                    f"{both} their states {list(ours)} and {list(theirs)} don't line "
                    "up. Declare the same states on both."
                )
        if _layout(first) != _layout(other):
            raise ValueError(f"{both} switch in different ways.")
        for name in "table", "function", "tree", "prior":
            a, b = getattr(first, name), getattr(other, name)
            if a is None:
                first = replace(first, **{name: b})
            elif b is not None and not (
                repr(a) == repr(b) if name == "tree" else np.array_equal(a, b)
            ):
                raise ValueError(f"{both} differ in their {name}.")
        first = replace(first, frozen=first.frozen or other.frozen)
    return first


def _layout(node: Node) -> list[list[int]]:
    groups = [node.switch or (), *(c.parents for c in (node.cases or {}).values())]
    return [[node.parents.index(parent) for parent in group] for group in groups]


def _axes(node: Node, states: States) -> list[Sequence[Any]]:
    """Return the states along each axis of a node's table."""
    names = [*(split_parent(parent)[0] for parent in node.parents), node.name]
    for name in names:
        if states.get(name) is None:
            raise ValueError(
                f"The table of {node.name!r} needs the states of {name!r}. A hidden "
                "node must declare them, and a continuous one has no discrete children."
            )
    return [states[name] for name in names]


def table_shape(node: Node, states: States) -> tuple[int, ...]:
    """Return (*parents' sizes, own size), unless that is too large."""
    shape = tuple(map(len, _axes(node, states)))
    if (size := math.prod(shape)) > MAX_CELLS:
        raise ValueError(
            f"The table of {node.name!r} would have {size:,} cells, and the limit is "
            f"{MAX_CELLS:,}. Give it fewer parents or states."
        )
    return shape


def _given(node: Node, values: Sequence[Any]) -> str:
    pairs = ", ".join(f"{p}={value}" for p, value in zip(node.parents, values))
    return f" given {pairs}" if pairs else ""


def check_table(value: Any, node: Node, states: States) -> Array:
    """Return a copy of a node's table, with any rounding scaled away."""
    owner, shape = f"The table of {node.name!r}", table_shape(node, states)
    try:
        table = np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{owner} is no array of numbers: {error}") from None
    if table.shape != shape:
        raise ValueError(
            f"{owner} has shape {table.shape}, but needs {shape}: an axis for each of "
            f"{[*node.parents, node.name]}."
        )
    if not (np.isfinite(table) & (table >= 0)).all():
        raise ValueError(f"{owner} holds a negative number, NaN or infinity.")
    sums = table.sum(axis=-1, keepdims=True)
    for at in np.argwhere(abs(sums - 1) > _ROUNDING)[:1]:
        values = [axis[k] for axis, k in zip(_axes(node, states), at)]
        raise ValueError(
            f"{owner} must sum to 1 over that node's states, but sums to "
            f"{sums[tuple(at)]:.6g}{_given(node, values)}."
        )
    # Rows that are right keep their bits, so that rebuilding a model changes nothing.
    return np.divide(table, sums, out=table, where=abs(sums - 1) > 1e-12)


def make_local(
    node: Node,
    states: States,
    *,
    prior: float = 0.0,
    rng: np.random.Generator | None = None,
) -> Local:
    """Build one checked node's distribution, as `make_locals` does."""
    shape = table_shape(node, states)
    prior = prior if node.prior is None else node.prior
    if node.function is not None:
        return Local(_tabulate(node, states))
    if node.switch is not None:
        return _switching(node, states, prior, rng)
    if node.table is not None:
        table = check_table(node.table, node, states)
    elif rng is None:
        table = np.full(shape, 1 / shape[-1])
    else:
        table = rng.dirichlet(np.full(shape[-1], 2.0), shape[:-1])
    if node.frozen:
        return Local(table)
    if node.tree is None:
        return FullTable(table, prior)
    if not table.all() and node.table is not None:
        raise ValueError(f"The tree of {node.name!r} cannot keep its table's zeros.")
    return Tree(table, prior, _grower(node), by_bic=node.tree is True)


def _grower(node: Node) -> Any:
    from sklearn.tree import DecisionTreeClassifier

    if isinstance(node.tree, DecisionTreeClassifier):
        grower = clone(node.tree)
        return grower.set_params(random_state=grower.random_state or 0)
    what = f"Node {node.name!r}: tree, unless it is True or a DecisionTreeClassifier,"
    most = None if node.tree is True else check_integer(node.tree, what, 2)
    return DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=most, random_state=0
    )


def _tabulate(node: Node, states: States) -> Array:
    *axes, own = _axes(node, states)
    function, shape = node.function, table_shape(node, states)
    owner, inputs = f"The function of {node.name!r}", itertools.product(*axes)
    if isinstance(function, Mapping):
        known = {k if isinstance(k, tuple) else (k,): v for k, v in function.items()}
        try:
            results = [known[values] for values in inputs]
        except KeyError as error:
            raise ValueError(
                f"{owner} has no value{_given(node, error.args[0])}."
            ) from None
        if extra := known.keys() - itertools.product(*axes):
            raise ValueError(
                f"{owner} has a value for the unknown states {min(extra, key=repr)}."
            )
    elif callable(function):
        results = list(itertools.starmap(function, inputs))
    elif (array := np.array(function, dtype=object)).shape == shape[:-1]:
        results = array.ravel().tolist()
    else:
        raise ValueError(f"{owner} has shape {array.shape}, but needs {shape[:-1]}.")
    codes = {state: code for code, state in enumerate(own)}
    table = np.zeros((len(results), len(own)))
    for row, result, values in zip(table, results, itertools.product(*axes)):
        if not isinstance(result, Hashable) or result not in codes:
            raise ValueError(
                f"{owner} gives the unknown state {result!r}{_given(node, values)}. "
                f"The states are {list(codes)}."
            )
        row[codes[result]] = 1
    return table.reshape(shape)


def _switching(
    node: Node, states: States, prior: float, rng: np.random.Generator | None
) -> Local:
    axes = dict(zip(node.parents, _axes(node, states)))
    keys = dict.fromkeys(itertools.product(*(axes[p] for p in node.switch)))
    for key in [*node.cases, *keys]:
        if key not in keys or key not in node.cases:
            fault = "no case" if key in keys else "a case for the unknown state"
            known = {parent: list(axes[parent]) for parent in node.switch}
            raise ValueError(
                f"Node {node.name!r} has {fault} {key}. Its switch takes {known}."
            )
    rest = [parent for parent in node.parents if parent not in node.switch]
    members: dict[str, list[Node]] = {}
    uses = []
    for key in keys:
        case = node.cases[key]
        members.setdefault(str(case.name), []).append(replace(case, name=node.name))
        at = {p: list(axes[p]).index(state) for p, state in zip(node.switch, key)}
        index = tuple(at.get(parent, slice(None)) for parent in node.parents)
        uses.append(
            (str(case.name), index, [*map(rest.index, case.parents), len(rest)])
        )
    cases = {
        name: make_local(_merged(group, states), states, prior=prior, rng=rng)
        for name, group in members.items()
    }
    local = Switching(table_shape(node, states), cases, uses)
    if node.table is not None:
        given = check_table(node.table, node, states)
        local = Switching(given.shape, local.with_table(given).cases, uses)
        if not np.allclose(local.table, given, rtol=0, atol=1e-12):
            raise ValueError(
                f"The table of {node.name!r} depends on a parent that its case lacks."
            )
    elif node.frozen and any(
        case.table is None and case.function is None for case in node.cases.values()
    ):
        raise ValueError(f"Node {node.name!r} is frozen, so each case needs a table.")
    return Local(local.table) if node.frozen else local
