"""One Gaussian as a sparse Bayesian network."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.covariance import EmpiricalCovariance

from skgm.covariance import Directed, SparseDirectedGaussian
from skgm.discriminant import GenerativeClassifier
from skgm.mixture import GaussianMixture

# Bilmes 3.1 regresses each feature on the later ones.
BACKWARDS = [3, 2, 1, 0]
PATTERN = np.array([[0, 1, 1, 1], [0, 0, 0, 1], [0, 0, 0, 1], [0, 0, 0, 0]])
CYCLE = np.array([[5, 2, 0, 4], [2, 9, 1, 0], [0, 1, 5, 3], [4, 0, 3, 6]])


def network(slopes):
    size = len(slopes)
    return SparseDirectedGaussian.from_params(
        location=np.zeros(size), coefficients=slopes, noise_variance=np.ones(size)
    )


def exact_rows(covariance, n=5000):
    """Rows whose sample covariance is exactly the given one."""
    noise = np.random.default_rng(0).normal(size=(n, len(covariance)))
    white = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(n)
    return white @ np.linalg.cholesky(covariance).T


def correlated(n=300, size=5):
    rng = np.random.default_rng(0)
    return rng.normal(1, size=(n, size)) @ rng.normal(size=(size, size))


def test_bilmes_sparse_coefficients_with_dense_precision():
    zeros = np.argwhere(np.triu(network(PATTERN).precision_ == 0))
    assert zeros.tolist() == [[1, 3], [2, 3]]
    slopes = PATTERN * [1, 0.5, 0.8, 0.6]
    truth = network(slopes)
    assert abs(truth.precision_).min() > 0.1 and abs(truth.covariance_).min() > 0.1
    X = exact_rows(truth.covariance_)
    fitted = SparseDirectedGaussian(order=BACKWARDS).fit(X)
    assert_allclose(fitted.coefficients_, slopes, atol=1e-10)
    assert_array_equal(fitted.adjacency_, PATTERN)
    assert SparseDirectedGaussian().fit(X).adjacency_.sum() == 5
    assert fitted.condition({3: 1.0})[1][1, 2] == pytest.approx(0, abs=1e-10)


def test_bilmes_sparse_precision_with_denser_coefficients():
    X = exact_rows(np.linalg.inv(CYCLE))
    model = SparseDirectedGaussian(order=BACKWARDS, selection="likelihood").fit(X)
    assert np.argwhere(np.triu(~model.adjacency_, 1)).tolist() == [[0, 2]]
    assert_allclose(model.precision_, CYCLE, atol=1e-9)
    for order in permutations(range(4)):
        assert model.set_params(order=order).fit(X).adjacency_.sum() >= 5


def test_all_parents_equal_the_empirical_covariance():
    X = correlated()
    ours = SparseDirectedGaussian(max_parents=None, selection="likelihood").fit(X)
    theirs = EmpiricalCovariance().fit(X)
    assert_allclose(ours.location_, theirs.location_)
    assert_allclose(ours.get_precision(), theirs.get_precision())
    assert_allclose(ours.mahalanobis(X), theirs.mahalanobis(X))
    assert ours.score(X) == pytest.approx(theirs.score(X))
    assert ours.error_norm(theirs.covariance_) < 1e-20
    assert ours.bic(X) == pytest.approx(GaussianMixture().fit(X).bic(X))
    assert_allclose(np.cov(ours.transform(X).T, ddof=0), np.eye(5), atol=1e-9)
    assert_allclose(ours.inverse_transform(ours.transform(X)), X)


def test_one_parent_gives_the_chow_liu_tree():
    X = correlated(size=12)
    tree = minimum_spanning_tree(2 - np.corrcoef(X.T) ** 2).toarray() > 0
    graph = SparseDirectedGaussian(max_parents=1).fit(X).adjacency_
    assert_array_equal(graph | graph.T, tree | tree.T)


@pytest.mark.parametrize("missing", [0, 0.15])
def test_search_recovers_a_shuffled_network_in_any_units(missing):
    slopes = np.zeros((7, 7))
    slopes[[0, 0, 3, 3, 1, 1], [4, 6, 0, 5, 3, 2]] = [1, -1, 0.8, 1, -0.7, 1]
    X = network(slopes).sample(4000, random_state=0)
    X[np.random.default_rng(0).random(X.shape) < missing] = np.nan
    model = SparseDirectedGaussian().fit(X)
    assert_array_equal(model.adjacency_, slopes != 0)
    assert_allclose(model.coefficients_, slopes, atol=0.06)
    assert not np.triu(model.adjacency_[np.ix_(model.order_, model.order_)]).any()
    assert np.diff(model.history_).min() > -1e-8
    scales = 10.0 ** np.array([-8, 8, 0, 3, -5, 1, 2])
    moved = SparseDirectedGaussian().fit((X + 1e3) * scales)
    assert_allclose(moved.transform((X + 1e3) * scales), model.transform(X), atol=1e-6)


def test_conditioning_equals_the_covariance_formula():
    X = pd.DataFrame(correlated(), columns=list("abcde"))
    model = SparseDirectedGaussian({"a": ["c", "e"], "b": ["a"], "d": ["b"]}).fit(X)
    S, mean, rest, known = model.covariance_, model.location_, [0, 2, 4], [3, 1]
    gain = S[np.ix_(rest, known)] @ np.linalg.inv(S[np.ix_(known, known)])
    expected = mean[rest] + gain @ ([1, 2] - mean[known])
    actual, spread = model.condition({"d": 1, "b": 2})
    assert_allclose(actual, expected)
    assert_allclose(spread, S[np.ix_(rest, rest)] - gain @ S[np.ix_(known, rest)])
    row = pd.DataFrame([[np.nan, 2, np.nan, 1, np.nan]], columns=X.columns)
    assert_allclose(model.impute(row)[0, rest], expected)
    assert list(model.set_output(transform="pandas").transform(X)) == list("abcde")


@pytest.mark.parametrize("missing", [0, 0.05])
def test_ear_prefers_the_edge_that_tells_classes_apart(missing):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 3)), np.resize(["p", "q"], 2000)
    X[:, 2] += 3 * X[:, 0] + np.where(y == "p", 2, -2) * X[:, 1]
    X[rng.random(X.shape) < missing] = np.nan
    accuracy = {}
    for selection, parent in [("bic", 0), ("ear", 1)]:
        model = SparseDirectedGaussian(
            max_parents=1, selection=selection, order=range(3)
        )
        assert [list(p) for p in model.fit(X, y).parents_] == [[], [], [parent]]
        density = GaussianMixture(covariance_type=Directed(model.parents_))
        classifier = GenerativeClassifier(density).fit(X[:1000], y[:1000])
        accuracy[selection] = classifier.score(X[1000:], y[1000:])
    assert accuracy["bic"] < 0.55 < 0.6 < accuracy["ear"]


@pytest.mark.parametrize("selection", ["bic", "likelihood", "ear"])
@pytest.mark.parametrize("n", [4, 100])
def test_singular_data_give_a_finite_model(selection, n):
    X = correlated(n, 8)
    X[:, 0], X[:, 1], X[:, 7] = 7.0, X[:, 2], np.nan
    y = np.append(2, np.arange(n - 1) % 2)
    model = SparseDirectedGaussian(selection=selection).fit(X, y)
    assert np.isfinite(model.score_samples(correlated(9, 8))).all()
    assert not model.adjacency_[0].any() and not model.adjacency_[:, 0].any()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"selection": "ear"}, "requires y"),
        ({"order": [0, 1]}, "order"),
        ({"order": [0, 1, 2, 3, 3]}, "order"),
        ({"parents": {0: [1]}, "order": range(5)}, "order"),
        ({"parents": {"z": [1]}}, "'z'"),
    ],
)
def test_unusable_setting_is_refused(options, named):
    with pytest.raises(ValueError, match=named):
        SparseDirectedGaussian(**options).fit(correlated())


def test_small_weights_do_not_weaken_the_bic():
    X = exact_rows(np.eye(4) + 0.01, 500)
    weights = np.append(1e-12, np.full(499, 1 / 499))
    assert not SparseDirectedGaussian().fit(X, sample_weight=weights).adjacency_.any()


@pytest.mark.parametrize("limit", [2, None])
def test_no_single_move_improves_the_order_found(limit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 7)) @ rng.normal(size=(7, 7))
    model = SparseDirectedGaussian(max_parents=limit).fit(X)
    order, found = model.order_.tolist(), model.bic(X)
    for source, target in np.ndindex(7, 7):
        moved = order.copy()
        moved.insert(target, moved.pop(source))
        assert model.set_params(order=moved).fit(X).bic(X) > found - 1e-4


def test_batches_add_up_to_the_fit_of_all_rows():
    X = np.random.default_rng(0).normal(size=(300, 4)) @ CYCLE
    X[100:] += 5
    model = SparseDirectedGaussian(PATTERN.astype(bool))
    for batch in np.split(X, [100, 101]):
        model.partial_fit(batch, decay=1)
    assert_allclose(model.location_, X.mean(axis=0))
    assert_allclose(model.noise_variance_[3], X[:, 3].var())
    assert_allclose(model.coefficients_[1, 3], np.polyfit(X[:, 3], X[:, 1], 1)[0])
    assert not hasattr(model, "means_")


@pytest.mark.parametrize("parents", [None, {2: [0, 1]}])
@pytest.mark.parametrize("gaps", [0, 0.05])
def test_the_floor_follows_a_small_residual(parents, gaps):
    rng = np.random.default_rng(0)
    large, small, noise = rng.normal(size=(3, 1000)) * [[1000], [0.5], [0.1]]
    X = np.c_[large, small, large + small + noise]
    X[rng.random(1000) < gaps, 2] = np.nan
    model = SparseDirectedGaussian(parents, order="search" if parents else [0, 1, 2])
    assert_allclose(model.fit(X).coefficients_[2], [1, 1, 0], atol=0.02)
    assert_allclose(model.noise_variance_[2], noise.var(), rtol=0.03)
    assert_allclose(model.partial_fit(X).noise_variance_[2], noise.var(), rtol=0.03)


def test_rows_that_show_nothing_do_not_change_the_graph():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 8))
    X[:, 1] += X[:, 0]
    padded = np.vstack([X, np.full((400, 8), np.nan)])
    expected = SparseDirectedGaussian().fit(X)
    model = SparseDirectedGaussian().fit(padded)
    assert (model.adjacency_ == expected.adjacency_).all()
    assert_allclose(model.score(X), expected.score(X))
