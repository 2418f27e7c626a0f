"""The numerical work of a `WindowScoreSpace`, on packed sequences."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted

from .._data import Array, Sequences, check_flag, check_integer, check_names
from .._jit import windows as kernels
from .._training import parallel_map, summarize, threads
from ._distinct import evenly
from ._scores import stack_rows
from ._window_models import VIEWS, WindowModel, Windows

_MOST_CHANNELS = 64
# Windows lie a dilation apart, or half that if a sequence would have fewer than this.
_ENOUGH_WINDOWS = 48
# In standard deviations. Anything further out says no more, and could overflow.
_FARTHEST = 1e6
# A block of scores counts as constant below the first, and as no further out than the
# second, in spreads.
_LEAST_SPREAD, _FARTHEST_BLOCK = 1e-3, 3.0
# The size of a block of sequences: about 4,000 frames, and 16 MB of vectors.
_BLOCK_WIDTH, _BLOCK_SCORES = 120, 2_000_000


class WindowMap:
    """Maps sequences to vectors, by the fitted attributes of a `WindowScoreSpace`."""

    def __init__(self, space: Any) -> None:
        self.space = space

    def parts(self) -> Array:
        """Number the blocks alike that share a view and a pooling. They are in runs."""
        space = self.space
        views = np.append(0, np.cumsum(space.views_[1:] != space.views_[:-1]))
        n_kinds = len(space.bounds_[1:]) // len(views)
        return (views + (views[-1] + 1) * np.arange(n_kinds)[:, None]).ravel()

    def standardise(self, data: Sequences) -> tuple[Sequences, Array | None]:
        """Return standard frames with no gaps, and the share of each that was there."""
        space = self.space
        frames, presence = (data.frames - space.centre_) * space.gain_, None
        np.clip(frames, -_FARTHEST, _FARTHEST, out=frames)
        if data.has_missing:
            presence = 1 - np.isnan(frames).mean(axis=1, keepdims=True)
            kernels.fill_gaps(frames, data.offsets)
        if space.channels_ is not None:
            frames = frames @ space.channels_
        return replace(data, values=frames, has_missing=False), presence

    def windows(self, data: Sequences) -> Iterator[Windows]:
        """Yield the windows that each mixture sees."""
        space = self.space
        data, presence = self.standardise(data)
        cut = cache(lambda *size: Windows.of(data, presence, *size))
        for view, dilation, stride in zip(
            space.views_, space.dilations_, space.strides_
        ):
            yield cut(
                int(dilation), int(stride), 1 if view == "frame" else space.n_taps_
            )

    def models(self) -> list[WindowModel]:
        space = self.space
        check_is_fitted(space)
        return list(
            map(
                WindowModel,
                space.views_.tolist(),
                space.floors_.tolist(),
                map(np.array, space.projections_),
                space.weights_,
                space.means_,
                space.covariances_,
            )
        )

    def map_roots(
        self, data: Sequences, use: Callable[[Array, Sequences], Array]
    ) -> Array:
        """Stack use(vectors, block) over blocks, before the vectors are centred."""
        space = self.space
        models, bounds = self.models(), space.bounds_.tolist()

        def of_block(block: Sequences) -> Array:
            rows = np.empty((len(block), bounds[-1]))
            for k, (model, windows) in enumerate(zip(models, self.windows(block))):
                terms, responsibilities = model.posteriors(windows)
                plain, timed, *ends = bounds[k : -1 : len(models)]
                scores = model.pool(terms, responsibilities, windows.bounds)
                kernels.equalise(scores, rows, plain, timed)
                for start in ends:
                    heights = model.heights(terms, windows)
                    peaks = np.maximum.reduceat(heights, windows.bounds[:-1], axis=1)
                    rows[:, start : start + len(peaks)] = peaks.T
            return use(rows, block)

        blocks = data.blocks(_BLOCK_WIDTH, max(_BLOCK_SCORES // bounds[-1], 1))
        return parallel_map(of_block, blocks, lambda p: stack_rows(p, len(data)))

    def factors(self, norms: Array, data: Sequences) -> Array:
        """Return what multiplies each centred block, (n_sequences, n_blocks)."""
        space = self.space
        along = np.interp(np.log(data.lengths), np.log(space.lengths_), [0, 1])[:, None]
        spreads = space.spreads_[0] ** (1 - along) * space.spreads_[1] ** along
        gains = np.sqrt(space.shares_) * (space.spreads_[0] > _LEAST_SPREAD)
        # Extremes are there to keep their size.
        capped = np.arange(len(gains)) < 2 * len(space.views_)
        return gains / np.maximum(spreads, capped * norms / _FARTHEST_BLOCK)

    def map(self, data: Sequences, use: Callable[[Array], Array]) -> Array:
        """Stack use(vectors) over the blocks of data, never holding all the vectors."""
        space = self.space
        mean, bounds = np.array(space.mean_), np.array(space.bounds_)

        def finish(rows: Array, block: Sequences) -> Array:
            norms = kernels.centre_blocks(rows, mean, bounds)
            kernels.scale_blocks(rows, bounds, self.factors(norms, block))
            return use(rows)

        return self.map_roots(data, finish)


@threads()
def fit_windows(space: Any, data: Sequences) -> Array:
    """Fit a space to distinct sequences in their own order, and return their vectors.

    These are in single precision, since fresh memory costs as much as they do.
    """
    mapper = WindowMap(space)
    n_components = check_integer(space.n_components, "n_components", maximum=1024)
    space.n_taps_ = check_integer(space.n_taps, "n_taps", 3, maximum=99)
    if space.n_taps_ % 2 == 0:
        raise ValueError(f"n_taps must be odd, not {space.n_taps}.")
    check_flag(space.extremes, "extremes")
    space.views_, space.dilations_, space.strides_ = _choose_mixtures(space, data)
    summary = summarize(data, 512)
    space.centre_, space.gain_ = summary.mean, summary.varies / summary.scale
    space.channels_ = None
    if data.n_features > _MOST_CHANNELS:
        space.channels_ = _slow_directions(mapper.standardise(data)[0])
    models = parallel_map(
        lambda pair: WindowModel.fit(pair[0], data.weights, pair[1], n_components),
        zip(mapper.windows(data), space.views_.tolist()),
    )
    space.floors_ = np.array([model.floor for model in models])
    space.projections_ = [model.projection for model in models]
    space.weights_ = [model.weights for model in models]
    space.means_ = [model.means for model in models]
    space.covariances_ = [model.variances for model in models]
    sizes = np.array([n_components + 2 * means.size for means in space.means_])
    ends = [2 * means.shape[1] for means in space.means_ if space.extremes]
    space.bounds_ = np.cumsum([0, *sizes, *sizes * (kernels.N_POOLINGS - 1), *ends])
    parts = mapper.parts()
    space.shares_ = 1 / np.bincount(parts)[parts] / (parts.max() + 1)
    rows = mapper.map_roots(data, lambda roots, _: roots.astype(np.float32))
    space.mean_ = np.einsum("i,ij->j", data.weights / data.weights.sum(), rows)
    norms = kernels.centre_blocks(rows, space.mean_, space.bounds_)
    space.lengths_ = np.array([data.lengths.min(), data.lengths.max()])
    space.spreads_ = _spreads(norms, data)
    kernels.scale_blocks(rows, space.bounds_, mapper.factors(norms, data))
    return rows


def _choose_mixtures(space: Any, data: Sequences) -> tuple[Array, Array, Array]:
    """Return the view, the dilation and the stride of each mixture."""
    typical = np.quantile(
        data.lengths, 0.5 + 1e-9, weights=data.weights, method="inverted_cdf"
    )
    if isinstance(space.views, str) and space.views == "auto":
        views = ["level", "shape", "frame" if data.n_features > 1 else "change"]
    else:
        views = list(dict.fromkeys(check_names(space.views, "views", list(VIEWS))))
    if isinstance(space.dilations, str) and space.dilations == "auto":
        dilations = [1]
        while (space.n_taps_ - 1) * dilations[-1] + 1 < typical / 2:
            dilations.append(2 * dilations[-1])
    else:
        name = "dilations, unless 'auto',"
        given = np.ravel(space.dilations).tolist()
        dilations = [check_integer(d, name, maximum=10**9) for d in given]
    if not (views and dilations):
        raise ValueError("views and dilations must not be empty.")
    pairs = [(v, d) for v in views for d in ([1] if v == "frame" else dilations)]
    names, scales = map(np.array, zip(*pairs))
    halved = (scales % 2 == 0) & (typical < _ENOUGH_WINDOWS * scales)
    return names, scales, scales // (1 + halved)


def _spreads(norms: Array, data: Sequences) -> Array:
    """Fit the blocks' norms as powers of the length, and return both their ends."""
    proportions = data.weights / data.weights.sum()
    logs = np.log(norms + _LEAST_SPREAD / 2)
    sizes = np.log(data.lengths) - proportions @ np.log(data.lengths)
    powers = (proportions * sizes) @ logs / (proportions @ sizes**2 + 1e-3)
    # Noise falls no faster than the root of the length, and never grows with it.
    rises = np.outer([sizes.min(), sizes.max()], powers.clip(-0.5, 0))
    return np.exp(proportions @ logs + rises)


def _slow_directions(data: Sequences) -> Array:
    """Return the principal axes of sums of two frames, which rank signal over noise."""
    earlier = np.arange(data.n_frames) - (data.times > 0)
    kept = evenly(data.n_frames, 5000)
    sums = data.frames[kept] + data.frames[earlier[kept]]
    sums *= np.sqrt(data.frame_weights[kept, None])
    axes = randomized_svd(sums, _MOST_CHANNELS, random_state=0)[2]
    return np.ascontiguousarray(axes.T)
