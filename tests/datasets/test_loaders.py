import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skgm.datasets import load_japanese_vowels, load_sequences

FRAMES = np.arange(12, dtype=np.float32).reshape(6, 2)


def save(folder, **changes):
    arrays = {"frames": FRAMES, "lengths": [2, 2, 2], **changes}
    path = folder / "data.npz"
    np.savez(path, **{key: value for key, value in arrays.items() if value is not None})
    return path


@pytest.mark.parametrize(("subset", "n"), [("all", 640), ("train", 270), ("test", 370)])
def test_vowels_have_the_published_sizes(subset, n):
    bunch = load_japanese_vowels(subset)
    assert bunch.data.shape == bunch.target.shape == bunch.is_test.shape == (n,)
    assert all(x.dtype == np.float64 and x.shape[1] == 12 for x in bunch.data)
    assert set(bunch.target) == set(range(1, 10))
    assert "Kudo" in bunch.DESCR


def test_vowels_equal_the_archive_text(shared_data):
    text = (shared_data / "japanese_vowels" / "JapaneseVowels_TEST.ts").read_text()
    lines = text.split("@data")[1].split()
    X, y = load_japanese_vowels("test", return_X_y=True)
    for line, frames, label in zip(lines, X, y, strict=True):
        *columns, speaker = line.split(":")
        assert_allclose(frames.T, np.loadtxt(columns, delimiter=","), rtol=1e-6)
        assert label == int(speaker)


def test_subset_selects_from_every_array(tmp_path):
    path = save(tmp_path, y=["a", "b", "c"], groups=[7, 8, 9], is_test=[0, 1, 0])
    bunch = load_sequences(path, "train")
    assert bunch.data.shape == (2,)
    assert_array_equal(bunch.data[1], FRAMES[4:])
    assert bunch.target.tolist() == ["a", "c"]
    assert bunch.groups.tolist() == [7, 9]


def test_optional_arrays_may_be_absent_and_symbols_stay_integers(tmp_path):
    path = save(tmp_path, frames=FRAMES.astype(np.int16))
    bunch = load_sequences(path)
    assert bunch.target is bunch.groups is bunch.is_test is None
    assert bunch.data[0].dtype == np.int16
    with pytest.raises(ValueError, match="needs 'is_test'"):
        load_sequences(path, "test")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"frames": None}, "no 'frames'"),
        ({"lengths": None}, "no 'lengths'"),
        ({"lengths": [2, 2]}, "add up to 4, but there are 6"),
        ({"frames": FRAMES.astype(str)}, "must hold numbers"),
        ({"y": [1, 2]}, "'y' has shape"),
        ({"y": np.array(["a", "b", "c"], object)}, "'y' must be a plain array"),
        ({"is_test": ["no", "yes", "no"]}, "'is_test' must hold"),
    ],
)
def test_bad_contents_are_named(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        load_sequences(save(tmp_path, **changes))


def test_other_files_are_refused(tmp_path):
    path = save(tmp_path)
    for content in (b"", b"1,2\n3,4\n", path.read_bytes()[:200]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"not an intact \.npz"):
            load_sequences(path)
