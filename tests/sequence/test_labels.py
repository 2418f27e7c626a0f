"""Known states, the order of unnamed ones, and the scorers."""

import lzma
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.model_selection import GridSearchCV

from skgm import metrics
from skgm._models import _chain_model
from skgm.sequence import GMMHMM, CategoricalHMM, GaussianHMM
from tests.reference import ALL_COVARIANCE_TYPES

TRUTH = {
    "startprob": [0.2, 0.3, 0.5],
    "transmat": [[0.8, 0.1, 0.1], [0.05, 0.9, 0.05], [0.2, 0.1, 0.7]],
    "means": [[4.0], [-4.0], [0.0]],
    "covariances": [[1.0], [0.5], [0.7]],
}


def drawn(n=20, length=40):
    return GaussianHMM.from_params(**TRUTH).sample(n, length, random_state=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("n", "length"), [(20, 40), (1, 30_000)])
def test_full_labels_are_counted_in_one_step(monkeypatch, n, length):
    monkeypatch.setattr(_chain_model, "_LONG_CELLS", 10_000)
    X, paths = drawn(n, length)
    model = GaussianHMM(3).fit(X, states=paths)
    frames, labels, moves = np.concatenate(X), np.concatenate(paths), np.zeros((3, 3))
    for path in paths:
        np.add.at(moves, (path[:-1], path[1:]), 1)
    assert (model.n_iter_, model.converged_) == (1, True)
    assert_allclose(model.transmat_, moves / moves.sum(axis=1, keepdims=True))
    assert_allclose(
        model.startprob_,
        np.bincount([p[0] for p in paths], minlength=3) / n,
        atol=1e-12,
    )
    assert_allclose(model.means_, [frames[labels == k].mean(axis=0) for k in range(3)])
    assert_allclose(
        model.covariances_, [frames[labels == k].var(axis=0) for k in range(3)]
    )


def test_partial_labels_equal_enumeration():
    x, labels = np.array([1.0, -1.0, 2.5, 0.0, -3.0]), [-1, 0, -1, -1, 2]
    paths = np.array(
        [p for p in product(range(3), repeat=5) if p[1] == 0 and p[4] == 2]
    )
    means, variances = np.ravel(TRUTH["means"]), np.ravel(TRUTH["covariances"])
    logs = norm(means[paths], variances[paths] ** 0.5).logpdf(x).sum(axis=1)
    logs += np.log(TRUTH["startprob"])[paths[:, 0]]
    logs += np.log(TRUTH["transmat"])[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    shares = np.einsum("p,ptk->kt", np.exp(logs), np.eye(3)[paths])
    model = GaussianHMM(3, init=TRUTH, max_iter=1).fit([x], states=[labels])
    assert_allclose(model.history_[0], logsumexp(logs))
    assert_allclose(model.means_[:, 0], shares @ x / shares.sum(axis=1))


@pytest.mark.parametrize("model", [GaussianHMM(3), GMMHMM(3, 2)])
@pytest.mark.parametrize("kept", [0.01, 0.5, 1.0])
def test_a_few_labels_name_the_states(model, kept):
    X, paths = drawn()
    rng = np.random.default_rng(0)
    states = [np.where(rng.random(len(path)) < kept, path, -1) for path in paths]
    model.set_params(random_state=0).fit(X, states=states)
    assert metrics.frame_accuracy(paths, model.predict(X)) > 0.97
    assert (np.diff(model.history_) > -1e-8).all()


def test_unlabelled_sequences_teach_new_tokens():
    X, states = (
        ["aab", "abb", "bba"] + ["xbbx", "bxb"] * 5,
        [[0, 0, 1], [0, 1, 1], [1, 1, 0]],
    )
    model = CategoricalHMM(2, random_state=0).fit(X, states=states + [None] * 10)
    assert_array_equal(model.predict(["axb"])[0], [0, 0, 1])


@pytest.mark.parametrize(
    ("states", "match"),
    [
        ([[0, 0, 1]], "each of 2 sequences"),
        ([None, [0, 1]], "sequence 1, which has 3"),
        ([None, [0, 1, 2]], "sequence 1 must be integers from 0 to 1"),
        ([None, [0, 0.5, 1]], "sequence 1 must be integers"),
        ([["a", "b", "b"], None], "sequence 0 must be integers"),
        ([None, [-1, 1, 0]], "sequence 1 start or move"),
    ],
)
def test_bad_labels_are_named(states, match):
    with pytest.raises(ValueError, match=match):
        GaussianHMM(topology="left-right").fit([np.arange(3.0)] * 2, states=states)


@pytest.mark.like_cases(3)
@pytest.mark.parametrize("covariance_type", ALL_COVARIANCE_TYPES)
def test_unnamed_states_come_out_in_order(covariance_type):
    X, paths = drawn(6)
    rng = np.random.default_rng(0)
    X = [np.column_stack([x, rng.normal(size=(len(x), 2))]) for x in X]
    for seed in range(3):
        model = GaussianHMM(3, covariance_type=covariance_type, random_state=seed).fit(
            X
        )
        expected = [np.array([2, 0, 1])[path] for path in paths]
        assert metrics.frame_accuracy(expected, model.predict(X)) > 0.95
        assert model.score_samples(X).sum() > model.history_[-1] - 1e-6
        assert_allclose(
            model.state_occupancy_, np.bincount(np.concatenate(expected)), atol=8
        )


def test_init_keeps_its_order():
    model = GaussianHMM(3, init={"means": TRUTH["means"]}).fit(drawn()[0])
    assert_allclose(model.means_, TRUTH["means"], atol=0.3)


def test_scorers_in_a_grid_search():
    X, paths = drawn(9)
    model, scorer = GaussianHMM(random_state=0), metrics.matched_frame_accuracy_scorer
    search = GridSearchCV(model, {"n_states": [2, 3, 6]}, scoring=scorer, cv=3)
    assert search.fit(X, paths).best_params_ == {"n_states": 3}
    search.set_params(
        param_grid={"n_states": [3]}, scoring=metrics.frame_accuracy_scorer
    )
    assert search.fit(X, paths, states=paths).best_score_ > 0.97


def test_metrics_weigh_sequences_and_refuse_mismatches():
    truth, paths = [[0, 0], [1, -1]], [[1, 1], [1, 0]]
    assert metrics.frame_accuracy(truth, paths, sample_weight=[1, 6]) == 0.75
    assert metrics.matched_frame_accuracy(truth, paths, sample_weight=[2, 1]) == 0.8
    with pytest.raises(ValueError, match="Sequence 1"):
        metrics.frame_accuracy(truth, [[0, 0], [1]])


def read_tagged(path):
    text = lzma.decompress(path.read_bytes()).decode()
    rows = [
        [line.split("\t") for line in s.split("\n")] for s in text.strip().split("\n\n")
    ]
    return [[r[0] for r in s] for s in rows], [[r[1] for r in s] for s in rows]


@pytest.mark.slow
def test_tags_english(shared_data):
    words, tags = read_tagged(shared_data / "text" / "ewt_pos.train.tsv.xz")
    names = np.unique(np.concatenate(tags))
    model = CategoricalHMM(len(names)).fit(
        words, states=[names.searchsorted(t) for t in tags]
    )
    words, tags = read_tagged(shared_data / "text" / "ewt_pos.test.tsv.xz")
    assert metrics.frame_accuracy(tags, [names[p] for p in model.predict(words)]) >= 0.9
