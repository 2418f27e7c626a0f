"""The examples run on the real data, and find what is known of them."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from skgm import datasets

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(shared_data, tmp_path, monkeypatch):
    def run(name, *files):
        picture = tmp_path / "picture.png"
        paths = [str(shared_data / file) for file in files]
        monkeypatch.setattr(sys, "argv", [name, *paths, str(picture)])
        found = runpy.run_path(str(EXAMPLES / name))
        assert plt.imread(picture).std() > 0
        return found

    yield run
    plt.close("all")


def test_gnp_regimes_match_dated_recessions(run):
    found = run("gnp_regimes.py", "classics/hamilton_gnp.csv")
    growth = found["growth"]
    path = found["model"].predict([growth])[0]
    regime = dict(zip(growth.index.astype(str), (found["names"][s] for s in path)))
    assert {regime[q] for q in ("1958Q1", "1974Q4", "1982Q1")} == {"recession"}
    assert {regime[q] for q in ("1955Q2", "1965Q1", "1984Q1")} == {"expansion"}


def test_a_short_eruption_never_follows_another(run):
    model = run("old_faithful.py", "classics/geyser.csv")["model"]
    short = model.means_[:, 1].argmin()
    assert model.means_[short, 1] == pytest.approx(2, abs=0.2)
    assert model.transmat_[short, short] < 0.01


@pytest.mark.slow
def test_tagging(run, capsys):
    run("tagging.py", "text/ewt_pos.train.tsv.xz", "text/ewt_pos.test.tsv.xz")
    assert float(re.search(r"([\d.]+)%", capsys.readouterr().out)[1]) >= 90


@pytest.mark.slow
def test_every_graph_tells_two_digits_apart(run, monkeypatch, shared_data):
    data = datasets.load_sequences(shared_data / "fsdd_mfcc.npz", "train")
    chosen = (data.target < 2).nonzero()[0][::4]
    data.update({name: data[name][chosen] for name in ("data", "target", "groups")})
    monkeypatch.setattr(datasets, "load_sequences", lambda *_: data)
    errors = run("hidden_speaker.py", "fsdd_mfcc.npz")["errors"]
    assert errors.shape == (4, 2)
    assert (errors.to_numpy() < 35).all()


@pytest.mark.slow
def test_every_family_tells_two_digits_apart(run, monkeypatch, shared_data):
    data = datasets.load_sequences(shared_data / "fsdd_mfcc.npz", "train")
    chosen = (data.target < 2).nonzero()[0][::2]
    data.update({name: data[name][chosen] for name in ("data", "target", "groups")})
    monkeypatch.setattr(datasets, "load_sequences", lambda *_: data)
    errors = run("model_families.py", "fsdd_mfcc.npz")["errors"]
    assert errors.shape == (10, 2)
    assert (errors.to_numpy() < 35).all()


def test_market_regimes_differ_in_scale_and_have_heavy_tails(run):
    table = run("market_regimes.py", "statistics/sp500.csv")["summary"].to_frame()
    scales = table.filter(like="scales", axis=0)
    assert scales.upper.min() < scales.lower.max() and table.upper["df[0]"] < 10


def test_elk_far_from_water_settle(run):
    table = run("animal_movement.py", "statistics/elk.csv")["summary"].to_frame()
    assert table.upper["step_means[0, 0]"] < 1 < table.lower["step_means[1, 0]"]
    assert table.lower["transition_coefs[1, 0, 0]"] > 0


@pytest.mark.slow
def test_disease_stages_reach_the_published_likelihood(run):
    summary = run("disease_stages.py", "statistics/cav.csv")["summary"]
    assert summary.aic == pytest.approx(3968.798 + 2 * 7, abs=0.02)


@pytest.mark.slow
def test_speakers_are_found_without_labels(run):
    found = run("unlabelled.py")
    assert found["agreement"] > 0.6
    assert found["area"] > 0.9


@pytest.mark.slow
def test_contributions_point_to_the_motif(run):
    assert run("motif.py")["inside"] > 0.9
