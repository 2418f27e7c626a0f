"""FactorialHMM against enumeration, the flat HMM, and the parameters it sampled."""

import pickle
from functools import reduce
from itertools import permutations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from skgm.discriminant import GenerativeClassifier
from skgm.kernels import FisherScoreSpace
from skgm.sequence import FactorialHMM, GaussianHMM
from tests.reference import agreement, two_levels

both = pytest.mark.parametrize("inference", ["exact", "variational"])


def random_arrays(n_chains, n_states, n_features=2, seed=0, one_way=False):
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet(np.ones(n_states), (n_chains, n_states))
    moves = np.triu(moves) if one_way else moves
    root = rng.normal(size=(n_features, 2 * n_features))
    return {
        "startprob": rng.dirichlet(np.ones(n_states), n_chains),
        "transmat": moves / moves.sum(axis=2, keepdims=True),
        "means": rng.normal(size=(n_chains, n_states, n_features)),
        "covariances": root @ root.T / 4,
    }


def frames(length, gaps=False, seed=1):
    x = np.random.default_rng(seed).normal(size=(length, 2))
    if gaps:
        x[1, 0] = x[2] = np.nan
    return x


def enumerate_paths(arrays, x):
    """Return all paths (n_paths, n_frames, n_chains) and their joint log densities."""
    n_chains, n_states = arrays["startprob"].shape
    paths = np.array(list(product(range(n_states), repeat=len(x) * n_chains)))
    paths, m = paths.reshape(-1, len(x), n_chains), np.arange(n_chains)
    with np.errstate(divide="ignore"):
        logs = np.log(arrays["startprob"][m, paths[:, 0]]).sum(1)
        logs += np.log(arrays["transmat"][m, paths[:, :-1], paths[:, 1:]]).sum((1, 2))
    gaps = x - arrays["means"][m, paths].sum(axis=2)
    for t, seen in enumerate(~np.isnan(x)):
        if seen.any():
            noise = multivariate_normal(cov=arrays["covariances"][seen][:, seen])
            logs += noise.logpdf(gaps[:, t, seen])
    return paths, logs


def marginals(paths, logs):
    return np.tensordot(softmax(logs), np.eye(paths.max() + 1)[paths], 1)


def flatten(starts, moves, means, covariances):
    return GaussianHMM.from_params(
        startprob=reduce(np.kron, starts),
        transmat=reduce(np.kron, moves),
        means=[sum(terms) for terms in product(*means)],
        covariances=covariances,
        covariance_type="tied" if np.ndim(covariances) == 2 else "full",
    )


@pytest.mark.parametrize("shape", [(3, 2), (2, 3)])
@pytest.mark.parametrize("one_way", [False, True])
@pytest.mark.parametrize("x", [frames(4), frames(4, True), 60 * frames(4), frames(1)])
def test_exact_inference_equals_enumeration(shape, one_way, x):
    arrays = random_arrays(*shape, one_way=one_way)
    model, X = FactorialHMM.from_params(**arrays), [frames(3), x]
    paths, logs = enumerate_paths(arrays, x)
    posteriors = marginals(paths, logs)
    assert_allclose(model.score_samples(X)[1], logsumexp(logs))
    assert_allclose(model.predict_proba(X)[1], posteriors, atol=1e-9)
    assert_allclose(model.decode(X)[0][1], logs.max())
    assert_array_equal(model.predict(X)[1], paths[logs.argmax()])
    parts = np.einsum("tmk,mkd->tmd", posteriors, arrays["means"])
    assert_allclose(model.contributions(X)[1], parts, atol=1e-9)
    early = marginals(*enumerate_paths(arrays, x[:2]))
    assert_allclose(model.filter(X)[1][len(early) - 1], early[-1], atol=1e-9)


@pytest.mark.parametrize("x", [frames(4), 60 * frames(4)])
def test_one_step_of_em_equals_enumeration(x):
    arrays = random_arrays(3, 2, one_way=abs(x).max() > 10)
    paths, logs = enumerate_paths(arrays, x)
    weights, hot = softmax(logs), np.eye(2)[paths]
    model = FactorialHMM(2, 3, init=arrays, max_iter=1, tol=0, variance_floor=0).fit(
        [x]
    )
    counts = np.einsum("p,ptmi,ptmj->mij", weights, hot[:, :-1], hot[:, 1:])
    totals = counts.sum(axis=2, keepdims=True)
    assert_allclose(model.transmat_ * totals, counts, atol=1e-9)
    roots = np.sqrt(weights)[:, None, None]
    design = (hot.reshape(-1, 4, 6) * roots).reshape(-1, 6)
    targets = (x * roots).reshape(-1, 2)
    errors = targets - design @ np.linalg.lstsq(design, targets)[0]
    assert_allclose(model.covariances_, errors.T @ errors / 4, 1e-6, 1e-6)
    assert_allclose(targets - design @ model.means_.reshape(6, 2), errors, atol=1e-4)


def test_a_state_that_underflows_can_win_later():
    arrays = {
        "startprob": np.full((2, 2), 0.5),
        "transmat": np.array([np.eye(2), np.full((2, 2), 0.5)]),
        "means": np.array([[[0.0], [60]], [[0], [1]]]),
        "covariances": np.eye(1),
    }
    x = np.array([[0.0], [60], [60]])
    model, (paths, logs) = (
        FactorialHMM.from_params(**arrays),
        enumerate_paths(arrays, x),
    )
    assert_allclose(model.score([x]), logsumexp(logs))
    assert_allclose(model.predict_proba([x])[0], marginals(paths, logs), atol=1e-9)


@pytest.mark.parametrize("gaps", [False, True])
def test_variational_bound_equals_mean_field_by_enumeration(gaps):
    arrays, x = random_arrays(3, 2), frames(4, gaps)
    logs = enumerate_paths(arrays, x)[1]
    table = logs.reshape((2,) * 12).transpose(np.arange(12).reshape(4, 3).T.ravel())
    table, q = table.reshape(16, 16, 16), [np.full(16, 1 / 16)] * 3
    for m in [0, 1, 2] * 100:
        first, second = q[:m] + q[m + 1 :]
        q[m] = softmax(np.moveaxis(table, m, 0) @ second @ first)
    bound = table @ q[2] @ q[1] @ q[0] - np.sum(q * np.log(q))
    model = FactorialHMM.from_params(**arrays, inference="variational")
    assert_allclose(model.set_params(n_sweeps=60).score([x]), bound)
    assert bound < logsumexp(logs)
    score, path = model.decode([x])
    assert_allclose(score[0], logs.reshape((2,) * 12)[tuple(path[0].ravel())])


@both
@pytest.mark.parametrize("gaps", [False, True])
def test_one_chain_is_the_plain_hmm(inference, gaps):
    arrays, X = random_arrays(1, 3), [frames(40, gaps), frames(25, seed=2)]
    plain = {k: v if k == "covariances" else v[0] for k, v in arrays.items()}
    options = {"max_iter": 8, "tol": 0, "covariance_type": "tied"}
    expected = GaussianHMM(3, init=plain, **options).fit(X)
    model = FactorialHMM(3, 1, init=arrays, inference=inference, **options).fit(X)
    for step in (lambda m: m, lambda m: m.partial_fit(X[:1])):
        assert_allclose(step(model).history_, step(expected).history_)
        assert_allclose(model.means_[0], expected.means_)
        assert_allclose(model.transmat_[0], expected.transmat_)
        assert_allclose(model.covariances_, expected.covariances_)
    assert_allclose(model.bic(X), expected.bic(X))
    assert_allclose(model.impute(X)[0], expected.impute(X)[0])
    assert_allclose(model.forecast(X, 3), expected.forecast(X, 3))


def test_long_sequences_streams_and_forecasts_equal_the_flat_model():
    arrays = random_arrays(3, 3)
    model, flat = FactorialHMM.from_params(**arrays), flatten(*arrays.values())
    X = [frames(15_000, True)]
    assert_allclose(model.score(X), flat.score(X))
    expected = flat.forecast(X, 4, return_std=True)
    assert_allclose(model.forecast(X, 4, return_std=True), expected)
    stream = model.stream()
    stream.update(X[0][:-1])
    stream = pickle.loads(pickle.dumps(stream))
    assert_allclose(stream.update(X[0][-1]), model.filter(X)[0][-1:])
    assert_allclose(stream.log_likelihood_, flat.score(X))
    assert_allclose(stream.forecast(4), expected[0][0])


def sticky_truth(n_chains, n_features, seed=0):
    arrays = random_arrays(n_chains, 2, n_features, seed)
    arrays["transmat"] = 0.8 * np.eye(2) + 0.2 * arrays["transmat"]
    arrays["covariances"] = 0.05 * (np.eye(n_features) + 0.5)
    return FactorialHMM.from_params(**arrays)


@both
def test_recovers_what_it_sampled_from(inference):
    truth = sticky_truth(3, 4)
    X, _ = truth.sample(30, 100, random_state=0)
    model = FactorialHMM(2, 3, inference=inference, random_state=0).fit(X)

    def summary(fitted):
        steps = np.diff(fitted.means_, axis=1)[:, 0]
        stays = np.sort(np.einsum("mii->mi", fitted.transmat_))
        return np.hstack([steps * np.sign(steps.sum(axis=1, keepdims=True)), stays])

    found, expected = summary(model), summary(truth)
    assert (
        min(abs(found[list(p)] - expected).max() for p in permutations(range(3))) < 0.06
    )
    assert_allclose(model.covariances_, truth.covariances_, atol=0.01)


@both
def test_known_states_name_the_chains(inference):
    X, paths = sticky_truth(2, 3).sample(10, random_state=0)
    states = [*paths[:3], *[None] * 7]
    model = FactorialHMM(inference=inference, random_state=0).fit(X, states=states)
    assert (np.vstack(model.predict(X)) == np.vstack(paths)).mean() > 0.97
    with pytest.raises(ValueError, match="n_chains"):
        model.fit(X, states=[path[:, 0] for path in paths])


@pytest.mark.parametrize("kind", ["tied", "diag", "spherical"])
@both
def test_scores_are_derivatives(kind, inference):
    X = [frames(6, True), frames(5, seed=2)]
    arrays = random_arrays(2, 2)
    arrays["covariances"] = {
        "diag": np.array([1.0, 2]),
        "spherical": np.array(1.5),
    }.get(kind, arrays["covariances"])

    def make(**changed):
        options = {"covariance_type": kind, "inference": inference}
        model = FactorialHMM.from_params(**arrays | changed, **options)
        return model.set_params(n_sweeps=25)

    def moved(name, step):
        if name == "transmat":
            return make(transmat=softmax(np.log(arrays[name]) + step, axis=2))
        return make(**{name: arrays[name] + step})

    model = make()._model()
    statistics = model.statistics(make()._pack(X, reset=False), pooled=False)
    for name in ("means", "transmat", "covariances"):
        step = np.random.default_rng(0).normal(size=arrays[name].shape) * 1e-5
        direction = step.ravel()
        if name == "transmat":  # Edges are listed by their targets.
            direction = step.mT.ravel()
        elif step.ndim == 2:
            step = step + step.T
            direction = step[np.triu_indices(2)]
        ahead, behind = (moved(name, s).score_samples(X) for s in (step, -step))
        slopes = model.gradient(statistics, name, False) @ direction
        assert_allclose(slopes, (ahead - behind) / 2, 1e-4)


@both
def test_serves_classifiers_and_score_spaces(inference):
    X = [
        x
        for seed in (0, 1)
        for x in sticky_truth(2, 3, seed).sample(8, 30, random_state=0)[0]
    ]
    y, base = np.repeat([0, 1], 8), FactorialHMM(inference=inference, random_state=0)
    assert GenerativeClassifier(base).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) == 1
    space = FisherScoreSpace(base, wrt=["means", "transmat", "covariances"]).fit(X)
    assert space.transform(X).shape == (16, 12 + 8 + 6)
    assert len(set(space.get_feature_names_out())) == 26
    for kind in ("means", "transmat"):
        with pytest.raises(ValueError, match="order=2"):
            FisherScoreSpace(base, wrt=kind, order=2).fit(X)


def test_composition_adds_sources():
    sources, banks = [], []
    for n_states, seed in ((3, 0), (2, 1)):
        own = {k: v[0] for k, v in random_arrays(1, n_states, seed=seed).items()}
        own["covariances"] = np.random.default_rng(seed).uniform(0.1, 2, (n_states, 2))
        sources.append(GaussianHMM.from_params(**own))
        banks.append(own["covariances"][:, :, None] * np.eye(2))
    flat = flatten(
        *(
            [getattr(s, k) for s in sources]
            for k in ("startprob_", "transmat_", "means_")
        ),
        [a + b for a, b in product(*banks)],
    )
    model, X = FactorialHMM.compose(sources), [frames(20, True)]
    assert_allclose(model.score(X), flat.score(X))
    assert_array_equal(model.predict(X)[0] @ [2, 1], flat.predict(X)[0])
    assert_allclose(*(m.forecast(X, 2, return_std=True) for m in (model, flat)))
    parts = model.contributions(X)[0]
    assert_allclose(parts.sum(axis=1), flat.impute(X)[0])
    first, gains = sources[0].means_.repeat(2, axis=0), banks[0].repeat(2, axis=0)
    gains = gains @ np.linalg.inv(flat.covariances_)
    each = first + np.einsum("jab,jb->ja", gains, X[0][5] - flat.means_)
    assert_allclose(parts[5, 0], flat.predict_proba(X)[0][5] @ each)
    drawn = [m.sample(1, 20_000, random_state=0)[0][0] for m in (model, flat)]
    assert_allclose(*(np.cov(x.T) for x in drawn), atol=0.2)
    with pytest.raises(ValueError, match="compose"):
        model.fit(X)
    with pytest.raises(ValueError, match="same features"):
        FactorialHMM.compose([sources[0], GaussianHMM().fit([np.arange(9.0)])])


def test_a_large_state_space_is_refused_and_the_alternative_works():
    with pytest.raises(ValueError, match=r"1,099,511,627,776 joint.*'variational'"):
        FactorialHMM(2, 40).fit([frames(50)])
    with pytest.raises(ValueError, match=r"131,072,000 numbers.*'variational'"):
        FactorialHMM.from_params(**random_arrays(16, 2)).predict([frames(2000)])
    model = FactorialHMM(
        2, 70, inference="variational", init="random", max_iter=2, tol=0
    )
    assert np.isfinite(model.fit([frames(50)]).forecast([frames(9)], 2)).all()


@pytest.mark.like_cases
@both
@pytest.mark.parametrize(
    ("x", "variance"),
    [
        (two_levels(2) + 1e8, 1),
        (two_levels(2, gap=1e6), 1),
        (two_levels(2) * 1e-8, 1e-16),
    ],
)
def test_units_and_gaps(inference, x, variance):
    model = FactorialHMM(inference=inference, random_state=0, max_iter=20, tol=0).fit(
        [x]
    )
    assert_allclose(model.covariances_.diagonal(), variance, rtol=0.5)
    assert max(agreement(path) for path in model.predict([x])[0].T) > 0.95


@pytest.mark.like_cases
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("topology", ["ergodic", "left-right"])
@pytest.mark.parametrize(
    "x", [frames(1), np.ones((9, 2)), np.full((9, 2), np.nan), frames(9) * 1e90]
)
@both
def test_degenerate_data_give_a_finite_model(inference, topology, x):
    model = FactorialHMM((3, 2), inference=inference, topology=topology, random_state=0)
    assert np.isfinite(model.fit([x]).score([x, frames(5)]))
    assert_allclose(model.predict_proba([x])[0].sum(axis=2), 1)


@pytest.mark.like_cases(1)
@pytest.mark.parametrize("seed", [0, 3])
def test_default_start_parts_three_chains_of_three_states(seed):
    truth = FactorialHMM.from_params(
        startprob=np.full((3, 3), 1 / 3),
        transmat=np.tile(0.85 * np.eye(3) + 0.05, (3, 1, 1)),
        means=np.random.default_rng(2).normal(size=(3, 3, 4)),
        covariances=0.1 * np.eye(4),
    )
    X, _ = truth.sample(8, 100, random_state=0)
    assert FactorialHMM(3, 3, random_state=seed).fit(X).score(X) > truth.score(X)


@pytest.mark.parametrize("seed", [8, 10])
def test_a_falling_bound_neither_ends_training_nor_loses_the_best_model(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(60, 1)) * 0.2 + rng.integers(0, 5, (12, 1)).repeat(5, 0)
    model = FactorialHMM(2, 4, inference="variational", init="random")
    history = model.set_params(random_state=seed).fit([x]).history_
    assert np.diff(history)[:-1].min() < -1
    assert model.score([x]) >= max(history) - 1e-9
