"""The observation equation of linear and switching systems, on frames with gaps."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr
from scipy.linalg.lapack import dtrtri

from .._chains._switching import Evidence
from .._data import Array
from .._jit import observation as kernels
from .._jit.regression import add_residual_moments

_TILE = 64


class Gaps(NamedTuple):
    """Frame t lacks the outputs `patterns[kinds[t]]`. The first pattern has none."""

    patterns: Array
    kinds: Array

    @classmethod
    def of(cls, outputs: Array, has_missing: bool) -> Gaps:
        patterns = np.zeros((1, outputs.shape[1]), bool)
        if not has_missing or not (holes := np.isnan(outputs)).any():
            return cls(patterns, np.zeros(len(outputs), np.int64))
        rows = np.flatnonzero(holes.any(axis=1))
        holes, kinds = holes[rows], np.zeros(len(outputs), np.int64)
        is_new = np.append(True, (holes[1:] != holes[:-1]).any(axis=1))
        kinds[rows] = is_new.cumsum()
        return cls(np.vstack([patterns, holes[is_new]]), kinds)

    @property
    def exist(self) -> bool:
        return len(self.patterns) > 1

    @property
    def observed(self) -> Array:
        """Mark the frames that have any output."""
        if not self.exist:
            return np.ones(len(self.kinds), bool)
        return (~self.patterns.all(axis=1)).take(self.kinds)


class Observation:
    """targets = loadings @ state + noise. Targets are outputs net of their offsets."""

    def __init__(self, loadings: Array, noise: Array) -> None:
        self.loadings, (p, n) = loadings, loadings.shape
        root = np.linalg.cholesky(noise)
        self.constant = -np.log(np.sqrt(2 * np.pi) * root.diagonal()).sum()
        self.reach = 1 if np.count_nonzero(root) == p else p
        self.columns = np.zeros((p + n, p + -p % kernels.LANES))
        self.columns[:p, :p] = dtrtri(root.T)[0]
        self.columns[p:] = loadings.T @ self.columns[:p]
        # This whitens a complete frame, and leaves the state in its first entries.
        self.rotation, self.reduced = self.columns[:p].copy(), self.columns[p:, :p].T
        if p > n:
            # In order of size, or an exact sensor would swamp the others.
            rows = np.argsort(-abs(self.reduced).max(axis=1), kind="stable")
            basis, upper, order = qr(self.reduced[rows], pivoting=True)
            self.rotation[:, :p] = self.rotation[:, rows] @ basis
            self.reduced = upper[:n, order.argsort()]

    def _whitened(
        self, values: Array, gaps: Gaps
    ) -> tuple[Array, Array, int, Array, Array, Array, Array, Array]:
        """Return the kernels' first arguments, and then their work space."""
        size, p = len(self.columns), len(self.loadings)
        work = np.empty_like(self.columns), np.empty((p, size))
        given = np.dot(values, self.columns[:p]), self.columns, self.reach, *gaps
        return *given, *work, np.empty((size, 3), np.int64)

    def evidence(self, targets: Array, gaps: Gaps) -> Evidence:
        """Reduce each frame to no more numbers than the state has."""
        found = np.empty(len(targets)), np.empty((len(targets), len(self.reduced)))
        tile = np.empty((_TILE, self.rotation.shape[1]))
        kernels.reduce_complete(targets, self.rotation, tile, self.constant, *found)
        loadings = np.zeros((len(gaps.patterns), *self.reduced.shape))
        loadings[0] = self.reduced
        if gaps.exist:
            given = self._whitened(_zeroed(targets), gaps)
            kernels.reduce_frames(*given, self.constant, *found, loadings)
        return Evidence(*found, loadings, gaps.kinds)

    def errors(self, targets: Array, gaps: Gaps, means: Array, *spread: Array) -> Array:
        """Return the expected noise, given the states' `means`.

        `spread` is any last four arguments of the kernel.
        """
        errors = _zeroed(targets - means @ self.loadings.T)
        nothing = np.empty((0, 0, 0))
        spread = spread or (nothing, np.empty(0), np.empty(0, np.int64), nothing)
        kernels.complete_noise(*self._whitened(errors, gaps), errors, *spread)
        return errors

    def moments(
        self,
        targets: Array,
        gaps: Gaps,
        inputs: Array,
        states: tuple[Array, Array, Array],
        weights: Array,
        segments: Array,
    ) -> Array:
        """Return each segment's weighted moments of [noise, state, inputs, 1].

        `states` is rows that begin with the means, the covariances if there are gaps,
        and each segment's weighted sum of those. Blank frames must weigh 0.
        """
        (means, covariances, total), (p, n) = states, self.loadings.shape
        size = p + n + inputs.shape[1] + 1
        slopes, joint = np.zeros((p, size - p)), np.zeros((len(total), p + n, p + n))
        if gaps.exist:
            owners = np.arange(len(total)).repeat(np.diff(segments))
            spread = covariances, weights, owners, joint
            targets = self.errors(targets, gaps, means[:, :n], *spread)
            joint[:, p:, :p] = joint[:, :p, p:].mT
        else:
            slopes[:, :n] = -self.loadings
        # Each moment is a posterior covariance, plus the square of a posterior mean.
        joint[:, p:, p:], to_noise = total, np.eye(size, p + n)
        to_noise[:p, p:] = -self.loadings
        sums = to_noise @ joint @ to_noise.T
        roots = np.sqrt(weights)
        add_residual_moments(targets, means, inputs, slopes, roots, segments, sums)
        return sums


def _zeroed(values: Array) -> Array:
    return np.where(np.isnan(values), 0.0, values)
