import subprocess
import sys

import dask
import dask.bag as db
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.mixture import GaussianMixture as ForeignMixture

from skgm._data import _bags
from skgm.discriminant import MMI, GenerativeClassifier
from skgm.emissions import Regression
from skgm.kernels import (
    AugmentedClassifier,
    FisherScoreSpace,
    GenerativeScoreSpace,
    WindowScoreSpace,
)
from skgm.mixture import GaussianMixture
from skgm.preprocessing import DeltaFeatures
from skgm.sequence import (
    GMMHMM,
    HMM,
    AutoregressiveHMM,
    CategoricalHMM,
    GaussianHMM,
    LinearDynamicalSystem,
    MixedMemoryHMM,
    MultiStreamHMM,
    PoissonHMM,
    SegmentModel,
    SemiContinuousHMM,
    Stream,
)

CLOSE = {"rtol": 1e-8, "atol": 1e-8}
SHORT = {"max_iter": 3, "tol": 0, "random_state": 0}
STEPS = GaussianHMM(2, topology="left-right", **SHORT)


# Each new process must import skgm and load its kernels, which takes seconds.
PROCESSES = pytest.param("processes", marks=pytest.mark.slow)
in_processes = pytest.mark.parametrize("client", [PROCESSES], indirect=True)


@pytest.fixture(scope="module", params=["threads", PROCESSES])
def client(request):
    with (
        # An idle worker would otherwise copy partitions, at unforeseeable times.
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        LocalCluster(
            n_workers=2,
            processes=request.param == "processes",
            threads_per_worker=1,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def make(n_sequences=36, length=30):
    rng = np.random.default_rng(0)
    y = np.sort(np.arange(n_sequences) % 2)
    X = []
    for label in y:
        n = length + rng.integers(10)
        levels = 3.0 * (np.arange(n) * 3 // n)[:, None] + 0.15 * label
        X.append(levels + rng.normal(size=(n, 2)))
    return X, y


def bag(items, n=3):
    return db.from_sequence(list(items), npartitions=n)


def assert_same(remote, local):
    for name, value in vars(local).items():
        if name == "estimators_":
            for pair in zip(remote.estimators_, value, strict=True):
                assert_same(*pair)
        elif name.endswith("_") and np.asarray(value).dtype.kind == "f":
            assert_allclose(getattr(remote, name), value, err_msg=name, **CLOSE)
        elif name.endswith("_"):
            assert_array_equal(getattr(remote, name), value)


@pytest.mark.parametrize(
    "model",
    [
        GaussianHMM(3, **SHORT),
        GaussianHMM(3, init="kmeans", covariance_type="full", **SHORT),
        GMMHMM(3, 2, topology="left-right", **SHORT),
    ],
)
def test_fit_equals_the_local_one(client, model):
    # More frames than the samples behind the starting values hold.
    X, _ = make(length=300)
    X[20][3, 1] = np.nan
    weights = np.repeat([0.0, 1.0, 2.5], 12)
    weights[[2, 30]] = 1, 0
    local = clone(model).fit(X, sample_weight=weights)
    assert_same(clone(model).fit(bag(X), sample_weight=bag(weights, 2)), local)


@pytest.mark.parametrize("topology", ["ergodic", "left-right"])
def test_tokens_get_the_alphabet_of_all_partitions(client, topology):
    rng = np.random.default_rng(0)
    X = ["".join(rng.choice(list("abcde"[: 3 + k // 4]), 40)) for k in range(12)]
    model = CategoricalHMM(2, topology=topology, **SHORT)
    assert_same(clone(model).fit(bag(X)), clone(model).fit(X))


@pytest.mark.like_cases
@pytest.mark.parametrize("topology", ["ergodic", "left-right"])
@pytest.mark.parametrize("kind", [PoissonHMM, SemiContinuousHMM, MultiStreamHMM])
def test_other_emissions(kind, topology):
    rng = np.random.default_rng(0)
    # Later partitions hold values, and so tokens, that the first lacks.
    X = [rng.integers(3 + k, size=(30, 2)) for k in range(9)]
    model = kind(2, topology=topology, **SHORT)
    if kind is MultiStreamHMM:
        model.streams = {"a": Stream([0], "poisson"), "b": Stream([1], "categorical")}
    with dask.config.set(scheduler="sync"):
        remote = clone(model).fit(bag(X))
    assert_allclose(remote.score_samples(X), model.fit(X).score_samples(X), **CLOSE)


def test_many_and_empty_partitions():
    X, _ = make()
    with dask.config.set(scheduler="sync"):
        remote = clone(STEPS).fit(bag(X, 36).filter(lambda x: len(x) > 32))
    assert_same(remote, clone(STEPS).fit([x for x in X if len(x) > 32]))


def test_scores_and_transforms(client):
    X, y = make()
    model = clone(STEPS).fit(X)
    assert_allclose(model.score_samples(bag(X)), model.score_samples(X), **CLOSE)
    assert_allclose(model.bic(bag(X)), model.bic(X), **CLOSE)
    space = GenerativeScoreSpace(STEPS).fit(X, y)
    for method in (model.transform, model.predict, model.filter, space.transform):
        result = method(bag(X))
        assert isinstance(result, db.Bag)
        assert_allclose(np.concatenate(result.compute()), np.concatenate(method(X)))


@pytest.mark.parametrize("share", [1, 0.2])
@pytest.mark.parametrize(
    "model",
    [
        GaussianHMM(3, init="kmeans", **SHORT),
        AutoregressiveHMM(3, topology="left-right", **SHORT),
        SegmentModel(3, topology="left-right", **SHORT),
    ],
)
def test_known_states(model, share):
    X, _ = make(12)
    rng = np.random.default_rng(0)
    states = [np.arange(len(x)) * 3 // len(x) for x in X]
    states = [np.where(rng.random(len(own)) < share, own, -1) for own in states]
    X[5][-2:] = np.nan
    weights = np.tile([1.0, 2.0, 0.0], 4)
    local = clone(model).fit(X, sample_weight=weights, states=states)
    with dask.config.set(scheduler="sync"):
        remote = clone(model).fit(bag(X), sample_weight=weights, states=bag(states, 2))
    assert_same(remote, local)


def test_known_states_of_coupled_chains():
    X, _ = make(12)
    states = [np.column_stack([x[:, 0] > 0, -np.ones(len(x))]).astype(int) for x in X]
    model = MixedMemoryHMM(2, 2, **SHORT)
    with dask.config.set(scheduler="sync"):
        remote = clone(model).fit(bag(X), states=bag(states, 2))
    assert_same(remote, clone(model).fit(X, states=states))


def test_impossible_states_name_their_sequence(client):
    X, _ = make()
    states = [np.zeros(len(x), int) for x in X]
    states[30][3] = 1
    with pytest.raises(ValueError, match="sequence 30 start or move"):
        clone(STEPS).fit(bag(X), states=states)


@pytest.mark.parametrize("model", [STEPS, LinearDynamicalSystem(1, **SHORT)])
def test_decode_and_forecast(client, model):
    X, _ = make()
    model = clone(model).fit(X)
    (scores, paths), expected = model.decode(bag(X)), model.decode(X)
    assert_allclose(scores, expected[0], **CLOSE)
    assert_allclose(np.concatenate(paths.compute()), np.concatenate(expected[1]))
    assert_allclose(model.forecast(bag(X), 3), model.forecast(X, 3), **CLOSE)
    remote, local = (model.forecast(each, 2, return_std=True) for each in (bag(X), X))
    assert_allclose(remote, local, **CLOSE)


def test_each_partition_forecasts_with_its_own_inputs(client):
    X, _ = make()
    model = HMM(2, Regression(inputs=[0]), topology="left-right", **SHORT).fit(X)
    inputs = np.random.default_rng(0).normal(size=(len(X), 2, 1))
    expected = model.forecast(X, 2, inputs=inputs)
    for given in inputs, bag(inputs, 2):
        assert_allclose(model.forecast(bag(X), 2, inputs=given), expected, **CLOSE)
    with pytest.raises(ValueError, match="36 sequences"):
        model.forecast(bag(X), 2, inputs=inputs[1:])


@pytest.mark.parametrize(
    "space",
    [
        GenerativeScoreSpace(STEPS, selection=0.5),
        FisherScoreSpace(STEPS, order=2),
        WindowScoreSpace(2, n_taps=3, dilations=[1]),
    ],
)
def test_a_score_space_fits_as_the_local_one(client, space):
    X, y = make()
    weights = np.tile([1.0, 2.0, 0.0], 12)
    local = clone(space).fit(X, y, weights)
    remote = clone(space).fit(bag(X), bag(y, 2), weights)
    assert_allclose(remote.transform(X), local.transform(X), atol=1e-6)


def test_classifier_with_mmi(client):
    X, y = make()
    base = clone(STEPS).set_params(max_iter=1)
    model = GenerativeClassifier(base, criterion=MMI(max_iter=2, tol=0))
    local, remote = clone(model).fit(X, y), clone(model).fit(bag(X), bag(y, 2))
    assert local.history_[-1] > local.history_[0]
    assert_same(remote, local)
    assert_allclose(remote.predict_proba(bag(X)), local.predict_proba(X), **CLOSE)
    assert remote.score(bag(X), bag(y)) == local.score(X, y)


@in_processes
def test_bytes_an_iteration_do_not_grow_with_the_data(client, monkeypatch):
    sent, task = [], _bags._task

    def counting(function, *args):
        sent.append(len(getattr(function, "pickled", "")))
        sent.extend(arg.nbytes for arg in args if isinstance(arg, np.ndarray))
        return task(function, *args)

    def moved():
        out = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        return sum(sent) + sum(out.values())

    # A step of MMI starts by gathering statistics, and ends in `discriminate`.
    marks, model_class = [], type(clone(STEPS).fit(make()[0])._model())
    for name in ("update", "discriminate"):

        def marking(self, *args, name=name, method=getattr(model_class, name)):  # noqa: B008
            marks.append((name, moved()))
            return method(self, *args)

        monkeypatch.setattr(model_class, name, marking)
    monkeypatch.setattr(_bags, "_task", counting)
    model = GenerativeClassifier(
        STEPS, criterion=MMI(max_iter=2, tol=0), likelihood_scale=1.0
    )
    costs = []
    for n_sequences in (40, 4000):
        marks.clear()
        X, y = make(n_sequences)
        model.fit(bag(X, 2), y)
        em = [total for name, total in marks if name == "update"]
        mmi = [total for name, total in marks if name == "discriminate"]
        costs.append([em[2] - em[1], mmi[2] - mmi[0]])
    assert min(costs[0]) > 0
    # One number for each sequence would add 32,000 bytes.
    assert (np.subtract(costs[1], costs[0]) < 8000).all()


def test_what_is_not_supported_is_refused_by_name(client):
    X, y = make()
    for name, call in [
        ("GaussianHMM", clone(STEPS).fit(X).decode_nbest),
        ("GaussianMixture", GaussianMixture().fit),
        ("DeltaFeatures", DeltaFeatures().fit),
        ("deltas", lambda X: GenerativeScoreSpace(STEPS, deltas=1).fit(X, y)),
        ("AugmentedClassifier", lambda X: AugmentedClassifier(STEPS).fit(X, y)),
        ("outside skgm", lambda X: GenerativeClassifier(ForeignMixture()).fit(X, y)),
    ]:
        with pytest.raises(TypeError, match=f"{name}.* a Dask bag"):
            call(bag(X))


def test_bad_data_name_their_partition(client):
    X, _ = make()
    X[25][4, 1] = np.inf
    with pytest.raises(ValueError, match=r"partition 2 .* Sequence 1 .* infinity"):
        clone(STEPS).fit(bag(X))


@pytest.mark.slow
def test_dask_is_not_imported_without_a_bag():
    code = "import sys, skgm._data; sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@in_processes
def test_fit_survives_the_loss_of_a_worker(client, monkeypatch):
    X, _ = make()
    local = clone(STEPS).fit(X)
    model_class = type(local._model())
    update, killed = model_class.update, []

    def kill_once(self, *args):
        if not killed:
            held = client.has_what()
            nannies = client.cluster.workers.values()
            victim = max(nannies, key=lambda nanny: len(held[nanny.worker_address]))
            assert held[victim.worker_address]
            killed.append(psutil.Process(victim.pid))
            killed[0].kill()
        return update(self, *args)

    monkeypatch.setattr(model_class, "update", kill_once)
    assert_same(clone(STEPS).fit(bag(X, 4)), local)
    assert not killed[0].is_running()
