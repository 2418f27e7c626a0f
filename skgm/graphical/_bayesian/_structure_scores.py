"""How well sets of parents explain a column, for structure learning."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import xlogy

from ..._data import Array

# A family with a larger table is never chosen.
_MAX_CELLS = 2**22
# Nor one with more parents that have gaps, since each subset of them is scored.
_MAX_GAPPY = 4

Parents = tuple[int, ...]


class FamilyScores:
    """Cached scores of a child given its parents, less the score given none.

    Columns are numbered as `codes` (-1 if missing), then `values` (NaN if missing).
    Weights count rows. A parameter costs `price`, or by default what BIC asks.
    """

    def __init__(
        self,
        codes: Array,
        sizes: Sequence[int],
        values: Array,
        weights: Array,
        price: float | None = None,
    ) -> None:
        self.price = price
        kept = weights > 0
        self.weights, self.sizes = weights[kept], list(sizes)
        self.columns = list(np.ascontiguousarray(codes[kept].T, np.intp))
        self.known = [column >= 0 for column in self.columns]
        # Declared states that never occur must not count as parameters.
        for k, (column, known) in enumerate(zip(self.columns, self.known)):
            seen, column[known] = np.unique(column[known], return_inverse=True)
            self.sizes[k] = len(seen)
        self.varies = [size > 1 for size in self.sizes]
        for column in values[kept].T:
            known = ~np.isnan(column)
            self.varies.append(bool(known.any() and np.ptp(column[known]) > 0))
            if self.varies[-1]:
                column = column - np.average(column[known], weights=self.weights[known])
                column /= abs(column[known]).max()
                column /= (
                    np.average(column[known] ** 2, weights=self.weights[known]) ** 0.5
                )
            self.columns.append(column)
            self.known.append(known)
        self.complete = [bool(known.all()) for known in self.known]
        self.totals = [float(self.weights @ known) for known in self.known]
        self._cache: dict[tuple[int, Parents], tuple[float, float]] = {}

    def __len__(self) -> int:
        return len(self.columns)

    def allows(self, parent: int, child: int) -> bool:
        """Whether an edge is possible, and could explain anything."""
        if parent == child or child < len(self.sizes) <= parent:
            return False
        return self.varies[parent] and self.varies[child]

    def gain(self, child: int, parents: Sequence[int]) -> float:
        """Return the gain in log likelihood."""
        return self._scores(child, tuple(sorted(parents)))[0]

    def penalised(self, child: int, parents: Sequence[int]) -> float:
        """Return the gain, less the price of the new parameters."""
        return self._scores(child, tuple(sorted(parents)))[1]

    def _scores(self, child: int, parents: Parents) -> tuple[float, float]:
        if not parents:
            return 0.0, 0.0
        if (child, parents) not in self._cache:
            self._cache[child, parents] = self._compute(child, parents)
        return self._cache[child, parents]

    def _compute(self, child: int, parents: Parents) -> tuple[float, float]:
        """Score a family as a smaller one plus the gain of the parents it lacks.

        With gaps, likelihoods on different rows differ by more than any penalty. So
        a gain is taken on the rows that the larger family has whole, and scaled up to
        the child's. Any parent with gaps could have come last. The worst case
        counts, so each has to pay its way.
        """
        family = *parents, child
        n_cells = math.prod(self.sizes[k] for k in family if k < len(self.sizes))
        n_linear = 1 + sum(k >= len(self.sizes) for k in family)
        rows: Array | slice = slice(None)
        if gappy := [self.known[k] for k in family if not self.complete[k]]:
            rows = np.flatnonzero(np.logical_and.reduce(gappy))
        lasts = [k for k in parents if not self.complete[k]]
        smaller = [tuple(k for k in parents if k != last) for last in lasts] or [()]
        total = float(self.weights[rows].sum())
        if n_cells * n_linear**2 > _MAX_CELLS or len(lasts) > _MAX_GAPPY or not total:
            return -math.inf, -math.inf
        fit = _categorical if child < len(self.sizes) else _gaussian
        sums = self._sums(family, rows)
        likelihood, n_parameters = fit(sums, parents, parents)
        scale, results = self.totals[child] / total, []
        price = self.price or math.log(max(total, math.e)) / 2
        for kept in smaller:
            before, n_before = fit(sums, parents, kept)
            gain = likelihood - before
            penalty = (n_parameters - n_before) * price
            base = self._scores(child, kept)
            results.append((base[0] + scale * gain, base[1] + scale * (gain - penalty)))
        gains, penalised = zip(*results)
        return min(gains), min(penalised)

    def _sums(self, family: Parents, rows: Array | slice) -> Array:
        """Return counts, with an axis a discrete column.

        For a continuous child, each is a matrix of moments of [1, continuous columns].
        """
        weights = self.weights[rows]
        shape = [self.sizes[k] for k in family if k < len(self.sizes)]
        cells = np.zeros(len(weights), np.intp)
        for k, size in zip(family, shape):
            cells *= size
            cells += self.columns[k][rows]
        if len(shape) == len(family):
            return np.bincount(cells, weights, math.prod(shape)).reshape(shape)
        terms = [1.0, *(self.columns[k][rows] for k in family[len(shape) :])]
        moments = np.empty((math.prod(shape), len(terms), len(terms)))
        for i, j in zip(*np.tril_indices(len(terms))):
            sums = np.bincount(cells, weights * terms[i] * terms[j], len(moments))
            moments[:, i, j] = moments[:, j, i] = sums
        return moments.reshape(*shape, len(terms), len(terms))


def _categorical(counts: Array, parents: Parents, kept: Parents) -> tuple[float, int]:
    """Return the best log likelihood given the kept parents, and its parameters."""
    counts = counts.sum(axis=tuple(a for a, k in enumerate(parents) if k not in kept))
    totals = counts.sum(axis=-1)
    likelihood = xlogy(counts, counts).sum() - xlogy(totals, totals).sum()
    return float(likelihood), counts.size - totals.size


def _gaussian(moments: Array, parents: Parents, kept: Parents) -> tuple[float, float]:
    """Do as `_categorical`, with a regression for each state of discrete parents."""
    discrete, linear = parents[: moments.ndim - 2], parents[moments.ndim - 2 :]
    moments = moments.sum(tuple(a for a, k in enumerate(discrete) if k not in kept))
    terms = [0, *(1 + a for a, k in enumerate(linear) if k in kept), -1]
    moments = moments.reshape(-1, *moments.shape[-2:])[:, terms][:, :, terms]
    # With few rows to spare, a regression fits noise. This is AICc's correction.
    size, total = len(moments) * len(terms), moments[:, 0, 0].sum()
    n_parameters = size * max(total / max(total - size - 1, 1), 1)
    moments = moments[moments[:, 0, 0] > 0]
    counts, cross = moments[:, 0, 0], moments[:, :-1, -1:]
    ridge = 1e-13 * counts[:, None, None] * np.eye(len(terms) - 1)
    slopes = np.linalg.solve(moments[:, :-1, :-1] + ridge, cross)
    squares = moments[:, -1, -1] - (slopes * cross).sum(axis=(1, 2))
    squares = np.maximum(squares, 1e-11 * counts)  # Less than this is rounding.
    # One imagined row of the column's variance, or tiny groups would fit perfectly. It
    # shrinks with a far smaller residual, which it would hide.
    spare = np.maximum(counts - len(terms), 0).sum()
    imagined = min(1.0, 100 * squares.sum() / spare) if spare > total / 2 else 1.0
    variances = (squares + imagined) / (counts + 1)
    likelihood = -(counts * np.log(variances) + squares / variances).sum() / 2
    return float(likelihood), n_parameters
