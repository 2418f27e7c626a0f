"""Tokens that training never saw."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skgm._data import pack_mixed, pack_tokens, widened
from skgm.discriminant import GenerativeClassifier
from skgm.graphical import DynamicBayesianNetwork, Node
from skgm.kernels import MarginalizedCountSpace
from skgm.language import ClassNGramModel, MaxEntLanguageModel, NGramModel
from skgm.sequence import CategoricalHMM, GaussianHMM, MultiStreamHMM, Stream

CODES = np.random.default_rng(0).integers(4, size=(6, 12))
DNA = ["".join("ACGT"[k] for k in row) for row in CODES]
MISREAD = {
    "case": (DNA, [DNA[0].lower()], "'[acgt]' where the model knows '[ACGT]'"),
    "mostly": (DNA, [DNA[0].lower() + "ACG"], "another form"),
    "bytes": (DNA, [[c.encode() for c in "ACG"]], "another form"),
    "text": (list(CODES), [["0", "1"]], "'0' where the model knows 0"),
    "numbers": ([list(map(str, row)) for row in CODES], [CODES[0]], "another form"),
    "fractions": (list(CODES), [CODES[0] + 0.25], "another form"),
    "others": (DNA, list(CODES), "None of the 72 tokens"),
}


@pytest.mark.like_cases
@pytest.mark.parametrize("name", MISREAD)
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (CategoricalHMM(2, max_iter=2), "score"),
        (GenerativeClassifier(CategoricalHMM(1)), "predict"),
        (GenerativeClassifier(NGramModel(2)), "predict"),
        (MarginalizedCountSpace(CategoricalHMM(1)), "transform"),
        (DynamicBayesianNetwork([Node(0, (0, -1))]), "score"),
        (NGramModel(2), "perplexity"),
        (ClassNGramModel(2, n_classes=2), "score"),
        (MaxEntLanguageModel(2, max_iter=2), "score"),
    ],
)
def test_input_that_is_not_understood_is_refused(model, method, name):
    train, test, message = MISREAD[name]
    with pytest.raises(ValueError, match=message):
        getattr(model.fit(train, [0, 1] * 3), method)(test)


def test_one_misread_column_is_named():
    table = pd.DataFrame({"size": np.arange(12.0), "base": list(DNA[0])})
    streams = {"size": Stream("size"), "base": Stream("base", "categorical")}
    model = MultiStreamHMM(1, streams).fit([table])
    with pytest.raises(ValueError, match="In 'base': Most tokens"):
        model.score([table.assign(base=list(DNA[0].lower()))])


@pytest.mark.parametrize("model", [CategoricalHMM(1), NGramModel(2)])
@pytest.mark.parametrize(
    "text", ["zebra", "The", "The Cat", "quick brown foxes jump", "the " + "a b " * 40]
)
def test_a_few_new_words_are_fine(model, text):
    model.fit([["the", "cat", "sat"], ["the", "dog", "sat"]])
    assert np.isfinite(model.score([text.split()]))


def test_an_alphabet_grows_as_if_it_had_seen_everything():
    old = pack_tokens(["bd"], None, closed=False)[1]
    data, new = pack_tokens(["ace" * 20], old, closed=False, grow=True)
    assert new.tolist() == list("abcde")
    assert data.values[:3, 0].tolist() == [0, 2, 4]
    assert_allclose(
        widened(np.array([[0.5, 0.1, 0.4]]), old, new), [[0.1, 0.5] + [0.1] * 4]
    )
    table = np.array([[1.5, "c"], [2.5, "d"]], object)
    data, grown = pack_mixed(
        GaussianHMM(), [table], {"k": 1}, {"k": old}, closed=(), reset=True, grow=True
    )
    assert grown["k"].tolist() == list("bcd")
    assert data.values.tolist() == [[1.5, 1], [2.5, 2]]
    with pytest.raises(ValueError, match="not in the alphabet"):
        pack_tokens(["ace"], old, closed=True, grow=True)
