"""One thread pool a call, with BLAS held to one thread meanwhile."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any, TypeVar

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

# glibc keeps free memory only up to twice the largest array freed so far. Without this
# one, each block's tables would go back to the system, and could cost more to get again
# than to fill. Its pages are never touched.
np.empty(16_000_000, np.uint8)


class _Local(threading.local):
    inside = False
    pool: ThreadPoolExecutor | None = None
    size = 1
    # The calls of `run_jobs` for which this thread works.
    callers: tuple[SimpleNamespace, ...] = ()


_local = _Local()


@cache
def _libraries(user_api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=user_api)


@cache
def _n_cores() -> int:
    return joblib.cpu_count(only_physical_cores=True)


def _n_threads() -> int:
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if requested.isdigit():
        return max(int(requested), 1)
    limits = [library.num_threads for library in _libraries("openmp").lib_controllers]
    return min([_n_cores(), *limits])


class _BlasHold:
    """The limit is process-wide, so the last of several callers must lift it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                # threadpoolctl's own `limit` outweighs scoring a short sequence.
                libraries = _libraries("blas").lib_controllers
                self._before = [(each, each.num_threads) for each in libraries]
                for library in libraries:
                    library.set_num_threads(1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                for library, n_threads in self._before:
                    library.set_num_threads(n_threads)


_blas_hold = _BlasHold()


def single_threaded_openmp() -> AbstractContextManager[Any]:
    """Hold scikit-learn's loops to one thread, so that their sums keep one order."""
    return _libraries("openmp").limit(limits=1)


def _mark_worker() -> None:
    _local.inside = True


@contextmanager
def threads() -> Iterator[None]:
    """Keep one pool for every `parallel_map` inside. Also works as a decorator."""
    if _local.inside:
        yield
        return
    size = _n_threads()
    pool = ThreadPoolExecutor(size, initializer=_mark_worker)
    with _blas_hold:
        try:
            _local.inside, _local.size = True, size
            _local.pool = pool if size > 1 else None
            yield
        finally:
            _local.inside, _local.pool = False, None
            pool.shutdown(cancel_futures=True)


def parallel_map(
    function: Callable[[T], R],
    items: Iterable[T],
    consume: Callable[[Iterator[R]], Any] = list,
) -> Any:
    """Return consume(map(function, items)), with few results in memory at a time.

    A lone item runs in the calling thread, where its own maps can use the pool. Maps
    that start in a worker run in that worker.
    """
    if any(caller.gone for caller in _local.callers):
        raise CancelledError
    with threads():
        remaining = iter(items)
        head = list(islice(remaining, 2))
        if _local.pool is None or len(head) < 2:
            return consume(map(function, chain(head, remaining)))
        return consume(_in_order(_local.pool, function, chain(head, remaining)))


def run_jobs(
    function: Callable[[T], R], items: Iterable[T], n_jobs: int | None
) -> list[R]:
    """Map over whole fits with joblib, and stop them all on Ctrl-C or an error.

    joblib leaves its threads running, so each gives up at its next `parallel_map`.
    """
    caller = SimpleNamespace(gone=False)  # An Event could not go to a process.
    callers = (*_local.callers, caller)
    try:
        return joblib.Parallel(n_jobs, prefer="threads")(
            joblib.delayed(_work_for)(callers, function, item) for item in items
        )
    finally:
        caller.gone = True


def _work_for(
    callers: tuple[SimpleNamespace, ...], function: Callable[[T], R], item: T
) -> R:
    before, _local.callers = _local.callers, callers
    try:
        return function(item)
    finally:
        _local.callers = before


def _in_order(
    pool: ThreadPoolExecutor, function: Callable[[T], R], items: Iterator[T]
) -> Iterator[R]:
    pending: deque[Future[R]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > 2 * _local.size:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
