"""HTK's standard lattice format."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from skgm.io import read_slf, read_word_network, write_slf
from skgm.recognition import ConfusionNetwork, Lattice, WordNetwork
from tests.fuzzing import fuzz

ON_LINKS = """# a comment
VERSION=1.0
UTTERANCE="two words"
base=10 lmscale=2 wdpenalty=-1 acscale=0.5 prscale=3
N=4 L=4
I=0 t=0.00
I=1 t=0.29
I=2 t=0.30
I=3 t=0.57
J=0 S=0 E=1 W='em a=-4 l=-1 r=-1
J=1 S=0 E=2 W="a b" a=-6 l=-2
J=2 S=1 E=3 W=!NULL a=-2
J=3 S=2 E=3 W=!NULL a=-2 d=:sil,0.27:
"""
ON_NODES = """base=10 lmscale=2 wdpenalty=-1 acscale=0.5 prscale=3 tscale=0.01
NODES=4 LINKS=4
I=3 time=57 WORD=!NULL
I=0 time=0
I=1 time=29 WORD=\\'em
I=2 time=30 WORD=a\\040b
J=1 START=0 END=2 acoustic=-6 language=-2
J=0 START=0 END=1 acoustic=-4 language=-1 r=-1
J=2 START=1 END=3 acoustic=-2
J=3 START=2 END=3 acoustic=-2
"""


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "a.lat").write_bytes(text.encode())
        return tmp_path / "a.lat"

    return save


@pytest.mark.parametrize(
    "text",
    [ON_LINKS, ON_NODES, "\ufeff" + ON_LINKS.replace("\n", " \r\n\r\n")],
    ids=["links", "nodes", "windows"],
)
def test_fields_and_scales(saved, text):
    lattice = read_slf(saved(text))
    assert lattice.words.tolist() == ["'em", "a b", None, None]
    assert lattice.times.tolist() == [0, 29, 30, 57]
    assert_allclose(lattice.scores / np.log(10), [-8, -8, -1, -1])
    muted = read_slf(saved(text), null_words=["'em"])
    assert muted.words[0] is None
    assert_allclose(muted.scores, lattice.scores)


def test_plain_probabilities_and_named_ends(saved):
    text = """base=0 start=2 end=0 N=4 L=3
    I=0 W=c\nI=1 W=b\nI=2 W=a\nI=3 W=stranded
    J=0 S=2 E=1 l=0.5\nJ=1 S=1 E=0 a=0.25\nJ=2 S=2 E=3
    """
    [(score, words)] = read_slf(saved(text)).n_best(5)
    assert (np.exp(score), words) == (pytest.approx(0.125), ["a", "b", "c"])


def test_odd_words_and_all_digits_survive(tmp_path):
    words = ["", " ", "a b", "'em", "'a'", '"', "a\\", "\\101", "#", "W=x", "1", "<s>"]
    words += ["a\nJ=9", "\r\t\0", "naïve", "\n語", "\u2028", "\xa0", "\ufeff", None]
    nodes = np.arange(len(words) + 1)
    lattice = Lattice(
        nodes[:-1],
        nodes[1:],
        words,
        times=nodes * 7,
        acoustic=-np.sqrt(nodes[1:]),
        language=-1e-9 / nodes[1:],
        lm_scale=1 / 3,
        insertion_penalty=2.5,
    )
    write_slf(tmp_path / "a.lat.gz", lattice, frame_period=0.0125)
    again = read_slf(tmp_path / "a.lat.gz", frame_period=0.0125)
    assert_equal(vars(again), vars(lattice))


@pytest.mark.parametrize("word", ["!NULL", 7])
def test_word_that_cannot_be_written_leaves_the_old_file(saved, word):
    path = saved(ON_LINKS)
    with pytest.raises((ValueError, TypeError), match=str(word)):
        write_slf(path, Lattice([0], [1], [word]))
    assert path.read_text() == ON_LINKS


def test_networks_and_empty_lattices_survive(tmp_path):
    network = WordNetwork([0, 1], [1, 0], ["a", None], scores=[-1, -2], start=0, end=1)
    for graph, read in (network, read_word_network), (Lattice([], [], []), read_slf):
        write_slf(tmp_path / "a.slf", graph)
        assert_equal(vars(read(tmp_path / "a.slf")), vars(graph))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("S=2 E=3", "S=2 E=0", r"cycle.*\[0, 2, 0\]"),
        ("S=2 E=3", "S=2 E=4", "line 13: E=4"),
        ("S=2 E=3", "S=2", "line 13: .*no E="),
        ("J=3", "J=2", "line 13: J=2 comes twice"),
        ("a=-6", "a=-6,5", "line 11: a= needs a number"),
        ("a=-6", "a=nan", "line 11: a= needs a number"),
        ('"a b"', "a b", "line 11: expected name=value"),
        ("L=4", "L=999999999", "4 of its 999999999 links"),
        ("N=4 L=4", "", "line 6: N= and L="),
        ("base=10", "base=1", "line 4: 1 is no base"),
        ("base=10", "base=0", "negative"),
        ("t=0.29", "t=0.9", "back in time"),
        ("t=0.29", "", "Node 1 has no time"),
        ("t=0.29", "t=0.29 W=other", "Link 0.*different words"),
        ("t=0.29", "L=digits", "line 7: sub-lattices"),
        ("0.27:\n", "0.27:\nVERSION=1.0", "line 14: .*one lattice"),
        ("J=3", ".\nJ=3", "line 14: .*one lattice"),
        ("I=3 t=0.57", "", "3 of its 4 nodes"),
        (ON_LINKS, "", "no N= and L="),
    ],
    ids=range(19),
)
def test_malformed_file(saved, old, new, message):
    with pytest.raises(ValueError, match=rf"a\.lat.*{message}"):
        read_slf(saved(ON_LINKS.replace(old, new)))


@pytest.mark.parametrize("text", [ON_LINKS, ON_NODES], ids=["links", "nodes"])
def test_fuzzing(saved, text):
    def use(path):
        network = ConfusionNetwork.from_lattice(read_slf(path).prune(50))
        assert_allclose([sum(slot.values()) for slot in network.slots], 1)

    fuzz(use, saved(text))
    fuzz(read_word_network, saved(text))


@pytest.mark.parametrize(
    ("name", "n_nodes", "n_arcs"),
    [
        ("AMI-3E0501_u3005_134168_134318.lat.gz", 920, 1560),
        ("AMI-3E0501_u3005_134465_134730.lat.gz", 834, 1410),
        ("AMI-3E0501_u3005_137775_137928.lat.gz", 1004, 1707),
        ("words_on_links.slf", 24, 39),
    ],
)
def test_real_lattices(shared_data, name, n_nodes, n_arcs):
    lattice = read_slf(shared_data / "formats" / name)
    assert (lattice.n_nodes, len(lattice.words)) == (n_nodes, n_arcs)
    starts, ends = lattice.times[lattice.sources], lattice.times[lattice.targets]
    cuts = np.arange(ends.max())[:, None] + 0.5
    for scale in (None, 1.0):
        assert_allclose(
            ((starts < cuts) & (cuts < ends)) @ lattice.posteriors(scale), 1
        )
    network = ConfusionNetwork.from_lattice(lattice)
    assert_allclose([sum(slot.values()) for slot in network.slots], 1)
    for _, words in lattice.n_best(50):
        slots = iter(network.slots)
        assert all(any(word in slot for slot in slots) for word in words)


def test_real_network(shared_data):
    path = shared_data / "formats" / "htk_hai_iie" / "net.slf"
    network = read_word_network(path)
    assert (network.n_nodes, len(network.words), network.start) == (8, 12, 7)
    assert set(network.words) == {None, "SIL", "HAI", "IIE"}
    with pytest.raises(ValueError, match=r"net\.slf.*cycle"):
        read_slf(path)


def spans(lattice):
    """The best path's words, with their first and last frames."""
    best = lattice.prune(0)
    starts, ends = best.times[best.sources], best.times[best.targets] - 1
    found = sorted(zip(starts.tolist(), ends.tolist(), best.words), key=lambda s: s[0])
    return [span for span in found if span[2] and span[2][0] != "!"]


def test_start_times_on_nodes(saved):
    text = (
        "N=3 L=2\nI=0 t=0 W=a\nI=1 t=0.2 W=b\nI=2 t=0.5 W=c\nJ=0 S=0 E=1\nJ=1 S=1 E=2"
    )
    expected = [(0, 19, "a"), (20, 49, "b"), (50, 49, "c")]
    assert spans(read_slf(saved(text), node_times="start")) == expected
    path = saved("# Lattice generated by PocketSphinx\n" + text)
    assert spans(read_slf(path)) == expected
    assert (20, 49, "c") in spans(read_slf(path, node_times="end"))


def test_real_sphinx_lattices(shared_data, saved):
    path = shared_data / "formats" / "pocketsphinx_five_five.slf"
    bare = "\n".join(x for x in path.read_text().splitlines() if x[0] != "#")
    for each in (path, saved(bare)):
        assert spans(read_slf(each)) == [(18, 71, "five"), (83, 123, "five")]
    lattice = read_slf(shared_data / "formats" / "sphinx4_correct.slf")
    assert len(lattice.words) == 96
    [arc] = np.flatnonzero(lattice.words == "middle")
    assert lattice.times[[lattice.sources[arc], lattice.targets[arc]]].tolist() == [
        127,
        153,
    ]


def test_no_node_lines_and_a_closing_full_stop(saved):
    text = "N=3 L=2\nJ=0 S=0 E=1 W=no\nJ=1 S=1 E=2 W=way\n.\n"
    assert read_slf(saved(text)).best_path() == ["no", "way"]
    with pytest.raises(ValueError, match="0 of its 3 nodes"):
        read_slf(saved(text.replace(" W=no", "")))


def assert_htk_loads(text):
    """Apply the rules of HTK's lattice reader."""
    lines = [line.split() for line in text.splitlines() if line[0] != "#"]
    rows = [dict(field.split("=") for field in line) for line in lines]
    nodes = {row["I"] for row in rows if "I" in row}
    links, words = [row for row in rows if "J" in row], {}
    for link in links:
        assert words.setdefault(link["E"], link["W"]) == link["W"]
        assert np.isfinite([float(link.get(key, 0)) for key in "al"]).all()
    [_], [end] = nodes - set(words), nodes - {link["S"] for link in links}
    assert words[end] == "!NULL"


@pytest.mark.parametrize("seed", range(20))
def test_htk_can_load_what_is_written(saved, seed):
    rng = np.random.default_rng(seed)
    sources, targets = np.c_[[[0, 1, 3], [1, 3, 4]], rng.integers(0, 6, (2, 6))]
    words = rng.choice(np.array(["a", "b", None]), 9)
    scores = np.r_[-1, -2, -3, -np.inf, -rng.random(5)]
    end = 4 * (seed % 2)
    network = WordNetwork(sources, targets, words, scores=scores, start=0, end=end)
    write_slf(path := saved(""), network)
    assert_htk_loads(path.read_text())

    sources = np.r_[0, 1, 2, 3, rng.integers(0, 3, 5)]
    targets = sources + np.r_[1, 1, 1, 1, rng.integers(1, 3, 5)]
    scores = np.r_[-rng.random(8), -np.inf]
    lattice = Lattice(sources, targets, words, language=scores, insertion_penalty=1)
    write_slf(path, lattice)
    assert_htk_loads(text := path.read_text())
    assert read_slf(path).words.tolist() == words[:8].tolist()
    # Another reader knows nothing of the note on added nodes.
    plain = read_slf(saved(text.replace("# Nodes", "#")))
    assert plain.n_best(99) == lattice.n_best(99)
