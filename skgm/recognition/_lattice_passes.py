"""Forward and backward passes over a `Lattice`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data import Array, check_real
from .._jit.lattice import sweep
from ._arcs import sorted_arcs


def sweeps(lattice: Any, scores: Array, *, best: bool) -> tuple[Array, Array]:
    """Score the paths from the start to each node, and from each to the end."""
    order = sorted_arcs(lattice.sources, lattice.targets)
    forward, backward = np.full((2, lattice.n_nodes), -np.inf)
    forward[lattice.start] = backward[lattice.end] = 0.0
    sweep(lattice.sources[order], lattice.targets[order], scores[order], best, forward)
    order = order[::-1]
    sweep(lattice.targets[order], lattice.sources[order], scores[order], best, backward)
    if not np.isfinite(forward[lattice.end]):
        raise ValueError("No path through the lattice has a finite score.")
    return forward, backward


def scores_through(lattice: Any, scores: Array, *, best: bool) -> Array:
    """Score the paths through each arc, relative to all paths."""
    forward, backward = sweeps(lattice, scores, best=best)
    through = forward[lattice.sources] + scores + backward[lattice.targets]
    return np.minimum(through - forward[lattice.end], 0.0)


def log_posteriors(lattice: Any, acoustic_scale: float | None) -> Array:
    if acoustic_scale is None:
        acoustic_scale = 1 / (lattice.lm_scale or 1)
    check_real(acoustic_scale, "acoustic_scale", positive=True)
    # Regrets are small on the paths that matter, however large the scores are.
    return scores_through(lattice, -acoustic_scale * regrets_of(lattice)[1], best=False)


def regrets_of(lattice: Any) -> tuple[float, Array]:
    """Return the best score, and what each arc loses against its source's best."""
    scores = lattice.scores
    backward = sweeps(lattice, scores, best=True)[1]
    onward = scores + backward[lattice.targets]
    with np.errstate(invalid="ignore"):
        regrets = np.where(onward > -np.inf, backward[lattice.sources] - onward, np.inf)
    return float(backward[lattice.start]), regrets
