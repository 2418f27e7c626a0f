"""Pronouncing dictionaries, in CMUdict's format and in HTK's."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from .._data import check_choice, check_flag
from .._data._files import (
    HTK_STRING,
    FilePath,
    file_error,
    quote,
    read_text,
    unquote,
    write_lines,
)
from ..language._pronunciation_lexicon import Phones, entry_of

_NUMBER = re.compile(r"\+?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?")
# Meant as a number, unlike the phones 3` and 2: of X-SAMPA.
_NUMERIC = re.compile(r"[-+]?(?:\d*+[.,]\d|\d++(?:[eE][-+]?\d++|[.%])?(?!\S))")
_VARIANT = re.compile(r"(?<=\S)\(\d+\)$")
_COMMENT = re.compile(r"^\s*+;;;|(?:^|\s)#(?!\S)|(?<=\S)\s++#|^\s*+##")
# An output symbol, a probability, an escape, or quotes that close.
_HTK_ONLY = re.compile(
    rf"""^\s*+\S++\s++(?:\[|{_NUMERIC.pattern})
    | \\ | (?<!\S)"[^"]*+"(?!\S) | ^\s*+'[^'\s]*+\s[^']*+'\s""",
    re.VERBOSE,
)

Entry = tuple[str, str | None, float, Phones]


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
    format : {"auto", "cmudict", "htk"}, default="auto"
        CMUdict's lines are `word(2) phones # comment`, or comments after `;;;`. HTK's
        are `word [output] probability phones`, where all but the word is optional.
        "auto" is HTK's if any line has an output, a probability, quotes or an escape.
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
    check_choice(format, "format", ("auto", "cmudict", "htk"))
    check_flag(stress, "stress")
    check_flag(return_outputs, "return_outputs")
    lines = read_text(path, encoding).split("\n")
    if format == "auto":
        format = _format_of(path, lines)
    lexicon: dict[str, dict[Phones, float]] = {}
    outputs: dict[str, str] = {}
    names: dict[str, str] = {}  # One string for each phone saves most of the memory.
    for number, line in enumerate(lines, 1):
        try:
            entry = _htk_entry(line, encoding) if format == "htk" else _cmu_entry(line)
            if entry is None:
                continue
            word, output, weight, phones = entry
            phones = tuple(map(names.setdefault, phones, phones))
            if lexicon.setdefault(word, {}).setdefault(phones, weight) != weight:
                raise ValueError("this variant has another probability above.")
            output = word if output is None else output
            if return_outputs and outputs.setdefault(word, output) != output:
                raise ValueError(f"{word!r} has the output {outputs[word]!r} above.")
        except ValueError as error:
            raise file_error(path, number, str(error)) from None
    if not lexicon:
        raise file_error(path, 1, "there is no word.")
    if not stress:
        names = {name: re.sub(r"(?<=\D)[012]$", "", name) for name in names}
    for word, variants in lexicon.items():
        total, lexicon[word] = sum(variants.values()), {}
        for phones, weight in variants.items():
            phones = phones if stress else tuple(map(names.__getitem__, phones))
            lexicon[word][phones] = lexicon[word].get(phones, 0) + weight / total
    return (lexicon, outputs) if return_outputs else lexicon


def _without_comment(line: str) -> str:
    comment = _COMMENT.search(line) if "#" in line or ";" in line else None
    return line[: comment.start()] if comment else line


def _format_of(path: FilePath, lines: list[str]) -> str:
    signs = (_HTK_ONLY.search(_without_comment(line)) for line in lines)
    htk = next((number for number, sign in enumerate(signs, 1) if sign), None)
    if htk is None:
        return "cmudict"
    for number, line in enumerate(lines, 1):
        if re.match(r"""\s*+(?:;;;|#+\s|[^\s"]+\(\d+\)\s)|[^"]*\s#\s""", line):
            cause = f"this looks like CMUdict, but line {htk} like HTK. Pass format."
            raise file_error(path, number, cause)
    return "htk"


def _cmu_entry(line: str) -> Entry | None:
    fields = _without_comment(line).split()
    if len(fields) == 1:
        raise ValueError(f"{fields[0][:40]!r} has no phones after white space.")
    if not fields:
        return None
    word = _VARIANT.sub("", fields[0]) if fields[0][-1] == ")" else fields[0]
    return word, None, 1.0, tuple(fields[1:])


def _htk_fields(line: str, encoding: str) -> Iterator[str]:
    rest = line.strip()
    at = 0
    while at < len(rest):
        if rest[at].isspace():
            at += 1
        elif match := HTK_STRING.match(rest, at):
            yield unquote(match, encoding)
            at = match.end()
        else:
            raise ValueError(f"a quote or escape is not closed: {rest[at:][:40]}")


def _htk_entry(line: str, encoding: str) -> Entry | None:
    plain = not re.search(r"""["'\\]""", line)
    fields = line.split() if plain else list(_htk_fields(line, encoding))
    if not fields:
        return None
    if not all(fields):
        raise ValueError("a word or a phone is empty.")
    word, output, weight, phones = fields[0], None, None, list[str]()
    for text in fields[1:]:
        if text[0] == "[":
            if text[-1] != "]" or phones or output is not None:
                raise ValueError(
                    f"{text[:40]!r} is not a word's one output, which stands in "
                    "brackets before its phones."
                )
            output = text[1:-1]
        elif phones or weight or not _NUMERIC.match(text):
            phones.append(text)
        elif not (_NUMBER.fullmatch(text) and 0 < (weight := float(text)) <= 1):
            raise ValueError(
                f"{text[:40]} is not a probability above 0 and at most 1, with a "
                "decimal point. If it is a phone, put the probability 1.0 before it."
            )
    return word, output, weight or 1.0, tuple(phones)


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
    write_lines(
        path,
        (
            line
            for word in sorted(lexicon)
            for line in spell(
                word,
                {form: p for form, p in entry_of(lexicon, word).items() if p},
                outputs.get(word, word),
            )
        ),
    )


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
            len(_without_comment(line).split()) < 2
            or _HTK_ONLY.search(line)
            or re.search("[\0\ufeff]", line)
            or _cmu_entry(line) != (word, None, 1.0, phones)
        ):
            raise ValueError(f"CMUdict's format cannot spell {line!r}. Use HTK's.")
        yield line
