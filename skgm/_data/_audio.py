"""Waveforms, from arrays or sound files, in one form."""

from __future__ import annotations

import re
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ._arrays import Array
from ._checks import check_integer

_MAX_CHANNELS = 64
_MAX_SAMPLES = 2**30
# The size that WAV, AIFF, AU, Wave64 and RF64 headers claim, and the true one.
_SIZES = re.compile(
    r"(?:data|SSND|Data Size|riff|Riff size) +: (\d+) \(should be (\d+)\)"
)


class _Buffer(BytesIO):
    """A damaged header may seek before the start, and a C callback cannot raise."""

    def seek(self, offset: int, whence: int = 0, /) -> int:
        try:
            return super().seek(offset, whence)
        except (OverflowError, ValueError):
            return self.tell()


def check_rate(rate: Any, name: str) -> int:
    """Accept a whole number of samples a second."""
    if isinstance(rate, float) and rate.is_integer():
        rate = int(rate)
    return check_integer(rate, name, 100, maximum=1_000_000)


def decode_sound(content: bytes, name: str) -> tuple[Array, int]:
    """Return the samples of a sound file, mono and from -1 to 1, and their rate."""
    try:
        import soundfile
    except ImportError as error:
        raise ImportError(
            "Reading sound files needs soundfile: pip install 'skgm[audio]'"
        ) from error
    blocks, size = [np.empty(0)], 0
    try:
        with soundfile.SoundFile(_Buffer(content)) as sound:
            rate = check_rate(sound.samplerate, f"The sample rate of {name}")
            _check_whole(sound.extra_info, name)
            if sound.format == "NIST":
                _check_count(content[:1024], sound.frames, name)
            # In blocks, since a header may claim more than the file holds.
            while len(block := sound.read(2**16, always_2d=True)):
                blocks.append(block.mean(axis=1))
                if (size := size + len(block)) > _MAX_SAMPLES:
                    raise ValueError(f"{name} has over {_MAX_SAMPLES:,} samples.")
    except soundfile.LibsndfileError as error:
        raise ValueError(f"Cannot read {name}: {error.error_string}") from error
    return _as_mono(np.concatenate(blocks), name), rate


def _check_whole(log: str, name: str) -> None:
    """Refuse a cut file, which libsndfile only mentions in its log."""
    if found := _SIZES.search(log):
        claimed, held = map(int, found.groups())
        # Programs that write to a pipe put about 2 or 4 GiB for an unknown length.
        if held < claimed < 0x7F000000:
            raise ValueError(
                f"{name} is truncated: it has {held} of {claimed} bytes of sound."
            )


def _check_count(header: bytes, held: int, name: str) -> None:
    """Refuse a cut NIST SPHERE file, whose count of samples libsndfile ignores."""
    found = re.search(rb"sample_count -i (\d+)", header)
    if found and held < (claimed := int(found[1])):
        raise ValueError(f"{name} is truncated: it has {held} of {claimed} samples.")


def read_waveform(item: Any, index: int) -> tuple[Array, int | None]:
    """Return mono samples with a full scale of 1, and their rate if it is known.

    `item` is a path, an array, or a pair of an array and its rate.
    """
    name = f"Waveform {index}"
    if isinstance(item, str | PathLike):
        return decode_sound(Path(item).read_bytes(), f"{item} (waveform {index})")
    if isinstance(item, tuple) and len(item) == 2 and np.ndim(item[0]):
        return _as_mono(item[0], name), check_rate(item[1], f"{name}'s sample rate")
    return _as_mono(item, name), None


def _as_mono(item: Any, name: str) -> Array:
    expected = f"{name} must be a path, an array of samples, or (samples, rate)"
    try:
        samples = np.asarray(item)
    except ValueError as error:
        raise ValueError(f"{expected}: {error}") from error
    kind, bits = samples.dtype.kind, 8 * samples.dtype.itemsize
    if kind not in "fiu" or samples.ndim not in (1, 2):
        raise ValueError(
            f"{expected}, but has dtype {samples.dtype} and shape {samples.shape}."
        )
    if not samples.size:
        raise ValueError(f"{name} is empty.")
    if samples.ndim == 2 and samples.shape[1] > _MAX_CHANNELS:
        raise ValueError(
            f"{name} has shape {samples.shape}, but needs (n_samples, n_channels) with "
            f"at most {_MAX_CHANNELS} channels. If channels come first, transpose it."
        )
    samples = samples.astype(np.float64, copy=False)
    if not (abs(samples) <= 1e100).all():
        raise ValueError(f"{name} contains NaN, infinity or a value beyond 1e100.")
    if kind != "f":
        # No recording has 64-bit integers: they are Python's ints, taken as 16-bit.
        samples = samples / 2.0 ** (15 if bits == 64 else bits - 1)
        samples -= kind == "u"
    return samples.mean(axis=1) if samples.ndim == 2 else samples
