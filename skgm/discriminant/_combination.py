"""Rules that combine separately trained classifiers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, _safe_indexing, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from .._base import (
    NamedMembers,
    atomic,
    copy_input_attributes,
    fit_router,
    for_rows,
    routed,
)
from .._data import Array, Labels, as_samples, check_choice, check_labels, check_n_jobs
from .._training import fit_mixing_weights, run_jobs
from ._generative import BayesRuleMixin

# A member's probability of zero counts as this, so that no one member has a veto.
_LEAST_LOG = float(np.log(1e-15))


def _fit_weights(logs: Array, weights: Array) -> Array:
    return fit_mixing_weights(logs, weights, weights.min(initial=1.0))


class ClassifierCombination(BayesRuleMixin, MetaEstimatorMixin, NamedMembers):
    """Combine classifiers by the product rule, the sum rule or a noisy-class model.

    With members' posteriors p_i(c | x) and priors p_i(c), the rules are:

    - "product": p(c) prod_i p_i(c | x) / p_i(c), which counts the prior once;
    - "sum": sum_i w_i p_i(c | x);
    - "noisy-class": p(c) prod_i sum_k P_i(k | c) p_i(k | x) / p_i(k), in which each
      member sees a corrupted copy k of the true class c.

    The weights w and the confusions P maximise the likelihood of out-of-fold
    predictions.

    Parameters
    ----------
    estimators : list of (str, classifier)
        The members, reachable as `name__parameter`. All get the same X, a table or
        sequences; use pipelines to give them different features. They need
        `predict_proba`, except under "noisy-class", which can use plain predictions.
    rule : {"product", "sum", "noisy-class"}, default="product"
    cv : int, splitter or iterable of splits, default=5
        The folds. "product" needs none.
    n_jobs : int, default=None
        How many fits run at once.

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (n_classes,)
    estimators_ : list of classifiers
        The members, fitted on all the data.
    weights_ : ndarray of shape (n_estimators,)
        Only for "sum".
    confusions_ : ndarray of shape (n_estimators, n_classes, n_classes)
        Only for "noisy-class": P_i(k | c), with a row for each true class.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    See Also
    --------
    sklearn.ensemble.VotingClassifier : Averages or votes, with given weights.

    References
    ----------
    .. [1] J. Kittler, M. Hatef, R. P. W. Duin and J. Matas, "On combining classifiers",
       IEEE Transactions on Pattern Analysis and Machine Intelligence, 20(3), 1998.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skgm.discriminant import ClassifierCombination
    >>> members = [("bayes", GaussianNB()), ("guess", DummyClassifier())]
    >>> X, y = load_iris(return_X_y=True)
    >>> model = ClassifierCombination(members, rule="sum").fit(X, y)
    >>> int(model.weights_.argmax())
    0
    """

    def __init__(
        self,
        estimators: Sequence[tuple[str, Any]],
        *,
        rule: str = "product",
        cv: Any = 5,
        n_jobs: int | None = None,
    ) -> None:
        self.estimators = estimators
        self.rule = rule
        self.cv = cv
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = [get_tags(member).input_tags for member in self._members().values()]
        for name in (
            ("two_d_array", "three_d_array", "allow_nan", "sparse") if inputs else ()
        ):
            setattr(tags.input_tags, name, all(getattr(each, name) for each in inputs))
        return tags

    def get_metadata_routing(self) -> MetadataRouter:
        """Say that `fit` passes metadata to the members and to the splitter.

        Returns
        -------
        MetadataRouter
        """
        splitting = MethodMapping().add(caller="fit", callee="split")
        router = fit_router(self, self._members())
        return router.add(cv=self.cv, method_mapping=splitting)

    def _check_members(self) -> dict[str, Any]:
        members = self._named_members("classifier")
        for name, member in members.items():
            if self.rule != "noisy-class" and not hasattr(member, "predict_proba"):
                raise TypeError(
                    f"rule={self.rule!r} needs predict_proba, which {name!r} lacks."
                )
        return members

    @atomic
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the members, and learn how to combine them.

        Parameters
        ----------
        X : n_samples sequences or rows, as the members take them
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Refused unless every member takes it.
        **params
            `groups`, for the splitter. With metadata routing, whatever that and the
            members ask for.

        Returns
        -------
        self
        """
        check_choice(self.rule, "rule", ("product", "sum", "noisy-class"))
        check_n_jobs(self.n_jobs)
        members = self._check_members()
        X, n_samples = as_samples(X)
        labels = check_labels(y, sample_weight, n_samples)
        self.classes_ = labels.classes
        self.priors_ = labels.totals / labels.totals.sum()
        y, used = labels.classes[labels.codes], labels.codes >= 0

        cv = check_cv(self.cv, y, classifier=True)
        weights = None if sample_weight is None else labels.weights
        extras = routed(self, members | {"cv": cv}, params | {"sample_weight": weights})

        def fit_one(name: str, rows: Array) -> Any:
            rows = rows[used[rows]]
            extra = for_rows(extras[name], n_samples, rows)
            return clone(members[name]).fit(_safe_indexing(X, rows), y[rows], **extra)

        def held_out(name: str, train: Array, test: Array) -> tuple[Array, Array]:
            return self._opinions(fit_one(name, train), _safe_indexing(X, test))

        self.estimators_ = run_jobs(
            lambda name: fit_one(name, np.arange(n_samples)), members, self.n_jobs
        )
        copy_input_attributes(self.estimators_[0], self)
        for name in ("weights_", "confusions_"):
            self.__dict__.pop(name, None)
        if self.rule != "product":
            splits = list(cv.split(X, y, **extras["cv"]))
            if not all(used[train].any() for train, _ in splits):
                raise ValueError("A fold of cv has no training sample with any weight.")
            folds = run_jobs(
                lambda job: held_out(*job),
                [(m, np.asarray(fit), test) for m in members for fit, test in splits],
                self.n_jobs,
            )
            rows = np.concatenate([test for _, test in splits])
            posteriors, ratios = (
                np.concatenate(parts).reshape(len(members), len(rows), -1)[
                    :, used[rows]
                ]
                for parts in zip(*folds)
            )
            rows = rows[used[rows]]
            held = Labels(labels.classes, labels.codes[rows], labels.weights[rows])
            self._learn(posteriors, ratios, held)
        return self

    def _learn(self, posteriors: Array, ratios: Array, held: Labels) -> None:
        if self.rule == "sum":
            truths = posteriors[:, np.arange(len(held.codes)), held.codes]
            self.weights_ = _fit_weights(truths.T, held.weights)
            return
        classes = [held.codes == c for c in range(len(self.classes_))]
        self.confusions_ = np.array(
            [
                [_fit_weights(logs[c], held.weights[c]) for c in classes]
                for logs in ratios
            ]
        )

    def _opinions(self, member: Any, X: Any) -> tuple[Array, Array]:
        """Return a member's log posteriors, and those less its log priors."""
        with np.errstate(divide="ignore"):
            if hasattr(member, "predict_log_proba"):
                own = member.predict_log_proba(X)
            elif hasattr(member, "predict_proba"):
                own = np.log(member.predict_proba(X))
            else:
                own = np.log(1.0 * (member.predict(X)[:, None] == member.classes_))
        # A fold's member may not have met every class.
        known = np.searchsorted(self.classes_, member.classes_)
        logs = np.full((len(own), len(self.classes_)), -np.inf)
        logs[:, known] = own
        lowest = logs.min(
            axis=1, keepdims=True, where=logs > -np.inf, initial=_LEAST_LOG
        )
        logs, priors = np.maximum(logs, lowest), self.priors_.copy()
        final = member[-1] if hasattr(member, "steps") else member
        priors[known] = getattr(
            final, "priors_", getattr(final, "class_prior_", priors[known])
        )
        return logs, logs - np.log(np.where(priors > 0, priors, 1.0))

    def _log_likelihoods(self, X: Any) -> Array:
        posteriors, ratios = map(
            np.array, zip(*(self._opinions(m, X) for m in self.estimators_))
        )
        if hasattr(self, "weights_"):
            mixed = logsumexp(posteriors, axis=0, b=self.weights_[:, None, None])
            return mixed - np.log(self.priors_)
        if hasattr(self, "confusions_"):
            scaled = np.exp(ratios - ratios.max(axis=2, keepdims=True))
            ratios = np.log(scaled @ self.confusions_.mT)
        return ratios.sum(axis=0)
