"""Errors on FSDD with each speaker held out, with and without adaptation.

Each setting is a default, or the usual one for digits. Some of the defaults were
chosen after looking at these speakers.
"""

from __future__ import annotations

import argparse
import sys
import time
from functools import partial
from itertools import combinations
from timeit import repeat
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import make_pipeline

from skgm.adaptation import VTLN, SpeakerAdaptiveClassifier, adapt
from skgm.datasets import load_fsdd, load_sequences
from skgm.discriminant import GenerativeClassifier
from skgm.kernels import AugmentedClassifier
from skgm.preprocessing import MFCC, DeltaFeatures, MeanVarianceNormalizer
from skgm.sequence import GMMHMM

BASE = GMMHMM(8, 2, topology="left-right", tol=0.01, random_state=0)


def from_cepstra(
    X: pd.DataFrame, y: np.ndarray, test: np.ndarray
) -> dict[str, np.ndarray]:
    train = ~test
    normalised = make_pipeline(
        MeanVarianceNormalizer("speaker"),
        DeltaFeatures(),
        GenerativeClassifier(BASE, likelihood_scale=1),
    ).fit(X[train], y[train])
    known, new = (DeltaFeatures().fit_transform(X[rows]) for rows in (train, test))
    # The augmented model holds the plainer ones, so one fit serves five rows.
    model = SpeakerAdaptiveClassifier(AugmentedClassifier(BASE)).fit(known, y[train])
    plain, mapped = model.independent_, model.map_frames(new)
    return {
        "None": plain.predict(new),
        "Per-speaker normalisation": normalised.predict(X[test]),
        "MLLR": adapt(plain, new).predict(new),
        "Constrained MLLR": adapt(plain, new, method="cmllr").predict(new),
        "SAT": model.canonical_.predict(mapped),
        "SAT, augmented": model.estimator_.predict(mapped),
    }


def from_waveforms(
    X: pd.DataFrame, y: np.ndarray, test: np.ndarray
) -> dict[str, np.ndarray]:
    train = ~test
    X = VTLN(MFCC(sample_rate=8000), random_state=0).fit(X[train]).transform(X)
    plain = make_pipeline(
        DeltaFeatures(), GenerativeClassifier(BASE, likelihood_scale=1)
    ).fit(X[train], y[train])
    everything = make_pipeline(
        MeanVarianceNormalizer("speaker"),
        DeltaFeatures(),
        SpeakerAdaptiveClassifier(AugmentedClassifier(BASE)),
    ).fit(X[train], y[train])
    return {
        "VTLN": plain.predict(X[test]),
        "VTLN, normalisation, SAT, augmented": everything.predict(X[test]),
    }


def held_out(systems: Any, data: Any, speaker: str) -> dict[tuple[str, str], float]:
    X = pd.DataFrame({"frames": data.data, "speaker": data.groups})
    test = data.groups == speaker
    errors = {
        (name, speaker): float(np.mean(guesses != data.target[test]))
        for name, guesses in systems(X, data.target, test).items()
    }
    print(errors, file=sys.stderr, flush=True)
    return errors


def chosen_blind(data: Any) -> None:
    """Choose a pipeline for each speaker by holding out each of the other five too."""
    cepstra = MFCC(sample_rate=data.sample_rate).fit_transform(data.data)
    X, y = pd.DataFrame({"frames": cepstra, "speaker": data.groups}), data.target
    fronts = {
        "plain": DeltaFeatures().fit_transform(X),
        "normalised": make_pipeline(
            MeanVarianceNormalizer("speaker"), DeltaFeatures()
        ).fit_transform(X),
    }
    settings = list(ParameterGrid({"variances": [False, True], "n_transforms": [1, 4]}))

    def errors(front: str, out: Any, step: int, tried: Any) -> np.ndarray:
        """Train without the speakers `out`; give a row of errors for each of them."""
        Z, kept = fronts[front], np.arange(len(y)) % step == 0
        train = kept & ~np.isin(data.groups, out)
        model = GenerativeClassifier(BASE).fit(Z[train], y[train])
        tests = [kept & (data.groups == speaker) for speaker in out]
        return 1 - np.array(
            [[adapt(model, Z[t], **s).score(Z[t], y[t]) for s in tried] for t in tests]
        )

    speakers = np.unique(data.groups).tolist()
    inner = np.zeros((len(speakers), len(fronts), len(settings)))
    for i, j in combinations(range(len(speakers)), 2):
        for k, front in enumerate(fronts):
            # Each speaker's errors inform the choice for the other.
            inner[[j, i], k] += errors(front, [speakers[i], speakers[j]], 3, settings)
    outer = []
    for speaker, table in zip(speakers, inner):
        k, m = np.unravel_index(table.argmin(), table.shape)
        front = list(fronts)[k]
        outer.append(errors(front, [speaker], 1, [settings[m]]).item())
        print(f"{speaker}: {outer[-1]:.1%} with {front} cepstra and {settings[m]}")
    print(f"mean: {np.mean(outer):.2%}")


def cost(data: Any, n_passes: int = 3) -> None:
    """Time adapting to the first speaker, against as many scoring passes."""
    X, y = DeltaFeatures().fit_transform(data.data), data.target
    own = np.flatnonzero(data.groups == data.groups[0])
    model = GenerativeClassifier(BASE).fit(np.delete(X, own), np.delete(y, own))

    def seconds(job: Any) -> float:
        return min(repeat(job, timer=time.process_time, number=1, repeat=5))

    print("| Recordings | Scoring (ms) | mllr | cmllr | map |")
    print("|---" * 5 + "|")
    for rows in (own, own[::10], own[:1]):
        scoring = n_passes * seconds(partial(model.predict, X[rows]))
        job = partial(adapt, model, X[rows], max_iter=n_passes, tol=0)
        times = [seconds(partial(job, method=m)) for m in ("mllr", "cmllr", "map")]
        ratios = (f"{each / scoring:.1f} |" for each in times)
        print(f"| {len(rows)} | {1000 * scoring:.0f} |", *ratios)


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.adaptation", description=__doc__
    )
    parser.add_argument("fsdd", help="the path of fsdd_mfcc.npz")
    parser.add_argument("wav", nargs="?", help="a folder or archive of the recordings")
    parser.add_argument("--cost", action="store_true", help="time `adapt` instead")
    parser.add_argument("--blind", action="store_true", help="nested choice instead")
    arguments = parser.parse_args()
    if arguments.blind:
        chosen_blind(load_fsdd(arguments.wav))
        return
    if arguments.cost:
        cost(load_sequences(arguments.fsdd))
        return
    tasks = [(from_cepstra, load_sequences(arguments.fsdd))]
    if arguments.wav:
        tasks.append((from_waveforms, load_fsdd(arguments.wav)))
    speakers = np.unique(tasks[0][1].groups).tolist()
    folds = Parallel(-1)(
        delayed(held_out)(*task, speaker) for task in tasks for speaker in speakers
    )
    errors = {key: error for fold in folds for key, error in fold.items()}
    print("| Adaptation |", " | ".join(speakers), "| Mean |")
    print("|---" * (len(speakers) + 2) + "|")
    for name in dict.fromkeys(name for name, _ in errors):
        row = [errors[name, speaker] for speaker in speakers]
        print(f"| {name} |", *(f"{error:.1%} |" for error in [*row, np.mean(row)]))


if __name__ == "__main__":
    main()
