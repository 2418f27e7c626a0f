"""Breiman's waveform problem."""

import numpy as np


def waveform(n_samples: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each class blends two of three triangular waves, and adds unit noise."""
    waves = np.maximum(6 - abs(np.arange(1, 22) - np.array([[7], [11], [15]])), 0)
    y, blend = rng.integers(3, size=n_samples), rng.random((n_samples, 1))
    X = blend * waves[y] + (1 - blend) * waves[(y + 1) % 3]
    return X + rng.normal(size=X.shape), y
