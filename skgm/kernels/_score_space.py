"""The generative score space."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base import copy_input_attributes
from .._data import (
    Array,
    Labels,
    Sequences,
    as_sequence_list,
    check_integer,
    is_bag,
    pack_sequences,
    refuse_bag,
)
from ..discriminant._class_models import BaseClassModels
from ..preprocessing import DeltaFeatures
from ._base_space import BaseScoreSpace, check_native, product_with
from ._distinct import evenly
from ._window_map import WindowMap
from ._window_space import unfitted_windows


class GenerativeScoreSpace(BaseScoreSpace, BaseClassModels):
    """Map each sequence to a vector, through one generative model a class.

    The vector holds the log likelihood under each class's model, and then each model's
    derivatives of it, all divided by the sequence's length. The metric, the signed
    square root and the normalisation follow in that order. The defaults suit a linear
    SVM, with no scaler between.

    Parameters
    ----------
    estimator : skgm density estimator
        The model of each class, such as `GMMHMM` or, for tables, `GaussianMixture`.
    wrt : str or collection of str, default="auto"
        What to differentiate by: any of "means", "covariances" (or "variances"),
        "weights", "emissionprob" and "transmat" (or "transitions") that the model has.
        "auto" is "means" or "emissionprob". Probabilities are differentiated by their
        logits.
    order : int, default=1
        The highest order of derivative.
    entries : {"diagonal", "block", "full"} or list of tuples, default="diagonal"
        Which derivatives of each order from the second: by one parameter repeatedly,
        by those of one Gaussian or one row of probabilities, or all. A tuple lists
        parameters by name, as in ("means_0_x0", "means_1_x0"), or by their index among
        a model's first derivatives.
    selection : int, float or scikit-learn selector, default=None
        How many, or what fraction, of the derivatives to keep by Fisher ratio, or a
        selector that chooses them. The log likelihoods are always kept.
    criterion : {"ml", "mmi"} or MMI, default="ml"
        How the class models are trained.
    metric : {"model", "fisher", "diagonal", "block", "full", "identity"}, \
default="model"
        The metric G, applied as G^(-1/2). "model" measures each parameter in its own
        Gaussian's standard deviations, and gives the log likelihoods 0.3 of the
        derivatives' total spread. "fisher" also divides by the root of the Gaussian's
        weight. "diagonal" gives each column unit variance in the training data.
        "block" then decorrelates the derivatives of each Gaussian or row of
        probabilities, and "full" all derivatives. All these take log likelihoods
        relative to the best class's, so the units of X cancel. "identity" leaves the
        plain values.
    signed_sqrt : bool, default=True
        Whether to replace each value v by sign(v) sqrt(|v|).
    normalize : bool, default=True
        Whether to subtract the training mean and scale each vector to length 1.
    stride : int, default=1
        The models see the mean of each run of this many frames.
    deltas : int, default=0
        The order of the `DeltaFeatures` that are then appended for them.
    max_models : int, default=None
        If there are more classes, only this many, at even steps, give columns.
    windows : WindowScoreSpace, default=None
        Its columns follow the models'.
    n_jobs : int, default=None
        How many classes are fitted at once.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimators_ : list of n_classes estimators
    windows_ : WindowScoreSpace or None
        The attributes below are for the models' columns alone.
    bounds_ : ndarray of shape (n_classes + 1,)
        Class k's derivatives are the columns from `bounds_[k]` to `bounds_[k + 1]`.
    support_ : bool ndarray of shape (n_scores,)
        Which columns `selection` keeps.
    scale_ : ndarray of shape (n_features_out,)
        What the metric multiplies each column by; 0 for a column that was always 0 in
        training, unless the metric is "identity".
    whiteners_ : list of (columns, axes, gains, factor)
        A "block" or "full" metric then maps the vector v of each group of columns to
        factor * v + (axes @ v * gains) @ axes.
    mean_ : ndarray of shape (n_features_out,)
        What `normalize` subtracts.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    See Also
    --------
    AugmentedClassifier : This space and linear boundaries, as one classifier.
    FisherScoreSpace : The derivatives of a single model, which needs no labels.

    Notes
    -----
    "block" and "full" shrink the correlations by the oracle approximation of Chen et
    al. (2010). They decompose a matrix of the samples or of the columns, whichever are
    fewer, up to 10,000. A covariance off the diagonal moves with its mirror image.

    References
    ----------
    .. [1] M. Gales and M. Layton, "Augmented statistical models for speech
       recognition", Trajectory Models for Speech Processing Workshop, 2005.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.kernels import GenerativeScoreSpace
    >>> from skgm.sequence import GaussianHMM
    >>> rng = np.random.default_rng(0)
    >>> X = [rng.normal(size=(length, 3)) for length in (20, 25, 30, 35)]
    >>> space = GenerativeScoreSpace(GaussianHMM(2, topology="left-right"))
    >>> space.fit_transform(X, ["a", "a", "b", "b"]).shape
    (4, 14)
    >>> space.get_feature_names_out()[:3].tolist()
    ['a_log_likelihood', 'b_log_likelihood', 'a_means_0_x0']
    """

    # For models that were stored without them.
    stride, deltas = 1, 0
    max_models: int | None = None
    windows: Any = None
    windows_: Any = None

    def __init__(
        self,
        estimator: Any,
        *,
        wrt: Any = "auto",
        order: int = 1,
        entries: Any = "diagonal",
        selection: Any = None,
        criterion: Any = "ml",
        metric: str = "model",
        signed_sqrt: bool = True,
        normalize: bool = True,
        stride: int = 1,
        deltas: int = 0,
        max_models: int | None = None,
        windows: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.wrt = wrt
        self.order = order
        self.entries = entries
        self.selection = selection
        self.criterion = criterion
        self.metric = metric
        self.signed_sqrt = signed_sqrt
        self.normalize = normalize
        self.stride = stride
        self.deltas = deltas
        self.max_models = max_models
        self.windows = windows
        self.n_jobs = n_jobs

    @property
    def _reads_frames(self) -> bool:
        """Whether X is checked here, and not by the models."""
        return bool(self.deltas) or self.stride > 1 or self.windows is not None

    def _fit_models(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Sequences, Labels]:
        check_native(self.estimator)
        check_integer(self.stride, "stride", maximum=10**9)
        check_integer(self.deltas, "deltas", 0)
        if self.max_models is not None:
            check_integer(self.max_models, "max_models")
        self.windows_ = None
        if self.windows is not None:
            self.windows_ = unfitted_windows(self.windows)
        if not self._reads_frames:
            return self._fit_native(X, y, sample_weight)
        if is_bag(X):
            refuse_bag(f"{type(self).__name__}, with stride, deltas or windows,")
        reader = self.windows_ or DeltaFeatures()
        frames = self._model_frames(pack_sequences(reader, X, reset=True))
        fitted = self._fit_native(frames, y, sample_weight)
        copy_input_attributes(reader, self)
        return fitted

    def _fit_transform(self, X: Any, y: Any, sample_weight: Any) -> Array:
        rows = super()._fit_transform(X, y, sample_weight)
        if self.windows_ is None:
            return rows
        return np.hstack([rows, self.windows_.fit(X, y, sample_weight).transform(X)])

    def _fit_metric(self, data: Sequences, labels: Labels) -> Array:
        rows = super()._fit_metric(data, labels)
        places = np.searchsorted(self._chosen(), np.arange(len(self.classes_) + 1))
        self.bounds_ = self.bounds_[places]
        return rows

    def _chosen(self) -> Array:
        """Return the classes whose models give columns."""
        return evenly(len(self.classes_), self.max_models or len(self.classes_))

    def _base_models(self) -> list[Any]:
        return [self.estimators_[k] for k in self._chosen()]

    def _owners(self) -> list[str]:
        return [str(label) for label in self.classes_[self._chosen()]]

    def _model_frames(self, data: Sequences) -> Array:
        """Return the sequences as the models see them."""
        if self.stride > 1:
            counts = -(-data.lengths // self.stride)
            runs = [_run_means(b, self.stride) for b in data.blocks(data.n_features)]
            offsets = np.append(0, np.cumsum(counts))
            data = replace(data, values=np.concatenate(runs), offsets=offsets)
        frames = data.split(data.values)
        return DeltaFeatures(self.deltas).transform(frames) if self.deltas else frames

    def _read(self, X: Any) -> Sequences:
        """Pack the frames of X, with or without the deltas that the models want."""
        check_is_fitted(self)
        if isinstance(X, Sequences):
            return X
        width, first = self.n_features_in_, as_sequence_list(X)[0]
        if self.deltas and np.shape(first)[1:] == (width * (self.deltas + 1),):
            data = pack_sequences(DeltaFeatures(), X, reset=True)
            return replace(data, values=data.values[: data.n_frames][:, :width])
        return pack_sequences(self, X, reset=False)

    def _pack(self, X: Any) -> Sequences:
        frames = self._model_frames(self._read(X)) if self._reads_frames else X
        return super()._pack(frames)

    def _project(self, X: Any, weights: Any) -> Array:
        if self.windows_ is None:
            return super()._project(X, weights)
        data, width = self._read(X), len(self.scale_)
        windows = WindowMap(self.windows_)
        if weights is None:
            whole = product_with(None)
            return np.hstack([self._map(data, whole), windows.map(data, whole)])
        own = self._map(data, product_with(weights[:, :width]))
        return own + windows.map(data, product_with(weights[:, width:]))

    def _names_out(self, features: list[str]) -> Array:
        if self.deltas:
            deltas = DeltaFeatures(self.deltas).fit([np.zeros((1, len(features)))])
            features = list(deltas.get_feature_names_out(features))
        names = super()._names_out(features)
        if self.windows_ is None:
            return names
        return np.append(names, self.windows_.get_feature_names_out())


def _run_means(block: Sequences, stride: int) -> Array:
    """Average what is not missing in each run of frames. A last run may be short."""
    firsts, seen = np.flatnonzero(block.times % stride == 0), ~np.isnan(block.frames)
    sums = np.add.reduceat(np.where(seen, block.frames, 0.0), firsts)
    counts = np.add.reduceat(seen, firsts, dtype=float)
    return sums / np.where(counts > 0, counts, np.nan)
