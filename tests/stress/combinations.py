"""Which combinations of options to run."""

import itertools
import math

import numpy as np


def combinations(options, rng):
    """Give the full product if it has at most 64 rows, or else cover all pairs."""
    sizes = [len(values) for values in options.values()]
    if math.prod(sizes) <= 64:
        rows = list(itertools.product(*map(range, sizes)))
    else:
        rows = _cover_pairs(sizes, rng)
    return [
        {name: values[i] for (name, values), i in zip(options.items(), rows[at])}
        for at in rng.permutation(len(rows))
    ]


def _cover_pairs(sizes, rng):
    """Start each row from a pair not yet met, and fill it greedily."""
    owner = np.repeat(np.arange(len(sizes)), sizes)
    unmet, starts, rows = owner[:, None] != owner, np.cumsum([0, *sizes]), []
    while unmet.any():
        chosen = list(rng.choice(np.argwhere(unmet)))
        for option in rng.permutation(np.setdiff1d(owner, owner[chosen])):
            gains = unmet[starts[option] : starts[option + 1], chosen].sum(axis=1)
            chosen.append(starts[option] + np.argmax(gains + rng.random(len(gains))))
        unmet[np.ix_(chosen, chosen)] = False
        rows.append(np.sort(chosen) - starts[:-1])
    return rows
