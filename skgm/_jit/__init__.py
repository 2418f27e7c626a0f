"""Every numba function: arrays in, arrays out.

A table has shape (n_states, n_frames), so that loops over frames vectorise. A kernel
and its helpers share a file, because numba's cache misses changes in other files; only
the private modules serve them all.
"""

from . import _notice as _notice
from ._vectors import aligned, padded

__all__ = ["aligned", "padded"]
