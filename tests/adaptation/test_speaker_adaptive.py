import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from skgm.adaptation import SpeakerAdaptiveClassifier, adapt
from skgm.datasets import load_sequences
from skgm.discriminant import GenerativeClassifier
from skgm.kernels import AugmentedClassifier
from skgm.mixture import GaussianMixture
from skgm.preprocessing import DeltaFeatures
from skgm.sequence import GaussianHMM, LinearDynamicalSystem

BASE = GaussianHMM(2, topology="left-right", random_state=0)
PLAIN = GenerativeClassifier(BASE)
CORNERS = np.array([[0, 0], [2, 0], [0, 2]])


def speech(n_each=30):
    """Three words of two states with unit noise, behind each speaker's affine map."""
    rng = np.random.default_rng(0)
    y = np.arange(4 * n_each) % 3
    frames = []
    for shift in [[0, 0], [1.2, 0], [0, 1.2], [-0.8, -0.8]]:
        matrix = np.eye(2) + rng.normal(0, 0.1, (2, 2))
        for word in y[:n_each]:
            late = np.arange(20)[:, None] >= 10
            frames.append(rng.normal(CORNERS[word] + 6 * late) @ matrix + shift)
    speakers = np.repeat(list("abcd"), n_each)
    return pd.DataFrame({"frames": frames, "speaker": speakers}), y


@pytest.mark.like_cases(1)
@pytest.mark.parametrize("inner", [PLAIN, AugmentedClassifier(BASE)])
def test_new_speakers_are_recognised_better(inner):
    X, y = speech()
    plain, adaptive = (
        cross_val_score(
            make_pipeline(DeltaFeatures(0), model),
            X,
            y,
            groups=X["speaker"],
            cv=LeaveOneGroupOut(),
            error_score="raise",
        ).mean()
        for model in (inner, SpeakerAdaptiveClassifier(inner))
    )
    assert plain < 0.95
    assert adaptive > 0.98


def test_training_takes_the_speakers_out_of_the_variances():
    model = SpeakerAdaptiveClassifier(PLAIN, prior=0).fit(*speech())

    def noise_to_step(classifier):
        hmms = classifier.estimators_
        step = np.mean([hmm.means_[1] - hmm.means_[0] for hmm in hmms])
        return np.mean([hmm.covariances_ for hmm in hmms]) / (step / 6) ** 2

    assert noise_to_step(model.independent_) > 1.2
    assert noise_to_step(model.canonical_) == pytest.approx(1, abs=0.1)


def test_speakers_do_not_affect_each_other_in_any_order():
    X, y = speech(9)
    model = SpeakerAdaptiveClassifier(PLAIN).fit(X, y)
    order = np.random.default_rng(0).permutation(len(y))
    mixed = model.decision_function(X.iloc[order])[np.argsort(order)]
    assert_allclose(mixed[9:18], model.decision_function(X[9:18]), 1e-4)


def test_weights_equal_repetition_within_speakers():
    X, y = speech(9)
    weights = np.resize([2, 1, 0, 1, 3], len(y)) * (X["speaker"] != "c").to_numpy()
    rows = np.repeat(np.arange(len(y)), weights)
    weighted = SpeakerAdaptiveClassifier(PLAIN).fit(X, y, weights)
    repeated = SpeakerAdaptiveClassifier(PLAIN).fit(X.iloc[rows], y[rows])
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), 1e-3)


def test_a_gap_does_not_spread_over_its_frame():
    X, y = speech(9)
    for frames in X["frames"]:
        frames[::2, 0] = frames[1::4, 1] = frames[3] = np.nan
    model = SpeakerAdaptiveClassifier(PLAIN).fit(X, y)
    missing = np.isnan(np.stack(model.map_frames(X)))
    assert missing[:, 3].all()
    assert not np.delete(missing, 3, axis=1).any()
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize(
    "inner",
    [
        AugmentedClassifier(),
        AugmentedClassifier(BASE, log_posteriors=["p", "q", "r"], beta=1.0),
        GenerativeClassifier(BASE, criterion="mmi"),
    ],
)
def test_other_final_classifiers(inner):
    X, y = speech(9)
    X[["p", "q", "r"]] = np.eye(3)[y]
    model = SpeakerAdaptiveClassifier(inner, n_passes=1).fit(X[9:], y[9:])
    assert model.estimator_ is not model.canonical_
    assert model.score(X[:9], y[:9]) == 1


def test_rows_of_a_table():
    X, y = speech()
    X["frames"] = [frames[:10].mean(axis=0) for frames in X["frames"]]
    model = SpeakerAdaptiveClassifier(GenerativeClassifier(GaussianMixture()), prior=1)
    assert model.fit(X[30:], y[30:]).score(X[:30], y[:30]) > 0.9


@pytest.mark.like_cases
@pytest.mark.parametrize(
    "spoil", [np.zeros_like, lambda f: f[:1], lambda f: f * 1e-8, lambda f: f * [1, 0]]
)
@pytest.mark.parametrize("n_spoiled", [6, 24])
def test_degenerate_speakers_stay_finite(spoil, n_spoiled):
    X, y = speech(6)
    X["frames"] = [spoil(f) if k < n_spoiled else f for k, f in enumerate(X["frames"])]
    model = SpeakerAdaptiveClassifier(PLAIN, n_passes=1).fit(X, y)
    assert np.isfinite(model.predict_proba(X)).all()


def test_errors_name_the_cause():
    X, y = speech(3)
    with pytest.raises(ValueError, match=r"'speaker', but it has .*'writer'"):
        SpeakerAdaptiveClassifier(PLAIN).fit(X.rename(columns={"speaker": "writer"}), y)
    with pytest.raises(TypeError, match="estimator must be a GenerativeClassifier"):
        SpeakerAdaptiveClassifier(SVC()).fit(X, y)
    inner = GenerativeClassifier(LinearDynamicalSystem(1, tol=1), likelihood_scale=1)
    with pytest.raises(TypeError, match="LinearDynamicalSystem"):
        SpeakerAdaptiveClassifier(inner, n_passes=0).fit(X, y)


@pytest.mark.slow
def test_adaptation_lowers_the_error_on_held_out_real_speakers(shared_data):
    digits = load_sequences(shared_data / "fsdd_mfcc.npz")
    X, y = DeltaFeatures().fit_transform(digits.data[::5]), digits.target[::5]
    words = GaussianHMM(8, topology="left-right", tol=0.01, random_state=0)
    before = after = 0
    for known, new in LeaveOneGroupOut().split(X, y, digits.groups[::5]):
        model = GenerativeClassifier(words).fit(X[known], y[known])
        before += (model.predict(X[new]) != y[new]).sum()
        after += (adapt(model, X[new]).predict(X[new]) != y[new]).sum()
    assert after < 0.7 * before
