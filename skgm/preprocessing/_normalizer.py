"""Mean and variance normalisation."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import SequenceInputMixin, atomic
from .._data import (
    Array,
    Sequences,
    check_choice,
    check_flag,
    check_weights,
    group_rows,
    keeps_side,
    labelled,
    repad,
)


class MeanVarianceNormalizer(
    SequenceInputMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
    BaseEstimator,
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    """Give each feature mean 0 and variance 1.

    Missing values are left out of the statistics and stay missing. A constant feature
    is centred to exactly 0, and is not scaled.

    Parameters
    ----------
    per : {"sequence", "speaker", "dataset"}, default="sequence"
        Whether each sequence uses its own statistics, which removes a speaker's or a
        channel's offset, or all use those of the training frames. "speaker" pools each
        speaker's sequences in the X being transformed, which must be a DataFrame with
        the columns "frames" and "speaker".
    with_mean : bool, default=True
        Whether to subtract the mean.
    with_std : bool, default=True
        Whether to divide by the standard deviation.

    Attributes
    ----------
    mean_, scale_ : ndarray of shape (n_features,)
        The mean and standard deviation (1 for a constant), only if per="dataset".
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the sequences had column names.

    See Also
    --------
    Framewise : With `StandardScaler`, one scale for all sequences.

    References
    ----------
    .. [1] S. Furui, "Cepstral analysis technique for automatic speaker verification",
       IEEE Transactions on Acoustics, Speech, and Signal Processing, 29(2), 1981.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.preprocessing import MeanVarianceNormalizer
    >>> MeanVarianceNormalizer().fit_transform([np.array([[1, 7], [5, 7]])])[0]
    array([[-1.,  0.],
           [ 1.,  0.]])
    """

    def __init__(
        self, per: str = "sequence", *, with_mean: bool = True, with_std: bool = True
    ) -> None:
        self.per = per
        self.with_mean = with_mean
        self.with_std = with_std

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self.per == "dataset"
        return tags

    def _check_parameters(self) -> None:
        check_choice(self.per, "per", ("sequence", "speaker", "dataset"))
        check_flag(self.with_mean, "with_mean")
        check_flag(self.with_std, "with_std")

    @atomic
    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Record the features and, if per="dataset", their statistics.

        Parameters
        ----------
        X : n_sequences sequences of shape (n_frames, n_features)
        y : ignored
        sample_weight : array-like of shape (n_sequences,), default=None
            A weight of 2 counts a sequence twice.

        Returns
        -------
        self
        """
        self._check_parameters()
        data = self._pack(X, reset=True)
        weights = check_weights(sample_weight, len(data))
        if self.per == "speaker":
            group_rows(X, "speaker")
        for name in ("mean_", "scale_"):
            self.__dict__.pop(name, None)
        if self.per == "dataset":
            data = data.take(weights > 0)
            weights = np.repeat(weights[weights > 0], data.lengths)[:, None]
            origin, mean, scale = _moments(data, data.segments(True), weights)
            self.mean_, self.scale_ = origin[0] + mean[0], scale[0]
        return self

    @labelled("transform")
    @keeps_side
    def transform(self, X: Any) -> Any:
        """Normalise the sequences.

        Parameters
        ----------
        X : n_sequences sequences of shape (n_frames, n_features)

        Returns
        -------
        ndarray of shape (n_sequences,) and dtype object
            Sequences of shape (n_frames, n_features).
            If X is a DataFrame with a column "frames", a copy of it holds them.
        """
        self._check_parameters()
        if self.per == "dataset":
            check_is_fitted(self, "mean_")
        data = self._pack(X, reset=False)
        if self.per != "speaker":
            blocks = data.blocks(4 * data.n_features)
            parts = [self._normalize(block, block.offsets) for block in blocks]
            return repad(data, np.concatenate(parts))
        sequences = data.split(data.frames)
        for rows in group_rows(X, "speaker").values():
            offsets = np.cumsum([0, *map(len, sequences[rows])])
            own = Sequences(
                np.concatenate(sequences[rows]), offsets, data.weights[rows]
            )
            sequences[rows] = self._normalize(own, own.segments(True))
        return repad(data, sequences)

    def _normalize(self, block: Sequences, bounds: Array) -> Array:
        """Return the sequences, given the runs of frames that share statistics."""
        if self.per == "dataset":
            origin, mean, scale = np.zeros(1), self.mean_, self.scale_
        else:
            origin, mean, scale = (
                np.repeat(moment, np.diff(bounds), axis=0)
                for moment in _moments(block, bounds, 1.0)
            )
        frames = block.frames - origin - mean if self.with_mean else block.frames.copy()
        return block.split(frames / scale if self.with_std else frames)


def _moments(
    data: Sequences, bounds: Array, weights: Array | float
) -> tuple[Array, Array, Array]:
    """Return for each run of frames an origin, the mean measured from it, and a scale.

    The sums are of values mapped onto [0, 1], so they neither cancel nor underflow.
    """
    frames, starts, lengths = data.frames, bounds[:-1], np.diff(bounds)
    origin = np.nan_to_num(np.fmin.reduceat(frames, starts))
    span = np.fmax.reduceat(frames, starts) - origin
    span[~(span > 0)] = 1
    missing = np.isnan(frames)
    counts = np.add.reduceat(~missing * weights, starts)
    counts[counts == 0] = 1

    def average(values: Array) -> Array:
        values[missing] = 0
        return np.add.reduceat(values * weights, starts) / counts

    unit = frames - np.repeat(origin, lengths, axis=0)
    unit /= np.repeat(span, lengths, axis=0)
    mean = average(unit)
    unit -= np.repeat(mean, lengths, axis=0)
    scale = span * np.sqrt(average(np.square(unit, out=unit)))
    return origin, span * mean, np.where(scale > 0, scale, 1.0)
