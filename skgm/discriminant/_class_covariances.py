"""Shrunk class covariances, which stay factored where a class has few rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._data import Array


@dataclass(frozen=True, eq=False)
class ClassCovariances:
    """Class k has amounts[k] * target + diag(ridge), plus a part of its own.

    Attributes
    ----------
    proportions, amounts : ndarray of shape (n_classes,)
    factored : boolean ndarray of shape (n_classes,)
    roots : ndarray of shape (n_factored, n_rows, size)
        The own part of such a class is root.T @ root.
    matrices : ndarray of shape (n_classes - n_factored, size, size)
        The own parts of the others.
    """

    proportions: Array
    factored: Array
    roots: Array
    matrices: Array
    amounts: Array
    target: Array
    ridge: Array

    @classmethod
    def of(
        cls, proportions: Array, matrices: Array, roots: dict[int, Array] | None = None
    ) -> Self:
        """Gather covariances that are not shrunk. `roots` has the factored classes."""
        roots, size = roots or {}, matrices.shape[1]
        stack = np.zeros((len(roots), max(map(len, roots.values()), default=0), size))
        for padded, root in zip(stack, roots.values()):
            padded[: len(root)] = root
        factored = np.array([k in roots for k in range(len(proportions))])
        nothing = 0 * proportions, np.zeros((size, size)), np.zeros(size)
        return cls(proportions, factored, stack, matrices, *nothing)

    def scaled(self, units: Array) -> Self:
        square = units * units[:, None]
        return replace(
            self,
            roots=self.roots / units,
            matrices=self.matrices / square,
            target=self.target / square,
            ridge=self.ridge / units**2,
        )

    def shrunk(self, amounts: Array) -> Self:
        """Move covariances that are not yet shrunk towards the pooled one."""
        kept = (1 - amounts)[:, None, None]
        return replace(
            self,
            roots=np.sqrt(kept[self.factored]) * self.roots,
            matrices=kept[~self.factored] * self.matrices,
            amounts=amounts,
            target=self.pooled,
        )

    def in_basis(self, basis: Array, ridge: Array) -> Self:
        """Project covariances that have no ridge yet, and give them one."""
        return replace(
            self,
            roots=np.tensordot(self.roots, basis, 1),
            matrices=basis.T @ self.matrices @ basis,
            target=basis.T @ self.target @ basis,
            ridge=ridge,
        )

    def matrix(self, k: int) -> Array:
        place = (self.factored[:k] == self.factored[k]).sum()
        if self.factored[k]:
            own = self.roots[place].T @ self.roots[place]
        else:
            own = self.matrices[place]
        return own + self.amounts[k] * self.target + np.diag(self.ridge)

    def dense(self) -> Array:
        return np.array([self.matrix(k) for k in range(len(self.factored))])

    def times(self, columns: Array) -> Array:
        """Multiply each class's matrix by the columns."""
        result = np.multiply.outer(self.amounts, self.target @ columns)
        result += self.ridge[:, None] * columns
        if len(self.roots):
            result[self.factored] += self.roots.mT @ (self.roots @ columns)
        stacked = self.matrices.reshape(-1, len(columns)) @ columns
        result[~self.factored] += stacked.reshape(-1, *columns.shape)
        return result

    def own_variances(self) -> Array:
        """Return the diagonal of the pooled own parts."""
        weights, roots = self.proportions, self.roots
        factored = weights[self.factored] @ np.einsum("kni,kni->ki", roots, roots)
        return factored + np.einsum("k,kii->i", weights[~self.factored], self.matrices)

    def _sum(self, weights: Array) -> Array:
        """Sum the classes' own parts, with weights that are not negative."""
        rows = np.sqrt(weights[self.factored, None, None]) * self.roots
        rows = rows.reshape(-1, len(self.ridge))
        return rows.T @ rows + np.tensordot(weights[~self.factored], self.matrices, 1)

    @cached_property
    def _mean_part(self) -> Array:
        return self._sum(self.proportions)

    @cached_property
    def pooled(self) -> Array:
        common = self.proportions @ self.amounts * self.target + np.diag(self.ridge)
        return self._mean_part + common

    def dispersion(self) -> Array:
        """Return the mean square of the matrices' differences from the pooled one."""
        weights, size = self.proportions, len(self.ridge)
        rows = np.sqrt(weights[~self.factored, None, None]) * self.matrices
        rows = rows.reshape(-1, size)
        total = rows.T @ rows - self._mean_part.T @ self._mean_part
        twice = weights[self.factored, None, None] * (self.roots @ self.roots.mT)
        total += self.roots.reshape(-1, size).T @ (twice @ self.roots).reshape(-1, size)
        if np.ptp(self.amounts):
            mean = weights @ self.amounts
            linked = self._sum(weights * self.amounts) - mean * self._mean_part
            linked += weights @ (self.amounts - mean) ** 2 / 2 * self.target
            half = self.target @ linked
            total += half + half.T
        return total
