"""Time an EM iteration of each emission, beside the diagonal Gaussian's.

python -m benchmarks.emissions
"""

import time
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from skgm import emissions as em
from skgm.sequence import HMM

N_STATES, N_FRAMES, N_STEPS = 3, 100_000, 10


def iteration(part: Any, X: np.ndarray) -> float:
    """Return the least CPU seconds of an iteration, with the start left out."""
    model = HMM(N_STATES, part, max_iter=1, tol=0, warm_start=True, random_state=0)
    model.fit(X)
    best = [np.inf, np.inf]
    for k, n_steps in 3 * [*enumerate([1, 1 + N_STEPS])]:
        start = time.process_time()
        model.set_params(max_iter=n_steps).fit(X)
        best[k] = min(best[k], time.process_time() - start)
    return (best[1] - best[0]) / N_STEPS


def main() -> None:
    rng = np.random.default_rng(0)
    for n_features in (1, 4):
        shape = N_FRAMES // 200, 200, n_features
        level = np.broadcast_to(1.0 + np.arange(200)[:, None] // 20 % N_STATES, shape)
        steps = rng.gamma(3, level)
        cases = [
            (em.StudentT(), 3 * level + rng.standard_t(4, shape)),
            (em.Gamma(), steps),
            (em.VonMises(), rng.vonmises(2 * level, 3)),
            (em.NegativeBinomial(), rng.poisson(3 * steps).astype(float)),
            (em.ZeroInflated(em.Gamma()), steps * (rng.random(shape) > 0.2)),
        ]
        base = iteration(em.Gaussian(), steps)
        print(f"{n_features} feature(s): Gaussian() takes {base * 1e3:.1f} ms")
        for part, X in cases:
            print(f"  {part!r:<28}{iteration(part, X) / base:5.1f} times", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        main()
