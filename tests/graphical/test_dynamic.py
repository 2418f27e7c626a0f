"""Dynamic networks against enumeration, their unrolled form and the dedicated HMMs."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from skgm.discriminant import GenerativeClassifier
from skgm.graphical import DynamicBayesianNetwork, Node
from skgm.kernels import FisherScoreSpace
from skgm.sequence import (
    GMMHMM,
    CategoricalHMM,
    GaussianHMM,
    MultiStreamHMM,
    Stream,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

DBN = DynamicBayesianNetwork


def hmm(n_states=2, table=None, initial=None, **emission):
    return [
        Node("state", ("state", -1), n_states, table=table, initial=initial),
        Node("frame", "state", **{"emission": "gaussian"} | emission),
    ]


def left_right(n):
    steps = np.eye(n) + np.eye(n, k=1)
    return steps / steps.sum(axis=1, keepdims=True)


def two_levels(n_features=1):
    frames = np.random.default_rng(0).standard_normal((200, n_features))
    levels = np.arange(200) // 50 % 2
    return frames + 4 * levels[:, None], levels


def random_template(seed):
    """Binary nodes with random edges, lags and zeros; b and d are observed."""
    rng, names = np.random.default_rng(seed), list("abcd")

    def table(n_parents):
        rows = rng.dirichlet([1, 1], (2,) * n_parents)
        return np.where(rng.random((*rows.shape[:-1], 1)) < 0.15, [1.0, 0.0], rows)

    nodes = []
    for k, name in enumerate(names):
        present = [p for p in names[:k] if rng.random() < 0.5]
        past = [(p, -lag) for p in names for lag in (1, 2) if rng.random() < 0.17]
        initial = table(len(present)) if past else None
        parents = past + present
        nodes.append(Node(name, parents, 2, table=table(len(parents)), initial=initial))
    return nodes


def enumerate_all(nodes, n_frames):
    """Return every assignment (n, n_frames, n_nodes), and its probability."""
    place = {node.name: k for k, node in enumerate(nodes)}
    values = np.array([*itertools.product((0, 1), repeat=n_frames * len(nodes))])
    values = values.reshape(-1, n_frames, len(nodes))
    joint = np.ones(len(values))
    for t, node in itertools.product(range(n_frames), nodes):
        parents = [p if isinstance(p, tuple) else (p, 0) for p in node.parents]
        table = node.table
        if any(t + lag < 0 for _, lag in parents):
            table, parents = node.initial, [p for p in parents if not p[1]]
        at = [values[:, t + lag, place[p]] for p, lag in [*parents, (node.name, 0)]]
        joint *= table[tuple(at)]
    return values, joint


def given(values, joint, frames):
    seen = values[:, : len(frames), 1::2]
    return joint * ((seen == frames) | np.isnan(frames)).all(axis=(1, 2))


def random_case(seed):
    nodes = random_template(seed)
    model = DBN.from_params(structure=nodes, columns=["b", "d"])
    frames = model.sample(1, 4, random_state=seed)[0][0]
    frames[seed % 4, seed % 2] = np.nan
    return nodes, model, frames, pd.DataFrame(frames, columns=["b", "d"])


@pytest.mark.like_cases(6)
@pytest.mark.parametrize("seed", range(12))
def test_inference_equals_enumeration(seed):
    nodes, model, frames, table = random_case(seed)
    values, prior = enumerate_all(nodes, 4)
    joint, X = given(values, prior, frames), [table[:1], table]
    assert model.score_samples(X)[1] == pytest.approx(np.log(joint.sum()), abs=1e-10)
    smoothed = np.tensordot(joint / joint.sum(), values, 1)
    assert_allclose(
        model.predict_proba(X, list("abcd"))[1][:, 1::2], smoothed, atol=1e-10
    )
    filtered = model.filter(X, list("abcd"))[1][:, 1::2]
    for t in range(4):
        so_far = given(values, prior, frames[: t + 1])
        assert_allclose(filtered[t], so_far @ values[:, t] / so_far.sum(), atol=1e-10)
    scores, paths = model.decode(X, list("abcd"))
    assert scores[1] == pytest.approx(np.log(joint.max()))
    assert joint[(values == paths[1]).all(axis=(1, 2))] == pytest.approx(joint.max())


@pytest.mark.parametrize("seed", range(4))
def test_equals_its_unrolled_network(seed):
    _, model, frames, table = random_case(seed)
    names = [f"{name}_{t}" for t in range(4) for name in "bd"]
    row, static = pd.DataFrame([frames.ravel()], columns=names), model.unroll(4)
    assert_allclose(model.score_samples([table]), static.score_samples(row), atol=1e-10)
    marginals = static.marginals(row)
    expected = np.vstack([marginals[f"a_{t}"] for t in range(4)])
    assert_allclose(model.predict_proba([table], "a")[0], expected, atol=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_em_step_equals_enumerated_counts(seed):
    nodes, _, frames, table = random_case(seed)
    values, prior = enumerate_all(nodes, 4)
    joint = given(values, prior, frames)
    fitted = DBN(nodes, prior=0, max_iter=1).fit([table])
    for node in nodes:
        parents = [p if isinstance(p, tuple) else (p, 0) for p in node.parents]
        family, counts = [*parents, (node.name, 0)], np.zeros(node.table.shape)
        for t in range(-min(lag for _, lag in family), 4):
            # A gap in a node with no children says nothing, and is not counted.
            if node.name in "bd" and np.isnan(frames[t, "bd".index(node.name)]):
                edges = [
                    p if isinstance(p, str) else p[0] for n in nodes for p in n.parents
                ]
                if node.name not in edges:
                    continue
            at = [values[:, t + lag, "abcd".index(p)] for p, lag in family]
            np.add.at(counts, tuple(at), joint)
        used = counts.sum(axis=-1) > 0
        expected = counts[used] / counts[used].sum(axis=-1, keepdims=True)
        assert_allclose(fitted.tables_[node.name][used], expected, atol=1e-9)


def test_samples_follow_the_template():
    nodes = random_template(3)
    model = DBN.from_params(structure=nodes, columns=["b", "d"])
    X, paths = model.sample(3000, 3, node=list("abcd"), random_state=0)
    drawn = np.stack(paths)
    assert_array_equal(np.stack(X), drawn[..., 1::2])
    values, joint = enumerate_all(nodes, 3)
    drawn, values = drawn.reshape(3000, -1), values.reshape(len(values), -1)
    assert_allclose(drawn.T @ drawn / 3000, values.T * joint @ values, atol=0.035)


@pytest.mark.filterwarnings("ignore:The training data never visit")
@pytest.mark.parametrize("n_states", [3, 250])
def test_training_equals_that_of_the_hmm(n_states):
    """The larger chain is stored sparse, and its long sequence goes in pieces."""
    rng = np.random.default_rng(0)
    X = [rng.normal(size=(n, 2)).cumsum(axis=0) % 7 for n in (3000, 1, 40)]
    transmat = rng.dirichlet(np.ones(n_states), n_states)
    transmat *= abs(np.subtract.outer(*[np.arange(n_states)] * 2)) < 3
    transmat /= transmat.sum(axis=1, keepdims=True)
    start = np.full(n_states, 1 / n_states)
    own = {
        "means": 7 * rng.random((n_states, 2)),
        "covariances": np.ones((n_states, 2)),
    }
    init = own | {"transmat": transmat, "startprob": start}
    expected = GaussianHMM(n_states, init=init, max_iter=3, tol=0).fit(X)
    model = DBN(hmm(n_states, transmat, start, init=own), max_iter=3, tol=0).fit(X)
    assert_allclose(model.history_, expected.history_, rtol=1e-10)
    assert_allclose(model.tables_["state"], expected.transmat_, atol=1e-8)
    assert_array_equal(model.predict(X, "state")[0], expected.predict(X)[0])
    assert_allclose(model.forecast(X[1:], 2), expected.forecast(X[1:], 2))
    assert model.bic(X) == pytest.approx(expected.bic(X))


def test_mixed_emissions_reach_the_optimum_of_streams():
    rng = np.random.default_rng(0)
    frames, levels = two_levels()
    words = np.where(rng.random(200) < 0.2 + 0.6 * levels, "up", "down")
    X = [
        pd.DataFrame({"x": frames[:, 0], "n": rng.poisson(1 + 3 * levels), "w": words})
    ]
    X[0].loc[5, ["x", "w"]] = None
    kinds = {"x": "gaussian", "n": "poisson", "w": "categorical"}
    nodes = [hmm()[0], *(Node(k, "state", emission=v) for k, v in kinds.items())]
    model = DBN(nodes, random_state=0).fit(X)
    streams = {k: Stream(k, v) for k, v in kinds.items()}
    expected = MultiStreamHMM(2, streams, random_state=0).fit(X)
    assert model.score(X) == pytest.approx(expected.score(X), abs=0.05)
    assert model.impute(X)[0][5, 2] == "down"
    assert np.isfinite(model.score([X[0].assign(w="sideways")]))


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_every_seed_finds_two_levels(scale):
    frames, levels = two_levels()
    for seed in range(4):
        path = DBN(random_state=seed).fit([frames * scale]).predict([frames * scale])
        assert (path[0][:, 0] == levels).mean() > 0.98


@pytest.mark.parametrize("n_mix", [1, 2])
def test_an_outlier_takes_no_state(n_mix):
    frames, levels = two_levels(2)
    frames[10] = 50
    path = DBN(hmm(n_mix=n_mix), random_state=0).fit([frames]).predict([frames])
    assert (path[0][:, 0] == levels).mean() > 0.98


def test_left_right_start_follows_time():
    rng = np.random.default_rng(0)
    X = np.repeat([0, 4, 8, 12], 10)[:, None] + rng.normal(size=(10, 40, 1))
    model = DBN(hmm(4, left_right(4), 0)).fit(X)
    assert_allclose(model.emissions_["frame"]["means"].ravel(), [0, 4, 8, 12], atol=0.3)
    mixed = DBN(hmm(4, left_right(4), 0, n_mix=2)).fit(X)
    expected = GMMHMM(4, 2, topology="left-right").fit(X)
    assert mixed.score(X) == pytest.approx(expected.score(X), abs=0.5)


def test_symbols_reach_the_optimum_of_the_categorical_hmm():
    truth = CategoricalHMM.from_params(
        startprob=[0.5, 0.5],
        transmat=[[0.95, 0.05], [0.1, 0.9]],
        emissionprob=[[0.4, 0.4, 0.1, 0.1], [0.1, 0.1, 0.4, 0.4]],
    )
    codes = truth.sample(5, 200, random_state=0)[0]
    X = ["".join("ACGT"[k] for k in np.ravel(own)) for own in codes]
    model = DBN([hmm()[0], Node(0, "state")], random_state=0).fit(X)
    assert model.states_[0] == list("ACGT")
    assert model.score(X) > truth.score(codes)


def speakers():
    rng, who = np.random.default_rng(0), np.arange(20) % 2
    steps = np.repeat([0.0, 6.0], 10)[:, None]
    X = [steps + rng.normal([0, 3 * k], size=(20, 2)) for k in who]
    template = [
        Node("state", ("state", -1), 2, table=left_right(2), initial=0),
        Node("who", ("who", -1), ["ann", "bob"], function=["ann", "bob"]),
        Node("frame", ["state", "who"], emission="gaussian"),
    ]
    return X, np.array(["bob", "ann"])[who], template


def test_a_constant_node_finds_groups_of_sequences():
    X, who, template = speakers()
    found = np.stack(DBN(template, random_state=0).fit(X).predict(X, "who"))
    assert (found == who[:, None]).mean() in (0, 1)


@pytest.mark.parametrize("n_known", [2, 20])
def test_a_node_may_be_observed_in_training_only(n_known):
    X, who, template = speakers()
    known = [*who[:n_known], *[None] * (20 - n_known)]
    by_states = DBN(template, random_state=0).fit(X, states={"who": known})
    assert (np.stack(by_states.predict(X, "who")) == who[:, None]).all()
    tables = [pd.DataFrame(frames, columns=["u", "v"]) for frames in X]
    labelled = [table.assign(who=name) for table, name in zip(tables, known)]
    by_column = DBN(template, random_state=0).fit(labelled)
    assert_allclose(by_column.score_samples(tables), by_states.score_samples(X), 1e-6)


def test_two_chains_are_told_apart():
    rng = np.random.default_rng(0)
    a, b = (np.cumsum(rng.random(600) < 0.05) % 2 for _ in range(2))
    X = [np.column_stack([6 * a + 2 * b, 3 * b]) + 0.5 * rng.normal(size=(600, 2))]
    chains = [Node(name, (name, -1), 2) for name in "ab"]
    model = DBN([*chains, Node("x", ["a", "b"], emission="gaussian")], random_state=0)
    cells = pd.crosstab(model.fit(X).predict(X)[0] @ [2, 1], 2 * a + b).to_numpy()
    assert cells.max(axis=0).sum() > 590 and len(set(cells.argmax(axis=0))) == 4


def test_an_emission_with_a_lagged_parent_has_its_own_first_frame():
    nodes = [
        Node("u", states=2, conditional=True),
        Node("x", ("u", -1), emission="gaussian"),
    ]
    own = {"means": [[0.0], [5.0], [-9.0]], "covariances": np.ones((3, 1))}
    model = DBN.from_params(structure=nodes, columns=["u", "x"], emissions={"x": own})
    X = [pd.DataFrame({"u": [1, 0, 1], "x": [-9.0, 5.0, 0.0]})]
    assert model.score(X) == pytest.approx(-1.5 * np.log(2 * np.pi))


def test_em_never_falls_with_switches_trees_and_shared_tables():
    rng = np.random.default_rng(0)
    X = [rng.integers(3, size=(60, 2)).cumsum(axis=0) // 4 % 3 for _ in range(3)]
    nodes = [
        Node("s", states=2),
        Node("a", states=2, switch="s", cases=[("a", -1), ("a", -2)]),
        Node(0, ["a", (0, -1)], 3, tree=3),
        Node(1, ("a", -1), 3, share="same"),
        Node("unseen", "a", 3, share="same"),
    ]
    model = DBN(nodes, max_iter=15, tol=0, random_state=0).fit(X)
    assert np.diff(model.history_[1:]).min() > -1e-8
    assert_array_equal(model.tables_[1], model.tables_["unseen"])
    assert len(np.unique(model.tables_[0].reshape(-1, 3), axis=0)) <= 3


def test_gradients_equal_finite_differences():
    nodes, model, _, table = random_case(1)
    engine = model._model()
    statistics = engine.statistics(model._pack([table], reset=False), pooled=False)
    labels = engine.gradient_labels([])["tables"]
    gradient = dict(zip(labels, engine.gradient(statistics, "tables", False)[0]))
    for node in nodes:
        for cell in np.ndindex(node.table.shape):
            moved = node.table.copy()
            moved[cell] *= np.exp(1e-6)
            tables = {node.name: moved / moved.sum(axis=-1, keepdims=True)}
            other = DBN.from_params(structure=nodes, columns=["b", "d"], tables=tables)
            slope = (other.score([table]) - model.score([table])) / 1e-6
            label = "_".join(map(str, (node.name, *cell)))
            assert gradient[label] == pytest.approx(slope, abs=1e-5)


def test_classifiers_score_spaces_and_searches_take_it():
    X, who, template = speakers()
    plain = DBN([template[0], Node("frame", "state", emission="gaussian")])
    grid = {"estimator__structure__frame__n_mix": [1, 2], "criterion": ["ml", "mmi"]}
    search = GridSearchCV(GenerativeClassifier(plain), grid, cv=2, error_score="raise")
    assert search.fit(X, who).cv_results_["mean_test_score"].min() == 1
    assert plain.structure[1].n_mix == 1
    space = FisherScoreSpace(DBN(template, random_state=0), wrt=["means", "tables"])
    assert space.fit_transform(X).shape == (20, len(space.get_feature_names_out()))


def test_streams_and_batches():
    X, _, template = speakers()
    model = DBN(template, random_state=0).fit(X)
    stream = pickle.loads(pickle.dumps(model.stream(node="who")))
    assert_allclose(stream.update(X[0]), model.filter(X[:1], "who")[0])
    online = clone(model).partial_fit(X[:6]).partial_fit(X[6:12]).partial_fit(X[12:])
    assert online.score(X) == pytest.approx(model.score(X), abs=0.5)


def test_deterministic_nodes_cost_only_what_occurs():
    copies = [Node(f"c{k}", "state", 9, function=lambda s: s) for k in range(30)]
    readers = [
        Node(f"r{k}", (f"c{k}", -1), 9, function=lambda s: s, initial=0)
        for k in range(30)
    ]
    X = [two_levels()[0]]
    model = DBN(hmm() + copies + readers, random_state=0).fit(X)
    assert model.score(X) == pytest.approx(GaussianHMM(2).fit(X).score(X), abs=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"structure": [Node("a", "b", 2), Node("b", "a", 2)]}, "cycle"),
        ({"structure": [Node("a", ("z", -1), 2)]}, "unknown parent 'z'"),
        ({"structure": [Node("state"), hmm()[1]]}, "must declare its states"),
        ({"structure": hmm()[:1]}, "leaves out the columns"),
        ({"structure": hmm(table=[[0.5, 0.4], [0, 1]])}, "sums to 0.9"),
        ({"structure": hmm(init={"mean": 0})}, "takes a dict of"),
        ({"structure": [*hmm(), Node("z", "frame", 2)]}, "continuous parent"),
        ({"end": {"state": 2}}, "unknown state 2"),
        ({"end": {"stat": 1}}, "end names 'stat'"),
        ({"structure": hmm(2, np.eye(2), 0), "end": {"state": 1}}, "No path"),
        ({"structure": [Node("state", ("state", -40), 2), hmm()[1]]}, "10\\^12 joint"),
        (
            {"structure": hmm() + [Node(f"c{k}", (f"c{k}", -1), 10) for k in range(4)]},
            "too large.*20,000 joint states.*FactorialHMM",
        ),
    ],
)
def test_errors_name_the_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        DBN(**settings).fit([two_levels()[0]])


def test_a_word_with_tied_phones_is_recovered_and_must_end():
    def word(moves=None, **emission):
        counter = np.minimum(np.arange(4)[:, None] + [0, 1], 3)
        return [
            Node("at", [("at", -1), ("move", -1)], 4, function=counter, initial=0),
            Node("phone", "at", ["a", "b"], function=list("abaa")),
            Node("move", "phone", 2, table=moves),
            Node("x", "phone", emission="gaussian", **emission),
        ]

    end, own = {"at": 2, "move": 1}, {"means": [[0], [3]], "covariances": [[1], [1]]}
    nodes = word([[0.8, 0.2]] * 2, init=own)
    truth = DBN.from_params(structure=nodes, columns=1, end=end)
    X, paths = truth.sample(60, 15, node=["at", "move"], random_state=0)
    assert {tuple(path[-1]) for path in paths} == {(2, 1)}
    model = DBN(word(), end=end).fit(X)
    assert_allclose(model.emissions_["x"]["means"], own["means"], atol=0.2)
    assert model.score_samples([X[0][:2]])[0] == -np.inf
    assert model.predict([np.zeros(3)], "phone")[0].tolist() == list("aba")


def test_mmi_moves_the_tables_of_observed_nodes():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X = [(rng.random(8) < 0.4 + 0.2 * label) * 1 for label in y]
    network = DBN([Node(0, (0, -1))])
    history = GenerativeClassifier(network, criterion="mmi").fit(X, y).history_
    assert history[-1] > history[0]


def test_unvisited_states_are_reported():
    X = np.random.default_rng(0).normal(size=(10, 3, 1))
    with pytest.warns(UserWarning, match=r"never visit.*'frame', 3.*'frame', 4"):
        model = DBN(hmm(5, left_right(5), 0)).fit(X)
    assert np.isfinite(model.score(np.zeros((1, 9, 1))))


def test_impossible_evidence_is_named():
    nodes = [Node(0, (0, -1), 2, table=left_right(2), initial=0)]
    model, X = DBN.from_params(structure=nodes, columns=1), [[0, 1], [0, 1, 0]]
    assert model.score_samples(X).tolist() == [np.log(0.5), -np.inf]
    for call in model.predict, model.predict_proba, model.filter, DBN(nodes).fit:
        with pytest.raises(ValueError, match="Sequence 1 is impossible"):
            call(X)
    with pytest.raises(ValueError, match="0: Sequence 0 of X holds 7"):
        model.score([[0, 7]])


@pytest.mark.parametrize(("kind", "bad"), [("poisson", -1.0), ("bernoulli", 2.0)])
def test_a_value_that_a_node_cannot_emit_is_refused(kind, bad):
    nodes = [Node("s", ("s", -1), 2), Node("x", "s", emission=kind)]
    good, spoiled = [np.arange(8.0) % 2], [np.array([0, 1, bad, 1])]
    fitted = DynamicBayesianNetwork(nodes, max_iter=1).fit(good)
    for call in (fitted.score_samples, fitted.fit):
        with pytest.raises(ValueError, match=f"Sequence 0 of X contains {bad:g}"):
            call(spoiled)
