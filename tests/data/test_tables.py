"""Arrays and tables as other libraries lay them out."""

import re
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.preprocessing import StandardScaler

from skgm._data import pack_mixed
from skgm.discriminant import HeteroscedasticDiscriminantAnalysis
from skgm.graphical import DynamicBayesianNetwork, Node
from skgm.metrics import frame_accuracy, word_error_rate
from skgm.mixture import GaussianMixture, MixtureOfExperts
from skgm.preprocessing import (
    DeltaFeatures,
    Framewise,
    LongTable,
    MeanVarianceNormalizer,
    from_channels_first,
    split_sequences,
)
from skgm.sequence import CategoricalHMM, GaussianHMM, MultiStreamHMM, Stream
from tests.estimators import for_rows

LIBRARIES = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
FRAMES = np.random.default_rng(0).normal(size=(4, 9, 2))


def read(X):
    """Return the sequences as a model sees them."""
    return list(DeltaFeatures(0).fit_transform(X))


@for_rows(lambda row: row.takes in ("sequences", "counts", "bits"))
def test_channels_first_arrays_are_refused(row):
    X, y = row.data()
    turned = np.array([x[:12].T for x in X])
    for call in (row.make().fit, lambda X, y: predictor(row.fitted())(X)):
        with pytest.raises(ValueError, match=r"from_channels_first\(X\).*list\(X\)"):
            call(turned, y)


def predictor(model):
    names = "predict", "transform", "score_samples"
    return next(getattr(model, name) for name in names if hasattr(model, name))


def test_wide_frames_can_still_be_passed():
    X = np.random.default_rng(0).normal(size=(5, 3, 7))
    assert GaussianHMM(1).fit(X[:, :, :6]).n_features_in_ == 6
    assert GaussianHMM(1).fit(from_channels_first(X)).n_features_in_ == 3
    model = GaussianHMM(1).fit(list(X))
    assert model.score(X) == model.score(list(X))


def test_ragged_channels_first_lists_are_named():
    X = [np.ones((2, 30)), np.ones((2, 40))]
    for call in GaussianHMM().fit, GaussianHMM(1).fit(FRAMES).score:
        with pytest.raises(ValueError, match=r"from_channels_first\(X\)"):
            call(X)


DAYS = pd.date_range("2024-01-01", periods=6)


@pytest.mark.parametrize("model", [GaussianHMM(1), CategoricalHMM(1)])
@pytest.mark.parametrize("order", [[5, 4, 3, 2, 1, 0], [0, 1, 3, 2, 4, 5]])
@pytest.mark.parametrize(
    "index",
    [
        DAYS,
        DAYS.to_period(),
        DAYS - DAYS[0],
        DAYS.date,
        DAYS.strftime("%Y-%m-%d"),
        pd.MultiIndex.from_product([["a"], DAYS]),
    ],
)
def test_times_that_go_backwards_are_refused(model, order, index):
    series = pd.Series([1, 2, 1, 3, 2, 3], index)
    mixed = series.iloc[order]
    with pytest.raises(ValueError, match=r"Sequence 1 .* order of time.*sort_index"):
        model.fit([series]).forecast([series, mixed])
    assert model.score([mixed.sort_index()]) == model.score([series])
    assert np.isfinite(model.score([mixed.reset_index(drop=True)]))


def test_metrics_pair_series_by_their_keys():
    said = pd.Series({"u1": "a b c", "u2": "d", "u3": "e f"})
    assert word_error_rate(said, said[::-1]) == 0
    heard = pd.Series({"u3": "e f", "u1": "a b c", "u2": "x"})
    weights = pd.Series({"u2": 3, "u3": 1, "u1": 1})
    assert word_error_rate(said, heard, sample_weight=weights) == 3 / 8
    assert word_error_rate(said, pd.Series(said.tolist())) == 0
    paths = pd.Series({"u1": [0, 1], "u2": [1, 1]})
    assert frame_accuracy(paths, paths[::-1]) == 1
    path = pd.Series([0, 0, 0, 1, 1, 2], DAYS)
    assert frame_accuracy([path], [path[::-1]]) == 1
    counted = said.reset_index(drop=True)
    for pair in (said, said.rename({"u1": "u9"})), (counted, counted[::-1]):
        with pytest.raises(ValueError, match="different indexes"):
            word_error_rate(*pair)


def test_metrics_skip_padding():
    assert frame_accuracy([[0, 1, np.nan]], [[0, 1, 1]]) == 1
    assert frame_accuracy([["a", "b", None]], [["a", "a", "a"]]) == 0.5
    assert word_error_rate([["a", "b", None]], ["a b"]) == 0


@pytest.mark.parametrize("dtype", [float, int])
def test_masked_rows_keep_their_mask(dtype):
    rows = list(np.ma.masked_equal(np.array([[1, 2], [-99, 4], [3, 6]], dtype), -99))
    expected = [[1, 2], [np.nan, 4], [3, 6]]
    assert_array_equal(read([rows])[0], expected)
    assert_array_equal(read(split_sequences(rows, [3]))[0], expected)
    for X in rows, pd.DataFrame({"frames": rows}):
        model = GaussianMixture(covariance_type="diag", tol=1e-12).fit(X)
        assert_allclose(model.means_, [[2, 4]], 1e-4)
    streams = {"size": Stream(1), "kind": Stream(0, "categorical")}
    assert MultiStreamHMM(1, streams).fit([rows]).alphabets_["kind"].tolist() == [1, 3]
    tokens = [row[0] for row in rows]
    assert CategoricalHMM(1).fit([tokens]).alphabet_.tolist() == [1, 3]


IDS = [2**53, 2**53 + 1, None, 2**53 + 2]
DISTINCT = [2**53, 2**53 + 1, 2**53 + 2]


@pytest.mark.parametrize(
    "tokens",
    [
        pd.Series(IDS, dtype="Int64"),
        pd.Series(IDS, dtype="int64[pyarrow]"),
        pd.Series(IDS, dtype="Int64").astype("category"),
        pd.Series(IDS, dtype="Int64").to_frame(),
        pl.Series(IDS),
        pl.DataFrame({"id": IDS}),
        pa.chunked_array([IDS]),
    ],
)
def test_large_integer_tokens_stay_apart(tokens):
    assert CategoricalHMM(1).fit([tokens]).alphabet_.tolist() == DISTINCT


@LIBRARIES
def test_large_integer_tokens_stay_apart_beside_numbers(make):
    ids = pd.array(IDS, "Int64") if make is pd.DataFrame else IDS
    X = [make({"size": [1.0, 2.0, 4.0, 3.0], "id": ids})]
    streams = {"size": Stream("size"), "id": Stream("id", "categorical")}
    assert MultiStreamHMM(1, streams).fit(X).alphabets_["id"].tolist() == DISTINCT
    nodes = [Node("id"), Node("size", emission="gaussian")]
    assert DynamicBayesianNetwork(nodes).fit(X).states_["id"] == DISTINCT


@LIBRARIES
@pytest.mark.parametrize("when", [datetime(2024, 1, 1), date(2024, 1, 1), timedelta(1)])
def test_dates_are_no_features(make, when):
    columns = {"when": [when + timedelta(k) for k in range(6)], "x": FRAMES[0, :6, 0]}
    table, y = make(columns), [0, 1] * 3
    with pytest.raises((TypeError, ValueError), match="'when'"):
        GaussianHMM(1).fit([table])
    hda = HeteroscedasticDiscriminantAnalysis()
    for model in GaussianMixture(), MixtureOfExperts(), hda:
        with pytest.raises((TypeError, ValueError), match="date"):
            model.fit(table, y)


@LIBRARIES
def test_any_library_gives_the_same_frames_and_names(make):
    X = [make({"a": [1, None, 3], "b": [0.5, 1.5, None]})] * 2
    assert_array_equal(read(X)[0], [[1, 0.5], [np.nan, 1.5], [3, np.nan]])
    model = Framewise(StandardScaler()).fit(X)
    assert model.get_feature_names_out().tolist() == ["a", "b"]
    assert [len(piece) for piece in split_sequences(X[0], n_frames=2)] == [2, 1]
    with pytest.raises(ValueError, match="feature names"):
        model.transform([make({"b": [1.0], "a": [1.0]})])


@pytest.mark.parametrize(
    "load",
    [
        pd.read_parquet,
        lambda path: pd.read_parquet(path, dtype_backend="pyarrow"),
        pl.read_parquet,
        lambda path: pl.read_parquet(path).to_arrow(),
    ],
)
def test_frames_from_parquet(load, tmp_path):
    X = [FRAMES[0], FRAMES[1, :5].copy(), FRAMES[2, :2]]
    X[1][2, 0] = np.nan
    stored = pd.DataFrame({"frames": [x.tolist() for x in X], "speaker": list("aba")})
    stored.to_parquet(tmp_path / "frames.parquet")
    table = load(tmp_path / "frames.parquet")
    model = GaussianHMM(1).fit(table)
    assert_allclose(model.score_samples(table), GaussianHMM(1).fit(X).score_samples(X))
    centred = MeanVarianceNormalizer("speaker", with_std=False).fit_transform(table)
    assert type(centred) is type(table)
    expected = X[2] - np.vstack([X[0], X[2]]).mean(axis=0)
    assert_allclose(GaussianHMM(1).fit(X).impute(centred)[2], expected)


@pytest.mark.parametrize("cell", [pd.Series, np.array])
def test_nested_frames_are_sequences(cell):
    X = pd.DataFrame({f"dim_{k}": [None] * 4 for k in range(2)})
    for row, column in np.ndindex(4, 2):
        X.iat[row, column] = cell(FRAMES[row, : 9 - row, column])
    for row, frames in enumerate(read(X)):
        assert_array_equal(frames, FRAMES[row, : 9 - row])
    assert GaussianHMM(1).fit(X).feature_names_in_.tolist() == ["dim_0", "dim_1"]


@pytest.mark.parametrize("levels", [[range(4), range(9)], ["ab", "cd", range(9)]])
def test_a_multiindex_is_refused_with_calls_that_work(levels):
    names = ["group", "instances", "timepoints"][-len(levels) :]
    index = pd.MultiIndex.from_product(list(map(list, levels)), names=names)
    X = pd.DataFrame(FRAMES.reshape(-1, 2), index)
    with pytest.raises(ValueError, match="MultiIndex") as caught:
        GaussianHMM().fit(X)
    calls = re.findall(r"\[rows for .*?\)\]|LongTable.*columns\)", str(caught.value))
    assert len(calls) == 2
    for call in calls:
        assert_array_equal(read(eval(call, {"X": X, "LongTable": LongTable})), FRAMES)


def test_one_long_series_in_a_grid_search():
    rng = np.random.default_rng(0)
    levels = 6.0 * rng.integers(3, size=61).repeat(10)
    series = pd.Series(rng.normal(levels), pd.date_range("2020", periods=610))
    pieces = split_sequences(series, n_frames=100)
    assert list(map(len, pieces)) == [100] * 6 + [10]
    search = GridSearchCV(
        GaussianHMM(random_state=0), {"n_states": [1, 2, 3]}, cv=TimeSeriesSplit(3)
    )
    assert search.fit(pieces).best_params_ == {"n_states": 3}


@pytest.mark.parametrize("alike", [True, False])
def test_small_tables_keep_their_own_tokens_whatever_their_types(alike):
    big = 2**60
    second = [big + 1, big, big] if alike else [0.5, 0.5, 2.0]
    X = [
        pd.DataFrame({"x": [1.0, 2.0], "token": [big, big + 1]}),
        pd.DataFrame({"x": [3.0, 4.0, 5.0], "token": second}),
    ]
    data, found = pack_mixed(BaseEstimator(), X, {"t": 1}, {}, closed=(), reset=True)
    assert data.lengths.tolist() == [2, 3]
    assert data.frames[:, 0].tolist() == [1, 2, 3, 4, 5]
    tokens = found["t"][data.frames[:, 1].astype(int)]
    assert tokens.tolist() == [big, big + 1, *second]
