"""Measurements, each of which is made in a process of its own."""

from __future__ import annotations

import os
import pickle
import resource
import sys
import tracemalloc
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from .workloads import WORKLOADS

CHECK_ITERATIONS = 3
FIRST_FITS = "GaussianHMM", "AugmentedClassifier", "LinearDynamicalSystem"
_MAX_ROUNDS = 5
_ENOUGH_SECONDS = 4
_BLOCK_FRAMES, _N_BLOCKS = 3072, 16


@dataclass(frozen=True)
class Result:
    """An iteration's time and the likelihood, both for one frame; memory in MB."""

    seconds: float
    log_likelihood: float
    peak: float
    extra: float


def isolated(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function in a new process, which has its own threads and peak memory."""
    with ProcessPoolExecutor(1, get_context("spawn"), _quieten) as pool:
        return pool.submit(function, *args).result()


def _quieten() -> None:
    warnings.filterwarnings("ignore", ".*max_iter")


def save_problem(name: str, scale: float, path: Path) -> tuple[int, ...]:
    """Write a problem to a file, so that making it counts in no library's memory."""
    problem = WORKLOADS[name].make(scale)
    with path.open("wb") as file:
        pickle.dump(problem, file, protocol=5)
    return problem.X.shape


def time_library(library: str, path: Path, settings: dict[str, Any]) -> Result:
    """Time a library on a saved problem."""
    module = import_module(f"benchmarks.libraries._{library}")
    with path.open("rb") as file:
        problem = pickle.load(file)
    loaded = _peak_megabytes()
    trainer = getattr(module, problem.model)(problem, **settings)
    seconds, model = _time_iteration(trainer.fit)
    peak = _peak_megabytes()
    log_likelihood = float(trainer.score(model)) / problem.n_frames
    return Result(seconds / problem.n_frames, log_likelihood, peak, peak - loaded)


def time_products(name: str) -> float:
    """Return the seconds a frame that BLAS takes for an iteration's products alone.

    Each core multiplies blocks that are already laid out, in tiles of the best size.
    """
    workload, n_cores = WORKLOADS[name], os.cpu_count() or 1

    def seconds(rows: int, columns: int, tile: int, summing: bool) -> float:
        n_tiles = _BLOCK_FRAMES // tile
        if summing:
            shapes = (n_tiles, rows, tile), (n_tiles, tile, columns)
        else:
            shapes = (rows, columns), (n_tiles, columns, tile)
        left, right = map(np.ones, shapes)

        def work(out: np.ndarray) -> None:
            for _ in range(_N_BLOCKS):
                np.matmul(left, right, out=out)

        outs = [left @ right for _ in range(n_cores)]
        return min(_timed(lambda: list(pool.map(work, outs)))[0] for _ in range(3))

    with threadpool_limits(1), ThreadPoolExecutor(n_cores) as pool:
        total = sum(
            min(seconds(*shape, tile, summing) for tile in (96, 384, _BLOCK_FRAMES))
            for summing, shapes in [(False, workload.maps), (True, workload.sums)]
            for shape in shapes
        )
    return total / (_BLOCK_FRAMES * _N_BLOCKS * n_cores)


def time_scaling(name: str, scale: float) -> tuple[int, float, float]:
    """Return the frames, skgm's seconds a frame, and the MB that a fit allocates."""
    from .libraries import _skgm

    problem = WORKLOADS[name].make(scale)
    fit = getattr(_skgm, problem.model)(problem).fit
    seconds, _ = _time_iteration(fit, check=False)
    tracemalloc.start()
    fit(1)
    allocated = tracemalloc.get_traced_memory()[1] / 1e6
    return problem.n_frames, seconds / problem.n_frames, allocated


def time_startup(cache: str | None) -> tuple[float, float]:
    """Return the seconds to import skgm, and to fit every workload at its smallest."""
    if cache is not None:
        os.environ["NUMBA_CACHE_DIR"] = cache
    problems = [workload.make(0) for workload in WORKLOADS.values()]
    importing, module = _timed(import_module, "benchmarks.libraries._skgm")
    return importing, sum(_timed(getattr(module, p.model), p)[0] for p in problems)


def time_first_fit(name: str, cache: str) -> float:
    """Return the CPU seconds of a process's first fit, on one thread."""
    os.environ |= {"NUMBA_CACHE_DIR": cache, "OMP_NUM_THREADS": "1"}
    from .libraries import _skgm

    fit = _skgm.first_fits()[name]
    with threadpool_limits(1):
        began = process_time()
        fit()
        return process_time() - began


def _time_iteration(fit: Callable[[int], Any], check: bool = True) -> tuple[float, Any]:
    """Return the seconds an iteration, and the model after `CHECK_ITERATIONS`.

    The best short fit is subtracted from the best long one, which cancels set-up.
    """
    began = perf_counter()
    short, long = [_timed(fit, 1)[0]], []
    # A quick library runs more iterations, to rise above the noise.
    n_iter = CHECK_ITERATIONS if short[0] > 0.3 else 11 if short[0] > 0.005 else 101
    while True:
        seconds, model = _timed(fit, n_iter)
        long.append(seconds)
        # The first short fit also warms up, so it is never the only one.
        short.append(_timed(fit, 1)[0])
        if len(long) == _MAX_ROUNDS or perf_counter() - began > _ENOUGH_SECONDS:
            break
    if check and n_iter != CHECK_ITERATIONS:
        model = fit(CHECK_ITERATIONS)
    return (min(long) - min(short)) / (n_iter - 1), model


def _timed(function: Callable[..., Any], *args: Any) -> tuple[float, Any]:
    began = perf_counter()
    result = function(*args)
    return perf_counter() - began, result


def _peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
