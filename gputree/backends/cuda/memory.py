"""Device memory as vectors of records, cut from as few allocations and transfers as will do."""

from collections.abc import Mapping
from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike, NDArray

from gputree.kernels.struct import Struct

_ALIGNMENT = 256


class Vector:
    """Bytes on the device, seen as items of any NumPy type; CuPy's own arrays hold no records."""

    ndim = 1

    def __init__(self, memory: Any, dtype: DTypeLike) -> None:
        self.memory, self.dtype = memory, np.dtype(dtype)
        self.data, self.flags = memory.data, memory.flags

    def __len__(self) -> int:
        return len(self.memory) // self.dtype.itemsize

    @property
    def array(self) -> Any:
        """A CuPy view, for a plain type."""
        return self.memory.view(self.dtype)

    def part(self, start: int, stop: int) -> "Vector":
        """A view of some items."""
        size = self.dtype.itemsize
        return Vector(self.memory[start * size : stop * size], self.dtype)

    def set(self, items: NDArray[Any]) -> "Vector":
        """Copy from the host."""
        if len(items):
            self.memory.set(np.ascontiguousarray(items).view(np.uint8))
        return self

    def get(self) -> NDArray[Any]:
        """Copy to the host, which waits for the stream."""
        return self.memory.get().view(self.dtype)

    def widened(self, n_kept: int, count: int, most: int) -> "Vector":
        """This vector if it has `count` items, or else a longer one, with no spares past `most`."""
        if count <= len(self):
            return self
        longer = empty(max(count, min(3 * len(self), most)), self.dtype)
        longer.part(0, n_kept).memory[:] = self.part(0, n_kept).memory
        return longer


def empty(count: int, dtype: DTypeLike) -> Vector:
    """A vector of its own."""
    return Vector(cupy.empty(int(count) * np.dtype(dtype).itemsize, np.uint8), dtype)


def upload(items: NDArray[Any]) -> Vector:
    """A vector of its own, with these items."""
    return empty(len(items), items.dtype).set(items)


def _lay_out(sizes: list[int]) -> tuple[list[slice], int]:
    places, end = [], 0
    for size in sizes:
        places.append(slice(end, end + size))
        end += size + -size % _ALIGNMENT
    return places, end


def carve(kind: type[Struct], **lengths: int) -> dict[str, Any]:
    """Vectors for these fields of a struct, in one allocation."""
    types: Any = kind.item_types()
    places, size = _lay_out([int(n) * types[name].itemsize for name, n in lengths.items()])
    memory = cupy.empty(size, np.uint8)
    return {name: Vector(memory[p], types[name]) for name, p in zip(lengths, places, strict=True)}


def upload_arrays(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A struct's fields, with the host arrays among them uploaded in one transfer."""
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    places, size = _lay_out([array.nbytes for array in arrays.values()])
    packed, uploaded = np.zeros(size, np.uint8), dict(fields)
    for place, array in zip(places, arrays.values(), strict=True):
        packed[place] = np.ascontiguousarray(array).view(np.uint8)
    memory = upload(packed).memory
    for place, (name, array) in zip(places, arrays.items(), strict=True):
        uploaded[name] = Vector(memory[place], array.dtype)
    return uploaded


def upload_struct[Kind: Struct](struct: Kind) -> Kind:
    """A copy of a struct, with its host arrays uploaded."""
    return type(struct)(**upload_arrays({n: getattr(struct, n) for n in struct.item_types()}))


def pool_of(allocator: Any) -> Any:
    """The pool that an allocator takes from, or None. A Dask worker's may be of any kind."""
    owner = getattr(allocator, "__self__", None)
    return owner if isinstance(owner, cupy.cuda.MemoryPool) else None


def free_bytes() -> int:
    """What the card has free and what the current pool holds spare, within that pool's limit."""
    free = int(cupy.cuda.runtime.memGetInfo()[0])
    if pool := pool_of(cupy.cuda.get_allocator()):
        free += pool.free_bytes()
        if limit := pool.get_limit():
            free = min(free, limit - pool.used_bytes())
    return free
