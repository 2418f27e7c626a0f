"""A group of columns with its emission, and how such groups divide a frame."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._data import Array, check_choice, check_integer, check_real
from ._categorical_hmm import CategoricalHMM
from ._custom_hmm import BaseEmission, CustomHMM
from ._gaussian_hmm import GMMHMM, GaussianHMM
from ._rate_hmm import BernoulliHMM, PoissonHMM

_KINDS = ("gaussian", "poisson", "bernoulli", "categorical")


class Stream(BaseEstimator):
    """A group of columns in a `MultiStreamHMM`, with the emission that models them.

    Parameters
    ----------
    columns : str, int, slice, or list of str or int
        Strings are names of DataFrame columns, and integers are positions.
    emission : str or BaseEmission, default="gaussian"
        "gaussian", "poisson", "bernoulli", "categorical" (one column of any tokens),
        or a distribution of your own.
    weight : float, default=1.0
        Multiplies the stream's log density. With 0, it has no say in the states.
    n_mix : int, default=1
        Number of Gaussians in each state, for "gaussian".
    covariance_type : str or structure object, default="diag"
        As in `GaussianHMM`, for "gaussian".
    alphabet : collection of tokens, default=None
        All possible tokens, for "categorical". None takes those in the training data,
        and one more symbol for all unseen ones.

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

    def _alone(self, n_states: int) -> Any:
        """Check the settings, and return the HMM that has only this stream."""
        check_real(self.weight, "weight")
        kind = self.emission
        if not isinstance(kind, BaseEmission):
            check_choice(kind, "emission, unless it is a BaseEmission,", _KINDS)
        unused = {
            "n_mix": check_integer(self.n_mix, "n_mix") > 1 and kind != "gaussian",
            "covariance_type": self.covariance_type != "diag" and kind != "gaussian",
            "alphabet": self.alphabet is not None and kind != "categorical",
        }
        for name in filter(unused.get, unused):
            raise ValueError(f"A Stream with emission={kind!r} takes no {name}.")
        if isinstance(kind, BaseEmission):
            return CustomHMM(n_states, kind)
        if kind == "categorical":
            return CategoricalHMM(n_states, alphabet=self.alphabet)
        if kind != "gaussian":
            return (PoissonHMM if kind == "poisson" else BernoulliHMM)(n_states)
        if self.n_mix == 1:
            return GaussianHMM(n_states, covariance_type=self.covariance_type)
        return GMMHMM(n_states, self.n_mix, covariance_type=self.covariance_type)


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


def find_columns(streams: Mapping[str, Stream], labels: list[Any]) -> dict[str, Array]:
    """Return each stream's positions among the labels; each must be taken once."""
    found = {
        name: find_places(f"Stream {name!r}", stream.columns, labels)
        for name, stream in streams.items()
    }
    uses = np.bincount(np.concatenate(list(found.values())), minlength=len(labels))
    for wrong, fault in (uses == 0, "leaves out"), (uses > 1, "repeats"):
        if wrong.any():
            raise ValueError(
                f"streams {fault} the columns {[labels[k] for k in wrong.nonzero()[0]]}"
                ". Each column of X must be in exactly one stream."
            )
    for name, stream in streams.items():
        if stream.emission == "categorical" and len(found[name]) > 1:
            raise ValueError(
                f"The categorical stream {name!r} has {len(found[name])} columns. "
                "Give each a Stream of its own."
            )
    return found


def find_places(owner: str, columns: Any, labels: list[Any]) -> Array:
    size = len(labels)
    if isinstance(columns, slice):
        columns = range(size)[columns]
    places = []
    for column in columns if np.ndim(columns) else [columns]:
        is_position = isinstance(column, Integral) and not isinstance(column, bool)
        if isinstance(column, str) and column in labels:
            places.append(labels.index(column))
        elif is_position and -size <= column < size:
            places.append(int(column) % size)
        else:
            raise ValueError(
                f"{owner} names the column {column!r}, but X has {labels}."
            )
    if not places:
        raise ValueError(f"{owner} has no columns.")
    return np.array(places)
