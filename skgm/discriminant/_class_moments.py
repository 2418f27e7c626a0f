"""Class means and shrunk class covariances, in coordinates that are well scaled."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, assert_all_finite, get_tags
from sklearn.utils.validation import check_is_fitted

from .._data import Array, Labels, check_choice, check_labels, check_real, checked_table
from .._jit.missing import add_expected_moments
from ._class_covariances import ClassCovariances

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


@dataclass(frozen=True, eq=False)
class ClassMoments:
    """Of the centred features over `scale`; `offsets` are the class means."""

    totals: Array
    scale: Array
    offsets: Array
    covariances: ClassCovariances

    @property
    def between(self) -> Array:
        return self.offsets.T * self.covariances.proportions @ self.offsets

    @cached_property
    def _within(self) -> tuple[Array, Array, Array]:
        return _spectrum(self.covariances.pooled)

    def sphered(self) -> tuple[Array, ClassCovariances]:
        """Return columns that whiten the pooled covariance, and the classes' in them.

        The columns leave out directions in which the data do not vary at all.
        """
        values, vectors, null = self._within
        between, still = self.between, vectors[:, null]
        # Scaled down, wide gaps between the classes cannot hide other directions.
        _, turn, idle = _spectrum(still.T @ between @ still / (1 + np.trace(between)))
        unseen = still @ turn[:, ~idle] / np.sqrt(_UNSEEN_VARIANCE)
        basis = np.hstack([unseen, vectors[:, ~null] / np.sqrt(values[~null])])
        null = np.arange(basis.shape[1]) < unseen.shape[1]
        return basis, self.covariances.in_basis(basis, null + SMALLEST_VARIANCE)

    def fill(self) -> Array:
        """Return what gives the covariances some variance in every direction."""
        _, vectors, null = self._within
        unseen = _UNSEEN_VARIANCE * vectors[:, null] @ vectors[:, null].T
        return unseen + SMALLEST_VARIANCE * np.eye(len(null))

    def invertible(self) -> Array:
        return self.covariances.dense() + self.fill()


def _spectrum(matrix: Array) -> tuple[Array, Array, Array]:
    """Return eigenvalues, eigenvectors, and which values are mere rounding."""
    values, vectors = np.linalg.eigh(matrix)
    return values, vectors, values < 1e-11 * values.max(initial=1)


def _class_moments(table: Array, labels: Labels) -> tuple[Array, ClassCovariances]:
    size, roots, matrices = table.shape[1], {}, []
    means = np.empty((len(labels.classes), size))
    for k, total in enumerate(labels.totals):
        own = labels.codes == k
        rows, weights = table[own], labels.weights[own] / total
        means[k] = rows[0] + weights @ (rows - rows[0])
        rows = (rows - means[k]) * np.sqrt(weights)[:, None]
        if 2 * len(rows) < size:
            roots[k] = rows
        else:
            matrices.append(rows.T @ rows)
    stack = np.reshape(matrices, (-1, size, size))
    return means, ClassCovariances.of(labels.totals / labels.totals.sum(), stack, roots)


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
        table = checked_table(self, X, reset, [np.float64])
        if not np.isfinite(table).all():
            allow_nan = get_tags(self).input_tags.allow_nan
            name = type(self).__name__
            assert_all_finite(
                table, allow_nan=allow_nan, estimator_name=name, input_name="X"
            )
        return table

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
        else:
            offsets, covariances = _class_moments(table - origin, labels)
        proportions, within = covariances.proportions, covariances.own_variances()
        centre = proportions @ offsets
        offsets -= centre
        scale = np.sqrt(np.where(within, within, proportions @ offsets**2))
        cases = totals / one_case / max(int(np.count_nonzero(scale)), 1)
        scale[scale == 0] = 1
        covariances = covariances.scaled(scale)
        self.classes_ = labels.classes
        self.shrinkage_ = self._amounts(cases, covariances)
        self.mean_ = origin + centre
        self.means_ = self.mean_ + offsets
        shrunk = covariances.shrunk(self.shrinkage_)
        return ClassMoments(totals, scale, offsets / scale, shrunk)

    def _expected(
        self, table: Array, labels: Labels, one_case: float
    ) -> tuple[Array, ClassCovariances]:
        """Return class means and covariances by EM, whose E-step uses shrunk ones."""
        seen = ~np.isnan(table) * labels.weights[:, None]
        counts = np.maximum(seen.sum(axis=0), 1e-300)
        centre = (seen * np.where(seen > 0, table, 0.0)).sum(axis=0) / counts
        rows = np.where(seen > 0, table - centre, 0.0)
        unit = np.sqrt((seen * rows**2).sum(axis=0) / counts)
        varies, proportions = unit > 0, labels.totals / labels.totals.sum()
        unit[~varies] = 1
        rows /= unit
        means, first = _class_moments(rows, labels)
        covariances = first.dense()
        rows[(seen == 0) & varies] = np.nan
        cases = labels.totals / one_case / max(varies.sum(), 1)
        for _ in range(_GAP_STEPS):
            current = ClassCovariances.of(proportions, covariances)
            pooled, change = current.pooled, 0.0
            for k, amount in enumerate(self._amounts(cases, current)):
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
        covariances *= unit * unit[:, None]
        return centre + means * unit, ClassCovariances.of(proportions, covariances)

    def _amounts(self, cases: Array, covariances: ClassCovariances) -> Array:
        """Return each class's shrinkage, given its cases for each varying feature."""
        if not isinstance(self.shrinkage, str):
            amount = check_real(self.shrinkage, "shrinkage", maximum=1)
            return np.full(len(cases), amount)
        check_choice(self.shrinkage, "shrinkage, unless it is a number,", ["auto"])
        amounts = 1 / (1 + (cases / _HALFWAY) ** 2)
        for k in np.flatnonzero(cases >= _PLENTY).tolist():
            # Directions in which no class varies give 0 here, and so do not count.
            excess = covariances.matrix(k) - 1e-6 * covariances.pooled
            if np.linalg.eigvalsh(excess)[0] > -1e-11:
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
