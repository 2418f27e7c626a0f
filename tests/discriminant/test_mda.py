import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from benchmarks.waveform import waveform
from skgm.discriminant import MixtureDiscriminantAnalysis as MDA

X, y = (part[10:] for part in load_iris(return_X_y=True))


def test_one_subclass_is_lda():
    lda, model = LinearDiscriminantAnalysis(solver="eigen").fit(X, y), MDA(1).fit(X, y)
    assert_allclose(model.predict_proba(X), lda.predict_proba(X), atol=1e-9)
    assert_allclose(model.explained_variance_ratio_, lda.explained_variance_ratio_)
    assert_allclose(abs(model.transform(X)), abs(lda.transform(X - X.mean(axis=0))))


@pytest.mark.parametrize("shrinkage", [0, 0.3])
@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag"])
def test_shrinks_towards_the_pooled_diagonal(covariance_type, shrinkage):
    own = np.array([np.cov(X[y == k].T, bias=True) for k in range(3)])
    pooled = np.average(own, axis=0, weights=np.bincount(y))
    base = {"full": own, "tied": [pooled] * 3, "diag": own * np.eye(4)}[covariance_type]
    matrices = (1 - shrinkage) * np.array(base) + shrinkage * pooled * np.eye(4)
    scores = [
        multivariate_normal(X[y == k].mean(0), matrices[k]).logpdf(X) for k in range(3)
    ]
    model = MDA(1, covariance_type=covariance_type, shrinkage=shrinkage).fit(X, y)
    expected = softmax(np.transpose(scores) + np.log(np.bincount(y)), axis=1)
    assert_allclose(model.predict_proba(X), expected, atol=1e-9)


def test_recovers_subclasses_and_their_shared_covariance():
    rng = np.random.default_rng(0)
    means = 6.0 * np.array([[-1, -1], [1, 1], [-1, 1], [1, -1]])
    covariance, subclass = [[2, 1], [1, 1]], rng.integers(4, size=4000)
    rows = means[subclass] + rng.multivariate_normal([0, 0], covariance, 4000)
    model = MDA(2, random_state=0).fit(rows, subclass // 2)
    found = [mean[np.argsort(mean[:, 0])] for mean in model.means_]
    assert_allclose(np.concatenate(found), means, atol=0.15)
    assert_allclose(model.covariances_, covariance, atol=0.1)


def test_transform_fills_a_gap_with_its_expectation():
    model = MDA(1).fit(X, y)
    means, covariance, row = model.means_[:, 0], model.covariances_, X[60]
    scores = [
        multivariate_normal(m[1:], covariance[1:, 1:]).logpdf(row[1:]) for m in means
    ]
    slopes = np.linalg.solve(covariance[1:, 1:], covariance[1:, 0])
    guesses = means[:, 0] + (row[1:] - means[:, 1:]) @ slopes
    expected = softmax(scores + np.log(model.priors_)) @ guesses
    assert_allclose(
        model.transform([[np.nan, *row[1:]]]), model.transform([[expected, *row[1:]]])
    )


@pytest.mark.parametrize(
    "covariance_type",
    ["tied", "full", "diag", "spherical", "semi-tied", "factor", "directed"],
)
def test_degenerate_columns_and_a_lone_member(covariance_type):
    table = np.column_stack([X, X[:, 0], np.full(len(X), 3.0)])
    labels = np.append(y[:-1], 7)
    model = MDA(2, covariance_type=covariance_type, max_iter=20, random_state=0).fit(
        table, labels
    )
    assert np.isfinite(model.transform(table)).all()
    assert model.score(table, labels) > 0.9


def test_too_many_components_are_refused():
    with pytest.raises(ValueError, match="n_components must be at most 2"):
        MDA(1, n_components=3).fit(X, y)


def test_beats_lda_on_waveforms():
    rng, errors = np.random.default_rng(0), []
    for _ in range(10):
        train, test = waveform(300, rng), waveform(1000, rng)
        models = MDA(3, random_state=0), LinearDiscriminantAnalysis()
        errors.append([1 - model.fit(*train).score(*test) for model in models])
    mda, lda = np.mean(errors, axis=0)
    assert mda < min(0.185, lda - 0.01)


@pytest.mark.parametrize(
    ("name", "n_mix", "most"), [("vowel", 3, 0.44), ("isolet", 2, 0.047)]
)
@pytest.mark.slow
def test_error_on_real_speech(shared_data, name, n_mix, most):
    data = np.load(shared_data / f"{name}.npz")
    rows, labels, test = data["X"], data["y"], data["is_test"]
    model = MDA(n_mix, random_state=0).fit(rows[~test], labels[~test])
    assert 1 - model.score(rows[test], labels[test]) <= most
