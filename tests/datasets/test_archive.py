"""The .ts and .tsv files of the time series archives."""

import gzip

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_equal

from skgm.datasets import load_sequences
from tests.fuzzing import fuzz

TS = """# A remark: with a colon
@problemName Two
@timeStamps false
@equalLength false
@classLabel true Up down
@data
1,2,?:4,NaN,6:Up

7.5, 8e-1 : ? : down
"""
TSV = "2\t1.5\tNaN\t3\n-1.0e+00\t4\t\tNaN\n"


@pytest.fixture
def load(tmp_path):
    def load(text, name="a.ts", **options):
        data = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if "gz" in name else data)
        return load_sequences(tmp_path / name, return_X_y=True, **options)

    return load


@pytest.mark.parametrize("name", ["a.ts", "a.TS.gz"])
def test_ragged_cases_with_gaps(load, name):
    X, y = load("\ufeff" + TS.replace("\n", "\r\n"), name)
    assert_equal(X[0], [[1, 4], [2, nan], [nan, 6]])
    assert_equal(X[1], [[7.5, nan], [0.8, nan]])
    assert y.tolist() == ["Up", "down"]


@pytest.mark.parametrize(
    ("tag", "ending", "expected"),
    [
        ("@classLabel true 2 10", ":10", [10]),
        ("@classLabel true 10 x", ":10", ["10"]),
        ("@classLabel true 1 01", ":01", ["01"]),
        ("@targetLabel true", ":0.25", [0.25]),
        ("@classLabel false", "", None),
    ],
)
def test_labels_and_time_stamps(load, tag, ending, expected):
    case = "(2016-01-11 17:00:00,-1),(2016-01-11 17:10:00,?)"
    X, y = load(f"@timeStamps true\n{tag}\n@data\n{case}:{case}{ending}")
    assert_equal(X[0], [[-1, -1], [nan, nan]])
    assert (y if y is None else y.tolist()) == expected


def test_tsv_loses_its_padding(load):
    X, y = load(TSV, "a.tsv")
    assert_equal([x.tolist() for x in X], [[[1.5], [nan], [3]], [[4]]])
    assert (y.tolist(), y.dtype.kind) == ([2, -1], "i")
    with pytest.raises(ValueError, match="Leave subset out"):
        load(TSV, "a.tsv", subset="test")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.ts", TS[:-8], "9: '\\?' is not among"),
        ("a.ts", TS.replace(": ? ", ""), "9: 1 channels, not 2"),
        ("a.ts", TS.replace(": ? ", ":1"), "9: .*lengths"),
        ("a.ts", TS.replace("Length false", "Length true"), "9: 2 frames"),
        ("a.ts", TS.replace("7.5", "7;5"), "9: '7;5' is not a number"),
        ("a.ts", TS.replace("@data", ""), "7: expected a @tag"),
        (
            "a.ts",
            "@timeStamps true\n@classLabel false\n@data\n(0,1):(1,1)",
            "4: .*times",
        ),
        ("a.tsv", TSV[:-6], "2: 1 values"),
        ("a.tsv", TSV.replace("1.5", "1,5"), "1: '1,5' is not a number"),
        ("a.tsv", TSV.replace("\t", ","), "1: .*tabs"),
        ("a.tsv", "0\t1\t2\t3\n" + TSV, "1: .*numbers of the columns"),
        ("a.tsv", "Title\t\t\t\n" + TSV, "1: expected a label and values"),
    ],
    ids=range(12),
)
def test_bad_lines_are_named(load, name, text, message):
    with pytest.raises(ValueError, match=f"{name}, line {message}"):
        load(text, name)


@pytest.mark.parametrize(("name", "text"), [("a.ts", TS), ("a.tsv", TSV)])
def test_fuzzing(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    fuzz(load_sequences, tmp_path / name)


@pytest.mark.parametrize(
    "name", ["Covid3Month", "DodgerLoopGame", "PickupGestureWiimoteZ"]
)
def test_real_ts_files(shared_data, name):
    path = shared_data / "formats" / "series" / f"{name}_TRAIN.ts"
    X, y = load_sequences(path, return_X_y=True)
    lines = path.read_text().split("@data")[1].split()
    for line, frames, label in zip(lines, X, y, strict=True):
        values, target = line.split(":")
        assert_equal(frames[:, 0], np.genfromtxt([values], delimiter=","))
        assert label == float(target)


def test_real_tsv_file(shared_data):
    path = shared_data / "formats" / "series" / "GunPoint_TRAIN.tsv"
    X, y = load_sequences(path, return_X_y=True)
    assert_allclose(np.c_[y, np.stack(X)[:, :, 0]], np.loadtxt(path), rtol=0)
