"""The chain that moves in continuous time, and is seen at irregular times."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._data import Array, Sequences
from .._jit.intensities import exponentials
from .._training import Constraints, Inputs, Parameter, Statistics, Table
from .._training._softmax import damped_solve, largest_change, reach_of, safe_step_sizes
from ._trellis import safe_log
from ._varying import VaryingChain

# Training keeps every rate above this share of the largest.
_SLOWEST = 1e-12


class Timing(NamedTuple):
    """The columns of this frame's time, of the last one's, and of what is observed."""

    time: int
    previous: int
    outputs: Array
    inputs: Inputs
    exact: Array


@dataclass(eq=False)
class ContinuousChain(VaryingChain):
    """The rate from i to j is baseline[i, j] * exp(slopes[i, j] @ standardised inputs).

    An entry into an `exact` state, in a frame that observes something, is timed at that
    frame, and so has a density. Statistics are the slope and curvature of the expected
    log likelihood of the whole path, by each move's [slopes, log rate].
    """

    startprob: Array
    baseline: Array
    slopes: Array
    timing: Timing
    alpha: float

    def __post_init__(self) -> None:
        self.n_states, self.moves = len(self.startprob), self.baseline > 0
        self.has_event_times = bool(self.timing.exact.any())

    @property
    def width(self) -> int:
        return self.n_states**2 * (6 + self.slopes.shape[2])

    def arrays(self) -> dict[str, Array]:
        generator = self.baseline - np.diag(self.baseline.sum(axis=1))
        arrays = {"startprob": self.startprob, "intensities": generator}
        coefs = self.slopes / self.timing.inputs.scale
        return arrays | ({"intensity_coefs": coefs} if coefs.size else {})

    def rates(self) -> Array:
        return self.baseline

    def _frames(self, block: Sequences) -> tuple[Array, Array, Array]:
        """Return each frame's rates, its time since the last, and its exact states."""
        frames, timing, rates = block.frames, self.timing, self.baseline[None].copy()
        if self.slopes.size:
            logs = np.tensordot(timing.inputs.of(block)[:, :-1], self.slopes, (1, 2))
            rates = rates * np.exp(np.clip(logs, -100, 100))
        gaps = np.nan_to_num(frames[:, timing.time] - frames[:, timing.previous])
        seen: Any = ~np.isnan(frames[:, timing.outputs]).all(axis=1)
        seen |= block.states is not None and block.states >= 0
        return rates, gaps, seen[:, None, None] & timing.exact & ~timing.exact[:, None]

    def _probabilities(
        self, rates: Array, gaps: Array, timed: Array
    ) -> tuple[Array, Array]:
        plain = exponentials(rates, gaps, np.empty((0, *self.moves.shape)))[0]
        return plain, np.where(timed, plain @ rates, plain) if timed.any() else plain

    def log_moves(self, block: Sequences) -> Array:
        moves = self._probabilities(*self._frames(block))[1]
        return np.ascontiguousarray(safe_log(moves).transpose(1, 2, 0))

    def statistics(
        self, block: Sequences, counts: Array, starts: Array, pooled: bool
    ) -> Statistics:
        rates, gaps, timed = self._frames(block)
        plain, moves = self._probabilities(rates, gaps, timed)
        ratios = counts.transpose(2, 0, 1) / np.maximum(moves, 1e-300)
        entering = ratios * timed
        weights = ratios - entering + entering @ rates.mT
        # The derivative of sum(weights * exp(Q gap)) by each entry of Q.
        by_entry = exponentials(rates, gaps, np.ascontiguousarray(weights.mT))[1].mT
        jumps = (rates * (by_entry + plain.mT @ entering))[:, self.moves]
        expected = (rates * np.einsum("tii->ti", by_entry)[..., None])[:, self.moves]
        design, bounds = self.timing.inputs.of(block), block.segments(pooled)
        slopes = [(jumps - expected)[a:b].T @ design[a:b] for a, b in pairwise(bounds)]
        found = {"rate_slope": np.array(slopes)}
        if pooled:
            found["rate_curvature"] = (expected.T[:, None] * design.T @ design)[None]
            found["rate_reach"] = reach_of(design, block.frame_weights)[None]
        return found

    def own_statistics(self, occupancy: Array, batch: Statistics) -> Statistics:
        return {
            "starts": self.startprob[None] * batch["starts"].sum(),
            "rate_slope": 0 * batch["rate_slope"],
            **{name: batch[name] for name in ("rate_curvature", "rate_reach")},
        }

    def _with_moves(
        self, statistics: Statistics, counts: Array, exposure: Array | None
    ) -> Statistics:
        found = {
            name: value.copy() for name, value in statistics.items() if "rate_" in name
        }
        if exposure is not None:
            expected = exposure[..., None] * self.baseline
            found["rate_curvature"][..., -1, -1] += expected[:, self.moves]
            counts = counts - expected
        found["rate_slope"][..., -1] += counts[:, self.moves]
        return statistics | found

    def log_prior(self, constraints: Constraints) -> float:
        if "intensity_coefs" in constraints.frozen:
            return 0.0
        return -0.5 * self.alpha * constraints.one_frame * float((self.slopes**2).sum())

    def _update(
        self, statistics: Statistics, constraints: Constraints
    ) -> ContinuousChain:
        slope, curvature = statistics["rate_slope"][0], statistics["rate_curvature"][0]
        size, frozen = self.slopes.shape[2], constraints.frozen
        free = np.array(
            ["intensity_coefs" not in frozen] * size + ["intensities" not in frozen]
        )
        if free[:-1].any():
            ridge = np.append(np.full(size, self.alpha * constraints.one_frame), 0.0)
            slope = slope - ridge * np.pad(self.slopes[self.moves], ((0, 0), (0, 1)))
            system = (curvature + np.diag(ridge)) * np.outer(free, free) + np.diag(
                ~free
            )
            step = damped_solve(system, slope * free)
            reach = statistics["rate_reach"][0] / constraints.one_frame
            step *= safe_step_sizes(largest_change(step, reach))[:, None]
        else:
            # The best rate is the expected jumps over the expected time.
            step, expected = np.zeros_like(slope), curvature[:, -1, -1]
            gains = slope[:, -1] / np.where(expected > 1e-200, expected, np.inf)
            step[:, -1] = np.log(np.maximum(1 + gains, _SLOWEST)) * free[-1]
        baseline, slopes = self.baseline.copy(), self.slopes.copy()
        slopes[self.moves] += step[:, :-1]
        baseline[self.moves] *= np.exp(step[:, -1])
        baseline = np.maximum(
            baseline, _SLOWEST * baseline.max() * self.moves * free[-1]
        )
        start = Table("startprob", self.startprob, "starts").update(
            statistics, constraints
        )
        return ContinuousChain(start, baseline, slopes, self.timing, self.alpha)

    def _parameters(self) -> list[Parameter]:
        arrays, inputs = self.arrays(), self.timing.inputs
        pairs = [f"{i}_{j}" for i, j in np.argwhere(self.moves)]

        def labels(features: list[str]) -> list[str]:
            own = [features[k] for k in inputs.columns] if features else []
            return [f"{pair}_{name}" for pair in pairs for name in own]

        rates = Parameter(
            "intensities",
            arrays["intensities"],
            lambda statistics, _: statistics["rate_slope"][..., -1],
            bounds=(0.0, np.inf),
            linked=True,
            entries=np.flatnonzero(self.moves),
            labels=lambda _: pairs,
            is_transition=True,
        )
        found = [rates, Table("startprob", self.startprob, "starts").parameter(kind="")]
        if not self.slopes.size:
            return found
        coefs: Any = {
            "name": "intensity_coefs",
            "value": arrays["intensity_coefs"],
            "gradient": lambda s, natural: (
                s["rate_slope"][..., :-1] * (1 if natural else inputs.scale)
            ),
            "bounds": (-np.inf, np.inf),
            "entries": np.flatnonzero(self.moves.repeat(len(inputs.columns))),
        }
        return [*found, replace(rates, labels=labels, **coefs)]

    def simulate(
        self, one: Sequences, rng: np.random.Generator
    ) -> tuple[Sequences, Array]:
        """End at the first exact state, and move that frame to the time of entry."""
        path, timing = super().simulate(one, rng)[1], self.timing
        if not (ended := timing.exact[path]).any():
            return one, path
        last = int(ended.argmax())
        frames = one.frames[: last + 1].copy()
        if last:
            rates, gap, _ = self._frames(one.window(last, last + 1))
            times = np.linspace(0, gap[0], 257)
            entered = self._probabilities(rates, times, np.zeros(1, bool))[0]
            cdf = entered[:, path[last - 1], path[last]]
            frames[last, timing.time] += (
                np.interp(rng.random() * cdf[-1], cdf, times) - gap[0]
            )
        return Sequences.from_frames(frames), path[: last + 1]
