"""When EM has converged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from .._data import Sequences, check_real
from ._extrapolation import CYCLE

Tolerance: TypeAlias = float | Literal["auto"]

# What "auto" means, a frame, where the last nats cost much and change nothing.
ROUGH_TOL = 1e-4
# The gain that "auto" may leave on small data, in nats.
_SMALL_GAIN = 1e-3
_SMALL_DATA, _LARGE_DATA = 5_000, 30_000


def check_tol(tol: Any) -> Tolerance:
    """Accept "auto", or a number that is at least 0."""
    if not isinstance(tol, str):
        return check_real(tol, "tol")
    if tol != "auto":
        raise ValueError(f"tol must be 'auto' or a number, not {tol!r}.")
    return "auto"


def negligible_gain(data: Sequences) -> float | None:
    """Return the gain that tol="auto" may leave, or None where ROUGH_TOL holds."""
    size = max(data.total_weight, data.n_frames)
    # The model of one class, or of one fold, predicts no better for its last nats.
    is_part = data.whole and data.whole.total_weight > data.total_weight * (1 + 1e-9)
    if is_part or size > _LARGE_DATA:
        return None
    # This grows to about ROUGH_TOL a frame, so that large data bring no sudden change.
    return _SMALL_GAIN * max(1, size / _SMALL_DATA) ** 4 * data.total_weight / size


def is_at_optimum(history: Sequence[float], n_plain: int, negligible: float) -> bool:
    """Tell whether the gain that remains is negligible.

    The last `n_plain` gains are those of plain EM steps.
    """
    if n_plain < 1:
        return False
    gain = history[-1] - history[-2]
    if gain < 1e-6 * negligible:
        return True
    if n_plain < CYCLE - 1 or len(history) <= 2 * CYCLE:
        return False
    # Aitken's estimate sums the gains as a geometric series. Fast directions can hide
    # a slow one from it, but not from two extrapolations.
    decay = history[-2] - history[-3] - gain
    recent = history[-1] - history[-1 - 2 * CYCLE]
    return gain**2 < negligible * decay and recent < negligible
