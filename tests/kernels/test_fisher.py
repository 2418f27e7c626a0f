import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import fractional_matrix_power
from sklearn.base import clone
from sklearn.covariance import oas
from sklearn.feature_selection import SelectFromModel, SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from skgm.decomposition import FactorAnalysis
from skgm.kernels import FisherScoreSpace, GenerativeScoreSpace, MarginalizedCountSpace
from skgm.mixture import GaussianMixture
from skgm.sequence import GMMHMM, CategoricalHMM, GaussianHMM
from tests.kernels.test_score_space import PLAIN, two_classes

CHAIN = GaussianHMM(2, topology="left-right", tol=1e-4, random_state=0)
BOTH = ["means", "variances"]


def test_scores_average_to_zero_and_curvature_to_minus_their_variance():
    model = GMMHMM(2, 2, max_iter=3, tol=0, variance_floor=0.1, random_state=0)
    X = model.fit(two_classes()[0]).sample(4000, 6, random_state=0)[0]
    kinds = [*BOTH, "weights", "transmat"]
    space = FisherScoreSpace(FrozenEstimator(model), wrt=kinds, order=2, **PLAIN)
    first, second = np.hsplit(6 * space.fit_transform(X), 2)
    for values in (first, second + first**2):
        assert (abs(values.mean(axis=0)) < 4 * values.std(axis=0) / 4000**0.5).all()


@pytest.mark.parametrize("metric", ["model", "diagonal", "block"])
def test_equal_base_models_give_the_fisher_kernel(metric):
    X = two_classes()[0]
    settings = PLAIN | {"metric": metric}
    generative = GenerativeScoreSpace(CHAIN, **settings).fit(X + X, [0] * 12 + [1] * 12)
    fisher = FisherScoreSpace(CHAIN, **settings).fit(X + X)
    assert_allclose(generative.gram(X[:3], X), 2 * fisher.gram(X)[:3], atol=1e-8)


def test_fisher_vectors_of_bags_and_of_one_state():
    X = two_classes()[0]
    base = GaussianMixture(2, covariance_type="diag", random_state=0)
    settings = PLAIN | {"metric": "fisher", "wrt": BOTH}
    space = FisherScoreSpace(base, **settings).fit(X)
    mixture = clone(base).fit(np.vstack(X))
    z = (X[0][:, None] - mixture.means_) / np.sqrt(mixture.covariances_)
    shares = (mixture.predict_proba(X[0]) / np.sqrt(mixture.weights_))[:, :, None]
    expected = np.ravel([(shares * v).mean(axis=0) for v in (z, (z**2 - 1) / 2**0.5)])
    assert_allclose(space.transform(X)[0], expected)
    assert_allclose(space.transform(X[0]).mean(axis=0), expected)
    chain = GMMHMM.from_params(
        startprob=[1],
        transmat=[[1]],
        weights=mixture.weights_[None],
        means=mixture.means_[None],
        covariances=mixture.covariances_[None],
    )
    found = FisherScoreSpace(FrozenEstimator(chain), **settings).fit_transform(X)
    assert_allclose(found[0], expected)


def test_frozen_model_is_not_refitted():
    model = clone(CHAIN).fit(two_classes(30, seed=1)[0])
    space = clone(FisherScoreSpace(FrozenEstimator(model))).fit(two_classes()[0])
    assert_array_equal(space.estimator_.means_, model.means_)


@pytest.mark.parametrize("n_samples", [6, 60])
@pytest.mark.parametrize("metric", ["block", "full"])
def test_metric_is_the_shrunk_covariance(metric, n_samples):
    X = two_classes(n_samples)[0]
    space = FisherScoreSpace(CHAIN, wrt=BOTH, **PLAIN | {"metric": "diagonal"})
    rows = space.fit_transform(X)
    for columns in [[0, 1, 4, 5], [2, 3, 6, 7]] if metric == "block" else [range(8)]:
        root = fractional_matrix_power(oas(rows[:, columns])[0], -0.5)
        rows[:, columns] = rows[:, columns] @ root
    assert_allclose(space.set_params(metric=metric).fit_transform(X), rows, atol=1e-8)
    assert_allclose(space.transform(X), rows, atol=1e-8)


@pytest.mark.parametrize("selection", [4, 0.25, SelectKBest(k=4)])
def test_selection_keeps_the_best_and_their_names(selection):
    X, y = two_classes(30)
    space = GenerativeScoreSpace(CHAIN, order=2, metric="diagonal", normalize=False)
    rows, names = space.fit_transform(X, y), space.get_feature_names_out()
    kept = np.append([True, True], SelectKBest(k=4).fit(rows[:, 2:], y).get_support())
    assert_allclose(
        space.set_params(selection=selection).fit_transform(X, y), rows[:, kept]
    )
    assert_allclose(space.transform(X), rows[:, kept])
    assert_array_equal(space.get_feature_names_out(), names[kept])
    assert_array_equal(space.bounds_, [2, kept[:10].sum(), 6])


def test_selection_honours_weights_or_refuses_them():
    X, y = two_classes(30)
    weights = np.resize([3, 0, 1, 1, 5], 30)
    repeated = np.repeat(np.arange(30), weights)
    for selection in (3, SelectFromModel(LogisticRegression())):
        space = FisherScoreSpace(CHAIN, order=2, wrt=BOTH, selection=selection)
        expected = clone(space).fit([X[i] for i in repeated], y[repeated])
        assert_array_equal(space.fit(X, y, weights).support_, expected.support_)
    with pytest.raises(ValueError, match="SelectKBest"):
        space.set_params(selection=SelectKBest()).fit(X, y, weights)


@pytest.mark.parametrize(
    ("params", "match"),
    [
        ({"selection": 2}, "needs y"),
        ({"selection": 1.5}, "selection"),
        ({"wrt": ()}, "wrt"),
        ({"estimator": FactorAnalysis(1)}, "FactorAnalysis"),
    ],
)
def test_bad_parameter_is_named(params, match):
    with pytest.raises((TypeError, ValueError), match=match):
        FisherScoreSpace(CHAIN).set_params(**params).fit(two_classes()[0])


@pytest.mark.parametrize("kind", [FisherScoreSpace, MarginalizedCountSpace])
def test_refitting_a_frozen_model_leaves_the_space_alone(kind):
    X = ["abba", "aab", "bbb"]
    base = CategoricalHMM(1).fit(X)
    space = kind(FrozenEstimator(base)).fit(X)
    before = space.gram(X)
    base.fit(["xy", "yx"])
    assert_array_equal(space.gram(X), before)
