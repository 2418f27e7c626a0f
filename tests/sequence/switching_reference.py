"""A switching system by brute force: one large Gaussian for each path of regimes."""

from itertools import product
from types import SimpleNamespace

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal


def random_parameters(seed, n_regimes=2, n=2, n_features=3):
    rng = np.random.default_rng(seed)

    def covariances(size):
        roots = rng.normal(size=(n_regimes, size, size))
        return 0.3 * (roots @ roots.swapaxes(1, 2) + np.eye(size))

    return {
        "startprob": rng.dirichlet(np.full(n_regimes, 5)),
        "transmat": rng.dirichlet(np.full(n_regimes, 5), n_regimes),
        "transition_matrix": 0.5 * rng.normal(size=(n_regimes, n, n)),
        "transition_offset": 0.5 * rng.normal(size=(n_regimes, n)),
        "transition_covariance": covariances(n),
        "observation_matrix": 0.5 * rng.normal(size=(n_regimes, n_features, n)),
        "observation_offset": 0.5 * rng.normal(size=(n_regimes, n_features)),
        "observation_covariance": covariances(n_features),
        "initial_mean": rng.normal(size=(n_regimes, n)),
        "initial_covariance": covariances(n),
    }


def given_path(p, frames, path):
    """Return log p(frames | path), and the expected states and frames."""
    n, path = p["initial_mean"].shape[1], list(path)
    steps = np.eye(n * len(path))
    if len(path) > 1:
        steps[n:, :-n] -= block_diag(*p["transition_matrix"][path[1:]])
    spread = np.linalg.inv(steps)
    pushes = [p["initial_mean"][path[0]], *p["transition_offset"][path[1:]]]
    noises = [p["initial_covariance"][path[0]], *p["transition_covariance"][path[1:]]]
    mean, cov = spread @ np.ravel(pushes), spread @ block_diag(*noises) @ spread.T
    loadings = block_diag(*p["observation_matrix"][path])
    centre = loadings @ mean + p["observation_offset"][path].ravel()
    total = loadings @ cov @ loadings.T + block_diag(*p["observation_covariance"][path])
    seen = ~np.isnan(frames.ravel())
    errors, inner = (frames.ravel() - centre)[seen], total[seen][:, seen]
    pull = np.linalg.solve(inner, errors)
    return (
        multivariate_normal.logpdf(errors, cov=inner),
        (mean + cov @ loadings[seen].T @ pull).reshape(-1, n),
        (centre + total[:, seen] @ pull).reshape(frames.shape),
    )


def enumerate_paths(p, frames):
    n_regimes = len(p["startprob"])
    paths = np.array(list(product(range(n_regimes), repeat=len(frames))))
    priors = p["startprob"][paths[:, 0]] * p["transmat"][
        paths[:, :-1], paths[:, 1:]
    ].prod(axis=1)
    if "endprob" in p:
        priors *= p["endprob"][paths[:, -1]]
    paths, priors = paths[priors > 0], priors[priors > 0]
    logs, states, filled = zip(*(given_path(p, frames, path) for path in paths))
    joint = np.log(priors) + logs
    weights = softmax(joint)
    return SimpleNamespace(
        log_likelihood=logsumexp(joint),
        joint=dict(zip(map(tuple, paths), joint)),
        posteriors=np.tensordot(weights, np.eye(n_regimes)[paths], 1),
        states=np.tensordot(weights, states, 1),
        frames=np.tensordot(weights, filled, 1),
    )
