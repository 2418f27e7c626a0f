"""One module a library, with one function for each `Problem.model` that it has.

Such a function takes a `Problem`, does any compiling, and returns a `Trainer`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple


class Trainer(NamedTuple):
    """`fit(n)` gives the model after n iterations; `score`, its log likelihood."""

    fit: Callable[[int], Any]
    score: Callable[[Any], float]


def repeated(function: Callable[[], Any]) -> Callable[[int], Any]:
    """Make a `fit` of work that trains nothing, and run it once to compile it."""

    def fit(n_iter: int) -> Any:
        for _ in range(n_iter - 1):
            function()
        return function()

    fit(1)
    return fit


# Settings that are each timed, so that a peer is shown at its fastest.
VARIANTS = {"hmmlearn": [{"implementation": "scaling"}, {"implementation": "log"}]}
