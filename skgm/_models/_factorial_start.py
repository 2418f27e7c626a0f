"""Starting values for factorial models, whose likelihood has many local maxima."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._chains._product import ProductChain
from .._data import Array, Sequences
from .._training import Rules, Summary, pilot_data, run_em
from ._factorial import FactorialModel
from ._start import kmeans

_PILOT_FRAMES = 1500
_N_RANDOM = 4
_STEPS = 15
# In nats a frame. A smaller lead is rounding, or the same optimum a step sooner.
_CLEAR_LEAD = 1e-3


def _in_units(terms: list[Array], summary: Summary) -> Array:
    """Undo the standardising. Each chain takes an equal share of the data's mean."""
    return np.vstack(terms) * summary.std * summary.varies + summary.mean / len(terms)


def random_means(sizes: Array, summary: Summary, rng: np.random.Generator) -> Array:
    """Put each state part of the way to a random frame."""
    points = summary.standardized
    terms = [rng.choice(points, size, size > len(points)) for size in sizes]
    return _in_units([term / len(sizes) for term in terms], summary)


def residual_means(sizes: Array, summary: Summary, rng: np.random.Generator) -> Array:
    """Let each chain cluster what those before it leave unexplained."""
    points, terms = summary.standardized, []
    for size in sizes:
        centres, labels = kmeans(points, summary.sample_weights, size, 3, rng)
        points = points - centres[labels]
        terms.append(centres)
    return _in_units(terms, summary)


def _segment_means(sizes: Array, pilot: Sequences, summary: Summary) -> Array:
    """Let each chain cut the sequences evenly, and a little later than the last."""
    points = np.nan_to_num((pilot.frames - summary.mean) / summary.std)
    times, terms = (pilot.times + 0.5) / pilot.lengths.repeat(pilot.lengths), []
    for m, size in enumerate(sizes):
        labels = np.maximum(times * size - m / len(sizes), 0).astype(int)
        shares = np.eye(size)[:, labels] * pilot.frame_weights
        terms.append(shares @ points / np.maximum(shares.sum(axis=1), 1e-300)[:, None])
        points = points - terms[-1][labels]
    return _in_units(terms, summary)


def race_starts(
    product: ProductChain,
    build: Callable[[Array], FactorialModel],
    data: Sequences,
    rules: Rules,
    rng: np.random.Generator,
) -> FactorialModel:
    """Train several starts briefly on part of the data, and return the likeliest."""
    summary, sizes = rules.summary, product.sizes
    assert summary is not None
    pilot = pilot_data(data, summary, _PILOT_FRAMES)
    # Pieces say nothing of how sequences start, and a spike must not win the race.
    floor = np.maximum(rules.floor, 1e-3 * summary.scale**2)
    rules = replace(rules, frozen=rules.frozen | {"startprob"}, floor=floor)
    starts = [
        residual_means(sizes, summary, rng),
        _segment_means(sizes, pilot, summary),
    ]
    starts += [random_means(sizes, summary, rng) for _ in range(_N_RANDOM)]
    fits = (run_em(build(m), pilot, rules, max_iter=_STEPS, tol=1e-4) for m in starts)
    best = next(fits)
    for fit in fits:
        if fit.history[-1] > best.history[-1] + _CLEAR_LEAD * pilot.total_weight:
            best = fit
    return best.model
