"""What lattices and word networks share: graphs held as arrays by arc."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from .._data import Array
from .._jit.lattice import sort_arcs

_MAX_NODES = 10**8


def check_arcs(sources: Any, targets: Any, words: Any) -> tuple[Array, Array, Array]:
    """Return the node numbers as integers, and the words as objects."""
    words = words.tolist() if hasattr(words, "tolist") else list(words)
    ends = []
    for name, values in (("sources", sources), ("targets", targets)):
        nodes = np.asarray(values)
        if nodes.shape != (len(words),):
            raise ValueError(
                f"{name} has the shape {nodes.shape}, but there are {len(words)} words."
            )
        if nodes.size and (
            nodes.dtype.kind not in "iu" or nodes.min() < 0 or nodes.max() >= _MAX_NODES
        ):
            raise ValueError(f"{name} must be integers from 0 to below {_MAX_NODES:,}.")
        ends.append(nodes.astype(np.int64))
    return ends[0], ends[1], np.fromiter(words, object, len(words))


def check_scores(values: Any, name: str, n_arcs: int) -> Array:
    """Return one logarithm for each arc; zeros for None."""
    scores = np.zeros(n_arcs) if values is None else np.array(values, dtype=float)
    if scores.shape != (n_arcs,):
        raise ValueError(
            f"{name} has the shape {scores.shape}, but there are {n_arcs} arcs."
        )
    if not (valid := scores < np.inf).all():
        arc = valid.argmin()
        raise ValueError(f"Arc {arc} has the value {scores[arc]} in {name}.")
    return scores


def count_nodes(sources: Array, targets: Array) -> int:
    """Count up to the highest node. With no arcs, there is one."""
    return int(max(sources.max(initial=0), targets.max(initial=0))) + 1


def only_end(nodes: Array, others: Array, name: str) -> int:
    """Find the one of `nodes` that is not among `others`."""
    found = np.setdiff1d(nodes, others) if len(nodes) else np.zeros(1)
    if len(found) != 1:
        verb = "enters" if name == "start" else "leaves"
        raise ValueError(
            f"There must be one {name} node, which no arc {verb}, but there are "
            f"{len(found)}: {found[:10].tolist()}."
        )
    return int(found[0])


def by_node(nodes: Array, n_nodes: int) -> tuple[Array, Array]:
    """Group arcs, so that node n has `arcs[offsets[n]:offsets[n + 1]]`."""
    offsets = np.append(0, np.cumsum(np.bincount(nodes, minlength=n_nodes)))
    return offsets, np.argsort(nodes, kind="stable")


def sorted_arcs(sources: Array, targets: Array) -> Array:
    """Put each arc after all that lead to it, or name a cycle that prevents it."""
    n_nodes = count_nodes(sources, targets)
    waiting = np.bincount(targets, minlength=n_nodes)
    order = sort_arcs(*by_node(sources, n_nodes), targets, waiting)
    if len(order) == len(sources):
        return order
    left = waiting[sources] > 0
    previous = dict(zip(targets[left].tolist(), sources[left].tolist()))
    node, seen = min(previous), dict[int, int]()
    while node not in seen:
        seen[node] = len(seen)
        node = previous[node]
    cycle = [node, *list(seen)[seen[node] :][::-1]]
    raise ValueError(
        f"The lattice has a cycle, through the nodes {cycle[:20]}. Only a word network "
        "may have one."
    )


def on_paths(sources: Array, targets: Array, start: int, end: int) -> Array:
    """Tell which arcs lie on a path from `start` to `end`."""
    n_nodes = max(count_nodes(sources, targets), start + 1, end + 1)
    graph = csr_array((np.ones(len(sources)), (sources, targets)), (n_nodes, n_nodes))
    reached = breadth_first_order(graph, start, return_predecessors=False)
    leading = breadth_first_order(graph.T, end, return_predecessors=False)
    return np.isin(sources, reached) & np.isin(targets, leading)


def is_word(words: Array) -> Array:
    """Tell which arcs are not null."""
    return np.fromiter((word is not None for word in words), bool, len(words))
