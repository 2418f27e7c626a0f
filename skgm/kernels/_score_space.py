"""The generative score space."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._base import atomic
from .._data import Array, check_choice, check_flag
from .._jit import scores as kernels
from .._training import threads
from ..discriminant._class_models import BaseClassModels, is_native
from ._scores import Scores

# The spread of the log likelihoods over that of the derivatives, by cross-validation.
_LIKELIHOOD_SHARE = 0.3


class GenerativeScoreSpace(TransformerMixin, BaseClassModels):
    """Map each sequence to a vector, through one generative model a class.

    The vector holds the log likelihood under each class's model, and then each model's
    derivatives of it, all divided by the sequence's length. The metric, the signed
    square root and the normalisation follow in that order. The defaults suit a linear
    SVM, with no scaler between.

    Parameters
    ----------
    estimator : skgm density estimator
        The model of each class, such as `GMMHMM` or, for tables, `GaussianMixture`.
    wrt : str or collection of str, default="means"
        What to differentiate by: any of "means", "covariances" (or "variances"),
        "weights" and "transmat" (or "transitions") that the model has. Probabilities
        are differentiated by their logits.
    metric : {"model", "diagonal", "identity"}, default="model"
        The metric G, applied as G^(-1/2). "model" measures each parameter in its own
        Gaussian's standard deviations, and gives the log likelihoods 0.3 of the
        derivatives' total spread. "diagonal" gives each column unit variance in the
        training data. Both take log likelihoods relative to the best class's, so the
        units of X cancel. "identity" leaves the plain values.
    signed_sqrt : bool, default=True
        Whether to replace each value v by sign(v) sqrt(|v|).
    normalize : bool, default=True
        Whether to subtract the training mean and scale each vector to length 1.
    n_jobs : int, default=None
        How many classes are fitted at once.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimators_ : list of n_classes estimators
    bounds_ : ndarray of shape (n_classes + 1,)
        Class k's derivatives are the columns from `bounds_[k]` to `bounds_[k + 1]`.
    scale_ : ndarray of shape (n_features_out,)
        What the metric multiplies each column by; 0 for a column that was always 0 in
        training, unless the metric is "identity".
    mean_ : ndarray of shape (n_features_out,)
        What `normalize` subtracts.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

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
        self.n_jobs = n_jobs

    @atomic
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the class models, the metric and the mean.

        Parameters
        ----------
        X : n_samples sequences or rows, as `estimator` takes them
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        self._fit_transform(X, y, sample_weight)
        return self

    @atomic
    def fit_transform(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Fit, and return the training vectors without computing them twice.

        Parameters
        ----------
        X : n_samples sequences or rows, as `estimator` takes them
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
        """
        return self._fit_transform(X, y, sample_weight)

    @threads()
    def _fit_transform(self, X: Any, y: Any, sample_weight: Any) -> Array:
        check_choice(self.metric, "metric", ("model", "diagonal", "identity"))
        check_flag(self.signed_sqrt, "signed_sqrt")
        check_flag(self.normalize, "normalize")
        if not is_native(self.estimator):
            raise TypeError(
                f"estimator must be an skgm density model, not {self.estimator!r}."
            )
        return self._fit_metric(*self._fit_native(X, y, sample_weight))

    @threads()
    def _fit_metric(self, data: Any, labels: Any) -> Array:
        """Refit all that follows the base models, and return the training vectors."""
        scores = self._scores()
        self.bounds_ = scores.layout(data)[0]
        rows = scores.compute(data, self._relative)
        shares = labels.weights / labels.weights.sum()
        self.scale_ = np.ones(rows.shape[1])
        if self.metric != "identity":
            squares = np.einsum("i,ij,ij->j", shares, rows, rows)
            # A constant feature has no say, however far new data stray from it.
            self.scale_[squares < 1e-24] = 0.0
        if self.metric == "diagonal":
            self.scale_ /= _deviations(squares - (shares @ rows) ** 2)
        kernels.rescale(rows, self.scale_, bool(self.signed_sqrt))
        if self.metric == "model":
            self._balance(rows, shares)
        self.mean_ = shares @ rows if self.normalize else np.zeros(rows.shape[1])
        if self.normalize:
            kernels.centre_and_normalise(rows, self.mean_)
        return rows

    def _balance(self, rows: Array, shares: Array) -> None:
        """Stop the few, heavy-tailed log likelihoods from drowning the derivatives."""
        n_classes = len(self.classes_)
        variances = np.einsum("i,ij,ij->j", shares, rows, rows) - (shares @ rows) ** 2
        own, rest = variances[:n_classes].sum(), variances[n_classes:].sum()
        if own > 1e-12 and rest > 1e-12:
            factor = _LIKELIHOOD_SHARE * np.sqrt(rest / own)
            rows[:, :n_classes] *= factor
            self.scale_[:n_classes] *= factor**2 if self.signed_sqrt else factor

    def _scores(self) -> Scores:
        check_is_fitted(self)
        return Scores(self.estimators_, self.wrt, natural=self.metric != "identity")

    def _relative(self, rows: Array) -> Array:
        if self.metric != "identity":
            likelihoods = rows[:, : len(self.classes_)]
            likelihoods -= likelihoods.max(axis=1, keepdims=True)
        return rows

    def _map(self, X: Any, use: Any) -> Array:
        """Stack use(vectors) over the blocks of X, never holding all the vectors."""

        def finish(rows: Array) -> Array:
            if rows.shape[1] != len(self.scale_):
                raise ValueError("wrt or the models have changed since fit; fit again.")
            kernels.rescale(self._relative(rows), scale, bool(self.signed_sqrt))
            if self.normalize:
                kernels.centre_and_normalise(rows, mean)
            return use(rows)

        scores = self._scores()
        scale, mean = np.array(self.scale_), np.array(self.mean_)
        return scores.compute(self.estimators_[0]._pack(X, reset=False), finish)

    def transform(self, X: Any) -> Array:
        """Compute each sample's vector.

        Parameters
        ----------
        X : n_samples sequences or rows, as in `fit`

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
        """
        return self._map(X, lambda rows: rows)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the columns, as class, parameter, state, Gaussian and feature.

        Parameters
        ----------
        input_features : array-like of shape (n_features_in_,), default=None

        Returns
        -------
        object ndarray of shape (n_features_out,)
        """
        scores = self._scores()
        features = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        owners = [str(label) for label in self.classes_]
        return np.array(scores.labels(owners, list(features)), object)


def _deviations(variances: Array) -> Array:
    """Return deviations, floored so that a seldom used parameter cannot dominate."""
    deviations = np.sqrt(np.maximum(variances, 0))
    varying = deviations[deviations > 1e-9]
    return np.maximum(deviations, 0.01 * np.median(varying) if len(varying) else 1.0)
