"""Discrete Bayesian networks in the Interchange Format (BIF), version 0.15."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data import Array
from .._data._files import FilePath, file_error, read_text, write_lines
from ..graphical import BayesianNetwork, Node
from ..graphical._local_set import MAX_CELLS, check_table, table_shape

# The format counts commas and bars as white space.
_TOKEN = re.compile(
    r"""
    (?:[\s,|]++ | //[^\n]*+ | /\*.*?\*/)*+
    (?P<token>[{}()\[\];] | "[^"\n]*+"
        | (?:[^\s,|{}()\[\];"/] | /(?![/*]))++ | /\* | .)?
    """,
    re.DOTALL | re.VERBOSE,
)
_PROPERTY = re.compile(r'(?:"[^"\n]*+"|[^;{}])*+;|[^;\n]*+;')
_COMMENT = r"//[^\n]*+|/\*.*?\*/"
_PIECE = re.compile(rf'"[^"\n]*+"|{_COMMENT}|[^"/,|()\[\]]++|.', re.DOTALL)
# What precedes the last such bracket of a statement, since names may hold others.
_ENCLOSED = {
    closing: re.compile(
        rf'((?>"[^"\n]*+"|{_COMMENT}|[^;{{}}"/)]++|/(?!\*)|\))*)\{closing}', re.DOTALL
    )
    for closing in "){}"
}
_NUMBER = re.compile(r"\+?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?|-0\.?0*", re.ASCII)
_KEYWORD = "network|variable|probability|property|type|discrete|default|table"
# Starts a name that is percent-encoded, since few readers take quoted ones.
_ESCAPED = "_%"


class _Block(NamedTuple):
    """A probability block. Each entry has its place, its key and its numbers."""

    at: int
    parents: list[str]
    entries: list[tuple[int, Any, list[float]]]


def _by_spaces(pieces: list[str]) -> list[str]:
    """Split as the format does. It has no brackets in names."""
    if not set(pieces).isdisjoint("()[]"):
        return []
    return re.findall(r'"[^"]*"|[^\s,|"]+', "".join(pieces))


def _by_outer_commas(pieces: list[str], commas: str = ",") -> list[str]:
    """Split outside brackets, which need not match, as in the interval (0, 5]."""
    depth, names = 0, [list[str]()]
    for piece in pieces:
        depth += (piece in "([") - (piece in ")]")
        if piece in commas and depth <= 0:
            names.append([])
        else:
            names[-1].append(piece)
    return [name for name in ("".join(own).strip() for own in names) if name]


def _by_commas(pieces: list[str]) -> list[str]:
    return [name.strip() for name in "".join(pieces).split(",") if name.strip()]


def _name(text: str) -> str:
    if text.startswith(_ESCAPED):
        return unquote(text.removeprefix(_ESCAPED))
    return text[1:-1] if re.fullmatch(r'"[^"]*"', text) else text


class _Parser:
    def __init__(self, path: FilePath, encoding: str) -> None:
        self.path, self.text = path, read_text(path, encoding)
        self.states: dict[str, list[str]] = {}
        self.places: dict[str, int] = {}
        self.blocks: dict[str, _Block] = {}
        self.at = self.end = 0

    def error(self, cause: str, at: int | None = None) -> ValueError:
        line = self.text.count("\n", 0, self.at if at is None else at) + 1
        return file_error(self.path, line, cause)

    def next(self) -> str:
        """Return a token, or "" at the end."""
        match: Any = _TOKEN.match(self.text, self.end)
        token, self.end = match["token"] or "", match.end()
        self.at = match.start("token") if token else self.at
        if token in ('"', "/*"):
            raise self.error(f"nothing closes this {token}.")
        return token

    def unexpected(self, token: str, wanted: str) -> ValueError:
        found = repr(token[:40]) if token else "the end of the file"
        return self.error(f"expected {wanted}, but found {found}.")

    def expect(self, *tokens: str) -> None:
        for wanted in tokens:
            if (token := self.next()) != wanted:
                raise self.unexpected(token, repr(wanted))

    def enclosed(self, closing: str) -> list[str]:
        """Return the pieces of a list of names, less its comments."""
        if not (match := _ENCLOSED[closing].match(self.text, self.end)):
            while (token := self.next()) not in ("", *"{};"):
                pass
            raise self.unexpected(token, f"a name or {closing!r}")
        self.end = match.end()
        pieces = _PIECE.findall(match[1])
        return [" " if piece[:2] in ("//", "/*") else piece for piece in pieces]

    def names(self, closing: str, count: int | None) -> list[str]:
        """Read as the format says, or else let names hold spaces and brackets."""
        pieces = self.enclosed(closing)
        readings = []
        for split in _by_spaces, _by_outer_commas, _by_commas:
            readings.append(names := [_name(text) for text in split(pieces)])
            if len(names) == count:
                return names
        return readings[0] or readings[1]

    def numbers(self) -> list[float]:
        numbers = []
        while (token := self.next()) != ";":
            if not _NUMBER.fullmatch(token):
                raise self.unexpected(token, "a probability or ';'")
            numbers.append(float(token))
        return numbers

    def attributes(self, *allowed: str) -> Iterator[str]:
        """Yield the first token of each attribute of a block, but for properties."""
        while (token := self.next()) != "}":
            if token in allowed:
                yield token
            elif token != "property":
                choices = ", ".join(map(repr, [*allowed, "property"]))
                raise self.unexpected(token, f"{choices} or '}}'")
            elif match := _PROPERTY.match(self.text, self.end):
                self.end = match.end()
            else:
                raise self.error("this property does not end in ';'.")

    def parse(self) -> None:
        token, wanted = self.next(), "'network', 'variable' or 'probability'"
        if token.startswith("<"):
            raise self.unexpected(token, f"{wanted} (XMLBIF is another format)")
        if token == "network":
            self.enclosed("{")
            list(self.attributes())
            token = self.next()
        while token:
            if token == "variable":
                self.variable()
            elif token == "probability":
                self.probability()
            else:
                raise self.unexpected(token, wanted)
            token, wanted = self.next(), "'variable' or 'probability'"
        if not self.states:
            raise self.error("the network has no variables.")
        for name, block in self.blocks.items():
            for used in name, *block.parents:
                if used not in self.states:
                    raise self.error(f"{used!r} is an unknown variable.", block.at)
        for name, at in self.places.items():
            if name not in self.blocks:
                raise self.error(f"{name!r} has no probability block.", at)

    def variable(self) -> None:
        at, names = self.at, self.names("{", 1)
        if len(names) != 1:
            raise self.error(f"a variable needs one name, not {names[:5]}.", at)
        name = names[0]
        for _ in self.attributes("type"):
            self.expect("discrete", "[")
            count = self.next()
            self.expect("]", "{")
            is_number = re.fullmatch("[0-9]{1,9}", count)
            states = self.names("}", int(count) if is_number else None)
            if name in self.states:
                raise self.error(f"{name!r} is declared twice.")
            if not states or count != str(len(states)):
                raise self.error(
                    f"{name!r} declares {count[:20]} states, but lists {len(states)}."
                )
            if len(set(states)) < len(states):
                raise self.error(f"{name!r} lists a state twice.")
            self.expect(";")
            self.states[name], self.places[name] = states, at
        if name not in self.states:
            raise self.error(f"{name!r} has no type.", at)

    def probability(self) -> None:
        self.expect("(")
        at, pieces = self.at, self.enclosed(")")
        names = [_name(text) for text in _by_outer_commas(pieces, ",|")]
        if not self.states.keys() >= set(names):
            names = [_name(text) for text in _by_spaces(pieces)] or names
        if not names or len(set(names)) < len(names):
            raise self.error(
                f"expected a variable and its distinct parents, not {names[:9]}."
            )
        if names[0] in self.blocks:
            raise self.error(f"{names[0]!r} has a second probability block.")
        self.expect("{")
        self.blocks[names[0]] = block = _Block(at, names[1:], [])
        for token in self.attributes("(", "table", "default"):
            at, n_parents = self.at, len(block.parents)
            key = tuple(self.names(")", n_parents)) if token == "(" else token
            block.entries.append((at, key, self.numbers()))

    def tables(self) -> dict[str, Array]:
        tables, n_cells = {}, 0
        for name in self.states:
            block = self.blocks[name]
            # One default entry can stand for any number of rows.
            n_cells += math.prod(len(self.states[n]) for n in [*block.parents, name])
            if n_cells > MAX_CELLS or len(block.parents) > 32:
                cause = f"the limits are {MAX_CELLS:,} probabilities and 32 parents."
                raise self.error(cause, block.at)
            node = Node(name, block.parents)
            table = self.fill(name, block, table_shape(node, self.states))
            try:
                tables[name] = check_table(table, node, self.states)
            except ValueError as error:
                raise self.error(str(error), block.at) from None
        return tables

    def fill(self, name: str, block: _Block, shape: tuple[int, ...]) -> Array:
        """Rows take precedence over a table, and that over a default."""
        codes = [{s: k for k, s in enumerate(self.states[p])} for p in block.parents]
        table, seen = np.full(shape, np.nan), set()
        rank = {"default": 0, "table": 1}
        for at, key, numbers in sorted(block.entries, key=lambda e: rank.get(e[1], 2)):
            if key in seen:
                raise self.error(f"{name!r} has a second entry {key!r}.", at)
            seen.add(key)
            if len(numbers) != (size := table.size if key == "table" else shape[-1]):
                cause = f"{name!r} needs {size} probabilities here, not {len(numbers)}."
                raise self.error(cause, at)
            if key == "table":
                # Variables count as they are declared, so the child is the slowest.
                table[...] = np.moveaxis(np.reshape(numbers, (-1, *shape[:-1])), 0, -1)
            elif key == "default":
                table[...] = numbers
            elif len(key) != len(codes):
                cause = f"expected a state of each of {block.parents}."
                raise self.error(cause, at)
            else:
                for parent, own, state in zip(block.parents, codes, key):
                    if state not in own:
                        raise self.error(f"{parent!r} has no state {state!r}.", at)
                table[tuple(own[state] for own, state in zip(codes, key))] = numbers
        if (gaps := np.isnan(table[..., 0])).any():
            first = np.unravel_index(gaps.argmax(), gaps.shape)
            key = ", ".join(self.states[p][k] for p, k in zip(block.parents, first))
            raise self.error(f"{name!r} has no probabilities for ({key}).", block.at)
        return table


def read_bif(path: FilePath, *, encoding: str = "utf-8") -> BayesianNetwork:
    """Read a discrete Bayesian network from a BIF file.

    Rows, `table` and `default` entries, comments and quoted names are understood, and
    properties are skipped. Names that commas separate may hold spaces and brackets.
    Rows within 0.01 of summing to 1 are scaled to do so.

    Parameters
    ----------
    path : str or path-like
        It is decompressed if it ends in .gz or .xz.
    encoding : str, default="utf-8"

    Returns
    -------
    network : BayesianNetwork
        Ready for queries. Its nodes and states are named by strings, and an array's
        columns are the variables in the file's order.

    See Also
    --------
    write_bif : Writes such a file.

    Notes
    -----
    The format is version 0.15 of the text one, and not XMLBIF. A file may hold 2^26
    probabilities, and a node 32 parents. Text between blocks must be a comment.

    A row such as `(yes, no) 0.1, 0.9;` overrides a `table`, and that overrides a
    `default`. A configuration that none of them covers is an error. In a `table` the
    variables count in their declared order: the child changes slowest, and the last
    parent fastest.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skgm.io import read_bif
    >>> text = '''network weather { }
    ... variable rain { type discrete [ 2 ] { yes, no }; }
    ... probability ( rain ) { table 0.2, 0.8; }'''
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "weather.bif")
    ...     _ = path.write_text(text)
    ...     read_bif(path).tables_
    {'rain': array([0.2, 0.8])}
    """
    parser = _Parser(path, encoding)
    parser.parse()
    structure = {name: parser.blocks[name].parents for name in parser.states}
    tables = parser.tables()
    try:
        network = BayesianNetwork.from_params(
            structure=structure, states=parser.states, tables=tables
        )
    except ValueError as error:
        raise file_error(path, "probability blocks", str(error)) from None
    network.columns_ = list(structure)
    return network


def write_bif(path: FilePath, network: BayesianNetwork) -> None:
    """Write a discrete Bayesian network as a BIF file, with every digit.

    Functions, trees, switches and shared parameters become plain tables. Names become
    text. One that BIF cannot spell, such as "age > 5", is written as `_%` and its
    percent-encoding, which `read_bif` undoes.

    Parameters
    ----------
    path : str or path-like
        It is compressed if it ends in .gz or .xz.
    network : BayesianNetwork
        A fitted one, with no continuous or conditional-only node.

    See Also
    --------
    read_bif : Reads such a file.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skgm.graphical import BayesianNetwork
    >>> from skgm.io import read_bif, write_bif
    >>> network = BayesianNetwork.from_params(
    ...     structure={"age": []},
    ...     states={"age": ["< 5", "5+"]},
    ...     tables={"age": [0.1, 0.9]},
    ... )
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_bif(pathlib.Path(folder, "age.bif"), network)
    ...     list(read_bif(pathlib.Path(folder, "age.bif")).states_["age"])
    ['< 5', '5+']
    """
    if not isinstance(network, BayesianNetwork):
        raise TypeError(
            f"network must be a BayesianNetwork, not {type(network).__name__}."
        )
    check_is_fitted(network)
    if lacking := [name for name in network.parents_ if name not in network.tables_]:
        raise ValueError(
            f"BIF holds only tables, and the continuous or conditional-only nodes "
            f"{lacking} have none."
        )
    write_lines(path, _lines(network))


def _words(names: list[Any], owner: str, plain: str) -> list[str]:
    words = [
        text
        if re.fullmatch(plain, text, re.ASCII) and not re.fullmatch(_KEYWORD, text)
        else _ESCAPED + quote(text, safe="").replace("~", "%7E")
        for text in map(str, names)
    ]
    if len(set(words)) < len(words):
        raise ValueError(f"{owner} are not distinct as text: {names}.")
    return words


def _lines(network: BayesianNetwork) -> Iterator[str]:
    # Columns keep their order, so that the network read back takes the same arrays.
    nodes = list(dict.fromkeys([*network.columns_, *network.parents_]))
    word = r"(?:[A-Za-z_]|\d+[A-DF-Za-df-z_])[\w.\-]*"
    names = dict(zip(nodes, _words(nodes, "The nodes", word)))
    states = {
        node: _words(
            list(network.states_[node]), f"The states of {node!r}", rf"{word}|-?\d+"
        )
        for node in nodes
    }
    yield "network unknown {\n}"
    for node, own in states.items():
        yield f"variable {names[node]} {{"
        yield f"  type discrete [ {len(own)} ] {{ {', '.join(own)} }};\n}}"
    for node in nodes:
        parents = list(network.parents_[node])
        table = check_table(network.tables_[node], Node(node, parents), states)
        given = " | " * bool(parents) + ", ".join(names[parent] for parent in parents)
        yield f"probability ( {names[node]}{given} ) {{"
        keys = itertools.product(*(states[parent] for parent in parents))
        for key, row in zip(keys, table.reshape(-1, table.shape[-1])):
            start = f"({', '.join(key)})" if key else "table"
            yield f"  {start} {', '.join(map(repr, row.tolist()))};"
        yield "}"
