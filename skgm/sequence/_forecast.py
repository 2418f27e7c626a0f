"""Requests for forecasts: their size, and which results they ask for."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data import (
    Array,
    as_array,
    check_flag,
    check_integer,
    check_parameter,
    column_names,
    get_column,
    is_table,
)
from .._models import Forecast
from ._frames import FrameFormat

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


def check_request(
    model: Any, n_samples: int, n_steps: int, return_std: bool, return_proba: bool
) -> tuple[bool, bool]:
    check_output("n_steps", n_steps, n_samples * model.emission.width)
    return check_flag(return_std, "return_std"), check_flag(
        return_proba, "return_proba"
    )


def read_inputs(
    frames: FrameFormat, inputs: Any, n_samples: int | None, n_steps: int | None
) -> list[Array]:
    """Return blank frames that hold the inputs of each sequence that is to come."""
    size = len(frames.inputs)
    shape = n_samples or "n_samples", n_steps or "n_frames", size
    if inputs is None and size:
        raise ValueError(f"This model needs the future's inputs, of shape {shape}.")
    if inputs is not None and not size:
        raise ValueError("inputs were given, but this model has none.")
    if inputs is None:
        return [frames.blank(np.empty((n_steps or 0, 0)))] * (n_samples or 1)

    def read(item: Any) -> Array:
        if is_table(item) and set(frames.names) <= set(column_names(item)):
            item = np.column_stack(
                [as_array(get_column(item, k)) for k in frames.names]
            )
        values = np.asarray(as_array(item) if is_table(item) else item)
        if values.ndim == 2 and values.shape[1] == frames.width:
            values = values[:, list(frames.inputs)]
        values = values[:, None] if values.ndim == 1 and size == 1 else values
        wanted = n_steps or len(np.atleast_1d(values)), size
        return frames.blank(check_parameter(values, "Each item of inputs", wanted))

    if is_table(inputs) or not len(inputs) or len(inputs) != (n_samples or len(inputs)):
        raise ValueError(
            f"inputs must be a list or array of sequences, of shape {shape}."
        )
    return list(map(read, inputs))


def requested(
    report: Any, found: Forecast, return_std: bool, return_proba: bool
) -> list[Array]:
    """Return the means, and what else was asked for."""
    results = [found.means]
    if return_std:
        results.append(np.sqrt(found.variances))
    if return_proba:
        if found.states is None:
            raise ValueError("return_proba needs a model with discrete states.")
        results.append(report(found.states))
    return results
