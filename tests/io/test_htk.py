import gzip
import lzma
import os
import pickle
import struct
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.base import clone

from skgm import io
from skgm.io import Label
from skgm.recognition import Alignment, Span
from skgm.sequence import GMMHMM, GaussianHMM
from tests.fuzzing import fuzz

MODELS = """~o <VecSize> 2 <MFCC_E>
~u "mu" <Mean> 2 1 2
~v "var" <Variance> 2 4 9
~i "inv" <InvCovar> 2 2 1 3
~m "g" ~u "mu" ~v "var" <GConst> 7.26
~s "shared" <NumMixes> 3
<Mixture> 1 0.25 ~m "g"
<Mixture> 3 0.75 <Mean> 2 0 0 ~i "inv"
~t "tee" <TransP> 3 0 0.4 0.6 0 0.9 0.1 0 0 0
~h "sp" <BeginHMM> <NumStates> 3 <State> 2 ~s "shared" ~t "tee" <EndHMM>
~h "a" <BeginHMM> <NumStates> 4
<State> 2 ~m "g"
<State> 3 ~s "shared"
<TransP> 4
0 1 0 0
0 0.5 0.5 0
0 0 0.8 0.2
0 0 0 0
<EndHMM>
"""
MLF = '#!MLF!#\n"*/a.lab"\n0 2500000 y -1.5 yes -3\n2500000 5000000 \\303\\251\n.\n'
NAMES = [
    *("New York", 'say "hi"', "'em", "it's", "çay", "はい", "a\\101", "7", "-1e5", "."),
    *("///", "a\nb\\", '\t"', "", "#!MLF!#", "x.lab", "<s>", "~h", "a\u2028\xa0b"),
    *("1,2,3", "a;1;2"),
]
FRAMES = np.random.default_rng(0).normal(size=(30, 2))


@pytest.fixture
def save(tmp_path):
    def save(content, name="sample"):
        data = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


def assert_same_models(found, expected):
    assert list(found) == list(expected)
    for name, model in expected.items():
        assert found[name].htk_ == model.htk_
        for key, value in vars(model).items():
            if key.endswith("_") and key != "htk_":
                assert_allclose(getattr(found[name], key), value, 1e-12, 1e-15)


def test_viterbi_scores_equal_hvites(shared_data):
    folder = shared_data / "formats" / "htk_hai_iie"
    models = io.read_htk_models(folder / "hmmsdef.hmm")
    results = io.read_mlf(folder / "rec.mlf")
    errors = []
    for name in ("hai2", "hai4", "iie4"):
        frames, period, _ = io.read_htk_features(folder / f"{name}.mfc")
        for label in results[f"mfcc/{name}.rec"]:
            part = frames[round(label.start / period) : round(label.end / period)]
            errors.append(models[label.name].decode([part])[0][0] - label.score)
    assert len(errors) == 14
    assert np.abs(errors).max() < 0.01


def test_real_files_survive_writing(shared_data, tmp_path):
    folder, path = shared_data / "formats", tmp_path / "copy"
    models = io.read_htk_models(folder / "turkish_monophones_9mix.mmf")
    assert len(models) == 41
    assert models["A"].means_.shape == (3, 9, 25)
    assert models["sp"].means_[0, 0, 0] == -2.813495
    assert models["sp"].skipprob_ == pytest.approx(0.8067803)
    io.write_htk_models(path, models)
    assert_same_models(io.read_htk_models(path), models)
    assert path.read_text().count("<MEAN>") == 1071

    folder /= "htk_hai_iie"
    io.write_htk_features(path, *io.read_htk_features(folder / "hai2.mfc"))
    assert path.read_bytes() == (folder / "hai2.mfc").read_bytes()
    assert io.read_htk_models(folder / "proto_hai.hmm")["hai"].n_states == 3
    with pytest.raises(ValueError, match=r"line 1: .*time_unit=1"):
        io.read_htk_labels(folder / "hai2.lab")
    assert io.read_htk_labels(folder / "hai2.lab", time_unit=1)[1].end == 0.5383619


def test_macros_unequal_mixtures_and_tees(save):
    models = pickle.loads(pickle.dumps(io.read_htk_models(save(MODELS))))
    first = multivariate_normal([1, 2], [4, 9]).pdf(FRAMES[:2])
    second = multivariate_normal([0, 0], np.linalg.inv([[2, 1], [1, 3]])).pdf
    mixed = 0.25 * first + 0.75 * second(FRAMES[:2])
    assert_allclose(models["a"].score([FRAMES[:2]]), np.log(first[0] * mixed[1] * 0.1))
    assert_allclose(models["sp"].score([FRAMES[:1]]), np.log(mixed[0] * 0.1))
    assert models["sp"].skipprob_ == 0.6
    assert clone(models["a"]).fit([FRAMES]).transmat_[1, 0] == 0

    # Training one model unties its state, and leaves the other's alone.
    before = models["sp"].means_.copy()
    models["a"].set_params(warm_start=True).fit([FRAMES])
    io.write_htk_models(path := save(""), models)
    again = io.read_htk_models(path)
    assert_array_equal(again["sp"].means_, before)
    assert_allclose(again["a"].score([FRAMES]), models["a"].score([FRAMES]))


@pytest.mark.parametrize(
    "structure", ["diag", "spherical", "full", "tied", "semi-tied", "factor"]
)
def test_fitted_models_keep_their_scores(structure, tmp_path):
    settings = {"covariance_type": structure, "end": "last", "max_iter": 2}
    models = {"a": GaussianHMM(2, **settings), "b": GMMHMM(2, 2, **settings)}
    for model in models.values():
        model.set_params(topology="left-right").fit([FRAMES])
    io.write_htk_models(tmp_path / "m.xz", models, kind="mfcc_0_k_c")
    for name, model in io.read_htk_models(tmp_path / "m.xz").items():
        assert model.htk_["kind"] == "MFCC_0"
        assert_allclose(model.score([FRAMES]), models[name].score([FRAMES]))


def test_text_as_people_save_it(save):
    models, labels = io.read_htk_models(save(MODELS)), io.read_mlf(save(MLF))
    assert labels["*/a.lab"] == [
        Label("y", 0, 0.25, -1.5, (("yes", -3),)),
        Label("é", 0.25, 0.5),
    ]
    for change, name in [
        (lambda data: data.replace(b"\n", b" \r\n") + b"\r\n\r\n", "a"),
        (lambda data: b"\xef\xbb\xbf" + data.replace(b" ", b"\t").strip(), "a"),
        (bytes.lower, "a"),
        (gzip.compress, "a.gz"),
        (lzma.compress, "a.XZ"),
    ]:
        path = save(change(MODELS.encode()), name)
        assert_same_models(io.read_htk_models(path), models)
        assert io.read_mlf(save(change(MLF.encode()), name)) == labels
    macros, rest = MODELS.split("~h", 1)
    paths = save(macros, "macros"), save("~h" + rest)
    assert_same_models(io.read_htk_models(*paths), models)


def test_alternatives_and_other_encodings(save):
    path = save("'em\n///\n0 10 7\n\\203A\n")
    assert io.read_htk_labels(path, alternatives=True, encoding="shift-jis") == [
        [Label("'em")],
        [Label("7", 0, 1e-6), Label("ア")],
    ]


def test_awkward_names_survive(save):
    path = save(MODELS)
    io.write_htk_models(path, dict.fromkeys(NAMES, io.read_htk_models(path)["a"]))
    assert list(io.read_htk_models(path)) == NAMES
    labels = [Label(name) for name in NAMES] + [Label("a", None, 2), Label("a", 1)]
    labels += [Label(name, 0.1, 0.3, -1e-9, ((name, None),)) for name in NAMES]
    io.write_htk_labels(path, labels)
    assert io.read_htk_labels(path) == labels
    entries = {name: labels for name in NAMES if "\n" not in name} | {"empty": []}
    io.write_mlf(path, entries)
    assert io.read_mlf(path) == entries


@pytest.mark.parametrize("order", "<>")
def test_compressed_features_with_a_checksum(order, save):
    numbers, checksum = (2, 4, 1, -2, 3, 6, -1, 10), 0
    for word in struct.unpack(f"{order}12H", struct.pack(f"{order}4f4h", *numbers)):
        checksum = (checksum * 65536 + word) % 36897
    content = struct.pack(f"{order}iihH4f4hH", 6, 10**5, 4, 0o12006, *numbers, checksum)
    frames, period, kind = io.read_htk_features(save(content))
    assert (frames.tolist(), period, kind) == ([[2, 1], [0, 2]], 0.01, "MFCC_C_K")
    with pytest.raises(ValueError, match="checksum"):
        io.read_htk_features(save(content[:-3] + b"\1" + content[-2:]))


def test_compression_rounds_to_half_a_level(tmp_path):
    frames = np.column_stack([FRAMES, np.zeros(30), np.full(30, 1234.5)])
    io.write_htk_features(tmp_path / "a", frames, kind="user_k_c")
    errors = abs(io.read_htk_features(tmp_path / "a").frames - frames)
    assert (errors <= np.ptp(frames, axis=0) / 131068 + 3e-7 * abs(frames)).all()


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (io.read_htk_models, MODELS[:-9], "line 14: .*truncated"),
        (io.read_htk_models, MODELS.replace("2 4 9", "2 4 0"), "line 3: .*positive"),
        (io.read_htk_models, MODELS.replace("0.75", "0.5"), "line 6: .*sum to 0.75"),
        (io.read_htk_models, MODELS.replace("~u", "~j"), "line 2: transforms"),
        (io.read_htk_models, MODELS.replace('"var" <V', "x <V"), "line 5: .*defined"),
        (io.read_htk_models, "~o <StreamInfo> 2 1 1", "line 1: .*several streams"),
        (io.read_htk_models, b'~h "a":\0', "line 1: .*HTK's binary"),
        (io.read_htk_models, b"~o\n:\x05\0\x01\x8b", "line 2: .*HTK's binary"),
        (io.read_htk_labels, "start,end,name\n0,2500000,sil", "line 2: .*CSV"),
        (io.read_htk_labels, '0, 2500000, "a b"', "line 1: .*CSV"),
        (io.read_htk_labels, "start\tend\tname\n0\t1\ta", "line 1: .*columns"),
        (io.read_htk_labels, '"0"\t"1"\t"a"', "line 1: .*CSV"),
        (io.read_htk_labels, "0,5;0,75;sil", "line 1: .*CSV"),
        (io.read_htk_labels, "new york,0.5,0.75", "line 1: .*CSV"),
        (io.read_mlf, '#!MLF!#\n"a"\n0,100,7\n.', "line 3: .*CSV"),
        (io.read_htk_models, "~t a <TransP> 999999 0", "line 1: .*truncated"),
        (io.read_mlf, MLF[:-2], "line 2: .*truncated"),
        (io.read_mlf, MLF[:-2] + '"b.lab"\n.', "line 5: .*full stop"),
        (io.read_mlf, '#!MLF!#\n"*" -> "labels"', "line 2: search paths"),
        (io.read_htk_labels, "a\n///\nb", "line 2: .*alternatives=True"),
        (io.read_htk_labels, b"a\n\xe9", "line 2: .*encoding"),
        (io.read_htk_features, b"abc", "byte 3: .*header"),
        (
            io.read_htk_features,
            struct.pack(">iihH", 2**31 - 1, 1, 400, 9),
            "byte 12: .*truncated",
        ),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_errors_name_file_place_and_cause(read, content, message, save):
    path = save(content)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"sample, {message}"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 4e6
    finally:
        tracemalloc.stop()


def test_a_failed_write_leaves_the_old_file(save, monkeypatch):
    def full(descriptor):
        raise OSError("No space left")

    path = save("old")
    with pytest.raises(ValueError, match="finite"):
        io.write_mlf(path, {"a": ["fine", Label("b", score=np.nan)]})
    with pytest.raises(ValueError, match="end='last'"):
        io.write_htk_models(path, {"a": GaussianHMM().fit([FRAMES])})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        io.write_htk_features(path, FRAMES)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_damaged_files_give_a_result_or_an_error(save):
    fuzz(io.read_htk_models, save(MODELS))
    fuzz(io.read_mlf, save(MLF))
    fuzz(io.read_htk_labels, save('0 100 "a b" -1 c\n100 200 \\303\\251\n'))
    for name, kind in [("a", "USER"), ("a", "USER_C"), ("a.gz", "USER_K")]:
        io.write_htk_features(path := save("", name), FRAMES[:2], kind=kind)
        fuzz(io.read_htk_features, path)


def test_a_mixed_set_is_written_all_as_inverse_covariances(save):
    models = {
        kind: GaussianHMM(1, covariance_type=kind, end="last").fit([FRAMES])
        for kind in ("diag", "spherical", "full")
    }
    io.write_htk_models(path := save(""), models)
    assert "<VARIANCE>" not in path.read_text()
    for name, model in io.read_htk_models(path).items():
        assert_allclose(model.score([FRAMES]), models[name].score([FRAMES]))


def test_an_alignment_counts_frames(save):
    alignment = Alignment([Span("yes", 25, 75, -3.0)], [], [Span(7, 0, 2, -1.0)], -4.0)
    entries = {"a": alignment.words, "b": alignment, "c": alignment.states}
    io.write_mlf(path := save(""), entries)
    lines = path.read_text().splitlines()
    assert lines[2::3] == [*["2500000 7500000 yes -3.0"] * 2, '0 200000 "7" -1.0']
    io.write_htk_labels(path, alignment.words, frame_period=0.02)
    assert path.read_text() == "5000000 15000000 yes -3.0\n"


def test_timit_labels_need_their_unit(save):
    path = save("0 8000 h#\n", "sa1.PHN")
    with pytest.raises(ValueError, match="counts samples"):
        io.read_htk_labels(path)
    assert io.read_htk_labels(path, time_unit=1 / 16000) == [Label("h#", 0, 0.5)]


def test_a_name_between_tabs_keeps_its_spaces(save):
    path = save("0.5\t0.75\tnew york\n")
    assert io.read_htk_labels(path, time_unit=1) == [Label("new york", 0.5, 0.75)]
