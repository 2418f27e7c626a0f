"""Test errors and fit times of discriminant analyses, against scikit-learn's LDA.

Usage: python -m benchmarks.discriminant DATA_FOLDER
"""

from __future__ import annotations

import argparse
from pathlib import Path
from time import perf_counter

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from skgm.discriminant import (
    HeteroscedasticDiscriminantAnalysis,
    MixtureDiscriminantAnalysis,
)

from .waveform import waveform

# The first is the yardstick. HDA keeps n_classes - 1 dimensions, as LDA does.
MODELS: dict[str, BaseEstimator] = {
    "LDA": LinearDiscriminantAnalysis(),
    "HDA": HeteroscedasticDiscriminantAnalysis(),
    "HDA, diagonal": HeteroscedasticDiscriminantAnalysis(covariance_type="diag"),
    "MDA, 2": MixtureDiscriminantAnalysis(2, random_state=0),
    "MDA, 3": MixtureDiscriminantAnalysis(3, random_state=0),
}


def measure(model: BaseEstimator, path: Path, repeats: int) -> tuple[float, float]:
    """Return the error on the official test split, and the quickest fit's seconds."""
    with np.load(path) as data:
        X, y, test = data["X"].astype(np.float64), data["y"], data["is_test"]
    train, seconds = (X[~test], y[~test]), []
    for _ in range(repeats):
        start = perf_counter()
        fitted = clone(model).fit(*train)
        seconds.append(perf_counter() - start)
    return 1 - fitted.score(X[test], y[test]), min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds vowel, phoneme and isolet.npz")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("| Data | Model | Test error | Fit (s) | Over LDA's time |")
    print("|---|---|---|---|---|")
    for name in ("vowel", "phoneme", "isolet"):
        path, yardstick = arguments.data / f"{name}.npz", None
        for label, model in MODELS.items():
            error, seconds = measure(model, path, arguments.repeats)
            yardstick = yardstick or seconds
            cells = f"{error:.1%} | {seconds:.3f} | {seconds / yardstick:.1f}"
            print(f"| {name} | {label} | {cells} |", flush=True)
    rng = np.random.default_rng(0)
    draws = [(waveform(300, rng), waveform(2000, rng)) for _ in range(50)]
    for label, model in MODELS.items():
        errors = [1 - clone(model).fit(*train).score(*test) for train, test in draws]
        print(f"| waveform | {label} | {np.mean(errors):.1%} | | |")


if __name__ == "__main__":
    main()
