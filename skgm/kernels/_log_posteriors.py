"""Log posteriors from another system, which travel in X beside the frames."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import log_softmax

from .._data import Array, get_column, has_frames, read_column, side_names

# Log odds that stand for certainty, so that no source has a veto.
_CERTAIN = -np.log(np.finfo(float).eps)


def log_posteriors_of(X: Any, names: Any, n_classes: int) -> Array | None:
    """Return normalised log posteriors (n_samples, n_classes), if any are named."""
    if names is None:
        return None
    names = list(names) if isinstance(names, list | tuple | np.ndarray) else [names]
    if not has_frames(X) or any(name not in side_names(X) for name in names):
        raise ValueError(
            f"log_posteriors needs X to be a DataFrame with the columns {names}, and "
            "with the samples in a column 'frames'."
        )
    if len(names) != n_classes and (len(names), n_classes) != (1, 2):
        raise ValueError(
            f"log_posteriors names {len(names)} columns, but needs one for each of "
            f"the {n_classes} classes. Only two classes can share one, their log ratio."
        )
    try:
        columns = [read_column(get_column(X, name)) for name in names]
        values = np.column_stack(columns).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"log_posteriors {names} must be numbers: {error}") from error
    if np.isnan(values).any():
        row = np.argwhere(np.isnan(values))[0, 0]
        raise ValueError(f"Row {row} of X has NaN in the log_posteriors {names}.")
    if len(names) == 1:
        values = np.column_stack([np.zeros(len(values)), values])
    finite = np.isfinite(values)
    best = np.where(finite, values, values[finite].min(initial=0)).max(1, keepdims=True)
    return log_softmax(np.where(finite, values, best + np.sign(values) * _CERTAIN), 1)
