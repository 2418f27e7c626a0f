"""X as a DataFrame with one row a sample: a column "frames", and side information."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from ._sequences import Array, ragged

F = TypeVar("F", bound=Callable[..., Any])


def has_frames(X: Any) -> bool:
    """Tell whether X is a DataFrame that holds its samples in a column "frames"."""
    if not hasattr(X, "iloc") or "frames" not in getattr(X, "columns", ()):
        return False
    if X["frames"].ndim != 1:
        raise ValueError("X has more than one column 'frames'.")
    # pandas gives a column of strings a dtype of its own, whose kind is "O" too.
    return X["frames"].dtype.kind == "O"


def frames_of(X: Any, takes_rows: bool = False) -> Any:
    """Return the samples of X with no side information; as a table if `takes_rows`."""
    if not has_frames(X):
        return X
    samples = list(X["frames"])
    if not takes_rows:
        return ragged(samples)
    if len(shapes := {np.shape(sample) for sample in samples}) != 1:
        raise ValueError(
            "This estimator takes a table, so the column 'frames' must hold rows of "
            f"one length, but it has the shapes {sorted(shapes)[:5]}."
        )
    return np.stack(samples)


def with_frames(X: Any, frames: Any) -> Any:
    """Return a copy of X with new frames or, if X has no such column, those alone."""
    return X.assign(frames=ragged(frames)) if has_frames(X) else frames


def keeps_side(method: F) -> F:
    """Make a method that returns new sequences put them back beside X's columns."""

    @wraps(method)
    def kept(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        return with_frames(X, method(self, X, *args, **kwargs))

    return cast(F, kept)


def group_rows(X: Any, column: Any) -> dict[Any, Array]:
    """Map each value of a column, in order of appearance, to its rows' positions."""
    if not has_frames(X) or list(X.columns).count(column) != 1:
        found = (
            f"has the columns {list(X.columns)[:10]}"
            if hasattr(X, "columns")
            else f"is of type {type(X).__name__}"
        )
        raise ValueError(
            "X must be a DataFrame with the samples in a column 'frames', and with "
            f"one column {column!r}, but it {found}."
        )
    codes, values = X[column].factorize()
    if (codes < 0).any():
        raise ValueError(f"Row {np.argmin(codes)} of X has no value in {column!r}.")
    order = np.argsort(codes, kind="stable")
    return dict(zip(values.tolist(), np.split(order, np.cumsum(np.bincount(codes)))))
