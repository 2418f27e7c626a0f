import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import multivariate_normal, norm
from sklearn.datasets import load_iris

from skgm.discriminant import HeteroscedasticDiscriminantAnalysis as HDA
from skgm.mixture import GaussianMixture

X, y = load_iris(return_X_y=True)
HOLED = np.where(np.random.default_rng(0).random(X.shape) < 0.15, np.nan, X)


def test_at_full_dimension_each_class_is_its_own_likeliest_gaussian():
    model = HDA(4, shrinkage=0).fit(HOLED, y)
    classes = [GaussianMixture(tol=1e-10).fit(HOLED[y == k]) for k in range(3)]
    scores = np.column_stack([each.score_samples(HOLED) for each in classes])
    assert_allclose(model.means_, [each.means_[0] for each in classes], atol=1e-3)
    assert_allclose(model.predict_proba(HOLED), softmax(scores, axis=1), atol=5e-3)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_a_gap_is_integrated_out_of_the_model(kind):
    model = HDA(1, covariance_type=kind, shrinkage=0).fit(X, y)
    grid = X[[70] * 2000]
    grid[:, 3] = np.linspace(-2, 5, 2000)
    points = model.transform(grid)
    # The density of all the data, with that of the projection swapped for a class's.
    rest = multivariate_normal(X.mean(axis=0), np.cov(X.T, ddof=0)).pdf(grid)
    rest /= norm(0, model.transform(X).std()).pdf(points[:, 0])
    own = norm(model.transform(model.means_)[:, 0], np.sqrt(model.covariances_.ravel()))
    joint = rest[:, None] * own.pdf(points)
    joint /= joint.sum()
    row = [[*X[70, :3], np.nan]]
    assert_allclose(model.predict_proba(row)[0], joint.sum(axis=0), atol=1e-5)
    assert_allclose(model.transform(row)[0], joint.sum(axis=1) @ points, atol=1e-5)


def test_empty_and_constant_columns_and_units_change_nothing():
    expected = HDA().fit(HOLED, y).predict_proba(HOLED)
    wider = np.c_[1e5 * HOLED + 3, np.full(150, np.nan), 0 * HOLED[:, 0] + 0.1]
    assert_allclose(HDA().fit(wider, y).predict_proba(wider), expected, atol=1e-5)


def test_a_feature_that_one_class_never_shows():
    table = HOLED.copy()
    table[y == 0, 2] = np.nan
    model = HDA(priors=[0, 0.5, 0.5]).fit(table, y)
    assert model.score(table[50:], y[50:]) > 0.9
    assert np.isfinite(model.transform(table)).all()
    assert_allclose(model.predict_proba([[np.nan] * 4]), [[0, 0.5, 0.5]], atol=1e-12)
