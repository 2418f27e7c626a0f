"""The flow of the Nile."""

from __future__ import annotations

from importlib.resources import files

import numpy as np
from sklearn.utils import Bunch


def load_nile() -> Bunch:
    """Load the yearly flow of the Nile at Aswan, from 1871 to 1970.

    Returns
    -------
    Bunch
        `flow` and `years` have shape (100,). `DESCR` has the source and terms.

    See Also
    --------
    load_japanese_vowels : Sequences with classes.

    Examples
    --------
    >>> from skgm.datasets import load_nile
    >>> nile = load_nile()
    >>> print(nile.years[0], nile.flow[0], nile.flow.mean())
    1871 1120.0 919.35
    """
    folder = files(__package__) / "data"
    lines = (folder / "nile.csv").read_text("utf-8").splitlines()
    years, flow = np.loadtxt(lines, delimiter=",", skiprows=1, unpack=True)
    description = (folder / "nile.txt").read_text("utf-8")
    return Bunch(flow=flow, years=years.astype(int), DESCR=description)
