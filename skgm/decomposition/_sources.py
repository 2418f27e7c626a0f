"""Factor models whose sources are independent mixtures of Gaussians."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import polar

from .._data import Array, Sequences
from .._training import Constraints, Statistics, reestimate, run_em
from ._joint_states import JointStates, Tilts
from ._model import FactorModel, Posterior
from ._solvers import fit_factors, in_standard_form, signs_of, summary_of

_START_ROWS = 4096


@dataclass(frozen=True, eq=False)
class SourceModel(FactorModel):
    """The sources are the factors. Their arrays have shape (n_sources, n_mix)."""

    rough_tol = 1e-4
    crawls = True

    fields: ClassVar[dict[str, str]] = FactorModel.fields | {
        f"source_{name}": name for name in ("weights", "means", "variances")
    }
    # The name of the array that multiplies the sources.
    mixing: ClassVar[str] = "components"

    weights: Array
    means: Array
    variances: Array

    @cached_property
    def _joint(self) -> JointStates:
        return JointStates(self.weights, self.means, self.variances)

    @property
    def _further_variances(self) -> Array:
        """Those of any hidden Gaussians that follow the sources in `prior`."""
        return np.zeros(0)

    @cached_property
    def prior(self) -> tuple[Array, Array]:
        (means, variances), further = self._joint.moments, self._further_variances
        return np.append(means, 0 * further), np.append(variances, further)

    @property
    def width(self) -> int:
        return super().width + len(self._joint.choices) // 4

    def _row_cells(self, has_gaps: bool) -> int:
        each = 4 * len(self.loadings) * (len(self.weights) + 1) if has_gaps else 1
        return super()._row_cells(has_gaps) + each * len(self._joint.choices)

    @cached_property
    def _complete_tilts(self) -> Tilts:
        return Tilts(self._joint, self._complete_spreads[0])

    def _posterior(
        self, rows: Array, centred: Array, observed: Array, scored: bool
    ) -> Posterior:
        gaussian = super()._posterior(rows, centred, observed, True)
        if observed.all():
            return self._complete_tilts.apply(gaussian)
        return Tilts(self._joint, gaussian.spreads).apply(gaussian)

    def draw_factors(self, n_samples: int, rng: np.random.Generator) -> Array:
        priors, (means, variances) = np.exp(self._joint.log_priors), self.prior
        states = rng.choice(len(priors), n_samples, p=priors / priors.sum())
        chosen = np.arange(len(self.weights)), self._joint.choices[states]
        means, variances = np.tile([[means], [variances]], (1, n_samples, 1))
        means[:, : len(self.weights)] = self.means[chosen]
        variances[:, : len(self.weights)] = self.variances[chosen]
        return rng.normal(means, np.sqrt(variances), means.shape)

    def invariances(self, frozen: frozenset[str]) -> tuple[bool, bool]:
        """Tell whether other arrays can undo a shift of a source, and a scaling."""
        return (
            not frozen & {"mean", "source_means"},
            not frozen & {self.mixing, "source_means", "source_variances"},
        )

    def with_new_sources(
        self, statistics: Statistics, constraints: Constraints
    ) -> tuple[Self, Array, Array]:
        """Return standardised new sources, and the mean and deviation taken out.

        They are standardised only as far as the frozen arrays allow.
        """
        counts, first, second = statistics["sources"][0]
        frozen, weights, steps = constraints.frozen, self.weights, 0 * first
        if "source_weights" not in frozen:
            weights = reestimate(counts, weights)
        if "source_means" not in frozen:
            steps = first / counts
        # Standardising may have taken a variance under the floor. Lifting it back
        # could lower the likelihood.
        floor = (constraints.floor / summary_of(constraints).std ** 2).min()
        variances = self.variances
        if "source_variances" not in frozen:
            spreads = (second - 2 * steps * first) / counts + steps**2
            variances = np.maximum(spreads, np.minimum(floor, variances))
        shifts, scales = self.invariances(frozen)
        means = self.means + steps
        centres = np.vecdot(weights, means)
        spreads = np.vecdot(weights, variances + (means - centres[:, None]) ** 2)
        centres, stds = centres * shifts, np.sqrt(spreads)[:, None] ** scales
        means = means - centres[:, None]
        model = replace(
            self, weights=weights, means=means / stds, variances=variances / stds**2
        )
        return model, centres, stds

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        model = self._regress(statistics, constraints, np.eye(len(self.weights) + 1))
        model, centres, stds = model.with_new_sources(statistics, constraints)
        return replace(
            model,
            mean=model.mean + centres @ model.components,
            components=stds * model.components,
        )


@dataclass(frozen=True, eq=False)
class MultilevelModel(SourceModel):
    """The factors are sources @ upper + noise; inference is of sources and noise."""

    fields: ClassVar[dict[str, str]] = SourceModel.fields | {
        "hidden_components": "upper",
        "hidden_noise_variance": "upper_noise",
    }
    mixing: ClassVar[str] = "hidden_components"

    upper: Array
    upper_noise: Array

    @property
    def _further_variances(self) -> Array:
        return self.upper_noise

    @cached_property
    def to_factors(self) -> Array:
        return np.vstack([self.upper, np.eye(len(self.upper_noise))])

    @cached_property
    def loadings(self) -> Array:
        return self.to_factors @ self.components

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        inputs = np.pad(self.to_factors, ((1, 0), (1, 0)))
        inputs[0, 0] = 1
        model = self._regress(statistics, constraints, inputs)
        model, centres, stds = model.with_new_sources(statistics, constraints)
        # Whatever part of the factors' noise the sources predict belongs in `upper`.
        gram, top = statistics["gram"][0], len(self.upper) + 1
        frozen, slopes = constraints.frozen, np.zeros((top, len(self.upper_noise)))
        free = np.full(top, "hidden_components" not in frozen)
        free[0] = "mean" not in frozen
        own, cross = gram[:top, :top][free][:, free], gram[:top, top:][free]
        slopes[free] = np.linalg.solve(own, cross)
        errors = gram.diagonal()[top:] - (slopes * gram[:top, top:]).sum(axis=0)
        upper, noise = self.upper + slopes[1:], self.upper_noise
        if "hidden_noise_variance" not in frozen:
            noise = np.maximum(errors / gram[0, 0], 1e-10)
        return replace(
            model,
            mean=model.mean + (slopes[0] + centres @ upper) @ model.components,
            upper=stds * upper,
            upper_noise=noise,
        )


def start_sources(
    data: Sequences,
    n_factors: int,
    n_sources: int,
    n_mix: int,
    constraints: Constraints,
    rng: np.random.Generator,
) -> SourceModel:
    """Turn Gaussian factors by FastICA, and make the least Gaussian ones sources."""
    summary = summary_of(constraints)
    # Stopping early keeps the noise away from zero, where EM would crawl.
    model = fit_factors(data, n_factors, constraints, 8, 1e-4).model
    if (data.n_features - n_factors) ** 2 < data.n_features + n_factors:
        # Covariances alone cannot find the noise here, so it starts small.
        small = np.maximum(model.noise / 10, constraints.floor)
        model = fit_factors(data, n_factors, constraints, 1, 1e-4, small).model
    if data.has_missing:
        model = run_em(model, data, constraints, max_iter=10, tol=1e-4).model
    model = in_standard_form(model, summary.std)

    ranks = summary.sample_weights.cumsum() / summary.sample_weights.sum()
    picks = np.searchsorted(ranks, (np.arange(_START_ROWS) + 0.5) / _START_ROWS)
    sample = Sequences.from_rows(summary.sample[picks], data.has_missing)
    scores = np.concatenate([part.means for part in model.infer(sample)])
    scores -= scores.mean(axis=0)
    values, vectors = np.linalg.eigh(scores.T @ scores / len(scores))
    turn = np.eye(n_factors)
    if n_factors > 1 and values[0] > 1e-8:
        white = scores @ (vectors / np.sqrt(values) @ vectors.T)
        turn = _unmix(white, rng.normal(size=turn.shape))
    turn = turn * signs_of(turn @ model.components / summary.std)[:, None]
    scores = scores @ turn.T
    scores /= np.maximum(scores.std(axis=0), 1e-8)
    # Hyvarinen's approximation of negentropy, from an odd and an even function.
    bells = np.exp(-(scores**2) / 2)
    odd, even = (scores * bells).mean(axis=0), bells.mean(axis=0) - np.sqrt(0.5)
    order = np.argsort(-(7.41 * odd**2 + 33.67 * even**2))
    mixtures = [_start_mixture(scores[:, k], n_mix) for k in order[:n_sources]]
    return SourceModel(
        model.mean,
        turn[order] @ model.components,
        model.noise,
        False,
        *np.stack(mixtures, axis=1),
    )


def _unmix(white: Array, turn: Array) -> Array:
    """Take FastICA's fixed-point steps. scikit-learn's warn on Gaussian sources."""
    turn = polar(turn)[0]
    for _ in range(50):
        slopes = np.tanh(turn @ white.T)
        bends = (1 - slopes**2).mean(axis=1, keepdims=True)
        step = slopes @ white / len(white) - bends * turn
        before, turn = turn, polar(step)[0]
        if np.abs((turn * before).sum(axis=1)).min() > 1 - 1e-4:
            break
    return turn


def _start_mixture(values: Array, n_mix: int) -> Array:
    """Group standardised values by place or, if their tails are heavy, by size."""
    heavy = (values**4).mean() > 3.5 + (values**3).mean() ** 2
    groups = np.array_split(values[np.argsort(abs(values) if heavy else values)], n_mix)
    return np.transpose([(1 / n_mix, g.mean(), g.var() + 0.05) for g in groups])
