"""BIF files, against the independent reader in pyAgrum."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pyagrum
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from skgm.graphical import BayesianNetwork, Node
from skgm.io import read_bif, write_bif
from tests.fuzzing import fuzz

GARDEN = """network garden {
}
variable wet { type discrete [ 2 ] { yes, no }; }
variable sky { type discrete [ 3 ] { sun, cloud, rain }; }
variable hose { type discrete [ 2 ] { on, off }; }
variable mud { type discrete [ 2 ] { yes, no }; }
probability ( sky ) { table 0.5, 0.3, 0.2; }
probability ( hose | sky ) {
  default 0.0, 1.0;
  (sun) 0.4, 0.6;
}
probability ( wet | sky, hose ) {
  table 0.8, 0.1, 0.85, 0.2, 0.99, 0.9, 0.2, 0.9, 0.15, 0.8, 0.01, 0.1;
}
probability ( mud | wet ) {
  (no) 1e-3, 0.999;
  (yes) 0.7, 0.3;
}
"""


def saved(tmp_path, text):
    path = tmp_path / "garden.bif"
    path.write_bytes(text.encode())
    return path


def assert_same(ours, other):
    assert (ours.parents_, ours.states_) == (other.parents_, other.states_)
    assert ours.columns_ == other.columns_
    for name, table in ours.tables_.items():
        assert_array_equal(table, other.tables_[name])


def assert_as_pyagrum(ours, path):
    theirs = pyagrum.loadBN(str(path))
    assert set(theirs.names()) == set(ours.parents_)
    for name, parents in ours.parents_.items():
        assert list(theirs.variable(name).labels()) == ours.states_[name]
        table = theirs.cpt(name).reorganize([name, *parents[::-1]]).toarray()
        assert_allclose(ours.tables_[name], table, atol=1e-6)


def test_tables_defaults_and_rows(tmp_path):
    network = read_bif(saved(tmp_path, GARDEN))
    assert network.columns_ == ["wet", "sky", "hose", "mud"]
    assert_allclose(
        network.tables_["wet"][..., 0], [[0.8, 0.1], [0.85, 0.2], [0.99, 0.9]]
    )
    assert_allclose(network.tables_["hose"], [[0.4, 0.6], [0, 1], [0, 1]])
    assert_allclose(network.tables_["mud"], [[0.7, 0.3], [0.001, 0.999]])


@pytest.mark.parametrize("name", ["asia", "alarm", "insurance", "hepar2", "win95pts"])
def test_published_networks(name, shared_data, tmp_path):
    network = read_bif(path := shared_data / "bif" / f"{name}.bif")
    assert_as_pyagrum(network, path)
    write_bif(path := tmp_path / "copy.bif", network)
    assert_as_pyagrum(network, path)
    assert_same(network, read_bif(path))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("\n", " "),
        ("network", "\ufeff// Made by hand; { see notes }\nnetwork"),
        (",", " "),
        ("network garden {\n}\n", ""),
        ("sun, cloud,", "sun, /* (a, b) */ cloud, // c }\n"),
        (" | ", " "),
        ("sky", '"sky"'),
        ("garden", '"my garden"'),
        ("[ 2 ] ", "[2]"),
        ("; }", "; /* a\n; } comment */ }"),
        ("; }", '; property "url = http://a;b" ; property at = (1, 2); }'),
        ("; }", '; property size = 5" wide; }'),
        (" 0.", " ."),
        ("default 0.0, 1.0;\n  (sun) 0.4, 0.6;", "(sun) 0.4, 0.6; default 0 1;"),
    ],
)
def test_other_spellings(old, new, tmp_path):
    clean = read_bif(saved(tmp_path, GARDEN))
    assert_same(clean, read_bif(saved(tmp_path, GARDEN.replace(old, new))))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (GARDEN, "", "line 1: the network has no variables"),
        ("network", "<?xml", "XMLBIF"),
        ("[ 3 ]", "[ 4 ]", "line 4: 'sky' declares 4 states, but lists 3"),
        ("cloud", "sun", "line 4: 'sky' lists a state twice"),
        ("variable mud", "variable wet", "line 6: 'wet' is declared twice"),
        ("discrete", "continuous", "line 3: expected 'discrete'"),
        ("(sun)", "(fog)", "line 10: 'sky' has no state 'fog'"),
        ("(sun)", "(sun, on)", "line 10: expected a state of each"),
        ("| sky )", "| air )", "line 8: 'air' is an unknown variable"),
        ("0.4, 0.6", "0.4, 0.5", "line 8: .*sums to 0.9 given sky=sun"),
        ("0.4, 0.6", "0,4, 0,6", "line 10: 'hose' needs 2 probabilities here, not 4"),
        ("0.4, 0.6", "-0.4, 1.4", "line 10: expected a probability"),
        ("0.4, 0.6", "nan, 0.6", "line 10: expected a probability"),
        ("default 0.0, 1.0;", "", r"line 8: 'hose' has no probabilities for \(cloud\)"),
        ("(no)", "(yes)", "line 17: 'mud' has a second entry"),
        ("( mud |", "( hose |", "line 15: 'hose' has a second probability block"),
        ("probability ( sky )", "//", "line 4: 'sky' has no probability block"),
        (
            "( sky ) { table",
            "( sky | mud ) { default",
            "cycle: 'wet' -> 'mud' -> 'sky'",
        ),
        pytest.param("sun,", "/* " * 50_000, "line 4: nothing closes", id="comments"),
        ("variable mud", "/* variable mud", "line 6: nothing closes"),
        ("0.7, 0.3;\n}", "0.7, 0.3;", "line 17: .* the end of the file"),
    ],
)
def test_errors_name_the_line_and_cause(old, new, message, tmp_path):
    with pytest.raises(ValueError, match=f"garden.bif.*{message}"):
        read_bif(saved(tmp_path, GARDEN.replace(old, new)))


def test_a_default_cannot_ask_for_a_huge_table(tmp_path):
    names = [f"v{k}" for k in range(30)]
    rest = " ".join(names[1:])
    text = "network n {}" + "".join(
        f"variable {name} {{ type discrete [2] {{ a b }}; }}"
        f"probability ( {name} {rest * (name == 'v0')} ) {{ default 0 1; }}"
        for name in names
    )
    with pytest.raises(ValueError, match="limits are 67,108,864 probabilities"):
        read_bif(saved(tmp_path, text))


def test_damaged_files(tmp_path):
    fuzz(read_bif, saved(tmp_path, GARDEN))


def test_odd_names_survive_and_pyagrum_reads_them(tmp_path):
    odd = [
        "a b",
        "",
        '"',
        "x;}\n",
        "//",
        "é雨",
        "table",
        "_%41",
        "%41",
        "0.5",
        "1e5",
        "~",
    ]
    odd += ["7", "-1", "1st", "2e", "3E-2", "a.b-c", "-", "<5", "a,b|c", "\0"]
    network = BayesianNetwork.from_params(
        structure={name: odd[:k][-1:] for k, name in enumerate(odd)},
        states=dict.fromkeys(odd, odd),
        tables={
            n: np.eye(len(odd)) if k else np.eye(len(odd))[0] for k, n in enumerate(odd)
        },
    )
    write_bif(path := tmp_path / "odd.bif", network)
    assert_same(network, read_bif(path))
    assert pyagrum.loadBN(str(path)).sizeArcs() == len(odd) - 1


def test_a_fitted_network_scores_the_same_after_writing(tmp_path):
    X = np.random.default_rng(0).integers(3, size=(50, 3))
    nodes = [Node("h", states=2), Node(2, "h"), Node(0, [2, 1], tree=2), Node(1)]
    network = BayesianNetwork(nodes, random_state=0).fit(X)
    write_bif(path := tmp_path / "fitted.bif.gz", network)
    rows = np.column_stack([X, np.full(len(X), np.nan)])
    assert_allclose(read_bif(path).score_samples(rows), network.score_samples(X))


@pytest.mark.parametrize(
    "states",
    [
        ["very low", "so so", "very high"],
        ["(0, 2.5]", "(2.5, 5]", "[5, inf)"],
        ["sun (full)", "cloud [thin]", "rain"],
        ["très beau", "雨", "25 ℃"],
        ["1) sun", "2) cloud", ":-("],
    ],
)
def test_states_with_spaces_and_brackets(states, tmp_path):
    text = GARDEN.replace("sun, cloud, rain", ", ".join(states))
    text = text.replace("(sun)", f"({states[0]})")
    rows = [
        f"({sky}, {hose}) {k / 8}, {1 - k / 8}; // (a note)\n"
        for k, (sky, hose) in enumerate(product(states, ["on", "off"]))
    ]
    network = read_bif(saved(tmp_path, re.sub("table 0.8.*", "".join(rows), text)))
    assert network.states_["sky"] == states
    assert_allclose(network.tables_["hose"], [[0.4, 0.6], [0, 1], [0, 1]])
    assert_allclose(network.tables_["wet"][..., 0].ravel(), np.arange(6) / 8)


def test_variables_with_spaces_and_brackets(tmp_path):
    text = GARDEN.replace("sky", "the sky (am)").replace("hose", "garden hose")
    network = read_bif(saved(tmp_path, text))
    assert network.parents_["wet"] == ["the sky (am)", "garden hose"]


def test_a_file_from_pgmpy_with_no_network_block(shared_data):
    network = read_bif(shared_data / "formats" / "no_network_block.bif")
    assert len(network.parents_) == 11
    assert_allclose(network.tables_["Erk"][0, 0], [1 / 9, 5 / 6, 1 / 18])


@pytest.mark.parametrize("names", [["age", "size", "dose"], [0, 1, 2]])
def test_a_network_read_back_takes_its_own_table(names, tmp_path):
    rng = np.random.default_rng(0)
    columns = [
        pd.cut(rng.normal(size=60), 3),
        rng.integers(2, size=60),
        pd.Categorical(rng.choice([1e-5, 0.5], 60)),
    ]
    X = pd.DataFrame(dict(zip(names, columns)))
    network = BayesianNetwork([names[:2], names[1:]]).fit(X)
    write_bif(path := tmp_path / "own.bif", network)
    copy, X = read_bif(path), X.mask(rng.random(X.shape) < 0.2)
    assert_allclose(copy.score_samples(X), network.score_samples(X))
    pd.testing.assert_frame_equal(copy.impute(X), network.impute(X))


def test_what_cannot_be_written_leaves_the_file_alone(tmp_path):
    path = saved(tmp_path, GARDEN)
    for column, message in (
        ([0.5, 1.2], "continuous"),
        ([1, "1"], "not distinct as text"),
    ):
        with pytest.raises(ValueError, match=message):
            write_bif(path, BayesianNetwork().fit(pd.DataFrame({"x": column})))
    with pytest.raises(NotFittedError):
        write_bif(path, BayesianNetwork())
    assert path.read_text() == GARDEN
