"""Which derivatives a score space keeps."""

from __future__ import annotations

from inspect import signature
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone

from .._data import Array, Labels, check_integer, check_real


def check_selection(selection: Any) -> None:
    if isinstance(selection, Integral):
        check_integer(selection, "selection")
    elif isinstance(selection, Real):
        check_real(selection, "selection, as a fraction,", positive=True, maximum=1)
    elif selection is not None and not hasattr(selection, "get_support"):
        raise TypeError(
            "selection must be None, a number or fraction of columns, or a "
            f"scikit-learn selector, not {selection!r}."
        )


def select(selection: Any, rows: Array, labels: Labels) -> Array:
    """Return a mask of the columns to keep."""
    if hasattr(selection, "get_support"):
        return _ask(clone(selection), rows, labels)
    if len(labels.classes) < 2:
        raise ValueError("selection by Fisher ratio needs y, with more than 1 class.")
    if not isinstance(selection, Integral):
        selection = max(round(selection * rows.shape[1]), 1)
    # Rounding must not decide between columns that mirror each other.
    ratios = _fisher_ratios(rows, labels).astype(np.float32)
    support = np.zeros(rows.shape[1], bool)
    support[np.argsort(-ratios, kind="stable")[: int(selection)]] = True
    return support


def _fisher_ratios(rows: Array, labels: Labels) -> Array:
    """Return the variance between classes over the total, which ranks the same."""
    proportions, totals = labels.weights / labels.weights.sum(), labels.totals
    members = labels.codes == np.arange(len(totals))[:, None]
    means = (members * labels.weights / totals[:, None]) @ rows
    mean = proportions @ rows
    between = totals / totals.sum() @ (means - mean) ** 2
    squares = np.einsum("i,ij,ij->j", proportions, rows, rows)
    total = squares - mean**2
    return np.divide(
        between, total, np.zeros_like(total), where=total > 1e-12 * squares
    )


def _ask(selector: Any, rows: Array, labels: Labels) -> Array:
    used, extra = labels.codes >= 0, {}
    if np.ptp(labels.weights[used]):
        if not any(
            name == "sample_weight" or parameter.kind is parameter.VAR_KEYWORD
            for name, parameter in signature(selector.fit).parameters.items()
        ):
            raise ValueError(
                f"sample_weight was given, but selection={type(selector).__name__} "
                "does not take it. A number or fraction of columns does."
            )
        extra = {"sample_weight": labels.weights[used]}
    y = labels.classes[labels.codes[used]] if len(labels.classes) else None
    return selector.fit(rows[used], y, **extra).get_support()
