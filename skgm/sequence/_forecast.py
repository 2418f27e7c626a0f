"""Requests for forecasts: their size, and which results they ask for."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data import Array, check_flag, check_integer
from .._emissions import Emission

_MAX_OUTPUT = 250_000_000


def check_output(name: str, value: Any, numbers_each: int) -> int:
    """Accept a count of results, unless they would be too large."""
    count = check_integer(value, name)
    if count * numbers_each > _MAX_OUTPUT:
        raise ValueError(
            f"{name}={count} asks for {count * numbers_each} numbers, over the limit "
            f"of {_MAX_OUTPUT}."
        )
    return count


class Forecaster:
    """Checks a request for forecasts, and makes them from state probabilities."""

    def __init__(
        self,
        emission: Emission,
        n_samples: int,
        n_steps: int,
        return_std: bool,
        return_proba: bool,
    ) -> None:
        self.means, self.variances = emission.moments()
        check_output("n_steps", n_steps, n_samples * sum(self.means.shape))
        self.return_std = check_flag(return_std, "return_std")
        self.return_proba = check_flag(return_proba, "return_proba")

    def __call__(self, states: Array) -> Any:
        results = [centre := states @ self.means]
        if self.return_std:
            total = np.zeros_like(centre)
            for k, (mean, variance) in enumerate(zip(self.means, self.variances)):
                total += states[..., k, None] * (variance + (mean - centre) ** 2)
            results.append(np.sqrt(total))
        if self.return_proba:
            results.append(states)
        return tuple(results) if len(results) > 1 else centre


def chosen(results: Any, return_std: bool, return_proba: bool) -> Any:
    """Keep the means, and those of the deviations and probabilities asked for."""
    flags = (
        check_flag(return_std, "return_std"),
        check_flag(return_proba, "return_proba"),
    )
    kept = [result for result, keep in zip(results, (True, *flags)) if keep]
    return tuple(kept) if len(kept) > 1 else kept[0]
