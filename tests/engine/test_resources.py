import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

from skgm._training import parallel_map
from skgm.mixture import GaussianMixture
from skgm.sequence import GMMHMM, GaussianHMM


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (GMMHMM(3, 2, topology="left-right"), (600, 100, 4)),
        (GaussianHMM(4, covariance_type="full"), (1, 250_000, 2)),
        (GaussianMixture(4), (60_000, 4)),
    ],
)
def test_results_do_not_depend_on_the_threads(model, shape, monkeypatch):
    X = np.random.default_rng(0).normal(size=shape)
    model.set_params(max_iter=2, random_state=0)
    results = []
    for n_threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", n_threads)
        results.append(np.append(model.fit(X).means_, model.score_samples(X)))
    assert_array_equal(*results)


def test_failure_in_a_worker_leaves_no_thread_or_limit(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    before = threading.active_count(), threadpool_info()
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda n: 1 / n, range(-20, 20))
    assert (threading.active_count(), threadpool_info()) == before


@pytest.mark.like_cases
@pytest.mark.parametrize("topology", ["ergodic", "left-right"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_memory_does_not_grow_with_the_sequences(topology, dtype, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    X = np.random.default_rng(0).normal(size=(1500, 400, 4)).astype(dtype)
    model = GMMHMM(3, 2, topology=topology, max_iter=1, random_state=0).fit(X[:9])
    peaks = []
    for part in (X[:150], X):
        tracemalloc.start()
        model.fit(part).score(part)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # One more number a frame would add 4 MB.
    assert peaks[1] - peaks[0] < 1e6
