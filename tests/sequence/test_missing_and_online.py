"""Imputation, and learning batch by batch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skgm.datasets import load_japanese_vowels
from skgm.discriminant import GenerativeClassifier
from skgm.mixture import GaussianMixture
from skgm.sequence import GMMHMM, CategoricalHMM, GaussianHMM
from tests import reference

structures = pytest.mark.parametrize("kind", reference.ALL_COVARIANCE_TYPES)


@structures
def test_impute_equals_enumeration(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6, 30, 3)) @ rng.normal(size=(3, 3))
    model = GMMHMM(
        2, 2, covariance_type=kind, max_iter=3, init="kmeans", random_state=0
    ).fit(X)
    x = X[0, :4].copy()
    x[0, 1] = x[2, :2] = x[3] = np.nan
    scores = reference.component_scores(model, x)
    shares = np.exp(scores) / np.exp(scores).sum(axis=2, keepdims=True)
    shares *= reference.enumerate_paths(model, x).posteriors[:, :, None]
    expected, matrices = np.nan_to_num(x), reference.dense_covariances(model)
    for t, state, m in np.ndindex(shares.shape):
        gap, mean, matrix = np.isnan(x[t]), model.means_[state, m], matrices[state, m]
        pull = np.linalg.solve(matrix[~gap][:, ~gap], (x[t] - mean)[~gap])
        expected[t, gap] += shares[t, state, m] * (
            mean[gap] + matrix[gap][:, ~gap] @ pull
        )
    assert_allclose(model.impute([x])[0], expected, atol=1e-9)


def test_impute_of_a_table_and_of_tokens():
    mixture = GaussianMixture.from_params(
        weights=[1.0], means=[[0, 1]], covariances=[[[2, 1], [1, 2]]]
    )
    assert_allclose(mixture.impute([[4, np.nan], [1, 1]]), [[4, 3], [1, 1]])
    model = CategoricalHMM(2).fit(["abababab"], states=[[0, 1] * 4])
    assert model.impute([["a", None, "z", "b", None]])[0].tolist() == list("abzba")


def test_marginalising_beats_mean_imputation():
    data, accuracies = load_japanese_vowels(), []
    test, y = data.is_test, data.target
    base = GaussianHMM(5, topology="left-right", tol=0.01)
    model = GenerativeClassifier(base, likelihood_scale=1)
    # One mask moves the count by a few errors, so five are pooled.
    for rng in map(np.random.default_rng, range(5)):
        holed = [np.where(rng.random(x.shape) < 0.3, np.nan, x) for x in data.data]
        holed = np.array(holed, object)
        mean = np.nanmean(np.concatenate(holed[~test]), axis=0)
        filled = np.array([np.where(np.isnan(x), mean, x) for x in holed], object)
        accuracies.append(
            [
                model.fit(X[~test], y[~test]).score(X[test], y[test])
                for X in (holed, filled)
            ]
        )
    marginalised, imputed = np.mean(accuracies, axis=0)
    assert marginalised > imputed


@pytest.mark.parametrize("kind", ["spherical", "diag", "full", "tied"])
def test_no_forgetting_on_one_gaussian_equals_fit(kind):
    X = np.random.default_rng(0).normal(size=(60, 2)) * [1e-5, 3e-5] + [0, 1e-3]
    model = GaussianMixture(covariance_type=kind)
    for batch in np.split(X, [20, 21, 35]):
        model.partial_fit(batch, decay=1)
    whole = GaussianMixture(covariance_type=kind).fit(X)
    assert_allclose(model.means_, whole.means_)
    assert_allclose(model.covariances_, whole.covariances_)
    assert model.n_frames_seen_ == 60


@pytest.mark.parametrize("end", ["any", "last"])
def test_batches_lead_from_a_poor_start_to_the_truth(end):
    transmat = np.array([[0.9, 0.1], [0.2, 0.8 if end == "any" else 0.7]])
    truth = GaussianHMM.from_params(
        startprob=[0.3, 0.7],
        transmat=transmat,
        means=[[0], [3]],
        covariances=[[1], [2]],
        end=end,
    )
    model = GaussianHMM.from_params(
        startprob=[0.5, 0.5],
        transmat=[[0.5, 0.5], [0.5, transmat[1].sum() - 0.5]],
        means=[[1], [2]],
        covariances=[[3], [3]],
        end=end,
    )
    for seed in range(150):
        model.partial_fit(truth.sample(10, random_state=seed)[0], decay=0.6)
    for name in ("startprob_", "transmat_", "endprob_"):
        assert_allclose(getattr(model, name), getattr(truth, name), atol=0.06)
    assert_allclose(model.means_, truth.means_, atol=0.15)
    assert_allclose(model.covariances_, truth.covariances_, atol=0.25)


@pytest.mark.like_cases(3)
@structures
def test_batches_approach_the_full_fit(kind):
    X = load_japanese_vowels("train").data[np.random.default_rng(0).permutation(270)]
    model = GMMHMM(2, 2, topology="left-right", covariance_type=kind, max_iter=10)
    first = model.partial_fit(X[:10]).score(X)
    for batch in np.split(X, 27):
        model.partial_fit(batch)
    online = model.score(X)
    assert online - first > 0.7 * (model.fit(X).score(X) - first)


def test_smoothing_does_not_pile_up():
    model = CategoricalHMM(1, alphabet="ab", smoothing=1.0)
    for _ in range(200):
        model.partial_fit(["aaaaa"], decay=1)
    assert model.emissionprob_[0, 1] < 0.01


def test_failed_batch_changes_nothing():
    model = GaussianMixture().fit([[0.0], [2.0]])
    with pytest.raises(ValueError, match="features"):
        model.partial_fit([[0.0, 1.0]])
    assert_array_equal(model.means_, [[1.0]])
