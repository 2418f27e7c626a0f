import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy.signal import lfilter, resample_poly
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline

from skgm.adaptation import VTLN, _vtln
from skgm.datasets import load_fsdd
from skgm.discriminant import GenerativeClassifier
from skgm.mixture import GaussianMixture
from skgm.preprocessing import MFCC, DeltaFeatures
from skgm.sequence import GaussianHMM

FRONT = MFCC(sample_rate=8000)
FORMANTS = np.array([[300, 2200, 2800], [700, 1200, 2500], [400, 800, 2300]])


def voice(scale, seed, n_utterances=6):
    """Whispered strings of three vowels, with formants multiplied by `scale`."""
    rng = np.random.default_rng(seed)

    def vowel(formants):
        poles = np.exp(scale * np.pi * (2j * formants - 90) / 8000)
        return lfilter([1e-3], np.poly([*poles, *poles.conj()]), rng.normal(size=1200))

    orders = [np.roll(FORMANTS, n % 2, axis=0) for n in range(n_utterances)]
    return [np.concatenate([vowel(row) for row in order]) for order in orders]


def table(**voices):
    rows = [(item, name) for name, items in voices.items() for item in items]
    return pd.DataFrame(rows, columns=["frames", "speaker"])


@pytest.fixture(scope="module")
def training():
    return table(a=voice(1, 0), b=voice(1, 1))


@pytest.mark.parametrize("per", ["speaker", "sequence"])
@pytest.mark.parametrize("density", [None, GaussianHMM(3, random_state=0)])
def test_planted_warps_are_recovered(training, per, density):
    vtln = VTLN(FRONT, density, prior="uniform", per=per, random_state=0).fit(training)
    X = table(low=voice(0.88, 2), same=voice(1, 3), high=voice(1.12, 4))
    X = X.assign(warp=np.repeat([0.88, 1, 1.12], 6)).sample(frac=1, random_state=0)
    found = vtln.estimate_warps(X)
    assert_allclose(found, X["warp"], atol=0.021)
    warped = vtln.transform(X)
    assert warped.drop(columns="frames").equals(X.drop(columns="frames"))
    for samples, warp, frames in zip(X["frames"], found, warped["frames"]):
        assert_allclose(
            frames, MFCC(sample_rate=8000, warp=warp).transform([samples])[0]
        )


@pytest.mark.slow
def test_warps_planted_in_real_speech_are_recovered(shared_data):
    digits = load_fsdd(shared_data / "fsdd" / "wav.tar.xz", "test")
    X, held_out = pd.DataFrame({"frames": digits.data}), digits.groups == "theo"
    vtln = VTLN(FRONT, random_state=0).fit(X.assign(speaker=digits.groups)[~held_out])
    played = {
        str(speed): [resample_poly(x, 100, speed) for x in digits.data[held_out]]
        for speed in (90, 100, 110)
    }
    found = vtln.estimate_warps(table(**played))[::50]
    assert_allclose(found / found[1], [0.9, 1, 1.1], atol=0.025)


def test_likelihood_is_the_sum_over_the_prior_with_jacobians(training):
    warps, prior = [0.99, 1.0, 1.01], [0.2, 0.3, 0.5]
    vtln = VTLN(FRONT, GaussianMixture(), warps=warps, prior=prior).fit(training)
    density = multivariate_normal(
        vtln.estimator_.means_[0], vtln.estimator_.covariances_[0]
    )

    def centred(waveforms, warp):
        frames = np.vstack(MFCC(sample_rate=8000, warp=warp).transform(waveforms))
        return frames - frames.mean(axis=0)

    new, terms, volumes = voice(1, 5, 2), [], []
    for warp in warps:
        frames = centred(new, warp)
        old = [centred(s, warp) for _, s in training.groupby("speaker")["frames"]]
        scatter = frames.T @ frames + 50 * np.cov(np.vstack(old).T, bias=True)
        volumes.append(len(frames) / 2 * np.log(np.linalg.det(scatter)))
        terms.append(density.logpdf(frames).sum())
    expected = logsumexp(np.add(terms, volumes) - volumes[1], b=prior)
    assert vtln.score_samples(table(c=new)).sum() == pytest.approx(expected, abs=1e-4)


def test_prior_can_rule_out_a_warp(training):
    X = table(high=voice(1.1, 2))
    for prior, expected in (("uniform", 1.1), ([0.5, 0.5, 0], 1)):
        vtln = VTLN(FRONT, warps=[0.9, 1, 1.1], prior=prior, random_state=0)
        assert_equal(vtln.fit(training).estimate_warps(X), expected)


def test_default_prior_yields_as_speech_grows(training):
    vtln, speech = VTLN(FRONT, random_state=0).fit(training), voice(1.1, 2, 12)
    X = table(brief=[speech[0][800:1600]], long=speech)
    assert_allclose(vtln.estimate_warps(X)[:2], [1, 1.1], atol=0.021)


def test_batches_and_loudness_change_nothing(training, monkeypatch):
    X = table(high=voice(1.1, 2))
    expected = VTLN(FRONT, random_state=0).fit(training).score_samples(X)
    monkeypatch.setattr(_vtln, "_BATCH_FRAMES", 1000)
    vtln = VTLN(FRONT, random_state=0).fit(training)
    assert_allclose(vtln.score_samples(X.assign(frames=X["frames"] * 30)), expected)


@pytest.mark.parametrize("per", ["speaker", "sequence"])
def test_degenerate_clips(training, per):
    X = table(silent=[np.zeros(900)], short=[np.ones(3)], loud=np.sign(voice(1, 0, 1)))
    for data in (training, X, X[:1], X[1:2]):
        vtln = VTLN(FRONT, per=per, random_state=0).fit(data)
        assert np.isfinite(np.vstack(vtln.transform(X)["frames"])).all()
        assert np.isfinite(vtln.score_samples(X)).all()
    assert_equal(VTLN(FRONT, per=per).fit(training).estimate_warps(X[:2]), 1)


def test_utterance_too_short_for_the_chain_is_left_out(training):
    chain = GaussianHMM(3, topology="left-right", end="last", random_state=0)
    vtln = VTLN(FRONT, chain, prior="uniform").fit(training[::2])
    speech = voice(1.1, 2)[::2]
    X = table(high=[speech[0][:100], *speech])
    assert_allclose(vtln.estimate_warps(X), 1.1, atol=0.021)
    assert_equal(np.isfinite(vtln.score_samples(X)), [False, True, True, True])
    assert_equal(vtln.score_samples(X[:1]), -np.inf)


def test_speakers_are_needed_once_fitted_with_them(training):
    with pytest.raises(ValueError, match="column 'speaker'"):
        VTLN(FRONT).fit(training).transform(voice(1, 0))


def test_pipeline_recognises_new_voices():
    X = table(a=voice(0.9, 0), b=voice(1, 1), c=voice(1.1, 2))
    words = GenerativeClassifier(GaussianHMM(3, topology="left-right", random_state=0))
    pipeline = make_pipeline(VTLN(FRONT, random_state=0), DeltaFeatures(), words)
    scores = cross_val_score(
        pipeline, X, np.arange(18) % 2, groups=X["speaker"], cv=LeaveOneGroupOut()
    )
    assert_equal(scores, 1)
