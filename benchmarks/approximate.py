"""Error and time of approximate inference, on the alarm network and Ising grids.

python -m benchmarks.approximate PATH_TO_ALARM_BIF
"""

import sys
import time
import warnings

import networkx as nx
import numpy as np

from skgm.graphical import MarkovNetwork
from skgm.io import read_bif

N_ROWS = 50


def alarm(path):
    network = read_bif(path)
    tables = {(*network.parents_[n], n): t for n, t in network.tables_.items()}
    return MarkovNetwork.from_params(tables)


def ising(spread):
    """Return a 12 x 12 grid with couplings of either sign, and weak fields."""
    rng = np.random.default_rng(0)
    grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(12, 12))
    spins = np.array([-1, 1])
    fields = {(n,): rng.normal(0, 0.3) * spins for n in grid}
    bonds = {e: rng.normal(0, spread) * np.outer(spins, spins) for e in grid.edges}
    return MarkovNetwork.from_params(
        {c: np.exp(t) for c, t in (fields | bonds).items()}
    )


def compare(name, model, shown):
    X = np.array(model.sample(N_ROWS, random_state=0), float)
    X[np.random.default_rng(0).random(X.shape) > shown] = np.nan
    unknown = np.isnan(X)
    exact, scores = model.marginals(X), model.score_samples(X)
    total = model.log_partition_
    for method in ("exact", "loopy", "mean-field", "gibbs"):
        model.set_params(inference=method)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("ignore")
            model.marginals(X[:1])  # Compiles.
            shift = model.log_partition_ - total
            gaps = model.score_samples(X) - scores + shift
            warnings.simplefilter("always")
            start = time.process_time()
            found = model.marginals(X)
            elapsed = time.process_time() - start
        errors = np.column_stack([abs(found[n] - exact[n]).max(axis=1) for n in exact])
        print(
            f"{name:12}{method:11} marginals: mean {errors[unknown].mean():.4f}, worst "
            f"{errors.max():.2f}; log partition {gaps.mean():+.3f}; "
            f"{1000 * elapsed / N_ROWS:.2f} ms a row",
            *(w.message for w in caught),
        )


def compare_fits(name, model):
    X, test = (np.array(model.sample(5000, random_state=k), float) for k in (1, 2))
    number = {node: k for k, node in enumerate(model.columns_)}
    cliques = [[number[node] for node in clique] for clique in model.potentials_]
    for method in ("exact", "loopy"):
        fitted = MarkovNetwork(cliques, inference=method)
        fitted.fit(X[:2])  # Compiles.
        start = time.process_time()
        fitted.fit(X)
        elapsed = time.process_time() - start
        loss = model.score(test) - fitted.set_params(inference="exact").score(test)
        print(f"{name:12}{method:11} fit: {loss:.3f} nats a row lost, {elapsed:.1f} s")


if __name__ == "__main__":
    compare_fits("alarm", alarm(sys.argv[1]))
    compare_fits("Ising, 0.3", ising(0.3))
    compare("alarm", alarm(sys.argv[1]), shown=0.25)
    compare("Ising, 0.3", ising(0.3), shown=0.05)
    compare("Ising, 1", ising(1.0), shown=0.05)
