"""Kaldi's data folders and Sphinx's transcripts."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skgm.io import read_kaldi_data, read_transcripts
from skgm.preprocessing import MFCC
from tests.fuzzing import fuzz

SAMPLES = np.arange(8000, dtype=np.int16)
FOLDER = {
    "wav.scp": "tape my sound.wav\n",
    "segments": "b tape 0.5 -1\na tape 0.125 0.25\n",
    "text": "a GO  LEFT\r\nb\r\n",
    "utt2spk": "b bob\na ann\n",
}
SPHINX = "<s> GO <sil> LEFT(2) </s> (a)\n\n(b -4071)\n"


@pytest.fixture
def read(tmp_path):
    soundfile = pytest.importorskip("soundfile")
    soundfile.write(tmp_path / "my sound.wav", SAMPLES, 8000)

    def read(changes):
        for name, text in (FOLDER | changes).items():
            if text is not None:
                (tmp_path / name).write_text(text)
        return read_kaldi_data(tmp_path, root=tmp_path)

    return read


@pytest.mark.parametrize("text", [SPHINX, FOLDER["text"]])
def test_transcripts(tmp_path, text):
    (path := tmp_path / "words").write_text(text)
    assert read_transcripts(path) == {"a": ["GO", "LEFT"], "b": []}
    fuzz(read_transcripts, path)


def test_transcripts_that_may_be_either(tmp_path):
    (path := tmp_path / "words").write_text("a GO (laughs)\nb LEFT")
    with pytest.raises(ValueError, match=r"line 2: .*format="):
        read_transcripts(path)
    assert read_transcripts(path, "kaldi")["a"] == ["GO", "(laughs)"]


def test_segments_are_matched_by_name(read):
    corpus = read({})
    assert corpus.ids.tolist() == ["a", "b"]
    assert corpus.groups.tolist() == ["ann", "bob"]
    assert corpus.target.tolist() == [["GO", "LEFT"], []]
    assert_array_equal(corpus.data[0][0] * 2**15, SAMPLES[1000:2000])
    assert_array_equal(corpus.data[1][0] * 2**15, SAMPLES[4000:])
    assert [len(x) for x in MFCC().fit_transform(corpus.data)] == [11, 49]


def test_recordings_alone(read, tmp_path):
    corpus = read(dict.fromkeys(["segments", "text", "utt2spk"]))
    assert corpus.data.tolist() == [tmp_path / "my sound.wav"]
    assert corpus.target is corpus.groups is None


def test_a_command_is_refused_and_not_run(read, tmp_path):
    with pytest.raises(ValueError, match=r"wav\.scp, line 1: .*never runs"):
        read({"wav.scp": f"tape touch {tmp_path / 'ran'} |"})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("text", "a GO", "segments, line 1: 'b' is not in text"),
        ("text", "a GO\nb\na UP", "text, line 3: .*also on line 1"),
        ("text", "a,GO\nb,UP", "text, line 1: .*CSV"),
        ("utt2spk", "a ann\nb", "utt2spk, line 2: .*speaker"),
        ("wav.scp", "tape gone.wav", "wav.scp, line 1: .*no file"),
        ("segments", "a tape 0 1\nb reel 0 1", "line 2: 'reel' is not in wav.scp"),
        ("segments", "a tape 0 1\nb tape 0 100", "line 2: .*no part of 1 seconds"),
        ("segments", "a tape 0 1\nb tape 0 0,5", "line 2: .*seconds"),
        ("segments", "a tape 0 1\nb tape 0 1 1", "line 2: .*no channel"),
    ],
)
def test_bad_lines_are_named(read, name, text, message):
    with pytest.raises(ValueError, match=message):
        read({name: text})


def test_real_folder(shared_data):
    corpus = read_kaldi_data(shared_data / "an4" / "wav")
    with np.load(shared_data / "an4" / "an4_mfcc.npz") as archive:
        texts = dict(zip(archive["ids"], archive["text"]))
    assert [" ".join(words) for words in corpus.target] == [
        texts[k] for k in corpus.ids
    ]
    assert [path.stem for path in corpus.data] == corpus.ids.tolist()
