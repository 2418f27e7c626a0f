"""hmmlearn.

Its GMMHMM centres each variance on the old mean, so that its likelihood after a few
iterations is a little different.
"""

from typing import Any

import numpy as np
from hmmlearn.hmm import GMMHMM, CategoricalHMM, GaussianHMM

from ..workloads import Problem
from . import Trainer, repeated


class _StartedGMMHMM(GMMHMM):
    def _init(self, X: np.ndarray, lengths: Any = None) -> None:
        # The original runs k-means even when all the parameters are given.
        self.n_features = X.shape[1]
        self._init_covar_priors()
        self._fix_priors_shape()


def gmm_hmm(problem: Problem, **settings: Any) -> Trainer:
    n_mix = problem.start["weights"].shape[1]
    return _trainer(problem, _StartedGMMHMM, n_mix=n_mix, **settings)


def gaussian_hmm(problem: Problem, **settings: Any) -> Trainer:
    return _trainer(problem, GaussianHMM, covars_prior=0, **settings)


def categorical_hmm(problem: Problem, **settings: Any) -> Trainer:
    n_symbols = problem.start["emissionprob"].shape[1]
    return _trainer(problem, CategoricalHMM, n_features=n_symbols, **settings)


def scorer(problem: Problem, **settings: Any) -> Trainer:
    model, data = gmm_hmm(problem, **settings).fit(0), _data(problem)
    return Trainer(repeated(lambda: model.score(*data)), float)


def decoder(problem: Problem, **settings: Any) -> Trainer:
    model, data = gmm_hmm(problem, **settings).fit(0), _data(problem)
    return Trainer(repeated(lambda: model.predict(*data)), np.sum)


def _data(problem: Problem) -> tuple[np.ndarray, list[int]]:
    n_sequences, length, n_features = problem.X.shape
    return problem.X.reshape(-1, n_features), [length] * n_sequences


def _trainer(problem: Problem, cls: type, **settings: Any) -> Trainer:
    data = _data(problem)
    if problem.covariance_type:
        settings["covariance_type"] = problem.covariance_type

    def fit(n_iter: int) -> Any:
        model = cls(
            len(problem.start["startprob"]),
            n_iter=n_iter,
            tol=-np.inf,
            init_params="",
            **settings,
        )
        for name, array in problem.start.items():
            setattr(model, name.replace("covariances", "covars") + "_", array.copy())
        return model.fit(*data)

    return Trainer(fit, lambda model: model.score(*data))
