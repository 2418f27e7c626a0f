import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skgm.covariance import SparseDirectedGaussian
from skgm.discriminant import GenerativeClassifier
from skgm.mixture import GaussianMixture
from skgm.plot import (
    DependencyDisplay,
    EllipseDisplay,
    PosteriorDisplay,
    StateDisplay,
    TrainingCurveDisplay,
    TransitionDisplay,
)
from skgm.sequence import GMMHMM, CategoricalHMM, GaussianHMM

SERIES = [0.0, 0.1, 5.0, np.nan, 5.1, 0.2]
rng = np.random.default_rng(0)
TABLE = rng.normal(size=(300, 3)) @ [[1, 0.8, 2], [0, 1, -1], [0, 0, 1]] + 7


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def model():
    return GaussianHMM.from_params(
        startprob=[0.5, 0.5],
        transmat=[[0.9, 0.1], [0.2, 0.8]],
        means=[[0], [5]],
        covariances=[[1], [1]],
    )


def spans(display, state):
    paths = display.spans_[state].get_paths()
    return [(p.vertices[:, 0].min(), p.vertices[:, 0].max()) for p in paths]


def texts(display):
    display.figure_.canvas.draw()
    return [text.get_text() for text in display.figure_.findobj(Text)]


def test_states_shade_their_frames(model):
    display = StateDisplay.from_estimator(model, SERIES)
    assert spans(display, 0) == [(-0.5, 1.5), (4.5, 5.5)]
    assert spans(display, 1) == [(1.5, 4.5)]
    assert_array_equal(display.lines_[0].get_ydata(), SERIES)
    assert list(StateDisplay([1, 2], [-1, 1]).plot().spans_) == [1]


def test_the_series_fills_the_height():
    low, high = StateDisplay([100, 101], [0, 1]).plot().ax_.get_ylim()
    assert 99 < low < 100 < 101 < high < 102


@pytest.mark.parametrize("index", [pd.date_range, pd.period_range])
def test_dates_are_the_time_axis(model, index):
    series = pd.Series(SERIES, index("2020-01-01", periods=6, freq="D"))
    noons = date2num(np.array(["2020-01-02T12", "2020-01-05T12"], "M8[h]"))
    assert_allclose(spans(StateDisplay.from_estimator(model, series), 1), [noons])


@pytest.mark.parametrize("tokens", ["aab", ["aa", "aa", "b"]])
def test_tokens_are_written_out(tokens):
    model = CategoricalHMM(2, topology="left-right").fit([tokens])
    display = StateDisplay.from_estimator(model, tokens)
    assert [text.get_text() for text in display.ax_.texts] == list(tokens)


def test_posteriors_are_stacked(model):
    series = np.array([0.0, 2.4, 2.6, 5.0])
    lower, upper = PosteriorDisplay.from_estimator(model, series).areas_
    for frame in 1, 2:
        share = model.predict_proba([series])[0][frame, 0]
        assert lower.get_paths()[0].contains_point((frame, share - 0.01))
        assert upper.get_paths()[0].contains_point((frame, share + 0.01))


def test_transitions(model):
    graph = TransitionDisplay.from_estimator(model)
    labels = [text.get_text() for text in graph.ax_.texts[2:]]
    assert labels == [
        "0.90",
        "0.10",
        "0.20",
        "0.80",
    ]
    matrix = TransitionDisplay.from_estimator(model, kind="matrix")
    assert_array_equal(matrix.image_.get_array(), model.transmat_)


def test_rare_ways_out_and_exits_are_drawn():
    display = TransitionDisplay([[0.997, 0.002, 0.001], [0, 0.5, 0.5], [0, 0, 0.8]])
    assert {*display.plot().arrows_} == {(0, 0), (0, 1), (1, 1), (1, 2), (2, 2), (2, 3)}
    assert {"end", ">0.99", "0.002", "0.20"} <= set(texts(display))


def test_a_curve_for_each_class():
    y = np.where(TABLE[:, 0] > 7, "high", "low")
    classifier = GenerativeClassifier(GaussianMixture(2)).fit(TABLE, y)
    display = TrainingCurveDisplay.from_estimator(classifier)
    assert_array_equal(
        display.lines_[1].get_ydata(), classifier.estimators_[1].history_
    )
    assert {"high", "low"} <= set(texts(display))


@pytest.mark.like_cases(3)
@pytest.mark.parametrize(
    "structure",
    ["spherical", "diag", "full", "tied", "semi-tied", "factor", "directed"],
)
def test_ellipses_are_contours_that_hold_their_share(structure):
    model = GaussianHMM(2, covariance_type=structure, random_state=0).fit([TABLE])
    display = EllipseDisplay.from_estimator(model, features=(2, 0), coverage=0.8)
    (frames,), (path,) = model.sample(1, 20_000)
    for state, ellipse in enumerate(display.ellipses_):
        points = frames[path == state][:, [2, 0]]
        unit = ellipse.get_patch_transform().inverted().transform(points)
        assert np.mean(np.hypot(*unit.T) < 1) == pytest.approx(0.8, abs=0.03)
        assert abs(np.corrcoef(unit.T)[0, 1]) < 0.07


def test_ellipses_of_mixtures_and_pipelines():
    display = EllipseDisplay.from_estimator(GMMHMM(2, 3).fit([TABLE]), [TABLE])
    colors = [ellipse.get_edgecolor() for ellipse in display.ellipses_]
    assert colors == [colors[0]] * 3 + [colors[3]] * 3
    assert colors[0] != colors[3]
    for last in GaussianMixture(1), SparseDirectedGaussian():
        pipeline = make_pipeline(StandardScaler(), last).fit(TABLE)
        display = EllipseDisplay.from_estimator(pipeline, TABLE)
        assert_allclose(display.ellipses_[0].center, 0, atol=1e-9)
        assert_allclose(display.scatter_.get_offsets().std(axis=0), 1)


def test_arrows_run_from_parent_to_child():
    display = DependencyDisplay.from_estimator(
        SparseDirectedGaussian({2: [0, 1]}).fit(TABLE)
    )
    assert {*display.arrows_} == {(0, 2), (1, 2)}
    assert [a.get_linestyle() for a in display.arrows_.values()] == ["-", "--"]
    model = GaussianMixture(2, covariance_type="directed").fit(TABLE)
    slope = model.coefficients_[1, 1, 0]
    assert f"{slope:.3g}" in texts(DependencyDisplay.from_estimator(model, component=1))
    with pytest.raises(ValueError, match="component must pick"):
        DependencyDisplay.from_estimator(model)


def test_names_stay_plain_text():
    # As mathtext, the first would fail to draw; legends tend to drop the second.
    names = [r"$\nonsense{$", "_hidden"]
    frame = pd.DataFrame(TABLE[:20, :2], columns=names)
    frame.index.name = names[0]
    model = GaussianHMM(2, covariance_type="directed").fit([frame])
    for display in [
        StateDisplay.from_estimator(model, frame),
        StateDisplay(names, [0, 1], state_names=names).plot(),
        PosteriorDisplay.from_estimator(model, frame, state_names=names),
        TransitionDisplay.from_estimator(model, state_names=names),
        TransitionDisplay.from_estimator(model, state_names=names, kind="matrix"),
        TrainingCurveDisplay.from_estimator(dict.fromkeys(names, model)),
        EllipseDisplay.from_estimator(model, features=names, state_names=names),
        DependencyDisplay.from_estimator(model, component=0),
    ]:
        assert set(names) <= set(texts(display))


def test_bad_input(model):
    with pytest.raises(NotFittedError):
        TransitionDisplay.from_estimator(GaussianHMM())
    with pytest.raises(TypeError, match="coefficients_, which GaussianHMM lacks"):
        DependencyDisplay.from_estimator(model)
    with pytest.raises(ValueError, match="state_names must hold 2"):
        StateDisplay.from_estimator(model, SERIES, state_names=["one"])
    with pytest.raises(ValueError, match="6 rising"):
        StateDisplay.from_estimator(model, SERIES, times=[0, 1, 2, 2, 3, 4])
    with pytest.raises(ValueError, match="no iterations"):
        TrainingCurveDisplay.from_estimator(model)


@pytest.mark.slow
def test_matplotlib_is_imported_on_use():
    code = "import sys, skgm.plot; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
