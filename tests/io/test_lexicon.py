"""Pronouncing dictionaries."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skgm.io import read_lexicon, write_lexicon
from skgm.language import PronunciationModel
from tests.fuzzing import fuzz

CMU = """;;; a "heading" with 2 \\ marks
"QUOTE  K W OW1 T
#HASH  HH AE1 SH
'n' AH0 N
record R EH1 K ER0 D # noun, "old"
record(2) R EH2 K ER0 D

record(3)\tR IH0 K AO1 R D
"""
HTK = r"""<s> [] sil
!NULL
THE [the] 0.6 dh ax
THE 0.2 [the] dh iy
"NEW YORK" "[New York]" n uw
\'EM 1.0 2 m
CAF\303\211 k a f e
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "words.dict"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_cmudict(path, newline):
    path.write_text(CMU, "utf-8-sig", newline=newline)
    assert list(read_lexicon(path)) == ['"QUOTE', "#HASH", "'n'", "record"]
    assert read_lexicon(path)["record"][("R", "EH1", "K", "ER0", "D")] == 1 / 3
    assert read_lexicon(path, stress=False)["record"] == pytest.approx(
        {("R", "EH", "K", "ER", "D"): 2 / 3, ("R", "IH", "K", "AO", "R", "D"): 1 / 3}
    )


def test_htk(path):
    path.write_text(HTK)
    lexicon, outputs = read_lexicon(path, return_outputs=True)
    assert lexicon == {
        "<s>": {("sil",): 1},
        "!NULL": {(): 1},
        "THE": pytest.approx({("dh", "ax"): 0.75, ("dh", "iy"): 0.25}),
        "NEW YORK": {("n", "uw"): 1},
        "'EM": {("2", "m"): 1},
        "CAFÉ": {("k", "a", "f", "e"): 1},
    }
    assert list(outputs.values()) == ["", "!NULL", "the", "New York", "'EM", "CAFÉ"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("b", "no phones"),
        ("b,B,IY", "no phones"),
        ("b 0,5 b", "decimal point"),
        ("b 1.5 b", "not a probability"),
        ("b -0.5 b", "not a probability"),
        ("b 0.5x b", "not a probability"),
        ("b [b b", "brackets"),
        ('b [b] "b', "not closed"),
        ("a 0.5 x", "another probability"),
        ("a [A] y", "has the output"),
        ("a(2) 0.5 y", "Pass format"),
    ],
)
def test_bad_line_is_named(path, line, message):
    path.write_text(f"a x\n{line}\n")
    with pytest.raises(ValueError, match=f"words.dict, line 2: .*{message}"):
        read_lexicon(path, return_outputs=True)


@pytest.mark.parametrize("text", [CMU, HTK])
def test_fuzzing(path, text):
    path.write_text(text)
    fuzz(read_lexicon, path)


NAMES = st.lists(
    st.sampled_from([*"a1é \t\n\"'\\#[].\xa0\ufeff", "(2)", ";;;", "b", "c"]),
    min_size=1,
    max_size=3,
).map("".join)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(NAMES, NAMES, st.lists(NAMES, max_size=2), st.sampled_from(["htk", "cmudict"]))
def test_what_is_written_reads_back(tmp_path_factory, word, output, phones, format):
    path = tmp_path_factory.getbasetemp() / "round.dict"
    lexicon = {word: {tuple(phones): 1.0}}
    outputs = {word: output if format == "htk" else word}
    try:
        write_lexicon(path, lexicon, format, outputs=outputs)
    except ValueError:
        assert format == "cmudict" or any(phone[0] == "[" for phone in phones)
    else:
        assert read_lexicon(path, return_outputs=True) == (lexicon, outputs)


def test_writing_loses_nothing(path):
    write_lexicon(path, {"b": [["B"]], "a": [["AH0"], ["EY1"]]}, "cmudict")
    model = PronunciationModel({"a": {"AH0": 3, "EY1": 1}}).fit()
    with pytest.raises(ValueError, match="probabilities of 'a'"):
        write_lexicon(path, model, "cmudict")
    assert path.read_text() == "a AH0\na(2) EY1\nb B\n"
    write_lexicon(path, model)
    assert read_lexicon(path) == {"a": pytest.approx({("AH0",): 0.75, ("EY1",): 0.25})}


def test_real_files(shared_data):
    voca = shared_data / "formats/htk_hai_iie/voca.txt"
    lexicon, outputs = read_lexicon(voca, return_outputs=True)
    assert outputs == {"HAI": "hai", "IIE": "iie", "SIL": "sil"}
    assert lexicon["HAI"] == {("hai",): 1}
    lexicon = read_lexicon(shared_data / "text/cmudict.dict.xz", stress=False)
    listed = (shared_data / "text/cmudict.phones").read_text().split()[::2]
    assert {p for forms in lexicon.values() for f in forms for p in f} == set(listed)
    assert lexicon["either"] == {("IY", "DH", "ER"): 0.5, ("AY", "DH", "ER"): 0.5}
