"""Splicing, alignments as classes, and the recipe that they serve."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from skgm.datasets import load_japanese_vowels, load_sequences
from skgm.discriminant import GenerativeClassifier
from skgm.discriminant import HeteroscedasticDiscriminantAnalysis as HDA
from skgm.mixture import GaussianMixture
from skgm.preprocessing import Framewise, SpliceFrames
from skgm.sequence import GMMHMM, GaussianHMM


@pytest.mark.parametrize(("before", "after"), [(2, 2), (3, 0), (0, 0)])
def test_splicing_repeats_each_sequences_own_edges(before, after):
    rng = np.random.default_rng(0)
    X = [rng.normal(size=(n, 2)) for n in (7, 1, 2)]
    X[0][3, 1] = np.nan
    for frames, actual in zip(X, SpliceFrames((before, after)).transform(X)):
        padded = np.pad(frames, ((before, after), (0, 0)), "edge")
        rows = [padded[t : t + before + after + 1].ravel() for t in range(len(frames))]
        assert_array_equal(actual, rows)


def test_spliced_names():
    splice = SpliceFrames((1, 0)).fit([pd.DataFrame({"a": [1], "b": [2]})])
    assert list(splice.get_feature_names_out()) == ["a_t-1", "b_t-1", "a_t+0", "b_t+0"]


@pytest.mark.parametrize("context", [-1, 1.5, (1, 2, 3), (1, -1), 10**9])
def test_bad_context(context):
    with pytest.raises((ValueError, TypeError), match="context"):
        SpliceFrames(context).fit([np.ones(3)])


def steps():
    """Sequences that jump once; the label moves the second feature."""
    rng = np.random.default_rng(0)
    y = np.array(list("abababab"))
    states = [np.arange(30) >= jump for jump in rng.integers(8, 22, 8)]
    X = [
        rng.normal(size=(30, 3)) + np.outer(path, [20, 0, 0]) + [0, label == "b", 0]
        for path, label in zip(states, y)
    ]
    return X, y, states


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("weights", [None, [2, 0, 1, 0, 1, 0, 3, 0], np.arange(8)])
def test_alignment_equals_the_true_frame_labels(labelled, weights):
    X, y, states = steps()
    truth = [path + 2 * (labelled and label == "b") for path, label in zip(states, y)]
    aligned = Framewise(HDA(), aligner=GaussianHMM(2, topology="left-right"))
    assert_allclose(
        np.vstack(aligned.fit_transform(X, y if labelled else None, weights)),
        np.vstack(Framewise(HDA()).fit_transform(X, truth, weights)),
    )


def test_unusable_alignment_is_refused():
    X, y, states = steps()
    with pytest.raises(ValueError, match="one label a sequence"):
        Framewise(HDA(), aligner=GaussianHMM(2)).fit(X, states)
    for aligner in (GaussianMixture(), GenerativeClassifier(GaussianHMM(2))):
        with pytest.raises(TypeError, match="aligner"):
            Framewise(HDA(), aligner=aligner).fit(X, y)


def recipe(n_states, context, size):
    chain = {"topology": "left-right", "random_state": 0}
    return make_pipeline(
        SpliceFrames(context),
        Framewise(HDA(size), aligner=GaussianHMM(n_states, **chain)),
        GenerativeClassifier(GMMHMM(n_states, 2, covariance_type="semi-tied", **chain)),
    )


def test_recipe_on_japanese_vowels():
    model = recipe(3, 1, 12).fit(*load_japanese_vowels("train", return_X_y=True))
    assert model.score(*load_japanese_vowels("test", return_X_y=True)) > 0.95


@pytest.mark.slow
def test_recipe_beats_plain_cepstra_on_spoken_digits(shared_data):
    data = load_sequences(shared_data / "fsdd_mfcc.npz")
    train, test = np.flatnonzero(~data.is_test)[::9], data.is_test
    plain = GMMHMM(5, 2, topology="left-right", random_state=0)
    baseline, score = (
        model.fit(data.data[train], data.target[train]).score(
            data.data[test], data.target[test]
        )
        for model in (GenerativeClassifier(plain), recipe(5, 3, 20))
    )
    assert score > max(baseline, 0.95)
