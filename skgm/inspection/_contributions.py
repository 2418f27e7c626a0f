"""Which frames made a decision."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._data import Array, Sequences, check_flag, frames_of, ragged, repad
from .._training import threads
from ..discriminant import GenerativeClassifier
from ..kernels import AugmentedClassifier, AugmentedRegressor
from ..kernels._contributions import contributions, linear_form
from ._fitted import is_tabular, unwrapped

# Stands for the log likelihood of a frame that a class cannot produce.
_IMPOSSIBLE = -1e6


@threads()
def frame_contributions(model: Any, X: Any, *, by_feature: bool = False) -> Array:
    """Find how much each frame added to a decision.

    Over a sequence's frames, the contributions sum to the model's margin less its
    `intercept_`. A window shares its part evenly among the frames that it covers.

    For a `GenerativeClassifier`, a contribution is the frame's `score_frames` under a
    class, less the mean over the classes. These sum to the log likelihood ratios, less
    any exit probabilities, before the priors and the calibration.

    Parameters
    ----------
    model : fitted AugmentedClassifier, AugmentedRegressor or GenerativeClassifier
        Or a search or Pipeline that ends in one. Frames are then those of the last
        step's input.
    X : n_sequences sequences, as `model` takes them
    by_feature : bool, default=False
        Whether to split each frame's part among its features, by what is lost when
        each is made missing. This takes one more pass for each feature, and an
        augmented model.

    Returns
    -------
    object ndarray of shape (n_sequences,)
        For each sequence, an array of shape (n_frames, n_classes). With two classes,
        or for a regressor, it is (n_frames,), and positive for the second class or a
        higher number. "pairwise" gives a column for each pair of classes.
        `by_feature` adds an axis of length n_features after the first.

    See Also
    --------
    skgm.plot.ContributionDisplay : Draws them.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.inspection import frame_contributions
    >>> from skgm.kernels import AugmentedClassifier
    >>> X, y = np.random.default_rng(0).normal(size=(30, 100, 1)), np.arange(30) % 2
    >>> X[y == 1, 60:70] += 4
    >>> model = AugmentedClassifier().fit(X[2:], y[2:])
    >>> found = frame_contributions(model, X[1:2])[0]
    >>> bool(55 <= found.argmax() < 75)
    True
    >>> np.allclose(found.sum(), model.decision_function(X[1:2]) - model.intercept_)
    True
    """
    check_flag(by_feature, "by_feature")
    model, X = unwrapped(model, X)
    is_generative = isinstance(model, GenerativeClassifier)
    if is_generative and hasattr(model.estimators_[0], "score_frames"):
        if by_feature:
            raise ValueError("by_feature needs an augmented classifier or regressor.")
        return _log_ratios(model.estimators_, frames_of(X))
    known = isinstance(model, AugmentedClassifier | AugmentedRegressor)
    if not known or is_tabular(model):
        raise TypeError(
            "model must be an AugmentedClassifier, an AugmentedRegressor or a "
            f"GenerativeClassifier of sequence models, not {model!r}."
        )
    data, weights = linear_form(model, X)
    found = contributions(model.score_space_, data, weights)
    if by_feature:
        found = _split(model.score_space_, data, weights, found)
    return repad(data, data.split(found[..., 0] if len(weights) == 1 else found), 0.0)


def _log_ratios(estimators: list[Any], X: Any) -> Array:
    """Compare each class's log likelihood of each frame with the classes' mean."""
    results = []
    for scores in zip(*(estimator.score_frames(X) for estimator in estimators)):
        table = np.nan_to_num(np.column_stack(scores), neginf=_IMPOSSIBLE)
        table -= table.mean(axis=1, keepdims=True)
        results.append(table[:, 1] - table[:, 0] if len(scores) == 2 else table)
    return ragged(results)


def _split(space: Any, data: Sequences, weights: Array, whole: Array) -> Array:
    """Give each feature what is lost without it, and an even share of the rest."""
    if data.n_features == 1:
        return whole[:, None]
    losses = np.empty((len(whole), data.n_features, len(weights)))
    for feature in range(data.n_features):
        values = np.array(data.values[: data.n_frames], float)
        values[:, feature] = np.nan
        without = replace(data, values=values, has_missing=True)
        losses[:, feature] = whole - contributions(space, without, weights)
    return losses + (whole - losses.sum(axis=1))[:, None] / data.n_features
