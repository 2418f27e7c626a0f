"""Adapting a fitted model to new data."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._base import Engine
from .._chains import safe_log
from .._data import (
    Array,
    Sequences,
    check_choice,
    check_flag,
    check_integer,
    check_labels,
    check_real,
    check_weights,
)
from .._training import quiet, threads
from ..discriminant import GenerativeClassifier
from ..discriminant._generative import calibration_of
from ..discriminant._mmi import class_log_likelihoods
from ..mixture import GaussianMixture
from ..recognition import Recognizer
from ..recognition._alignment import frame_states
from ..sequence import GMMHMM, GaussianHMM
from ._adapt_gaussians import GaussianSet, Moments
from ._adapt_methods import (
    LEAST_PRIOR,
    TRANSFORMS,
    Schedule,
    constrained,
    feature_maps,
    in_own_units,
    map_estimate,
    mllr,
    regression_tree,
    transform_shapes,
)

E = TypeVar("E")

_PRIOR, _MAX_ITER, _TOL = 20.0, 10, 0.01
# A class less probable than this is not worth a pass over the sample.
_LEAST_POSTERIOR = 0.01


@threads()
def adapt(
    model: E,
    X: Any,
    y: ArrayLike | None = None,
    *,
    method: str = "mllr",
    transform_type: str = "full",
    variances: bool = True,
    n_blocks: int = 3,
    n_transforms: int | None = None,
    prior: float = _PRIOR,
    max_iter: int = _MAX_ITER,
    tol: float = _TOL,
    sample_weight: ArrayLike | None = None,
) -> E:
    """Return a copy of a fitted model, adapted to one speaker, writer or sensor.

    Parameters
    ----------
    model : GaussianMixture, GaussianHMM, GMMHMM, GenerativeClassifier or Recognizer
        Fitted, with any covariance structure. It is left as it is. Of a Pipeline that
        ends in one of these, the last step is adapted.
    X : n_samples sequences or rows, as `model` takes them
        NaN marks a missing entry.
    y : array-like of shape (n_samples,), default=None
        The classes, for a classifier. Without them, each pass weighs the classes by
        their posteriors under the model as adapted so far. For a recogniser, the
        transcripts. Without them, each pass takes the words that it decodes.
    method : {"mllr", "cmllr", "map"}, default="mllr"
        An affine map of the means; one of the frames (constrained MLLR); or a move of
        each Gaussian towards its own frames, which needs far more data.
    transform_type : {"full", "block", "diagonal", "bias"}, default="full"
        The richest map allowed. Not for "map".
    variances : bool, default=True
        Whether "mllr" also scales each feature's deviations, and "map" also updates the
        covariances. "cmllr" always moves them, and refuses False.
    n_blocks : int, default=3
        For "block": how many equal runs the features form, such as cepstra, deltas and
        accelerations.
    n_transforms : int, default=None
        The most leaves of a regression-class tree, in which nearby Gaussians share a
        map. None means 4 for "mllr", and 1 for "cmllr", where each map slows scoring.
    prior : float, default=20.0
        Imagined frames that resist change, for each parameter in a row of a map or, for
        "map", for each Gaussian. They make a map fall back on a simpler one, and a leaf
        on its parent, as the data shrink. 0 gives maximum likelihood.
    max_iter : int, default=10
        The most passes.
    tol : float, default=0.01
        Stop once a pass gains less log likelihood a frame. 0 runs all the passes.
    sample_weight : array-like of shape (n_samples,), default=None

    Returns
    -------
    estimator
        Of the class of `model`. Where the new covariances do not fit the old structure,
        `covariance_type` changes: "cmllr" turns "diag" into "semi-tied".

    Notes
    -----
    A bias is fitted first, then a diagonal map, then the full one, and then the tree's
    nodes. Each step also sees imagined frames from the model so far, spread over all
    its Gaussians. There are `prior` of them for each parameter in a row of the map.
    With 39 features that is 20 for the bias and 800 for a full map, so one utterance
    moves little but the bias. A node with fewer real frames than imagined ones keeps
    its parent's map. Much data from a few classes says little of the others. So `prior`
    grows by the number of frames times the cube of the share of classes that are
    absent.

    The result is an ordinary estimator. Constrained MLLR (`"cmllr"`) is folded into the
    Gaussians, so scores include the Jacobian. That may change `covariance_type`.
    `"diag"` becomes `"semi-tied"`. `"factor"` and `"directed"` become `"full"`, as they
    also do when MLLR scales variances.

    With `y`, or with a lone density, the likelihood of the data never ends lower than
    it began. Solving for a full map takes O(n_features^4), whatever the amount of data.
    Transitions, mixture weights and class priors stay as they are, and `frozen`
    concerns only `fit`. X must not be a Dask bag.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.adaptation import adapt
    >>> from skgm.mixture import GaussianMixture
    >>> model = GaussianMixture.from_params(
    ...     weights=[0.5, 0.5], means=[[0], [10]], covariances=[[1], [1]],
    ...     covariance_type="diag",
    ... )
    >>> X = 2 + model.sample(5000, random_state=0)[0]
    >>> adapt(model, X).means_.round().tolist()
    [[2.0], [12.0]]
    """
    check_choice(method, "method", ("mllr", "cmllr", "map"))
    check_flag(variances, "variances")
    if method == "cmllr" and not variances:
        raise ValueError("method='cmllr' moves the covariances: drop variances=False.")
    whole = model
    while isinstance(model, Pipeline):
        X = model[:-1].transform(X) if len(model) > 1 else X
        model = model[-1]
    if n_transforms is None:
        n_transforms = 4 if method == "mllr" else 1
    gaussians = gaussians_of(model)
    schedule = _schedule(gaussians, transform_type, n_blocks, n_transforms, prior)
    if method == "map" and (transform_type != "full" or n_transforms != 1):
        raise ValueError("method='map' takes neither transform_type nor n_transforms.")

    def estimate(moments: Moments, now: Schedule) -> list[Any]:
        if method == "mllr":
            return mllr(gaussians, moments, now, variances)
        if method == "map":
            return map_estimate(gaussians, moments, schedule.prior, variances)
        return constrained(
            gaussians, *feature_maps(gaussians, moments, now, gaussians.standard_means)
        )

    def update(moments: Moments, now: Schedule) -> tuple[list[Any], None]:
        # One map of the frames treats all the Gaussians alike as it is.
        if method == "cmllr" and n_transforms == 1:
            return estimate(moments, now), None
        moments, shift = gaussians.without_constants(moments)
        estimators = estimate(moments, now)
        for estimator in estimators:
            estimator.means_ = estimator.means_ + shift
        return estimators, None

    products = variances and not gaussians.is_diagonal
    if method == "cmllr":
        products = _needs_products(gaussians, transform_type)
    passes = _Passes(model, gaussians, X, y, sample_weight)
    estimators, _ = passes.run(update, schedule, products, max_iter, tol)
    return deepcopy(_holding(whole, estimators))


def _holding(model: Any, estimators: list[Any]) -> Any:
    """Return a shallow copy of `model` with other densities."""
    model = copy(model)
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        model.steps = [*model.steps[:-1], (name, _holding(last, estimators))]
    elif isinstance(model, GenerativeClassifier):
        model.estimators_ = estimators
    else:
        (model,) = estimators
    return model


class FeatureTransform(NamedTuple):
    """``frames @ matrix.T + bias``, which adds `log_jacobian` to each frame's score."""

    matrix: Array
    bias: Array
    log_jacobian: float


@threads()
def feature_transform(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    transform_type: str = "full",
    n_blocks: int = 3,
    prior: float = _PRIOR,
    max_iter: int = _MAX_ITER,
    tol: float = _TOL,
    sample_weight: ArrayLike | None = None,
) -> FeatureTransform:
    """Estimate one speaker's constrained MLLR, as a map of the frames.

    The arguments are those of `adapt`. Scoring the mapped frames with `model`, and
    adding the log Jacobian for each, equals scoring X with
    ``adapt(model, X, y, method="cmllr")``. The matrix has shape (n_features,
    n_features). The result is a private class: store its arrays, not itself.
    """
    gaussians = gaussians_of(model)
    schedule = _schedule(gaussians, transform_type, n_blocks, 1, prior)

    def update(moments: Moments, now: Schedule) -> tuple[list[Any], Array]:
        maps, assignments = feature_maps(
            gaussians, moments, now, gaussians.standard_means
        )
        return constrained(gaussians, maps, assignments), maps

    passes = _Passes(model, gaussians, X, y, sample_weight)
    _, maps = passes.run(
        update, schedule, _needs_products(gaussians, transform_type), max_iter, tol
    )
    return _as_transform(
        gaussians, np.eye(len(gaussians.scale) + 1)[None] if maps is None else maps
    )


def aligned_transform(
    gaussians: GaussianSet,
    data: Sequences,
    transform_type: str,
    n_blocks: int,
    prior: float,
) -> FeatureTransform:
    """Estimate the same map in one pass, from frames whose tied states are known."""
    products = _needs_products(gaussians, transform_type)
    moments, _ = gaussians.gather(
        gaussians.models, data, data.weights[:, None], products
    )
    schedule = _schedule(gaussians, transform_type, n_blocks, 1, prior)
    return _as_transform(
        gaussians,
        feature_maps(gaussians, moments, schedule, gaussians.standard_means)[0],
    )


def _as_transform(gaussians: GaussianSet, maps: Array) -> FeatureTransform:
    (matrix,), (bias,) = in_own_units(gaussians, maps)
    return FeatureTransform(matrix, bias, float(np.linalg.slogdet(maps[0])[1]))


def gaussians_of(model: Any) -> GaussianSet:
    is_classifier = isinstance(model, GenerativeClassifier)
    density = model.estimator if is_classifier else model
    known = isinstance(density, GaussianMixture | GaussianHMM | GMMHMM)
    if not known and not isinstance(model, Recognizer):
        raise TypeError(
            "Only skgm's GaussianMixture, GaussianHMM and GMMHMM can be adapted, alone "
            "or in a GenerativeClassifier, and its Recognizer; not "
            f"{type(density).__module__}.{type(density).__name__}."
        )
    check_is_fitted(model)
    return GaussianSet(model.estimators_ if is_classifier else [model])


def _schedule(
    gaussians: GaussianSet,
    transform_type: str,
    n_blocks: int,
    n_transforms: int,
    prior: float,
) -> Schedule:
    check_choice(transform_type, "transform_type", TRANSFORMS)
    check_integer(n_blocks, "n_blocks")
    check_integer(n_transforms, "n_transforms")
    return Schedule(
        transform_shapes(transform_type, len(gaussians.scale), n_blocks),
        regression_tree(gaussians.standard_means, n_transforms),
        max(check_real(prior, "prior"), LEAST_PRIOR),
    )


def _needs_products(gaussians: GaussianSet, transform_type: str) -> bool:
    return transform_type in ("block", "full") or not gaussians.is_diagonal


class _Passes:
    """EM on one speaker's data, in which the classes may be hidden too."""

    def __init__(
        self, model: Any, gaussians: GaussianSet, X: Any, y: Any, weights: Any
    ) -> None:
        self.model, self.gaussians = model, gaussians
        data = Engine(gaussians.estimators[0]).pack(X)
        self.data = replace(data, weights=check_weights(weights, len(data)))
        self.known: Array | None = None
        self.X, self.y = X, y
        if not isinstance(model, GenerativeClassifier):
            if y is not None and not isinstance(model, Recognizer):
                raise ValueError(
                    f"y was given, but a {type(model).__name__} has no classes."
                )
            self.known = self.data.weights[:, None]
        elif y is not None:
            labels = check_labels(y, weights, len(data))
            classes = model.classes_.tolist()
            if unseen := [c for c in labels.classes.tolist() if c not in classes]:
                raise ValueError(f"y has classes that the model lacks: {unseen[:10]}.")
            codes = np.array([classes.index(c) for c in labels.classes.tolist()])
            self.known = np.eye(len(classes))[codes[labels.codes]]
            self.known *= labels.weights[:, None]

    def _hypotheses(self, models: list[Any]) -> Array:
        scores = class_log_likelihoods(models, self.data)
        joint = calibration_of(self.model).logits(scores) + safe_log(self.model.priors_)
        # A sample that no class can produce teaches nothing.
        totals = np.nan_to_num(logsumexp(joint, axis=1, keepdims=True), neginf=0.0)
        posteriors = np.exp(joint - totals)
        faint = posteriors < _LEAST_POSTERIOR * posteriors.max(axis=1, keepdims=True)
        return np.where(faint, 0.0, posteriors) * self.data.weights[:, None]

    def _aligned(self, recognizer: Recognizer, is_first: bool) -> Sequences:
        """Give the frames their states, by the transcripts or else the best words."""
        with quiet(*[] if is_first else [UserWarning]):
            words = recognizer.predict(self.X) if self.y is None else self.y
            alignments = recognizer.align(self.X, words)
        return replace(self.data, states=frame_states(alignments, self.data.lengths))

    def run(
        self,
        update: Callable[[Moments, Schedule], tuple[list[Any], Any]],
        schedule: Schedule,
        products: bool,
        max_iter: int,
        tol: float,
    ) -> tuple[list[Any], Any]:
        """Return the last of the updates, each of which starts from the original."""
        check_integer(max_iter, "max_iter")
        least_gain = check_real(tol, "tol") * self.data.total_weight
        result = best = (list(self.gaussians.estimators), None)
        models, history = self.gaussians.models, list[float]()
        for index in range(max_iter + 1):
            if self.known is None and index == max_iter:
                return result
            posteriors = self._hypotheses(models) if self.known is None else self.known
            data = self.data
            if isinstance(self.model, Recognizer):
                data = self._aligned(result[0][0], not index)
            moments, total = self.gaussians.gather(models, data, posteriors, products)
            # Mean per frame, since the hypotheses' total weight varies a little.
            total *= self.data.total_weight / (moments.counts.sum() or 1.0)
            history.append(total)
            # The prior follows the data, so only the first pass is sure to gain.
            if self.known is None or total >= history[0]:
                best = result
            if index == max_iter or (
                tol and index and total - history[-2] < least_gain
            ):
                break
            seen = np.array([own.sum() for own in self.gaussians.split(moments.counts)])
            expected = getattr(self.model, "priors_", np.ones(1))
            result = update(moments, schedule.for_coverage(seen, expected))
            models = [Engine(estimator).model() for estimator in result[0]]
        return best
