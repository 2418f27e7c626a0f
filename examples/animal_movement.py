"""Elk and their distance to water. Usage: animal_movement.py elk.csv [picture.png]"""

import sys

import matplotlib.pyplot as plt
import pandas as pd

from skgm.emissions import Gamma, VonMises, ZeroInflated
from skgm.inspection import summarize
from skgm.plot import CovariateDisplay, DensityDisplay
from skgm.sequence import HMM
from skgm.transitions import InputDriven

table = pd.read_csv(sys.argv[1]).eval("km_to_water = dist_water / 1000")
X = [track for _, track in table.groupby("ID")]
emission = {"step": ZeroInflated(Gamma()), "angle": VonMises()}
model = HMM(2, emission, transitions=InputDriven("km_to_water"), random_state=0).fit(X)
print(summary := summarize(model, X))

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.2), layout="constrained")
names = ["encamped", "exploring"]
DensityDisplay.from_estimator(model, X, column="angle", state_names=names, ax=left)
CovariateDisplay.from_estimator(model, X, state_names=names, ax=right)
figure.savefig(sys.argv[2] if len(sys.argv) > 2 else "animal_movement.png", dpi=90)
