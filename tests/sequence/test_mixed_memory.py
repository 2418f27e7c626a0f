"""MixedMemoryHMM against enumeration, the plain HMM and its own samples."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import norm
from sklearn.frozen import FrozenEstimator

from skgm.discriminant import GenerativeClassifier
from skgm.kernels import FisherScoreSpace
from skgm.sequence import GaussianHMM, MixedMemoryHMM, Stream


def random_arrays(n_chains, n_states, seed=0):
    rng = np.random.default_rng(seed)
    arrays = {
        "startprob": rng.dirichlet(np.ones(n_states), n_chains),
        "transmat": rng.dirichlet(np.ones(n_states), (n_chains, n_chains, n_states)),
        "coupling": rng.dirichlet(np.ones(n_chains), n_chains),
    }
    for m in range(n_chains):
        arrays[f"stream{m}_means"] = rng.normal(size=(n_states, 1))
        arrays[f"stream{m}_covariances"] = rng.uniform(0.5, 2, (n_states, 1))
    return arrays


def ready(arrays):
    size = len(arrays["coupling"])
    return MixedMemoryHMM.from_params(streams=size, columns=size, **arrays)


def enumerated(arrays, frames):
    """Return every joint path (n_paths, n_frames, n_chains) and its probability."""
    n_chains, n_states = arrays["startprob"].shape
    paths = np.array(list(product(range(n_states), repeat=frames.size)))
    paths = paths.reshape(-1, *frames.shape)
    chances = np.ones(len(paths))
    for t, m in np.ndindex(frames.shape):
        state = paths[:, t, m]
        if t:
            chances *= sum(
                arrays["coupling"][m, n]
                * arrays["transmat"][m, n, paths[:, t - 1, n], state]
                for n in range(n_chains)
            )
        else:
            chances *= arrays["startprob"][m, state]
        if not np.isnan(frames[t, m]):
            mean = arrays[f"stream{m}_means"][state, 0]
            variance = arrays[f"stream{m}_covariances"][state, 0]
            chances *= norm.pdf(frames[t, m], mean, variance**0.5)
    return paths, chances


def marginals(paths, chances):
    return np.tensordot(chances / chances.sum(), np.eye(paths.max() + 1)[paths], 1)


def follower(lag_of=0):
    """One chain is sticky, and the other mostly copies its last state."""
    sticky, copies = [[0.8, 0.2], [0.3, 0.7]], [[0.95, 0.05], [0.05, 0.95]]
    coupling = [[1, 0], [0.8, 0.2]] if lag_of == 0 else [[0.2, 0.8], [0, 1]]
    arrays = {
        "startprob": np.full((2, 2), 0.5),
        "transmat": np.array([[sticky, copies], [copies, sticky]]),
        "coupling": np.array(coupling, float),
    }
    for m in range(2):
        arrays[f"stream{m}_means"] = np.array([[0.0], [3.0 + m]])
        arrays[f"stream{m}_covariances"] = np.ones((2, 1))
    return ready(arrays)


@pytest.mark.parametrize(("n_chains", "n_states"), [(2, 3), (3, 2)])
def test_inference_equals_enumeration(n_chains, n_states):
    arrays = random_arrays(n_chains, n_states)
    frames = np.random.default_rng(1).normal(size=(4, n_chains))
    frames[2, 0] = np.nan
    model, (paths, chances) = ready(arrays), enumerated(arrays, frames)
    smoothed = marginals(paths, chances)
    assert_allclose(model.score_samples([frames]), np.log(chances.sum()))
    assert_allclose(model.predict_proba([frames])[0], smoothed)
    assert_allclose(model.transform([frames])[0], smoothed.reshape(4, -1))
    assert_allclose(model.decode([frames])[0], np.log(chances.max()))
    assert_array_equal(model.predict([frames])[0], paths[chances.argmax()])
    early = marginals(*enumerated(arrays, frames[:2]))[-1]
    assert_allclose(model.filter([frames])[0][1], early)
    means = np.array([arrays[f"stream{m}_means"][:, 0] for m in range(n_chains)])
    assert_allclose(model.impute([frames])[0][2, 0], smoothed[2, 0] @ means[0])
    blank = np.vstack([frames[:2], np.full(n_chains, np.nan)])
    ahead = marginals(*enumerated(arrays, blank))[-1]
    assert_allclose(model.forecast([frames[:2]])[0, 0], (ahead * means).sum(axis=1))


@pytest.mark.parametrize("name", ["transmat", "coupling", "stream1_means"])
def test_scores_equal_finite_differences(name):
    arrays, frames = random_arrays(2, 2), np.random.default_rng(1).normal(size=(4, 2))
    expected = []
    for index in np.ndindex(arrays[name].shape):
        logs = []
        for step in (1e-5, -1e-5):
            moved = arrays[name].copy()
            if "means" in name:
                moved[index] += step
            else:
                moved[index] *= np.exp(step)
                moved = softmax(np.log(moved), axis=-1)
            logs.append(np.log(enumerated(arrays | {name: moved}, frames)[1].sum()))
        expected.append((logs[0] - logs[1]) / 2e-5 / len(frames))
    space = FisherScoreSpace(
        FrozenEstimator(ready(arrays)),
        wrt=name.removeprefix("stream1_"),
        metric="identity",
        signed_sqrt=False,
        normalize=False,
    )
    rows = space.fit_transform([frames, frames[:2]])
    assert_allclose(rows[0, -len(expected) :], expected, atol=1e-7)
    assert len(space.get_feature_names_out()) == rows.shape[1]


def test_one_chain_trains_as_the_plain_hmm():
    X, start = follower().sample(5, 40, random_state=0)[0], random_arrays(1, 3)
    X = [frames[:, :1] for frames in X]
    own = {k.removeprefix("stream0_"): v for k, v in start.items() if k != "coupling"}
    own |= {"startprob": own["startprob"][0], "transmat": own["transmat"][0, 0]}
    plain = GaussianHMM(3, init=own, tol=0, max_iter=8).fit(X)
    model = MixedMemoryHMM(3, 1, init=start, tol=0, max_iter=8).fit(X)
    assert_allclose(model.history_, plain.history_)
    assert_allclose(model.transmat_[0, 0], plain.transmat_)
    assert_allclose(model.bic(X), plain.bic(X))


def test_recovers_what_it_sampled_from():
    truth = follower()
    X = truth.sample(20, 400, random_state=0)[0]
    model = MixedMemoryHMM(2, 2, tol=1e-6, random_state=0).fit(X)

    def by_last_states(each):
        # Parents can trade what their rows share, so only this sum is identified.
        terms = each.coupling_[..., None, None] * each.transmat_
        return terms[:, 0, :, None] + terms[:, 1, None]

    assert np.diff(model.history_).min() > -1e-8
    assert_allclose(by_last_states(model), by_last_states(truth), atol=0.03)
    assert_allclose(model.stream1_means_, truth.stream1_means_, atol=0.06)
    online = MixedMemoryHMM(random_state=0)
    for frames in X:
        online.partial_fit([frames])
    assert_allclose(by_last_states(online), by_last_states(truth), atol=0.06)


def test_known_states_name_the_states_of_each_chain():
    X, paths = follower().sample(6, 100, random_state=0)
    labels = [np.column_stack([1 - path[:, 0], path[:, 1]]) for path in paths]
    labels[0][:, 1], labels[1] = -1, None
    model = MixedMemoryHMM(random_state=0).fit(X, states=labels)
    assert_allclose(model.stream0_means_[:, 0], [3, 0], atol=0.3)
    assert_allclose(model.stream1_means_[:, 0], [0, 4], atol=0.3)
    with pytest.raises(ValueError, match=r"no path|forbids"):
        MixedMemoryHMM(topology="left-right").fit(X, states=labels)


@pytest.mark.parametrize("criterion", ["ml", "mmi"])
def test_classifies_by_which_stream_leads(criterion):
    X = [x for k in (0, 1) for x in follower(k).sample(30, 60, random_state=k)[0]]
    y = np.repeat([0, 1], 30)
    model = GenerativeClassifier(MixedMemoryHMM(random_state=0), criterion=criterion)
    assert model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9


def test_streams_of_other_kinds_and_a_frozen_coupling():
    X, paths = follower().sample(4, 80, random_state=0)
    X = [
        pd.DataFrame({"level": x[:, 0], "word": np.array(["lo", "hi"])[path[:, 1]]})
        for x, path in zip(X, paths)
    ]
    streams = {"a": Stream("level", n_mix=2), "b": Stream("word", "categorical")}
    free = MixedMemoryHMM(2, streams, random_state=0).fit(X)
    apart = MixedMemoryHMM(2, streams, init={"coupling": np.eye(2)}, random_state=0)
    assert_array_equal(apart.fit(X).coupling_, np.eye(2))
    assert free.bic(X) < apart.bic(X)


@pytest.mark.like_cases
@pytest.mark.filterwarnings("ignore:The training data never visit")
@pytest.mark.parametrize("topology", ["ergodic", "left-right"])
@pytest.mark.parametrize(
    "frames",
    [np.ones((9, 2)), np.ones((1, 2)), np.c_[np.arange(9.0), np.full(9, np.nan)]],
)
def test_degenerate_data_give_a_finite_model(frames, topology):
    model = MixedMemoryHMM(3, topology=topology, random_state=0).fit([frames])
    assert np.isfinite(model.score([frames, np.zeros((4, 2))]))


def test_too_many_joint_states_are_refused():
    with pytest.raises(ValueError, match=r"1,048,576 joint states.*FactorialHMM"):
        MixedMemoryHMM(4, 10).fit([np.ones((5, 10))])
