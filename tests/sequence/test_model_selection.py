import joblib
import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from skgm.discriminant import GenerativeClassifier
from skgm.kernels import GenerativeScoreSpace
from skgm.preprocessing import DeltaFeatures
from skgm.sequence import GMMHMM, GaussianHMM
from tests.estimators import Row

X, y = Row(GaussianHMM()).data()


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_grid_search_over_structures(backend):
    space = GenerativeScoreSpace(GMMHMM(random_state=0))
    grid = {
        "n_states": [1, 2],
        "n_mix": [1, 2],
        "topology": ["ergodic", "left-right"],
        "covariance_type": ["diag", "tied"],
    }
    search = GridSearchCV(
        make_pipeline(DeltaFeatures(), space, SVC(kernel="linear")),
        {f"generativescorespace__estimator__{k}": v for k, v in grid.items()},
        cv=2,
        n_jobs=2,
        error_score="raise",
    )
    with joblib.parallel_config(backend):
        assert search.fit(X, y).cv_results_["mean_test_score"].min() > 0.8


def test_held_out_likelihood_chooses_the_states():
    search = GridSearchCV(GaussianHMM(random_state=0), {"n_states": [1, 2]}, cv=2)
    assert search.fit(X).best_params_ == {"n_states": 2}


def test_calibrated_predictions_across_groups():
    classifier = GenerativeClassifier(GaussianHMM(topology="left-right"))
    probabilities = cross_val_predict(
        CalibratedClassifierCV(classifier, cv=2),
        X,
        y,
        groups=np.arange(len(y)) // 6,
        cv=GroupKFold(4),
        method="predict_proba",
    )
    assert (probabilities.argmax(axis=1) == y).mean() > 0.9
