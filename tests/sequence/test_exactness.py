import numpy as np
import pytest
from hmmlearn import hmm
from numpy.testing import assert_allclose, assert_array_equal

from skgm._data import _sequences
from skgm._models import _chain_model
from skgm.sequence import GMMHMM, GaussianHMM
from tests import reference

covariances = pytest.mark.parametrize("kind", reference.COVARIANCE_TYPES)
topologies = pytest.mark.parametrize(
    "topology", ["ergodic", "sparse", "left-right", "bakis"]
)
ends = pytest.mark.parametrize("end", ["any", "last"])


def make(kind, topology, end="any", n_mix=None):
    """Return a model, one that takes an EM step from it, and its arrays."""
    rng = np.random.default_rng(0)
    arrays = reference.random_chain(rng, topology, end)
    arrays |= reference.random_gaussians(rng, (3, n_mix, 2) if n_mix else (3, 2), kind)
    if n_mix:
        arrays["weights"] = rng.dirichlet(np.full(n_mix, 5.0), 3)
    build = (GMMHMM if n_mix else GaussianHMM).from_params
    model, stepper = (build(covariance_type=kind, **arrays) for _ in range(2))
    stepper.set_params(init=arrays, max_iter=1, tol=0, variance_floor=0)
    return model, stepper, arrays


def assert_inference_is_exact(model, X):
    results = zip(X, model.score_samples(X), *model.decode(X), model.predict_proba(X))
    for frames, total, best, path, posteriors in results:
        expected = reference.enumerate_paths(model, frames)
        assert_allclose([total, best], [expected.log_likelihood, expected.best], 1e-10)
        assert_array_equal(path, expected.path)
        assert_allclose(posteriors, expected.posteriors, atol=1e-9)


@pytest.mark.like_cases
@covariances
@topologies
@ends
@pytest.mark.parametrize(("n_mix", "gaps"), [(None, False), (2, False), (2, True)])
def test_inference_and_em_step_equal_enumeration(
    kind, topology, end, n_mix, gaps, monkeypatch
):
    monkeypatch.setattr("skgm._emissions._mixture._STARVED", 0)
    model, stepper, _ = make(kind, topology, end, n_mix)
    rng = np.random.default_rng(1)
    X = [1.5 * rng.normal(size=(n, 2)) for n in (5, 3 if end == "last" else 1, 6)]
    if gaps:
        X[0][0, 1] = X[0][2] = X[2][5, 0] = np.nan
    assert_inference_is_exact(model, X)
    weights = [1.0, 2.5, 0.5]
    stepper.fit(X, sample_weight=weights)
    for name, expected in reference.baum_welch_step(model, X, weights).items():
        assert_allclose(getattr(stepper, f"{name}_"), expected, atol=1e-8, err_msg=name)


@pytest.mark.like_cases
@topologies
@ends
@pytest.mark.parametrize("gap", [12.0, 30.0, 300.0])
def test_exact_when_the_data_run_against_the_model(topology, end, gap):
    rng = np.random.default_rng(0)
    model = GaussianHMM.from_params(
        means=gap * np.arange(3.0)[:, None],
        covariances=np.ones((3, 1)),
        **reference.random_chain(rng, topology, end),
    )
    levels = [[2, 2, 1, 0, 0, 0, 0], [0, 2, 1, 0, 2, 1], *rng.integers(3, size=(4, 6))]
    X = [rng.normal(gap * np.array(row))[:, None] for row in levels]
    assert_inference_is_exact(model, X)


@covariances
@topologies
def test_equals_hmmlearn(kind, topology):
    model, stepper, arrays = make(kind, topology)
    peer = hmm.GaussianHMM(3, kind, init_params="", n_iter=1, covars_prior=0)
    peer.startprob_, peer.transmat_ = arrays["startprob"], arrays["transmat"]
    peer.means_, peer.covars_ = arrays["means"], arrays["covariances"]
    X = [x[::-1] for x in model.sample(5, 200, random_state=0)[0]]
    packed = np.concatenate(X), [200] * 5
    total, posteriors = peer.score_samples(*packed)
    assert_allclose(model.score_samples(X).sum(), total, 1e-10)
    assert_allclose(np.concatenate(model.predict_proba(X)), posteriors, atol=1e-8)
    assert_array_equal(np.concatenate(model.predict(X)), peer.predict(*packed))
    peer.fit(*packed)
    stepper.fit(X)
    assert_allclose(stepper.transmat_, peer.transmat_, atol=1e-8)
    assert_allclose(stepper.means_, peer.means_, atol=1e-8)
    assert_allclose(reference.dense_covariances(stepper)[0], peer.covars_[0], atol=1e-8)


@pytest.mark.parametrize("kind", ["diag", "full"])
@topologies
@ends
def test_long_sequence_in_pieces_equals_whole(kind, topology, end, monkeypatch):
    model, stepper, arrays = make(kind, topology, end, n_mix=2)
    X = [2 * np.random.default_rng(0).normal(size=(n, 2)) for n in (81, 4, 60)]
    X[0][19:21, 0] = np.nan

    def results():
        stepper.fit(X, sample_weight=[2, 1, 3])
        best, paths = model.decode(X)
        fitted = [getattr(stepper, f"{name}_") for name in [*arrays, "history"]]
        return [model.score_samples(X), best, *paths, *model.predict_proba(X), *fitted]

    whole = results()
    monkeypatch.setattr(_chain_model, "_LONG_CELLS", 0)
    monkeypatch.setattr(_sequences, "_block_frames", lambda *_: 20)
    for actual, expected in zip(results(), whole, strict=True):
        assert_allclose(actual, expected, atol=1e-9)


def test_far_outlier_does_not_underflow():
    model = GaussianHMM.from_params(
        startprob=[0.5, 0.5],
        transmat=[[0.9, 0.1], [0.1, 0.9]],
        means=[[0], [4]],
        covariances=[[1], [1]],
    )
    assert model.score([np.array([0, 50, 4])]) == pytest.approx(-1063.854857, abs=1e-6)
    X = [reference.two_levels(1)]
    assert model.decode(X)[0][0] < model.score(X) < 0


def test_sequence_too_short_to_exit():
    model = make("diag", "left-right", "last")[0]
    X = [np.zeros((2, 2)), np.zeros((3, 2))]
    assert_array_equal(np.isfinite(model.score_samples(X)), [False, True])
    assert_allclose(model.predict_proba(X)[0].sum(axis=1), 1)
    with pytest.raises(ValueError, match="n_frames=2"):
        model.sample(1, 2)


@pytest.mark.like_cases
@covariances
@pytest.mark.parametrize(("topology", "end"), [("ergodic", "any"), ("bakis", "last")])
def test_recovers_what_it_sampled_from(kind, topology, end):
    truth = make(kind, topology, end)[0]
    truth.means_ = np.array([[0.0, 0], [5, -5], [10, 0]])
    X, _ = truth.sample(100 if end == "any" else 3000, random_state=0)
    model = GaussianHMM(3, covariance_type=kind, topology=topology, end=end)
    model.set_params(random_state=0).fit(X)
    order = np.argsort(model.means_[:, 0])
    assert_allclose(model.means_[order], truth.means_, atol=0.1)
    assert_allclose(model.transmat_[order][:, order], truth.transmat_, atol=0.04)
    assert_allclose(model.endprob_, truth.endprob_, atol=0.04)
    matrices = reference.dense_covariances(model)[order]
    assert_allclose(matrices, reference.dense_covariances(truth), 0.1, 0.1)


@topologies
@ends
def test_paths_of_a_given_length_follow_the_chain(topology, end):
    model = make("diag", topology, end)[0]
    paths = np.stack(model.sample(1000, 5, random_state=0)[1])
    expected = reference.enumerate_paths(model, np.full((5, 2), np.nan)).posteriors
    assert_allclose(np.eye(3)[paths].mean(axis=0), expected, atol=0.06)


@pytest.mark.parametrize(
    ("model", "frozen", "count"),
    [
        (("diag", "ergodic"), (), 2 + 6 + 6 + 6),
        (("full", "left-right"), (), 2 + 6 + 9),
        (("tied", "bakis", "last"), (), 4 + 6 + 3),
        (("tied", "bakis", "last"), ("endprob", "means"), 3 + 3),
        (("spherical", "left-right", "any", 2), (), 2 + 3 + 12 + 6),
        (("diag", "ergodic", "any", 2), ("transmat", "weights", "covariances"), 2 + 12),
    ],
)
def test_criteria_count_free_parameters(model, frozen, count):
    model = make(*model)[0].set_params(frozen=frozen)
    X = [np.zeros((4, 2)), np.ones((6, 2))]
    deviance = -2 * model.score_samples(X).sum()
    assert model.aic(X) == pytest.approx(deviance + 2 * count)
    assert model.bic(X) == pytest.approx(deviance + np.log(10) * count)


@pytest.mark.like_cases
@ends
@pytest.mark.parametrize(
    "name", ["startprob", "transmat", "endprob", "weights", "means", "covariances"]
)
def test_one_array_given_and_frozen(name, end):
    truth, _, arrays = make("full", "ergodic", end, n_mix=2)
    X, _ = truth.sample(10, 30, random_state=0)
    model = GMMHMM(3, 2, covariance_type="full", end=end, max_iter=5, random_state=0)
    model.set_params(init={name: arrays[name]}, frozen=[name]).fit(X)
    assert_array_equal(getattr(model, f"{name}_"), arrays[name])
    assert (np.diff(model.history_) > 0).all()
