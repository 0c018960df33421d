"""Logarithms and exponentials from arithmetic alone, since libraries differ in the last place.

Even and odd terms are summed apart, which halves the time that each step waits for the last.
"""

from typing import Any

import numpy as np

from gputree.kernels.cpu.jit import inline
from gputree.kernels.cpu.lanes import as_bits, from_bits, spread, to_floats
from gputree.kernels.cpu.machine import bits_float, float_bits
from gputree.kernels.layout import LN2, MOST_LOG, ROOT_HALF_BITS, TWO_OVER_LN2

_TEN_FACTORIAL = 3_628_800.0
SHORT_REACH = 2.0**51
_ROUNDER = 3 * SHORT_REACH  # the floats around it are the whole numbers


@inline
def nearest_short(value: float) -> int:
    """`int64(np.rint(value))` within `SHORT_REACH` of zero, in a form that any vectors have."""
    return float_bits(value + _ROUNDER) - float_bits(_ROUNDER)


@inline
def log2(x: Any) -> Any:
    """Of lanes, by the series of atanh."""
    exponent = (as_bits(x) - ROOT_HALF_BITS) >> 52
    near_one = from_bits(as_bits(x) - (exponent << 52))
    ratio = (near_one - 1.0) / (near_one + 1.0)
    square = ratio * ratio
    fourth, even, odd = square * square, spread(1 / 17), spread(1 / 19)
    for divisor in range(13, 0, -4):
        even, odd = even * fourth + 1 / divisor, odd * fourth + 1 / (divisor + 2)
    return to_floats(exponent) + TWO_OVER_LN2 * ratio * (even + odd * square)


@inline
def exp(x: float) -> float:
    """To about 13 digits. The result is neither zero nor infinite."""
    x = x if x > -MOST_LOG else -MOST_LOG
    x = x if x < MOST_LOG else MOST_LOG
    exponent = np.rint(x * (1 / LN2))
    rest, factorial = x - exponent * LN2, _TEN_FACTORIAL
    square, even, odd = rest * rest, 1 / factorial, 1 / (factorial * 11)
    for order in range(8, -1, -2):
        factorial /= (order + 1) * (order + 2)
        even, odd = even * square + 1 / factorial, odd * square + 1 / (factorial * (order + 1))
    return (even + odd * rest) * bits_float((nearest_short(exponent) + 1023) << 52)
