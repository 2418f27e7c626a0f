"""pandas in, pandas out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_index_equal
from sklearn import clone, config_context
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from skgm.graphical import DynamicBayesianNetwork, Node
from skgm.preprocessing import DeltaFeatures, Framewise
from skgm.sequence import (
    CategoricalHMM,
    GaussianHMM,
    InputOutputHMM,
    LinearDynamicalSystem,
)
from tests.estimators import for_rows

METHODS = (
    "predict",
    "predict_proba",
    "transform",
    "filter",
    "score_frames",
    "impute",
    "contributions",
)


def dated(x, **options):
    index = pd.date_range("2024-01-01", periods=len(x), name="day")
    return (pd.Series if np.ndim(x) == 1 else pd.DataFrame)(x, index, **options)


def prices(n=30):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n, 2)) + 5 * (np.arange(n) > n / 2)[:, None]
    return dated(values, columns=["bid", "ask"])


@pytest.mark.like_cases(20)
@for_rows(lambda row: row.takes != "table")
def test_every_per_frame_result_keeps_the_index(row):
    model, X = row.fitted(), [dated(x) for x in row.data()[0][:3]]
    for name in filter(lambda name: hasattr(model, name), METHODS):
        arrays = getattr(model, name)(X)
        with config_context(transform_output="pandas"):
            results = getattr(model, name)(X)
        if not isinstance(arrays[0], np.ndarray) or arrays.ndim > 1:
            assert np.array_equal(results, arrays), name
            continue
        for x, array, result in zip(X, arrays, results):
            assert_array_equal(result, array.reshape(result.shape), name)
            if row.takes != "waveforms":
                assert_index_equal(result.index, x.index)
            labels = [result.name] if result.ndim == 1 else list(result.columns)
            assert name == "impute" or all(isinstance(each, str) for each in labels)
    if hasattr(model, "forecast") and not isinstance(model, InputOutputHMM):
        means = model.forecast(X, 2)[0]
        table = model.set_output(transform="pandas").forecast(X, 2)[0]
        assert_array_equal(table, means)
        assert list(table.index) == [
            X[0].index[-1] + pd.Timedelta(days=k) for k in (1, 2)
        ]


@pytest.mark.slow
@for_rows(lambda row: row.takes != "table")
def test_the_global_setting_changes_no_fit(row):
    X, y = row.data()
    with config_context(transform_output="pandas"):
        model = row.make().fit(X, y)
    name = next(n for n in ("score_samples", *METHODS) if hasattr(model, n))
    for actual, expected in zip(
        getattr(model, name)(X), getattr(row.fitted(), name)(X)
    ):
        assert_array_equal(actual, expected)


def test_columns_are_named():
    X = [prices()]
    model = clone(GaussianHMM(2).set_output(transform="pandas")).fit(X)
    assert model.predict(X)[0].name == model.decode(X)[1][0].name == "state"
    assert model.score_frames(X)[0].name == "log_likelihood"
    assert list(model.predict_proba(X)[0]) == ["state0", "state1"]
    assert list(model.impute(X)[0]) == ["bid", "ask"]
    results = model.forecast(X, 3, return_std=True, return_proba=True)
    names = [list(each[0]) for each in results]
    assert names == [["bid", "ask"], ["bid", "ask"], ["state0", "state1"]]
    with config_context(transform_output="pandas"):
        assert type(model.set_output(transform="default").filter(X)[0]) is np.ndarray


def test_outputs_tokens_and_nodes_name_their_columns():
    X, future = [prices()], np.zeros((1, 1, 1))
    with config_context(transform_output="pandas"):
        for model in (
            InputOutputHMM(2, outputs="ask", max_iter=2),
            LinearDynamicalSystem(1, input_columns=[0], max_iter=2),
        ):
            assert list(model.fit(X).forecast(X, inputs=future)[0]) == ["ask"]
        tokens = CategoricalHMM(1).fit(["abab"])
        assert list(tokens.forecast(["ab"])[0]) == ["a", "b", "<unk>"]
        nodes = [
            Node("mood", ("mood", -1), ["calm", "wild"]),
            Node("frame", "mood", emission="gaussian"),
        ]
        network = DynamicBayesianNetwork(nodes, max_iter=2).fit(X)
        assert network.predict(X, "mood")[0].name == "mood"
        assert list(network.filter(X)[0]) == ["mood=calm", "mood=wild"]


def test_a_pipeline_carries_the_index_to_its_end():
    X = [prices()]
    steps = DeltaFeatures(1), Framewise(PCA(2)), GaussianHMM(2, random_state=0)
    plain = clone(make_pipeline(*steps)).fit(X)
    pipeline = make_pipeline(*steps).set_output(transform="pandas").fit(X)
    assert list(pipeline[0].transform(X)[0])[2:] == ["bid_delta1", "ask_delta1"]
    assert list(pipeline[-1].feature_names_in_) == ["pca0", "pca1"]
    result = pipeline.predict_proba(X)[0]
    assert_index_equal(result.index, X[0].index)
    assert_allclose(result, plain.predict_proba(X)[0], atol=1e-9)


def test_side_information_stays_beside_the_tables():
    X = pd.DataFrame({"speaker": ["a"]}).assign(
        frames=pd.Series([prices()], dtype=object)
    )
    result = DeltaFeatures(1).set_output(transform="pandas").fit_transform(X)
    assert list(result) == ["speaker", "frames"]
    assert_index_equal(result["frames"][0].index, prices().index)


STEPS = [1, 2]
PARIS = pd.date_range("2024-03-28", periods=6, tz="Europe/Paris")


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (
            pd.to_datetime(["2024-01-31", "2024-02-29", "2024-03-31"]),
            pd.to_datetime(["2024-04-30", "2024-05-31"]),
        ),
        (
            pd.bdate_range("2024-01-03", periods=3),
            pd.to_datetime(["2024-01-08", "2024-01-09"]),
        ),
        (PARIS[:4], PARIS[4:]),
        (
            pd.period_range("2023Q2", periods=3, freq="Q"),
            pd.period_range("2024Q1", periods=2, freq="Q"),
        ),
        (pd.to_timedelta([0, 2, 4], "s"), pd.to_timedelta([6, 8], "s")),
        ([1990, 1995, 2000], [2005, 2010]),
        ([0.0, 0.5, 1.0], [1.5, 2.0]),
        (pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-09"]), STEPS),
        ([1, 2, 4], STEPS),
        (["a", "b", "c"], STEPS),
    ],
)
def test_forecasts_continue_a_regular_index_and_else_count_steps(index, expected):
    series = pd.Series(np.arange(len(index)) ** 2.0, index, name="level")
    model = GaussianHMM(1).fit([series]).set_output(transform="pandas")
    table = model.forecast([series], 2)[0]
    assert list(table.index) == list(expected)
    assert list(table) == ["level"]


def test_forecasts_are_dated_from_before_the_padding():
    table = prices()
    table.iloc[-3:] = np.nan
    model = GaussianHMM(2).fit([table]).set_output(transform="pandas")
    assert list(model.forecast([table], 2)[0].index) == list(table.index[-3:-1])
