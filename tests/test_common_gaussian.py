"""Training of Gaussian densities: its options, invariances and hard inputs."""

import warnings
from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skgm._training import _em
from tests.estimators import assert_same_outputs, for_rows, outputs
from tests.reference import (
    ALL_COVARIANCE_TYPES,
    agreement,
    dense_covariances,
    two_levels,
)

# A model of some columns given the others has no gaps in those, nor their Jacobian.
gaussian_rows = for_rows(
    lambda row: (
        {"covariance_type", "init"} <= row.estimator.get_params().keys()
        and not hasattr(row.estimator, "outputs")
        and not hasattr(row.estimator, "align")
    )
)
two_cluster_rows = for_rows(
    lambda row: (
        repr(row.estimator) in ("GaussianHMM()", "GaussianMixture(n_components=2)")
    )
)
covariances = pytest.mark.parametrize("kind", ALL_COVARIANCE_TYPES)
seeded = settings(max_examples=6, deadline=None, derandomize=True, database=None)


def as_input(row, frames):
    return frames if row.takes == "table" else [frames]


@pytest.mark.like_cases
@gaussian_rows
@covariances
@pytest.mark.parametrize("gaps", [False, True])
def test_em_never_falls(row, kind, gaps):
    X, _ = row.data()
    if gaps:
        for item in X[::2]:
            item.flat[1::4] = np.nan
    model = row.make(covariance_type=kind, init="random", tol=0, max_iter=25).fit(X)
    history = [*model.history_, model.score_samples(X).sum()]
    assert model.n_iter_ == 25
    assert np.diff(history).min() > -1e-8
    assert history[-1] > history[0]


@pytest.mark.like_cases(2)
@gaussian_rows
@seeded
@given(
    powers=st.tuples(*[st.integers(-8, 8)] * 3),
    shifts=st.tuples(*[st.floats(-1e3, 1e3)] * 3),
    kind=st.sampled_from(ALL_COVARIANCE_TYPES),
    random=st.randoms(),
)
def test_units_offsets_and_order_change_only_the_jacobian(
    row, powers, shifts, kind, random
):
    X, _ = row.data()
    scales = 10.0 ** np.array([powers[0]] * 3 if kind == "spherical" else powers)
    moved = [(item + shifts) * scales for item in X]
    # Extrapolation magnifies rounding, within the gain that tol="auto" may leave.
    settings = {"covariance_type": kind, "tol": 1e-4}
    first = row.make(**settings).fit(X)
    second = row.make(**settings).fit(random.sample(moved, len(X)))
    jacobians = np.array([item.size / 3 for item in X]) * np.log(scales).sum()
    assert_allclose(second.score_samples(moved) + jacobians, first.score_samples(X))
    assert_array_equal(outputs(second, moved)["predict"], outputs(first, X)["predict"])


@gaussian_rows
def test_status_is_true(row):
    X, _ = row.data()
    with pytest.warns(ConvergenceWarning):
        assert not row.make(max_iter=2, tol=1e-14).fit(X).converged_
    with warnings.catch_warnings(action="error"):
        assert row.make().fit(X).converged_


@gaussian_rows
def test_warm_start_goes_on(row):
    X, _ = row.data()
    halves = row.make(warm_start=True, tol=0, max_iter=3).fit(X).fit(X)
    assert_same_outputs(halves, row.make(tol=0, max_iter=6).fit(X), X, 1e-9)


@pytest.mark.like_cases(3)
@gaussian_rows
def test_restarts_keep_the_likeliest(row):
    X, _ = row.data()
    fits = [row.make(init="random", max_iter=1, n_init=n).fit(X) for n in (1, 3, 12)]
    scores = [fit.score(X) for fit in fits]
    assert scores == sorted(scores)
    assert scores[-1] > scores[0]
    assert_same_outputs(clone(fits[-1]).set_params(n_jobs=2).fit(X), fits[-1], X)


@gaussian_rows
def test_interrupted_fit_leaves_the_old_model(row, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    X, _ = row.data()
    model = row.make().fit(X)
    before = deepcopy(model)
    monkeypatch.setattr(_em, "collect", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit([item[..., :2] for item in X])
    assert_same_outputs(model, before, X)


@gaussian_rows
@pytest.mark.parametrize(
    ("parameters", "named"),
    [
        ({"init": {"rates": [1]}}, "rates"),
        ({"init": {"means": [1]}}, "means"),
        ({"init": {"covariances": [1]}}, "covariances"),
        ({"frozen": ["rates"]}, "rates"),
        ({"tol": np.nan}, "tol"),
        ({"variance_floor": -1}, "variance_floor"),
    ],
)
def test_unusable_setting_is_refused_by_name(row, parameters, named):
    with pytest.raises(ValueError, match=named):
        row.make(**parameters).fit(row.data()[0])


@pytest.mark.like_cases
@gaussian_rows
@covariances
@pytest.mark.filterwarnings("ignore:The training data never visit")
@pytest.mark.parametrize(
    ("where", "value"),
    [
        (np.s_[:, 1], 7.0),
        (np.s_[:, 1], np.nan),
        (np.s_[10], 50.0),
        (np.s_[-1], 1e12),
        (np.s_[:150], 0.0),
        (np.s_[:], 3.0),
    ],
)
def test_degenerate_data_give_a_finite_model(row, kind, where, value):
    frames = two_levels(2)
    frames[where] = value
    model = row.make(covariance_type=kind).fit(as_input(row, frames))
    for values in outputs(model, as_input(row, two_levels(2))).values():
        assert np.isfinite(values).all()


@pytest.mark.like_cases(1)
@two_cluster_rows
def test_every_seed_finds_two_levels(row):
    X = as_input(row, two_levels(1))
    for seed in range(40):
        model = row.make(random_state=seed).fit(X)
        assert agreement(np.hstack(model.predict(X))) > 0.9


@two_cluster_rows
@pytest.mark.parametrize("kind", ["diag", "full", "tied"])
def test_constant_column_decides_nothing(row, kind):
    plain = as_input(row, two_levels(1))
    padded = as_input(row, np.column_stack([two_levels(1), np.full(200, 0.1)]))
    expected, actual = (
        np.hstack(row.make(covariance_type=kind).fit(X).predict(X))
        for X in (plain, padded)
    )
    assert agreement(actual, expected) == 1


@pytest.mark.like_cases
@two_cluster_rows
@covariances
@pytest.mark.parametrize(
    "frames",
    [
        two_levels(2).astype(np.float32) + np.float32(1e4),
        two_levels(2) + 1e8,
        two_levels(1, gap=1e3),
        two_levels(2, gap=1e6),
    ],
)
def test_variances_survive_offsets_and_wide_gaps(row, kind, frames):
    model = row.make(covariance_type=kind).fit(as_input(row, frames))
    assert_allclose(np.einsum("gii->gi", dense_covariances(model)), 1, atol=0.3)
