"""Stepwise EM."""

from __future__ import annotations

from .._data import Array
from ._statistics import Statistics


def blend(
    past: Statistics, batch: Statistics, step: float, n_seen: float
) -> Statistics:
    """Move the past towards a batch; both are statistics of one frame's weight.

    The past already holds the priors. Scaling the result to n_seen / step frames makes
    the M-step add just the share of them that this step has forgotten.
    """
    return {
        name: ((1 - step) * value + step * batch[name]) * (n_seen / step)
        for name, value in past.items()
    }


def recounted(statistics: Statistics, counts: Array) -> Statistics:
    """Return a batch's statistics with other "counts", and its own as "observed"."""
    observed = statistics.get("observed", statistics.get("counts", counts))
    return statistics | {"counts": counts, "observed": observed}
