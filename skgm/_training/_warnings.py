"""Warnings that a meta-estimator can silence in its own thread alone.

The filters of `warnings` belong to the whole process. Two threads that each change them
and change them back can leave everything ignored.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

_silenced: ContextVar[tuple[type[Warning], ...]] = ContextVar("silenced", default=())


def warn(
    message: str, category: type[Warning] = UserWarning, stacklevel: int = 1
) -> None:
    """Do as `warnings.warn` does, unless `quiet` covers the category."""
    if not issubclass(category, _silenced.get()):
        warnings.warn(message, category, stacklevel=stacklevel + 1)


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into skgm."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("skgm.", "contextlib")
    ):
        frame, level = frame.f_back, level + 1
    warn(message, category, level)


@contextmanager
def quiet(*categories: type[Warning]) -> Iterator[None]:
    """Silence `warn` for these categories, here and in the jobs started from here."""
    token = _silenced.set((*_silenced.get(), *categories))
    try:
        yield
    finally:
        _silenced.reset(token)


def silenced() -> tuple[type[Warning], ...]:
    return _silenced.get()


@contextmanager
def no_new_filters() -> Iterator[None]:
    """Remove the filters that scikit-learn's own checks leave behind under threads."""
    before = list(warnings.filters)
    try:
        yield
    finally:
        filters = cast(list[Any], warnings.filters)
        filters[:] = [each for each in filters if each in before]


class CollapseWarning(UserWarning):
    """A fitted variance is at its floor, so the likelihood depends on that floor."""
