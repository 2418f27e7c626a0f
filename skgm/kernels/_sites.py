"""Each distribution's own derivatives, of any order, at single frames."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import factorial

from .._data import Array
from .._emissions import Categorical, Diagonal, Gaussians, Regressions, Spherical
from .._jit import jets as kernels
from .._training import index_labels
from ._jets import Jets

# Given (frames, out), writes each frame's derivatives of its log density to a row.
LogJets = Callable[[Array, Array], Any]


class Sites:
    """A set of components, none of whose parameters has higher derivatives."""

    def __init__(self, components: Any, n_units: int) -> None:
        self.components, self.n_units = components, n_units

    def places(self, kind: str, labels: list[str]) -> tuple[Array, Array]:
        """Return each parameter's component, and its index among that one's.

        The component is -1 if several share it. The index is -1 if it has no higher
        derivatives.
        """
        return np.full(len(labels), -1), np.full(len(labels), -1)

    def prepare(self, unit: int, jets: Jets, natural: bool) -> LogJets:
        """Differentiate one component by the indices that `places` gave."""
        raise NotImplementedError


class DiagonalSites(Sites):
    """A Gaussian's indices are its means, and then its variances."""

    def places(self, kind: str, labels: list[str]) -> tuple[Array, Array]:
        units, indices = np.divmod(np.arange(len(labels)), len(labels) // self.n_units)
        return units, indices + (
            0 if kind == "means" else self.components.means.shape[1]
        )

    def prepare(self, unit: int, jets: Jets, natural: bool) -> LogJets:
        mean = self.components.means[unit]
        variances = self.components.covariance.values[unit]
        size, std = len(mean), np.sqrt(variances)
        spherical = isinstance(self.components.covariance, Spherical)
        units = np.append(1 / std, 1 / variances)
        if natural:
            units = np.repeat([1.0, np.sqrt(2 / size if spherical else 2)], size)
        # Each is a quadratic in one standardised feature z.
        features, factors = np.zeros(len(jets), int), np.zeros((3, len(jets)))
        for place, rows in jets.orders():
            n_means = (rows < size).sum(axis=1)
            n_variances = rows.shape[1] - n_means
            shared = spherical & (rows >= size)
            features[place] = np.where(shared[:, 0], size, rows[:, 0] % size)
            alike = (shared | (rows % size == rows[:, :1] % size)).all(axis=1)
            common = alike * (-1) ** n_variances * factorial(n_variances)
            common *= units[rows].prod(axis=1)
            constant = (n_means == 0) / (2 * np.maximum(n_variances, 1)) - (
                n_means == 2
            )
            factors[:, place] = common * [constant, n_means == 1, -0.5 * (n_means == 0)]
        # A derivative by a spherical variance alone sums over the features.
        pairs = [
            (column, feature)
            for column in np.flatnonzero(factors.any(axis=0))
            for feature in (
                range(size) if features[column] == size else [features[column]]
            )
        ]
        places = np.array(pairs, np.uint32).reshape(-1, 2)
        terms = np.ascontiguousarray(factors.T[places[:, 0]])
        return lambda x, out: kernels.quadratics((x - mean) / std, places, terms, out)


class CorrelatedSites(Sites):
    """The means, under any covariance structure."""

    def places(self, kind: str, labels: list[str]) -> tuple[Array, Array]:
        if kind == "means":
            return np.divmod(np.arange(len(labels)), self.components.means.shape[1])
        shape = self.components.shape[:-1]
        known = {name: unit for unit, name in enumerate(index_labels(shape))}
        owners = ["_".join(label.split("_")[: len(shape)]) for label in labels]
        units = np.array([known.get(owner, -1) for owner in owners], int)
        return units, np.full(len(labels), -1)

    def prepare(self, unit: int, jets: Jets, natural: bool) -> LogJets:
        mean = self.components.means[unit]
        covariance = self.components.covariance.take(np.array([unit]))
        directions = covariance.mean_gradient(np.eye(len(mean))[:, None], natural)[:, 0]
        matrix = covariance.dense()[0]
        std = np.sqrt(matrix.diagonal())
        correlations = matrix / std / std[:, None]
        moves = matrix @ directions / std[:, None]

        def differentiate(frames: Array, logs: Array) -> None:
            logs[:], seen = 0.0, ~np.isnan(frames)
            for pattern in seen[:1] if seen.all() else np.unique(seen, axis=0):
                chosen = (seen == pattern).all(axis=1)
                pulls = np.linalg.solve(
                    correlations[pattern][:, pattern], moves[pattern]
                )
                slopes = ((frames[chosen] - mean) / std)[:, pattern] @ pulls
                curvature = -moves[pattern].T @ pulls
                for place, rows in jets.orders():
                    if rows.shape[1] == 1:
                        logs[chosen, place] = slopes[:, rows[:, 0]]
                    elif rows.shape[1] == 2:
                        logs[chosen, place] = curvature[*rows.T]

        return differentiate


class CategoricalSites(Sites):
    """A state's indices are the logits of its symbols."""

    def places(self, kind: str, labels: list[str]) -> tuple[Array, Array]:
        return np.divmod(np.arange(len(labels)), self.components.n_symbols)

    def prepare(self, unit: int, jets: Jets, natural: bool) -> LogJets:
        plain = softmax_jets(self.components.emissionprob[unit], jets)
        factors = np.ones(len(jets))
        if natural:
            units = self.components.units[unit]
            for place, rows in jets.orders():
                factors[place] /= units[rows].prod(axis=1)
        return lambda x, out: np.multiply(plain(x[:, 0]) * factors, ~np.isnan(x), out)


def sites_of(components: Any, n_units: int) -> Sites:
    if isinstance(components, Categorical):
        return CategoricalSites(components, n_units)
    if isinstance(components, Gaussians) and not isinstance(components, Regressions):
        diagonal = type(components.covariance) in (Diagonal, Spherical)
        return (DiagonalSites if diagonal else CorrelatedSites)(components, n_units)
    return Sites(components, n_units)


def softmax_jets(probabilities: Array, jets: Jets) -> Callable[[Array], Array]:
    """Differentiate the log probabilities of outcomes by the outcomes' logits."""
    ratios = np.zeros((1, len(jets)))
    outcomes = np.full(len(jets), -1)
    for place, rows in jets.orders():
        ratios[0, place] = probabilities[rows[:, 0]] * (rows[:, 0] == rows[:, -1])
        if rows.shape[1] == 1:
            outcomes[place] = rows[:, 0]
    normaliser = jets.log(ratios)
    return lambda drawn: (drawn[:, None] == outcomes) - normaliser
