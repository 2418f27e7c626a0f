"""From samples to filterbank energies and cepstra, under one or many warps."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft

from .._data import Array, check_real

_FULL_SCALE = 32768.0
_FLOOR = np.finfo(np.float64).eps
_KNEE = 0.85


def _triangles(corners: Array, n_fft: int) -> Array:
    bins = np.arange(n_fft // 2 + 1)[:, None]
    widths = np.diff(corners)
    rising, falling = bins - corners[:-2], corners[2:] - bins
    return np.minimum(rising / widths[:-1], falling / widths[1:]).clip(0)


def warped_filters(corners: Array, n_fft: int, warp: Any) -> Array:
    """Return weights of shape (n_bins, n_filters)."""
    if check_real(warp, "warp", maximum=2) < 0.5:
        raise ValueError(f"warp must be at least 0.5, not {warp}.")
    top = corners[-1]
    knee = _KNEE * top / max(warp, 1)
    # Warped corners are not rounded, so that features move smoothly with the warp.
    moved = np.interp(corners, [0, knee, top], [0, warp * knee, top])
    # A filter squeezed between two bins would be empty.
    centres, bins = moved[1:-1], np.arange(n_fft // 2 + 1)[:, None]
    weights = _triangles(moved, n_fft)
    weights = np.where(weights.any(axis=0), weights, bins == centres.round())
    # Each keeps its area, so a flat spectrum reads the same under every warp.
    return weights * (_triangles(corners, n_fft).sum(axis=0) / weights.sum(axis=0))


@dataclass(frozen=True, eq=False)
class Analysis:
    """Maps samples to (n_warps, n_frames, n_features). The warps share one FFT."""

    window: Array
    step: int
    n_fft: int
    preemphasis: float
    filters: Array
    cosines: Array | None
    energy: bool

    def only(self, warps: slice | list[int]) -> Analysis:
        return replace(self, filters=self.filters[warps])

    def __call__(self, samples: Array) -> Array:
        length = len(self.window)
        n_steps = -(-max(len(samples) - length, 0) // self.step)
        signal = np.zeros(n_steps * self.step + length)
        signal[: len(samples)] = samples
        signal[1 : len(samples)] -= self.preemphasis * samples[:-1]
        frames = sliding_window_view(signal, length)[:: self.step]
        size = 2**17 // self.n_fft
        blocks = [frames[start : start + size] for start in range(0, len(frames), size)]
        return np.concatenate([self._features(block) for block in blocks], axis=1)

    def _features(self, frames: Array) -> Array:
        spectra = rfft(frames * (_FULL_SCALE * self.window), self.n_fft)
        power = (spectra.real**2 + spectra.imag**2) / self.n_fft
        features = np.log(np.maximum(power @ self.filters, _FLOOR))
        if self.cosines is not None:
            features = features @ self.cosines
        if self.energy:
            features[:, :, 0] = np.log(np.maximum(power.sum(axis=1), _FLOOR))
        return features
