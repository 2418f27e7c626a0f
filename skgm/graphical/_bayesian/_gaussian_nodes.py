"""From the settings of continuous nodes to their parameters."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ..._data import check_names, check_parameter
from .._nodes import Node, Nodes
from .._static._evidence import States
from ._gaussians import PARAMETERS, LinearGaussian

# The names that emissions give to the same things.
_SYNONYMS = {"means": "intercepts", "covariances": "variances"}


def given_values(node: Node) -> dict[str, Any]:
    """Return a continuous node's `init`, by the names of its parameters."""
    if not isinstance(node.init, Mapping | None):
        raise TypeError(f"The init of {node.name!r} must be a dict, not {node.init!r}.")
    given = dict(node.init or {})
    check_names(list(given), f"the init of {node.name!r}", [*PARAMETERS, *_SYNONYMS])
    return {_SYNONYMS.get(name, name): value for name, value in given.items()}


def make_gaussian(
    node: Node, states: States, values: Mapping[str, Any]
) -> LinearGaussian:
    """Check a continuous node's parameters. A single number stands for all entries."""
    shape = tuple(len(states[p]) for p in node.parents if p in states)
    n_parents = len(node.parents) - len(shape)
    values = {**({} if n_parents else {"coefs": 0.0}), **values}
    arrays = []
    for name, own in zip(PARAMETERS, [shape, (*shape, n_parents), shape]):
        if name not in values:
            raise ValueError(f"The continuous node {node.name!r} needs its {name}.")
        value = (
            np.full(own, values[name]) if np.ndim(values[name]) == 0 else values[name]
        )
        arrays.append(check_parameter(value, f"The {name} of {node.name!r}", own))
    if not (arrays[2] > 0).all():
        raise ValueError(f"The variances of {node.name!r} must be positive.")
    return LinearGaussian(arrays[0], arrays[1], arrays[2], frozen_names(node))


def frozen_names(node: Node) -> frozenset[str]:
    frozen = node.frozen
    if isinstance(frozen, bool | np.bool_):
        frozen = PARAMETERS if frozen else ()
    names = check_names(frozen, f"frozen of {node.name!r}", [*PARAMETERS, *_SYNONYMS])
    return frozenset(_SYNONYMS.get(name, name) for name in names)


def shared_gaussians(nodes: Nodes, states: States) -> list[list[Hashable]]:
    """Group the continuous nodes that have a distribution by their parameters."""
    groups: dict[Any, list[Hashable]] = {}
    for name, node in nodes.items():
        if name not in states and not node.conditional:
            key = (name,) if node.share is None else node.share
            groups.setdefault(key, []).append(name)
    for first, *others in groups.values():
        for other in others:
            a, b = (
                [len(states.get(p, ())) for p in nodes[n].parents]
                for n in (first, other)
            )
            if a != b:
                raise ValueError(
                    f"Nodes {first!r} and {other!r} share parameters, but their "
                    "parents differ in number, kind or states."
                )
    return list(groups.values())


def shared_settings(members: list[Node]) -> tuple[Node, dict[str, Any]]:
    """Return the node that speaks for a group, and the values that any member gives."""
    given: dict[str, Any] = {}
    for node in members:
        for name, value in given_values(node).items():
            if not np.array_equal(given.setdefault(name, value), value):
                names = [member.name for member in members]
                raise ValueError(f"{names} share parameters, but differ in their init.")
    return next((n for n in members if n.frozen), members[0]), given
