"""The smoother's covariances, from the filter's table of steps."""

from __future__ import annotations

import numpy as np

from .._data import Array
from ._compile import kernel
from .kalman import FILTERED, REST, SLOPE, STEADY


@kernel
def smooth_covariances(
    offsets: Array, table: Array, steps: Array, counted: Array, sums: Array, each: Array
) -> None:
    """Add up each sequence's smoothed covariances, and fill `each` unless it is empty.

    The five sums are: of the first frame; of all but the first; of all but the last; of
    each state with the one before; and of the frames that `counted` marks.
    """
    n = table.shape[2]
    later, own, cross = np.zeros((n, n)), np.zeros((n, n)), np.zeros((n, n))
    for sequence in range(len(offsets) - 1):
        first, last = offsets[sequence], offsets[sequence + 1] - 1
        t = last
        while t >= first:
            step, stop = steps[t], t + 1
            if t == last:
                for i in range(n):
                    for j in range(n):
                        value = 0.0
                        for k in range(n):
                            value += (
                                table[step, FILTERED, i, k]
                                * table[step, FILTERED, j, k]
                            )
                        own[i, j] = value
            else:
                for i in range(n):
                    for j in range(n):
                        value = 0.0
                        for k in range(n):
                            value += own[i, k] * table[step, SLOPE, j, k]
                        later[i, j], cross[i, j] = own[i, j], value
                steady = True
                for i in range(n):
                    for j in range(i, -1, -1):
                        value = table[step, REST, i, j]
                        for k in range(n):
                            value += table[step, SLOPE, i, k] * cross[k, j]
                        own[i, j] = own[j, i] = value
                        change = (value - later[i, j]) ** 2
                        steady &= change <= STEADY**2 * own[i, i] * own[j, j]
                while steady and t > first and steps[t - 1] == step:
                    t -= 1
            count, linked = stop - t, (stop - t) * (t < last)
            for i in range(n):
                for j in range(n):
                    sums[sequence, 0, i, j] = own[i, j]
                    sums[sequence, 1, i, j] += linked * later[i, j]
                    sums[sequence, 2, i, j] += linked * own[i, j]
                    sums[sequence, 3, i, j] += linked * cross[i, j]
                    sums[sequence, 4, i, j] += count * counted[t] * own[i, j]
            for frame in range(t, min(stop, len(each))):
                for i in range(n):
                    for j in range(n):
                        each[frame, i, j] = own[i, j]
            t -= 1
