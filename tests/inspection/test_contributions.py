import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.pipeline import make_pipeline

from skgm.discriminant import GenerativeClassifier
from skgm.inspection import frame_contributions
from skgm.kernels import AugmentedClassifier, AugmentedRegressor
from skgm.mixture import GaussianMixture
from skgm.plot import ContributionDisplay
from skgm.preprocessing import DeltaFeatures
from skgm.sequence import GMMHMM, AutoregressiveHMM, CategoricalHMM, GaussianHMM

MOTIF = 3 * np.sin(np.arange(20) * 0.7)


def planted(sizes, n_features=1, seed=0):
    """Noise of many lengths, with the motif at these sizes in the last feature."""
    rng, X, starts = np.random.default_rng(seed), [], []
    for size in sizes:
        X.append(rng.normal(size=(rng.integers(120, 160), n_features)))
        starts.append(rng.integers(len(X[-1]) - 20))
        X[-1][starts[-1] : starts[-1] + 20, -1] += size * MOTIF
    return X, np.array(starts)


def hits(contributions, starts):
    """Chance is about 0.15."""
    peaks = np.array([each.argmax() for each in contributions])
    return np.mean((starts <= peaks) & (peaks < starts + 20))


@pytest.mark.parametrize(
    "model",
    [AugmentedClassifier(), AugmentedRegressor(), AugmentedClassifier(GMMHMM(1, 3))],
    ids=repr,
)
def test_finds_a_planted_motif(model):
    y = np.arange(60) % 2
    model.fit(planted(y)[0], y)
    X, starts = planted(np.ones(20), seed=1)
    assert hits(frame_contributions(model, X), starts) >= 0.9


def test_finds_the_feature_that_holds_the_motif():
    y = np.arange(80) % 2
    model = AugmentedClassifier().fit(planted(y, 3)[0], y)
    X, starts = planted(np.ones(10), 3, seed=1)
    found = frame_contributions(model, X, by_feature=True)
    assert hits([each[:, 2] for each in found], starts) >= 0.9
    for each, start, whole in zip(found, starts, frame_contributions(model, X)):
        assert each[start : start + 20].sum(axis=0).argmax() == 2
        assert_allclose(each.sum(axis=1), whole, atol=1e-12)


def test_one_gaussian_gives_each_frame_its_exact_term():
    X, y = planted(np.arange(10) % 2, 2)[0], np.arange(10) % 2
    options = {"multi_class": "pairwise", "metric": "identity"}
    model = AugmentedClassifier(GaussianHMM(1), **options).fit(X, y)
    x, w = X[0], model.coef_[0]
    first, second = model.score_space_.estimators_
    ratios = second.score_frames([x])[0] - first.score_frames([x])[0]
    pulls = [(x - e.means_) / e.covariances_ for e in (second, first)]
    expected = (w[0] * ratios + pulls[0] @ w[1:3] - pulls[1] @ w[3:]) / len(x)
    assert_allclose(frame_contributions(model, [x])[0], expected, atol=1e-9)


@pytest.mark.like_cases(3)
@pytest.mark.parametrize(
    "model",
    [
        AugmentedClassifier(),
        AugmentedClassifier(GaussianHMM(2), wrt=["transmat", "means"], order=2),
        AugmentedClassifier(GaussianHMM(2), metric="block", selection=0.5, deltas=1),
        AugmentedClassifier(AutoregressiveHMM(2, tol=0.1)),
        make_pipeline(DeltaFeatures(1), AugmentedClassifier()),
    ],
    ids=range(5),
)
def test_sums_to_the_margin_with_gaps_and_padding(model):
    y = np.arange(12) % 3
    model.fit(planted(y - 1, 2)[0], y)
    X = planted([1, 0, -1], 2, seed=1)[0]
    X[0][5:30], X[1][-9:], X[2] = np.nan, np.nan, X[2][:1]
    found = frame_contributions(model, X)
    assert [each.shape for each in found] == [(len(x), 3) for x in X]
    assert not found[1][-9:].any()
    intercept = (model[-1] if hasattr(model, "steps") else model).intercept_
    sums = [each.sum(axis=0) + intercept for each in found]
    assert_allclose(sums, model.decision_function(X), atol=1e-9)


def test_finds_the_telling_token():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X = ["".join(rng.choice(list("acg"), 20)) + "at"[k] + "cg" for k in y]
    model = AugmentedClassifier(CategoricalHMM(1)).fit(X, y)
    assert frame_contributions(model, ["acgtcagcag"])[0].argmax() == 3


def test_refuses_a_model_of_rows():
    model = AugmentedClassifier(GaussianMixture()).fit(np.eye(4), [0, 1, 0, 1])
    with pytest.raises(TypeError, match="of sequence models"):
        frame_contributions(model, np.eye(4))


def test_display_shows_what_spoke_for_a_class():
    y = np.arange(30) % 2
    model = AugmentedClassifier().fit(planted(y)[0], np.array(["no", "yes"])[y])
    x = planted([1], seed=1)[0][0]
    shown, against = (
        ContributionDisplay.from_estimator(model, x, label=label).mesh_.get_array()
        for label in (None, "no")
    )
    plt.close("all")
    assert_allclose(shown[0], frame_contributions(model, [x])[0])
    assert_allclose(against, -shown)
    with pytest.raises(ValueError, match="one of"):
        ContributionDisplay.from_estimator(model, x, label="maybe")


def test_a_generative_classifier_gives_each_frame_s_log_likelihood_ratio():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12, 20, 1)), np.arange(12) % 3
    X += y[:, None, None]
    for kept in (y < 2, y < 3):
        model = GenerativeClassifier(GaussianHMM(1)).fit(X[kept], y[kept])
        logs = np.column_stack(
            [
                norm.logpdf(X[0, :, 0], e.means_.item(), e.covariances_.item() ** 0.5)
                for e in model.estimators_
            ]
        )
        logs -= logs.mean(axis=1, keepdims=True)
        expected = logs if kept.all() else logs[:, 1] - logs[:, 0]
        assert_allclose(frame_contributions(model, X[:1])[0], expected, atol=1e-10)
