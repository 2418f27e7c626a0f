"""Extreme cases whose right answer is known."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB

from skgm.discriminant import ClassifierCombination
from skgm.kernels import FisherScoreSpace
from skgm.kernels._svm import fit_linear_svms
from skgm.mixture import GaussianMixture
from skgm.recognition import Lattice
from skgm.sequence import AutoregressiveHMM, BuriedMarkovModel, GaussianHMM, PoissonHMM
from tests.fuzzing import capped

FRAMES = np.random.default_rng(0).normal(size=(200, 3)).cumsum(axis=1)


@pytest.mark.parametrize(
    "model",
    [
        GaussianHMM(1, covariance_type="semi-tied"),
        AutoregressiveHMM(1),
        BuriedMarkovModel(1, covariance_type="full", edge_penalty=0),
    ],
)
def test_units_may_differ_by_180_orders(model):
    # The Jacobian is 1.
    scores = [
        clone(model).fit([x]).score([x]) for x in (FRAMES, FRAMES * [1e-90, 1, 1e90])
    ]
    assert scores[1] == pytest.approx(scores[0])


def test_a_huge_score_on_every_path_leaves_lattice_posteriors_alone():
    scores = [-1e20, np.log(0.25), np.log(0.75)]
    lattice = Lattice([0, 1, 1], [1, 2, 2], list("abc"), acoustic=scores)
    np.testing.assert_allclose(lattice.posteriors(1.0), [1, 0.25, 0.75])


def test_svm_stops_on_a_badly_scaled_problem():
    rows, targets = 1e12 * FRAMES[:12, :1], np.arange(12)[None] % 2 == 0
    with capped(seconds=10):
        assert np.isfinite(fit_linear_svms(rows, targets, np.ones(12)).coef).all()


def test_derivatives_that_overflow_are_refused():
    space = FisherScoreSpace(GaussianMixture(), wrt="covariances", metric="identity")
    with pytest.raises(ValueError, match="too large to represent"):
        space.fit(FRAMES * 1e-90)


def test_counts_beyond_integers_are_not_drawn():
    with pytest.raises(ValueError, match="rate above"):
        PoissonHMM(1).fit([np.full((5, 1), 1e30)]).sample()


def test_fold_without_weight_is_named():
    model = ClassifierCombination([("a", GaussianNB())], rule="sum", cv=KFold(2))
    with pytest.raises(ValueError, match="fold of cv"):
        model.fit(FRAMES[:8], [0, 1] * 4, sample_weight=[1] * 4 + [0] * 4)
