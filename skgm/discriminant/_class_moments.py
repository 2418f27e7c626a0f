"""Class means and shrunk class covariances, in coordinates that are well scaled."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._data import Array, check_choice, check_labels, check_real, numeric_table

# Relative to the pooled variance. It keeps every class's matrix invertible.
SMALLEST_VARIANCE = 1e-8
# Stands in where no class varies, as when there are more features than cases.
_UNSEEN_VARIANCE = 1e-2
# With this many cases a feature, "auto" shrinks a class halfway.
_HALFWAY = 4.0
# With this many, it leaves a class alone unless its covariance is all but singular.
_PLENTY = 10.0


class ClassMoments(NamedTuple):
    """Of the centred features over `scale`; `offsets` are the class means."""

    totals: Array
    scale: Array
    offsets: Array
    covariances: Array

    @property
    def shares(self) -> Array:
        return self.totals / self.totals.sum()

    @property
    def pooled(self) -> Array:
        return np.tensordot(self.shares, self.covariances, 1)

    def sphered(self) -> tuple[Array, Array]:
        """Return columns that whiten the pooled covariance, and the classes' in them.

        The columns leave out directions in which the data do not vary at all.
        """
        within = self.pooled
        between = self.offsets.T * self.shares @ self.offsets
        # Scaled down, wide gaps between the classes cannot hide other directions.
        _, vectors, null = _spectrum(within + between / (1 + np.trace(between)))
        span = vectors[:, ~null]
        values, vectors, null = _spectrum(span.T @ within @ span)
        basis = span @ vectors / np.sqrt(np.where(null, _UNSEEN_VARIANCE, values))
        matrices = basis.T @ self.covariances @ basis
        matrices += np.diag(null + SMALLEST_VARIANCE)
        return basis, matrices

    def invertible(self) -> Array:
        """Return the covariances, with some variance in every direction."""
        _, vectors, null = _spectrum(self.pooled)
        fill = vectors * (_UNSEEN_VARIANCE * null + SMALLEST_VARIANCE) @ vectors.T
        return self.covariances + fill


def _spectrum(matrix: Array) -> tuple[Array, Array, Array]:
    """Return eigenvalues, eigenvectors, and which values are mere rounding."""
    values, vectors = np.linalg.eigh(matrix)
    return values, vectors, values < 1e-11 * values.max(initial=1)


class BaseClassTransform(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """A linear map, `components_`, that is learned from class covariances."""

    shrinkage: float | str
    max_iter: int
    tol: float
    components_: Array
    converged_: bool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _moments(self, X: ArrayLike, y: Any, sample_weight: Any) -> ClassMoments:
        """Validate the data, and set `classes_`, `mean_`, `means_` and `shrinkage_`."""
        table = validate_data(self, numeric_table(X), dtype=np.float64)
        labels = check_labels(y, sample_weight, len(table))
        totals, size = labels.totals, table.shape[1]
        one_case = min(1.0, labels.weights[labels.codes >= 0].min())
        # Measured from one of the rows, a constant column is exactly zero.
        origin = table[np.argmax(labels.codes >= 0)]
        offsets = np.empty((len(totals), size))
        covariances = np.empty((len(totals), size, size))
        for k, total in enumerate(totals):
            rows = table[labels.codes == k] - origin
            weights = labels.weights[labels.codes == k] / total
            offsets[k] = rows[0] + weights @ (rows - rows[0])
            rows = (rows - offsets[k]) * np.sqrt(weights)[:, None]
            covariances[k] = rows.T @ rows
        shares = totals / totals.sum()
        centre, pooled = shares @ offsets, np.tensordot(shares, covariances, 1)
        offsets -= centre
        scale = np.sqrt(
            np.where(pooled.diagonal(), pooled.diagonal(), shares @ offsets**2)
        )
        cases = totals / one_case / max(int(np.count_nonzero(scale)), 1)
        scale[scale == 0] = 1
        covariances /= scale * scale[:, None]
        pooled /= scale * scale[:, None]
        amounts = self._amounts(cases, covariances, pooled)
        for matrix, amount in zip(covariances, amounts):
            matrix += amount * (pooled - matrix)
        self.classes_, self.shrinkage_ = labels.classes, amounts
        self.mean_ = origin + centre
        self.means_ = self.mean_ + offsets
        return ClassMoments(totals, scale, offsets / scale, covariances)

    def _amounts(self, cases: Array, covariances: Array, pooled: Array) -> Array:
        """Return each class's shrinkage, given its cases for each varying feature."""
        if not isinstance(self.shrinkage, str):
            amount = check_real(self.shrinkage, "shrinkage", maximum=1)
            return np.full(len(cases), amount)
        check_choice(self.shrinkage, "shrinkage, unless it is a number,", ["auto"])
        amounts = 1 / (1 + (cases / _HALFWAY) ** 2)
        for k in np.flatnonzero(cases >= _PLENTY):
            # Directions in which no class varies give 0 here, and so do not count.
            if np.linalg.eigvalsh(covariances[k] - 1e-6 * pooled)[0] > -1e-11:
                amounts[k] = 0
        return amounts

    def _project(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        table = validate_data(self, numeric_table(X), dtype=np.float64, reset=False)
        return (table - self.mean_) @ self.components_.T

    def transform(self, X: ArrayLike) -> Array:
        """Centre the rows, and apply `components_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        return self._project(X)
