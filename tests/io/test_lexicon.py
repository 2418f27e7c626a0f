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


@pytest.mark.parametrize(
    "text",
    [CMU, HTK, "a\t0.5\t0.1\t1.0\t1.0\tx y\nb c\tz", 'a,x y\n"b",z', "; c\na /x/"],
)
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


RED = {"red": {("r", "eh", "d"): 1}, "new york": {("n", "uw"): 1}}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a 1 0.2 1.1 1 x\na 0.25 0.1 1 1 y", {"a": {("x",): 0.8, ("y",): 0.2}}),
        ("a\t0.9\t0.2\t1.1\t1.0\t2 x\nb\ty", {"a": {("2", "x"): 1}, "b": {("y",): 1}}),
        ("a\t0.9\t0.2\tx y", {"a": {("x", "y"): 1}}),
        ("red r\\ E d", {"red": {("r\\", "E", "d"): 1}}),
        (
            "red 1 r\\ E\nor 1 O r\\",
            {"red": {("r\\", "E"): 1}, "or": {("O", "r\\"): 1}},
        ),
        ("eux 2\npeu p 2", {"eux": {("2",): 1}, "peu": {("p", "2"): 1}}),
        ("red\tr eh d\nnew york\tn uw", RED),
        ("red\t0.5\tr eh d\nnew york\t1.0\tn uw", RED),
        ("it's it\t0.5\tx", {"it's it": {("x",): 1}}),
        ("Word\tPhones\nred\tr\teh\td\nnew york\tn\tuw\t", RED),
        ("word,pronunciation\nred,r eh d\nnew york,n uw", RED),
        ('"red";"r eh d"\n;\n"new york";"n uw"', RED),
        ('"red"\t"r eh d"\n"new york"\t"n uw"', RED),
        ("word\tprobability\tphones\nred\t1\tr eh d\nnew york\t1\tn uw", RED),
        ("red,r,eh,d\nnew york,n,uw,", RED),
        (";TIMIT\n; a /b/\nred~adj  /r eh d/\nnew york  /n uw/", RED),
        ("; a remark\n; x\na x", {";": {("x",): 1}, "a": {("x",): 1}}),
        ('!ENTER []\n"QUOTE k', {"!ENTER": {(): 1}, '"QUOTE': {("k",): 1}}),
        ("NEW\\ YORK n", {"NEW YORK": {("n",): 1}}),
    ],
)
def test_other_toolkits(path, text, expected):
    path.write_text(text)
    assert read_lexicon(path) == expected


@pytest.mark.parametrize(
    ("text", "format", "message"),
    [
        ("a x\nnew york\tn uw", "auto", "one word, or a word and phones"),
        ("a,x\nb,x y,noun", "auto", "column after the phones"),
        ("a\tx\nb\tx y\t17", "auto", "column after the phones"),
        ("a,x\n,y\nb,z", "auto", "needs a word"),
        ("a\t0.5\tx\nb\tNaN\tx y", "auto", "neither a number"),
        ("a 1.0 0.1 1.0 1.0 x\nb n/a 0.1 1.0 1.0 y", "auto", "where a number should"),
        ("\nphones,word\nx y,a", "auto", "words must come first"),
        ("\nr\\Ed\nblu", "auto", "no phones"),
        ("a /x/\nb y", "auto", "TIMIT"),
        ('"a b" x\nred r\\ E d', "auto", "format="),
        ("a x\nb 0.9 0.2 1.1 1.0 y", "htk", "kaldi"),
    ],
)
def test_ambiguous_lines_are_refused(path, text, format, message):
    path.write_text(text)
    with pytest.raises(ValueError, match=f"line 2: .*{message}"):
        read_lexicon(path, format)


def test_no_first_phone_passes_for_a_number_in_htk(path):
    write_lexicon(path, {"a": [["nan2"]], "b": [["INFix"]], "c": [["na", "nan2"]]})
    assert path.read_text() == "a 1.0 nan2\nb 1.0 INFix\nc na nan2\n"


def test_real_files_of_aligners(shared_data):
    folder = shared_data / "formats"
    lexicon = read_lexicon(folder / "english_us_mfa_reduced.dict")
    assert lexicon["'re"] == pytest.approx({("ɚ",): 25 / 124, ("ɹ",): 99 / 124})
    for name in ("english_us_mfa_reduced.dict", "test_xsampa.txt"):
        rows = [row.split("\t") for row in (folder / name).read_text().splitlines()]
        found = read_lexicon(folder / name)
        assert {(word, form) for word in found for form in found[word]} == {
            (row[0], tuple(row[-1].split())) for row in rows
        }
    lexicon, outputs = read_lexicon(folder / "fave_dict_head", return_outputs=True)
    assert (len(lexicon), outputs["!ENTER"]) == (30, "")
    assert lexicon['"QUOTE'] == {("K", "W", "OW1", "T"): 1}


DIGITS = {
    "one": "W AH N",
    "two": "T UW",
    "four": "F AO R",
    "five": "F AY V",
    "six": "S IH K S",
    "seven": "S EH V AH N",
    "nine": "N AY N",
    "ten": "T EH N",
    "first": "F ER S T",
}


@pytest.mark.parametrize("gap", [" ", "\t", ","])
def test_words_after_their_phones_are_refused(gap, tmp_path):
    path = tmp_path / "lexicon"
    path.write_text("".join(f"{word}{gap}{form}\n" for word, form in DIGITS.items()))
    assert read_lexicon(path).keys() == DIGITS.keys()
    path.write_text("".join(f"{form}{gap}{word}\n" for word, form in DIGITS.items()))
    with pytest.raises(ValueError, match="must come first"):
        read_lexicon(path)
