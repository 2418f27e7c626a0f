"""Degenerate data, in the form that each estimator takes."""

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.utils import get_tags

from skgm._data import ragged


def _each(change):
    return lambda X, y, rng: ([change(frames, rng) for frames in X], y)


def _outlier(X, y, rng):
    X[0][0] = 1e12
    return X, y


# Each maps ordinary sequences and their classes to degenerate ones.
KINDS = {
    "ordinary": _each(lambda x, rng: x),
    "constant": _each(lambda x, rng: np.full_like(x, 0.7)),
    "zero": _each(lambda x, rng: 0 * x),
    "constant column": _each(lambda x, rng: x * [1, 0, 1] + [0, 5, 0]),
    "constant classes": lambda X, y, rng: ([0 * x + c for x, c in zip(X, y)], y),
    "duplicated samples": lambda X, y, rng: ([X[i % 2] for i in range(len(X))], y),
    "duplicated columns": _each(lambda x, rng: x[:, [0, 0, 0]]),
    "tiny": _each(lambda x, rng: x * 1e-150),
    "huge": _each(lambda x, rng: x * 1e150),
    # Just inside the limits, where nothing is refused or taken for a constant.
    "small": _each(lambda x, rng: x * 1e-98),
    "large": _each(lambda x, rng: x * 1e98),
    "mixed units": _each(lambda x, rng: x * [1e-90, 1, 1e90] + [0, 1e12, 0]),
    "outlier": _outlier,
    "mostly missing": _each(
        lambda x, rng: np.where(rng.random(x.shape) < 0.85, np.nan, x)
    ),
    "missing column": _each(lambda x, rng: x * [1, np.nan, 1]),
    "few samples": lambda X, y, rng: ([x[:3] for x in X[:3]], y[:3]),
    "one frame": lambda X, y, rng: ([X[0][:1]], y[:1]),
    "one frame each": _each(lambda x, rng: x[:1]),
    "one class": lambda X, y, rng: (X, 0 * y),
    "lone sample": lambda X, y, rng: (X, np.r_[2, y[1:] % 2]),
}

_TAKES = {
    "PoissonHMM": "counts",
    "BernoulliHMM": "bits",
    "MFCC": "waveforms",
    "VTLN": "waveforms",
    "Recognizer": "utterances",
    "ConfusionPairRescorer": "utterances",
    "PronunciationModel": "words",
    "CategoricalHMM": "symbols",
    "MarginalizedCountSpace": "symbols",
    "MarkovNetwork": "categories",
}


def takes(estimator):
    """Name the form of an estimator's samples, which may be its inner model's."""
    if form := _TAKES.get(type(estimator).__name__):
        return form
    if hasattr(estimator, "perplexity"):
        return "symbols"
    if members := getattr(estimator, "estimators", None):
        return takes(members[0][1])
    if (inner := getattr(estimator, "estimator", None)) is not None:
        return takes(inner)
    return "table" if get_tags(estimator).input_tags.two_d_array else "sequences"


def _symbols(values):
    """Codes from 0 to 5, and NaN where a value is missing."""
    return np.clip(np.floor(values / 1.5), -1, 4) + 1


def _tokens(values):
    return [None if np.isnan(code) else int(code) for code in _symbols(values)]


def make_data(estimator, kind, rng):
    """Return X and y of the given kind."""
    form = takes(estimator)
    rows = form in ("table", "categories")
    y = np.arange(30 if rows else 12) % 3
    X = [
        rng.normal(3.0 * np.eye(3)[c], size=(n, 3))
        + 4 * (np.arange(n) > n / 2)[:, None]
        for c, n in zip(y, rng.integers(8, 15, len(y)))
    ]
    X, y = KINDS[kind]([x[:1] for x in X] if rows else X, y, rng)
    if rows:
        X = np.vstack(X)
        X = _symbols(X) if form == "categories" else X
        if getattr(estimator, "method", None) == "quadrature":
            X = X[:, 1:]
    elif form == "counts":
        X = [np.floor(abs(x)) for x in X]
    elif form == "bits":
        X = [np.where(np.isnan(x), x, x > 2) for x in X]
    elif form == "symbols":
        X = [_tokens(x[:, 0]) for x in X]
    elif form == "waveforms":
        X = [x.ravel() for x in X]
    elif form == "utterances":
        X, y = [np.repeat(x, min(len(x), 2), 0) for x in X], [["abc"[c]] for c in y]
    elif form == "words":
        said = [[t for t in _tokens(x[:3, 0]) if t is not None] for x in X]
        return ["abc"[c] for c in y], [["pqrstu"[t] for t in s] for s in said]
    if is_regressor(estimator) and rows:
        y = X[:, 0] + X[:, 2] * (y > 0)
    if getattr(estimator, "outputs", ()) is None:
        y = [x[:, -1] for x in X]
        X = [x[:, :-1] for x in X]
        if estimator.emission == "categorical":
            y = [_tokens(values) for values in y]
    elif getattr(estimator, "emission", None) == "categorical":
        X = [np.c_[x[:, :-1], _symbols(x[:, -1])] for x in X]
    return _with_side_information(estimator, X, rng), y


def _with_side_information(estimator, X, rng):
    if hasattr(estimator, "map_frames") or getattr(estimator, "per", "") == "speaker":
        side = {"speaker": np.arange(len(X)) // 6}
    elif columns := getattr(estimator, "log_posteriors", None):
        side = dict(zip(columns, np.log(rng.dirichlet(np.ones(3), len(X))).T))
    else:
        return X
    return pd.DataFrame({"frames": ragged(list(X))} | side)
