"""skgm, with its default variance floor."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skgm.kernels import AugmentedClassifier
from skgm.mixture import GaussianMixture
from skgm.sequence import (
    GMMHMM,
    AutoregressiveHMM,
    CategoricalHMM,
    GaussianHMM,
    LinearDynamicalSystem,
)

from ..workloads import Problem
from . import Trainer, repeated


def gmm_hmm(problem: Problem) -> Trainer:
    shape, mask = problem.start["weights"].shape, problem.start["transmat"] > 0
    return _trainer(problem, GMMHMM(*shape, topology=mask))


def gaussian_hmm(problem: Problem) -> Trainer:
    mask = problem.start["transmat"] > 0
    return _trainer(problem, GaussianHMM(len(mask), topology=mask))


def categorical_hmm(problem: Problem) -> Trainer:
    n_states, n_symbols = problem.start["emissionprob"].shape
    model = CategoricalHMM(n_states, alphabet=range(n_symbols), smoothing=0)
    return _trainer(problem, model)


def mixture(problem: Problem) -> Trainer:
    return _trainer(problem, GaussianMixture(len(problem.start["weights"])))


def autoregressive_hmm(problem: Problem) -> Trainer:
    n_states, _, n_lags = problem.start["coefs"].shape[:3]
    model = AutoregressiveHMM(n_states, lags=n_lags, first_frames="condition")
    return _trainer(problem, model)


def lds(problem: Problem) -> Trainer:
    n_states = len(problem.start["initial_mean"])
    frozen = ("initial_mean", "initial_covariance")
    return _trainer(problem, LinearDynamicalSystem(n_states, frozen=frozen))


def smoother(problem: Problem) -> Trainer:
    model = LinearDynamicalSystem.from_params(**problem.start)
    return Trainer(
        repeated(lambda: model.transform(problem.X)),
        lambda _: model.score_samples(problem.X).sum(),
    )


def scorer(problem: Problem) -> Trainer:
    model = GMMHMM.from_params(**problem.start, covariance_type="diag")
    return Trainer(repeated(lambda: model.score_samples(problem.X)), np.sum)


def decoder(problem: Problem) -> Trainer:
    model = GMMHMM.from_params(**problem.start, covariance_type="diag")
    return Trainer(repeated(lambda: model.predict(problem.X)), lambda p: p.sum().sum())


def first_fits() -> dict[str, Callable[[], Any]]:
    """Return a newcomer's fits, each with default settings on 300 frames."""
    noise = np.random.default_rng(0).normal(size=(300, 2))
    levels, y = noise + np.repeat([0, 3, 6], 100)[:, None], np.arange(10) % 2
    short = noise.reshape(10, 30, 2) + y[:, None, None]
    return {
        "GaussianHMM": lambda: GaussianHMM(3).fit([levels]),
        "AugmentedClassifier": lambda: AugmentedClassifier().fit(short, y),
        "LinearDynamicalSystem": lambda: LinearDynamicalSystem(2).fit([levels]),
    }


def _trainer(problem: Problem, model: Any) -> Trainer:
    model.set_params(init=problem.start, tol=0)
    if problem.covariance_type:
        model.set_params(covariance_type=problem.covariance_type)

    def fit(n_iter: int) -> Any:
        return model.set_params(max_iter=n_iter).fit(problem.X)

    fit(1)
    return Trainer(fit, lambda model: model.score_samples(problem.X).sum())
