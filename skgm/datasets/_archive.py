"""The text files of the UCR and UEA archives of time series: .ts and .tsv."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
from sklearn.utils import Bunch

from .._data import Array, ragged
from .._data._files import FilePath, file_error, read_text

_MISSING = ("?", "", "NA")
_STAMPED = re.compile(r"\(([^(),]*+),([^(),]*+)\)")
_FLAGS = ("timestamps", "univariate", "equallength", "classlabel", "targetlabel")

Lines = Iterator[tuple[int, str]]


def read_ts(path: FilePath, encoding: str) -> Bunch:
    """Read a header of @tags, and then a line of channels and a label for each case."""
    lines = _lines(path, encoding)
    flags, tags = _header(path, lines)
    regression = "targetlabel" in flags
    labelled = regression or "classlabel" in flags
    classes = [] if regression else tags.get("classlabel", [])[1:]
    declared = {name.lower() for name in classes}
    sequences: list[Array] = []
    labels = []
    for number, line in lines:
        try:
            if labelled:
                line, colon, label = line.rpartition(":")
                labels.append(label := label.strip())
                if not (colon and label):
                    raise ValueError("a colon and a label must end the line.")
                if regression:
                    _numbers([label])
                elif declared and label.lower() not in declared:
                    raise ValueError(f"{label[:40]!r} is not among @classLabel's.")
            frames = _case(_unstamped(line) if "timestamps" in flags else line)
            first = sequences[0] if sequences else frames
            n_channels = 1 if "univariate" in flags else first.shape[1]
            if frames.shape[1] != n_channels:
                raise ValueError(f"{frames.shape[1]} channels, not {n_channels}.")
            if "equallength" in flags and len(frames) != len(first):
                raise ValueError(
                    f"{len(frames)} frames, but the first case has {len(first)} and "
                    "@equalLength is true."
                )
        except ValueError as error:
            raise file_error(path, number, str(error)) from None
        sequences.append(frames)
    if not sequences:
        raise file_error(path, "after @data", "there is no case.")
    if regression:
        return _bunch(sequences, _numbers(labels))
    # The declared classes give a training file and its test file labels of one type.
    target = _classes([*labels, *classes])[: len(labels)] if labelled else None
    return _bunch(sequences, target)


def read_tsv(path: FilePath, encoding: str) -> Bunch:
    """Read a line of a label and values for each case. NaN pads the short ones."""
    sequences, labels, width = [], [], 0
    for number, line in _lines(path, encoding):
        label, *cells = (cell.strip() for cell in line.split("\t"))
        try:
            if not (label and any(cells)):
                raise ValueError("expected a label and values, separated by tabs.")
            values = _numbers(cells)
            steps = np.arange(len(values)) + (label == "0" or values[0] == 1)
            heading = label in ("0", "label", "class", "target") and len(cells) > 2
            if not width and heading and cells == list(map(str, steps)):
                raise ValueError("these are the numbers of the columns. Take them out.")
            if len(cells) != (width := width or len(cells)):
                raise ValueError(
                    f"{len(cells)} values, but the first line has {width}. Pad short "
                    "series with NaN."
                )
        except ValueError as error:
            raise file_error(path, number, str(error)) from None
        length = np.flatnonzero(~np.isnan(values)).max(initial=0) + 1
        sequences.append(values[:length, None])
        labels.append(label)
    if not sequences:
        raise file_error(path, 1, "there is no case.")
    target = _classes(labels)
    if target.dtype.kind == "U" and all(map(_is_number, labels)):
        target = _numbers(labels)
    return _bunch(sequences, target)


def _bunch(sequences: list[Array], target: Array | None) -> Bunch:
    return Bunch(data=ragged(sequences), target=target, groups=None, is_test=None)


def _lines(path: FilePath, encoding: str) -> Lines:
    for number, line in enumerate(read_text(path, encoding).split("\n"), 1):
        if line.strip() and line.lstrip()[0] not in "#%":
            yield number, line


def _header(path: FilePath, lines: Lines) -> tuple[set[str], dict[str, list[str]]]:
    """Read up to @data. Return the flags that are true, and all the tags' values."""
    tags: dict[str, list[str]] = {}
    flags, number = set[str](), 1
    for number, line in lines:
        tag, *values = line.split()
        if tag[0] != "@":
            raise file_error(path, number, f"expected a @tag, not {tag[:40]!r}.")
        if (name := tag[1:].lower()) == "data":
            if not tags.keys() & {"classlabel", "targetlabel"}:
                cause = "@classLabel or @targetLabel must say if there are labels."
                raise file_error(path, number, cause)
            return flags, tags
        tags[name] = values
        if name in _FLAGS:
            if (value := "".join(values[:1]).lower()) not in ("true", "false"):
                raise file_error(path, number, f"{tag} needs true or false.")
            if value == "true":
                flags.add(name)
    raise file_error(path, number, "no line is @data, so this is not a .ts file.")


def _unstamped(line: str) -> str:
    """Turn each (time,value) into its value. Times may hold colons."""
    channels = re.split(r"(?<=\))\s*+:", line)
    times = {tuple(time for time, _ in _STAMPED.findall(each)) for each in channels}
    if len(times) > 1:
        raise ValueError("the channels have different times. Resample them first.")
    return _STAMPED.sub(r"\2", line)


def _case(line: str) -> Array:
    channels = [_numbers(text.split(",")) for text in line.split(":")]
    if len(lengths := {len(values) for values in channels}) == 1:
        return np.column_stack(channels)
    # A lone "?" is a channel that is missing throughout.
    present = [values for values in channels if not np.isnan(values).all()]
    if {len(values) for values in present} - {max(lengths)}:
        raise ValueError(
            f"the channels have the lengths {sorted(lengths)}. Pad them with ?."
        )
    return np.column_stack([np.resize(values, max(lengths)) for values in channels])


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _numbers(cells: list[str]) -> Array:
    try:
        return np.array(cells, np.float64)
    except ValueError:
        cells = ["nan" if cell.strip() in _MISSING else cell for cell in cells]
    try:
        return np.array(cells, np.float64)
    except ValueError:
        bad = next(cell for cell in cells if not _is_number(cell))
        raise ValueError(
            f"{bad[:40]!r} is not a number with a decimal point, nor ? or NaN."
        ) from None


def _classes(labels: list[str]) -> Array:
    """Give integers if the labels are whole numbers that stay distinct, or text."""
    names, places = np.unique(labels, return_inverse=True)
    if all(map(_is_number, names)):
        values = _numbers(names.tolist())
        whole = (values == values.round()) & (abs(values) < 2**53)
        if whole.all() and len(set(values)) == len(names):
            return values.astype(np.int64)[places]
    return names[places]
