"""Alignments as NIST's CTM files and Praat's TextGrids."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from .._data import check_real
from .._data._files import FilePath, write_lines
from ..recognition import Alignment


def write_ctm(
    path: FilePath,
    alignments: Mapping[str, Alignment],
    level: str = "words",
    *,
    window_length: float = 0.025,
    window_step: float = 0.01,
) -> None:
    """Write the time marks of many recordings, as sclite and Kaldi read them.

    Each line has a recording, the channel 1, a start, a duration and a word.

    Parameters
    ----------
    path : str or path-like
    alignments : dict of str to Alignment
        By the name of the recording. They are written in sorted order.
    level : {"words", "phones", "states"}, default="words"
    window_length, window_step : float, default=0.025 and 0.01
        Those of the features, in seconds. See `Alignment.times`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skgm.io import write_ctm
    >>> from skgm.recognition import Alignment, Span
    >>> found = Alignment([Span("yes", 25, 75, -3.0)], [], [], -4.0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_ctm(f"{folder}/all.ctm", {"ann-1": found})
    ...     pathlib.Path(folder, "all.ctm").read_text().strip()
    'ann-1 1 0.2575 0.5 yes'
    """
    if not isinstance(alignments, Mapping):
        raise TypeError("alignments must be a dict from names to Alignment objects.")
    window = {"window_length": window_length, "window_step": window_step}

    def lines() -> Iterator[str]:
        for name in sorted(alignments, key=str):
            if str(name).startswith(";;"):
                raise ValueError(f"A CTM line that starts with {name!r} is a comment.")
            for word, start, end in _checked(alignments[name]).times(level, **window):
                times = f"{_number(start)} {_number(end - start)}"
                yield f"{_field(name)} 1 {times} {_field(word)}"

    write_lines(path, lines())


def write_textgrid(
    path: FilePath,
    alignment: Alignment,
    *,
    duration: float | None = None,
    window_length: float = 0.025,
    window_step: float = 0.01,
) -> None:
    """Write one recording's words and phones as two tiers of a Praat TextGrid.

    Parameters
    ----------
    path : str or path-like
    alignment : Alignment
    duration : float, default=None
        The recording's length in seconds, at which the last frame then ends.
    window_length, window_step : float, default=0.025 and 0.01
        Those of the features, in seconds. See `Alignment.times`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skgm.io import write_textgrid
    >>> from skgm.recognition import Alignment, Span
    >>> found = Alignment([Span("yes", 25, 75, -3.0)], [], [], -4.0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_textgrid(f"{folder}/a.TextGrid", found, duration=1)
    ...     'text = "yes"' in pathlib.Path(folder, "a.TextGrid").read_text()
    True
    """
    window = {"window_length": window_length, "window_step": window_step}
    tiers = {k: _checked(alignment).times(k, **window) for k in ("words", "phones")}
    spans = [span for tier in tiers.values() for span in tier]
    if not spans and duration is None:
        raise ValueError("The alignment is empty, so it needs a duration.")
    last = max((end for _, _, end in spans), default=0.0)
    if duration is None:
        duration = last
    elif check_real(duration, "duration", positive=True) <= max(
        (start for _, start, _ in spans), default=0.0
    ):
        raise ValueError(f"duration is {duration}, but the alignment lasts {last}.")
    bounds = ["xmin = 0", f"xmax = {_number(duration)}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *bounds]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    # With no phones, nothing says that the last span reaches the last frame.
    final = last if alignment.phones else None
    for number, (name, tier) in enumerate(tiers.items(), 1):
        intervals = list(_intervals(tier, final, duration))
        fields = ['class = "IntervalTier"', f'name = "{name}"', *bounds]
        fields.append(f"intervals: size = {len(intervals)}")
        for index, (text, start, end) in enumerate(intervals, 1):
            quoted = str(text).replace('"', '""')
            fields.append(f"intervals [{index}]:")
            fields += [f"    xmin = {_number(start)}", f"    xmax = {_number(end)}"]
            fields.append(f'    text = "{quoted}"')
        lines += [f"    item [{number}]:", *(" " * 8 + field for field in fields)]
    write_lines(path, lines)


def _intervals(
    tier: list[tuple[Any, float, float]], final: float | None, duration: float
) -> Iterator[tuple[Any, float, float]]:
    """Fill the gaps with empty text, since a tier must cover the whole recording."""
    reached = 0.0
    for text, start, end in tier:
        if start > reached:
            yield "", reached, start
        reached = duration if end == final else min(end, duration)
        yield text, start, reached
    if reached < duration:
        yield "", reached, duration


def _checked(alignment: Any) -> Alignment:
    if not isinstance(alignment, Alignment):
        raise TypeError(f"Expected an Alignment, not a {type(alignment).__name__}.")
    return alignment


def _number(seconds: float) -> str:
    return f"{seconds:.9f}".rstrip("0").rstrip(".")


def _field(name: Any) -> str:
    if str(name).split() != [str(name)]:
        raise ValueError(f"CTM has no way to write {name!r}: white space ends a field.")
    return str(name)
