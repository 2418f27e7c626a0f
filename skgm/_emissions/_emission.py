"""What a chain or a mixture needs from a distribution."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from .._data import Array, Sequences
from .._training import Constraints, ExtendedStep, Parametric, Statistics


class Emission(Parametric, ABC):
    """Immutable distributions, one for each state."""

    # Whether one M-step is final, once each frame's state is known.
    closed_form = False

    @property
    @abstractmethod
    def width(self) -> int:
        """Roughly how many numbers `score` and `statistics` hold for each frame."""

    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """Return the parameters by their public names, in their public shapes."""

    @abstractmethod
    def score(self, block: Sequences) -> tuple[Array, Any]:
        """Return a new table of log densities, and a memo for `statistics`."""

    @abstractmethod
    def statistics(
        self, block: Sequences, posteriors: Array, memo: Any, pooled: bool
    ) -> Statistics:
        """Accumulate weighted posteriors, with their sums as "counts"."""

    @abstractmethod
    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        """Return the M-step's result."""

    def discriminate(
        self,
        numerator: Statistics,
        denominator: Statistics,
        constraints: Constraints,
        step: ExtendedStep,
    ) -> Self:
        """Return the result of one extended Baum-Welch step."""
        raise ValueError(
            f"criterion='mmi' cannot train {type(self).__name__} emissions."
        )

    def moments(self) -> tuple[Array, Array]:
        """Return each state's means and variances, both (n_states, n_features)."""
        raise ValueError(
            f"{type(self).__name__} emissions have no means and variances."
        )

    def log_prior(self, constraints: Constraints) -> float:
        """Return what `update` maximises beside the likelihood."""
        return 0.0

    def own_statistics(self, statistics: Statistics) -> Statistics:
        """Return the pooled statistics of its own frames, given their "counts"."""
        raise ValueError(f"partial_fit cannot train {type(self).__name__} emissions.")

    def impute(self, block: Sequences, posteriors: Array) -> Array:
        """Return the frames with each missing entry at its expectation."""
        expected = posteriors.T @ self.moments()[0]
        return np.where(np.isnan(block.frames), expected, block.frames)

    def revive(self, statistics: Statistics, constraints: Constraints) -> Self | None:
        """Propose an emission whose starved components are put back to work."""
        return None

    @abstractmethod
    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        """Draw one frame for each entry of `states`."""
