"""The semi-tied structure, against dense Gaussians and finite differences."""

import numpy as np
import pytest
from numpy.linalg import eigvals, inv
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn.metrics import adjusted_rand_score

from skgm.covariance import SemiTied
from skgm.mixture import GaussianMixture
from skgm.sequence import GMMHMM, GaussianHMM
from tests.reference import log_gaussian, two_levels

pools = pytest.mark.parametrize("n_transforms", [1, 2])


def make_arrays(n_transforms, gap=2.0):
    rng = np.random.default_rng(0)
    arrays = {
        "weights": np.full(6, 1 / 6),
        "means": gap * rng.normal(size=(6, 3)),
        "covariances": np.exp(0.7 * rng.normal(size=(6, 3))),
        "transforms": np.eye(3) + 0.5 * rng.normal(size=(n_transforms, 3, 3)),
    }
    return arrays | ({"assignments": np.arange(6) % 2} if n_transforms > 1 else {})


def build(arrays):
    kind = SemiTied(len(arrays["transforms"]))
    return GaussianMixture.from_params(covariance_type=kind, **arrays)


def dense(model):
    chosen = model.transforms_[getattr(model, "assignments_", 0)]
    return inv(chosen.mT @ (chosen / model.covariances_[..., None]))


@pools
def test_scores_and_samples_are_those_of_dense_gaussians(n_transforms):
    model = build(make_arrays(n_transforms))
    X, components = model.sample(60_000, random_state=0)
    assert_allclose(np.cov(X[components == 3].T), dense(model)[3], 0.1, 0.05)
    X = X[:12]
    X.flat[::5] = np.nan
    parts = list(zip(model.means_, dense(model)))
    table = [[log_gaussian(x, *part) for part in parts] for x in X]
    assert_allclose(model.score_samples(X), logsumexp(table, axis=1, b=1 / 6))


@pools
def test_recovers_what_it_sampled(n_transforms):
    truth = build(make_arrays(n_transforms, gap=40))
    X, _ = truth.sample(30_000, random_state=0)
    model = GaussianMixture(
        6, covariance_type=SemiTied(n_transforms), init={"means": truth.means_}
    ).fit(X)
    assert model.score(X) > truth.score(X)
    assert_allclose(eigvals(dense(model) @ inv(dense(truth))), 1, 0.1)
    if n_transforms > 1:
        assert adjusted_rand_score(model.assignments_, truth.assignments_) == 1


@pytest.mark.parametrize(("n_components", "n_transforms"), [(1, 1), (2, 1), (3, 5)])
def test_few_gaussians_a_transform_are_full(n_components, n_transforms):
    truth = build(make_arrays(2, gap=40))
    X, components = truth.sample(1200, random_state=0)
    X = X[components < n_components]
    semi, full = (
        GaussianMixture(n_components, covariance_type=kind, random_state=0).fit(X)
        for kind in (SemiTied(n_transforms), "full")
    )
    assert_allclose(semi.bic(X), full.bic(X), 1e-6)


@pytest.mark.like_cases
@pools
@pytest.mark.parametrize("floor", [0, 1e-6, 0.3])
@pytest.mark.parametrize("frozen", [None, "covariances", "transforms"])
@pytest.mark.parametrize("model", [GaussianHMM(4), GMMHMM(2, 3)])
def test_em_never_falls(model, n_transforms, floor, frozen):
    X = build(make_arrays(2)).sample(240, random_state=0)[0]
    if floor:
        X = np.column_stack([X, X[:, 0], np.ones(240)])
    X.flat[::23] = np.nan
    model.set_params(covariance_type=SemiTied(n_transforms), variance_floor=floor)
    model.set_params(init="random", tol=0, max_iter=12, random_state=0, frozen=frozen)
    history = model.fit(X.reshape(8, 30, -1)).history_
    assert np.diff(history).min() > -1e-6
    assert history[-1] > history[0]


@pytest.mark.like_cases
@pools
@pytest.mark.parametrize("floor", [1e-6, 0.3])
def test_units_change_only_the_jacobian(n_transforms, floor):
    X = build(make_arrays(2)).sample(400, random_state=0)[0]
    scales = np.array([1e-8, 3.0, 1e7])
    model = GaussianMixture(
        4, covariance_type=SemiTied(n_transforms), variance_floor=floor, random_state=0
    )
    # Extrapolated steps would magnify the rounding that the offset brings.
    model.set_params(tol=1e-4)
    expected, moved = model.fit(X).score_samples(X), (X + 100) * scales
    assert_allclose(
        model.fit(moved).score_samples(moved) + np.log(scales).sum(), expected, 1e-6
    )


@pytest.mark.parametrize(
    ("frozen", "count"),
    [("covariances", 18), ("transforms", 18), ("assignments", 18 + 12)],
)
def test_frozen_arrays_are_kept_and_not_counted(frozen, count):
    arrays = make_arrays(2)
    X = build(make_arrays(1)).sample(300, random_state=0)[0]
    held = [frozen, "assignments"]
    model = GaussianMixture(6, covariance_type=SemiTied(2), init=arrays, frozen=held)
    model.fit(X)
    for name, array in arrays.items():
        assert np.array_equal(getattr(model, f"{name}_"), array) == (name in held)
    assert_allclose(model.aic(X) / 2 + 300 * model.score(X), 5 + 18 + count)


@pools
def test_derivatives_equal_finite_differences(n_transforms):
    arrays = make_arrays(n_transforms)
    model = build(arrays)
    X = model.sample(5, random_state=0)[0]
    X[0, 1] = np.nan

    def slopes(name):
        for step in 1e-6 * np.eye(arrays[name].size).reshape(-1, *arrays[name].shape):
            up, down = (build(arrays | {name: arrays[name] + s}) for s in (step, -step))
            yield (up.score_samples(X) - down.score_samples(X)) / 2e-6

    engine = model._model()
    statistics = engine.statistics(model._pack(X, reset=False), pooled=False)
    labels = engine.emission.gradient_labels(list("abc"))
    for names in (["means"], ["covariances", "transforms"]):
        expected = np.column_stack([column for n in names for column in slopes(n)])
        actual = engine.emission.gradient(statistics, names[0], False)
        assert_allclose(actual, expected, atol=1e-6)
        assert len(set(labels[names[0]])) == actual.shape[1]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("transforms", np.ones((2, 3, 3))),
        ("assignments", np.full(6, 2)),
        ("assignments", np.full(6, 0.5)),
        ("covariances", np.zeros((6, 3))),
    ],
)
def test_bad_arrays_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        build(make_arrays(2) | {name: value})


def test_constant_column_decides_nothing():
    X = two_levels(2)
    model = GaussianMixture(2, covariance_type="semi-tied", random_state=0)
    plain = model.fit_predict(X)
    padded = model.fit_predict(np.column_stack([X, np.full(200, 0.1)]))
    assert_array_equal(padded == padded[0], plain == plain[0])
