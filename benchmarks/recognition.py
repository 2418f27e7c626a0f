"""Word error and CPU time on CMU's AN4 corpus, from monophones to rescoring.

OMP_NUM_THREADS=1 python -m benchmarks.recognition FOLDER [--folds] [--systems ...]

The folder holds an4.dic, an4.lm and an4_mfcc.npz. Without --folds, the systems train on
all the training speakers and decode the test set.
"""

from __future__ import annotations

import argparse
import time
from collections import Counter
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from skgm.adaptation import SpeakerAdaptiveClassifier
from skgm.discriminant import MMI, SemiTiedTransform
from skgm.io import read_arpa, read_lexicon
from skgm.metrics import word_errors
from skgm.preprocessing import (
    DeltaFeatures,
    Framewise,
    MeanVarianceNormalizer,
    split_sequences,
)
from skgm.recognition import ConfusionPairRescorer, Recognizer

SYSTEMS = ("monophones", "default", "cross-word", "recipe", "mmi", "rescoring")


def timed(function, *args):
    start = time.process_time()
    return function(*args), time.process_time() - start


def recipe(base):
    """Return the manual's pipeline, from the normalised cepstra on."""
    projection = make_pipeline(
        LinearDiscriminantAnalysis(n_components=40, solver="eigen"), SemiTiedTransform()
    )
    aligner = make_pipeline(DeltaFeatures(), clone(base).set_params(n_mix=4))
    return make_pipeline(
        Framewise(projection, aligner=aligner, context=4),
        SpeakerAdaptiveClassifier(clone(base).set_params(n_mix=8), n_passes=1, prior=1),
    )


def results(base, systems, X, y, new):
    """Yield each system's name, its words for `new`, and the CPU seconds of its fit."""
    plain = {
        "monophones": {"triphones": False},
        "default": {},
        "cross-word": {"cross_word": True},
    }
    for name in plain.keys() & systems:
        model = make_pipeline(DeltaFeatures(), clone(base).set_params(**plain[name]))
        model, seconds = timed(model.fit, X, y)
        yield name, model.predict(new), seconds
    if not systems - plain.keys():
        return
    model, seconds = timed(recipe(base).fit, X, y)
    front, adaptive = model[0], model[1]
    yield "LDA + semi-tied", adaptive.independent_.predict(front.transform(new)), None
    mapped, final = adaptive.map_frames(front.transform(new)), adaptive.estimator_
    yield "SAT", final.predict(mapped), seconds
    if not systems & {"mmi", "rescoring"}:
        return
    # The later stages share one set of transformed training frames.
    known = adaptive.map_frames(front.transform(X), y)
    if "mmi" in systems:
        criterion = MMI(boost=0.5, i_smoothing=50, max_iter=2)
        better = deepcopy(final).set_params(criterion=criterion, warm_start=True)
        better, seconds = timed(better.fit, known, y)
        yield "MMI", better.predict(mapped), seconds
    if "rescoring" in systems:
        rescorer = ConfusionPairRescorer(clone(final), cv=2, lattice_beam=100)
        rescorer, seconds = timed(rescorer.fit, known, y, X["speaker"])
        yield "rescorer's first pass", rescorer.recognizer_.predict(mapped), None
        networks = rescorer.predict_networks(mapped)
        yield "confusion network", [each.consensus() for each in networks], None
        yield "augmented rescoring", rescorer.predict(mapped), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--folds", action="store_true")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    arguments = parser.parse_args()
    corpus = np.load(arguments.folder / "an4_mfcc.npz")
    frames = split_sequences(corpus["frames"].astype(float), corpus["lengths"])
    X = pd.DataFrame({"frames": frames, "speaker": corpus["groups"]})
    X, y = (
        MeanVarianceNormalizer("speaker", with_std=False).fit_transform(X),
        corpus["text"],
    )
    base = Recognizer(
        lexicon=read_lexicon(arguments.folder / "an4.dic"),
        language_model=FrozenEstimator(read_arpa(arguments.folder / "an4.lm")),
    )
    test = corpus["is_test"]
    splits = [(~test, test)]
    if arguments.folds:
        folds = np.full(len(y), -1)
        folds[~test] = np.unique(corpus["groups"][~test], return_inverse=True)[1] % 5
        splits = [(~test & (folds != k), folds == k) for k in range(5)]
    errors, words = Counter(), Counter()
    for train, held in splits:
        data = X[train], y[train], X[held]
        for name, guesses, seconds in results(base, set(arguments.systems), *data):
            found = word_errors(list(y[held]), guesses)
            errors[name] += sum(found[:3])
            words[name] += found[3]
            cost = "" if seconds is None else f", fit in {seconds:.0f} CPU seconds"
            print(f"{name}: {sum(found[:3]):.0f} errors{cost}", flush=True)
    for name, count in errors.items():
        print(f"| {name} | {count / words[name]:.2%} |")


if __name__ == "__main__":
    main()
