"""Factorial and flat HMMs on Bach's chorales: held-out likelihood against size.

Usage: python examples/chorales.py jsb_chorales_satb.npz [picture.png]

`frames` holds four voices' pitches at each sixteenth note, with -1 for a rest.
`lengths` and `split` have an entry for each chorale.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from skgm.preprocessing import split_sequences
from skgm.sequence import FactorialHMM, GaussianHMM

data = np.load(sys.argv[1])
pitches = np.where(data["frames"] < 0, np.nan, data["frames"])
# On whole numbers a density could grow without bound, so each fills its semitone.
pitches += np.random.default_rng(0).uniform(-0.5, 0.5, pitches.shape)
chorales = split_sequences(pitches, data["lengths"])
train, test = (
    [chorale[::4] for chorale in chorales[data["split"] == part]]
    for part in ("train", "test")
)

options = {"covariance_type": "tied", "tol": 2e-3, "random_state": 0}
families = {
    "flat": {f"{k}": GaussianHMM(k, **options) for k in (4, 8, 16, 32, 64)},
    "factorial": {
        f"{k}^{m}": FactorialHMM(k, m, **options)
        for k, m in ((2, 2), (2, 4), (3, 3), (5, 2), (4, 3), (8, 2))
    },
}

figure, axes = plt.subplots(figsize=(6.4, 4.2), layout="constrained")
results = {}
for family, models in families.items():
    for name, model in models.items():
        total = model.fit(train).score_samples(test).sum()
        n_parameters = round(model.aic(test) / 2 + total)
        results[name] = n_parameters, total / sum(map(len, test))
        print(f"{family} {name}: {n_parameters} parameters, {results[name][1]:.3f}")
        axes.annotate(name, results[name], (4, -10), textcoords="offset points")
    axes.plot(*zip(*sorted(results[name] for name in models)), "o-", label=family)
axes.set(xscale="log", xlabel="free parameters", ylabel="test log likelihood a beat")
axes.legend(title="labelled by states")
figure.savefig(sys.argv[2] if len(sys.argv) > 2 else "chorales.png", dpi=85)
