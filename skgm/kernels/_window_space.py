"""Fisher scores of small mixtures over windows of frames, at every time scale."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted

from .._base import SequenceInputMixin, atomic, by_partition
from .._data import (
    Array,
    Sequences,
    check_flag,
    check_integer,
    check_names,
    check_weights,
    is_bag,
    pack_bag,
)
from .._jit import windows as kernels
from .._training import parallel_map, summarize, threads
from ._distinct import distinct, evenly, fetch
from ._scores import feature_names, stack_rows
from ._window_models import VIEWS, WindowModel, Windows

# The most sequences that a fit learns from. More add only time.
MOST_SEQUENCES = 600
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


class WindowScoreSpace(TransformerMixin, SequenceInputMixin, BaseEstimator):
    """Map each sequence to a vector, through mixtures over its windows of frames.

    At each time scale, and for each view of a window, a small Gaussian mixture learns
    what windows look like. A sequence's vector holds the Fisher scores of its windows:
    how they would pull each Gaussian's weight, means and variances. These are pooled
    plainly, and by when they occur. It needs no labels and no scaler, and takes
    sequences of any length, with gaps.

    Parameters
    ----------
    n_components : int, default=16
        The Gaussians in each mixture.
    n_taps : int, default=9
        The points in a window: an odd number from 3 to 99.
    dilations : "auto" or list of int, default="auto"
        The time scales, as the frames between two taps. Each tap is the mean of that
        many. "auto" is 1, 2, 4, ... until a window spans half the median length.
    views : "auto" or collection of str, default="auto"
        "level" is the window as it is. "shape" is the window less its mean and scaled
        to length 1, with the log of that length. "change" is the signed square roots
        of its differences. "frame" is a single frame, at no other scale. "auto" is the
        first two, with "change" for one feature and "frame" for several.
    extremes : bool, default=True
        Whether to add the highest and lowest value of each axis of the windows. They
        keep what scores lose: the size of a peak, and how far a sequence lies from all
        the Gaussians. Regression and novelty detection need them.

    Attributes
    ----------
    centre_, gain_ : ndarray of shape (n_features_in_,)
        Frames are standardised as (x - centre_) * gain_.
    channels_ : ndarray of shape (n_features_in_, 64) or None
        More than 64 features are then projected on these, their slowest directions.
    n_taps_ : int
    views_ : ndarray of shape (n_mixtures,)
    dilations_, strides_ : ndarray of shape (n_mixtures,)
        Each mixture's view, its time scale, and the frames between its windows.
    floors_ : ndarray of shape (n_mixtures,)
        What "shape" adds to a window's length before it divides by it.
    projections_ : list of ndarray of shape (n_dimensions, n_inputs)
        The affine maps that whiten the windows.
    weights_ : list of ndarray of shape (n_components,)
    means_, covariances_ : list of ndarray of shape (n_components, n_dimensions)
        The mixtures, whose covariances are diagonal.
    bounds_ : ndarray of shape (n_blocks + 1,)
        The columns of each block: every mixture's plain scores, then every one's timed
        scores, and then any extremes.
    shares_ : ndarray of shape (n_blocks,)
        Each block's squared length in a typical vector. They sum to 1.
    mean_ : ndarray of shape (n_features_out,)
        What is subtracted before the blocks are scaled.
    lengths_ : ndarray of shape (2,)
        The fewest and most frames of a training sequence.
    spreads_ : ndarray of shape (2, n_blocks)
        How far a block typically lies from the mean, at those two lengths. Blocks are
        divided by it, so that a short sequence does not look odd for being short.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    See Also
    --------
    FisherScoreSpace : The scores of one model of whole sequences.
    AugmentedClassifier, AugmentedRegressor : Linear models in this space.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.cluster import KMeans
    >>> from sklearn.pipeline import make_pipeline
    >>> from skgm.kernels import WindowScoreSpace
    >>> X = [np.sin(np.arange(n) * rate) for rate in (0.2, 0.9) for n in (60, 75, 90)]
    >>> model = make_pipeline(WindowScoreSpace(), KMeans(2, n_init=5, random_state=0))
    >>> clusters = model.fit_predict(X)
    >>> (clusters == clusters[0]).tolist()
    [True, True, True, False, False, False]
    """

    def __init__(
        self,
        n_components: int = 16,
        *,
        n_taps: int = 9,
        dilations: Any = "auto",
        views: Any = "auto",
        extremes: bool = True,
    ) -> None:
        self.n_components = n_components
        self.n_taps = n_taps
        self.dilations = dilations
        self.views = views
        self.extremes = extremes

    @classmethod
    def _from(cls, windows: Any, **defaults: Any) -> WindowScoreSpace:
        """Return an unfitted space for another estimator's `windows`."""
        if isinstance(windows, cls):
            return clone(windows)
        if windows is True or (isinstance(windows, str) and windows == "auto"):
            return cls(**defaults)
        raise TypeError(f"windows must be a WindowScoreSpace, not {windows!r}.")

    @atomic
    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the mixtures, to at most 600 of the sequences.

        Parameters
        ----------
        X : n_samples sequences of shape (n_frames, n_features)
            They may be in a Dask bag, from which only those 600 are fetched.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        data = pack_bag(self, X, reset=True) if is_bag(X) else self._pack(X, reset=True)
        chosen, weights = distinct(data, check_weights(sample_weight, len(data)))
        kept = evenly(len(chosen), MOST_SEQUENCES)
        self._fit(fetch(data, chosen[kept], weights[kept]))
        return self

    @threads()
    def _fit(self, data: Sequences) -> Array:
        """Fit to distinct sequences in their own order, and return their vectors.

        These are in single precision, since fresh memory costs as much as they do.
        """
        n_components = check_integer(self.n_components, "n_components", maximum=1024)
        self.n_taps_ = check_integer(self.n_taps, "n_taps", 3, maximum=99)
        if self.n_taps_ % 2 == 0:
            raise ValueError(f"n_taps must be odd, not {self.n_taps}.")
        check_flag(self.extremes, "extremes")
        self.views_, self.dilations_, self.strides_ = self._choose_mixtures(data)
        summary = summarize(data, 512)
        self.centre_, self.gain_ = summary.mean, summary.varies / summary.scale
        self.channels_ = None
        if data.n_features > _MOST_CHANNELS:
            self.channels_ = _slow_directions(self._standardise(data)[0])
        models = parallel_map(
            lambda pair: WindowModel.fit(pair[0], data.weights, pair[1], n_components),
            zip(self._windows(data), self.views_.tolist()),
        )
        self.floors_ = np.array([model.floor for model in models])
        self.projections_ = [model.projection for model in models]
        self.weights_ = [model.weights for model in models]
        self.means_ = [model.means for model in models]
        self.covariances_ = [model.variances for model in models]
        sizes = np.array([n_components + 2 * means.size for means in self.means_])
        ends = [2 * means.shape[1] for means in self.means_ if self.extremes]
        self.bounds_ = np.cumsum([0, *sizes, *sizes * (kernels.N_POOLINGS - 1), *ends])
        parts = self._parts()
        self.shares_ = 1 / np.bincount(parts)[parts] / (parts.max() + 1)
        rows = self._map_roots(data, lambda roots, _: roots.astype(np.float32))
        self.mean_ = np.einsum("i,ij->j", data.weights / data.weights.sum(), rows)
        norms = kernels.centre_blocks(rows, self.mean_, self.bounds_)
        self.lengths_ = np.array([data.lengths.min(), data.lengths.max()])
        self.spreads_ = _spreads(norms, data)
        kernels.scale_blocks(rows, self.bounds_, self._factors(norms, data))
        return rows

    def _choose_mixtures(self, data: Sequences) -> tuple[Array, Array, Array]:
        """Return the view, the dilation and the stride of each mixture."""
        typical = np.quantile(
            data.lengths, 0.5 + 1e-9, weights=data.weights, method="inverted_cdf"
        )
        if isinstance(self.views, str) and self.views == "auto":
            views = ["level", "shape", "frame" if data.n_features > 1 else "change"]
        else:
            views = list(dict.fromkeys(check_names(self.views, "views", list(VIEWS))))
        if isinstance(self.dilations, str) and self.dilations == "auto":
            dilations = [1]
            while (self.n_taps_ - 1) * dilations[-1] + 1 < typical / 2:
                dilations.append(2 * dilations[-1])
        else:
            name = "dilations, unless 'auto',"
            given = np.ravel(self.dilations).tolist()
            dilations = [check_integer(d, name, maximum=10**9) for d in given]
        if not (views and dilations):
            raise ValueError("views and dilations must not be empty.")
        pairs = [(v, d) for v in views for d in ([1] if v == "frame" else dilations)]
        names, scales = map(np.array, zip(*pairs))
        halved = (scales % 2 == 0) & (typical < _ENOUGH_WINDOWS * scales)
        return names, scales, scales // (1 + halved)

    def _parts(self) -> Array:
        """Number the blocks alike that share a view and a pooling. They are in runs."""
        views = np.append(0, np.cumsum(self.views_[1:] != self.views_[:-1]))
        n_kinds = len(self.bounds_[1:]) // len(views)
        return (views + (views[-1] + 1) * np.arange(n_kinds)[:, None]).ravel()

    def _standardise(self, data: Sequences) -> tuple[Sequences, Array | None]:
        """Return standard frames with no gaps, and the share of each that was there."""
        frames, presence = (data.frames - self.centre_) * self.gain_, None
        np.clip(frames, -_FARTHEST, _FARTHEST, out=frames)
        if data.has_missing:
            presence = 1 - np.isnan(frames).mean(axis=1, keepdims=True)
            kernels.fill_gaps(frames, data.offsets)
        if self.channels_ is not None:
            frames = frames @ self.channels_
        return replace(data, values=frames, has_missing=False), presence

    def _windows(self, data: Sequences) -> Iterator[Windows]:
        """Yield the windows that each mixture sees."""
        data, presence = self._standardise(data)
        cut = cache(lambda *size: Windows.of(data, presence, *size))
        for view, dilation, stride in zip(self.views_, self.dilations_, self.strides_):
            yield cut(
                int(dilation), int(stride), 1 if view == "frame" else self.n_taps_
            )

    def _models(self) -> list[WindowModel]:
        check_is_fitted(self)
        return list(
            map(
                WindowModel,
                self.views_.tolist(),
                self.floors_.tolist(),
                map(np.array, self.projections_),
                self.weights_,
                self.means_,
                self.covariances_,
            )
        )

    def _map_roots(
        self, data: Sequences, use: Callable[[Array, Sequences], Array]
    ) -> Array:
        """Stack use(vectors, block) over blocks, before the vectors are centred."""
        models, bounds = self._models(), self.bounds_.tolist()

        def of_block(block: Sequences) -> Array:
            rows = np.empty((len(block), bounds[-1]))
            for k, (model, windows) in enumerate(zip(models, self._windows(block))):
                terms, shares = model.posteriors(windows)
                plain, timed, *ends = bounds[k : -1 : len(models)]
                scores = model.pool(terms, shares, windows.bounds)
                kernels.equalise(scores, rows, plain, timed)
                for start in ends:
                    heights = model.heights(terms, windows)
                    peaks = np.maximum.reduceat(heights, windows.bounds[:-1], axis=1)
                    rows[:, start : start + len(peaks)] = peaks.T
            return use(rows, block)

        blocks = data.blocks(_BLOCK_WIDTH, max(_BLOCK_SCORES // bounds[-1], 1))
        return parallel_map(of_block, blocks, lambda p: stack_rows(p, len(data)))

    def _factors(self, norms: Array, data: Sequences) -> Array:
        """Return what multiplies each centred block, (n_sequences, n_blocks)."""
        along = np.interp(np.log(data.lengths), np.log(self.lengths_), [0, 1])[:, None]
        spreads = self.spreads_[0] ** (1 - along) * self.spreads_[1] ** along
        gains = np.sqrt(self.shares_) * (self.spreads_[0] > _LEAST_SPREAD)
        # Extremes are there to keep their size.
        capped = np.arange(len(gains)) < 2 * len(self.views_)
        return gains / np.maximum(spreads, capped * norms / _FARTHEST_BLOCK)

    def _map(self, data: Sequences, use: Callable[[Array], Array]) -> Array:
        """Stack use(vectors) over the blocks of data, never holding all the vectors."""
        mean, bounds = np.array(self.mean_), np.array(self.bounds_)

        def finish(rows: Array, block: Sequences) -> Array:
            norms = kernels.centre_blocks(rows, mean, bounds)
            kernels.scale_blocks(rows, bounds, self._factors(norms, block))
            return use(rows)

        return self._map_roots(data, finish)

    @by_partition
    def transform(self, X: Any) -> Array:
        """Compute each sequence's vector, whose length is near 1.

        Parameters
        ----------
        X : n_samples sequences of shape (n_frames, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
        """
        check_is_fitted(self)
        return self._map(self._pack(X, reset=False), lambda rows: rows)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the columns, as view and dilation, cosine, parameter and Gaussian.

        Parameters
        ----------
        input_features : array-like of shape (n_features_in_,), default=None
            Only checked.

        Returns
        -------
        object ndarray of shape (n_features_out,)
        """
        check_is_fitted(self)
        feature_names(self, input_features)
        names = []
        for cosines in ([0], range(1, kernels.N_POOLINGS)):
            for view, dilation, means in zip(self.views_, self.dilations_, self.means_):
                axes = range(means.shape[1])
                terms = [f"{kind}{j}" for kind in ("mean", "variance") for j in axes]
                names += [
                    f"{view}{dilation}_cos{k}_{term}_{g}"
                    for k in cosines
                    for term in ("weight", *terms)
                    for g in range(len(means))
                ]
        for view, dilation, means in zip(self.views_, self.dilations_, self.means_):
            ends = product(("height", "depth"), range(means.shape[1]))
            names += [f"{view}{dilation}_{end}{j}" for end, j in ends]
        return np.array(names[: self.bounds_[-1]], object)


def _spreads(norms: Array, data: Sequences) -> Array:
    """Fit the blocks' norms as powers of the length, and return both their ends."""
    shares, logs = data.weights / data.weights.sum(), np.log(norms + _LEAST_SPREAD / 2)
    sizes = np.log(data.lengths) - shares @ np.log(data.lengths)
    powers = (shares * sizes) @ logs / (shares @ sizes**2 + 1e-3)
    # Noise falls no faster than the root of the length, and never grows with it.
    rises = np.outer([sizes.min(), sizes.max()], powers.clip(-0.5, 0))
    return np.exp(shares @ logs + rises)


def own_windows(
    estimator: Any, params: dict[str, Any], **defaults: Any
) -> dict[str, Any]:
    """Give the default `windows` a space, if `params` would set something in it."""
    windows = params.get("windows", estimator.windows)
    if any(name.startswith("windows__") for name in params):
        return params | {"windows": WindowScoreSpace._from(windows, **defaults)}
    return params


def _slow_directions(data: Sequences) -> Array:
    """Return the principal axes of sums of two frames, which rank signal over noise."""
    earlier = np.arange(data.n_frames) - (data.times > 0)
    kept = evenly(data.n_frames, 5000)
    sums = data.frames[kept] + data.frames[earlier[kept]]
    sums *= np.sqrt(data.frame_weights[kept, None])
    axes = randomized_svd(sums, _MOST_CHANNELS, random_state=0)[2]
    return np.ascontiguousarray(axes.T)
