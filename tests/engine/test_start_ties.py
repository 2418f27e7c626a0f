"""Rounding must not decide between starts that are equally good."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skgm.sequence import GaussianHMM


@pytest.mark.parametrize("seed", [42, 0, 1, 2])
def test_weight_equals_repetition_when_clusterings_tie(seed):
    # The last frame lies midway between the others.
    x = np.random.RandomState(seed).rand(30) + np.array([[0.0], [0.5], [0.25]])
    weighted = GaussianHMM(2, random_state=0).fit([x], sample_weight=[3])
    repeated = GaussianHMM(2, random_state=0).fit([x] * 3)
    assert_allclose(weighted.means_, repeated.means_)
    assert_allclose(weighted.transmat_, repeated.transmat_, atol=1e-9)
