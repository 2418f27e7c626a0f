"""dynamax, with its EM step compiled once.

It finds a posterior mode. The priors are made weak, but still move its likelihood a
little when each Gaussian has few frames.
"""

from typing import Any

import jax
import jax.numpy as jnp
from dynamax.hidden_markov_model import (
    CategoricalHMM,
    DiagonalGaussianMixtureHMM,
    GaussianHMM,
)

from ..workloads import Problem
from . import Trainer

jax.config.update("jax_enable_x64", True)

# At exactly 1, a Dirichlet with an empty count has no mode.
_FLAT = 1 + 1e-10
_CHAIN = {
    "initial_probs_concentration": _FLAT,
    "transition_matrix_concentration": _FLAT,
}


def gmm_hmm(problem: Problem) -> Trainer:
    start = problem.start
    model = DiagonalGaussianMixtureHMM(
        *start["means"].shape,
        emission_weights_concentration=_FLAT,
        emission_prior_shape=1e-4,
        emission_prior_scale=1e-4,
        **_CHAIN,
    )
    return _trainer(
        problem,
        model,
        emission_means=start["means"],
        emission_weights=start["weights"],
        emission_scale_diags=start["covariances"] ** 0.5,
    )


def gaussian_hmm(problem: Problem) -> Trainer:
    model = GaussianHMM(*problem.start["means"].shape, **_CHAIN)
    return _trainer(
        problem,
        model,
        emission_means=problem.start["means"],
        emission_covariances=problem.start["covariances"],
    )


def categorical_hmm(problem: Problem) -> Trainer:
    shares = problem.start["emissionprob"]
    model = CategoricalHMM(
        len(shares), 1, shares.shape[1], emission_prior_concentration=_FLAT, **_CHAIN
    )
    return _trainer(problem, model, emission_probs=shares[:, None])


def _trainer(problem: Problem, model: Any, **arrays: Any) -> Trainer:
    arrays["initial_probs"] = problem.start["startprob"]
    arrays["transition_matrix"] = problem.start["transmat"]
    start, properties = model.initialize(**jax.tree.map(jnp.asarray, arrays))
    X = jnp.asarray(problem.X)

    # fit_em alone would compile anew at each call.
    @jax.jit
    def step(params: Any, X: jax.Array) -> Any:
        return model.fit_em(params, properties, X, num_iters=1, verbose=False)[0]

    def fit(n_iter: int) -> Any:
        params = start
        for _ in range(n_iter):
            params = step(params, X)
        return jax.block_until_ready(params)

    fit(2)
    score = jax.jit(jax.vmap(model.marginal_log_prob, (None, 0)))
    return Trainer(fit, lambda params: score(params, X).sum())
