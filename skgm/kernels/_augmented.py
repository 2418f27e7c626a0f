"""Generative models, their score space and a linear SVM, as one classifier."""

from __future__ import annotations

from copy import deepcopy
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from .._base import atomic
from .._data import Array, check_choice, check_integer, check_real, pack_sequences
from ..discriminant._class_models import Labels, check_labels, copy_input_attributes
from ..preprocessing import DeltaFeatures
from ..sequence import GMMHMM
from ._defaults import default_delta_order, default_model
from ._score_space import GenerativeScoreSpace
from ._svm import fit_linear_svms


class AugmentedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Classify with a linear SVM in the score space of one model a class.

    This is the augmented statistical model of Gales and Layton. With no arguments it
    takes sequences, and needs no tuning.

    Parameters
    ----------
    estimator : skgm density estimator, default=None
        The model of each class. None sizes a left-right `GMMHMM` from the lengths and
        the amount of the training data.
    C : float, default=10.0
        The SVM's penalty on margin errors. Its vectors have a length near 1.
    multi_class : {"joint", "pairwise"}, default="joint"
        "joint" trains each class against the rest in one `GenerativeScoreSpace` of
        all the models. "pairwise" trains each pair (i, j) in its own linear space,
        [log p_j - log p_i, derivatives of j, -derivatives of i] / length, and votes.
    wrt : str or collection of str, default="means"
        What to differentiate by, as in `GenerativeScoreSpace`.
    metric : {"model", "diagonal", "identity"}, default="model"
        As in `GenerativeScoreSpace`.
    deltas : "auto" or int, default="auto"
        The order of the `DeltaFeatures` to append first. "auto" is 0 if `estimator` is
        given, and otherwise 2 for up to 8 features, 1 for up to 20, and 0 for more.
    n_jobs : int, default=None
        How many classes' models are fitted at once.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    deltas_ : DeltaFeatures or None
    score_space_ : GenerativeScoreSpace
        Its `estimators_` are the class models.
    coef_ : ndarray of shape (n_boundaries, n_scores)
        One boundary for two classes. For more, one for each class or for each pair
        i < j, which is positive for j.
    intercept_ : ndarray of shape (n_boundaries,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    Examples
    --------
    >>> from skgm.datasets import load_japanese_vowels
    >>> from skgm.kernels import AugmentedClassifier
    >>> X, y = load_japanese_vowels("train", return_X_y=True)
    >>> model = AugmentedClassifier().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        C: float = 10.0,
        multi_class: str = "joint",
        wrt: Any = "means",
        metric: str = "model",
        deltas: str | int = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.C = C
        self.multi_class = multi_class
        self.wrt = wrt
        self.metric = metric
        self.deltas = deltas
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        known = hasattr(self.estimator, "__sklearn_tags__")
        tags.input_tags = deepcopy(
            get_tags(self.estimator if known else GMMHMM()).input_tags
        )
        return tags

    @atomic
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the class models, and then the SVM.

        Parameters
        ----------
        X : n_samples sequences or rows, as `estimator` takes them
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        C = check_real(self.C, "C", positive=True)
        joint = (
            check_choice(self.multi_class, "multi_class", ("joint", "pairwise"))
            == "joint"
        )
        estimator, order = self._resolve(X, y, sample_weight)
        self.deltas_ = DeltaFeatures(order).fit(X) if order else None
        space = GenerativeScoreSpace(
            estimator,
            wrt=self.wrt,
            metric=self.metric,
            signed_sqrt=joint,
            normalize=joint,
            n_jobs=self.n_jobs,
        )
        rows = space._fit_transform(self._with_deltas(X), y, sample_weight)
        labels = check_labels(y, sample_weight, len(rows))
        if len(labels.classes) < 2:
            raise ValueError("y must hold at least 2 classes, but holds 1 class.")
        self.score_space_, self.classes_ = space, labels.classes
        copy_input_attributes(self.deltas_ or space, self)
        fit = self._fit_joint if joint else self._fit_pairwise
        self.coef_, self.intercept_ = fit(rows, labels, C)
        return self

    def _resolve(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, int]:
        """Return the base model and the order of deltas."""
        automatic = isinstance(self.deltas, str) and self.deltas == "auto"
        order = (
            0 if automatic else check_integer(self.deltas, "deltas, unless 'auto',", 0)
        )
        if self.estimator is not None:
            return self.estimator, order
        data = pack_sequences(self, X, reset=True)
        order = default_delta_order(data.n_features) if automatic else order
        labels = check_labels(y, sample_weight, len(data))
        return default_model(data, labels, data.n_features * (order + 1)), order

    def _with_deltas(self, X: Any) -> Any:
        return X if self.deltas_ is None else self.deltas_.transform(X)

    def _fit_joint(self, rows: Array, labels: Labels, C: float) -> tuple[Array, Array]:
        used, n_classes = labels.codes >= 0, len(labels.classes)
        targets = (
            labels.codes[used] == np.arange(int(n_classes == 2), n_classes)[:, None]
        )
        rows = rows if used.all() else rows[used]
        return fit_linear_svms(rows, targets, labels.weights[used], C)

    def _fit_pairwise(
        self, rows: Array, labels: Labels, C: float
    ) -> tuple[Array, Array]:
        coefs, intercepts = [], []
        for i, j in self._pairs():
            used = (labels.codes == i) | (labels.codes == j)
            vectors, weights = self._pair_space(rows[used], i, j), labels.weights[used]
            mean = np.average(vectors, axis=0, weights=weights)
            vectors -= mean
            # At unit mean length, C means what it does in the joint space.
            length = (
                np.sqrt(np.average((vectors**2).sum(axis=1), weights=weights)) or 1.0
            )
            target = labels.codes[used] == j
            coef, intercept = fit_linear_svms(
                vectors / length, target[None], weights, C
            )
            coefs.append(coef[0] / length)
            intercepts.append(intercept[0] - coefs[-1] @ mean)
        return np.array(coefs), np.array(intercepts)

    def _pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(len(self.classes_)), 2))

    def _pair_space(self, rows: Array, i: int, j: int) -> Array:
        bounds = self.score_space_.bounds_
        derivatives = np.split(rows, bounds, axis=1)[1:]
        # Models with learned graphs differ in size, so zeros fill the difference.
        spare = 2 * np.diff(bounds).max() - np.diff(bounds)[[i, j]].sum()
        return np.column_stack(
            [
                rows[:, j] - rows[:, i],
                derivatives[j],
                -derivatives[i],
                np.zeros((len(rows), spare)),
            ]
        )

    def _decide(self, rows: Array) -> Array:
        if self.score_space_.normalize:
            return rows @ self.coef_.T + self.intercept_
        votes, margins = np.zeros((2, len(rows), len(self.classes_)))
        for (i, j), coef, intercept in zip(self._pairs(), self.coef_, self.intercept_):
            margin = self._pair_space(rows, i, j) @ coef + intercept
            votes[np.arange(len(rows)), np.where(margin > 0, j, i)] += 1
            margins[:, i] -= margin
            margins[:, j] += margin
        if len(self.classes_) == 2:
            return margins[:, 1:]
        # Margins break ties, but can never outweigh a vote.
        return votes + np.arctan(margins) / 4

    def decision_function(self, X: Any) -> Array:
        """Compute each class's margin or, if "pairwise", its votes.

        Parameters
        ----------
        X : n_samples sequences or rows, as in `fit`

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            With two classes, the margin in favour of the second, of shape (n_samples,).
        """
        check_is_fitted(self)
        decisions = self.score_space_._map(self._with_deltas(X), self._decide)
        return decisions[:, 0] if len(self.classes_) == 2 else decisions

    def predict(self, X: Any) -> Array:
        """Find each sample's class.

        Parameters
        ----------
        X : n_samples sequences or rows, as in `fit`

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        decisions = self.decision_function(X)
        best = decisions.argmax(axis=1) if decisions.ndim == 2 else (decisions > 0) * 1
        return self.classes_[best]
