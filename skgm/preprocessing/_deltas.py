"""Time derivatives as features."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from .._base import SequenceInputMixin, atomic
from .._data import Array, Sequences, check_integer, keeps_side, labelled, repad


class DeltaFeatures(
    SequenceInputMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
    BaseEstimator,
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    """Append to each frame the slopes of its features over time.

    The delta at time t is ``sum(k * (x[t + k] - x[t - k])) / (2 * sum(k**2))`` over k
    from 1 to `window`, with the first and last frames repeated beyond the edges. A
    delta that needs a missing value is missing.

    Parameters
    ----------
    order : int, default=2
        How many derivatives to append, from 0 to 100. Each is the delta of the last.
    window : int, default=2
        How many frames on each side the slope is fitted to, at most 10,000.

    Attributes
    ----------
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the sequences had column names.

    See Also
    --------
    SpliceFrames : Appends the neighbouring frames themselves.

    References
    ----------
    .. [1] S. Furui, "Speaker-independent isolated word recognition using dynamic
       features of speech spectrum", IEEE Transactions on Acoustics, Speech, and Signal
       Processing, 34(1), 1986.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.preprocessing import DeltaFeatures
    >>> DeltaFeatures(order=1, window=1).fit_transform([np.array([0, 2, 4])])[0]
    array([[0., 1.],
           [2., 2.],
           [4., 1.]])
    """

    def __init__(self, order: int = 2, window: int = 2) -> None:
        self.order = order
        self.window = window

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def _check_parameters(self) -> None:
        check_integer(self.order, "order", 0, maximum=100)
        check_integer(self.window, "window", maximum=10_000)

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
        self._check_parameters()
        self._pack(X, reset=True)
        return self

    @labelled("transform")
    @keeps_side
    def transform(self, X: Any) -> Any:
        """Append the deltas.

        Parameters
        ----------
        X : n_sequences sequences of shape (n_frames, n_features)

        Returns
        -------
        ndarray of shape (n_sequences,) and dtype object
            Sequences of shape (n_frames, (order + 1) * n_features): the features,
            then their deltas, and so on.
            If X is a DataFrame with a column "frames", a copy of it holds them.
        """
        self._check_parameters()
        data = self._pack(X, reset=False)
        parts = []
        for block in data.blocks(data.n_features * (int(self.order) + 4)):
            columns = [block.frames]
            for _ in range(self.order):
                columns.append(_delta(columns[-1], block, int(self.window)))
            parts.append(block.split(np.hstack(columns)))
        return repad(data, np.concatenate(parts))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the output's columns: "x0", ..., "x0_delta1", ..., "x0_delta2", ...

        Parameters
        ----------
        input_features : array-like of shape (n_features,), default=None

        Returns
        -------
        ndarray of shape ((order + 1) * n_features,)
        """
        names = super().get_feature_names_out(input_features)
        deltas = [f"{n}_delta{k + 1}" for k in range(self.order) for n in names]
        return np.array([*names, *deltas], object)


def _delta(frames: Array, block: Sequences, window: int) -> Array:
    times = np.arange(len(frames))
    first = np.repeat(block.offsets[:-1], block.lengths)
    last = np.repeat(block.offsets[1:] - 1, block.lengths)
    total = np.zeros_like(frames)
    for lag in range(1, window + 1):
        # Subtracting first cancels an offset exactly.
        change = frames.take(np.minimum(times + lag, last), axis=0)
        change -= frames.take(np.maximum(times - lag, first), axis=0)
        total += lag * change
    return total / (window * (window + 1) * (2 * window + 1) / 3)
