"""One thread pool a call, with BLAS held to one thread meanwhile."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any, TypeVar

import joblib
import numpy as np
from sklearn import config_context, get_config
from sklearn.utils import parallel
from threadpoolctl import ThreadpoolController

from ._warnings import no_new_filters, quiet, silenced

T = TypeVar("T")
R = TypeVar("R")


class _Local(threading.local):
    inside = owns_pool = False
    pool: ThreadPoolExecutor | None = None
    size = 1
    # The calls of `run_jobs` for which this thread works.
    callers: tuple[SimpleNamespace, ...] = ()


_local = _Local()
_limit_lock = threading.RLock()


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


def _threaded_blas() -> list[str]:
    libraries = _libraries("blas").lib_controllers
    return [each.filepath for each in libraries if each.num_threads != 1]


@contextmanager
def _single_threaded_blas() -> Iterator[None]:
    """Limit the BLAS libraries that this thread does not already find limited.

    Some limits are the thread's and some the process's. A thread that came second to
    one of the latter would note 1 as the value to restore, so it keeps out.
    """
    if not _threaded_blas():
        yield
        return
    limit = ExitStack()
    try:
        with _limit_lock:
            paths = _threaded_blas()
            limit.enter_context(
                _libraries("blas").select(filepath=paths).limit(limits=1)
            )
            if _threaded_blas() == paths:  # A thread of the user's owns the limit.
                limit.close()
        yield
    finally:
        with _limit_lock:
            limit.close()


@contextmanager
def single_threaded_openmp() -> Iterator[None]:
    """Hold scikit-learn's loops to one thread, so that their sums keep one order.

    They note and restore BLAS's limit too, so ours must not change meanwhile.
    """
    with _limit_lock, _libraries("openmp").limit(limits=1):
        yield


@cache
def _keep_block_memory() -> None:
    """Free one large array, whose pages are never touched.

    glibc keeps free memory only up to twice the largest array freed so far. Each
    block's tables would else go back to the system, and cost more to get than to fill.
    """
    np.empty(16_000_000, np.uint8)


def _mark_worker() -> None:
    _local.inside = True


@contextmanager
def threads() -> Iterator[None]:
    """Keep one pool for every `parallel_map` inside. Also works as a decorator."""
    if _local.inside:
        with _single_threaded_blas():  # The thread that held the limit may have left.
            yield
        return
    _keep_block_memory()
    with _single_threaded_blas():
        try:
            _local.inside = _local.owns_pool = True
            yield
        finally:
            pool, _local.pool = _local.pool, None
            _local.inside = _local.owns_pool = False
            if pool is not None:
                pool.shutdown(cancel_futures=True)


def _pool() -> ThreadPoolExecutor | None:
    """Return this thread's pool, if it may have one, and make it on first use."""
    if _local.owns_pool and _local.pool is None and (size := _n_threads()) > 1:
        _local.pool = ThreadPoolExecutor(size, initializer=_mark_worker)
        _local.size = size
    return _local.pool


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
        if len(head) < 2 or (pool := _pool()) is None:
            return consume(map(function, chain(head, remaining)))
        task = _as_here(_single_threaded_blas()(function), _local.callers)
        return consume(_in_order(pool, task, chain(head, remaining)))


def run_jobs(
    function: Callable[[T], R], items: Iterable[T], n_jobs: int | None
) -> list[R]:
    """Map over whole fits with joblib, and stop them all on Ctrl-C or an error.

    joblib leaves its threads running, so each gives up at its next `parallel_map`.
    """
    if n_jobs == 1 or joblib.effective_n_jobs(n_jobs) == 1:
        return [function(item) for item in items]
    caller = SimpleNamespace(gone=False)  # An Event could not go to a process.
    task = _as_here(function, (*_local.callers, caller))
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    in_threads = getattr(backend, "supports_sharedmem", False)
    # scikit-learn's jobs each rewrite the warning filters, which threads share.
    library = joblib if in_threads else parallel
    if library is parallel:  # The multiprocessing backend cannot send a closure.
        task = joblib.wrap_non_picklable_objects(task)
    with ExitStack() as stack:
        stack.callback(setattr, caller, "gone", True)
        if in_threads:
            stack.enter_context(_single_threaded_blas())
            stack.enter_context(no_new_filters())
        return library.Parallel(n_jobs, prefer="threads")(
            library.delayed(_call)(task, item) for item in items
        )


def _call(function: Callable[[T], R], item: T) -> R:
    return function(item)


def _as_here(
    function: Callable[[T], R], callers: tuple[SimpleNamespace, ...]
) -> Callable[[T], R]:
    """Make a function run under this thread's settings, wherever it is called."""
    return partial(_work_for, callers, get_config(), silenced(), function)


def _work_for(
    callers: tuple[SimpleNamespace, ...],
    config: dict[str, Any],
    categories: tuple[type[Warning], ...],
    function: Callable[[T], R],
    item: T,
) -> R:
    before, _local.callers = _local.callers, callers
    try:
        with config_context(**config), quiet(*categories):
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
