"""NUMBA_DISABLE_JIT=1, which debuggers need, changes no result."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skgm.graphical import BayesianNetwork, MarkovNetwork, Node
from skgm.recognition import Recognizer
from skgm.sequence import (
    GMMHMM,
    AutoregressiveHMM,
    CategoricalHMM,
    FactorialHMM,
    LinearDynamicalSystem,
    SegmentModel,
    SwitchingLDS,
)


def results():
    rng, short = np.random.default_rng(0), {"max_iter": 2, "random_state": 0}
    X, bits = rng.normal(size=(4, 10, 2)), rng.integers(2, size=(20, 3))
    X[0, 3, 1] = np.nan
    found = {}
    for model in (
        GMMHMM(2, 2, covariance_type="full", topology="left-right", **short),
        AutoregressiveHMM(2, **short),
        FactorialHMM((2, 2), **short),
        SegmentModel(2, max_duration=3, **short),
        LinearDynamicalSystem(1, **short),
        SwitchingLDS(2, 1, inference="gibbs", n_sweeps=2, **short),
    ):
        name = type(model).__name__
        found[name] = model.fit(X).score_samples([*X, 100 * X[1]])
        found[f"{name} draws"] = model.sample(1, 5)[0][0]
        found[f"{name} features"] = model.transform(X)[0]
        if hasattr(model, "sample_paths"):
            found[f"{name} paths"] = model.sample_paths(X, 2)[0]
        if hasattr(model, "decode_nbest"):
            found[f"{name} best"] = model.decode_nbest(X, 2)[0][0]
    for segment in ("trend", "random-mean"):
        model = SegmentModel(2, segment=segment, max_duration=9, **short).fit(X)
        found[segment] = model.forecast(X, 3, return_std=True)
    found["tokens"] = CategoricalHMM(2, **short).fit(list(bits)).emissionprob_
    network = BayesianNetwork(
        [Node("z", states=2), ("z", 0), ("z", 1), (1, 2)], **short
    )
    found["junction tree"] = network.fit(bits).score_samples(bits)
    field = MarkovNetwork([(0, 1), (1, 2), (0, 2)], inference="loopy", max_iter=5)
    found["field"] = field.fit(bits).score_samples(bits)
    words = [["a"], ["b"], ["a", "b"], ["b", "a"]]
    recognizer = Recognizer(1, silence=False, max_iter=2).fit(X, words)
    found["words"] = [len(each) for each in recognizer.predict(X)]
    return found


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_results_are_the_same():
    script = (
        "import pickle, runpy, sys;"
        "pickle.dump(runpy.run_path(sys.argv[1])['results'](), sys.stdout.buffer)"
    )
    plain = subprocess.check_output(
        [sys.executable, "-W", "ignore", "-c", script, __file__],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
    )
    expected = results()
    for name, values in pickle.loads(plain).items():
        assert_allclose(values, expected[name], 1e-6, 1e-8, err_msg=name)
