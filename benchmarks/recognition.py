"""Word error on strings of digits, made by joining FSDD recordings of one speaker.

Settings were chosen with --held-out, which uses the training recordings alone.
"""

from __future__ import annotations

import argparse
import time

import numpy as np

from benchmarks.digit_strings import WORDS, load
from skgm.datasets import join_sequences, load_sequences
from skgm.io import read_lexicon
from skgm.preprocessing import DeltaFeatures
from skgm.recognition import Recognizer


def held_out(path):
    """Return strings of 2,000 training recordings, and of the other 700."""
    digits = load_sequences(path)
    words = np.array(WORDS)[digits.target]
    order = np.random.default_rng(0).permutation(np.flatnonzero(~digits.is_test))
    return tuple(
        join_sequences(
            digits.data[rows], words[rows], digits.groups[rows], random_state=0
        )
        for rows in (order[700:], order[:700])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fsdd", help="fsdd_mfcc.npz")
    parser.add_argument("cmudict", help="cmudict.dict, which may be compressed")
    parser.add_argument("--held-out", action="store_true")
    arguments = parser.parse_args()
    train, test = (held_out if arguments.held_out else load)(arguments.fsdd)
    known, new = (DeltaFeatures().fit_transform(part.data) for part in (train, test))
    cmudict = read_lexicon(arguments.cmudict, stress=False)
    lexicon = {word: cmudict[word] for word in WORDS}
    models = {
        "Whole words, 1 Gaussian": Recognizer(n_mix=1),
        "Whole words": Recognizer(),
        "Phones": Recognizer(lexicon=lexicon),
        "Tied triphones": Recognizer(lexicon=lexicon, triphones=True),
    }
    print(f"{len(new)} strings of {sum(map(len, test.target))} words")
    print("| Units | Tied states, Gaussians | Word error | Fit, CPU seconds |")
    print("|---|---|---|---|")
    for name, model in models.items():
        start = time.process_time()
        model.set_params(tol=0.01).fit(known, train.target)
        seconds = time.process_time() - start
        error = 1 - model.score(new, test.target)
        print(f"| {name} | {model.weights_.shape} | {error:.1%} | {seconds:.0f} |")


if __name__ == "__main__":
    main()
