import pickle
from copy import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.model_selection import train_test_split

from skgm.preprocessing import (
    LongTable,
    from_channels_first,
    to_channels_first,
    to_long,
)
from skgm.sequence import GaussianHMM


@pytest.fixture
def table():
    columns = {
        "who": [*"babab"],
        "t": [10, 2, 9, 1, 2],
        "x": [5.0, 2.0, 4.0, 1.0, 3.0],
        "y": [*"vuvuv"],
    }
    return pd.DataFrame(columns, index=[7, 7, 3, 0, 1])


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t,
        lambda t: t.convert_dtypes(),
        lambda t: t.set_index(["who", "t"]),
        lambda t: t.assign(t=pd.to_datetime(t["t"], unit="D", utc=True)),
        lambda t: t.assign(t=pd.Categorical(t["t"], ordered=True)),
        lambda t: t.assign(who=pd.Categorical(t["who"], ["unused", "a", "b"])),
    ],
)
def test_unsorted_rows_go_there_and_back(table, change):
    table = change(table)
    long = LongTable(table, id="who", time="t")
    X = long.sequences(["x"])
    assert [x["x"].tolist() for x in X] == [[1, 2], [3, 4, 5]]
    assert long.ids.tolist() == ["a", "b"]
    assert long.labels("y").tolist() == ["u", "v"]
    assert_frame_equal(long.to_rows(X), table[["x"]])
    table["rank"] = long.to_rows([np.array([1, 2]), np.array([3, 4, 5])])
    assert table["rank"].tolist() == [5, 2, 4, 1, 3]


def test_several_ids_and_none(table):
    long = LongTable(table.assign(k=[0, 0, 1, 0, 0]), id=["who", "k"], time="t")
    assert long.ids.tolist() == [("a", 0), ("b", 0), ("b", 1)]
    assert [x.tolist() for x in long.sequences("x")] == [[1, 2], [3, 5], [4]]
    (whole,) = LongTable(table, id=None, time=None).sequences("x")
    assert whole.tolist() == [5, 2, 4, 1, 3]


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_sorting_the_table_later_moves_nothing(table):
    long = LongTable(table, id="who", time="t")
    table.sort_values("x", inplace=True)
    assert long.sequences("x")[1].tolist() == [3, 4, 5]


def test_posteriors_return_to_their_rows(table):
    model = GaussianHMM.from_params(
        startprob=[0.5, 0.5],
        transmat=np.full((2, 2), 0.5),
        means=[[1], [4]],
        covariances=[[0.1], [0.1]],
    )
    long = LongTable(table, id="who", time="t")
    rows = long.to_rows(model.predict_proba(long.sequences("x")), ["low", "high"])
    assert_array_equal(rows["high"] > 0.5, table["x"] > 2.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"t": [9, 2, 9, 1, 2]}, "'b' has several rows at 't' = 9"),
        ({"t": [10, 2, np.nan, 1, 2]}, "time column 't' is missing .* index 3"),
        ({"who": [*"bab", None, "b"]}, "id column 'who' is missing .* index 0"),
        ({"t": ["10", "2", "9", "1", "2"]}, "'t' holds text"),
        ({"t": pd.Categorical(["10", "2", "9", "1", "2"])}, "'t' holds text"),
        ({"y": [*"vuwuv"]}, "'y' changes within sequence 'b'"),
    ],
)
def test_bad_tables(table, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        LongTable(table.assign(**change), id="who", time="t").labels("y")


def test_bad_names_and_results(table):
    with pytest.raises(ValueError, match="'whom' is not among"):
        LongTable(table, id="whom", time="t")
    with pytest.raises(ValueError, match="'a' has 2 rows, but its result has 3"):
        LongTable(table, id="who", time="t").to_rows([[0, 0, 0], [0, 0]])
    with pytest.raises(ValueError, match="'x' is a column already"):
        to_long([table], id="x")


def test_to_long_keeps_ids_times_and_types(table):
    long = LongTable(table, id="who", time="t")
    back = to_long(long.sequences(["x", "y"]), long.ids, id="who", time="t")
    assert_frame_equal(back, table.sort_values("x", ignore_index=True))


def test_channels_first():
    cube = np.arange(24.0).reshape(2, 3, 4)
    assert_array_equal(from_channels_first(cube)[1][2], cube[1, :, 2])
    assert_array_equal(to_channels_first(from_channels_first(cube)), cube)
    assert_array_equal(from_channels_first(cube[0])[1], cube[0, 1][:, None])
    uneven = [cube[0], cube[1, :, :2]]
    assert [x.shape for x in from_channels_first(uneven)] == [(4, 3), (2, 3)]
    assert_array_equal(to_channels_first(from_channels_first(uneven))[1], uneven[1])
    with pytest.raises(ValueError, match="Case 1 of X has 2 channels"):
        from_channels_first([case.T for case in uneven])


def long_table(n_sequences=30):
    cube = np.random.default_rng(0).normal(size=(n_sequences, 6, 2))
    table = to_long(cube, columns=["a", "b"]).sample(frac=1, random_state=0)
    return cube, LongTable(table, id="id", time="time")


def test_a_long_table_is_read_without_a_frame_for_each_sequence(monkeypatch):
    cube, long = long_table(300)
    model = GaussianHMM(2, random_state=0).fit(long.sequences(["a", "b"])[:20])
    assert model.feature_names_in_.tolist() == ["a", "b"]
    expected, made = model.score_samples(to_frames(cube[::-1])), []
    finalize = pd.DataFrame.__finalize__
    monkeypatch.setattr(
        pd.DataFrame,
        "__finalize__",
        lambda *a, **k: made.append(1) or finalize(*a, **k),
    )
    found = model.score_samples(long.sequences(["a", "b"])[::-1])
    assert found.tolist() == expected.tolist() and 0 < len(made) < 20
    with pytest.raises(ValueError, match="feature names"):
        model.score(long.sequences(["b", "a"]))


def to_frames(cube):
    return [pd.DataFrame(rows, columns=["a", "b"]) for rows in cube]


def test_edits_of_a_long_tables_sequences_last():
    cube, long = long_table()
    X = long.sequences(["a", "b"])
    model = GaussianHMM(2, random_state=0).fit(X)
    X[[3, 4]][1].loc[2, "b"] = cube[4, 2, 1] = 9.0
    X[0], cube[0] = X[0] + 1, cube[0] + 1
    X[5:7], cube[5:7] = X[[6, 5]], cube[[6, 5]]
    expected = model.score_samples(to_frames(cube)).tolist()
    assert model.score_samples(X).tolist() == expected
    X[0].columns = ["b", "a"]
    with pytest.raises(ValueError, match="has the columns"):
        model.score(X)


def test_a_long_tables_sequences_change_in_place_and_their_copies_do_not():
    cube, long = long_table()
    X = long.sequences(["a", "b"])
    spare = copy(X)
    np.multiply(X, 2, out=X)
    X[0] = X[1]
    assert [each.to_numpy().tolist() for each in spare] == cube.tolist()
    assert [each.to_numpy().tolist() for each in X[1:]] == (2 * cube[1:]).tolist()


def test_a_long_tables_sequences_serve_as_an_object_array():
    cube, long = long_table()
    X, mask = long.sequences(["a", "b"]), np.arange(30) % 2 == 0
    assert (X.shape, X.size, X.dtype) == ((30,), 30, object)
    for found, expected in [
        (X[mask], cube[mask]),
        (X.tolist(), cube),
        (2 * X, 2 * cube),
        (np.concatenate([X[20:], X[:20]]), np.roll(cube, 10, 0)),
        (pd.DataFrame({"frames": X, "group": mask})["frames"], cube),
        (pickle.loads(pickle.dumps(X)), cube),
        (train_test_split(X, shuffle=False, test_size=5)[1], cube[25:]),
    ]:
        assert [each.to_numpy().tolist() for each in found] == expected.tolist()
    assert len(pd.concat(X)) == 180
