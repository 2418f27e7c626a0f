"""ARPA files, against the independent reader in the package `arpa`."""

import gzip
import math
import re

import arpa
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from skgm.io import read_arpa, write_arpa
from skgm.language import NGramModel
from tests.fuzzing import fuzz
from tests.language.test_ngram import accept, every_smoothing, zipf_text

# Pruning has left "b a b" without its prefix, and "<s> a a" without its suffix.
PRUNED = r"""A comment that mentions \data\ in passing.
\data\
ngram 1=4
ngram 2=3
ngram 3=2

\1-grams:
-99 <s> -0.5
-0.4 a -0.25
-0.7 b -0.125
-0.6 </s>

\2-grams:
-0.3 <s> a -0.0625
-0.2 a b 0.03
-0.9 <s> <s> -7

\3-grams:
-0.1 b a b
-0.05 <s> a a

\end\
"""


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "model.arpa"
    path.write_text(PRUNED)
    return path


def peer_scores(text, X):
    (peer,) = arpa.loads(text)
    return [peer.log_s(tuple(x)) * math.log(10) for x in X]


@every_smoothing
@pytest.mark.parametrize("order", [1, 3, 12])
def test_written_file_scores_the_same_in_both_readers(path, smoothing, order):
    model = NGramModel(order, smoothing=smoothing).fit(zipf_text(100))
    write_arpa(path, model)
    X = [x for x in zipf_text(10) + zipf_text(40, 1) if x]
    assert_allclose(peer_scores(path.read_text(), X), model.score_samples(X), 1e-6)
    assert_allclose(read_arpa(path).score_samples(X), model.score_samples(X), 1e-6)


def test_pruned_model_by_hand(path):
    expected = {
        "": -0.5 - 0.6,
        "aa": -0.3 - 0.05 + (-0.25 - 0.6),
        "bab": (-0.5 - 0.7) + (-0.125 - 0.4) - 0.1 + (0.03 - 0.125 - 0.6),
    }
    logs = np.array([*expected.values()]) * math.log(10)
    model = read_arpa(path)
    assert_allclose(model.score_samples([*expected]), logs)
    automaton = model._automaton("ab")
    assert_allclose([accept(automaton, map("ab".index, x)) for x in expected], logs)
    with pytest.raises(ValueError, match="'c', which is not in the vocabulary"):
        model.score(["c"])


@pytest.mark.parametrize(
    ("name", "n_words"), [("turtle.arpa", 91), ("cmuclmtk_100.arpa.gz", 400)]
)
def test_files_of_other_toolkits(shared_data, name, n_words):
    path = shared_data / "formats" / name
    model = read_arpa(path)
    assert (model.order, len(model.vocabulary_) + 1) == (3, n_words)
    with (gzip.open if name.endswith("gz") else open)(path, "rt") as file:
        lines = file.read().rpartition("\\data\\")[2].replace("<UNK>", "<unk>")
    # The peer insists on tabs around the words.
    text, order = "\\data\\", 0
    for line in lines.splitlines():
        order += line.endswith("-grams:")
        if line.startswith("-"):
            score, *rest = line.split()
            line = "\t".join([score, " ".join(rest[:order]), *rest[order:]])
        text += line + "\n"
    X = [x for x in model.sample(60, max_length=30, random_state=0) if x]
    X += [x[::-1] for x in X]
    assert_allclose(model.score_samples(X), peer_scores(text, X))
    words = model.vocabulary_[:-1].tolist()
    automaton = model._automaton(words)
    actual = [accept(automaton, map(words.index, x)) for x in X]
    assert_allclose(actual, model.score_samples(X))


def test_a_gap_backs_off_in_a_model_of_running_text(path):
    lines = ["\\data\\", "ngram 1=3", "ngram 2=1", "\\1-grams:", "-99 <s>", "-0.3 a"]
    lines += ["-0.3 </s> -2", "\\2-grams:", "-0.004 </s> <s>", "\\end\\"]
    path.write_text("\n".join(lines))
    assert_allclose(read_arpa(path).next_word_proba([[None]]), 10**-0.3)


def test_odd_words_survive(tmp_path):
    words = ["\\end\\", "\\data\\", "-1.5", "#", '"', "naïve", "語", "<UNK>", "ngram"]
    words += ["a\xa0b", "\u3000", "\u2028", "\x85", "\x1c", "\ufeff"]
    X = [words, words[::-1]]
    model, path = NGramModel().fit(X), tmp_path / "odd.arpa.xz"
    write_arpa(path, model)
    loaded = read_arpa(path)
    assert loaded.vocabulary_.tolist() == model.vocabulary_.tolist()
    assert_allclose(loaded.score_samples(X), model.score_samples(X), 1e-6)


@pytest.mark.parametrize(
    "word", ["a b", "a\n", "\t", "\r", "", "\0", "\ud800", 7, (1,)]
)
def test_word_that_cannot_be_written_is_named_and_the_file_is_kept(path, word):
    with pytest.raises(ValueError, match=re.escape(repr(word))):
        write_arpa(path, NGramModel().fit([["a", word]]))
    assert path.read_text() == PRUNED


def test_only_fitted_ngram_models_are_written(path):
    with pytest.raises(NotFittedError):
        write_arpa(path, NGramModel())
    with pytest.raises(TypeError, match="NGramModel"):
        write_arpa(path, "model")


def test_sentence_of_weight_zero_is_not_written(path):
    write_arpa(path, NGramModel().fit(["ab", "bac"], sample_weight=[1, 0]))
    assert "b a" not in path.read_text()
    assert "c" not in read_arpa(path).vocabulary_


@pytest.mark.parametrize(
    ("old", "new"),
    [("\n", "\r\n"), (" ", " \t "), ("\n\n", "\n"), ("-99", "-inf"), ("=", " =  ")],
)
def test_other_spellings(path, old, new):
    expected = read_arpa(path).score_samples(["bab", "aa"])
    path.write_bytes(PRUNED.replace(old, new).encode("utf-8-sig"))
    assert_allclose(read_arpa(path).score_samples(["bab", "aa"]), expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\n\\data\\", "", "not ARPA"),
        ("\\end\\", "", "the end of the file"),
        ("\\end\\", "\\end\\\n\\data\\", "line 23: a second model"),
        ("2=3", "2=4", "4 2-grams are declared, but 3"),
        ("ngram 1=4\n", "", "line 3: expected a count"),
        ("-0.2 a b", "-0.2 a c", "line 15: 'c' is not among"),
        ("-0.2 a b", "-0.2 <s> a", "line 15: .* also on line 14"),
        ("-0.7 b", "0.7 b", "line 10: a log probability"),
        ("-0.7 b", "nan b", "line 10: a log probability"),
        ("-0.7 b", "-0,7 b", "line 10: expected a log probability"),
        ("0.03", "inf", "line 15: a log back-off"),
        ("-0.1 b a b", "-0.1 b a", "line 19: expected"),
        ("</s>", "c", "no end of sentence"),
    ],
)
def test_malformed_file(path, old, new, message):
    path.write_text(PRUNED.replace(old, new))
    with pytest.raises(ValueError, match=f"model.arpa.*{message}"):
        read_arpa(path)


def test_damaged_file_is_refused_or_usable(path):
    def read(path):
        model = read_arpa(path)
        assert np.isfinite(model.score([model.vocabulary_[:-1]]))

    fuzz(read, path)


@pytest.mark.parametrize("markers", [("!ENTER", "!EXIT"), ("<S>", "</S>")])
def test_other_toolkits_markers(tmp_path, markers):
    text = "\\data\\\nngram 1=3\nngram 2=2\n\\1-grams:\n-99 {0} -1\n-1 a -1\n-1 {1}\n"
    text += "\\2-grams:\n-0.25 {0} a\n-0.5 a {1}\n\\end\\\n"
    (tmp_path / "a.arpa").write_text(text.format(*markers))
    model = read_arpa(tmp_path / "a.arpa")
    assert model.vocabulary_.tolist() == ["a", "</s>"]
    assert model.score([["a"]]) == pytest.approx(-0.75 * np.log(10))


def test_real_bigram_of_htk(shared_data):
    model = read_arpa(shared_data / "formats" / "timit_bigfn.arpa")
    assert model.score([["h#"]]) == pytest.approx(-0.3011 * np.log(10))
