"""scikit-learn's tools, on sequences of different lengths."""

import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from skgm.datasets import load_japanese_vowels
from skgm.discriminant import GenerativeClassifier
from skgm.kernels import AugmentedClassifier, GenerativeScoreSpace
from skgm.preprocessing import DeltaFeatures
from skgm.sequence import GMMHMM, GaussianHMM

BASE = GMMHMM(3, topology="left-right", max_iter=3, random_state=0)
CLASSIFIERS = [
    GenerativeClassifier(BASE),
    AugmentedClassifier(),
    make_pipeline(DeltaFeatures(1), GenerativeScoreSpace(BASE), SVC(kernel="linear")),
]


@pytest.fixture(scope="module")
def vowels():
    X, y = load_japanese_vowels("train", return_X_y=True)
    return list(X[y <= 3]), y[y <= 3]


@pytest.mark.parametrize(
    "backend", [pytest.param("loky", marks=pytest.mark.slow), "threading"]
)
def test_parallel_grid_search_over_structures_equals_the_serial_one(vowels, backend):
    vowels = vowels[0][::2], vowels[1][::2]
    grid = {
        "n_states": [2, 4],
        "n_mix": [1, 2],
        "topology": ["left-right", "ergodic"],
        "covariance_type": ["diag", "full"],
    }
    grid = [{f"generativescorespace__estimator__{k}": v} for k, v in grid.items()]
    search = GridSearchCV(CLASSIFIERS[2], grid, cv=2, error_score="raise")
    expected = search.fit(*vowels).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend):
        search.set_params(n_jobs=2).fit(*vowels)
    assert_array_equal(search.cv_results_["mean_test_score"], expected)
    assert search.best_score_ > 0.9


def test_grid_search_of_a_density_finds_the_number_of_levels():
    rng = np.random.default_rng(0)
    X = [rng.normal(np.repeat([0, 5, 10], t)) for t in range(5, 17)]
    search = GridSearchCV(
        GaussianHMM(topology="left-right"), {"n_states": [1, 2, 3]}, cv=3
    )
    assert search.fit(X).best_params_ == {"n_states": 3}


@pytest.mark.parametrize("model", CLASSIFIERS)
def test_cross_val_predict_by_group(vowels, model):
    X, y = vowels
    groups = np.arange(len(y)) % 3
    found = cross_val_predict(model, X, y, groups=groups, cv=GroupKFold(3))
    rest = [x for x, group in zip(X, groups) if group]
    assert_array_equal(
        found[::3], clone(model).fit(rest, y[groups > 0]).predict(X[::3])
    )
    assert np.mean(found == y) > 0.9


@pytest.mark.parametrize("model", CLASSIFIERS)
def test_calibration_and_pickle(vowels, model):
    X, y = vowels
    calibrated = CalibratedClassifierCV(model, cv=3).fit(X[::2], y[::2])
    probabilities = calibrated.predict_proba(X[1::2])
    assert probabilities[np.arange(45), y[1::2] - 1].mean() > 0.7
    assert_allclose(
        pickle.loads(pickle.dumps(calibrated)).predict_proba(X[1::2]), probabilities
    )


def test_weights_are_routed(vowels):
    X, y = vowels
    with config_context(enable_metadata_routing=True):
        classifier = GenerativeClassifier(BASE).set_fit_request(sample_weight=True)
        pipeline = make_pipeline(DeltaFeatures(1), classifier)
        assert pipeline.fit(X, y, sample_weight=y * 1.0).score(X, y) > 0.9
    assert_allclose(classifier.priors_, np.array([1, 2, 3]) / 6)
