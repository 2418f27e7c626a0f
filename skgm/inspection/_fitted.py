"""The fitted model behind a search or a pipeline, and the data that it sees."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .._base import Engine
from .._data import Array


def is_tabular(estimator: Any) -> bool:
    return get_tags(estimator).input_tags.two_d_array


def unwrapped(model: Any, X: Any) -> tuple[Any, Any]:
    """Return the last step of any searches and pipelines, and its input."""
    check_is_fitted(model)
    if hasattr(model, "best_estimator_"):
        return unwrapped(model.best_estimator_, X)
    if isinstance(model, Pipeline):
        return unwrapped(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    return model, X


def density(model: Any, X: Any, purpose: str) -> tuple[Any, Any]:
    """As `unwrapped`, for a model that must have a map of its parameters."""
    model, X = unwrapped(model, X)
    if not Engine(model).has_parameter_map:
        raise TypeError(
            f"{purpose} takes an HMM, a Gaussian mixture, a factor analysis or a "
            f"dynamical system, not {type(model).__name__}."
        )
    return model, X


def modelled_columns(model: Any) -> Array:
    """Return the positions of the columns of X that the model is a density of."""
    every = np.arange(model.n_features_in_)
    return every[Engine(model).modelled_columns()]
