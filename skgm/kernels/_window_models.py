"""One small mixture over one view of the windows at one time scale."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._data import Array, Sequences
from .._jit import padded
from .._jit import windows as kernels
from .._jit.softmax import responsibilities_of

VIEWS = {
    "level": kernels.LEVEL,
    "shape": kernels.SHAPE,
    "change": kernels.CHANGE,
    "frame": kernels.LEVEL,
}
_MOST_WINDOWS = 3000
_MOST_DIMENSIONS = 32
_N_ITERATIONS = 6
_VARIANCE_FLOOR = 0.001
# Windows smaller than this fraction of a large one count as flat, and have no shape.
_FLAT = 0.02
# Posteriors are raised to this power, so that a window counts for several Gaussians.
_SOFTENING = 0.5
_GOLDEN = 0.6180339887498949


class Windows(NamedTuple):
    """The windows of some sequences. `presence` weighs them, if there were gaps."""

    grid: Array
    starts: Array
    bounds: Array
    stride: int
    step: int
    n_taps: int
    presence: Array | None

    @classmethod
    def of(
        cls,
        data: Sequences,
        presence: Array | None,
        dilation: int,
        stride: int,
        n_taps: int,
    ) -> Windows:
        """Place taps `dilation` frames apart, and a window at each `stride`."""
        step, offsets = dilation // stride, data.offsets
        reach, span = n_taps // 2 * step, n_taps * dilation
        found = kernels.box_means(data.frames, offsets, dilation, stride, reach)
        if presence is not None:
            # A window that is half guessed says much less than half as much.
            presence = kernels.box_means(presence, offsets, span, stride, 0)[0][0] ** 4
        return cls(*found, stride, step, n_taps, presence)


class WindowModel:
    """A projection of windows, and diagonal Gaussians over the result."""

    def __init__(
        self,
        view: str,
        floor: float,
        projection: Array,
        weights: Array,
        means: Array,
        variances: Array,
    ) -> None:
        self.view, self.floor, self.projection = view, floor, projection
        self.weights, self.means, self.variances = weights, means, variances

    @classmethod
    def fit(
        cls, windows: Windows, weights: Array, view: str, n_components: int
    ) -> WindowModel:
        """Fit to a bounded sample of the windows, given the sequences' weights."""
        masses = np.repeat(weights, np.diff(windows.bounds))
        if windows.presence is not None:
            masses = masses * (windows.presence + 1e-9)
        chosen = _scatter(len(masses), _MOST_WINDOWS)
        masses = masses[chosen] / masses[chosen].sum()
        n_channels, floor = len(windows.grid), 0.0
        table = np.empty((n_channels * windows.n_taps + 2, len(chosen)))
        place = windows.grid, windows.starts[chosen], windows.step, VIEWS[view]
        if view == "shape":
            kernels.fill_windows(*place, 1e-9, table)
            sizes = np.sort(table[-2, table[-2] > np.log(1e-6)])
            floor = _FLAT * np.exp(sizes[3 * len(sizes) // 4] if len(sizes) else 0.0)
        kernels.fill_windows(*place, floor, table)
        most = min(5 * n_channels + 4, _MOST_DIMENSIONS)
        projection = _whitening(table, masses, None if view == "frame" else most)
        mixture = _train(projection @ table, masses, n_components)
        return cls(view, float(floor), projection, *mixture)

    @cached_property
    def _scorer(self) -> Array:
        return _SOFTENING * _log_density(self.weights, self.means, self.variances)

    @cached_property
    def _columns(self) -> Array:
        rows = [self.weights, self.means.T, self.variances.T**-0.5]
        return np.ascontiguousarray(np.vstack(rows))

    def posteriors(self, windows: Windows) -> tuple[Array, Array]:
        """Return the terms [1, z, z * z] and the responsibilities, a column each."""
        terms, responsibilities = kernels.score_windows(
            windows.grid,
            windows.starts,
            windows.step,
            VIEWS[self.view],
            self.floor,
            self.projection,
            self._scorer,
        )
        responsibilities_of(responsibilities, np.zeros((1, len(responsibilities))))
        if windows.presence is not None:
            responsibilities[:, : len(windows.starts)] *= windows.presence
        return terms, responsibilities

    def pool(self, terms: Array, responsibilities: Array, bounds: Array) -> Array:
        """Return mean scores, (n_sequences, n_poolings, n_terms, n_components)."""
        pooled = np.empty((len(bounds) - 1, kernels.N_POOLINGS, *self._columns.shape))
        kernels.pool_scores(terms, responsibilities, bounds, self._columns, pooled)
        return pooled

    def heights(self, terms: Array, windows: Windows) -> Array:
        """Return z and then -z, but -inf for windows that gaps have spoiled most."""
        z = terms[1 : 1 + len(self.projection), : len(windows.starts)]
        heights, bounds = np.concatenate([z, -z]), windows.bounds
        if windows.presence is not None:
            best = np.maximum.reduceat(windows.presence, bounds[:-1])
            heights[
                :, windows.presence < np.repeat(best, np.diff(bounds)) / 2
            ] = -np.inf
        return heights


def _scatter(count: int, most: int) -> Array:
    """Choose one index from each of `most` even runs, in step with no period."""
    if count <= most:
        return np.arange(count)
    runs = np.arange(most)
    return ((runs + runs * _GOLDEN % 1) * (count / most)).astype(int)


def _whitening(table: Array, masses: Array, most: int | None) -> Array:
    """Return the affine map to `most` principal axes. None only standardises."""
    mean = table[:-1] @ masses
    gaps = (table[:-1] - mean[:, None]) * np.sqrt(masses)
    if most is None:
        values, axes = np.einsum("ij,ij->i", gaps, gaps), np.eye(len(gaps))
    else:
        values, axes = np.linalg.eigh(gaps @ gaps.T)
        values, axes = values[: -most - 1 : -1], axes[:, : -most - 1 : -1]
        # An eigenvector's sign is arbitrary, and must not follow the rounding.
        axes = axes * np.where(np.cos(np.arange(len(axes))) @ axes < 0, -1, 1)
    kept = values > max(1e-7 * values.max(), 1e-12)
    if not kept.any():
        return np.zeros((1, len(table)))
    axes = (axes[:, kept] / np.sqrt(values[kept])).T
    return np.ascontiguousarray(np.column_stack([axes, -axes @ mean]))


def _log_density(weights: Array, means: Array, variances: Array) -> Array:
    """Return the matrix that maps [1, z, z * z] to the Gaussians' log densities."""
    linear = means / variances
    constant = np.log(weights) - (np.log(variances) + linear * means).sum(axis=1) / 2
    return np.concatenate([constant[:, None], linear, -0.5 / variances], axis=1)


def _train(points: Array, masses: Array, n_components: int) -> tuple[Array, ...]:
    """Run a few steps of EM on white points, a column each.

    A fit needs dozens of rough mixtures. The EM driver takes twice as long over these
    steps, which would add two fifths to a small fit.
    """
    size, count = points.shape
    terms = np.concatenate([np.ones((1, count)), points, points * points])
    terms, weighted = padded(terms), padded(np.ascontiguousarray((terms * masses).T))
    first = (np.arange(1, n_components + 1) * _GOLDEN % 1 * count).astype(int)
    means, weights = points.T[first], np.full(n_components, 1 / n_components)
    variances, flat = np.full(means.shape, 0.5), np.zeros((1, n_components))
    for _ in range(_N_ITERATIONS):
        table = kernels.thin_product(_log_density(weights, means, variances), terms)
        responsibilities_of(table, flat)
        sums = kernels.thin_product(table[:, :count], weighted)[:, : 1 + 2 * size]
        weights = sums[:, 0] + 1e-9
        sums /= weights[:, None]
        means = sums[:, 1 : 1 + size]
        variances = np.maximum(sums[:, 1 + size :] - means**2, 0) + _VARIANCE_FLOOR
    return weights / weights.sum(), means.copy(), variances
