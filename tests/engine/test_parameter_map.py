"""Every model's vector of parameters, against differences of its own scores."""

from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from skgm.emissions import (
    Gamma,
    NegativeBinomial,
    Poisson,
    Regression,
    StudentT,
    VonMises,
    ZeroInflated,
)
from skgm.mixture import GaussianMixture
from skgm.sequence import (
    GMMHMM,
    HMM,
    AutoregressiveHMM,
    BernoulliHMM,
    BuriedMarkovModel,
    CategoricalHMM,
    FactorialHMM,
    GaussianHMM,
    InputOutputHMM,
    MixedMemoryHMM,
    MultiStreamHMM,
    PoissonHMM,
    SegmentModel,
    SemiContinuousHMM,
    Stream,
)
from skgm.transitions import ContinuousTime, InputDriven, SemiMarkov
from tests.estimators import Row
from tests.reference import ALL_COVARIANCE_TYPES

STREAMS = {
    "a": Stream(0, weight=0.5),
    "b": Stream(1, "poisson"),
    "c": Stream(2, "categorical"),
}
# Each has the count of its free parameters on three features, worked out by hand.
CASES = [
    (Row(GaussianHMM(2)), 1 + 2 + 12),
    (Row(GaussianHMM(2, frozen=["means", "startprob"])), 2 + 6),
    (Row(GaussianHMM(3, topology="bakis", end="last")), 4 + 18),
    (Row(GaussianHMM(2, end="last", frozen="endprob")), 1 + 2 + 12),
    (Row(GMMHMM(2, 2, covariance_type="full")), 3 + 2 + 4 * 9),
    *(
        (Row(GaussianMixture(2, covariance_type=k), "table"), None)
        for k in ALL_COVARIANCE_TYPES
    ),
    (Row(PoissonHMM(2), "counts"), 3 + 6),
    (Row(BernoulliHMM(2), "bits"), 3 + 6),
    (Row(CategoricalHMM(2), "symbols"), 3 + 2 * 5),
    (Row(SemiContinuousHMM(2, 3)), 3 + 4 + 18),
    (Row(MultiStreamHMM(2, STREAMS), "counts"), None),
    (Row(MixedMemoryHMM(2, 2)), 2 + 8 + 2 + 12),
    (Row(AutoregressiveHMM(2, lags=2, covariance_type="tied")), 3 + 6 + 36 + 6),
    (Row(BuriedMarkovModel(2, edge_penalty=0)), 3 + 12 + 6),
    (Row(InputOutputHMM(2, outputs=0)), 1 + 2 * 3 + 2 * 4),
    (Row(InputOutputHMM(2, outputs=0, emission="categorical"), "bits"), 1 + 6 + 6),
    (Row(FactorialHMM((2, 3))), 3 + 8 + 4 * 3 + 6),
    (Row(SegmentModel(3, max_duration=5)), 2 + 3 + 9 + 18),
    (
        Row(SegmentModel(2, segment="trend", duration="free", max_duration=4)),
        1 + 8 + 18,
    ),
    (Row(SegmentModel(2, segment="random-mean", duration="geometric")), 1 + 2 + 18),
]


@pytest.mark.parametrize(
    ("row", "count"), CASES, ids=lambda v: repr(getattr(v, "estimator", ""))
)
def test_gradient_is_exact_away_from_the_origin(row, count):
    X, _ = row.data()
    check_map(row.make(max_iter=1, init="random").fit(X), X, count)


STATIONARY = {"start": "stationary"}
# Columns: a positive number, an angle, a count, a covariate and a time.
PARTS = [
    (HMM(2, StudentT()), 3 + 22),
    (HMM(2, {0: Gamma(), 1: VonMises()}), 3 + 8),
    (HMM(2, {2: NegativeBinomial()}), 3 + 4),
    (HMM(2, {2: ZeroInflated(Gamma())}), 3 + 6),
    (HMM(2, {2: ZeroInflated(Poisson())}), 3 + 4),
    (HMM(2, {2: ZeroInflated(NegativeBinomial())}), 3 + 6),
    (HMM(2, {0: Regression([3], 1)}), 3 + 8),
    (HMM(3, {2: Poisson()}, **STATIONARY), 6 + 3),
    *(
        (HMM(n_states, {2: Poisson()}, transitions=chain, **options), count)
        for n_states, chain, options, count in [
            (2, InputDriven([3, 4]), {}, 1 + 6 + 2),
            (3, InputDriven(3, start_inputs=4), {}, 4 + 12 + 3),
            (3, InputDriven(3), STATIONARY, 12 + 3),
            (2, ContinuousTime(4, 3), {}, 1 + 4 + 2),
            (3, ContinuousTime(4), STATIONARY, 6 + 3),
            (3, ContinuousTime(4, 3, exact=[2]), {}, 1 + 8 + 3),
            (3, SemiMarkov("poisson"), {}, None),
            (2, SemiMarkov("negative-binomial", max_duration=4), {}, None),
            (3, SemiMarkov("free", max_duration=4), {}, None),
            (3, SemiMarkov("free", max_duration=4), STATIONARY, None),
            (3, SemiMarkov("geometric", max_duration=4), STATIONARY, 3 + 3 + 3),
            (2, SemiMarkov(max_duration=4), STATIONARY, 6 + 2),
        ]
    ),
]


def tracks():
    rng = np.random.default_rng(0)
    return [
        np.column_stack(
            [
                rng.gamma(2, size=n),
                rng.vonmises(1, 1, n),
                rng.negative_binomial(1, 0.3, n),
                rng.normal(3, 2, n),
                rng.exponential(size=n).cumsum(),
            ]
        )
        for n in (30, 25, 1, 40)
    ]


@pytest.mark.parametrize(("model", "count"), PARTS, ids=repr)
def test_every_part_has_the_exact_gradient(model, count):
    model = clone(model).set_params(max_iter=1, init="random", random_state=0)
    check_map(model.fit(tracks()), tracks(), count)


def check_map(model, X, count):
    if count is not None:
        assert model.aic(X) + 2 * model.score_samples(X).sum() == pytest.approx(
            2 * count
        )
    parameters, data = model._parameter_map(), model._pack(X, reset=False)
    for name, array in parameters.arrays(parameters.vector).items():
        assert_allclose(array, getattr(model, f"{name}_"), 1e-9, 1e-12)
    assert len(set(parameters.names)) == len(parameters.vector)

    def scores(vector):
        moved = deepcopy(model)
        for name, array in parameters.arrays(vector).items():
            setattr(moved, f"{name}_", array)
        return moved.score_samples(X)

    rng = np.random.default_rng(0)
    point = parameters.vector + rng.normal(0, 0.05, len(parameters.vector))
    totals, rows = parameters.scores(point, data)
    assert_allclose(totals, scores(point))
    assert_allclose(parameters.gradient(point, data)[1], rows.sum(axis=0), 1e-7, 1e-7)
    for start, stop in zip(parameters.bounds, parameters.bounds[1:]):
        step = np.zeros(len(point))
        step[start:stop] = rng.normal(0, 1e-6, stop - start)
        expected = (scores(point + step) - scores(point - step)) / 2e-6
        assert_allclose(rows @ step / 1e-6, expected, 1e-4, 1e-4)
