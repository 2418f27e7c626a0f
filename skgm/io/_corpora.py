"""Speech corpora as Kaldi and Sphinx lay them out."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._data import check_choice, ragged
from .._data._audio import decode_sound
from .._data._files import FilePath, file_error, read_text

# A decoder's output has a score after the name.
_SPHINX_NAME = re.compile(r"(?:^|(?<=[\s>]))\(([^\s()]++)(?:\s++-?[\d.]++)?\)$")
_SPHINX_SILENCE = ("<s>", "</s>", "<sil>")
_VARIANT = re.compile(r"(?<=.)\(\d++\)$")
_SECONDS = re.compile(r"\d++\.?\d*+(?:[eE][-+]?\d)?|\.\d++")
# Kaldi lets a segment end this many seconds after its recording.
_OVERSHOOT = 0.5

# For each key, the number of its line and the rest of that line.
Table = dict[str, tuple[int, str]]


def read_transcripts(
    path: FilePath, format: str = "auto", *, encoding: str = "utf-8"
) -> dict[str, list[str]]:
    """Read the words of each utterance from a file of Kaldi's or of Sphinx's.

    Parameters
    ----------
    path : str or path-like
        A name that ends in .gz or .xz is decompressed.
    format : {"auto", "kaldi", "sphinx"}, default="auto"
        Kaldi's lines are `name words`. Sphinx's, like sclite's, are `words (name)`,
        and lose "<s>", "</s>", "<sil>" and marks of variants such as "(2)".
    encoding : str, default="utf-8"

    Returns
    -------
    dict of str to list of str
        In the file's order.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skgm.io import read_transcripts
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "train.transcription")
    ...     _ = path.write_text("<s> GO LEFT(2) </s> (ann-1)")
    ...     read_transcripts(path)
    {'ann-1': ['GO', 'LEFT']}
    """
    check_choice(format, "format", ("auto", "kaldi", "sphinx"))
    lines = list(_lines(path, encoding))
    names = [_SPHINX_NAME.search(line) for _, line in lines]
    if format == "kaldi" or (format == "auto" and not any(names)):
        if format == "auto" and lines and lines[0][1].startswith("<s>"):
            raise file_error(path, lines[0][0], "the utterance has no name.")
        return {key: rest.split() for key, (_, rest) in _table(path, lines).items()}
    keyed = []
    for (number, line), name in zip(lines, names):
        if name is None:
            cause = (
                'no (name) ends this line. If names come first, pass format="kaldi".'
            )
            raise file_error(path, number, cause)
        keyed.append((number, f"{name[1]} {line[: name.start()]}"))
    return {
        key: [_VARIANT.sub("", w) for w in rest.split() if w not in _SPHINX_SILENCE]
        for key, (_, rest) in _table(path, keyed).items()
    }


def read_kaldi_data(
    folder: FilePath, *, root: FilePath = ".", encoding: str = "utf-8"
) -> Bunch:
    """Read a Kaldi data folder: its `wav.scp`, `segments`, `text` and `utt2spk`.

    One of `wav.scp` and `text` is enough. A command in `wav.scp` is never run, but
    refused. With no `wav.scp`, the sound is the folder's own `<name>.wav`, if any.

    Parameters
    ----------
    folder : str or path-like
    root : str or path-like, default="."
        Where the relative paths of `wav.scp` start: the folder of the Kaldi recipe.
    encoding : str, default="utf-8"

    Returns
    -------
    Bunch
        Arrays of shape (n_utterances,), or None where the folder lacks the file. `ids`
        are the names. `data` is what `MFCC` takes: paths or, with `segments`, pairs of
        samples and their rate. `target` holds lists of words, and `groups` speakers.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skgm.io import read_kaldi_data
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "text").write_text("ann-1 GO LEFT")
    ...     _ = pathlib.Path(folder, "utt2spk").write_text("ann-1 ann")
    ...     corpus = read_kaldi_data(folder)
    >>> corpus.target[0], corpus.groups.tolist()
    (['GO', 'LEFT'], ['ann'])
    """
    folder = Path(folder)
    tables = {
        name: _table(folder / name, list(_lines(folder / name, encoding)))
        for name in ("text", "segments", "wav.scp", "utt2spk")
        if (folder / name).exists()
    }
    if not tables.keys() & {"text", "wav.scp"}:
        raise FileNotFoundError(f"{folder} is no folder with a text or a wav.scp.")
    recordings = (
        tables.pop("wav.scp", None) if "segments" in tables else tables.get("wav.scp")
    )
    (first, ids), *others = tables.items()
    for name, table in others:
        _check_keys(folder / first, ids, name, table)
        _check_keys(folder / name, table, first, ids)

    corpus = Bunch(data=None, target=None, groups=None, ids=np.array(list(ids)))
    if "text" in tables:
        corpus.target = ragged([tables["text"][key][1].split() for key in ids])
    if "utt2spk" in tables:
        for number, rest in tables["utt2spk"].values():
            if len(rest.split()) != 1:
                cause = "expected an utterance and its speaker."
                raise file_error(folder / "utt2spk", number, cause)
        corpus.groups = np.array([tables["utt2spk"][key][1] for key in ids])
    if recordings is not None:
        sounds: dict[str, Any] = dict(_paths(folder / "wav.scp", recordings, root))
        if "segments" in tables:
            sounds = dict(_cut(folder / "segments", tables["segments"], sounds))
        corpus.data = ragged([sounds[key] for key in ids])
    elif any(map(Path.is_file, paths := [folder / f"{key}.wav" for key in ids])):
        corpus.data = ragged(paths)
    return corpus


def _lines(path: FilePath, encoding: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(read_text(path, encoding).split("\n"), 1):
        if line := line.strip():
            yield number, line


def _table(path: FilePath, lines: list[tuple[int, str]]) -> Table:
    if not lines:
        raise file_error(path, 1, "the file is empty.")
    if all(re.match(r'"|[^\s,;]++[,;]', line) for _, line in lines):
        cause = "this looks like CSV, but white space must follow each name."
        raise file_error(path, lines[0][0], cause)
    table: Table = {}
    for number, line in lines:
        key = line.split(maxsplit=1)[0]
        if key in table:
            cause = f"{key[:40]!r} is also on line {table[key][0]}."
            raise file_error(path, number, cause)
        table[key] = number, line[len(key) :].strip()
    return table


def _check_keys(path: Path, table: Table, name: str, known: Collection[str]) -> None:
    if lacking := [key for key in table if key not in known]:
        cause = (
            f"{lacking[0]!r} is not in {name}, which lacks {len(lacking)} of these "
            "utterances. Kaldi's utils/fix_data_dir.sh drops them."
        )
        raise file_error(path, table[lacking[0]][0], cause)


def _paths(path: Path, table: Table, root: FilePath) -> Iterator[tuple[str, Path]]:
    for key, (number, rest) in table.items():
        if rest.endswith("|"):
            cause = (
                "this is a command, which skgm never runs. Put the path of the sound "
                "file here instead: WAV, FLAC and uncompressed SPHERE are read."
            )
            raise file_error(path, number, cause)
        if not os.path.isfile(sound := Path(root, rest)):
            cause = f"there is no file {sound}. Relative paths start at root."
            raise file_error(path, number, cause)
        yield key, sound.absolute()


def _cut(
    path: Path, segments: Table, sounds: dict[str, Path]
) -> Iterator[tuple[str, Any]]:
    """Yield each segment's samples and rate, holding one recording at a time."""
    parts: dict[str, list[tuple[str, int, float, float]]] = {}
    for key, (number, rest) in segments.items():
        fields = rest.split()
        if len(fields) != 3 or not (
            _SECONDS.fullmatch(fields[1])
            and (_SECONDS.fullmatch(fields[2]) or fields[2] in ("-1", "-1.0"))
        ):
            cause = "expected an utterance, a recording, and a start and an end in "
            raise file_error(path, number, cause + "seconds, with no channel.")
        if fields[0] not in sounds:
            raise file_error(path, number, f"{fields[0]!r} is not in wav.scp.")
        start, end = map(float, fields[1:])
        parts.setdefault(fields[0], []).append((key, number, start, end))
    for recording, wanted in parts.items():
        sound = sounds[recording]
        samples, rate = decode_sound(sound.read_bytes(), str(sound))
        length = len(samples) / rate
        for key, number, start, end in wanted:
            end = length if end == -1 else end
            if not start < min(end, length) or end > length + _OVERSHOOT:
                cause = f"{start} to {end} is no part of {length:g} seconds of sound."
                raise file_error(path, number, cause)
            part = samples[round(start * rate) : round(end * rate)]
            yield key, (part.astype(np.float32), rate)
