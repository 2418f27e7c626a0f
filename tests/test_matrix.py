"""Every chain, with every emission, in every use. The manual shows the outcome."""

from copy import deepcopy
from functools import cache, cached_property
from itertools import cycle, product
from pathlib import Path

import dask
import dask.bag as db
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from skgm import emissions as em
from skgm.discriminant import MMI, GenerativeClassifier
from skgm.kernels import AugmentedClassifier, AugmentedDensity, FisherScoreSpace
from skgm.sequence import (
    HMM,
    FactorialHMM,
    MixedMemoryHMM,
    SegmentModel,
    Stream,
    SwitchingLDS,
)
from skgm.transitions import ContinuousTime, InputDriven, Markov, SemiMarkov
from tests.custom_emission import Normal

PAGE = Path(__file__).parents[1] / "docs" / "transitions.md"
N, T = 16, 12
SHORT = {"max_iter": 4, "tol": 0, "random_state": 0}
PLAIN = {"metric": "identity", "signed_sqrt": False, "normalize": False}


def normal(rng, level, u):
    return rng.normal(3 * np.hstack([level, -level]), 1 + level / 2)


def tokens(rng, level, u):
    return np.minimum(rng.binomial(3, 0.15 + 0.6 * level), 2)


def amounts(rng, level, u):
    return rng.gamma(4, 1 + 4 * level)


def counts(rng, level, u):
    return rng.negative_binomial(4, 4 / (6 + 14 * level), (len(level), 2))


def with_zeros(draw):
    return lambda rng, *given: (x := draw(rng, *given)) * (rng.random(x.shape) > 0.2)


def mixed(*given):
    return np.hstack([draw(*given) for draw in (normal, amounts, tokens)])


# Each part, and frames for it. An input "u" and a time "t" go before their columns.
EMISSIONS = {
    "Gaussian": (em.Gaussian("full"), normal),
    "Gaussian(n_mix)": (em.Gaussian(n_mix=2), normal),
    "GaussianPool": (em.GaussianPool(3), normal),
    "StudentT": (em.StudentT(), normal),
    "Gamma": (em.Gamma(), amounts),
    "VonMises": (em.VonMises(), lambda rng, level, u: rng.vonmises(2.5 * level, 4)),
    "Poisson": (em.Poisson(), counts),
    "NegativeBinomial": (em.NegativeBinomial(), counts),
    "Bernoulli": (
        em.Bernoulli(),
        lambda rng, level, u: rng.random((len(level), 3)) < 0.15 + 0.6 * level,
    ),
    "Categorical": (em.Categorical([0, 1, 2]), tokens),
    "Categorical(inputs)": (em.Categorical([0, 1, 2], inputs=0), tokens),
    "ZeroInflated(Gamma)": (em.ZeroInflated(em.Gamma()), with_zeros(amounts)),
    "ZeroInflated(Poisson)": (em.ZeroInflated(em.Poisson()), with_zeros(counts)),
    "Regression(inputs)": (em.Regression(0), lambda *a: normal(*a) + a[2]),
    "Regression(lags)": (em.Regression(lags=1), normal),
    "a dict": (
        {"x": Stream(["x0", "x1"]), "x2": em.Gamma(), "x3": em.Categorical([0, 1, 2])},
        mixed,
    ),
    "your own": (Normal(), normal),
}
# Each chain, given the places of the input and the time.
CHAINS = {
    "Markov": lambda u, t: Markov(),
    "SemiMarkov": lambda u, t: SemiMarkov(max_duration=6),
    "InputDriven": lambda u, t: InputDriven(u),
    "ContinuousTime": lambda u, t: ContinuousTime(t, u),
}
# The models that are not an `HMM` of these parts.
OTHERS = {
    "FactorialHMM": FactorialHMM(2, 2),
    "MixedMemoryHMM": MixedMemoryHMM(2, 2),
    'SegmentModel("regions")': SegmentModel(segment="regions", n_regions=2),
    'SegmentModel("trend")': SegmentModel(segment="trend"),
    'SegmentModel("random-mean")': SegmentModel(segment="random-mean"),
    "SwitchingLDS": SwitchingLDS(2, 1),
}


class Case:
    """A model, two classes of sequences for it, and its one shared fit."""

    def __init__(self, name, chain=None, start="free"):
        self.name, self.chain = name, chain
        part, draw = EMISSIONS.get(name, (None, normal))
        timed = chain == "ContinuousTime"
        self.n_given = timed + (timed or chain == "InputDriven" or "inputs" in name)
        self.is_named, self.has_tokens = name == "a dict", draw in (tokens, mixed)
        # A switching system's inference is approximate.
        self.slack = 5e-3 if name == "SwitchingLDS" else 1e-9
        # A user's derivatives are numerical, and are taken only when named.
        self.wrt = "centres" if name == "your own" else "auto"
        if chain:
            chain = CHAINS[chain](*("ut" if self.is_named else (0, 1)))
            self.unfitted = HMM(2, part, transitions=chain, start=start)
        else:
            self.unfitted = clone(OTHERS[name])
        self.unfitted.set_params(**SHORT)
        if "Segment" in name:
            self.unfitted.set_params(max_duration=6)
        rng, self.y = np.random.default_rng(0), np.arange(N) % 2
        self.paths = (rng.random((N, T)) < np.r_[0.5, [0.2] * (T - 1)]).cumsum(1) % 2
        self.frames = []
        for path, label in zip(self.paths, self.y):
            u, t = rng.normal(1, 2, (T, 1)), rng.gamma(3, 2, (T, 1)).cumsum(axis=0)
            x = draw(rng, path[:, None] + 0.1 * label, u)
            self.frames.append(np.hstack([*(u, t)[: self.n_given], x], dtype=float))
        self.X = self.dress(self.frames)

    def dress(self, frames):
        if not self.is_named:
            return list(frames)
        names = [*"ut"[: self.n_given], "x0", "x1", "x2", "x3"]
        return [pd.DataFrame(x.astype(float), columns=names) for x in frames]

    @cached_property
    def model(self):
        return clone(self.unfitted).fit(self.X)

    def started(self, **settings):
        """Return an unfitted model that begins where the shared fit ended."""
        arrays = self.model._arrays()
        if self.model.start == "stationary":
            del arrays["startprob"]
        return clone(self.unfitted).set_params(init=arrays, **settings)

    def draw(self, model, count, length):
        if not self.n_given:
            return self.dress(model.sample(count, length, random_state=1)[0])
        inputs = [self.frames[k % N][:length, : self.n_given] for k in range(count)]
        return self.dress(model.sample(inputs=inputs, random_state=1)[0])

    def smoothed(self, length):
        return self.model.predict_proba(self.dress([self.frames[0][:length]]))[0]


def assert_climbs(history):
    assert np.diff(history).min(initial=0) > -1e-7
    assert len(history) == 1 or history[-1] > history[0]


def assert_same_fit(one, other):
    for name, array in one._arrays().items():
        assert_allclose(getattr(other, f"{name}_"), array, 1e-6, 1e-8, err_msg=name)


def fit(case):
    """EM climbs, and weights of 0 and 2 drop and repeat a sequence."""
    assert_climbs(case.model.history_)
    weights = np.r_[2, 0, np.ones(N - 2)]
    assert_same_fit(
        case.started(max_iter=2).fit(case.X, sample_weight=weights),
        case.started(max_iter=2).fit([case.X[0], case.X[0], *case.X[2:]]),
    )


def known_states(case):
    """The states get the frames that their labels give them."""
    n_chains = case.model.startprob_.ndim
    paths = np.dstack([case.paths, case.paths[::-1]]) if n_chains > 1 else case.paths
    model = clone(case.unfitted).fit(case.X, states=list(paths))
    occupancy = model.state_occupancy_
    if hasattr(model, "joint_states_"):
        assert_allclose(occupancy @ model.joint_states_, paths.sum(axis=(0, 1)))
    else:
        assert_allclose(occupancy[..., 1], paths.sum(axis=(0, 1)))
    some = np.where(np.arange(T) % 3 == 0, paths.swapaxes(1, -1), -1).swapaxes(1, -1)
    assert_climbs(case.started().fit(case.X, states=list(some)).history_)


def missing_values(case):
    """EM climbs, a frame that shows nothing scores 0, and `impute` fills the gaps."""
    frames = np.array(case.frames)
    frames[:, 4, case.n_given :] = np.nan
    if case.name != "your own":
        frames[::2, 7, -1] = np.nan
    X = case.dress(frames)
    model = case.started().fit(X)
    assert_climbs(model.history_)
    assert model.score_frames(X[:1])[0][4] == pytest.approx(0, abs=1e-9)
    filled, seen = model.impute(X[:1])[0].astype(float), ~np.isnan(frames[0])
    assert np.isfinite(filled).all()
    assert_allclose(filled.reshape(T, -1)[seen], frames[0][seen])


def filtering(case):
    """It equals the smoothing of each prefix, and its scores sum to the whole."""
    model, X = case.model, case.X[:2]
    assert_allclose([s.sum() for s in model.score_frames(X)], model.score_samples(X))
    for t in (0, 7):
        assert_allclose(model.filter(X)[0][t], case.smoothed(t + 1)[t], atol=case.slack)


def stream(case):
    """It equals the filter or, with a lag, the smoothing of a longer prefix."""
    chunks = case.dress(np.split(case.frames[0], [1, 5]))
    rows = np.concatenate(list(map(case.model.stream().update, chunks)))
    assert_allclose(rows, case.model.filter(case.X[:1])[0], atol=case.slack)
    running = case.model.stream(lag=2)
    rows = np.concatenate([*map(running.update, chunks), running.flush()])
    assert_allclose(rows[3], case.smoothed(6)[3], atol=case.slack)
    assert_allclose(rows[-3:], case.smoothed(T)[-3:], atol=case.slack)


def forecast(case):
    """It equals the smoothing of frames that show nothing."""
    frames, given = case.frames[0].copy(), case.n_given
    inputs = {"inputs": [frames[-3:, :given]]} if given else {}
    means, stds, states = case.model.forecast(
        case.dress([frames[:-3]]), 3, return_std=True, return_proba=True, **inputs
    )
    frames[-3:, given:] = np.nan
    X = case.dress([frames])
    assert_allclose(states[0], case.model.predict_proba(X)[0][-3:], atol=case.slack)
    assert (stds > 0).all()
    if case.has_tokens:
        assert_allclose(means[0, :, -3:].sum(axis=1), 1)
    else:
        assert_allclose(
            means[0, 0], case.model.impute(X)[0][-3, given:], atol=case.slack
        )
    together(case)


def together(case):
    """Sequences of any lengths are filtered and forecast as each is alone."""
    frames, given = case.frames[0], case.n_given
    X, model = case.dress([frames[:n] for n in (7, 1, 2, 5)]), case.model
    inputs = [frames[n : n + 3, :given] for n in (7, 1, 2, 5)]

    def ahead(own):
        extra = {"inputs": inputs[own]} if given else {}
        return model.forecast(X[own], 3, return_std=True, return_proba=True, **extra)

    filters, forecasts = model.filter(X), ahead(slice(None))
    for k in range(len(X)):
        assert_allclose(filters[k], model.filter(X[k : k + 1])[0], atol=1e-9)
        for whole, alone in zip(forecasts, ahead(slice(k, k + 1))):
            assert_allclose(whole[k], alone[0], atol=1e-7)


def sample(case):
    """The gradient at the model has mean 0 over its own draws."""
    parameters = case.model._parameter_map()
    data = case.model._pack(case.draw(case.model, 300, 5), reset=False)
    rows = parameters.scores(parameters.vector, data)[1]
    # The constant allows for events too rare to have been drawn.
    assert (abs(rows.sum(axis=0)) < 4.5 * np.sqrt((rows**2).sum(axis=0)) + 4).all()


def partial_fit(case):
    """A step moves towards new data, but only as far as their share allows."""
    model, batch = deepcopy(case.model), case.X[1::2]
    before = model.score(batch)
    assert model.partial_fit(batch, decay=1).score(batch) > before
    settled = deepcopy(case.model)
    settled.n_frames_seen_ *= 1e9
    settled.partial_fit(batch, decay=1)
    assert_allclose(settled.score(batch), before, atol=0.02)


def dask_bag(case):
    """A bag gives the local fit."""
    with dask.config.set(scheduler="synchronous"):
        remote = clone(case.unfitted).fit(db.from_sequence(case.X, npartitions=2))
    assert_same_fit(case.model, remote)


def ml_classifier(case):
    """Each class gets the model that its own sequences give."""
    found = GenerativeClassifier(case.started(), likelihood_scale=1.0)
    found.fit(case.X, case.y)
    scores = [case.started().fit(case.X[k::2]).score_samples(case.X) for k in (0, 1)]
    assert_allclose(found.decision_function(case.X), scores[1] - scores[0], 1e-3, 1e-3)


def mmi_classifier(case):
    """The true classes become likelier than maximum likelihood leaves them."""

    def objective(criterion):
        model = GenerativeClassifier(
            case.started(max_iter=1), criterion=criterion, likelihood_scale=1.0
        )
        logs = model.fit(case.X, case.y).predict_log_proba(case.X)
        return logs[np.arange(N), case.y].sum()

    assert objective(MMI(max_iter=2)) > objective("ml")


def score_space(case):
    """Gradients equal finite differences, and the space's columns span them."""
    model, parameters = deepcopy(case.model), case.model._parameter_map()
    rows = parameters.scores(parameters.vector, model._pack(case.X, reset=False))[1]
    step = np.random.default_rng(0).normal(0, 1e-6, len(parameters.vector))
    sides = []
    for point in (parameters.vector + step, parameters.vector - step):
        model._set_arrays(parameters.arrays(point))
        sides.append(model.score_samples(case.X))
    assert_allclose(
        rows @ step, (sides[0] - sides[1]) / 2, 1e-4, 1e-10 + 1e-4 * case.slack
    )
    space = FisherScoreSpace(FrozenEstimator(case.model), wrt=case.wrt, **PLAIN)
    vectors = space.fit_transform(case.X)
    assert len(set(space.get_feature_names_out())) == vectors.shape[1]
    kind = parameters.parameters[0].name if case.wrt == "auto" else case.wrt
    first = rows[:, [name.startswith(kind) for name in parameters.names].index(True)]
    assert_allclose(vectors @ np.linalg.lstsq(vectors, first)[0], first, atol=1e-6)


def augmented_density(case):
    """Its ratio to the base has mean 1 over the base's draws."""
    frozen = FrozenEstimator(case.model)
    X = case.draw(case.model, 500, 3)
    rows = 3 * FisherScoreSpace(frozen, wrt=case.wrt, **PLAIN).fit_transform(X)
    alpha = np.cos(np.arange(rows.shape[1])) / (rows.std(axis=0) + 0.1)
    alpha *= 0.6 / (rows @ alpha).std()
    density = AugmentedDensity.from_params(
        frozen, alpha, wrt=case.wrt, n_draws=900, random_state=0
    )
    ratios = np.exp(density.score_samples(X) - case.model.score_samples(X))
    log_tau, error = density.log_normalizer(3)
    assert_allclose(np.log(ratios), rows @ alpha - log_tau, atol=1e-6)
    assert abs(ratios.mean() - 1) < 4 * np.hypot(error, ratios.std() / len(X) ** 0.5)
    assert len(density.sample(2, 3)[0][1]) == 3


def max_margin(case):
    """A step lowers the SVM's objective."""
    model = AugmentedClassifier(
        case.started(max_iter=1), wrt=case.wrt, criterion="max-margin", margin_steps=1
    )
    first, second = model.fit(case.X, case.y).history_
    assert second < first


USES = {
    "fit": fit,
    "known states": known_states,
    "missing values": missing_values,
    "filter": filtering,
    "stream": stream,
    "forecast": forecast,
    "sample": sample,
    "partial_fit": partial_fit,
    "Dask": dask_bag,
    "ML classifier": ml_classifier,
    "MMI classifier": mmi_classifier,
    "score space": score_space,
    "AugmentedDensity": augmented_density,
    "max-margin": max_margin,
}
ROWS = [
    *product(EMISSIONS, CHAINS, ["free"]),
    *product(["Poisson"], CHAINS, ["stationary"]),
    *((name, None, "free") for name in OTHERS),
]

# The quick suite pairs each kind of emission with one chain.
QUICK = {
    (name, chain, "free")
    for name, chain in zip(EMISSIONS, cycle(["Markov", *CHAINS]))
    if name not in ("Gaussian(n_mix)", "Bernoulli", "ZeroInflated(Poisson)")
} | {("Poisson", "Markov", "stationary")}
case_of = cache(Case)


def refusal(case, use):
    """Return words of the error, and the mathematical reason, if there is one."""
    if use == "AugmentedDensity" and case.n_given:
        return "conditional on inputs", "each run of inputs has its own normaliser"
    if use == "AugmentedDensity" and case.name == "SwitchingLDS":
        return "approximate", "its likelihood is approximate"
    return None


def cell(row, use):
    is_costly = use in ("Dask", "AugmentedDensity") and row[0] not in (
        "Gamma",
        "a dict",
    )
    marks = [] if row in QUICK and not is_costly else pytest.mark.slow
    return pytest.param(row, use, marks=marks, id="-".join(filter(None, (*row, use))))


@pytest.mark.parametrize(("row", "use"), [cell(*each) for each in product(ROWS, USES)])
def test_cell(row, use):
    case = case_of(*row)
    if refused := refusal(case, use):
        with pytest.raises(ValueError, match=refused[0]):
            AugmentedDensity(FrozenEstimator(case.model)).fit(case.X)
    else:
        USES[use](case)


def table():
    """List the uses, and group the emissions for which the same ones are refused."""
    notes, groups = {}, {}

    def outcome(*row):
        refused = {use: why for use in USES if (why := refusal(case_of(*row), use))}
        for use, (_, reason) in refused.items():
            notes[use, reason] = notes.get((use, reason), len(notes) + 1)
        marks = (f"`{use}` ({notes[use, why[1]]})" for use, why in refused.items())
        return " but ".join(["all", *marks])

    def code(name):
        return name if " " in name else f"`{name}`"

    for name in EMISSIONS:
        cells = tuple(outcome(name, chain, "free") for chain in CHAINS)
        groups.setdefault(cells, []).append(code(name))
    for name in OTHERS:
        cells = outcome(name, None, "free"), *[""] * (len(CHAINS) - 1)
        shifted = cells[-1:] + cells[:-1] if "Segment" in name else cells
        groups.setdefault(shifted, []).append(code(name))
    rows = [["Emission or model", *map(code, CHAINS)], ["---"] * (1 + len(CHAINS))]
    rows += [[", ".join(names), *cells] for cells, names in groups.items()]
    lines = [f"The tests try these uses on each pairing: {', '.join(USES)}.", ""]
    lines += [f"| {' | '.join(row)} |" for row in rows]
    reasons = (f"({k}) Refused, because {why}." for (_, why), k in notes.items())
    return "\n".join([*lines, "", *reasons])


def test_the_manual_shows_the_table():
    shown = PAGE.read_text("utf-8").split("<!-- combinations -->")[1]
    assert shown.split("<!-- end combinations -->")[0].strip() == table()
