import numpy as np
import pytest

from skgm._data import make_rng
from skgm.language import ClassNGramModel, InterpolatedLanguageModel, NGramModel

CLASSES = ClassNGramModel(2, n_classes=4)


@pytest.mark.parametrize("n_samples", [1, 40])
@pytest.mark.parametrize(
    "model",
    [
        NGramModel(1),
        NGramModel(4),
        NGramModel(smoothing="katz"),
        CLASSES,
        InterpolatedLanguageModel([("a", NGramModel()), ("b", CLASSES)]),
    ],
)
def test_each_word_inverts_the_distribution_of_the_next(model, n_samples):
    model.fit(list(np.random.default_rng(0).zipf(1.5, (100, 6)) % 31))
    rng, expected = make_rng(1), [[] for _ in range(n_samples)]
    going = list(expected)
    while going:
        sums = model.next_word_proba(going).cumsum(axis=1)
        words = model.vocabulary_[(sums < rng.random((len(going), 1))).sum(axis=1)]
        pairs = [(s, w) for s, w in zip(going, words) if w != model.vocabulary_[-1]]
        for sentence, word in pairs:
            sentence.append(word)
        going = [sentence for sentence, _ in pairs]
    drawn = model.sample(n_samples, random_state=1)
    assert list(drawn) == expected
