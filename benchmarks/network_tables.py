"""What a Bayesian network's generality costs: reading tables, and Gaussian nodes."""

from __future__ import annotations

import argparse
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skgm.graphical import BayesianNetwork, Node
from skgm.io import read_bif
from skgm.mixture import GaussianMixture


def cpu_time(function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, timer=time.process_time, repeat=7, number=1))


def main() -> None:
    name = "python -m benchmarks.network_tables"
    parser = argparse.ArgumentParser(name, description=__doc__)
    parser.add_argument("bif", nargs="+", help="paths of BIF files")
    rng = np.random.default_rng(0)
    for path in parser.parse_args().bif:
        network = read_bif(path)
        X = network.sample(10_000, random_state=0)
        X = X.mask(rng.random(X.shape) < 0.7)
        for kind, table in ("text", X), ("categories", X.astype("category")):
            whole = cpu_time(partial(network.marginals, table))
            share = cpu_time(partial(network._read, table)) / whole
            print(f"{path}, {kind}: reading is {share:.0%} of marginals")

    warnings.simplefilter("ignore", ConvergenceWarning)
    X = rng.normal(3 * rng.normal(size=(8, 20))[rng.integers(8, size=20_000)])
    settings = {"tol": 0, "max_iter": 10, "n_init": 1, "random_state": 0}
    structure = [Node("z", states=8), *(("z", k) for k in range(20))]
    general = cpu_time(partial(BayesianNetwork(structure, **settings).fit, X))
    mixture = GaussianMixture(8, covariance_type="diag", **settings)
    ratio = general / cpu_time(partial(mixture.fit, X))
    print(f"A mixture as a network takes {ratio:.0f} times GaussianMixture's time")


if __name__ == "__main__":
    main()
