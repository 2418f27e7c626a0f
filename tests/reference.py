"""Slow, obvious references that share no code with skgm."""

from itertools import product
from types import SimpleNamespace

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

COVARIANCE_TYPES = ["spherical", "diag", "full", "tied"]
ALL_COVARIANCE_TYPES = [*COVARIANCE_TYPES, "semi-tied", "factor", "directed"]
LEVELS = np.arange(200) // 50 % 2


def two_levels(n_features, gap=4.0):
    """Unit noise around a level that follows LEVELS."""
    noise = np.random.default_rng(0).standard_normal((200, n_features))
    return noise + gap * LEVELS[:, None]


def agreement(labels, truth=LEVELS):
    """The share of right binary labels, under the better naming."""
    share = np.mean(labels == truth)
    return max(share, 1 - share)


def random_gaussians(rng, shape, covariance_type):
    """Means of the given shape, and covariances to go with them."""
    size = shape[-1]
    roots = rng.normal(size=(*shape, size))
    full = roots @ roots.mT / size + 0.5 * np.eye(size)
    covariances = {
        "spherical": full[..., 0, 0],
        "diag": np.einsum("...ii->...i", full),
        "full": full,
        "tied": full.reshape(-1, size, size)[0],
    }[covariance_type]
    return {"means": 1.5 * rng.normal(size=shape), "covariances": covariances.copy()}


def random_chain(rng, topology, end, n_states=3):
    """Draw a chain; the "sparse" topology goes round, and has zeros."""
    steps = np.arange(n_states) - np.arange(n_states)[:, None]
    mask = {
        "ergodic": steps < n_states,
        "sparse": steps % n_states < 2,
        "left-right": (steps >= 0) & (steps <= 1),
        "bakis": (steps >= 0) & (steps <= 2),
    }[topology]
    exits = (np.arange(n_states) == n_states - 1) & (end == "last")
    rows = np.column_stack([mask, exits]) * rng.uniform(
        0.2, 1, (n_states, n_states + 1)
    )
    rows /= rows.sum(axis=1, keepdims=True)
    start = rng.dirichlet(np.ones(n_states)) if topology == "ergodic" else steps[0] == 0
    return {"startprob": start * 1.0, "transmat": rows[:, :-1], "endprob": rows[:, -1]}


def dense_covariances(model):
    """One matrix for each of the model's means."""
    size, values = model.means_.shape[-1], getattr(model, "covariances_", None)
    if model.covariance_type == "semi-tied":
        transform = model.transforms_[0]
        values = np.linalg.inv(transform.T / values[..., None, :] @ transform)
    elif model.covariance_type == "factor":
        noise = model.noise_variance_[..., None] * np.eye(size)
        values = model.components_.mT @ model.components_ + noise
    elif model.covariance_type == "directed":
        rows = np.eye(size) - model.coefficients_
        values = np.linalg.inv(rows.mT / model.noise_variance_[..., None, :] @ rows)
    elif model.covariance_type == "spherical":
        values = values[..., None, None] * np.eye(size)
    elif model.covariance_type == "diag":
        values = values[..., None] * np.eye(size)
    return np.broadcast_to(values, (*model.means_.shape, size))


def _components(model):
    size = model.means_.shape[-1]
    matrices = dense_covariances(model).reshape(-1, size, size)
    return list(zip(model.means_.reshape(-1, size), matrices))


def log_gaussian(x, mean, matrix):
    """The marginal density of the entries of x that are not NaN."""
    seen = ~np.isnan(x)
    if not seen.any():
        return 0.0
    return multivariate_normal.logpdf(x[seen], mean[seen], matrix[seen][:, seen])


def component_scores(model, frames):
    """Log weight plus log density, of shape (n_frames, len(means_), n_mix)."""
    logs = [[log_gaussian(x, *pair) for pair in _components(model)] for x in frames]
    logs = np.reshape(logs, (len(frames), *model.means_.shape[:-1]))
    logs = logs + np.log(getattr(model, "weights_", 1.0))
    return logs.reshape(len(frames), len(model.means_), -1)


def enumerate_paths(model, frames):
    """Infer everything about one sequence by listing all its paths."""
    scores = component_scores(model, frames)
    table = logsumexp(scores, axis=2)
    n_frames, n_states = table.shape
    paths = np.array(list(product(range(n_states), repeat=n_frames)))
    with np.errstate(divide="ignore"):
        logs = np.log(model.startprob_)[paths[:, 0]]
        logs += np.log(model.transmat_)[paths[:, :-1], paths[:, 1:]].sum(axis=1)
        if model.end == "last":
            logs += np.log(model.endprob_)[paths[:, -1]]
    logs += table[np.arange(n_frames), paths].sum(axis=1)
    shares, visits = softmax(logs), np.eye(n_states)[paths]
    posteriors = np.einsum("p,pti->ti", shares, visits)
    return SimpleNamespace(
        log_likelihood=logsumexp(logs),
        best=logs.max(),
        path=paths[logs.argmax()],
        posteriors=posteriors,
        components=posteriors[..., None] * softmax(scores, axis=2),
        transitions=np.einsum("p,pti,ptj->ij", shares, visits[:, :-1], visits[:, 1:]),
    )


def _completed(x, mean, matrix):
    """The mean and covariance of a frame, given its observed entries."""
    seen = ~np.isnan(x)
    gain = matrix[:, seen] @ np.linalg.inv(matrix[seen][:, seen])
    return mean + gain @ (x - mean)[seen], matrix - gain @ matrix[seen]


def gaussian_step(model, frames, shares):
    """The M-step from weighted posteriors of shape (n_frames, n_gaussians)."""
    means, matrices = [], []
    for pair, weights in zip(_components(model), shares.T):
        filled, doubts = map(np.array, zip(*(_completed(x, *pair) for x in frames)))
        means.append(np.average(filled, axis=0, weights=weights))
        scatter = np.cov(filled.T, aweights=weights, bias=True)
        matrices.append(scatter + np.average(doubts, axis=0, weights=weights))
    variances = np.einsum("gii->gi", np.array(matrices))
    covariances = {
        "spherical": variances.mean(axis=1),
        "diag": variances,
        "full": matrices,
        "tied": np.average(matrices, axis=0, weights=shares.sum(axis=0)),
    }[model.covariance_type]
    return {
        "means": np.reshape(means, model.means_.shape),
        "covariances": np.reshape(covariances, model.covariances_.shape),
    }


def baum_welch_step(model, X, weights):
    """The arrays of an HMM after one EM step."""
    results = [(w, enumerate_paths(model, x)) for x, w in zip(X, weights)]
    exits = sum(w * r.posteriors[-1] for w, r in results) * (model.end == "last")
    moves = sum(w * r.transitions for w, r in results)
    totals = moves.sum(axis=1) + exits
    shares = np.concatenate([w * r.components for w, r in results])
    arrays = gaussian_step(model, np.concatenate(X), shares.reshape(len(shares), -1))
    if hasattr(model, "weights_"):
        arrays["weights"] = shares.sum(axis=0) / shares.sum(axis=(0, 2))[:, None]
    return arrays | {
        "startprob": sum(w * r.posteriors[0] for w, r in results) / sum(weights),
        "transmat": moves / totals[:, None],
        "endprob": exits / totals,
    }
