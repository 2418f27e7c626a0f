"""What estimators need from a model, and the model of independent frames."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Self

import numpy as np

from .._data import Array, Sequences
from .._emissions import Emission
from .._training import (
    Constraints,
    ExtendedStep,
    Parameter,
    Parametric,
    Statistics,
    Trainable,
    recounted,
    segment_sums,
)
from ._causal import CausalFilter, Forecast


class Model(Trainable, Parametric):
    """An immutable density over sequences, built on an emission."""

    def __init__(self, emission: Emission) -> None:
        self.emission = emission

    @property
    def width(self) -> int:
        return self.emission.width

    @property
    def is_normalized(self) -> bool:
        """Whether `log_likelihoods` are exactly those of a density."""
        return self.emission.is_normalized

    def with_emission(self, emission: Emission) -> Self:
        model = copy(self)
        model.emission = emission
        return model

    def arrays(self) -> dict[str, Array]:
        """Return the parameters by their public names."""
        return self.emission.arrays()

    def log_likelihoods(self, block: Sequences) -> tuple[Array, Array]:
        """Return each sequence's log likelihood, and whether it is long enough.

        One that is too short for the model is scored as if it had been cut off.
        """
        raise NotImplementedError

    def impute(self, block: Sequences) -> Array:
        """Return the frames, with each missing entry at its expectation."""
        return self.emission.impute(block, np.ones((1, block.n_frames)))

    def report(self, posteriors: Array) -> Array:
        """Turn rows over the engine's states into those that users see."""
        return posteriors

    def report_path(self, path: Array) -> Array:
        return path

    def causal(self, lag: int = 0) -> CausalFilter:
        """Return the running state of a new sequence."""
        raise NotImplementedError

    def _together(self, block: Sequences) -> Iterable[Sequences]:
        """Cut a block into what one causal filter takes."""
        return [block] if self.causal().side_by_side else block.blocks(self.width, 1)

    def follow(self, block: Sequences) -> Iterator[tuple[Array, Array]]:
        """Yield the filtered rows and the scores of whole sequences, in pieces."""
        for part in self._together(block):
            yield from map(self.causal().advance, part.pieces(self.width))

    def caught_up(self, part: Sequences) -> CausalFilter:
        """Return a filter that has taken the frames."""
        running = self.causal()
        for piece in part.pieces(self.width):
            running.advance(piece)
        return running

    def forecasts(self, block: Sequences, future: Sequences, spread: bool) -> Forecast:
        """Predict the frames that follow each whole sequence, as many for each."""
        pairs = zip(self._together(block), self._together(future))
        return Forecast.join(self.caught_up(a).forecast(b, spread) for a, b in pairs)

    def occupancy(self, statistics: Statistics) -> Array:
        """Return the expected number of frames in each state."""
        return statistics["counts"].sum(axis=1)

    def own_statistics(self, occupancy: Array, statistics: Statistics) -> Statistics:
        """Return statistics, like the given ones, that `update` maps to this model."""
        return self.emission.own_statistics(recounted(statistics, occupancy[None]))

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        return self.with_emission(self.emission.update(statistics, constraints))

    def discriminate(
        self,
        numerator: Statistics,
        denominator: Statistics,
        constraints: Constraints,
        step: ExtendedStep,
    ) -> Self:
        """Take a step of extended Baum-Welch. Transitions stay as they are."""
        return self.with_emission(
            self.emission.discriminate(numerator, denominator, constraints, step)
        )

    def log_prior(self, constraints: Constraints) -> float:
        return self.emission.log_prior(constraints)

    def revive(self, statistics: Statistics, constraints: Constraints) -> Self | None:
        emission = self.emission.revive(statistics, constraints)
        return None if emission is None else self.with_emission(emission)

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        return self.emission.parameters(frozen)


class IndependentModel(Model):
    """One state and no time: every frame is drawn from the same distribution."""

    def log_likelihoods(self, block: Sequences) -> tuple[Array, Array]:
        table = self.emission.score(block)[0]
        return segment_sums(table, block.offsets)[:, 0], np.ones(len(block), bool)

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        table, memo = self.emission.score(block)
        weights = block.frame_weights[None]
        statistics = self.emission.statistics(block, weights, memo, pooled)
        totals = (
            table @ weights[0]
            if pooled
            else block.weights * segment_sums(table, block.offsets)[:, 0]
        )
        return statistics | {"log_likelihood": totals}
