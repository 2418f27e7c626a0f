"""The problems to time: seeded data, and the parameters from which EM starts.

To add one, write a function from a scale to a `Problem` and list it in `WORKLOADS`. A
new kind of model also needs a function of its name in each library that has it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np


@dataclass(frozen=True)
class Problem:
    """`model` names a function in each library. `start` is as skgm's `init`."""

    model: str
    covariance_type: str | None
    X: np.ndarray
    start: dict[str, np.ndarray]

    @property
    def n_frames(self) -> int:
        return self.X.size // self.X.shape[-1]


@dataclass(frozen=True)
class Workload:
    """`fractions` gives the part of the data on which to time a very slow peer.

    An EM iteration multiplies each frame by matrices of the shapes in `maps`, and sums
    outer products of the shapes in `sums`.
    """

    description: str
    make: Callable[[float], Problem]
    peers: tuple[str, ...]
    fractions: dict[str, float] = field(default_factory=dict)
    maps: tuple[tuple[int, int], ...] = ()
    sums: tuple[tuple[int, int], ...] = ()


def _speech(scale: float) -> Problem:
    rng = np.random.default_rng(0)
    n_sequences, length, n_states, n_mix = max(round(500 * scale), 10), 100, 10, 4
    means = rng.normal(0, 0.5, (n_states, 1, 39))
    means = means + rng.normal(0, 0.5, (n_states, n_mix, 39))
    durations = 1 + rng.multinomial(length - n_states, [0.1] * n_states, n_sequences)
    X = rng.standard_normal((n_sequences, length, 39))
    for sequence, stays in zip(X, durations):
        states = np.repeat(np.arange(n_states), stays)
        sequence += means[states, rng.integers(n_mix, size=length)]
    transmat = 0.9 * np.eye(n_states) + 0.1 * np.eye(n_states, k=1)
    transmat[-1, -1] = 1
    start = {
        "startprob": np.eye(n_states)[0],
        "transmat": transmat,
        "weights": np.full((n_states, n_mix), 1 / n_mix),
        "means": means + rng.normal(0, 0.3, means.shape),
        "covariances": np.full(means.shape, 1.5),
    }
    return Problem("gmm_hmm", "diag", X, start)


def _one_sequence(model: str, scale: float) -> Problem:
    problem = _speech(0)
    return replace(problem, model=model, X=problem.X[:1].copy())


def _long(scale: float) -> Problem:
    rng = np.random.default_rng(0)
    length, n_states = max(round(500_000 * scale), 2000), 8
    visits = np.cumsum(rng.random(length) < 0.05)
    states = rng.integers(n_states, size=visits[-1] + 1)[visits]
    X, start = _gaussians(rng, states, 3, 2.0, "full")
    start["startprob"] = np.full(n_states, 1 / n_states)
    start["transmat"] = 0.9 * np.eye(n_states) + 0.1 / n_states
    return Problem("gaussian_hmm", "full", X[None], start)


def _discrete(scale: float) -> Problem:
    rng = np.random.default_rng(0)
    shape, n_states, n_symbols = (max(round(10_000 * scale), 10), 25), 32, 5000
    transmat = rng.dirichlet(np.full(n_states, 0.3), n_states)
    emissionprob = rng.dirichlet(np.full(n_symbols, 0.05), n_states)
    states = rng.integers(n_states, size=shape)
    bounds = transmat.cumsum(axis=1)[:, :-1]
    for t in range(1, shape[1]):
        states[:, t] = (rng.random((shape[0], 1)) > bounds[states[:, t - 1]]).sum(
            axis=1
        )
    X = np.empty((*shape, 1), int)
    for state, row in enumerate(emissionprob):
        X[states == state, 0] = rng.choice(n_symbols, (states == state).sum(), p=row)
    start = {
        "startprob": np.full(n_states, 1 / n_states),
        "transmat": (transmat + 1 / n_states) / 2,
        "emissionprob": (emissionprob + 1 / n_symbols) / 2,
    }
    return Problem("categorical_hmm", None, X, start)


def _mixture(n_components: int, covariance_type: str, scale: float) -> Problem:
    rng = np.random.default_rng(0)
    labels = rng.integers(n_components, size=max(round(200_000 * scale), 5000))
    X, start = _gaussians(rng, labels, 39, 0.5, covariance_type)
    start["weights"] = np.full(n_components, 1 / n_components)
    return Problem("mixture", covariance_type, X, start)


def _autoregressive(scale: float) -> Problem:
    rng = np.random.default_rng(0)
    n_sequences, length, n_features = max(round(200 * scale), 10), 500, 8
    n_states, n_lags = 5, 2
    coefs = rng.normal(0, 0.12, (n_states, 1, n_lags, n_features, n_features))
    intercepts = rng.normal(0, 0.5, (n_states, 1, n_features))
    X = rng.standard_normal((n_sequences, length, n_features))
    states = rng.integers(n_states, size=n_sequences)
    for t in range(n_lags, length):
        moves = rng.random(n_sequences) < 0.05
        states[moves] = rng.integers(n_states, size=moves.sum())
        past = X[:, t - n_lags : t][:, ::-1]
        X[:, t] += np.einsum("nlij,nlj->ni", coefs[states, 0], past)
        X[:, t] += intercepts[states, 0]
    start = {
        "startprob": np.full(n_states, 1 / n_states),
        "transmat": 0.9 * np.eye(n_states) + 0.1 / n_states,
        "weights": np.ones((n_states, 1)),
        "intercepts": intercepts + rng.normal(0, 0.2, intercepts.shape),
        "coefs": coefs / 2,
        "covariances": np.tile(1.5 * np.eye(n_features), (n_states, 1, 1, 1)),
    }
    return Problem("autoregressive_hmm", "full", X, start)


def _linear_system(model: str, n_sequences: int, length: int) -> Problem:
    rng = np.random.default_rng(0)
    n_states, n_outputs = 4, 8
    transition = 0.95 * np.linalg.qr(rng.normal(size=(n_states, n_states)))[0]
    observation = rng.normal(size=(n_outputs, n_states))
    states = rng.normal(0, 0.3, (n_sequences, length, n_states))
    for t in range(1, length):
        states[:, t] += states[:, t - 1] @ transition.T
    X = states @ observation.T + rng.standard_normal((n_sequences, length, n_outputs))
    start = {
        "transition_matrix": 0.9 * transition,
        "transition_covariance": 0.2 * np.eye(n_states),
        "observation_matrix": observation + rng.normal(0, 0.2, observation.shape),
        "observation_covariance": 1.5 * np.eye(n_outputs),
        "initial_mean": np.zeros(n_states),
        "initial_covariance": np.eye(n_states),
    }
    return Problem(model, None, X, start)


def _gaussians(
    rng: np.random.Generator,
    labels: np.ndarray,
    n_features: int,
    spread: float,
    covariance_type: str,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Draw a row for each label from overlapping Gaussians, and a rough start."""
    means = rng.normal(0, spread, (labels.max() + 1, n_features))
    X = rng.standard_normal((len(labels), n_features))
    identity = np.eye(n_features)
    for label, mean in enumerate(means):
        if covariance_type == "full":
            root = identity + rng.normal(0, 0.3 / n_features**0.5, identity.shape)
        else:
            root = identity * rng.uniform(0.7, 1.3, n_features)
        X[labels == label] = X[labels == label] @ root + mean
    unit = identity if covariance_type == "full" else np.ones(n_features)
    return X, {
        "means": means + rng.normal(0, 0.3, means.shape),
        "covariances": np.stack([1.5 * unit] * len(means)),
    }


WORKLOADS = {
    "speech": Workload(
        "left-right HMM, 10 states x 4 diagonal Gaussians",
        _speech,
        ("hmmlearn", "dynamax", "pomegranate"),
        maps=((40, 79),),
        sums=((40, 79),),
    ),
    "long": Workload(
        "ergodic HMM, 8 states, full covariances",
        _long,
        ("hmmlearn", "dynamax", "pomegranate"),
        # Its recursions take a Python step for each frame of a sequence.
        fractions={"pomegranate": 0.01},
        maps=((8, 10), (8, 8), (8, 8)),
        sums=((8, 10), (8, 8)),
    ),
    "discrete": Workload(
        "ergodic HMM, 32 states, 5000 symbols",
        _discrete,
        ("hmmlearn", "dynamax"),
        # Its time and memory grow as frames x symbols.
        fractions={"dynamax": 0.002},
        maps=((32, 32), (32, 32)),
        sums=((32, 32),),
    ),
    "mixture-diag": Workload(
        "mixture of 64 diagonal Gaussians",
        partial(_mixture, 64, "diag"),
        ("sklearn", "pomegranate"),
        fractions={"pomegranate": 0.05},
        maps=((64, 79),),
        sums=((64, 79),),
    ),
    "mixture-full": Workload(
        "mixture of 16 full Gaussians",
        partial(_mixture, 16, "full"),
        ("sklearn", "pomegranate"),
        maps=((16 * 39, 39),),
        sums=((16 * 39, 39),),
    ),
    "autoregressive": Workload(
        "ergodic AR-HMM, 5 states, 2 lags, full covariances",
        _autoregressive,
        ("dynamax",),
        maps=((5 * 8, 24), (5, 5), (5, 5)),
        sums=((5 * 24, 24), (5, 5)),
    ),
    "lds": Workload(
        "linear dynamical system, 4 states",
        lambda scale: _linear_system("lds", max(round(100 * scale), 10), 1000),
        ("dynamax",),
        maps=((4, 12), (4, 4), (8, 12), (4, 4)),
        sums=((13, 13), (9, 9)),
    ),
    "kalman": Workload(
        "Kalman smoothing, 4 states; an iteration is one pass",
        lambda scale: _linear_system("smoother", 1, max(round(100_000 * scale), 1000)),
        ("statsmodels",),
    ),
    "viterbi": Workload(
        "best paths under the speech model; an iteration is one call",
        lambda scale: replace(_speech(scale), model="decoder"),
        ("hmmlearn", "dynamax"),
    ),
    "score-one": Workload(
        "likelihood of one sequence under the speech model; an iteration is one call",
        partial(_one_sequence, "scorer"),
        ("hmmlearn", "dynamax"),
    ),
    "decode-one": Workload(
        "best path of one sequence under the speech model; an iteration is one call",
        partial(_one_sequence, "decoder"),
        ("hmmlearn", "dynamax"),
    ),
}
