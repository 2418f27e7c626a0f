"""Share a linear function of a sequence's scores among its frames.

A score is a sum over frames, and the steps that follow it only rescale it. So with
those scales held, a margin is a sum over frames too, but for what the training mean
adds. That part belongs to no frame, and is spread evenly.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._data import Array, Sequences, pack_sequences
from .._jit import windows as kernels
from ._base_space import product_with
from ._boundaries import before_metric, boundaries_of
from ._scores import feature_names
from ._settings import space_input
from ._stages import Stages
from ._window_map import WindowMap
from ._window_models import WindowModel, Windows
from ._window_space import WindowScoreSpace

# The most per-frame scores that are held at once.
_CELLS = 1_000_000


def linear_form(model: Any, X: Any) -> tuple[Sequences, Array]:
    """Return X as a model's space reads it, and dense weights on that space."""
    space = model.score_space_
    if isinstance(space, WindowScoreSpace):
        return pack_sequences(model, X, reset=False), model.coef_[None]
    weights = boundaries_of(space).weights(model.coef_)
    data = Stages(space).read(space_input(model, X))
    return data, weights.toarray() if issparse(weights) else weights


def contributions(space: Any, data: Sequences, weights: Array) -> Array:
    """Return (n_frames, n_outputs). A sequence's rows sum to its vector @ weights.T.

    `data` is packed as the space reads it.
    """
    found = np.zeros((data.n_frames, len(weights)))
    totals = np.zeros((len(data), len(weights)))
    parts, windows = data.split(found), space
    if not isinstance(space, WindowScoreSpace):
        own, weights = np.hsplit(weights, [len(space.scale_)])
        seen, windows = Stages(space).for_models(data), space.windows_
        totals = Stages(space).map(seen, product_with(own))
        for part, amounts in zip(parts, _of_models(space, seen, data.lengths, own)):
            part += amounts
    if windows is not None:
        totals = totals + WindowMap(windows).map(data, product_with(weights))
        for part, sequence in zip(parts, data.blocks(1, 1)):
            part += _of_windows(windows, sequence, weights)
    rest = (totals - np.add.reduceat(found, data.offsets[:-1])) / data.lengths[:, None]
    return found + np.repeat(rest, data.lengths, axis=0)


def _gains(outputs: Array, inputs: Array) -> Array:
    """Return outputs / inputs, but small where the frames' terms all but cancel."""
    squares = inputs**2
    return outputs * inputs / (squares + 0.01 * squares.mean() + 1e-300)


def _of_windows(space: WindowScoreSpace, sequence: Sequences, weights: Array) -> Array:
    """Return (n_frames, n_outputs), given weights (n_outputs, n_scores)."""
    mapper = WindowMap(space)
    bounds, models = space.bounds_, mapper.models()
    roots = mapper.map_roots(sequence, lambda rows, _: rows)[0]
    norms = np.sqrt(np.add.reduceat((roots - space.mean_) ** 2, bounds[:-1]))
    weights = weights * np.repeat(mapper.factors(norms, sequence)[0], np.diff(bounds))
    columns = np.split(np.arange(bounds[-1]), bounds[1:-1])
    result = np.zeros((sequence.n_frames, len(weights)))
    for k, (model, windows) in enumerate(zip(models, mapper.windows(sequence))):
        plain, timed, *ends = columns[k :: len(models)]
        terms, responsibilities = model.posteriors(windows)
        own = np.append(plain, timed)
        scores = model.pool(terms, responsibilities, windows.bounds)
        slopes = weights[:, own] * _gains(roots[own], scores.ravel())
        amounts = _by_window(model, windows, terms, responsibilities, slopes)
        for own in ends:
            peaks = model.heights(terms, windows).argmax(axis=1)
            np.add.at(amounts, peaks, (weights[:, own] * (roots - space.mean_)[own]).T)
        first = (len(result) - 1) % windows.stride // 2
        span = windows.n_taps * windows.step * windows.stride
        starts = first + windows.stride * np.arange(len(amounts)) - span // 2
        result += _spread(amounts, starts, span, len(result))
    return result


def _by_window(
    model: WindowModel,
    windows: Windows,
    terms: Array,
    responsibilities: Array,
    slopes: Array,
) -> Array:
    """Return each window's part of slopes @ the pooled scores."""
    count, size = len(windows.starts), max(_CELLS // slopes.shape[1], 1)
    cosines, edges = kernels.time_weights(count)
    masses = responsibilities[:, :count].sum(axis=0)
    cosines = np.repeat(cosines, np.diff(edges), axis=1) * masses / (masses.sum() or 1)
    slopes, amounts = slopes.reshape(len(slopes), len(cosines), -1), []
    for first in range(0, count, size):
        bounds = np.arange(first, min(first + size, count) + 1)
        alone = model.pool(terms, responsibilities, bounds)[:, 0].reshape(
            len(bounds) - 1, -1
        )
        amounts.append((slopes @ alone.T * cosines[:, bounds[:-1]]).sum(axis=1).T)
    return np.concatenate(amounts)


def _spread(amounts: Array, starts: Array, span: int, n_frames: int) -> Array:
    """Share each amount evenly among those of its `span` frames that exist."""
    starts, stops = starts.clip(0), (starts + span).clip(max=n_frames)
    rates = amounts / (stops - starts)[:, None]
    steps = np.zeros((n_frames + 1, rates.shape[1]))
    np.add.at(steps, starts, rates)
    np.subtract.at(steps, stops, rates)
    return steps.cumsum(axis=0)[:-1]


def _of_models(
    space: Any, sequences: Sequences, lengths: Array, weights: Array
) -> list[Array]:
    """The same for the class models of a `GenerativeScoreSpace`, and many sequences.

    `sequences` are as the models see them, and `lengths` as they were before.
    """
    scores, results = Stages(space).scores(), []
    if not hasattr(scores.models[0], "posteriors"):
        raise TypeError(
            "Frames' contributions need class models with a chain of discrete states, "
            f"not {type(scores.estimator).__name__}."
        )
    bounds, n_models = scores.layout(sequences)[0], len(scores.models)
    for sequence, length in zip(sequences.blocks(1, 1), lengths):
        row = scores.compute(sequence)
        best = row[0, :n_models].argmax()
        roots = Stages(space).apply_metric(row)
        slopes = weights * (
            _gains(roots, roots * abs(roots)) if space.signed_sqrt else 1
        )
        if space.normalize:
            slopes = slopes / (np.linalg.norm(roots - space.mean_) or np.inf)
        slopes = before_metric(space, slopes) / sequence.n_frames
        if space.metric != "identity":
            slopes[:, best] -= slopes[:, :n_models].sum(axis=1)
        amounts = sum(
            _by_frame(scores, k, sequence, slopes[:, k], slopes[:, bounds[k] :])
            for k in range(n_models)
        )
        starts = space.stride * np.arange(sequence.n_frames)
        results.append(_spread(np.asarray(amounts), starts, space.stride, length))
    return results


def _by_frame(
    scores: Any, k: int, sequence: Sequences, by_likelihood: Array, by_scores: Array
) -> Array:
    """Return each frame's part in one model's log likelihood and first derivatives.

    Given the states' posteriors, the emission's statistics are sums over frames.
    """
    model, amounts = scores.models[k], []
    emission, posteriors = model.emission, model.posteriors(sequence)
    own = emission.gradient_labels([])
    layout = model.gradient_labels(feature_names(scores.estimator))
    size = max(_CELLS // max(sum(map(len, layout.values())), 1), 1)
    for first in range(0, sequence.n_frames, size):
        part = sequence.window(first, first + size)
        count, occupancy = part.n_frames, posteriors[first : first + size].T.copy()
        table, memo = emission.score(part)
        logs = (np.where(occupancy > 0, table, 0) * occupancy).sum(axis=0)
        total, start = np.outer(logs, by_likelihood), 0
        part = replace(part, offsets=np.arange(count + 1), weights=np.ones(count))
        statistics = emission.statistics(part, occupancy, memo, False)
        for kind in scores.kinds:
            stop = start + len(layout[kind])
            if kind in own:
                gradients = model.gradient(statistics, kind, scores.natural)
                total += gradients @ by_scores[:, start:stop].T
            start = stop
        amounts.append(total)
    return np.concatenate(amounts)
