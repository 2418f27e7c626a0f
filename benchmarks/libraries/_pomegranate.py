"""pomegranate, on one batch and with its input checks off."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from pomegranate.distributions import Normal
from pomegranate.gmm import GeneralMixtureModel
from pomegranate.hmm import DenseHMM

from ..workloads import Problem
from . import Trainer

torch.set_default_dtype(torch.float64)
torch.set_grad_enabled(False)


class _EndlessHMM(DenseHMM):
    """Learns no exit probabilities, so that it is the same model as the others'."""

    def from_summaries(self) -> None:
        super().from_summaries()
        self.ends.zero_()
        self.edges.sub_(self.edges.logsumexp(1, keepdim=True))


def gmm_hmm(problem: Problem) -> Trainer:
    states = range(len(problem.start["means"]))
    return _trainer(
        problem, lambda: _chain(problem, [_mixture(problem, s) for s in states])
    )


def gaussian_hmm(problem: Problem) -> Trainer:
    return _trainer(problem, lambda: _chain(problem, _normals(problem)))


def mixture(problem: Problem) -> Trainer:
    return _trainer(problem, lambda: _mixture(problem))


def _normals(problem: Problem, state: Any = ...) -> list[Normal]:
    pairs = zip(problem.start["means"][state], problem.start["covariances"][state])
    return [Normal(*pair, problem.covariance_type, check_data=False) for pair in pairs]


def _mixture(problem: Problem, state: Any = ...) -> GeneralMixtureModel:
    weights = problem.start["weights"][state]
    return GeneralMixtureModel(_normals(problem, state), weights, check_data=False)


def _chain(problem: Problem, emissions: list[Any]) -> DenseHMM:
    return _EndlessHMM(
        emissions,
        edges=problem.start["transmat"],
        starts=problem.start["startprob"],
        ends=np.ones(len(emissions)),
        check_data=False,
    )


def _trainer(problem: Problem, build: Callable[[], Any]) -> Trainer:
    X = torch.from_numpy(problem.X)

    # These are the steps of its `fit`, which could stop early.
    def fit(n_iter: int) -> Any:
        model = build()
        for _ in range(n_iter):
            model.summarize(X)
            model.from_summaries()
        return model

    return Trainer(fit, lambda model: model.log_probability(X).sum())
