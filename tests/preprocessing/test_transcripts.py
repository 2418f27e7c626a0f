"""Framewise in front of a recogniser, where y holds transcripts."""

from itertools import product

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

from skgm.preprocessing import Framewise
from skgm.sequence import GaussianHMM

X = np.random.default_rng(0).normal(size=(36, 12, 3))
PAIRS = [" ".join(words) for words in product("abc", repeat=2)] * 4


@pytest.mark.parametrize(
    "y", [PAIRS, [text.split() for text in PAIRS], [f"call {k}" for k in range(36)]]
)
def test_sentences_are_not_classes(y):
    lda = LinearDiscriminantAnalysis()
    for model in (
        Framewise(lda),
        Framewise(make_pipeline(PCA(), lda)),
        Framewise(lda, aligner=GaussianHMM(2)),
    ):
        with pytest.raises(ValueError, match="y holds transcripts"):
            model.fit(X, y)
    assert Framewise(PCA(2)).fit_transform(X, y)[0].shape == (12, 2)


def test_names_of_classes_may_have_spaces():
    names = product(["left", "right"], ["hand", "foot", "eye"])
    y = [" ".join(name) for name in names] * 6
    model = Framewise(LinearDiscriminantAnalysis()).fit(X, y)
    assert set(model.transformer_.classes_) == set(y)
