"""The default classifier or regressor on a folder of the time series archives' sets.

Each set is an .npz that `load_sequences` reads, with its official split. Results stand
beside the published ones in a CSV, which has a row a set and a column a method. If aeon
is installed, its MiniRocket is timed on each set of equal lengths and no gaps.
"""

from __future__ import annotations

import argparse
from importlib.util import find_spec
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon
from sklearn.base import clone
from sklearn.metrics import root_mean_squared_error

from skgm.datasets import load_sequences
from skgm.kernels import AugmentedClassifier, AugmentedRegressor


def _run(model: Any, X: Any, y: np.ndarray, test: np.ndarray) -> tuple[Any, float]:
    """Return the test predictions, and the CPU seconds to fit and predict."""
    train, new, began = X[~test], X[test], process_time()
    return clone(model).fit(train, y[~test]).predict(new), process_time() - began


def _warm_up(rocket: Any) -> None:
    """Compile or load every kernel, for one feature and for several."""
    for n_features in (1, 3):
        X = np.random.default_rng(0).normal(size=(12, 200, n_features))
        y, test = np.arange(12) % 3, np.arange(12) > 8
        _run(AugmentedClassifier(), X, y, test)
        if rocket is not None:
            _run(rocket, X.swapaxes(1, 2).astype(np.float32, "C"), y, test)


def classify(paths: list[Path]) -> pd.DataFrame:
    rocket, rows = None, {}
    if find_spec("aeon"):
        from aeon.classification.convolution_based import MiniRocketClassifier

        rocket = MiniRocketClassifier(random_state=0)
    _warm_up(rocket)
    for path in paths:
        data = load_sequences(path)
        X, y, test = data.data, data.target, data.is_test
        found, seconds = _run(AugmentedClassifier(), X, y, test)
        rows[path.stem] = {"skgm": np.mean(found == y[test]), "seconds": seconds}
        regular = len(set(map(len, X))) == 1 and not np.isnan(np.concatenate(X)).any()
        if rocket is not None and regular:
            cube = np.stack(X).swapaxes(1, 2).astype(np.float32, "C")
            rows[path.stem]["MiniRocket's seconds"] = _run(rocket, cube, y, test)[1]
    return pd.DataFrame(rows).T


def regress(paths: list[Path]) -> pd.DataFrame:
    errors = {}
    for path in paths:
        data = load_sequences(path)
        found = _run(AugmentedRegressor(), data.data, data.target, data.is_test)[0]
        errors[path.stem] = root_mean_squared_error(data.target[data.is_test], found)
    return pd.DataFrame({"skgm": errors})


def compare(ours: pd.Series, published: pd.DataFrame) -> pd.DataFrame:
    """Set accuracies against each method's, on the sets that it has a figure for."""
    rows = {}
    for method, theirs in published.items():
        theirs = theirs.dropna()
        own = ours[theirs.index].round(4)  # As the published ones are.
        gaps = (own - theirs).round(4)
        rows[method] = {
            "sets": len(gaps),
            "its mean": 100 * theirs.mean(),
            "skgm's mean": 100 * own.mean(),
            "wins": (gaps > 0).sum(),
            "ties": (gaps == 0).sum(),
            "losses": (gaps < 0).sum(),
            "Wilcoxon p": wilcoxon(gaps[gaps != 0]).pvalue if gaps.any() else 1.0,
        }
    return pd.DataFrame.from_dict(rows, "index")


def draw(ours: pd.Series, theirs: pd.Series, path: str) -> None:
    import matplotlib.pyplot as plt

    gaps = (100 * (ours.round(4) - theirs)).dropna().sort_values(ascending=False)
    figure, ax = plt.subplots(figsize=(9, 4), layout="constrained")
    ax.bar(gaps.index, gaps, color=np.where(gaps > 0, "tab:blue", "tab:orange"))
    ax.axhline(0, color="black", linewidth=0.8)
    ax.tick_params("x", labelrotation=90, labelsize=8)
    title = f"Test accuracy of AugmentedClassifier(), less that of {theirs.name}"
    ax.set(title=title, ylabel="percentage points", xmargin=0.01)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.archive", description=__doc__
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("published", help="the CSV of accuracies, or of RMSEs")
    parser.add_argument("--regression", action="store_true")
    parser.add_argument("--picture", help="where to draw the gaps to the first method")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.npz"))
    if not paths:
        parser.error(f"{arguments.folder} holds no .npz file.")
    results = (regress if arguments.regression else classify)(paths)
    published = pd.read_csv(arguments.published, index_col=0).select_dtypes("number")
    published = published.reindex(results.index)
    print(results.join(published).to_string(float_format="{:.4f}".format))
    if arguments.regression:
        return
    print(compare(results["skgm"], published).round(3).to_string())
    timed = results.dropna().drop(columns="skgm")
    print(f"CPU time over {len(timed)} sets:\n{timed.sum().round(1).to_string()}")
    if arguments.picture:
        draw(results["skgm"], published.iloc[:, 0], arguments.picture)


if __name__ == "__main__":
    main()
