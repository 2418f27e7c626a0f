"""Two regimes of daily returns with their standard errors, against statsmodels.

Run as ``python -m benchmarks.regimes path/to/sp500.csv``.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from time import process_time

import numpy as np
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

from skgm.inspection import summarize
from skgm.sequence import GaussianHMM


def with_skgm(returns: np.ndarray) -> float:
    model = GaussianHMM(2, start="stationary", random_state=0).fit([returns])
    summary = summarize(model, [returns])
    str(summary)
    return summary.log_likelihood


def with_statsmodels(returns: np.ndarray) -> float:
    result = MarkovRegression(returns, 2, switching_variance=True).fit()
    str(result.summary())
    return result.llf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("returns", type=Path, help="a CSV file of one column")
    parser.add_argument("--rounds", type=int, default=5, help="the best time counts")
    options = parser.parse_args()
    returns = np.loadtxt(options.returns, skiprows=1)

    libraries = {"skgm": with_skgm, "statsmodels": with_statsmodels}
    seconds, totals = dict.fromkeys(libraries, np.inf), {}
    for name in [*libraries] * options.rounds:
        began = process_time()
        totals[name] = libraries[name](returns)
        seconds[name] = min(seconds[name], process_time() - began)

    print("| Library | Log likelihood | CPU seconds | Time over skgm's |")
    print("|---|---|---|---|")
    for name, own in seconds.items():
        print(
            f"| {name} | {totals[name]:.3f} | {own:.3f} | {own / seconds['skgm']:.1f} |"
        )


if __name__ == "__main__":
    main()
