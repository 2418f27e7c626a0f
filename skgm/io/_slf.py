"""HTK's standard lattice format (SLF), for lattices and word networks."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._data import Array, check_choice, check_real
from .._data._files import (
    HTK_STRING,
    FilePath,
    file_error,
    quote,
    read_text,
    unquote,
    write_lines,
)
from ..recognition import Lattice, WordNetwork
from ..recognition._arcs import on_paths, only_end, sorted_arcs
from ._slf_nodes import NOTE, NULL, Fields, add_nodes, remove_nodes

_NAME = re.compile(r"(\w++)=", re.ASCII)
_NOT_BLANK = re.compile(r"\S", re.ASCII)
_SHORT = {
    "NODES": "N",
    "LINKS": "L",
    "SUBLAT": "S",
    "START": "S",
    "END": "E",
    "WORD": "W",
    "time": "t",
    "acoustic": "a",
    "language": "l",
}
_SCALES = ("base", "tscale", "acscale", "lmscale", "prscale", "wdpenalty")
_INTEGERS = {"N", "L", "I", "J", "S", "E", "start", "end"}
_REALS = {"t", "a", "l", "r", *_SCALES}
# The header that Sphinx-4 gives every lattice.
_SPHINX4 = {"VERSION": "1.1", "base": 1.0001, "lmscale": 9.5}
# In seconds. Sphinx-4's words may start a little before those that they follow.
_JITTER = 0.03
# HTK's logarithm of zero.
_LOG_ZERO = -1e10


class _Graph(NamedTuple):
    """A file's arcs, with their words, and with natural logarithms and seconds."""

    sources: Array
    targets: Array
    words: Array
    acoustic: Array
    language: Array
    times: Array | None
    start: int
    end: int
    lm_scale: float
    insertion_penalty: float


def read_slf(
    path: FilePath,
    *,
    frame_period: float = 0.01,
    null_words: Collection[str] = (),
    node_times: str = "auto",
    encoding: str = "utf-8",
) -> Lattice:
    """Read a lattice in HTK's standard lattice format.

    Words may be on nodes or on links. Scores become natural logarithms. `acoustic`
    takes in the file's `acscale` and its scaled pronunciation scores, and
    `insertion_penalty` is minus its `wdpenalty`.

    Parameters
    ----------
    path : str or path-like
        A name that ends in .gz or .xz is decompressed.
    frame_period : float, default=0.01
        The seconds in a frame, which is the unit of the lattice's times.
    null_words : collection of str, default=()
        What to read as no word besides !NULL, such as "<s>". These still pay the
        file's word penalty, as part of `acoustic`.
    node_times : {"auto", "end", "start"}, default="auto"
        Whether a node's time is when its word ends, as in HTK, or when it starts.
        "auto" is "start" for the files of PocketSphinx and Sphinx-4.
    encoding : str, default="utf-8"

    Returns
    -------
    Lattice

    Notes
    -----
    Words may be on links or nodes, and "!NULL" is None. Scores become natural
    logarithms by `base=`, where 0 declares plain probabilities. `acoustic` is ``acscale
    * a + prscale * r``, and `insertion_penalty` is minus `wdpenalty`. Only arcs on
    paths from the start to the end are kept.

    A malformed file gets an error with its name and line, and a cyclic lattice one with
    the cycle's nodes. Where links go back in time by under 30 ms, as Sphinx-4's may,
    their ends are moved forward.

    A file holds one lattice, and sub-lattices are refused. Other fields are not kept,
    such as pronunciation variants (`v=`) and alignments (`d=`). Sphinx-4 puts a word's
    scores on the link before it, and they stay there. That does not affect the scores
    of paths, or the posteriors.

    Examples
    --------
    >>> import tempfile
    >>> from skgm.io import read_slf, write_slf
    >>> from skgm.recognition import Lattice
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_slf(f"{folder}/a.lat", Lattice([0, 1], [1, 2], ["no", "way"]))
    ...     read_slf(f"{folder}/a.lat").best_path()
    ['no', 'way']
    """
    check_real(frame_period, "frame_period", positive=True)
    nulls = {null_words} if isinstance(null_words, str) else set(null_words)
    check_choice(node_times, "node_times", ("auto", "end", "start"))
    graph = _read(path, encoding, node_times)
    muted = np.array([word in nulls for word in graph.words], dtype=bool)
    times = graph.times
    with np.errstate(over="ignore", invalid="ignore"):
        acoustic = graph.acoustic - graph.insertion_penalty * muted
        if times is not None:
            times = (times / frame_period).round(6)
            if (times.astype(np.int64) == times).all():
                times = times.astype(np.int64)
    # Only a header that names the start and the end can leave any arc off the paths.
    arcs = on_paths(graph.sources, graph.targets, graph.start, graph.end)
    try:
        if not arcs.any() and graph.start != graph.end:
            raise ValueError(f"No path leads from node {graph.start} to {graph.end}.")
        graph.words[muted] = None
        return Lattice(
            graph.sources[arcs],
            graph.targets[arcs],
            graph.words[arcs],
            times=times,
            acoustic=acoustic[arcs],
            language=graph.language[arcs],
            lm_scale=graph.lm_scale,
            insertion_penalty=graph.insertion_penalty,
        )
    except ValueError as error:
        raise file_error(path, "as a whole", str(error)) from None


def read_word_network(path: FilePath, *, encoding: str = "utf-8") -> WordNetwork:
    """Read a grammar in the standard lattice format, as HParse and HBuild write it.

    Parameters
    ----------
    path : str or path-like
    encoding : str, default="utf-8"

    Returns
    -------
    WordNetwork
        Its scores are the file's unscaled language scores.

    Examples
    --------
    >>> import tempfile
    >>> from skgm.io import read_word_network, write_slf
    >>> from skgm.recognition import WordNetwork
    >>> loop = WordNetwork([0, 1, 1], [1, 1, 2], [None, "la", None])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_slf(f"{folder}/net.slf", loop)
    ...     read_word_network(f"{folder}/net.slf").words
    array([None, 'la', None], dtype=object)
    """
    graph = _read(path, encoding, "end", cyclic=True)
    try:
        return WordNetwork(
            *graph[:3], scores=graph.language, start=graph.start, end=graph.end
        )
    except ValueError as error:
        raise file_error(path, "as a whole", str(error)) from None


def write_slf(
    path: FilePath, lattice: Lattice | WordNetwork, *, frame_period: float = 0.01
) -> None:
    """Write a lattice or a word network in the standard lattice format.

    Words go on the links, and scores are natural logarithms. Arcs that are on no
    possible path are left out. HTK needs one word on all links into a node, and null
    ends, so nodes and null links are added, which skgm's readers take out again.

    Parameters
    ----------
    path : str or path-like
        A name that ends in .gz or .xz is compressed.
    lattice : Lattice or WordNetwork
        Its words must be strings.
    frame_period : float, default=0.01
        The seconds in a frame.

    Notes
    -----
    This puts words on the links, and leaves out arcs that are on no possible path. HTK
    needs one word on all the links into a node, and null nodes at both ends, so the
    file has more nodes and null links than the lattice. A comment says which they are,
    and skgm's readers take them out again.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skgm.io import write_slf
    >>> from skgm.recognition import Lattice
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_slf(f"{folder}/a.lat", Lattice([0], [1], ["yes"], acoustic=[-7.5]))
    ...     pathlib.Path(f"{folder}/a.lat").read_text().splitlines()[-2]
    'J=0 S=0 E=2 W=yes a=-7.5 l=0.0'
    """
    check_real(frame_period, "frame_period", positive=True)
    if not isinstance(lattice, Lattice | WordNetwork):
        raise TypeError(
            f"Expected a Lattice or a WordNetwork, not {type(lattice).__name__}."
        )
    write_lines(path, _lines(lattice, frame_period))


def _lines(graph: Lattice | WordNetwork, frame_period: float) -> Iterator[str]:
    yield "VERSION=1.0"
    if isinstance(graph, Lattice):
        times, columns = graph.times, {"a": graph.acoustic, "l": graph.language}
        penalty = 0.0 - float(graph.insertion_penalty)
        yield f"lmscale={float(graph.lm_scale)} wdpenalty={penalty}"
    else:
        times, columns = None, {"l": graph.scores}
    arcs = np.flatnonzero(np.asarray(graph.scores) > -np.inf)
    ends = graph.start, graph.end
    arcs = arcs[on_paths(graph.sources[arcs], graph.targets[arcs], *ends)]
    nodes = np.union1d(graph.targets[arcs], ends).tolist()
    numbers = {node: number for number, node in enumerate(nodes)}
    links: list[Fields] = []
    for arc in arcs.tolist():
        if (word := graph.words[arc]) == NULL:
            raise ValueError(f"Arc {arc} has the word {NULL}, which SLF reads as none.")
        link: Fields = {
            "S": numbers[graph.sources[arc]],
            "E": numbers[graph.targets[arc]],
        }
        link["W"] = NULL if word is None else quote(word)
        for key, values in columns.items():
            link[key] = _LOG_ZERO if values[arc] == -np.inf else float(values[arc])
        links.append(link)
    start, end = (numbers[node] for node in ends)
    if originals := add_nodes(links, len(nodes), start, end):
        yield NOTE.format(len(nodes), len(arcs))
        nodes += [nodes[node] for node in originals]
    # With cycles, the arcs alone may not show these once the added nodes are gone.
    sources, targets = ({link[key] for link in links} for key in "SE")
    yield f"start={min(sources - targets)} end={min(targets - sources)}"
    yield f"N={len(nodes)} L={len(links)}"
    for number, node in enumerate(nodes):
        time = "" if times is None else f" t={times[node] * frame_period:.12g}"
        yield f"I={number}{time}"
    for number, link in enumerate(links):
        yield " ".join([f"J={number}", *(f"{k}={value}" for k, value in link.items())])


def _fields(line: str, encoding: str) -> Fields:
    """Split a line into names, in their short form, and values."""
    fields: Fields = {}
    at = 0
    while (first := _NOT_BLANK.search(line, at)) and first[0] != "#":
        at = first.start()
        name = _NAME.match(line, at)
        value = name and HTK_STRING.match(line, name.end())
        if not (name and value):
            raise ValueError(f"expected name=value, not {line[at : at + 40]!r}.")
        key, text, at = _SHORT.get(name[1], name[1]), value[0], value.end()
        if key in fields:
            raise ValueError(f"{name[0]} comes twice.")
        if key == "W":
            fields[key] = unquote(value, encoding)
        elif key in ("S", "L") and "J" not in fields and ("I" in fields or key == "S"):
            raise ValueError("sub-lattices are not supported. HBuild -x expands them.")
        else:
            fields[key] = _value(key, text)
    return fields


def _value(key: str, text: str) -> Any:
    if key in _INTEGERS:
        if not re.fullmatch(r"[0-9]{1,9}", text):
            raise ValueError(f"{key}= needs a whole number, not {text[:40]!r}.")
        return int(text)
    if key not in _REALS:
        return text
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not (math.isfinite(number) or (number < 0 and key in "alr")):
        raise ValueError(f"{key}= needs a number, not {text[:40]!r}.")
    return number


def _parse(
    path: FilePath, text: str, encoding: str
) -> tuple[Fields, list[Fields], list[Fields]]:
    """Return the header, the nodes and the links."""
    header: Fields = {}
    items: dict[str, dict[int, Fields]] = {"I": {}, "J": {}}
    number, closed = 1, False
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() == ".":
            closed = True
            continue
        try:
            fields = _fields(line, encoding)
            if fields and closed:
                raise ValueError(
                    "more follows the full stop. A file holds one lattice."
                )
            kind = "J" if "J" in fields else "I" if "I" in fields else None
            if kind:
                _check_item(kind, fields, header, items[kind])
                items[kind][fields[kind]] = fields
            elif fields and (items["I"] or items["J"]):
                raise ValueError("expected I= or J=. A file holds one lattice.")
            else:
                header |= fields
                if (base := header.get("base", 0)) < 0 or base == 1:
                    raise ValueError(f"{base:g} is no base for logarithms.")
        except ValueError as error:
            raise file_error(path, number, str(error)) from None
    if not header.get("N") or "L" not in header:
        raise file_error(path, number, "no N= and L= count the nodes and the links.")
    # HTK needs no lines for nodes if the words are on the links.
    worded = sum("W" in link for link in items["J"].values())
    if not items["I"] and header["N"] - 1 <= worded == header["L"]:
        items["I"] = {node: {} for node in range(header["N"])}
    for kind, size, name in ("I", "N", "nodes"), ("J", "L", "links"):
        if (found := len(items[kind])) != header[size]:
            cause = f"the file ends after {found} of its {header[size]} {name}."
            raise file_error(path, number, cause)
    nodes, links = ([found[k] for k in range(len(found))] for found in items.values())
    return header, nodes, links


def _check_item(kind: str, fields: Fields, header: Fields, seen: Collection) -> None:
    if "N" not in header or "L" not in header:
        raise ValueError("N= and L= must come before the nodes and the links.")
    for key in "JSE" if kind == "J" else "I":
        size = "L" if key == "J" else "N"
        if key not in fields:
            raise ValueError(f"the link has no {key}=.")
        if fields[key] >= header[size]:
            raise ValueError(f"{key}={fields[key]} is not below {size}={header[size]}.")
    if fields[kind] in seen:
        raise ValueError(f"{kind}={fields[kind]} comes twice.")
    if header.get("base") == 0 and min(fields.get(key, 0) for key in "alr") < 0:
        raise ValueError("base=0 declares plain probabilities, but one is negative.")


def _read(
    path: FilePath, encoding: str, node_times: str, *, cyclic: bool = False
) -> _Graph:
    text = read_text(path, encoding)
    header, nodes, links = _parse(path, text, encoding)
    remove_nodes(text, header, nodes, links)
    if node_times == "auto" and _is_from_sphinx(text, header, nodes, links):
        node_times = "start"
    side = "S" if node_times == "start" else "E"
    try:
        with np.errstate(all="ignore"):
            return _graph(header, nodes, links, side, cyclic)
    except ValueError as error:
        raise file_error(path, "as a whole", str(error)) from None


def _is_from_sphinx(
    text: str, header: Fields, nodes: list[Fields], links: list[Fields]
) -> bool:
    if "generated by pocketsphinx" in text[:1000].lower():
        return True
    # Without its comments, PocketSphinx shows in its first node and in its links.
    return _SPHINX4.items() <= header.items() or (
        any(node.get("W") == "!SENT_START" and node.get("t") == 0 for node in nodes)
        and all(link.keys() == set("JSEap") for link in links)
    )


def _graph(
    header: Fields, nodes: list[Fields], links: list[Fields], side: str, cyclic: bool
) -> _Graph:
    def ends() -> Any:
        return (np.array([link[k] for link in links], dtype=np.int64) for k in "SE")

    sources, targets = ends()
    if not cyclic:
        sorted_arcs(sources, targets)
    start = (
        header["start"] if "start" in header else only_end(sources, targets, "start")
    )
    end = header["end"] if "end" in header else only_end(targets, sources, "end")
    if max(start, end) >= len(nodes):
        raise ValueError(f"Node {max(start, end)} is not below N={len(nodes)}.")
    # A node's word belongs to the links that enter it or, if its time is the word's
    # start, to those that leave. The start, or the end, needs a link for that.
    if side == "S" and nodes[end].get("W", NULL) != NULL:
        links = [*links, {"S": end, "E": len(nodes)}]
        last = {"t": nodes[end]["t"]} if "t" in nodes[end] else {}
        nodes, end = [*nodes, last], len(nodes)
    elif side == "E" and nodes[start].get("W", NULL) != NULL:
        links = [*links, {"S": len(nodes), "E": start}]
        first = {"t": min(nodes[start]["t"], 0.0)} if "t" in nodes[start] else {}
        nodes, start = [*nodes, first], len(nodes)
    sources, targets = ends()
    words = np.full(len(links), None)
    for arc, link in enumerate(links):
        names = {link.get("W", NULL), nodes[link[side]].get("W", NULL)} - {NULL}
        if len(names) > 1:
            raise ValueError(f"Link {arc} and its node have different words.")
        words[arc] = names.pop() if names else None

    base = header.get("base", math.e)

    def logs(items: list[Fields], key: str, scale: float = 1.0) -> Array:
        values = np.array([item.get(key, float(base == 0)) for item in items], float)
        values = values * math.log(base) if base else np.log(values)
        return scale * values if scale else np.zeros(len(items))

    timed = ["t" in node for node in nodes]
    if any(timed) and not all(timed) and not cyclic:
        raise ValueError(f"Node {timed.index(False)} has no time, though others do.")
    seconds = np.array([node.get("t", 0.0) for node in nodes]) * header.get("tscale", 1)
    if (
        not cyclic
        and 0 < (seconds[sources] - seconds[targets]).max(initial=0) < _JITTER
    ):
        for arc in sorted_arcs(sources, targets):
            seconds[targets[arc]] = max(seconds[targets[arc]], seconds[sources[arc]])
    # Writers put wdpenalty=0 for no penalty, whatever the base.
    bonus = logs([header], "wdpenalty")[0] if header.get("wdpenalty") else 0.0
    return _Graph(
        sources,
        targets,
        words,
        logs(links, "a", header.get("acscale", 1.0))
        + logs(links, "r", header.get("prscale", 1.0)),
        logs(links, "l"),
        seconds if all(timed) else None,
        start,
        end,
        header.get("lmscale", 1.0),
        0.0 - float(bonus),
    )
