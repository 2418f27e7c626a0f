"""The public description of a variable, and the checks on a graph of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Set
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._base import AnyKeysMixin
from .._data import check_flag, check_integer, check_real

Nodes = dict[Any, "Node"]

_MOST_STATES = 2**24
_KINDS = "function", "tree", "switch", "emission"
_DISCRETE = "states", "table", "initial", "prior"
_OF_EMISSIONS = {"n_mix": 1, "covariance_type": "diag", "alphabet": None}


class Node(AnyKeysMixin, BaseEstimator):
    """A variable of a Bayesian network, with its parents and its distribution.

    The distribution is a table, unless `function`, `tree`, `switch` or `emission` is
    given. A discrete node that is no column of the data is hidden.

    Parameters
    ----------
    name : str or int
        A column's name or position, or any other name for a hidden node.
    parents : parent or list of parents, default=()
        A parent is a name or, in a dynamic template, `(name, -lag)`.
    states : int or list, default=None
        The number of states, or their names. None takes them from the data.
    table : array-like of shape (*parents' states, n_states), default=None
        Probabilities to start from. Zeros stay zero.
    function : callable, dict or array-like, default=None
        Makes the node deterministic. A callable maps the parents' states to this
        node's, a dict does so by key, and an array by their positions. A lambda
        cannot be pickled, so store a model with a module's function, dict or array.
    tree : bool, int or DecisionTreeClassifier, default=None
        A decision tree on the parents, with one distribution a leaf. True grows it
        while BIC improves, and an integer is the most leaves.
    switch : parent or list of parents, default=None
        Switching parents, whose states choose one of the `cases`.
    cases : dict or list, default=None
        For each state of the switch (a tuple, if there are several), the parents that
        then count, or a `Node` that gives these and the distribution. Cases that are
        nodes of one name have the same parameters. A list is keyed by position.
    emission : str or BaseEmission, default=None
        "gaussian" makes the node continuous, and linear in any continuous parents.
        A dynamic template takes any emission that `skgm.sequence.Stream` does.
    columns : str, int, slice or list, default=None
        The columns that an emission models, in a dynamic template.
    n_mix : int, default=1
        Number of Gaussians, as in `Stream`.
    covariance_type : str or structure object, default="diag"
        As in `Stream`.
    alphabet : collection of tokens, default=None
        As in `Stream`.
    init : dict, default=None
        An emission's starting values, such as `{"means": ..., "covariances": ...}`.
    initial : state, array-like or Node, default=None
        The distribution in a sequence's first frames, where a lagged parent is not
        there yet: a certain state, or a table over no parents or those of the same
        frame. None learns a table over the latter, less any switch.
    prior : float, default=None
        A count added to each cell of the table. None takes the network's.
    frozen : bool, default=False
        Whether training leaves the given values alone. For an emission it may also
        be a list of its parameters' names.
    share : str, default=None
        Nodes with the same name here have one set of parameters.
    conditional : bool, default=False
        Whether the node is only conditioned on, and has no distribution of its own.

    See Also
    --------
    BayesianNetwork : Takes nodes that describe a table.
    DynamicBayesianNetwork : Takes nodes that describe a frame.

    Notes
    -----
    A row within 0.01 of summing to 1 is scaled to do so, and any other is an error.
    Every kind is stored and run as a dense table, of at most 2^26 cells. So trees and
    switches save parameters, but not memory.

    For a tree, each M-step grows scikit-learn's tree on the expected counts, asking
    whether a parent is in some state, and keeps the old tree if that is better. A leaf
    gets its configurations' share of one `prior`.

    With a switch, the fitted table's axes are the switch, then the cases' parents in
    order of first use, unless `parents` lists them in another order. The tables of
    nodes with the same `share` must line up, axis by axis.

    In a static network a continuous node's `init` and `frozen` take "intercepts",
    "coefs" and "variances".

    References
    ----------
    .. [1] J. Bilmes and G. Zweig, "The Graphical Models Toolkit: An open source
       software system for speech and time-series processing", ICASSP, 2002.
    .. [2] N. Friedman and M. Goldszmidt, "Learning Bayesian networks with local
       structure", in Learning in Graphical Models, Kluwer, 1998.

    Examples
    --------
    A word whose phones share their Gaussians. Position 6 is past its end, so give the
    network ``end={"position": 5, "move": 1}``.

    >>> from skgm.graphical import Node
    >>> phones = ["y", "aa", "m", "aa", "hh", "aa"]
    >>> before = [("position", -1), ("move", -1)]
    >>> counter = [[s, min(s + 1, 6)] for s in range(7)]
    >>> template = [
    ...     Node("position", before, 7, function=counter, initial=0),
    ...     Node("phone", "position", ["y", "aa", "m", "hh"], function=[*phones, "y"]),
    ...     Node("move", "phone", 2),
    ...     Node("frame", "phone", emission="gaussian"),
    ... ]
    >>> template[2]
    Node(name='move', parents='phone', states=2)
    """

    def __init__(
        self,
        name: Any,
        parents: Any = (),
        states: Any = None,
        *,
        table: Any = None,
        function: Any = None,
        tree: Any = None,
        switch: Any = None,
        cases: Any = None,
        emission: Any = None,
        columns: Any = None,
        n_mix: int = 1,
        covariance_type: Any = "diag",
        alphabet: Any = None,
        init: Any = None,
        initial: Any = None,
        prior: float | None = None,
        frozen: Any = False,
        share: str | None = None,
        conditional: bool = False,
    ) -> None:
        self.name = name
        self.parents = parents
        self.states = states
        self.table = table
        self.function = function
        self.tree = tree
        self.switch = switch
        self.cases = cases
        self.emission = emission
        self.columns = columns
        self.n_mix = n_mix
        self.covariance_type = covariance_type
        self.alphabet = alphabet
        self.init = init
        self.initial = initial
        self.prior = prior
        self.frozen = frozen
        self.share = share
        self.conditional = conditional


def replace(node: Node, **changes: Any) -> Node:
    """Return a shallow copy with some settings changed."""
    # Every call on a network makes several, and `copy` goes through pickling's hooks.
    new = object.__new__(type(node))
    new.__dict__ = vars(node) | changes
    return new


def split_parent(parent: Any) -> tuple[Any, int]:
    """Return a checked parent's name, and how many frames back it is."""
    return (parent[0], -parent[1]) if isinstance(parent, tuple) else (parent, 0)


def check_structure(
    structure: Any, columns: Iterable[Any] | None = None, *, dynamic: bool = False
) -> Nodes:
    """Turn any form of a graph into checked copies of its nodes, parents first.

    `structure` is None, a dict {name: parents}, a networkx DiGraph, or a list of
    nodes and (parent, child) edges. Each of `columns` that it lacks becomes a node
    with no parents. So does a name that is only a parent, unless `structure` holds
    nodes or `columns` are given: there it is a slip.

    In the result, `parents` is a tuple of all parents, in the order of the table's
    axes; `states` and `switch` are tuples or None; `cases` is a dict of nodes.
    """
    import networkx as nx

    given, complete = _listed(structure)
    nodes = {node.name: node for node in map(_checked, given)}
    for name in () if columns is None else columns:
        nodes.setdefault(_name(name), Node(_name(name)))
    graph = nx.DiGraph()
    graph.add_nodes_from(nodes)
    for node in list(nodes.values()):
        for name, lag in map(split_parent, node.parents):
            if name not in nodes and (complete or columns is not None):
                raise ValueError(
                    f"Node {node.name!r} has the unknown parent {name!r}. The nodes "
                    f"are {list(nodes)}. Declare a hidden one as Node(name, states=n)."
                )
            nodes.setdefault(name, Node(name))
            if lag and not dynamic:
                raise ValueError(
                    f"Node {node.name!r} has the lagged parent {(name, -lag)}, which "
                    "needs a DynamicBayesianNetwork."
                )
            graph.add_node(name)
            if not lag:
                graph.add_edge(name, node.name)
        if node.initial is not None and not _lagged(node):
            raise ValueError(
                f"Node {node.name!r} has no lagged parent, so it takes no initial."
            )
    if not nx.is_directed_acyclic_graph(graph):
        path = [parent for parent, _ in nx.find_cycle(graph)]
        raise ValueError(
            f"The graph has a cycle: {' -> '.join(map(repr, [*path, path[0]]))}."
        )
    place = {name: k for k, name in enumerate(nodes)}
    return {n: nodes[n] for n in nx.lexicographical_topological_sort(graph, place.get)}


def first_frame(node: Node) -> Node:
    """Return the checked node that stands in while a lagged parent is not there."""
    if not _lagged(node):
        return node
    present = [p for p in node.parents if not split_parent(p)[1]]
    given = node.initial
    if isinstance(given, Node):
        if extra := [p for p in _checked(given).parents if p not in present]:
            raise ValueError(
                f"The initial of {node.name!r} has the parents {extra}, which are not "
                "among that node's parents in the same frame."
            )
        return _checked(replace(given, name=node.name, states=node.states))
    first = Node(node.name, (), node.states, prior=node.prior)
    if given is not None and np.ndim(given) == 0:
        return replace(first, function={(): given})
    if given is None or np.ndim(given) > 1:
        first.parents = tuple(p for p in present if p not in (node.switch or ()))
    if node.share is not None:
        first.share = f"{node.share} (initial)"
    return replace(first, table=given, frozen=given is not None and node.frozen)


def _lagged(node: Node) -> bool:
    return any(isinstance(parent, tuple) for parent in node.parents)


def _listed(structure: Any) -> tuple[list[Node], bool]:
    """Return the nodes, and whether any was declared as one."""
    import networkx as nx

    if isinstance(structure, nx.Graph):
        if not structure.is_directed():
            raise TypeError("structure must be a directed graph, such as a DiGraph.")
        structure = {name: list(structure.pred[name]) for name in structure}
    if isinstance(structure, Mapping):
        return [Node(name, parents) for name, parents in structure.items()], False
    if isinstance(structure, str) or not isinstance(structure, Iterable | None):
        raise TypeError(
            "structure must be a dict of parents, a list of edges or of Node objects, "
            f"or a networkx DiGraph, not {structure!r}."
        )
    items = list(structure or ())
    declared = [item for item in items if isinstance(item, Node)]
    _refuse_repeats([_name(node.name) for node in declared], "structure", "node")
    nodes = {node.name: node for node in declared}
    for edge in items:
        if isinstance(edge, Node):
            continue
        if not isinstance(edge, tuple | list) or len(edge) != 2:
            raise TypeError(
                f"structure holds {edge!r}, which is no Node or (parent, child) edge."
            )
        child = nodes.get(_name(edge[1])) or Node(edge[1])
        parents = *_parents(child.parents), _parent(edge[0])
        nodes[child.name] = replace(child, parents=list(dict.fromkeys(parents)))
    return list(nodes.values()), bool(declared)


def _refuse_repeats(items: Collection[Any], owner: str, kind: str) -> None:
    for item, count in Counter(items).items():
        if count > 1:
            raise ValueError(f"{owner} repeats the {kind} {item!r}.")


def _name(name: Any) -> Any:
    if isinstance(name, str):
        return str(name)
    if isinstance(name, Integral) and int(name) >= 0:
        return int(name)
    raise TypeError(f"A node's name is a string or a column's position, not {name!r}.")


def _is_pair(value: Any) -> bool:
    return (
        isinstance(value, tuple | list)
        and len(value) == 2
        and isinstance(value[1], Integral)
    )


def _parent(parent: Any) -> Any:
    if not _is_pair(parent):
        return _name(parent)
    name, offset = _name(parent[0]), int(parent[1])
    if offset > 0:
        raise ValueError(
            f"The parent {parent!r} is in a later frame. Write {(name, -offset)}."
        )
    return (name, offset) if offset else name


def _parents(parents: Any) -> tuple[Any, ...]:
    if parents is None:
        return ()
    if isinstance(parents, str | Integral) or (_is_pair(parents) and parents[1] < 0):
        parents = [parents]
    if isinstance(parents, Set):
        parents = sorted(parents, key=repr)
    return tuple(map(_parent, parents))


def declared_states(states: Any, owner: str) -> tuple[Any, ...] | None:
    if states is None:
        return None
    if isinstance(states, str | Set) or not isinstance(states, Iterable):
        count = check_integer(states, f"{owner}: states, unless it is a list,")
        if count > _MOST_STATES:
            raise ValueError(
                f"{owner} has {count:,} states, and the limit is {_MOST_STATES:,}."
            )
        return tuple(range(count))
    names = tuple(s.item() if isinstance(s, np.generic) else s for s in states)
    if not names:
        raise ValueError(f"{owner} has no states.")
    _refuse_repeats(names, owner, "state")
    return names


def _checked(node: Node) -> Node:
    """Check what needs no other node."""
    owner = f"Node {node.name!r}"
    node = replace(
        node,
        name=_name(node.name),
        parents=_parents(node.parents),
        states=declared_states(node.states, owner),
        tree=None if node.tree is False else node.tree,
    )
    _refuse_repeats(node.parents, owner, "parent")
    _check_settings(node, owner)
    return node if node.switch is None else _with_cases(node, owner)


def _check_settings(node: Node, owner: str) -> None:
    def given(*names: str) -> list[str]:
        return [name for name in names if getattr(node, name) is not None]

    def refuse(names: list[str], why: str) -> None:
        if names:
            raise ValueError(f"{owner} {why}, so it takes no {names[0]}.")

    if kinds := given(*_KINDS):
        refuse(kinds[1:], f"is given by its {kinds[0]}")
    if check_flag(node.conditional, f"{owner}: conditional"):
        unused = given("table", "function", "tree", "switch", "share", "prior", "init")
        refuse(["parents"] * bool(node.parents) + unused, "is conditional")
    if (node.switch is None) != (node.cases is None):
        raise ValueError(f"{owner} needs both switch and cases, or neither.")
    if node.emission is not None:
        refuse(given(*_DISCRETE), "has an emission")
        return
    changed = [n for n, usual in _OF_EMISSIONS.items() if getattr(node, n) != usual]
    refuse(given("columns", "init") + changed, "has no emission")
    if node.function is not None:
        refuse(given("table", "prior"), "is deterministic")
    if node.prior is not None:
        check_real(node.prior, f"{owner}: prior")
    frozen = check_flag(node.frozen, f"{owner}: frozen")
    if frozen and not given("table", "function", "switch"):
        raise ValueError(f"{owner} is frozen, so it needs a table.")


def _with_cases(node: Node, owner: str) -> Node:
    switch, cases = _parents(node.switch), {}
    _refuse_repeats(switch, owner, "switch")
    listed = (
        node.cases if isinstance(node.cases, Mapping) else dict(enumerate(node.cases))
    )
    for key, case in listed.items():
        key = key if isinstance(key, tuple) else (key,)
        if len(key) != len(switch):
            raise ValueError(
                f"{owner} has the case {key}, but needs a state of each of {switch}."
            )
        if not isinstance(case, Node):
            case = Node(",".join(map(str, key)), case)
        cases[key] = case = _checked(case)
        for name in "states", "switch", "emission", "initial", "share":
            if getattr(case, name) is not None:
                raise ValueError(f"A case of {node.name!r} takes no {name}.")
        if both := [parent for parent in case.parents if parent in switch]:
            raise ValueError(f"{owner} has {both[0]!r} as a switch and in a case.")
    used = dict.fromkeys(switch + sum((c.parents for c in cases.values()), ()))
    if node.parents and set(node.parents) != set(used):
        raise ValueError(
            f"{owner} has the parents {list(node.parents)}, but its switch and cases "
            f"use {list(used)}. Leave parents out, or list just those."
        )
    return replace(node, parents=node.parents or (*used,), switch=switch, cases=cases)
