import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

from skgm.graphical import BayesianNetwork, DynamicBayesianNetwork, Node
from skgm.io import read_bif
from skgm.plot import NetworkDisplay
from skgm.sequence import GaussianHMM

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.integers(2, size=(40, 3)), columns=["a", "b", r"$\c$"])


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def shaded(display):
    colors = {n: t.get_bbox_patch().get_facecolor() for n, t in display.nodes_.items()}
    return {name for name, color in colors.items() if to_hex(color) != "#ffffff"}


def test_kinds_of_nodes_and_arrows():
    nodes = [
        Node("h", "a", 2, function=[1, 0]),
        Node("b", switch="h", cases=["a", []]),
        Node("a"),
        ("b", r"$\c$"),
    ]
    display = NetworkDisplay.from_estimator(BayesianNetwork(nodes).fit(TABLE))
    display.figure_.canvas.draw()
    arrows = display.arrows_
    assert set(arrows) == {("a", "h"), ("h", "b"), ("a", "b"), ("b", r"$\c$")}
    assert [e for e in arrows if arrows[e].get_linestyle() == "--"] == [("h", "b")]
    assert [e for e in arrows if arrows[e].get_linewidth() > 1] == [("a", "h")]
    assert shaded(display) == set(TABLE)


@pytest.mark.parametrize("structure", [None, "tan", [("y", "a")]])
def test_classifiers(structure):
    model = BayesianNetwork(structure, target="y").fit(TABLE, TABLE.a ^ TABLE.b)
    display = NetworkDisplay.from_estimator(model)
    assert set(display.arrows_) == set(model.to_networkx().edges)
    assert shaded(display) == {*TABLE, "y"}


def test_a_template_is_unrolled():
    model = DynamicBayesianNetwork(random_state=0).fit([rng.normal(size=30)])
    display = NetworkDisplay.from_estimator(model, n_frames=2)
    frames = {("frame", 0), ("frame", 1)}
    emitted = {(("state", t), ("frame", t)) for t in (0, 1)}
    assert set(display.arrows_) == {(("state", 0), ("state", 1)), *emitted}
    assert shaded(display) == frames
    assert len(NetworkDisplay({"q": [("q", -2)]}).plot().arrows_) == 2


def test_parents_are_above_and_no_nodes_overlap(shared_data):
    display = NetworkDisplay.from_estimator(read_bif(shared_data / "bif" / "alarm.bif"))
    display.figure_.canvas.draw()
    boxes = {n: text.get_window_extent() for n, text in display.nodes_.items()}
    assert all(boxes[parent].y0 > boxes[child].y1 for parent, child in display.arrows_)
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes.values(), 2))


def test_errors():
    with pytest.raises(TypeError, match="needs parents_"):
        NetworkDisplay.from_estimator(GaussianHMM(1).fit([rng.normal(size=9)]))
    with pytest.raises(ValueError, match="over the limit"):
        NetworkDisplay({"q": [("q", -1)]}).plot(n_frames=10**9)
