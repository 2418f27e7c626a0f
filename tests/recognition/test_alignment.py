"""Forced alignment, its files, export and streams."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skgm import io
from skgm.preprocessing import MFCC
from skgm.recognition import Alignment, Recognizer, Span, _alignment, _trellis
from tests.recognition.test_recognizer import LEVELS, LEXICON, make, speak


@pytest.fixture(scope="module")
def model():
    lexicon = LEXICON | {"cd": [["c", "d"]], "aed": [["a", "e", "d"]]}
    return make(lexicon=lexicon, vocabulary="transcripts").fit(*speak(40)[:2])


def say(*levels):
    return np.repeat([LEVELS.get(each, [5, 5]) for each in levels], 5, axis=0)


def test_words_and_phones_that_training_never_saw(model):
    found = model.align([say(*"cdaed")], ["cd aed"])[0]
    assert [s[:3] for s in found.phones] == [
        (phone, 5 * k, 5 * k + 5) for k, phone in enumerate("cdaed")
    ]
    with pytest.warns(UserWarning, match="1 word.* 'what'"):
        found = model.align([say(*"ab??", "sil", *"cb")], ["ab what cb"])[0]
    assert [s[:3] for s in found.words] == [
        ("ab", 0, 10),
        ("what", 10, 20),
        ("cb", 25, 35),
    ]
    assert (found.phones[2].name, found.states[2].name) == ("<unk>", -1)


def test_a_bad_utterance_does_not_lose_the_batch(model):
    X = [say(*"ab"), say("a")[:3], say(*"cb")]
    with pytest.warns(UserWarning, match=r"1 of 3 .* 1 \(3 frames, needs 4\)"):
        found = model.align(X, ["ab", "ab cb", "cb"])
    assert found[1] == Alignment([], [], [], -np.inf)
    assert found[2].words[0][:3] == ("cb", 0, 10)


def test_a_long_recording_in_a_narrow_band(model, monkeypatch):
    X, y, marks = speak(150, seed=2)
    X, y = [np.concatenate(X)], [[word for words in y for word in words]]
    monkeypatch.setattr(_alignment, "_EXACT_CELLS", 0)
    monkeypatch.setattr(_alignment, "WIDEST_BAND", 40)
    monkeypatch.setattr(_trellis, "_STORED_CELLS", 1)
    found = model.align(X, y)[0]
    expected = [(name, end - start) for own in marks for name, start, end in own]
    assert [(s.name, s.end - s.start) for s in found.phones] == expected


def test_times_allow_for_the_window():
    # Frames are split where the windows are equally far from a burst's two ends.
    wave = np.zeros(16000)
    wave[8000:12000] = np.random.default_rng(0).normal(0, 0.1, 4000)
    energy = MFCC(sample_rate=16000).fit_transform([wave])[0][:, 0]
    loud = np.flatnonzero(energy > energy.min() + 1)
    found = Alignment([Span("burst", loud[0], loud[-1] + 1, 0.0)], [], [], 0.0)
    [(_, start, end)] = found.times()
    assert (start + end) / 2 == pytest.approx(0.625, abs=0.003)


def test_praatio_reads_a_textgrid(model, tmp_path):
    textgrid = pytest.importorskip("praatio.textgrid")
    with pytest.warns(UserWarning, match="not in the lexicon"):
        found = model.align([say("sil", *"ab?", "sil")], [["ab", 'né"e']])[0]
    io.write_textgrid(tmp_path / "a.TextGrid", found, duration=0.26)
    grid = textgrid.openTextgrid(tmp_path / "a.TextGrid", True, reportingMode="error")
    assert grid.validate("error")
    assert list(map(tuple, grid.getTier("words").entries)) == [
        (0, 0.0575, ""),
        (0.0575, 0.1575, "ab"),
        (0.1575, 0.2075, 'né"e'),
        (0.2075, 0.26, ""),
    ]
    phones = grid.getTier("phones").entries
    assert [each.label for each in phones] == ["sil", "a", "b", "<unk>", "sil"]
    assert phones[-1].end == 0.26
    with pytest.raises(ValueError, match=r"duration is 0\.1"):
        io.write_textgrid(tmp_path / "a.TextGrid", found, duration=0.1)


def test_ctm(model, tmp_path):
    first, second = model.align([say(*"ab"), say("sil", *"cb")], ["ab", "cb"])
    path = tmp_path / "all.ctm"
    io.write_ctm(path, {"two": second, "one": first}, window_length=0.03)
    assert path.read_text() == "one 1 0 0.11 ab\ntwo 1 0.06 0.1 cb\n"
    with pytest.raises(ValueError, match="white space"):
        io.write_ctm(path, {"my file": first})
    assert path.read_text().startswith("one")


@pytest.mark.parametrize("kind", ["diag", "tied"])
def test_models_go_through_htk_files(kind, tmp_path):
    X, y, _ = speak(40)
    settings = {"max_tied_states": 8, "min_occupancy": 10, "covariance_type": kind}
    model = make(n_mix=2, triphones=True, **settings).fit(X, y)
    models, lexicon = model.to_hmms()
    assert any("-" in name or "+" in name for name in models)
    io.write_htk_models(tmp_path / "hmmdefs", models)
    io.write_lexicon(tmp_path / "dict", lexicon)
    assert (tmp_path / "hmmdefs").read_text().count("<NUMMIXES>") == 8
    copy = Recognizer.from_hmms(
        io.read_htk_models(tmp_path / "hmmdefs"),
        io.read_lexicon(tmp_path / "dict"),
        silence="sil",
        silence_prob=model.silence_prob_,
    )
    assert_allclose(copy.decode(X[:9])[0], model.decode(X[:9])[0], 1e-6)


@pytest.mark.parametrize("size", [1, 7])
def test_a_stream_ends_with_the_words_of_predict(model, size):
    X, y, _ = speak(6, seed=3)
    frames, words = np.concatenate(X), [word for each in y for word in each]
    frames[13] = np.nan
    stream = model.stream()
    for start in range(0, len(frames), size):
        so_far = stream.update(frames[start] if size == 1 else frames[start:][:size])
        if start == 35:
            stream = pickle.loads(pickle.dumps(stream))
    assert so_far[: len(words) - 1] == words[:-1]
    assert stream.n_frames_ == len(frames)
    with pytest.raises(ValueError, match="features"):
        stream.update(np.zeros((2, 3)))
    assert stream.flush() == words == model.predict([frames])[0]
    assert (stream.n_frames_, stream.flush()) == (0, [])
