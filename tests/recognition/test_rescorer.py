"""Rescoring, on words that one state cannot tell apart and a score space can."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import LeaveOneGroupOut

from skgm.recognition import (
    ConfusionNetwork,
    ConfusionPairRescorer,
    Recognizer,
    WordNetwork,
)
from skgm.recognition._pairs import Segment, commonest_pairs, match

TUNES = {"up": [0, 2], "down": [2, 0], "high": [9, 9]}


def speech(n, seed=0):
    rng = np.random.default_rng(seed)
    y = [["high", word, "high"] for word in ["up", "down"] * (n // 2)]
    return [rng.normal(np.repeat([TUNES[w] for w in s], 6), 0.3) for s in y], y


def make(**parameters):
    recognizer = Recognizer(1, n_mix=1, silence=False, tol=0.01)
    return ConfusionPairRescorer(recognizer, cv=2, min_examples=5).set_params(
        **parameters
    )


@pytest.mark.like_cases(1)
@pytest.mark.parametrize("beta", ["cv", "learn", 0.1])
def test_pair_is_found_and_corrected(beta):
    model, (X, y) = make(beta=beta).fit(*speech(40)), speech(30, seed=1)
    assert model.pairs_ == [("down", "up")]
    assert 10 <= model.pair_errors_[0] <= 30  # The first pass can only guess.
    assert model.recognizer_.score(X, y) < 0.93
    assert list(pickle.loads(pickle.dumps(model)).predict(X)) == y
    assert model.score(X, y) == 1


@pytest.mark.parametrize("parameters", [{"n_pairs": 0}, {"beta": 1e12}])
def test_limits_are_consensus_decoding(parameters):
    model, (X, y) = make(**parameters).fit(*speech(20)), speech(20, seed=1)
    consensus = [network.consensus() for network in model.predict_networks(X)]
    assert list(model.predict(X)) == consensus != y


@pytest.mark.like_cases(2)
@pytest.mark.parametrize("beta", [0.0, 2.0, "learn"])
def test_decision_is_the_sign_of_margin_plus_weighted_ratio(beta):
    model = make(beta=beta).fit(*speech(20))
    frames = np.repeat([0.0, 2.0], 6)[:, None]
    table = pd.DataFrame({"frames": [frames], "log_ratio": [0.0]})
    [margin] = model.classifiers_[0].decision_function(table)
    assert margin > 0
    for ratio in np.linspace(-4, 4, 16):
        up = 1 / (1 + np.exp(-ratio))
        [slot] = ConfusionNetwork([{"up": up, "down": 1 - up}]).slots
        expected = "up" if margin + model.beta_[0] * ratio > 0 else "down"
        assert model._settle([Segment(slot, frames)]) == [expected]


class Spy(Recognizer):
    """Notes how many utterances each fit had."""

    sizes = None

    def fit(self, X, y):
        Spy.sizes.append(len(X))
        return super().fit(X, y)


def test_folds_follow_the_speakers():
    X, y = speech(18)
    speakers = np.repeat(["a", "b", "c"], [4, 6, 8])
    table = pd.DataFrame({"frames": X, "speaker": speakers}, index=range(18, 0, -1))
    for data, groups, cv, sizes in [
        (table, None, 5, [10, 12, 14, 18]),
        (X, speakers, LeaveOneGroupOut(), [10, 12, 14, 18]),
        (X, None, 2, [9, 9, 18]),
        (table.assign(speaker="a"), None, 2, [9, 9, 18]),
    ]:
        Spy.sizes = []
        model = ConfusionPairRescorer(Spy(1, silence=False, tol=0.1), cv=cv)
        assert len(model.set_params(acoustic_scale=1).fit(data, y, groups).pairs_) == 0
        assert sorted(Spy.sizes) == sizes
    with pytest.raises(ValueError, match="groups"):
        model.fit(X, y, speakers[1:])


def test_frozen_recognizer_and_utterance_with_no_path():
    given = Recognizer(2, silence=False, tol=0.1).fit(*speech(10))
    means = given.means_.copy()
    model = make(recognizer=FrozenEstimator(given)).fit(*speech(10, seed=1))
    assert (model.recognizer_.means_ == means).all()
    with pytest.warns(UserWarning, match="index 0"):
        assert list(model.predict([np.zeros(1)])) == [[]]


def test_true_words_go_to_the_slots_that_favour_them():
    slots = [{None: 0.9, "a": 0.1}, {"x": 0.6, "a": 0.4}, {None: 0.7, "b": 0.3}]
    network = ConfusionNetwork(slots)
    assert dict(match(network, "a")) == {0: None, 1: "a", 2: None}
    assert dict(match(network, "zb")) == {0: None, 1: "z", 2: "b"}
    assert dict(match(network, "axbc")) == {0: "a", 1: "x", 2: "b", -1: "c"}


def test_pairs_are_ranked_by_errors_that_could_be_corrected():
    cases = ["abb", "cdd", "dcc", "aba", "aba", "acd", "bab", "cac", "aee"]
    segments = [Segment({x: 0.6, y: 0.4}, None, said) for x, y, said in cases]
    segments += [Segment({"a": 0.6, None: 0.4}, None, None)] * 3
    expected = [(("c", "d"), 2), (("a", "b"), 1)]
    assert list(commonest_pairs(segments, 2).items()) == expected


def test_a_network_with_a_word_that_only_one_fold_has():
    X, y = speech(12)
    X, y = [*X, 30 + X[0][:8]], [*y, ["rare"]]
    words = ["high", "up", "down", "rare"]
    loop = WordNetwork([0] * 4, [0] * 4, words, start=0, end=0)
    model = make().set_params(recognizer__language_model=loop).fit(X, y)
    assert model.predict(X[-1:])[0] == ["rare"]
