"""Adaptation and learned transforms, with a recogniser."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skgm._data import ragged
from skgm.adaptation import VTLN, SpeakerAdaptiveClassifier, adapt
from skgm.discriminant import MMI, SemiTiedTransform
from skgm.preprocessing import MFCC, DeltaFeatures, Framewise
from skgm.recognition import ConfusionPairRescorer, Recognizer
from tests.recognition.test_recognizer import LEVELS, make, speak

MATRIX, BIAS = np.array([[1.2, 0.2], [-0.1, 0.9]]), np.array([1.0, -0.5])


@pytest.mark.like_cases
@pytest.mark.parametrize("kind", ["diag", "tied", "full"])
@pytest.mark.parametrize("method", ["mllr", "cmllr", "map"])
@pytest.mark.parametrize("supervised", [False, True])
def test_adapt_recovers_a_known_map(kind, method, supervised):
    model = make(covariance_type=kind).fit(*speak(40)[:2])
    X, y, _ = speak(40, seed=1)
    X = [x @ MATRIX.T + BIAS for x in X]
    adapted = adapt(model, X, y if supervised else None, method=method, prior=0)
    for unit, (state,) in model.states_.items():
        expected = MATRIX @ LEVELS[unit] + BIAS
        assert_allclose(adapted.means_[state, 0], expected, atol=0.2)
    assert adapted.score(X, y) == 1


def speakers(n_speakers, seed):
    rng, (X, y, _) = np.random.default_rng(seed), speak(15 * n_speakers, seed=seed)
    who = np.arange(len(X)) // 15
    shifts = rng.uniform(-1.5, 1.5, (n_speakers, 2))
    frames = ragged([x + shifts[k] for x, k in zip(X, who)])
    return pd.DataFrame({"frames": frames, "speaker": who}), y


@pytest.mark.parametrize("criterion", ["ml", MMI(max_iter=1)])
def test_adaptive_training_takes_the_speakers_out(criterion):
    X, y = speakers(5, 0)
    X.frames[0][3, 0] = np.nan
    model = SpeakerAdaptiveClassifier(make(criterion=criterion), prior=1).fit(X, y)
    spreads = [m.covariances_.mean() for m in (model.independent_, model.canonical_)]
    assert spreads[1] < spreads[0] / 1.5
    assert hasattr(model.estimator_, "mmi_history_") == (criterion != "ml")
    X, y = speakers(2, 1)
    assert list(model.predict(X)) == y
    assert [each.best_path() for each in model.predict_lattices(X)] == y
    assert [span.name for span in model.align(X, y)[0].words] == y[0]
    assert not hasattr(model, "predict_proba")


def test_the_whole_system_is_one_pipeline():
    X, y = speakers(4, 0)
    projection = make_pipeline(
        LinearDiscriminantAnalysis(n_components=2), SemiTiedTransform()
    )
    pipeline = make_pipeline(
        Framewise(projection, aligner=make(), context=(1, 0)),
        SpeakerAdaptiveClassifier(
            ConfusionPairRescorer(make(tol=0.1), cv=2), n_passes=1
        ),
    )
    assert cross_val_score(pipeline, X, y, cv=2).min() > 0.9


@pytest.mark.parametrize("wrapped", [False, True])
def test_framewise_learns_from_the_states(wrapped):
    X, y, marks = speak(40)
    phones = [name for own in marks for name, a, b in own for _ in range(a, b)]
    expected = LinearDiscriminantAnalysis().fit(np.concatenate(X), phones)
    table = pd.DataFrame({"frames": ragged([*X, X[0][:1]])})
    aligner = make_pipeline(DeltaFeatures(0), make()) if wrapped else make()
    model = Framewise(LinearDiscriminantAnalysis(), aligner=aligner)
    with pytest.warns(UserWarning, match="1 of 41"):
        result = model.fit_transform(table, [*y, ["ab"]])
    assert_allclose(abs(result.frames[0]), abs(expected.transform(X[0])), atol=1e-8)
    assert [span[:3] for span in result.alignment[0].phones] == marks[0]


def test_vtln_by_a_recognizer_finds_a_higher_voice():
    rng, time = np.random.default_rng(0), np.arange(1600) / 8000
    formants = {"ah": [700, 1200], "ee": [300, 2300], "oo": [350, 800]}

    def say(words, pitch=1.0):
        tones = [np.sin(2 * np.pi * pitch * np.outer(formants[w], time)) for w in words]
        return rng.normal(np.concatenate(tones, axis=1).sum(axis=0), 0.3) / 4

    y = [rng.permutation(list(formants)).tolist() for _ in range(8)]
    settings = {"warps": [0.9, 1, 1.1], "prior": "uniform", "n_passes": 0}
    vtln = VTLN(MFCC(sample_rate=8000), Recognizer(1, 1, silence=False), **settings)
    with pytest.raises(ValueError, match="requires y"):
        vtln.fit(list(map(say, y)))
    vtln.fit(list(map(say, y)), y)
    found = vtln.estimate_warps([say(y[0], pitch) for pitch in (1.1, 1, 0.9)])
    assert found.tolist() == [1.1, 1, 0.9]
