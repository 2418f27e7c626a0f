import shutil

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_equal

from skgm.datasets import load_fsdd, load_sequences
from skgm.preprocessing import MFCC

NAMES = ["0_ann_2.wav", "0_ann_10.WAV", "7_bo_b_0.wav"]


@pytest.fixture
def folder(tmp_path):
    recordings = tmp_path / "digits" / "recordings"
    recordings.mkdir(parents=True)
    for index, name in enumerate(NAMES):
        soundfile.write(recordings / name, np.full(900, index / 4), 8000)
    for other in ("README.md", "._0_ann_2.wav"):
        (recordings / other).write_text("not a recording")
    return recordings.parent


@pytest.mark.parametrize("form", [None, "zip", "tar", "gztar", "bztar", "xztar"])
def test_folders_and_archives_read_alike(folder, form):
    path = shutil.make_archive(folder, form, folder) if form else folder
    before = set(folder.parent.rglob("*"))
    digits = load_fsdd(path)
    assert set(folder.parent.rglob("*")) == before
    assert_equal(digits.filename, NAMES)
    assert_equal(digits.groups, ["ann", "ann", "bo_b"])
    assert_equal(digits.is_test, [True, False, True])
    assert_equal(list(digits.data), [np.full(900, n / 4) for n in range(3)])
    assert digits.sample_rate == 8000
    assert_equal(load_fsdd(path, "test", return_X_y=True)[1], [0, 7])


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_cut_archive_is_refused(folder, form):
    with open(shutil.make_archive(folder, form, folder), "r+b") as file:
        content = file.read()
        # tarfile itself is silent when a plain tar ends between two files.
        plain = content.find(b"RIFF") + 2048
        file.truncate(plain if form == "tar" else len(content) * 3 // 4)
    with pytest.raises(ValueError, match=r"digits\..* intact"):
        load_fsdd(file.name)


def test_faults_are_named(folder):
    with pytest.raises(FileNotFoundError):
        load_fsdd(folder / "absent")
    (folder / "empty").mkdir()
    with pytest.raises(ValueError, match="no file named"):
        load_fsdd(folder / "empty")
    extra = folder / "1_cy_0.wav"
    soundfile.write(extra, np.zeros(900), 16000)
    with pytest.raises(ValueError, match=r"1_cy_0\.wav is at 16000 Hz"):
        load_fsdd(folder)
    extra.write_bytes(b"RIFF")
    with pytest.raises(ValueError, match=r"Cannot read 1_cy_0\.wav"):
        load_fsdd(folder)
    shutil.copy(folder / "recordings" / NAMES[0], folder)
    extra.unlink()
    with pytest.raises(ValueError, match="twice"):
        load_fsdd(folder)


@pytest.mark.slow
def test_real_recordings_give_the_stored_cepstra(shared_data):
    digits = load_fsdd(shared_data / "fsdd" / "wav.tar.xz")
    stored = load_sequences(shared_data / "fsdd_mfcc.npz")
    with np.load(shared_data / "fsdd_mfcc.npz") as archive:
        assert_equal(digits.filename, archive["filename"])
    for name in ("target", "groups", "is_test"):
        assert_equal(digits[name], stored[name])
    found = MFCC(sample_rate=digits.sample_rate).transform(digits.data)
    assert_allclose(np.vstack(found), np.vstack(stored.data), atol=1e-5)
