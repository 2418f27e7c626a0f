"""A two-component Gaussian mixture, augmented by the derivatives of its means.

Usage: python examples/augmented_densities.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from skgm.kernels import AugmentedDensity
from skgm.mixture import GaussianMixture

base = GaussianMixture.from_params(
    weights=[0.5, 0.5],
    means=[[-2.0], [2.0]],
    covariances=[[1.0], [1.0]],
    covariance_type="diag",
)
x = np.linspace(-9, 9, 1801)
figure, axes = plt.subplots(1, 3, figsize=(10, 3), sharey=True, layout="constrained")
for axis, alpha in zip(axes, ([0, 0], [-1, -1], [1, -1])):
    density = AugmentedDensity.from_params(base, alpha)
    heights = np.exp(density.score_samples(x[:, None]))
    tau = np.exp(density.log_normalizer()[0])
    print(f"alpha = {alpha}: tau {tau:.4f}, integral {np.trapezoid(heights, x):.6f}")
    axis.plot(x, heights, label="augmented")
    axis.plot(x, np.exp(base.score_samples(x[:, None])), "k:", label="base")
    axis.set(title=rf"$\alpha$ = {alpha}, $\tau$ = {tau:.2f}", xlabel="o", xlim=(-7, 7))
axes[0].set(ylabel="density", ylim=(0, 0.3))
axes[0].legend(frameon=False, ncols=2, loc="upper center")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "augmented_densities.png", dpi=100)
