"""Seeded damage to files, for testing readers, and a cap on memory and time."""

import faulthandler
import re
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

_WORDS = [
    *(b"", b"0", b"-1", b"0.5", b"2000000000", b"1e999", b"1e-320", b"nan", b"9" * 400),
    *(b'"', b"'", b"\\", b"\\377", b"\n", b"\0", b"\xff\xff", b"\x7f\xff\xff\xff"),
]


@contextmanager
def capped(seconds, memory=2**29):
    """Allow so much CPU time and, on Linux, so many more bytes of address space."""
    if sys.platform == "linux":
        import resource

        before = resource.getrlimit(resource.RLIMIT_AS)
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        limit = pages * resource.getpagesize() + memory
        if before[0] == resource.RLIM_INFINITY or limit < before[0]:
            resource.setrlimit(resource.RLIMIT_AS, (limit, before[1]))
    # No exception can leave a compiled loop, so a true hang ends the process.
    faulthandler.dump_traceback_later(10 * seconds, exit=True, file=sys.__stderr__)
    start = time.process_time()
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
        if sys.platform == "linux":
            resource.setrlimit(resource.RLIMIT_AS, before)
    assert time.process_time() - start < seconds, "it took too long"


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
    with capped(seconds=30):
        for content in mutations(path.read_bytes(), count, seed):
            path.write_bytes(content)
            try:
                read(path)
            except ValueError as error:
                assert path.name in str(error), content
                n_refused += 1
    assert n_refused
