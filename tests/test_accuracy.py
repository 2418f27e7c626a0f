"""Test errors on the official splits of real speech."""

import pytest

from benchmarks.accuracy import load_digits
from skgm.datasets import load_japanese_vowels
from skgm.discriminant import GenerativeClassifier
from skgm.kernels import AugmentedClassifier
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
        (AugmentedClassifier(), 0.004),
    ],
)
@pytest.mark.slow
def test_spoken_digits(model, most, shared_data):
    data = load_digits(shared_data / "fsdd_mfcc.npz")
    assert error(model, data.data, data) <= most


@pytest.mark.slow
def test_mmi_removes_a_third_of_the_errors_on_spoken_digits(shared_data):
    data = load_digits(shared_data / "fsdd_mfcc.npz")
    base = GMMHMM(8, 2, topology="left-right", tol=0.01)
    ml, mmi = (
        error(
            GenerativeClassifier(base, criterion=name, likelihood_scale=1),
            data.data,
            data,
        )
        for name in ("ml", "mmi")
    )
    assert mmi <= 2 / 3 * ml
