"""Which nodes a Bayesian network has, which of them are discrete, and their states."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ..._data import Array, check_parameter
from .._columns import Column, brief
from .._local_set import make_locals
from .._nodes import Node, Nodes, check_structure, declared_states, replace
from .._static._evidence import check_node, encode
from .._static._kinds import is_measured
from ._gaussian_nodes import given_values, make_gaussian, shared_gaussians
from ._model import NetworkModel
from ._structure import learn_structure

_CONTINUOUS = "continuous"


def _declared(estimator: Any, columns: Mapping[Hashable, Column]) -> Nodes:
    """Return the nodes that `structure` gives; one to be learnt has no edges yet."""
    structure, target = estimator.structure, estimator.target
    if isinstance(structure, str):
        structure = None
    elif structure is None and target is not None:
        structure = {name: [target] for name in columns if name != target}
    return check_structure(structure, columns)


def _is_discrete(node: Node) -> bool:
    return any(
        getattr(node, name) is not None
        for name in ("states", "table", "function", "tree", "switch", "prior")
    )


def _numbered(name: Hashable, table: Any) -> tuple[int, ...]:
    """Return the states of a node that only its table describes."""
    array = np.atleast_1d(check_parameter(table, f"The table of {name!r}"))
    return tuple(range(array.shape[-1]))


def states_of_columns(
    estimator: Any, columns: Mapping[Hashable, Column], weights: Array
) -> dict[Hashable, Any]:
    """Return the states, or "continuous", of each column that no node settles."""
    given = {} if estimator.categories is None else estimator.categories
    if not isinstance(given, Mapping):
        raise TypeError(f"categories must be a dict by column, not {given!r}.")
    for name in given:
        check_node(name, columns, "categories")
    nodes, found = _declared(estimator, columns), dict[Hashable, Any]()
    of_discrete = {p for n in nodes.values() if _is_discrete(n) for p in n.parents}
    for name, column in columns.items():
        node = nodes[name]
        if node.states is not None or node.emission is not None:
            if name in given:
                raise ValueError(f"Both categories and its Node describe {name!r}.")
            continue
        if name in given:
            is_named = isinstance(given[name], str) and given[name] == _CONTINUOUS
            owner = f"categories[{name!r}]"
            found[name] = (
                _CONTINUOUS if is_named else declared_states(given[name], owner)
            )
            continue
        is_number = is_measured(column, weights)
        if not weights.all():
            column = column[weights > 0]
        must_count = (
            _is_discrete(node) or name in of_discrete or name == estimator.target
        )
        if is_number and not (must_count and column.is_whole):
            found[name] = _CONTINUOUS
        else:
            # A column that is all missing says nothing of its kind.
            found[name] = column.states() or _CONTINUOUS
    return found


def lay_out(
    estimator: Any, columns: Mapping[Hashable, Column], weights: Array
) -> tuple[Nodes, dict[Hashable, Any], list[Hashable]]:
    """Return the nodes, the discrete ones' states, and those that declared none."""
    found = states_of_columns(estimator, columns, weights)
    learnt = {name: own for name, own in found.items() if own is not _CONTINUOUS}
    if estimator.target in found.keys() - learnt.keys():
        raise ValueError(
            f"Unknown label type: target {estimator.target!r} is continuous. Leave "
            "target out, and use impute to predict it."
        )
    if isinstance(estimator.structure, str):
        nodes = check_structure(_learn(estimator, columns, learnt, weights), columns)
    else:
        nodes = _declared(estimator, columns)
    states = {}
    for name, node in nodes.items():
        if node.states is not None or name in learnt:
            states[name] = node.states or learnt[name]
        elif name in columns or node.emission is not None:
            continue
        elif node.table is not None:
            states[name] = _numbered(name, node.table)
        else:
            raise ValueError(
                f"structure has the unknown node {name!r}. The columns are "
                f"{brief(columns)}. Declare a hidden node as Node(name, states=n), and "
                "name y by target."
            )
    return _marked(nodes, states), states, list(learnt)


def _marked(nodes: Nodes, states: Mapping[Hashable, Any]) -> Nodes:
    """Give continuous nodes their emission, and refuse what a table cannot model."""
    marked = dict(nodes)
    for name, node in nodes.items():
        continuous = [parent for parent in node.parents if parent not in states]
        if name in states:
            if continuous:
                raise ValueError(
                    f"The discrete node {name!r} has the continuous parent "
                    f"{continuous[0]!r}. Reverse the edge, bin the parent, or set "
                    "either column's kind in categories."
                )
            continue
        if _is_discrete(node):
            raise ValueError(
                f"Node {name!r} has a discrete distribution, but its column is "
                "continuous. Bin it, or declare its states."
            )
        plain = Node(name, emission="gaussian")
        for key in "emission", "columns", "n_mix", "covariance_type", "alphabet":
            if (value := getattr(node, key)) is not None and value != getattr(
                plain, key
            ):
                raise ValueError(
                    f"Node {name!r} has {key}={value!r}, but a BayesianNetwork's "
                    "continuous node is one Gaussian column. Give it a hidden parent "
                    "for a mixture, and continuous parents for covariance."
                )
        marked[name] = replace(node, emission="gaussian")
    return marked


def _learn(
    estimator: Any,
    columns: Mapping[Hashable, Column],
    states: Mapping[Hashable, Any],
    weights: Array,
) -> Any:
    continuous = [name for name in columns if name not in states]
    evidence = encode(columns, len(weights), states, continuous, None, states)[0]
    return learn_structure(
        estimator.structure,
        evidence,
        weights,
        states,
        continuous,
        target=estimator.target,
        max_parents=estimator.max_parents,
    )


def from_arrays(
    structure: Any,
    states: Mapping[Any, Any] | None,
    tables: Mapping[Any, Any] | None,
    arrays: Mapping[str, Any],
) -> tuple[Nodes, NetworkModel, int]:
    """Return nodes that declare their states, their model, and its free parameters."""
    given = {"states": states, "tables": tables, **arrays}
    given = {key: {} if own is None else own for key, own in given.items()}
    for key, own in given.items():
        if not isinstance(own, Mapping):
            raise TypeError(f"{key} must be a dict by node, not {type(own).__name__}.")
    named = [*given["states"], *given["tables"], *given["variances"]]
    nodes, known = check_structure(structure, named or None), {}
    for key, own in given.items():
        for name in own:
            check_node(name, nodes, key)
    for name, node in nodes.items():
        table = given["tables"].get(name, node.table)
        own = declared_states(given["states"].get(name, node.states), f"Node {name!r}")
        if own is None and table is not None:
            own = _numbered(name, table)
        if own is not None:
            known[name], nodes[name] = own, replace(node, states=own)
        cases = node.cases.values() if node.cases else [node]
        is_given = all(c.table is not None or c.function is not None for c in cases)
        is_gaussian = own is None and (node.init or name in given["variances"])
        if not (is_given or table is not None or is_gaussian or node.conditional):
            raise ValueError(f"from_params needs a table, or variances, for {name!r}.")
    nodes = _marked(nodes, known)
    locals_ = make_locals(nodes, known, tables=given["tables"])
    gaussians, n_parameters = {}, locals_.n_parameters
    for names in shared_gaussians(nodes, known):
        values: dict[str, Any] = {}
        for name in names:
            own = {key: given[key][name] for key in arrays if name in given[key]}
            for key, value in (given_values(nodes[name]) | own).items():
                if not np.array_equal(values.setdefault(key, value), value):
                    raise ValueError(
                        f"{names} share parameters, but their {key} differ."
                    )
        gaussian = make_gaussian(nodes[names[0]], known, values)
        gaussians.update(dict.fromkeys(names, gaussian))
        n_parameters += gaussian.n_parameters
    parents = {name: node.parents for name, node in nodes.items()}
    gaussians = {name: gaussians[name] for name in nodes if name in gaussians}
    model = NetworkModel(parents, known, locals_.tables(), gaussians, "exact", {})
    return {name: nodes[name] for name in [*named, *nodes]}, model, n_parameters
