"""A chain of segments: Markov in their states, with explicit durations."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

from .._chains import MarkovChain
from .._chains._durations import Durations
from .._data import Array, Sequences
from .._emissions._segments import SegmentEmission, region_bounds, room_of
from .._jit import segments, semi_markov
from .._training import (
    Constraints,
    Parameter,
    Statistics,
    segment_sums,
)
from ._model import Model

# 800 MB.
_MAX_CELLS = 100_000_000


def check_table(n_frames: int, n_states: int, longest: int) -> None:
    """Refuse a table of segments that would not fit in memory."""
    if (size := int(n_frames) * n_states * longest) > _MAX_CELLS:
        raise ValueError(
            f"The duration table of {n_frames:,} frames x {n_states} states x "
            f"max_duration={longest:,} would take {size * 8e-9:,.1f} GB, over the "
            f"limit of {_MAX_CELLS * 8e-9:.1f} GB. Lower max_duration, to approximate "
            "longer segments by a geometric tail, or cut the sequence, or use "
            "GaussianHMM."
        )


class Shares(NamedTuple):
    """A finished forward pass; see `_jit.semi_markov`."""

    cells: Array
    tails: Array
    log_likelihoods: Array
    exits: Array
    moves: Array
    via_tail: Array


class SemiMarkovModel(Model):
    """`chain` takes one step a segment."""

    emission: SegmentEmission
    has_higher_derivatives = False

    def __init__(
        self, chain: MarkovChain, durations: Durations, emission: SegmentEmission
    ) -> None:
        super().__init__(emission)
        self.chain, self.durations = chain, durations

    @property
    def width(self) -> int:
        return self.emission.width + self.durations.table.size

    def arrays(self) -> dict[str, Array]:
        return self.chain.arrays() | self.durations.values | self.emission.arrays()

    def forward(
        self, block: Sequences, *, best: bool = False, censor: bool = False
    ) -> Shares:
        chain, durations = self.chain, self.durations
        check_table(block.lengths.max(), chain.n_states, durations.longest)
        cells, tails = self.emission.cells(block, durations.longest)
        if block.states is not None:
            _clamp(cells, tails, block)
        exits = chain.has_exits and not censor
        passed = semi_markov.forward(
            cells,
            tails,
            block.offsets,
            chain.log_start,
            chain.graph.edges,
            chain.log_end if exits else np.full(chain.n_states, -np.inf),
            durations.log_table,
            durations.log_tail,
            best,
        )
        return Shares(cells, tails, *passed)

    def _smooth(
        self, block: Sequences, best: bool = False
    ) -> tuple[Shares, Statistics]:
        """Return posteriors in place of the shares, and each sequence's counts."""
        run = self.forward(block, best=best)
        transitions, exits, released = semi_markov.backward(
            run.cells, run.tails, block.offsets, self.chain.graph.edges, *run[3:]
        )
        stays = segment_sums(run.tails, block.offsets)
        return run, {
            "log_likelihood": run.log_likelihoods,
            "starts": run.cells[:, block.offsets[:-1]].sum(axis=2).T,
            "transitions": transitions,
            "exits": exits,
            "tails": np.stack([stays, released], axis=2),
        }

    def _fits(self, run: Shares) -> Array:
        return run.exits | (not self.chain.has_exits)

    def log_likelihoods(self, block: Sequences) -> tuple[Array, Array]:
        run = self.forward(block)
        return run.log_likelihoods, self._fits(run)

    def _by_frame(self, block: Sequences, run: Shares) -> Array:
        bounds = region_bounds(1, self.durations.longest)
        covered = segments.region_weights(run.cells, room_of(block), bounds)
        return np.ascontiguousarray((covered[:, 0] + run.tails).T)

    def posteriors(self, block: Sequences) -> Array:
        return self._by_frame(block, self._smooth(block)[0])

    def best_segments(self, block: Sequences) -> tuple[Array, Array, Array]:
        """Return log probabilities, each frame's state, and where segments start."""
        run = self._smooth(block, best=True)[0]
        scores = np.where(self._fits(run), run.log_likelihoods, -np.inf)
        starts = run.cells.sum(axis=(0, 2)) > 0.5
        return scores, self._by_frame(block, run).argmax(axis=1), starts

    def viterbi(self, block: Sequences) -> tuple[Array, Array]:
        return self.best_segments(block)[:2]

    def impute(self, block: Sequences) -> Array:
        return self.emission.expected(block, *self._smooth(block)[0][:2])

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        (cells, tails, *_), own = self._smooth(block)
        own = {name: (value.T * block.weights).T for name, value in own.items()}
        if (block.weights != 1).any():
            cells *= block.frame_weights[:, None]
            tails *= block.frame_weights
        if pooled:
            own = {name: value.sum(0, keepdims=True) for name, value in own.items()}
            own["lengths"] = (np.ones(block.n_frames) @ cells)[None]
        else:
            own["lengths"] = np.add.reduceat(cells, block.offsets[:-1], 1).swapaxes(
                0, 1
            )
        return own | self.emission.statistics(block, tails, cells, pooled)

    def occupancy(self, statistics: Statistics) -> Array:
        return statistics["counts"].reshape(self.chain.n_states, -1).sum(axis=1)

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        model = super().update(statistics, constraints)
        model.chain = self.chain.update(statistics, constraints)
        model.durations = self.durations.update(statistics, constraints)
        return model

    def log_prior(self, constraints: Constraints) -> float:
        return super().log_prior(constraints) + self.durations.log_prior(constraints)

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        parts = self.emission, self.chain, self.durations
        return [parameter for part in parts for parameter in part.parameters(frozen)]

    def sample(
        self, n_frames: int | None, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Draw the frames and states of one sequence, cut off after `n_frames`."""
        states = self.chain.sample(n_frames, rng)
        lengths = self.durations.sample(states, rng)
        stops = lengths.cumsum()
        if n_frames is None and stops[-1] > _MAX_CELLS:
            raise ValueError(f"No exit came within {_MAX_CELLS} frames.")
        times = np.arange(n_frames or stops[-1])
        index = np.searchsorted(stops, times, "right")
        ages = times - (stops - lengths)[index]
        heads = np.minimum(lengths[index], self.durations.longest)
        return self.emission.draw(states[index], ages, heads, rng), states[index]


def _clamp(cells: Array, tails: Array, block: Sequences) -> None:
    """Rule out, in place, the segments that cover a frame of another state."""
    assert block.states is not None
    times = np.arange(block.n_frames)
    seen = np.minimum(np.arange(1, cells.shape[2] + 1), room_of(block)[:, None])
    for state in range(len(cells)):
        others = (block.states != state) & (block.states >= 0)
        next_other = np.minimum.accumulate(np.where(others, times, len(times))[::-1])
        cells[state, seen > (next_other[::-1] - times)[:, None]] = -np.inf
        tails[state, others] = -np.inf
