"""Regressions of a frame on earlier ones."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import gen_batches

from .._data import Array, Sequences
from .._jit import autoregression as kernels
from .._training import Outlook
from ._regression import Design, Regressions

# The most numbers in the moments of a forecast: 400 MB.
_MAX_MOMENTS = 50_000_000
_BATCH_MOMENTS = 200_000


@dataclass(frozen=True, eq=False, kw_only=True)
class LagDesign(Design):
    """Frames hold the targets, the same at each lag, and then any inputs.

    `mean` and `variance` are the targets'.
    """

    lags: tuple[int, ...]
    mean: Array
    variance: Array

    @classmethod
    def of(
        cls,
        lags: tuple[int, ...],
        mean: Array,
        variance: Array,
        ridge: float = 0.0,
        inputs: tuple[Any, Any] = ((), ()),
    ) -> LagDesign:
        """`inputs` are the means and variances of those."""
        centre, spread = (
            np.append(np.tile(own, len(lags)), other)
            for own, other in zip((mean, variance), inputs)
        )
        targets, regressors = np.split(np.arange(len(mean) + len(centre)), [len(mean)])
        own = {"lags": lags, "mean": mean, "variance": variance}
        return cls(targets, regressors, centre, spread, ridge, **own)  # type: ignore[arg-type]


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


class LaggedRegressions(Regressions):
    """Regressions on earlier frames, which forecasts and draws must carry along."""

    design: LagDesign

    def arrays(self) -> dict[str, Array]:
        moments = self.design.mean, self.design.variance
        return super().arrays() | dict(
            zip(("feature_means", "feature_variances"), moments)
        )

    @property
    def _on_past(self) -> Array:
        return self.coefs[..., : len(self.design.lags) * self.shape[-1]].copy()

    def simulate(
        self, block: Sequences, states: Array, rng: np.random.Generator
    ) -> Array:
        design, lags = self.design, np.array(self.design.lags, np.int64)
        frames, times = super().simulate(block, states, rng) - design.mean, block.times
        for lag, coefs in zip(lags, by_lag(self._on_past).swapaxes(0, 1)):
            early = np.flatnonzero(times < lag)
            unknown = rng.normal(0, np.sqrt(design.variance), frames[early].shape)
            frames[early] += np.einsum("tij,tj->ti", coefs[states[early]], unknown)
        kernels.add_past(frames, times, states, self._on_past, lags)
        if not np.isfinite(frames).all():
            raise ValueError(
                "The autoregression is explosive, and its draws overflow. Ask for "
                "fewer frames."
            )
        return frames + design.mean

    def forecast(
        self, future: Sequences, outlook: Outlook, spread: bool
    ) -> tuple[Array, Array]:
        """Sum over all paths. The chain does not depend on the frames, so the moments
        of the latest forecasts, jointly with each state, follow an exact recursion.
        """
        design, size, n_steps = self.design, self.shape[-1], future.lengths[0]
        # The past is a 1, followed by the forecast frames from the latest back.
        depth = 1 + size * min(max(design.lags, default=1), n_steps)
        # Its moments are its products with all of itself, or only with its 1.
        shape = outlook.hidden.shape[1], depth, depth if spread else 1
        if (needed := math.prod(shape)) > _MAX_MOMENTS and spread:
            raise ValueError(
                f"return_std needs {needed:,} moments for lags this long, over the "
                f"limit of {_MAX_MOMENTS:,}."
            )
        rows = future.frames[:, design.regressors] - design.centre
        rows = rows.reshape(len(future), n_steps, -1).transpose(1, 2, 0)
        results = np.zeros((2, n_steps, size, len(future)))
        for own in gen_batches(len(future), max(_BATCH_MOMENTS // needed, 1)):
            moments = np.zeros((*shape, own.stop - own.start))
            moments[:, 0, 0] = outlook.hidden[::n_steps][own].T
            self._carry(moments, rows[..., own], outlook, own, results[..., own])
        means, squares = results.transpose(0, 3, 1, 2).reshape(2, -1, size)
        return means + design.mean, np.maximum(squares - means**2, 0)

    def _carry(
        self, moments: Array, rows: Array, outlook: Outlook, own: slice, results: Array
    ) -> None:
        """Fill in each step's means and squares. Sequences are on all last axes."""
        design, size, (n_hidden, depth, width, _) = (
            self.design,
            self.shape[-1],
            moments.shape,
        )
        lags = np.array(design.lags, int)
        places = (1 + (lags[:, None] - 1) * size + np.arange(size)).ravel()
        hidden = units = np.arange(n_hidden)
        gather = None
        if outlook.membership is not None:
            links = csr_array(outlook.membership)
            hidden, units = hidden.repeat(np.diff(links.indptr)), links.indices
            gather = csr_array((links.data, np.arange(links.nnz), links.indptr))
        used = places[places < depth]
        on_past = self._on_past[units][..., places < depth]
        noise = np.broadcast_to(self.covariance.dense(), (len(self.means), size, size))
        ages = np.full((len(design.centre), 1), np.inf)
        ages[: len(places), 0] = lags.repeat(size)
        for step, row in enumerate(rows):
            if step:
                move = outlook.move(step)
                if move.ndim == 3:
                    moments = np.einsum("ijs,iabs->jabs", move[..., own], moments)
                else:
                    moments = _mix(move.T, moments)
                moments /= np.maximum(moments[:, 0, 0].sum(axis=0), 1e-300)
            missing = np.isnan(row)
            levels = self.coefs @ np.where(missing, 0.0, row)
            levels = (levels + (self.means - design.mean)[..., None])[units]
            each = levels[:, :, None] * moments[hidden, :1]
            past = moments[hidden[:, None], used].reshape(
                len(units), -1, each[0, 0].size
            )
            each += (on_past @ past).reshape(each.shape)
            new = _mix(gather, each)
            results[0, step] = new[:, :, 0].sum(axis=0)
            moments, weights = _push(moments, new), moments[hidden, :1, :1]
            if width > 1:
                unknown = design.spread[:, None] * (missing & (ages > step))
                scatter = self.coefs[:, None] @ (self.coefs[..., None] * unknown)
                squares = (scatter + noise[..., None])[units] * weights
                squares += each[:, :, :1] * levels[:, None]
                square = _mix(gather, squares + on_past[:, None] @ each[:, :, used])
                results[1, step] = np.einsum("kiis->is", square)
                side = _push(new.swapaxes(1, 2), square).swapaxes(1, 2)
                moments = _push(moments.swapaxes(1, 2), side)


def _mix(matrix: Any, stack: Array) -> Array:
    """Multiply the first axis of a stack by a matrix, which may be sparse or None."""
    if matrix is None:
        return stack
    return (matrix @ stack.reshape(len(stack), -1)).reshape(-1, *stack.shape[1:])


def _push(rows: Array, new: Array) -> Array:
    """Insert rows after the first, and drop as many from the end."""
    return np.concatenate([rows[:, :1], new, rows[:, 1 : -new.shape[1]]], axis=1)


class Autoregressions(LaggedRegressions):
    """`shape` is (n_states, n_mix, n_features). A state's Gaussians share one mask."""

    def arrays(self) -> dict[str, Array]:
        arrays = super().arrays()
        if self.mask is not None:
            arrays["edges"] = by_lag(self.mask[:: self.shape[1]])
        return arrays | {"coefs": by_lag(arrays["coefs"])}

    def _public_places(self) -> Array:
        shape = by_lag(self.coefs).shape
        return side_by_side(np.arange(self.coefs.size).reshape(shape))

    def regressor_labels(self, features: list[str]) -> list[str]:
        return [f"{name}_lag{lag}" for lag in self.design.lags for name in features]
