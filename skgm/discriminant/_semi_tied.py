"""A square transform after which every class is nearly uncorrelated."""

from __future__ import annotations

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from .._base import atomic, warn_not_converged
from .._data import Array, check_integer, check_real
from .._emissions._diagonalize import Diagonalization
from ._class_moments import SMALLEST_VARIANCE, BaseClassTransform


class SemiTiedTransform(BaseClassTransform):
    """Find the square transform under which diagonal class Gaussians are likeliest.

    It is also known as the maximum likelihood linear transform (MLLT). Put it before a
    model with diagonal covariances, such as naive Bayes.

    Parameters
    ----------
    shrinkage : "auto" or float, default="auto"
        How far, from 0 to 1, each class's covariance moves to the pooled one, as in
        `HeteroscedasticDiscriminantAnalysis`.
    max_iter : int, default=500
    tol : float, default=1e-4
        Stop when an iteration gains less log likelihood a sample.

    Attributes
    ----------
    components_ : ndarray of shape (n_features, n_features)
        Invertible. Each output that varies within classes has unit variance there.
    mean_ : ndarray of shape (n_features,)
    means_ : ndarray of shape (n_classes, n_features)
    covariances_ : ndarray of shape (n_classes, n_features)
        The class variances of the output.
    classes_, shrinkage_ : ndarray of shape (n_classes,)
    history_ : ndarray of shape (n_iter_,)
        The log likelihood a sample, less that of diagonal Gaussians in X itself.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    See Also
    --------
    skgm.covariance.SemiTied : The same transform, learned inside a mixture or HMM.

    References
    ----------
    .. [1] M. J. F. Gales, "Semi-tied covariance matrices for hidden Markov models",
       IEEE Transactions on Speech and Audio Processing, 7(3), 1999.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.pipeline import make_pipeline
    >>> from skgm.discriminant import SemiTiedTransform
    >>> X, y = load_iris(return_X_y=True)
    >>> make_pipeline(SemiTiedTransform(), GaussianNB()).fit(X, y).score(X, y) > 0.96
    True
    """

    def __init__(
        self, *, shrinkage: float | str = "auto", max_iter: int = 500, tol: float = 1e-4
    ) -> None:
        self.shrinkage = shrinkage
        self.max_iter = max_iter
        self.tol = tol

    @atomic
    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Find the transform.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts a sample twice.

        Returns
        -------
        self
        """
        max_iter = check_integer(self.max_iter, "max_iter")
        tol = check_real(self.tol, "tol")
        moments = self._moments(X, y, sample_weight)
        identity = np.eye(self.n_features_in_)
        floor = np.full(len(identity), SMALLEST_VARIANCE / 2)
        proportions = moments.covariances.proportions
        best = Diagonalization(identity, moments.invertible(), proportions, floor)
        start, history = best.loss, [0.0]
        self.converged_ = False
        while len(history) <= max_iter and not self.converged_:
            best = (best.whitened() if len(history) == 1 else best).stepped()
            history.append((start - best.loss) / 2)
            self.converged_ = tol > 0 and history[-1] - history[-2] < tol
        self.history_, self.n_iter_ = np.array(history[1:]), len(history) - 1
        pooled = proportions @ best.variances
        self.components_ = best.transform / np.sqrt(pooled)[:, None] / moments.scale
        self.covariances_ = best.variances / pooled
        if not self.converged_:
            warn_not_converged(self, "sample")
        return self

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Undo `transform`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        table = check_array(X, dtype=np.float64)
        if table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but needs {self.n_features_in_}."
            )
        return np.linalg.solve(self.components_, table.T).T + self.mean_
