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
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._data import Array, Labels, check_choice, check_labels, check_real, numeric_table
from .._jit.missing import add_expected_moments

# Relative to the pooled variance. It keeps every class's matrix invertible.
SMALLEST_VARIANCE = 1e-8
# Stands in where no class varies, as when there are more features than cases.
_UNSEEN_VARIANCE = 1e-2
# With this many cases a feature, "auto" shrinks a class halfway.
_HALFWAY = 4.0
# With this many, it leaves a class alone unless its covariance is all but singular.
_PLENTY = 10.0
# EM on rows with gaps ends when no standardised moment moves by this much.
_GAP_TOL, _GAP_STEPS = 1e-4, 200


class ClassMoments(NamedTuple):
    """Of the centred features over `scale`; `offsets` are the class means.

    A covariance is its `shrinkage` times `target`, plus root.T @ root. `roots` holds
    those of the classes with few rows, for which that form is cheaper.
    """

    totals: Array
    scale: Array
    offsets: Array
    covariances: Array
    shrinkage: Array
    target: Array
    roots: dict[int, Array]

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
        matrices = np.empty((len(self.totals), len(values), len(values)))
        target = basis.T @ self.target @ basis
        for k, matrix in enumerate(matrices):
            if k in self.roots:
                root = self.roots[k] @ basis
                np.matmul(root.T, root, out=matrix)
                matrix += self.shrinkage[k] * target
            else:
                np.matmul(basis.T @ self.covariances[k], basis, out=matrix)
            matrix.flat[:: len(matrix) + 1] += null + SMALLEST_VARIANCE
        return basis, matrices

    def fill(self) -> Array:
        """Return what gives the covariances some variance in every direction."""
        _, vectors, null = _spectrum(self.pooled)
        unseen = _UNSEEN_VARIANCE * vectors[:, null] @ vectors[:, null].T
        return unseen + SMALLEST_VARIANCE * np.eye(len(null))

    def invertible(self) -> Array:
        return self.covariances + self.fill()


def _spectrum(matrix: Array) -> tuple[Array, Array, Array]:
    """Return eigenvalues, eigenvectors, and which values are mere rounding."""
    values, vectors = np.linalg.eigh(matrix)
    return values, vectors, values < 1e-11 * values.max(initial=1)


def _class_moments(
    table: Array, labels: Labels
) -> tuple[Array, Array, dict[int, Array]]:
    size, roots = table.shape[1], {}
    means = np.empty((len(labels.classes), size))
    covariances = np.empty((len(means), size, size))
    for k, total in enumerate(labels.totals):
        rows, weights = (
            table[labels.codes == k],
            labels.weights[labels.codes == k] / total,
        )
        means[k] = rows[0] + weights @ (rows - rows[0])
        rows = (rows - means[k]) * np.sqrt(weights)[:, None]
        np.matmul(rows.T, rows, out=covariances[k])
        if len(rows) < size:
            roots[k] = rows
    return means, covariances, roots


def _expected_moments(
    rows: Array, weights: Array, covariance: Array
) -> tuple[Array, Array]:
    """Return the mean and covariance of rows whose gaps follow a centred Gaussian."""
    size, holed = rows.shape[1], np.isnan(rows).any(axis=1)
    weights, whole = weights / weights.sum(), rows[~holed]
    first, second = weights[~holed] @ whole, whole.T * weights[~holed] @ whole
    if holed.any():
        precision = np.linalg.inv(covariance + SMALLEST_VARIANCE * np.eye(size))
        add_expected_moments(
            rows[holed],
            weights[None, holed].copy(),
            np.zeros(holed.sum(), np.int64),
            np.zeros((1, size)),
            precision[None],
            first[None, None],
            second[None, None],
        )
    return first, second - np.outer(first, first)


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

    def _table(self, X: ArrayLike, reset: bool) -> Array:
        finite = "allow-nan" if get_tags(self).input_tags.allow_nan else True
        return validate_data(
            self,
            numeric_table(X),
            dtype=np.float64,
            ensure_all_finite=finite,
            reset=reset,
        )

    def _moments(self, X: ArrayLike, y: Any, sample_weight: Any) -> ClassMoments:
        """Validate the data, and set `classes_`, `mean_`, `means_` and `shrinkage_`."""
        table = self._table(X, reset=True)
        labels = check_labels(y, sample_weight, len(table))
        totals, size = labels.totals, table.shape[1]
        one_case = min(1.0, labels.weights[labels.codes >= 0].min())
        gaps = np.isnan(table)
        # Measured from one of its entries, a constant column is exactly zero.
        first = np.argmax(~gaps & (labels.codes >= 0)[:, None], axis=0)
        origin = np.nan_to_num(table[first, np.arange(size)])
        if gaps[labels.codes >= 0].any():
            offsets, covariances = self._expected(table - origin, labels, one_case)
            roots: dict[int, Array] = {}
        else:
            offsets, covariances, roots = _class_moments(table - origin, labels)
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
        roots = {k: np.sqrt(1 - amounts[k]) / scale * own for k, own in roots.items()}
        return ClassMoments(
            totals, scale, offsets / scale, covariances, amounts, pooled, roots
        )

    def _expected(
        self, table: Array, labels: Labels, one_case: float
    ) -> tuple[Array, Array]:
        """Return class means and covariances by EM, whose E-step uses shrunk ones."""
        seen = ~np.isnan(table) * labels.weights[:, None]
        counts = np.maximum(seen.sum(axis=0), 1e-300)
        centre = (seen * np.where(seen > 0, table, 0.0)).sum(axis=0) / counts
        rows = np.where(seen > 0, table - centre, 0.0)
        unit = np.sqrt((seen * rows**2).sum(axis=0) / counts)
        varies, shares = unit > 0, labels.totals / labels.totals.sum()
        unit[~varies] = 1
        rows /= unit
        means, covariances, _ = _class_moments(rows, labels)
        rows[(seen == 0) & varies] = np.nan
        cases = labels.totals / one_case / max(varies.sum(), 1)
        for _ in range(_GAP_STEPS):
            pooled, change = np.tensordot(shares, covariances, 1), 0.0
            for k, amount in enumerate(self._amounts(cases, covariances, pooled)):
                own = labels.codes == k
                shrunk = covariances[k] + amount * (pooled - covariances[k])
                step, matrix = _expected_moments(
                    rows[own] - means[k], labels.weights[own], shrunk
                )
                change = max(
                    change, abs(step).max(), abs(matrix - covariances[k]).max()
                )
                means[k], covariances[k] = means[k] + step, matrix
            if change < _GAP_TOL:
                break
        return centre + means * unit, covariances * unit * unit[:, None]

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

    def _filled(self, table: Array) -> Array:
        return table

    def transform(self, X: ArrayLike) -> Array:
        """Centre the rows, and apply `components_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        check_is_fitted(self)
        return (
            self._filled(self._table(X, reset=False)) - self.mean_
        ) @ self.components_.T
