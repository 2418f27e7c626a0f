"""Gaussians in which each feature is regressed on a few others, its parents.

A graph is a boolean matrix [child, parent]. Searches take a stack of positive definite
correlation matrices, and maximise the sum over it of `weights` times the information
that parents give about their child, less `penalty` for each edge.
"""

import numpy as np

from .._data import Array
from ._compile import helper, kernel, wide_vectors

_TILE = 128
# Scores this close are ties, which must not be settled by rounding.
_TIE = 1e-10
_TINY = 1e-15
# How far a feature may travel in one move of the order search.
_REACH = 48
_MAX_SWEEPS = 20


@kernel
def log_densities(
    frames: Array,
    means: Array,
    variances: Array,
    starts: Array,
    parents: Array,
    coefficients: Array,
) -> Array:
    """Return a table; the edges are those of a CSR matrix with a row a child."""
    wide_vectors()
    n_gaussians, n_features = means.shape
    constants = np.zeros(n_gaussians)
    for g in range(n_gaussians):
        for i in range(n_features):
            constants[g] -= 0.5 * np.log(2 * np.pi * variances[g, i])
    table = np.empty((n_gaussians, len(frames)))
    tile, residuals = np.empty((n_features, _TILE)), np.empty(_TILE)
    for start in range(0, len(frames), _TILE):
        size = min(_TILE, len(frames) - start)
        for t in range(size):
            for i in range(n_features):
                tile[i, t] = frames[start + t, i]
        for g in range(n_gaussians):
            out = table[g, start : start + size]
            for t in range(size):
                out[t] = constants[g]
            for i in range(n_features):
                mean, row = means[g, i], g * n_features + i
                for t in range(size):
                    residuals[t] = tile[i, t] - mean
                for edge in range(starts[row], starts[row + 1]):
                    j, slope = parents[edge], coefficients[edge]
                    mean = means[g, j]
                    for t in range(size):
                        residuals[t] -= slope * (tile[j, t] - mean)
                factor = 0.5 / variances[g, i]
                for t in range(size):
                    out[t] -= factor * residuals[t] * residuals[t]
    return table


@helper
def _exchange(table: Array, p: int) -> None:
    """Make variable `p` a regressor of the others, or undo that."""
    pivot = max(table[p, p], _TINY)
    for a in range(len(table)):
        if a != p:
            ratio = table[a, p] / pivot
            for b in range(len(table)):
                table[a, b] -= ratio * table[p, b]
            table[a, p] = ratio
    for b in range(len(table)):
        table[p, b] /= -pivot
    table[p, p] = 1 / pivot


@helper
def _regression(matrix: Array, child: int, parents: Array, table: Array) -> None:
    """End `table` with a row of the coefficients and the residual variance."""
    last = len(parents)
    for a in range(last + 1):
        for b in range(last + 1):
            i = parents[a] if a < last else child
            table[a, b] = matrix[i, parents[b] if b < last else child]
    for p in range(last):
        _exchange(table, p)


@kernel
def regress(matrix: Array, graph: Array) -> Array:
    """Return the least-squares coefficients, in the shape of the graph."""
    coefficients = np.zeros(graph.shape)
    for child in range(len(graph)):
        parents = np.nonzero(graph[child])[0]
        table = np.empty((len(parents) + 1, len(parents) + 1))
        _regression(matrix, child, parents, table)
        for a in range(len(parents)):
            coefficients[child, parents[a]] = table[-1, a]
    return coefficients


@helper
def _grow(
    matrices: Array,
    weights: Array,
    child: int,
    candidates: Array,
    limit: int,
    penalty: float,
) -> Array:
    """Add the best parent while that pays, by a pivoted Cholesky factorisation."""
    n_matrices, n = len(matrices), len(candidates)
    chosen = np.empty(min(limit, n), np.int64)
    # Given the parents so far: variances, and covariances with the child.
    own, spreads = np.ones(n_matrices), np.ones((n_matrices, n))
    links = np.empty((n_matrices, n))
    factors = np.empty((len(chosen), n_matrices, n))
    for m in range(n_matrices):
        for c in range(n):
            links[m, c] = matrices[m, child, candidates[c]]
    for step in range(len(chosen)):
        best, best_gain = -1, penalty
        for c in range(n):
            gain = 0.0
            for m in range(n_matrices):
                explained = links[m, c] ** 2 / max(spreads[m, c] * own[m], _TINY**2)
                # The logarithm is the main cost, and this bound spares most of them.
                if n_matrices > 1 or explained > 2 * best_gain * (1 - explained):
                    gain -= 0.5 * weights[m] * np.log(max(1 - explained, _TINY))
            if gain > best_gain + _TIE:
                best, best_gain = c, gain
        if best < 0:
            return chosen[:step]
        chosen[step] = candidates[best]
        for m in range(n_matrices):
            root = np.sqrt(max(spreads[m, best], _TINY))
            link, new = links[m, best] / root, factors[step, m]
            own[m] -= link * link
            for c in range(n):
                new[c] = matrices[m, candidates[best], candidates[c]] / root
            for earlier in range(step):
                overlap = factors[earlier, m, best] / root
                for c in range(n):
                    new[c] -= overlap * factors[earlier, m, c]
            for c in range(n):
                spreads[m, c] -= new[c] * new[c]
                links[m, c] -= link * new[c]
            spreads[m, best], links[m, best] = np.inf, 0.0
    return chosen


@helper
def _prune(
    matrices: Array,
    weights: Array,
    child: int,
    parents: Array,
    penalty: float,
    row: Array,
) -> float:
    """Drop the parents that do not pay; mark the rest in `row`; return the score."""
    size = len(parents)
    tables = np.empty((len(matrices), size + 1, size + 1))
    for m in range(len(matrices)):
        _regression(matrices[m], child, parents, tables[m])
    row[:] = False
    for parent in parents:
        row[parent] = True
    for kept in range(size, -1, -1):
        worst, least = -1, penalty + _TIE
        for a in range(size):
            if row[parents[a]]:
                loss = 0.0
                for m in range(len(matrices)):
                    rise = tables[m, size, a] ** 2 / tables[m, a, a]
                    rise /= max(tables[m, size, size], _TINY)
                    loss += 0.5 * weights[m] * np.log1p(rise)
                if loss < least:
                    worst, least = a, loss - _TIE
        if worst < 0:
            score = -penalty * kept
            break
        row[parents[worst]] = False
        for m in range(len(matrices)):
            _exchange(tables[m], worst)
    for m in range(len(matrices)):
        score -= 0.5 * weights[m] * np.log(max(tables[m, size, size], _TINY))
    return score


@kernel
def choose_parents(
    matrices: Array, weights: Array, order: Array, limit: int, penalty: float
) -> tuple[Array, Array]:
    """Return a graph whose parents precede their children, and each child's score."""
    graph, scores = np.zeros((len(order), len(order)), np.bool_), np.empty(len(order))
    for place, child in enumerate(order):
        grown = _grow(matrices, weights, child, order[:place], limit, penalty)
        scores[child] = _prune(matrices, weights, child, grown, penalty, graph[child])
    return graph, scores


@helper
def _move(order: Array, source: int, target: int) -> None:
    step = 1 if target > source else -1
    for place in range(source, target, step):
        order[place], order[place + step] = order[place + step], order[place]


@helper
def _matters(
    matrices: Array,
    weights: Array,
    child: int,
    grown: Array,
    feature: int,
    gained: bool,
    limit: int,
    penalty: float,
) -> bool:
    """Tell whether gaining or losing one candidate changes what `_grow` gave."""
    if gained:
        # Each parent beat all the old candidates, so only the new one can beat it.
        rivals = np.full(len(grown) + 1, feature)
        for a in range(len(grown)):
            rivals[a] = grown[a]
        grown = _grow(matrices, weights, child, rivals, limit, penalty)
    return feature in grown


@kernel
def improve_order(
    matrices: Array, weights: Array, order: Array, limit: int, penalty: float
) -> None:
    """Move one feature at a time to its best place, until no move gains."""
    size = len(order)
    row = np.empty(size, np.bool_)

    def choose(place: int) -> tuple[Array, float]:
        child = order[place]
        grown = _grow(matrices, weights, child, order[:place], limit, penalty)
        return grown, _prune(matrices, weights, child, grown, penalty, row)

    def after_swap(
        place: int, other: int, old: tuple[Array, float]
    ) -> tuple[Array, float]:
        child, feature, gained = order[place], order[other], other < place
        if _matters(matrices, weights, child, old[0], feature, gained, limit, penalty):
            return choose(place)
        return old

    # The parents before pruning, and the score, at each place.
    choices = [choose(place) for place in range(size)]
    for _ in range(_MAX_SWEEPS):
        moved = False
        for mover in range(size):
            home = 0
            while order[home] != mover:
                home += 1
            best, best_gain = home, 0.0
            for step in (-1, 1):
                place, others, own = home, 0.0, choices[home]
                while 0 <= place + step < size and abs(place - home) < _REACH:
                    before, place = place, place + step
                    _move(order, before, place)
                    passed = after_swap(before, place, choices[place])
                    own = after_swap(place, before, own)
                    others += passed[1] - choices[place][1]
                    gain = others + own[1] - choices[home][1]
                    if gain > best_gain + 100 * _TIE:
                        best, best_gain = place, gain
                _move(order, place, home)
            if best != home:
                _move(order, home, best)
                for place in range(min(home, best), max(home, best) + 1):
                    choices[place] = choose(place)
                moved = True
        if not moved:
            return
