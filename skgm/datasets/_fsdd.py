"""The Free Spoken Digit Dataset."""

from __future__ import annotations

import re
import tarfile
from collections.abc import Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import numpy as np
from sklearn.utils import Bunch

from .._data import check_choice, check_flag, ragged
from .._data._audio import decode_sound
from .._data._files import ARCHIVE_DAMAGE

_NAME = re.compile(r"(?:.*[/\\])?((\d)_([^/\\]+)_(\d+)\.wav)", re.IGNORECASE)
_MAX_BYTES = 2**30
_DAMAGE = *ARCHIVE_DAMAGE, tarfile.TarError, UnicodeDecodeError


def load_fsdd(
    path: str | PathLike[str], subset: str = "all", *, return_X_y: bool = False
) -> Any:
    """Load your copy of the Free Spoken Digit Dataset.

    The recordings are by Zohar Jackson and contributors, under CC BY-SA 4.0, at
    https://github.com/Jakobovski/free-spoken-digit-dataset. Reading needs soundfile.

    Parameters
    ----------
    path : str or path
        A folder, or a zip or tar archive, with files named `digit_speaker_index.wav`
        at any depth, 1 GiB at most in all. Archives are read in memory.
    subset : {"all", "train", "test"}, default="all"
        The official test set is indices 0 to 4, so every speaker is on both sides.
    return_X_y : bool, default=False
        Whether to return only `(data, target)`.

    Returns
    -------
    Bunch
        `data` (mono float64 waveforms from -1 to 1), `target` (the digit), `groups`
        (the speaker), `is_test` and `filename`, each of shape (n_sequences,) and
        sorted by digit, speaker and index; and `sample_rate`, in Hz.

    Examples
    --------
    >>> from skgm.datasets import load_fsdd
    >>> from skgm.preprocessing import MFCC
    >>> digits = load_fsdd("recordings.zip")  # doctest: +SKIP
    >>> X = MFCC(sample_rate=8000).fit_transform(digits.data)  # doctest: +SKIP
    """
    check_choice(subset, "subset", ("all", "train", "test"))
    check_flag(return_X_y, "return_X_y")
    try:
        found = _read(Path(path))
    except _DAMAGE as error:
        if getattr(error, "filename", None):  # It is missing, or may not be read.
            raise
        raise ValueError(
            f"{path} is not a folder or an intact zip or tar archive: {error}"
        ) from error
    keys = [k for k in sorted(found) if subset in ("all", _side(k[2]))]
    if not keys:
        raise ValueError(
            f"{path} has no file named digit_speaker_index.wav for subset={subset!r}."
        )
    names, waveforms, rates = zip(*(found[key] for key in keys))
    for name, rate in zip(names, rates):
        if rate != rates[0]:
            raise ValueError(
                f"In {path}, {name} is at {rate} Hz but {names[0]} is at {rates[0]}. "
                "Pass the files' paths to MFCC, which resamples."
            )
    digits, speakers, indices = map(np.array, zip(*keys))
    if return_X_y:
        return ragged(waveforms), digits
    return Bunch(
        data=ragged(waveforms),
        target=digits,
        groups=speakers,
        is_test=indices < 5,
        filename=np.array(names),
        sample_rate=rates[0],
    )


def _side(index: int) -> str:
    return "test" if index < 5 else "train"


def _read(path: Path) -> dict[tuple[int, str, int], tuple[str, Any, int]]:
    found: dict[tuple[int, str, int], tuple[str, Any, int]] = {}
    total = 0
    for member, size, opener in _members(path):
        if not (match := _NAME.fullmatch(member)):
            continue
        if (total := total + size) > _MAX_BYTES:
            raise ValueError(f"{path} holds over 1 GiB of recordings, at {member}.")
        name, digit, speaker, index = match.groups()
        key = int(digit), speaker.lower(), int(index)
        if key in found:
            raise ValueError(f"{path} holds {name} twice, the second as {member}.")
        with opener() as file:
            found[key] = name, *decode_sound(file.read(size), f"{member} in {path}")
    return found


def _members(path: Path) -> Iterator[tuple[str, int, Any]]:
    """Yield each file's name, its size, and a function that opens it."""
    if path.is_dir():
        for file in filter(Path.is_file, sorted(path.rglob("*"))):
            name = str(file.relative_to(path))
            yield name, file.stat().st_size, partial(file.open, "rb")
    elif is_zipfile(path):
        with ZipFile(path) as archive:
            for info in archive.infolist():
                yield info.filename, info.file_size, partial(archive.open, info)
    else:
        with tarfile.open(path) as tar:
            for entry in filter(tarfile.TarInfo.isfile, tar):
                yield entry.name, entry.size, partial(tar.extractfile, entry)
            # tarfile takes a cut or spoiled header for the end, which should be zeros.
            if not tar.fileobj or set(tar.fileobj.read(2**20)) != {0}:
                raise tarfile.ReadError("it stops before its end marker")
