"""Generative models, their score space and a linear SVM, as one classifier."""

from __future__ import annotations

from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags, _safe_indexing, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._base import atomic, copy_input_attributes
from .._data import (
    Array,
    Labels,
    as_samples,
    check_choice,
    check_integer,
    check_labels,
    check_real,
    frames_of,
    pack_sequences,
)
from .._training import deal_folds, quiet
from ..discriminant._calibration import calibrate, class_weights
from ..preprocessing import DeltaFeatures
from ..sequence import GMMHMM
from ._boundaries import Joint, Pairwise, Problem, before_metric
from ._defaults import (
    default_delta_order,
    default_model,
    default_token_model,
    holds_text,
)
from ._derivative_maps import to_plain_units
from ._log_posteriors import log_posteriors_of
from ._max_margin import check_movable, maximise_margin
from ._score_space import GenerativeScoreSpace

# One trial learns from a quarter of the samples and is tried on as many again. If those
# are few, it is tried on more.
_FOLDS = 4
_ENOUGH_HELD_OUT = 300
# A class of fewer samples, and of under half the largest's, is too rare for that trial.
_RARE = 100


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
    margin : {"fixed", "variable"}, default="fixed"
        "variable" holds the weight of the log likelihood ratio at 1, so that margins
        are log posterior ratios a frame. It needs "pairwise".
    wrt, order, entries, selection, metric
        As in `GenerativeScoreSpace`, with the same defaults.
    criterion : {"ml", "mmi", "max-margin"} or MMI, default="ml"
        How the class models are trained. "max-margin" starts from "ml", and then
        moves their means to lower the SVM's objective.
    margin_steps : int, default=5
        The most steps that "max-margin" takes.
    log_posteriors : column name or list of them, default=None
        Another system's log posteriors, one column for each of `classes_` or, for two
        classes, log P(second) - log P(first). X must then be a DataFrame with these
        columns, and with the samples in a column "frames".
    beta : float or "learn", default="learn"
        The weight with which `log_posteriors` are added to the margins. "learn" makes
        them further dimensions of the SVM's space.
    class_weight : "balanced" or dict, default=None
        Multiplies each class's odds, as the cost of missing it. "balanced" divides by
        the class's share of the training data.
    calibration_cv : int, default=None
        The folds over which the whole classifier is refitted, to calibrate it. None
        refits it once, on a quarter of the samples, or four times if a class is rare.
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
    margin_ : ndarray of shape (n_boundaries,)
        The margin that each SVM was trained to reach; 1 unless `margin="variable"`.
    beta_ : ndarray of shape (n_boundaries, n_classes)
        Each boundary's weights on the log posteriors.
    alpha_ : ndarray of shape (n_boundaries, 2, n_derivatives)
        Only if "pairwise": the `AugmentedDensity` parameters of classes i and j.
    probability_scale_ : float
        What turns margins into the log odds of `predict_proba`.
    history_ : ndarray of shape (n_steps + 1,)
        The SVMs' summed objective, at first and after each "max-margin" step.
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

    class_weight: Any = None  # For models that were stored without it.

    def __init__(
        self,
        estimator: Any = None,
        *,
        C: float = 10.0,
        multi_class: str = "joint",
        margin: str = "fixed",
        wrt: Any = "auto",
        order: int = 1,
        entries: Any = "diagonal",
        selection: Any = None,
        metric: str = "model",
        criterion: Any = "ml",
        margin_steps: int = 5,
        log_posteriors: Any = None,
        beta: float | str = "learn",
        class_weight: Any = None,
        calibration_cv: int | None = None,
        deltas: str | int = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.C = C
        self.multi_class = multi_class
        self.margin = margin
        self.wrt = wrt
        self.order = order
        self.entries = entries
        self.selection = selection
        self.metric = metric
        self.criterion = criterion
        self.margin_steps = margin_steps
        self.log_posteriors = log_posteriors
        self.beta = beta
        self.class_weight = class_weight
        self.calibration_cv = calibration_cv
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
        self._check_parameters()
        keys, labels, used = self._fit_boundaries(X, y, sample_weight)
        X = _safe_indexing(as_samples(X)[0], np.flatnonzero(used))
        weights = class_weights(self.class_weight, labels)
        if held_out := self._held_out_confidences(X, keys, labels):
            fitted = calibrate(held_out[0], labels, held_out[1])
        else:
            fitted = calibrate(self._confidences(X), labels, memorised=True)
        self.probability_scale_ = fitted.scale
        shifts = (fitted.intercept + np.log(weights)) / fitted.scale
        self.intercept_ = self.intercept_ + self.margin_ * (
            self._boundaries().contrasts() @ shifts
        )
        return self

    def _fit_boundaries(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Array, Labels, Array]:
        """Return a fingerprint and a label for each sample with weight, and a mask."""
        frames = self._frames(X)
        estimator, order = self._resolve(frames, y, sample_weight)
        self.deltas_ = DeltaFeatures(order).fit(frames) if order else None
        frames = self._with_deltas(frames)
        joint, moving = self.multi_class == "joint", self.criterion == "max-margin"
        space = GenerativeScoreSpace(
            estimator,
            wrt=self.wrt,
            order=self.order,
            entries=self.entries,
            selection=self.selection,
            criterion="ml" if moving else self.criterion,
            metric=self.metric,
            signed_sqrt=joint,
            normalize=joint,
            n_jobs=self.n_jobs,
        )
        rows = space._fit_transform(frames, y, sample_weight)
        classes, codes, weights = check_labels(y, sample_weight, len(rows))
        if len(classes) < 2:
            raise ValueError("y must hold at least 2 classes, but holds 1 class.")
        self.score_space_, self.classes_ = space, classes
        copy_input_attributes(self.deltas_ or space, self)

        used = codes >= 0
        rows = rows if used.all() else rows[used]
        labels = Labels(classes, codes[used], weights[used])
        side = log_posteriors_of(X, self.log_posteriors, len(classes))
        learned = side[used] if side is not None and self.beta == "learn" else None
        problem = Problem(labels, float(self.C), learned, self.margin == "variable")
        boundaries = self._boundaries()
        if moving:
            check_movable(space)
            trained, history = maximise_margin(
                space, boundaries, frames, rows, problem, used, self.margin_steps
            )
        else:
            trained = boundaries.train(rows, problem)
            history = [trained.solution.objective]
        self.coef_, self.intercept_ = trained.solution.coef, trained.solution.intercept
        self.margin_ = trained.reach
        self.history_, self.beta_ = np.array(history), trained.beta
        if self.beta != "learn":
            self.beta_ = float(self.beta) * boundaries.contrasts()
        keys = rows @ np.cos(np.arange(rows.shape[1]))
        return (keys / (abs(keys).max() or 1.0)).round(8), labels, used

    def _check_parameters(self) -> None:
        check_real(self.C, "C", positive=True)
        check_choice(self.multi_class, "multi_class", ("joint", "pairwise"))
        check_choice(self.margin, "margin", ("fixed", "variable"))
        if self.margin == "variable" and self.multi_class != "pairwise":
            raise ValueError("margin='variable' needs multi_class='pairwise'.")
        if isinstance(self.criterion, str):
            check_choice(self.criterion, "criterion", ("ml", "mmi", "max-margin"))
        check_integer(self.margin_steps, "margin_steps", 0)
        if self.calibration_cv is not None:
            check_integer(self.calibration_cv, "calibration_cv", 2)
        if not (isinstance(self.beta, str) and self.beta == "learn"):
            check_real(self.beta, "beta, unless 'learn',")
            if self.beta and self.log_posteriors is None:
                raise ValueError("beta weighs log_posteriors, but none are named.")

    def _held_out_confidences(
        self, X: Any, keys: Array, labels: Labels
    ) -> tuple[Array, Array] | None:
        """Return scores from fits that never saw the samples, and their indices.

        The class models must be refitted too: they alone can memorise the labels.
        """
        scores, tried = [], []
        for train, test in self._calibration_splits(keys, labels):
            trial = clone(self)
            try:
                # What a trial says of its small sample would only mislead.
                with quiet(UserWarning):
                    trial._fit_boundaries(
                        _safe_indexing(X, train),
                        labels.classes[labels.codes[train]],
                        labels.weights[train],
                    )
                scores.append(trial._confidences(_safe_indexing(X, test)))
            except ValueError:
                if self.calibration_cv:
                    raise
            else:
                tried.append(test)
        return (np.concatenate(scores), np.concatenate(tried)) if scores else None

    def _calibration_splits(
        self, keys: Array, labels: Labels
    ) -> list[tuple[Array, Array]]:
        """Return pairs of training and test indices. Equal `keys` mark duplicates."""
        n_folds, totals = self.calibration_cv or _FOLDS, labels.totals
        folds, unit = (
            deal_folds(keys, labels.codes, n_folds),
            min(1, labels.weights.mean()),
        )
        if self.calibration_cv or totals.min() < min(_RARE * unit, totals.max() / 2):
            masks = [(folds != k, folds == k) for k in range(n_folds)]
        else:
            sizes = np.bincount(folds[folds > 0], labels.weights[folds > 0], _FOLDS)
            last = np.searchsorted(np.cumsum(sizes), _ENOUGH_HELD_OUT * unit)
            masks = [(folds <= 0, (folds > 0) & (folds <= last))]
        return [(np.flatnonzero(a), np.flatnonzero(b)) for a, b in masks if b.any()]

    def _resolve(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, int]:
        """Return the base model and the order of deltas."""
        automatic = isinstance(self.deltas, str) and self.deltas == "auto"
        order = (
            0 if automatic else check_integer(self.deltas, "deltas, unless 'auto',", 0)
        )
        if self.estimator is not None:
            return self.estimator, order
        if holds_text(X):
            if order:
                raise ValueError("deltas needs numbers, but X holds text.")
            return default_token_model(X, y, sample_weight), 0
        data = pack_sequences(self, X, reset=True)
        order = default_delta_order(data.n_features) if automatic else order
        labels = check_labels(y, sample_weight, len(data))
        return default_model(data, labels, data.n_features * (order + 1)), order

    def _with_deltas(self, X: Any) -> Any:
        return X if self.deltas_ is None else self.deltas_.transform(X)

    def _frames(self, X: Any) -> Any:
        return frames_of(X, get_tags(self).input_tags.two_d_array)

    def _boundaries(self) -> Joint | Pairwise:
        check_is_fitted(self)
        space = self.score_space_
        return Joint(space) if space.normalize else Pairwise(space)

    def _margins(self, X: Any) -> Array:
        weights = self._boundaries().weights(self.coef_)
        side = log_posteriors_of(X, self.log_posteriors, len(self.classes_))
        margins = self.intercept_ + self.score_space_._map(
            self._with_deltas(self._frames(X)), lambda rows: rows @ weights.T
        )
        return margins if side is None else margins + side @ self.beta_.T

    def _confidences(self, X: Any) -> Array:
        return self._boundaries().confidences(self._margins(X), self.margin_)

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
        margins = self._margins(X)
        if len(self.classes_) == 2:
            return margins[:, 0]
        return self._boundaries().decisions(margins)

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

    def predict_proba(self, X: Any) -> Array:
        """Compute calibrated class probabilities, whose largest is `predict`'s.

        Parameters
        ----------
        X : n_samples sequences or rows, as in `fit`

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        scores = self._confidences(X)
        return softmax(self.probability_scale_ * scores, axis=1)

    def _is_pairwise(self) -> bool:
        if self.multi_class != "pairwise":
            raise AttributeError(
                "Only multi_class='pairwise' has augmented models behind it."
            )
        return True

    def _ratio_weights(self) -> Array:
        """Return w1, each pair's weight on its log likelihood ratio a frame."""
        boundaries = self._boundaries()
        if not isinstance(boundaries, Pairwise):
            raise ValueError("multi_class has changed since fit; fit again.")
        weights = self.coef_[:, 0] * boundaries.ratio_scale
        if weights.min() <= 0:
            pair = self.classes_[list(boundaries.pairs[weights.argmin()])].tolist()
            raise ValueError(
                f"The boundary of classes {pair} gives their likelihood ratio no "
                "positive weight, so no pair of augmented models has it. Fit with "
                "margin='variable'."
            )
        return weights

    @available_if(_is_pairwise)
    def log_posterior_ratio(self, X: Any) -> Array:
        """Compute log P(j | X) - log P(i | X) under each pair's augmented models.

        It is the margin times the length, over w1. Unlike `predict_proba` it takes the
        models at their word, and so is far too confident.

        Parameters
        ----------
        X : n_samples sequences or rows, as in `fit`

        Returns
        -------
        ndarray of shape (n_samples, n_boundaries)
            For the pairs i < j. With two classes, of shape (n_samples,).
        """
        ratios = self._margins(X) / self._ratio_weights()
        if not get_tags(self).input_tags.two_d_array:
            data = self.score_space_._pack(self._with_deltas(self._frames(X)))
            ratios *= data.lengths[:, None]
        return ratios[:, 0] if len(self.classes_) == 2 else ratios

    @property
    def alpha_(self) -> Array:
        """Each pair's w / w1, as weights on the plain derivatives of i and of j.

        Where models differ in size, zeros pad the smaller ones.
        """
        self._is_pairwise()
        boundaries, space = self._boundaries(), self.score_space_
        if space.order != 1:
            raise AttributeError("alpha_ needs order=1.")
        try:
            weights = boundaries.weights(self.coef_ / self._ratio_weights()[:, None])
        except ValueError as error:  # Any other kind would escape from hasattr.
            raise AttributeError(str(error)) from None
        scores = space._scores()
        sizes = [len(parameters.names) for parameters in scores.parameters]
        bounds = np.cumsum([len(self.classes_), *sizes])
        alpha = np.zeros((len(self.coef_), 2, max(sizes)))
        for k, signs in enumerate(boundaries.contrasts().T):
            pairs, own = np.flatnonzero(signs), slice(*bounds[k : k + 2])
            part = before_metric(space, weights[pairs].toarray())[:, own]
            if scores.natural and sizes[k]:
                part = to_plain_units(scores.models[k], scores.kinds, part)
            sides = (signs[pairs] > 0).astype(int)
            alpha[pairs, sides, : sizes[k]] = signs[pairs, None] * part
        return alpha
