import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skgm.preprocessing import (
    DeltaFeatures,
    Framewise,
    MeanVarianceNormalizer,
    split_sequences,
)

LENGTHS = [9, 1, 2, 30]


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    return [rng.normal(3, 2, (length, 2)) for length in LENGTHS]


def slopes(x, window):
    padded = np.pad(x, ((window, window), (0, 0)), "edge")
    times = np.arange(2 * window + 1)
    return np.array([np.polyfit(times, padded[t + times], 1)[0] for t in range(len(x))])


@pytest.mark.parametrize("window", [1, 2, 12])
def test_deltas_are_least_squares_slopes(X, window):
    for x, result in zip(X, DeltaFeatures(2, window).fit_transform(X)):
        first = slopes(x, window)
        assert_allclose(result, np.c_[x, first, slopes(first, window)], atol=1e-12)


def test_deltas_of_constants_are_zero_in_every_block():
    X = [np.full((40, 1), 1e8 + 0.1 * index) for index in range(600)]
    result = np.stack(DeltaFeatures().fit_transform(X))
    assert_array_equal(result[..., :1], X)
    assert not result[..., 1:].any()


def test_delta_names_follow_the_columns(X):
    deltas = DeltaFeatures(1).fit([pd.DataFrame(x, columns=["a", "b"]) for x in X])
    assert list(deltas.get_feature_names_out()) == ["a", "b", "a_delta1", "b_delta1"]


@pytest.mark.parametrize("with_mean", [True, False])
@pytest.mark.parametrize("with_std", [True, False])
def test_normalizer_equals_standard_scaler(X, with_mean, with_std):
    X[0][3, 1] = np.nan
    options = {"with_mean": with_mean, "with_std": with_std}
    for x, result in zip(X, MeanVarianceNormalizer(**options).fit_transform(X)):
        assert_allclose(result, StandardScaler(**options).fit_transform(x))
    pooled = MeanVarianceNormalizer("dataset", **options).fit(X)
    expected = StandardScaler(**options).fit(np.vstack(X)).transform(X[0])
    assert_allclose(pooled.transform(X[:1])[0], expected)


@pytest.mark.parametrize("per", ["sequence", "dataset"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e90, 0), (1, 1e8)])
def test_normalizer_ignores_units(X, per, scale, offset):
    normalizer = MeanVarianceNormalizer(per)
    expected = np.vstack(normalizer.fit_transform(X))
    result = np.vstack(normalizer.fit_transform([x * scale + offset for x in X]))
    assert_allclose(result, expected, atol=1e-6)


@pytest.mark.parametrize("per", ["sequence", "dataset"])
def test_normalizer_on_constant_and_absent_columns(per):
    x = np.tile([0.1, 1e8 + 0.1, np.nan], (7, 1))
    result = MeanVarianceNormalizer(per).fit_transform([x])[0]
    assert_array_equal(result, np.tile([0, 0, np.nan], (7, 1)))


@pytest.mark.parametrize(
    "transformer", [MeanVarianceNormalizer("dataset"), Framewise(StandardScaler())]
)
def test_weights_equal_repeats(X, transformer):
    weighted = clone(transformer).fit_transform(X, sample_weight=[2, 1, 1, 0])
    repeated = clone(transformer).fit([X[0], *X[:3]]).transform(X)
    assert_allclose(np.vstack(weighted), np.vstack(repeated))


def test_framewise_refuses_weights_that_it_cannot_pass_on(X):
    framewise = Framewise(PCA())
    with pytest.raises(TypeError, match=r"PCA\.fit takes no sample_weight"):
        framewise.fit(X, sample_weight=[1, 2, 3, 4])
    with pytest.raises(NotFittedError):
        framewise.transform(X)


def test_framewise_takes_labels_of_sequences_or_frames(X):
    y = ["a", "b", "a", "b"]
    labels = np.repeat(y, LENGTHS)
    expected = LinearDiscriminantAnalysis().fit_transform(np.vstack(X), labels)
    framewise = Framewise(LinearDiscriminantAnalysis())
    for target in (y, pd.Series(y), split_sequences(labels, LENGTHS)):
        assert_allclose(np.vstack(framewise.fit_transform(X, target)), expected)
    with pytest.raises(ValueError, match="3 entries for 4 sequences"):
        framewise.fit(X, y[:3])
    with pytest.raises(ValueError, match="Entry 0 of y"):
        framewise.fit(X, split_sequences(labels, LENGTHS[::-1]))


def test_framewise_selects_by_name_and_gives_dense_output():
    X = [pd.DataFrame({"a": [0.5, 0.7], "b": [1, 2]})]
    inner = make_column_transformer((OneHotEncoder(), ["b"]), sparse_threshold=1)
    assert_array_equal(Framewise(inner).fit_transform(X)[0], np.eye(2))


@pytest.mark.parametrize(
    "transformer",
    [
        DeltaFeatures(),
        DeltaFeatures(0),
        MeanVarianceNormalizer(),
        MeanVarianceNormalizer("dataset", with_mean=False, with_std=False),
        Framewise(StandardScaler(copy=False)),
    ],
)
def test_output_is_ragged_and_apart_from_the_input(transformer):
    X = np.random.default_rng(0).normal(size=(3, 5, 2))
    before = X.copy()
    with config_context(transform_output="pandas"):
        result = transformer.fit_transform(X)
    assert result.shape == (3,)
    assert result[0].shape == (5, len(transformer.get_feature_names_out()))
    assert not np.shares_memory(result[0], X)
    assert_array_equal(X, before)
    restored = pickle.loads(pickle.dumps(transformer))
    assert_allclose(restored.transform(X)[2], result[2])


@pytest.mark.parametrize(
    ("transformer", "name"),
    [
        (DeltaFeatures(order=-1), "order"),
        (DeltaFeatures(window=0), "window"),
        (DeltaFeatures(window=10**9), "window"),
        (MeanVarianceNormalizer("frame"), "per"),
        (MeanVarianceNormalizer(with_std="no"), "with_std"),
        (Framewise("pca"), "transformer"),
    ],
)
def test_bad_parameters_are_named(X, transformer, name):
    with pytest.raises((TypeError, ValueError), match=f"{name} must"):
        transformer.fit(X)


def test_split_keeps_data_frames():
    table = pd.DataFrame({"a": [1, 2, 3, 4]}, index=[9, 8, 7, 6])
    parts = split_sequences(table, [2, 2])
    assert parts.shape == (2,)
    assert parts[1].equals(table.tail(2))


@pytest.mark.parametrize(
    "lengths", [[2, 1], [4, 0], [5, -1], [1.5, 2.5], [np.nan], [], [[4]], 4, ["4"]]
)
def test_split_refuses_bad_lengths(lengths):
    with pytest.raises(ValueError, match="lengths"):
        split_sequences(np.zeros((4, 2)), lengths)
