"""The default classifier's time and memory, as samples and classes grow."""

from __future__ import annotations

import resource
from time import process_time

import numpy as np

from skgm.kernels import AugmentedClassifier

# The peak of memory never falls, so the largest come last.
_SIZES = (1000, 100), (3000, 300), (5100, 3), (25_500, 3), (100_000, 3)


def main() -> None:
    rng = np.random.default_rng(0)
    AugmentedClassifier().fit(rng.normal(size=(8, 30, 3)), np.arange(8) % 2)
    for n_samples, n_classes in _SIZES:
        y = np.arange(n_samples) % n_classes
        X = rng.normal(rng.normal(0, 0.2, (n_classes, 1, 3))[y], size=(len(y), 30, 3))
        began = process_time()
        AugmentedClassifier().fit(X, y)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print(
            f"{n_samples} samples, {n_classes} classes: "
            f"{process_time() - began:.1f} CPU seconds, peak {peak} MB",
            flush=True,
        )


if __name__ == "__main__":
    main()
