"""Predict CMUdict's alternative pronunciations from each word's first.

python -m benchmarks.pronunciation cmudict.dict cmudict.phones [--split development]
"""

import argparse
import time
import zlib
from pathlib import Path

import numpy as np

from skgm.io import read_lexicon
from skgm.language import PronunciationModel


def load(dictionary, phones):
    """Return first pronunciations, phone classes, and each split's alternatives."""
    entries = read_lexicon(dictionary, stress=False)
    entries = {word: list(forms) for word, forms in entries.items() if len(forms) > 1}
    classes = {}
    for line in Path(phones).read_text().splitlines():
        phone, name = line.split()
        classes.setdefault(name, []).append(phone)
    splits = {name: ([], []) for name in ("training", "development", "test")}
    for word, forms in entries.items():
        # Words that begin alike stay together, so "directs" can't give away "direct".
        tenth = zlib.crc32(word[:4].encode()) % 10
        X, y = splits[
            "test" if tenth < 2 else "development" if tenth < 3 else "training"
        ]
        X += [word] * len(forms[1:])
        y += forms[1:]
    return {word: forms[:1] for word, forms in entries.items()}, classes, splits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dictionary")
    parser.add_argument("phones")
    parser.add_argument("--split", choices=["development", "test"], default="test")
    arguments = parser.parse_args()
    lexicon, classes, splits = load(arguments.dictionary, arguments.phones)
    print({name: len(X) for name, (X, _) in splits.items()})
    X, y = splits[arguments.split]
    print(
        "context, classes, log likelihood, gain (error), first, in five, CPU s to fit"
    )
    plain = None
    for context, named in [(0, None), (1, None), (2, None), (1, classes), (2, classes)]:
        model = PronunciationModel(lexicon, context=context, phone_classes=named)
        start = time.process_time()
        model.fit(*splits["training"])
        seconds = time.process_time() - start
        scores = model.score_samples(X, y)
        plain = scores if plain is None else plain
        # The standard error treats words that begin alike as one draw.
        gains, stems = (
            scores - plain,
            np.unique([w[:4] for w in X], return_inverse=True)[1],
        )
        error = np.linalg.norm(np.bincount(stems, gains - gains.mean())) / len(X)
        lists = {
            word: [
                form for form, _ in model.variants(word, 6) if [form] != lexicon[word]
            ]
            for word in set(X)
        }
        first, five = (
            np.mean([f in lists[w][:n] for w, f in zip(X, y)]) for n in (1, 5)
        )
        print(
            f"{context}, {bool(named)}, {scores.mean():.2f}, {gains.mean():.2f} "
            f"({error:.2f}), {first:.1%}, {five:.1%}, {seconds:.1f}"
        )


if __name__ == "__main__":
    main()
