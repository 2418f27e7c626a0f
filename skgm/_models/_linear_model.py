"""Exact inference in a linear dynamical system."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from .._chains._switching import check_size
from .._data import Array, Sequences
from .._jit import kalman as kernels
from .._jit.kalman_covariances import smooth_covariances
from .._jit.kalman_diffuse import add_diffuse_terms
from .._jit.regression import add_residual_moments
from .._training import Constraints, Parameter, Statistics
from ._causal import Forecast
from ._dynamics import Dynamics, check_growth, draw
from ._dynamics_coordinates import DynamicsCoordinates
from ._dynamics_filters import KalmanFilter
from ._dynamics_identify import unidentified
from ._model import Model
from ._observation import Gaps

# Most filters are steady long before this many frames.
_USUAL_STEPS = 1000
# Holding the basis of n states through quasi-Newton steps costs n^6.
_MAX_HELD_BASIS = 32


class Filtered(NamedTuple):
    """A block after the forward pass. `steps` points each frame into `table`.

    `unseen` tracks what the last sequence has yet to show of a diffuse first state.
    """

    targets: Array
    gaps: Gaps
    table: Array
    states: Array
    scores: Array
    steps: Array
    ends: Array
    unseen: Array | None

    @property
    def means(self) -> Array:
        return self.states[1:, : self.ends.shape[1]].copy()

    @property
    def predicted(self) -> Array:
        return self.states[:-1, self.ends.shape[1] : 2 * self.ends.shape[1]]


class LinearModel(Model):
    """`Dynamics` over frames, of which the columns `inputs` are given, not modelled."""

    emission: Dynamics

    def __init__(self, emission: Dynamics, inputs: Sequence[int] = ()) -> None:
        super().__init__(emission)
        self.inputs = np.array(inputs, int)
        self.outputs = np.delete(
            np.arange(emission.n_outputs + len(inputs)), self.inputs
        )

    @property
    def is_normalized(self) -> bool:
        return not self.emission.diffuse

    @property
    def width(self) -> int:
        n_states = self.emission.n_states
        return n_states * (n_states + 4) + 2 * len(self.outputs) + len(self.inputs)

    def _allocate(self, n_steps: int, *shape: int) -> Array:
        n = self.emission.n_states
        check_size(n_steps, n_steps * n * n * math.prod(shape), "n_states")
        return np.empty((n_steps, *shape, n, n))

    def filter(
        self,
        block: Sequences,
        keep: bool,
        after: tuple[Array, Array, Any] | None = None,
    ) -> Filtered:
        """Run the forward pass; only with `keep` does the table hold every step.

        `after` continues sequences from their last means, their `ends` and `unseen`.
        """
        d, n, n_frames = self.emission, self.emission.n_states, block.n_frames
        outputs, inputs = block.frames, block.frames[:, self.inputs]
        if d.n_inputs:
            outputs = outputs.take(self.outputs, axis=1)
            if np.isnan(inputs).any():
                raise ValueError(
                    "X has NaN in input_columns; only outputs may be missing."
                )
        targets = outputs
        if d.n_inputs or d.observation_offset.any():
            targets = d.shift("observation", inputs)
            np.subtract(outputs, targets, out=targets)
        gaps = Gaps.of(targets, block.has_missing)
        evidence, unseen, n_shared = d.observation.evidence(targets, gaps), None, 0
        if after:
            firsts = after[0] @ d.transition_matrix.T
            firsts += d.shift("transition", inputs[block.offsets[:-1]])
            start, unseen = (firsts, after[1].copy()), after[2]
        else:
            start = d.initial_mean[None], d.roots["initial"][None]
            if len(block) > 1:
                n_shared = min(np.sort(block.lengths)[-2], _USUAL_STEPS)
            if d.diffuse:
                unseen = np.zeros((d.n_outputs + 2 * n, n))
                unseen[: d.n_outputs] = d.observation_matrix
        system = d.transition_matrix, d.roots["transition"], *start
        rank, wide = evidence.targets.shape[1], 2 * n + -2 * n % kernels.LANES
        most = n_frames if keep else 1
        for room in (most if gaps.exist else min(most, _USUAL_STEPS), most):
            table = self._allocate(n_shared + room, 4)
            states = np.zeros((n_frames + 1, wide))
            if d.n_inputs or d.transition_offset.any():
                states[:-1, n : 2 * n] = d.shift("transition", inputs)
            work = (
                np.empty((n_shared + 1, n + rank, wide + rank + -rank % kernels.LANES)),
                np.empty((n_shared + 1, 2)),
                np.empty((n, n)),
                np.empty((2 * n, 2 * n)),
            )
            steps, ends = np.empty(n_frames, np.int64), np.empty((len(block), n, n))
            found = table, states, evidence.table.copy(), steps, ends
            given = *evidence[1:], block.offsets, *system, keep
            if kernels.forward(*given, *work, *found):
                break
        check_growth(states[block.offsets[1:], :n], ends)
        if unseen is not None:
            matrices = d.transition_matrix, d.roots["initial"], unseen
            unseen = add_diffuse_terms(targets, block.offsets, *matrices, found[2])
        return Filtered(targets, gaps, *found, unseen)

    def filtered_covariances(self, run: Filtered, frames: Any = slice(None)) -> Array:
        self._allocate(len(steps := run.steps[frames]))
        roots = run.table[steps, kernels.FILTERED]
        return roots @ roots.mT

    def _expected(self, block: Sequences, states: Array) -> Array:
        shift = self.emission.shift("observation", block.frames[:, self.inputs])
        return states @ self.emission.observation_matrix.T + shift

    def ahead(self, future: Sequences, spread: bool, after: Any) -> Forecast:
        """Predict frames that have only inputs. `after` is as in `filter`."""
        run, system = self.filter(future, spread, after), self.emission
        loadings, means = system.observation_matrix, self._expected(future, run.means)
        variances = np.tile(system.observation_covariance.diagonal(), (len(means), 1))
        if spread:
            seen = loadings @ run.table[run.steps, kernels.FILTERED]
            variances += np.einsum("tij,tij->ti", seen, seen)
        return Forecast(means, variances, None)

    def forecasts(self, block: Sequences, future: Sequences, spread: bool) -> Forecast:
        run = self.filter(block, False)
        last = run.states[block.offsets[1:], : self.emission.n_states]
        return self.ahead(future, spread, (last, run.ends, None))

    def smooth(self, block: Sequences, after: Any = None) -> Filtered:
        """Run both passes, so that `means` are given whole sequences."""
        run = self.filter(block, True, after)
        slopes = np.zeros((self.emission.n_states, run.states.shape[1]))
        kernels.smooth_means(block.offsets, run.table, run.steps, slopes, run.states)
        return run

    def smoothed_covariances(
        self, block: Sequences, run: Filtered, each: bool = True
    ) -> tuple[Array, Array]:
        """Return each frame's covariance if asked, and the kernel's sums of them."""
        n, covariances = self.emission.n_states, self._allocate(block.n_frames * each)
        offsets, steps, places = block.offsets, run.steps, np.arange(len(block))
        if len(block) > 1 and not (each or run.gaps.exist):
            # Complete sequences of one length have the same sums.
            lengths = block.lengths.tolist()
            starts = dict(zip(lengths, offsets.tolist()))
            ranks = {length: rank for rank, length in enumerate(starts)}
            places = np.array([ranks[length] for length in lengths])
            steps = np.concatenate([steps[at : at + k] for k, at in starts.items()])
            offsets = np.array([*accumulate(starts, initial=0)])
        sums, counted = np.zeros((len(offsets) - 1, 5, n, n)), run.gaps.observed
        smooth_covariances(offsets, run.table, steps, counted, sums, covariances)
        return covariances, sums[places]

    def log_likelihoods(self, block: Sequences) -> tuple[Array, Array]:
        totals = np.add.reduceat(self.filter(block, False).scores, block.offsets[:-1])
        return totals, np.ones(len(block), bool)

    def decode(self, block: Sequences) -> tuple[Array, Array]:
        """Return the log density of each sequence with its best path, and the paths."""
        roots = self.emission.roots.values()
        if any(np.triu(root, 1).any() or not root.diagonal().all() for root in roots):
            raise ValueError(
                "A path has no density if transition_covariance or initial_covariance "
                "is singular. predict gives the paths alone."
            )
        run, last = self.smooth(block), block.offsets[1:] - 1
        # The posterior's peak is the product of each state's, given the next state.
        used, places = np.unique(run.steps, return_inverse=True)
        volumes = np.linalg.slogdet(run.table[used, kernels.REST])[1][places]
        final = run.table[run.steps[last], kernels.FILTERED]
        volumes[last] = 2 * np.linalg.slogdet(final)[1]
        terms = run.scores - (volumes + self.emission.n_states * np.log(2 * np.pi)) / 2
        return np.add.reduceat(terms, block.offsets[:-1]), run.means

    def impute(self, block: Sequences) -> Array:
        run, frames = self.smooth(block), block.frames.copy()
        expected = self.emission.observation.errors(run.targets, run.gaps, run.means)
        expected += self._expected(block, run.means)
        outputs = frames[:, self.outputs]
        frames[:, self.outputs] = np.where(np.isnan(outputs), expected, outputs)
        return frames

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        d, run, starts = self.emission, self.smooth(block), block.offsets[:-1]
        covariances, sums = self.smoothed_covariances(block, run, run.gaps.exist)
        n, means = d.n_states, run.states[1:]
        inputs = block.frames.take(self.inputs, axis=1)
        weights, segments = block.frame_weights, block.segments(pooled)
        _, later, earlier, cross, seen = block.weigh(sums, pooled).swapaxes(0, 1)
        observation = d.observation.moments(
            run.targets,
            run.gaps,
            inputs,
            (means, covariances, seen),
            weights * run.gaps.observed if run.gaps.exist else weights,
            segments,
        )
        transition = np.zeros((len(seen), *[2 * n + d.n_inputs + 1] * 2))
        now, past = slice(n), slice(n, 2 * n)
        transition[:, now, now], transition[:, now, past] = later, cross
        transition[:, past, now], transition[:, past, past] = cross.mT, earlier
        transition = d.about_noise("transition", transition)
        weights[starts] = 0.0
        add_residual_moments(
            means[1:],
            means[:-1],
            inputs[1:],
            -d.coefficients("transition"),
            np.sqrt(weights[1:]),
            np.maximum(segments - 1, 0),
            transition,
        )
        each = {
            "counts": block.lengths[:, None],
            "initial": d.first_moments(means[starts, :n], sums[:, 0]),
            "log_likelihood": np.add.reduceat(run.scores, starts),
        }
        own = {name: block.weigh(rows, pooled) for name, rows in each.items()}
        return own | {"transition": transition, "observation": observation}

    def prefers_gradients(self, constraints: Constraints) -> bool:
        is_small = self.emission.n_states <= _MAX_HELD_BASIS
        return is_small or "initial_covariance" not in constraints.frozen

    def coordinates(
        self, statistics: Statistics, constraints: Constraints
    ) -> DynamicsCoordinates:
        return DynamicsCoordinates(
            self.emission, statistics, constraints, self.with_emission
        )

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        fixed = {k: v[0] for k, v in unidentified([self.emission], frozen).items()}
        return [
            replace(parameter, fixed=fixed.get(parameter.name))
            for parameter in self.emission.described(self.inputs.tolist())
            if parameter.free().any()
        ]

    def causal(self, lag: int = 0) -> KalmanFilter:
        return KalmanFilter(self, lag)

    def sample(self, blank: Sequences, rng: np.random.Generator) -> tuple[Array, Array]:
        """Fill in frames that have only inputs, and return them with their states."""
        frames, regimes = blank.frames.copy(), np.zeros(blank.n_frames, np.int64)
        frames[:, self.outputs], states = draw(
            [self.emission], regimes, blank.times, frames[:, self.inputs], rng
        )
        return frames, states
