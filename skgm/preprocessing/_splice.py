"""Neighbouring frames as features."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from .._base import SequenceInputMixin, atomic
from .._data import Array, check_integer, keeps_side, labelled, repad


class SpliceFrames(
    SequenceInputMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
    BaseEstimator,
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    """Replace each frame by the frames around it, side by side.

    The first and last frames are repeated beyond the edges. NaN stays NaN.

    Parameters
    ----------
    context : int or (int, int), default=3
        How many frames to take on each side, or before and after; at most 1,000.

    Attributes
    ----------
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the sequences had column names.

    See Also
    --------
    DeltaFeatures : Fixed slopes over the same frames.
    Framewise : Applies PCA or LDA to the result.

    References
    ----------
    .. [1] J. Bilmes, "Graphical Models and Automatic Speech Recognition", section 3.10.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.preprocessing import SpliceFrames
    >>> SpliceFrames(1).fit_transform([np.array([1, 2, 3])])[0]
    array([[1., 1., 2.],
           [1., 2., 3.],
           [2., 3., 3.]])
    """

    def __init__(self, context: int | tuple[int, int] = 3) -> None:
        self.context = context

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def _lags(self) -> Array:
        context = self.context
        sides = context if isinstance(context, tuple | list) else (context, context)
        if len(sides) != 2:
            raise ValueError(f"context must be an integer or a pair, not {context!r}.")
        for side in sides:
            check_integer(side, "context", 0, maximum=1000)
        return np.arange(-int(sides[0]), int(sides[1]) + 1)

    @atomic
    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the number and names of the features.

        Parameters
        ----------
        X : n_sequences sequences of shape (n_frames, n_features)
        y : ignored

        Returns
        -------
        self
        """
        self._lags()
        self._pack(X, reset=True)
        return self

    @labelled("transform")
    @keeps_side
    def transform(self, X: Any) -> Any:
        """Splice the frames.

        Parameters
        ----------
        X : n_sequences sequences of shape (n_frames, n_features)

        Returns
        -------
        ndarray of shape (n_sequences,) and dtype object
            Sequences of shape (n_frames, (before + 1 + after) * n_features), with the
            earliest frame's features first.
            If X is a DataFrame with a column "frames", a copy of it holds them.
        """
        lags = self._lags()
        data = self._pack(X, reset=False)
        first = np.repeat(data.offsets[:-1], data.lengths)[:, None]
        last = np.repeat(data.offsets[1:] - 1, data.lengths)[:, None]
        times = np.clip(np.arange(data.n_frames)[:, None] + lags, first, last)
        rows = data.frames.take(times, axis=0).reshape(data.n_frames, -1)
        return repad(data, data.split(rows))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the output's columns: "x0_t-1", ..., "x0_t+0", ..., "x0_t+1", ...

        Parameters
        ----------
        input_features : array-like of shape (n_features,), default=None

        Returns
        -------
        ndarray of shape ((before + 1 + after) * n_features,)
        """
        names = super().get_feature_names_out(input_features)
        return np.array([f"{n}_t{k:+d}" for k in self._lags() for n in names], object)
