"""What each run must satisfy."""

import dis
import re
import warnings
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import skgm
from tests.stress.data import make_data

_VALIDATORS = [Path(skgm.__file__).parent, Path(sklearn.__file__).parent]
_DISTRIBUTIONS = {"startprob_", "weights_", "priors_"}
_METHODS = [
    *("score_samples", "predict", "predict_proba", "decision_function", "transform"),
    *("decode", "filter", "score_frames", "impute", "bic", "forecast"),
]
# An impossible sample has a log likelihood of -inf.
_LOGS = {"score_samples", "decode", "score_frames", "bic", "decision_function"}


def is_clear(error):
    """Whether skgm or scikit-learn chose to raise this, with a `raise` of their own."""
    if not isinstance(error, ValueError | TypeError | MemoryError):
        return False
    if isinstance(error, np.linalg.LinAlgError):
        return False
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code
    return dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS" and any(
        Path(code.co_filename).is_relative_to(p) for p in _VALIDATORS
    )


def _numbers(value):
    """Yield the arrays of floats in a result, however it is nested."""
    if sparse.issparse(value):
        value = value.data
    elif hasattr(value, "to_numpy"):
        value = value.to_numpy()
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, float | np.floating | np.ndarray):
        value = np.asarray(value)
        if value.dtype.kind == "f":
            yield value
        value = list(value.flat) if value.dtype == object else None
    if isinstance(value, list | tuple):
        for item in value:
            yield from _numbers(item)


def _is_padded(model, X):
    """Tell whether a sequence ends in a missing frame, which `transform` keeps so."""
    if not isinstance(X, list) or get_tags(model).input_tags.two_d_array:
        return False
    return any(np.all(pd.isna(np.asarray(x)[-1:])) for x in X if np.ndim(x))


def _has_gaps(X):
    return any(np.isnan(array).any() for array in _numbers(X))


@contextmanager
def _may_refuse(X, y):
    try:
        yield
    except Exception as error:
        # Blaming a NaN that the data lack means that one was made on the way.
        blames_nan = re.search(r"contains NaN(\.| or)|not finite", str(error))
        if not is_clear(error) or (blames_nan and not _has_gaps([X, y])):
            raise


def _assert_distribution(array, name):
    assert (array >= 0).all(), f"{name} is negative"
    assert np.allclose(array.sum(axis=-1), 1), f"{name} does not sum to 1"


def _with_exits(model, transmat):
    """Give the rows that must sum to 1. A lone segment has no other to move to."""
    if transmat.ndim == 2 and getattr(model, "endprob_", None) is not None:
        transmat = np.c_[transmat, model.endprob_]
    return transmat[transmat.any(axis=-1) | (len(transmat) > 1)]


def check_fitted(model):
    for name, value in vars(model).items():
        if not name.endswith("_"):
            continue
        members = value.values() if isinstance(value, dict) else value
        for member in members if isinstance(value, list | dict) else [value]:
            if isinstance(member, BaseEstimator):
                check_fitted(member)
        for array in _numbers(value):
            # Logs of zero, and the rescorer's weight for "change nothing".
            may_be_infinite = "log" in name or (name == "beta_" and array.ndim == 1)
            valid = ~np.isnan(array) if may_be_infinite else np.isfinite(array)
            assert valid.all(), f"{name} is not finite"
            if name == "transmat_":
                _assert_distribution(_with_exits(model, array), name)
            # A class n-gram model keeps one number a word, and no rows.
            elif name in _DISTRIBUTIONS or (name == "emissionprob_" and array.ndim > 1):
                _assert_distribution(array, name)


def _has_inputs(model):
    return hasattr(model, "outputs") or getattr(model, "input_columns", ())


def check_outputs(model, X, y, methods):
    needs_y = getattr(model, "outputs", ()) is None or hasattr(model, "variants")
    keeps_gaps = type(model).__module__ == "skgm.preprocessing" and _has_gaps(X)
    for name in methods:
        if not hasattr(model, name) or (name == "forecast" and _has_inputs(model)):
            continue
        extra = [y] if needs_y and name in _LOGS | {"impute"} else []
        for array in _numbers(getattr(model, name)(X, *extra)):
            if name == "transform" and _is_padded(model, X):
                # Only whole rows at the end may be NaN.
                array = array[: (~np.isnan(array)).any(axis=-1).sum()]
            assert keeps_gaps or not np.isnan(array).any(), f"{name} has NaN"
            assert name in _LOGS or not np.isinf(array).any(), f"{name} is infinite"
            # A dynamic network sets its nodes' posteriors side by side.
            if name == "predict_proba" and not hasattr(model, "unroll"):
                _assert_distribution(array, name)


def run(estimator_class, settings, kind, seed):
    """Fit one model and check it. Return False if a clear error refused the data."""
    rng = np.random.default_rng(seed)
    model = clone(estimator_class(**settings))
    if "random_state" in model.get_params():
        model.set_params(random_state=seed)
    X, y = make_data(model, kind, rng)
    weights = {}
    if seed % 3 == 0 and has_fit_parameter(model, "sample_weight"):
        weights["sample_weight"] = rng.choice([0, 1e-3, 1, 50], len(y))
        weights["sample_weight"][: 6 if kind == "ordinary" else 1] = 1
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", RuntimeWarning)
        fitted = None
        with nullcontext() if kind == "ordinary" else _may_refuse(X, y):
            if settings.get("warm_start"):
                model.fit(X, y, **weights)
            fitted = model.fit(X, y, **weights)
        if fitted is None:
            return False
        check_fitted(model)
        # What it was trained on must get an answer, unless its weight was zero.
        with _may_refuse(X, y) if weights else nullcontext():
            check_outputs(model, X, y, _METHODS)
        # With units 1e180 apart, residuals of data in other units cannot be squared.
        later = kind if kind == "mixed units" else "ordinary"
        _check_later_use(model, *make_data(model, later, rng))
    return True


def _check_later_use(model, X, y):
    """Draw from the model, and show it data that are unlike those it has met."""
    if hasattr(model, "bic") and not _has_inputs(model):
        with _may_refuse(X, y):
            drawn = model.sample(2, random_state=0)
            assert all(np.isfinite(array).all() for array in _numbers(drawn))
    with _may_refuse(X, y):
        check_outputs(model, X, y, ["score_samples", "predict_proba", "transform"])
    if hasattr(model, "partial_fit"):
        with _may_refuse(X, y):
            check_fitted(model.partial_fit(X, y))
