"""Ctrl-C, threads of the caller's own, and an install that cannot be written to."""

import math
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from numpy.testing import assert_equal
from packaging.requirements import Requirement

import skgm
from tests.estimators import for_rows, outputs

# Each second fit would run for days.
INTERRUPTED = """
import pickle, signal, threading, warnings
import numpy as np
from tqdm import TMonitor
from skgm.discriminant import GenerativeClassifier
from skgm.graphical import BayesianNetwork, Node
from skgm.recognition import Recognizer
from skgm.sequence import GaussianHMM

signal.signal(signal.SIGINT, signal.default_int_handler)
warnings.simplefilter("ignore")
X, y = np.random.default_rng(0).normal(size=(400, 100, 3)), np.arange(400) % 2
hmm = GaussianHMM(2, topology="left-right", max_iter=2, tol=0)
nodes = [Node("z", states=2), ("z", 0)]
for model, data, labels in [
    (hmm, X, y),
    (GaussianHMM(2, init="random", max_iter=2, tol=0, n_init=2, n_jobs=2), X, y),
    (GenerativeClassifier(hmm, n_jobs=2), X, y),
    (Recognizer(1, silence=False, max_iter=2, tol=0), X, y),
    (BayesianNetwork(nodes, max_iter=2, tol=0), X[:, 0], y),
]:
    model.fit(data[:20], labels[:20])
    limits = [name for name in model.get_params() if name.endswith("max_iter")]
    before = pickle.dumps(model.set_params(**dict.fromkeys(limits, 10**9)))
    try:
        print("fitting", flush=True)
        model.fit(data, labels)
    except KeyboardInterrupt:
        for thread in threading.enumerate()[1:]:
            if not isinstance(thread, TMonitor):
                thread.join()
        print("kept" if pickle.dumps(model) == before else "changed", flush=True)
    hmm.max_iter = 2
"""


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_stops_every_thread_and_keeps_the_old_model():
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTED],
        env=os.environ | {"OMP_NUM_THREADS": "2"},
        stdout=subprocess.PIPE,
        text=True,
    ) as child:
        try:
            for _ in range(5):
                assert child.stdout.readline() == "fitting\n"
                time.sleep(0.5)
                child.send_signal(signal.SIGINT)
                watchdog = threading.Timer(30, child.kill)
                watchdog.start()
                answer = child.stdout.readline()
                watchdog.cancel()
                assert answer == "kept\n"
        finally:
            child.kill()


@pytest.mark.like_cases(20)
@for_rows()
def test_threads_predict_as_one_does(row):
    X, _ = row.data()
    batches = [X[start : start + 3] for start in range(0, 12, 3)]
    serial, shared = row.fitted(), row.fitted()
    together = threading.Barrier(len(batches))

    def predict(batch):
        together.wait()
        return outputs(shared, batch)

    # These calls are so short that they would otherwise seldom overlap.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(len(batches)) as pool:
            results = list(pool.map(predict, batches))
    finally:
        sys.setswitchinterval(interval)
    assert_equal(results, [outputs(serial, batch) for batch in batches])


@pytest.mark.slow
def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    copy = tmp_path / "skgm"
    skip = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(skgm.__file__).parent, copy, ignore=skip)
    # A file in a folder's place stops even root, whom permissions would not.
    blocked = copy / "_jit" / "__pycache__"
    blocked.touch()
    places = ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"]
    script = (
        "import skgm.sequence as s; print(s.__file__);"
        "print(s.CategoricalHMM.from_params(startprob=[1], transmat=[[1]],"
        "emissionprob=[[0.5, 0.5]]).score([[0, 1, 0]]))"
    )
    path, score = subprocess.check_output(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | dict.fromkeys(places, str(blocked)),
        text=True,
    ).splitlines()
    assert Path(path).resolve().is_relative_to(copy.resolve())
    assert float(score) == pytest.approx(math.log(1 / 8))
    assert not list(tmp_path.rglob("*.nbi"))


def test_oldest_versions_are_those_declared():
    root = Path(__file__).parents[2]
    project = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]
    declared = project["dependencies"]
    for extra in ("audio", "dask", "plot"):
        declared += project["optional-dependencies"][extra]
    pinned = (root / "tests" / "oldest.txt").read_text("utf-8").splitlines()[1:]
    assert {Requirement(line) for line in pinned} == {
        Requirement(line.partition(",")[0].replace(">=", "==")) for line in declared
    }
