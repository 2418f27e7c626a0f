"""Reading sequences from files."""

from __future__ import annotations

from importlib.resources import as_file, files
from os import PathLike
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile
from sklearn.utils import Bunch

from .._data import Array, check_choice, check_flag
from .._data._files import ARCHIVE_DAMAGE
from ..preprocessing import split_sequences
from ._archive import read_ts, read_tsv

# The optional arrays: their names in a Bunch, and in a file.
_PER_SEQUENCE = {"target": "y", "groups": "groups", "is_test": "is_test"}
_TEXT_READERS = {".ts": read_ts, ".tsv": read_tsv}


def load_sequences(
    path: str | PathLike[str],
    subset: str = "all",
    *,
    return_X_y: bool = False,
    encoding: str = "utf-8",
) -> Any:
    """Load sequences from a NumPy .npz file, or a time series archive's .ts or .tsv.

    A .npz file holds `frames` (n_frames, n_features), the sequences end to end, and
    `lengths` (n_sequences,). It may also hold `y`, `groups` and `is_test`, with one
    entry a sequence. Pickled arrays are refused.

    Parameters
    ----------
    path : str or path
        A .ts or .tsv file may be compressed, as .gz or .xz.
    subset : {"all", "train", "test"}, default="all"
        "train" and "test" need `is_test` in a .npz file.
    return_X_y : bool, default=False
        Whether to return only `(data, target)`.
    encoding : str, default="utf-8"

    Returns
    -------
    Bunch
        `data` is an object array of shape (n_sequences,), of float64 sequences, or
        integer ones if the file has symbols. `target`, `groups` and `is_test` have
        the same shape, or are None if the file lacks them.

    Notes
    -----
    In a .ts file, "?" becomes NaN. Time stamps are dropped, and must be the same in a
    case's channels. A .tsv file has a label and one channel on each line, and the NaN
    that pads a short series is dropped. Labels become integers if all are whole
    numbers.

    Examples
    --------
    >>> from skgm.datasets import load_sequences
    >>> X, y = load_sequences("digits.npz", "train", return_X_y=True)  # doctest: +SKIP
    >>> X, y = load_sequences("GunPoint_TRAIN.ts", return_X_y=True)  # doctest: +SKIP
    """
    check_choice(subset, "subset", ("all", "train", "test"))
    check_flag(return_X_y, "return_X_y")
    name = Path(path).name.lower().removesuffix(".gz").removesuffix(".xz")
    read = _TEXT_READERS.get(Path(name).suffix)
    bunch = read(path, encoding) if read else _read_npz(path)
    if subset != "all":
        if bunch.is_test is None:
            raise ValueError(
                f"subset={subset!r} needs 'is_test', which {path} lacks. Leave subset "
                "out to read the whole file."
            )
        chosen = bunch.is_test == (subset == "test")
        bunch.update({k: v[chosen] for k, v in bunch.items() if v is not None})
    return (bunch.data, bunch.target) if return_X_y else bunch


def load_japanese_vowels(subset: str = "all", *, return_X_y: bool = False) -> Any:
    """Load the Japanese Vowels data of Kudo, Toyama and Shimbo (1999).

    Each of 640 utterances, by nine speakers, has 7 to 29 frames of 12 LPC cepstra.

    Parameters
    ----------
    subset : {"all", "train", "test"}, default="all"
        The official split has 270 training and 370 test utterances.
    return_X_y : bool, default=False
        Whether to return only `(data, target)`.

    Returns
    -------
    Bunch
        `data` (float64 arrays of shape (n_frames, 12)), `target` (the speaker, 1 to
        9) and `is_test`, each of shape (n_sequences,); and `DESCR`, with the credit.

    Examples
    --------
    >>> from skgm.datasets import load_japanese_vowels
    >>> X, y = load_japanese_vowels("train", return_X_y=True)
    >>> X.shape, X[0].shape
    ((270,), (20, 12))
    """
    folder = files("skgm.datasets") / "data"
    with as_file(folder / "japanese_vowels.npz") as path:
        loaded = load_sequences(path, subset, return_X_y=return_X_y)
    if not return_X_y:
        del loaded["groups"]
        loaded.DESCR = (folder / "japanese_vowels.txt").read_text("utf-8")
    return loaded


def _read_npz(path: str | PathLike[str]) -> Bunch:
    with open(path, "rb") as file:
        try:
            with NpzFile(file, allow_pickle=False) as archive:
                return _read(archive)
        except ARCHIVE_DAMAGE as error:
            raise ValueError(
                f"{path} is not an intact .npz file, nor named .ts or .tsv: {error}"
            ) from error
        except (TypeError, ValueError) as error:
            raise ValueError(f"Cannot load sequences from {path}: {error}") from error


def _read(archive: NpzFile) -> Bunch:
    frames = _array(archive, "frames")
    if frames.dtype.kind not in "fiub":
        raise ValueError(f"'frames' must hold numbers, not {frames.dtype}.")
    if frames.dtype.kind == "f":
        frames = frames.astype(np.float64, copy=False)
    bunch = Bunch(data=split_sequences(frames, _array(archive, "lengths")))
    for name, key in _PER_SEQUENCE.items():
        bunch[name] = _array(archive, key) if key in archive else None
        if key in archive and bunch[name].shape != bunch.data.shape:
            raise ValueError(
                f"{key!r} has shape {bunch[name].shape}, but needs one entry for each "
                f"of the {len(bunch.data)} sequences."
            )
    if bunch.is_test is not None:
        if not np.isin(bunch.is_test, (0, 1)).all():
            raise ValueError("'is_test' must hold only True and False, or 1 and 0.")
        bunch.is_test = bunch.is_test.astype(bool)
    return bunch


def _array(archive: NpzFile, key: str) -> Array:
    if key not in archive:
        raise ValueError(f"it has no {key!r} array, only {archive.files}.")
    try:
        return np.asarray(archive[key])
    except MemoryError as error:
        raise ValueError(f"{key!r} is damaged or too large: {error}") from error
    except (ValueError, OverflowError, SyntaxError, TokenError) as error:
        raise ValueError(
            f"{key!r} must be a plain array of numbers or strings: {error}"
        ) from error
