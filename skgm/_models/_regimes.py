"""The linear dynamical systems of a switching model, one for each regime."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from .._chains._switching import (
    Evidence,
    Motion,
    Smoothed,
    gap_patterns,
    reduce_frames,
)
from .._data import Array, Sequences, check_parameter
from .._emissions import Emission
from .._training import Constraints, Parameter, Statistics
from ._dynamics import COEFFICIENTS, NAMES, Dynamics, shapes, square_root
from ._dynamics_identify import hold_origin, unidentified

REGIME_NAMES = tuple(name for name in NAMES if not name.endswith("_inputs"))
_NO_TABLE = "This needs a score for each frame and state, which SwitchingLDS lacks."


def apply(matrices: Array, vectors: Array) -> Array:
    """Multiply (n_regimes, a, b) into (n_frames, n_regimes, b)."""
    return (vectors.swapaxes(0, 1) @ matrices.swapaxes(1, 2)).swapaxes(0, 1)


class Regimes(Emission):
    """What the regimes emit. A frame's score depends on the path, so there is no table.

    Statistics are those of `Dynamics`, with a second axis that runs over regimes.
    """

    def __init__(self, systems: Iterable[Dynamics]) -> None:
        self.systems = list(systems)
        own = self.arrays()
        self.motion = Motion(
            own["transition_matrix"],
            own["transition_offset"],
            own["transition_covariance"],
            own["initial_mean"],
            own["initial_covariance"],
        )
        self.loadings, self.offsets, self.noises = (
            own[f"observation_{kind}"] for kind in ("matrix", "offset", "covariance")
        )

    @classmethod
    def from_arrays(
        cls,
        arrays: Mapping[str, Any],
        shape: tuple[int, int, int],
        diagonal: Collection[str],
    ) -> Self:
        """Validate the arrays. `shape` is (n_regimes, n_components, n_features)."""
        own = stacked(arrays, shape)
        return cls(
            Dynamics.from_arrays(
                {name: array[k] for name, array in own.items()}, *shape[1:], 0, diagonal
            )
            for k in range(shape[0])
        )

    def arrays(self) -> dict[str, Array]:
        return {
            name: np.array(
                [getattr(system, name) for system in self.systems], order="C"
            )
            for name in REGIME_NAMES
        }

    @property
    def width(self) -> int:
        n_regimes, n_features, n = self.loadings.shape
        return n_regimes * (n * (n + 3) + 2 * n_features)

    def score(self, block: Sequences) -> tuple[Array, Any]:
        raise TypeError(_NO_TABLE)

    def statistics(
        self, block: Sequences, posteriors: Array, memo: Any, pooled: bool
    ) -> Statistics:
        raise TypeError(_NO_TABLE)

    def evidence(self, block: Sequences) -> Evidence:
        found = reduce_frames(block.frames, self.loadings, self.offsets, self.noises)
        return found if block.states is None else found.along(block.states)

    def outputs(self, means: Array) -> Array:
        """Map states (n_frames, n_regimes, n_components) to expected frames."""
        return apply(self.loadings, means) + self.offsets

    def _errors(self, frames: Array, means: Array) -> Iterator[tuple[Array, ...]]:
        """For each pattern of gaps, yield its frames' numbers and expected noises.

        With them comes the map from the seen part of a noise to its expectation.
        """
        errors = np.nan_to_num(frames[:, None] - self.outputs(means), copy=False)
        masks, _, groups = gap_patterns(frames)
        for seen, rows in zip(masks, groups):
            fill = np.tile(np.diag(seen * 1.0), (len(self.systems), 1, 1))
            if seen.all():
                yield rows, errors[rows], fill
            elif seen.any():
                part = self.noises[:, seen]
                fill[:, :, seen] = np.linalg.solve(part[:, :, seen], part).swapaxes(
                    1, 2
                )
                yield rows, apply(fill, errors[rows]), fill

    def expected_frames(self, frames: Array, smoothed: Smoothed) -> Array:
        outputs = self.outputs(smoothed.means)
        for rows, errors, _ in self._errors(frames, smoothed.means):
            outputs[rows] += errors
        return np.einsum("tk,tki->ti", smoothed.posteriors, outputs)

    def moments_of(
        self, block: Sequences, smoothed: Smoothed, pooled: bool
    ) -> Statistics:
        """Return the statistics of the three regressions."""
        weights = smoothed.posteriors * block.frame_weights[:, None]
        n, firsts = self.loadings.shape[2], block.offsets[:-1]
        errors = smoothed.means[firsts] - self.motion.first_means
        joint = np.dstack([errors, np.ones(errors.shape[:2])])
        initial = joint[..., None] * joint[..., None, :]
        initial[..., :n, :n] += smoothed.covariances[firsts]
        initial *= weights[firsts][..., None, None]
        moves = smoothed.moments * block.weights[:, None, None, None]
        if pooled:
            initial, moves = initial.sum(axis=0)[None], moves.sum(axis=0)[None]
        order = np.roll(np.arange(2 * n + 1), n)
        moves = moves[..., order, :][..., order]
        for k, system in enumerate(self.systems):
            moves[:, k] = system.about_noise("transition", moves[:, k])
        seen = self._observation_moments(block, smoothed, weights, pooled)
        found = {"initial": initial, "transition": moves, "observation": seen}
        return found | {"counts": seen[..., -1, -1].copy()}

    def _observation_moments(
        self, block: Sequences, smoothed: Smoothed, weights: Array, pooled: bool
    ) -> Array:
        n_regimes, width, n = self.loadings.shape
        segments, size = block.segments(pooled), width + n + 1
        total = np.zeros((len(segments) - 1, n_regimes, size, size))
        slopes = np.tile(np.eye(size, n, -width), (n_regimes, 1, 1))
        for rows, errors, fill in self._errors(block.frames, smoothed.means):
            joint = np.dstack([errors, smoothed.means[rows], np.ones(errors.shape[:2])])
            slopes[:, :width] = -fill @ self.loadings
            unseen = self.noises - fill @ self.noises
            for own, (a, b) in zip(total, pairwise(np.searchsorted(rows, segments))):
                if a == b:
                    continue
                shares, part = weights[rows[a:b]].T, joint[a:b].swapaxes(0, 1)
                own += (part * shares[..., None]).swapaxes(1, 2) @ part
                spread = np.einsum(
                    "kt,tkij->kij", shares, smoothed.covariances[rows[a:b]]
                )
                own += slopes @ spread @ slopes.swapaxes(1, 2)
                own[:, :width, :width] += shares.sum(axis=1)[:, None, None] * unseen
        return total

    def _each(self, statistics: Statistics) -> Iterator[tuple[Dynamics, Statistics]]:
        for k, system in enumerate(self.systems):
            yield (
                system,
                {p: statistics[p][:, k] for p in COEFFICIENTS if p in statistics},
            )

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        def enough(part: str, moments: Array, system: Dynamics) -> bool:
            # With fewer frames, a regression is exact and its regime becomes a spike.
            least = 0.5 if part == "initial" else system.n_states + 2
            return (
                len(self.systems) == 1
                or moments[0, -1, -1] > least * constraints.one_frame
            )

        systems = [
            system.update(
                {p: m for p, m in own.items() if enough(p, m, system)}, constraints
            )
            for system, own in self._each(statistics)
        ]
        n_sequences = statistics["initial"][0, :, -1, -1].sum() / constraints.one_frame
        if round(n_sequences, 6) <= self.systems[0].n_states:
            pairs = zip(systems, statistics["observation"][0])
            systems = [_with_wide_start(*pair, constraints) for pair in pairs]
        return type(self)(hold_origin(self.systems, systems, constraints))

    def own_statistics(self, statistics: Statistics) -> Statistics:
        """Keep the moments of the regressors, and give the noises the model's own."""
        result = {p: statistics[p].copy() for p in COEFFICIENTS if p in statistics}
        for system, own in self._each(result):
            for part, moments in own.items():
                noise = getattr(system, f"{part}_covariance")
                moments[:, : len(noise)] = moments[:, :, : len(noise)] = 0.0
                moments[:, : len(noise), : len(noise)] = moments[:, -1:, -1:] * noise
        return result

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        fixed = unidentified(self.systems, frozen)
        parts = [system.parameters() for system in self.systems]

        def stack(own: tuple[Parameter, ...]) -> Parameter:
            def gradient(statistics: Statistics, natural: bool) -> Array:
                pairs = zip(own, self._each(statistics))
                return np.hstack([p.derivatives(s, natural) for p, (_, s) in pairs])

            return replace(
                own[0],
                value=np.array([p.value for p in own]),
                gradient=gradient,
                entries=np.flatnonzero([p.free() for p in own]),
                fixed=fixed.get(own[0].name),
                labels=lambda features: [
                    f"{k}_{x}"
                    for k, p in enumerate(own)
                    for x in p.column_labels(features)
                ],
            )

        stacks = [stack(own) for own in zip(*parts) if own[0].value.size]
        # The first kind is the default one, and the offsets are an HMM's means.
        return sorted(stacks, key=lambda p: p.name != "observation_offset")

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        """Draw the frames of one sequence with the given regimes."""
        (_, width, n), motion = self.loadings.shape, self.motion
        hidden = rng.standard_normal((len(states), n))
        frames = rng.standard_normal((len(states), width))
        first = square_root(motion.first_covariances[states[0]]) @ hidden[0]
        for k, noise in enumerate(motion.covariances):
            own = states == k
            hidden[own] = hidden[own] @ square_root(noise).T + motion.offsets[k]
        hidden[0] = motion.first_means[states[0]] + first
        for t in range(1, len(states)):
            hidden[t] += motion.matrices[states[t]] @ hidden[t - 1]
        for k, noise in enumerate(self.noises):
            own = states == k
            frames[own] = frames[own] @ square_root(noise).T + self.offsets[k]
            frames[own] += hidden[own] @ self.loadings[k].T
        return frames


def _with_wide_start(
    system: Dynamics, moments: Array, constraints: Constraints
) -> Dynamics:
    """Give the first state the spread of all the states, from the outputs' moments.

    Too few first states span no volume, and new sequences would start outside it.
    """
    n, count = system.n_states, moments[-1, -1]
    if "initial_covariance" in constraints.frozen or count <= n * constraints.one_frame:
        return system
    squares = moments[-n - 1 :, -n - 1 :] / count
    spread = squares[:n, :n] - np.outer(squares[n, :n], squares[n, :n])
    # The margin covers rounding in states that lie far from zero.
    spread = (spread + spread.T) / 2 + 1e-12 * np.diag(squares.diagonal()[:n])
    if "initial_covariance" in system.diagonal:
        spread = np.diag(spread.diagonal())
    return replace(system, initial_covariance=spread)


def stacked(arrays: Mapping[str, Any], shape: tuple[int, int, int]) -> dict[str, Array]:
    """Check those of the regimes' arrays that are there, repeating any lone one."""
    result = {}
    for name, own in shapes(*shape[1:], 0).items():
        if name in arrays:
            array = check_parameter(arrays[name], name)
            if array.shape == own:
                array = np.array([array] * shape[0])
            result[name] = check_parameter(array, name, (shape[0], *own))
    return result
