"""How networks read columns: their kinds, values that fit never saw, and gaps."""

from decimal import Decimal
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_equal
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB

from skgm.discriminant import GenerativeClassifier
from skgm.graphical import BayesianNetwork, DynamicBayesianNetwork, MarkovNetwork, Node

both = pytest.mark.parametrize("kind", [BayesianNetwork, MarkovNetwork])
dtypes = pytest.mark.parametrize("dtype", [int, float, "Int64", "Float64", object])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@dtypes
def test_whole_measurements_are_gaussian_in_any_dtype(rng, dtype):
    y = np.arange(200) % 2
    X = rng.normal(100 + 8 * y[:, None], 12, (200, 5)).round().astype(int)
    table = pd.DataFrame(X).astype(dtype)
    network = BayesianNetwork(target="y").fit(table, y)
    expected = GaussianNB(var_smoothing=0).fit(X, y).predict_proba(X)
    assert_allclose(network.predict_proba(table), expected)
    with pytest.raises(ValueError, match="is continuous"):
        MarkovNetwork(target="y").fit(table, y)


@dtypes
def test_codes_and_measurements_from_zero(rng, dtype):
    columns = {
        "even codes": rng.integers(26, size=600),
        "uneven codes": 1 + rng.choice(40, 600, p=rng.dirichlet(np.full(40, 2))),
        "counts": rng.negative_binomial(2, 0.15, 600),
        "ages": rng.integers(18, 80, 600),
        "pixels": rng.integers(256, size=600),
        "mostly zero": rng.integers(10**4, size=600) * (rng.random(600) < 0.1),
    }
    X = pd.DataFrame(columns).astype(dtype)
    assert list(BayesianNetwork().fit(X).states_) == ["even codes", "uneven codes"]
    assert len(MarkovNetwork().fit(X[["even codes"]]).states_["even codes"]) == 26


def test_decimals_are_numbers():
    X = [[Decimal("0.5")], [Decimal("1.5")]]
    assert_allclose(BayesianNetwork().fit(X).variances_[0], 0.25)


@pytest.mark.parametrize("n_values", [19, 20, 21])
@pytest.mark.parametrize("dtype", [int, float])
def test_one_rare_value_does_not_part_the_folds(rng, n_values, dtype):
    X = 100 * np.r_[rng.integers(n_values, size=399), n_values][:, None].astype(dtype)
    assert np.ptp(cross_val_score(BayesianNetwork(), X)) < 0.25


def test_weights_count_as_rows_in_the_kind_of_a_column():
    X, weights = np.arange(21)[:, None], np.r_[np.full(20, 9), 1]
    assert 0 in BayesianNetwork().fit(X, sample_weight=weights).states_
    assert 0 in BayesianNetwork().fit(X.repeat(weights, axis=0)).states_
    assert 0 in BayesianNetwork().fit(X).variances_


@both
def test_other_spellings_of_the_states_are_read(rng, kind):
    y = np.arange(60) % 2
    codes = (rng.random((60, 3)) < 0.2 + 0.6 * y[:, None]).astype(int)
    letters = np.array(["A", "C"])[codes]
    for seen, new in [
        (codes, codes.astype(str)),
        (codes.astype(str), codes),
        (letters, np.char.lower(letters)),
        (letters, np.char.add(" ", letters)),
    ]:
        for model in kind(target="y"), GenerativeClassifier(kind()):
            expected = model.fit(seen, y).predict_proba(seen)
            assert_allclose(model.predict_proba(new), expected)
            assert_allclose(model.predict_proba(new[:1]), expected[:1])


def test_spellings_that_could_be_two_states_are_unseen():
    network = BayesianNetwork().fit([["AA", "1"], ["Aa", "2"]])
    assert_allclose(network.score_samples([["aa", "01"]]), 2 * np.log(1 / 3))


@both
@pytest.mark.parametrize(
    ("new", "message"),
    [
        ([[0.5]], "holds 0.5, but its states are the whole numbers 0, 1"),
        ([[1.0], [0.9]], "holds 0.9"),
        ([["yes"]], "No value of column 0 was seen in fit"),
        ([[7], [8], [None]] * 5, "it holds 7, 8, but its states are 0, 1"),
    ],
)
def test_another_kind_of_column_is_refused(kind, new, message):
    X, y = [[0], [1]] * 10, [0, 1] * 10
    for model in kind(target="y"), GenerativeClassifier(kind()):
        with pytest.raises(ValueError, match=message):
            model.fit(X, y).predict(new)
        assert_allclose(model.predict_proba([[7], [8]]), 0.5, atol=1e-3)


@both
@pytest.mark.parametrize("inference", ["exact", "loopy"])
def test_discrete_gaps_are_filled_jointly(kind, inference):
    states = {"a": ["x", "y", "z"], "b": ["p", "q"]}
    a, b = np.array([0.4, 0.3, 0.3]), np.array([[1, 0], [0, 1], [0, 1]])
    if kind is MarkovNetwork:
        network = kind.from_params({("a", "b"): a[:, None] * b}, states)
    else:
        tables = {"a": a, "b": b}
        network = kind.from_params(structure=[("a", "b")], states=states, tables=tables)
    network.set_params(inference=inference)
    filled = network.impute([[None, None], ["z", None], [None, "p"]])
    assert filled.tolist() == [["x", "p"], ["z", "q"], ["x", "p"]]


def test_filled_rows_are_the_likeliest_by_enumeration(rng):
    tables = {k: rng.dirichlet(np.full(3, 0.5), (3,) * min(k, 2)) for k in range(4)}
    structure = {1: [0], 2: [0, 1], 3: [1, 2]}
    network = BayesianNetwork.from_params(structure=structure, tables=tables)
    joint = np.einsum("a,ab,abc,bcd->abcd", *tables.values())
    X = np.array(list(product([0, 2, np.nan], repeat=4)))
    for row, filled in zip(X, network.impute(X).astype(int)):
        free = joint[tuple(slice(None) if np.isnan(x) else int(x) for x in row)]
        assert_allclose(joint[tuple(filled)], free.max())


def test_hidden_nodes_are_summed_out_of_a_filled_row():
    same = [[1, 0], [0, 1], [0, 1]]
    network = BayesianNetwork.from_params(
        structure={"a": ["h"], "b": ["h"]},
        tables={"h": [0.4, 0.3, 0.3], "a": same, "b": same},
    )
    X = pd.DataFrame({"a": [np.nan], "b": [np.nan]})
    assert_equal(network.impute(X).to_numpy(), [[1, 1]])


libraries = pytest.mark.parametrize("make", [pl.DataFrame, pa.table])


@both
@libraries
def test_tables_of_other_libraries(kind, make):
    big = 2**60
    cells = {"id": [big, big + 1, None, big] * 3, "word": ["p", "q", "q", None] * 3}
    network = kind([("id", "word")]).fit(X := make(cells))
    assert network.states_ == {"id": [big, big + 1], "word": ["p", "q"]}
    frame = pd.DataFrame(cells, dtype=object)
    expected = kind([("id", "word")]).fit(frame).score_samples(frame)
    assert_allclose(network.score_samples(X), expected)
    filled = make({"id": [big, big + 1, big + 1, big] * 3, "word": [*"pqqp"] * 3})
    assert network.impute(X).equals(filled)
    assert network.most_probable(X).equals(filled)
    soft = {"word": make({"p": [1.0] * 12, "q": [1.0] * 12})}
    assert_allclose(network.score_samples(X, soft=soft), expected)
    labels = make(cells)["word"]
    classifier = kind(target="y").fit(make({"id": cells["id"]}), labels)
    assert classifier.classes_.tolist() == ["p", "q"]


def test_declared_categories_of_other_libraries():
    sizes = pl.Series(["S", "L", None], dtype=pl.Enum(["S", "M", "L"]))
    assert BayesianNetwork().fit(pl.DataFrame({"a": sizes})).states_ == {"a": [*"SML"]}
    X = pl.DataFrame({"a": sizes, "b": [1, None, 2], "c": [0.5, 1.5, None]})
    filled = BayesianNetwork(categories={"b": "continuous"}).fit(X).impute(X)
    assert filled["a"].dtype == sizes.dtype
    assert_allclose(filled["b", "c"], [[1, 0.5], [1.5, 1.5], [2, 1]], atol=1e-3)
    codes = pa.array(range(0, 3000, 100)).dictionary_encode()
    assert len(BayesianNetwork().fit(pa.table({"a": codes})).states_["a"]) == 30


@libraries
def test_a_dynamic_network_takes_other_libraries(make):
    cells = {"mood": [*"aabbab"], "x": [0.1, 0.2, 5.0, 5.3, -0.1, 4.8]}
    template = [Node("mood", ("mood", -1)), Node("x", "mood", emission="gaussian")]
    network = DynamicBayesianNetwork(template).fit([make(cells)])
    assert [*network.predict([make({"x": cells["x"]})], "mood")[0]] == cells["mood"]


@both
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_dates_are_not_features(kind, make):
    days = np.arange(30).astype("M8[D]").astype("M8[ns]")
    with pytest.raises(ValueError, match="'day' holds 30 dates"):
        kind().fit(make({"day": days}))
    network = kind().fit(make({"day": days[:2]}))
    assert [day.day for day in network.states_["day"]] == [1, 2]


@both
def test_a_list_of_masked_rows_keeps_its_mask(kind):
    X = np.ma.masked_equal([[0, 1], [1, 9], [9, 0]], 9)
    assert kind().fit(list(X)).states_ == {0: [0, 1], 1: [0, 1]}


@both
def test_rows_that_show_nothing_count_for_nothing(rng, kind):
    X = rng.integers(2, size=(40, 2)).astype(float)
    padded = np.vstack([X, np.full((400, 2), np.nan)])
    network, other = kind([(0, 1)]).fit(X), kind([(0, 1)]).fit(padded)
    expected = -2 * network.score_samples(X).sum() + 3 * np.log(40)
    assert_allclose([network.bic(padded), other.bic(X)], expected)
    assert other.n_samples_seen_ == 40


def test_rows_that_show_only_conditions_count_for_nothing(rng):
    X = rng.normal(size=(50, 2))
    X[20:, 1] = np.nan
    network = BayesianNetwork([Node(0, conditional=True), (0, 1)]).fit(X)
    assert_allclose(network.bic(X) - network.aic(X), 3 * (np.log(20) - 2))
    assert_allclose(network.coefs_[1], np.polyfit(*X[:20].T, 1)[0])
