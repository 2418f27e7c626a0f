"""Error on the primate splice junctions, over 5 folds that keep duplicates together."""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

from skgm.datasets import load_sequences
from skgm.discriminant import GenerativeClassifier
from skgm.kernels import AugmentedClassifier
from skgm.sequence import CategoricalHMM

# The sites are aligned, so each of the 60 positions gets a state. Smoothing is
# Laplace's, and all else is left at its default: nothing is tuned on these data.
POSITIONS = CategoricalHMM(
    60, topology=np.eye(60, k=1, dtype=bool), end="last", smoothing=1.0
)
MODELS = {
    "a state a position": GenerativeClassifier(POSITIONS),
    "the same, augmented": AugmentedClassifier(POSITIONS),
    "AugmentedClassifier()": AugmentedClassifier(),
}


def splice_error(model: Any, path: Any) -> float:
    """Return the share of sequences that are misclassified when held out."""
    codes, y = load_sequences(path, return_X_y=True)
    X = ["".join("ACGTDNRS"[code] for code in sequence[:, 0]) for sequence in codes]
    folds = StratifiedGroupKFold(5, shuffle=True, random_state=0)
    return float(np.mean(cross_val_predict(model, X, y, groups=X, cv=folds) != y))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.splice", description=__doc__)
    parser.add_argument("splice", help="the path of splice.npz")
    path = parser.parse_args().splice
    for name, model in MODELS.items():
        print(f"{name:<24}{splice_error(model, path):.2%}")


if __name__ == "__main__":
    main()
