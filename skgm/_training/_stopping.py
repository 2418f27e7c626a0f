"""When EM has converged."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from .._data import Sequences, check_real
from ._extrapolation import CYCLE

Tolerance: TypeAlias = float | Literal["auto"]

# The gain that "auto" may leave on small data, in nats.
_SMALL_GAIN = 1e-3
_SMALL_DATA, _LARGE_DATA = 5_000, 20_000
# A model of so few numbers is read, not only used, so it may leave only this gain on
# any data. It gets so many steps, or frames of E-steps, after its gains become small.
_SMALL_MODEL, _MOST_GAIN = 200, 1e-2
_SPARE_STEPS, _SPARE_FRAMES = 6 * CYCLE, 5_000_000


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
        self,
        tol: Tolerance,
        data: Sequences,
        patience: int,
        rough_tol: float,
        n_numbers: float = math.inf,
    ) -> None:
        weight = data.total_weight
        size, is_small = max(weight, data.n_frames), n_numbers <= _SMALL_MODEL
        # The model of one class, or of one fold, predicts no better for its last nats.
        is_part = data.whole is not None and data.whole.total_weight > weight * 1.000001
        self.is_exact = tol == "auto" and patience == 1 and not is_part
        self.is_exact &= is_small or size <= _LARGE_DATA
        self._rough_gain = weight * (rough_tol if tol == "auto" else tol)
        self.negligible = self.least_gain = self._rough_gain
        self._span, self._spare, self._is_large = patience, math.inf, size > _SMALL_DATA
        if self.is_exact:
            # This grows to about the rough gain, so large data bring no sudden change.
            gain = _SMALL_GAIN * max(1, min(size, _LARGE_DATA) / _SMALL_DATA) ** 5
            if is_small and gain > _MOST_GAIN:
                gain, self._spare = _MOST_GAIN, max(_SPARE_STEPS, _SPARE_FRAMES // size)
            self.negligible = gain * weight / size
            self.least_gain = self.negligible / 100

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
        if gain < self.negligible * (1e-3 if self._is_large else 1e-6):
            return True
        self._spare -= gain < self._rough_gain
        if self._spare < 0:
            return True
        if n_plain < CYCLE - 1 or len(history) <= 2 * CYCLE:
            return False
        # Aitken's estimate sums the gains as a geometric series. Fast directions can
        # hide a slow one from it, but not from two extrapolations.
        decay = history[-2] - history[-3] - gain
        recent = history[-1] - history[-1 - 2 * CYCLE]
        return gain**2 < self.negligible * decay and recent < self.negligible
