"""Factor analysis of ISOLET's training set, against scikit-learn.

Run as ``python -m benchmarks.factor_analysis path/to/isolet.npz``.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from time import perf_counter

import numpy as np
from sklearn import decomposition

from skgm.decomposition import FactorAnalysis

N_FACTORS = 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("isolet", type=Path, help="an .npz with X and is_test")
    parser.add_argument("--rounds", type=int, default=3, help="the best time counts")
    parser.add_argument(
        "--exact", action="store_true", help="also run scikit-learn's exact solver once"
    )
    options = parser.parse_args()
    with np.load(options.isolet) as data:
        X = data["X"][~data["is_test"]].astype(np.float64)

    models = {
        "skgm": FactorAnalysis(N_FACTORS),
        "scikit-learn": decomposition.FactorAnalysis(N_FACTORS),
    }
    runs = [*models] * options.rounds
    if options.exact:
        runs.append("scikit-learn, exact")
        models[runs[-1]] = decomposition.FactorAnalysis(N_FACTORS, svd_method="lapack")
    seconds = dict.fromkeys(models, np.inf)
    for name in runs:
        began = perf_counter()
        models[name].fit(X)
        seconds[name] = min(seconds[name], perf_counter() - began)

    print("| Library | Mean log likelihood | Seconds | Time over skgm's |")
    print("|---|---|---|---|")
    for name, model in models.items():
        ratio = seconds[name] / seconds["skgm"]
        print(f"| {name} | {model.score(X):.3f} | {seconds[name]:.2f} | {ratio:.1f} |")


if __name__ == "__main__":
    main()
