"""What readers and writers of files share: compression, errors and HTK's strings."""

from __future__ import annotations

import gzip
import lzma
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

FilePath = str | os.PathLike[str]

# After decompression.
_MAX_BYTES = 2**31
_CODECS: dict[str, Any] = {".gz": gzip, ".xz": lzma}
# A damaged zip file may also seek to nowhere, or claim a password or an unknown method.
ARCHIVE_DAMAGE = BadZipFile, EOFError, OSError, RuntimeError, lzma.LZMAError, zlib.error


def file_error(path: FilePath, place: int | str, cause: str) -> ValueError:
    """Make the error for a bad file. An integer `place` is a line, counted from 1."""
    where = f"line {place}" if isinstance(place, int) else place
    return ValueError(f"{os.fspath(path)}, {where}: {cause}")


def read_bytes(path: FilePath) -> bytearray:
    """Read a file, decompressed if its name ends in .gz or .xz."""
    codec = _CODECS.get(Path(path).suffix.lower())
    too_large = file_error(path, f"byte {_MAX_BYTES}", "the limit is 2 GiB.")
    if os.path.getsize(path) > _MAX_BYTES:
        raise too_large
    content = bytearray()
    with (codec.open if codec else open)(path, "rb") as file:
        try:
            while chunk := file.read(2**20):
                content += chunk
                if len(content) > _MAX_BYTES:
                    raise too_large
        except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
            cause = f"cannot decompress: {error}."
            raise file_error(path, f"after byte {len(content)}", cause) from error
    return content


def read_text(path: FilePath, encoding: str = "utf-8") -> str:
    """Read a text file, with no byte order mark and with line feeds between lines."""
    return as_text(path, read_bytes(path), encoding)


def as_text(path: FilePath, content: bytearray, encoding: str) -> str:
    """Decode the content of a file, as `read_text` does."""
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise file_error(
            path,
            content.count(b"\n", 0, error.start) + 1,
            f"this is not {encoding} text. If it is text, pass its encoding.",
        ) from error
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if (zero := text.find("\0")) >= 0:
        cause = f"this is binary data, or text in another encoding than {encoding}."
        raise file_error(path, text.count("\n", 0, zero) + 1, cause)
    return text


def write_bytes(path: FilePath, chunks: Iterable[bytes]) -> None:
    """Write a file whole or not at all, compressed if its name ends in .gz or .xz."""
    codec = _CODECS.get(Path(path).suffix.lower())
    target = Path(os.path.realpath(path))
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        # Renaming over it would get round its protection, or replace a device.
        raise PermissionError(f"{os.fspath(path)} is not a writable, regular file.")
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        raw = draft.open("xb")
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with raw:
            if target.exists():
                shutil.copymode(target, draft)
            with codec.open(raw, "wb") if codec else nullcontext(raw) as file:
                file.writelines(chunks)
            raw.flush()
            os.fsync(raw.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_lines(path: FilePath, lines: Iterable[str]) -> None:
    """Write UTF-8 lines, as `write_bytes` does."""
    write_bytes(path, (f"{line}\n".encode() for line in lines))


# An apostrophe that nothing closes is a letter, as in 'em.
HTK_STRING = re.compile(
    r"""
    "(?P<double>(?:[^"\\\n]|\\.)*+)"
    | '(?P<single>(?:[^'\\\n]|\\.)*+)'(?![^\s<~])
    | (?P<bare>(?!")(?:[^\s\\]|\\.)++)
    """,
    re.ASCII | re.VERBOSE,
)


def unquote(match: re.Match[str], encoding: str = "utf-8") -> str:
    """Give the text of a match of `HTK_STRING`. Octal escapes stand for bytes."""

    def undo(escape: re.Match[str]) -> str:
        if escape[1] is None:
            return escape[2]
        # The second byte of a character may be printable, and so not escaped.
        codes = re.findall(r"\\([0-3][0-7]{2})|\\?(.)", escape[1])
        try:
            return bytes(int(n, 8) if n else ord(c) for n, c in codes).decode(encoding)
        except UnicodeDecodeError:
            cause = f"{escape[1][:40]} is not {encoding} text. Pass its encoding."
            raise ValueError(cause) from None

    text = match[match.lastgroup or 0]
    return re.sub(r"(\\[0-3][0-7]{2}(?:\\[ -~]|[ -\[\]-~])*+)|\\(.)", undo, text)


def quote(text: str, *, always: bool = False) -> str:
    """Spell a string so that HTK reads it back, and not as a number or a marker."""
    if not isinstance(text, str):
        raise TypeError(f"A name must be a string, not {text!r}.")
    if not always and re.fullmatch(r"[^\W\d][\w+\-^=@']*", text):
        return text
    text = re.sub(r'["\\]', r"\\\g<0>", text)
    return '"' + re.sub(r"[\0-\x1f\x7f]", lambda c: f"\\{ord(c[0]):03o}", text) + '"'
