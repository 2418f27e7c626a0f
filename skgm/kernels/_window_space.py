"""Fisher scores of small mixtures over windows of frames, at every time scale."""

from __future__ import annotations

from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from .._base import SequenceInputMixin, atomic, by_partition
from .._data import (
    Array,
    check_weights,
    is_bag,
    pack_bag,
)
from .._jit import windows as kernels
from ._distinct import distinct, evenly, fetch
from ._scores import feature_names
from ._window_map import WindowMap, fit_windows

# The most sequences that a fit learns from. More add only time.
MOST_SEQUENCES = 600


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

    References
    ----------
    .. [1] T. Jaakkola and D. Haussler, "Exploiting generative models in discriminative
       classifiers", NIPS 11, 1998.
    .. [2] F. Perronnin, J. Sanchez and T. Mensink, "Improving the Fisher kernel for
       large-scale image classification", ECCV, 2010.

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

    views_: Array
    dilations_: Array
    means_: list[Array]
    bounds_: Array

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
        fit_windows(self, fetch(data, chosen[kept], weights[kept]))
        return self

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
        return WindowMap(self).map(self._pack(X, reset=False), lambda rows: rows)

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


def unfitted_windows(windows: Any, **defaults: Any) -> WindowScoreSpace:
    """Return an unfitted space for another estimator's `windows`."""
    if isinstance(windows, WindowScoreSpace):
        return clone(windows)
    if windows is True or (isinstance(windows, str) and windows == "auto"):
        return WindowScoreSpace(**defaults)
    raise TypeError(f"windows must be a WindowScoreSpace, not {windows!r}.")


def own_windows(
    estimator: Any, params: dict[str, Any], **defaults: Any
) -> dict[str, Any]:
    """Give the default `windows` a space, if `params` would set something in it."""
    windows = params.get("windows", estimator.windows)
    if any(name.startswith("windows__") for name in params):
        return params | {"windows": unfitted_windows(windows, **defaults)}
    return params
