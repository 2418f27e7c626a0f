"""The arithmetic of extended Baum-Welch, which climbs a difference of likelihoods."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._data import Array
from ._constraints import reestimate


@dataclass(frozen=True)
class ExtendedStep:
    """How to turn numerator and denominator statistics into one update.

    Attributes
    ----------
    smoothing : float
        The constant D is at least this times the denominator's count.
    prior_count : float
        I-smoothing: the weight of frames added at the numerator's own estimate.
    caution : float
        Divides the step, roughly. Back-off raises it from 1.
    """

    smoothing: float
    prior_count: float
    caution: float = 1.0

    def boost(self, counts: Array) -> Array:
        """Return the factor by which I-smoothing multiplies the numerator."""
        # Less than a frame is no estimate to lean on.
        return 1 + self.prior_count / np.maximum(
            counts, 0.01 * self.prior_count + 1e-300
        )

    def constant(
        self, numerator: Array, denominator: Array, least: Array | float = 0.0
    ) -> Array:
        """Return D for the given counts; below `least`, the update would be invalid."""
        plain = np.maximum(self.smoothing * denominator, 2 * least)
        return plain + (self.caution - 1) * (plain + numerator)

    def probabilities(
        self, numerator: Array, denominator: Array, previous: Array
    ) -> Array:
        """Update distributions on the last axis, by a ratio that stays positive."""
        own = numerator.sum(axis=-1, keepdims=True)
        rivals = denominator.sum(axis=-1, keepdims=True)
        numerator, own = numerator * self.boost(own), own * self.boost(own)
        # The model's own expectations make up the smaller total.
        total = np.maximum(own, rivals) + self.constant(own, rivals)
        above = numerator + (total - own) * previous
        below = denominator + (total - rivals) * previous
        ratios = np.divide(above, below, out=np.ones_like(previous), where=below > 0)
        return reestimate(previous * ratios, previous)
