"""Reading and writing pronouncing dictionaries."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from .._data import check_choice, check_flag
from .._data._files import FilePath, file_error, quote, read_text, write_lines
from ..language._pronunciation_lexicon import Phones, entry_of
from ._lexicon_lines import (
    FORMATS,
    cmu_entry,
    csv_delimiter,
    format_of,
    read_entries,
    without_comment,
)


def read_lexicon(
    path: FilePath,
    format: str = "auto",
    *,
    stress: bool = True,
    return_outputs: bool = False,
    encoding: str = "utf-8",
) -> Any:
    """Read a pronouncing dictionary.

    Parameters
    ----------
    path : str or path
        Decompressed if it ends in .gz or .xz.
    format : {"auto", "cmudict", "htk", "kaldi", "timit"}, default="auto"
        CMUdict's lines are `word(2) phones # comment`, or comments after `;;;`. HTK's
        are `word [output] probability phones`, where all but the word is optional.
        Kaldi's, which the Montreal Forced Aligner shares, have no quoting, and up to
        three more numbers, for silence, which are not kept. TIMIT's are
        `word /phones/`. "auto" goes by those marks, and also reads CSV.
    stress : bool, default=True
        False drops a final 0, 1 or 2 from each phone, and merges equal variants.
    return_outputs : bool, default=False
    encoding : str, default="utf-8"

    Returns
    -------
    lexicon : dict of str to dict of tuple to float
        Each word's variants in the file's order, with probabilities scaled to sum to
        1. One that is left out counts as 1. Words keep their case.
    outputs : dict of str to str
        Only with `return_outputs`: what HTK prints for each word, "" for nothing.

    Notes
    -----
    A "cmudict" line is `word(2) phones # comment`, and ";;;" starts a comment line. An
    "htk" line is `word [output] probability phones`, with all but the word optional,
    and names may be quoted or escaped. A "kaldi" line, as also of the Montreal Forced
    Aligner and FAVE, may have a probability and three numbers for silence before the
    phones; the three are not kept, and quotes and backslashes are letters. A "timit"
    line is `word~tag /phones/`, whose tag is dropped, and ";" starts a comment line.

    The format is told from these marks. A file whose marks conflict needs `format`. A
    word may hold spaces if a tab follows the word on every line. CSV with commas or
    semicolons is read too, with the word first and the phones last. A first line such
    as `word,pronunciation` is skipped. Any other heading must be a comment. A repeated
    line counts once.

    Examples
    --------
    >>> from skgm.io import read_lexicon
    >>> read_lexicon("cmudict.dict", stress=False)["either"]  # doctest: +SKIP
    {('IY', 'DH', 'ER'): 0.5, ('AY', 'DH', 'ER'): 0.5}
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "dict")
    ...     _ = path.write_text("YES [yes] y eh s")
    ...     read_lexicon(path, return_outputs=True)
    ({'YES': {('y', 'eh', 's'): 1.0}}, {'YES': 'yes'})
    """
    check_choice(format, "format", FORMATS)
    check_flag(stress, "stress")
    check_flag(return_outputs, "return_outputs")
    entries = read_entries(path, read_text(path, encoding), format, encoding)
    lexicon: dict[str, dict[Phones, float]] = {}
    outputs: dict[str, str] = {}
    names: dict[str, str] = {}  # One string for each phone saves most of the memory.
    for number, (word, output, weight, phones) in entries:
        phones = tuple(map(names.setdefault, phones, phones))
        if lexicon.setdefault(word, {}).setdefault(phones, weight) != weight:
            cause = "this variant has another probability above."
            raise file_error(path, number, cause)
        output = word if output is None else output
        if return_outputs and outputs.setdefault(word, output) != output:
            cause = f"{word!r} has the output {outputs[word]!r} above."
            raise file_error(path, number, cause)
    if not lexicon:
        raise file_error(path, 1, "there is no word.")
    if format == "auto" and _is_reversed(lexicon):
        cause = (
            "the lines seem to end with their words, which must come first. If they do "
            "come first, pass format."
        )
        raise file_error(path, 1, cause)
    if not stress:
        names = {name: re.sub(r"(?<=\D)[012]$", "", name) for name in names}
    for word, variants in lexicon.items():
        total, lexicon[word] = sum(variants.values()), {}
        for phones, weight in variants.items():
            phones = phones if stress else tuple(map(names.__getitem__, phones))
            lexicon[word][phones] = lexicon[word].get(phones, 0) + weight / total
    return (lexicon, outputs) if return_outputs else lexicon


def _is_reversed(lexicon: Mapping[str, Mapping[Phones, float]]) -> bool:
    """Tell whether the lines start with phones, which recur, and end with words."""
    sample = islice(lexicon.items(), 0, None, len(lexicon) // 2000 + 1)
    lines = (" ".join([word, *phones]) for word, forms in sample for phones in forms)
    rows = [row for line in lines if len(row := re.split("[ ,;]", line)) > 2]
    inner = {token for row in rows for token in row[1:-1]}
    starts, ends = ([row[k] for row in rows] for k in (0, -1))
    n_starts, n_ends = (sum(map(inner.__contains__, own)) for own in (starts, ends))
    has_more_ends = len(set(ends)) > len(set(starts))
    return has_more_ends and n_starts > max(2 * n_ends, len(rows) / 4, 1)


def write_lexicon(
    path: FilePath,
    lexicon: Any,
    format: str = "htk",
    *,
    outputs: Mapping[str, str] | None = None,
) -> None:
    """Write a pronouncing dictionary in UTF-8, sorted by word.

    Parameters
    ----------
    path : str or path
        Compressed if it ends in .gz or .xz. It is replaced whole or not at all.
    lexicon : dict or fitted PronunciationModel
        A model is written as its `to_lexicon()`. Variants with probability 0, which
        neither format can hold, are left out.
    format : {"htk", "cmudict"}, default="htk"
        CMUdict's has no outputs, unequal probabilities or quotes, and refuses a
        lexicon that needs them.
    outputs : dict of str to str, default=None
        What HTK should print for a word, if not the word.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skgm.io import write_lexicon
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "dict")
    ...     write_lexicon(path, {"the": {"dh ax": 3, "dh iy": 1}})
    ...     print(path.read_text(), end="")
    the 0.75 dh ax
    the 0.25 dh iy
    """
    check_choice(format, "format", ("htk", "cmudict"))
    if hasattr(lexicon, "to_lexicon"):
        lexicon = lexicon.to_lexicon()
    if not isinstance(lexicon, Mapping) or not lexicon:
        raise ValueError("lexicon must be a dict with words, or a PronunciationModel.")
    outputs = outputs or {}
    for word in [*lexicon, *outputs]:
        if not isinstance(word, str) or not word:
            raise TypeError(f"A word must be text that is not empty, not {word!r}.")
        if word not in lexicon or not isinstance(outputs.get(word, ""), str):
            raise ValueError(f"outputs[{word!r}] must be text, for a word in lexicon.")
    spell = _htk_lines if format == "htk" else _cmu_lines
    lines = [
        line
        for word in sorted(lexicon)
        for line in spell(
            word,
            {form: p for form, p in entry_of(lexicon, word).items() if p},
            outputs.get(word, word),
        )
    ]
    if format == "cmudict" and (csv_delimiter(lines) or not _is_cmudict(lines)):
        line = next((line for line in lines if not _is_cmudict([line])), lines[0])
        raise ValueError(f"CMUdict's format cannot spell {line!r}. Use HTK's.")
    write_lines(path, lines)


def _is_cmudict(lines: list[str]) -> bool:
    try:
        return format_of("", lines) == "cmudict"
    except ValueError:
        return False


def _htk_lines(word: str, variants: dict[Phones, float], output: str) -> Iterator[str]:
    head = [quote(word)]
    if output != word:
        bare = not output or quote(output) == output
        head.append(f"[{output}]" if bare else quote(f"[{output}]"))
    for phones, probability in variants.items():
        if any(phone[0] == "[" for phone in phones):
            raise ValueError(f"HTK would take a phone of {word!r} for an output.")
        spelled = [quote(phone) for phone in phones]
        # After a probability, no phone can be taken for one, nor the file for CMUdict.
        needed = probability < 1 or not phones or spelled[0] != phones[0]
        # HTK's strtod also finds a number at the start of nan2 or infix.
        needed = needed or phones[0].lower().startswith(("nan", "inf"))
        yield " ".join(head + [repr(probability)] * needed + spelled)


def _cmu_lines(word: str, variants: dict[Phones, float], output: str) -> Iterator[str]:
    if output != word or len(set(variants.values())) > 1:
        raise ValueError(
            f"CMUdict's format cannot hold the output or probabilities of {word!r}. "
            'Use format="htk", or pass plain lists of variants.'
        )
    for number, phones in enumerate(variants, 1):
        line = " ".join([word if number == 1 else f"{word}({number})", *phones])
        if (
            len(line.split()) < 2
            or without_comment(line) != line
            or re.search("[\0\t\ufeff]|^;(;|\\s)", line)
            or cmu_entry(line) != (word, None, 1.0, phones)
        ):
            raise ValueError(f"CMUdict's format cannot spell {line!r}. Use HTK's.")
        yield line
