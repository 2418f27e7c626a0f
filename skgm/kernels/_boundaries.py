"""The linear boundaries of a score space: each class against the rest, or pairs."""

from __future__ import annotations

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from .._data import Array, Labels
from ._svm import Solution, fit_linear_svms
from ._whitening import whiten

# The spread given to learned log posteriors, beside score vectors of length 1.
_SIDE_SPREAD = 0.5


class Problem(NamedTuple):
    """All that training needs but the scores. `side` has log posteriors to weigh."""

    labels: Labels
    C: float
    side: Array | None
    variable: bool


class Trained(NamedTuple):
    """`reach` is each SVM's margin, and `units` are what a later fit can keep."""

    solution: Solution
    beta: Array
    reach: Array
    units: Any = None


def _spread(vectors: Array, weights: Array) -> float:
    """Return the root mean square distance from the mean."""
    gaps = vectors - np.average(vectors, axis=0, weights=weights)
    spread = float(np.sqrt(np.average((gaps**2).sum(axis=1), weights=weights)))
    # As for features, anything less counts as constant.
    return spread if spread > 1e-100 else 0.0


def side_factor(side: Array, weights: Array) -> float:
    """Return what scales log posteriors to stand beside score vectors."""
    spread = _spread(side, weights)
    return _SIDE_SPREAD / spread if spread > 1e-9 else 0.0


def _with_side(vectors: Array, side: Array, weights: Array) -> tuple[Array, float]:
    """Append the columns of `side`, and return what they were multiplied by."""
    factor = side_factor(side, weights)
    return np.column_stack([vectors, factor * side]), factor


def before_metric(space: Any, weights: Array) -> Array:
    """Move rows of weights back through the selection and the metric, both linear."""
    weights = weights.copy()
    whiten(weights, space.whiteners_)
    result = np.zeros((len(weights), len(space.support_)))
    result[:, space.support_] = weights * space.scale_
    return result


class Joint:
    """Each class against the rest, in the space of all the models."""

    def __init__(self, space: Any) -> None:
        self.n_classes = len(space.classes_)

    def contrasts(self) -> Array:
        """Return each boundary's weights on the classes, (n_boundaries, n_classes)."""
        return (
            np.array([[-1.0, 1.0]]) if self.n_classes == 2 else np.eye(self.n_classes)
        )

    def train(self, rows: Array, problem: Problem, units: Any = None) -> Trained:
        labels, contrasts, width = problem.labels, self.contrasts(), rows.shape[1]
        if problem.side is not None:
            side = problem.side @ contrasts.T
            rows, factor = _with_side(rows, side, labels.weights)
        targets = contrasts[:, labels.codes] > 0
        fit = fit_linear_svms(rows, targets, problem.C * labels.weights)
        beta = np.zeros(contrasts.shape)
        if problem.side is not None:
            beta = factor * fit.coef[:, width:] @ contrasts
        return Trained(fit._replace(coef=fit.coef[:, :width]), beta, np.ones(len(beta)))

    def weights(self, coef: Array) -> Any:
        """Return the boundaries' weights on the columns of the score space."""
        return coef

    def decisions(self, margins: Array) -> Array:
        """Return one score a class, of which the largest wins."""
        return margins @ self.contrasts() / 2 if self.n_classes == 2 else margins

    def confidences(self, margins: Array, reach: Array) -> Array:
        """Return scores with the same winner, fit to be scaled into log odds."""
        return self.decisions(margins)


class Pairwise:
    """One boundary for each pair i < j, in the linear space of its two models."""

    def __init__(self, space: Any) -> None:
        self.n_classes, self.bounds = len(space.classes_), space.bounds_
        self.pairs = list(combinations(range(self.n_classes), 2))
        # The metric may scale each log likelihood differently, but a ratio needs one.
        scales = space.scale_[: self.n_classes]
        self.ratio_scale = scales[scales > 0].mean() if scales.any() else 1.0
        self._rescale = self.ratio_scale / np.where(scales > 0, scales, np.inf)
        # Models with learned graphs differ in size, so zeros fill the difference.
        self._width = 1 + 2 * np.diff(self.bounds).max()

    def contrasts(self) -> Array:
        """Return each boundary's weights on the classes, (n_boundaries, n_classes)."""
        first, second = np.transpose(self.pairs)
        return np.eye(self.n_classes)[second] - np.eye(self.n_classes)[first]

    def _projection(self, i: int, j: int) -> csr_array:
        """Return the map to [log p_j - log p_i, derivatives of j, -those of i]."""
        own, other = (np.arange(*self.bounds[k : k + 2]) for k in (j, i))
        values = np.repeat(
            [self._rescale[j], -self._rescale[i], 1, -1], [1, 1, len(own), len(other)]
        )
        places = np.r_[0, np.arange(len(values) - 1)], np.r_[j, i, own, other]
        return csr_array((values, places), shape=(self._width, self.bounds[-1]))

    def train(self, rows: Array, problem: Problem, units: Any = None) -> Trained:
        labels, contrasts = problem.labels, self.contrasts()
        coef = np.zeros((len(self.pairs), self._width))
        intercept, beta = np.zeros((2, len(self.pairs)))
        duals, sizes = np.zeros((len(self.pairs), len(rows))), []
        first, objective = int(problem.variable), 0.0
        for pair, (i, j) in enumerate(self.pairs):
            used = (labels.codes == i) | (labels.codes == j)
            weights = labels.weights[used]
            vectors = rows[used] @ self._projection(i, j).T
            ratios, vectors = vectors[:, :1] / self.ratio_scale, vectors[:, first:]
            # At unit mean length, C means what it does in the joint space. With w1
            # held, the margin to reach must likewise be in the ratio's own units.
            reach = _spread(ratios, weights) if problem.variable else 1.0
            own = _spread(vectors, weights) or 1.0, reach or 1.0
            length, reach = own if units is None else units[pair]
            sizes.append((length, reach))
            mean = np.average(vectors, axis=0, weights=weights)
            vectors = (vectors - mean) / length
            if problem.side is not None:
                side = problem.side[used] @ contrasts[pair, :, None]
                vectors, factor = _with_side(vectors, side, weights)
            fit = fit_linear_svms(
                vectors,
                labels.codes[None, used] == j,
                problem.C * weights,
                ratios[:, 0] / reach if problem.variable else None,
            )
            coef[pair, :first] = 1 / self.ratio_scale
            coef[pair, first:] = reach / length * fit.coef[0, : len(mean)]
            intercept[pair] = reach * fit.intercept[0] - coef[pair, first:] @ mean
            if problem.side is not None:
                beta[pair] = reach * factor * fit.coef[0, -1]
            duals[pair, used] = fit.duals[0] / reach
            objective += fit.objective
        solution = Solution(coef, intercept, duals, objective)
        return Trained(
            solution, beta[:, None] * contrasts, np.array(sizes)[:, 1], sizes
        )

    def weights(self, coef: Array) -> Any:
        """Return the boundaries' weights on the columns of the score space."""
        maps = (self._projection(*pair) for pair in self.pairs)
        return vstack([csr_array(w[None]) @ m for w, m in zip(coef, maps)], "csr")

    def decisions(self, margins: Array) -> Array:
        """Return one score a class, of which the largest wins."""
        contrasts = self.contrasts()
        if self.n_classes == 2:
            return margins @ contrasts / 2
        votes = (margins > 0) @ contrasts.clip(0) - (margins <= 0) @ contrasts.clip(
            -1, 0
        )
        # Margins break ties, but can never outweigh a vote.
        return votes + np.arctan(margins @ contrasts) / 4

    def confidences(self, margins: Array, reach: Array) -> Array:
        """Return each class's worst margin, since votes say little of certainty."""
        sides = self.contrasts().T / reach
        worst = np.column_stack(
            [(margins[:, s != 0] * s[s != 0]).min(1) for s in sides]
        )
        # Where every class loses to another, the vote's winner must still lead.
        winners = np.arange(len(worst)), self.decisions(margins).argmax(axis=1)
        best = worst.max(axis=1)
        worst[winners] = np.where(best > 0, best, best + 1e-3 * (best < 0))
        return worst / 2


def boundaries_of(space: Any) -> Joint | Pairwise:
    """Return the kind of boundaries that a classifier's score space was made for."""
    return Joint(space) if space.normalize else Pairwise(space)
