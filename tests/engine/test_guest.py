"""The package leaves the user's process as it found it, and follows its settings."""

import re
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from threadpoolctl import ThreadpoolController, threadpool_limits

import skgm
from skgm._training import _threads, parallel_map, quiet, run_jobs, threads, warn
from skgm.discriminant import GenerativeClassifier
from skgm.mixture import GaussianMixture

BLAS = ThreadpoolController().select(user_api="blas")


def blas_threads(_=None):
    return {library["num_threads"] for library in BLAS.info()}


@pytest.fixture
def three_blas_threads():
    """Set them, but leave no thread owning the limit."""
    with ThreadPoolExecutor(1) as pool:
        limit = pool.submit(BLAS.limit, limits=3).result()
    if blas_threads() != {3}:
        pytest.skip("this BLAS has a limit for each thread")
    yield
    with ThreadPoolExecutor(1) as pool:
        pool.submit(limit.restore_original_limits).result()


def test_blas_limit_is_lifted_when_the_first_caller_leaves_first(three_blas_threads):
    entered, leave = threading.Event(), threading.Event()

    def first():
        with threads():
            entered.set()
            leave.wait()

    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(first)
        entered.wait()
        with threads():
            leave.set()
            done.result()
            assert parallel_map(blas_threads, range(3)) == [{1}] * 3
        assert blas_threads() == {3}


def test_other_threads_can_limit_blas_after_a_call(three_blas_threads):
    def limited():
        with threadpool_limits(2):
            return blas_threads()

    parallel_map(abs, [1])
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == {2}


def test_a_lone_job_keeps_its_blas_threads(three_blas_threads):
    assert run_jobs(blas_threads, range(2), 1) == [{3}] * 2


def test_workers_are_limited_where_each_thread_has_its_own_limit(monkeypatch):
    # OpenBLAS built on OpenMP is limited through OpenMP, which so stands in for it.
    openmp = ThreadpoolController().select(user_api="openmp")

    def limits(_=None):
        return {library["num_threads"] for library in openmp.info()}

    monkeypatch.setattr(_threads, "_libraries", lambda _: openmp)
    monkeypatch.setattr(_threads, "_mark_worker", lambda: openmp.limit(limits=3))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert parallel_map(limits, range(4)) == [{1}] * 4


def test_jobs_that_overlap_in_scikit_learn_leave_no_filter():
    entered, left = threading.Barrier(2), threading.Event()

    def job(first):
        if not first:
            entered.wait()
        with warnings.catch_warnings(action="error", category=BytesWarning):
            if first:
                entered.wait()
            entered.wait()
            if not first:
                left.wait()
        left.set()

    before = list(warnings.filters)
    run_jobs(job, [True, False], 2)
    assert warnings.filters == before


def test_only_one_module_touches_warnings():
    root = Path(skgm.__file__).parent
    pattern = re.compile(r"catch_warnings|warnings\.(warn|simplefilter|filterwarn)")
    found = [p.name for p in root.rglob("*.py") if pattern.search(p.read_text("utf-8"))]
    assert found == ["_warnings.py"]


def test_quiet_reaches_its_own_jobs_and_no_other_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    with pytest.warns() as said, quiet(UserWarning):
        filters = list(warnings.filters)
        run_jobs(warn, ["job"] * 4, 2)
        parallel_map(warn, ["block"] * 4)
        warn("other kind", RuntimeWarning)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(warn, "other thread").result()
        assert warnings.filters == filters
    assert [str(each.message) for each in said] == ["other kind", "other thread"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_jobs_take_closures_and_see_the_configuration(backend):
    with joblib.parallel_config(backend), sklearn.config_context(working_memory=7):
        seen = run_jobs(lambda k: k * sklearn.get_config()["working_memory"], [1, 2], 2)
    assert seen == [7, 14]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_classes_are_fitted_in_forked_processes():
    X, y = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 2
    with joblib.parallel_config("multiprocessing"):
        model = GenerativeClassifier(GaussianMixture(), n_jobs=2).fit(X, y)
    assert_allclose(model.estimators_[1].means_[0], X[1::2].mean(axis=0))
