"""The Gaussians of all a model's classes, as one set: read, counted and rewritten."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._base import Engine
from .._data import Array, Sequences
from .._emissions import Diagonal, Full, Gaussians, Mixture, Tied
from .._emissions._semi_tied import SemiTied, SharedTransforms
from .._models import Model
from .._training import Statistics, collect, segment_sums


class Moments(NamedTuple):
    """Each Gaussian's sums of 1, of x - mean, and of its squares or outer products."""

    counts: Array
    first: Array
    second: Array

    def moved(self, step: Array) -> Moments:
        """Take them about mean + step."""
        counts, old, second = self
        new = old - counts[:, None] * step
        if second.ndim == 2:
            return Moments(counts, new, second - step * (old + new))
        left, right = np.stack([step, new], axis=2), np.stack([old, step], axis=1)
        return Moments(counts, new, second - left @ right)


class Warps(NamedTuple):
    """Gaussian g sees the frames times `matrices[assignments[g]]`."""

    matrices: Array
    assignments: Array


class _WithProducts(Gaussians):
    """Gathers each Gaussian's outer products, whatever its covariance reads."""

    def take(self, gaussians: Array, shape: tuple[int, ...] | None = None) -> Gaussians:
        chosen = super().take(gaussians, shape)
        tied = isinstance(chosen.covariance, Tied)
        covariance = Full(_dense(chosen)) if tied else chosen.covariance
        return _WithProducts(chosen.means, covariance, shape)

    def statistics(
        self, block: Sequences, posteriors: Array, memo: None, pooled: bool
    ) -> Statistics:
        source: Gaussians = self
        if isinstance(self.covariance, Tied):
            source = Gaussians(self.means, Full(_dense(self)))
        segments = block.segments(pooled)
        first, second = source.matrix_moments(block, posteriors, segments)
        counts = segment_sums(posteriors, segments)
        return {"counts": counts, "first": first, "second": second}


def gaussians_of(model: Model) -> Gaussians:
    emission = model.emission
    gaussians = emission.components if isinstance(emission, Mixture) else emission
    assert isinstance(gaussians, Gaussians)
    return gaussians


def _dense(gaussians: Gaussians) -> Array:
    matrices = gaussians.covariance.dense()
    return np.repeat(matrices, len(gaussians.means) // len(matrices), axis=0)


class GaussianSet:
    """The unadapted Gaussians of some estimators, end to end."""

    def __init__(self, estimators: Sequence[Any]) -> None:
        self.estimators = estimators
        self.models = [Engine(estimator).model() for estimator in estimators]
        self.parts = [gaussians_of(model) for model in self.models]
        self.means = np.concatenate([part.means for part in self.parts])
        self.variances = np.concatenate([part.moments()[1] for part in self.parts])
        self.is_diagonal = all(isinstance(p.covariance, Diagonal) for p in self.parts)
        # Transforms are solved in these units, so the data's own do not matter.
        self.centre = self.means.mean(axis=0)
        self.scale = np.sqrt(self.variances.mean(axis=0) + self.means.var(axis=0))
        self.standard_means = (self.means - self.centre) / self.scale

    @cached_property
    def constant(self) -> Array:
        """Mark the features that never varied in training: one mean, at the floor."""
        floor = max(1e-12, *(e.variance_floor for e in self.estimators))
        alike = np.ptp(self.means, axis=0) <= 1e-6 * self.scale
        alike &= np.ptp(self.variances, axis=0) <= 1e-6 * self.scale**2
        return alike & (self.variances[0] <= 2 * floor) & (len(self.means) > 1)

    def without_constants(self, moments: Moments) -> tuple[Moments, Array]:
        """Make constant features look as the model expects; return their real shift.

        Their variances are so small that maps which differ a little between Gaussians
        would let them decide the class.
        """
        (counts, first, second), varied = moments, ~self.constant
        if varied.all():
            return moments, np.zeros(len(varied))
        shift = self.constant * first.sum(axis=0) / (counts.sum() or 1.0)
        expected = counts[:, None] * self.variances * self.constant
        if second.ndim == 2:
            second = second * varied + expected
        else:
            second = second * np.outer(varied, varied)
            second += expected[:, :, None] * np.eye(len(varied))
        return Moments(counts, first * varied, second), shift

    def split(self, rows: Array) -> list[Array]:
        """Cut an array with one row a Gaussian into one array an estimator."""
        return np.split(rows, np.cumsum([len(part.means) for part in self.parts[:-1]]))

    @cached_property
    def standard_covariances(self) -> Array:
        dense = np.concatenate([_dense(part) for part in self.parts])
        return dense / np.outer(self.scale, self.scale)

    @cached_property
    def standard_precisions(self) -> Array:
        """Matrices or, if those are diagonal, their diagonals."""
        if self.is_diagonal:
            return self.scale**2 / self.variances
        return np.linalg.inv(self.standard_covariances)

    def gather(
        self,
        models: Sequence[Model],
        data: Sequences,
        posteriors: Array,
        products: bool,
    ) -> tuple[Moments, float]:
        """Return moments about the unadapted means, and the weighted log likelihood.

        `posteriors` (n_samples, n_models) weighs the samples for `models`, which
        may be adapted already. Without `products`, only diagonal ones give squares.
        """
        size, n_features = self.means.shape
        shape = (size, n_features, n_features) if products else (size, n_features)
        total = Moments(np.zeros(size), np.zeros_like(self.means), np.zeros(shape))
        log_likelihood = 0.0
        for model, weights, *sums in zip(models, posteriors.T, *map(self.split, total)):
            if not weights.any():
                continue
            own = gaussians_of(model)
            if products:
                own = _WithProducts(own.means, own.covariance, own.shape)
                inner = model.emission
                model = model.with_emission(
                    Mixture(inner.weights, own) if isinstance(inner, Mixture) else own
                )
            chosen = replace(data, weights=weights.copy()).take(weights > 0)
            found = collect(model, chosen)
            log_likelihood += found["log_likelihood"][0]
            for name, target in zip(Moments._fields, sums):
                if found[name][0].shape == target.shape:
                    target += found[name][0]
        current = np.concatenate([gaussians_of(model).means for model in models])
        return total.moved(self.means - current), log_likelihood

    def rewritten(self, means: Array, warps: Warps | None = None) -> list[Any]:
        """Return shallow copies of the estimators, with new means and covariances."""
        copies = [copy(estimator) for estimator in self.estimators]
        for estimator, part, own in zip(copies, self.parts, self.split(means)):
            estimator.means_ = own.reshape(part.shape)
        if warps is not None:
            assignments = self.split(warps.assignments)
            for estimator, part, own in zip(copies, self.parts, assignments):
                _warp_covariances(estimator, part, warps.matrices, own)
        return copies


def _warp_covariances(
    estimator: Any, part: Gaussians, matrices: Array, assignments: Array
) -> None:
    """Turn each precision P into A.T P A, in the cheapest structure that is exact."""
    old, shape = part.covariance, part.shape
    gains = np.einsum("cii->ci", matrices)
    only_scales = np.count_nonzero(matrices) == np.count_nonzero(gains)
    if only_scales and (gains == 1).all():
        return
    kind: Any
    if isinstance(old, Diagonal) and only_scales:
        kind, new = "diag", Diagonal(old.values / gains[assignments] ** 2).arrays(shape)
    elif isinstance(old, Diagonal | SharedTransforms):
        inner, chosen = np.eye(shape[-1])[None], np.zeros_like(assignments)
        if isinstance(old, SharedTransforms):
            inner, chosen = old.transforms, old.assignments
        pairs, index = np.unique(
            chosen * len(matrices) + assignments, return_inverse=True
        )
        transforms = inner[pairs // len(matrices)] @ matrices[pairs % len(matrices)]
        kind = "semi-tied"
        new = {"covariances": old.values.reshape(shape), "transforms": transforms}
        if len(pairs) > 1:
            kind, new["assignments"] = SemiTied(len(pairs)), index.reshape(shape[:-1])
    else:
        tied = isinstance(old, Tied) and len(matrices) == 1
        roots = np.linalg.inv(matrices)[[0] if tied else assignments] @ old.cholesky
        kind, structure = ("tied", Tied) if tied else ("full", Full)
        new = structure(roots @ roots.mT).arrays(shape)
    for name in old.names:
        delattr(estimator, f"{name}_")
    estimator.covariance_type = kind
    Engine(estimator).set_arrays(new)
