"""HTK's binary files of feature vectors."""

from __future__ import annotations

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from .._data import Array, check_real
from .._data._files import FilePath, file_error, read_bytes, write_bytes

# A kind's low six bits index the bases, and each higher bit is a qualifier.
_BASES = (
    *("WAVEFORM", "LPC", "LPREFC", "LPCEPSTRA", "LPDELCEP", "IREFC"),
    *("MFCC", "FBANK", "MELSPEC", "USER", "DISCRETE", "PLP"),
)
_BITS = {letter: 64 << place for place, letter in enumerate("ENDACZK0VT")}
_INTEGER_BASES = ("WAVEFORM", "IREFC", "DISCRETE")
_HEADER = "iihH"
_HEADER_SIZE = 12
_SHORT = 32767
# HTK counts time in units of 100 ns.
TICKS_A_SECOND = 10_000_000


class HTKFeatures(NamedTuple):
    """The content of an HTK feature file.

    Attributes
    ----------
    frames : float32 ndarray of shape (n_frames, n_features)
    period : float
        Seconds from one frame to the next.
    kind : str
        HTK's parameter kind, such as "MFCC_D_A_0".

    See Also
    --------
    read_htk_features : Makes one.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.io import HTKFeatures
    >>> HTKFeatures(np.zeros((100, 13)), 0.01, "MFCC_0").frames.shape
    (100, 13)
    """

    frames: Array
    period: float
    kind: str


def kind_code(kind: str) -> int:
    """Return the number of a parameter kind, if its frames are real vectors."""
    base, *letters = str(kind).upper().split("_")
    if base not in _BASES or not set(letters) <= _BITS.keys():
        raise ValueError(f"{kind!r} is no HTK parameter kind, such as 'MFCC_E_D'.")
    if base in _INTEGER_BASES or "V" in letters:
        raise ValueError(f"the kind {kind} holds integers, which is not supported.")
    return _BASES.index(base) + sum(_BITS[letter] for letter in set(letters))


def kind_name(code: int) -> str:
    base = _BASES[code % 64] if code % 64 < len(_BASES) else str(code % 64)
    return "_".join([base, *(letter for letter, bit in _BITS.items() if code & bit)])


def _checksum(body: bytes | memoryview) -> int:
    return int.from_bytes(body, "big") % 36897


def _claimed_size(n_rows: int, ticks: int, row_size: int, code: int) -> int:
    return _HEADER_SIZE + n_rows * row_size + 2 * bool(code & _BITS["K"])


def read_htk_features(path: FilePath) -> HTKFeatures:
    """Read an HTK feature file, of either byte order.

    Compressed frames (_C) are expanded, and a checksum (_K) is verified.

    Parameters
    ----------
    path : str or path-like
        A name that ends in .gz or .xz is decompressed.

    Returns
    -------
    HTKFeatures
        `frames` of shape (n_frames, n_features), `period` and `kind`.

    Examples
    --------
    >>> import tempfile
    >>> from skgm.io import read_htk_features, write_htk_features
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_htk_features(f"{folder}/a.htk", [[1.0, 2.0]])
    ...     read_htk_features(f"{folder}/a.htk").frames
    array([[1., 2.]], dtype=float32)
    """
    content = read_bytes(path)
    size = len(content)
    if size < _HEADER_SIZE:
        raise file_error(path, f"byte {size}", "the file ends inside its header.")
    big, little = (struct.unpack_from(order + _HEADER, content) for order in "><")
    swapped = _claimed_size(*big) != size and _claimed_size(*little) == size
    order, header = ("<", little) if swapped else (">", big)
    n_rows, ticks, row_size, code = header
    try:
        kind_code(kind_name(code))
    except ValueError as error:
        raise file_error(path, "byte 10", str(error)) from None
    # The scales and offsets of compressed frames count as four rows.
    n_extra, width = (4, 2) if code & _BITS["C"] else (0, 4)
    claim = f"the header claims {n_rows} rows of {row_size} bytes"
    if n_rows < n_extra or row_size <= 0 or row_size % width or ticks < 0:
        cause = f"{claim} at a period of {ticks}, so this is no HTK feature file."
        raise file_error(path, "byte 0", cause)
    if (claimed := _claimed_size(*header)) != size:
        fault = "is truncated at" if size < claimed else "goes on to"
        cause = f"{claim}, {claimed} bytes in all, but the file {fault} {size}."
        raise file_error(path, f"byte {min(size, claimed)}", cause)

    body = memoryview(content)[_HEADER_SIZE : _HEADER_SIZE + n_rows * row_size]
    if code & _BITS["K"]:
        words = np.frombuffer(body, f"{order}u2").astype(">u2")
        (stored,) = struct.unpack(f"{order}H", content[-2:])
        if _checksum(words.tobytes()) != stored:
            cause = "the checksum does not match, so the frames are damaged."
            raise file_error(path, f"byte {size - 2}", cause)
    if n_extra:
        factors = np.frombuffer(body, f"{order}f4", row_size).reshape(2, -1)
        if not (np.isfinite(factors).all() and factors[0].all()):
            cause = "a compression factor is zero or not finite."
            raise file_error(path, f"byte {_HEADER_SIZE}", cause)
        scale, offset = factors.astype(np.float64)
        shorts = np.frombuffer(body[n_extra * row_size :], f"{order}i2")
        values = (shorts.reshape(-1, len(scale)) + offset) / scale
    else:
        values = np.frombuffer(body, f"{order}f4").reshape(-1, row_size // width)
    with np.errstate(over="ignore"):
        frames = values.astype(np.float32)
    return HTKFeatures(frames, ticks / TICKS_A_SECOND, kind_name(code))


def write_htk_features(
    path: FilePath, frames: ArrayLike, period: float = 0.01, kind: str = "USER"
) -> None:
    """Write one sequence as a big-endian HTK feature file, in single precision.

    Parameters
    ----------
    path : str or path-like
        A name that ends in .gz or .xz is compressed. A failure leaves any old file.
    frames : array-like of shape (n_frames, n_features) or (n_frames,)
    period : float, default=0.01
        Seconds from one frame to the next.
    kind : str, default="USER"
        HTK's parameter kind. "_K" adds a checksum, and "_C" rounds each feature to
        65,535 levels across its range, which halves the file.

    Examples
    --------
    >>> import os, tempfile
    >>> from skgm.io import write_htk_features
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_htk_features(f"{folder}/a.fbk", [[1.0, 2.0]], kind="FBANK_K")
    ...     os.path.getsize(f"{folder}/a.fbk")
    22
    """
    code = kind_code(kind)
    ticks = round(check_real(period, "period", maximum=200) * TICKS_A_SECOND)
    if not ticks:
        raise ValueError(f"period must be at least 1e-7 seconds, not {period}.")
    compress = code & _BITS["C"]
    values = check_array(
        frames,
        dtype=np.float64,
        ensure_2d=False,
        ensure_all_finite=True if compress else "allow-nan",
        input_name="frames",
    )
    values = values.reshape(len(values), -1)
    if (abs(values) > np.finfo(np.float32).max).any():
        raise ValueError("frames has values too large for single precision.")
    if values.shape[1] > _SHORT // 4:
        raise ValueError(
            f"An HTK file holds at most {_SHORT // 4} features, not {values.shape[1]}."
        )
    body = _compressed(values) if compress else values.astype(">f4").tobytes()
    row_size = values.shape[1] * (2 if compress else 4)
    chunks = [struct.pack(f">{_HEADER}", len(body) // row_size, ticks, row_size, code)]
    chunks.append(body)
    if code & _BITS["K"]:
        chunks.append(struct.pack(">H", _checksum(body)))
    write_bytes(path, chunks)


def _compressed(values: Array) -> bytes:
    low, high = values.min(axis=0), values.max(axis=0)
    # The floors keep a constant feature within what single precision can place.
    span = np.maximum(high - low, 1e-6 * np.maximum(abs(high), 1e-24))
    scale = (2 * _SHORT / span).astype(np.float32)
    offset = ((high + low) / 2 * scale).astype(np.float32)
    shorts = np.rint(values * scale - offset).clip(-_SHORT, _SHORT)
    return np.array([scale, offset], ">f4").tobytes() + shorts.astype(">i2").tobytes()
