from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.mixture import GaussianMixture as SklearnMixture

from skgm.kernels import GenerativeScoreSpace, _scores
from skgm.mixture import GaussianMixture
from skgm.sequence import GMMHMM, GaussianHMM

PLAIN = {"metric": "identity", "signed_sqrt": False, "normalize": False}
STRUCTURES = ["spherical", "diag", "full", "tied"]


def two_classes(n=12, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    X = [rng.normal(size=(t, 2)) @ [[1, 0.5], [0, 1]] for t in rng.integers(15, 30, n)]
    return [x + np.linspace(0, 1 + k, len(x))[:, None] for x, k in zip(X, y)], y


def nudged(model, kind, index, step):
    """Move one parameter: a value, a symmetric pair, or a logit."""
    model = deepcopy(model)
    if kind in ("means", "covariances"):
        array = getattr(model, f"{kind}_")
        array[index] += step
        if kind == "covariances" and model.covariance_type in ("full", "tied"):
            array[(*index[:-2], index[-1], index[-2])] = array[index]
    elif kind == "weights":
        model.weights_[index] *= np.exp(step)
        model.weights_ /= model.weights_.sum(axis=-1, keepdims=True)
    else:
        model.transmat_[index] *= np.exp(step)
        totals = model.transmat_.sum(axis=1) + model.endprob_
        model.transmat_ /= totals[:, None]
        model.endprob_ /= totals
    return model


def finite_differences(model, kind, X):
    array = getattr(model, f"{kind}_")
    indices = list(np.ndindex(array.shape))
    if kind == "covariances" and model.covariance_type in ("full", "tied"):
        indices = [index for index in indices if index[-2] <= index[-1]]
    if kind == "transmat":
        indices = [(i, j) for j, i in indices if array[i, j] > 0]
    return (
        np.transpose(
            [
                nudged(model, kind, index, 1e-6).score_samples(X)
                - nudged(model, kind, index, -1e-6).score_samples(X)
                for index in indices
            ]
        )
        / 2e-6
    )


@pytest.mark.like_cases
@pytest.mark.parametrize("covariance_type", STRUCTURES)
@pytest.mark.parametrize(
    ("topology", "end"), [("ergodic", "any"), ("ergodic", "last"), ("bakis", "last")]
)
def test_derivatives_equal_finite_differences(covariance_type, topology, end):
    X, y = two_classes()
    base = GMMHMM(3, 2, covariance_type=covariance_type, topology=topology, end=end)
    base.set_params(max_iter=2, variance_floor=0.05, random_state=0)
    kinds = ["means", "covariances", "weights", "transmat"]
    space = GenerativeScoreSpace(base, wrt=kinds, **PLAIN).fit(X, y)
    new = two_classes(3, seed=1)[0]
    new[0][[2, 5, 5], [0, 0, 1]] = np.nan
    expected = [model.score_samples(new) for model in space.estimators_]
    expected += [
        finite_differences(m, k, new) for m in space.estimators_ for k in kinds
    ]
    lengths = np.array([len(x) for x in new])[:, None]
    assert_allclose(
        space.transform(new) * lengths, np.column_stack(expected), atol=2e-6
    )


def test_derivatives_of_a_mixture_on_a_table():
    table = np.random.default_rng(0).normal(size=(80, 2))
    kinds = ["weights", "means", "covariances"]
    space = GenerativeScoreSpace(GaussianMixture(2, max_iter=3), wrt=kinds, **PLAIN)
    found = space.fit_transform(table, np.arange(80) % 2)[:, 2:]
    expected = [
        finite_differences(m, k, table) for m in space.estimators_ for k in kinds
    ]
    assert_allclose(found, np.hstack(expected), atol=1e-6)


def test_default_steps_on_one_gaussian():
    X, y = two_classes()
    found = GenerativeScoreSpace(GaussianHMM(1), normalize=False).fit_transform(X, y)
    frames = np.concatenate(X[1::2])
    gaps = np.array([x.mean(axis=0) - frames.mean(axis=0) for x in X]) / frames.std(
        axis=0
    )
    assert_allclose(found[:, -2:], np.sign(gaps) * np.sqrt(abs(gaps)))
    assert_allclose(
        found[:, :2].var(axis=0).sum(), 0.09 * found[:, 2:].var(axis=0).sum()
    )
    centred = found - found.mean(axis=0)
    space = GenerativeScoreSpace(GaussianHMM(1)).fit(X, y)
    assert_allclose(
        space.transform(X), centred / np.linalg.norm(centred, axis=1)[:, None]
    )


def test_diagonal_metric_gives_unit_variances():
    X, y = two_classes()
    space = GenerativeScoreSpace(GaussianHMM(2), **PLAIN | {"metric": "diagonal"})
    assert_allclose(space.fit_transform(X, y).std(axis=0), 1)


@pytest.mark.parametrize("metric", ["model", "diagonal"])
@pytest.mark.parametrize("covariance_type", ["diag", "full", "tied"])
def test_units_cancel(metric, covariance_type):
    X, y = two_classes()
    base = GMMHMM(
        2, 2, topology="left-right", covariance_type=covariance_type, max_iter=3
    )
    space = GenerativeScoreSpace(base, wrt=["means", "variances"], metric=metric)
    moved = [x * [1e-6, 1e5] + [1e-4, -3e6] for x in X]
    assert_allclose(space.fit_transform(moved, y), space.fit_transform(X, y), atol=1e-5)


def test_constant_feature_decides_nothing():
    X, y = two_classes()
    space = GenerativeScoreSpace(GaussianHMM(2, topology="left-right"))
    found = space.fit_transform([np.insert(x, 2, 7.1, axis=1) for x in X], y)
    strayed = space.transform([np.insert(x, 2, 7.2, axis=1) for x in X])
    assert_allclose(strayed, found, atol=1e-4)


def test_names_follow_columns_and_wrt():
    X, y = two_classes()
    frames = [pd.DataFrame(x, columns=["u", "v"]) for x in X]
    base = GaussianHMM(2, topology="left-right", covariance_type="tied")
    space = GenerativeScoreSpace(base, wrt=["transitions", "variances"])
    table = space.set_output(transform="pandas").fit_transform(
        frames, np.array(["a", "b"])[y]
    )
    own = ["transmat_0_0", "transmat_0_1", "transmat_1_1"]
    own += [f"covariances_tied_{pair}" for pair in ("u_u", "u_v", "v_v")]
    expected = [f"{label}_{name}" for label in "ab" for name in own]
    assert list(table.columns) == ["a_log_likelihood", "b_log_likelihood", *expected]


def test_no_derivatives_leaves_the_likelihoods():
    X, y = two_classes()
    space = GenerativeScoreSpace(GaussianHMM(2), wrt=(), **PLAIN).fit(X, y)
    expected = [m.score_samples(X) / [len(x) for x in X] for m in space.estimators_]
    assert_allclose(space.transform(X).T, expected)


@pytest.mark.parametrize(
    ("params", "match"),
    [
        ({"wrt": "weights"}, "wrt"),
        ({"metric": "cosine"}, "metric"),
        ({"normalize": "l2"}, "normalize"),
        ({"estimator": SklearnMixture()}, "estimator"),
    ],
)
def test_bad_parameter_is_named(params, match):
    with pytest.raises((TypeError, ValueError), match=match):
        GenerativeScoreSpace(GaussianHMM()).set_params(**params).fit(*two_classes())


def test_oversized_matrix_is_refused(monkeypatch):
    monkeypatch.setattr(_scores, "_MAX_CELLS", 100)
    with pytest.raises(ValueError, match="12 x 10"):
        GenerativeScoreSpace(GaussianHMM()).fit(*two_classes())
