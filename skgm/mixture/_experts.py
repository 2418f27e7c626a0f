"""The mixture of experts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import (
    ClassifierTags,
    RegressorTags,
    Tags,
    assert_all_finite,
    check_array,
    check_consistent_length,
    column_or_1d,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base import atomic, warn_not_converged
from .._data import (
    Array,
    Sequences,
    check_choice,
    check_integer,
    check_real,
    check_verbose,
    check_weights,
    checked_table,
    make_rng,
    numeric_table,
)
from .._models import kmeans
from .._training import (
    Constraints,
    Summary,
    Tolerance,
    check_tol,
    floor_fraction,
    parallel_map,
    run_em,
    summarize,
    threads,
)
from .._training._softmax import log_total, with_ones
from ._expert_gaps import Inputs, fit_inputs, refine
from ._expert_model import Experts, ExpertTraining


def _classifies(estimator: MixtureOfExperts) -> bool:
    return estimator.task == "classification"


class MixtureOfExperts(BaseEstimator):
    """Linear experts, among which softmax gates divide the input space.

    p(y | x) is the sum over experts of P(expert | x) p(y | x, expert). NaN in X
    marks a missing input, which is averaged over under a Gaussian of the inputs.

    Parameters
    ----------
    n_experts : int or tuple of int, default=2
        The number of experts under one gate, or the branches at each level of a tree
        of gates: (2, 2, 2) is a binary tree with 8 experts as its leaves.
    task : {"regression", "classification"}, default="regression"
        Experts are linear regressions with Gaussian noise, or logistic regressions.
        scikit-learn treats the estimator as a regressor or a classifier to match.
    alpha : float, default=0.1
        The weight of a penalty of half the squared slopes, in standard units.
    variance_floor : float, default=1e-6
        The least noise variance in regression, as a share of the target's variance.
    max_iter : int, default=1000
        The most EM iterations.
    tol : "auto" or float, default="auto"
        "auto" ends at the optimum. With a number, training stops when its objective
        gains less than that for each row.
    n_init : int, default=4
        Number of starts. The best result is kept.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts and `sample`.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    gate_coef_ : list of ndarray of shape (n_nodes, n_branches, n_features)
        One for each level, from the root. Branch b of node i leads to node, or
        expert, i * n_branches + b of the next level.
    gate_intercept_ : list of ndarray of shape (n_nodes, n_branches)
    coef_ : ndarray of shape (n_leaves, n_outputs or n_classes, n_features)
        The middle axis is absent in regression on a 1-D `y`, here and below.
    intercept_ : ndarray of shape (n_leaves, n_outputs or n_classes)
    noise_variance_ : ndarray of shape (n_leaves, n_outputs)
        Only in regression.
    classes_ : ndarray of shape (n_classes,)
        Only in classification.
    input_mean_ : ndarray of shape (n_features,)
    input_covariance_ : ndarray of shape (n_features, n_features)
        The Gaussian from which missing inputs are drawn, given the others.
    history_ : ndarray of shape (n_iter_,)
        The total of log p(y | x), less the penalty, as each iteration began.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    See Also
    --------
    skgm.sequence.InputOutputHMM : Experts that persist in time.

    Notes
    -----
    `score` is R^2 or accuracy; to search by likelihood, write a scorer on
    `log_likelihood`. Inputs and numeric targets are standardised inside, so units don't
    matter. Intercepts bear a thousandth of the penalty, which keeps them finite.

    Regressions are solved exactly. Each softmax takes one Newton step an iteration,
    halved until the objective does not fall. One with more than 700 weights ignores the
    curvature between its outputs, so that the cost stays linear in their number.

    With NaN in X, the model also fits one Gaussian to the inputs, and averages p(y | x)
    over 128 evenly spread draws of a row's gaps, given the rest of the row. So a gap
    widens the prediction, where an imputer would hide it. Such a row costs 128 times as
    much to predict. The Gaussian ignores y, and suits inputs that are roughly linear in
    one another.

    Training starts with the gaps at their expectations. Each further iteration weighs
    the draws by how well they explain y, and learns from eight of them. y itself cannot
    be missing.

    References
    ----------
    .. [1] M. I. Jordan and R. A. Jacobs, "Hierarchical mixtures of experts and the EM
       algorithm", Neural Computation, 6, 1994.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.mixture import MixtureOfExperts
    >>> X = np.linspace(-1, 1, 100)[:, None]
    >>> model = MixtureOfExperts(2, random_state=0).fit(X, abs(X[:, 0]))
    >>> model.predict([[-0.5], [0.8]]).round(2).tolist()
    [0.5, 0.8]
    """

    # For models that were stored without them.
    input_mean_: Any = None
    input_covariance_: Any = None

    def __init__(
        self,
        n_experts: int | Sequence[int] = 2,
        *,
        task: str = "regression",
        alpha: float = 0.1,
        variance_floor: float = 1e-6,
        max_iter: int = 1000,
        tol: Tolerance = "auto",
        n_init: int = 4,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_experts = n_experts
        self.task = task
        self.alpha = alpha
        self.variance_floor = variance_floor
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.allow_nan = True
        if _classifies(self):
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.multi_output = True
        return tags

    @atomic
    @threads()
    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train the gates and experts by expectation-maximisation.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), or (n_samples, n_outputs) in regression
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts a row twice.

        Returns
        -------
        self
        """
        check_choice(self.task, "task", ("regression", "classification"))
        branches, alpha = self._branches(), check_real(self.alpha, "alpha")
        fraction = floor_fraction(self.variance_floor)
        max_iter = check_integer(self.max_iter, "max_iter")
        tol, n_init = check_tol(self.tol), check_integer(self.n_init, "n_init")
        check_verbose(self.verbose)
        rng = make_rng(self.random_state)
        data, flat = self._training_rows(X, y, sample_weight)
        summary, size = summarize(data), self.n_features_in_
        rows = (data.frames - summary.mean) / summary.std * summary.varies
        if _classifies(self):
            rows[:, size:] = data.frames[:, size:]
        rows[:, :size][:, ~summary.varies[:size]] = 0.0
        inputs, holed = fit_inputs(rows[:, :size], data.weights), np.isnan(rows).any()
        given = replace(
            data, values=np.insert(rows, size, 1.0, axis=1), has_missing=False
        )
        data, starts = given, summary
        if holed:
            rows[:, :size] = inputs.expected(rows[:, :size])
            data = replace(given, values=np.insert(rows, size, 1.0, axis=1))
            starts = summarize(replace(given, values=rows))
        constraints = Constraints(
            floor=fraction * (summary.scale / summary.std)[size:] ** 2
        )
        models = (
            ExpertTraining(self._start(branches, starts, i, rng), data, alpha)
            for i in range(n_init if np.prod(branches) > 1 else 1)
        )
        fits = [
            run_em(
                model,
                data,
                constraints,
                max_iter=max_iter,
                tol=tol,
                build=model.with_arrays,
                progress=type(self).__name__ if self.verbose else None,
            )
            for model in models
        ]
        # Starts that end alike must not be ranked by rounding.
        fit = max(fits, key=lambda f: round(f.model.objective() / data.total_weight, 9))
        if holed:
            # Monte Carlo noise hides smaller gains.
            tol = 1e-4 if tol == "auto" else tol
            fit = refine(fit.model, given, inputs, constraints, max_iter, tol)
        self._store(fit.model.experts, summary, flat)
        std = summary.std[:size]
        self.input_mean_ = summary.mean[:size] + std * inputs.mean
        self.input_covariance_ = inputs.covariance * std * std[:, None]
        jacobian = 0 if _classifies(self) else np.log(summary.std[size:]).sum()
        self.history_ = np.array(fit.history) - jacobian * data.total_weight
        self.n_iter_, self.converged_ = len(fit.history), bool(fit.converged)
        if not fit.converged:
            warn_not_converged(self, "row")
        return self

    def _branches(self) -> list[int]:
        listed = isinstance(self.n_experts, tuple | list) and len(self.n_experts) > 0
        sizes: Any = self.n_experts if listed else [self.n_experts]
        return [check_integer(size, "n_experts") for size in sizes]

    def _training_rows(self, X: Any, y: Any, weights: Any) -> tuple[Sequences, bool]:
        """Return the rows of [x, targets] that have weight, and whether y is 1-D."""
        for name in ("classes_", "noise_variance_"):
            self.__dict__.pop(name, None)
        numeric = not _classifies(self)
        if numeric and any(isinstance(label, str) for label in np.asarray(y).flat[:1]):
            raise ValueError('y holds strings. For classes, set task="classification".')
        X, y = validate_data(
            self,
            numeric_table(X),
            y,
            dtype=np.float64,
            ensure_all_finite="allow-nan",
            multi_output=numeric,
            y_numeric=numeric,
        )
        weights = check_weights(weights, len(X))
        used = weights > 0
        if not numeric:
            check_classification_targets(y)
            self.classes_ = np.unique(y[used])
        rows = np.column_stack([X[used], self._targets(y[used])])
        if (abs(rows) > 1e100).any():
            raise ValueError("X and y must lie within +-1e100.")
        data = Sequences.from_rows(rows, bool(np.isnan(rows).any()))
        return replace(data, weights=weights[used]), y.ndim == 1

    def _targets(self, y: Any) -> Array:
        if not _classifies(self):
            y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
            return y.reshape(len(y), -1)
        y = column_or_1d(y)
        if (unseen := ~np.isin(y, self.classes_)).any():
            raise ValueError(f"y holds the class {y[unseen][0]}, unseen in training.")
        return np.searchsorted(self.classes_, y)[:, None]

    def _start(
        self, branches: list[int], summary: Summary, turn: int, rng: np.random.Generator
    ) -> Experts:
        """Split the rows level by level, and point each gate at its groups' centres."""
        size, weights = self.n_features_in_, summary.sample_weights
        points = summary.standardized[:, : size if _classifies(self) else None]
        nodes, gates, n_nodes = np.zeros(len(points), int), [], 1
        for n_branches in branches:
            centres = np.zeros((n_nodes, n_branches, points.shape[1]))
            children = nodes * n_branches
            for node in np.unique(nodes):
                own, mass = points[nodes == node], weights[nodes == node]
                if turn % 2 and len(own) >= n_branches:
                    centres[node] = rng.choice(own, n_branches, replace=False)
                else:
                    centres[node] = kmeans(own, mass, n_branches, 1, rng)[0]
                nearness = own @ centres[node].T - (centres[node] ** 2).sum(axis=1) / 2
                children[nodes == node] += nearness.round(9).argmax(axis=1)
            slopes = centres[..., :size]
            gate = np.dstack([slopes, -(slopes**2).sum(axis=2) / 2])
            gates.append((gate - gate.mean(axis=1, keepdims=True)) / np.sqrt(size))
            nodes, n_nodes = children, n_nodes * n_branches
        if _classifies(self):
            return Experts(
                gates, np.zeros((n_nodes, len(self.classes_), size + 1)), None
            )
        levels = centres[..., size:].reshape(n_nodes, -1)
        flat = np.dstack([np.zeros((*levels.shape, size)), levels])
        return Experts(gates, flat, np.full(levels.shape, 0.5))

    def _store(self, experts: Experts, summary: Summary, flat: bool) -> None:
        """Set the fitted attributes, in the units of the data."""
        size = self.n_features_in_

        def unscaled(weights: Array) -> tuple[Array, Array]:
            slopes = weights[..., :-1] / summary.std[:size]
            return slopes, weights[..., -1] - slopes @ summary.mean[:size]

        self.gate_coef_, self.gate_intercept_ = map(
            list, zip(*map(unscaled, experts.gates))
        )
        self.coef_, self.intercept_ = unscaled(experts.weights)
        if experts.noise is not None:
            std, outputs = summary.std[size:], 0 if flat else slice(None)
            self.coef_ = (self.coef_ * std[:, None])[:, outputs]
            self.intercept_ = (self.intercept_ * std + summary.mean[size:])[:, outputs]
            self.noise_variance_ = (experts.noise * std**2)[:, outputs]

    def _experts(self) -> Experts:
        check_is_fitted(self, "classes_" if _classifies(self) else "noise_variance_")
        levels = np.reshape(self.intercept_, (len(self.intercept_), -1))
        return Experts(
            [np.dstack(pair) for pair in zip(self.gate_coef_, self.gate_intercept_)],
            np.dstack([np.reshape(self.coef_, (*levels.shape, -1)), levels]),
            None
            if _classifies(self)
            else np.reshape(self.noise_variance_, levels.shape),
        )

    def _inputs(self) -> Inputs:
        if self.input_mean_ is None:
            raise ValueError(
                "X has NaN, but this stored model predates that. Refit it."
            )
        return Inputs(self.input_mean_, self.input_covariance_)

    def _table(self, X: Any) -> Array:
        check_is_fitted(self)
        table = checked_table(self, X, False, [np.float64])
        if np.isinf(table).any():
            assert_all_finite(table, allow_nan=True, input_name="X")
        return table

    def _map(
        self, function: Callable[..., Array], X: Array, y: Any = None, logs: bool = True
    ) -> Array:
        """Join the tables function(experts, inputs[, targets]), with rows first.

        A row with gaps gets their mean over draws, or that of their exponentials.
        """
        experts = self._experts()
        extra = [] if y is None else [self._targets(y)]
        check_consistent_length(X, *extra)
        wanted = 1 if experts.noise is None else experts.noise.shape[1]
        if extra and (found := extra[0].shape[1]) != wanted:
            raise ValueError(f"y has {found} outputs, but the model has {wanted}.")
        step = max(500_000 // experts.width, 1)

        def of_block(start: int) -> Array:
            inputs, *targets = (part[start : start + step] for part in (X, *extra))
            gaps = np.isnan(inputs)
            if not gaps.any():
                return np.moveaxis(
                    function(experts, with_ones(inputs), *targets), -1, 0
                )
            result = function(experts, with_ones(np.where(gaps, 0, inputs)), *targets)
            for rows, draws in self._inputs().draws(inputs, experts.width):
                own = (part[rows].repeat(draws.n_draws, axis=0) for part in targets)
                values = function(experts, draws, *own)
                values = values.reshape(*values.shape[:-1], len(rows), -1)
                if logs:
                    totals = log_total(values, -1)[..., 0]
                    result[..., rows] = totals - np.log(draws.n_draws)
                else:
                    result[..., rows] = values.mean(axis=-1)
            return np.moveaxis(result, -1, 0)

        return np.concatenate(parallel_map(of_block, range(0, len(X), step)))

    def _like_y(self, values: Array) -> Array:
        return values[..., 0] if np.ndim(self.intercept_) == 1 else values

    def predict(self, X: ArrayLike) -> Array:
        """Give the conditional mean of y, or the likeliest class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        if _classifies(self):
            best = self.predict_log_proba(X).argmax(axis=1)
            return self.classes_[best]

        def mean(experts: Experts, inputs: Array) -> Array:
            priors = np.exp(experts.log_priors(inputs))
            return np.einsum("kn,kon->on", priors, experts.outputs(inputs))

        return self._like_y(self._map(mean, self._table(X), logs=False))

    @available_if(_classifies)
    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Compute the log probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._map(
            lambda e, x: log_total(e.log_priors(x)[:, None] + e.outputs(x), 0)[0],
            self._table(X),
        )

    @available_if(_classifies)
    def predict_proba(self, X: ArrayLike) -> Array:
        """Compute the probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return np.exp(self.predict_log_proba(X))

    def gate_proba(self, X: ArrayLike, y: ArrayLike | None = None) -> Array:
        """Compute each expert's probability given x, or given both x and y.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like, shaped as in `fit`, default=None

        Returns
        -------
        ndarray of shape (n_samples, n_leaves)
        """
        scores = self._map(
            Experts.log_priors if y is None else Experts.log_joint, self._table(X), y
        )
        return np.exp(scores - log_total(scores, 1))

    def log_likelihood(self, X: ArrayLike, y: ArrayLike) -> Array:
        """Compute log p(y | x) for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like, shaped as in `fit`

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return log_total(self._map(Experts.log_joint, self._table(X), y), 1)[:, 0]

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Compute R^2 in regression, and accuracy in classification.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like, shaped as in `fit`
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        float
        """
        metric = accuracy_score if _classifies(self) else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def sample(self, X: ArrayLike, *, random_state: Any = None) -> tuple[Array, Array]:
        """Draw an expert, and then a target from it, for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        random_state : int, RandomState, Generator or None, default=None
            None uses the estimator's.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        experts : ndarray of shape (n_samples,)
        """
        rng = make_rng(self.random_state if random_state is None else random_state)

        def draw(log_probabilities: Array) -> Array:
            noise = rng.gumbel(size=log_probabilities.shape)
            return (log_probabilities + noise).argmax(axis=1)

        table = self._table(X)
        if np.isnan(table).any():
            table = table.copy()
            for rows, draws in self._inputs().draws(table, table.shape[1] + 1):
                picks = rng.integers(draws.n_draws, size=(len(rows), 1))
                table[rows] = draws.chosen(picks)[:, 0]
        chosen = draw(self._map(Experts.log_priors, table))
        outputs = self._map(Experts.outputs, table)[np.arange(len(chosen)), chosen]
        if _classifies(self):
            return self.classes_[draw(outputs)], chosen
        std = np.sqrt(self.noise_variance_)[chosen]
        return rng.normal(self._like_y(outputs), std), chosen
