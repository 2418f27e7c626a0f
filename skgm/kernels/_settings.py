"""What a classifier's "auto" settings mean for the data at hand."""

from __future__ import annotations

from typing import Any

from sklearn.utils import get_tags

from .._data import (
    check_choice,
    check_integer,
    check_labels,
    check_real,
    frames_of,
    pack_sequences,
)
from ._defaults import (
    MAX_MODELS,
    default_delta_order,
    default_model,
    default_token_model,
    holds_text,
    is_default_model,
)
from ._score_space import GenerativeScoreSpace
from ._window_space import WindowScoreSpace, unfitted_windows


def check_parameters(owner: Any) -> None:
    check_real(owner.C, "C", positive=True)
    check_choice(owner.multi_class, "multi_class", ("joint", "pairwise"))
    check_choice(owner.margin, "margin", ("fixed", "variable"))
    if owner.margin == "variable" and owner.multi_class != "pairwise":
        raise ValueError("margin='variable' needs multi_class='pairwise'.")
    if isinstance(owner.criterion, str):
        check_choice(owner.criterion, "criterion", ("ml", "mmi", "max-margin"))
    check_integer(owner.margin_steps, "margin_steps", 0)
    if owner.calibration_cv is not None:
        check_integer(owner.calibration_cv, "calibration_cv", 2)
    if not (isinstance(owner.beta, str) and owner.beta == "learn"):
        check_real(owner.beta, "beta, unless 'learn',")
        if owner.beta and owner.log_posteriors is None:
            raise ValueError("beta weighs log_posteriors, but none are named.")


def samples_of(owner: Any, X: Any) -> Any:
    """Return the samples of X, without any columns that travel beside them."""
    return frames_of(X, get_tags(owner).input_tags.two_d_array)


def space_input(owner: Any, X: Any) -> Any:
    """Return the samples of X, packed if the space would let deltas pass."""
    X = samples_of(owner, X)
    return pack_sequences(owner, X, reset=False) if owner.deltas_ else X


def choose_space(
    owner: Any, X: Any, y: Any, sample_weight: Any
) -> GenerativeScoreSpace:
    """Return the unfitted space of an `AugmentedClassifier`."""
    n_states, n_mix = (_unless_auto(owner, name) for name in ("n_states", "n_mix"))
    estimator, order, stride = owner.estimator, _unless_auto(owner, "deltas", 0), 1
    if is_default_model(estimator):
        n_states, n_mix = n_states or estimator.n_states, n_mix or estimator.n_mix
        estimator = None
    if estimator is not None and (n_states or n_mix):
        raise ValueError(
            "n_states and n_mix size the default model. With an estimator, set "
            "estimator__n_states and estimator__n_mix."
        )
    if estimator is None and holds_text(X):
        if order or n_mix:
            raise ValueError("deltas and n_mix need numbers, but X holds text.")
        estimator = default_token_model(X, y, sample_weight, n_states)
    windows = _choose_windows(owner, by_default=estimator is None)
    thinned = estimator is None and windows is not None
    if estimator is None:
        data = pack_sequences(owner, X, reset=True)
        order = default_delta_order(data.n_features) if order is None else order
        estimator, stride = default_model(
            data,
            check_labels(y, sample_weight, len(data)),
            data.n_features * (order + 1),
            (n_states, n_mix),
            thinned,
        )
    joint = owner.multi_class == "joint"
    return GenerativeScoreSpace(
        estimator,
        wrt=owner.wrt,
        order=owner.order,
        entries=owner.entries,
        selection=owner.selection,
        criterion="ml" if owner.criterion == "max-margin" else owner.criterion,
        metric=owner.metric,
        signed_sqrt=joint,
        normalize=joint,
        stride=stride,
        deltas=order or 0,
        max_models=MAX_MODELS if thinned else None,
        windows=windows,
        n_jobs=owner.n_jobs,
    )


def _choose_windows(owner: Any, by_default: bool) -> WindowScoreSpace | None:
    possible = owner.multi_class == "joint" and owner.criterion != "max-margin"
    if isinstance(owner.windows, str) and owner.windows == "auto":
        return WindowScoreSpace(extremes=False) if by_default and possible else None
    if owner.windows is None or owner.windows is False:
        return None
    space = unfitted_windows(owner.windows, extremes=False)
    if not possible or get_tags(owner).input_tags.two_d_array:
        raise ValueError(
            "windows needs sequences, multi_class='joint', and a criterion other "
            "than 'max-margin'."
        )
    return space


def _unless_auto(estimator: Any, name: str, least: int = 1) -> int | None:
    value = getattr(estimator, name)
    if isinstance(value, str) and value == "auto":
        return None
    return check_integer(value, f"{name}, unless 'auto',", least)
