"""Intervals hold the truth as often as they say."""

import numpy as np
import pytest
from sklearn.base import clone

from skgm.emissions import Gaussian, Poisson
from skgm.inspection import summarize
from skgm.sequence import HMM
from skgm.transitions import InputDriven

MOVES = [[0.85, 0.15], [0.25, 0.75]]
LEVELS = {"means": [[0.0], [3.0]], "covariances": [[1.0], [2.0]]}
DRIVEN = {
    "transition_intercepts": [[0.0, -1.5], [-1.0, 0.0]],
    "transition_coefs": [[[0.0], [0.8]], [[-0.5], [0.0]]],
}
CASES = {
    "gaussian": (Gaussian(), None, LEVELS | {"transmat": MOVES}),
    "counts": (Poisson(), None, {"lambdas": [[1.0], [6.0]], "transmat": MOVES}),
    "covariate": (Gaussian(), InputDriven(1), LEVELS | DRIVEN),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_95_percent_intervals_cover_between_92_and_98(case):
    emission, transitions, arrays = CASES[case]
    arrays, hits = arrays | {"startprob": [0.5, 0.5]}, {}
    truth = HMM.from_params(
        emission=emission,
        transitions=transitions,
        columns=1 + bool(transitions),
        **arrays,
    )
    model = clone(truth).set_params(init=arrays, frozen="startprob")
    known = arrays | {
        "stationary_distribution": truth.stationary_distribution(),
        "expected_durations": truth.expected_durations(),
    }
    for rng in np.random.default_rng(0).spawn(500):
        given = {"inputs": rng.normal(size=(1, 600, 1))} if transitions else {}
        X = truth.sample(1, 600, random_state=rng, **given)[0]
        found = summarize(model.fit(X), X)
        for name, lower, upper in zip(found.names, found.lower, found.upper):
            array, _, index = name.partition("[")
            values = known[array]
            value = np.asarray(values)[tuple(map(int, index[:-1].split(",")))]
            hits.setdefault(name, []).append(lower < value < upper)
    rates = {name: float(np.mean(own)) for name, own in hits.items()}
    assert {
        name: rate for name, rate in rates.items() if not 0.92 <= rate <= 0.98
    } == {}
