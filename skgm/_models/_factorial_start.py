"""Starting values for factorial models, whose likelihood has many local maxima."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations, cycle

import numpy as np

from .._chains import is_left_right
from .._chains._product import ProductChain
from .._data import Array, Sequences
from .._training import Constraints, Fit, Summary, run_em, subsample
from ._factorial import FactorialModel
from ._search import likeliest, race_floor
from ._start import kmeans

_SUBSET_FRAMES = 1500
_STEPS = 20
_MIN_TRIALS, _MAX_TRIALS = 4, 32
# The most numbers a frame, over all trials. It keeps large models to the fewest trials.
_BUDGET = 10_000
# The race ends once this many fresh starts have tied with the leader.
_AGREEMENTS = 3
# It also ends once every pair of chains, and at least so many, was redrawn in vain.
_MIN_PAIRS = 6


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


def _segment_means(sizes: Array, subset: Sequences, summary: Summary) -> Array:
    """Let each chain cut the sequences evenly, and a little later than the last."""
    points = np.nan_to_num((subset.frames - summary.mean) / summary.std)
    times, terms = (subset.times + 0.5) / subset.lengths.repeat(subset.lengths), []
    for m, size in enumerate(sizes):
        labels = np.maximum(times * size - m / len(sizes), 0).astype(int)
        weights = np.eye(size)[:, labels] * subset.frame_weights
        terms.append(
            weights @ points / np.maximum(weights.sum(axis=1), 1e-300)[:, None]
        )
        points = points - terms[-1][labels]
    return _in_units(terms, summary)


def race_starts(
    product: ProductChain,
    build: Callable[[Array, ProductChain], FactorialModel],
    data: Sequences,
    constraints: Constraints,
    rng: np.random.Generator,
) -> FactorialModel:
    """Train several starts briefly on part of the data, and return the likeliest."""
    summary, sizes = constraints.summary, product.sizes
    assert summary is not None
    subset = subsample(data, summary, _SUBSET_FRAMES)
    # Pieces say nothing of how sequences start, and a spike must not win the race.
    floor = race_floor(constraints)
    constraints = replace(
        constraints, frozen=constraints.frozen | {"startprob"}, floor=floor
    )

    def train(means: Array, chains: ProductChain) -> Fit[FactorialModel]:
        return run_em(
            build(means, chains), subset, constraints, max_iter=_STEPS, tol=1e-3
        )

    starts = residual_means(sizes, summary, rng), _segment_means(sizes, subset, summary)
    best = likeliest((train(means, product) for means in starts), subset)
    if all(is_left_right(chain.transmat > 0) for chain in product.chains):
        # Random means ignore the order of the states, which training cannot change.
        return best.model
    # Chains that persist part sooner, and more often along the true lines.
    sticky = ProductChain([chain.sticky() for chain in product.chains])
    pairs = rng.permutation(list(combinations(range(len(sizes)), 2)))
    n_agreed, n_vain, next_pairs = 0, 0, cycle(pairs)
    n_trials = min(6 * (sizes.sum() - len(sizes)) - 8, _BUDGET // best.model.width)
    for trial in range(np.clip(n_trials, _MIN_TRIALS, _MAX_TRIALS)):
        means = random_means(sizes, summary, rng)
        if partial := trial % 4 != 1 and len(sizes) > 2:
            # A local maximum mostly confuses two chains, and has the others right.
            kept = best.model.emission.means.copy()
            for m in next(next_pairs):
                units = product.units[m]
                shift = (kept[units] - means[units]).mean(axis=0)
                kept[units] = means[units] + shift
            means = kept
        fit = train(means, product if trial % 4 == 2 else sticky)
        if likeliest([best, fit], subset) is fit:
            best, n_agreed, n_vain = fit, 0, 0
        elif partial:
            n_vain += 1
        else:
            n_agreed += likeliest([fit, best], subset) is fit
        if n_agreed == _AGREEMENTS or n_vain == max(len(pairs), _MIN_PAIRS):
            break
    return best.model
