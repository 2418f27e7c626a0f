"""CPU time of an HMM written as a dynamic network, over that of the dedicated one."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skgm.graphical import DynamicBayesianNetwork, Node
from skgm.sequence import GMMHMM, GaussianHMM

# States, Gaussians a state, features, topology, sequences and their length.
WORKLOADS = [
    (3, 1, 2, "ergodic", 1, 200_000),
    (16, 1, 13, "ergodic", 200, 250),
    (8, 4, 39, "left-right", 1000, 50),
    (8, 1, 13, "left-right", 30, 50),
]


def seconds(call: Callable[[], Any]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def compare(
    n_states: int, n_mix: int, width: int, topology: str, n_samples: int, length: int
) -> dict[str, float]:
    rng = np.random.default_rng(0)
    if topology == "ergodic":
        moves = rng.random((n_samples, length)) < 0.1
        paths = (moves * rng.integers(n_states, size=moves.shape)).cumsum(1) % n_states
        state = Node("state", ("state", -1), n_states)
    else:
        paths = np.tile(np.arange(length) * n_states // length, (n_samples, 1))
        steps = np.eye(n_states) + np.eye(n_states, k=1)
        steps /= steps.sum(axis=1, keepdims=True)
        state = Node("state", ("state", -1), n_states, table=steps, initial=0)
    X = rng.normal(2 * rng.normal(size=(n_states, width))[paths])
    settings: dict[str, Any] = {"max_iter": 20, "tol": 0, "random_state": 0}
    frame = Node("frame", "state", emission="gaussian", n_mix=n_mix)
    network = DynamicBayesianNetwork([state, frame], **settings)
    family: Any = GaussianHMM if n_mix == 1 else partial(GMMHMM, n_mix=n_mix)
    hmm = family(n_states, topology=topology, **settings)
    results = {}
    for method in "fit", "score_samples", "predict_proba", "predict":
        ours, theirs = (seconds(partial(getattr(m, method), X)) for m in (network, hmm))
        results[method] = ours / theirs
    return results | {"gain a frame": (network.score(X) - hmm.score(X)) / length}


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    for workload in WORKLOADS:
        results = compare(*workload)
        print(workload, *(f"{name} {value:.2f}" for name, value in results.items()))


if __name__ == "__main__":
    main()
