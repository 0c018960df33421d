"""Words that several threads read and write. Each operation is ordered with all others."""

import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.machine import call_llvm
from gputree.kernels.cpu.spans import item_pointer
from gputree.kernels.struct import Int64s

_YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"
_EAGER_TRIES = 2000  # about a microsecond; a longer wait offers the core to others


@intrinsic
def fetch_add(_: Any, span: Any, index: Any, amount: Any) -> Any:
    """Add to `span[index]`, and return what it held."""

    def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
        pointer = item_pointer(context, builder, span, *args[:2])
        return builder.atomic_rmw("add", pointer, args[2], "seq_cst")

    return types.int64(span, types.int64, types.int64), emit


@intrinsic
def fetch(_: Any, span: Any, index: Any) -> Any:
    """`span[index]`, read afresh."""

    def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.load_atomic(item_pointer(context, builder, span, *args), "seq_cst", 8)

    return types.int64(span, types.int64), emit


@intrinsic
def swap_if(_: Any, span: Any, index: Any, expected: Any, value: Any) -> Any:
    """Set `span[index]` if it holds `expected`, and say whether it did."""

    def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
        pointer = item_pointer(context, builder, span, *args[:2])
        return builder.extract_value(builder.cmpxchg(pointer, args[2], args[3], "seq_cst"), 1)

    return types.boolean(span, types.int64, types.int64, types.int64), emit


@intrinsic
def _yield_core(_: Any) -> Any:
    return types.int32(), lambda _, builder, *__: call_llvm(builder, _YIELD, ir.IntType(32))


@inline
def linger(n_tries: int) -> int:
    """Count a try that failed. Where threads outnumber cores, the awaited one may need this one."""
    if n_tries > _EAGER_TRIES:
        _yield_core()
    return n_tries + 1


@helper
def lock(span: Int64s, index: int) -> None:
    """Wait for a word to be 0, and make it 1."""
    n_tries = 0
    while fetch(span, index) or not swap_if(span, index, 0, 1):
        n_tries = linger(n_tries)


@inline
def unlock(span: Int64s, index: int) -> None:
    """The reverse of `lock`."""
    fetch_add(span, index, -1)
