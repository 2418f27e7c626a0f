"""Segment models against enumeration, finite differences and the plain HMM."""

import pickle
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skgm.discriminant import GenerativeClassifier
from skgm.kernels import FisherScoreSpace, GenerativeScoreSpace
from skgm.sequence import GaussianHMM, SegmentModel
from tests.estimators import outputs
from tests.reference import two_levels

SEGMENTS = ["frames", "regions", "random-mean", "trend"]
DURATIONS = ["negative-binomial", "poisson", "geometric", "free"]
segments = pytest.mark.parametrize("segment", SEGMENTS)
durations = pytest.mark.parametrize("duration", DURATIONS)
pairs = pytest.mark.parametrize(("segment", "duration"), list(zip(SEGMENTS, DURATIONS)))


def tiny(segment, duration, end="any", longest=3):
    rng = np.random.default_rng(0)
    shape = (2, 2, 2) if segment == "regions" else (2, 2)
    arrays = {
        "regions": {},
        "frames": {},
        "random-mean": {"mean_variances": rng.uniform(0.5, 2, shape)},
        "trend": {"trends": rng.normal(size=(2, 2, 2))},
    }[segment] | {
        "negative-binomial": {"duration_means": [2, 3], "duration_shapes": [3, 0.7]},
        "poisson": {"duration_means": [2, 3]},
        "geometric": {"duration_means": [2, 3], "duration_shapes": [1, 1]},
        "free": {"durationprob": rng.dirichlet(np.ones(longest), 2)},
    }[duration]
    if duration != "geometric":
        arrays["tailprob"] = [0.3, 0.6]
    return SegmentModel.from_params(
        startprob=[0.6, 0.4],
        transmat=[[0, 1], [0.5, 0.5 if end == "any" else 0.2]],
        means=rng.normal(size=shape),
        covariances=rng.uniform(0.5, 2, shape),
        end=end,
        max_duration=longest,
        **arrays,
    )


def length_probability(model, k, length):
    """P(length), or P(length or more) at the end of the table, and the tail's stay."""
    if model.duration == "free":
        return model.durationprob_[k, length - 1], model.tailprob_[k]
    extra = model.duration_means_[k] - 1
    family, arguments = stats.poisson, (extra,)
    if model.duration != "poisson":
        shape = getattr(model, "duration_shapes_", [1, 1])[k]
        family, arguments = stats.nbinom, (shape, shape / (shape + extra))
    stay = extra / (1 + extra) if model.duration == "geometric" else model.tailprob_[k]
    if length == model.max_duration_:
        return family.sf(length - 2, *arguments), stay
    return family.pmf(length - 1, *arguments), stay


def segment_density(model, k, length, frames):
    """Return the joint Gaussian's density, and the frames with gaps filled by it."""
    ages = np.arange(len(frames))
    place = np.minimum((ages + 0.5) / length, 1)
    ones = np.ones((len(frames), 1))
    means, variances = model.means_[k], model.covariances_[k]
    if model.segment == "regions":
        regions = np.minimum(place * model.n_regions, model.n_regions - 1).astype(int)
        means, variances = means[regions], variances[regions]
    if model.segment == "trend":
        means = means + np.column_stack([place, place**2]) @ model.trends_[k]
    density, filled = 1.0, frames.copy()
    for f, (x, mean, own) in enumerate(
        zip(frames.T, (ones * means).T, (ones * variances).T)
    ):
        matrix, seen = np.diag(own), ~np.isnan(x)
        if model.segment == "random-mean":
            shared = np.outer(ages < length, ages < length) | np.eye(len(x), dtype=bool)
            matrix = matrix + shared * model.mean_variances_[k, f]
        known, gaps = matrix[np.ix_(seen, seen)], (x - mean)[seen]
        pull = np.linalg.solve(known, gaps)
        density *= np.exp(-gaps @ pull / 2) / np.sqrt(np.linalg.det(2 * np.pi * known))
        filled[:, f] = mean + matrix[:, seen] @ pull
    return density, filled


def enumerate_segmentations(model, frames, censor=False):
    """Return the probabilities, states and filled frames of all segmentations."""
    longest, n_frames, pieces = model.max_duration_, len(frames), {}
    censor = censor or model.end == "any"
    for start, stop, k in np.ndindex(n_frames, n_frames + 1, 2):
        size, cut = stop - start, censor and stop == n_frames
        if size < 1:
            continue
        total, filled = 0.0, 0.0
        head = min(size, longest)
        for length in range(head, longest + 1 if cut else head + 1):
            p, stay = length_probability(model, k, length)
            p *= stay ** (size - head) * (
                1 - stay if head == longest and not cut else 1
            )
            density, own = segment_density(model, k, length, frames[start:stop])
            total, filled = total + p * density, filled + p * density * own
        pieces[start, stop, k] = total, filled / total

    def extend(p, states, filled):
        if len(states) == n_frames:
            yield p * (1 if censor else model.endprob_[states[-1]]), states, filled
            return
        for (start, stop, k), (q, own) in pieces.items():
            move = model.transmat_[states[-1], k] if states else model.startprob_[k]
            if start == len(states) and move:
                yield from extend(
                    p * move * q, states + [k] * (stop - start), [*filled, *own]
                )

    return map(np.array, zip(*extend(1.0, [], [])))


def tiny_data():
    rng = np.random.default_rng(1)
    X = [rng.normal(size=(n, 2)) for n in (6, 1, 3, 5)]
    X[3][1], X[3][3, 0] = np.nan, np.nan
    return X


@pytest.mark.like_cases
@pairs
@pytest.mark.parametrize("end", ["any", "last"])
@pytest.mark.parametrize("longest", [1, 3, 7])
def test_inference_equals_enumeration(segment, duration, end, longest):
    model, X = tiny(segment, duration, end, longest), tiny_data()
    methods = model.score_samples, model.predict_proba, model.impute
    for frames, score, posteriors, imputed, best, path in zip(
        X, *(method(X) for method in methods), *model.decode(X)
    ):
        p, states, filled = enumerate_segmentations(model, frames)
        assert_allclose([score, best], np.log([p.sum(), p.max()]))
        assert_allclose(posteriors[:, 1], p @ states / p.sum(), atol=1e-12)
        assert_allclose(imputed, np.tensordot(p, filled, 1) / p.sum())
        assert_array_equal(path, states[p.argmax()])


@pytest.mark.like_cases
@pairs
@pytest.mark.parametrize("end", ["any", "last"])
def test_causal_methods_equal_enumeration(segment, duration, end):
    model, frames = tiny(segment, duration, end), tiny_data()[3]
    filtered, scores = model.filter([frames])[0], model.score_frames([frames])[0]
    means, states = model.forecast([frames[:4]], 3, return_proba=True)
    for t in range(5):
        p, paths, _ = enumerate_segmentations(model, frames[: t + 1], True)
        assert_allclose(filtered[t, 1], p @ paths[:, -1] / p.sum())
        assert_allclose(scores[: t + 1].sum(), np.log(p.sum()))
    for step in range(3):
        padded = np.vstack([frames[:4], np.full((step + 1, 2), np.nan)])
        p, paths, filled = enumerate_segmentations(model, padded, True)
        assert_allclose(means[0, step], p @ filled[:, -1] / p.sum())
        assert_allclose(states[0, step, 1], p @ paths[:, -1] / p.sum())
    stream = model.stream()
    stream.update(frames[:3])
    stream = pickle.loads(pickle.dumps(stream))
    assert_allclose(stream.update(frames[3]), filtered[3:4])
    assert_allclose(stream.forecast(3), means[0])


@pairs
def test_draws_have_the_forecast_moments(segment, duration):
    model = tiny(segment, duration)
    draws = np.stack(model.sample(1500, 6, random_state=0)[0])
    means, stds = model.stream().forecast(6, return_std=True)
    assert_allclose((draws.mean(axis=0) - means) / stds, 0, atol=0.1)
    assert_allclose(draws.std(axis=0), stds, rtol=0.1)


@pytest.mark.parametrize("longest", [1, 4, 50])
def test_geometric_durations_equal_the_hmm(longest):
    X = [two_levels(2)[30:120], two_levels(2)[:2]]
    shared = {
        "startprob": [0.3, 0.7],
        "means": [[0, 1], [3, 4]],
        "covariances": np.ones((2, 2)),
    }
    hmm = GaussianHMM.from_params(transmat=[[0.9, 0.1], [0.25, 0.75]], **shared)
    model = SegmentModel.from_params(
        transmat=1 - np.eye(2),
        duration_means=[10, 4],
        duration_shapes=[1, 1],
        max_duration=longest,
        **shared,
    )
    for name, expected in outputs(hmm, X).items():
        assert_allclose(outputs(model, X)[name], expected, atol=1e-10)
    assert_allclose(model.decode(X)[0], hmm.decode(X)[0])
    assert_allclose(model.stationary_distribution(), hmm.stationary_distribution())
    assert_allclose(*(m.forecast(X, 5, return_std=True) for m in (model, hmm)))
    for each in (model, hmm):
        each.set_params(warm_start=True, tol=0, max_iter=60).fit(X)
    assert_allclose(model.expected_durations(), hmm.expected_durations(), rtol=1e-3)


@pairs
@pytest.mark.parametrize("end", ["any", "last"])
def test_gradients_equal_finite_differences(segment, duration, end):
    model, X = tiny(segment, duration, end), tiny_data()
    engine, block = model._model(), model._pack(X, reset=False)
    statistics = engine.statistics(block, pooled=False)

    def score(kind, index, step):
        moved = deepcopy(model)
        if kind == "transmat":
            rows = np.column_stack([moved.transmat_, moved.endprob_])
            rows[
                engine.chain.steps.graph.sources[index],
                engine.chain.steps.graph.targets[index],
            ] *= np.exp(step)
            rows /= rows.sum(axis=1, keepdims=True)
            moved.transmat_, moved.endprob_ = rows[:, :2], rows[:, 2]
        elif kind != "durations":
            getattr(moved, f"{kind}_").flat[index] += step
        elif duration == "free":
            moved.durationprob_.flat[index] *= np.exp(step)
            moved.durationprob_ /= moved.durationprob_.sum(axis=1, keepdims=True)
        else:
            moved.duration_means_[index] += (moved.duration_means_[index] - 1) * step
        return moved.score_samples(X)

    for kind, labels in engine.gradient_labels(["a", "b"]).items():
        expected = [
            (score(kind, i, 1e-5) - score(kind, i, -1e-5)) / 2e-5
            for i in range(len(labels))
        ]
        assert_allclose(engine.gradient(statistics, kind, False).T, expected, atol=1e-6)


@pytest.mark.like_cases
@segments
@durations
def test_em_never_falls(segment, duration):
    X = tiny(segment, duration, "last", 5).sample(15, random_state=0)[0]
    X[0][::2, 0] = np.nan
    for end in ("any", "last"):
        model = SegmentModel(
            2, segment=segment, duration=duration, max_duration=4, end=end
        )
        history = model.set_params(tol=0, max_iter=15, random_state=0).fit(X).history_
        assert np.diff(history).min() > -1e-8
        assert history[-1] > history[0]


@pairs
def test_recovery(segment, duration):
    truth = tiny(segment, duration, longest=12)
    truth.transmat_ = 1 - np.eye(2)
    truth.means_[1] += 8
    if duration != "free":
        truth.duration_means_ = np.array([4.0, 7.0])
    X = truth.sample(60, 150, random_state=0)[0]
    model = SegmentModel(2, segment=segment, duration=duration, max_duration=12)
    model.set_params(n_regions=2, degree=2, tol=1e-6, random_state=0).fit(X)
    assert model.score(X) > truth.score(X)
    assert_allclose(model.expected_durations(), truth.expected_durations(), rtol=0.08)
    for name, tolerance in {
        "means_": {"atol": 0.2},
        "covariances_": {"rtol": 0.15},
        "mean_variances_": {"rtol": 0.25},
        "trends_": {"atol": 0.7},
        "duration_shapes_": {"rtol": 0.3},
        "durationprob_": {"atol": 0.04},
    }.items():
        if hasattr(truth, name):
            assert_allclose(getattr(model, name), getattr(truth, name), **tolerance)


@pytest.mark.like_cases
@segments
@durations
def test_lengths_that_training_never_saw(segment, duration):
    rng = np.random.default_rng(0)
    X = [np.repeat([0.0, 4, 8], 4) + rng.normal(size=12) for _ in range(10)]
    long = np.repeat([0.0, 4, 8], 200)
    for end in ("any", "last"):
        model = SegmentModel(3, segment=segment, duration=duration, end=end)
        model.set_params(topology="left-right", max_iter=10).fit(X)
        assert model.score([long]) > -10 * len(long)
        assert np.isfinite(model.score([long[:1]])) == (end == "any")
        assert (model.predict([long])[0] == long / 4).mean() > 0.95


@pytest.mark.like_cases(2)
@segments
def test_units_offsets_and_weights(segment):
    X = list(tiny(segment, "poisson").sample(8, 20, random_state=0)[0])
    moved = [(x + 1e6) * [1e-8, 1e7] for x in X]
    model = SegmentModel(2, segment=segment, tol=0, max_iter=8, random_state=0)
    expected = model.fit(X + X[:1]).score_samples(X)
    model.fit(moved, sample_weight=[2] + [1] * 7)
    assert_allclose(model.score_samples(moved) + 20 * np.log(0.1), expected, rtol=1e-6)


@segments
def test_an_outlier_costs_other_segments_no_digits(segment):
    model, frames = tiny(segment, "poisson")._model(), two_levels(2)[:20]
    spoiled = np.vstack([[1e12, 0], frames])
    pack = tiny(segment, "poisson")._pack
    clean, actual = (model.cells(pack([x], reset=False))[0] for x in (frames, spoiled))
    assert_allclose(actual[:, 1:], clean, rtol=1e-12)


@pytest.mark.like_cases
@segments
@pytest.mark.filterwarnings("ignore:The training data never visit")
@pytest.mark.parametrize(
    ("where", "value"),
    [(np.s_[:, 1], 7.0), (np.s_[:, 1], np.nan), (np.s_[-1], 1e12), (np.s_[:], 3.0)],
)
def test_degenerate_data_give_a_finite_model(segment, where, value):
    frames = two_levels(2)[:100]
    frames[where] = value
    for X, duration in zip(
        ([frames], [frames[-1:]], [frames[-2:]], [frames]), DURATIONS
    ):
        model = SegmentModel(2, segment=segment, duration=duration, max_iter=10).fit(X)
        for values in outputs(model, [two_levels(2)]).values():
            assert np.isfinite(values).all()


@segments
def test_known_states_and_frozen_parameters(segment):
    X, labels = [two_levels(1)], [1 - np.arange(200) // 50 % 2]
    init = {"duration_means": [9.0, 9.0]}
    model = SegmentModel(2, segment=segment, init=init, frozen="duration_means")
    model.fit(X, states=labels)
    assert_allclose(model.state_occupancy_, 100)
    assert_array_equal(model.duration_means_, 9)
    assert model.means_[0].min() > 3


def test_large_table_is_refused():
    with pytest.raises(ValueError, match=r"160\.0 GB.*Lower max_duration"):
        SegmentModel(2, max_duration=100_000).fit([np.zeros(100_000)])
    with pytest.raises(ValueError, match="GB"):
        tiny("frames", "poisson", longest=10_000).score([np.zeros((10_000, 2))])


@pytest.mark.like_cases(2)
@segments
def test_classes_that_differ_only_in_durations(segment):
    rng = np.random.default_rng(0)
    y = np.arange(40) % 2
    lengths = [rng.geometric(1 / 6, 30) if label else np.full(30, 6) for label in y]
    X = [
        np.repeat(np.arange(30) % 2 * 5, n)[:60] + rng.normal(size=60) for n in lengths
    ]
    model = SegmentModel(
        2, segment=segment, duration="free", max_duration=12, max_iter=10
    )
    assert GenerativeClassifier(model).fit(X[:20], y[:20]).score(X[20:], y[20:]) == 1
    space = GenerativeScoreSpace(model, wrt=["means", "durations", "transmat"])
    scores = space.fit_transform(X, y)
    assert np.isfinite(scores).all()
    assert scores.shape[1] == len(space.get_feature_names_out())
    for wrt in ("means", "transmat"):
        with pytest.raises(ValueError, match="order"):
            FisherScoreSpace(model, wrt=wrt, order=2).fit_transform(X)
