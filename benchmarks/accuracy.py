"""Test errors on the official splits of Japanese Vowels and, if given, FSDD."""

from __future__ import annotations

import argparse
from time import perf_counter

from sklearn.utils import Bunch

from skgm.datasets import load_japanese_vowels, load_sequences
from skgm.discriminant import GenerativeClassifier
from skgm.kernels import AugmentedClassifier
from skgm.preprocessing import DeltaFeatures, MeanVarianceNormalizer
from skgm.sequence import GMMHMM


def load_digits(path: str) -> Bunch:
    """Read FSDD's MFCCs, remove each utterance's mean, and append deltas."""
    data = load_sequences(path)
    centred = MeanVarianceNormalizer(with_std=False).fit_transform(data.data)
    data.data = DeltaFeatures().fit_transform(centred)
    return data


def report(name: str, data: Bunch, base: GMMHMM) -> None:
    X, y, test = data.data, data.target, data.is_test
    for model in (GenerativeClassifier(base), AugmentedClassifier()):
        began = perf_counter()
        model.fit(X[~test], y[~test])
        seconds = perf_counter() - began
        wrong = (model.predict(X[test]) != y[test]).sum()
        print(
            f"{name:<17}{type(model).__name__:<22}{wrong / test.sum():5.1%} "
            f"({wrong} of {test.sum()}), fit {seconds:.2f} s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.accuracy", description=__doc__
    )
    parser.add_argument("fsdd", nargs="?", help="the path of fsdd_mfcc.npz")
    path = parser.parse_args().fsdd
    vowels = load_japanese_vowels()
    AugmentedClassifier().fit(vowels.data, vowels.target)  # Loads the kernels.
    report("Japanese Vowels", vowels, GMMHMM(5, topology="left-right"))
    if path:
        report("FSDD", load_digits(path), GMMHMM(8, 2, topology="left-right"))


if __name__ == "__main__":
    main()
