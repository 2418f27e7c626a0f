"""Recessions and expansions in the growth of US real GNP.

Usage: python examples/gnp_regimes.py hamilton_gnp.csv [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd

from skgm.plot import PosteriorDisplay, StateDisplay
from skgm.sequence import GaussianHMM

table = pd.read_csv(sys.argv[1])
growth = table["growth"].set_axis(pd.PeriodIndex(table["quarter"], freq="Q"))

# With one variance for both, the regimes must differ in their mean growth.
model = GaussianHMM(2, covariance_type="tied", n_init=5, random_state=0).fit([growth])
means = model.means_[:, 0]
names = ["recession" if mean == means.min() else "expansion" for mean in means]
for name, mean, stay in zip(names, means, model.transmat_.diagonal()):
    print(f"{name}: {mean:+.2f}% a quarter, for {1 / (1 - stay):.1f} quarters")

figure, (top, bottom) = plt.subplots(
    2, sharex=True, figsize=(8, 4), height_ratios=[2, 1], layout="constrained"
)
StateDisplay.from_estimator(model, growth, state_names=names, ax=top)
PosteriorDisplay.from_estimator(model, growth, state_names=names, ax=bottom)
top.set(title="US real GNP", xlabel="", ylabel="growth (% a quarter)")
figure.savefig(sys.argv[2] if len(sys.argv) > 2 else "gnp_regimes.png", dpi=90)
