"""LinearDynamicalSystem against a dense Gaussian, statsmodels and the Nile."""

import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

from skgm.discriminant import GenerativeClassifier
from skgm.kernels import AugmentedDensity, FisherScoreSpace, GenerativeScoreSpace
from skgm.sequence import LinearDynamicalSystem as LDS
from skgm.sequence import SwitchingLDS

LEVEL = {"transition_matrix": [[1.0]], "observation_matrix": [[1.0]]}


def random_arrays(n=2, p=3, k=0, seed=0):
    rng = np.random.default_rng(seed)

    def covariance(size):
        root = rng.normal(size=(size, size))
        return root @ root.T / size + 0.3 * np.eye(size)

    return {
        "transition_matrix": 0.9 * np.linalg.qr(rng.normal(size=(n, n)))[0],
        "transition_inputs": rng.normal(size=(n, k)),
        "transition_offset": rng.normal(size=n),
        "transition_covariance": covariance(n),
        "observation_matrix": rng.normal(size=(p, n)),
        "observation_inputs": rng.normal(size=(p, k)),
        "observation_offset": rng.normal(size=p),
        "observation_covariance": covariance(p),
        "initial_mean": rng.normal(size=n),
        "initial_covariance": covariance(n),
    }


def build(arrays):
    """The inputs are the last columns."""
    p, k = arrays["observation_inputs"].shape
    return LDS.from_params(input_columns=list(range(p, p + k)), **arrays)


def ragged_data(lengths=(5, 1, 6, 4, 6, 2), k=1):
    rng = np.random.default_rng(1)
    X = [rng.normal(size=(length, 3 + k)) for length in lengths]
    X[2][0, 1] = X[2][2, :3] = X[2][3:5, 0] = X[3][2, :2] = X[3][3, :3] = np.nan
    return X


def joint(a, frames):
    """Return the mean and covariance of all states, followed by all outputs."""
    A, C, T = a["transition_matrix"], a["observation_matrix"], len(frames)
    u, n = frames[:, len(C) :], len(A)
    pushes = u @ a["transition_inputs"].T + a["transition_offset"]
    pushes[0] = a["initial_mean"]
    shifts = u @ a["observation_inputs"].T + a["observation_offset"]
    spread = np.linalg.inv(np.eye(T * n) - np.kron(np.eye(T, k=-1), A))
    mix = block_diag(spread, np.eye(T * len(C)))
    mix[T * n :, : T * n] = np.kron(np.eye(T), C) @ spread
    noise = block_diag(
        a["initial_covariance"],
        *[a["transition_covariance"]] * (T - 1),
        *[a["observation_covariance"]] * T,
    )
    return mix @ np.append(pushes, shifts), mix @ noise @ mix.T


def condition(a, frames):
    """Return the log likelihood, and the posterior of the states and outputs."""
    (p, n), (mean, cov) = a["observation_matrix"].shape, joint(a, frames)
    values = np.append(np.full(len(frames) * n, np.nan), frames[:, :p])
    seen = ~np.isnan(values)
    gain = np.linalg.solve(cov[seen][:, seen], cov[seen]).T
    score = multivariate_normal(mean[seen], cov[seen][:, seen]).logpdf(values[seen])
    return score, mean + gain @ (values - mean)[seen], cov - gain @ cov[seen]


@pytest.mark.parametrize("singular", [False, True])
def test_inference_equals_the_dense_gaussian(singular):
    a, X = random_arrays(k=1), ragged_data()
    if singular:
        a["transition_covariance"] = np.ones((2, 2))
        a["initial_covariance"] = np.zeros((2, 2))
    model = build(a)
    smoothed = model.predict(X, return_cov=True)
    filtered = model.filter(X, return_cov=True)
    scores, steps = model.score_samples(X), model.score_frames(X)
    filled = model.impute(X)
    for i, frames in enumerate(X):
        score, mean, cov = condition(a, frames)
        assert_allclose(scores[i], score)
        assert_allclose(filled[i][:, :3].ravel(), mean[2 * len(frames) :])
        for t in range(len(frames)):
            own = slice(2 * t, 2 * t + 2)
            assert_allclose(smoothed[0][i][t], mean[own])
            assert_allclose(smoothed[1][i][t], cov[own, own], atol=1e-10)
            past = condition(a, frames[: t + 1])
            assert_allclose(steps[i][: t + 1].sum(), past[0])
            assert_allclose(filtered[0][i][t], past[1][own])
            assert_allclose(filtered[1][i][t], past[2][own, own], atol=1e-10)


def test_decode_and_forecast_equal_the_dense_gaussian():
    a, X = random_arrays(k=1), ragged_data()
    model, future = build(a), np.random.default_rng(2).normal(size=(len(X), 3, 1))
    scores, paths = model.decode(X)
    means, stds = model.forecast(X, 3, return_std=True, inputs=future)
    for i, frames in enumerate(X):
        (mean, cov), values = joint(a, frames), np.append(paths[i], frames[:, :3])
        seen = ~np.isnan(values)
        density = multivariate_normal(mean[seen], cov[seen][:, seen])
        assert_allclose(scores[i], density.logpdf(values[seen]))
        blank = np.hstack([np.full((3, 3), np.nan), future[i]])
        _, mean, cov = condition(a, np.vstack([frames, blank]))
        assert_allclose(means[i].ravel(), mean[-9:])
        assert_allclose(stds[i].ravel() ** 2, cov.diagonal()[-9:])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("noise", ["full", "diagonal", "exact sensor", "same states"])
def test_many_outputs_with_any_number_of_gaps(noise):
    a, rng = random_arrays(3, 11), np.random.default_rng(3)
    if noise in ("diagonal", "exact sensor"):
        a["observation_covariance"] *= np.eye(11)
    if noise == "exact sensor":
        a["observation_covariance"][9, 9] = 1e-18
    if noise == "same states":
        a["observation_matrix"][:, 0] = a["observation_matrix"][:, 1]
    (frames,) = build(a).sample(1, 12, random_state=0)[0]
    for n_gaps, frame in zip([3, 0, 1, 2, 4, 5, 6, 7, 8, 9, 10, 0], frames):
        frame[rng.choice(11, n_gaps, replace=False)] = np.nan
    score, mean, cov = condition(a, frames)
    assert_allclose(build(a).score([frames]), score)
    assert_allclose(build(a).impute([frames])[0].ravel(), mean[36:], atol=1e-7)
    to_noise = np.hstack([-np.kron(np.eye(12), a["observation_matrix"]), np.eye(132)])
    errors = to_noise @ mean - np.tile(a["observation_offset"], 12)
    squares = np.outer(errors, errors) + to_noise @ cov @ to_noise.T
    frozen = set(a) - {"observation_covariance"}
    model = LDS(3, init=a, frozen=frozen, max_iter=1, tol=0).fit([frames])
    expected = np.einsum("titj->ij", squares.reshape(12, 11, 12, 11)) / 12
    assert_allclose(model.observation_covariance_, expected, atol=1e-7)


def test_draws_follow_the_dense_gaussian():
    a, inputs = random_arrays(k=1), np.tile([[1.0], [-2.0], [0.5]], (20_000, 1, 1))
    X, states = build(a).sample(20_000, 3, inputs=inputs, random_state=0)
    draws = np.hstack(
        [np.stack(states).reshape(-1, 6), np.stack(X)[..., :3].reshape(-1, 9)]
    )
    mean, cov = joint(a, X[0])
    white = np.linalg.solve(np.linalg.cholesky(cov), (draws - mean).T)
    assert_allclose(white.mean(axis=1), 0, atol=0.03)
    assert_allclose(np.cov(white), np.eye(15), atol=0.04)


@pytest.mark.parametrize(("n", "noise"), [(1, 1), (3, 1), (4, 1), (6, 1), (3, 1e-7)])
def test_long_sequences_equal_statsmodels(n, noise):
    """One filter is soon steady between the gaps, and the other never is."""
    smoother = pytest.importorskip("statsmodels.tsa.statespace.kalman_smoother")
    a = random_arrays(n, 4)
    a["transition_matrix"] /= 0.9
    a["transition_covariance"] *= noise
    X = list(build(a).sample(3, 1500, random_state=0)[0])
    X[1][300:600, 1] = X[1][800:900] = X[1][1200, 2:] = np.nan
    for data in (X, X[:1]):
        means, covariances = build(a).predict(data, return_cov=True)
        for i, score in enumerate(build(a).score_samples(data)):
            peer = smoother.KalmanSmoother(4, n, tolerance=0, selection=np.eye(n))
            peer.bind(np.ascontiguousarray(data[i]))
            for theirs, ours in {
                "design": "observation_matrix",
                "obs_intercept": "observation_offset",
                "obs_cov": "observation_covariance",
                "transition": "transition_matrix",
                "state_intercept": "transition_offset",
                "state_cov": "transition_covariance",
            }.items():
                peer[theirs] = a[ours]
            peer.initialize_known(a["initial_mean"], a["initial_covariance"])
            result = peer.smooth()
            assert_allclose(score, result.llf_obs.sum(), 1e-10)
            assert_allclose(means[i], result.smoothed_state.T, atol=1e-7)
            assert_allclose(covariances[i], result.smoothed_state_cov.T, atol=1e-8)


def test_a_steady_filter_follows_its_inputs():
    a, frames = random_arrays(2, 3, 2), np.random.default_rng(0).normal(size=(120, 5))
    score, mean, _ = condition(a, frames)
    assert_allclose(build(a).score([frames]), score, 1e-10)
    assert_allclose(build(a).predict([frames])[0].ravel(), mean[:240], atol=1e-9)


def local_level(n_sensors=1, noise=1.0, start=1.0):
    return LDS.from_params(
        transition_matrix=[[1]],
        transition_covariance=[[1]],
        observation_matrix=np.ones((n_sensors, 1)),
        observation_covariance=noise * np.eye(n_sensors),
        initial_mean=[0],
        initial_covariance=[[start]],
    )


def test_partly_missing_rows_are_used():
    means = local_level(2).filter([np.array([[10, np.nan]] * 3)])[0]
    assert_allclose(means.ravel(), [5, 8, 9.230769], 1e-7)


def test_exact_sensor_after_a_vague_start_keeps_its_variance():
    _, covariances = local_level(1, 1e-8, 1e12).predict([np.ones(3)], return_cov=True)
    assert_allclose(covariances[0].ravel(), 1e-8, 1e-4)


def test_nile(shared_data):
    flow = pd.read_csv(shared_data / "classics" / "nile.csv")["volume"]
    model = LDS(1, init=LEVEL, frozen=list(LEVEL), diffuse=True)
    assert model.fit([flow]).converged_
    assert_allclose(model.observation_covariance_, 15099, 0.005)
    assert_allclose(model.transition_covariance_, 1469.1, 0.005)
    assert_allclose(model.observation_offset_, 0, atol=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("diagonal", [(), ("transition_matrix", "initial_covariance")])
def test_quasi_newton_steps_beat_plain_em_and_keep_constraints(diagonal):
    X = LDS.from_params(**random_arrays()).sample(6, 30, random_state=0)[0]
    settings = {"diagonal": diagonal, "frozen": "observation_offset"}
    plain = LDS(tol=0, max_iter=24, **settings).fit(X)
    fast = LDS(tol=1e-12, max_iter=24, **settings).fit(X)
    assert np.diff(fast.history_).min() > -1e-9
    assert fast.score(X) > plain.score(X) + 1e-3
    assert_array_equal(fast.observation_offset_, plain.observation_offset_)
    stepwise = LDS(tol=0, max_iter=1, warm_start=True, **settings)
    for _ in range(24):
        stepwise.fit(X)
    assert_allclose(stepwise.score(X), plain.score(X), 1e-9)


@pytest.mark.parametrize(
    "base", [LDS(1, diffuse=True, tol=1), SwitchingLDS(2, 1, tol=1)]
)
def test_augmented_density_refuses_improper_and_approximate_scores(base):
    X = np.random.default_rng(0).normal(size=(4, 20, 1))
    with pytest.raises(ValueError, match="no density to build on"):
        AugmentedDensity(base).fit(X)


@pytest.mark.parametrize("gaps", [False, True])
def test_scores_equal_finite_differences(gaps):
    a, X = random_arrays(k=1), ragged_data(lengths=(5, 1, 6, 4, 150, 6))
    X = X if gaps else list(map(np.nan_to_num, X))
    base = LDS(input_columns=[3], init=a, max_iter=0)
    for name, array in a.items():
        space = FisherScoreSpace(
            base, wrt=name, metric="identity", normalize=False, signed_sqrt=False
        )
        actual, expected = space.fit_transform(X), []
        for index in np.ndindex(array.shape):
            step = np.zeros(array.shape)
            step[index] = 1e-6
            if "covariance" in name:
                if index[0] > index[1]:
                    continue
                step[index[::-1]] = 1e-6
            up, down = (
                build(a | {name: array + s}).score_samples(X) for s in (step, -step)
            )
            expected.append((up - down) / 2e-6 / [len(frames) for frames in X])
        expected = np.transpose(expected)
        assert len(space.get_feature_names_out()) == expected.shape[1]
        assert_allclose(actual - actual[0], expected - expected[0], atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"drift": True},
        {"diffuse": True, "n_init": 2},
        {"diagonal": "transition_matrix"},
        {"diagonal": ["observation_covariance", "transition_covariance"]},
        {"frozen": ["observation_matrix", "transition_covariance"]},
    ],
)
def test_em_never_falls_and_obeys_its_options(options):
    X = ragged_data(lengths=(25, 1, 30, 40, 20, 2))
    model = LDS(input_columns=[3], tol=0, max_iter=30, random_state=0, **options)
    start = deepcopy(model).set_params(max_iter=0).fit(X)
    history = [*model.fit(X).history_, model.score_samples(X).sum()]
    assert np.diff(history).min() > -1e-7
    assert history[-1] > history[0] + 1
    assert model.transition_offset_.any() == model.drift
    for name in options.get("frozen", []):
        assert_array_equal(getattr(model, f"{name}_"), getattr(start, f"{name}_"))
    for name in np.ravel(model.diagonal):
        matrix = getattr(model, f"{name}_")
        assert np.count_nonzero(matrix) == len(matrix)


def test_recovers_the_system_that_it_sampled():
    a, rng = random_arrays(k=1, seed=3), np.random.default_rng(0)
    X = build(a).sample(
        100, 100, inputs=rng.normal(size=(100, 100, 1)), random_state=0
    )[0]
    for frames in X[::2]:
        frames[:, :3][rng.random((100, 3)) < 0.1] = np.nan
    model = LDS(input_columns=[3], tol=1e-5, max_iter=300).fit(X)
    assert model.score(X) > build(a).score(X)
    # The states are known only up to a change of basis.
    basis = np.linalg.pinv(a["observation_matrix"]) @ model.observation_matrix_
    for name, actual in {
        "transition_matrix": basis @ model.transition_matrix_ @ np.linalg.inv(basis),
        "transition_covariance": basis @ model.transition_covariance_ @ basis.T,
        "transition_inputs": basis @ model.transition_inputs_,
        "observation_inputs": model.observation_inputs_,
        "observation_covariance": model.observation_covariance_,
    }.items():
        assert_allclose(actual, a[name], 0.1, 0.1, err_msg=name)


def test_units_and_offsets_change_only_the_jacobian():
    X = np.stack(build(random_arrays()).sample(5, 60, random_state=0)[0])
    units = np.array([1e-8, 1.0, 1e7])
    moved = X * units + [0, 1e8, 0]
    first, second = (LDS(tol=0, max_iter=10).fit(data) for data in (X, moved))
    assert_allclose(
        second.score(moved) + 60 * np.log(units).sum(), first.score(X), 1e-6
    )
    assert_allclose(second.transform(moved)[0], first.transform(X)[0], atol=1e-5)


NOISE = np.random.default_rng(0).normal(size=(40, 2))
DEGENERATE = {
    "constant": [np.ones((40, 2))],
    "constant column": [NOISE * [1, 0]],
    "duplicated column": [NOISE[:, [0, 0]]],
    "one frame": [NOISE[:1]],
    "single frames": NOISE[:, None],
    "tiny": [NOISE * 1e-90],
    "huge": [NOISE * 1e90],
    "exact line": [np.arange(80.0).reshape(40, 2)],
    "mostly missing": [np.where(NOISE > 1.3, NOISE, np.nan)],
    "all missing": [NOISE * np.nan],
}


@pytest.mark.like_cases
@pytest.mark.parametrize("name", DEGENERATE)
@pytest.mark.parametrize(
    "options",
    [{}, {"diffuse": True}, {"diagonal": "transition_matrix"}, {"variance_floor": 0}],
)
def test_degenerate_data_give_a_finite_model(name, options):
    X = DEGENERATE[name]
    model = LDS(3, tol=0, max_iter=60, **options).fit(X)
    assert np.isfinite(model.score_samples(X)).all()
    assert np.isfinite(model.forecast(X, 3, return_std=True)).all()


def test_stream_equals_the_filter():
    model, frames = build(random_arrays(k=1)), ragged_data()[2]
    stream = model.stream()
    rows = [stream.update(frames[0]), stream.update(frames[1:4]), stream.update([])]
    stream = pickle.loads(pickle.dumps(stream))
    rows.append(stream.update(frames[4:]))
    means, covariances = model.filter([frames], return_cov=True)
    assert_allclose(np.vstack(rows), means[0])
    assert_allclose(stream.covariance_, covariances[0][-1])
    assert_allclose(stream.log_likelihood_, model.score([frames]))
    assert_allclose(
        stream.forecast(2, inputs=np.ones((2, 1))),
        model.forecast([frames], 2, inputs=np.ones((1, 2, 1)))[0],
    )


@pytest.mark.parametrize("lag", [1, 3, 9])
def test_a_lagged_stream_smooths_over_its_window(lag):
    model, frames = build(random_arrays(k=1)), ragged_data()[2]
    stream = model.stream(lag=lag)
    rows = [stream.update(frames[:2])]
    stream = pickle.loads(pickle.dumps(stream))
    rows += [stream.update(frames[2:]), stream.flush()]
    expected = [model.predict([frames[: t + lag + 1]])[0][t] for t in range(6)]
    assert_allclose(np.vstack(rows), expected)
    with pytest.raises(ValueError, match="discrete states"):
        local_level().forecast([np.ones(3)], return_proba=True)


def test_criteria_count_only_what_the_data_show():
    model, X = build(random_arrays(k=1)), ragged_data()
    count = 2 * 2 + 2 + 3 + 3 * 2 + 3 + 3 + 6 + 2 + 3
    seen = sum((~np.isnan(frames[:, :3])).any(axis=1).sum() for frames in X)
    assert_allclose(model.bic(X) - model.aic(X), count * (np.log(seen) - 2))
    firsts = [frames[:1] for frames in X]
    assert_allclose(
        model.aic(firsts) / 2 + model.score_samples(firsts).sum(), count - 9
    )


def test_partial_fit_improves_on_its_first_batch():
    X = build(random_arrays()).sample(120, 30, random_state=0)[0]
    model = LDS().partial_fit(X[:4])
    before = model.score(X[100:])
    for start in range(4, 100, 8):
        model.partial_fit(X[start : start + 8])
    best = LDS().fit(X[:100]).score(X[100:])
    assert model.score(X[100:]) > (before + best) / 2


@pytest.mark.parametrize("settings", [{}, {"input_columns": [2]}, {"diffuse": True}])
def test_mmi_raises_the_posteriors_of_the_true_classes(settings):
    a = random_arrays()
    b = a | {"transition_matrix": 0.6 * a["transition_matrix"]}
    X = np.concatenate([build(c).sample(40, 8, random_state=0)[0] for c in (a, b)])
    y, base = np.repeat([0, 1], 40), LDS(1, tol=1e-3, **settings)
    means = []
    for criterion in ("ml", "mmi"):
        model = GenerativeClassifier(base, criterion=criterion).fit(X, y)
        first, second = (own.score_samples(X) for own in model.estimators_)
        means.append(-np.logaddexp(0, (second - first) * (1 - 2 * y)).mean())
    assert means[1] > means[0] + 0.02


def test_classes_that_differ_only_in_their_dynamics():
    a = random_arrays() | {"transition_offset": np.zeros(2)}
    b = a | {"transition_matrix": -a["transition_matrix"]}
    X = np.concatenate([build(c).sample(30, 30, random_state=0)[0] for c in (a, b)])
    y = np.repeat([0, 1], 30)
    assert (
        GenerativeClassifier(LDS()).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.95
    )
    with pytest.raises(ValueError, match="order=2"):
        GenerativeScoreSpace(LDS(), order=2).fit(X, y)


def test_criteria_count_only_free_parameters():
    X = ragged_data(k=0)
    model = LDS(diagonal="observation_covariance", frozen="initial_mean").fit(X)
    # A, Q, C, d, R and the initial covariance.
    count = 4 + 3 + 6 + 3 + 3 + 3
    assert_allclose(model.aic(X), 2 * count - 2 * model.score_samples(X).sum())


def test_input_columns_by_name():
    X = [
        pd.DataFrame(frames[:, ::-1], columns=list("uabc")) for frames in ragged_data()
    ]
    named = LDS(input_columns=["u"], max_iter=3).fit(X)
    moved = [frames[list("abcu")].to_numpy() for frames in X]
    assert_allclose(
        named.score(X), LDS(input_columns=[-1], max_iter=3).fit(moved).score(moved)
    )


def test_refusals():
    a, X = random_arrays(k=1), ragged_data()
    with pytest.raises(ValueError, match="NaN in input_columns"):
        LDS(input_columns=[0]).fit(X)
    with pytest.raises(ValueError, match="future's inputs"):
        build(a).forecast(X)
    with pytest.raises(ValueError, match="needs input_columns"):
        LDS.from_params(**a)
    with pytest.raises(ValueError, match="transition_covariance must be positive"):
        build(a | {"transition_covariance": [[1, 2], [2, 1]]})
    with pytest.raises(ValueError, match="not diagonal"):
        LDS(input_columns=[3], init=a, diagonal="transition_matrix").fit(X)
    with pytest.raises(ValueError, match="diffuse"):
        LDS(input_columns=[3], init=a, diffuse=True).fit(X)
    growing = local_level()
    growing.transition_matrix_ = [[10.0]]
    with pytest.raises(ValueError, match="overflows"):
        growing.score([np.append(np.full(999, np.nan), 0)])
    with pytest.raises(ValueError, match="GB"):
        build(random_arrays(100, 1)).predict([np.full(100_000, np.nan)])
