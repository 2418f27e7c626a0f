"""What a chain or a mixture needs from a distribution."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from .._data import Array, Sequences
from .._training import Constraints, ExtendedStep, Outlook, Parametric, Statistics


class Collapse(NamedTuple):
    """A component on a few values, and the log likelihood gained by that."""

    gain: float
    n_frames: float
    mean: Array
    is_at_floor: bool = True


def mixed_moments(states: Array, means: Array, variances: Array) -> tuple[Array, Array]:
    """Mix each state's moments, (n,) or (n_frames, n), by (n_frames, n_states)."""
    centre = (
        states @ means if means.ndim == 2 else np.einsum("tk,ktn->tn", states, means)
    )
    total = np.zeros(centre.shape)
    variances = np.broadcast_to(variances, (len(means), *variances.shape[1:]))
    for weights, mean, variance in zip(states.T[..., None], means, variances):
        # An infinite variance counts only where its state can occur.
        total += weights * (np.where(weights > 0, variance, 0) + (mean - centre) ** 2)
    return centre, total


def token_cdf(table: Array, codes: Array) -> Array:
    """Do as `Emission.cdf`, for table (n_states, n_frames or 1, n_symbols)."""
    totals = np.pad(table.cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))
    places = np.fmin(codes, table.shape[2] - 1).astype(np.intp)[None, :, None]
    found = [np.take_along_axis(totals, places + k, 2) for k in (0, 1)]
    return np.where(np.isnan(codes)[:, None], np.nan, found)


class Emission(Parametric, ABC):
    """Immutable distributions, one for each state."""

    # Whether one M-step is final, once each frame's state is known.
    closed_form = False
    # Whether its scores are those of a density.
    is_normalized = True
    # The share of each labelled frame that a start spreads over all the states.
    doubt = 0.01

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
        """Return the result of one extended Baum-Welch step.

        By default, add frames like the rivals', but its own, to the difference.
        """
        boost = step.boost(numerator["counts"].mean())
        factors = (step.caution - 1) * boost, step.caution * max(step.smoothing, 1)
        pairs = {name: (own, denominator[name]) for name, own in numerator.items()}
        like = {name: factors[0] * a + factors[1] * b for name, (a, b) in pairs.items()}
        total = {
            name: added + boost * pairs[name][0] - pairs[name][1]
            for name, added in self.own_statistics(like).items()
        }
        return self.update(total, constraints)

    def moments(self) -> tuple[Array, Array]:
        """Return each state's means and variances, both (n_states, n_features)."""
        raise ValueError(
            f"{type(self).__name__} emissions have no means and variances."
        )

    def expected(self, block: Sequences, states: Array) -> tuple[Array, Array]:
        """Return each frame's means and variances, given its inputs and `states`."""
        return mixed_moments(states, *self.moments())

    def forecast(
        self, future: Sequences, outlook: Outlook, spread: bool
    ) -> tuple[Array, Array]:
        """Return the next frames' means and, if `spread`, their variances."""
        return self.expected(future, outlook.states)

    def cdf(self, block: Sequences) -> Array:
        """Return P(X < x) and P(X <= x), of shape (2, n_states, n_frames, n_outputs).

        Each column is taken alone, given any inputs and lags. Missing ones give NaN.
        """
        raise ValueError(
            f"{type(self).__name__} emissions have no distribution function."
        )

    def log_prior(self, constraints: Constraints) -> float:
        """Return what `update` maximises beside the likelihood."""
        return 0.0

    def own_statistics(self, statistics: Statistics) -> Statistics:
        """Return the pooled statistics of its own frames, given their "counts".

        Any other entries are a batch's, as `recounted` leaves them.
        """
        raise NotImplementedError

    def impute(self, block: Sequences, posteriors: Array) -> Array:
        """Return the frames with each missing entry at its expectation."""
        expected = posteriors.T @ self.moments()[0]
        return np.where(np.isnan(block.frames), expected, block.frames)

    def revive(self, statistics: Statistics, constraints: Constraints) -> Self | None:
        """Propose an emission whose starved components are put back to work."""
        return None

    def collapsed(
        self, statistics: Statistics, constraints: Constraints
    ) -> list[Collapse]:
        """List the components that have shrunk onto a few values."""
        return []

    # Starting values

    def tally(self, block: Sequences, labels: Array) -> Statistics:
        """Accumulate weighted labels (n_states, n_frames), for `start`."""
        soft = labels + self.doubt / len(labels) * labels.sum(axis=0)
        return self.statistics(block, soft, self.score(block)[1], True)

    def start(self, statistics: Statistics, constraints: Constraints) -> Self:
        """Take the first M-step, from guessed labels."""
        return self.update(statistics, constraints)

    def scattered(self, rng: np.random.Generator) -> Self:
        """Part the states at random, if clusters of frames may fail to."""
        return self

    def doubled(
        self, n_mix: Any, statistics: Statistics, constraints: Constraints
    ) -> Self:
        """Double each mixture's components, up to `n_mix`, or one a stream."""
        return self

    @abstractmethod
    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        """Draw one frame for each entry of `states`."""

    def simulate(
        self, block: Sequences, states: Array, rng: np.random.Generator
    ) -> Array:
        """Draw the modelled columns of whole sequences, given their inputs."""
        return self.sample(states, rng)
