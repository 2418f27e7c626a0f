"""scikit-learn's own checks. They pass tables, so rows are turned into sequences."""

from functools import cache, wraps

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils import check_array
from sklearn.utils.estimator_checks import estimator_checks_generator
from sklearn.utils.validation import validate_data

from skgm.mixture import MixtureOfExperts
from tests.estimators import METHODS, TABLE

_WRAPPED = [
    *METHODS,
    "fit",
    "fit_transform",
    "partial_fit",
    "predict_log_proba",
    "score",
]


class _Lifted(list):
    """Marks sequences, so that calls between methods do not convert them again."""


def _on_tables(method, takes):
    @wraps(method)
    def wrapper(self, X, *args, **kwargs):
        if isinstance(X, _Lifted):
            return method(self, X, *args, **kwargs)
        table = check_array(X, ensure_all_finite="allow-nan", estimator=self)
        if takes in ("symbols", "waveforms"):
            first = method.__name__ == "partial_fit" and not hasattr(self, "history_")
            fits = method.__name__.startswith("fit") or first
            if not fits:
                validate_data(self, X, reset=False, skip_check_array=True)
            sequences = (table > 0).astype(int) if takes == "symbols" else table
        elif takes in ("counts", "bits"):
            whole = (
                np.floor(np.clip(4 * table + 10, 0, 1e3))
                if takes == "counts"
                else table > 0.5
            )
            sequences = whole[:, None].repeat(3, axis=1)
        else:
            sequences = table[:, None] + np.array([[0.0], [0.5], [0.25]])
        result = method(self, _Lifted(sequences), *args, **kwargs)
        if takes in ("symbols", "waveforms") and fits:
            validate_data(self, X, skip_check_array=True)
        if isinstance(result, np.ndarray) and result.dtype == object:
            # Of a result for each frame, keep the last frame's.
            return np.array([r[-1] for r in result]) if np.ndim(result[0]) else result
        return result

    return wrapper


@cache
def _table_version(base, takes):
    def tags(self):
        result = base.__sklearn_tags__(self)
        result.input_tags.two_d_array, result.input_tags.three_d_array = True, False
        return result

    def lift(name):
        method = _on_tables(getattr(base, name), takes)

        def bind(self):
            getattr(super(cls, self), name)  # Some depend on the inner estimator.
            return method.__get__(self)

        plain = name.startswith("fit") or name in ("transform", "score")
        return method if plain else property(bind)

    members = {name: lift(name) for name in _WRAPPED if hasattr(base, name)}
    members |= {"__sklearn_tags__": tags, "__reduce__": _reduce, "_takes": takes}
    options = {"auto_wrap_output_keys": None} if hasattr(base, "fit_transform") else {}
    cls = type(base.__name__, (base,), members, **options)
    return cls


def _reduce(self):
    return _blank, (type(self).__base__, self._takes), vars(self)


def _blank(base, takes):
    return object.__new__(_table_version(base, takes))


def _cases():
    seen = set()
    for place, row in enumerate(TABLE):
        estimator = row.make()
        # The quick tests give the first row of each class an eighth of the checks.
        repeat = type(estimator) in seen
        seen.add(type(estimator))
        if row.takes != "table":
            estimator.__class__ = _table_version(type(estimator), row.takes)
        for k, (instance, check) in enumerate(estimator_checks_generator(estimator)):
            name = getattr(check, "func", check).__name__
            reason = row.expected_failures.get(name)
            if isinstance(instance, MixtureOfExperts) and "weight_equivalence" in name:
                # 15 rows of 30 columns leave a ridge, on which extrapolated EM
                # magnifies rounding past the check's tolerance.
                instance = clone(instance).set_params(tol=1e-4)
            is_slow = repeat or (place + k) % 8 or row.is_slow
            slow = [pytest.mark.slow] if is_slow else []
            xfail = [pytest.mark.xfail(reason=reason, strict=True)] if reason else []
            yield pytest.param(
                instance,
                check,
                id=f"{type(estimator).__name__}-{row.takes}-{name}",
                marks=slow + xfail,
            )


@pytest.mark.filterwarnings("ignore:The training data never visit")
@pytest.mark.parametrize(("estimator", "check"), list(_cases()))
def test_scikit_learn_check(estimator, check):
    check(estimator)
