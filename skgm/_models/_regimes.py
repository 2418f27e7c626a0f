"""The linear dynamical systems of a switching model, one for each regime."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._chains._switching import Evidence, Motion, Smoothed
from .._data import Array, Sequences, check_parameter
from .._training import Constraints, Parameter, Statistics
from ._dynamics import COEFFICIENTS, NAMES, Dynamics, StateSpace, draw, shapes
from ._dynamics_identify import hold_origin, unidentified
from ._observation import Gaps

REGIME_NAMES = tuple(name for name in NAMES if not name.endswith("_inputs"))


class Regimes(StateSpace):
    """What the regimes emit.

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
        n, n_features = self.systems[0].n_states, self.systems[0].n_outputs
        return len(self.systems) * (n * (n + 3) + 2 * n_features)

    def evidence(self, block: Sequences) -> Evidence:
        gaps = Gaps.of(block.frames, block.has_missing)
        each = [
            system.observation.evidence(block.frames - system.observation_offset, gaps)
            for system in self.systems
        ]
        table, targets, loadings, _ = zip(*each)
        stacks = (np.stack(own, axis=1) for own in (table, targets, loadings))
        found = Evidence._make([*stacks, gaps.kinds])
        return found if block.states is None else found.along(block.states)

    def expected_frames(self, block: Sequences, smoothed: Smoothed) -> Array:
        gaps, result = Gaps.of(block.frames, True), np.zeros_like(block.frames)
        for k, system in enumerate(self.systems):
            means, offset = smoothed.means[:, k], system.observation_offset
            own = system.observation.errors(block.frames - offset, gaps, means)
            own += means @ system.observation_matrix.T + offset
            result += smoothed.posteriors[:, k, None] * own
        return result

    def moments_of(
        self, block: Sequences, smoothed: Smoothed, pooled: bool
    ) -> Statistics:
        """Return the statistics of the three regressions."""
        gaps = Gaps.of(block.frames, block.has_missing)
        segments = block.segments(pooled)
        firsts, no_inputs = block.offsets[:-1], np.empty((block.n_frames, 0))
        frame_weights, each = block.frame_weights, []
        for k, system in enumerate(self.systems):
            weights = smoothed.posteriors[:, k] * frame_weights
            means = smoothed.means[:, k].copy()
            spreads = smoothed.covariances[:, k].copy()
            initial = system.first_moments(means[firsts], spreads[firsts])
            initial *= smoothed.posteriors[firsts, k, None, None]
            moves = np.roll(smoothed.moments[:, k], system.n_states, (1, 2))
            initial, moves = block.weigh(initial, pooled), block.weigh(moves, pooled)
            weights *= gaps.observed
            total = np.add.reduceat(weights[:, None, None] * spreads, segments[:-1])
            seen = system.observation.moments(
                block.frames - system.observation_offset,
                gaps,
                no_inputs,
                (means, spreads, total),
                weights,
                segments,
            )
            each.append((seen, system.about_noise("transition", moves), initial))
        found = {p: np.stack(own, axis=1) for p, own in zip(COEFFICIENTS, zip(*each))}
        return found | {"counts": found["observation"][..., -1, -1].copy()}

    def _each(self, statistics: Statistics) -> Iterator[tuple[Dynamics, Statistics]]:
        for k, system in enumerate(self.systems):
            yield system, {part: statistics[part][:, k] for part in COEFFICIENTS}

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        def enough(part: str, moments: Array, system: Dynamics) -> bool:
            # With fewer frames, a regression is exact and its regime becomes a spike.
            least = 0.5 if part == "initial" else system.n_states + 2
            return (
                len(self.systems) == 1
                or moments[0, -1, -1] > least * constraints.one_frame
            )

        systems = [
            system.regressed(
                {p: m for p, m in own.items() if enough(p, m, system)}, constraints
            )
            for system, own in self._each(statistics)
        ]
        n_sequences = statistics["initial"][0, :, -1, -1].sum() / constraints.one_frame
        if round(n_sequences, 6) <= self.systems[0].n_states:
            pairs = zip(systems, statistics["observation"][0])
            systems = [_with_wide_start(*pair, constraints) for pair in pairs]
        return type(self)(hold_origin(self.systems, systems, constraints))

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        fixed = unidentified(self.systems, frozen)
        parts = [system.described() for system in self.systems]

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

    def simulate(
        self, block: Sequences, states: Array, rng: np.random.Generator
    ) -> Array:
        return draw(self.systems, states, block.times, block.frames, rng)[0]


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
