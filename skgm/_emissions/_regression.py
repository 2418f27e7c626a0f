"""Gaussians whose means are linear in other columns of the frame."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._data import Array, Sequences
from .._jit import gaussian as kernels
from .._jit import missing
from .._training import (
    Constraints,
    ExtendedStep,
    Parameter,
    Statistics,
    index_labels,
    recounted,
    segment_sums,
)
from ._covariance import Covariance, per_frame
from ._emission import mixed_moments
from ._gaussians import Gaussians
from ._scoring import LOG_2PI, centre_of

# Added to a unit diagonal, so that collinear regressors have a solution.
_DAMPING = 1e-11
# The share of an uncentred moment that may be rounding error.
_ROUNDING = 1e-14
# The least noise, as a share of the targets' own variance, where the fit is exact.
_EXACT_FIT = 1e-12


def solve_regression(
    gram: Array,
    cross: Array,
    mask: Array | None = None,
    precisions: Array | None = None,
) -> Array:
    """Return the least-squares coefficients (n, n_targets, n_regressors) of n problems.

    `gram` (n, n_regressors, n_regressors) and `cross` (n, n_targets, n_regressors) are
    weighted sums of products. Coefficients outside `mask`, shaped as `cross`, are 0;
    correlated noise then matters, and `precisions` (n or 1, n_targets, n_targets) gives
    it. The result follows any change of units, and is finite for a singular `gram`.
    """
    if mask is None or mask.all():
        return _solve(gram, cross.mT).mT
    result = np.zeros_like(cross)
    if precisions is None or not np.triu(precisions, 1).any():
        # Each target is then a problem of its own, padded to the most regressors.
        chosen = np.argsort(~mask, axis=2)[..., : mask.sum(axis=2).max()]
        used = np.take_along_axis(mask, chosen, 2)[..., None]
        owners = np.arange(len(gram))[:, None, None, None]
        systems = gram[owners, chosen[..., None], chosen[:, :, None]] * used * used.mT
        solved = _solve(systems, np.take_along_axis(cross, chosen, 2)[..., None])
        np.put_along_axis(result, chosen, solved[..., 0], 2)
        return result
    for k, (i, j) in enumerate(map(np.nonzero, mask)):
        precision = precisions[k % len(precisions)]
        # In the targets' own units, so that the products cannot overflow.
        units = np.sqrt(precision.diagonal())
        precision = precision / units[:, None]
        system = (precision / units)[np.ix_(i, i)] * gram[k][np.ix_(j, j)]
        solved = _solve(system, (precision @ cross[k])[i, j, None])
        result[k, i, j] = solved[:, 0] / units[i]
    return result


def _solve(matrices: Array, right: Array) -> Array:
    squares = np.einsum("...ii->...i", matrices)[..., None]
    units = (squares > 0) / np.sqrt(np.where(squares > 0, squares, 1.0))
    scaled = np.clip(matrices * units * units.mT, -1, 1)
    damped = scaled + _DAMPING * np.eye(matrices.shape[-1])
    return units * np.linalg.solve(damped, units * right)


@dataclass(frozen=True, eq=False)
class Design:
    """Which columns are regressed on which. Training leaves all of it alone.

    Attributes
    ----------
    targets, regressors : integer ndarrays
        Columns of the frames.
    centre, spread : ndarray of shape (n_regressors,)
        The regressors' means and positive variances. A missing regressor is integrated
        out under this Gaussian, anew for each frame.
    ridge : float
        A penalty on the coefficients, worth this many frames in which a regressor has
        its `spread` and no effect.
    """

    targets: Array
    regressors: Array
    centre: Array
    spread: Array
    ridge: float = 0.0


class Regressions(Gaussians):
    """targets = means + coefs @ (regressors - centre) + noise, for each Gaussian.

    `coefs` and `mask` have shape (n_gaussians, n_targets, n_regressors). The public
    arrays are "intercepts", "coefs" and the covariance's; `from_intercepts` takes them.
    Statistics are moments of the residuals followed by the centred regressors.
    """

    def __init__(
        self,
        design: Design,
        means: Array,
        coefs: Array,
        covariance: Covariance,
        shape: tuple[int, ...] | None = None,
        mask: Array | None = None,
    ) -> None:
        super().__init__(means, covariance, shape)
        self.design, self.coefs, self.mask = design, coefs, mask
        self.closed_form &= mask is None or covariance.moments == "diag"

    @classmethod
    def from_intercepts(
        cls, design: Design, intercepts: Array, coefs: Array, *others: Any
    ) -> Self:
        return cls(design, intercepts + coefs @ design.centre, coefs, *others)

    def _with(self, plain: Gaussians, coefs: Array, mask: Array | None) -> Regressions:
        parts = plain.means, coefs, plain.covariance, plain.shape, mask
        return type(self)(self.design, *parts)

    def masked(self, mask: Array) -> Regressions:
        """Allow only the coefficients in `mask`, and drop the others."""
        return self._with(self, self.coefs * mask, mask)

    @property
    def width(self) -> int:
        return len(self.means) + 2 * sum(self.coefs.shape[1:])

    @property
    def intercepts(self) -> Array:
        return self.means - self.coefs @ self.design.centre

    def arrays(self) -> dict[str, Array]:
        return {
            "intercepts": self.intercepts.reshape(self.shape),
            "coefs": self.coefs.reshape(*self.shape, self.coefs.shape[2]),
            **self.covariance.arrays(self.shape),
        }

    def _centred(self, frames: Array) -> Array:
        return frames[:, self.design.regressors] - self.design.centre

    def _means_given(self, frames: Array) -> Array:
        """Regressors that are missing stay at their centre."""
        return (
            self.means[:, None] + np.nan_to_num(self._centred(frames)) @ self.coefs.mT
        )

    def expected(self, block: Sequences, states: Array) -> tuple[Array, Array]:
        variances = self.covariance.variances[:, None]
        return mixed_moments(states, self._means_given(block.frames), variances)

    def _standard_scores(self, block: Sequences) -> Array:
        frames, design = block.frames, self.design
        unknown = np.isnan(self._centred(frames)) * design.spread @ self.coefs.mT**2
        stds = np.sqrt(self.covariance.variances[:, None] + unknown)
        return (frames[:, design.targets] - self._means_given(frames)) / stds

    def gaps(self, frames: Array, gaussian: int) -> Array:
        effects = self._centred(frames) @ self.coefs[gaussian].T
        return frames[:, self.design.targets] - self.means[gaussian] - effects

    # The joint Gaussian of the targets and the regressors

    def _joint_frames(self, block: Sequences) -> tuple[Array, Array]:
        """Return the targets beside the regressors, and which rows are incomplete."""
        frames = block.frames
        columns = np.r_[self.design.targets, self.design.regressors]
        if not np.array_equal(columns, np.arange(frames.shape[1])):
            frames = frames.take(columns, axis=1)
        if not block.has_missing:
            return frames, np.empty(0, int)
        return frames, np.flatnonzero(np.isnan(frames @ np.ones(len(columns))))

    @cached_property
    def _joint_means(self) -> Array:
        return np.hstack(
            [self.means, np.tile(self.design.centre, (len(self.means), 1))]
        )

    @cached_property
    def _whiteners(self) -> Array:
        return self.covariance.whiteners @ _less(self.coefs)[:, : self.shape[-1]]

    @cached_property
    def _precisions(self) -> Array:
        own = np.append(np.zeros(self.shape[-1]), 1 / self.design.spread)
        return self._whiteners.mT @ self._whiteners + np.diag(own)

    def score(self, block: Sequences) -> tuple[Array, Any]:
        frames, incomplete = memo = self._joint_frames(block)
        means, size, design = self._joint_means, self.shape[-1], self.design
        logs = np.resize(self.covariance.log_determinants, len(means))
        centre = centre_of(means)
        shifts = _times(self._whiteners, means - centre)
        spans = kernels.spans_of(self._whiteners)
        table = kernels.whitened_scores(
            frames,
            centre,
            self._whiteners,
            spans,
            shifts,
            -0.5 * (logs + size * LOG_2PI),
        )
        table[:, incomplete] = 0.0
        incomplete = incomplete[~np.isnan(frames[incomplete, :size]).all(axis=1)]
        if len(incomplete):
            holed = frames[incomplete]
            joint = missing.marginal_log_densities(
                holed, means, self._precisions, logs + np.log(design.spread).sum()
            )
            terms = (holed[:, size:] - design.centre) ** 2 / design.spread
            joint += 0.5 * np.nansum(terms + np.log(design.spread) + LOG_2PI, axis=1)
            table[:, incomplete] = joint
        return table, memo

    def statistics(
        self, block: Sequences, posteriors: Array, memo: Any, pooled: bool
    ) -> Statistics:
        frames, incomplete = memo or self._joint_frames(block)
        segments, means = block.segments(pooled), self._joint_means
        n_gaussians, size = means.shape
        counts, holed = segment_sums(posteriors, segments), frames[incomplete]
        set_aside = posteriors.take(incomplete, axis=1)
        if len(incomplete):
            posteriors = posteriors.copy()
            posteriors[:, incomplete] = 0.0
        second = np.zeros((len(counts), n_gaussians, size, size))
        first = kernels.full_moments(frames, posteriors, segments, means, second)
        blank = np.isnan(holed[:, : self.shape[-1]]).all(axis=1) & pooled
        if not blank.all():
            owners = np.searchsorted(segments, incomplete[~blank], "right") - 1
            weights = set_aside.compress(~blank, axis=1)
            missing.add_expected_moments(
                holed[~blank], weights, owners, means, self._precisions, first, second
            )
        to_residuals(self.coefs, first, second)
        if blank.any():
            self._add_blank(holed[blank], set_aside[:, blank], first[0], second[0])
        return {"counts": counts, "first": first, "second": second}

    def _add_blank(
        self, frames: Array, posteriors: Array, first: Array, second: Array
    ) -> None:
        """Add frames with no known target, whose residuals are the noise itself."""
        size, design = self.shape[-1], self.design
        holes = np.isnan(frames[:, size:])
        gaps = np.where(holes, 0.0, frames[:, size:] - design.centre)
        first[:, size:] += posteriors @ gaps
        for moments, weights in zip(second[:, size:, size:], posteriors):
            moments += gaps.T * weights @ gaps
        np.einsum("gii->gi", second)[:, size:] += posteriors @ holes * design.spread
        counts = posteriors.sum(axis=1)[:, None, None]
        second[:, :size, :size] += counts * self.covariance.dense()

    # Training

    def _of_residuals(self, statistics: Statistics) -> Statistics:
        """Return the statistics that plain Gaussians of the residuals would have."""
        size = self.shape[-1]
        second = statistics["second"][..., :size, :size]
        if self.covariance.moments == "diag":
            second = np.einsum("...ii->...i", second)
        elif self.covariance.moments == "pooled":
            second = second.sum(axis=1, keepdims=True)
        first = statistics["first"][..., :size]
        return {"counts": statistics["counts"], "first": first, "second": second}

    def update(self, statistics: Statistics, constraints: Constraints) -> Regressions:
        counts, first, second = (
            statistics[k][0] for k in ("counts", "first", "second")
        )
        size = self.shape[-1]
        design = self.design
        held = "intercepts" in constraints.frozen
        rounding = _ROUNDING * abs(second[:, size:, size:]) * np.eye(len(design.centre))
        if held:
            # The regression then turns about the origin.
            shift = np.append(np.zeros(size), design.centre)
            before, first = first, first + counts[:, None] * shift
            second = (
                second + before[:, :, None] * shift + shift[:, None] * first[:, None]
            )
        if design.ridge:
            imagined = _less(self.coefs)[:, :, size:] * np.sqrt(design.spread)
            second = (
                second + design.ridge * constraints.one_frame * imagined @ imagined.mT
            )
        step = np.zeros_like(self.coefs)
        if "coefs" not in constraints.frozen:
            average = per_frame(counts * (not held), first, np.zeros_like(first))
            scatter = second - average[:, :, None] * first[:, None]
            step = solve_regression(
                scatter[:, size:, size:] + rounding,
                scatter[:, :size, size:],
                self.mask,
                None if self.mask is None else self.covariance.precisions,
            )
        first, second = first.copy(), second.copy()
        # Residuals are differences, which rounding must not leave indefinite.
        squares, targets = np.einsum("gii->gi", abs(second)), np.arange(size)
        terms = np.hypot(self.coefs, step) * np.sqrt(squares[:, None, size:])
        sizes = (terms**2).sum(axis=2) + squares[:, :size]
        to_residuals(step, first, second)
        second[:, targets, targets] += _ROUNDING * sizes
        left = {"counts": counts[None], "first": first[None], "second": second[None]}
        means = self.means + step @ design.centre if held else self.means
        frames = np.where(counts > 1e-10 * counts.max(), counts, np.inf)[:, None]
        squares = np.einsum("gii->gi", second)[:, :size] / frames
        spreads = squares - (first[:, :size] / frames) ** 2 * (not held)
        constraints = replace(
            _of_columns(constraints, design.targets),
            floor=self.floor(counts, spreads, constraints),
            frozen=constraints.frozen | ({"means"} if held else set()),
        )
        noise = Gaussians(means, self.covariance, self.shape)
        plain = noise.update(self._of_residuals(left), constraints)
        return self._with(plain, self.coefs + step, self.mask)

    @property
    def frames_needed(self) -> int:
        return super().frames_needed + int(self._free.sum(axis=2).max(initial=0))

    def floor(self, counts: Array, variances: Array, constraints: Constraints) -> Array:
        """Take the floor's share of the noise's variance, and not of the targets'."""
        own = _of_columns(constraints, self.design.targets)
        if own.summary is None or not counts.any():
            return own.floor
        left = np.average(variances, 0, np.maximum(counts, 0))
        whole = own.summary.scale**2
        lowered = np.maximum(
            own.floor * (np.minimum(left, whole) / whole), _EXACT_FIT * whole
        )
        return np.where(own.summary.varies, np.minimum(own.floor, lowered), own.floor)

    def log_prior(self, constraints: Constraints) -> float:
        if not self.design.ridge:
            return 0.0
        squares = (self.covariance.whiteners @ self.coefs) ** 2 @ self.design.spread
        return -0.5 * self.design.ridge * constraints.one_frame * float(squares.sum())

    def own_statistics(self, statistics: Statistics) -> Statistics:
        """The regressors are spread as in `statistics`, if those hold their moments."""
        counts, size = statistics["counts"][0], self.shape[-1]
        first = np.zeros_like(self._joint_means)
        second = np.zeros((*first.shape, first.shape[1]))
        second[:, size:, size:] = np.diag(self.design.spread)
        if "second" in statistics:
            seen = statistics.get("observed", statistics["counts"])[0]
            first = per_frame(seen, statistics["first"][0], first)
            second = per_frame(seen, statistics["second"][0], second)
        first[:, :size] = second[:, :size] = second[:, :, :size] = 0.0
        second[:, :size, :size] = self.covariance.dense()
        first, second = (first.T * counts).T, (second.T * counts).T
        return {"counts": counts[None], "first": first[None], "second": second[None]}

    def discriminate(
        self,
        numerator: Statistics,
        denominator: Statistics,
        constraints: Constraints,
        step: ExtendedStep,
    ) -> Regressions:
        """Add D of each Gaussian's own frames to the difference, and update."""
        own, rivals = numerator["counts"][0], denominator["counts"][0]
        boost, names = step.boost(own), ("counts", "first", "second")
        gap = {
            k: ((numerator[k][0].T * boost).T - denominator[k][0])[None] for k in names
        }
        both = {k: numerator[k] + denominator[k] for k in names}
        # One more frame, of regressors with their usual spread, keeps this definite.
        extra = self.own_statistics(
            {"counts": np.full((1, len(own)), constraints.one_frame)}
        )
        both = {k: both[k] + extra[k] for k in names}
        one = self.own_statistics(recounted(both, np.ones((1, len(own)))))
        # The least D that leaves the moments of [1, residuals, regressors] definite.
        metric = _bordered(one)
        metric += 1e-12 * metric * np.eye(metric.shape[-1])
        units = np.sqrt(np.einsum("gii->gi", metric))[:, None]
        white = np.linalg.inv(np.linalg.cholesky(metric / units / units.mT)) / units
        least = -np.linalg.eigvalsh(white @ _bordered(gap) @ white.mT)[:, 0]
        constant = step.constant(own * boost, rivals, least)
        smoothed = {k: gap[k] + (one[k][0].T * constant).T for k in names}
        return self.update(smoothed, constraints)

    def take(
        self, gaussians: Array, shape: tuple[int, ...] | None = None
    ) -> Regressions:
        mask = None if self.mask is None else self.mask[gaussians]
        return self._with(super().take(gaussians, shape), self.coefs[gaussians], mask)

    # Other uses

    def impute(self, block: Sequences, posteriors: Array) -> Array:
        """Return the frames with each missing target at its expectation."""
        joint, incomplete = self._joint_frames(block)
        holed, posteriors = joint[incomplete], posteriors.take(incomplete, axis=1)
        expected = posteriors.T @ self._joint_means
        missing.add_expected_gaps(
            holed, posteriors, self._joint_means, self._precisions, expected
        )
        frames, filled = block.frames.copy(), np.where(np.isnan(holed), expected, holed)
        frames[np.ix_(incomplete, self.design.targets)] = filled[:, : self.shape[-1]]
        return frames

    def moments(self) -> tuple[Array, Array]:
        """Return those of the targets when no regressor is known."""
        return (
            self.means,
            self.covariance.variances
            + ((self.coefs * np.sqrt(self.design.spread)) ** 2).sum(axis=-1),
        )

    @property
    def _free(self) -> Array:
        return np.ones(self.coefs.shape, bool) if self.mask is None else self.mask

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        def labels(features: list[str]) -> list[str]:
            owners = index_labels(self.shape[:-1])
            past = self.regressor_labels(features[: self.shape[-1]])
            edges: Any = np.argwhere(self._free) if features else []
            return [f"{owners[g]}_{features[i]}_{past[j]}" for g, i, j in edges]

        def of_targets(inner: Parameter) -> Parameter:
            size, own = self.shape[-1], inner.reading(self._of_residuals)
            return replace(own, labels=lambda names: inner.column_labels(names[:size]))

        arrays = self.arrays()
        means, *noise = map(of_targets, super().parameters(frozen))
        return [
            replace(means, name="intercepts", value=arrays["intercepts"]),
            Parameter(
                "coefs",
                arrays["coefs"],
                self._by_coefs,
                entries=self._public_places()[self._free],
                labels=labels,
            ),
            *noise,
        ]

    def _public_places(self) -> Array:
        """Return where each coefficient is in the flattened public array."""
        return np.arange(self.coefs.size).reshape(self.coefs.shape)

    def _by_coefs(self, statistics: Statistics, natural: bool) -> Array:
        size, design, covariance = self.shape[-1], self.design, self.covariance
        cross = statistics["second"][..., :size, size:]
        if not natural:
            cross = cross + statistics["first"][..., :size, None] * design.centre
            return (covariance.precisions @ cross)[:, self._free]
        scales = np.sqrt(np.einsum("gii->gi", covariance.precisions))[..., None]
        white = covariance.precisions / scales @ cross / np.sqrt(design.spread)
        return white[:, self._free]

    def regressor_labels(self, features: list[str]) -> list[str]:
        return [f"r{column}" for column in range(self.coefs.shape[2])]

    def simulate(
        self, block: Sequences, states: Array, rng: np.random.Generator
    ) -> Array:
        """Draw the targets. Regressors that are missing stay at their centre."""
        frames = self.sample(states, rng)
        gaps = np.nan_to_num(self._centred(block.frames))
        for g, coefs in enumerate(self.coefs):
            frames[states == g] += gaps[states == g] @ coefs.T
        return frames


def to_residuals(coefs: Array, first: Array, second: Array) -> None:
    """Turn moments of [targets, regressors] into those of [residuals, regressors]."""
    size = coefs.shape[1]
    first[..., :size] -= _times(coefs, first[..., size:])
    second[..., :size, :] -= coefs @ second[..., size:, :]
    second[..., :size] -= second[..., size:] @ coefs.mT


def _of_columns(constraints: Constraints, columns: Array) -> Constraints:
    """Narrow a floor and a summary of whole frames. Either may be narrow already."""
    if len(constraints.floor) > len(columns):
        constraints = replace(constraints, floor=constraints.floor[columns])
    summary = constraints.summary
    if summary is not None and len(summary.mean) > len(columns):
        names = ("mean", "std", "scale", "varies", "sample")
        narrow = {name: getattr(summary, name)[..., columns] for name in names}
        constraints = replace(constraints, summary=replace(summary, **narrow))
    return constraints


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]


def _less(coefs: Array) -> Array:
    """Return the maps from [targets, regressors] to [residuals, regressors]."""
    n_gaussians, n_targets, n_regressors = coefs.shape
    maps = np.tile(np.eye(n_targets + n_regressors), (n_gaussians, 1, 1))
    maps[:, :n_targets, n_targets:] = -coefs
    return maps


def _bordered(statistics: Statistics) -> Array:
    """Return the second moments of the columns with a 1 before them."""
    counts, first, second = (statistics[k][0] for k in ("counts", "first", "second"))
    return np.block(
        [[counts[:, None, None], first[:, None]], [first[:, :, None], second]]
    )
