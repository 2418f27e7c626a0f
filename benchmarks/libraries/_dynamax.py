"""dynamax, with its EM step compiled once.

It finds a posterior mode. The priors are made weak, but still move its likelihood a
little when each Gaussian has few frames.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import (
    CategoricalHMM,
    DiagonalGaussianMixtureHMM,
    GaussianHMM,
    LinearAutoregressiveHMM,
)
from dynamax.linear_gaussian_ssm import LinearGaussianSSM

from ..workloads import Problem
from . import Trainer, repeated

jax.config.update("jax_enable_x64", True)

# At exactly 1, a Dirichlet with an empty count has no mode.
_FLAT = 1 + 1e-10
_CHAIN = {
    "initial_probs_concentration": _FLAT,
    "transition_matrix_concentration": _FLAT,
}


def gmm_hmm(problem: Problem) -> Trainer:
    model, arrays = _gmm_hmm(problem)
    return _trainer(problem, model, **arrays)


def scorer(problem: Problem) -> Trainer:
    return _caller(problem, "marginal_log_prob")


def decoder(problem: Problem) -> Trainer:
    return _caller(problem, "most_likely_states")


def _caller(problem: Problem, method: str) -> Trainer:
    """Compile a method for this one shape of data, and pass NumPy arrays both ways."""
    model, arrays = _gmm_hmm(problem)
    params = _initialize(problem, model, arrays)[0]
    call = jax.jit(jax.vmap(getattr(model, method), (None, 0)))
    return Trainer(repeated(lambda: np.asarray(call(params, problem.X))), np.sum)


def _gmm_hmm(problem: Problem) -> tuple[Any, dict[str, Any]]:
    start = problem.start
    model = DiagonalGaussianMixtureHMM(
        *start["means"].shape,
        emission_weights_concentration=_FLAT,
        emission_prior_shape=1e-4,
        emission_prior_scale=1e-4,
        **_CHAIN,
    )
    return model, {
        "emission_means": start["means"],
        "emission_weights": start["weights"],
        "emission_scale_diags": start["covariances"] ** 0.5,
    }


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


def autoregressive_hmm(problem: Problem) -> Trainer:
    n_states, _, n_lags, n_features, _ = problem.start["coefs"].shape
    model = LinearAutoregressiveHMM(n_states, n_features, n_lags, **_CHAIN)
    # Its regressors run from the latest frame back, as ours do.
    coefs = problem.start["coefs"][:, 0].transpose(0, 2, 1, 3)
    inputs = jax.vmap(model.compute_inputs)(jnp.asarray(problem.X))
    return _trainer(
        replace(problem, X=problem.X[:, n_lags:]),
        model,
        inputs[:, n_lags:],
        emission_weights=coefs.reshape(n_states, n_features, -1),
        emission_biases=problem.start["intercepts"][:, 0],
        emission_covariances=problem.start["covariances"][:, 0],
    )


class _FixedStartSSM(LinearGaussianSSM):
    """Holds the first state's Gaussian, whose update gives NaN on many sequences."""

    def m_step(self, params: Any, *args: Any) -> Any:
        updated, state = super().m_step(params, *args)
        return updated._replace(initial=params.initial), state


def lds(problem: Problem) -> Trainer:
    start = problem.start
    shape = start["observation_matrix"].shape[::-1]
    return _trainer(
        problem,
        _FixedStartSSM(*shape, has_dynamics_bias=False),
        initial_mean=start["initial_mean"],
        initial_covariance=start["initial_covariance"],
        dynamics_weights=start["transition_matrix"],
        dynamics_covariance=start["transition_covariance"],
        emission_weights=start["observation_matrix"],
        emission_covariance=start["observation_covariance"],
    )


def _initialize(problem: Problem, model: Any, arrays: dict[str, Any]) -> Any:
    if "transmat" in problem.start:
        arrays["initial_probs"] = problem.start["startprob"]
        arrays["transition_matrix"] = problem.start["transmat"]
    return model.initialize(**jax.tree.map(jnp.asarray, arrays))


def _trainer(
    problem: Problem, model: Any, inputs: Any = None, **arrays: Any
) -> Trainer:
    start, properties = _initialize(problem, model, arrays)
    data = jnp.asarray(problem.X), inputs

    # fit_em alone would compile anew at each call.
    @jax.jit
    def step(params: Any, data: Any) -> Any:
        return model.fit_em(params, properties, *data, num_iters=1, verbose=False)[0]

    def fit(n_iter: int) -> Any:
        params = start
        for _ in range(n_iter):
            params = step(params, data)
        return jax.block_until_ready(params)

    fit(2)
    score = jax.jit(jax.vmap(model.marginal_log_prob, (None, 0, 0)))
    return Trainer(fit, lambda params: score(params, *data).sum())
