"""The chain whose states last for explicit durations."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from .._data import Array, Sequences
from .._jit import segments, semi_markov
from .._training import Constraints, Outlook, Parameter, Statistics, segment_sums
from ._chain import Chain, Ending, Reader
from ._durations import Durations
from ._filter import Filter
from ._markov import MarkovChain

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


class SegmentPass(NamedTuple):
    """A finished forward pass; see `_jit.semi_markov`."""

    cells: Array
    tails: Array
    log_likelihoods: Array
    exits: Array
    moves: Array
    via_tail: Array


class SemiMarkovChain(Chain):
    """`steps` is the Markov chain that takes one step a segment.

    `cells` (n_states, n_frames, longest) are by a segment's state, start and length,
    and `tails` (n_states, n_frames) by the frames that a longer one goes on into.
    """

    def __init__(self, steps: MarkovChain, durations: Durations) -> None:
        self.steps, self.durations = steps, durations
        self.n_states, self.startprob = steps.n_states, steps.startprob
        self.has_exits, self.longest = steps.has_exits, durations.longest
        self._bounds = np.outer([0, 1], np.arange(1, self.longest + 1))
        # Of the first segment: how long it goes on, and how old it is at the start.
        self.first_lengths = durations.table
        self.first_ages = np.eye(1, self.longest)

    @property
    def width(self) -> int:
        return self.durations.table.size

    def arrays(self) -> dict[str, Any]:
        own = self.steps.arrays() | self.durations.values
        return own | {"max_duration": self.longest}

    # Inference on scores of whole segments

    def forward(
        self, cells: Array, tails: Array, block: Sequences, best: bool = False
    ) -> SegmentPass:
        return self._forward(cells, tails, block, self.durations.log_table, best)

    def _forward(
        self, cells: Array, tails: Array, block: Sequences, lengths: Array, best: bool
    ) -> SegmentPass:
        steps, durations = self.steps, self.durations
        passed = semi_markov.forward(
            cells,
            tails,
            block.offsets,
            steps.log_start,
            steps.graph.edges,
            steps.log_end if self.has_exits else np.full(self.n_states, -np.inf),
            lengths,
            durations.log_tail,
            best,
        )
        return SegmentPass(cells, tails, *passed)

    def ending(self, run: SegmentPass) -> Ending:
        finished = run.exits | (not self.has_exits)
        return Ending(run.log_likelihoods, finished, np.empty(0))

    def backward(self, run: SegmentPass, block: Sequences, pooled: bool) -> Statistics:
        """Turn the run's cells and tails into weighted posteriors, and count."""
        cells, tails, firsts = run.cells, run.tails, block.offsets[:-1]
        transitions, exits, released = semi_markov.backward(
            cells, tails, block.offsets, self.steps.graph.edges, *run[3:]
        )
        own = {
            "log_likelihood": run.log_likelihoods,
            "starts": cells[:, firsts].sum(axis=2).T,
            "transitions": transitions,
            "exits": exits,
            "tails": np.stack([segment_sums(tails, block.offsets), released], axis=2),
        }
        own = {name: block.weigh(value, pooled) for name, value in own.items()}
        if (block.weights != 1).any():
            cells *= block.frame_weights[:, None]
            tails *= block.frame_weights
        if not pooled:
            return own | {"lengths": np.add.reduceat(cells, firsts, 1).swapaxes(0, 1)}
        return own | {"lengths": (np.ones(block.n_frames) @ cells)[None]}

    def by_frame(self, run: SegmentPass, block: Sequences) -> Array:
        """Return the posteriors (n_states, n_frames), after `backward`."""
        covered = segments.region_weights(run.cells, block.room, self._bounds)
        return covered[:, 0] + run.tails

    def best_segments(
        self, cells: Array, tails: Array, block: Sequences
    ) -> tuple[Array, Array, Array]:
        """Return log probabilities, each frame's state, and where segments start."""
        self.backward(run := self.forward(cells, tails, block, best=True), block, True)
        scores = np.where(self.ending(run).finished, run.log_likelihoods, -np.inf)
        starts = np.asarray(run.cells.any(axis=(0, 2)))
        return scores, self.by_frame(run, block).argmax(axis=0), starts

    # Inference on scores of frames

    def cells(self, table: Array, block: Sequences) -> tuple[Array, Array]:
        check_table(block.lengths.max(), self.n_states, self.longest)
        table = np.array(table, order="C")
        return segments.region_cells(table[:, None], block.room, self._bounds), table

    def likelihood(self, tables: Iterator[Array], block: Sequences) -> Ending:
        cells = self.cells(np.hstack([*tables]), block)
        return self.ending(self.forward(*cells, block))

    def smooth(
        self, table: Array, block: Sequences, pooled: bool
    ) -> tuple[Array, Statistics]:
        run = self.forward(*self.cells(table, block), block)
        statistics = self.backward(run, block, pooled)
        posteriors = self.by_frame(run, block)
        visits = segment_sums(posteriors, block.segments(pooled))
        return posteriors, statistics | {"visits": visits}

    def viterbi(self, tables: Iterator[Array], block: Sequences) -> tuple[Array, Array]:
        return self.best_segments(*self.cells(np.hstack([*tables]), block), block)[:2]

    @cached_property
    def aged(self) -> MarkovChain:
        """The same chain as a Markov one, over each state with its age so far."""
        table, longest, graph = self.durations.table, self.longest, self.steps.graph
        check_table(1, max(len(graph.sources), self.n_states), longest)
        reached, stay = self.durations.survival, self.durations.stay
        leave = np.column_stack([table[:, :-1] / reached[:, :-1], 1 - stay])
        goes_on = np.column_stack([reached[:, 1:] / reached[:, :-1], stay])
        index = np.arange(table.size).reshape(table.shape)
        older = np.column_stack([index[:, 1:], index[:, -1]])
        ends = leave[graph.sources] * graph.probabilities[:, None]
        sources = np.append(index, index[graph.sources])
        targets = np.append(older, index[graph.targets, 0].repeat(longest))
        moves = csc_array(
            (np.append(goes_on, ends), (sources, targets)), (table.size,) * 2
        )
        moves.eliminate_zeros()
        starts = self.startprob[:, None] * self.first_ages
        exits = leave * self.steps.endprob[:, None]
        return MarkovChain(starts.ravel(), moves, exits.ravel())

    def _aged_reader(self, read: Reader) -> Reader:
        return lambda start, stop: read(start, stop).repeat(self.longest, axis=0)

    def filter(self, lag: int) -> AgedFilter:
        return AgedFilter(self, lag)

    def best_paths(
        self, read: Reader, one: Sequences, width: int, n_paths: int
    ) -> tuple[Array, Array]:
        scores, paths = self.aged.best_paths(
            self._aged_reader(read), one, width, n_paths
        )
        return scores, paths // self.longest

    def draw_paths(self, read: Reader, *others: Any) -> Array | None:  # type: ignore[override]
        paths = self.aged.draw_paths(self._aged_reader(read), *others)
        return None if paths is None else paths // self.longest

    def draw_segments(
        self, n_frames: int | None, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        """Return each frame's state, its age, and the length of its segment's head."""
        states = self.steps.sample(n_frames, rng)
        lengths = self.durations.sample(states, rng)
        if self.stationary:
            lengths[:1] = self.durations.sample(states[:1], rng, self.first_lengths)
        stops = lengths.cumsum()
        if n_frames is None and stops[-1] > _MAX_CELLS:
            raise ValueError(f"No exit came within {_MAX_CELLS} frames.")
        times = np.arange(n_frames or stops[-1])
        index = np.searchsorted(stops, times, "right")
        ages = times - (stops - lengths)[index]
        return states[index], ages, np.minimum(lengths[index], self.longest)

    def sample(self, n_frames: int | None, rng: np.random.Generator) -> Array:
        """Draw a path of the given length, or one that runs until it exits."""
        if n_frames is not None and self.has_exits:
            return self.aged.sample(n_frames, rng) // self.longest
        return self.draw_segments(n_frames, rng)[0]

    def simulate(
        self, one: Sequences, rng: np.random.Generator
    ) -> tuple[Sequences, Array]:
        return one, self.sample(one.n_frames, rng)

    def long_run(self) -> Array:
        frames = self.steps.long_run() * self.mean_durations()
        return frames / frames.sum()

    def mean_durations(self) -> Array:
        return self.durations.means()

    # Training

    def occupancy(self, statistics: Statistics) -> Array:
        return statistics["visits"][0]

    def own_statistics(self, occupancy: Array, batch: Statistics) -> Statistics:
        durations = self.durations
        n_segments = occupancy / durations.means()
        lengths = n_segments[:, None] * durations.table
        frames = lengths[:, -1] / (1 - durations.stay)
        return self.steps.own_statistics(n_segments, batch) | {
            "lengths": lengths[None],
            "tails": (frames[:, None] * np.exp(durations.log_tail))[None],
        }

    def _update(
        self, statistics: Statistics, constraints: Constraints
    ) -> SemiMarkovChain:
        parts = self.steps, self.durations
        return SemiMarkovChain(*(p.update(statistics, constraints) for p in parts))  # type: ignore[arg-type]

    def log_prior(self, constraints: Constraints) -> float:
        return self.steps.log_prior(constraints) + self.durations.log_prior(constraints)

    def _parameters(self) -> list[Parameter]:
        return self.steps.parameters() + self.durations.parameters()


class AgedFilter(Filter):
    """Filters over states with their ages, and reports the states alone."""

    def __init__(self, chain: SemiMarkovChain, lag: int) -> None:
        super().__init__(chain.aged, lag)
        self._semi = chain

    def restore(self, state: Mapping[str, Any]) -> None:
        if "entered" not in state:
            return super().restore(state)
        # Version 0.1 stored each running segment by state, age and length.
        longest, mass = self._semi.longest, state["mass"]
        ahead = np.zeros((self._semi.n_states, longest + 1))
        ahead[:, 0] = np.exp(state["entered"][:, 0])
        ahead[:, 1 : mass.shape[1] + 1] = np.triu(mass, 1).sum(axis=2)
        ahead[:, -2] += np.exp(state["held"]) * self._semi.durations.stay
        with np.errstate(divide="ignore"):
            self.log_predicted = np.log(ahead[:, :-1].ravel())
        self.n_seen = state["n_seen"]

    def _states(self, rows: Array) -> Array:
        return rows.reshape(-1, self._semi.n_states, self._semi.longest).sum(axis=2)

    def step(self, table: Array, window: Sequences) -> tuple[Array, Array]:
        rows, scores = super().step(table.repeat(self._semi.longest, axis=0), window)
        return self._states(rows), scores

    def pending(self) -> Array:
        return self._states(super().pending())

    def outlook(self, future: Sequences) -> Outlook:
        hidden = np.arange(self.chain.n_states)
        owners = np.ones(len(hidden)), (hidden, hidden // self._semi.longest)
        return super().outlook(future).through(csr_array(owners))
