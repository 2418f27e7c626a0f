"""Checks of parameters, with errors that name them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state

from ._arrays import Array
from ._bags import gathered


def check_integer(
    value: Any, name: str, minimum: int = 1, *, maximum: float = np.inf
) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}.")
    if int(value) > maximum:
        raise ValueError(f"{name} must be at most {maximum}, not {value}.")
    return int(value)


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None:
        check_integer(n_jobs, "n_jobs", -(2**31))


def check_verbose(verbose: Any) -> None:
    if not isinstance(verbose, bool):
        check_integer(verbose, "verbose", 0)


def check_real(
    value: Any, name: str, *, positive: bool = False, maximum: float = np.inf
) -> float:
    """Accept a finite number from 0 to `maximum`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    number = float(value)
    if not (np.isfinite(number) and 0 <= number <= maximum) or (
        positive and not number
    ):
        lower = "above 0" if positive else "at least 0"
        upper = "finite" if np.isinf(maximum) else f"at most {maximum:g}"
        raise ValueError(f"{name} must be {lower} and {upper}, not {value}.")
    return number


def check_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_choice(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}.")
    return value


def check_level(value: Any) -> float:
    """Accept the coverage of an interval."""
    if not 0 < (level := check_real(value, "level")) < 1:
        raise ValueError(f"level must lie between 0 and 1, not {value}.")
    return level


def check_names(value: Any, name: str, choices: Collection[str]) -> tuple[str, ...]:
    """Accept None, one of `choices`, or a collection of them."""
    if value is None:
        return ()
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, Collection) or isinstance(names, Mapping):
        raise TypeError(f"{name} must be a name or a list of names, not {value!r}.")
    if isinstance(names, set | frozenset):
        names = sorted(names, key=str)
    return tuple(
        dict.fromkeys(check_choice(n, f"Each name in {name}", choices) for n in names)
    )


def check_parameter(
    value: Any, name: str, shape: tuple[int, ...] | None = None
) -> Array:
    """Return a finite float64 copy of a model's array."""
    try:
        array = np.array(value, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from error
    if shape is not None and array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array


def check_distribution(value: Any, name: str, shape: tuple[int, ...]) -> Array:
    """Return probabilities that sum to 1 along the last axis."""
    array = check_parameter(value, name, shape)
    if (array < 0).any():
        raise ValueError(f"{name} contains a negative probability.")
    sums = array.sum(axis=-1)
    if (abs(sums - 1) > 1e-5).any():
        raise ValueError(
            f"{name} must sum to 1 along its last axis, but sums to {sums}."
        )
    return array


def check_weights(sample_weight: Any, n_samples: int) -> Array:
    """Return one non-negative weight a sample, not all zero."""
    if sample_weight is None:
        return np.ones(n_samples)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_samples, sample_weight)
    weights = check_array(
        gathered(sample_weight), ensure_2d=False, ensure_all_finite=False, dtype=None
    )
    weights = check_parameter(weights, "sample_weight", (n_samples,))
    if (weights < 0).any():
        raise ValueError(f"sample_weight is negative for sample {np.argmin(weights)}.")
    if not weights.any():
        raise ValueError("sample_weight is zero for all samples.")
    return weights


def make_rng(random_state: Any) -> np.random.Generator:
    """Return a private generator. None draws from NumPy's global one."""
    if isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state.integers(2**31))
    try:
        return np.random.default_rng(
            check_random_state(random_state).randint(2**31 - 1)
        )
    except ValueError as error:
        raise ValueError(f"random_state is invalid: {error}") from error
