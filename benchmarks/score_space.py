"""What a score-space transform costs, in E-steps of the same models.

Run with `python -m benchmarks.score_space`.
"""

from functools import partial
from time import perf_counter

import numpy as np

from skgm._training import collect
from skgm.kernels import GenerativeScoreSpace
from skgm.sequence import GMMHMM

from .workloads import WORKLOADS

SETTINGS = {
    "first order, means": {},
    "first order, all": {"wrt": ["means", "variances", "weights", "transmat"]},
    "second order, diagonal": {"order": 2},
    "second order, block": {"order": 2, "entries": "block"},
}


def main() -> None:
    problem = WORKLOADS["speech"].make(1.0)
    X, start = problem.X, problem.start
    base = GMMHMM(*start["weights"].shape, topology=start["transmat"] > 0)
    base.set_params(init=start, max_iter=0)
    for name, settings in SETTINGS.items():
        space = GenerativeScoreSpace(base, **settings).fit(X, np.arange(len(X)) % 2)
        # The E-step's data are packed beforehand; the transform packs its own.
        data = space.estimators_[0]._pack(X, reset=False)
        steps = [partial(collect, e._model(), data) for e in space.estimators_]
        seconds = np.empty((3 if "order" in settings else 15, 1 + len(steps)))
        for row in seconds:
            for index, call in enumerate([partial(space.transform, X), *steps]):
                began = perf_counter()
                call()
                row[index] = perf_counter() - began
        best = seconds.min(axis=0)
        print(f"{name:24}{len(space.scale_):7} columns {best[0] / best[1:].sum():6.2f}")


if __name__ == "__main__":
    main()
