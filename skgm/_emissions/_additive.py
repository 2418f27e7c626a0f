"""Gaussians whose mean is a sum, with one term from each of several chains."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .._data import Array, Sequences
from .._training import (
    Constraints,
    Parameter,
    Statistics,
)
from ._covariance import Covariance
from ._emission import Emission
from ._gaussians import Gaussians
from ._structures import Full, Tied

_MAX_CELLS = 100_000_000


class Additive(Emission):
    """`means` has a row for each unit (a state of a chain); `noise` is one covariance.

    `layout` is the product chain. Tables run over its joint states, and statistics
    over its units.
    """

    def __init__(self, means: Array, noise: Covariance, layout: Any) -> None:
        self.means, self.noise, self.layout = means, noise, layout

    @property
    def width(self) -> int:
        return len(self.means) + 4 * self.means.shape[1]

    def arrays(self) -> dict[str, Array]:
        noise = self.noise.arrays(self.means.shape[1:])
        return {"means": self.layout.padded(self.means), **noise}

    def around(self, means: Array) -> Gaussians:
        """Return Gaussians that have the noise's covariance."""
        if self.noise.moments == "diag":
            return Gaussians(means, self.noise.take(np.zeros(len(means), int)))
        return Gaussians(means, Tied(self.noise.dense()))

    @cached_property
    def joint(self) -> Gaussians:
        return self.around(self.layout.design @ self.means)

    @property
    def variances(self) -> Array:
        """Each unit's share of the noise's variances."""
        portion = self.noise.variances / len(self.layout.units)
        return np.broadcast_to(portion, self.means.shape)

    def score(self, block: Sequences) -> tuple[Array, None]:
        return self.joint.score(block)

    def statistics(
        self, block: Sequences, posteriors: Array, memo: Any, pooled: bool
    ) -> Statistics:
        design = self.layout.design
        joint = self.joint.statistics(block, posteriors, None, pooled)
        return {
            "pairs": np.array([design.T * row @ design for row in joint["counts"]]),
            "counts": joint["counts"] @ design,
            "first": design.T @ joint["first"],
            "second": joint["second"].sum(axis=1, keepdims=True),
        }

    def _n_frames(self, statistics: Statistics) -> Array:
        return statistics["counts"][:, self.layout.units[0]].sum(axis=1, keepdims=True)

    def update(self, statistics: Statistics, constraints: Constraints) -> Additive:
        pairs, first, scatter = (statistics[k][0] for k in ("pairs", "first", "second"))
        step, noise = np.zeros_like(first), self.noise
        if "means" not in constraints.frozen:
            # A constant can pass from chain to chain, so the system is singular.
            counts = pairs.diagonal()[:, None]
            roots = np.sqrt(np.where(counts > 1e-12 * counts.max(), counts, np.inf))
            inverse = np.linalg.pinv(pairs / roots / roots.T, 1e-10, hermitian=True)
            step = inverse @ (first / roots) / roots
        if not constraints.frozen.issuperset(noise.names):
            diagonal = noise.moments == "diag"
            explained = (step * first).sum(axis=0) if diagonal else step.T @ first
            n_frames = self._n_frames(statistics)[0]
            noise = noise.update(n_frames, scatter - explained, constraints)
        return Additive(self.means + step, noise, self.layout)

    def own_statistics(self, statistics: Statistics) -> Statistics:
        counts, total = statistics["counts"], self._n_frames(statistics)
        noise = self.around(self.means[:1]).own_statistics({"counts": total})
        return {
            "pairs": statistics.get("pairs", self.layout.pairs(counts / total) * total),
            "counts": counts,
            "first": np.zeros((1, *self.means.shape)),
            "second": noise["second"],
        }

    def contributions(self, block: Sequences, marginals: Array, joint: Any) -> Array:
        """Return each chain's expected term, as (n_frames, n_chains, n_features).

        `marginals` and `joint` are the posteriors of the units and of the joint states.
        """
        return np.stack([marginals[u].T @ self.means[u] for u in self.layout.units], 1)

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        live, size = self.layout.live, self.means.shape[1]
        means = Parameter(
            "means",
            self.layout.padded(self.means),
            lambda statistics, n: self.noise.mean_gradient(statistics["first"], n),
            entries=np.flatnonzero(live.repeat(size)),
            labels=lambda fs: [
                f"{m}_{k}_{f}" for m, k in np.argwhere(live) for f in fs
            ],
            # A constant can pass from chain to chain.
            n_redundant=(len(live) - 1) * size,
        )
        noise = self.noise.parameters((size,), lambda: ["noise"], frozen)
        return [
            means,
            *(p.reading(lambda s: s | {"counts": self._n_frames(s)}) for p in noise),
        ]

    def units_of(self, states: Array) -> Array:
        return states + np.array([units.start for units in self.layout.units])

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        noise = self.around(0 * self.means[:1]).sample(0 * states[:, 0], rng)
        return noise + sum(self.means[units] for units in self.units_of(states).T)


class SummedSources(Additive):
    """Each unit has a covariance too, so a frame is a sum of Gaussian sources."""

    refusal = (
        "covariance_type='additive' has no training and no derivatives. Fit each "
        "source's GaussianHMM, and pass them to FactorialHMM.compose."
    )

    def arrays(self) -> dict[str, Array]:
        padded = self.layout.padded
        return {"means": padded(self.means), "covariances": padded(self.noise.dense())}

    @cached_property
    def joint(self) -> Gaussians:
        design, matrices = self.layout.design, self.noise.dense()
        if (size := len(design) * matrices[0].size) > _MAX_CELLS:
            raise ValueError(
                f"The covariances of {len(design):,} joint states would hold {size:,} "
                f"numbers, over the limit of {_MAX_CELLS:,}. Compose smaller models."
            )
        return Gaussians(design @ self.means, Full(np.tensordot(design, matrices, 1)))

    @property
    def variances(self) -> Array:
        return self.noise.variances

    def statistics(self, *_: Any, **__: Any) -> Statistics:
        raise ValueError(self.refusal)

    def contributions(self, block: Sequences, marginals: Array, joint: Any) -> Array:
        """Add each source's part of the residual, by a Wiener filter."""
        result = super().contributions(block, marginals, joint)
        matrices = self.noise.dense()
        ones = np.ones((1, block.n_frames))
        for j, units in enumerate(self.units_of(self.layout.joint)):
            one = self.joint.take(np.array([j]))
            frames = one.impute(block, ones) if block.has_missing else block.frames
            pull = (
                (frames - one.means) @ one.covariance.precisions[0] * joint[j, :, None]
            )
            result += (pull @ matrices[units]).swapaxes(0, 1)
        return result

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        return Gaussians(self.means, self.noise).parameters(frozen)

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        sources = Gaussians(self.means, self.noise)
        return np.sum([sources.sample(u, rng) for u in self.units_of(states).T], axis=0)
