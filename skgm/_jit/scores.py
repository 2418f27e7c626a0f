"""In-place steps from scores to the vectors that an SVM sees."""

import numpy as np

from .._data import Array
from ._compile import kernel


@kernel
def rescale(rows: Array, scale: Array, signed_sqrt: bool) -> None:
    for index in range(len(rows)):
        row = rows[index]
        for j in range(len(row)):
            row[j] *= scale[j]
        if signed_sqrt:
            for j in range(len(row)):
                root = np.sqrt(abs(row[j]))
                row[j] = root if row[j] > 0.0 else -root


@kernel
def centre_and_normalise(rows: Array, mean: Array) -> None:
    # A row that equals the mean but for rounding has no direction.
    noise = 0.0
    for j in range(len(mean)):
        noise += 1e-22 * mean[j] * mean[j]
    for index in range(len(rows)):
        row = rows[index]
        total = 0.0
        for j in range(len(row)):
            row[j] -= mean[j]
            total += row[j] * row[j]
        inverse = 1.0 / np.sqrt(total) if total > noise else 0.0
        for j in range(len(row)):
            row[j] *= inverse
