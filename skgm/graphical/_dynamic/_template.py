"""A checked template, and how its nodes divide the columns of a frame."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from ..._data import Array, check_alphabet, check_names, find_places
from ..._emissions import Emission
from ...emissions._layout import Member
from ...sequence import Stream
from .._local_set import Locals, make_locals
from .._nodes import Node, Nodes, check_structure, first_frame, replace, split_parent
from ._state_space import MAX_STATES, Family, StateSpace, Step, compile_space

# A table's key is (node, whether it is that of the first frames).
Key = tuple[Any, bool]


def check_template(structure: Any) -> Nodes:
    """Return the nodes, parents first. Categorical emissions become discrete nodes."""
    if structure is None:
        structure = [
            Node("state", ("state", -1), 2),
            Node("frame", "state", emission="gaussian"),
        ]
    nodes = check_structure(structure, dynamic=True)
    for name, node in nodes.items():
        if isinstance(node.emission, str) and node.emission == "categorical":
            _stream(node).part()
            if node.init is not None or node.frozen:
                raise ValueError(
                    f"Node {name!r} is categorical. To give or freeze its values, "
                    "write it with states and table in place of emission."
                )
            columns = name if node.columns is None else node.columns
            states = node.alphabet
            if states is not None:
                states = tuple(check_alphabet(states).tolist())
            nodes[name] = replace(node, emission=None, columns=columns, states=states)
        elif node.emission is not None and (node.share or node.conditional):
            raise ValueError(
                f"Node {name!r} has an emission, which a template cannot share or "
                "make conditional. Tie its states through a deterministic parent."
            )
    for name, node in nodes.items():
        for parent, _ in map(split_parent, node.parents):
            if nodes[parent].emission is not None:
                raise ValueError(
                    f"Node {name!r} has the continuous parent {parent!r}, but parents "
                    "in a template are discrete. See AutoregressiveHMM and "
                    "InputOutputHMM."
                )
    return nodes


def _stream(node: Node) -> Stream:
    settings = ("n_mix", "covariance_type", "alphabet")
    return Stream(None, node.emission, **{k: getattr(node, k) for k in settings})


def find_columns(nodes: Nodes, labels: list[Any]) -> dict[Any, Array]:
    """Return the positions of each observed node. Each column must be taken once."""
    found, unplaced = {}, []
    for name, node in nodes.items():
        columns = node.columns
        if columns is None and (name in labels or node.states is None):
            is_column = name in labels or isinstance(name, int)
            columns = name if is_column or node.emission is None else None
        if columns is not None:
            try:
                found[name] = find_places(f"Node {name!r}", columns, labels)
            except ValueError as error:
                hint = " A hidden node must declare its states."
                raise ValueError(f"{error}{hint * (node.columns is None)}") from None
        elif node.emission is not None:
            unplaced.append(name)
        if node.emission is None and len(found.get(name, ())) > 1:
            raise ValueError(f"The categorical node {name!r} needs just one column.")
    uses = np.bincount([k for own in found.values() for k in own], None, len(labels))
    if len(unplaced) > 1 or (unplaced and uses.all()):
        raise ValueError(f"The nodes {unplaced} need columns; X has {labels}.")
    for name in unplaced:
        found[name], uses = np.flatnonzero(uses == 0), np.maximum(uses, 1)
    for wrong, fault in (uses == 0, "leaves out"), (uses > 1, "repeats"):
        if wrong.any():
            raise ValueError(
                f"structure {fault} the columns {[*compress(labels, wrong)]}. Each "
                "column of X must belong to exactly one node."
            )
    return found


class Template:
    """Checked nodes, with the columns and states that they have in the data."""

    def __init__(
        self,
        nodes: Nodes,
        columns: Mapping[Any, Array],
        alphabets: Mapping[Any, Array],
        end: Any,
        prior: float,
    ) -> None:
        self.nodes, self.columns, self.prior = nodes, columns, prior
        self.states = {
            name: node.states or tuple(alphabets[name].tolist())
            for name, node in nodes.items()
            if node.emission is None
        }
        self.sizes = {name: len(states) for name, states in self.states.items()}
        self.tabled: dict[Key, Node] = {}
        self.families = {}
        for name, node in nodes.items():
            if node.conditional:
                even = np.full(self.sizes[name], 1 / self.sizes[name])
                node = Node(name, (), self.states[name], table=even, frozen=True)
            elif name in alphabets and node.prior is None:
                node = replace(node, prior=prior)
            stages = [node] if (first := first_frame(node)) is node else [node, first]
            parents = [tuple(map(split_parent, stage.parents)) for stage in stages]
            self.families[name] = Family(parents[0], [None, *parents[1:]][-1])
            if node.emission is None:
                self.tabled |= {(name, bool(k)): s for k, s in enumerate(stages)}
        self.end = self._check_end(end)

    def _check_end(self, end: Any) -> dict[Any, list[int]]:
        if isinstance(end, str) and end == "any":
            return {}
        if not isinstance(end, Mapping):
            raise ValueError(
                f"end must be 'any' or a dict from nodes to final states, not {end!r}."
            )
        return {
            name: [
                self.code(name, state, "end")
                for state in (own if isinstance(own, list | set | range) else [own])
            ]
            for name, own in end.items()
        }

    def discrete(self, name: Any, owner: str) -> tuple[Any, ...]:
        """Return the states of a node that `owner` names."""
        if name not in self.states:
            raise ValueError(
                f"{owner} names {name!r}, but the discrete nodes are {[*self.states]}."
            )
        return self.states[name]

    def code(self, name: Any, state: Any, owner: str) -> int:
        states = self.discrete(name, owner)
        if state not in states:
            raise ValueError(
                f"{owner} gives {name!r} the unknown state {state!r}. Its states are "
                f"{list(states)}."
            )
        return states.index(state)

    def keys(self, name: Any) -> list[Key]:
        return [key for key in ((name, False), (name, True)) if key in self.tabled]

    def children(self, name: Any) -> list[Any]:
        pairs = self.families.items()
        return [child for child, own in pairs if name in dict(own.parents)]

    def locals(self, **settings: Any) -> Locals:
        return make_locals(self.tabled, self.states, **settings)

    def rows(self, name: Any, tables: Locals) -> Array:
        """Return a discrete node's distributions, in the order of its `Family`."""
        size = self.sizes[name]
        return np.vstack([tables[k].table.reshape(-1, size) for k in self.keys(name)])

    def state_space(self, tables: Locals, keep: Collection[Any] = ()) -> StateSpace:
        """Compile a chain whose states hold the nodes in `keep`, among others.

        An observed node with no children is an emission, and no part of the chain.
        """
        keep = [*keep, *self.end]
        chained = [
            name
            for name in self.states
            if name not in self.columns
            or name in keep
            or self.nodes[name].conditional
            or self.children(name)
        ]
        depths = {name: int(name in keep or name in self.columns) for name in chained}
        for child, family in self.families.items():
            for name, lag in family.parents:
                depths[name] = max(depths[name], lag + (child not in depths))
        steps = tuple(
            Step(
                name,
                self.sizes[name],
                self.families[name],
                np.packbits(self.rows(name, tables) > 0).tobytes(),
            )
            for name in chained
        )
        return compile_space(steps, tuple(item for item in depths.items() if item[1]))

    # Emissions

    @cached_property
    def streams(self) -> dict[Any, Stream]:
        nodes = self.nodes.items()
        return {n: _stream(node) for n, node in nodes if node.emission is not None}

    @cached_property
    def emitters(self) -> dict[Any, Any]:
        """For each emission, its settings, with a state for each of its rows."""
        emitters = {}
        for name, stream in self.streams.items():
            if (n_rows := sum(self.families[name].counts(self.sizes))) > MAX_STATES:
                raise ValueError(
                    f"The parents of {name!r} have {n_rows:,} joint states, and the "
                    f"limit is {MAX_STATES:,}. Give it fewer parents, or tie them "
                    "through a deterministic node."
                )
            emitters[name] = part = stream.part().bound(
                n_states_=n_rows, n_features_in_=len(self.columns[name])
            )
            if part.takes_tokens or part.frame_lags or np.size(part.input_columns):
                raise ValueError(
                    f"The emission of {name!r} has tokens, lags or inputs. "
                    "In a template, "
                    "write those with states and parents."
                )
        return emitters

    @property
    def members(self) -> list[Member]:
        """The emissions, each with its columns."""
        places = ((name, self.columns[name]) for name in self.emitters)
        return [Member(k, self.emitters[k], own, own, own[:0]) for k, own in places]

    def given(self, name: Any, arrays: Any) -> dict[str, Any]:
        """Check an emission's arrays by name, and join their axes for the parents."""
        names = self.emitters[name].array_names()
        if not isinstance(arrays, Mapping) or arrays.keys() - set(names):
            shown = list(arrays) if isinstance(arrays, Mapping) else arrays
            raise ValueError(f"Node {name!r} takes a dict of {names}, not {shown!r}.")
        shape = tuple(self.sizes[parent] for parent, _ in self.families[name].parents)
        result, size = dict(arrays), math.prod(shape)
        for key in self.emitters[name].state_axes().keys() & arrays.keys():
            own = np.shape(arrays[key])
            if len(shape) > 1 and own[: len(shape)] == shape and own[0] != size:
                result[key] = np.reshape(arrays[key], (size, *own[len(shape) :]))
        return result

    def emission(self, name: Any, arrays: Any) -> Emission:
        arrays, emitter = self.given(name, arrays), self.emitters[name]
        if lacking := [key for key in emitter.array_names() if key not in arrays]:
            raise ValueError(f"Node {name!r} also needs {lacking}.")
        try:
            return emitter.build(arrays)
        except ValueError as error:
            raise ValueError(f"In node {name!r}: {error}") from error

    def frozen(self) -> frozenset[str]:
        """Return the emissions' frozen arrays, named as `Part` names them."""
        result: set[str] = set()
        for name, emitter in self.emitters.items():
            node, names = self.nodes[name], emitter.array_names()
            groups = {key: (key,) for key in names} | emitter.name_groups()
            chosen = node.frozen or ()
            if chosen is True and not (chosen := list(node.init or ())):
                raise ValueError(f"Node {name!r} is frozen, so it needs an init.")
            chosen = check_names(chosen, f"frozen of {name!r}", groups)
            own = frozenset(key for group in chosen for key in groups[group])
            emitter.check_frozen(own)
            result |= {f"{name}_{key}" for key in own}
        return frozenset(result)
