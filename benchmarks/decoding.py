"""Speed of the beam search on one core, at 100 frames a second.

OMP_NUM_THREADS=1 python -m benchmarks.decoding FOLDER

The folder holds fsdd_mfcc.npz, text/cmudict.dict.xz and text/ptb.{train,valid}.txt.xz.
"""

import lzma
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline

from benchmarks import digit_strings
from skgm.io import read_lexicon
from skgm.language import NGramModel
from skgm.metrics import word_error_rate
from skgm.preprocessing import DeltaFeatures, MeanVarianceNormalizer
from skgm.recognition import Recognizer
from skgm.sequence import GaussianHMM


def report(name, model, X, y, lattice_beam):
    """Time the default beam, and count the sentences that a wide one would change."""
    seconds = sum(map(len, X)) / 100
    model.predict_lattices([X[0][:20]], lattice_beam=1)
    start = time.process_time()
    words = model.predict(X)
    middle = time.process_time()
    model.predict_lattices(X, lattice_beam=lattice_beam)
    stop = time.process_time()
    wide = model.set_params(beam=1500).predict(X)
    print(
        f"{name}: {word_error_rate(y, words):.1%} word error, "
        f"{seconds / (middle - start):.0f} times real time, "
        f"{seconds / (stop - middle):.0f} with lattices; a beam five times as wide "
        f"changes {sum(a != b for a, b in zip(words, wide))} of {len(X)} sentences",
        flush=True,
    )


def digits(folder):
    train, test = digit_strings.load(folder / "fsdd_mfcc.npz")
    front = make_pipeline(MeanVarianceNormalizer(), DeltaFeatures())
    model = Recognizer(n_mix=4).fit(front.fit_transform(train.data), train.target)
    report("digits", model, front.transform(test.data), test.target, 100)


def sentences(path):
    with lzma.open(path, "rt", encoding="utf-8") as lines:
        return [line.split() for line in lines]


def phone_model(means):
    return GaussianHMM.from_params(
        startprob=[1, 0, 0],
        transmat=0.6 * np.eye(3) + 0.4 * np.eye(3, k=1),
        endprob=[0, 0, 0.4],
        means=means,
        covariances=np.ones_like(means),
        covariance_type="diag",
    )


def simulated(folder, n_words):
    """Return a recogniser, and sentences spoken by its own made-up phone models."""
    rng = np.random.default_rng(0)
    text = sentences(folder / "text/ptb.train.txt.xz")
    cmudict = read_lexicon(folder / "text/cmudict.dict.xz", stress=False)
    # The treebank has under 10,000 words, so its rare words become others at random.
    known = {word for line in text for word in line}
    spare = [word for word in cmudict if word.isalpha() and word not in known]
    rare = rng.choice(spare, 11_500, replace=False).tolist()

    def fill(lines):
        return [
            [rare[rng.integers(len(rare))] if w == "<unk>" else w for w in line]
            for line in lines
        ]

    text = fill(text)
    counts = Counter(word for line in text for word in line if word in cmudict)
    lexicon = {word: cmudict[word] for word, _ in counts.most_common(n_words)}
    phones = sorted({p for variants in lexicon.values() for v in variants for p in v})
    means = {phone: rng.normal(0, 0.4, (3, 39)) for phone in [*phones, "sil"]}
    model = Recognizer.from_hmms(
        {phone: phone_model(rows) for phone, rows in means.items()},
        lexicon,
        silence="sil",
        language_model=NGramModel(3).fit(text),
        lm_scale=2,
        insertion_penalty=0,
    )
    valid = fill(sentences(folder / "text/ptb.valid.txt.xz"))
    y = [line for line in valid if set(line) <= lexicon.keys()][:100]
    X = []
    for line in y:
        said = [phone for word in line for phone in next(iter(lexicon[word]))]
        states = np.concatenate([means[phone] for phone in ["sil", *said, "sil"]])
        X.append(rng.normal(np.repeat(states, rng.geometric(0.4, len(states)), axis=0)))
    return model, X, y


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    digits(folder)
    for n_words in (5000, 20000):
        report(f"{n_words} words", *simulated(folder, n_words), 20)
