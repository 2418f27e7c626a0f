"""Running an autoregression forwards."""

from .._data import Array
from ._compile import kernel


@kernel
def add_past(
    frames: Array, times: Array, gaussians: Array, coefs: Array, lags: Array
) -> None:
    """Add to each frame in turn the effect of the earlier frames of its sequence."""
    size = frames.shape[1]
    for t in range(len(frames)):
        for place in range(len(lags)):
            if lags[place] <= times[t]:
                past = frames[t - lags[place]]
                for i in range(size):
                    for j in range(size):
                        frames[t, i] += (
                            coefs[gaussians[t], i, place * size + j] * past[j]
                        )
