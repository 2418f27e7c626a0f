"""Every estimator, over its options and on degenerate data.

A run must end in a finite, valid model or a clear error. On ordinary data it must end
in a model, so that the table cannot pass by being refused.

- The quick test gives each branch of options ordinary data and one degenerate kind.
- One slow test gives each branch each kind of data once.
- The other runs every pair of option values, or the full product if that has at
  most 64 rows. The kinds of data take turns.
- `SKGM_STRESS=3 pytest tests/stress` makes the kind of data one more option, so that it
  meets every value, and runs that with three seeds.
"""

import importlib
import inspect
import itertools
import os
import pkgutil

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

import skgm
from skgm._data import check_integer
from skgm.mixture import GaussianMixture
from tests.fuzzing import capped
from tests.stress.checks import check_fitted, is_clear, run
from tests.stress.combinations import combinations
from tests.stress.data import KINDS
from tests.stress.options import NEUTRAL, OPTIONS, branches

for_estimators = pytest.mark.parametrize("cls", OPTIONS, ids=lambda cls: cls.__name__)


def run_all(cls, cases, first_seed):
    for seed, (settings, kind) in enumerate(cases, first_seed):
        try:
            # The allowance covers compiling the kernels.
            with capped(seconds=120, memory=2**31):
                run(cls, settings, kind, seed)
        except Exception as error:
            error.add_note(f"In run({cls.__name__}, {settings}, {kind!r}, {seed})")
            raise


@for_estimators
def test_two_kinds_of_data(cls):
    for seed, options in enumerate(branches(cls), list(OPTIONS).index(cls)):
        settings = combinations(options, np.random.default_rng(0))
        cases = list(zip(itertools.cycle(settings), KINDS))
        for k in (0, 1 + seed % (len(cases) - 1)):
            run_all(cls, [cases[k]], k)


@pytest.mark.slow
@for_estimators
def test_each_kind_of_data(cls):
    rows = [combinations(each, np.random.default_rng(0)) for each in branches(cls)]
    for settings in rows:
        run_all(cls, zip(itertools.cycle(settings), KINDS), 0)


@pytest.mark.slow
@for_estimators
def test_each_pair_of_options(cls):
    for options in branches(cls):
        rows = combinations(options, np.random.default_rng(1))
        run_all(cls, zip(rows, itertools.repeat("ordinary")), 1000)
        run_all(cls, zip(rows, itertools.cycle(list(KINDS)[1:])), 2000)


@pytest.mark.slow
@pytest.mark.skipif("SKGM_STRESS" not in os.environ, reason="SKGM_STRESS is not set")
@for_estimators
def test_each_option_on_each_kind_of_data(cls):
    for seed, options in itertools.product(
        range(int(os.environ["SKGM_STRESS"])), branches(cls)
    ):
        rows = combinations(
            options | {"kind": list(KINDS)}, np.random.default_rng(seed)
        )
        run_all(cls, [(row, row.pop("kind")) for row in rows], 10_000 * seed)


def test_no_estimator_is_missing():
    packages = [
        importlib.import_module(f"skgm.{module.name}")
        for module in pkgutil.iter_modules(skgm.__path__)
        if module.ispkg and not module.name.startswith("_")
    ]
    exported = [getattr(each, name) for each in packages for name in each.__all__]
    assert set(OPTIONS) == {
        item
        for item in filter(inspect.isclass, exported)
        if issubclass(item, BaseEstimator) and hasattr(item, "fit")
    }


@for_estimators
def test_no_parameter_or_value_is_missing(cls):
    assert set(OPTIONS[cls]) == set(inspect.signature(cls).parameters) - NEUTRAL
    for name, values in OPTIONS[cls].items():
        tried = [value for options in branches(cls) for value in options[name]]
        assert set(map(repr, values)) <= set(map(repr, tried)), name


def test_combinations_hold_every_pair():
    options = dict(zip("abcdef", map(range, [2, 9, 1, 3, 4, 2])))
    rows = combinations(options, np.random.default_rng(0))
    assert len(rows) < 64
    for a, b in itertools.combinations(options, 2):
        met = {(row[a], row[b]) for row in rows}
        assert met == set(itertools.product(options[a], options[b]))


@pytest.mark.parametrize(
    ("call", "clear"),
    [
        (lambda: check_integer(0, "n_states"), True),
        (lambda: check_array([[np.inf]]), True),
        (lambda: np.linalg.cholesky([[-1.0]]), False),
        (lambda: skgm._data.ragged(None), False),
        (lambda: np.ones(2) + np.ones(3), False),
    ],
)
def test_leaked_errors_are_told_from_clear_ones(call, clear):
    with pytest.raises((TypeError, ValueError)) as caught:
        call()
    assert is_clear(caught.value) == clear


@pytest.mark.parametrize(("name", "factor"), [("means_", np.nan), ("weights_", 2)])
def test_a_spoiled_model_is_noticed(name, factor):
    check_fitted(model := GaussianMixture().fit(np.eye(3)))
    setattr(model, name, factor * getattr(model, name))
    with pytest.raises(AssertionError, match=name):
        check_fitted(model)
