"""Device memory: vectors of records, and the workspace that each round's are cut from."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import cupy
import numpy as np
from numpy.typing import DTypeLike, NDArray

from gputree.backends.protocol import Records, Unusable
from gputree.kernels.cuda.workspace import STATE, Frontier, Tiles
from gputree.kernels.struct import Struct
from gputree.model.tree import starts_of

Kind = TypeVar("Kind", bound=Struct)

ALIGNMENT = 256
TILE_ROWS = 512  # that a warp takes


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

    def set(self, items: NDArray[Any]) -> "Vector":
        """Copy from the host."""
        if len(items):
            self.memory.set(np.ascontiguousarray(items).view(np.uint8))
        return self

    def get(self) -> NDArray[Any]:
        """Copy to the host, which waits for the stream."""
        return self.memory.get().view(self.dtype)


def empty(count: int, dtype: DTypeLike) -> Vector:
    """A vector of its own."""
    return Vector(cupy.empty(count * np.dtype(dtype).itemsize, np.uint8), dtype)


def upload(items: NDArray[Any]) -> Vector:
    """A vector of its own, with these items."""
    return empty(len(items), items.dtype).set(items)


def upload_arrays(fields: dict[str, Any]) -> dict[str, Any]:
    """A struct's fields, with the host arrays among them uploaded."""
    return {name: upload(v) if isinstance(v, np.ndarray) else v for name, v in fields.items()}


def upload_struct(struct: Kind) -> Kind:
    """A copy of a struct, with its host arrays uploaded."""
    return type(struct)(
        **upload_arrays({name: getattr(struct, name) for name in struct.item_types()})
    )


def free_bytes() -> int:
    """What the card has free, and what this fit has freed but its pool still holds."""
    pool = getattr(cupy.cuda.get_allocator(), "__self__", None)
    return int(cupy.cuda.runtime.memGetInfo()[0] + (pool.free_bytes() if pool else 0))


class Tiled(NamedTuple):
    """A frontier, and how many tiles it has."""

    frontier: Frontier
    n_tiles: int


class Workspace:
    """One allocation, handed out as a stack. Work on one stream is in order, so reuse is safe."""

    def __init__(self, size: int) -> None:
        self._memory, self._used = cupy.empty(size, np.uint8), 0

    @property
    def free(self) -> int:
        """The bytes not handed out."""
        return len(self._memory) - self._used

    @contextmanager
    def frame(self) -> Iterator[None]:
        """Take back, on leaving, all that is handed out inside."""
        used = self._used
        try:
            yield
        finally:
            self._used = used

    def empty(self, count: int, dtype: DTypeLike) -> Vector:
        """A vector with whatever was there."""
        size = int(count) * np.dtype(dtype).itemsize
        if size > self.free:
            raise Unusable(
                f"The job does not fit in GPU memory: one step needs {size:,} bytes more. "
                "Free some, or use a larger card."
            )
        start, self._used = (
            self._used,
            min(self._used + size + -size % ALIGNMENT, len(self._memory)),
        )
        return Vector(self._memory[start : start + size], dtype)

    def zeros(self, count: int, dtype: DTypeLike) -> Vector:
        """A vector of zeros."""
        vector = self.empty(count, dtype)
        vector.memory.fill(0)
        return vector

    def upload(self, items: NDArray[Any]) -> Vector:
        """A vector with these items."""
        return self.empty(len(items), items.dtype).set(items)

    def tiles(self, n_rows: NDArray[Any], size: int) -> tuple[Tiles, int]:
        """Cut owners of so many rows into tiles, and count them."""
        starts = starts_of(-(-n_rows // size))
        return Tiles(self.upload(starts), size), int(starts[-1])

    def frontier(self, nodes: Records) -> Tiled:
        """Nodes in tiles for warps, with blank states."""
        tiles, n_tiles = self.tiles(nodes["n_rows"], TILE_ROWS)
        return Tiled(Frontier(self.upload(nodes), self.zeros(len(nodes), STATE), tiles), n_tiles)

    def batches(self, costs: NDArray[Any], share: float) -> list[slice]:
        """Runs of things whose bytes fit in a share of the free space, or of one thing."""
        ends, room = starts_of(costs), int(self.free * share)
        cuts = [0]
        while cuts[-1] < len(costs):
            fitting = int(np.searchsorted(ends, ends[cuts[-1]] + room, "right")) - 1
            cuts.append(max(fitting, cuts[-1] + 1))
        return list(map(slice, cuts, cuts[1:]))
