"""Confusion networks and rescoring of pairs, on digit strings of held-out speakers.

python -m benchmarks.rescoring PATH/TO/fsdd_mfcc
"""

import sys
import time
from collections import Counter, defaultdict
from copy import deepcopy

import numpy as np
from sklearn.pipeline import make_pipeline

from benchmarks.digit_strings import load
from skgm.discriminant import GenerativeClassifier
from skgm.metrics import word_error_rate
from skgm.preprocessing import DeltaFeatures, MeanVarianceNormalizer
from skgm.recognition import ConfusionPairRescorer, Recognizer
from skgm.recognition._pairs import rivals, segments_of

N_FOLDS = 3


def top(segment):
    return next(iter(segment.slot))


def count_pairs(model, training, segments):
    """Yield each pair with its classifiers' errors on the slots that it contests."""
    for pair, augmented in zip(model.pairs_, model.classifiers_):
        train = [s for s in training if s.word in pair]
        test = [s for s in segments if s.word in pair and rivals(s.slot) == set(pair)]
        if not test:
            continue
        X, y = [s.frames for s in train], [pair.index(s.word) for s in train]
        base = augmented.score_space_.estimator
        classifiers = {
            "HMM ML": GenerativeClassifier(base).fit(X, y),
            "HMM MMI": GenerativeClassifier(base, criterion="mmi").fit(X, y),
            "Augmented": augmented,
        }
        X, y = [s.frames for s in test], [pair.index(s.word) for s in test]
        counts = {"Slots": len(test), "Network": sum(top(s) != s.word for s in test)}
        yield pair, counts | {k: sum(c.predict(X) != y) for k, c in classifiers.items()}


def count_changes(model, segments):
    pairs = set(map(frozenset, model.pairs_))
    contested = [s for s in segments if rivals(s.slot) in pairs]
    before = np.array([top(s) == s.word for s in contested])
    after = np.array([w == s.word for w, s in zip(model._settle(contested), contested)])
    return {
        "Slots": len(contested),
        "Could be corrected": sum(list(s.slot)[1] == s.word for s in contested),
        "Corrected": sum(after & ~before),
        "Spoiled": sum(before & ~after),
    }


def show(title, rows):
    columns = list(next(iter(rows.values())))
    print(
        f"\n| {title} | {' | '.join(columns)} |\n" + "|---" * (len(columns) + 1) + "|"
    )
    for name, row in rows.items():
        print(f"| {name} | {' | '.join(str(row[column]) for column in columns)} |")


def main(path):
    parts = load(path)
    X, y, groups = (
        np.concatenate([part[key] for part in parts])
        for key in ("data", "target", "groups")
    )
    X = make_pipeline(MeanVarianceNormalizer(), DeltaFeatures()).fit_transform(X)
    decoded, truth = defaultdict(list), {}
    pairs, changes = defaultdict(Counter), defaultdict(Counter)
    for speakers in np.split(np.unique(groups), N_FOLDS):
        test = np.isin(groups, speakers)
        summed = ConfusionPairRescorer(Recognizer(n_mix=2, tol=0.02))
        # The two halves of `fit`, so that both ways share the cross-validated decodes.
        training = summed._first_pass(X[~test], y[~test], groups[~test])
        learned = deepcopy(summed).set_params(beta="learn")._fit_pairs(training)
        summed._fit_pairs(training)

        networks = summed.predict_networks(X[test])
        rows = map(segments_of, networks, X[test], y[test])
        segments = [segment for row in rows for segment in row]
        truth[", ".join(speakers)] = list(y[test])
        decoded["Viterbi"].append(summed.recognizer_.predict(X[test]))
        decoded["Confusion network"].append([each.consensus() for each in networks])
        for name, model in ("weighted sum", summed), ("score space", learned):
            decoded[f"Rescored, {name}"].append(model.predict(X[test]))
            changes[name.capitalize()].update(count_changes(model, segments))
        for pair, counts in count_pairs(summed, training, segments):
            pairs["/".join(pair)].update(counts)
            pairs["All"].update(counts)
        print(
            f"{', '.join(speakers)}: acoustic scale 1/{1 / summed.acoustic_scale_:g}, "
            f"beta {summed.beta_[0]:g}, {time.process_time():.0f} s of CPU so far",
            flush=True,
        )

    truth["All"] = [words for fold in truth.values() for words in fold]
    rates = {}
    for name, folds in decoded.items():
        guesses = [*folds, [words for fold in folds for words in fold]]
        rates[name] = {
            key: f"{word_error_rate(said, guess):.1%}"
            for (key, said), guess in zip(truth.items(), guesses)
        }
    print(f"{len(y)} strings, {sum(map(len, y))} words")
    show("Word error", rates)
    show("Rescoring", changes)
    show("Errors", dict(sorted(pairs.items(), key=lambda item: -item[1]["Network"])))


if __name__ == "__main__":
    main(sys.argv[1])
