"""A product of potentials, and its maximum-likelihood fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy.optimize import minimize

from ..._data import Array
from ..._jit.pseudo_likelihood import pseudo_likelihood
from .._inference._approximate import Loopy
from .._inference._engines import make_engine
from .._inference._factor_graph import Engine, Scopes, log_table
from .._static._evidence import Evidence, States

# The pseudo-likelihood drops a node's term where it or a neighbour is missing. That can
# bias the fit, so each node must keep this fraction of the rows.
_LEAST_KEPT = 0.8


@dataclass(frozen=True, eq=False)
class MarkovModel:
    """Answers `BaseNetwork`'s questions. Only `log_likelihoods` is normalised."""

    states: States
    scopes: Scopes
    log_tables: list[Array]
    method: str
    options: dict[str, Any]
    continuous = ()

    @property
    def width(self) -> int:
        return sum(map(len, self.states.values()))

    def engine(self, soft: Any = ()) -> Engine:
        sizes = map(len, self.states.values())
        scopes = [*self.scopes, *((v,) for v in soft)]
        return make_engine(self.method, sizes, scopes, **self.options)

    def nothing_known(self, n_rows: int) -> Evidence:
        return Evidence(np.full((n_rows, len(self.states)), -1), np.empty((n_rows, 0)))

    def _ask(self, question: str, evidence: Evidence, *extra: Any) -> Any:
        tables = [*self.log_tables, *map(log_table, evidence.soft.values())]
        method = getattr(self.engine(evidence.soft), question)
        return method(tables, evidence.codes, *extra)

    @cached_property
    def log_partition(self) -> float:
        return _checked(self._ask("log_partition", self.nothing_known(1))[0])

    def log_likelihoods(self, evidence: Evidence) -> Array:
        total = self.log_partition
        return self._ask("log_partition", evidence) - total

    def marginals(self, evidence: Evidence) -> tuple[Array, list[Array]]:
        return self._ask("marginals", evidence)

    def most_probable(self, evidence: Evidence) -> tuple[Array, Evidence]:
        values, codes = self._ask("most_probable", evidence)
        return values, replace(evidence, codes=codes)

    def sample(self, n_samples: int, rng: np.random.Generator) -> Evidence:
        evidence = self.nothing_known(n_samples)
        values, codes = self._ask("sample", evidence, rng)
        _checked(values[0])
        return replace(evidence, codes=codes)


def _checked(log_partition: float) -> float:
    if log_partition == -np.inf:
        raise ValueError(
            "The potentials contradict each other: their product is 0 for every joint "
            "state."
        )
    return float(log_partition)


class Likelihood:
    """The penalised log likelihood of a row, as a function of the log potentials."""

    def __init__(self, engine: Engine, codes: Array, weights: Array, alpha: float):
        self.engine = engine
        self.alpha, weights = alpha / weights.sum(), weights / weights.sum()
        self.ends = np.cumsum([prod(shape) for shape in engine.shapes])
        self._read(codes, weights)

    def _read(self, codes: Array, weights: Array) -> None:
        engine = self.engine
        # Complete rows need no inference, and count the same at every step.
        whole = (codes >= 0).all(axis=1)
        self.counts = np.concatenate(
            [
                np.bincount(
                    np.ravel_multi_index(tuple(codes[:, scope][whole].T), shape),
                    weights[whole],
                    prod(shape),
                )
                for scope, shape in zip(engine.scopes, engine.shapes)
            ]
        )
        self.codes, self.weights = codes[~whole], weights[~whole]

    def tables(self, logs: Array) -> list[Array]:
        parts = np.split(logs, self.ends[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self.engine.shapes)]

    def loss(self, logs: Array) -> tuple[float, Array]:
        """Return the negated objective and its gradient."""
        tables = self.tables(logs)
        value = logs @ (0.5 * self.alpha * logs - self.counts)
        gradient = self.alpha * logs - self.counts
        free = np.full((1, self.codes.shape[1]), -1)
        for sign, codes, weights in (
            (1, free, np.ones(1)),
            (-1, self.codes, self.weights),
        ):
            if len(codes):
                totals, counts = self.engine.posteriors(tables, codes, weights)
                value += sign * weights @ totals
                gradient += sign * np.concatenate([c.ravel() for c in counts])
        return value, gradient

    def maximize(
        self, start: Array, max_iter: int, tol: float
    ) -> tuple[list[Array], list[float], bool]:
        """Return the log tables, the objective at each step, and if `tol` was met."""
        history: list[float] = []
        result = minimize(
            self.loss,
            start,
            jac=True,
            method="L-BFGS-B",
            callback=lambda intermediate_result: history.append(
                -intermediate_result.fun
            ),
            options={"maxiter": max_iter, "gtol": tol, "ftol": 0, "maxcor": 20},
        )
        converged = bool(abs(result.jac).max() <= tol)
        return self.tables(result.x), history or [-result.fun], converged


class PseudoLikelihood(Likelihood):
    """The sum of each node's log probability given the rest. It needs no inference."""

    engine: Loopy

    def _read(self, codes: Array, weights: Array) -> None:
        self.codes, self.weights = np.ascontiguousarray(codes), weights
        self.usable = np.ones(codes.shape, bool)
        for scope in self.engine.scopes:
            self.usable[:, scope] &= (codes[:, scope] >= 0).all(axis=1, keepdims=True)

    def loss(self, logs: Array) -> tuple[float, Array]:
        gradient = np.zeros(len(logs))
        value = pseudo_likelihood(
            self.engine.graph, logs, self.codes, self.usable, self.weights, gradient
        )
        return 0.5 * self.alpha * logs @ logs - value, self.alpha * logs - gradient


def choose_objective(
    engine: Engine, codes: Array, weights: Array, alpha: float
) -> Likelihood:
    """Prefer the pseudo-likelihood to Bethe's estimate: only it is consistent."""
    if isinstance(engine, Loopy):
        pseudo = PseudoLikelihood(engine, codes, weights, alpha)
        if (pseudo.weights @ pseudo.usable).min() >= _LEAST_KEPT:
            return pseudo
    return Likelihood(engine, codes, weights, alpha)
