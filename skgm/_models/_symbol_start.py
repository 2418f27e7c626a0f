"""Starting values for chains over symbols."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.sparse import coo_array, hstack
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from .._chains import MarkovChain
from .._data import Array, Sequences
from .._emissions import Categorical
from .._training import Constraints, run_em, subsample, summarize
from ._start import kmeans
from ._symbol_model import SymbolChainModel

_SUBSET_FRAMES = 10_000
_STEPS = 25
_N_RANDOM = 3
_WINDOWS = (7, 21)
_MAX_DIMENSIONS = 32
# In nats a frame. A smaller lead is rounding.
_CLEAR_LEAD = 1e-6


def symbol_counts(data: Sequences, n_symbols: int) -> Array:
    """Return the weighted count of each symbol."""

    def of_part(part: Sequences) -> Array:
        return _tally(part, np.zeros(part.n_frames, np.intp), (1, n_symbols))[0]

    return data.parts.reduce(of_part, sum)


def symbols_by_segments(data: Sequences, cuts: Array, n_symbols: int) -> Array:
    """Cut each sequence at the given fractions of its length, a state to a part."""
    n_parts = len(cuts) + 1

    def of_part(part: Sequences) -> Array:
        # A short sequence can visit only the first states.
        lengths = np.maximum(np.repeat(part.lengths, part.lengths), n_parts)
        states = np.searchsorted(cuts, (part.times + 0.5) / lengths)
        return _tally(part, states, (n_parts, n_symbols))

    return _soften(data.parts.reduce(of_part, sum), _shares(data, n_symbols))


def symbols_at_random(
    data: Sequences, shape: tuple[int, int], rng: np.random.Generator
) -> Array:
    """Scatter each state's probabilities around the symbols' frequencies."""
    shares = _shares(data, shape[1])
    return _soften(shares * rng.exponential(size=shape) ** 2, shares)


def search_symbols(
    chain: MarkovChain,
    data: Sequences,
    n_symbols: int,
    constraints: Constraints,
    rng: np.random.Generator,
) -> tuple[MarkovChain, Array]:
    """Race starts on part of the data. Transitions are learnt, unless frozen."""
    subset = subsample(data, summarize(data, 1), _SUBSET_FRAMES)
    learns = not constraints.frozen & {"transmat", "endprob"}
    # Pieces of sequences say nothing of how whole ones start and end.
    held = {"startprob", "endprob"} if learns else set(chain.names)
    race = replace(constraints, frozen=frozenset(held))
    best = -np.inf
    for start, persists in _starts(data, subset, (chain.n_states, n_symbols), rng):
        model = SymbolChainModel(
            chain.sticky() if persists and learns else chain, Categorical(start)
        )
        fit = run_em(model, subset, race, max_iter=_STEPS, tol=1e-5)
        if fit.history[-1] > best + _CLEAR_LEAD * subset.total_weight:
            best, winner = fit.history[-1], fit.model
            # What the pieces lack may yet occur in the rest.
            emissionprob = 0.9 * winner.arrays()["emissionprob"] + 0.1 * start
    return chain.blend(winner.chain.transmat, 0.99 * learns), emissionprob


def _starts(
    data: Sequences, subset: Sequences, shape: tuple[int, int], rng: np.random.Generator
) -> Iterator[tuple[Array, bool]]:
    """Yield emission probabilities, and whether their states should persist."""
    n_states, n_symbols = shape
    shares, points = _shares(data, n_symbols), _contexts(data, n_symbols)
    if n_symbols > n_states:
        # Symbols with like neighbours, such as the words of one part of speech.
        groups = kmeans(points, shares, n_states, 3, rng)[1]
        yield _soften((groups == np.arange(n_states)[:, None]) * shares, shares), False
    if n_symbols <= _MAX_DIMENSIONS:
        points = np.eye(n_symbols)
    frames = np.vstack([points, shares @ points])[_codes(subset, n_symbols)]
    for size in _WINDOWS:
        # Stretches of like composition, such as the regions of a genome.
        stretches = uniform_filter1d(frames, size, axis=0)
        labels = kmeans(stretches, subset.frame_weights, n_states, 1, rng)[1]
        yield _soften(_tally(subset, labels, shape), shares), True
    for _ in range(_N_RANDOM):
        yield symbols_at_random(data, shape, rng), False


def _contexts(data: Sequences, n_symbols: int) -> Array:
    """Place each symbol by the symbols that come just before and after it."""

    def of_part(part: Sequences) -> Any:
        codes, later = _codes(part, n_symbols), np.flatnonzero(part.times)
        return coo_array(
            (part.frame_weights[later], (codes[later - 1], codes[later])),
            shape=(n_symbols + 1, n_symbols + 1),
        ).tocsr()[:-1, :-1]

    pairs = data.parts.reduce(of_part, sum)
    roots = hstack([pairs, pairs.T]).sqrt()
    rank = min(n_symbols, _MAX_DIMENSIONS)
    return normalize(roots @ randomized_svd(roots, rank, n_iter=3, random_state=0)[2].T)


def _codes(data: Sequences, n_symbols: int) -> Array:
    return np.fmin(data.values[:, 0], n_symbols).astype(np.intp)


def _tally(data: Sequences, labels: Array, shape: tuple[int, int]) -> Array:
    cells = labels.astype(np.intp) * (shape[1] + 1) + _codes(data, shape[1])
    sums = np.bincount(cells, data.frame_weights, shape[0] * (shape[1] + 1))
    return sums.reshape(shape[0], -1)[:, :-1]


def _shares(data: Sequences, n_symbols: int) -> Array:
    """Return the symbols' frequencies, none of them 0."""
    return _soften(symbol_counts(data, n_symbols), np.full(n_symbols, 1e-5 / n_symbols))


def _soften(counts: Array, background: Array) -> Array:
    """Normalise counts and mix in some background, so that EM can still move them."""
    totals = counts.sum(axis=-1, keepdims=True)
    mixed = counts / np.where(totals > 0, totals, 1.0) + 0.1 * background
    return mixed / mixed.sum(axis=-1, keepdims=True)
