"""Metadata reach the estimators inside ours, and names come out of them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skgm.discriminant import ClassifierCombination, GenerativeClassifier
from skgm.kernels import FisherScoreSpace, GenerativeScoreSpace, WindowScoreSpace
from skgm.preprocessing import DeltaFeatures, Framewise
from skgm.sequence import GaussianHMM

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.normal(size=(24, 6, 2)), RNG.uniform(1, 3, 24)
y, GROUPS = np.arange(24) % 2, np.arange(24) // 4


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


def weighted(estimator, name=True):
    return estimator.set_fit_request(sample_weight=name)


def test_weights_reach_the_pipeline_of_each_class(routing):
    base = make_pipeline(DeltaFeatures(1), weighted(GaussianHMM(1)))
    model = GenerativeClassifier(base).fit(X, y, sample_weight=WEIGHTS)
    expected = np.average(X[1::2].mean(axis=1), 0, WEIGHTS[1::2])
    assert_allclose(model.estimators_[1][-1].means_[0, :2], expected)


@pytest.mark.parametrize("method", ["fit", "fit_transform"])
def test_weights_reach_a_pipeline_of_frames_under_another_name(routing, method):
    lifted = Framewise(make_pipeline(weighted(StandardScaler(), "trust")))
    getattr(make_pipeline(lifted), method)(X, trust=list(WEIGHTS))
    expected = np.average(X.mean(axis=1), 0, WEIGHTS)
    assert_allclose(lifted.transformer_[0].mean_, expected)


def test_weights_reach_only_the_members_that_ask(routing):
    asks = make_pipeline(weighted(StandardScaler(), False), weighted(GaussianNB()))
    model = ClassifierCombination([("a", asks), ("b", KNeighborsClassifier())])
    scaler, bayes = model.fit(X[:, 0], y, sample_weight=WEIGHTS).estimators_[0]
    assert_allclose(scaler.mean_, X[:, 0].mean(axis=0))
    assert_allclose(bayes.class_count_, np.bincount(y, WEIGHTS))
    with pytest.raises(UnsetMetadataPassedError):
        model.set_params(b=GaussianNB()).fit(X[:, 0], y, sample_weight=WEIGHTS)


@pytest.mark.parametrize("enabled", [False, True])
def test_groups_reach_the_splitter(enabled):
    members = [("a", GaussianNB()), ("b", KNeighborsClassifier(1))]
    splits = list(GroupKFold(3).split(X, y, GROUPS))
    expected = ClassifierCombination(members, rule="sum", cv=splits).fit(X[:, 0], y)
    model = ClassifierCombination(members, rule="sum", cv=GroupKFold(3))
    with config_context(enable_metadata_routing=enabled):
        model.fit(X[:, 0], y, groups=GROUPS)
        cross_validate(
            model, X[:, 0], y, cv=2, params={"groups": GROUPS}, error_score="raise"
        )
    assert_array_equal(model.weights_, expected.weights_)


def test_without_routing_the_error_says_how_to_get_it():
    model = GenerativeClassifier(make_pipeline(DeltaFeatures(1), GaussianHMM(1)))
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        model.fit(X, y, WEIGHTS)
    with pytest.raises(TypeError, match="enable_metadata_routing"):
        model.fit(X, y, trust=WEIGHTS)


@pytest.mark.like_cases
@pytest.mark.parametrize(
    "space",
    [
        GenerativeScoreSpace(GaussianHMM(1)),
        FisherScoreSpace(GaussianHMM(1)),
        WindowScoreSpace(2),
    ],
)
@pytest.mark.parametrize("columns", ["audio", ["frames"], ["frames", "age"]])
@pytest.mark.parametrize("named", [False, True])
def test_score_space_names_its_output_in_a_column_transformer(space, columns, named):
    frames = [pd.DataFrame(x, columns=["u", "v"]) if named else x for x in X]
    table = pd.DataFrame({"frames": frames, "audio": frames, "age": WEIGHTS})
    steps = [("s", space, columns), ("t", "passthrough", ["age"])]
    both = ColumnTransformer(steps).set_output(transform="pandas")
    names = clone(space).fit(frames, y).get_feature_names_out()
    assert list(both.fit_transform(table, y)) == [*("s__" + names), "t__age"]
