"""All marginals for many rows of evidence, against pyAgrum's LazyPropagation."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyagrum

from skgm.io import read_bif


def random_evidence(network: Any, n_rows: int, observed: float = 0.25) -> pd.DataFrame:
    """Draw rows from the network, so that they are possible, and hide most cells."""
    rows = network.sample(n_rows, random_state=0)
    return rows.where(np.random.default_rng(0).random(rows.shape) < observed)


def peer_marginals(peer: Any, findings: list[dict[str, str]]) -> dict[str, np.ndarray]:
    """Return what `marginals` does, from one inference object for all rows."""
    inference = pyagrum.LazyPropagation(peer)
    inference.setNumberOfThreads(1)  # More only slow it down on networks this small.
    marginals: dict[str, list[Any]] = {name: [] for name in peer.names()}
    for finding in findings:
        inference.setEvidence(finding)
        inference.makeInference()
        for name, rows in marginals.items():
            rows.append(inference.posterior(name).tolist())
    return {name: np.array(rows) for name, rows in marginals.items()}


def as_findings(rows: pd.DataFrame) -> list[dict[str, str]]:
    return [row.dropna().to_dict() for _, row in rows.iterrows()]


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """Return the least CPU time of three runs, over all threads, and the result."""
    times = []
    for _ in range(3):
        start = time.process_time()
        result = function(*arguments)
        times.append(time.process_time() - start)
    return min(times), result


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.networks", description=__doc__
    )
    parser.add_argument("files", nargs="+", type=Path, help="BIF files")
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--peer-rows", type=int, default=200, help="rows for pyAgrum")
    options = parser.parse_args()
    print("| Network | skgm, µs a row | pyAgrum, µs a row | Ratio | Largest gap |")
    print("|---|---|---|---|---|")
    for path in options.files:
        network = read_bif(path)
        rows = random_evidence(network, options.rows)
        findings = as_findings(rows[: options.peer_rows])
        ours, marginals = _timed(network.marginals, rows)
        theirs, expected = _timed(peer_marginals, pyagrum.loadBN(str(path)), findings)
        ours, theirs = 1e6 * ours / len(rows), 1e6 * theirs / len(findings)
        gap = max(abs(marginals[n][: len(p)] - p).max() for n, p in expected.items())
        cells = f"{ours:.1f} | {theirs:,.0f} | {theirs / ours:.0f} | {gap:.0e}"
        print(f"| {path.stem} | {cells} |")


if __name__ == "__main__":
    main()
