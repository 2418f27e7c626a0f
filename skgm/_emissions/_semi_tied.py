"""Semi-tied covariances: shared transforms, and a diagonal for each Gaussian."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from .._data import Array, check_integer, check_parameter
from .._training import Constraints
from ._covariance import Covariance, CovarianceSettings
from ._diagonalize import Diagonalization
from ._scoring import Scorer, transformed_scorer
from ._structures import Diagonal, check_variances

_STEPS = 5


class SemiTied(CovarianceSettings):
    """Covariances that are diagonal after one of a few shared linear transforms.

    Gaussian g has precision ``A.T @ diag(1 / covariances_[g]) @ A``, where A is one of
    `transforms_`, of shape (n_transforms, n_features, n_features). With several,
    `assignments_[g]` says which, and is learned too. ``covariance_type="semi-tied"``
    means ``SemiTied()``.

    Parameters
    ----------
    n_transforms : int, default=1
        The size of the pool, at most 10,000.

    See Also
    --------
    skgm.discriminant.SemiTiedTransform : The transform alone, from labelled rows.

    References
    ----------
    .. [1] M. J. F. Gales, "Semi-tied covariance matrices for hidden Markov models",
       IEEE Transactions on Speech and Audio Processing, 7(3), 1999.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skgm.covariance import SemiTied
    >>> from skgm.mixture import GaussianMixture
    >>> model = GaussianMixture(3, covariance_type=SemiTied(2), random_state=0)
    >>> model.fit(load_iris().data).transforms_.shape
    (2, 4, 4)
    """

    def __init__(self, n_transforms: int = 1) -> None:
        self.n_transforms = n_transforms

    def _structure(self) -> type[Covariance]:
        size = check_integer(self.n_transforms, "n_transforms", maximum=10_000)
        return SharedTransforms if size == 1 else AssignedTransforms


class SharedTransforms(Covariance):
    """`values[g]` are the variances of `transforms[assignments[g]] @ x`."""

    names: ClassVar[tuple[str, ...]] = ("covariances", "transforms")
    shared_names = ("transforms",)

    def __init__(self, values: Array, transforms: Array, assignments: Array) -> None:
        self.values, self.transforms, self.assignments = values, transforms, assignments

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, Any], shape: tuple[int, ...], settings: Any
    ) -> Self:
        size, n_transforms = shape[-1], settings.n_transforms
        values = check_variances(arrays["covariances"], "covariances", shape)
        transforms = check_parameter(
            arrays["transforms"], "transforms", (n_transforms, size, size)
        )
        if not np.linalg.slogdet(transforms)[0].all():
            raise ValueError("transforms must be invertible.")
        assignments = np.zeros(shape[:-1])
        if "assignments" in cls.names:
            assignments = check_parameter(
                arrays["assignments"], "assignments", shape[:-1]
            )
        if not np.isin(assignments, np.arange(n_transforms)).all():
            raise ValueError(
                f"assignments must be integers from 0 to {n_transforms - 1}."
            )
        return cls(
            values.reshape(-1, size), transforms, assignments.astype(int).ravel()
        )

    @classmethod
    def from_variances(cls, variances: Array, settings: Any) -> Self:
        transforms = np.tile(np.eye(variances.shape[1]), (settings.n_transforms, 1, 1))
        return cls(variances, transforms, np.zeros(len(variances), int))

    def arrays(self, shape: tuple[int, ...]) -> dict[str, Array]:
        arrays = {
            "covariances": self.values.reshape(shape),
            "transforms": self.transforms,
            "assignments": self.assignments.reshape(shape[:-1]),
        }
        return {name: arrays[name] for name in self.names}

    @cached_property
    def _groups(self) -> list[tuple[int, Array]]:
        return _groups(self.assignments)

    @cached_property
    def _inverses(self) -> Array:
        return np.linalg.inv(self.transforms)

    @cached_property
    def _log_jacobians(self) -> Array:
        return np.linalg.slogdet(self.transforms)[1]

    def dense(self) -> Array:
        roots = self._inverses[self.assignments] * np.sqrt(self.values)[:, None]
        return roots @ roots.mT

    @cached_property
    def variances(self) -> Array:
        result = np.empty_like(self.values)
        for index, members in self._groups:
            largest = self.values[members].max(axis=0)
            roots = self._inverses[index] * np.sqrt(largest)
            result[members] = self.values[members] / largest @ roots.T**2
        return result

    @cached_property
    def whiteners(self) -> Array:
        """Square roots of the precisions, though not triangular ones."""
        return self.transforms[self.assignments] / np.sqrt(self.values)[..., None]

    @cached_property
    def log_determinants(self) -> Array:
        jacobians = self._log_jacobians[self.assignments]
        return np.log(self.values).sum(axis=1) - 2 * jacobians

    def colour(self, noise: Array, gaussians: Array) -> Array:
        noise = Diagonal(self.values).colour(noise, gaussians)
        for index, rows in _groups(self.assignments[gaussians]):
            noise[rows] = noise[rows] @ self._inverses[index].T
        return noise

    def scorer(self, means: Array) -> Scorer:
        scorers = [
            transformed_scorer(
                means[members],
                self.transforms[index],
                self.values[members],
                self._log_jacobians[index],
            )
            for index, members in self._groups
        ]

        def score(frames: Array) -> Array:
            table = np.empty((len(means), len(frames)))
            for (_, members), scorer in zip(self._groups, scorers):
                table[members] = scorer(frames)
            return table

        return scorers[0] if len(scorers) == 1 else score

    def update(self, counts: Array, scatter: Array, constraints: Constraints) -> Self:
        seen = np.flatnonzero(counts > 0)
        matrices = scatter[seen] / counts[seen, None, None]
        # A variance below this is rounding in the transformed matrix.
        np.einsum("gii->gi", matrices)[...] *= 1 + 1e-13
        fixed = self.values[seen] if "covariances" in constraints.frozen else None
        values, transforms = self.values.copy(), self.transforms.copy()
        assigned = self.assignments[seen]

        def view(index: int, members: Any) -> Diagonalization:
            weights = counts[seen][members]
            return Diagonalization(
                transforms[index].copy(),
                matrices[members],
                weights / weights.sum(),
                constraints.floor,
                None if fixed is None else fixed[members],
            )

        assigning = len(transforms) > 1 and "assignments" not in constraints.frozen
        if "transforms" not in constraints.frozen:
            idle = np.setdiff1d(np.arange(len(transforms)), assigned)
            for heir in idle if assigning else ():
                # The fullest group hands the Gaussians of one kind to an idle one.
                donor, members = max(_groups(assigned), key=lambda g: len(g[1]))
                if len(members) < 2:
                    break
                assigned[members[_one_side(view(donor, members))]] = heir
                transforms[heir] = transforms[donor]
            for index, members in _groups(assigned):
                best = view(index, members).improved(_STEPS)
                transforms[index] = best.transform
                if fixed is None:
                    # Row i keeps the units, and so the floor, of feature i.
                    transforms[index] *= np.sqrt(constraints.floor / best.row_floors)[
                        :, None
                    ]
        if assigning:
            losses = np.array([view(i, ...).losses for i in range(len(transforms))])
            losses[assigned, np.arange(len(seen))] -= 1e-6
            assigned = losses.argmin(axis=0)
        for index, members in _groups(assigned):
            values[seen[members]] = view(index, members).variances
        assignments = self.assignments.copy()
        assignments[seen] = assigned
        return type(self)(values, transforms, assignments)

    def take(self, gaussians: Array) -> Self:
        return type(self)(
            self.values[gaussians], self.transforms, self.assignments[gaussians]
        )

    def n_parameters(self, frozen: frozenset[str]) -> int:
        size = self.values.shape[1]
        own = 0 if "covariances" in frozen else size
        # Free variances absorb the length of each row.
        shared = 0 if "transforms" in frozen else size * size - own
        full = size * (size + 1) // 2
        return sum(min(len(m) * own + shared, len(m) * full) for _, m in self._groups)

    def layout(self, shape: tuple[int, ...]) -> list[tuple[str, Array | None]]:
        return [("covariances", None), ("transforms", None)]

    def mean_gradient(self, first: Array, natural: bool) -> Array:
        result = np.empty_like(first)
        for index, members in self._groups:
            transform = self.transforms[index]
            inner = Diagonal(self.values[members]).mean_gradient(
                first[:, members] @ transform.T, natural
            )
            result[:, members] = inner if natural else inner @ transform
        return result

    def gradient(self, counts: Array, second: Array, natural: bool) -> Array:
        """Differentiate by the variances, and then by the entries of the transforms."""
        spreads = np.empty(second.shape[:-1])
        by_entry = np.zeros((len(counts), *self.transforms.shape))
        identity = np.eye(self.values.shape[1])
        for index, members in self._groups:
            transform, values = self.transforms[index], self.values[members]
            products = transform @ second[:, members]
            spreads[:, members] = np.einsum("sgij,ij->sgi", products, transform)
            total = counts[:, members].sum(axis=1)[:, None, None]
            slope = total * self._inverses[index].T
            slope -= np.einsum("sgij,gi->sij", products, 1 / values)
            if natural:
                # By E in (I + E) @ transform, over the root of its information.
                information = (1 / values).T @ values / len(values) + identity
                slope = slope @ transform.T / np.sqrt(information)
            by_entry[:, index] = slope
        by_variance = Diagonal(self.values).gradient(counts, spreads, natural)
        return np.hstack([g.reshape(len(counts), -1) for g in (by_variance, by_entry)])

    def gradient_labels(self, gaussians: list[str], features: list[str]) -> list[str]:
        axes = [f"axis{i}" for i in range(len(features))]
        rows = [f"transform{t}_{a}" for t in range(len(self.transforms)) for a in axes]
        return [f"{g}_{axis}" for g in gaussians for axis in axes] + [
            f"{row}_{feature}" for row in rows for feature in features
        ]


class AssignedTransforms(SharedTransforms):
    """A pool of several transforms, in which the assignments are a parameter too."""

    names = (*SharedTransforms.names, "assignments")


def _groups(assignments: Array) -> list[tuple[int, Array]]:
    """List the transforms in use, each with the positions that use it."""
    return [(i, np.flatnonzero(assignments == i)) for i in np.unique(assignments)]


def _one_side(group: Diagonalization) -> Array:
    """Part a group along the main axis of the correlations that it leaves."""
    points = group.correlations().reshape(len(group.proportions), -1)
    points -= group.proportions @ points
    gram = points @ points.T
    roots = np.sqrt(group.proportions)
    axis = np.linalg.eigh(gram * roots * roots[:, None])[1][:, -1]
    side = gram @ (roots * axis) > 0
    return side != side[0]
