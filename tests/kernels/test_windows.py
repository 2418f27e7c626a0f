import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import norm, spearmanr
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.svm import OneClassSVM

from skgm.datasets import load_japanese_vowels
from skgm.kernels import WindowScoreSpace

ALL_VIEWS = ["level", "shape", "change", "frame"]


def walks(lengths, n_features=2, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(n, n_features)).cumsum(axis=0) for n in lengths]


def tones(rates, seed=0, lengths=(60, 300)):
    rng = np.random.default_rng(seed)
    times = [np.arange(rng.integers(*lengths)) + rng.uniform(0, 99) for _ in rates]
    return [np.sin(r * t) + rng.normal(0, 0.2, len(t)) for r, t in zip(rates, times)]


def plain_windows(x, view, dilation, stride, n_taps, floor):
    for centre in range((len(x) - 1) % stride // 2, len(x), stride):
        places = centre + dilation * (np.arange(n_taps) - n_taps // 2)
        boxes = places[:, None] + np.arange(dilation) - dilation // 2
        taps, size = x[boxes.clip(0, len(x) - 1)].mean(axis=1).T, 0.0
        if view == "shape":
            taps = taps - taps.mean(axis=1, keepdims=True)
            length = np.linalg.norm(taps) + floor
            taps, size = taps / length, np.log(length)
        if view == "change":
            rises = np.diff(taps, append=taps[:, -1:]).round(12)
            taps = np.sign(rises) * np.sqrt(abs(rises))
        yield [*taps.ravel(), size, 1]


def plain_vector(space, x):
    """The method as the manual gives it, one window at a time."""
    along = np.interp(np.log(len(x)), np.log(space.lengths_), [0, 1])
    spreads = np.exp([1 - along, along] @ np.log(space.spreads_))
    ends = []
    x, plain, timed = (x - space.centre_) * space.gain_, [], []
    for k, (view, dilation) in enumerate(zip(space.views_, space.dilations_)):
        n_taps = 1 if view == "frame" else space.n_taps
        place = dilation, space.strides_[k], n_taps
        windows = list(plain_windows(x, view, *place, space.floors_[k]))
        z = np.array(windows) @ space.projections_[k].T
        ends += [z.max(axis=0), -z.min(axis=0)] * space.extremes
        weights, deviations = space.weights_[k], np.sqrt(space.covariances_[k])
        logs = norm(space.means_[k], deviations).logpdf(z[:, None]).sum(axis=2)
        shares = softmax((logs + np.log(weights)) / 2, axis=1)
        gaps = ((z[:, None] - space.means_[k]) / deviations).swapaxes(1, 2)
        terms = np.hstack([gaps, (gaps**2 - 1) / np.sqrt(2)]) * shares[:, None]
        terms = np.hstack([(shares - weights)[:, None], terms])
        n_bins = min(len(z), 12)
        edges = np.arange(n_bins + 1) * len(z) // n_bins
        times = np.repeat((edges[1:] + edges[:-1]) / 2, np.diff(edges)) / len(z)
        for order in range(4):
            pooled = np.tensordot(np.cos(np.pi * order * times), terms, 1) / len(z)
            roots = np.sign(pooled) * np.sqrt(abs(pooled))
            roots /= np.linalg.norm(roots, axis=0) + 1e-3
            (timed if order else plain).append(roots.ravel())
    blocks = np.split(
        np.concatenate(plain + timed + ends) - space.mean_, space.bounds_[1:-1]
    )
    for k in range(2 * len(space.views_)):
        spreads[k] = max(spreads[k], np.linalg.norm(blocks[k]) / 3)
    return np.concatenate(list(map(np.multiply, blocks, space.shares_**0.5 / spreads)))


@pytest.mark.parametrize("n_components", [3, 16])
def test_equals_a_plain_reference(n_components):
    space = WindowScoreSpace(
        n_components,
        n_taps=5,
        dilations=[1, 3, 8],
        views=ALL_VIEWS,
        extremes=n_components < 9,
    ).fit(walks(range(30, 50)))
    X = walks([1, 2, 11, 45, 900], seed=1)
    vectors = space.transform(X)
    assert_allclose(vectors, [plain_vector(space, x) for x in X], atol=1e-5)
    assert np.linalg.norm(vectors[3]) == pytest.approx(1, abs=0.2)
    assert len(set(space.get_feature_names_out())) == vectors.shape[1]


def test_mixtures_find_the_clusters_of_frames():
    rng = np.random.default_rng(0)
    X = rng.normal(8.0 * (rng.random((20, 50, 1)) < 0.3))
    space = WindowScoreSpace(8, views="frame").fit(X)
    slope, shift = space.projections_[0][0, [0, -1]]
    means = (space.means_[0][:, 0] - shift) / slope / space.gain_ + space.centre_
    assert space.weights_[0][abs(means - 8) < 2].sum() == pytest.approx(0.3, abs=0.04)
    assert space.weights_[0][abs(means) < 2].sum() == pytest.approx(0.7, abs=0.04)


def test_units_offsets_and_order_do_not_matter():
    X = walks(range(20, 60))
    moved = [x * [1e-7, 1e5] + [1e-4, -3e8] for x in X]
    expected = WindowScoreSpace().fit_transform(X)
    found = WindowScoreSpace().fit(moved[::-1]).transform(moved)
    assert_allclose(found, expected, atol=1e-5)


def test_scales_follow_the_median_length():
    space = WindowScoreSpace(2, views="level").fit(walks([10, 100, 2000]))
    assert_array_equal(space.dilations_, [1, 2, 4, 8])
    assert_array_equal(space.strides_, [1, 2, 2, 4])


def test_sequences_with_gaps_stay_nearest_their_own_kind():
    rates = np.resize([0.3, 0.4, 0.5], 30)
    space = WindowScoreSpace().fit(X := tones(rates))
    gappy, rng = tones(rates, seed=1), np.random.default_rng(2)
    for x in gappy:
        x[rng.random(len(x)) < 0.15] = x[len(x) // 3 : 2 * len(x) // 3] = np.nan
    nearest = cdist(space.transform(gappy), space.transform(X)).argmin(axis=1)
    assert (rates[nearest] == rates).mean() > 0.9


def test_one_glitch_in_training_does_not_flatten_the_rest():
    rates = np.resize([0.3, 0.4], 30)
    X = tones(rates)
    X[0][5] = 1e9
    vectors = WindowScoreSpace().fit_transform(X)[1:]
    nearest = cdist(vectors, vectors).argsort(axis=1)[:, 1]
    assert (rates[1:][nearest] == rates[1:]).mean() > 0.9


def test_a_slow_channel_survives_among_many_of_noise():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X = rng.normal(size=(40, 60, 100))
    X[:, :, 7] += 3 * y[:, None]
    space = WindowScoreSpace(2, dilations=[1]).fit(list(X))
    assert abs(space.channels_[:, 0]).argmax() == 7


def test_clusters_follow_the_kind_and_not_the_length():
    rates = np.resize([0.3, 0.6, 1.2], 45)
    model = make_pipeline(WindowScoreSpace(), KMeans(3, n_init=5, random_state=0))
    assert adjusted_rand_score(rates * 10 // 1, model.fit_predict(tones(rates))) == 1


def test_novelty_does_not_merely_follow_length():
    model = make_pipeline(WindowScoreSpace(), OneClassSVM())
    model.fit(tones([0.5] * 60))
    X = tones([0.5] * 40 + [0.65] * 20, seed=1)
    scores = model.score_samples(X)
    assert roc_auc_score(np.arange(60) < 40, scores) > 0.97
    assert abs(spearmanr(scores[:40], list(map(len, X[:40]))).statistic) < 0.5


@pytest.mark.parametrize(
    "params", [{"n_taps": 4}, {"dilations": [0]}, {"dilations": []}, {"views": []}]
)
def test_bad_parameter_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        WindowScoreSpace(**params).fit(walks([5, 6]))


@pytest.mark.parametrize("detector", [LocalOutlierFactor(novelty=True), OneClassSVM()])
def test_other_speakers_are_novel(detector):
    X, y = load_japanese_vowels("train", return_X_y=True)
    model = make_pipeline(WindowScoreSpace(), detector).fit(X[:22])
    assert roc_auc_score(y[22::2] == 1, model.score_samples(X[22::2])) > 0.85
