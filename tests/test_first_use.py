"""What a newcomer tries first either works, or says what to do."""

import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from skgm.discriminant import GenerativeClassifier
from skgm.kernels import AugmentedClassifier, GenerativeScoreSpace
from skgm.mixture import GaussianMixture
from skgm.plot import StateDisplay
from skgm.preprocessing import DeltaFeatures, LongTable
from skgm.recognition import Recognizer
from skgm.sequence import GaussianHMM, PoissonHMM
from tests.estimators import for_rows

FRAMES = np.random.default_rng(0).normal(size=(120, 2))
TABLE = pd.DataFrame(FRAMES, columns=["x", "y"]).assign(id=np.arange(120) // 20)
LABELS = np.array(["walk", "run"] * 3)


def read(text, columns, **options):
    table = pd.read_csv(io.StringIO(text), **options)
    return LongTable(table, id="id", time=None).sequences(columns)


@pytest.mark.parametrize("X", [TABLE, TABLE.groupby("id"), list(TABLE.groupby("id"))])
def test_long_table_leads_to_its_reader(X):
    with pytest.raises((TypeError, ValueError), match=r"LongTable\(table"):
        AugmentedClassifier().fit(X, LABELS)


@pytest.mark.parametrize(
    ("table", "named"),
    [
        (TABLE.assign(y="walk"), r"columns 'y' \(holding 'walk'\)\."),
        (TABLE.assign(y=[1.5] * 7 + ["?"] * 113), r"columns 'y' \(holding '\?'\)\."),
    ],
)
def test_column_of_text_is_named(table, named):
    with pytest.raises(ValueError, match=named):
        AugmentedClassifier().fit(read(table.to_csv(), ["x", "y"]), LABELS)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_table_model_names_a_column_of_text(make):
    with pytest.raises(ValueError, match=r"column 'school' .*'north'"):
        GaussianMixture().fit(make({"x": [1.0, 2.0], "school": ["north", "south"]}))
    assert GaussianMixture().fit(make({"x": ["1", "2"]})).means_.tolist() == [[1.5]]


@pytest.mark.parametrize("X", [[TABLE["x"]], [FRAMES[:, 0]], [FRAMES[:9, :1]] * 2])
def test_display_asks_for_one_sequence(X):
    model = GaussianHMM(1).fit(X)
    with pytest.raises(ValueError, match=r"pass X\[0\]"):
        StateDisplay.from_estimator(model, X)


def test_column_of_dates_is_named():
    series = pd.Series(FRAMES[:, 0], pd.date_range("2020", periods=120, name="day"))
    with pytest.raises(TypeError, match="columns 'day'"):
        GaussianHMM(2).fit([series.reset_index()])


@pytest.mark.parametrize("columns", ["x", ["x"], ["x", "y"]])
def test_decimal_commas_do_not_become_tokens(columns):
    X = read(TABLE.to_csv(sep=";", decimal=","), columns, sep=";")
    with pytest.raises(ValueError, match="decimal"):
        AugmentedClassifier().fit(X, LABELS)


@pytest.mark.parametrize("classes", [LABELS, np.arange(6)])
def test_classes_are_not_taken_for_frames(classes):
    with pytest.raises(ValueError, match=r"index=long\.ids"):
        LongTable(TABLE, id="id", time=None).to_rows(classes)


def test_series_keeps_its_feature_name():
    model = GaussianHMM(2, random_state=0).fit([TABLE[["x"]]])
    with warnings.catch_warnings(action="error"):
        assert model.score([TABLE["x"]]) == model.score([TABLE[["x"]]])
    with pytest.warns(UserWarning, match="feature names"):
        model.score([TABLE["y"]])


def test_table_model_reads_rows_beside_side_information():
    X, y = pd.DataFrame({"frames": list(FRAMES), "speaker": "a"}), TABLE["id"] % 2
    model = GenerativeClassifier(GaussianMixture(random_state=0))
    expected = model.fit(FRAMES, y).predict_proba(FRAMES)
    assert_equal(model.fit(X, y).predict_proba(X), expected)


def test_table_model_says_that_it_takes_no_sequences():
    ragged = [FRAMES[:50], FRAMES[50:]]
    for X in ragged, pd.Series(ragged), FRAMES.reshape(6, 20, 2):
        with pytest.raises(ValueError, match="GaussianMixture takes a table"):
            GaussianMixture().fit(X)
    with pytest.raises(ValueError, match="rows of one length"):
        GaussianMixture().fit(pd.DataFrame({"frames": pd.Series(ragged)}))


def test_pipeline_of_sequences_can_end_in_a_dataframe():
    X, space = FRAMES.reshape(6, 20, 2), GenerativeScoreSpace(GaussianHMM(1))
    pipeline = make_pipeline(DeltaFeatures(), space)
    expected = pipeline.fit_transform(X, LABELS)
    table = pipeline.set_output(transform="pandas").fit_transform(X, LABELS)
    assert isinstance(table, pd.DataFrame)
    assert_allclose(table, expected)


@for_rows(lambda row: hasattr(row.estimator, "transform"))
def test_every_transformer_lets_a_pipeline_set_its_output(row):
    pipeline = make_pipeline(row.make())
    assert pipeline.set_output(transform="pandas") is pipeline


def test_hmmlearn_lengths_are_not_ignored():
    model = GaussianHMM(2, random_state=0).fit([FRAMES], np.ones(120, int))
    for method in model.fit, model.score:
        with pytest.raises(ValueError, match="split_sequences"):
            method([FRAMES], [50, 70])


def test_hmmlearn_attributes_lead_to_ours():
    model = GaussianHMM(2)
    with pytest.raises(AttributeError, match="covariances_"):
        model.covars_ = np.ones((2, 1))
    model.startprob_, model.transmat_ = np.full(2, 0.5), np.full((2, 2), 0.5)
    with pytest.raises(NotFittedError, match="from_params"):
        model.sample(1)


@pytest.mark.parametrize("bad", [-1.0, np.inf])
def test_a_bad_value_is_placed_by_the_name_of_its_column(bad):
    counts = pd.DataFrame({"calls": [1.0, 2, 0], "visits": [3, bad, 1]})
    with pytest.raises(ValueError, match="in column 'visits'"):
        PoissonHMM().fit([counts])
    with pytest.raises(ValueError, match="in feature 1"):
        PoissonHMM().fit([counts.to_numpy()])


def test_a_warning_reaches_code_that_is_in_no_module():
    model = GaussianHMM(max_iter=1, tol=1e-12, init="random")
    with pytest.warns(UserWarning, match="max_iter=1"):
        exec("model.fit(X)", {"model": model, "X": [FRAMES]})


def test_a_recognizer_says_what_to_do_with_paths_and_case(tmp_path):
    with pytest.raises(ValueError, match="MFCC in front"):
        Recognizer().fit([tmp_path / "a.wav"], ["yes"])
    with pytest.raises(TypeError, match="read_lexicon"):
        Recognizer(lexicon="words.dic").fit([FRAMES], ["yes"])
    with pytest.raises(ValueError, match="case matters"):
        Recognizer(lexicon={"YES": ["y e s"]}).fit([FRAMES], ["yes"])
