"""Single instructions that Numba has no function for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.kernels.cpu.spans import BYTE, WORD, item_pointer, vector_at

_INT = ir.IntType(32)


def call_llvm(builder: Any, name: str, result: Any, *args: Any, **options: Any) -> Any:
    """Emit a call of the LLVM intrinsic or C function `name`."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **options)


@intrinsic
def address(_: Any, span: Any, index: Any) -> Any:
    """Where `span[index]` lies."""

    def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.ptrtoint(
            item_pointer(context, builder, span, args[0], args[1], count=0), WORD
        )

    return types.int64(span, types.int64), emit


@intrinsic
def peek(_: Any, where: Any, kind: Any) -> Any:
    """Read the NumPy scalar type `kind` at the address `where`, which need not be aligned."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = context.get_data_type(signature.return_type).as_pointer()
        return builder.load(builder.inttoptr(args[0], stored), align=1)

    return kind.dtype(types.int64, kind), emit


@intrinsic
def poke_byte(_: Any, span: Any, index: Any, byte: Any) -> Any:
    """`span[index] = byte`, which LLVM may not turn into a slow vector scatter."""

    def emit(context: Any, builder: Any, __: Any, args: Any) -> None:
        pointer = item_pointer(context, builder, span, *args[:2])
        builder.store_atomic(builder.trunc(args[2], BYTE), pointer, "unordered", 1)

    return types.void(span, types.int64, types.int64), emit


@intrinsic
def prefetch(_: Any, where: Any) -> Any:
    """Start to fetch an address into the cache. It need not be valid."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        pointer = builder.inttoptr(args[0], BYTE.as_pointer())
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INT(0), _INT(3), _INT(1))

    return types.void(types.int64), emit


@intrinsic
def add_pair(_: Any, span: Any, index: Any, first: Any, second: Any) -> Any:
    """Add to `span[index]` and the word after it, in one instruction."""

    def emit(context: Any, builder: Any, __: Any, args: Any) -> None:
        kind = ir.VectorType(WORD, 2)
        pointer = item_pointer(context, builder, span, args[0], args[1], count=2)
        pointer = builder.bitcast(pointer, kind.as_pointer())
        pair = builder.insert_element(kind(None), args[2], WORD(0))
        pair = builder.insert_element(pair, args[3], WORD(1))
        builder.store(builder.add(builder.load(pointer, align=8), pair), pointer, align=8)

    return types.void(span, types.int64, types.int64, types.int64), emit


@intrinsic
def add_floats(_: Any, sums: Any, amounts: Any, count: Any) -> Any:
    """`sums[:count] += amounts[:count]` in one instruction, for a constant count."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, __: Any, args: Any) -> None:
        to, given = (
            vector_at(context, builder, sums, span, 0, count.literal_value) for span in args[:2]
        )
        total = builder.fadd(builder.load(to, align=8), builder.load(given, align=8))
        builder.store(total, to, align=8)

    return types.void(sums, amounts, count), emit


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    """How many bits of `word` are set."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    """The place of the lowest set bit."""
    return types.int64(types.int64), lambda _, b, __, args: b.cttz(args[0], cgutils.false_bit)


@intrinsic
def bit_length(_: Any, word: Any) -> Any:
    """As `int.bit_length`, for a word that is not negative."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.sub(WORD(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), emit


@intrinsic
def float_bits(_: Any, value: Any) -> Any:
    """The bits of a float64."""
    return types.int64(types.float64), lambda _, builder, __, args: builder.bitcast(args[0], WORD)


@intrinsic
def bits_float(_: Any, word: Any) -> Any:
    """The float64 with these bits."""
    return types.float64(types.int64), lambda _, b, __, args: b.bitcast(args[0], ir.DoubleType())


@intrinsic
def seldom(_: Any, flag: Any) -> Any:
    """The flag, with a hint that it is nearly always false."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return call_llvm(builder, "llvm.expect.i1", args[0].type, args[0], cgutils.false_bit)

    return types.boolean(types.boolean), emit
