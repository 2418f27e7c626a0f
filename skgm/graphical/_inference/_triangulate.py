"""From factors to a tree of cliques, by the best of several orders of elimination."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import networkx as nx
import numpy as np

# A variable and its neighbours when it is eliminated.
Step = tuple[int, set[int]]

# No search is spent on trees that no machine could hold, or that cost less than it.
_HOPELESS_WIDTH = 48
_TRIVIAL_SIZE = 16
# Entries a variable from which it pays to search again with jittered weights.
_LARGE_SIZE = 1000
_N_JITTERS = 8


class Clique(NamedTuple):
    separator: tuple[int, ...]  # What it shares with its parent.
    residual: tuple[int, ...]
    parent: int


def moralize(variables: Iterable[int], scopes: Iterable[Sequence[int]]) -> nx.Graph:
    """Join the variables that share a factor."""
    graph = nx.empty_graph(variables)
    for scope in scopes:
        graph.add_edges_from(combinations(scope, 2))
    return graph


def _in_order(graph: nx.Graph, order: Iterable[int]) -> Iterator[Step]:
    """Eliminate in a fixed order, handing fill edges only to the next to need them."""
    rank = {v: index for index, v in enumerate(order)}
    later = {v: {u for u in graph[v] if rank[u] > rank[v]} for v in rank}
    for v, others in later.items():
        yield v, others
        if others:
            heir = min(others, key=rank.__getitem__)
            later[heir] |= others - {heir}


def _min_size(graph: nx.Graph, cardinalities: Sequence[int]) -> Iterator[Step]:
    """Eliminate the variable whose clique has the fewest entries."""
    # Integer logarithms add without drift, so ties stay ties.
    bits = [round(1024 * math.log2(n)) for n in cardinalities]
    adjacent = {v: set(graph[v]) for v in graph}
    cost = {v: bits[v] + sum(bits[u] for u in adjacent[v]) for v in graph}
    heap = sorted((value, v) for v, value in cost.items())
    while adjacent:
        value, v = heapq.heappop(heap)
        if v not in adjacent or value != cost[v]:
            continue
        others = adjacent.pop(v)
        yield v, others
        if len(others) == len(adjacent):  # The rest is one clique.
            rest = sorted(others)
            yield from ((u, set(rest[i + 1 :])) for i, u in enumerate(rest))
            return
        for u in others:
            new = others - adjacent[u] - {u}
            adjacent[u] |= new
            adjacent[u].remove(v)
            cost[u] += sum(map(bits.__getitem__, new)) - bits[v]
            heapq.heappush(heap, (cost[u], u))


def _min_fill(graph: nx.Graph, weights: Sequence[int]) -> Iterator[Step]:
    """Eliminate the variable that adds the fewest edges, each weighted by its ends.

    The scores are updated edge by edge, which is what keeps large graphs quick.
    """
    adjacent: dict[int, set[int]] = {v: set() for v in graph}
    fill, mass = dict.fromkeys(graph, 0), dict.fromkeys(graph, 0)

    def join(a: int, b: int) -> set[int]:
        common = adjacent[a] & adjacent[b]
        shared = 0
        for u in common:
            fill[u] -= weights[a] * weights[b]
            shared += weights[u]
        for u, other in (a, b), (b, a):
            fill[u] += weights[other] * (mass[u] - shared)
            mass[u] += weights[other]
            adjacent[u].add(other)
        return common

    for a, b in graph.edges:
        join(a, b)
    heap = sorted((fill[v], mass[v], v) for v in graph)
    while adjacent:
        *score, v = heapq.heappop(heap)
        if v not in adjacent or score != [fill[v], mass[v]]:
            continue
        others = adjacent[v]
        yield v, others
        changed = set(others)
        for a in others:
            for b in others - adjacent[a] - {a}:
                changed |= join(a, b)
        for u in others:
            adjacent[u].remove(v)
            mass[u] -= weights[v]
            fill[u] -= weights[v] * (mass[u] + weights[u] - mass[v])
        del adjacent[v]
        for u in changed - {v}:
            heapq.heappush(heap, (fill[u], mass[u], u))


def triangulate(graph: nx.Graph, cardinalities: Sequence[int]) -> list[Step]:
    """Return the elimination whose cliques have the fewest entries in all."""

    def size(step: Step) -> int:
        return cardinalities[step[0]] * math.prod(cardinalities[u] for u in step[1])

    best = list(_min_size(graph, cardinalities))
    least = sum(map(size, best))
    n_edges = graph.number_of_edges()
    # The same edges after elimination mean that the graph was chordal.
    chordal = sum(len(others) for _, others in best) == n_edges
    trivial = least <= _TRIVIAL_SIZE * len(graph)
    if chordal or trivial or n_edges > _HOPELESS_WIDTH * len(graph):
        return best

    def rivals() -> Iterator[Iterator[Step]]:
        yield _min_fill(graph, [1] * len(cardinalities))
        # A sweep suits grids and unrolled chains, where greed does badly.
        yield _in_order(graph, nx.utils.reverse_cuthill_mckee_ordering(graph))
        if len({cardinalities[v] for v in graph}) > 1:
            yield _min_fill(graph, cardinalities)
        if _LARGE_SIZE * len(graph) < least < 2**_HOPELESS_WIDTH:
            rng = np.random.default_rng(0)
            for jitter in rng.integers(8, 12, (_N_JITTERS, len(cardinalities))):
                yield _min_fill(graph, (jitter * cardinalities).tolist())

    for rival in rivals():
        steps, total = [], 0
        for step in rival:
            steps.append(step)
            total += size(step)
            if total >= least or len(step[1]) > _HOPELESS_WIDTH:
                break
        else:
            best, least = steps, total
    return best


def junction_tree(steps: list[Step]) -> list[Clique]:
    """Return the maximal cliques, children first, under a last one that is empty."""
    rank = {v: index for index, (v, _) in enumerate(steps)}
    # A clique is named by its last variable. It grows while it is not maximal.
    residuals = {v: [v] for v in rank}
    grown: set[int] = set()
    heirs = {}
    for v, others in steps:
        if others:
            heir = heirs[v] = min(others, key=rank.__getitem__)
            if heir not in grown and len(others) == len(steps[rank[heir]][1]) + 1:
                residuals[heir] += residuals.pop(v)
                grown.add(heir)
    home = {v: c for c, residual in enumerate(residuals.values()) for v in residual}
    cliques = [
        Clique(
            tuple(sorted(steps[rank[v]][1])),
            tuple(sorted(residual)),
            home[heirs[v]] if v in heirs else len(residuals),
        )
        for v, residual in residuals.items()
    ]
    return [*cliques, Clique((), (), -1)]
