"""Dates and durations as float64 microseconds, which are the same whatever unit they came in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.data.arrays import EXACT_INTEGERS, first_true
from gputree.data.objects import inexact

FURTHEST = 2**61  # microseconds from 1970, about 73,000 years
_PER_MICROSECOND = {"ns": 10**3, "ps": 10**6, "fs": 10**9, "as": 10**12}

type Floats = NDArray[np.float64]


def training_microseconds(times: NDArray[Any], label: str) -> tuple[Floats, int]:
    """The times as numbers, and their origin. It is 0 unless that would round them."""
    whole, rest, is_absent = _split(times, label)
    present = whole[~is_absent] if is_absent.any() else whole
    low, high = (int(present.min()), int(present.max())) if len(present) else (0, 0)
    if rest is None and max(-low, high) <= EXACT_INTEGERS:
        return _joined(whole, rest, is_absent), 0
    origin = 0 if rest is None else (low + high) // 2
    numbers, order = _joined(whole - origin, rest, is_absent), times.view(np.int64).argsort()
    is_merged = (np.diff(numbers[order]) == 0) & (np.diff(times.view(np.int64)[order]) != 0)
    if (place := first_true(is_merged)) is not None:
        raise inexact(label, int(order[place]), times[order[place]])
    return numbers, origin


def microseconds(times: NDArray[Any], origin: int, label: str) -> Floats:
    """The times as numbers from an origin that training chose."""
    whole, rest, is_absent = _split(times, label)
    return _joined(whole - origin if origin else whole, rest, is_absent)


def _split(
    times: NDArray[Any], label: str
) -> tuple[NDArray[np.int64], Floats | None, NDArray[np.bool_]]:
    """Whole microseconds, the fractions of one if there are any, and which are missing."""
    kind, is_absent, rest = times.dtype.char, np.isnat(times), None
    unit = np.datetime_data(times.dtype)[0]
    if kind == "m" and unit in ("Y", "M"):
        raise ValueError(f"{label} counts months or years, which have no one length. Give days.")
    if unit in _PER_MICROSECOND:  # NumPy's own cast wraps around at the earliest time
        ticks = times.astype(f"{kind}8[{unit}]", copy=False).view(np.int64)
        whole = ticks // _PER_MICROSECOND[unit]
        left = np.where(is_absent, 0, ticks - whole * _PER_MICROSECOND[unit])
        rest = left / _PER_MICROSECOND[unit] if left.any() else None
    else:
        # Compared in their own unit, since a cast that overflows either wraps around or raises.
        low, high = np.array([-FURTHEST, FURTHEST], f"{kind}8[us]").astype(times.dtype)
        if (row := first_true((times <= low) | (times > high))) is not None:
            raise ValueError(f"{label} has too far a time in row {row}; the limit is 73,000 years.")
        whole = times.astype(f"{kind}8[us]", copy=False)
    return whole.view(np.int64), rest, is_absent


def _joined(whole: NDArray[np.int64], rest: Floats | None, is_absent: NDArray[np.bool_]) -> Floats:
    numbers = whole.astype(np.float64) if rest is None else whole + rest
    numbers[is_absent] = np.nan
    return numbers
