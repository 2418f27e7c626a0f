"""What an M-step must respect."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from .._data import Array, Sequences, check_real
from ._summary import Summary

# Training never closes an allowed transition or component. New data that needs it
# keeps a finite likelihood, and scaled recursions stay exact.
SMALLEST_PROBABILITY = 1e-50
# Even plain maximum likelihood needs positive variances.
_SMALLEST_FLOOR = 1e-14


@dataclass(frozen=True, eq=False)
class Constraints:
    """Settings that stay fixed through one fit.

    Attributes
    ----------
    frozen : frozenset of str
        Parameters to leave alone.
    one_frame : float
        The count that stands for a single frame, given the sample weights.
    floor : ndarray of shape (n_features,)
        The smallest variances, for models that have any.
    summary : Summary or None
        The training frames in brief, for models of continuous data.
    shrinkage : float
        How far covariances move towards the diagonal of the pooled one.
    transmat_prior, stickiness : float
        Counts added to each allowed transition, and to each allowed stay.
    prior_frames : Sequences or None
        Weighted frames that are added to every state's own.
    """

    frozen: frozenset[str] = frozenset()
    one_frame: float = 1.0
    floor: Array = field(default_factory=lambda: np.zeros(0))
    summary: Summary | None = None
    shrinkage: float = 0.0
    transmat_prior: float = 0.0
    stickiness: float = 0.0
    prior_frames: Sequences | None = None

    def with_floor(self, variance_floor: float, summary: Summary) -> Constraints:
        """Add the summary, and the floor that its scale implies."""
        floor = floor_fraction(variance_floor) * summary.scale**2
        return replace(self, floor=floor, summary=summary)

    @property
    def shared_floor(self) -> float:
        """The floor of a variance that features share; constant ones have no say."""
        if self.summary is None or not self.summary.varies.any():
            return float(self.floor.mean())
        return float(self.floor[self.summary.varies].mean())


def floor_fraction(variance_floor: float) -> float:
    """Check the parameter, and return the least variance in units of the scale."""
    return max(check_real(variance_floor, "variance_floor"), _SMALLEST_FLOOR)


def reestimate(counts: Array, previous: Array) -> Array:
    """Normalise counts along the last axis; zeros and unseen rows stay as they were."""
    totals = counts.sum(axis=-1, keepdims=True)
    ratios = np.divide(counts, totals, out=previous.copy(), where=totals > 0)
    return np.where(previous > 0, np.maximum(ratios, SMALLEST_PROBABILITY), 0.0)
