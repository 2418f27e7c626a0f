"""Embedded training, tying and alignment."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skgm._data import ragged
from skgm.language import NGramModel, PronunciationModel
from skgm.metrics import word_error_rate, word_error_scorer
from skgm.preprocessing import DeltaFeatures
from skgm.recognition import Recognizer, WordNetwork, _fitting, _trellis
from skgm.sequence import GMMHMM, GaussianHMM

# No word ends as another starts, so that strings of phones are never ambiguous.
LEXICON = {"ab": [["a", "b"]], "cb": [["c", "b"]], "ad": [["a", "d"], ["a", "c", "d"]]}
LEVELS = {"a": [6, 0], "b": [0, 6], "c": [-6, 0], "d": [0, -6], "sil": [0, 0]}


def speak(n, lexicon=LEXICON, level=lambda phones, i: LEVELS[phones[i]], seed=0):
    """Return frames, transcripts and the (name, start, end) of each phone."""
    rng, X, y, marks = np.random.default_rng(seed), [], [], []
    for _ in range(n):
        y.append(rng.choice(list(lexicon), rng.integers(1, 4)).tolist())
        frames, own = [], []
        for word in y[-1]:
            variant = lexicon[word][rng.integers(len(lexicon[word]))]
            for phones in [variant] + [["sil"]] * (rng.random() < 0.5):
                for i, phone in enumerate(phones):
                    start = len(frames)
                    frames += [level(phones, i)] * rng.integers(4, 9)
                    own.append((phone, start, len(frames)))
        X.append(rng.normal(frames, 0.5))
        marks.append(own)
    return X, y, marks


def make(**params):
    sizes = dict.fromkeys(LEVELS, 1)
    usual = {"lexicon": LEXICON, "n_mix": 1, "triphones": False, "tol": 0.01}
    return Recognizer(sizes, **usual | params)


def test_flat_start_recovers_phones_variants_and_times():
    X, y, marks = speak(60)
    model = make(tol=1e-4).fit(X, y)
    assert (np.diff(model.history_) > -1e-6).all()
    for unit, (state,) in model.states_.items():
        assert_allclose(model.means_[state, 0], LEVELS[unit], atol=0.15)
    X, y, marks = speak(20, seed=1)
    assert list(model.predict(X)) == y
    for found, words, own in zip(model.align(X, y), y, marks):
        assert [span.name for span in found.words] == words
        assert [span[:3] for span in found.phones] == own
        spoken = [span for span in found.phones if span.name != "sil"]
        assert_allclose(*(sum(s.score for s in v) for v in (found.words, spoken)))
        assert found.states[-1].end == own[-1][2]


@pytest.mark.parametrize(
    "kind", ["diag", "spherical", "full", "tied", "semi-tied", "factor", "directed"]
)
def test_every_covariance_with_mixtures_and_gaps(kind):
    X, y, _ = speak(40)
    X[0][2], X[1][::3, 0] = np.nan, np.nan
    model = make(n_mix=2, covariance_type=kind, triphones=True).fit(X, y)
    assert model.weights_.shape[1] == 2
    assert model.score(X, y) == 1


@pytest.mark.like_cases(1)
@pytest.mark.parametrize("questions", [None, {"near": {"a", "d"}}])
def test_tree_finds_the_context_and_serves_an_unseen_one(questions):
    def level(phones, i):
        shifted = phones[i] == "b" and i and phones[i - 1] in "ad"
        return [3, 9] if shifted else LEVELS[phones[i]]

    seen = {word: [list(word)] for word in ["ab", "cb", "db", "ac", "dc", "ba", "cd"]}
    X, y, _ = speak(150, seen, level)
    lexicon = seen | {"dbc": [list("dbc")], "cbd": [list("cbd")]}
    model = make(lexicon=lexicon, triphones=True, questions=questions, min_occupancy=30)
    model.fit(X, y)
    for word, mean in [("dbc", [3, 9]), ("cbd", [0, 6])]:
        X_new, y_new, _ = speak(1, {word: lexicon[word]}, level)
        assert list(model.predict(X_new)) == y_new
        state = model.align(X_new, y_new)[0].states[1].name
        assert_allclose(model.means_[state, 0], mean, atol=0.2)
    assert [unit for unit, (entry,) in model.states_.items() if entry < 0] == ["b"]
    assert len(model.set_params(max_tied_states=9).fit(X, y).means_) == 9
    assert len(model.set_params(min_occupancy=1e6).fit(X, y).means_) == 5


def test_long_utterance_is_read_in_windows(monkeypatch):
    X, y, _ = speak(40)
    X, y = [*X, np.concatenate(X[:15])], [*y, [w for words in y[:15] for w in words]]
    whole = make(n_mix=2).fit(X, y)
    monkeypatch.setattr("skgm._data._sequences._BLOCK_CELLS", 1)
    monkeypatch.setattr(_trellis, "_STORED_CELLS", 1)
    assert len(X[-1]) > 250
    assert_allclose(make(n_mix=2).fit(X, y).means_, whole.means_, atol=1e-7)
    monkeypatch.setattr(_fitting, "MAX_CELLS", 10_000)
    with pytest.raises(ValueError, match=r"Utterance 40 .* limit"):
        make().fit(X, y)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_units_and_constant_columns_decide_nothing(scale):
    X, y, _ = speak(40)
    moved = [np.column_stack([scale * (x + 100), np.ones(len(x))]) for x in X]
    first, second = (make(triphones=True).fit(each, y) for each in (X, moved))
    assert_allclose(first.state_occupancy_, second.state_occupancy_, 1e-5)


def test_missing_words_and_short_utterances_are_named():
    X, y, _ = speak(30)
    with pytest.raises(ValueError, match=r"'zz' \(transcript 29\)"):
        make().fit(X, [*y[:29], ["zz"]])
    X[4], y[4] = X[4][:3], ["ab", "ad"]
    with pytest.warns(UserWarning, match=r"1 of 30 .* 4 \(3 frames, needs 4\)"):
        model = make().fit(X, y)
    assert list(model.skipped_) == [4]
    with pytest.raises(ValueError, match="too short"):
        Recognizer(200).fit(X, y)
    with pytest.warns(UserWarning, match="will not be recognised: 'ae'"):
        make(lexicon=LEXICON | {"ae": ["a e"]}).fit(X[5:], y[5:])


def test_empty_transcript_is_silence():
    X, y, _ = speak(30)
    X, y = [*X, np.zeros((5, 2))], [*y, []]
    found = make().fit(X, y).align(X[-1:], y[-1:])[0]
    assert (found.words, found.phones[0][:3]) == ([], ("sil", 0, 5))
    with pytest.raises(ValueError, match="Transcript 30 is empty"):
        make(silence=False).fit(X, y)


def test_grid_search_over_a_dataframe_with_a_language_model():
    X, y, _ = speak(40)
    table = pd.DataFrame({"frames": ragged(X), "speaker": 1})
    lexicon = FrozenEstimator(PronunciationModel(LEXICON).fit())
    model = make(lexicon=lexicon, language_model=NGramModel(2))
    grid = {"insertion_penalty": [1e5, 0], "language_model__order": [1]}
    search = GridSearchCV(model, grid, cv=2).fit(table, y)
    assert (search.best_score_, search.best_params_["insertion_penalty"]) == (1, 0)
    best = search.best_estimator_.set_params(insertion_penalty=1e5, beam=None)
    assert_allclose(best.score(X, y), 1 - word_error_rate(y, best.predict(X)))


def test_given_hmms_with_a_tee():
    chain = {"startprob": [1], "transmat": [[0.75]], "end": "last"}
    a = GaussianHMM.from_params(means=[[0]], covariances=[[1]], **chain)
    tee = GMMHMM.from_params(
        weights=[[0.5, 0.5]], means=[[[9], [9]]], covariances=[[[1], [1]]], **chain
    )
    tee.skipprob_ = 0.4
    model = Recognizer.from_hmms({"a": a, "t": tee}, {"w": ["a t a"]})
    skipped, taken = model.align([np.zeros(2), np.array([0, 9, 0])], ["w", "w"])
    assert_allclose(skipped.score, np.log(0.4 * (0.25 * norm.pdf(0)) ** 2))
    assert_allclose(taken.score, np.log(0.6 * (0.25 * norm.pdf(0)) ** 3))
    assert [span.name for span in skipped.phones] == ["a", "a"]
    with pytest.raises(ValueError, match="no model for 't'"):
        Recognizer.from_hmms({"a": a}, {"w": ["a t a"]})


@pytest.mark.parametrize(
    ("length", "kind", "weight", "n_mix"),
    [
        (4, "diag", 1, 1),
        (30, "diag", 1, 2),
        (30, "diag", 1e-6, 2),
        (30, "full", 1, 1),
        (200, "diag", 1, 16),
    ],
)
def test_gaussians_grow_with_the_data(length, kind, weight, n_mix):
    X, y = np.random.default_rng(0).normal(size=(8, length, 5)), ["a", "b"] * 4
    model = Recognizer(1, silence=False, covariance_type=kind, tol=0.1)
    assert model.fit(X, y, np.full(8, weight)).weights_.shape == (2, n_mix)


def test_defaults_in_a_pipeline_with_text_and_the_scorer():
    X, y, _ = speak(60)
    pipeline = make_pipeline(DeltaFeatures(), Recognizer(lexicon=LEXICON))
    grid = {"recognizer__insertion_penalty": [1e7, 20]}
    search = GridSearchCV(pipeline, grid, scoring=word_error_scorer, cv=2)
    search.fit(X, [" ".join(words) for words in y])
    assert search.best_index_ == 1
    assert search.best_score_ > -0.05


def test_bad_settings_are_named_before_training(monkeypatch):
    X, y, _ = speak(10)
    monkeypatch.delattr(_fitting.FittingMixin, "_run_stages")
    with pytest.raises(ValueError, match="'abb' has no model"):
        make(language_model=WordNetwork([0], [1], ["abb"])).fit(X, y)
    for name, value in [("silence", None), ("n_mix", "4"), ("language_model", "lm")]:
        with pytest.raises((TypeError, ValueError), match=name):
            make(**{name: value}).fit(X, y)


def test_a_network_takes_its_words_from_a_general_dictionary():
    lexicon = LEXICON | {"cd": [["c", "d"]]} | {f"w{k}": ["a"] for k in range(5000)}
    network = WordNetwork([0, 0], [1, 1], ["ab", "cd"])
    model = make(lexicon=lexicon, language_model=network).fit(*speak(30)[:2])
    assert set(model.lexicon_) == {*LEXICON, "cd"}
    assert model.predict([np.repeat([LEVELS["c"], LEVELS["d"]], 5, 0)])[0] == ["cd"]
