"""What estimators need from a model, and the model of independent frames."""

from __future__ import annotations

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

    def forecasts(
        self, block: Sequences, futures: list[Sequences], spread: bool
    ) -> list[Forecast]:
        """Predict the frames that follow each whole sequence."""
        found = []
        for one, future in zip(block.blocks(self.width, 1), futures):
            running = self.causal()
            for window in one.windows(self.width):
                running.advance(window)
            found.append(running.forecast(future, spread))
        return found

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
