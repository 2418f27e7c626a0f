"""Linear systems of known structure: levels, seasons and trackers."""

import json
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from skgm.sequence import LinearDynamicalSystem as LDS
from skgm.sequence import SwitchingLDS

LEVEL, TREND = [[1.0]], [[1.0, 1], [0, 1]]
MONTHS = np.vstack([-np.ones(11), np.eye(10, 11)])
TRACKER = {"transition_matrix": TREND, "observation_matrix": [[1.0, 0]]}


def structural(trend, season=True, **options):
    transition = block_diag(trend, MONTHS) if season else np.array(trend)
    states = np.arange(len(transition))
    known = {
        "transition_matrix": transition,
        "observation_matrix": [np.isin(states, [0, len(trend)]) * 1.0],
    }
    return LDS(
        len(states),
        init=known | {"transition_covariance": np.diag(states <= len(trend)) * 1.0},
        frozen=[*known, "transition_inputs"],
        diagonal="transition_covariance",
        diffuse=True,
        **options,
    )


@pytest.mark.like_cases(2)
@pytest.mark.parametrize("name", ["nile", "drivers", "drivers_reg", "airline"])
def test_default_fits_reach_the_published_optimum(shared_data, name):
    folder = shared_data / "statistics"
    belts = pd.read_csv(folder / "seatbelts.csv")
    drivers = np.log(belts[["drivers", "PetrolPrice"]]).assign(law=belts["law"])
    flow = pd.read_csv(shared_data / "classics" / "nile.csv")["volume"]
    passengers = pd.read_csv(folder / "airpassengers.csv")["value"]
    model, series = {
        "nile": (structural(LEVEL, False), flow),
        "drivers": (structural(LEVEL), drivers["drivers"]),
        "drivers_reg": (structural(LEVEL, input_columns=[1, 2]), drivers),
        "airline": (structural(TREND), np.log(passengers)),
    }[name]
    reference = json.loads((folder / "reference.json").read_text())[name]
    assert model.fit([series]).converged_
    assert_allclose(model.score([series]), reference["loglik"], atol=0.003)
    assert_allclose(model.aic([series]), reference["aic"], atol=0.01)


def test_aic_finds_a_season():
    rng = np.random.default_rng(0)
    level = rng.normal(0, 0.03, 192).cumsum() + rng.normal(0, 0.06, 192)
    X = [level + 0.12 * np.sin(np.arange(192) * np.pi / 3)]
    plain, seasonal = (structural(LEVEL, s).fit(X).aic(X) for s in (False, True))
    assert seasonal < plain - 50


def test_diffuse_scores_are_exact_frame_by_frame_with_gaps():
    statespace = pytest.importorskip("statsmodels.tsa.statespace.mlemodel")
    rng = np.random.default_rng(0)
    known = {
        # No output ever shows the last state.
        "transition_matrix": block_diag(TREND, [[-1, -1], [1, 0]], 0.5),
        "observation_matrix": np.array([[2.0, 0, 0.1, 0, 0], [1, 0, 0, 0, 0]]),
    }
    X = [rng.normal(size=(length, 2)).cumsum(axis=0) for length in (30, 1, 9)]
    X[0][0] = X[0][1:4, 0] = X[0][5, 1] = np.nan
    model = LDS(5, init=known, diffuse=True, max_iter=0).fit(X)
    for frames, scores in zip(X, model.score_frames(X)):
        peer = statespace.MLEModel(frames, 5, initialization="diffuse")
        peer["design"], peer["selection"] = model.observation_matrix_, np.eye(5)
        peer["transition"] = model.transition_matrix_
        peer["obs_cov"] = model.observation_covariance_
        peer["state_cov"] = model.transition_covariance_
        assert_allclose(scores, peer.ssm.loglikeobs(), atol=1e-4)
        stream = model.stream()
        for frame in frames:
            stream.update(frame)
        assert_allclose(stream.log_likelihood_, scores.sum())


def track(seed=0):
    rng = np.random.default_rng(seed)
    positions = 50 + rng.normal(0, 0.1, 400).cumsum().cumsum()
    return positions, [positions + rng.normal(0, 3, 400)]


@pytest.mark.parametrize("options", [{}, {"diffuse": True}, {"drift": True}])
def test_a_tracker_keeps_its_origin(options):
    positions, X = track()
    model = LDS(2, init=TRACKER, frozen=list(TRACKER), **options).fit(X)
    assert_allclose(
        [model.observation_offset_[0], model.transition_offset_[0]], 0, 0, 1e-9
    )
    assert np.sqrt(np.mean((model.predict(X)[0][:, 0] - positions) ** 2)) < 1


def test_two_sensors_show_only_the_difference_of_their_offsets():
    positions, _ = track()
    X = [
        np.c_[track(0)[1][0], positions + 5 + np.random.default_rng(1).normal(size=400)]
    ]
    known = TRACKER | {"observation_matrix": [[1, 0], [1, 0]]}
    model = LDS(2, init=known, frozen=list(known)).fit(X)
    assert_allclose(np.diff(model.observation_offset_), 5, atol=0.4)
    assert model.observation_offset_[0] < 0 < model.observation_offset_[1]
    # Two covariances, the first state's mean, and that difference.
    assert_allclose(model.aic(X) + 2 * model.score(X), 2 * (3 + 3 + 2 + 1 + 3))


def ramp(noise, n_frames, slope=0.0, seed=0):
    rng = np.random.default_rng(seed)
    regimes = np.arange(n_frames) // 100 % 2
    return np.cumsum(slope + rng.normal(size=n_frames) * np.take(noise, regimes))


def test_switching_regimes_keep_their_origin():
    positions = 100 + ramp([0.2, 1], 600)
    X = [positions + np.random.default_rng(1).normal(0, 0.5, 600)]
    known = {"observation_matrix": [[1]]}
    model = SwitchingLDS(2, 1, init=known, frozen=list(known), random_state=0).fit(X)
    assert abs(np.mean(model.transform(X)[0][:, 0] - positions)) < 0.2


@pytest.mark.parametrize(
    ("model", "n_frames"), [(LDS(1, drift=True), 20_000), (SwitchingLDS(1, 1), 3600)]
)
def test_a_trend_does_not_raise_the_noise_floor(model, n_frames):
    noise = np.random.default_rng(1).normal(0, 0.5, n_frames)
    known = {"transition_matrix": LEVEL, "observation_matrix": LEVEL}
    model.set_params(init=known, frozen=list(known))
    model.fit([ramp([0.5, 0.5], n_frames, 25) + noise])
    assert_allclose(model.observation_covariance_.ravel(), 0.25, rtol=0.3)


def test_one_sequence_cannot_shrink_its_start_to_a_point():
    rng = np.random.default_rng(0)
    X = [
        np.sin(0.3 * np.arange(120) + phase) + rng.normal(0, 0.3, 120)
        for phase in (0, 2)
    ]
    model = LDS(2).fit(X[:1])
    assert model.converged_
    assert model.score_frames(X)[1][:3].sum() > -15


def test_the_default_converges_on_speech(shared_data):
    speech = np.load(shared_data / "fsdd_mfcc.npz")
    X = np.split(speech["frames"], speech["lengths"].cumsum()[:-1])[::20]
    assert LDS(4).fit(X).converged_


@pytest.mark.parametrize(
    "model",
    [
        structural(TREND, input_columns=[1]),
        LDS(2, input_columns=[1], drift=True, variance_floor=0),
    ],
)
def test_the_parameter_map_has_the_exact_gradient(model):
    rng = np.random.default_rng(0)
    X = [rng.normal(size=(length, 2)).cumsum(axis=0) for length in (40, 25, 30)]
    X[0][[2, 20], 0] = np.nan
    model.set_params(tol=1, max_iter=3).fit(X)
    parameters, data = model._parameter_map(), model._pack(X, reset=False)
    point = parameters.vector + rng.normal(0, 0.05, len(parameters.vector))

    def total(vector):
        moved = deepcopy(model)
        for name, array in parameters.arrays(vector).items():
            setattr(moved, f"{name}_", array)
        return moved.score_samples(X).sum()

    steps = 1e-5 * np.eye(len(point))
    expected = [(total(point + step) - total(point - step)) / 2e-5 for step in steps]
    assert_allclose(parameters.gradient(point, data)[1], expected, 1e-4, 1e-4)
