import numpy as np
import pytest
from hmmlearn import hmm, vhmm
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from skgm.io import from_hmmlearn
from skgm.preprocessing import split_sequences

LENGTHS = [70, 130]
STRUCTURES = ["spherical", "diag", "full", "tied"]
rng = np.random.default_rng(0)
LEVELS = np.repeat(rng.integers(3, size=20), 10)[:, None]
REALS = (rng.normal(size=(200, 4)) + 3 * LEVELS) @ rng.normal(size=(4, 4))
COUNTS = rng.poisson(1 + 4 * LEVELS, size=(200, 2))


def assert_agree(theirs, frames):
    ours, X = from_hmmlearn(theirs), split_sequences(frames, LENGTHS)
    assert type(ours).__name__ == type(theirs).__name__
    assert_allclose(ours.score_samples(X), [theirs.score(x) for x in X], rtol=1e-9)
    # Paths of symbols can tie, so compare their probabilities.
    assert_allclose(ours.decode(X)[0], [theirs.decode(x)[0] for x in X], rtol=1e-9)
    posteriors = np.concatenate(ours.predict_proba(X))
    assert_allclose(posteriors, theirs.predict_proba(frames, LENGTHS), atol=1e-8)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_gaussian(structure):
    model = hmm.GaussianHMM(3, structure, random_state=0)
    assert_agree(model.fit(REALS, LENGTHS), REALS)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_mixture(structure):
    model = hmm.GMMHMM(3, 2, covariance_type=structure, n_iter=3, random_state=0)
    assert_agree(model.fit(REALS, LENGTHS), REALS)


def test_categorical_with_a_symbol_that_never_occurs():
    model = hmm.CategoricalHMM(3, n_features=30, random_state=0)
    assert_agree(model.fit(COUNTS[:, :1], LENGTHS), COUNTS[:, :1])


def test_poisson():
    assert_agree(hmm.PoissonHMM(3, random_state=0).fit(COUNTS, LENGTHS), COUNTS)


@pytest.mark.parametrize("covars", [[20, 30], [[20, 30, 40, 50], [9, 9, 9, 9]]])
def test_model_set_by_hand(covars):
    model = hmm.GaussianHMM(2, "spherical")
    model.startprob_, model.transmat_ = np.eye(2)[0], np.array([[0.9, 0.1], [0, 1]])
    model.means_, model.covars_ = REALS[[0, -1]], covars
    assert_agree(model, REALS)
    model.transmat_[1] = 0
    with pytest.raises(ValueError, match=r"Rows \[1\] of transmat_"):
        from_hmmlearn(model)


def test_refusals():
    class Custom(hmm.GaussianHMM):
        pass

    for model in hmm.MultinomialHMM(), vhmm.VariationalGaussianHMM(), Custom(), None:
        with pytest.raises(TypeError, match=f"not .*{type(model).__name__}"):
            from_hmmlearn(model)
    with pytest.raises(NotFittedError, match="startprob_"):
        from_hmmlearn(hmm.GaussianHMM())
