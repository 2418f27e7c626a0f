"""Starts, pruning, contexts across words, fillers, MMI and Dask."""

from copy import deepcopy
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from skgm._data import ragged
from skgm.discriminant import MMI
from skgm.language import NGramModel
from skgm.recognition import Alignment, Recognizer, Span, _embedded
from tests.recognition.test_recognizer import LEVELS, LEXICON, make, speak


def assert_levels(model, scale=1):
    for unit, (state,) in model.states_.items():
        assert_allclose(model.means_[state, 0] / scale, LEVELS[unit], atol=0.15)


def test_pruning_changes_nothing_that_matters(monkeypatch):
    X, y, _ = speak(30)
    X, y = [*X, np.concatenate(X)], [*y, [word for words in y for word in words]]
    pruned = make(n_mix=2).fit(X, y)
    monkeypatch.setattr(_embedded, "TRAINING_BEAM", np.inf)
    assert_allclose(pruned.means_, make(n_mix=2).fit(X, y).means_, atol=1e-6)


def test_a_start_needs_no_iterations_to_find_the_phones():
    X, y, marks = speak(60)
    quick = make(max_iter=1, tol=0)
    with pytest.raises(AssertionError):
        assert_levels(clone(quick).fit(X, y))
    labels = [Alignment([], [Span(*m, 0.0) for m in own], [], 0.0) for own in marks]
    assert_levels(clone(quick).fit(X, y, alignments=labels))
    source = make().fit(X, y)
    for init in make(), FrozenEstimator(source):
        assert_levels(clone(quick.set_params(init=init)).fit(X, y))
    # Alignments carry over to other features, and may travel in X.
    table = pd.DataFrame({"frames": 3 * ragged(X), "alignment": source.align(X, y)})
    assert_levels(quick.set_params(init=None).fit(table, y), 3)


def test_alignments_that_do_not_fit_are_named():
    X, y, _ = speak(20)
    found = make().fit(X, y).align(X, y)
    for alignments, message in [
        (found[1:], "19 alignments"),
        (found[::-1], "outside its"),
        ([None] * 20, "Alignment 0 is a NoneType"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            make().fit(X, y, alignments=alignments)
    words = Recognizer(2, 1)
    with pytest.raises(ValueError, match="name none of the units"):
        words.fit(X, y, alignments=found)
    table = pd.DataFrame({"frames": ragged(X), "alignment": found})
    assert_allclose(clone(words).fit(table, y).means_, words.fit(X, y).means_)


def test_a_warm_start_goes_on_where_the_fit_stopped():
    X, y, _ = speak(30)
    settings = {"n_mix": 2, "triphones": True, "pronunciation_prior": None}
    model = make(tol=0, max_iter=8, **settings).fit(X, y)
    last, means = model.history_[-1], model.means_
    model.set_params(warm_start=True, max_iter=1).fit(X, y)
    assert last <= model.history_[0] < last + 10
    assert_allclose(model.means_, means, atol=0.1)
    with pytest.raises(ValueError, match="features"):
        model.fit([x[:, :1] for x in X], y)


def test_pronunciation_probabilities_follow_their_use():
    said = LEXICON | {"ad": [["a", "d"]] * 4 + [["a", "c", "d"]]}
    X, y, marks = speak(60, said)
    n_uses = sum(words.count("ad") for words in y)
    n_long = sum("".join(m[0] for m in own).count("acd") for own in marks)
    model = make(pronunciation_prior=4).fit(X, y)
    expected = (n_long + 2) / (n_uses + 4)
    assert model.lexicon_["ad"]["a", "c", "d"] == pytest.approx(expected, abs=1e-3)
    scores = model.decode(X[:9])[0]
    assert_allclose(model.set_params(lexicon=dict(LEXICON)).decode(X[:9])[0], scores)
    assert make(pronunciation_prior=None).fit(X, y).lexicon_["ad"]["a", "d"] == 0.5


def test_a_tree_finds_a_context_in_the_next_word():
    def say(n, seed):
        X, y, marks = speak(n, seed=seed)
        for x, own in zip(X, marks):
            for (phone, start, end), (following, *_) in pairwise(own):
                x[start:end] += 3 * (phone == "b" and following == "c")
        return X, y

    model = make(triphones=True, cross_word=True, min_occupancy=30).fit(*say(120, 0))
    assert model.tree_[:, 0].tolist() == [3]
    assert_allclose(np.sort(model.means_[model.tree_[0, 2:], 0, 1]), [6, 9], atol=0.2)
    X, y = say(20, 1)
    scores, words = model.set_params(insertion_penalty=0).decode(X)
    assert list(words) == y
    assert_allclose(scores, [each.score for each in model.align(X, y)])
    with pytest.raises(ValueError, match="cross_word=False"):
        model.to_hmms()


def test_fillers_are_learned_and_left_out():
    def level(phones, i):
        return (LEVELS | {"!": [5, 6]})[phones[i]]

    noisy = LEXICON | {"[cough]": [["!"]]}
    X, y, _ = speak(80, noisy, level)
    model = make(fillers=["[cough]"], language_model=NGramModel(1), lm_scale=1)
    model.n_states["[cough]"] = 1
    model.fit(X, y)
    assert "[cough]" not in {*model.lexicon_, *model.language_model_.vocabulary_}
    assert_allclose(model.means_[model.states_["[cough]"]].ravel(), [5, 6], atol=0.2)
    once = [k for k, words in enumerate(y) if words.count("[cough]") == 1]
    X, y = [X[k] for k in once], [y[k] for k in once]
    assert list(model.predict(X)) == [[w for w in s if w != "[cough]"] for s in y]
    assert model.score(X, y) == 1
    assert [span.name for span in model.align(X, y)[0].words] == y[0]


@pytest.mark.parametrize("criterion", ["mmi", MMI(boost=0.1)])
def test_mmi_mends_a_wrong_model(criterion):
    def say(n, seed):
        """Diagonal Gaussians miss that the noise lies along one line."""
        rng = np.random.default_rng(seed)
        y = rng.choice(["low", "high"], (n, 2)).tolist()
        X = []
        for words in y:
            parts = [np.full((4, 2), -20.0)]
            for word in words:
                centre = 2 * rng.normal() + np.array([word == "high", 0.0])
                parts += [np.tile(centre, (5, 1)), parts[0]]
            X.append(rng.normal(np.concatenate(parts), 0.2))
        return X, y

    model = Recognizer({"low": 1, "high": 1, "sil": 1}, 1, lm_scale=2).fit(*say(60, 0))
    better = deepcopy(model).set_params(criterion=criterion, warm_start=True)
    better.fit(*say(60, 0))
    assert (np.diff(better.mmi_history_) >= 0).all()
    assert better.score(*say(100, 1)) > model.score(*say(100, 1)) + 0.1


def test_a_dask_bag_gives_the_same_model():
    bag = pytest.importorskip("dask.bag")
    X, y, _ = speak(24)
    X[3], y[3] = X[3][:1], ["ab"]
    model = make(n_mix=2, triphones=True, criterion=MMI(max_iter=1), tol=0.5)
    weights, lazy = 1.0 + np.arange(24) % 2, bag.from_sequence(X, npartitions=3)
    with pytest.importorskip("dask").config.set(scheduler="synchronous"):
        with pytest.warns(UserWarning, match="too short"):
            spread = clone(model).fit(lazy, bag.from_sequence(y), weights)
            model.fit(X, y, weights)
        assert_allclose(spread.means_, model.means_, atol=1e-8)
        lazy = bag.from_sequence(X[4:], npartitions=2)
        assert spread.predict(lazy).compute() == list(model.predict(X[4:]))
