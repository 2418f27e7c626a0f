"""Regressions of a frame on earlier ones."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._data import Array
from .._jit import autoregression as kernels
from ._regression import Design, Regressions


@dataclass(frozen=True, eq=False, kw_only=True)
class LagDesign(Design):
    """The columns that `with_lags` makes. `mean` and `variance` are a frame's."""

    lags: tuple[int, ...]
    mean: Array
    variance: Array

    @classmethod
    def of(
        cls, lags: tuple[int, ...], mean: Array, variance: Array, ridge: float = 0.0
    ) -> LagDesign:
        columns = np.split(np.arange(len(mean) * (1 + len(lags))), [len(mean)])
        moments = np.tile(mean, len(lags)), np.tile(variance, len(lags))
        return cls(
            columns[0],
            columns[1],
            *moments,
            ridge,
            lags=lags,
            mean=mean,
            variance=variance,
        )


def by_lag(flat: Array) -> Array:
    """Turn (..., n_features, n_lags * n_features) to (..., n_lags, child, parent)."""
    size = flat.shape[-2]
    split = flat.reshape(*flat.shape[:-1], flat.shape[-1] // size, size)
    return np.ascontiguousarray(split.swapaxes(-2, -3))


def side_by_side(matrices: Array) -> Array:
    """Undo `by_lag`."""
    *leading, n_lags, size, _ = matrices.shape
    flat = matrices.swapaxes(-2, -3).reshape(*leading, size, n_lags * size)
    return np.ascontiguousarray(flat)


class Autoregressions(Regressions):
    """`shape` is (n_states, n_mix, n_features). A state's Gaussians share one mask."""

    design: LagDesign

    def arrays(self) -> dict[str, Array]:
        arrays = super().arrays()
        if self.mask is not None:
            arrays["edges"] = by_lag(self.mask[:: self.shape[1]])
        return arrays | {
            "coefs": by_lag(arrays["coefs"]),
            "feature_means": self.design.mean,
            "feature_variances": self.design.variance,
        }

    def _public_places(self) -> Array:
        shape = by_lag(self.coefs).shape
        return side_by_side(np.arange(self.coefs.size).reshape(shape))

    def regressor_labels(self, features: list[str]) -> list[str]:
        return [f"{name}_lag{lag}" for lag in self.design.lags for name in features]

    def simulate(
        self, gaussians: Array, times: Array, rng: np.random.Generator
    ) -> Array:
        """Draw sequences end to end, given each frame's Gaussian and position."""
        design, lags = self.design, np.array(self.design.lags, np.int64)
        frames = self.sample(gaussians, rng) - design.mean
        for lag, coefs in zip(lags, by_lag(self.coefs).swapaxes(0, 1)):
            early = np.flatnonzero(times < lag)
            unknown = rng.normal(0, np.sqrt(design.variance), frames[early].shape)
            frames[early] += np.einsum("tij,tj->ti", coefs[gaussians[early]], unknown)
        kernels.add_past(frames, times, gaussians, self.coefs, lags)
        if not np.isfinite(frames).all():
            raise ValueError(
                "The autoregression is explosive, and its draws overflow. Ask for "
                "fewer frames."
            )
        return frames + design.mean
