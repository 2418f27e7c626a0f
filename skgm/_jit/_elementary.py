"""exp and log in forms that vectorise, as the C library's do not."""

import numpy as np

from ._compile import inline


@inline
def exp_above(x: float, least: float) -> float:
    """Return exp(x) for -700 <= least < x <= 0, and 0 for a smaller x or NaN."""
    clipped = x if x > least else least
    power = np.floor(clipped * 1.4426950408889634 + 0.5)
    r = (clipped - power * 0.6931471803691238) - power * 1.9082149292705877e-10
    r2 = r * r
    even = 1 / 40320 + r2 * (1 / 3628800 + r2 * (1 / 479001600))
    even = 1.0 + r2 * (1 / 2 + r2 * (1 / 24 + r2 * (1 / 720 + r2 * even)))
    odd = 1 / 5040 + r2 * (1 / 362880 + r2 * (1 / 39916800))
    odd = 1.0 + r2 * (1 / 6 + r2 * (1 / 120 + r2 * odd))
    two_to_power = np.int64((np.int64(np.int32(power)) + 1023) << 52).view(np.float64)
    return (even + r * odd) * two_to_power if x > least else 0.0


@inline
def log(x: float) -> float:
    """Return log(x) for a positive, normal x."""
    bits = np.float64(x).view(np.int64)
    # Split x into a power of two and a factor between sqrt(1/2) and sqrt(2).
    power = (bits - 0x3FE6A09E667F3BCD) >> 52
    factor = np.int64(bits - (power << 52)).view(np.float64)
    s = (factor - 1.0) / (factor + 1.0)
    z = s * s
    tail = 1 / 11 + z * (1 / 13 + z * (1 / 15 + z * (1 / 17 + z * (1 / 19))))
    series = 1.0 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * tail))))
    return 2.0 * s * series + np.int32(power) * 0.6931471805599453
