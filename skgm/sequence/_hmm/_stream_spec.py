"""A group of columns with its emission, and how such groups divide a frame."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sklearn.base import BaseEstimator

from ..._data import check_choice, check_integer, check_real
from ...emissions import Bernoulli, Categorical, Gaussian, Poisson
from ...emissions._part import EmissionPart

_KINDS = ("gaussian", "poisson", "bernoulli", "categorical")


class Stream(BaseEstimator):
    """A group of an HMM's columns, with the emission that models them.

    Parameters
    ----------
    columns : str, int, slice, or list of str or int
        Strings are names of DataFrame columns, and integers are positions.
    emission : str or emission, default="gaussian"
        "gaussian", "poisson", "bernoulli", "categorical" (one column of any tokens),
        or any from `skgm.emissions`, which then holds the last three settings.
    weight : float, default=1.0
        Multiplies the stream's log density. With 0, it has no say in the states.
    n_mix : int, default=1
        Number of Gaussians in each state, for "gaussian".
    covariance_type : str or structure object, default="diag"
        As in `GaussianHMM`, for "gaussian".
    alphabet : collection of tokens, default=None
        All possible tokens, for "categorical". None takes those in the training data,
        and one more symbol for all unseen ones.

    See Also
    --------
    MultiStreamHMM : Takes a dict of them.
    HMM : Any emission on any kind of chain.

    Examples
    --------
    >>> from skgm.sequence import Stream
    >>> Stream(["x", "y"], n_mix=2, weight=0.5)
    Stream(columns=['x', 'y'], n_mix=2, weight=0.5)
    """

    def __init__(
        self,
        columns: Any,
        emission: Any = "gaussian",
        *,
        weight: float = 1.0,
        n_mix: int = 1,
        covariance_type: Any = "diag",
        alphabet: Any = None,
    ) -> None:
        self.columns = columns
        self.emission = emission
        self.weight = weight
        self.n_mix = n_mix
        self.covariance_type = covariance_type
        self.alphabet = alphabet

    def part(self) -> EmissionPart:
        """Check the settings, and return the emission that they stand for."""
        check_real(self.weight, "weight")
        kind = self.emission
        if not isinstance(kind, EmissionPart):
            check_choice(
                kind, "emission, unless it is one from skgm.emissions,", _KINDS
            )
        unused = {
            "n_mix": check_integer(self.n_mix, "n_mix") > 1 and kind != "gaussian",
            "covariance_type": self.covariance_type != "diag" and kind != "gaussian",
            "alphabet": self.alphabet is not None and kind != "categorical",
        }
        for name in filter(unused.get, unused):
            raise ValueError(f"A Stream with emission={kind!r} takes no {name}.")
        if isinstance(kind, EmissionPart):
            return kind
        if kind == "categorical":
            return Categorical(self.alphabet)
        if kind == "gaussian":
            return Gaussian(self.covariance_type, self.n_mix)
        return Poisson() if kind == "poisson" else Bernoulli()


def check_streams(streams: Any) -> Mapping[str, Stream]:
    if streams is None:
        return {"all": Stream(slice(None))}
    if not (
        isinstance(streams, Mapping)
        and streams
        and all(isinstance(stream, Stream) for stream in streams.values())
    ):
        raise TypeError(f"streams must be a dict of Stream objects, not {streams!r}.")
    for name in streams:
        if not str(name).isidentifier() or "__" in name or name.strip("_") != name:
            raise ValueError(
                f"The names in streams must be identifiers with no leading, trailing "
                f"or double underscore, not {name!r}."
            )
    return streams
