"""A model that is kept between calls follows every change to its estimator."""

import gc
import weakref
from copy import deepcopy

import numpy as np
import pytest

from skgm.decomposition import FactorAnalysis
from skgm.sequence import GaussianHMM, MultiStreamHMM, Stream

X = np.random.default_rng(0).normal(size=(4, 20, 2))


def edit(model):
    model.x_means_[0] += 1


def assign(model):
    model.x_means_ = model.x_means_ + 1


def edit_a_setting(model):
    model.streams["x"].weight = 0.5


@pytest.mark.parametrize("change", [edit, assign, edit_a_setting])
def test_a_change_takes_effect(change):
    model = MultiStreamHMM(2, {"x": Stream([0]), "y": Stream([1])}, tol=0.1).fit(X)
    before = model.score(X)
    change(model)
    assert model.score(X) == deepcopy(model).score(X) != before


def test_an_array_that_was_replaced_has_no_effect():
    model = FactorAnalysis(1).fit(rows := X.reshape(-1, 4) + X.reshape(-1, 4)[:, :1])
    before, old = model.score(rows), model.mean_
    model.mean_ = old.copy()
    old += 1
    assert model.score(rows) == before


def test_a_used_model_can_be_freed():
    model = GaussianHMM(2, tol=0.1).fit(X)
    model.score(X)
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None
