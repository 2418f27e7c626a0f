"""Decoding through the recogniser's public methods."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator

from skgm import io
from skgm.language import NGramModel, PronunciationModel
from skgm.recognition import Recognizer, WordNetwork
from skgm.sequence import GaussianHMM

TUNES = {"up": [0.0, 4.0], "down": [12.0, 8.0], "flat": [6.0, 6.0]}
TEXT = [["up", "down"], ["down", "down", "flat"], ["up", "flat", "up"], ["up", "down"]]


@pytest.fixture
def pruning(monkeypatch):
    monkeypatch.setattr("skgm.recognition._search._EXACT_NODES", 0)


def unit(levels):
    return GaussianHMM.from_params(
        startprob=[1, 0],
        transmat=[[0.7, 0.3], [0, 0.7]],
        endprob=[0, 0.3],
        means=np.c_[levels],
        covariances=np.ones((2, 1)),
        covariance_type="diag",
    )


def recognizer(**params):
    models = {word: unit(levels) for word, levels in TUNES.items()}
    return Recognizer.from_hmms(models, **{"insertion_penalty": 0} | params)


def say(words, seed=0):
    levels = np.repeat([TUNES[word] for word in words], 4)
    return np.random.default_rng(seed).normal(levels, 0.5)


def test_the_score_adds_the_scaled_language_model_and_the_penalty():
    language = NGramModel(3).fit(TEXT)
    y = [["up", "down", "flat"], ["down", "up", "up"]]
    X = [say(words) for words in y]
    acoustic, _ = recognizer().decode(X)
    model = recognizer(language_model=language, lm_scale=2, insertion_penalty=0.5)
    scores, words = model.decode(X)
    assert words.shape == (2,)
    assert list(words) == y
    assert scores == pytest.approx(acoustic + 2 * language.score_samples(y) - 1.5)


def test_a_large_penalty_does_not_leave_only_silence(pruning):
    models = {word: unit(levels) for word, levels in TUNES.items()}
    model = Recognizer.from_hmms(
        models | {"sil": unit([-1.0, -1.0])},
        silence="sil",
        insertion_penalty=100,
        beam=50,
    )
    assert model.predict([np.repeat([-1.0, 0, 4], [5, 5, 40])])[0] == ["up"]


def test_a_network_is_obeyed_against_the_evidence(pruning):
    network = WordNetwork([0, 1], [1, 2], ["up", "down"])
    model = recognizer(language_model=network, beam=1e-3, lm_scale=0)
    assert model.predict([say(["up"] * 3)])[0] == ["up", "down"]


def test_an_utterance_that_is_too_short_is_named_and_gets_no_words():
    model, X = recognizer(), [say(["up"]), np.zeros(1)]
    named = r"1 of 2 utterances \(index 1\)"
    with pytest.warns(UserWarning, match=named):
        assert list(model.predict(X)) == [["up"], []]
    with pytest.warns(UserWarning, match=named):
        assert model.decode(X)[0][1] == -np.inf
    with pytest.warns(UserWarning, match=named):
        assert [each.best_path() for each in model.predict_lattices(X)] == [["up"], []]


def test_missing_frames_and_outliers_are_decoded():
    gaps, spike = say(TEXT[1]), say(TEXT[1])
    gaps[1::4], spike[1] = np.nan, 1e6
    model = recognizer()
    assert list(model.predict([gaps, spike])) == [TEXT[1]] * 2
    for lattice in model.predict_lattices([gaps, spike]):
        assert lattice.best_path() == TEXT[1]


def test_results_do_not_depend_on_threads(monkeypatch):
    X = [say(TEXT[seed % 4], seed) for seed in range(30)]
    results = []
    for n_threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", n_threads)
        results.append(recognizer().decode(X))
    assert_array_equal(results[0][0], results[1][0])
    assert list(results[1][1]) == [TEXT[seed % 4] for seed in range(30)]


def test_a_wider_lattice_beam_keeps_more_strings():
    model, X = recognizer(), [say(TEXT[1])]
    narrow, wide = (model.predict_lattices(X, lattice_beam=b)[0] for b in (0.01, 30))
    assert len(narrow.n_best(5)) == 1
    assert len(wide.n_best(5)) == 5


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("beam", 0),
        ("beam", np.nan),
        ("beam", "wide"),
        ("lm_scale", -1),
        ("insertion_penalty", np.inf),
        ("insertion_penalty", None),
    ],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        recognizer().set_params(**{name: value}).predict([say(["up"])])


def test_bad_calls_are_refused():
    with pytest.raises(ValueError, match="lattice_beam"):
        recognizer().predict_lattices([say(["up"])], lattice_beam=-1)
    with pytest.raises(NotFittedError):
        Recognizer().predict([say(["up"])])


@pytest.mark.parametrize("name", ["hai2", "hai4", "iie4"])
def test_words_times_and_scores_are_those_of_hvite(shared_data, name):
    folder = shared_data / "formats" / "htk_hai_iie"
    model = Recognizer.from_hmms(
        io.read_htk_models(folder / "hmmsdef.hmm"),
        io.read_lexicon(folder / "voca.txt"),
        language_model=io.read_word_network(folder / "net.slf"),
        lm_scale=1,
        insertion_penalty=0,
    )
    X = [io.read_htk_features(folder / f"{name}.mfc").frames]
    (labels,) = (v for k, v in io.read_mlf(folder / "rec.mlf").items() if name in k)
    scores, words = model.decode(X)
    assert words[0] == [label.name.upper() for label in labels]
    assert scores[0] == pytest.approx(sum(label.score for label in labels), abs=0.05)

    lattice = model.predict_lattices(X, lattice_beam=1e-3)[0]
    arcs = [arc for arc, word in enumerate(lattice.words) if word is not None]
    arcs.sort(key=lambda arc: lattice.times[lattice.targets[arc]])
    ends = lattice.times[lattice.targets[arcs]]
    assert ends / 100 == pytest.approx([label.end for label in labels])
    expected = [label.score for label in labels]
    assert lattice.acoustic[arcs] == pytest.approx(expected, abs=0.02)


def test_words_that_the_language_model_lacks_share_the_unknown_word():
    language = NGramModel(2).fit([["up", "up"], ["up", "rare"]])
    y = [["down", "up", "flat"], ["up"]]
    X = [say(words) for words in y]
    model = recognizer(language_model=language, lm_scale=1)
    gains = model.decode(X)[0] - recognizer().decode(X)[0]
    assert gains == pytest.approx(language.score_samples(y) - [2 * np.log(2), 0])


@pytest.mark.parametrize("order", [None, 1, 2])
def test_a_lattice_breaks_ties_as_the_search_does(order):
    lexicon = {f"{word}{k}": [[word]] for word in TUNES for k in range(3)}
    text = [[first, second] for first in lexicon for second in lexicon]
    language = order and NGramModel(order).fit(text)
    model = recognizer(lexicon=lexicon, language_model=language, insertion_penalty=3)
    X = [say(words, seed) for seed, words in enumerate(TEXT * 3)]
    for words, lattice in zip(model.predict(X), model.predict_lattices(X)):
        assert lattice.best_path() == lattice.n_best(1)[0][1] == words
        assert lattice.prune(1).best_path() == words


def fitted(**params):
    lexicon = {word: [[word.upper()]] for word in TUNES}
    model = Recognizer(2, 1, lexicon=lexicon, silence=False, **params)
    return model.fit([say(words) for words in TEXT], TEXT)


def test_a_language_model_set_after_fit_takes_effect():
    model, X, y = fitted(), [say(["up", "down"])], [["up", "down"]]
    plain, language = model.decode(X)[0], NGramModel(2).fit(TEXT)
    for given in language, FrozenEstimator(language):
        model = pickle.loads(pickle.dumps(model.set_params(language_model=given)))
        assert model.decode(X)[0] == pytest.approx(plain + 10 * language.score(y))
    model.language_model = WordNetwork([0], [1], ["flat"])
    assert model.predict(X)[0] == ["flat"]
    assert model.set_params(language_model=None).decode(X)[0] == plain


def test_a_lexicon_set_after_fit_takes_effect():
    model, X = fitted(), [say(["up", "down"])]
    model.set_params(lexicon={"hill": [["UP", "DOWN"]], "flat": [["FLAT"]]})
    assert model.predict(X)[0] == ["hill"]
    assert model.align(X, [["hill"]])[0].words[0].end == 16
    model = fitted()
    model.lexicon["bump"] = [["UP", "DOWN"]]
    assert model.set_params(lexicon=model.lexicon).predict(X)[0] == ["bump"]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"language_model": NGramModel(2)}, "changed since fit"),
        ({"language_model__order": 2}, "changed since fit"),
        ({"vocabulary": "transcripts"}, "changed since fit"),
        ({"lexicon": {word: [[word]] for word in TUNES}}, "no model: 'down'"),
        ({"lexicon": None}, "no model: 'down'"),
    ],
)
def test_a_change_that_needs_a_new_fit_is_refused_until_then(params, message):
    model, X = fitted(language_model=NGramModel(1)), [say(words) for words in TEXT]
    model.set_params(**model.get_params()).predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).predict(X)
    assert model.fit(X, TEXT).predict(X)[0] == TEXT[0]


def test_errors_do_not_print_the_lexicon():
    lexicon = {f"word{k}": [["a"]] for k in range(50)}
    for model in Recognizer(lexicon=lexicon), PronunciationModel(lexicon):
        with pytest.raises(ValueError, match=r"\(lexicon=<50 words>\)"):
            model.set_params(typo=1)
