"""Continuous nodes: linear in their continuous parents, and switched by the others."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from ..._data import Array
from ..._jit.linear_network import condition
from .._static._evidence import Evidence

PARAMETERS = "intercepts", "coefs", "variances"

# The most numbers that the covariances of a group may hold.
LARGEST_GROUP = 20_000_000


@dataclass(frozen=True, eq=False)
class LinearGaussian:
    """A regression for each joint state of the discrete parents, which lead each shape.

    Attributes
    ----------
    intercepts, variances : ndarray of shape (*switch states,)
    coefs : ndarray of shape (*switch states, n_continuous_parents)
    """

    intercepts: Array
    coefs: Array
    variances: Array
    frozen: frozenset[str] = frozenset()

    @property
    def n_parameters(self) -> int:
        return sum(array.size for array in self.free_arrays().values())

    @property
    def slopes(self) -> Array:
        """The coefficients, of shape (n_joint_states, n_continuous_parents)."""
        return self.coefs.reshape(self.intercepts.size, self.coefs.shape[-1])

    def update(self, moments: Array, centre: Array, floor: float) -> LinearGaussian:
        """Solve from the moments of [1, parents - centre, residual] in each state.

        The step is taken from the present values, which states without data keep.
        """
        seen = moments[:, 0, 0] > 1e-100
        moments = moments / np.where(seen, moments[:, 0, 0], 1.0)[:, None, None]
        means = moments[:, 0, 1:]
        spread = moments[:, 1:, 1:] - means[:, :, None] * means[:, None]
        if "intercepts" in self.frozen:
            about_zero = means + np.append(centre, 0.0)
            spread += about_zero[:, :, None] * about_zero[:, None]
        # In these units, a parent that is constant within a state has only rounding.
        scale = np.sqrt(np.diagonal(moments, axis1=1, axis2=2)[:, 1:-1])
        scale = np.where(scale > 0, scale, 1.0)
        gram = spread[:, :-1, :-1] / scale[:, :, None] / scale[:, None]
        levels, axes = np.linalg.eigh(gram)
        along = np.einsum("sij,si->sj", axes, spread[:, :-1, -1] / scale)
        along *= np.divide(1, levels, out=np.zeros_like(levels), where=levels > 1e-12)
        step = np.einsum("sij,sj->si", axes, along) / scale * seen[:, None]
        step *= "coefs" not in self.frozen
        shift = means[:, -1] - (step * (means[:, :-1] + centre)).sum(axis=1)
        variances = spread[:, -1, -1] - (step * spread[:, :-1, -1]).sum(axis=1)
        variances = np.where(seen, np.maximum(variances, floor), self.variances.ravel())
        new = self.intercepts.ravel() + shift * seen, self.slopes + step, variances
        return self.with_arrays(dict(zip(PARAMETERS, new)))

    def free_arrays(self) -> dict[str, Array]:
        """Return the parameters that are not frozen, each as a vector."""
        return {n: getattr(self, n).ravel() for n in PARAMETERS if n not in self.frozen}

    def with_arrays(self, arrays: Mapping[str, Array]) -> LinearGaussian:
        changes: dict[str, Any] = {
            name: value.reshape(getattr(self, name).shape)
            for name, value in arrays.items()
            if name not in self.frozen
        }
        return replace(self, **changes)


class Family(NamedTuple):
    """A node's discrete and continuous parents by number, and its name."""

    switches: tuple[int, ...]
    parents: tuple[int, ...]
    key: Hashable


class Conditioned(NamedTuple):
    """The outputs of `condition`."""

    scores: Array
    means: Array
    variances: Array
    covariances: Array


class Group:
    """Nodes that unknown values tie together: one Gaussian for each joint state."""

    def __init__(
        self, families: Mapping[int, Family], cardinalities: Sequence[int]
    ) -> None:
        self.families = dict(sorted(families.items()))
        self.columns = sorted(
            {*families, *(p for f in families.values() for p in f.parents)}
        )
        self.scope = tuple(sorted({s for f in families.values() for s in f.switches}))
        self.shape = tuple(cardinalities[s] for s in self.scope)
        self.n_states = math.prod(self.shape)
        self.size = self.n_states * len(self.columns)

    def _members(self) -> Iterator[tuple[Family, int, list[int], Array]]:
        """Yield each family, its columns, and its own state in each joint state."""
        grid = np.indices(self.shape).reshape(len(self.scope), self.n_states)
        place = {node: k for k, node in enumerate(self.columns)}
        for node, family in self.families.items():
            own = np.zeros(self.n_states, np.intp)
            for axis in map(self.scope.index, family.switches):
                own = own * self.shape[axis] + grid[axis]
            yield family, place[node], [place[p] for p in family.parents], own

    def condition(
        self,
        gaussians: Mapping[Hashable, LinearGaussian],
        evidence: Evidence,
        weights: Array | None = None,
        rng: np.random.Generator | None = None,
    ) -> Conditioned:
        """Without `weights` (n_states, n_rows), take what each row allows."""
        n_rows = len(evidence)
        n_nodes = len(self.families)
        n_columns = len(self.columns)
        if weights is None:
            weights = self.allowed(evidence.codes)
        slopes = np.zeros((self.n_states, n_nodes, n_columns))
        intercepts, precisions = np.empty((2, self.n_states, n_nodes))
        owners = np.empty(n_nodes, np.int64)
        for k, (family, column, parents, own) in enumerate(self._members()):
            gaussian, owners[k] = gaussians[family.key], column
            slopes[:, k, column], slopes[:, k, parents] = 1.0, -gaussian.slopes[own]
            intercepts[:, k] = gaussian.intercepts.ravel()[own]
            precisions[:, k] = gaussian.variances.ravel()[own] ** -0.5
        result = Conditioned(
            np.full((self.n_states, n_rows), -np.inf),
            np.zeros((self.n_states, n_rows, n_columns)),
            np.zeros((self.n_states, n_rows, n_columns)),
            np.zeros((self.n_states, n_columns, n_columns)),
        )
        values = np.ascontiguousarray(evidence.values[:, self.columns])
        noise = rng.normal(size=(n_rows, n_nodes)) if rng else np.empty((0, n_nodes))
        weights = np.require(weights, np.float64, ["C", "W"])
        condition(
            values, owners, slopes, intercepts, precisions, weights, noise, *result
        )
        return result

    def allowed(self, codes: Array) -> Array:
        """Tell which joint states agree with each row: (n_states, n_rows)."""
        agrees = np.ones((1, len(codes)), bool)
        for known, n_states in zip(codes.T[list(self.scope)], self.shape):
            own = (known < 0) | (known == np.arange(n_states)[:, None])
            agrees = (agrees[:, None] & own).reshape(-1, len(codes))
        return agrees

    def moments(
        self,
        gaussians: Mapping[Hashable, LinearGaussian],
        centres: Mapping[Hashable, Array],
        result: Conditioned,
        weights: Array,
    ) -> dict[Hashable, Array]:
        """Return for each node what `LinearGaussian.update` needs."""
        totals, means, n_rows = {}, result.means.mT, weights.shape[1]
        for family, column, parents, own in self._members():
            gaussian, n = gaussians[family.key], len(parents)
            slopes, terms = gaussian.slopes[own], np.empty((len(own), n + 2, n_rows))
            terms[:, 0], terms[:, 1:-1] = 1.0, means[:, parents]
            terms[:, -1] = means[:, column] - gaussian.intercepts.ravel()[own, None]
            if parents:
                terms[:, -1:] -= slopes[:, None] @ terms[:, 1:-1]
                terms[:, 1:-1] -= centres[family.key][:, None]
            moments = (terms * weights[:, None]) @ terms.mT
            to_terms = np.tile(np.eye(n + 1), (self.n_states, 1, 1))
            to_terms[:, -1, :-1] = -slopes
            used = [*parents, column]
            spread = result.covariances[:, used][:, :, used]
            moments[:, 1:, 1:] += to_terms @ spread @ to_terms.mT
            totals[family.key] = np.zeros((gaussian.intercepts.size, n + 2, n + 2))
            np.add.at(totals[family.key], own, moments)
        return totals


def find_groups(
    families: Mapping[int, Family], unknown: Array, cardinalities: Sequence[int]
) -> list[Group]:
    """Join each node to those of its parents that are unknown in some row."""
    ties = nx.utils.UnionFind(families)
    for node, family in families.items():
        ties.union(node, *(p for p in family.parents if unknown[p] and p in families))
    return [
        Group({node: families[node] for node in nodes}, cardinalities)
        for nodes in sorted(map(sorted, ties.to_sets()))
    ]
