"""Train the plain and the augmented classifier, and print their errors and times."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from time import perf_counter

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.utils import Bunch

from .datasets import load_japanese_vowels, load_sequences
from .discriminant import GenerativeClassifier
from .kernels import AugmentedClassifier


def compare(data: Bunch) -> None:
    """Print each classifier's test error; the plain one has the same base models."""
    if data.target is None:
        raise ValueError("The file has no `y`, so there is nothing to classify.")
    X, y, indices = data.data, data.target, np.arange(len(data.data))
    if data.is_test is None or data.is_test.all() or not data.is_test.any():
        train, test = train_test_split(indices, stratify=y, random_state=0)
        print("There is no official split, so a random quarter is held out.")
    else:
        train, test = indices[~data.is_test], indices[data.is_test]
    print(
        f"{len(train)} training and {len(test)} test sequences, {len(set(y))} classes."
    )
    print("Loading the kernels (the first run compiles them) ...", flush=True)
    few = np.concatenate(
        [train[y[train] == label][:2] for label in np.unique(y[train])]
    )
    AugmentedClassifier().fit(X[few], y[few])

    def run(name: str, model: AugmentedClassifier) -> None:
        start = perf_counter()
        model.fit(X[train], y[train])
        fitted = perf_counter()
        error = 1 - model.score(X[test], y[test])
        print(
            f"{name:<21} error {error:5.1%}   fit {fitted - start:5.2f} s   "
            f"predict {perf_counter() - fitted:5.2f} s"
        )

    augmented = AugmentedClassifier()
    run("AugmentedClassifier", augmented)
    plain = GenerativeClassifier(augmented.score_space_.estimator)
    run("GenerativeClassifier", make_pipeline(augmented.deltas_, plain))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m skgm.demo", description=__doc__)
    parser.add_argument(
        "path",
        nargs="?",
        help="an .npz with frames, lengths, y and is_test (default: Japanese Vowels)",
    )
    path = parser.parse_args(argv).path
    try:
        data = load_japanese_vowels() if path is None else load_sequences(path)
        print(path or "Japanese Vowels (Kudo, Toyama and Shimbo, 1999)")
        compare(data)
    except (OSError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
