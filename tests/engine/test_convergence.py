"""Default fits end where plain EM, left to run, would."""

from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skgm.discriminant import GenerativeClassifier
from skgm.mixture import GaussianMixture
from skgm.sequence import CategoricalHMM, GaussianHMM, PoissonHMM


def returns(n_frames=1500, seed=0):
    """Draw regimes that differ only in their spread, which EM is slow to part."""
    rng = np.random.default_rng(seed)
    regimes = np.cumsum(rng.random(n_frames) < 0.02) % 3
    return rng.normal(size=(n_frames, 1)) * np.array([[0.6], [1], [1.7]])[regimes]


SLOW = {
    "gaussian": (GaussianHMM(3), [returns()]),
    "exits": (GaussianHMM(2, end="last"), list(returns().reshape(-1, 50, 1))),
    "held chain": (GaussianHMM(3, frozen=["startprob", "transmat"]), [returns()]),
    "counts": (PoissonHMM(3), [abs(returns()).round()]),
    "symbols": (CategoricalHMM(2), [np.digitize(returns()[:, 0], [-1, 0, 1])]),
    "mixture": (GaussianMixture(2), returns()),
}


@pytest.mark.parametrize("name", SLOW)
def test_a_default_fit_leaves_nothing_to_gain(name):
    model, X = SLOW[name]
    model = clone(model).set_params(random_state=0).fit(X)
    assert model.converged_
    assert np.diff(model.history_).min() > -1e-8
    further = deepcopy(model).set_params(warm_start=True, tol=0, max_iter=300)
    with pytest.warns(ConvergenceWarning):
        further.fit(X)
    assert further.history_[-1] - model.history_[-1] < 0.003


@pytest.mark.parametrize("name", ["gaussian", "held chain", "mixture"])
def test_units_and_offsets_leave_the_optimum_alone(name):
    model, X = SLOW[name]
    model = clone(model).set_params(random_state=0)
    plain = model.fit(X).history_[-1]
    moved = model.fit((np.array(X) + 50) / 1000).history_[-1]
    assert_allclose(moved - np.size(X) * np.log(1000), plain, atol=0.001, rtol=0)


def test_extrapolation_keeps_the_floor():
    X = [np.vstack([returns(300), np.zeros((40, 1)), returns(300, 1)])]
    model = GaussianHMM(3, variance_floor=0.5, random_state=0).fit(X)
    first = GaussianHMM(3, variance_floor=0.5, random_state=0, tol=1).fit(X)
    assert_allclose(model.covariances_.min(), first.covariances_.min())


def test_class_models_and_large_models_of_large_data_stop_at_a_small_gain():
    def same(default, rough):
        assert_allclose(default.history_, rough.history_)

    X, y = list(returns().reshape(-1, 50, 1)), np.arange(30) % 2
    bases = GaussianHMM(2, random_state=0), GaussianHMM(2, tol=1e-4, random_state=0)
    same(*(GenerativeClassifier(base).fit(X, y).estimators_[0] for base in bases))
    wide = np.random.default_rng(0).normal(size=(20_001, 50)) + returns(20_001).reshape(
        -1, 1
    )
    same(*(base.fit([wide]) for base in bases))


def test_running_out_of_iterations_is_reported():
    with pytest.warns(ConvergenceWarning, match="reaching its optimum"):
        assert not GaussianHMM(3, max_iter=5).fit([returns()]).converged_
    with pytest.raises(ValueError, match="'auto' or a number"):
        GaussianHMM(tol="tight").fit([returns()])


def test_three_regimes_of_the_stock_market(shared_data):
    X = [np.loadtxt(shared_data / "statistics" / "sp500.csv", skiprows=1)]
    # Plain EM, run for long, ends at -3444.975.
    assert GaussianHMM(3, random_state=0).fit(X).score(X) > -3444.978
