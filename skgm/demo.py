"""Classify sequences beside a baseline, and report the regimes of a series."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from time import perf_counter

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.utils import Bunch

from .datasets import load_japanese_vowels, load_nile, load_sequences
from .discriminant import GenerativeClassifier
from .inspection import summarize
from .kernels import AugmentedClassifier
from .sequence import HMM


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
    AugmentedClassifier().fit(X[few], y[few]).predict(X[few])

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


def report_regimes() -> None:
    """Print the periods and the estimates of a two-state model of the Nile's flow."""
    print("\nThe Nile's yearly flow at Aswan (Cobb, 1978), in an HMM of two states")
    nile = load_nile()
    model = HMM(2, start="stationary", random_state=0).fit([nile.flow])
    states = model.predict([nile.flow])[0]
    for run in np.split(np.arange(len(states)), np.flatnonzero(np.diff(states)) + 1):
        print(f"{nile.years[run[0]]} to {nile.years[run[-1]]}: state {states[run[0]]}")
    print(summarize(model, [nile.flow]))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m skgm.demo", description=__doc__)
    parser.add_argument(
        "path",
        nargs="?",
        help="classify only this: a .ts, a .tsv, or an .npz with frames, lengths and y",
    )
    path = parser.parse_args(argv).path
    try:
        data = load_japanese_vowels() if path is None else load_sequences(path)
        print(path or "Japanese Vowels (Kudo, Toyama and Shimbo, 1999)")
        compare(data)
    except (OSError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")
    if path is None:
        report_regimes()


if __name__ == "__main__":
    main()
