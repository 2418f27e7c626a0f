import numpy as np
from numpy.testing import assert_array_equal

from skgm._data import Sequences
from skgm._training import subsample, summarize


def subset_of(X, weights):
    offsets = np.cumsum([0, *map(len, X)])
    data = Sequences(np.concatenate(X), offsets, np.array(weights, float))
    return subsample(data, summarize(data), 3000)


def test_subsample_is_bounded_and_ignores_order_and_repetition():
    rng = np.random.default_rng(0)
    X = [rng.normal(size=(n, 2)) for n in [25_000, *rng.integers(1, 900, 60)]]
    weighted = subset_of(X, [2] * 30 + [1] * 31)
    repeated = subset_of(X[::-1] + X[:30], [1] * 91)
    assert 3000 <= weighted.n_frames < 3400
    for name in ("values", "offsets", "weights"):
        assert_array_equal(getattr(weighted, name), getattr(repeated, name))
