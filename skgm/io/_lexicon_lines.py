"""The dialects of pronouncing dictionaries: which one a file is in, and its lines."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator
from functools import partial

from .._data._files import HTK_STRING, FilePath, file_error, unquote
from ..language._pronunciation_lexicon import Phones

FORMATS = ("auto", "cmudict", "htk", "kaldi", "timit")

# The word, its output, the variant's probability and its phones.
Entry = tuple[str, str | None, float, Phones]

_NUMBER = re.compile(r"\+?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?")
# Meant as a number, unlike the phones 3` and 2: of X-SAMPA.
_NUMERIC = re.compile(r"[-+]?(?:\d*+[.,]\d|\d++(?:[eE][-+]?\d++|[.%])?(?!\S))")
_VARIANT = re.compile(r"(?<=\S)\(\d+\)$")
_COMMENT = re.compile(r"^\s*+;;;|(?:^|\s)#(?!\S)|(?<=\S)\s++#|^\s*+##")
_WORD_COLUMN = re.compile(r"(?:word|orthography|grapheme|spelling)s?")
_OTHER_COLUMN = re.compile(r"(?:phone(?:me)?|pronunciation|transcription|prob\w*)s?")
_QUOTED_CELLS = re.compile(r'"[^"]*+"(?:\t(?:"[^"]*+"|[\d.]++))++$')
_STRAY_NUMBER = re.compile(r"\d++\.\d++")
_CSV_WORD = re.compile(r'(?:"[^"\\]*+"|[^\s",;]++)([,;])[^\t]*+$')

# The marks by which a line shows its dialect.
_CMU_MARK = re.compile(r"""^(?:;;;|#+\s|[^\s"]+\(\d+\)\s|[^"]*\s#\s)""")
_SLASHES = re.compile(r"^([^\s/;][^/]*+)(?<=\s)/([^/]++)/$")
_EXTRAS = re.compile(rf"^(?:[^\t]++\t|\S++\s)\s*+(?:\[|{_NUMERIC.pattern})")
_SILENCES = re.compile(r"^\S++\s++\d[\d.eE-]*+\s++(?:\d++\s++){0,2}\d++\.\d")
_QUOTING = re.compile(
    r"""\\(?:[0-3][0-7]{2}|["'\\]) | (?<!\S)\\
    | (?<!\S)"[^"]*+"(?!\S) | ^'[^'\s]*+\s[^']*+'\s""",
    re.VERBOSE,
)
# A quote that nothing closes, or a phone such as X-SAMPA's r\.
_LITERAL = re.compile(
    r"""^"[^"]*+$ | ^[^"\[]*+(?<!\S)"[^"]*+$
    | ^[^\s"]++(?<!\\)\s[^"\\]*+(?<=\S)\\(?![0-3][0-7]{2}|["'\\])""",
    re.VERBOSE,
)
_DIGIT_PHONE = re.compile(r"\s[^\s\d\[]\S*+\s++\d(?!\S)")


def read_entries(
    path: FilePath, text: str, format: str, encoding: str
) -> Iterator[tuple[int, Entry]]:
    """Yield each entry with the number of its line."""
    lines = [line.strip() for line in text.split("\n")]
    if format == "auto" and (delimiter := csv_delimiter(lines)):
        lines = list(_tabulated(path, lines, delimiter))
    _blank_headings(path, lines)
    if any(lines) and all(len(line.split()) < 2 for line in lines):
        number = next(number for number, line in enumerate(lines, 1) if line)
        raise file_error(path, number, "the words have no phones after white space.")
    if format == "auto":
        format = format_of(path, lines)
    if format == "cmudict":
        lines = [without_comment(line) for line in lines]
    tabbed = all("\t" in line for line in lines if line)
    parsers: dict[str, Callable[[], Callable[[str], Entry]]] = {
        "cmudict": lambda: partial(cmu_entry, tabbed=tabbed),
        "htk": lambda: partial(_htk_entry, tabbed=tabbed, encoding=encoding),
        "kaldi": lambda: partial(_kaldi_entry, tabbed=tabbed, least=_n_columns(lines)),
        "timit": lambda: _timit_entry,
    }
    parse = parsers[format]()
    for number, line in enumerate(lines, 1):
        if line and not (format == "timit" and line[0] == ";"):
            try:
                yield number, parse(line)
            except ValueError as error:
                raise file_error(path, number, str(error)) from None


def csv_delimiter(lines: list[str]) -> str | None:
    """Find what ends the words, if this is CSV or has tabs between quoted cells."""
    filled = [line for line in lines if line]
    marks = [match[1] for line in filled[:100] if (match := _CSV_WORD.match(line))]
    if not marks:
        return "\t" if filled and all(map(_QUOTED_CELLS.match, filled)) else None
    mark = max(",;", key=marks.count)
    usual = 2 * marks.count(mark) > len(filled[:100])
    return mark if usual or all(mark in line for line in filled) else None


def _tabulated(path: FilePath, lines: list[str], delimiter: str) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        try:
            row = next(csv.reader([line], delimiter=delimiter, strict=True))
        except csv.Error as error:
            raise file_error(path, number, f"this is not CSV: {error}.") from None
        cells = [cell.strip() for cell in row if cell.strip()]
        if cells and (len(cells) < 2 or not row[0].strip()):
            cause = "a row of a CSV lexicon needs a word, and then its phones."
            raise file_error(path, number, cause)
        yield "\t".join(cells)


def _blank_headings(path: FilePath, lines: list[str]) -> None:
    """Blank the names of columns, and comments after a lone semicolon."""
    first = next((at for at, line in enumerate(lines) if line), 0)
    names = lines[first].lower().split()
    others = [name for name in names if not _OTHER_COLUMN.fullmatch(name)]
    if len(others) == 1 < len(names) and _WORD_COLUMN.fullmatch(others[0]):
        if others[0] != names[0]:
            raise file_error(path, first + 1, "the column of words must come first.")
        lines[first] = ""
    remarks = [at for at, line in enumerate(lines) if line[:2].rstrip() in (";", ";;")]
    if remarks:
        # A semicolon may also be a word, whose phones are those of other words.
        phones = {p for line in lines if line[:1] != ";" for p in line.split()[1:]}
        for at in remarks:
            fields = [f for f in lines[at].split()[1:] if not _NUMBER.fullmatch(f)]
            if not (fields and phones.issuperset(fields)):
                lines[at] = ""


def without_comment(line: str) -> str:
    comment = _COMMENT.search(line) if "#" in line or ";" in line else None
    return line[: comment.start()].rstrip() if comment else line


def format_of(path: FilePath, lines: list[str]) -> str:
    """Tell the dialect of stripped lines by their marks, or refuse a mixture."""
    bare = [without_comment(line) for line in lines]
    text = "\n".join(bare)

    def first(mark: re.Pattern[str], needs: str = "", among: list[str] = bare) -> int:
        if needs and not any(character in text for character in needs):
            return 0
        return next((n for n, line in enumerate(among, 1) if mark.search(line)), 0)

    if first(_SLASHES, "/"):
        return "timit"
    extras, quoting = first(_EXTRAS), first(_QUOTING, "\\\"'")
    literal = first(_LITERAL, '\\"')
    if not (extras or quoting or literal) and "\\" in text:
        quoting = first(re.compile(r"\\"))
    if not (extras or quoting):
        return "cmudict"
    if marked := first(_CMU_MARK, among=lines):
        cause = (
            f"this has CMUdict's comment or variant, but line {extras or quoting} has "
            "what only HTK or Kaldi write. Pass format, or take the mark out."
        )
        raise file_error(path, marked, cause)
    if first(_SILENCES):
        return "kaldi"
    if quoting and literal:
        cause = (
            f"a quote or backslash is a letter here, but line {quoting} quotes as HTK "
            'does. Pass format="kaldi" if they are all letters.'
        )
        raise file_error(path, literal, cause)
    return "kaldi" if literal or (not quoting and first(_DIGIT_PHONE)) else "htk"


def _split(line: str, tabbed: bool) -> list[str]:
    """Split at white space, but keep whole a word of several that a tab ends."""
    fields = line.split()
    head, tab, rest = line.partition("\t")
    if not tab:
        return fields
    cells = [
        cell
        for cell in map(str.split, rest.split("\t"))
        if cell and not (cell[0][0] == "[" or _NUMERIC.match(cell[0]))
    ]
    if tabbed and (spaced := [cell for cell in cells if len(cell) > 1]):
        if spaced[0][-1] != fields[-1]:
            raise ValueError("there is a column after the phones. Take it out.")
        if len(cells) > 1:
            raise ValueError(
                f"{cells[0][0][:40]!r} is neither a number nor the phones."
            )
    if len(words := head.split()) == 1:
        return fields
    if words[1][0] == "[" or (_NUMBER.fullmatch(words[1]) and float(words[1]) <= 1):
        return fields
    if not tabbed:
        raise ValueError(
            f"{head[:40]!r} may be one word, or a word and phones. Put a tab after "
            "the word on every line, or on none."
        )
    return [" ".join(words), *rest.split()]


def cmu_entry(line: str, tabbed: bool = False) -> Entry:
    word, *phones = _split(line, tabbed)
    if not phones:
        raise ValueError(f"{word[:40]!r} has no phones after white space.")
    return _VARIANT.sub("", word) if word[-1] == ")" else word, None, 1.0, tuple(phones)


def _timit_entry(line: str) -> Entry:
    if not (match := _SLASHES.match(line)) or not match[2].strip():
        raise ValueError("expected a word and /its phones/, as in TIMIT.")
    # A tag tells homographs apart, as in live~v and live~adj.
    word = re.sub(r"(?<=.)~\w++$", "", match[1].strip())
    return word, None, 1.0, tuple(match[2].split())


def _n_columns(lines: list[str]) -> int:
    """Count the numbers that every line has: none, a probability, or Kaldi's four."""
    least = 4
    for line in filter(None, lines):
        fields = (line.partition("\t")[2] or line).split()["\t" not in line :]
        while least and sum(map(bool, map(_NUMERIC.match, fields[:least]))) < least:
            least //= 4
    return least


def _kaldi_entry(line: str, tabbed: bool, least: int) -> Entry:
    word, *fields = _split(line, tabbed)
    if not fields:
        raise ValueError(f"{word[:40]!r} has no phones after white space.")
    output = _output(fields.pop(0)) if fields[0][0] == "[" else None
    # A whole number is a phone, unless its whole column holds numbers.
    n_numbers = least
    for count, text in enumerate(fields[:5], 1):
        if not _NUMERIC.match(text):
            break
        if not text.isdecimal():
            n_numbers = max(count, n_numbers)
    if n_numbers > 4:
        raise ValueError("at most four numbers may come before the phones.")
    weight = _probability(fields[0]) if n_numbers and fields else 1.0
    phones = tuple(fields[n_numbers:])
    if any(map(_STRAY_NUMBER.fullmatch, phones)):
        raise ValueError(f"{phones[0][:40]!r} stands where a number should.")
    return word, output, weight, phones


def _htk_fields(line: str, encoding: str) -> Iterator[str]:
    at = 0
    while at < len(line):
        if line[at].isspace():
            at += 1
        elif match := HTK_STRING.match(line, at):
            yield unquote(match, encoding)
            at = match.end()
        else:
            raise ValueError(f"a quote or escape is not closed: {line[at:][:40]}")


def _htk_entry(line: str, tabbed: bool, encoding: str) -> Entry:
    if "\\" in line or re.search(r"""(?<!\S)(?:"|'[^']*+')""", line):
        word, *fields = _htk_fields(line, encoding)
    elif _SILENCES.match(line):
        raise ValueError('HTK allows one number before the phones. Try format="kaldi".')
    else:
        word, *fields = _split(line, tabbed)
    if not (word and all(fields)):
        raise ValueError("a word or a phone is empty.")
    output, weight, phones = None, None, list[str]()
    for text in fields:
        if text[0] == "[":
            output = _output(text, in_place=not phones and output is None)
        elif phones or weight or not _NUMERIC.match(text):
            phones.append(text)
        else:
            weight = _probability(text)
    return word, output, weight or 1.0, tuple(phones)


def _output(text: str, in_place: bool = True) -> str:
    if text[-1] != "]" or not in_place:
        raise ValueError(
            f"{text[:40]!r} is not a word's one output, which stands in brackets "
            "before its phones."
        )
    return text[1:-1]


def _probability(text: str) -> float:
    if not (_NUMBER.fullmatch(text) and 0 < float(text) <= 1):
        raise ValueError(
            f"{text[:40]} is not a probability above 0 and at most 1, with a decimal "
            "point. If it is a phone, put the probability 1.0 before it."
        )
    return float(text)
