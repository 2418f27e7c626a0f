"""The table of Gales and Layton: HMMs by ML and MMI, and augmented models on them."""

from __future__ import annotations

import argparse
from time import perf_counter
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone

from skgm.datasets import load_japanese_vowels
from skgm.discriminant import GenerativeClassifier
from skgm.kernels import AugmentedClassifier
from skgm.sequence import GMMHMM

from .accuracy import load_digits


def systems(n_states: int, n_mix: int) -> dict[str, Any]:
    base = GMMHMM(
        n_states,
        n_mix,
        topology="left-right",
        end="last",
        variance_floor=0.01,
        tol=0.01,
    )
    return {
        "HMM, ML": GenerativeClassifier(base, likelihood_scale=1),
        "HMM, MMI": GenerativeClassifier(base, criterion="mmi", likelihood_scale=1),
        "Augmented, ML": AugmentedClassifier(base),
        "Augmented, MMI": AugmentedClassifier(base, criterion="mmi"),
        "Augmented, ML, best half of the columns": AugmentedClassifier(
            base, selection=0.5
        ),
        "Augmented, ML, second order (diagonal)": AugmentedClassifier(base, order=2),
        "Augmented, max-margin": AugmentedClassifier(base, criterion="max-margin"),
    }


def n_errors(
    model: Any, X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray
) -> int:
    return int((clone(model).fit(X[train], y[train]).predict(X[test]) != y[test]).sum())


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.augmented", description=__doc__
    )
    parser.add_argument("fsdd", help="the path of fsdd_mfcc.npz")
    digits, vowels = load_digits(parser.parse_args().fsdd), load_japanese_vowels()
    # To save time, a third of the other speakers' recordings is trained on.
    third = np.arange(len(digits.data)) % 3 == 0
    speakers = [digits.groups == name for name in np.unique(digits.groups)]
    tasks = {
        "FSDD": (digits, (8, 2), [(~digits.is_test, digits.is_test)]),
        "FSDD, new speaker": (digits, (8, 2), [(~s & third, s) for s in speakers]),
        "Japanese Vowels": (vowels, (5, 1), [(~vowels.is_test, vowels.is_test)]),
    }
    print(
        "| System |",
        " | ".join(tasks),
        "| Seconds |\n" + "|---" * (len(tasks) + 2) + "|",
    )
    for name in systems(1, 1):
        cells, began = [], perf_counter()
        for data, size, splits in tasks.values():
            wrong = Parallel(-1 if len(splits) > 1 else 1)(
                delayed(n_errors)(systems(*size)[name], data.data, data.target, *split)
                for split in splits
            )
            cells.append(f"{sum(wrong) / sum(test.sum() for _, test in splits):.1%}")
        print(
            f"| {name} |",
            " | ".join(cells),
            f"| {perf_counter() - began:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
