"""The generative score space."""

from __future__ import annotations

from typing import Any

from .._data import Labels, Sequences
from ..discriminant._class_models import BaseClassModels
from ._base_space import BaseScoreSpace, check_native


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
    n_jobs : int, default=None
        How many classes are fitted at once.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimators_ : list of n_classes estimators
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

    def _fit_models(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Sequences, Labels]:
        check_native(self.estimator)
        return self._fit_native(X, y, sample_weight)

    def _base_models(self) -> list[Any]:
        return self.estimators_

    def _owners(self) -> list[str]:
        return [str(label) for label in self.classes_]
