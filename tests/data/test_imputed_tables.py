import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone

from skgm.covariance import SparseDirectedGaussian
from skgm.decomposition import (
    FactorAnalysis,
    IndependentFactorAnalysis,
    ProbabilisticPCA,
)
from skgm.mixture import GaussianMixture

MODELS = [
    GaussianMixture(),
    SparseDirectedGaussian(),
    FactorAnalysis(1),
    ProbabilisticPCA(1),
    IndependentFactorAnalysis(1, random_state=0),
]


@pytest.mark.parametrize("model", MODELS)
def test_impute_follows_set_output(model):
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(80, 1)) + rng.normal(size=(80, 4))
    X = pd.DataFrame(cells, np.arange(80)[::-1], [*"abcd"]).mask(cells > 2)
    model = clone(model).fit(X)
    plain = model.impute(X)
    assert type(plain) is np.ndarray
    expected = pd.DataFrame(plain, X.index, X.columns)
    with config_context(transform_output="pandas"):
        pd.testing.assert_frame_equal(model.impute(X), expected)
    model.set_output(transform="pandas")
    pd.testing.assert_frame_equal(model.impute(X), expected)
    assert model.transform(X).index.equals(X.index)
    pytest.importorskip("polars")
    filled = model.set_output(transform="polars").impute(X)
    assert filled.columns == [*"abcd"]
    assert_array_equal(filled.to_numpy(), plain)
