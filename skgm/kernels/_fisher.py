"""The Fisher score space."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags

from .._base import Engine, copy_input_attributes
from .._data import Labels, Sequences, check_labels, check_weights, pack_sequences
from ._base_space import BaseScoreSpace, own_base


class FisherScoreSpace(BaseScoreSpace, MetaEstimatorMixin, BaseEstimator):
    """Map each sequence to the derivatives of its log likelihood under one model.

    The model needs no labels. The derivatives are divided by the sequence's length,
    and the metric, the signed square root and the normalisation follow.

    Parameters
    ----------
    estimator : skgm density estimator, or a FrozenEstimator of a fitted one
        A `GaussianMixture` takes a table, or sequences of 2-D arrays as bags of frames.
    wrt : str or collection of str, default="auto"
    order : int, default=1
    entries : {"diagonal", "block", "full"} or list of tuples, default="diagonal"
    selection : int, float or scikit-learn selector, default=None
    metric : {"model", "fisher", "diagonal", "block", "full", "identity"}, \
default="model"
    signed_sqrt : bool, default=True
    normalize : bool, default=True
        All as in `GenerativeScoreSpace`. Over a mixture, `metric="fisher"` with
        `wrt=["means", "variances"]` gives the Fisher vectors of computer vision.

    Attributes
    ----------
    estimator_ : estimator
    bounds_ : ndarray of shape (2,)
        0 and the number of columns.
    support_ : bool ndarray of shape (n_scores,)
    scale_ : ndarray of shape (n_features_out,)
    whiteners_ : list of tuples
    mean_ : ndarray of shape (n_features_out,)
        As in `GenerativeScoreSpace`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    See Also
    --------
    GenerativeScoreSpace : The same with one model for each class.

    References
    ----------
    .. [1] T. Jaakkola and D. Haussler, "Exploiting generative models in discriminative
       classifiers", NIPS 11, 1998.
    .. [2] F. Perronnin, J. Sanchez and T. Mensink, "Improving the Fisher kernel for
       large-scale image classification", ECCV, 2010.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.kernels import FisherScoreSpace
    >>> from skgm.mixture import GaussianMixture
    >>> rng = np.random.default_rng(0)
    >>> X = [rng.normal(size=(length, 3)) for length in (20, 25, 30, 35)]
    >>> space = FisherScoreSpace(GaussianMixture(2, random_state=0))
    >>> space.fit_transform(X).shape
    (4, 6)
    >>> space.gram(X[:1], X).shape
    (1, 4)
    """

    def __init__(
        self,
        estimator: Any,
        *,
        wrt: Any = "auto",
        order: int = 1,
        entries: Any = "diagonal",
        selection: Any = None,
        metric: str = "model",
        signed_sqrt: bool = True,
        normalize: bool = True,
    ) -> None:
        self.estimator = estimator
        self.wrt = wrt
        self.order = order
        self.entries = entries
        self.selection = selection
        self.metric = metric
        self.signed_sqrt = signed_sqrt
        self.normalize = normalize

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags = deepcopy(get_tags(self.estimator).input_tags)
            tags.input_tags.three_d_array |= tags.input_tags.two_d_array
        return tags

    def _fit_models(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Sequences, Labels]:
        self.estimator_, frozen = own_base(self.estimator)
        data = self._pack(X, reset=not frozen)
        if self.selection is None or y is None:
            weights = check_weights(sample_weight, len(data))
            labels = Labels(np.empty(0), np.where(weights > 0, 0, -1), weights)
        else:
            labels = check_labels(y, sample_weight, len(data))
        if not frozen:
            training = replace(data, weights=labels.weights)
            if self._are_bags(X):
                rows = Sequences.from_rows(data.values, data.has_missing)
                training = replace(rows, weights=training.frame_weights)
            Engine(self.estimator_).fit(training)
            if not labels.weights.all():  # An alphabet may have lost symbols.
                data = self._pack(X)
        copy_input_attributes(self.estimator_, self)
        return data, labels

    def _base_models(self) -> list[Any]:
        return [self.estimator_]

    def _pack(self, X: Any, reset: bool = False) -> Sequences:
        if self._are_bags(X):
            return pack_sequences(self.estimator_, X, reset=reset)
        return Engine(self.estimator_).load(X, reset=reset)

    def _are_bags(self, X: Any) -> bool:
        """Tell whether X gives sequences to a model of rows."""
        if not get_tags(self.estimator_).input_tags.two_d_array:
            return False
        if isinstance(X, list | tuple) or getattr(X, "ndim", 0) in (1, 3):
            return np.asarray(next(iter(X), 0), object).ndim == 2
        return False
