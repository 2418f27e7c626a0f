"""Recover a known network from its samples, and compare classifiers' structures.

python -m benchmarks.structures path/to/alarm.bif
"""

import argparse
import time

import numpy as np
import pandas as pd
import pyagrum
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.model_selection import StratifiedKFold, cross_validate

from skgm.graphical import BayesianNetwork
from skgm.io import read_bif

N_SEEDS = 3


def skeleton(parents):
    return {frozenset((p, child)) for child, own in parents.items() for p in own}


def by_skgm(rows):
    return BayesianNetwork("bic", max_iter=0).fit(rows).parents_


def by_pyagrum(rows):
    learner = pyagrum.BNLearner(rows)
    learner.useLocalSearchWithTabuList(20, 100)
    learner.useScoreBIC()
    learner.useNoPrior()
    graph = learner.learnDAG()
    name = learner.nameFromId
    return {name(k): [name(p) for p in graph.parents(k)] for k in graph.nodes()}


def recovery(path):
    truth = read_bif(path)
    edges, held_out = skeleton(truth.parents_), truth.sample(10_000, random_state=99)
    categories = truth.states_
    print(f"Rows | Missing | Search | Found of {len(edges)} | False | Loss | CPU s")
    for n_rows, share in (1000, 0), (10_000, 0), (10_000, 0.2):
        for learn in [by_skgm] if share else [by_skgm, by_pyagrum]:
            results = []
            for seed in range(N_SEEDS):
                rng = np.random.default_rng(seed)
                rows = truth.sample(n_rows, random_state=rng)
                # The columns' order must not give the edges' directions away.
                rows = rows[rng.permutation(rows.columns)]
                gappy = rows.mask(rng.random(rows.shape) < share)
                start = time.process_time()
                parents = learn(gappy)
                seconds = time.process_time() - start
                # Tables come from the whole rows, so that only the graphs differ.
                ours, best = (
                    BayesianNetwork(graph, categories=categories)
                    .fit(rows)
                    .score(held_out)
                    for graph in (parents, truth.parents_)
                )
                found = skeleton(parents)
                results.append(
                    [len(found & edges), len(found - edges), best - ours, seconds]
                )
            print(
                "{:,} | {:.0%} | {} | {:.1f} | {:.1f} | {:.2f} | {:.2f}".format(
                    n_rows, share, learn.__name__[3:], *np.mean(results, axis=0)
                )
            )


def classifiers():
    digits, labels = load_digits(return_X_y=True)
    tables = {
        "digits, 3 grey levels": ((digits // 6).astype(int), labels),
        "wine": load_wine(return_X_y=True),
        "breast cancer": load_breast_cancer(return_X_y=True),
    }
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    print("\nData | naive Bayes | tan | ear | bic: accuracy (edges between features)")
    for title, (X, y) in tables.items():
        X, cells = pd.DataFrame(X).add_prefix("x"), []
        for structure in None, "tan", "ear", "bic":
            model = BayesianNetwork(structure, target="class")
            result = cross_validate(model, X, y, cv=folds, return_estimator=True)
            n_edges = [
                sum("class" not in edge for edge in skeleton(fitted.parents_))
                for fitted in result["estimator"]
            ]
            cells.append(f"{result['test_score'].mean():.1%} ({np.mean(n_edges):.0f})")
        print(title, *cells, sep=" | ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bif", help="a network to sample from")
    recovery(parser.parse_args().bif)
    classifiers()
