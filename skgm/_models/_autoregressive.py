"""A hidden chain over autoregressions: its forecasts, and the choice of its edges."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._data import Array, Sequences
from .._emissions import Autoregressions, Diagonal, LagDesign, Mixture
from .._emissions._regression import to_residuals
from .._training import Constraints, Statistics, collect, summarize
from ._chain_model import ChainModel
from ._model import IndependentModel

# A regressor that others explain but for this share of its variance adds nothing.
_COLLINEAR = 1e-9


class AutoregressiveModel(ChainModel):
    emission: Mixture

    @property
    def bank(self) -> Autoregressions:
        assert isinstance(self.emission.components, Autoregressions)
        return self.emission.components

    def own_statistics(self, occupancy: Array, statistics: Statistics) -> Statistics:
        # The model does not say how its regressors are spread, but the batch does.
        own = super().own_statistics(occupancy, statistics)
        counts = {"counts": own["counts"], "seen": statistics["counts"]}
        return own | self.bank.own_statistics(statistics | counts)

    def forecast(self, recent: Array, states: Array, spread: bool) -> list[Array]:
        """Return the next frames' means and, if `spread`, standard deviations.

        `states` are their state probabilities. The chain does not depend on the frames,
        so the moments of the latest frames in each state follow an exact recursion.
        """
        bank, weights = self.bank, self.emission.weights
        design, size = bank.design, bank.shape[-1]
        lags = np.array(design.lags, int)
        past = np.full((lags.max(initial=1), size), np.nan)
        past[: len(recent)] = recent[::-1][: len(past)] - design.mean
        unknown = np.isnan(past).ravel()
        # The past is a 1, followed by the frames from the latest back.
        used = np.append(0, (1 + (lags[:, None] - 1) * size + np.arange(size)).ravel())
        maps = np.dstack([bank.means - design.mean, bank.coefs])
        maps = maps.reshape(*weights.shape, size, -1)
        vector = np.append(1.0, np.nan_to_num(past))
        # Products of the past with all of itself, or only with its 1.
        moments = np.outer(vector, vector if spread else 1.0) * states[0, :, None, None]
        noise = np.broadcast_to(bank.covariance.dense(), (weights.size, size, size))
        newest, results = slice(1, 1 + size), np.zeros((2, len(states), size))
        average = np.einsum("km,kmij->kij", weights, maps)
        for step in range(len(states)):
            new = average @ moments[:, used]
            if spread:
                gaps = (
                    bank.coefs * (design.spread * unknown[used[1:] - 1]) @ bank.coefs.mT
                )
                scatter = (noise + gaps).reshape(*weights.shape, size, size)
                squares = maps @ moments[:, None, used[:, None], used] @ maps.mT
                squares += scatter * moments[:, 0, 0, None, None, None]
                own = np.einsum("km,kmij->kij", weights, squares)
                moments = _push(moments, new)
                moments = _push(moments.mT, _push(new.mT, own).mT)
                results[1, step] = np.einsum("kii->i", own)
            else:
                moments = _push(moments, new)
            results[0, step] = moments[:, newest, 0].sum(axis=0)
            unknown = np.append(np.zeros(size, bool), unknown[:-size])
            moments = np.tensordot(self.chain.transmat.T, moments, 1)
            moments /= moments[:, 0, 0].sum() or 1.0
        means, squares = results
        stds = [np.sqrt(np.maximum(squares - means**2, 0))] if spread else []
        return [means + design.mean, *stds]

    def with_chosen_edges(
        self,
        data: Sequences,
        constraints: Constraints,
        max_parents: int,
        penalty: float,
        rivals: Sequences | None,
    ) -> AutoregressiveModel:
        """Choose each state's edges under the present posteriors, and fit them.

        The measure is I(child; parent | state), less I(child; parent) in the `rivals`.
        """
        bank, statistics = self.bank, collect(self, data)
        n_states, n_mix, size = bank.shape
        to_residuals(-bank.coefs, statistics["first"], statistics["second"])
        counts, matrices = _state_covariances(bank, statistics)
        pooled = [] if rivals is None else [_pooled_covariance(bank.design, rivals)]
        # The floor keeps rounding in a constant column from passing for dependence.
        floor = np.diag(constraints.floor)
        mask = np.zeros((n_states, *bank.coefs.shape[1:]), bool)
        for state, n_frames in enumerate(counts / constraints.one_frame):
            if limit := min(max_parents, mask.shape[2], max(int(n_frames - 2.5), 0)):
                cost = penalty * np.log(n_frames) / (2 * n_frames)
                problem = np.array([matrices[state], *pooled]) + floor
                mask[state] = _choose_parents(problem, size, limit, cost)
        blank = bank.masked(np.zeros_like(bank.coefs, bool))
        blank = blank.masked(mask.repeat(n_mix, axis=0))
        emission = Mixture(self.emission.weights, blank)
        return self.with_emission(emission.update(statistics, constraints))


def _push(rows: Array, new: Array) -> Array:
    """Insert rows after the first, and drop as many from the end."""
    return np.concatenate([rows[:, :1], new, rows[:, 1 : -new.shape[1]]], axis=1)


def _state_covariances(
    bank: Autoregressions, statistics: Statistics
) -> tuple[Array, Array]:
    """Return each state's count, and the covariance of its frames with their lags."""
    counts, first, second = (
        statistics[name][0].reshape(*bank.shape[:2], *statistics[name].shape[2:])
        for name in ("counts", "first", "second")
    )
    means = bank.means.reshape(bank.shape)
    shifts = np.zeros_like(first)
    shifts[..., : bank.shape[-1]] = means - means[:, :1]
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
    bank = Autoregressions(
        LagDesign.of(design.lags, mean, variance),
        mean[None],
        np.zeros((1, size, len(design.centre))),
        Diagonal(variance[None]),
        (1, 1, size),
    )
    return _state_covariances(bank, collect(IndependentModel(bank), data))[1][0]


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
        shares = cross**2 / np.maximum(left_of_child * left, _COLLINEAR**2)
        gains = (
            -0.5 * np.log1p(-np.minimum(shares, 1 - _COLLINEAR)) * (left > _COLLINEAR)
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
