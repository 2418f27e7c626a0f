"""Counts, bits, streams, shared pools, users' emissions and priors."""

import pickle
from copy import deepcopy
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, logsumexp, softmax
from scipy.stats import bernoulli, norm, poisson
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from skgm._training import collect
from skgm.discriminant import GenerativeClassifier
from skgm.kernels import FisherScoreSpace
from skgm.sequence import (
    GMMHMM,
    BernoulliHMM,
    CategoricalHMM,
    CustomHMM,
    GaussianHMM,
    MultiStreamHMM,
    PoissonHMM,
    SemiContinuousHMM,
    Stream,
)
from tests.custom_emission import Normal

CHAIN = {"startprob": [0.3, 0.7], "transmat": [[0.9, 0.1], [0.2, 0.8]]}
RATES = np.array([[1.0, 6.0], [7.0, 2.0]])
CHANCES = np.array([[0.1, 0.8, 0.2], [0.9, 0.3, 0.7]])
POOL = np.array([[0.0, 0.0], [4.0, 1.0], [8.0, -3.0]])
SHARES = np.array([[0.7, 0.25, 0.05], [0.05, 0.25, 0.7]])


def counts():
    return PoissonHMM.from_params(lambdas=RATES, **CHAIN)


def bits():
    return BernoulliHMM.from_params(probabilities=CHANCES, **CHAIN)


def pooled(weights=SHARES):
    return SemiContinuousHMM.from_params(
        weights=weights, means=POOL, covariances=np.ones((3, 2)), **CHAIN
    )


def mixed(weight=1.0):
    streams = {
        "level": Stream(1, weight=weight),
        "clicks": Stream([0, 3], "poisson"),
        "key": Stream(2, "categorical", alphabet=[5, 6, 7]),
    }
    return MultiStreamHMM.from_params(
        streams=streams,
        columns=4,
        level_means=[[0.0], [3.0]],
        level_covariances=[[1.0], [1.0]],
        clicks_lambdas=RATES,
        key_emissionprob=SHARES,
        **CHAIN,
    )


def custom():
    return CustomHMM.from_params(
        emission=Normal(), n_features=2, centres=RATES, variances=RATES / 4, **CHAIN
    )


def draw(model, n_samples=4, n_frames=50, holes=0.0):
    X = np.stack(model.sample(n_samples, n_frames, random_state=0)[0]).astype(float)
    shape = (*X.shape[:2], 1) if isinstance(model, CustomHMM) else X.shape
    return np.where(np.random.default_rng(0).random(shape) < holes, np.nan, X)


def mixed_scores(x, weight):
    key = 0.0 if np.isnan(x[2]) else np.log(SHARES[:, int(x[2]) - 5])
    level = np.nan_to_num(norm.logpdf(x[1], [0, 3]))
    return weight * level + key + np.nansum(poisson.logpmf(x[[0, 3]], RATES), 1)


every_model = pytest.mark.parametrize("make", [counts, bits, pooled, mixed, custom])


@pytest.mark.parametrize(
    ("model", "scores"),
    [
        (counts(), lambda x: np.nansum(poisson.logpmf(x, RATES), 1)),
        (bits(), lambda x: np.nansum(bernoulli.logpmf(x, CHANCES), 1)),
        (pooled(), lambda x: logsumexp(np.nansum(norm.logpdf(x, POOL), 1), 1, SHARES)),
        (mixed(0.4), lambda x: mixed_scores(x, 0.4)),
        (custom(), lambda x: np.nansum(norm.logpdf(x, RATES, RATES**0.5 / 2), 1)),
    ],
)
def test_likelihood_equals_enumeration(model, scores):
    X = draw(model, 3, 6, holes=0.25)
    for frames, actual in zip(X, model.score_samples(X)):
        table = np.array([scores(x) for x in frames])
        terms = [
            np.log(model.startprob_[path[0]])
            + np.log(model.transmat_[path[:-1], path[1:]]).sum()
            + table[range(6), path].sum()
            for path in product(range(2), repeat=6)
        ]
        assert_allclose(actual, logsumexp(terms))


@pytest.mark.parametrize(("n_states", "published"), [(2, 341.8787), (3, 328.5275)])
def test_earthquakes(shared_data, n_states, published):
    X = [pd.read_csv(next(shared_data.rglob("earthquakes.csv")))["count"]]
    for seed in range(3):
        model = PoissonHMM(n_states, n_init=10, random_state=seed).fit(X)
        assert round(-model.score(X), 4) == published


@every_model
def test_default_start_recovers_the_model(make):
    truth = make()
    X = draw(truth, 20, 200, holes=0.1)
    model = clone(truth).set_params(random_state=0).fit(X)
    assert model.score(X) > truth.score(X) - 0.1
    assert_allclose(sorted(model.transmat_.diagonal()), [0.8, 0.9], atol=0.04)


@pytest.mark.like_cases
@every_model
@pytest.mark.parametrize("strength", [0.0, 5.0])
@pytest.mark.parametrize("topology", ["ergodic", "left-right"])
def test_history_never_falls(make, strength, topology):
    priors = dict.fromkeys(["transmat_prior", "stickiness", "emission_prior"], strength)
    model = clone(make()).set_params(tol=0, max_iter=15, topology=topology, **priors)
    model.set_params(random_state=0).fit(draw(make(), holes=0.2))
    assert np.diff(model.history_).min() > -1e-8


@every_model
def test_own_statistics_change_nothing(make):
    estimator = make()
    data, model = estimator._pack(draw(estimator), reset=False), estimator._model()
    own = model.emission.own_statistics(collect(model, data))
    updated = model.emission.update(own, estimator._constraints_for(data))
    for name, array in model.emission.arrays().items():
        # Categorical smoothing moves the probabilities a little.
        assert_allclose(updated.arrays()[name], array, atol=1e-3)


@every_model
def test_moments_imputation_labels_and_batches(make):
    model = make()
    X, paths = model.sample(1, 20_000, random_state=0)
    means, variances = model._model().emission.moments()
    columns = [column[:, None] for column in X[0].T]
    for name, tokens in getattr(model, "alphabets_", {}).items():
        (place,) = model.columns_[name]
        columns[place] = columns[place] == tokens
    for state in range(2):
        frames = np.hstack(columns)[paths[0] == state]
        assert_allclose(frames.mean(axis=0), means[state], atol=0.1)
        assert_allclose(frames.var(axis=0), variances[state], rtol=0.1)
    holed = draw(model, holes=0.2)
    filled = np.stack(model.impute(holed))
    assert np.isfinite(filled).all()
    assert_array_equal(filled[~np.isnan(holed)], holed[~np.isnan(holed)])
    taught = clone(model).set_params(random_state=0).fit(X, states=paths)
    assert_allclose(taught.transmat_, model.transmat_, atol=0.02)
    assert taught.partial_fit(holed).score(X) > model.score(X) - 50


def by_row(logits):
    return softmax(logits, axis=1)


@pytest.mark.parametrize(
    ("model", "kind", "name", "link", "inverse"),
    [
        (counts(), "lambdas", "lambdas_", np.log, np.exp),
        (bits(), "probabilities", "probabilities_", logit, expit),
        (pooled(), "weights", "weights_", np.log, by_row),
        (pooled(), "means", "means_", np.array, np.array),
        (pooled(), "covariances", "covariances_", np.array, np.array),
        (mixed(0.4), "means", "level_means_", np.array, np.array),
        (mixed(0.4), "emissionprob", "key_emissionprob_", np.log, by_row),
    ],
)
def test_gradient_equals_finite_differences(model, kind, name, link, inverse):
    X, engine, point = draw(model, 3, 9, 0.2), model._model(), link(vars(model)[name])
    statistics = engine.statistics(model._pack(X, reset=False), pooled=False)

    def at(step):
        moved = deepcopy(model)
        setattr(moved, name, inverse(point + step.reshape(point.shape)))
        return moved.score_samples(X)

    slopes = [(at(step) - at(-step)) / 2e-6 for step in 1e-6 * np.eye(point.size)]
    assert_allclose(engine.gradient(statistics, kind, False).T, slopes, atol=1e-6)
    space = FisherScoreSpace(clone(model), wrt=kind).fit(X)
    assert space.transform(X).shape == (3, len(space.get_feature_names_out()))


@pytest.mark.parametrize("make", [counts, bits, pooled, mixed])
def test_mmi_raises_its_objective(make):
    X, y = draw(make(), 30, 10), np.arange(30) % 2
    base = clone(make()).set_params(random_state=0)
    history = GenerativeClassifier(base, criterion="mmi").fit(X, y).history_
    assert history[-1] > history[0] + 1e-3


@pytest.mark.parametrize(
    ("make", "expected"),
    [(counts, 4), (bits, 6), (pooled, 16), (mixed, 12), (custom, 8)],
)
def test_parameter_counts(make, expected):
    model, X = make(), draw(make())
    assert_allclose(model.aic(X) + 2 * model.score_samples(X).sum(), 2 * (3 + expected))


def test_unseen_values_are_finite_and_given_zeros_are_exact():
    for model in PoissonHMM(1), BernoulliHMM(1):
        assert np.isfinite(model.fit([np.zeros(9)]).score([np.ones(3)]))
    never = PoissonHMM.from_params(lambdas=[[0.0]], startprob=[1], transmat=[[1]])
    assert_array_equal(never.score_samples([np.zeros(2), np.ones(2)]), [0, -np.inf])


@pytest.mark.parametrize(
    ("model", "value"), [(PoissonHMM(), -1), (PoissonHMM(), 0.5), (BernoulliHMM(), 2)]
)
def test_impossible_values_are_named(model, value):
    with pytest.raises(ValueError, match=f"Sequence 1 of X contains {value}"):
        model.fit([np.zeros(3), np.array([1, value])])


def test_pool_is_exact_where_a_state_underflows():
    model = pooled(np.eye(3)[[0, 2]])
    plain = GaussianHMM.from_params(
        means=POOL[[0, 2]], covariances=np.ones((2, 2)), **CHAIN
    )
    X = [np.array([[0.0, 0], [500, 0], [-300, 1], [7, -2]])]
    for each in model, plain:
        each.startprob_, each.transmat_ = np.array([1.0, 0]), np.eye(2)
    assert_allclose(model.score(X), plain.score(X))
    model.set_params(warm_start=True, max_iter=1)
    with pytest.warns(UserWarning, match="never visit"):
        assert_allclose(model.fit(X).means_[0], X[0].mean(axis=0))


def test_given_codebook_stays_and_states_part():
    X = draw(pooled(), 20, 200)
    model = SemiContinuousHMM(2, 3, init={"means": POOL}, frozen="means").fit(X)
    assert_array_equal(model.means_, POOL)
    assert_allclose(sorted(model.weights_.tolist())[::-1], SHARES, atol=0.05)


def logs():
    rng, state = np.random.default_rng(0), np.arange(60) // 15 % 2
    columns = [
        {
            "x": rng.normal(3 * state),
            "app": np.where(rng.random(60) < 0.1 + 0.8 * state, "maps", "mail"),
            "steps": rng.poisson(1 + 8 * state),
            "lit": rng.random(60) < 0.2 + 0.6 * state,
            "y": rng.normal(state),
        }
        for _ in range(4)
    ]
    streams = {
        "motion": Stream("x", n_mix=2),
        "app": Stream("app", "categorical"),
        "steps": Stream(["steps"], "poisson"),
        "lit": Stream("lit", "bernoulli"),
        "own": Stream(-1, Normal()),
    }
    return [pd.DataFrame(c) for c in columns], state, streams


def test_streams_of_named_and_text_columns():
    X, state, streams = logs()
    X[0].loc[3, "app"] = None
    before = deepcopy(X)
    model = MultiStreamHMM(2, streams, random_state=0).fit(X)
    assert all(a.equals(b) for a, b in zip(X, before))
    assert (np.stack(model.predict(X)) == state).mean() > 0.98
    assert model.motion_means_.shape == (2, 2, 1)
    assert model.impute(X)[0][3, 1] == "mail"
    assert set(model.sample(1, 50)[0][0][:, 1]) == {"mail", "maps"}
    new = [X[1].assign(app="news")]
    assert np.isfinite(model.score(new))
    assert model.impute(new)[0][0, 1] == "news"
    assert pickle.loads(pickle.dumps(model)).score(X) == model.score(X)
    grid = {"streams__motion__n_mix": [1, 3], "streams__own__emission__floor": [0.1]}
    best = GridSearchCV(model, grid, cv=2, error_score="raise").fit(X).best_estimator_
    assert best.streams["own"].emission.floor == 0.1
    assert streams["own"].emission.floor == 1e-3
    classifier = GenerativeClassifier(model).fit(X, [0, 1, 0, 1])
    assert np.isfinite(classifier.predict_proba(X)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"own": None}, r"leaves out the columns \['y'\]"),
        ({"own": Stream(["x", "y"])}, r"repeats the columns \['x'\]"),
        ({"own": Stream("z")}, "names the column 'z'"),
        ({"own": Stream("y", "poisson")}, "column 'y', but counts"),
        ({"own": Stream("y", weight=-1)}, "weight"),
        ({"own": Stream("y", "bernoulli", n_mix=2)}, "takes no n_mix"),
    ],
)
def test_bad_streams(change, message):
    X, _, streams = logs()
    streams = {name: s for name, s in (streams | change).items() if s is not None}
    with pytest.raises(ValueError, match=message):
        MultiStreamHMM(2, streams).fit(X)


def test_custom_emission_equals_its_namesake():
    X, steps = draw(custom()), {"max_iter": 5, "tol": 0}
    start = {"centres": RATES + 1, "variances": RATES, **CHAIN}
    ours = CustomHMM(2, Normal(), init=start, **steps).fit(X)
    start = {"means": RATES + 1, "covariances": RATES, **CHAIN}
    theirs = GaussianHMM(2, init=start, **steps).fit(X)
    assert_allclose(ours.history_, theirs.history_)
    assert_allclose(ours.variances_, theirs.covariances_)
    with pytest.raises(ValueError, match="frozen must hold all"):
        CustomHMM(2, Normal(), frozen="centres").fit(X)
    X[2, 0, 0] = np.nan
    with pytest.raises(ValueError, match=r"Sequence 2 .* only whole frames"):
        ours.score(X)


def test_priors_give_the_conjugate_modes():
    x, states = np.array([1, 3, 2, 10, 14]), [np.array([0, 0, 0, 1, 1])]
    priors = {"transmat_prior": 1, "stickiness": 4, "emission_prior": 2}
    model = PoissonHMM(2, **priors).fit([x], states=states)
    assert_allclose(model.transmat_, [[7 / 9, 2 / 9], [1 / 7, 6 / 7]])
    assert_allclose(model.lambdas_[:, 0], [(6 + 12) / 5, (24 + 12) / 4])
    gaussian = GaussianHMM(2, **priors).fit([x], states=states)
    assert_allclose(gaussian.means_, model.lambdas_)
    squares = (14 + 2 * (x**2).mean()) / 5
    assert_allclose(gaussian.covariances_[0], squares - 3.6**2)
    tokens = CategoricalHMM(2, alphabet="ab", smoothing=0, **priors)
    tokens.fit(["aaabb"], states=states)
    assert_allclose(tokens.emissionprob_[:, 0], [4.2 / 5, 1.2 / 4])

    log_prior = (np.log(model.transmat_) * [[5, 1], [1, 5]]).sum()
    log_prior += 2 * poisson.logpmf(x, model.lambdas_).mean(axis=1).sum()
    expected = model.score([x]) + log_prior
    model.set_params(warm_start=True, max_iter=1).fit([x])
    assert_allclose(model.history_[0], expected)


@pytest.mark.like_cases(2)
@pytest.mark.parametrize("kind", ["diag", "full", "tied", "semi-tied", "factor"])
def test_mixture_history_never_falls_under_priors(kind):
    model = GMMHMM(2, 2, covariance_type=kind, end="last", tol=0, max_iter=15)
    model.set_params(stickiness=20, emission_prior=3, random_state=0)
    assert np.diff(model.fit(draw(pooled(), holes=0.1)).history_).min() > -1e-8


def test_a_forecast_gives_each_token_its_probability():
    model = MultiStreamHMM.from_params(
        streams={
            "n": Stream([2, 0], "poisson"),
            "w": Stream(1, "categorical", alphabet="ab"),
        },
        columns=3,
        startprob=[1, 0],
        transmat=CHAIN["transmat"],
        n_lambdas=RATES,
        w_emissionprob=[[0.8, 0.2], [0.3, 0.7]],
    )
    X = [np.array([[6, "a", 1]], object)]
    means, stds = model.forecast(X, return_std=True)
    assert_allclose(means[0, 0], [5.6, 0.75, 0.25, 1.6])
    assert_allclose(stds[0, 0, 1:3], np.sqrt(0.75 * 0.25))


def test_restarts_are_ranked_with_the_prior():
    class TwoStarts(PoissonHMM):
        def _start(self, data, constraints, given, restart, rng):
            stay = [0.5, 0.9][restart]
            transmat = [[stay, 1 - stay], [1 - stay, stay]]
            return CHAIN | {"transmat": transmat, "endprob": [0, 0], "lambdas": RATES}

    X = [RATES[[0, 1, 0, 1]]]
    for stickiness, stay in (0, 0.5), (100, 0.9):
        model = TwoStarts(stickiness=stickiness, n_init=2, max_iter=0).fit(X)
        assert_allclose(model.transmat_.diagonal(), stay)


@pytest.mark.parametrize("kind", [PoissonHMM, SemiContinuousHMM])
def test_a_constant_column_has_no_say_in_the_order_of_states(kind):
    states = np.arange(200) // 50 % 2
    X = [np.c_[np.full(200, 3), np.random.default_rng(0).poisson(5 + 40 * states)]]
    for seed in range(8):
        model = kind(init="random", random_state=seed).fit(X)
        assert_array_equal(model.predict(X)[0], states)
