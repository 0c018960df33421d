"""Bundles of arrays and numbers that a kernel takes as one argument, in either language."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, dataclass_transform, get_args

import numpy as np

# One-dimensional contiguous arrays, on the host or on a device.
Bytes = Annotated[Any, np.dtype(np.uint8)]
Int32s = Annotated[Any, np.dtype(np.int32)]
Int64s = Annotated[Any, np.dtype(np.int64)]
Float64s = Annotated[Any, np.dtype(np.float64)]

SPAN = np.dtype([("address", np.int64), ("length", np.int64)])


def address_of(array: Any) -> int:
    """Where the first item of a NumPy or CuPy array lies."""
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


@dataclass_transform(frozen_default=True)
class Struct:
    """A frozen dataclass of numbers, arrays and other structs, packed as C would pack it.

    A number takes one 64-bit word and an array two: its address and its length.
    """

    packed: ClassVar[Any]  # an array of one `layout()`, set on each instance

    def __init_subclass__(cls) -> None:
        if {"packed", "address"} & set(cls.__annotations__):
            raise TypeError("A field of that name would be replaced, and its array freed.")
        dataclass(frozen=True, eq=False, repr=False)(cls)

    def __post_init__(self) -> None:
        values: list[Any] = []
        for name, item in self.item_types().items():
            value = getattr(self, name)
            if item is not None:
                if value.dtype != item or value.ndim != 1 or not value.flags.c_contiguous:
                    raise TypeError(f"{name} must be a contiguous vector of {item}.")
                value = (address_of(value), len(value))
            values.append(value.packed[0] if isinstance(value, Struct) else value)
        packed = np.array([tuple(values)], self.layout())
        vars(self).update(packed=packed, address=address_of(packed))

    @classmethod
    @cache
    def item_types(cls) -> dict[str, np.dtype | None]:
        """Each field's item type, or None where the field is not an array."""
        return {
            name: get_args(kind)[1] if get_args(kind) else None
            for name, kind in cls.__annotations__.items()
        }

    @classmethod
    @cache
    def layout(cls) -> np.dtype:
        """The packed form."""

        def stored(kind: Any) -> Any:
            if kind in (int, bool, float):
                return np.float64 if kind is float else np.int64
            return SPAN if get_args(kind) else kind.layout()

        return np.dtype([(name, stored(kind)) for name, kind in cls.__annotations__.items()])
