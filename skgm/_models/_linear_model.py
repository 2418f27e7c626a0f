"""Exact inference in a linear dynamical system."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from .._data import Array, Sequences
from .._jit import kalman as kernels
from .._jit.kalman_covariances import smooth_covariances
from .._jit.kalman_diffuse import add_diffuse_terms
from .._jit.regression import add_residual_moments
from .._training import Constraints, ExtendedStep, Parameter, Statistics
from ._causal import Forecast
from ._dynamics import COEFFICIENTS, Dynamics, square_root
from ._dynamics_coordinates import DynamicsCoordinates
from ._dynamics_filters import KalmanFilter
from ._dynamics_identify import hold_origin, unidentified
from ._model import Model

# The most numbers in the covariances of one sequence: 8 GB.
_MAX_CELLS = 1_000_000_000
# Most filters are steady long before this many frames.
_USUAL_STEPS = 1000
# Holding the basis of n states through quasi-Newton steps costs n^6.
_MAX_HELD_BASIS = 32


class Filtered(NamedTuple):
    """A block after the forward pass. `steps` points each frame into `table`.

    `unseen` tracks what the last sequence has yet to show of a diffuse first state.
    """

    targets: Array
    table: Array
    predicted: Array
    means: Array
    scores: Array
    steps: Array
    ends: Array
    unseen: Array | None = None


class LinearModel(Model):
    """`Dynamics` over frames, of which the columns `inputs` are given, not modelled."""

    # Score spaces look here for the owner of the parameters.
    emission: Any

    def __init__(self, dynamics: Dynamics, inputs: Sequence[int] = ()) -> None:
        self.dynamics = self.emission = dynamics
        self.inputs = np.array(inputs, int)
        self.outputs = np.delete(
            np.arange(dynamics.n_outputs + len(inputs)), self.inputs
        )

    @property
    def is_normalized(self) -> bool:
        return not self.dynamics.diffuse

    @property
    def width(self) -> int:
        n_states = self.dynamics.n_states
        return n_states * (n_states + 4) + 2 * len(self.outputs) + len(self.inputs)

    def arrays(self) -> dict[str, Array]:
        return self.dynamics.arrays()

    @cached_property
    def _roots(self) -> dict[str, Array]:
        arrays = self.arrays()
        return {p: square_root(arrays[f"{p}_covariance"]) for p in COEFFICIENTS}

    def shift(self, part: str, inputs: Array) -> Array:
        """Return what the inputs and the offset add to the states or the outputs."""
        _, slopes, offset = (getattr(self.dynamics, n) for n in COEFFICIENTS[part])
        return inputs @ slopes.T + offset if len(self.inputs) else offset

    def _shifts(self, part: str, inputs: Array) -> Array:
        """Return `shift` with a row a frame, as short rows broadcast slowly."""
        shift = self.shift(part, inputs)
        return shift if len(self.inputs) else shift[None].repeat(len(inputs), axis=0)

    def _allocate(self, n_steps: int, *shape: int) -> Array:
        n = self.dynamics.n_states
        if (size := n_steps * n * n * int(np.prod(shape))) > _MAX_CELLS:
            raise ValueError(
                f"The covariances of {n} states over {n_steps} frames would take "
                f"{size * 8e-9:.0f} GB, over the limit of {_MAX_CELLS * 8e-9:.0f} GB. "
                "Use fewer states, or cut the sequences into shorter ones."
            )
        return np.empty((n_steps, *shape, n, n))

    def filter(
        self,
        block: Sequences,
        keep: bool,
        after: tuple[Array, Array, Any] | None = None,
    ) -> Filtered:
        """Run the forward pass; only with `keep` does the table hold every step.

        `after` continues a sequence from its last mean, its row of `ends` and `unseen`.
        """
        d, frames, n = self.dynamics, block.frames, self.dynamics.n_states
        inputs = frames[:, self.inputs]
        if np.isnan(inputs).any():
            raise ValueError("X has NaN in input_columns; only outputs may be missing.")
        outputs = frames.take(self.outputs, axis=1) if len(self.inputs) else frames
        targets = self._shifts("observation", inputs)
        np.subtract(outputs, targets, out=targets)
        matrices = d.transition_matrix, self._roots["transition"], d.observation_matrix
        first_root = self._roots["initial"] if after is None else after[1].copy()
        system = (*matrices, d.observation_covariance, first_root)
        n_shared = int(np.sort(block.lengths)[-2]) if len(block) > 1 else 0
        n_shared = min(n_shared, _USUAL_STEPS)
        most = len(frames) if keep else 1
        for room in (most if block.has_missing else min(most, _USUAL_STEPS), most):
            table = self._allocate(n_shared + room, 4)
            predicted = self._shifts("transition", inputs)
            if after is None:
                predicted[block.offsets[:-1]] = d.initial_mean
            else:
                predicted[0] += d.transition_matrix @ after[0]
            results = (
                predicted,
                np.empty_like(predicted),
                np.empty(len(frames)),
                np.empty(len(frames), np.int64),
                np.empty((len(block), n, n)),
            )
            if kernels.forward(
                targets, block.offsets, system, n_shared, keep, table, results
            ):
                break
        run = Filtered(targets, table, *results)
        _check_growth(run.means[block.offsets[1:] - 1], run.ends)
        unseen = after[2] if after else None
        if d.diffuse and not after:
            unseen = np.vstack([d.observation_matrix, np.zeros((2 * n, n))])
        if unseen is not None:
            start = d.transition_matrix, self._roots["initial"], unseen
            unseen = add_diffuse_terms(targets, block.offsets, *start, run.scores)
        return run._replace(unseen=unseen)

    def filtered_covariances(self, run: Filtered, frames: Any = slice(None)) -> Array:
        self._allocate(len(steps := run.steps[frames]))
        roots = run.table[steps, kernels.FILTERED]
        return roots @ roots.mT

    def expected(
        self, block: Sequences, frames: Any, spread: bool, after: Any = None
    ) -> tuple[Array, Array]:
        """Return the outputs' means and variances in some frames that lack them."""
        run, system = self.filter(block, spread, after), self.dynamics
        loadings, noise = system.observation_matrix, system.observation_covariance
        means = run.means[frames] @ loadings.T
        means += self.shift("observation", block.frames[frames][:, self.inputs])
        variances = np.broadcast_to(noise.diagonal(), means.shape)
        if spread:
            seen = loadings @ self.filtered_covariances(run, frames)
            variances = variances + (seen * loadings).sum(axis=2)
        return means, variances

    def forecasts(self, block: Sequences, future: Sequences, spread: bool) -> Forecast:
        if len(block) == 1:
            # A long sequence then needs no table of all its covariances.
            return super().forecasts(block, future, spread)
        n_steps = future.lengths[0]
        joined = block.continued(future.frames.reshape(len(block), n_steps, -1))
        return Forecast(*self.expected(joined, joined.room <= n_steps, spread), None)

    def smooth(self, block: Sequences, after: Any = None) -> Filtered:
        """Run both passes, so that `means` are given whole sequences."""
        run = self.filter(block, True, after)
        kernels.smooth_means(
            block.offsets, run.table, run.steps, run.predicted, run.means
        )
        return run

    def smoothed_covariances(
        self, block: Sequences, run: Filtered, each: bool = True
    ) -> tuple[Array, Array]:
        """Return each frame's covariance if asked, and the kernel's sums of them."""
        n, covariances = self.dynamics.n_states, self._allocate(block.n_frames * each)
        offsets, steps, places = block.offsets, run.steps, np.arange(len(block))
        if len(block) > 1 and not (each or block.has_missing):
            # Complete sequences of one length have the same sums.
            lengths, firsts, places = np.unique(
                block.lengths, return_index=True, return_inverse=True
            )
            spans = zip(offsets[firsts].tolist(), lengths.tolist())
            steps = np.concatenate([steps[at : at + length] for at, length in spans])
            offsets = np.append(0, lengths.cumsum())
        sums, complete = (
            np.zeros((len(offsets) - 1, 5, n, n)),
            np.ones(len(steps), bool),
        )
        if block.has_missing:
            complete[:] = ~np.isnan(run.targets).any(axis=1)
        smooth_covariances(offsets, run.table, steps, complete, sums, covariances)
        return covariances, sums[places]

    def log_likelihoods(self, block: Sequences) -> tuple[Array, Array]:
        totals = np.add.reduceat(self.filter(block, False).scores, block.offsets[:-1])
        return totals, np.ones(len(block), bool)

    def decode(self, block: Sequences) -> tuple[Array, Array]:
        """Return the log density of each sequence with its best path, and the paths."""
        if any(
            np.triu(r, 1).any() or not r.diagonal().all() for r in self._roots.values()
        ):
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
        terms = run.scores - (volumes + self.dynamics.n_states * np.log(2 * np.pi)) / 2
        return np.add.reduceat(terms, block.offsets[:-1]), run.means

    def _noise(
        self, block: Sequences, run: Filtered, covariances: Array, sums: Array
    ) -> tuple[Array, Array]:
        """Return the outputs' expected noise, and mark the frames that observe any.

        Partly missing frames add to `sums`, which has no row, one, or one a sequence.
        """
        loadings = self.dynamics.observation_matrix
        errors = run.targets - run.means @ loadings.T
        n_gaps = np.isnan(errors).sum(axis=1)
        observed = n_gaps < len(loadings)
        partial = np.flatnonzero(observed & (n_gaps > 0))
        owners = np.searchsorted(block.offsets, partial, "right") - 1
        kernels.complete_noise(
            errors,
            partial,
            owners * (len(sums) > 1),
            block.weights[owners],
            loadings,
            self.dynamics.observation_covariance,
            covariances,
            sums,
        )
        errors[~observed] = 0.0
        return errors, observed

    def impute(self, block: Sequences) -> Array:
        run, frames, nothing = (
            self.smooth(block),
            block.frames.copy(),
            self._allocate(0),
        )
        expected = self._noise(block, run, nothing, nothing)[0]
        expected += run.means @ self.dynamics.observation_matrix.T
        expected += self.shift("observation", frames[:, self.inputs])
        outputs = frames[:, self.outputs]
        frames[:, self.outputs] = np.where(np.isnan(outputs), expected, outputs)
        return frames

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        d, run, starts = self.dynamics, self.smooth(block), block.offsets[:-1]
        covariances, sums = self.smoothed_covariances(block, run, block.has_missing)
        n, means, inputs = d.n_states, run.means, block.frames.take(self.inputs, axis=1)
        opening = np.column_stack([means[starts] - d.initial_mean, np.ones(len(block))])
        initial = opening[:, :, None] * opening[:, None]
        initial[:, :n, :n] += sums[:, 0]

        def weigh(values: Array) -> Array:
            weighted = (values.T * block.weights).T
            return weighted.sum(axis=0, keepdims=True) if pooled else weighted

        # Each moment is a posterior covariance, plus the square of a posterior mean.
        _, later, earlier, cross, complete = weigh(sums).swapaxes(0, 1)
        pairs = np.hstack([np.dstack([later, cross]), np.dstack([cross.mT, earlier])])
        moves = np.eye(2 * n + d.n_inputs + 1, 2 * n)
        moves[:n, n:] = -d.transition_matrix
        views = np.vstack([-d.observation_matrix, np.eye(n + d.n_inputs + 1, n)])
        transition, observation = moves @ pairs @ moves.T, views @ complete @ views.T

        roots, bounds = (
            np.repeat(np.sqrt(block.weights), block.lengths),
            block.segments(pooled),
        )
        # The targets are already net of the inputs and the offset.
        targets, slopes, seen = (
            run.targets,
            np.zeros((d.n_outputs, len(moves) - n)),
            roots,
        )
        if block.has_missing:
            targets, observed = self._noise(block, run, covariances, observation)
            seen = roots * observed
        else:
            slopes[:, :n] = d.observation_matrix
        add_residual_moments(targets, means, inputs, slopes, seen, bounds, observation)
        roots[starts] = 0.0
        add_residual_moments(
            means[1:],
            means[:-1],
            inputs[1:],
            d.coefficients("transition"),
            roots[1:],
            np.maximum(bounds - 1, 0),
            transition,
        )
        return {
            "initial": weigh(initial),
            "transition": transition,
            "observation": observation,
            "log_likelihood": weigh(np.add.reduceat(run.scores, starts)),
        }

    def _after(self, dynamics: Dynamics, constraints: Constraints) -> Self:
        """Return the model of trained parameters, with the state's origin kept."""
        (dynamics,) = hold_origin([self.dynamics], [dynamics], constraints)
        return type(self)(dynamics, self.inputs.tolist())

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        return self._after(self.dynamics.update(statistics, constraints), constraints)

    def prefers_gradients(self, constraints: Constraints) -> bool:
        is_small = self.dynamics.n_states <= _MAX_HELD_BASIS
        return is_small or "initial_covariance" not in constraints.frozen

    def coordinates(
        self, statistics: Statistics, constraints: Constraints
    ) -> DynamicsCoordinates:
        wrap = partial(self._after, constraints=constraints)
        return DynamicsCoordinates(self.dynamics, statistics, constraints, wrap)

    def revive(self, statistics: Statistics, constraints: Constraints) -> None:
        return None

    def log_prior(self, constraints: Constraints) -> float:
        return 0.0

    def occupancy(self, statistics: Statistics) -> Array:
        return statistics["initial"][:, -1, -1] + statistics["transition"][:, -1, -1]

    def own_statistics(self, occupancy: Array, statistics: Statistics) -> Statistics:
        # The past is taken to have had regressors like the batch's.
        own = {}
        for part in COEFFICIENTS:
            noise = getattr(self.dynamics, f"{part}_covariance")
            own[part], size = statistics[part].copy(), len(noise)
            own[part][:, :size] = own[part][:, :, :size] = 0.0
            own[part][:, :size, :size] = own[part][:, -1:, -1:] * noise
        return own

    def discriminate(
        self,
        numerator: Statistics,
        denominator: Statistics,
        constraints: Constraints,
        step: ExtendedStep,
    ) -> Self:
        raise ValueError("criterion='mmi' cannot train a LinearDynamicalSystem.")

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        fixed = {k: v[0] for k, v in unidentified([self.dynamics], frozen).items()}
        return [
            replace(parameter, fixed=fixed.get(parameter.name))
            for parameter in self.dynamics.parameters(self.inputs.tolist())
            if parameter.free().any()
        ]

    def causal(self, lag: int = 0) -> KalmanFilter:
        return KalmanFilter(self, lag)

    def sample(self, inputs: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw frames and states under inputs (n_samples, n_frames, n_inputs)."""
        d, shape = self.dynamics, inputs.shape[:2]

        def noise(part: str, *shape: int) -> Array:
            root = self._roots[part]
            return rng.standard_normal((*shape, len(root))) @ root.T

        states = noise("transition", *shape) + self.shift("transition", inputs)
        states[:, 0] = d.initial_mean + noise("initial", len(states))
        frames = np.empty((*shape, len(self.outputs) + len(self.inputs)))
        frames[..., self.inputs] = inputs
        with np.errstate(over="ignore", invalid="ignore"):
            for before, state in pairwise(states.swapaxes(0, 1)):
                state += before @ d.transition_matrix.T
            outputs = states @ d.observation_matrix.T + noise("observation", *shape)
        frames[..., self.outputs] = outputs + self.shift("observation", inputs)
        _check_growth(frames)
        return frames, states


def _check_growth(*arrays: Array) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError(
            "The state overflows: transition_matrix makes it grow, and no observed "
            "output holds it back."
        )
