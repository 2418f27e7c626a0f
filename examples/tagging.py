"""Part-of-speech tagging, with the tags as known states.

Usage: python examples/tagging.py ewt_pos.train.tsv.xz ewt_pos.test.tsv.xz [picture.png]

Each line holds a word, a tab and its tag. A blank line ends a sentence.
"""

import lzma
import sys
from itertools import groupby

import matplotlib.pyplot as plt
import numpy as np

from skgm.metrics import frame_accuracy
from skgm.plot import PosteriorDisplay, TransitionDisplay
from skgm.sequence import CategoricalHMM


def read(path):
    with lzma.open(path, "rt", encoding="utf-8-sig") as lines:
        rows = [line.rstrip("\n").split("\t") for line in lines]
    sentences = [list(run) for full, run in groupby(rows, any) if full]
    return [[[row[k] for row in sentence] for sentence in sentences] for k in (0, 1)]


sentences, tags = read(sys.argv[1])
test_sentences, test_tags = read(sys.argv[2])
names = sorted({tag for sentence in tags for tag in sentence})


def as_states(tags):
    return [np.array([names.index(tag) for tag in sentence]) for sentence in tags]


model = CategoricalHMM(len(names)).fit(sentences, states=as_states(tags))
accuracy = frame_accuracy(as_states(test_tags), model.predict(test_sentences))
print(f"test accuracy {accuracy:.1%}")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
TransitionDisplay.from_estimator(model, state_names=names, ax=left)
left.set_title("Which tag follows which")
words = ["They", "can", "book", "that", "zorbish", "book", "."]
PosteriorDisplay.from_estimator(model, words, state_names=names, ax=right)
right.set_xticks(range(len(words)), words, rotation=45)
right.set(title="A sentence with an unseen word", xlabel="")
figure.savefig(sys.argv[3] if len(sys.argv) > 3 else "tagging.png", dpi=85)
