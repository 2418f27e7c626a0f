from copy import deepcopy
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator
from sklearn.svm import SVC

from skgm.kernels import FisherScoreSpace, GenerativeScoreSpace, _higher
from skgm.mixture import GaussianMixture
from skgm.sequence import GMMHMM, CategoricalHMM, GaussianHMM
from tests.kernels.test_score_space import PLAIN, two_classes


def derivatives(model, X, **params):
    """Return the columns by name, times the length."""
    space = FisherScoreSpace(FrozenEstimator(model), **PLAIN | params)
    lengths = [len(x) if np.ndim(x) == 2 or isinstance(x, list) else 1 for x in X]
    return dict(
        zip(space.fit(X).get_feature_names_out(), space.transform(X).T * lengths)
    )


def moved(model, name, step):
    model, (kind, *index) = deepcopy(model), name.split("_")
    index = tuple(int(part.lstrip("x")) for part in index)
    array = getattr(model, f"{kind}_")
    if kind in ("means", "covariances"):
        array[index] += step
        return model
    array[index] *= np.exp(step)
    totals = array.sum(axis=-1)
    if kind == "transmat":
        totals += model.endprob_
        model.endprob_ /= totals
    array /= totals[..., None]
    return model


def assert_finite_differences(model, X, columns, n_checked=60, step=1e-4, tol=2e-4):
    """Difference `score_samples` itself, once for each parameter of an entry."""
    higher = [name for name in columns if "*" in name]
    assert higher
    for name in np.random.default_rng(0).permutation(higher)[:n_checked]:
        parts, total = name.split("*"), 0.0
        for signs in product((1, -1), repeat=len(parts)):
            other = model
            for part, sign in zip(parts, signs):
                other = moved(other, part, sign * step)
            total += np.prod(signs) * other.score_samples(X)
        expected = total / (2 * step) ** len(parts)
        assert_allclose(columns[name], expected, tol, tol, err_msg=name)


def fitted(covariance_type="diag", topology="ergodic", end="last"):
    model = GMMHMM(2, 2, covariance_type=covariance_type, topology=topology, end=end)
    model.set_params(max_iter=2, tol=0, variance_floor=0.2, random_state=0)
    new = [x[:n] for x, n in zip(two_classes(3, seed=1)[0], (12, 2, 9))]
    new[0][[2, 5, 5], [0, 0, 1]] = np.nan
    return model.fit(two_classes()[0]), new


ALL = ["weights", "covariances", "transmat", "means"]


@pytest.mark.like_cases
@pytest.mark.parametrize("entries", ["diagonal", "block", "full"])
@pytest.mark.parametrize(
    "settings", [("diag", "ergodic", "last"), ("spherical", "left-right", "any")]
)
def test_second_derivatives(entries, settings):
    model, X = fitted(*settings)
    columns = derivatives(model, X, wrt=ALL, order=2, entries=entries)
    assert_finite_differences(model, X, columns)


@pytest.mark.like_cases(2)
@pytest.mark.parametrize(
    "structure", ["full", "tied", "semi-tied", "factor", "directed"]
)
def test_means_under_every_structure_and_no_other_covariances(structure):
    model, X = fitted(structure)
    columns = derivatives(model, X, wrt="means", order=2, entries="full")
    assert_finite_differences(model, X, columns, 20)
    with pytest.raises(ValueError, match="not offered for 'covariances_"):
        derivatives(model, X, wrt="covariances", order=2)


def test_mixture_on_a_table():
    table = np.random.default_rng(0).normal(size=(50, 2))
    model = GaussianMixture(2, init="kmeans", max_iter=2, tol=0, random_state=0)
    kinds = ["means", "weights", "covariances"]
    model.set_params(covariance_type="diag").fit(table)
    columns = derivatives(model, table, wrt=kinds, order=2, entries="full")
    assert_finite_differences(model, table, columns)


def test_symbols():
    X = np.random.default_rng(0).integers(3, size=(6, 9)).tolist()
    model = CategoricalHMM(2, alphabet=[0, 1, 2], max_iter=3, tol=0, random_state=0)
    X[0][3] = None
    kinds = ["emissionprob", "transmat"]
    columns = derivatives(model.fit(X), X, wrt=kinds, order=2, entries="full")
    assert_finite_differences(model, X, columns)


@pytest.mark.like_cases
@pytest.mark.parametrize("covariance_type", ["diag", "spherical"])
@pytest.mark.parametrize("entries", ["block", "full"])
def test_third_derivatives(covariance_type, entries):
    model, X = fitted(covariance_type)
    columns = derivatives(model, X, wrt=ALL, order=3, entries=entries)
    assert_finite_differences(model, X, columns, 25, step=1e-3, tol=5e-3)


def test_chosen_entries_by_name_or_index():
    model, X = fitted()
    chosen = [("means_1_0_x1", 0), (0, 0, 5, 5)]
    columns = derivatives(model, X, order=4, entries=chosen)
    assert list(columns)[8] == "means_0_0_x0*means_1_0_x1"
    assert len(columns) == 10
    assert_finite_differences(model, X, columns, step=5e-3, tol=5e-3)


def test_runs_of_frames_join_exactly(monkeypatch):
    model, X = fitted()
    whole = derivatives(model, X, wrt=ALL, order=2, entries="block")
    monkeypatch.setattr(_higher, "_RUN_CELLS", 100)
    cut = derivatives(model, X, wrt=ALL, order=2, entries="block")
    assert_allclose(list(cut.values()), list(whole.values()), atol=1e-12)


def test_long_sequence_whose_states_underflow():
    model = GaussianHMM.from_params(
        startprob=[1, 0],
        transmat=[[0.9, 0.1], [0, 1]],
        means=[[0], [60]],
        covariances=[[1], [4]],
        covariance_type="diag",
    )
    X = [np.repeat([1.0, 61.0], [3000, 2000])[:, None]]
    found = list(derivatives(model, X, order=2, entries="full").values())
    assert_allclose(np.ravel(found), [3000, 500, -3000, 0, -500], atol=1e-4)


@pytest.mark.parametrize("covariance_type", ["diag", "full"])
def test_units_cancel(covariance_type):
    X, y = two_classes()
    base = GaussianHMM(2, topology="left-right", covariance_type=covariance_type)
    wrt = ["means", "variances"] if covariance_type == "diag" else "means"
    space = GenerativeScoreSpace(base, wrt=wrt, order=2, entries="full")
    other = [x * [1e-6, 1e5] + [1e-4, -3e6] for x in X]
    assert_allclose(space.fit_transform(other, y), space.fit_transform(X, y), atol=1e-4)


def test_only_second_order_separates_the_order_of_symbols():
    """A symmetric model gives these the same expected counts in every state."""
    model = CategoricalHMM.from_params(
        startprob=[0.5, 0.5],
        transmat=[[0.9, 0.1], [0.1, 0.9]],
        emissionprob=[[0.5, 0.5], [0.5, 0.5]],
    )
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    # Ten of each symbol, in long runs or in alternation.
    patterns = [[0] * 5 + [1] * 5, [0, 1] * 5]
    X = [np.roll(patterns[k] * 2, rng.integers(20)) for k in y]
    first = FisherScoreSpace(FrozenEstimator(model), **PLAIN).fit_transform(X)
    assert_allclose(first, first[[0] * 80], atol=1e-12)
    space = FisherScoreSpace(FrozenEstimator(model), order=2).fit(X[:40])
    svm = SVC(kernel="precomputed").fit(space.gram(X[:40]), y[:40])
    assert svm.score(space.gram(X[40:], X[:40]), y[40:]) == 1


@pytest.mark.parametrize(
    ("params", "match"),
    [
        ({"order": 0}, "order"),
        ({"order": 2, "entries": [(0, 1, 1)]}, "entries"),
        ({"order": 2, "entries": [(0, 99)]}, "99"),
        ({"order": 2, "entries": [(0, "means_9")]}, "means_9"),
        ({"order": 8, "entries": "full", "wrt": ALL}, "over the limit"),
    ],
)
def test_bad_request_is_named(params, match):
    with pytest.raises(ValueError, match=match):
        derivatives(*fitted(), **params)
