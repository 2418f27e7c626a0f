import numpy as np
import pandas as pd
import pytest
import python_speech_features as peer
import soundfile
from numpy.testing import assert_allclose, assert_equal

from skgm.preprocessing import MFCC

NOISE = np.random.default_rng(0).integers(-9000, 9000, 12_345).astype(np.int16)


def features(waveform, **settings):
    return MFCC(**{"sample_rate": 8000} | settings).fit_transform([waveform])[0]


def chord(rate, scale=1.0):
    """Half a second of tones that fill the band from 100 to 3,000 Hz."""
    times = np.arange(rate // 2)[:, None] / rate
    hertz = np.arange(100, 3000, 47)
    waves = np.sin(2 * np.pi * scale * hertz * times + hertz**2)
    return waves @ (2 + np.sin(hertz / 300)) / 200


@pytest.mark.parametrize(
    ("rate", "n_fft"), [(8000, 256), (16000, 512), (22050, 1024), (44100, 2048)]
)
def test_defaults_agree_with_python_speech_features(rate, n_fft):
    expected = peer.mfcc(NOISE, rate, nfft=n_fft, winfunc=np.hamming)
    assert_allclose(features(NOISE, sample_rate=rate), expected, atol=1e-9)


def test_other_settings_agree_with_python_speech_features():
    ours = {"window_length": 0.032, "window_step": 0.016, "n_filters": 20}
    ours |= {"n_fft": 400, "low_frequency": 300, "high_frequency": 3400}
    theirs = 0.032, 0.016, 20, 400, 300, 3400, 0.5
    assert_allclose(
        features(NOISE, n_components=None, window="boxcar", preemphasis=0.5, **ours),
        peer.logfbank(NOISE, 8000, *theirs),
    )
    assert_allclose(
        features(NOISE, window="hann", lifter=0, energy=False, preemphasis=0.5, **ours),
        peer.mfcc(NOISE, 8000, *theirs[:2], 13, *theirs[2:], 0, False, np.hanning),
        atol=1e-9,
    )


@pytest.mark.parametrize("warp", [0.5, 1, 2])
@pytest.mark.parametrize(
    "waveform",
    [np.zeros(800), np.ones(800), np.sign(NOISE) * 1.0, NOISE[:1], NOISE[:199]],
    ids=["silence", "constant", "clipped", "one sample", "under a window"],
)
def test_degenerate_clips_are_finite(waveform, warp):
    assert np.isfinite(features(waveform, warp=warp)).all()
    expected = peer.mfcc(waveform, 8000)
    assert features(waveform, warp=warp).shape == expected.shape


def test_array_types_and_channels_read_alike():
    coarse = NOISE // 256 * 256
    for same in (
        coarse / 32768,
        (coarse / 32768).astype(np.float32),
        coarse.astype(np.int32) << 16,
        (coarse // 256 + 128).astype(np.uint8),
        coarse.astype(">i2"),
        coarse.tolist(),
        np.column_stack([2 * coarse, 0 * coarse]),
        (coarse, 8000),
    ):
        assert_allclose(features(same), features(coarse), atol=1e-9)


@pytest.mark.parametrize("channels", [1, 2, 6])
@pytest.mark.parametrize(
    "kind",
    ["PCM_U8.wav", "PCM_16.WAV", "PCM_24.flac", "PCM_32.aiff", "FLOAT.wav"],
)
def test_files_read_like_arrays(tmp_path, kind, channels):
    samples = NOISE // 256 / 128
    path = tmp_path / f"é {kind}"
    soundfile.write(path, np.tile(samples[:, None], channels), 8000, kind.split(".")[0])
    for name in (path, str(path)):
        assert_allclose(features(name, sample_rate=None), features(samples), atol=1e-9)


def test_mixed_rates_are_brought_to_the_lowest():
    mfcc = MFCC(None, high_frequency=3000)
    found = mfcc.fit_transform([(chord(r), r) for r in (44100, 8000, 11025)])
    assert mfcc.sample_rate_ == 8000
    for other in found[[0, 2]]:
        assert_allclose(other[1:-1, 1:], found[1][1:-1, 1:], atol=0.02)


@pytest.mark.parametrize("warp", [0.85, 1.15])
def test_warp_undoes_a_scaled_spectrum(warp):
    def peak(hertz, warp):
        tone = np.sin(2 * np.pi * hertz * np.arange(800) / 8000)
        return features(tone, n_components=None, warp=warp)[0].argmax()

    for hertz in (930, 1300, 2280):
        assert peak(warp * hertz, warp) == peak(hertz, 1) != peak(warp * hertz, 1)


def test_side_information_is_kept():
    X = pd.DataFrame({"frames": [NOISE, NOISE[:500]], "speaker": ["a", "b"]}, [7, 3])
    found = MFCC(sample_rate=8000).fit_transform(X)
    assert found["speaker"].equals(X["speaker"])
    assert_equal(found["frames"][3], features(NOISE[:500]))
    assert_equal(X["frames"][7], NOISE)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([NOISE, []], "Waveform 1 is empty"),
        ([NOISE, [0, np.nan]], "Waveform 1 contains NaN"),
        ([NOISE, None], "Waveform 1 must be"),
        ([np.zeros((2, 800))], "transpose"),
        ([(NOISE, 0)], "sample rate"),
        ([__file__], "Cannot read .*test_mfcc.py"),
        (NOISE, r"\[X\]"),
        ((NOISE, 8000), r"\[X\]"),
        ("a.wav", r"\[X\]"),
        (np.zeros((800, 2)), "2-D"),
        (pd.DataFrame({"path": ["a.wav"]}), "column .frames."),
        (pd.DataFrame({"frames": [NOISE, np.nan]}), "Waveform 1 must be"),
    ],
)
def test_bad_input_is_named(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        MFCC(sample_rate=8000).transform(X)


def test_rate_of_arrays_is_never_guessed():
    with pytest.raises(ValueError, match="rate is unknown"):
        MFCC().fit([NOISE])


def test_many_filters_get_a_finer_fft():
    assert features(NOISE, n_components=None, n_filters=128).min() > 0
    with pytest.raises(ValueError, match="n_fft=256 is too coarse"):
        features(NOISE, n_filters=128, n_fft=256)


@pytest.mark.parametrize("suffix", ["wav", "aiff", "flac", "nist", "au", "w64", "rf64"])
def test_truncated_file_is_refused(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    soundfile.write(path, NOISE, 8000)
    assert_equal(features(path), features(NOISE))
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(ValueError, match=f"cut.{suffix}"):
        features(path)


def test_file_written_to_a_pipe_is_read_whole(tmp_path):
    path = tmp_path / "piped.wav"
    soundfile.write(path, NOISE, 8000)
    content = bytearray(path.read_bytes())
    content[4:8] = content[40:44] = b"\xff" * 4
    path.write_bytes(content)
    assert_equal(features(path), features(NOISE))
