"""Inference in a Markov chain of regimes, each of which moves a Gaussian state."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._data import Array
from .._jit import switching
from ._markov import MarkovChain
from ._trellis import safe_log


class Motion(NamedTuple):
    """How the state starts and moves. The first axis of each runs over regimes."""

    matrices: Array
    offsets: Array
    covariances: Array
    first_means: Array
    first_covariances: Array


class Evidence(NamedTuple):
    """Frames reduced to as many numbers as the state has; see `_jit.switching`."""

    table: Array
    targets: Array
    loadings: Array
    kinds: Array

    def along(self, path: Array) -> Evidence:
        """Rule out all regimes but those of `path`, wherever that is not -1."""
        others = (path[:, None] != np.arange(self.table.shape[1])) & (path >= 0)[
            :, None
        ]
        return self._replace(table=np.where(others, -np.inf, self.table))


class Beliefs(NamedTuple):
    """For each frame and regime: a log probability, and the state's Gaussian."""

    logs: Array
    means: Array
    covariances: Array


class Smoothed(NamedTuple):
    """Regime probabilities and states by frame; `counts` and `moments` by sequence."""

    posteriors: Array
    means: Array
    covariances: Array
    counts: Array
    moments: Array


def gap_patterns(frames: Array) -> tuple[Array, Array, list[Array]]:
    """Return the masks of seen features that occur, each frame's, and their frames."""
    seen = ~np.isnan(frames)
    if seen.all():
        return seen[:1], np.zeros(len(frames), np.int64), [np.arange(len(frames))]
    masks, kinds, sizes = np.unique(
        seen, axis=0, return_inverse=True, return_counts=True
    )
    return masks, kinds, np.split(kinds.argsort(kind="stable"), sizes.cumsum()[:-1])


def reduce_frames(
    frames: Array, matrices: Array, offsets: Array, covariances: Array
) -> Evidence:
    """Whiten the frames for each regime, and project them on the state's span."""
    n_regimes, _, n = matrices.shape
    masks, kinds, groups = gap_patterns(frames)
    table = np.zeros((len(frames), n_regimes))
    targets = np.zeros((len(frames), n_regimes, n))
    loadings = np.zeros((len(masks), n_regimes, n, n))
    for seen, rows, own in zip(masks, groups, loadings):
        if not seen.any():
            continue
        roots = np.linalg.cholesky(covariances[:, seen][:, :, seen])
        whiteners = np.linalg.inv(roots)
        bases, triangles = np.linalg.qr(whiteners @ matrices[:, seen], "complete")
        rank, values = min(n, seen.sum()), frames[rows][:, seen]
        own[:, :rank] = triangles[:, :rank]
        volumes = np.log(np.sqrt(2 * np.pi) * roots.diagonal(0, 1, 2)).sum(axis=1)
        for k, rotation in enumerate(whiteners.swapaxes(1, 2) @ bases):
            white = (values - offsets[k, seen]) @ rotation
            targets[rows, k, :rank], rest = white[:, :rank], white[:, rank:]
            table[rows, k] = -0.5 * np.einsum("ti,ti->t", rest, rest) - volumes[k]
    return Evidence(table, targets, loadings, kinds)


class SwitchingPass:
    """A finished forward pass, which merges the Gaussians that enter each regime.

    `before` holds the beliefs at the first frame, if an earlier pass found them.
    """

    def __init__(
        self,
        chain: MarkovChain,
        motion: Motion,
        evidence: Evidence,
        offsets: Array,
        before: Sequence[Array] = (),
    ) -> None:
        self.chain, self.motion, self.evidence = chain, motion, evidence
        self.offsets, shape = offsets, evidence.targets.shape
        self.beliefs = Beliefs(
            np.zeros(shape[:2]), np.zeros(shape), np.zeros((*shape, shape[2]))
        )
        for array, first in zip(self.beliefs, before):
            array[0] = first
        self.scores, self.origins = switching.forward(
            tuple(motion),
            tuple(evidence),
            chain.graph.edges,
            chain.log_start,
            offsets,
            int(len(before) > 0),
            tuple(self.beliefs),
        )
        totals = np.add.reduceat(self.scores, offsets[:-1])
        ending = chain.finish(self.beliefs.logs[offsets[1:] - 1])
        self.ending = ending._replace(log_likelihoods=ending.log_likelihoods + totals)

    def along(self, path: Array) -> SwitchingPass:
        """Run again with known regimes, which is exact if all are known."""
        evidence = self.evidence.along(path)
        return SwitchingPass(self.chain, self.motion, evidence, self.offsets)

    def smooth(self) -> Smoothed:
        """Run backwards. This overwrites `beliefs`, so it can be called once."""
        posteriors, counts, moments = switching.backward(
            tuple(self.motion),
            self.chain.graph.edges,
            self.offsets,
            self.origins,
            self.ending.final,
            tuple(self.beliefs),
        )
        return Smoothed(posteriors, *self.beliefs[1:], counts, moments)

    def best_path(self) -> Array:
        """Return the likeliest regimes under the approximate posterior."""
        final = safe_log(self.ending.final)
        edges = self.chain.graph.edges
        return switching.best_path(edges, self.offsets, self.origins, final)

    def gibbs(self, rngs: Sequence[np.random.Generator]) -> Iterator[Array]:
        """Yield the path after each sweep, given a generator for each sequence."""
        chain, path, lengths = self.chain, self.best_path(), np.diff(self.offsets)
        log_end = np.where(self.ending.finished[:, None], chain.log_end, 0.0)
        logs = chain.log_start, np.ascontiguousarray(safe_log(chain.transmat)), log_end
        while True:
            noise = np.concatenate([rng.random(n) for rng, n in zip(rngs, lengths)])
            switching.gibbs_sweep(
                tuple(self.motion),
                tuple(self.evidence),
                logs,
                self.offsets,
                noise,
                path,
            )
            yield path.copy()
