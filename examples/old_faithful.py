"""The kinds of eruption of the Old Faithful geyser, and their order.

Usage: python examples/old_faithful.py geyser.csv [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd

from skgm.plot import EllipseDisplay, TransitionDisplay
from skgm.sequence import GaussianHMM

X = [pd.read_csv(sys.argv[1])[["waiting", "duration"]]]

# Night-time durations were noted as exactly 2, 3 or 4 minutes. The floor keeps a
# state from collapsing on to one of those values.
model = GaussianHMM(
    3, covariance_type="full", variance_floor=0.01, n_init=5, random_state=0
).fit(X)
for state, (waiting, duration) in enumerate(model.means_):
    print(
        f"state {state}: waits {waiting:.0f} min, erupts for {duration:.1f} min, "
        f"repeats with probability {model.transmat_[state, state]:.2f}"
    )

figure, (left, right) = plt.subplots(
    1, 2, figsize=(9, 3.8), width_ratios=[3, 2], layout="constrained"
)
EllipseDisplay.from_estimator(model, X, ax=left)
TransitionDisplay.from_estimator(model, ax=right)
left.set(title="Old Faithful", xlabel="wait before (min)", ylabel="duration (min)")
figure.savefig(sys.argv[2] if len(sys.argv) > 2 else "old_faithful.png", dpi=90)
