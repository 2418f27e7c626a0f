"""Test errors on the official splits of Japanese Vowels and, if given, FSDD and others.

If aeon is installed, its MiniRocket runs too.
"""

from __future__ import annotations

import argparse
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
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


def _pad(X: Any, length: int) -> np.ndarray:
    return np.array([np.pad(x, ((0, length), (0, 0)))[:length].T for x in X])


def _stretch(X: Any, length: int) -> np.ndarray:
    def resample(x: np.ndarray) -> np.ndarray:
        at = np.linspace(0, len(x) - 1, length)
        below, share = at.astype(int), at[:, None] % 1
        return ((1 - share) * x[below] + share * x[np.ceil(at).astype(int)]).T

    return np.array([resample(x) for x in X])


def _mini_rockets(lengths: list[int]) -> dict[str, Any]:
    """MiniRocket needs sequences of one length, so try both usual ways to get it."""
    if find_spec("aeon") is None:
        return {}
    from aeon.classification.convolution_based import MiniRocketClassifier

    ways = {"padded": (_pad, max(lengths)), "stretched": (_stretch, np.mean(lengths))}
    return {
        f"MiniRocket, {name}": make_pipeline(
            FunctionTransformer(way, kw_args={"length": round(length)}),
            MiniRocketClassifier(n_jobs=-1, random_state=0),
        )
        for name, (way, length) in ways.items()
    }


def report(name: str, data: Bunch, base: GMMHMM | None) -> None:
    """With no `base`, run only the default classifier."""
    X, y, test = data.data[~data.is_test], data.target[~data.is_test], data.is_test
    models = {"AugmentedClassifier": AugmentedClassifier()}
    if base is not None:
        models["GenerativeClassifier"] = GenerativeClassifier(base)
        models |= _mini_rockets([len(x) for x in X])
    for label, model in models.items():
        # Load the kernels first.
        few = slice(None, None, len(X) // 130)
        clone(model).fit(X[few], y[few]).predict(X[few])
        began = perf_counter()
        model.fit(X, y)
        fitted = perf_counter()
        wrong = (model.predict(data.data[test]) != data.target[test]).sum()
        print(
            f"{name:<24}{label:<23}{wrong / test.sum():5.2%} "
            f"({wrong} of {test.sum()}), "
            f"fit {fitted - began:.2f} s, predict {perf_counter() - fitted:.3f} s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.accuracy", description=__doc__
    )
    parser.add_argument("fsdd", nargs="?", help="the path of fsdd_mfcc.npz")
    parser.add_argument(
        "others", nargs="*", help="more .npz files; with no split, even rows train"
    )
    arguments = parser.parse_args()
    path = arguments.fsdd
    vowels = load_japanese_vowels()
    report("Japanese Vowels", vowels, GMMHMM(5, topology="left-right"))
    if path:
        report("FSDD", load_digits(path), GMMHMM(8, 2, topology="left-right"))
    for path in arguments.others:
        data = load_sequences(path)
        if data.get("is_test") is None:
            data.is_test = np.arange(len(data.target)) % 2 == 1
        report(Path(path).stem, data, None)


if __name__ == "__main__":
    main()
