"""Add a hidden variable to models of spoken digits, by editing only the graph.

Usage: python examples/hidden_speaker.py fsdd_mfcc.npz [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import ttest_rel
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

from skgm.datasets import load_sequences
from skgm.discriminant import GenerativeClassifier
from skgm.graphical import DynamicBayesianNetwork, Node
from skgm.preprocessing import DeltaFeatures, MeanVarianceNormalizer

steps = np.eye(8) + np.eye(8, k=1)
steps /= steps.sum(axis=1, keepdims=True)
state = Node("state", ("state", -1), 8, table=steps, initial=0)
frame = Node("frame", ["state", "hidden"], emission="gaussian")
# The last three have the same number of Gaussians, and differ in one node.
GRAPHS = {
    "HMM": [state, Node("frame", "state", emission="gaussian")],
    "mixture: new each frame": [state, Node("hidden", "state", 3), frame],
    "noise: a chain of its own": [state, Node("hidden", ("hidden", -1), 3), frame],
    "speaker: never changes": [
        state,
        Node("hidden", ("hidden", -1), 3, function=[0, 1, 2]),
        frame,
    ],
}
SPLITS = {
    "known speakers": StratifiedKFold(3, shuffle=True, random_state=0),
    "new speakers": GroupKFold(3),
}

# Every third recording keeps the run to minutes.
data = load_sequences(sys.argv[1], "train")
X, y, speakers = data.data[::3], data.target[::3], data.groups[::3]
X = make_pipeline(MeanVarianceNormalizer(), DeltaFeatures()).fit_transform(X)

by_speaker = {}
for name, graph in GRAPHS.items():
    network = DynamicBayesianNetwork(
        graph, variance_floor=0.01, tol=0.01, random_state=0
    )
    classifier = GenerativeClassifier(network, likelihood_scale=1)
    for split, cv in SPLITS.items():
        folds = cv.split(X, y, speakers if split == "new speakers" else None)
        wrong = cross_val_predict(classifier, X, y, cv=folds) != y
        by_speaker[name, split] = 100 * pd.Series(wrong).groupby(speakers).mean()
errors = pd.DataFrame(by_speaker).mean().unstack().loc[list(GRAPHS)]
print(errors.round(1))

# Speakers differ most, so they are the sample.
plain, mixture, _, speaker = GRAPHS
for split in SPLITS:
    for rival in plain, mixture:
        pair = by_speaker[speaker, split], by_speaker[rival, split]
        low, high = ttest_rel(*pair).confidence_interval()
        print(f"{split}, speaker less {rival}: {low:+.1f} to {high:+.1f} points")

figure, axes = plt.subplots(figsize=(6.4, 3.2), layout="constrained")
errors.plot.barh(ax=axes, xlabel="error (%)", title="A hidden node in digit models")
axes.invert_yaxis()
axes.set_xlim(0, 1.6 * max(errors.max(axis=None), 1))
figure.savefig(sys.argv[2] if len(sys.argv) > 2 else "hidden_speaker.png", dpi=100)
