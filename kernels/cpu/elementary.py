"""Logarithms and exponentials from arithmetic alone, since libraries differ in the last place."""

from typing import Any

import numpy as np

from gputree.kernels.cpu.jit import inline
from gputree.kernels.cpu.lanes import as_bits, from_bits, spread, to_floats
from gputree.kernels.cpu.machine import bits_float, float_bits
from gputree.kernels.layout import LN2, MOST_LOG, ROOT_HALF_BITS, TWO_OVER_LN2

_LAST_ORDER, _LAST_FACTORIAL = 11, 39_916_800.0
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
    square, series = ratio * ratio, spread(1 / 19)
    for odd in range(17, 0, -2):
        series = series * square + 1 / odd
    return to_floats(exponent) + TWO_OVER_LN2 * ratio * series


@inline
def exp(x: float) -> float:
    """To about 13 digits. The result is neither zero nor infinite."""
    x = x if x > -MOST_LOG else -MOST_LOG
    x = x if x < MOST_LOG else MOST_LOG
    exponent = np.rint(x * (1 / LN2))
    rest, series, factorial = x - exponent * LN2, 0.0, _LAST_FACTORIAL
    for order in range(_LAST_ORDER, -1, -1):
        series, factorial = series * rest + 1 / factorial, factorial / max(order, 1)
    return series * bits_float((nearest_short(exponent) + 1023) << 52)
