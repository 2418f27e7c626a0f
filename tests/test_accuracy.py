"""Test errors on the official splits of real speech."""

import pytest

from skgm.datasets import load_japanese_vowels, load_sequences
from skgm.discriminant import GenerativeClassifier
from skgm.kernels import AugmentedClassifier
from skgm.preprocessing import DeltaFeatures, MeanVarianceNormalizer
from skgm.sequence import GMMHMM


def error(model, X, data):
    test = data.is_test
    model.fit(X[~test], data.target[~test])
    return 1 - model.score(X[test], data.target[test])


@pytest.mark.parametrize(
    ("model", "most"),
    [
        (GenerativeClassifier(GMMHMM(5, topology="left-right")), 0.038),
        (AugmentedClassifier(), 0.014),
    ],
)
def test_japanese_vowels(model, most):
    data = load_japanese_vowels()
    assert error(model, data.data, data) <= most


@pytest.mark.parametrize(
    ("model", "most"),
    [
        (GenerativeClassifier(GMMHMM(8, 2, topology="left-right")), 0.045),
        (AugmentedClassifier(), 0.007),
    ],
)
def test_spoken_digits(model, most, shared_data):
    data = load_sequences(shared_data / "fsdd_mfcc.npz")
    centred = MeanVarianceNormalizer(with_std=False).fit_transform(data.data)
    assert error(model, DeltaFeatures().fit_transform(centred), data) <= most
