"""Learning the graph of a Bayesian network from a table."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ..._data import Array, check_choice, check_integer
from .._static._evidence import Evidence, States
from ._structure_scores import FamilyScores

METHODS = "chow-liu", "tan", "bic", "ear"

# Steps that a search may take without a new best graph, and for which a step stands.
_PATIENCE, _TENURE = 100, 20

Score = Callable[[int, list[int]], float]


def learn_structure(
    method: str,
    evidence: Evidence,
    weights: Array,
    states: States,
    continuous: Sequence[Hashable] = (),
    *,
    target: Any = None,
    max_parents: int | None = None,
) -> dict[Hashable, list[Hashable]]:
    """Return each column's parents.

    `evidence` holds the columns of `states`, then those of `continuous`. Under "tan"
    and "ear" the target is a parent of all others, beyond their `max_parents`.
    """
    check_choice(method, "structure, if it is a string,", METHODS)
    names = [*states, *continuous]
    most = (
        len(names)
        if max_parents is None
        else check_integer(max_parents, "max_parents", 0)
    )
    given = []
    if method in ("tan", "ear"):
        if target is None or target not in states:
            raise ValueError(
                f"structure={method!r} needs a discrete target, but target={target!r}."
            )
        given = [names.index(target)]
    # Small weights are no counts, but give an effective number of rows.
    weights = weights / min(np.average(weights, weights=weights), 1)
    sizes = [len(own) for own in states.values()]
    # EAR is small beside a likelihood, so BIC's price would leave next to no edges.
    price = 1.0 if method == "ear" else None
    scores = FamilyScores(evidence.codes, sizes, evidence.values, weights, price)
    nodes = range(len(names))
    allowed = np.array([[scores.allows(p, c) for c in nodes] for p in nodes])
    allowed[given] = allowed[:, given] = False
    allowed &= most > 0

    def residual(child: int, parents: list[int]) -> float:
        within = scores.penalised(child, parents + given)
        return within - scores.gain(child, parents) if within > -np.inf else within

    # Smaller gains are rounding, which must not choose between equal graphs.
    tolerance = 1e-9 * weights.sum()
    if method == "bic":
        edges = _search(scores.penalised, allowed, most, tolerance)
    elif method == "ear":
        edges = _search(residual, allowed, most, tolerance)
    else:
        gains = np.full(allowed.shape, -np.inf)
        for parent, child in np.argwhere(allowed).tolist():
            if (both := scores.gain(child, [parent, *given])) > -np.inf:
                gains[parent, child] = both - scores.gain(child, given)
        edges = _spanning_forest(np.round(gains / tolerance), len(sizes))
    return {
        name: [names[k] for k in [*given, *edges[:, child].nonzero()[0]] if k != child]
        for child, name in enumerate(names)
    }


def _spanning_forest(gains: Array, n_discrete: int) -> Array:
    """Return edges [parent, child] by Prim's method, placing discrete nodes first."""
    edges, size = np.zeros(gains.shape, bool), len(gains)
    best, source = np.full(size, -np.inf), np.zeros(size, np.intp)
    for waiting in list(range(n_discrete)), list(range(n_discrete, size)):
        while waiting:
            child = waiting.pop(best[waiting].argmax())
            edges[source[child], child] = best[child] > 0
            source[gains[child] > best] = child
            best = np.maximum(best, gains[child])
    return edges


def _search(score: Score, allowed: Array, most: int, tolerance: float) -> Array:
    """Return the best edges [parent, child] that a tabu search finds.

    Each step adds, removes or reverses the edge that gains most, even if it loses,
    but leaves alone the pairs of the last few steps unless that sets a record.
    """
    size = len(allowed)
    edges = np.zeros((size, size), bool)
    # What adding or removing each edge would gain. A step outdates a column or two.
    toggles = np.full((size, size), -np.inf)

    def refresh(child: int) -> None:
        parents = edges[:, child].nonzero()[0].tolist()
        now = score(child, parents)
        toggles[:, child] = -np.inf
        open_ = allowed[:, child] if len(parents) < most else edges[:, child]
        for other in open_.nonzero()[0].tolist() if now > -np.inf else ():
            toggles[other, child] = score(child, list({*parents} ^ {other})) - now

    for child in range(size):
        refresh(child)
    best, behind, n_idle = edges.copy(), 0.0, 0
    recent: deque[tuple[int, int]] = deque(maxlen=min(_TENURE, size))
    while n_idle < _PATIENCE:
        reaches, detours = _paths(edges)
        gains = np.stack(
            [
                np.where(reaches.T, -np.inf, toggles),
                np.where(edges & ~detours, toggles + toggles.T, -np.inf),
            ]
        )
        for pair in recent:
            for parent, child in pair, pair[::-1]:
                own = gains[:, parent, child]
                own[own <= behind + tolerance] = -np.inf
        if gains.max() == -np.inf:
            break
        step = np.unravel_index(
            (gains >= gains.max() - tolerance).argmax(), gains.shape
        )
        reverse, parent, child = map(int, step)
        edges[parent, child] ^= True
        refresh(child)
        if reverse:
            edges[child, parent] = True
            refresh(parent)
        recent.append((parent, child))
        behind, n_idle = behind - gains[step], n_idle + 1
        if behind < -tolerance:
            best, behind, n_idle = edges.copy(), 0.0, 0
    return best


def _paths(edges: Array) -> tuple[Array, Array]:
    """Return which nodes reach which: at all, and in two steps or more."""
    direct = reaches = edges.astype(np.float32)
    while not np.array_equal(
        wider := np.minimum(reaches + reaches @ reaches, 1), reaches
    ):
        reaches = wider
    return reaches > 0, direct @ reaches > 0
