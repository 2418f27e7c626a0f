"""HDA and the semi-tied transform, against their namesakes and their definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.datasets import load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

from skgm.discriminant import HeteroscedasticDiscriminantAnalysis as HDA
from skgm.discriminant import MixtureDiscriminantAnalysis as MDA
from skgm.discriminant import SemiTiedTransform

each = pytest.mark.parametrize(
    "model", [HDA(2), HDA(2, covariance_type="diag"), SemiTiedTransform()], ids=repr
)


def class_covariances(X, y):
    return np.array([np.cov(X[y == k].T, bias=True) for k in np.unique(y)])


def test_equal_covariances_give_ldas_subspace():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(50, 6)) @ rng.normal(size=(6, 6))
    X = np.vstack([noise + mean for mean in rng.normal(size=(4, 6))])
    y = np.arange(200) // 50
    ours = HDA(2, shrinkage=0).fit(X, y).components_.T
    assert subspace_angles(ours, LDA().fit(X, y).scalings_[:, :2]).max() < 1e-6


@pytest.mark.parametrize("shrinkage", ["auto", 0])
def test_full_dimension_is_qda(shrinkage):
    X, y = load_iris(return_X_y=True)
    model = HDA(4, shrinkage=shrinkage).fit(X, y)
    logs = [
        multivariate_normal.logpdf(X, X[y == k].mean(axis=0), matrix)
        for k, matrix in enumerate(class_covariances(X, y))
    ]
    assert_allclose(model.predict_proba(X), softmax(logs, axis=0).T, atol=1e-6)
    assert (model.predict(X) == QDA().fit(X, y).predict(X)).all()


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_reaches_the_maximum_over_square_transforms(kind):
    X, y = load_iris(return_X_y=True)
    matrices, total = class_covariances(X, y), np.cov(X.T, bias=True)

    def loss(flat):
        square = flat.reshape(4, 4)
        kept = square[:2] @ matrices @ square[:2].T
        kept *= np.eye(2) if kind == "diag" else 1
        rest = square[2:] @ total @ square[2:].T
        logs = [np.linalg.slogdet(m)[1] for m in (kept, rest, total, square)]
        return (logs[0].mean() + logs[1] - logs[2]) / 2 - logs[3]

    starts = np.random.default_rng(0).normal(size=(3, 16))
    best = min(minimize(loss, start).fun for start in starts)
    model = HDA(2, covariance_type=kind, shrinkage=0, tol=1e-10).fit(X, y)
    assert_allclose(model.history_[-1], -best, 1e-5)


def test_beats_lda_where_classes_differ_in_spread():
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 3
    X = rng.normal(size=(3000, 10))
    X[:, :2] *= np.array([[0.2, 3], [3, 0.2], [1, 1]])[y]
    X[:, 2:4] += 0.3 * np.eye(3)[y, :2]
    X = X @ rng.normal(size=(10, 10))
    ours, *rivals = (
        model.fit(X[:900], y[:900]).score(X[900:], y[900:])
        for model in (HDA(2), LDA(), make_pipeline(LDA(n_components=2), QDA()))
    )
    assert ours > max(rivals) + 0.2


def test_semi_tied_transform_unmixes_and_inverts():
    rng = np.random.default_rng(0)
    y, mixing = np.arange(30_000) % 5, rng.normal(size=(4, 4))
    X = (rng.normal(size=(30_000, 4)) * rng.uniform(0.3, 3, (5, 4))[y]) @ mixing
    model = SemiTiedTransform().fit(X, y)
    loadings = np.sort(abs(model.components_ @ mixing.T))
    assert (loadings[:, -2] < 0.03 * loadings[:, -1]).all()
    assert np.diff(model.history_).min() >= -1e-12
    Z = model.transform(X)
    assert_allclose(model.covariances_[1], Z[y == 1].var(axis=0), 1e-3)
    assert_allclose(model.inverse_transform(Z), X, atol=1e-9)


@each
def test_units_and_offsets_change_nothing(model):
    X, y = load_wine(return_X_y=True)
    moved = (X + 1e3) * np.logspace(-8, 8, 13)
    assert_allclose(model.fit_transform(moved, y), model.fit_transform(X, y), atol=1e-6)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_constant_and_duplicated_columns_decide_nothing(kind):
    X, y = load_iris(return_X_y=True)
    padded = np.column_stack([X, np.full(150, 0.1), 3 * X[:, 0]])
    model = HDA(3, covariance_type=kind, shrinkage=0.1, tol=1e-12)
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(model.fit(padded, y).predict_proba(padded), expected, atol=1e-4)
    assert len(HDA(6).fit(padded, y).components_) == 4


@each
@pytest.mark.parametrize("shrinkage", ["auto", 0.5])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_wide_table_with_a_lone_member(model, shrinkage):
    rng = np.random.default_rng(0)
    y = np.array(["a"] * 6 + ["b"] * 5 + ["lone"])
    X = pd.DataFrame(rng.normal(size=(12, 20))).add_prefix("f")
    X = X.assign(f0=1.0, f1=X.f2, f3=y == "a")
    model = type(model)(**model.get_params() | {"shrinkage": shrinkage})
    Z = model.set_output(transform="pandas").fit_transform(X, y)
    assert np.isfinite(Z.values).all()
    assert list(Z.columns) == list(model.get_feature_names_out())
    if isinstance(model, HDA):
        assert (model.predict(X) == y).all()


@each
def test_status_is_true(model):
    X, y = load_wine(return_X_y=True)
    assert model.fit(X, y).converged_
    with pytest.warns(ConvergenceWarning):
        assert not type(model)(max_iter=1).fit(X, y).converged_


def test_singular_class_needs_shrinkage():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match=r"class 2 is singular.*shrinkage"):
        HDA(shrinkage=0).fit(X[:103], y[:103])
    transform = SemiTiedTransform(shrinkage=0).fit(X[:101], y[:101])
    assert np.isfinite(transform.transform(X)).all()


def test_default_shrinks_a_large_class_only_if_it_is_singular():
    X, y = load_iris(return_X_y=True)
    X[y == 1, 0] = 6.0
    model = HDA().fit(np.column_stack([X, X[:, 1]]), y)
    assert (model.shrinkage_ > 0).tolist() == [False, True, False]


@pytest.mark.parametrize("model", [HDA(), MDA(random_state=0)], ids=repr)
def test_constant_columns_do_not_change_the_default_shrinkage(model):
    X, y = load_wine(return_X_y=True)
    expected = model.fit(X, y).predict_proba(X)
    padded = np.column_stack([X, np.ones((len(X), 20))])
    assert_allclose(model.fit(padded, y).predict_proba(padded), expected, atol=1e-4)


def test_too_many_components():
    with pytest.raises(ValueError, match="n_components=5"):
        HDA(5).fit(*load_iris(return_X_y=True))
