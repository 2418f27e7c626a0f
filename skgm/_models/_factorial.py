"""Independent chains whose emissions add, with exact or variational inference."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from .._chains._product import Forward, ProductChain
from .._data import Array, Sequences
from .._emissions import Gaussians, Tied
from .._emissions._additive import Additive
from .._training import (
    Constraints,
    Parameter,
    Statistics,
    segment_sums,
)
from ._causal import DelayedFilter, Forecast
from ._chain_model import clamp
from ._model import Model

# Smoothing holds three tables of this many numbers: 2.4 GB.
_MAX_CELLS = 100_000_000
# In the first sweeps, this share of the other chains' spread counts as noise. Else the
# first chain would explain all that it could, and the others could not dislodge it.
_COOLING = (1.0, 0.5, 0.2, 0.05)


class FactorialModel(Model):
    """Exact inference. Known states have shape (n_frames, n_chains)."""

    emission: Additive

    def __init__(self, product: ProductChain, emission: Additive) -> None:
        super().__init__(emission)
        self.product = product

    @property
    def width(self) -> int:
        return self.emission.width + 3 * len(self.product.joint)

    def arrays(self) -> dict[str, Array]:
        return self.product.arrays() | self.emission.arrays()

    def table(self, block: Sequences) -> Array:
        joint = self.product.joint
        if (size := block.n_frames * len(joint)) > _MAX_CELLS:
            raise ValueError(
                f"Exact inference over {block.n_frames:,} frames of {len(joint):,} "
                f"joint states needs tables of {size:,} numbers, over the limit of "
                f"{_MAX_CELLS:,}. Use inference='variational', or shorter sequences."
            )
        table = self.emission.score(block)[0]
        if block.states is not None:
            for known, own in zip(block.states.T, joint.T):
                table[(known >= 0) & (known != own[:, None])] = -np.inf
        return table

    def filters(
        self, block: Sequences, start: Array | None = None
    ) -> Iterator[Forward]:
        """Yield the exact forward pass of a block or, if it is long, of its pieces."""
        for window in block.pieces(3 * len(self.product.joint)):
            run = self.product.forward(self.table(window), window.offsets, start)
            start = run.log_ahead[0]
            yield run

    def posteriors(self, block: Sequences) -> Array:
        """Return those of shape (n_frames, n_chains, n_states)."""
        return self.product.by_chain(self.unit_posteriors(block)[0].T)

    def causal(self, lag: int = 0) -> FactorialFilter:
        return FactorialFilter(self, lag)

    def forecast(self, first: Array, n_steps: int, joint: Any = None) -> Forecast:
        """Predict from the next frames' probabilities (n_sequences, n_units).

        The chains are independent there, unless `joint` has those of the joint states.
        """
        product, means, steps = self.product, self.emission.means, []
        move = block_diag(*(chain.transmat for chain in product.chains))
        # About each chain's own centre, the spread cannot cancel against an offset.
        gaps = np.vstack([means[u] - means[u].mean(axis=0) for u in product.units])
        squares, marginals = gaps**2 + self.emission.variances, first
        for _ in range(n_steps):
            # `gaps` are now their expectations, given the first frame's units.
            spread = marginals @ squares
            if joint is None:
                spread -= sum((first[:, u] @ gaps[u]) ** 2 for u in product.units)
            else:
                spread += joint @ (product.design @ gaps) ** 2 - first @ gaps**2
                spread -= (first @ gaps) ** 2
            spread = np.maximum(spread, marginals @ self.emission.variances)
            steps.append((marginals @ means, spread, product.by_chain(marginals)))
            marginals, gaps = marginals @ move, move @ gaps
        return Forecast(*(np.concatenate(np.stack(own, 1)) for own in zip(*steps)))

    def log_likelihoods(self, block: Sequences) -> tuple[Array, Array]:
        scores = np.concatenate([run.scores for run in self.filters(block)])
        return np.add.reduceat(scores, block.offsets[:-1]), np.ones(len(block), bool)

    def unit_posteriors(self, block: Sequences) -> tuple[Array, Any]:
        """Return those of the units (n_units, n_frames), and of the joint states."""
        joint = self.product.smooth(self.table(block), block.offsets)[0]
        return self.product.design.T @ joint, joint

    def viterbi(self, block: Sequences) -> tuple[Array, Array]:
        return self.product.viterbi(self.table(block), block.offsets)

    def impute(self, block: Sequences) -> Array:
        return self.emission.joint.impute(block, self.unit_posteriors(block)[1])

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        joint, edges, totals = self.product.smooth(self.table(block), block.offsets)
        starts = joint.T[block.offsets[:-1]] @ self.product.design
        joint *= block.frame_weights
        own = _weighted(block, pooled, starts, edges, totals)
        return own | self.emission.statistics(block, joint, None, pooled)

    def occupancy(self, statistics: Statistics) -> Array:
        return self.product.padded(statistics["counts"][0])

    def own_statistics(self, occupancy: Array, statistics: Statistics) -> Statistics:
        product, counts = self.product, occupancy[self.product.live][None]
        n_sequences = statistics["starts"].sum() / statistics["counts"].sum()
        edges = [
            row[chain.graph.sources] * chain.graph.probabilities
            for row, chain in zip(occupancy, product.chains)
        ]
        return self.emission.own_statistics({"counts": counts}) | {
            "starts": product.arrays()["startprob"][product.live][None] * n_sequences,
            "transitions": np.concatenate(edges)[None],
        }

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        model = super().update(statistics, constraints)
        model.product = self.product.update(statistics, constraints)
        return model

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        return self.emission.parameters(frozen) + self.product.parameters()


class FactorialFilter(DelayedFilter):
    """`log_predicted_` has the log probabilities of the next joint state."""

    def __init__(self, model: FactorialModel, lag: int) -> None:
        super().__init__(model, lag)
        self.log_predicted_ = model.product.log_start

    @property
    def side_by_side(self) -> bool:  # type: ignore[override]
        """The blocks of a variational model are too large for joint states."""
        return not self._model.is_approximate

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self._model.product.live.shape

    def step(self, chunk: Sequences) -> tuple[Array, Array]:
        product, rows, scores = self._model.product, [], []
        for run in self._model.filters(chunk, self.log_predicted_.copy()):
            rows.append(product.by_chain(run.probabilities() @ product.design))
            scores.append(run.scores)
        self.log_predicted_ = run.log_ahead if len(chunk) > 1 else run.log_ahead[0]
        return np.concatenate(rows), np.concatenate(scores)

    def smooth_first(self, chunk: Sequences, ends: bool) -> Array:
        product, table = self._model.product, self._model.table(chunk)
        joint = product.smooth(table, chunk.offsets, self.log_predicted_.copy())[0]
        return product.padded(joint[:, 0] @ product.design)

    def forecast(self, future: Sequences, spread: bool) -> Forecast:
        joint = np.exp(np.atleast_2d(self.log_predicted_))
        first = joint @ self._model.product.design
        return self._model.forecast(first, future.lengths[0], joint)


class MeanFieldModel(FactorialModel):
    """The posterior is taken to be a product of one Markov chain for each chain.

    The number of sweeps is fixed, so that no sequence's result depends on another.
    """

    # Each E-step starts afresh and may find a worse posterior, so the bound can fall.
    patience = 5
    is_approximate = True
    is_normalized = False

    def __init__(
        self, product: ProductChain, emission: Additive, n_sweeps: int
    ) -> None:
        super().__init__(product, emission)
        self.n_sweeps = n_sweeps

    @property
    def width(self) -> int:
        return 2 * self.emission.width

    def _sweep(self, block: Sequences) -> tuple[Array, Array, Array]:
        """Return the units' posteriors, edge counts, and -KL(posterior, prior)."""
        product, means = self.product, self.emission.means
        marginals = np.repeat(1 / product.sizes, product.sizes)[:, None]
        marginals = marginals.repeat(block.n_frames, axis=1)
        gaps = [means[u] - means[u].mean(axis=0) for u in product.units]
        spreads = np.array([gap.T @ gap / len(gap) for gap in gaps])
        plain = replace(block, weights=np.ones(len(block)))
        each_chain = [self.emission.around(means[u]) for u in product.units]
        residuals = block.frames - marginals.T @ means
        edges, closeness = [], np.zeros(len(block))
        for left, heat in enumerate(
            (*_COOLING, *[0.0] * self.n_sweeps), -len(_COOLING)
        ):
            for m, (chain, units) in enumerate(zip(product.chains, product.units)):
                gaussians = each_chain[m]
                if heat:
                    others = heat * np.delete(spreads, m, axis=0).sum(axis=0)
                    # The load keeps the sum positive when the noise is next to nothing.
                    others += 1e-9 * np.diag(others.diagonal())
                    gaussians = Gaussians(
                        gaussians.means, Tied(self.emission.noise.dense() + others)
                    )
                own = _part(plain, residuals + marginals[units].T @ gaussians.means, m)
                table = gaussians.score(own)[0]
                last = left == self.n_sweeps - 1
                clamped = clamp(table.copy(), own)
                marginals[units], found = chain.smooth(clamped, own, not last)
                residuals = own.frames - marginals[units].T @ gaussians.means
                if last:
                    edges.append(found["transitions"])
                    closeness += found["log_likelihood"]
                    closeness -= _expected(table, marginals[units], block)
        return marginals, np.hstack(edges), closeness

    def _terms(
        self, block: Sequences, marginals: Array
    ) -> Iterator[tuple[int, Gaussians, Sequences, Array]]:
        """Split the expectation of any quadratic in the residual into a weighted sum.

        Under independence, it is the sum of those with one chain random and the others
        at their means, less n_chains - 1 times its value with all at their means.
        """
        means = self.emission.means
        residuals = block.frames - marginals.T @ means
        for units in self.product.units:
            own = _part(block, residuals + marginals[units].T @ means[units])
            yield 1, self.emission.around(means[units]), own, marginals[units]
        centre, ones = self.emission.around(0 * means[:1]), np.ones_like(marginals[:1])
        yield 1 - len(self.product.units), centre, _part(block, residuals), ones

    def _fit_of(self, block: Sequences, marginals: Array) -> Array:
        """Return each sequence's expected log density of its frames."""
        terms = self._terms(block, marginals)
        each = [n * _expected(g.score(own)[0], q, block) for n, g, own, q in terms]
        return np.sum(each, axis=0)

    def log_likelihoods(self, block: Sequences) -> tuple[Array, Array]:
        marginals, _, closeness = self._sweep(block)
        return closeness + self._fit_of(block, marginals), np.ones(len(block), bool)

    def unit_posteriors(self, block: Sequences) -> tuple[Array, Any]:
        return self._sweep(block)[0], None

    def forecasts(self, block: Sequences, future: Sequences, spread: bool) -> Forecast:
        """Start from the variational posterior, which needs no joint states."""
        last, product = self._sweep(block)[0].T[block.offsets[1:] - 1], self.product
        each = [last[:, u] @ c.transmat for u, c in zip(product.units, product.chains)]
        return self.forecast(np.hstack(each), future.lengths[0])

    def viterbi(self, block: Sequences) -> tuple[Array, Array]:
        """Decode each chain in turn, given the best paths of those before it."""
        marginals, means = self._sweep(block)[0], self.emission.means
        paths, priors = [], np.zeros(len(block))
        for chain, units in zip(self.product.chains, self.product.units):
            marginals[units] = 0.0
            own = _part(block, block.frames - marginals.T @ means)
            table = self.emission.around(means[units]).score(own)[0]
            scores, path = chain.viterbi(iter([table]), block)
            marginals[units] = np.eye(chain.n_states)[:, path]
            fit = _expected(table, marginals[units], block)
            priors += scores - fit
            paths.append(path)
        return priors + fit, np.column_stack(paths)

    def impute(self, block: Sequences) -> Array:
        marginals = self._sweep(block)[0]
        _, centre, residuals, ones = list(self._terms(block, marginals))[-1]
        filled = centre.impute(residuals, ones) + marginals.T @ self.emission.means
        return np.where(np.isnan(block.frames), filled, block.frames)

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        marginals, edges, closeness = self._sweep(block)
        weights, segments = block.frame_weights, block.segments(pooled)
        terms = [
            (n, gaussians.statistics(own, q * weights, None, pooled))
            for n, gaussians, own, q in self._terms(block, marginals)
        ]
        weighted = marginals * weights
        counts = segment_sums(weighted, segments)
        across = [weighted[:, a:b] @ marginals[:, a:b].T for a, b in pairwise(segments)]
        bounds = closeness + self._fit_of(block, marginals)
        seconds = [n * t["second"].sum(axis=1, keepdims=True) for n, t in terms]
        return _weighted(
            block, pooled, marginals.T[block.offsets[:-1]], edges, bounds
        ) | {
            "pairs": self.product.pairs(counts, np.array(across)),
            "counts": counts,
            "first": np.concatenate([t["first"] for _, t in terms[:-1]], axis=1),
            "second": np.sum(seconds, axis=0),
        }


def _part(block: Sequences, frames: Array, chain: int | None = None) -> Sequences:
    """Return the block with other frames, and the known states of one chain."""
    states = None if block.states is None or chain is None else block.states[:, chain]
    return replace(block, values=frames, states=states)


def _expected(table: Array, marginals: Array, block: Sequences) -> Array:
    return np.add.reduceat(np.einsum("kt,kt->t", table, marginals), block.offsets[:-1])


def _weighted(
    block: Sequences, pooled: bool, starts: Array, edges: Array, totals: Array
) -> Statistics:
    each = {"starts": starts, "transitions": edges, "log_likelihood": totals}
    return {name: block.weigh(rows, pooled) for name, rows in each.items()}
