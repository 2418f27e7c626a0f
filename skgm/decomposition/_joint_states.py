"""Exact inference over the joint states of sources that are mixtures of Gaussians.

A row is first inferred as if each source were one Gaussian. Each joint state then tilts
that posterior, by the ratio of its own prior to the Gaussian one. The tilt depends on
the row only through its cue: 1, and the standardised posterior means of the sources.
So the states' scores are one matrix product with the cues' squares, and their
statistics a second.

Arrays have a first axis of groups, whose rows have the same entries missing.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from .._data import Array
from .._jit.softmax import responsibilities_of
from .._training import Statistics
from ._model import Posterior


@cache
def _choices(n_sources: int, n_mix: int) -> Array:
    return np.arange(n_mix**n_sources)[:, None] // n_mix ** np.arange(n_sources) % n_mix


@cache
def _pairs(size: int) -> tuple[Array, Array, Array]:
    """Return the indices of a triangle, and the place in it of each cell."""
    left, right = np.triu_indices(size)
    places = np.empty((size, size), np.intp)
    places[left, right] = places[right, left] = np.arange(len(left))
    return left, right, places


class JointStates:
    """Every choice of one Gaussian a source, from arrays of shape (n_sources, n_mix).

    `means` and `variances` have shape (n_states, n_sources), in standard units.
    """

    def __init__(self, weights: Array, means: Array, variances: Array) -> None:
        self.choices, self.n_mix = _choices(*weights.shape), weights.shape[1]
        centres = np.vecdot(weights, means)
        means = means - centres[:, None]
        spreads = np.vecdot(weights, variances + means**2)
        self.moments, self.stds = (centres, spreads), np.sqrt(spreads)
        chosen = np.arange(len(weights)), self.choices
        self.log_priors = np.log(weights)[chosen].sum(axis=1)
        self.means = means[chosen] / self.stds
        self.variances = variances[chosen] / spreads


class Tilts:
    """What each state does to Gaussian posteriors whose covariances are `spreads`."""

    def __init__(self, states: JointStates, spreads: Array) -> None:
        self.states, size = states, len(states.stds)
        # The covariances of the hidden variables with the standardised sources.
        self.reach = spreads[:, :, :size] / states.stds
        own = self.reach[:, :size] / states.stds[:, None]
        means, excess = states.means, 1 / states.variances - 1
        stiffness = np.eye(size) + own[:, None] * excess[:, None]
        keeps = np.linalg.inv(stiffness)
        self.bends = excess[..., None] * keeps
        self.variances = np.einsum("gqij,gji->gqi", keeps, own)
        # The log of the tilt is quadratic in the sources' means, with this Hessian,
        # negated. It has these values and slopes at the state's own means, and at 0.
        slopes = np.einsum("qi,gqij->gqj", means, keeps)
        values = 0.5 * (
            np.vecdot(means + slopes @ own, means)
            - np.log(states.variances).sum(axis=1)
            - np.linalg.slogdet(stiffness)[1]
        )
        pulls = np.einsum("gqij,qj->gqi", self.bends, means)
        values -= np.vecdot(slopes + pulls / 2, means)
        slopes += pulls
        # Times a cue, these give the slope, and `reach` times that moves the means.
        self.gradients = np.concatenate([slopes[..., None], -self.bends], axis=-1)
        left, right, _ = _pairs(size)
        squares = self.bends[..., left, right] * np.where(left == right, -0.5, -1)
        self.scores = np.concatenate([values[..., None], slopes, squares], axis=-1)

    @cached_property
    def moves(self) -> Array:
        """Map a cue to each state's change of the hidden variables' means."""
        return self.reach[:, None] @ self.gradients

    def apply(self, gaussian: Posterior) -> MixedPosterior:
        states, (n_groups, n_states, size, _) = self.states, self.gradients.shape
        cues = np.ones((size + 1, len(gaussian.rows)))
        cues[1:] = ((gaussian.means[:, :size] - states.moments[0]) / states.stds).T
        cues = cues.reshape(size + 1, n_groups, -1).swapaxes(0, 1)
        left, right, _ = _pairs(size + 1)
        squares = cues[:, left] * cues[:, right]
        table = np.empty((n_states, len(gaussian.rows)))
        posteriors = table.reshape(n_states, n_groups, -1).swapaxes(0, 1)
        np.matmul(self.scores, squares, out=posteriors)
        ratios = responsibilities_of(table, states.log_priors[None])[0]
        gradients = self.gradients.reshape(n_groups, n_states, -1).mT @ posteriors
        gradients = gradients.reshape(n_groups, size, size + 1, -1)
        shifts = self.reach @ np.einsum("gicn,gcn->gin", gradients, cues)
        return MixedPosterior(
            gaussian.rows,
            gaussian.centred,
            gaussian.observed,
            gaussian.log_likelihoods + ratios,
            gaussian.means + shifts.mT.reshape(gaussian.means.shape),
            gaussian.spreads,
            self,
            posteriors,
            squares,
            cues,
            shifts,
        )


@dataclass(frozen=True, eq=False)
class MixedPosterior(Posterior):
    """A Gaussian in each joint state. The last axis of the new arrays is the row."""

    tilts: Tilts
    posteriors: Array  # Of each state.
    squares: Array  # Of the cues.
    cues: Array
    shifts: Array  # Of the means, from those under the Gaussian prior.

    def _narrowing(self, posteriors: Array) -> Array:
        """Sum what the states take from `spreads`, given (groups, n, n_states)."""
        reach, bends = self.tilts.reach[:, None], self.tilts.bends
        mixed = posteriors @ bends.reshape(*bends.shape[:2], -1)
        return reach @ mixed.reshape(*posteriors.shape[:2], *bends.shape[2:]) @ reach.mT

    @property
    def covariances(self) -> Array:
        posteriors = self.posteriors.mT
        gaps = self.tilts.moves @ self.cues[:, None] - self.shifts[:, None]
        gaps = np.ascontiguousarray(np.moveaxis(gaps, -1, 1))
        change = gaps.mT @ (posteriors[..., None] * gaps) - self._narrowing(posteriors)
        return self.spreads + change.reshape(-1, *self.spreads.shape[1:])

    def sums(self, weights: Array) -> Statistics:
        """Add "sources": each Gaussian's count, and two moments about its mean."""
        tilts, states = self.tilts, self.tilts.states
        n_groups, n_hidden, size = tilts.reach.shape
        by_group = weights.reshape(n_groups, 1, -1)
        moments = (self.posteriors @ (self.squares * by_group).mT)[
            ..., _pairs(size + 1)[2]
        ]
        counts = moments[..., 0, 0]
        moves, moved = (
            each.swapaxes(1, 2).reshape(n_groups, n_hidden, -1)
            for each in (tilts.moves, tilts.moves @ moments)
        )
        change = moved @ moves.mT - (self.shifts * by_group) @ self.shifts.mT
        change -= self._narrowing(counts[:, None])[:, 0]

        stds = states.stds[:, None]
        gaps = tilts.moves[:, :, :size] / stds + np.eye(size, size + 1, 1)
        gaps[..., 0] -= states.means
        products, counts = gaps @ moments, counts[..., None]
        second = np.einsum("gqic,gqic->gqi", products, gaps) + counts * tilts.variances
        terms = np.broadcast_arrays(counts, products[..., 0], second)
        uses = states.choices.T[..., None] == np.arange(states.n_mix)
        sources = (np.sum(terms, axis=1).transpose(2, 0, 1) @ uses).swapaxes(0, 1)
        return {
            "covariances": super().sums(weights)["covariances"] + change,
            "sources": sources * stds ** np.arange(3)[:, None, None],
        }
