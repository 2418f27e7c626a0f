"""Trailing frames that are wholly missing change nothing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from skgm.datasets import load_japanese_vowels
from skgm.graphical import DynamicBayesianNetwork
from skgm.kernels import AugmentedClassifier
from skgm.preprocessing import Framewise
from skgm.sequence import (
    AutoregressiveHMM,
    CategoricalHMM,
    FactorialHMM,
    GaussianHMM,
    InputOutputHMM,
    LinearDynamicalSystem,
    MultiStreamHMM,
    SegmentModel,
    Stream,
    SwitchingLDS,
)
from tests.estimators import for_rows

LENGTH = 26
METHODS = [
    "score_samples",
    "predict",
    "predict_proba",
    "decision_function",
    "transform",
    "filter",
    "score_frames",
    "forecast",
    "impute",
    "contributions",
    "aic",
    "bic",
]


def pad(X, length=LENGTH, fill=np.nan):
    return np.array(
        [[*x, *np.full((length - len(x), *np.shape(x)[1:]), fill)] for x in X]
    )


def sequences(n_features=2):
    rng = np.random.default_rng(0)
    return [
        rng.normal(size=(n, n_features)) + 4 * (np.arange(n) > n / 2)[:, None]
        for n in (12, LENGTH, 20, 9)
    ]


def is_per_frame(result, X):
    return getattr(result, "dtype", None) == np.dtype(object) and all(
        isinstance(own, np.ndarray) and len(own) == len(x) for own, x in zip(result, X)
    )


@for_rows(lambda row: row.takes not in ("table", "waveforms"))
def test_padding_changes_no_result(row):
    model, X = row.fitted(), row.data()[0][:6]
    for name in filter(lambda name: hasattr(model, name), METHODS):
        if name == "forecast" and isinstance(model, InputOutputHMM):
            continue
        expected, actual = (getattr(model, name)(own) for own in (X, list(pad(X))))
        if not is_per_frame(expected, X):
            assert np.array_equal(actual, expected), name
            continue
        for short, long in zip(expected, actual):
            assert len(long) == LENGTH, name
            assert_array_equal(long[: len(short)], short, name)
            if name == "transform":
                assert np.isnan(long[len(short) :]).all()
            if name == "score_frames":
                assert not long[len(short) :].any()


@pytest.mark.slow
@for_rows(lambda row: row.takes not in ("table", "waveforms"))
def test_padding_changes_no_fit(row):
    X, y = row.data()
    first, second = row.make().fit(list(pad(X)), y), row.fitted()
    name = next(name for name in METHODS if hasattr(first, name))
    for actual, expected in zip(getattr(first, name)(X), getattr(second, name)(X)):
        assert_array_equal(actual, expected)


def two_levels(**ending):
    transmat = np.array([[0.6, 0.4], [0.1, 0.9 - 0.3 * bool(ending)]])
    return GaussianHMM.from_params(
        startprob=[1, 0],
        transmat=transmat,
        means=[[0.0], [10.0]],
        covariances=[[1.0], [1.0]],
        **ending,
    )


def test_results_on_padding_look_ahead():
    model, X = two_levels(), [np.array([0.1, np.nan, np.nan])]
    ahead = np.array([[1, 0], [0.6, 0.4], [0.4, 0.6]])
    assert_allclose(model.predict_proba(X)[0], ahead, atol=1e-12)
    assert_allclose(model.filter(X)[0], ahead, atol=1e-12)
    assert_allclose(model.impute(X)[0][:, 0], [0.1, 4, 6])
    assert_allclose(model.forecast(X, 2)[0, :, 0], [4, 6])
    assert model.predict(X)[0].tolist() == [0, 0, 0]
    assert model.decode_nbest(X)[1][0].tolist() == [[0, 0, 0]]
    assert model.sample_paths(X, 2)[0].shape == (2, 3)


def test_a_chain_exits_before_the_padding():
    model, X = two_levels(end="last"), [np.array([0.0, 10.0, np.nan, np.nan])]
    expected = np.log(0.4 * 0.3 / (2 * np.pi))
    assert_allclose(model.score_samples(X), expected)
    assert_allclose(model.decode(X)[0], expected)


def test_padding_may_run_past_a_forced_exit():
    model = GaussianHMM.from_params(
        startprob=[1, 0],
        transmat=[[0, 1], [0, 0]],
        means=[[0.0], [10.0]],
        covariances=[[1.0], [1.0]],
        end="last",
    )
    X = [np.array([0.0, 10.0, np.nan, np.nan])]
    assert_allclose(model.predict_proba(X)[0][:2], np.eye(2), atol=1e-12)
    assert_allclose(model.impute(X)[0][:2, 0], [0, 10])
    assert_allclose(model.score_samples(X), -np.log(2 * np.pi))


def test_padded_vowels_are_classified_alike():
    X, y = load_japanese_vowels("test", return_X_y=True)
    base = GaussianHMM(3, topology="left-right", end="last")
    model = AugmentedClassifier(base, multi_class="pairwise").fit(X[:110:3], y[:110:3])
    for name in "decision_function", "log_posterior_ratio":
        method = getattr(model, name)
        assert_allclose(method(pad(X[1::20], 100)), method(X[1::20]))


def test_a_sequence_of_nothing_gets_the_prior():
    model, X = two_levels(), [np.full(3, np.nan)]
    assert_allclose(model.impute(X)[0][:, 0], [0, 4, 6], atol=1e-12)
    assert_allclose(model.score_samples(X), 0, atol=1e-12)


@pytest.mark.parametrize(
    "model",
    [
        GaussianHMM(2),
        AutoregressiveHMM(2),
        FactorialHMM(init="kmeans"),
        SegmentModel(2, max_duration=6),
        LinearDynamicalSystem(1),
        SwitchingLDS(2, 1),
        DynamicBayesianNetwork(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_time_passes_in_a_stream(model):
    X = sequences()
    model.set_params(max_iter=2, random_state=0).fit(X)
    gappy = X[0].copy()
    gappy[3:6] = np.nan
    stream = model.stream()
    rows = [stream.update(chunk) for chunk in (gappy[:4], gappy[4:6], gappy[6:])]
    assert_allclose(np.concatenate(rows), model.filter([gappy])[0], atol=1e-9)


@pytest.mark.parametrize("fill", [-1, 0, np.nan, None])
def test_states_beside_padding_are_ignored(fill):
    X = sequences()
    states = [1 * (x.mean(axis=1) > 2) for x in X]
    padded = states if fill is None else pad(states, fill=fill)
    model = GaussianHMM(2).fit(pad(X), states=padded)
    frames, labels = np.vstack(X), np.concatenate(states)
    assert_allclose(model.means_, [frames[labels == k].mean(axis=0) for k in (0, 1)])


def test_labels_of_frames_beside_padding_are_ignored():
    X = sequences()
    y = [1 * (x.mean(axis=1) > 2) for x in X]
    model = Framewise(LinearDiscriminantAnalysis()).fit(pad(X), pad(y, fill=-1))
    expected = LinearDiscriminantAnalysis().fit(np.vstack(X), np.concatenate(y))
    assert_allclose(model.transformer_.coef_, expected.coef_)


def test_outputs_are_padded_with_their_inputs():
    X = sequences()
    y = [2 * x[:, :1] + np.sin(x[:, 1:]) for x in X]
    y[0][-2:] = np.nan  # These frames have inputs, so they are no padding.
    plain, padded = (
        InputOutputHMM(2, max_iter=3, random_state=0).fit(*data)
        for data in [(X, y), (pad(X), pad(y))]
    )
    assert_array_equal(padded.coefs_, plain.coefs_)
    filled = padded.impute(pad(X), pad(y))[0][:, 0]
    assert np.isnan(filled).tolist() == [False] * 12 + [True] * (LENGTH - 12)
    with pytest.raises(ValueError, match="pad y with NaN"):
        plain.score(pad(X), pad(y, fill=0.0))
    with pytest.raises(ValueError, match="inputs have no distribution"):
        plain.stream().update(pad(X)[0], pad(y)[0])


def test_a_linear_system_with_inputs_takes_padding():
    X = sequences(3)
    model = LinearDynamicalSystem(1, input_columns=[0], max_iter=2).fit(pad(X))
    states = model.predict(pad(X))[0]
    assert_allclose(states[:12], model.predict(X)[0])
    assert np.isnan(states[12:]).all()


def test_tokens_are_padded_with_none():
    model = CategoricalHMM(2, topology="left-right", end="last").fit(["aabb", "abbb"])
    padded = [[*"aab", None, None]]
    assert model.score(padded) == model.score(["aab"])
    assert model.impute(padded)[0].tolist() == [*"aabbb"]


def test_a_token_is_no_padding_beside_missing_numbers():
    streams = {"size": Stream(0), "kind": Stream(1, "categorical")}
    rows = [[1.0, "a"], [2.0, "b"], [4.0, "a"], [np.nan, "b"], [np.nan, None]]
    model = MultiStreamHMM(1, streams).fit([np.array(rows, object)])
    assert model.n_frames_seen_ == 4


def test_memory_maps_are_padded_too(tmp_path):
    X = sequences()
    np.save(tmp_path / "padded.npy", pad(X))
    model = GaussianHMM(2, topology="left-right", end="last").fit(X)
    mapped = np.load(tmp_path / "padded.npy", mmap_mode="r")
    assert_array_equal(model.score_samples(mapped), model.score_samples(X))
    assert model.predict_proba(mapped)[0].shape == (LENGTH, 2)
