"""Arrays on the host or on a device.

NumPy's functions hand a CuPy array to CuPy, so this package serves both without importing it.
"""

from contextlib import nullcontext
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from gputree.data.notices import warn
from gputree.data.spread import Spread, is_dask

Array = Any
EXACT_INTEGERS = 2**53  # float64 holds every whole number up to here
NOT_A_TIME = -(2**63)  # the integer that NumPy takes for NaT


def is_on_device(array: Any) -> bool:
    """Whether this is an array in GPU memory."""
    return hasattr(array, "__cuda_array_interface__")


def to_host(array: Array) -> NDArray[Any]:
    """The array itself, or a copy of it if it is on a device."""
    return array.get() if is_on_device(array) else array


def beside(array: Array, other: Array) -> Array:
    """`array` in the same kind of memory as `other`."""
    if not is_on_device(other):
        return to_host(array)
    with other.device:
        return np.asarray(array, like=other)


def look_up(table: NDArray[Any], places: Array) -> Array:
    """`table[places]`, in the same kind of memory as `places`."""
    if isinstance(places, Spread):
        return places.apply(np.take, table, places)
    with places.device if is_on_device(places) else nullcontext():
        return beside(table, places).take(places, axis=0)


def first_true(flags: Array) -> int | None:
    """The index of the first true flag, if there is one."""
    return int(np.argmax(flags)) if flags.any() else None


def is_missing(value: Any) -> bool:
    """Whether an object is None, NaN, NaT or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def is_number(value: Any) -> bool:
    """Whether an object is a real number of any type, decimals and booleans included."""
    return isinstance(value, Number | np.bool_) and not isinstance(value, complex | np.timedelta64)


def refuse_lazy(given: Any, name: str) -> None:
    """Raise for a Dask collection, which NumPy would gather without a word."""
    if is_dask(given):
        raise TypeError(
            f"{name} is a Dask collection, which this would have to collect. On Dask, gputree "
            f"fits CART, forests and boosting to a Dask X, and predicts. "
            f"Or pass {name}.compute()."
        )


def as_array(given: Any, name: str) -> Array:
    """An array of what was given, with no value changed. Arrays are not copied."""
    if is_on_device(given) or np.ma.isMaskedArray(given):
        return given
    refuse_lazy(given, name)
    if sparse.issparse(given):
        raise TypeError(f"{name} is sparse, but only X may be. Pass {name}.toarray().")
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise ValueError(f"The rows of {name} are not all of one length: {error}") from None
    if isinstance(given, np.ndarray) or array.size == 0:
        return array
    # To find one type for all, NumPy turns numbers beside text into text and rounds long integers.
    is_long = array.dtype.kind == "f" and float(np.fmax.reduce(abs(array), None)) >= EXACT_INTEGERS
    if array.dtype.kind in "US" or is_long:
        return np.asarray(given, dtype=object)
    return array


def as_vector(given: Any, name: str, n_rows: int, keeps_mask: bool = False) -> Array:
    """One value for each row of X."""
    vector = as_array(given, name)
    if vector.ndim == 2 and vector.shape[1] == 1:
        warn(
            f"A column-vector {name} was passed when a 1d array was expected.",
            DataConversionWarning,
        )
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise ValueError(
            f"{name} must have one value for each row, but its shape is {vector.shape}."
        )
    require_length(vector, name, n_rows)
    if np.ma.isMaskedArray(vector) and not keeps_mask:
        if (row := first_true(np.ma.getmaskarray(vector))) is not None:
            raise ValueError(f"{name} is missing in row {row}. Drop such rows, or fill them in.")
        return vector.data
    return vector


def require_length(vector: Any, name: str, n_rows: int) -> None:
    """Raise unless it is as long as X."""
    if len(vector) != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but {name} has {len(vector)}: "
            f"row {min(n_rows, len(vector))} is in only one of them."
        )


def as_doubles(vector: Array) -> Array:
    """As contiguous float64. CuPy's own arithmetic takes a float32's subnormals for zero."""
    numbers = vector.astype(np.float64, order="C", copy=False)
    if is_on_device(vector) and vector.dtype == np.float32:
        bits = vector.astype(np.float32, order="C", copy=False).view(np.int32)
        tiny = (bits & 0x7FFFFF) * np.where(bits < 0, -(2.0**-149), 2.0**-149)
        numbers = np.where(bits & 0x7F800000, numbers, tiny)
    return numbers


def as_finite_numbers(vector: Array, name: str) -> Array:
    """The vector as contiguous float64, or an error naming the first row that is no number."""
    if vector.dtype.kind not in "biuf":
        items = vector.tolist() if vector.dtype.kind == "O" else vector[:1]
        for row, item in enumerate(items):
            if not is_number(item) or is_missing(item):
                raise ValueError(f"{name} must hold numbers, but row {row} holds {item!r}.")
    numbers = as_doubles(vector)
    if (bad := first_true(~np.isfinite(numbers))) is not None:
        found = "NaN" if np.isnan(numbers[bad]) else "infinity"
        raise ValueError(f"{name} contains {found} in row {bad}. Drop such rows, or fill them in.")
    return numbers
