"""Back-off language models in the ARPA format."""

from __future__ import annotations

import math
import re
from array import array
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._data import Array
from .._data._files import FilePath, file_error, read_text, write_lines
from ..language import NGramModel
from ..language._ngram import LOG_ZERO, backoff_table, model_of_table
from ..language._ngram_table import MAX_ORDER, BackoffTable, index_ngrams, link_ngrams
from ..language._vocabulary import END, START, UNKNOWN, make_vocabulary

_LN_10 = math.log(10)
_COUNT = re.compile(r"ngram +([0-9]{1,9}) *= *([0-9]{1,18})")
_WORD = re.compile("[^ \t\n\r\v\f\0\ud800-\udfff]+")
# A log probability may be above 0 by rounding, but by no more.
_ROUNDING = 1e-4
_CHUNK = 2**16
# What other toolkits call the markers, in order of preference.
_ALIASES = {
    START: ("<S>", "!ENTER", "!SENT_START"),
    END: ("</S>", "!EXIT", "!SENT_END"),
    UNKNOWN: ("<UNK>", "!!UNK"),
}


class _Section(NamedTuple):
    """The entries of one order, with words numbered in the order of the 1-grams."""

    lines: Array
    words: Array
    scores: Array
    backoffs: Array


def read_arpa(path: FilePath, *, encoding: str = "utf-8") -> NGramModel:
    r"""Read a back-off n-gram model.

    Its probabilities are used as they stand, even if they do not sum to 1. Other
    toolkits' markers, such as "!ENTER", "</S>" and "<UNK>", become "<s>", "</s>" and
    "<unk>". With no unknown word, scoring a new word is an error.

    Parameters
    ----------
    path : str or path
        Decompressed if it ends in .gz or .xz.
    encoding : str, default="utf-8"

    Returns
    -------
    NGramModel
        Fitted. Wrap it in `FrozenEstimator` wherever it would be cloned.

    Notes
    -----
    Any header is skipped, and the shorter n-grams that pruning removed are filled in. A
    malformed entry, a repeated one or a wrong count is an error that gives the line. A
    file may be 2 GiB unpacked.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skgm.io import read_arpa
    >>> lines = ["\\data\\", "ngram 1=2", "\\1-grams:", "-1 a", "-1 </s>", "\\end\\"]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "a.arpa")
    ...     _ = path.write_text("\n".join(lines))
    ...     model = read_arpa(path)
    >>> round(model.perplexity([["a"]]))
    10
    """
    names, sections = _parse(path, read_text(path, encoding))
    for marker, aliases in _ALIASES.items():
        if found := [name for name in (marker, *aliases) if name in names]:
            names[names.index(found[0])] = marker
    if END not in names:
        raise file_error(path, "1-grams", f"there is no end of sentence, {END}.")
    vocabulary = make_vocabulary(names)
    places = {name: code for code, name in enumerate([*vocabulary, START])}
    codes = np.array([places[name] for name in names])
    table = _tabulate(path, sections, codes, len(places))
    return model_of_table(vocabulary, table)


def _parse(path: FilePath, text: str) -> tuple[list[str], list[_Section]]:
    # Other white space, such as a no-break space, can be part of a word.
    raw = text.replace("\t", " ").split("\n")
    lines = (
        (number, line)
        for number, padded in enumerate(raw, 1)
        if (line := padded.strip(" "))
    )
    ending = (len(raw), "")
    if not any(line == "\\data\\" for _, line in lines):
        raise file_error(
            path, len(raw), "no line is \\data\\, so this is not ARPA text."
        )

    def expect(wanted: str, number: int, line: str) -> None:
        if line != wanted:
            found = repr(line[:40]) if line else "the end of the file"
            raise file_error(path, number, f"expected {wanted}, but found {found}.")

    sizes: list[int] = []
    number, line = next(lines, ending)
    while (match := _COUNT.fullmatch(line)) and int(match[1]) == len(sizes) + 1:
        sizes.append(int(match[2]))
        if len(sizes) > MAX_ORDER:
            raise file_error(path, number, f"the highest order allowed is {MAX_ORDER}.")
        number, line = next(lines, ending)
    if not sizes:
        expect("a count, such as ngram 1=100", number, line[:20])
    names: dict[str, int] = {}
    sections = []
    for order, size in enumerate(sizes, 1):
        expect(f"\\{order}-grams:", number, line)
        section, after = _parse_section(path, lines, order, names)
        number, line = after or ending
        if len(section.lines) != size:
            cause = (
                f"{size} {order}-grams are declared, but {len(section.lines)} found."
            )
            raise file_error(path, number, cause)
        sections.append(section)
    expect("\\end\\", number, line)
    for number, line in lines:
        if line.endswith("\\data\\"):
            raise file_error(path, number, "a second model begins; a file holds one.")
    return list(names), sections


def _parse_section(
    path: FilePath, lines: Iterator[tuple[int, str]], order: int, names: dict[str, int]
) -> tuple[_Section, tuple[int, str] | None]:
    """Read entries up to the next marker, which is returned. 1-grams add to `names`."""
    numbers, words, values, marker = array("q"), array("q"), array("d"), None
    for number, line in lines:
        if line[0] == "\\":
            marker = number, line
            break
        fields = [field for field in line.split(" ") if field]
        try:
            score, backoff = fields[0], "0"
            if len(fields) != order + 1:
                (backoff,) = fields[order + 1 :]
            values.extend((float(score), float(backoff)))
        except ValueError:
            raise file_error(
                path,
                number,
                f"expected a log probability, a {order}-gram and an optional back-off "
                f"weight, but found {line[:60]!r}.",
            ) from None
        if order == 1:
            names.setdefault(fields[1], len(names))
        try:
            words.extend([names[word] for word in fields[1 : order + 1]])
        except KeyError as error:
            raise file_error(
                path, number, f"{error} is not among the 1-grams."
            ) from None
        numbers.append(number)
    scores, backoffs = np.array(values).reshape(-1, 2).T
    for valid, cause in (
        (scores <= _ROUNDING, "a log probability must be a number, at most 0."),
        (backoffs <= 99, "a log back-off weight must be a number, at most 99."),
    ):
        if not valid.all():
            raise file_error(path, numbers[int(np.argmin(valid))], cause)
    # Anything too small for a float's probability is zero, and finite as -99 is.
    scores, backoffs = (
        np.where(logs < -308, -99, logs) * _LN_10 for logs in (scores, backoffs)
    )
    return _Section(np.array(numbers), np.array(words), scores, backoffs), marker


def _tabulate(
    path: FilePath, sections: list[_Section], codes: Array, base: int
) -> BackoffTable:
    """Index the entries, and fill in the shorter n-grams that pruning took out."""
    words = codes[np.concatenate([section.words for section in sections])]
    positions = np.concatenate(
        [np.tile(np.arange(n), len(s.lines)) for n, s in enumerate(sections, 1)]
    )
    table = BackoffTable([], [], [])
    levels = index_ngrams(words, positions, len(sections), base)
    for section, (keys, _, places) in zip(sections, levels):
        # The section's own entries come first, before the parts of longer ones.
        own = places[: len(section.lines)]
        if (repeated := np.bincount(own)[own] > 1).any():
            first, second = section.lines[own == own[repeated][0]][:2].tolist()
            raise file_error(path, second, f"this n-gram is also on line {first}.")
        scores, backoffs = np.full(len(keys), np.nan), np.zeros(len(keys))
        scores[own], backoffs[own] = section.scores, section.backoffs
        for arrays, level in zip(table, (keys, scores, backoffs)):
            arrays.append(level)
    table.backoffs.pop()
    table.scores[0][np.isnan(table.scores[0])] = LOG_ZERO
    for below, (prefixes, suffixes) in enumerate(link_ngrams(table.keys)):
        backed_off = table.backoffs[below][prefixes] + table.scores[below][suffixes]
        scores = table.scores[below + 1]
        np.copyto(scores, backed_off, where=np.isnan(scores))
    # END in a history is a missing word. Where no word ever follows it, its back-off
    # weights are other toolkits' filler, or leave the mass to START.
    following = np.arange(base - 1) * base + base - 2
    if table.backoffs and not np.isin(following, table.keys[1]).any():
        for depth, backoffs in enumerate(table.backoffs):
            lasts = table.spell(depth, np.arange(len(backoffs)))[:, -1]
            backoffs[lasts == base - 2] = 0
    return table


def write_arpa(path: FilePath, model: NGramModel) -> None:
    """Write an n-gram model as UTF-8, with logarithms to seven decimal places.

    The format has no quoting, so a word that is not a string, is empty or holds a
    space, tab or line break is refused.

    Parameters
    ----------
    path : str or path
        Compressed if it ends in .gz or .xz.
    model : NGramModel
        Fitted, with any smoothing.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skgm.io import read_arpa, write_arpa
    >>> from skgm.language import NGramModel
    >>> model = NGramModel(2).fit([["yes", "please"], ["no"]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_arpa(pathlib.Path(folder, "answers.arpa.gz"), model)
    ...     read_arpa(pathlib.Path(folder, "answers.arpa.gz")).vocabulary_.tolist()
    ['no', 'please', 'yes', '<unk>', '</s>']
    """
    if not isinstance(getattr(model, "estimator", model), NGramModel):
        raise TypeError(f"model must be an NGramModel, not {type(model).__name__}.")
    table = backoff_table(model)
    for word in model.vocabulary_:
        if not isinstance(word, str) or not _WORD.fullmatch(word):
            raise ValueError(
                f"An ARPA file cannot hold the word {word!r}: words must be strings, "
                "with no spaces, tabs or line breaks. Rename it before fitting."
            )
    write_lines(path, _format(table, np.array([*model.vocabulary_, START], object)))


def _format(table: BackoffTable, names: Array) -> Iterator[str]:
    yield "\\data\\"
    for order, keys in enumerate(table.keys, 1):
        yield f"ngram {order}={len(keys)}"
    # Some readers need the entries sorted, oldest word first.
    ranks = np.argsort(np.argsort(names))
    for level, scores in enumerate(table.scores):
        yield f"\n\\{level + 1}-grams:"
        ngrams = table.spell(level, np.arange(len(scores)))
        by_name = np.lexsort(ranks[ngrams].T[::-1])
        for first in range(0, len(by_name), _CHUNK):
            at = by_name[first : first + _CHUNK]
            logs = (scores[at] / _LN_10).tolist()
            backoffs = (
                table.backoffs[level][at] if level < len(table.backoffs) else 0 * at
            )
            for score, words, backoff in zip(
                logs, names[ngrams[at]].tolist(), (backoffs / _LN_10).tolist()
            ):
                tail = f"\t{backoff:.7f}" if backoff else ""
                yield f"{score:.7f}\t{' '.join(words)}{tail}"
    yield "\n\\end\\"
