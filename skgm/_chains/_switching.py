"""Inference in a Markov chain of regimes, each of which moves a Gaussian state."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import cycle
from typing import NamedTuple

import numpy as np

from .._data import Array
from .._jit import switching
from ._chain import Ending
from ._markov import MarkovChain
from ._trellis import safe_log

# The most numbers that inference holds for one sequence: 8 GB.
_MAX_CELLS = 1_000_000_000
# The mean lengths of the stretches that successive Gibbs sweeps redraw.
_STRETCHES = (16, 64)


class Motion(NamedTuple):
    """How the state starts and moves. The first axis of each runs over regimes."""

    matrices: Array
    offsets: Array
    covariances: Array
    first_means: Array
    first_covariances: Array


class Evidence(NamedTuple):
    """Frames reduced to no more numbers than the state has; see `_jit.observation`."""

    table: Array
    targets: Array
    loadings: Array
    kinds: Array

    def along(self, path: Array) -> Evidence:
        """Rule out all regimes but those of `path`, wherever that is not -1."""
        known = path[:, None]
        others = (known != np.arange(self.table.shape[1])) & (known >= 0)
        return self._replace(table=np.where(others, -np.inf, self.table))


class Nodes(NamedTuple):
    """Bundles of paths that end in one regime with much the same Gaussian."""

    logs: Array
    means: Array
    covariances: Array
    regimes: Array


class Smoothed(NamedTuple):
    """Regime probabilities and states by frame; `counts` and `moments` by sequence."""

    posteriors: Array
    means: Array
    covariances: Array
    counts: Array
    moments: Array


def check_size(
    n_frames: int, n_cells: int, sizes: str = "n_states, n_components or n_hypotheses"
) -> None:
    if n_cells > _MAX_CELLS:
        raise ValueError(
            f"Inference on {n_frames} frames needs {n_cells * 8e-9:.0f} GB, over the "
            f"limit of {_MAX_CELLS * 8e-9:.0f} GB. Cut the sequence, use stream(), or "
            f"lower {sizes}."
        )


@lru_cache(1)  # A stream asks at every frame.
def _moves(chain: MarkovChain) -> tuple[Array, Array, Array]:
    """List for each regime the regimes that may follow, their edges and log odds."""
    graph = chain.graph
    edges = np.full((chain.n_states,) * 2, -1)
    edges[graph.sources, graph.targets] = np.arange(len(graph.sources))
    degree = max((edges >= 0).sum(axis=1).max(), 1)
    regimes = np.argsort(edges < 0, axis=1, kind="stable")[:, :degree].copy()
    chosen = np.arange(chain.n_states)[:, None], regimes
    return regimes, edges[chosen], safe_log(chain.transmat[chosen])


class SwitchingPass:
    """A finished forward pass, which keeps up to `beams[t]` Gaussians a regime.

    `before` holds the nodes of the first frame, if an earlier pass found them.
    """

    def __init__(
        self,
        chain: MarkovChain,
        motion: Motion,
        evidence: Evidence,
        offsets: Array,
        beams: Array,
        before: Sequence[Array] = (),
    ) -> None:
        self.chain, self.motion, self.evidence = chain, motion, evidence
        self.offsets, self.moves = offsets, _moves(chain)
        n_frames, (n_regimes, n) = len(evidence.table), motion.offsets.shape
        self.firsts = np.zeros(n_frames, bool)
        self.firsts[offsets[:-1]] = True
        self.scores, self.bounds = np.zeros(n_frames), np.zeros(n_frames + 1, np.int64)
        degree, n_done = self.moves[0].shape[1], int(len(before) > 0)
        shapes = (), (n,), (n, n), (), (degree,), (degree,)
        kinds = float, float, float, np.int64, np.int64, float
        known = [np.empty((0, *shape)) for shape in shapes]
        if n_done:
            self.bounds[1] = size = len(before[0])
            known = [*before, *(np.full((size, degree), v) for v in (-1, -np.inf))]
        beam = int(beams.max())
        room = n_regimes * (n_frames * min(beam, 4) + beam) + len(known[0])
        while True:
            check_size(n_frames, room * sum(map(math.prod, shapes)))
            arrays = [np.empty((room, *a), kind) for a, kind in zip(shapes, kinds)]
            for array, part in zip(arrays, known):
                array[: len(part)] = part
            n_done = switching.forward(
                tuple(motion),
                tuple(evidence),
                self.moves,
                chain.log_start,
                self.firsts,
                beams,
                beam,
                n_done,
                self.bounds,
                tuple(arrays[:4]),
                tuple(arrays[4:]),
                self.scores,
            )
            known, room = [array[: self.bounds[n_done]] for array in arrays], 2 * room
            if n_done == n_frames:
                break
        self.nodes, self.arcs = Nodes(*known[:4]), tuple(known[4:])
        # The frame of each node.
        self.times = np.arange(n_frames).repeat(self.bounds[1:] - self.bounds[:-1])

    @cached_property
    def _last(self) -> tuple[Array, tuple[Array, Array], Array]:
        """The last frames' nodes, their sequences and regimes, and logs by those."""
        nodes = np.flatnonzero(np.append(self.firsts[1:], True)[self.times])
        owners = np.searchsorted(self.offsets, self.times[nodes], "right") - 1
        logs = np.full((len(self.offsets) - 1, self.chain.n_states), -np.inf)
        cells = owners, self.nodes.regimes[nodes]
        np.logaddexp.at(logs, cells, self.nodes.logs[nodes])
        return nodes, cells, logs

    @cached_property
    def ending(self) -> Ending:
        ending = self.chain.finish(self._last[2])
        totals = np.add.reduceat(self.scores, self.offsets[:-1])
        return ending._replace(log_likelihoods=ending.log_likelihoods + totals)

    def last_nodes(self) -> list[Array]:
        return [array[self.bounds[-2] :].copy() for array in self.nodes]

    def by_regime(self, logs: Array) -> Array:
        """Sum the nodes' probabilities, to shape (n_frames, n_regimes)."""
        shape = self.evidence.table.shape
        cells = self.times * shape[1] + self.nodes.regimes
        return np.bincount(cells, np.exp(logs), shape[0] * shape[1]).reshape(shape)

    def collapsed(self, frames: Array) -> list[Array]:
        """Return probabilities, means and covariances by regime, where beams were 1."""
        results, nodes = [self.by_regime(self.nodes.logs)[frames]], frames[self.times]
        cells = (frames.cumsum() - 1)[self.times[nodes]], self.nodes.regimes[nodes]
        for array in self.nodes[1:3]:
            results.append(np.zeros(results[0].shape + array.shape[1:]))
            results[-1][cells] = array.compress(nodes, axis=0)
        return results

    def smoothed_logs(self, best: bool = False, ends: bool = True) -> Array:
        """Return each node's log posterior, or that of its `best` way onward.

        Without `ends`, the sequences may go on after their last frames.
        """
        (nodes, cells, last), logs = self._last, np.full(len(self.times), -np.inf)
        logs[nodes] = self.nodes.logs[nodes]
        if ends:
            logs[nodes] += safe_log(self.ending.final[cells]) - last[cells]
        switching.sweep_back(self.arcs, logs, best)
        return logs

    def _lattice(self, best: bool) -> tuple[Array, ...]:
        return self.bounds, self.smoothed_logs(best), self.nodes.regimes, *self.arcs

    def along(self, path: Array) -> SwitchingPass:
        """Run again with known regimes, which is exact if all are known."""
        evidence, beams = self.evidence.along(path), np.ones(len(path), np.int64)
        return SwitchingPass(self.chain, self.motion, evidence, self.offsets, beams)

    def smooth(self) -> Smoothed:
        """Run backwards. This overwrites the nodes' Gaussians, so call it once."""
        (n_regimes, n), count = self.motion.offsets.shape, len(self.offsets) - 1
        smoothed = Smoothed(
            np.zeros_like(self.evidence.table),
            np.zeros((len(self.scores), n_regimes, n)),
            np.zeros((len(self.scores), n_regimes, n, n)),
            np.zeros((count, len(self.chain.graph.sources))),
            np.zeros((count, n_regimes, 2 * n + 1, 2 * n + 1)),
        )
        switching.backward(
            tuple(self.motion),
            self.moves,
            self.offsets,
            self.bounds,
            (self.smoothed_logs(), *self.nodes[1:]),
            self.arcs,
            tuple(smoothed),
        )
        return smoothed

    def best_path(self) -> Array:
        """Return the likeliest regimes under the approximate posterior."""
        return switching.best_path(
            self._lattice(True), self.firsts, self.chain.n_states
        )

    def gibbs(self, rngs: Sequence[np.random.Generator]) -> Iterator[Array]:
        """Yield the path after each sweep, given a generator for each sequence."""
        chain, path, lengths = self.chain, self.best_path(), np.diff(self.offsets)
        log_end = np.where(self.ending.finished[:, None], chain.log_end, 0.0)
        logs = chain.log_start, np.ascontiguousarray(safe_log(chain.transmat)), log_end
        fixed = tuple(self.motion), tuple(self.evidence), logs, self._lattice(False)
        # Only whole stretches cross between modes, such as two ways over a gap.
        for stretch in cycle(_STRETCHES):
            noise = np.hstack([rng.random((5, n)) for rng, n in zip(rngs, lengths)])
            for length, own in (stretch, noise[1:3]), (1, noise[3:]):
                cuts = noise[0] * length < 1
                switching.gibbs_sweep(*fixed, self.offsets, cuts, own.T.copy(), path)
            yield path.copy()
