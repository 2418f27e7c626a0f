"""The nodes that HTK needs in a lattice and skgm does not: adding them, and undoing it.

HTK keeps a word on the node that its link enters, so all links into a node must carry
one word. It also needs one start that nothing enters and one end that nothing leaves.
"""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

NULL = "!NULL"
NOTE = "# Nodes from I={} and links from J={} are added for HTK."
_NOTE = re.compile(NOTE.format(*[r"(\d{1,9})"] * 2))

Fields = dict[str, Any]


def add_nodes(links: list[Fields], n_nodes: int, start: int, end: int) -> list[int]:
    """Change `links` to suit HTK, and return the node that each new node copies.

    Each new node is tied to its original by one new null link.
    """
    originals: list[int] = []
    ties: list[Fields] = []

    def copy(node: int, side: str) -> int:
        originals.append(node)
        ties.append({"S": node, "E": node, "W": NULL, side: n_nodes + len(ties)})
        return ties[-1][side]

    n_words = Counter(node for node, _ in {(link["E"], link["W"]) for link in links})
    entered, left = set(n_words), {link["S"] for link in links}
    copies: dict[tuple[int, str], int] = {}
    for link in links:
        node, word = key = link["E"], link["W"]
        if word != NULL and (n_words[node] > 1 or node in (start, end)):
            if key not in copies:
                copies[key] = copy(node, "S")
            link["E"] = copies[key]
    if start in entered:
        copy(start, "S")
    if end in left or not links:
        copy(end, "E")
    links += ties
    return originals


def remove_nodes(
    text: str, header: Fields, nodes: list[Fields], links: list[Fields]
) -> None:
    """Undo `add_nodes`, if the file has its note and is still as that left it."""
    if not (note := _NOTE.search(text, 0, 1000)):
        return
    n_nodes, n_links = map(int, note.groups())
    ties = links[n_links:]
    originals = {max(t["S"], t["E"]): min(t["S"], t["E"]) for t in ties}
    if (
        sorted(originals) == list(range(n_nodes, len(nodes)))
        and len(ties) == len(originals)
        and all(node < n_nodes for node in originals.values())
        and all(t.keys() == set("JSEW") and t["W"] == NULL for t in ties)
        and not any("W" in node for node in nodes)
    ):
        del nodes[n_nodes:], links[n_links:]
        for fields, keys in (header, ("start", "end")), *((k, "SE") for k in links):
            for key in fields.keys() & keys:
                fields[key] = originals.get(fields[key], fields[key])
