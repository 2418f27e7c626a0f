"""Learning the graph of one directed Gaussian."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._data import Array, Sequences
from .._emissions import Full, Gaussians
from .._emissions._covariance import floor_matrices
from .._emissions._directed import DirectedCovariance
from .._emissions._graphs import correlations
from .._jit import directed as kernels
from .._models import IndependentModel
from .._training import Constraints, Statistics, floor_fraction, run_em
from ._residuals import floor_factor

# With missing values, the graph settles long before the parameters do.
_MAX_STEPS, _TOL = 30, 1e-3


@dataclass(frozen=True)
class Search:
    """`penalty` is what an edge must gain a row. An `order` of None is searched for."""

    limit: int
    penalty: float
    order: Array | None

    def run(
        self, matrices: Array, weights: Array, hint: Array | None = None
    ) -> tuple[Array, Array]:
        """Return a graph and its order. `hint` is an order to go on from."""
        problem, budget = (correlations(matrices), weights), (self.limit, self.penalty)
        if self.order is not None:
            starts = [self.order]
        else:
            own = np.arange(matrices.shape[1])
            starts = [own if hint is None else hint, own[::-1], _tree_order(*problem)]
        best = -np.inf
        for order in map(np.array, starts):
            if self.order is None:
                kernels.improve_order(*problem, order, *budget)
            graph, scores = kernels.choose_parents(*problem, order, *budget)
            # Equivalent graphs tie, and rounding must not choose among them.
            if scores.sum() > best + 1e-8:
                best, result = scores.sum(), (graph, order)
        return result


def _tree_order(matrices: Array, weights: Array) -> Array:
    """Grow the best spanning tree, which is the best graph of one parent each."""
    information = -np.tensordot(weights, np.log(np.maximum(1 - matrices**2, 1e-15)), 1)
    order, links = [0], np.full(len(information), -np.inf)
    while len(order) < len(links):
        links = np.maximum(links, information[order[-1]].round(10))
        links[order] = -np.inf
        order.append(int(links.argmax()))
    return np.array(order)


def unfitted(graph: Array, constraints: Constraints) -> Gaussians:
    """Return independent features, free to use the edges of `graph`."""
    assert constraints.summary is not None
    variances = np.maximum(
        constraints.summary.std**2 * constraints.summary.varies, constraints.floor
    )
    covariance = DirectedCovariance(
        np.zeros((1, *graph.shape)), variances[None], graph, len(graph) - 1
    )
    return Gaussians(constraints.summary.mean[None], covariance, (len(graph),))


def residual_floor(
    model: IndependentModel, data: Sequences, constraints: Constraints
) -> Array:
    """Lower the floor of each family in which it may have overruled the data."""
    assert isinstance(model.emission, Gaussians)
    assert constraints.summary is not None
    covariance, scale = model.emission.covariance, constraints.summary.scale
    assert isinstance(covariance, DirectedCovariance)
    factors, rows = np.ones(len(scale)), data.frames
    for child in np.flatnonzero(covariance.noise[0] < 100 * constraints.floor):
        if (parents := np.flatnonzero(covariance.edges[0, child])).size:
            own = rows[:, child], rows[:, parents], data.weights, scale[child]
            # The floor holds in every direction, so the parents' must fall too.
            family = [child, *parents]
            factors[family] = np.minimum(factors[family], floor_factor(*own))
    return np.maximum(constraints.floor * factors, floor_fraction(0) * scale**2)


class _StructuralEM(IndependentModel):
    """Each M-step chooses the graph anew, from the expected moments."""

    def __init__(
        self, emission: Gaussians, search: Search, found: tuple[Array, Array]
    ) -> None:
        super().__init__(emission)
        self.gaussian, self.search, self.found = emission, search, found

    def update(self, statistics: Statistics, constraints: Constraints) -> _StructuralEM:
        means, shape = self.gaussian.means, self.gaussian.shape
        full = Gaussians(means, Full(np.eye(shape[0])[None])).update(
            statistics, constraints
        )
        found = self.search.run(full.covariance.dense(), np.ones(1), self.found[1])
        blank = Gaussians(means, unfitted(found[0], constraints).covariance, shape)
        return _StructuralEM(blank.update(statistics, constraints), self.search, found)


def likeliest_graph(
    data: Sequences, search: Search, constraints: Constraints
) -> tuple[Array, Array]:
    """Return the graph and order of the best penalised likelihood found."""
    empty = np.zeros((data.n_features, data.n_features), bool)
    start = _StructuralEM(
        unfitted(empty, constraints), search, (empty, np.arange(data.n_features))
    )
    return run_em(start, data, constraints, max_iter=_steps(data), tol=_TOL).model.found


def discriminative_graph(
    data: Sequences, labels: Array, search: Search, constraints: Constraints
) -> tuple[Array, Array]:
    """Maximise the sum over children of I(child; parents | class) - I(child; parents).

    The penalty is counted for each class after the first.
    """
    parts = [data.take(labels == label) for label in np.unique(labels)]
    counts = np.array([part.total_weight for part in parts])
    priors = counts / counts.sum()
    fits = [_full_gaussian(part, constraints) for part in parts]
    own = np.concatenate([fit.covariance.dense() for fit in fits])
    gaps = np.concatenate([fit.means for fit in fits])
    gaps -= gaps[0].copy()
    gaps -= priors @ gaps
    within = np.tensordot(priors, own, 1)
    total = within + gaps.T * priors @ gaps
    # One borrowed row keeps a tiny class from showing perfect correlations.
    own += (within - own) / (1 + counts / constraints.one_frame)[:, None, None]
    matrices = floor_matrices(np.concatenate([own, total[None]]), constraints.floor)
    search = replace(search, penalty=search.penalty * (len(parts) - 1))
    return search.run(matrices, np.append(priors, -1.0))


def _full_gaussian(data: Sequences, constraints: Constraints) -> Gaussians:
    flat = unfitted(np.zeros((data.n_features, data.n_features), bool), constraints)
    start = IndependentModel(Gaussians(flat.means, Full(flat.covariance.dense())))
    fitted = run_em(
        start, data, constraints, max_iter=_steps(data), tol=_TOL
    ).model.emission
    assert isinstance(fitted, Gaussians)
    return fitted


def _steps(data: Sequences) -> int:
    return _MAX_STEPS if data.has_missing else 1
