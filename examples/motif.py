"""Find out which frames made a decision, in noise that may hold a short wave.

Usage: python examples/motif.py [picture.png]
"""

import sys

import numpy as np

from skgm.inspection import frame_contributions
from skgm.kernels import AugmentedClassifier
from skgm.plot import ContributionDisplay

rng = np.random.default_rng(0)
X, starts = rng.normal(size=(300, 200, 1)), rng.integers(180, size=300)
y = np.resize(["wave", "noise"], 300)
for x, start in zip(X[::2], starts[::2]):
    x[start : start + 20, 0] += 2.5 * np.sin(0.7 * np.arange(20))

model = AugmentedClassifier().fit(X[:100], y[:100])  # It never sees the starts.
peaks = [each.argmax() for each in frame_contributions(model, X[100::2])]
gaps = peaks - starts[100::2]
inside = np.mean((gaps >= 0) & (gaps < 20))
print(f"The largest contribution lies in the wave in {inside:.0%} of new series.")

display = ContributionDisplay.from_estimator(model, X[100])
display.ax_.set_title(f"The wave is at frames {starts[100]} to {starts[100] + 19}")
display.figure_.savefig(sys.argv[1] if len(sys.argv) > 1 else "motif.png", dpi=90)
