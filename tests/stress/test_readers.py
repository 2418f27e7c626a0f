"""Fuzzing of the readers of data sets and sound. Those of `skgm.io` are in tests/io."""

import re
import shutil
import sys
import zipfile
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest

from skgm import datasets, io
from skgm.datasets import load_fsdd, load_sequences
from skgm.preprocessing import MFCC
from tests.fuzzing import capped, fuzz

ARRAYS = {"frames": np.eye(5, 2), "lengths": [2, 3], "y": ["a", "b"], "is_test": [0, 1]}
TONE = np.sin(np.arange(40)) / 2


def test_every_reader_is_fuzzed():
    tests = Path(__file__).parents[1].rglob("test_*.py")
    text = "".join(file.read_text("utf-8") for file in tests)
    readers = {n for n in io.__all__ + datasets.__all__ if re.match("read_|load_", n)}
    # These read files of the package.
    readers -= {"load_japanese_vowels", "load_nile"}
    # This reads a folder; see `test_damaged_file_of_a_kaldi_folder`.
    readers.remove("read_kaldi_data")
    # These are fuzzed through functions that also use their results.
    readers -= {"read_arpa", "read_slf"}
    assert readers <= set(re.findall(r"fuzz\((?:io\.)?(\w+)", text))


@pytest.mark.skipif(sys.platform != "linux", reason="memory is capped on Linux")
def test_caps_hold():
    with pytest.raises(MemoryError), capped(10):
        np.empty(2**30, np.uint8)
    np.empty(2**30, np.uint8)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damaged_npz(tmp_path, save):
    save(path := tmp_path / "data.npz", **ARRAYS)
    fuzz(load_sequences, path, 600)


@pytest.mark.parametrize("damaged", ARRAYS)
def test_damaged_array_in_a_sound_npz(tmp_path, damaged):
    def read(path):
        # Checksums would otherwise stop the damage from reaching the arrays.
        with zipfile.ZipFile(packed := tmp_path / f"{path.name}.npz", "w") as archive:
            for name in ARRAYS:
                archive.write(tmp_path / f"{name}.npy", f"{name}.npy")
        return load_sequences(packed)

    for name, array in ARRAYS.items():
        np.save(tmp_path / name, array)
    fuzz(read, tmp_path / f"{damaged}.npy", 150)


def test_array_that_claims_terabytes_is_refused(tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 2)}
    np.lib.format.write_array_header_1_0(content := BytesIO(), header)
    with zipfile.ZipFile(path := tmp_path / "data.npz", "w") as archive:
        archive.writestr("frames.npy", content.getvalue())
    with pytest.raises(ValueError, match=r"data\.npz"), capped(10):
        load_sequences(path)


@pytest.mark.like_cases(2)
@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_damaged_archive_of_recordings(tmp_path, form):
    soundfile = pytest.importorskip("soundfile")
    (folder := tmp_path / "recordings").mkdir()
    for name in ["0_ann_0.wav", "1_bob_7.wav"]:
        soundfile.write(folder / name, TONE, 8000)
    fuzz(load_fsdd, Path(shutil.make_archive(folder, form, folder)), 300)


@pytest.mark.like_cases(2)
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("form", ["wav", "flac", "aiff", "au", "nist"])
def test_damaged_sound(tmp_path, form):
    soundfile = pytest.importorskip("soundfile")
    soundfile.write(path := tmp_path / f"tone.{form}", TONE, 8000)

    def read(path):
        assert np.isfinite(MFCC(sample_rate=8000).fit_transform([path])[0]).all()

    fuzz(read, path, 150)


KALDI = {
    "wav.scp": "one one.wav\ntwo two.wav\n",
    "segments": "a one 0.0 1.5\nb two 0.5 2.0\n",
    "text": "a yes no\nb no\n",
    "utt2spk": "a ann\nb bob\n",
}


@pytest.mark.parametrize("damaged", KALDI)
def test_damaged_file_of_a_kaldi_folder(tmp_path, monkeypatch, damaged):
    soundfile = pytest.importorskip("soundfile")
    monkeypatch.chdir(tmp_path)
    for name in ("one.wav", "two.wav"):
        soundfile.write(name, np.resize(TONE, 2000), 1000)
    (folder := tmp_path / "data").mkdir()
    for name, text in KALDI.items():
        (folder / name).write_text(text)

    def read(path):
        shutil.copy(path, folder / damaged)
        return io.read_kaldi_data(folder)

    fuzz(read, Path(shutil.copy(folder / damaged, tmp_path)), 150)
