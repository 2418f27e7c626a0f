import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from skgm.discriminant import MMI, GenerativeClassifier
from skgm.sequence import GaussianHMM

SHORT = {"max_iter": 1, "random_state": 0}


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def mapped(path, values):
    np.save(path, values)
    return np.load(path, mmap_mode="r")


def peak(function, *args):
    tracemalloc.start()
    function(*args)
    result = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result


def lay_out(layout, folder, values):
    if layout == "files":
        return [mapped(folder / f"{k}.npy", each) for k, each in enumerate(values)]
    cube = mapped(folder / "all.npy", values)
    if layout == "slices":
        return [each[k % 7 :] for k, each in enumerate(cube)]
    return cube[:, 1:] if layout == "strided" else cube


@pytest.mark.parametrize("layout", ["files", "slices", "cube", "strided"])
def test_results_equal_those_in_memory(layout, tmp_path):
    values = np.random.default_rng(0).normal(size=(40, 700, 3)).astype(np.float32)
    values[31, 100, 2] = np.nan
    X, y = lay_out(layout, tmp_path, values), np.arange(40) % 2
    copies, weights = [np.array(each) for each in X], np.arange(40) % 5
    model = GenerativeClassifier(
        GaussianHMM(2, topology="left-right", **SHORT), criterion=MMI(max_iter=1)
    )
    expected = clone(model).fit(copies, y, weights).predict_proba(copies)
    assert_allclose(model.fit(X, y, weights).predict_proba(X), expected, rtol=1e-10)


@pytest.mark.like_cases(1)
@pytest.mark.parametrize(
    ("layout", "dtype", "topology"),
    [("slices", np.float64, "left-right"), ("strided", np.float32, "ergodic")],
)
def test_maps_are_never_copied_whole(layout, dtype, topology, tmp_path):
    values = np.random.default_rng(0).normal(size=(400, 3000, 8)).astype(dtype)
    X, y = lay_out(layout, tmp_path, values), np.arange(400) % 2
    weights = np.arange(400) % 9
    model = GenerativeClassifier(
        GaussianHMM(2, topology=topology, **SHORT),
        criterion=MMI(max_iter=1),
        # Its folds double the time, so one case does without.
        likelihood_scale="auto" if topology == "left-right" else 1.0,
    )

    def use(n):
        model.fit(X[:n], y[:n], weights[:n]).predict(X[:n])

    use(6)
    # A copy of one class would add over 40% of the data.
    assert peak(use, 400) < 0.3 * values.nbytes


@pytest.mark.like_cases(1)
@pytest.mark.parametrize("init", ["auto", "segments", "kmeans"])
def test_one_long_sequence_needs_nothing_for_each_frame(init, tmp_path):
    frames = np.random.default_rng(0).normal(size=(1_200_000, 2)).astype(np.float32)
    frames = mapped(tmp_path / "long.npy", frames)
    model = GaussianHMM(4, init=init, **SHORT)

    def use(n):
        model.fit([frames[:n]]).score([frames[:n]])

    use(200_000)
    # One more byte a frame would add 1 MB.
    assert peak(use, len(frames)) - peak(use, 200_000) < 5e5
