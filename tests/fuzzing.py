"""Seeded damage to files, for testing readers."""

import re

import numpy as np

_WORDS = [
    *(b"", b"0", b"-1", b"0.5", b"2000000000", b"1e999", b"1e-320", b"nan", b"9" * 400),
    *(b'"', b"'", b"\\", b"\\377", b"\n", b"\0", b"\xff\xff", b"\x7f\xff\xff\xff"),
]


def mutations(content, count, seed=0):
    """Yield `count` copies of the bytes, each cut short or changed in one place."""
    rng = np.random.default_rng(seed)
    spans = [match.span() for match in re.finditer(rb"\S+", content)]
    for _ in range(count):
        at = rng.integers(len(content))
        start, stop = spans[rng.integers(len(spans))]
        other = content[slice(*spans[rng.integers(len(spans))])]
        word = _WORDS[rng.integers(len(_WORDS))]
        yield [
            content[:at],
            content[:at] + rng.bytes(1) + content[at + 1 :],
            content[:at] + word + content[at + len(word) :],
            content[:at] + content[at + rng.integers(1, 40) :],
            content[:start] + word + content[stop:],
            content[:start] + other + content[stop:],
        ][rng.integers(6)]


def fuzz(read, path, count=400, seed=0):
    """Damage the file at `path`. Each read must succeed, or name it in a ValueError."""
    read(path)
    n_refused = 0
    for content in mutations(path.read_bytes(), count, seed):
        path.write_bytes(content)
        try:
            read(path)
        except ValueError as error:
            assert path.name in str(error), content
            n_refused += 1
    assert n_refused
