import numpy as np
import pytest
from numpy.testing import assert_allclose

from skgm.kernels import MarginalizedCountSpace
from skgm.sequence import CategoricalHMM


@pytest.mark.parametrize("metric", ["diagonal", "block", "full"])
def test_metric_whitens_what_it_should(metric):
    rng = np.random.default_rng(0)
    habits = zip(rng.integers(2, 40, 1500), rng.dirichlet([0.3] * 3, 1500))
    X = [rng.choice(3, length, p=shares) for length, shares in habits]
    base = CategoricalHMM(2, topology="left-right", alphabet=range(3), max_iter=1)
    space = MarginalizedCountSpace(base, metric=metric).fit(X)
    rows = space.transform(X).toarray()
    coupled = {
        "diagonal": np.eye(6),
        "block": np.kron(np.eye(2), np.ones((3, 3))),
        "full": np.ones((6, 6)),
    }[metric]
    # The metric is shrunk a little towards the identity.
    assert_allclose(np.cov(rows.T) * coupled, np.eye(6), atol=0.06)
    assert (abs(np.cov(rows.T) - np.eye(6)).max() < 0.06) == (metric == "full")
    assert_allclose(space.gram(X[:3], X[:5]), rows[:3] @ rows[:5].T)
