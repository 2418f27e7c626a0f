"""Error on a new speaker's digits, against the seconds of speech adapted on.

Usage: python examples/adaptation_curve.py fsdd_mfcc.npz [picture.png]

Each speaker is held out in turn, and `adapt` runs with its defaults and no labels.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from skgm.adaptation import adapt
from skgm.discriminant import GenerativeClassifier
from skgm.preprocessing import DeltaFeatures, split_sequences
from skgm.sequence import GMMHMM

# For each number of recordings, how many random sets a speaker are drawn.
DRAWS = {1: 40, 3: 20, 10: 10, 40: 4, 200: 2}
N_OTHERS = 100

data = np.load(sys.argv[1])
X = DeltaFeatures().fit_transform(split_sequences(data["frames"], data["lengths"]))
y, speakers, seconds = data["y"], data["groups"], data["lengths"] / 100

rng, rows = np.random.default_rng(0), {size: [] for size in DRAWS}
for speaker in np.unique(speakers):
    own = speakers == speaker
    model = GenerativeClassifier(GMMHMM(8, 2, topology="left-right", random_state=0))
    model.fit(X[~own], y[~own])
    for size, n_draws in DRAWS.items():
        for _ in range(n_draws):
            same, others, _ = np.split(
                rng.permutation(np.flatnonzero(own)), [size, size + N_OTHERS]
            )
            errors = [
                100 * (1 - each.score(X[part], y[part]))
                for each in (model, adapt(model, X[same]))
                for part in (others, same)
            ]
            rows[size].append([seconds[same].sum(), *errors])

table = np.array([np.mean(rows[size], axis=0) for size in DRAWS])
print("seconds; error unadapted (others, same); adapted (others, same)")
print(table.round(1))
figure, panels = plt.subplots(1, 2, figsize=(8, 3.6), sharey=True, layout="constrained")
for column, (axes, name) in enumerate(zip(panels, ("other", "the same")), start=1):
    axes.plot(table[:, 0], table[:, column], "o--", color="grey", label="unadapted")
    axes.plot(table[:, 0], table[:, column + 2], "o-", label="adapted")
    axes.set(xscale="log", xlabel="seconds adapted on", title=f"On {name} recordings")
panels[0].set(ylabel="error (%)", ylim=(0, None))
panels[0].legend()
figure.savefig(sys.argv[2] if len(sys.argv) > 2 else "adaptation_curve.png", dpi=85)
