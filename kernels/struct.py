"""Bundles of arrays and numbers that a kernel takes as one argument, in either language."""

import ctypes
import struct
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any, ClassVar, dataclass_transform, get_args

import numpy as np

# One-dimensional contiguous arrays, on the host or on a device.
Bytes = Annotated[Any, np.dtype(np.uint8)]
Int32s = Annotated[Any, np.dtype(np.int32)]
Int64s = Annotated[Any, np.dtype(np.int64)]
Float32s = Annotated[Any, np.dtype(np.float32)]
Float64s = Annotated[Any, np.dtype(np.float64)]

SPAN = np.dtype([("address", np.int64), ("length", np.int64)])


def address_of(array: Any) -> int:
    """Where the first item of a NumPy or CuPy array lies."""
    if not isinstance(array, np.ndarray):
        return int(array.data.ptr)
    if array.flags.carray and array.dtype.names is None and array.size:  # three times as quick
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
    return array.ctypes.data


@dataclass_transform(frozen_default=True)
class Struct:
    """A frozen dataclass of numbers, arrays and other structs, packed as C would pack it.

    A number takes one 64-bit word and an array two: its address and its length.
    """

    packed: ClassVar[Any]  # an array of one `layout()`, set on each instance

    def __init_subclass__(cls) -> None:
        if {"packed", "address", "opaque"} & set(cls.__annotations__):
            raise TypeError("A field of that name would be replaced, and its array freed.")
        dataclass(frozen=True, eq=False, repr=False)(cls)

    def __post_init__(self) -> None:
        words: list[Any] = []
        own = vars(self)
        for name, item in self.item_types().items():
            value = own[name]
            if item is None:
                words.append(value.packed.tobytes() if isinstance(value, Struct) else value)
            elif value.dtype == item and value.ndim == 1 and value.flags.c_contiguous:
                words += address_of(value), len(value)
            else:
                raise TypeError(f"{name} must be a contiguous vector of {item}.")
        packed = np.frombuffer(bytearray(self._packer().pack(*words)), self.layout())
        own.update(packed=packed, address=address_of(packed))

    def __reduce__(self) -> tuple[Any, ...]:
        """Without `packed`, whose addresses would mean nothing in another process."""
        return type(self), tuple(getattr(self, name) for name in self.item_types())

    @cached_property
    def opaque(self) -> Any:
        """`packed` as plain bytes. CuPy would list a record's fields again at every launch."""
        return self.packed.view(f"V{self.packed.itemsize}")

    @classmethod
    @cache
    def _packer(cls) -> struct.Struct:
        codes = {np.dtype(np.int64): "q", np.dtype(np.float64): "d", SPAN: "qq"}
        fields = [cls.layout()[name] for name in cls.item_types()]
        return struct.Struct("=" + "".join(codes.get(f, f"{f.itemsize}s") for f in fields))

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
