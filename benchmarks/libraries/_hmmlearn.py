"""hmmlearn.

Its GMMHMM centres each variance on the old mean, so that its likelihood after a few
iterations is a little different.
"""

from typing import Any

import numpy as np
from hmmlearn.hmm import GMMHMM, CategoricalHMM, GaussianHMM

from ..workloads import Problem
from . import Trainer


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


def _trainer(problem: Problem, cls: type, **settings: Any) -> Trainer:
    n_sequences, length, n_features = problem.X.shape
    data = problem.X.reshape(-1, n_features), [length] * n_sequences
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
