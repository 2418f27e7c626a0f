"""Axes, colours and labels that all displays share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

# Names come from users' data, where "$" and "_" are not markup.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

# More names than this would cover the picture.
MOST_NAMES = 20


def new_axes(size: tuple[float, float] | None, count: int = 1) -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "skgm.plot needs matplotlib: install skgm's 'plot' extra."
        ) from error
    return pyplot.subplots(1, count, figsize=size, layout="constrained")[1]


class Display:
    """Holds the axes, as scikit-learn's displays do."""

    def _use(self, ax: Any, size: tuple[float, float] | None = None) -> Any:
        ax = new_axes(size) if ax is None else ax
        self.ax_, self.figure_ = ax, ax.figure
        return ax


def final_model(estimator: Any) -> Any:
    """Return the fitted model at the end of any searches and pipelines."""
    check_is_fitted(estimator)
    if hasattr(estimator, "best_estimator_"):
        return final_model(estimator.best_estimator_)
    return final_model(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def fitted(estimator: Any, attribute: str) -> Any:
    model = final_model(estimator)
    if not hasattr(model, attribute):
        raise TypeError(
            f"This display needs {attribute}, which {type(model).__name__} lacks."
        )
    return getattr(model, attribute)


def find_column(
    model: Any, places: Any, column: Any, sequence: Any = None
) -> tuple[int, str]:
    """Find a name or a position of X among `places`. Return where, and its label."""
    names = getattr(model, "feature_names_in_", None)
    if names is None and len(places) == 1 and getattr(sequence, "ndim", 0) == 1:
        # A model does not keep the name of a Series.
        own = getattr(sequence, "name", None)
        names = [own] if own else None
    labels = [f"x{k}" if names is None else str(names[k]) for k in places]
    choices: Any = labels if isinstance(column, str) else [int(k) for k in places]
    if column is not None and column not in choices:
        raise ValueError(f"column must be one of {choices}, not {column!r}.")
    index = 0 if column is None else choices.index(column)
    return index, labels[index]


def names_for(names: Any, count: int, what: str, prefix: str = "") -> list[str]:
    if names is None:
        return [f"{prefix}{index}" for index in range(count)]
    if len(names) != count:
        raise ValueError(f"{what} must hold {count} names, not {len(names)}.")
    return [str(name) for name in names]


def state_colors(count: int) -> Any:
    """Return one RGBA row a state, the same in every display."""
    from matplotlib import colormaps

    if count > 20:
        return colormaps["turbo"](np.linspace(0.05, 0.95, count))
    return colormaps["tab20"](np.r_[0:20:2, 1:20:2][:count])


def add_legend(ax: Any, handles: Sequence[Any], names: Sequence[str]) -> None:
    """Put a legend beside the axes, unless it would be too long to read."""
    if not 0 < len(handles) <= MOST_NAMES:
        return
    # Names are set afterwards, since matplotlib may drop those that start with "_".
    legend = ax.legend(
        handles,
        ["name"] * len(handles),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        ncols=1 + (len(handles) > 10),
    )
    for text, name in zip(legend.get_texts(), names):
        text.set(text=name, **PLAIN)
