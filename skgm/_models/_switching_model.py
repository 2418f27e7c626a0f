"""A Markov chain over linear dynamical systems."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple
from zlib import crc32

import numpy as np

from .._chains import MarkovChain
from .._chains._switching import Smoothed, SwitchingPass, check_size
from .._data import Array, Sequences
from .._emissions._emission import mixed_moments
from .._training import Statistics, sum_statistics
from ._causal import Forecast
from ._chain_model import ChainModel
from ._dynamics_filters import SwitchingFilter
from ._regimes import Regimes


class Sampler(NamedTuple):
    """How many Gibbs sweeps are kept, and how many are dropped before them."""

    n_sweeps: int
    burn_in: int
    seed: int


class SwitchingModel(ChainModel):
    """Likelihoods come from the filter, and posteriors from any `sampler`.

    The filter keeps up to `beam` Gaussians for each regime.
    """

    rough_tol = 1e-3
    is_approximate = True

    emission: Regimes
    is_normalized = False

    def __init__(
        self,
        chain: MarkovChain,
        emission: Regimes,
        beam: int = 1,
        sampler: Sampler | None = None,
    ) -> None:
        super().__init__(chain, emission)
        self.beam, self.sampler = beam, sampler

    @property
    def width(self) -> int:
        return super().width + len(self.chain.graph.sources)

    def forward(
        self, block: Sequences, before: Sequence[Array] = (), beams: Array | None = None
    ) -> SwitchingPass:
        check_size(block.n_frames, block.n_frames * self.width)
        motion, evidence = self.emission.motion, self.emission.evidence(block)
        beams = np.full(block.n_frames, self.beam) if beams is None else beams
        return SwitchingPass(self.chain, motion, evidence, block.offsets, beams, before)

    def causal(self, lag: int = 0) -> SwitchingFilter:
        return SwitchingFilter(self, lag)

    def forecasts(self, block: Sequences, future: Sequences, spread: bool) -> Forecast:
        if len(block) == 1:
            return super().forecasts(block, future, spread)
        ahead = future.frames.reshape(len(block), -1, block.n_features)
        return self.ahead(block.continued(ahead), ahead.shape[1])

    def ahead(
        self, block: Sequences, n_steps: int, before: Sequence[Array] = ()
    ) -> Forecast:
        """Predict the last frames of each sequence, which are blank."""
        wanted = block.room <= n_steps
        # With no frames to see, merging loses nothing of the means and variances.
        run = self.forward(block, before, np.where(wanted, 1, self.beam))
        if np.isinf(run.scores[wanted]).any():
            raise ValueError(f"The chain always exits within n_steps={n_steps}.")
        posteriors, states, spreads = run.collapsed(wanted)
        means, variances = [], []
        for k, system in enumerate(self.emission.systems):
            loadings, noise = system.observation_matrix, system.observation_covariance
            squares = (loadings[:, :, None] * loadings[:, None]).reshape(len(noise), -1)
            means.append(states[:, k] @ loadings.T + system.observation_offset)
            spread = spreads[:, k].reshape(len(states), -1)
            variances.append(spread @ squares.T + noise.diagonal())
        mixed = mixed_moments(posteriors, np.array(means), np.array(variances))
        return Forecast(*mixed, posteriors)

    def draws(
        self, block: Sequences, run: SwitchingPass, sampler: Sampler
    ) -> Iterator[Array]:
        # Seeded by its own frames, a sequence draws the same in any company.
        rngs = [
            np.random.default_rng([sampler.seed, crc32(frames)])
            for frames in block.split(block.frames)
        ]
        stop = sampler.burn_in + sampler.n_sweeps
        return islice(run.gibbs(rngs), sampler.burn_in, stop)

    def _expect(
        self,
        block: Sequences,
        run: SwitchingPass,
        read: Callable[[Smoothed], Statistics],
    ) -> Statistics:
        """Read the smoother's result, or the mean of the exact ones of drawn paths."""
        if self.sampler is None:
            return read(run.smooth())
        paths = self.draws(block, run, self.sampler)
        total = sum_statistics(read(run.along(path).smooth()) for path in paths)
        return {name: value / self.sampler.n_sweeps for name, value in total.items()}

    def _per_frame(self, block: Sequences, read: Callable[[Smoothed], Array]) -> Array:
        return self._expect(block, self.forward(block), lambda s: {"": read(s)})[""]

    def log_likelihoods(self, block: Sequences) -> tuple[Array, Array]:
        return self.forward(block).ending[:2]

    def posteriors(self, block: Sequences) -> Array:
        if self.sampler is None:
            run = self.forward(block)
            return run.by_regime(run.smoothed_logs())
        return self._per_frame(block, lambda smoothed: smoothed.posteriors)

    def states(self, block: Sequences) -> Array:
        """Return the expected continuous states, of shape (n_frames, n_components)."""
        return self._per_frame(
            block, lambda s: np.einsum("tk,tki->ti", s.posteriors, s.means)
        )

    def impute(self, block: Sequences) -> Array:
        frames = block.frames
        filled = self._per_frame(
            block, lambda smoothed: self.emission.expected_frames(block, smoothed)
        )
        return np.where(np.isnan(frames), filled, frames)

    def viterbi(self, block: Sequences) -> tuple[Array, Array]:
        """Return a likely path, with its exact log probability."""
        run = self.forward(block)
        best = run.best_path()
        scores = run.along(best).ending.log_likelihoods
        for path in self.draws(block, run, self.sampler) if self.sampler else ():
            own = run.along(path).ending.log_likelihoods
            best = np.where(np.repeat(own > scores, block.lengths), path, best)
            scores = np.maximum(own, scores)
        return np.where(run.ending.finished, scores, -np.inf), best

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        run, ones = self.forward(block), np.ones(len(block))

        def read(smoothed: Smoothed) -> Statistics:
            final = smoothed.posteriors[block.offsets[1:] - 1]
            own = {
                "log_likelihood": run.ending.log_likelihoods,
                "starts": smoothed.posteriors[block.offsets[:-1]],
                "transitions": smoothed.counts,
                "exits": self.chain.exits(run.ending._replace(final=final), ones),
            }
            own = {name: block.weigh(rows, pooled) for name, rows in own.items()}
            return own | self.emission.moments_of(block, smoothed, pooled)

        return self._expect(block, run, read)

    def is_solved_in_one_step(self, data: Sequences) -> bool:
        return False
