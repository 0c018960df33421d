"""The one translation unit that is compiled: declarations made from Python's, then the files."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from gputree.kernels import layout
from gputree.kernels.cuda import workspace
from gputree.kernels.struct import Struct

# Fused multiply-adds round once where the CPU rounds twice.
OPTIONS = ("--std=c++17", "--fmad=false")

_FILES = [
    "team",
    "columns",
    "draws",
    "bags",
    "binning",
    "entries",
    "elementary",
    "criteria",
    "histogram",
    "groups",
    "categories",
    "split",
    "ranking",
    "refine",
    "partition",
    "frontier",
    "large",
    "jobs",
    "middle",
    "small",
    "modest",
    "readout",
    "losses",
    "leaves",
    "predict",
    "forks",
    "sums",
]

_SCALARS: dict[Any, str] = {
    np.dtype(kind): name
    for kind, name in {
        "u1": "unsigned char",
        "i2": "short",
        "i4": "int",
        "u4": "unsigned",
        "i8": "i64",
        "u8": "u64",
        "f4": "float",
        "f8": "double",
    }.items()
}


def _declarations() -> list[str]:
    lines, names = [], dict(_SCALARS)

    def declare(name: str, members: list[str], size: int) -> None:
        lines.append(f"struct {name} {{ {' '.join(members)} }};")
        lines.append(f'static_assert(sizeof({name}) == {size}, "{name} differs from Python\'s");')

    for name, value in (vars(layout) | vars(workspace)).items():
        if name.isupper() and isinstance(value, int):
            lines.append(f"constexpr {'int' if value < 2**31 else 'i64'} {name} = {value};")
        elif name.isupper() and isinstance(value, float):
            lines.append(f"constexpr double {name} = {value!r};")
        elif isinstance(value, np.dtype):
            names[value] = name.title()
            fields = {field: value[field] for field in value.names or ()}
            members = [
                f"{names[kind.base]} {field}{list(kind.shape) or ''};"
                for field, kind in fields.items()
            ]
            declare(name.title(), members, value.itemsize)
    for name, value in (vars(layout) | vars(workspace)).items():
        if isinstance(value, type) and issubclass(value, Struct) and value is not Struct:
            members = []
            for field, kind in value.__annotations__.items():
                item = value.item_types()[field]
                plain = {int: "i64", bool: "i64", float: "double"}.get(kind, kind.__name__)
                members.append(f"{plain if item is None else f'Span<{names[item]}>'} {field};")
            declare(name, members, value.layout().itemsize)
    return lines


@cache
def cuda_source() -> str:
    """All kernels. One string, so that CuPy's cache notices a change to any file."""

    def text(name: str) -> str:
        return f'#line 1 "{name}.cu"\n' + (files(__package__) / f"{name}.cu").read_text("utf-8")

    return "\n".join([text("span"), *_declarations(), *map(text, _FILES)])
