"""Long sequences at their real size, whether or not the chain forgets its past."""

import numpy as np
import pytest
from hmmlearn import hmm
from numpy.testing import assert_allclose

from skgm._chains import LongPass
from skgm._models import _chain_model
from skgm.sequence import GaussianHMM


@pytest.mark.parametrize("length", [36_010, 40_000])
@pytest.mark.parametrize(("gap", "leak", "sweeps"), [(2, 0.05, 0), (0.01, 1e-6, 1)])
def test_one_step_equals_hmmlearn(monkeypatch, length, gap, leak, sweeps):
    monkeypatch.setattr(_chain_model, "_LONG_CELLS", 1000)
    calls, sweep = [], LongPass._swept_joins
    monkeypatch.setattr(LongPass, "_swept_joins", lambda s: calls.append(1) or sweep(s))
    start = {
        "startprob": np.array([0.2, 0.3, 0.5]),
        "transmat": np.eye(3) * (1 - 3 * leak) + leak * np.tile([0.5, 1, 1.5], (3, 1)),
        "means": gap * np.arange(3.0)[:, None],
        "covariances": np.ones((3, 1)),
    }
    X = GaussianHMM.from_params(**start).sample(1, length, random_state=0)[0]
    peer = hmm.GaussianHMM(
        3, init_params="", n_iter=1, covars_prior=0, implementation="scaling"
    )
    peer.startprob_, peer.transmat_, peer.means_, peer.covars_ = start.values()
    peer.fit(X[0])
    model = GaussianHMM(3, init=start, max_iter=1).fit(X)
    assert len(calls) == sweeps
    assert_allclose(model.history_[0], peer.monitor_.history[0], rtol=1e-12)
    for name in ("startprob_", "transmat_", "means_"):
        assert_allclose(getattr(model, name), getattr(peer, name), atol=1e-9)
