"""Pronunciation models against enumeration, planted rules and hand arithmetic."""

import pickle
from collections import Counter
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks

from benchmarks.pronunciation import load
from skgm.language import PronunciationModel
from skgm.language._pronunciation import variants_of
from skgm.recognition import Recognizer

VOWELS = list("aiu")


def speak(base, rng):
    """Flap t between vowels, drop a final d, and put t between n and s."""
    said, padded = [], ["#", *base, "#"]
    for before, phone, after in zip(padded, base, padded[2:]):
        if (before, phone) == ("n", "s") and rng.random() < 0.7:
            said.append("t")
        if phone == "t" and before in VOWELS and after in VOWELS:
            said.append("dx" if rng.random() < 0.8 else "t")
        elif (phone, after) != ("d", "#") or rng.random() > 0.6:
            said.append(phone)
    return said


@cache
def planted():
    rng = np.random.default_rng(0)
    lexicon = {f"w{i}": [rng.choice(list("aiutdns"), 6).tolist()] for i in range(2000)}
    X = list(lexicon) * 2
    y = [speak(lexicon[word][0], rng) for word in X]
    return lexicon | {"new": ["u t i n s a d"], "plain": ["t a d s n t"]}, X, y


@cache
def planted_model():
    lexicon, X, y = planted()
    return PronunciationModel(lexicon, phone_classes={"vowel": VOWELS}).fit(X, y)


@cache
def tiny(context):
    rng = np.random.default_rng(1)
    lexicon = {"x": ["a b"], "y": {"b": 1, "b a": 3}, "z": {"a a": 0.6, "b b a": 0.4}}
    X = ["x", "y"] * 20
    y = [rng.choice(["a", "b"], rng.integers(4)).tolist() for _ in X]
    model = PronunciationModel(lexicon, context=context, min_gain=0.1, prior_count=30)
    return model.fit(X, y)


def strings(longest):
    return [s for n in range(longest + 1) for s in product("ab", repeat=n)]


def edit_distribution(model, base, slot, inserted):
    """Walk the tree by the names of its questions."""
    phone = (*base, "")[slot]
    shares = model.edit_probabilities_[[*model.phones_, ""].index(phone), inserted]
    if not inserted and phone in model.trees_:
        tree, node = model.trees_[phone], 0
        while tree["questions"][node] >= 0:
            offset, name = model.questions_[tree["questions"][node]].split(" is ")
            at = slot + int(offset)
            yes = name == (base[at] if 0 <= at < len(base) else "the edge")
            node = tree["children"][node, int(yes)]
            size, counts = tree["counts"][node].sum(), np.zeros(len(shares))
            counts[tree["edits"]] = tree["counts"][node]
            shares = (counts + model.smoothing_ * shares) / (size + model.smoothing_)
    return dict(zip(model.edits_, shares))


def every_path(model, base, longest, slot=0, inserted=0, said=(), p=1.0):
    edits = edit_distribution(model, base, slot, inserted)
    steps = [(slot, 1, (phone,), f"insert {phone}") for phone in "ab"]
    if slot == len(base):
        yield said, p * edits["keep"]
    else:
        steps += [(slot + 1, 0, (phone,), f"say {phone}") for phone in "ab"]
        steps += [(slot + 1, 0, (base[slot],), "keep"), (slot + 1, 0, (), "delete")]
    for *state, more, name in steps:
        if edits[name] and len(said + more) <= longest:
            yield from every_path(
                model, base, longest, *state, said + more, p * edits[name]
            )


@pytest.mark.parametrize("context", [0, 1, 2])
def test_scores_sum_over_every_path(context):
    model, expected = tiny(context), Counter()
    assert bool(model.trees_) == bool(context)
    for base, prior in [(("a", "a"), 0.6), (("b", "b", "a"), 0.4)]:
        for form, p in every_path(model, base, 3):
            expected[form] += prior * p
    scores = model.score_samples(["z"] * 15, strings(3))
    assert_allclose(np.exp(scores), [expected[form] for form in strings(3)])


@pytest.mark.parametrize(("context", "word"), [(0, "z"), (1, "x"), (2, "y"), (2, "z")])
def test_listing_and_sampling_agree_with_all_strings(context, word):
    model, forms = tiny(context), strings(10)
    shares = np.exp(model.score_samples([word] * len(forms), forms))
    assert 0.999 < shares.sum() <= 1 + 1e-12
    listed = model.variants(word, 25)
    assert_allclose([p for _, p in listed], np.sort(shares)[::-1][:25])
    assert_allclose([p for _, p in listed], [shares[forms.index(f)] for f, _ in listed])
    draws = Counter(model.sample([word] * 5000, random_state=0))
    assert_allclose([draws[form] / 5000 for form in forms], shares, atol=0.02)


def test_planted_rules_reach_words_never_observed():
    model = planted_model()
    expected = {
        ("u", flap, "i", "n", *stop, "s", "a", *end): p * q * r
        for flap, p in [("dx", 0.8), ("t", 0.2)]
        for stop, q in [("t", 0.7), ("", 0.3)]
        for end, r in [("", 0.6), ("d", 0.4)]
    }
    assert dict(model.variants("new", 8)) == pytest.approx(expected, abs=0.03)
    assert model.variants("plain", 1) == [(tuple("tadsnt"), pytest.approx(1, abs=0.01))]
    assert model.predict(["new"])[0] == max(expected, key=expected.get)
    asked = model.trees_["t"]["questions"]
    assert set(model.questions_[asked[asked >= 0]]) == {"-1 is vowel", "+1 is vowel"}
    assert model.prior_count_ > 4  # The rules outweigh two observations a word.


def test_words_with_habits_of_their_own_lower_the_prior_count():
    lexicon, X, y = planted()
    model = PronunciationModel(lexicon).fit(X[:300] * 5, y[:300] * 5)
    assert model.prior_count_ < 0.5


def test_variant_probabilities_by_hand():
    lexicon = {"the": {"dh ax": 3, "dh iy": 1}, "a": [["ax"], ["ey"]]}
    given = PronunciationModel(lexicon).fit()
    assert given.to_lexicon()["the"] == pytest.approx(
        {("dh", "ax"): 0.75, ("dh", "iy"): 0.25}
    )
    model = PronunciationModel(lexicon, context=None, prior_count=4)
    model.fit(["the", "the"], ["dh iy", "d ax"], sample_weight=[5, 1])
    expected = {("dh", "iy"): 0.6, ("dh", "ax"): 0.3, ("d", "ax"): 0.1}
    assert dict(model.variants("the")) == pytest.approx(expected)
    draws = Counter(model.sample(["the"] * 3000, random_state=0))
    assert {f: n / 3000 for f, n in draws.items()} == pytest.approx(expected, abs=0.03)
    assert_allclose(
        model.score_samples(["a", "a"], ["ey", "b"]), [np.log(0.5), -np.inf]
    )
    assert model.to_lexicon(["the"], min_ratio=0.9)["the"] == pytest.approx(
        {("dh", "iy"): 2 / 3, ("dh", "ax"): 1 / 3}
    )


def test_without_a_lexicon_the_commonest_form_is_the_base():
    model = PronunciationModel().fit(["to"] * 3, ["t ax", "t uw", "t uw"])
    assert model.lexicon_ == {"to": {("t", "uw"): 1.0}}


def test_weights_order_containers_and_storage_change_nothing():
    lexicon, X, y = planted()
    X, y, weights = X[:300], y[:300], np.resize([2, 0, 1, 3], 300)
    model = PronunciationModel(lexicon)
    first = clone(model).fit(pd.Series(X), pd.Series(y), sample_weight=weights)
    rows = np.repeat(range(300), weights)[::-1]
    second = model.fit(np.array(X)[rows], [" ".join(y[row]) for row in rows])
    assert first.trees_ and b"skgm.language._" not in pickle.dumps(second)
    second = pickle.loads(pickle.dumps(second)).set_params(context=1)
    assert_allclose(first.score_samples(X, y), second.score_samples(X, y))


def test_grid_search_finds_that_context_matters():
    lexicon, X, y = planted()
    model = PronunciationModel({word: lexicon[word] for word in X[:600]})
    search = GridSearchCV(model, {"context": [0, 1]}, cv=2).fit(X[:600], y[:600])
    assert search.best_params_ == {"context": 1}


def test_strange_and_long_forms_stay_finite():
    forms = [["unheard"], [], ["dx"] * 200]
    assert np.isfinite(planted_model().score_samples(["new"] * 3, forms)).all()
    with pytest.raises(ValueError, match="limit is 200"):
        planted_model().score(["new"], [["a"] * 201])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (["x", "oak"], ["a", "a"], "'oak' is not in the lexicon"),
        (["x"], ["a", "b"], "1 words, but y has 2"),
        ("x", ["a"], "list of words"),
        ([["x"]], ["a"], r"X\[0\]"),
        (["x"], [[1]], "phone names"),
        (["x"], [np.nan], r"y\[0\]"),
        (["x"], None, "y must"),
        ([], [], "empty"),
    ],
)
def test_bad_data_is_named_and_the_model_is_kept(X, y, message):
    model = tiny(1)
    before = model.variants("x")
    for method in (model.fit, model.score):
        with pytest.raises((ValueError, TypeError), match=message):
            method(X, y)
    assert model.variants("x") == before


@pytest.mark.parametrize("name", PronunciationModel().get_params())
def test_bad_parameter_is_named(name):
    with pytest.raises((ValueError, TypeError), match=name):
        PronunciationModel(**{name: "nonsense"}).fit(["x"], ["a"])


@pytest.mark.parametrize("entry", [[], ["a", "b"], {"a": -1}, {"a": np.nan}, 3, [[3]]])
def test_bad_entry_is_named(entry):
    with pytest.raises((ValueError, TypeError), match="'oak'"):
        PronunciationModel({"oak": entry}).fit()


def test_class_that_matches_no_phone_is_refused():
    with pytest.raises(ValueError, match="'vowel'"):
        PronunciationModel(phone_classes={"vowel": ["AH"]}).fit(["a"], ["AH0"])


def test_a_cloned_model_does_not_pass_for_a_fitted_one():
    model = tiny(1)
    assert () not in dict(variants_of(model, "y"))
    with pytest.raises(NotFittedError, match="FrozenEstimator"):
        variants_of(clone(model), "x")


@pytest.mark.parametrize(
    "check",
    ["no_attributes_set_in_init", "parameters_default_constructible", "set_params"],
)
def test_scikit_learn_conventions(check):
    getattr(estimator_checks, f"check_{check}")(
        "PronunciationModel", PronunciationModel()
    )


@pytest.mark.slow
def test_context_helps_on_cmudict(shared_data):
    text = shared_data / "text"
    lexicon, _, splits = load(text / "cmudict.dict.xz", text / "cmudict.phones")
    plain, trees = (
        PronunciationModel(lexicon, context=context)
        .fit(*splits["training"])
        .score(*splits["development"])
        for context in (0, 2)
    )
    assert trees > plain + 0.3


def test_recognizer_takes_a_model_as_its_lexicon():
    rng, levels = np.random.default_rng(0), {"a": 0, "b": 5, "c": 10}
    model = PronunciationModel({"ab": ["a b"], "ca": ["c a"]}, context=None)
    words, forms = ["ab", "ab", "ca"] * 10, ["ab", "cb", "ca"] * 10
    model.fit(words, [list(form) for form in forms])
    X = [rng.normal(np.repeat([levels[p] for p in form], 12)) for form in forms]
    recognizer = Recognizer(lexicon=model).fit(X, [[word] for word in words])
    assert set(recognizer.lexicon_["ab"]) == {("a", "b"), ("c", "b")}
