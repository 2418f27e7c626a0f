"""One module a library, with one function for each `Problem.model` that it has.

Such a function takes a `Problem`, does any compiling, and returns a `Trainer`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple


class Trainer(NamedTuple):
    """`fit(n)` gives the model after n iterations; `score`, its log likelihood."""

    fit: Callable[[int], Any]
    score: Callable[[Any], float]


# Settings that are each timed, so that a peer is shown at its fastest.
VARIANTS = {"hmmlearn": [{"implementation": "scaling"}, {"implementation": "log"}]}
