"""When EM has converged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from .._data import Sequences, check_real
from ._extrapolation import CYCLE

Tolerance: TypeAlias = float | Literal["auto"]

# The gain that "auto" may leave on small data, in nats.
_SMALL_GAIN = 1e-3
_SMALL_DATA, _LARGE_DATA = 5_000, 20_000


def check_tol(tol: Any) -> Tolerance:
    """Accept "auto", or a number that is at least 0."""
    if not isinstance(tol, str):
        return check_real(tol, "tol")
    if tol != "auto":
        raise ValueError(f"tol must be 'auto' or a number, not {tol!r}.")
    return "auto"


class Stopping:
    """The test of convergence for one run of EM.

    Attributes
    ----------
    is_exact : bool
        Whether the run goes on to the optimum, and not only to a small gain.
    negligible : float
        The gain that may be left.
    least_gain : float
        The gain of a few steps that is too small to go on for.
    """

    def __init__(
        self, tol: Tolerance, data: Sequences, patience: int, rough_tol: float
    ) -> None:
        self.total_weight = weight = data.total_weight
        size = max(weight, data.n_frames)
        # The model of one class, or of one fold, predicts no better for its last nats.
        is_part = data.whole is not None and data.whole.total_weight > weight * 1.000001
        self.is_exact = (
            tol == "auto" and patience == 1 and size <= _LARGE_DATA and not is_part
        )
        self.negligible = self.least_gain = weight * (
            rough_tol if tol == "auto" else tol
        )
        if self.is_exact:
            # This grows to about the rough gain, so large data bring no sudden change.
            growth = max(1, size / _SMALL_DATA) ** 5
            self.negligible = _SMALL_GAIN * growth * weight / size
            self.least_gain = self.negligible / 100
        self._span = patience

    def is_met(self, history: Sequence[float], n_plain: int) -> bool:
        """The last `n_plain` gains in the history are those of plain EM steps."""
        if not self.is_exact:
            span = self._span
            return (
                self.least_gain > 0
                and len(history) > span
                and max(history[-span:]) - max(history[:-span]) < self.least_gain
            )
        if n_plain < 1:
            return False
        gain = history[-1] - history[-2]
        if gain < 1e-6 * self.negligible:
            return True
        if n_plain < CYCLE - 1 or len(history) <= 2 * CYCLE:
            return False
        # Aitken's estimate sums the gains as a geometric series. Fast directions can
        # hide a slow one from it, but not from two extrapolations.
        decay = history[-2] - history[-3] - gain
        recent = history[-1] - history[-1 - 2 * CYCLE]
        return gain**2 < self.negligible * decay and recent < self.negligible
