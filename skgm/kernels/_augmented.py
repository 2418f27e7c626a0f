"""Generative models, their score space and a linear SVM, as one classifier."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._base import atomic, copy_input_attributes
from .._data import (
    Array,
    Labels,
    Sequences,
    is_bag,
    refuse_bag,
)
from .._training import fingerprints, threads
from ..discriminant._calibration import Calibration, calibrate, class_weights
from ..preprocessing import DeltaFeatures
from ..sequence import GMMHMM
from ._boundaries import Joint, Pairwise, Problem, Trained, before_metric, boundaries_of
from ._derivative_maps import to_plain_units
from ._least_squares import UNTESTED_SCALE, fit_least_squares
from ._log_posteriors import log_posteriors_of
from ._max_margin import maximise_margin
from ._ridge import Training
from ._settings import check_parameters, choose_space, samples_of, space_input
from ._stages import Stages
from ._trials import HeldOut, held_out_confidences
from ._window_space import own_windows


class AugmentedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Classify sequences by linear boundaries in the score spaces of generative models.

    With no arguments it needs no tuning. It fits an HMM to each class and a
    `WindowScoreSpace` to all, and then a least-squares SVM on their scores. With an
    `estimator`, or with "pairwise", it is the augmented statistical model of Gales and
    Layton: the class models alone, under an ordinary SVM.

    Parameters
    ----------
    estimator : skgm density estimator, default=None
        The model of each class. None sizes a left-right `GMMHMM` from the lengths and
        the amount of the training data. That model, if passed back, counts as None.
    n_states, n_mix : "auto" or int, default="auto"
        The states of the default `estimator`, and its Gaussians a state.
    windows : "auto", bool or WindowScoreSpace, default="auto"
        True is `WindowScoreSpace(extremes=False)`. "auto" is True for sequences of
        numbers, unless there is an `estimator`, "pairwise" or "max-margin". A grid can
        reach settings such as `windows__n_taps`.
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
        For the class models, as in `GenerativeScoreSpace`, with the same defaults.
    criterion : {"ml", "mmi", "max-margin"} or MMI, default="ml"
        How the class models are trained. "max-margin" starts from "ml", and then
        moves the parameters in `wrt` to lower the SVM's objective. A step on the means
        of Gaussians costs about three passes over the data. Any other parameter costs
        a pass over the support vectors, and a model may have up to 2,000 of them.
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
        uses the windows' leave-one-out margins. Without windows it refits once, on a
        quarter of the samples, or four times if a class is rare.
    deltas : "auto" or int, default="auto"
        The order of the `DeltaFeatures` that the class models see. "auto" is 0 with an
        `estimator`, and otherwise 2 for up to 8 features, 1 up to 20, and 0 for more.
    n_jobs : int, default=None
        How many classes' models are fitted at once.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    deltas_ : DeltaFeatures or None
    score_space_ : GenerativeScoreSpace
        It transforms X as `fit` took it. Its `estimators_` are the class models, and
        its `windows_` the `WindowScoreSpace`.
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

    Notes
    -----
    The default HMM has `end="last"`, `variance_floor=0.01`, and 1.3 sqrt(median length)
    states: at most 10, and at most the 5th percentile of the lengths. Beside windows
    it has one Gaussian a state, and sees runs of frames averaged down to about three a
    state. Alone, it has one for each 20 + 2 n_features frames of a state, up to 4.

    Without windows, up to 5,000 samples are solved by `SVC` on a Gram matrix, and more
    by `LinearSVC`. `alpha_` needs `order=1`, and a positive weight on each likelihood
    ratio. An infinite value in `log_posteriors` counts as log odds of 36.

    See Also
    --------
    AugmentedRegressor : The same for numbers.
    skgm.inspection.frame_contributions : Which frames made a decision.

    References
    ----------
    .. [1] M. Gales and M. Layton, "Augmented statistical models for speech
       recognition", Trajectory Models for Speech Processing Workshop, 2005.

    Examples
    --------
    >>> from skgm.datasets import load_japanese_vowels
    >>> from skgm.kernels import AugmentedClassifier
    >>> X, y = load_japanese_vowels("train", return_X_y=True)
    >>> model = AugmentedClassifier().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    intercept_: Array

    # For models that were stored without them.
    class_weight: Any = None
    n_states: Any = "auto"
    n_mix: Any = "auto"
    windows: Any = False

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_states: int | str = "auto",
        n_mix: int | str = "auto",
        windows: Any = "auto",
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
        self.n_states = n_states
        self.n_mix = n_mix
        self.windows = windows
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

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Version 0.1.0 appended the deltas here, and not in the space.
        deltas, space = state.get("deltas_"), state.get("score_space_")
        if deltas is not None and space is not None and not space.deltas:
            space.deltas = deltas.order
            copy_input_attributes(deltas, space)
        super().__setstate__(state)

    def set_params(self, **params: Any) -> Self:
        """Set parameters, including those of the default `estimator` and `windows`.

        Parameters
        ----------
        **params : dict
            With no `estimator`, `estimator__n_states` and `estimator__n_mix` set
            `n_states` and `n_mix`.

        Returns
        -------
        self
        """
        if params.get("estimator", self.estimator) is None:
            for name in [name for name in params if name.startswith("estimator__")]:
                if name not in ("estimator__n_states", "estimator__n_mix"):
                    raise ValueError(
                        f"{name} needs an estimator. The default one has only n_states "
                        "and n_mix. To keep the windows and deltas beside your own, "
                        "pass windows=True and an order for deltas."
                    )
                params[name.removeprefix("estimator__")] = params.pop(name)
        return super().set_params(**own_windows(self, params, extremes=False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        known = hasattr(self.estimator, "__sklearn_tags__")
        tags.input_tags = deepcopy(
            get_tags(self.estimator if known else GMMHMM()).input_tags
        )
        return tags

    @atomic
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the generative models, and then the boundaries.

        Parameters
        ----------
        X : n_samples sequences or rows, as `estimator` takes them
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        if is_bag(X):
            refuse_bag(type(self).__name__)
        check_parameters(self)
        labels, keys, held_out = self._fit_boundaries(X, y, sample_weight)
        weights = class_weights(self.class_weight, labels)
        if held_out is None or self.calibration_cv:
            held_out = held_out_confidences(
                self._trial, X, keys, labels, self.calibration_cv
            )
        if held_out is None and self.score_space_.windows_ is not None:
            fitted = Calibration(UNTESTED_SCALE, np.zeros(len(weights)))
        elif held_out is None:
            fitted = calibrate(self._confidences(X), labels, memorised=True)
        else:
            fitted = calibrate(held_out[0], labels, held_out[1])
        self.probability_scale_ = fitted.scale
        shifts = (fitted.intercept + np.log(weights)) / fitted.scale
        self.intercept_ = self.intercept_ + self.margin_ * (
            self._boundaries().contrasts() @ shifts
        )
        return self

    @threads()
    def _fit_boundaries(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Labels, Array, HeldOut | None]:
        """Return the labels, a key that copies share, and any leave-one-out scores."""
        frames = samples_of(self, X)
        space = choose_space(self, frames, y, sample_weight)
        data, labels = Stages(space).fit_models(frames, y, sample_weight)
        if len(labels.classes) < 2:
            raise ValueError("y must hold at least 2 classes, but holds 1 class.")
        self.score_space_, self.classes_ = space, labels.classes
        self.deltas_ = DeltaFeatures(space.deltas) if space.deltas else None
        for reader in filter(None, (self, self.deltas_)):
            copy_input_attributes(space, reader)

        side = log_posteriors_of(X, self.log_posteriors, len(labels.classes))
        learned = side if self.beta == "learn" else None
        problem = Problem(labels, float(self.C), learned, self.margin == "variable")
        keys, held_out = fingerprints(data), None
        if space.windows_ is None:
            trained, history = self._train_svms(frames, data, problem)
        else:
            del data
            plain = Stages(space).read(frames)
            training = Training(plain, labels.weights, labels.codes, side)
            trained, (margins, scored) = fit_least_squares(space, training, problem)
            history = [trained.solution.objective]
        boundaries = self._boundaries()
        self.coef_: Array = trained.solution.coef
        self.intercept_ = trained.solution.intercept
        self.margin_: Array = trained.reach
        self.history_, self.beta_ = np.array(history), trained.beta
        if self.beta != "learn":
            self.beta_ = float(self.beta) * boundaries.contrasts()
        if space.windows_ is not None:
            if side is not None and learned is None:
                margins += side[scored] @ self.beta_.T
            held_out = (boundaries.decisions(margins), scored) if len(scored) else None
            # One of its copies stands for each sample, so it must weigh for all.
            codes, weights = np.full(len(keys), -1), np.zeros(len(keys))
            codes[training.indices] = training.targets
            weights[training.indices] = training.weights
            labels = Labels(labels.classes, codes, weights)
        return labels, keys, held_out

    def _trial(self, X: Any, y: Array, sample_weight: Array) -> Callable[[Any], Array]:
        """Fit a clone with no calibration, and return what gives its confidences."""
        trial: Self = clone(self)
        trial._fit_boundaries(X, y, sample_weight)
        return trial._confidences

    def _train_svms(
        self, X: Any, data: Sequences, problem: Problem
    ) -> tuple[Trained, list[float]]:
        """Fit the rest of the space, and SVMs in it. Also return their history."""
        space, (classes, codes, weights) = self.score_space_, problem.labels
        rows, used = Stages(space).fit_metric(data, problem.labels), codes >= 0
        rows = rows if used.all() else rows[used]
        problem = problem._replace(
            labels=Labels(classes, codes[used], weights[used]),
            side=None if problem.side is None else problem.side[used],
        )
        if self.criterion == "max-margin":
            return maximise_margin(
                space, self._boundaries(), X, rows, problem, used, self.margin_steps
            )
        trained = self._boundaries().train(rows, problem)
        return trained, [trained.solution.objective]

    def _boundaries(self) -> Joint | Pairwise:
        check_is_fitted(self)
        return boundaries_of(self.score_space_)

    def _margins(self, X: Any) -> Array:
        weights = self._boundaries().weights(self.coef_)
        side = log_posteriors_of(X, self.log_posteriors, len(self.classes_))
        stages = Stages(self.score_space_)
        margins = self.intercept_ + stages.project(space_input(self, X), weights)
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
            data = Stages(self.score_space_).pack(space_input(self, X))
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
        scores = Stages(space).scores()
        sizes = [len(parameters.names) for parameters in scores.parameters]
        bounds = np.cumsum([len(self.classes_), *sizes])
        alpha = np.zeros((len(self.coef_), 2, max(sizes)))
        for k, signs in enumerate(boundaries.contrasts().T):
            pairs, own = np.flatnonzero(signs), slice(*bounds[k : k + 2])
            part = before_metric(space, weights[pairs].toarray())[:, own]
            if scores.natural and sizes[k]:
                part = to_plain_units(space.estimators_[k], scores.kinds, part)
            sides = (signs[pairs] > 0).astype(int)
            alpha[pairs, sides, : sizes[k]] = signs[pairs, None] * part
        return alpha
