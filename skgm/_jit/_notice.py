"""Tell a user who waits at a terminal why the first call is slow."""

import sys
from typing import Any

from numba.core import event


class _Notice(event.Listener):
    is_given = False

    def on_start(self, started: Any) -> None:
        is_ours = started.data["dispatcher"].py_func.__module__.startswith("skgm.")
        if is_ours and not self.is_given and sys.stderr and sys.stderr.isatty():
            self.is_given = True
            print(
                "skgm is compiling its kernels. They are cached for later runs.",
                file=sys.stderr,
            )

    def on_end(self, ended: Any) -> None:
        pass


NOTICE = _Notice()
# numba sends this event only when its cache has missed.
event.register("numba:compile", NOTICE)
