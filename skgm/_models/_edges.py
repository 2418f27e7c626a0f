"""The choice of a buried Markov model's edges."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._data import Array, Sequences
from .._emissions import Autoregressions, Diagonal, LagDesign, Mixture
from .._emissions._regression import to_residuals
from .._training import Constraints, Statistics, collect, summarize
from ._chain_model import ChainModel
from ._model import IndependentModel

# A regressor that others explain but for this share of its variance adds nothing.
_COLLINEAR = 1e-9


def with_chosen_edges(
    model: ChainModel,
    data: Sequences,
    constraints: Constraints,
    max_parents: int,
    penalty: float,
    rivals: Sequences | None,
) -> ChainModel:
    """Choose each state's edges under the present posteriors, and fit them.

    The measure is I(child; parent | state), less I(child; parent) in the `rivals`.
    """
    mixture: Any = model.emission
    regressions, statistics = mixture.components, collect(model, data)
    n_states, n_mix, size = regressions.shape
    to_residuals(-regressions.coefs, statistics["first"], statistics["second"])
    counts, matrices = _state_covariances(regressions, statistics)
    pooled = [] if rivals is None else [_pooled_covariance(regressions.design, rivals)]
    # The floor keeps rounding in a constant column from passing for dependence.
    floor = np.diag(constraints.floor)
    mask = np.zeros((n_states, *regressions.coefs.shape[1:]), bool)
    for state, n_frames in enumerate(counts / constraints.one_frame):
        if limit := min(max_parents, mask.shape[2], max(int(n_frames - 2.5), 0)):
            cost = penalty * np.log(n_frames) / (2 * n_frames)
            problem = np.array([matrices[state], *pooled]) + floor
            mask[state] = _choose_parents(problem, size, limit, cost)
    blank = regressions.masked(np.zeros_like(regressions.coefs, bool))
    blank = blank.masked(mask.repeat(n_mix, axis=0))
    emission = Mixture(mixture.weights, blank)
    return model.with_emission(emission.update(statistics, constraints))


def _state_covariances(
    regressions: Autoregressions, statistics: Statistics
) -> tuple[Array, Array]:
    """Return each state's count, and the covariance of its frames with their lags."""
    counts, first, second = (
        statistics[name][0].reshape(*regressions.shape[:2], *statistics[name].shape[2:])
        for name in ("counts", "first", "second")
    )
    means = regressions.means.reshape(regressions.shape)
    shifts = np.zeros_like(first)
    shifts[..., : regressions.shape[-1]] = means - means[:, :1]
    moved = first + counts[..., None] * shifts
    second = second.sum(axis=1) + first.mT @ shifts + shifts.mT @ moved
    totals, sums = counts.sum(axis=1), moved.sum(axis=1, keepdims=True)
    divisors = np.maximum(totals, 1e-100)[:, None, None]
    return totals, (second - sums.mT @ sums / divisors) / divisors


def _pooled_covariance(design: LagDesign, data: Sequences) -> Array:
    data = data.take(data.weights > 0)
    summary, size = summarize(replace(data, whole=None), 1), len(design.mean)
    mean = summary.mean[:size]
    variance = np.where(summary.varies[:size], summary.std[:size] ** 2, design.variance)
    regressions = Autoregressions(
        LagDesign.of(design.lags, mean, variance),
        mean[None],
        np.zeros((1, size, len(design.centre))),
        Diagonal(variance[None]),
        (1, 1, size),
    )
    return _state_covariances(
        regressions, collect(IndependentModel(regressions), data)
    )[1][0]


def _choose_parents(matrices: Array, size: int, limit: int, cost: float) -> Array:
    """Give each of the first `size` variables parents among the others, greedily.

    An edge gains its information under the first covariance matrix, less that under
    any second, given the child's parents so far. It must gain more than `cost`.
    """
    stds = np.sqrt(np.maximum(np.einsum("mii->mi", matrices), 1e-300))[:, None]
    matrices = np.clip(matrices / stds / stds.mT, -1, 1)
    among, cross = matrices[:, size:, size:], matrices[:, :size, size:].copy()
    left_of_child, left = np.ones((len(matrices), size, 1)), np.ones_like(cross)
    mask, children = np.zeros(cross.shape[1:], bool), np.arange(size)
    growing, factors = np.ones(size, bool), list[Array]()
    for _ in range(limit):
        explained = cross**2 / np.maximum(left_of_child * left, _COLLINEAR**2)
        gains = (
            -0.5
            * np.log1p(-np.minimum(explained, 1 - _COLLINEAR))
            * (left > _COLLINEAR)
        )
        # Rounding must not choose among equal candidates.
        gains = np.where(mask, -np.inf, gains[0] - gains[1:].sum(axis=0)).round(9)
        best = gains.argmax(axis=1)
        growing &= gains[children, best] > cost
        mask[children, best] |= growing
        # One more column of each child's Cholesky factor of its parents.
        pick = np.s_[:, children, best, None]
        root = np.sqrt(np.maximum(left[pick], _COLLINEAR))
        factor = (among[:, best] - sum(f * f[pick] for f in factors)) / root
        factor *= growing[:, None]
        link = cross[pick] / root * growing[:, None]
        cross -= link * factor
        left -= factor**2
        left_of_child -= link**2
        factors.append(factor)
    return mask
