"""Summaries, against closed forms and against each other."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import expm
from scipy.special import expit
from sklearn.pipeline import make_pipeline

from skgm.covariance import SparseDirectedGaussian
from skgm.decomposition import FactorAnalysis
from skgm.emissions import Gaussian, Regression, StudentT, VonMises
from skgm.inspection import summarize
from skgm.inspection._bootstrap import matched_model
from skgm.mixture import GaussianMixture
from skgm.preprocessing import MeanVarianceNormalizer
from skgm.sequence import (
    HMM,
    AutoregressiveHMM,
    CategoricalHMM,
    FactorialHMM,
    GaussianHMM,
    LinearDynamicalSystem,
    PoissonHMM,
)
from skgm.transitions import ContinuousTime, InputDriven, SemiMarkov

TRUTH = GaussianHMM.from_params(
    startprob=[0.5, 0.5],
    transmat=[[0.9, 0.1], [0.2, 0.8]],
    means=[[0.0], [4.0]],
    covariances=[[1.0], [2.0]],
)


def regimes(n_samples=1, n_frames=400):
    return list(TRUTH.sample(n_samples, n_frames, random_state=0)[0])


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def table_of(model, X, **options):
    return summarize(model.fit(X), X, **options).to_frame()


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e6)])
def test_one_gaussian_in_any_units(unit, offset):
    x = normal(200)
    x = (x - x.mean()) * unit + offset
    table = table_of(GaussianHMM(1), [x], level=0.9)
    assert list(table.index) == ["means[0, 0]", "covariances[0, 0]"]
    assert_allclose(table.standard_error, [x.std() / 200**0.5, x.var() / 10], 1e-4)
    assert_allclose(table.upper.iloc[1], x.var() * np.exp(0.1 * 1.644854), 1e-4)


def test_known_states_give_binomial_errors():
    X, paths = TRUTH.sample(1, 500, random_state=0)
    model = GaussianHMM(2).fit(X, states=paths)
    table, n = summarize(model, X, states=paths).to_frame(), (paths[0][:-1] == 0).sum()
    p = model.transmat_[0, 1]
    error = np.sqrt(p * (1 - p) / n)
    assert_allclose(table.standard_error["transmat[0, 1]"], error, 1e-4)
    assert_allclose(table.standard_error["expected_durations[0]"], error / p**2, 1e-4)


def test_a_regression_on_years_is_least_squares():
    years = np.linspace(2000, 2010, 100)
    y = 0.3 * years + normal(100)
    table = table_of(HMM(1, Regression([0])), [np.c_[years, y]])
    right = stats.linregress(years, y)
    errors = np.array([right.intercept_stderr, right.stderr]) * np.sqrt(0.98)
    assert_allclose(table.standard_error[:2], errors, 1e-3)


def test_the_sandwich_is_the_clustered_error_of_a_mean():
    X = normal(40, 10, 1) + 2 * normal(41, 1, 1)[1:]
    table = table_of(GaussianHMM(1), X, method="sandwich")
    means = X.mean(axis=(1, 2))
    right = stats.ttest_1samp(means, 0).confidence_interval()
    assert_allclose(table.standard_error.iloc[0], stats.sem(means), 1e-4)
    assert_allclose(table.iloc[0][["lower", "upper"]].astype(float), right, 1e-4)


def test_one_sequence_puts_its_start_on_the_boundary():
    found = summarize(GaussianHMM(2, random_state=0).fit(regimes()), regimes())
    marked = found.notes == "boundary"
    assert list(found.names[marked]) == ["startprob[0]", "startprob[1]"]
    assert np.isnan([found.lower[marked], found.standard_errors[marked]]).all()
    assert np.isfinite(found.covariance[np.ix_(~marked, ~marked)]).all()


def test_a_move_that_never_happens_is_on_the_boundary():
    X = [np.r_[normal(50), 9 + normal(50)]]
    notes = table_of(GaussianHMM(2, random_state=0), X).note
    for name in "transmat[1, 0]", "transmat[1, 1]", "expected_durations[1]":
        assert notes[name] == "boundary"
    assert notes["transmat[0, 1]"] == notes["means[1, 0]"] == ""


def test_light_tails_have_no_degrees_of_freedom():
    notes = table_of(HMM(1, StudentT()), [np.linspace(0, 1, 200)]).note
    assert list(notes) == ["", "", "boundary"]


def test_a_variance_at_its_floor_is_on_the_boundary():
    model = GaussianHMM(2, variance_floor=0.6, random_state=0)
    notes = table_of(model, regimes()).note
    assert (notes["covariances[0, 0]"], notes["means[0, 0]"]) == ("boundary", "")


def test_an_unvisited_state_is_not_identified():
    start = {"means": [[0.0], [1e3]], "covariances": [[1.0], [1.0]]}
    with pytest.warns(UserWarning, match="never visit"):
        table = table_of(GaussianHMM(2, init=start), [normal(100)])
    assert table.note["means[1, 0]"] == "not identified"
    assert_allclose(table.standard_error["means[0, 0]"], normal(100).std() / 10, 1e-3)


def test_a_repeated_input_is_not_identified():
    x, y = normal(2, 100)
    table = table_of(HMM(1, Regression([0, 1])), [np.c_[x, 2 * x, x + y]])
    assert list(table.note) == ["", "not identified", "not identified", ""]


def test_a_covariate_that_decides_a_move_outright_gets_no_error():
    x = normal(300)
    X = [np.c_[x, 9 * (x > 0) + normal(2, 300)[1]]]
    table = table_of(HMM(2, transitions=InputDriven(0), random_state=0), X)
    assert table.filter(like="coefs", axis=0).standard_error.isna().all()
    assert table.filter(like="means", axis=0).standard_error.notna().all()


def test_loadings_can_be_rotated_but_uniquenesses_cannot():
    X = normal(500, 2) @ normal(2, 7) + normal(507, 7)[7:]
    one, two = (table_of(FactorAnalysis(k), X) for k in (1, 2))
    assert set(one.note) == {""}
    for name, note in two.note.items():
        assert note == ("not identified" if "components" in name else "")
    assert_allclose(two.standard_error[:7], X.std(axis=0) / 500**0.5, 0.01)


def test_a_linear_system_shows_its_pole_but_not_its_scale():
    truth = LinearDynamicalSystem.from_params(
        observation_matrix=[[1.0]],
        transition_matrix=[[0.8]],
        transition_covariance=[[1.0]],
        observation_covariance=[[0.5]],
        initial_mean=[0.0],
        initial_covariance=[[2.0]],
    )
    notes = table_of(
        LinearDynamicalSystem(1), truth.sample(30, 30, random_state=0)[0]
    ).note
    assert (
        notes["transition_matrix[0, 0]"] == notes["observation_covariance[0, 0]"] == ""
    )
    assert notes["observation_matrix[0, 0]"] == "not identified"


def with_times():
    return [np.c_[x, np.arange(len(x)), normal(len(x))] for x in regimes(8, 50)]


def test_transitions_at_given_inputs_follow_from_the_logits():
    model = HMM(2, {0: Gaussian()}, transitions=InputDriven(2), random_state=0)
    found = summarize(model.fit(with_times()), with_times(), inputs={2: [0, 1.5]})
    names, at = list(found.names), np.array([1, 1.5])
    own = [
        names.index(f"transition_{k}") for k in ("intercepts[1, 0]", "coefs[1, 0, 0]")
    ]
    error = np.sqrt(at @ found.covariance[np.ix_(own, own)] @ at)
    logits = found.estimates[own] @ at + error * np.array([0, -1.959964, 1.959964])
    row = found.to_frame().loc["transmat_at[1, 1, 0]", ["estimate", "lower", "upper"]]
    assert_allclose(row.astype(float), expit(logits), 1e-4)
    with pytest.raises(ValueError, match=r"inputs, \[2\], not \['heat'\]"):
        summarize(model, with_times(), inputs={"heat": 1})


def test_in_continuous_time_the_input_is_an_interval():
    model = HMM(2, {0: Gaussian()}, transitions=ContinuousTime(1), random_state=0)
    table = table_of(model, with_times(), inputs={1: 2.5}).filter(like="_at", axis=0)
    assert_allclose(table.estimate, expm(2.5 * model.intensities_).ravel())


BOOTSTRAPS = {
    "gaussian": lambda: (GaussianHMM(2), regimes()),
    "mixture": lambda: (GaussianMixture(2), regimes()[0]),
    "factor": lambda: (FactorAnalysis(1), normal(200, 1) + normal(203, 4)[3:]),
    "lags": lambda: (AutoregressiveHMM(1), regimes()),
    "tokens": lambda: (CategoricalHMM(1), [np.where(normal(200) > 0.3, "a", "b")]),
    "angle": lambda: (HMM(1, VonMises()), [np.pi + 0.3 * normal(100)]),
    "inputs": lambda: (
        HMM(2, {0: Gaussian()}, transitions=InputDriven(2)),
        with_times(),
    ),
    "times": lambda: (
        HMM(2, {0: Gaussian()}, transitions=ContinuousTime(1)),
        with_times(),
    ),
    "level": lambda: (
        LinearDynamicalSystem(
            1,
            init={"transition_matrix": [[1]], "observation_matrix": [[1]]},
            frozen=["transition_matrix", "observation_matrix"],
            diffuse=True,
        ),
        [normal(300).cumsum() + 2 * normal(2, 300)[1]],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", BOOTSTRAPS)
def test_the_bootstrap_agrees_with_the_information(case):
    model, X = BOOTSTRAPS[case]()
    plain = summarize(model.set_params(random_state=0).fit(X), X)
    drawn = summarize(model, X, method="bootstrap", n_draws=30, random_state=0)
    ratios = (drawn.standard_errors / plain.standard_errors)[plain.notes == ""]
    assert 0.7 < np.median(ratios) < 1.4
    assert ratios.min() > 0.55 and ratios.max() < 1.8


def test_the_bootstrap_is_the_same_on_any_number_of_jobs(capsys):
    model, options = PoissonHMM(1), {"method": "bootstrap", "random_state": 0}
    X = [pd.DataFrame({"n": [1, 4, 2, 6, 3]})]
    one = table_of(model, X, n_draws=6, **options)
    assert one.equals(table_of(model, X, n_draws=6, n_jobs=2, verbose=1, **options))
    assert "bootstrap" in capsys.readouterr().err


@pytest.mark.parametrize("model", [GaussianHMM(2), GaussianMixture(2)])
def test_swapped_states_are_matched_again(model):
    X = regimes() if isinstance(model, HMM) else regimes()[0]
    twin = deepcopy(model.set_params(random_state=0).fit(X))
    twin.means_, twin.covariances_ = twin.means_[::-1], twin.covariances_[::-1]
    found = matched_model(model, twin, model._pack(X, reset=False)).arrays()
    assert_allclose(found["means"], model.means_)


@pytest.mark.parametrize(
    "model",
    [
        GaussianHMM(2, transmat_prior=30),
        GaussianHMM(2, topology="left-right", end="last"),
        HMM(2, transitions=SemiMarkov("poisson")),
        FactorialHMM(2, n_chains=1),
    ],
    ids=repr,
)
def test_other_chains_have_errors_for_their_variances(model):
    X = regimes(10, 40)
    found = summarize(model.set_params(random_state=0).fit(X), X)
    assert found.bic == model.bic(X)
    row = next(k for k, name in enumerate(found.names) if "covariance" in name)
    assert 0.05 < found.standard_errors[row] / found.estimates[row] < 0.25


def test_a_fit_short_of_its_optimum_is_refused():
    X, start = regimes(), {"means": [[1.0], [2.0]]}
    model = GaussianHMM(2, init=start, tol=1e3).fit(X)
    with pytest.raises(ValueError, match="GaussianHMM is not at an optimum"):
        summarize(model, X)
    summarize(model.set_params(warm_start=True, tol=1e-9).fit(X), X)
    with pytest.raises(ValueError, match=r"above all in means\[0, 0\]"):
        summarize(model, [X[0] + 0.5])


def test_a_saddle_is_refused():
    start = {"means": [[1.0], [1.0]], "covariances": [[1.0], [1.0]]}
    start["transmat"] = [[0.9, 0.1], [0.1, 0.9]]
    model = GaussianHMM(2, init=start, tol=1e-3).fit(regimes())
    with pytest.raises(ValueError, match="not at an optimum"):
        summarize(model, regimes())


def test_an_approximate_likelihood_is_refused():
    model = FactorialHMM(2, inference="variational", tol=1.0, random_state=0)
    with pytest.raises(ValueError, match="approximate likelihood"):
        table_of(model, regimes())


def test_a_directed_gaussian_has_the_errors_of_plain_means():
    X = normal(200, 3)
    errors = table_of(SparseDirectedGaussian(), X).standard_error[:3]
    assert_allclose(errors, X.std(axis=0) / 200**0.5, 0.02)


def test_names_stay_text():
    X = [pd.DataFrame({"<b>a_1</b>": regimes()[0][:, 0]})]
    found = summarize(GaussianHMM(2, random_state=0).fit(X), X)
    assert found.to_frame().column["means[1, 0]"] == "<b>a_1</b>"
    assert "<b>a_1</b>" in repr(found) and "boundary" in repr(found)
    assert "&lt;b&gt;a_1" in found._repr_html_() and "<b>" not in found._repr_html_()


def test_a_pipeline_is_summarized_in_its_last_step_s_units():
    pipeline = make_pipeline(MeanVarianceNormalizer(), GaussianHMM(1))
    assert_allclose(table_of(pipeline, regimes()).standard_error.iloc[0], 0.05, 1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "between 0 and 1"),
        ({"method": "profile"}, "method"),
        ({"method": "sandwich"}, "needs several"),
        ({"inputs": {"heat": [1]}}, "InputDriven"),
        ({"method": "bootstrap", "n_draws": 1}, "n_draws"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(ValueError, match=message):
        table_of(GaussianHMM(1), regimes(), **options)
