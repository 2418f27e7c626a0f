"""HTK's label files: one for an utterance, or a master label file (MLF) for many."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .._data import check_real
from .._data._files import (
    HTK_STRING,
    FilePath,
    file_error,
    quote,
    read_text,
    unquote,
    write_lines,
)
from ..recognition import Alignment, Span
from ._htk_features import TICKS_A_SECOND

_MLF = "#!MLF!#"
_BLANKS = " \t\f\v"
_FIELD = re.compile(rf"{HTK_STRING.pattern} | \S", HTK_STRING.flags)
_NUMBER = re.compile(r"[+-]?(\d++\.?\d*+|\.\d++)([eE][+-]?\d++)?", re.ASCII)
_REDIRECTION = re.compile(r'"[^"]*"\s*[-=]>')
# A fractional time below this many ticks (10 ms) was very likely meant in seconds.
_DOUBTFUL = 100_000
_MAX_FIELDS = 200
# Two times between commas or semicolons, before the name or after it.
_CELL = r'(?:-?[\d.]++(?:,\d++)??|"[\d.,]++")'
_CSV = re.compile(
    rf"(?!\d{{1,3}}(?:,\d{{3}})++(?!\S))(?:{_CELL}[,;] ?{_CELL}[,;]"
    rf'|(?:[^",;]++|"[^"\\]*+")[,;] ?{_CELL}[,;] ?{_CELL}$)'
)
_HEADING = re.compile(
    r'"?(?:start|begin)\w*+"?\s++"?(?:end|stop)\w*+"?\s', re.IGNORECASE
)
_QUOTED_TIMES = re.compile(r'"[\d.]++"\t"[\d.]++"\t')
# As Audacity writes it. HTK puts no tabs between its fields.
_TABBED_NAME = re.compile(r"""([\d.]++\t[\d.]++\t)([^\t\d"\\]++)""")


class Label(NamedTuple):
    """One line of an HTK label file.

    Attributes
    ----------
    name : str
    start, end : float or None
        In seconds.
    score : float or None
    auxiliary : tuple of (str, float or None)
        Names and scores at higher levels, such as the word that a phone starts.

    See Also
    --------
    read_htk_labels : Reads them.

    Examples
    --------
    >>> from skgm.io import Label
    >>> Label("yes", 0.25, 0.75).end
    0.75
    """

    name: str
    start: float | None = None
    end: float | None = None
    score: float | None = None
    auxiliary: tuple[tuple[str, float | None], ...] = ()


def read_htk_labels(
    path: FilePath,
    *,
    time_unit: float | None = None,
    alternatives: bool = False,
    encoding: str = "utf-8",
) -> list[Any]:
    """Read the label file of one utterance.

    Parameters
    ----------
    path : str or path-like
        A name that ends in .gz or .xz is decompressed.
    time_unit : float, default=None
        The file's unit of time, in seconds. None means HTK's 1e-7, and refuses
        times that look like seconds.
    alternatives : bool, default=False
        Whether to return a list of transcriptions, as n-best output needs.
    encoding : str, default="utf-8"

    Returns
    -------
    list of Label
        Or a list of such lists, with `alternatives`.

    Examples
    --------
    >>> import tempfile
    >>> from skgm.io import read_htk_labels, write_htk_labels
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_htk_labels(f"{folder}/a.lab", [("yes", 0.25, 0.75)])
    ...     read_htk_labels(f"{folder}/a.lab")
    [Label(name='yes', start=0.25, end=0.75, score=None, auxiliary=())]
    """
    lines = list(_lines(path, encoding))
    if lines and lines[0][1].upper() == _MLF:
        raise file_error(path, lines[0][0], "this is an MLF, which read_mlf reads.")
    if time_unit is None and Path(path).suffix.lower() in (".phn", ".wrd"):
        cause = "TIMIT counts samples. Pass time_unit=1 / 16000, or time_unit=1e-7."
        raise file_error(path, "by its name", cause)
    return _transcription(path, lines, time_unit, alternatives, encoding)


def read_mlf(
    path: FilePath,
    *,
    time_unit: float | None = None,
    alternatives: bool = False,
    encoding: str = "utf-8",
) -> dict[str, list[Any]]:
    """Read a master label file.

    Parameters
    ----------
    path : str or path-like
    time_unit, alternatives, encoding
        As in `read_htk_labels`.

    Returns
    -------
    dict of str to list of Label
        The keys are the file's patterns as written, such as "*/a.lab".

    Examples
    --------
    >>> import tempfile
    >>> from skgm.io import read_mlf, write_mlf
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_mlf(f"{folder}/all.mlf", {"*/a.lab": ["yes", "no"]})
    ...     [label.name for label in read_mlf(f"{folder}/all.mlf")["*/a.lab"]]
    ['yes', 'no']
    """
    lines = _lines(path, encoding)
    number, line = next(lines, (1, ""))
    if line.upper() != _MLF:
        cause = f"an MLF starts with {_MLF}. read_htk_labels reads a single label file."
        raise file_error(path, number, cause)
    result: dict[str, list[Any]] = {}
    for number, line in lines:
        if line.upper() == _MLF:  # Files joined end to end.
            continue
        if _REDIRECTION.match(line):
            cause = "search paths (-> and =>) are not supported."
            raise file_error(path, number, cause)
        if len(line) < 2 or not line[0] == line[-1] == '"':
            cause = f"expected a file name in double quotes, not {line[:40]!r}."
            raise file_error(path, number, cause)
        entry = []
        for item in lines:
            if item[1] == ".":
                break
            if re.fullmatch(r'"[^"]*\.(lab|rec)"', item[1]):
                cause = f"a line with a full stop must end {line} before this name."
                raise file_error(path, item[0], cause)
            entry.append(item)
        else:
            cause = f"the file is truncated: no line with a full stop ends {line}."
            raise file_error(path, number, cause)
        labels = _transcription(path, entry, time_unit, alternatives, encoding)
        if result.setdefault(line[1:-1], labels) != labels:
            raise file_error(path, number, f"{line} came before, with other labels.")
    return result


def _lines(path: FilePath, encoding: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(read_text(path, encoding).split("\n"), 1):
        if line := line.strip(_BLANKS):
            yield number, line


def _transcription(
    path: FilePath,
    lines: list[tuple[int, str]],
    time_unit: float | None,
    alternatives: bool,
    encoding: str,
) -> list[Any]:
    if time_unit is not None:
        check_real(time_unit, "time_unit", positive=True)
    found: list[list[Label]] = [[]]
    for number, line in lines:
        try:
            if _HEADING.match(line) and number == lines[0][0]:
                raise ValueError("this names the columns. Take it out.")
            if (tabbed := _TABBED_NAME.fullmatch(line)) and " " in tabbed[2]:
                line = tabbed[1] + quote(tabbed[2].strip())
            if _CSV.match(line) or _QUOTED_TIMES.match(line):
                raise ValueError(
                    "this looks like CSV, but HTK's fields are separated by white "
                    "space: start, end and name. Save it with tabs and bare times."
                )
            if line != "///":
                found[-1].append(_label(_fields(line, encoding), time_unit))
            elif alternatives:
                found.append([])
            else:
                raise ValueError(
                    "another transcription starts. Pass alternatives=True."
                )
        except ValueError as error:
            raise file_error(path, number, str(error)) from None
    return found if alternatives else found[0]


def _fields(line: str, encoding: str) -> list[Any]:
    """Split a line into strings and numbers."""
    fields: list[Any] = []
    for match in _FIELD.finditer(line):
        if match.lastgroup is None:
            raise ValueError(f"a quote or escape is left open in {line[:40]!r}.")
        if len(fields) == _MAX_FIELDS:
            raise ValueError(f"a line may have at most {_MAX_FIELDS} fields.")
        # After two times comes a name, even if it is a digit.
        is_name = len(fields) == 2 and all(isinstance(f, float) for f in fields)
        if is_name or not _NUMBER.fullmatch(match[0]):
            fields.append(unquote(match, encoding))
        elif math.isfinite(value := float(match[0])):
            fields.append(value)
        else:
            raise ValueError(f"{match[0][:40]} is too large.")
    return fields


def _label(fields: list[Any], time_unit: float | None) -> Label:
    times: list[float | None] = [None, None]
    for place in range(2):
        if fields and isinstance(fields[0], float):
            times[place] = _seconds(fields.pop(0), time_unit)
    levels: list[tuple[str, float | None]] = []
    while fields or not levels:
        if not fields or isinstance(fields[0], float):
            raise ValueError("expected a name. One that is a number needs quotes.")
        name = fields.pop(0)
        has_score = fields and isinstance(fields[0], float)
        levels.append((name, fields.pop(0) if has_score else None))
    (name, score), *auxiliary = levels
    if times[0] is None and auxiliary and re.fullmatch(r"\d+,[\d,]+", name):
        raise ValueError(f"the time {name} has a comma. Write it as a plain number.")
    return Label(name, times[0], times[1], score, tuple(auxiliary))


def _seconds(time: float, time_unit: float | None) -> float | None:
    if time == -1:  # HTK's mark for no time.
        return None
    if time < 0:
        raise ValueError(f"the time {time} is negative.")
    if time_unit is not None:
        return time * time_unit
    if time < _DOUBTFUL and not time.is_integer():
        raise ValueError(
            f"the time {time} looks like seconds, but HTK counts in 100 ns. Pass "
            "time_unit=1 for seconds, or time_unit=1e-7."
        )
    return time / TICKS_A_SECOND


def write_htk_labels(
    path: FilePath, labels: Iterable[Any], *, frame_period: float = 0.01
) -> None:
    """Write the label file of one utterance, with times rounded to 100 ns.

    Parameters
    ----------
    path : str or path-like
        A name that ends in .gz or .xz is compressed. A failure leaves any old file.
    labels : Alignment, or iterable of Label, Span, tuple or str
        A tuple holds a `Label`'s first fields, and a string is its name. An
        `Alignment` stands for its words.
    frame_period : float, default=0.01
        The seconds in a frame, which is the unit of a `Span`'s times.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skgm.io import write_htk_labels
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_htk_labels(f"{folder}/a.lab", [("New York", 0, 0.5)])
    ...     pathlib.Path(folder, "a.lab").read_text().strip()
    '0 5000000 "New York"'
    """
    write_lines(path, _label_lines(labels, frame_period))


def write_mlf(
    path: FilePath,
    transcriptions: Mapping[str, Iterable[Any]],
    *,
    frame_period: float = 0.01,
) -> None:
    """Write a master label file.

    Parameters
    ----------
    path : str or path-like
    transcriptions : dict of str to labels
        Each file pattern, such as "*/a.lab", with labels as in `write_htk_labels`.
    frame_period : float, default=0.01
        The seconds in a frame, which is the unit of a `Span`'s times.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skgm.io import write_mlf
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_mlf(f"{folder}/all.mlf", {"*/a.lab": ["yes"]})
    ...     pathlib.Path(folder, "all.mlf").read_text().split()
    ['#!MLF!#', '"*/a.lab"', 'yes', '.']
    """

    def lines() -> Iterator[str]:
        yield _MLF
        for pattern, labels in transcriptions.items():
            # Patterns have no escapes, so a Windows path keeps its backslashes.
            line = f'"{pattern}"'
            if re.search(r"[\0\r\n]", line) or _REDIRECTION.match(line):
                raise ValueError(f"An MLF cannot hold the file name {pattern!r}.")
            yield line
            yield from _label_lines(labels, frame_period)
            yield "."

    write_lines(path, lines())


def _label_lines(labels: Iterable[Any], frame_period: float) -> Iterator[str]:
    check_real(frame_period, "frame_period", positive=True)
    if isinstance(labels, str | Label | Span):
        raise TypeError(f"Labels must come in a list, such as [{labels!r}].")
    for item in labels.words if isinstance(labels, Alignment) else labels:
        if isinstance(item, Span):
            start, end = item.start * frame_period, item.end * frame_period
            item = Label(str(item.name), start, end, item.score)
        label = Label(*item) if isinstance(item, tuple | list) else Label(item)
        fields = [
            "-1"
            if time is None
            else str(round(check_real(time, "A label's time") * TICKS_A_SECOND))
            for time in (label.start, label.end)
        ]
        while fields and fields[-1] == "-1":
            fields.pop()
        for name, score in ((label.name, label.score), *label.auxiliary):
            # An escaped full stop keeps a label from passing for a file's name.
            fields.append(re.sub(r'\.(lab|rec)"$', r'\\056\1"', quote(name)))
            if score is not None:
                if not math.isfinite(score):
                    raise ValueError(f"The score of {name!r} is {score}, not finite.")
                fields.append(repr(float(score)))
        yield " ".join(fields)
