"""A long sequence, a stream, memory maps, and a projection to 400 hours (Linux)."""

from __future__ import annotations

import argparse
import os
import resource
import tempfile
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import numpy as np
import psutil
from sklearn.base import clone

from skgm._training import collect
from skgm.sequence import GMMHMM, GaussianHMM

from .measure import isolated

N_FEATURES = 39
# The recogniser in Gales and Layton, at the usual 100 frames a second.
N_STATES, N_MIX, N_FRAMES = 6000, 28, 400 * 3600 * 100
# The size of the measured model, and about what one utterance's transcript holds.
FEW_STATES = 100
HEADROOM = 200e6


def long_sequence(n_frames: int) -> str:
    rng = np.random.default_rng(0)
    means, X = 2 * rng.normal(size=(64, 4)), np.empty((n_frames, 4))
    for part in np.array_split(X, n_frames // 10_000):
        states = rng.integers(64, size=len(part)).repeat(20)[: len(part)]
        part[:] = means[states] + rng.normal(size=part.shape)
    loaded = psutil.Process().memory_info().rss
    seconds = _timed(GaussianHMM(64, max_iter=1, random_state=0), [X])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return (
        f"One sequence of {n_frames:,} frames ({X.nbytes / 1e6:.0f} MB), 64 states: "
        f"default start and one iteration in {seconds:.1f} s. Peak beyond the data "
        f"{(peak - X.nbytes) / 1e6:.0f} MB, of which {(loaded - X.nbytes) / 1e6:.0f} "
        "MB is Python and the imports."
    )


def streamed(n_frames: int) -> str:
    """Give `partial_fit` batches that are made as they are needed."""
    rng = np.random.default_rng(0)
    means, size, seconds = 2 * rng.normal(size=(8, 13)), 200_000, 0.0
    model = GaussianHMM(8, random_state=0)
    for _ in range(n_frames // size):
        states = rng.integers(8, size=size // 20).repeat(20)
        batch = means[states] + rng.standard_normal((size, 13))
        began = process_time()
        model.partial_fit(batch.reshape(-1, 500, 13))
        seconds += process_time() - began
    error = abs(model.means_[:, None] - means).max(axis=2).min(axis=0).max()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return (
        f"A stream of {n_frames:,} frames of 13 features ({n_frames * 104e-9:.1f} GB), "
        f"8 states: one pass in {seconds:.1f} CPU seconds, with a peak of "
        f"{peak / 1e6:.0f} MB in all. The means are within {error:.4f} of the truth."
    )


def under_a_cap(folder: str, share: float) -> str:
    """Cap all private memory, imports included, and train on four times as much."""
    batch = np.random.default_rng(0).normal(size=(100, 500, N_FEATURES))
    model = GaussianHMM(4, topology="left-right", max_iter=1)
    # Threads and compiled kernels take their memory now.
    model.fit(batch)
    cap = int(psutil.Process().memory_info().data + HEADROOM)
    n_batches = int(np.ceil(4 * share * cap / batch.nbytes))
    path = Path(folder, "frames")
    with path.open("wb") as file:
        for index in range(n_batches):
            (batch + 1e-3 * index).tofile(file)
    X = list(np.memmap(path, mode="r", dtype=np.float64).reshape(-1, 500, N_FEATURES))
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    try:
        np.ones(cap // 8)
    except MemoryError:
        pass
    else:
        return "This system does not enforce RLIMIT_DATA, so the cap was not tried."
    # A weight of zero makes the fit choose among the sequences.
    seconds = _timed(model, X, sample_weight=np.arange(len(X)) > 0)
    size = path.stat().st_size
    return (
        f"{size / 1e6:,.0f} MB of memory-mapped sequences under a cap of "
        f"{cap / 1e6:.0f} MB ({size / cap:.1f} times): start and one iteration in "
        f"{seconds:.1f} s."
    )


def gaussian_costs(n_sequences: int) -> tuple[float, float]:
    """Return one core's seconds a Gaussian a frame, and a Gaussian's statistics."""
    os.environ["OMP_NUM_THREADS"] = "1"
    X = np.random.default_rng(0).normal(size=(n_sequences, 500, N_FEATURES))
    means = np.random.default_rng(1).normal(size=(FEW_STATES, N_MIX, N_FEATURES))
    start = {"means": 0.3 * means, "covariances": np.ones_like(means)}
    hmm = GMMHMM(FEW_STATES, N_MIX, topology="left-right", init=start, max_iter=0)
    model, data = hmm.fit(X)._model(), hmm._pack(X, reset=False)
    times = []
    for _ in range(3):
        began = perf_counter()
        statistics = collect(model, data)
        times.append(perf_counter() - began)
    n_bytes = sum(value.nbytes for value in statistics.values())
    n_gaussians = FEW_STATES * N_MIX
    return min(times) / data.n_frames / n_gaussians, n_bytes / n_gaussians


def partition_cost(n_partitions: int) -> float:
    """Return the seconds that a nearly empty partition adds to an iteration."""
    import dask.bag
    from distributed import Client

    X = list(np.random.default_rng(0).normal(size=(n_partitions, 20, N_FEATURES)))
    bag = dask.bag.from_sequence(X, npartitions=n_partitions)
    model = GaussianHMM(2, topology="left-right", tol=0)
    with Client(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ):
        _, short, long = (
            _timed(clone(model).set_params(max_iter=n), bag) for n in (1, 1, 21)
        )
    return (long - short) / 20 / n_partitions


def _timed(model: Any, X: Any, **arguments: Any) -> float:
    began = perf_counter()
    model.fit(X, **arguments)
    return perf_counter() - began


def project(seconds: float, n_bytes: float, overhead: float) -> None:
    print(
        f"Measured: {seconds * 1e9:.2f} ns a Gaussian a frame on one core, "
        f"{n_bytes:.0f} bytes of statistics a Gaussian, and {overhead * 1e3:.1f} ms of "
        "Dask's time a partition an iteration."
    )
    print(
        f"Projected for {N_FRAMES:,} frames ({N_FRAMES * N_FEATURES * 4e-9:.0f} GB as "
        f"float32), one partition a core, {n_bytes * N_STATES * N_MIX / 1e6:.0f} MB of "
        "statistics a partition; minutes an iteration, without network or M-step:"
    )
    cores = np.array([1, 16, 256])
    print(f"{'states scored a frame':<24}", *(f"{n:>5} cores" for n in cores))
    for n_states in (N_STATES, FEW_STATES):
        work = seconds * N_FRAMES * n_states * N_MIX
        minutes = (work / cores + overhead * cores) / 60
        print(f"{n_states:<24}", *(f"{value:>11.1f}" for value in minutes))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="run on small data")
    quick = parser.parse_args().quick
    print(isolated(long_sequence, 200_000 if quick else 10_000_000), flush=True)
    print(isolated(streamed, 400_000 if quick else 100_000_000), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        print(isolated(under_a_cap, folder, 0.1 if quick else 1.0), flush=True)
    costs = isolated(gaussian_costs, 4 if quick else 40)
    project(*costs, isolated(partition_cost, 4 if quick else 16))


if __name__ == "__main__":
    main()
