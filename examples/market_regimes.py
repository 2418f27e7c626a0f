"""Calm and turbulent markets, with heavy tails.

Usage: python examples/market_regimes.py sp500.csv [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd

from skgm.emissions import StudentT
from skgm.inspection import summarize
from skgm.plot import ResidualDisplay, StateDisplay
from skgm.sequence import HMM

returns = pd.read_csv(sys.argv[1])["dat"].rename("daily return (%)")
model = HMM(2, StudentT(), start="stationary", shared="df", random_state=0)
print(summary := summarize(model.fit([returns]), [returns]))

figure, axes = plt.subplot_mosaic("AAA;BCD", figsize=(9, 5), layout="constrained")
StateDisplay.from_estimator(model, returns, ax=axes["A"])
ResidualDisplay.from_estimator(model, [returns], ax=[axes[key] for key in "BCD"])
figure.savefig(sys.argv[2] if len(sys.argv) > 2 else "market_regimes.png", dpi=90)
