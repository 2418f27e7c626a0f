"""Starting values for any emission: label the frames, and take one M-step."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from .._chains import MarkovChain
from .._data import Array, Sequences
from .._emissions import Emission
from .._training import (
    Constraints,
    Fit,
    Statistics,
    merge_statistics,
    run_em,
    subsample,
    sum_statistics,
    summarize,
)
from ._chain_model import ChainModel
from ._search import RACE_STEPS, likeliest, race_floor, views_of
from ._start import kmeans, segmented_windows

# Every state gets this share of every frame, so that none starts out certain.
DOUBT = 0.01


def emission_by_segments(
    flat: Emission, data: Sequences, cuts: Array, constraints: Constraints
) -> Emission:
    """Cut each sequence at the given fractions of its length, a state to a part."""
    n_states = len(cuts) + 1

    statistics = data.parts.reduce(
        lambda part: tally(flat, segmented_windows(part, cuts, flat.width), n_states),
        merge_statistics,
    )
    return flat.update(statistics, constraints)


def search_labels(
    chain: MarkovChain,
    flat: Emission,
    data: Sequences,
    embed: Callable[[Array], Array],
    at_random: bool,
    constraints: Constraints,
    rng: np.random.Generator,
) -> ChainModel:
    """Race clusterings of embed(frames), or else cluster around random frames.

    Transitions are learnt too, unless `constraints` freezes them.
    """
    assert constraints.summary is not None
    n_states = chain.n_states
    subset = subsample(data, constraints.summary, max(8000, 50 * n_states))
    embedded = replace(subset, values=embed(subset.frames))
    views = list(views_of(embedded, summarize(embedded, 1)))
    learns = not constraints.frozen & {"transmat", "endprob"}
    # Pieces of sequences say nothing of how whole ones start and end.
    held = constraints.frozen | (
        {"startprob", "endprob"} if learns else set(chain.names)
    )
    floor = race_floor(constraints)
    race = replace(constraints, frozen=frozenset(held), floor=floor)

    def start(labels: Array, persists: bool) -> ChainModel:
        windows = replace(subset, states=labels).windows(flat.width)
        pieces = ((window, window.states) for window in windows)
        emission = flat.update(tally(flat, pieces, n_states), race)
        return ChainModel(chain.sticky() if persists and learns else chain, emission)

    if at_random:
        points, persists = views[rng.integers(len(views))]
        distinct = np.unique(points.round(9), axis=0)
        centres = np.resize(rng.permutation(distinct), (n_states, points.shape[1]))
        nearness = points @ centres.T - (centres**2).sum(axis=1) / 2
        return start(nearness.argmax(axis=1), persists)

    def train(points: Array, persists: bool) -> Fit[ChainModel]:
        labels = kmeans(points, subset.frame_weights, n_states, 3, rng)[1]
        return run_em(
            start(labels, persists), subset, race, max_iter=RACE_STEPS, tol=1e-4
        )

    best = likeliest((train(*view) for view in views), subset)
    # What the pieces lack may yet occur in the rest.
    chain = chain.blend(best.model.chain.transmat, 0.99 * learns)
    return ChainModel(chain, best.model.emission)


def tally(
    flat: Emission, pieces: Iterable[tuple[Sequences, Any]], n_states: int
) -> Statistics:
    def accumulate(piece: tuple[Sequences, Array]) -> Statistics:
        window, labels = piece
        posteriors = (labels == np.arange(n_states)[:, None]) + DOUBT / n_states
        posteriors *= window.frame_weights
        return flat.statistics(window, posteriors, flat.score(window)[1], True)

    return sum_statistics(map(accumulate, pieces))
