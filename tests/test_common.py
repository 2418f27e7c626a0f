"""What every estimator in the table must do."""

import doctest
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags

from tests.estimators import (
    EXPORTS,
    TABLE,
    assert_same_outputs,
    for_rows,
    outputs,
    takes_weights,
)

every_row = for_rows()
continuous_sequences = for_rows(lambda row: row.takes == "sequences")


def test_every_exported_estimator_has_a_row():
    classes = [item for item in EXPORTS.values() if isinstance(item, type)]
    estimators = {item for item in classes if issubclass(item, BaseEstimator)}
    estimators = {item for item in estimators if hasattr(item, "fit")}
    # Its samples are words, scored with their targets; its own tests cover the rest.
    estimators.remove(EXPORTS["PronunciationModel"])
    assert estimators == {type(row.estimator) for row in TABLE}


@pytest.mark.parametrize("name", EXPORTS)
def test_docstring_examples(name):
    # The finder would skip methods, whose module is not their class's public one.
    found = doctest.DocTestFinder().find(EXPORTS[name], name, module=False, globs={})
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    results = [runner.run(test) for test in found]
    assert sum(result.attempted for result in results), "no example"
    assert not any(result.failed for result in results)


@pytest.mark.like_cases(20)
@every_row
def test_input_may_be_read_only(row):
    X, y = row.data()
    for array in [y, X] if row.takes == "table" else [y, *X]:
        array.flags.writeable = False
    assert_same_outputs(row.make().fit(X, y), row.fitted(), X)


@every_row
def test_input_and_global_generator_are_left_alone(row):
    X, y = row.data()
    np.random.seed(1)  # noqa: NPY002
    fitted = row.make().fit(X, y)
    assert np.random.rand() == np.random.RandomState(1).rand()  # noqa: NPY002
    assert_same_outputs(fitted, row.fitted(), X)
    outputs(fitted, X[:1])
    assert_equal((X, y), row.data())


@for_rows(takes_weights)
def test_weights_equal_repetition(row):
    X, y = row.data()
    weights = np.resize([2, 1, 0, 1, 3], len(y))
    repeated = np.repeat(np.arange(len(y)), weights)[::-1]
    assert_same_outputs(
        row.make().fit(X, y, sample_weight=weights),
        row.make().fit([X[i] for i in repeated], y[repeated]),
        X,
        # An SVM is solved only to its tolerance.
        1e-2 if "C" in row.estimator.get_params() else 1e-6,
    )


@every_row
def test_samples_do_not_affect_each_other(row):
    X, _ = row.data()
    fitted = row.fitted()
    parts = outputs(fitted, X[:1]), outputs(fitted, X[1:])
    for name, whole in outputs(fitted, X).items():
        assert_allclose(np.concatenate([p[name] for p in parts]), whole, atol=1e-7)


@for_rows(lambda row: row.takes != "table")
def test_very_short_sequences(row):
    X, y = row.data()
    X[0], X[1] = X[0][:1], X[1][:2]
    for name, values in outputs(row.make().fit(X, y), X).items():
        # A sequence too short to reach an exit has no likelihood.
        assert (np.isfinite(values) | (name == "score_samples") & (values < 0)).all()


@pytest.mark.like_cases(6)
@continuous_sequences
def test_containers_are_equivalent(row):
    X, y = row.data()
    cube = np.stack([frames[:12] for frames in X]).astype(np.float32)
    expected = outputs(row.make().fit(list(cube.astype(float)), y), cube.astype(float))
    series = pd.Series(list(cube), index=np.arange(len(y))[::-1])
    frames = [pd.DataFrame(item, columns=list("abc")) for item in cube]
    for same in (np.asfortranarray(cube), cube.tolist(), series, series.values, frames):
        for name, actual in outputs(row.make().fit(same, y), same).items():
            assert_allclose(actual, expected[name], 1e-4, 1e-4)


@for_rows(lambda r: r.takes != "symbols" and get_tags(r.estimator).input_tags.allow_nan)
def test_missing_values(row):
    X, y = row.data()
    X[3][1] = X[4][0] = np.nan
    for name, values in outputs(row.make().fit(X, y), X).items():
        stays_missing = name == "transform" and not hasattr(row.estimator, "score")
        assert (
            np.isfinite(values).mean() > 0.9
            if stays_missing
            else np.isfinite(values).all()
        )


@pytest.mark.like_cases
@continuous_sequences
@pytest.mark.parametrize(
    "bad",
    [
        np.empty((0, 3)),
        np.ones((5, 2)),
        np.ones((5, 3, 1)),
        np.full((5, 3), -np.inf),
        np.array([[np.nan, np.inf, 0]]),
        np.full((5, 3), "1"),
        np.ones((5, 3), complex),
        csr_array(np.ones((5, 3))),
        [[1, 2, 3], [1, 2]],
        None,
    ],
)
def test_bad_sequence_is_named_and_the_model_is_kept(row, bad):
    X, y = row.data()
    fitted = row.fitted()
    before, spoiled = deepcopy(fitted), [*X[:7], bad, *X[8:]]
    for call in (lambda: fitted.fit(spoiled, y), lambda: outputs(fitted, spoiled)):
        with pytest.raises((ValueError, TypeError), match=r"[Ss]equence 7"):
            call()
    assert_same_outputs(fitted, before, X)


@continuous_sequences
def test_ambiguous_or_empty_input_is_refused(row):
    table, y = np.ones((6, 3)), np.arange(6) % 2
    for X in (table, table.tolist(), pd.DataFrame(table), table[:, 0]):
        with pytest.raises(ValueError, match="split_sequences"):
            row.make().fit(X, y)
    with pytest.raises(ValueError, match="empty"):
        row.make().fit([], [])


@every_row
def test_bad_parameter_is_named_and_nothing_is_fitted(row):
    X, y = row.data()
    for name in row.estimator.get_params(deep=False):
        if name == "target":  # Any word can name a network's node for y.
            continue
        estimator = row.make()
        setattr(estimator, name, "nonsense")
        with pytest.raises((ValueError, TypeError), match=name):
            estimator.fit(X, y)
        assert not [key for key in vars(estimator) if key.endswith("_")]


@for_rows(lambda row: get_tags(row.estimator).requires_fit)
def test_use_before_fit(row):
    with pytest.raises(NotFittedError):
        outputs(row.make(), row.data()[0])


@for_rows(lambda row: is_classifier(row.estimator))
def test_classifier_learns_text_labels(row):
    X, y = row.data()
    names = np.array(["c", "a", "b"])[y]
    assert row.make().fit(X[:18], names[:18]).score(X[18:], names[18:]) > 0.7


@pytest.mark.parametrize("name", [k for k, v in EXPORTS.items() if isinstance(v, type)])
def test_a_class_leads_to_its_relatives_and_its_sources(name):
    headings = {line.strip() for line in EXPORTS[name].__doc__.splitlines()}
    assert "See Also" in headings
    # These wrap or join other parts, and follow no one paper.
    is_general = name in ("CustomHMM", "Framewise", "MultiStreamHMM")
    assert "References" in headings or is_general or not hasattr(EXPORTS[name], "fit")
