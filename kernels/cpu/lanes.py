"""Eight numbers in one value, so that a kernel scores eight thresholds at once.

Lanes take Python's operators, with each other or with a number. Each lane gets exactly the IEEE
result that a lone number would. LLVM maps them to whatever vector registers the processor has.
"""

import operator
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gputree.kernels.cpu.machine import call_llvm
from gputree.kernels.cpu.spans import BYTE, WORD, item_pointer

LANES = 8
SHORT_LIMIT = 1 << 52


@cache
def _has(feature: str) -> bool:
    return f"+{feature}" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def _has_avx2_alone() -> bool:
    """Without AVX-512, vectors have no registers for flags and cannot convert int64s."""
    return _has("avx2") and not _has("avx512dq")


class _LanesType(types.Type):
    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"Lanes({item})")


_INTS, _FLOATS, _FLAGS = map(_LanesType, (types.int64, types.float64, types.boolean))


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        is_mask = lanes == _FLAGS and _has_avx2_alone()
        item = WORD if is_mask else manager.lookup(lanes.item).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(item, LANES))


def shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    """Emit those items of two vectors that lie end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(picks))(picks))


def _as_flags(builder: Any, bits: Any) -> Any:
    """On AVX2, whole words. Empty assembly stops LLVM packing and unpacking them at every use."""
    if not _has_avx2_alone():
        return bits
    words, picks, halves = builder.sext(bits, ir.VectorType(WORD, LANES)), list(range(LANES)), []
    for own in picks[: LANES // 2], picks[LANES // 2 :]:
        half = shuffle(builder, words, words, own)
        hide = ir.InlineAsm(ir.FunctionType(half.type, [half.type]), "", "=x,0")
        halves.append(builder.call(hide, [half], attrs=("nounwind", "readnone")))
    return shuffle(builder, halves[0], halves[1], picks)


def _as_bits(builder: Any, flags: Any) -> Any:
    return builder.icmp_signed("<", flags, flags.type(None)) if _has_avx2_alone() else flags


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: _LanesType) -> Any:
    if kind == lanes:
        return value
    empty = context.get_value_type(lanes)(None)
    first = builder.insert_element(empty, context.cast(builder, value, kind, lanes.item), WORD(0))
    return shuffle(builder, first, empty, [0] * LANES)


def _common(*kinds: Any) -> _LanesType | None:
    found = {kind for kind in kinds if isinstance(kind, _LanesType)}
    return found.pop() if len(found) == 1 else None


def _define(function: Any, for_ints: str, for_floats: str = "") -> None:
    compares = not (for_ints or for_floats).strip("_").isalpha()

    @type_callable(function)
    def _(_: Any) -> Any:
        return lambda a, b: _common(a, b) and (_FLAGS if compares else _common(a, b))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes: Any = _common(*signature.args)
        a, b = (
            _spread(context, builder, *x, lanes) for x in zip(args, signature.args, strict=True)
        )
        if compares:
            compare = builder.fcmp_ordered if lanes == _FLOATS else builder.icmp_signed
            return _as_flags(builder, compare(for_ints, a, b))
        return getattr(builder, for_floats if lanes == _FLOATS else for_ints)(a, b)

    for operands in (
        (_LanesType, _LanesType),
        (_LanesType, types.Number),
        (types.Number, _LanesType),
    ):
        lower_builtin(function, *operands)(emit)


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "", "fdiv")
_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.lshift, "shl")
_define(operator.rshift, "ashr")
_define(operator.lt, "<")
_define(operator.gt, ">")
_define(operator.ge, ">=")
_define(operator.eq, "==")


@intrinsic
def load(_: Any, span: Any, index: Any) -> Any:
    """`span[index : index + LANES]`, for a span of integers or float64."""
    lanes = _LanesType(span.item)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer = item_pointer(context, builder, span, args[0], args[1], count=LANES)
        vector = context.get_value_type(lanes).as_pointer()
        return builder.load(builder.bitcast(pointer, vector), align=8)

    return lanes(span, types.int64), emit


@intrinsic
def unpair(_: Any, first: Any, second: Any) -> Any:
    """The first and the second items of the `LANES` pairs that two vectors hold."""
    result = types.UniTuple(first, 2)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        halves = [
            shuffle(builder, args[0], args[1], list(range(odd, 2 * LANES, 2))) for odd in (0, 1)
        ]
        return context.make_tuple(builder, result, halves)

    return result(first, first), emit


@intrinsic
def store(_: Any, span: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointer = item_pointer(context, builder, span, args[0], args[1], count=LANES)
        builder.store(args[2], builder.bitcast(pointer, args[2].type.as_pointer()), align=8)

    return types.void(span, types.int64, _LanesType(span.item)), emit


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The number in every lane."""
    lanes = _FLOATS if isinstance(number, types.Float) else _INTS
    return lanes(number), lambda context, b, _, args: _spread(context, b, args[0], number, lanes)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, ... 7."""
    return _INTS(), lambda *_: ir.VectorType(WORD, LANES)(list(range(LANES)))


@intrinsic
def where(_: Any, flags: Any, chosen: Any, other: Any) -> Any:
    """As `numpy.where`; one of the two choices may be a number."""
    lanes: Any = _common(chosen, other)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = _spread(context, builder, args[1], chosen, lanes)
        second = _spread(context, builder, args[2], other, lanes)
        return builder.select(_as_bits(builder, args[0]), first, second)

    return lanes(_FLAGS, chosen, other), emit


@intrinsic
def running_sum(_: Any, lanes: Any) -> Any:
    """As `numpy.cumsum`, for integers."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        total = args[0]
        for step in (1, 2, 4):
            picks = [LANES - step + lane for lane in range(LANES)]
            total = builder.add(total, shuffle(builder, total.type(None), total, picks))
        return total

    return _INTS(_INTS), emit


@intrinsic
def lane_sum(_: Any, lanes: Any) -> Any:
    """The sum of float lanes, in the same order on any processor."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        total = args[0]
        for step in (4, 2, 1):
            picks = [lane ^ step for lane in range(LANES)]
            total = builder.fadd(total, shuffle(builder, total, total, picks))
        return builder.extract_element(total, ir.IntType(32)(0))

    return types.float64(_FLOATS), emit


@intrinsic
def spread_last(_: Any, lanes: Any) -> Any:
    """The last lane in every lane."""
    return lanes(lanes), lambda _, b, __, args: shuffle(b, args[0], args[0], [LANES - 1] * LANES)


@intrinsic
def flag_bits(_: Any, flags: Any) -> Any:
    """An integer with a bit for each lane, the first lane lowest."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(_as_bits(builder, args[0]), ir.IntType(LANES)), WORD)

    return types.int64(_FLAGS), emit


def permuted(builder: Any, items: Any, order: Any) -> Any:
    """Emit `items[order]`, for vectors of eight."""
    kind, ints = items.type.element, ir.VectorType(ir.IntType(32), LANES)
    if _has("avx2") and kind in (ir.FloatType(), ints.element):
        moved = call_llvm(builder, "llvm.x86.avx2.permd", ints, builder.bitcast(items, ints), order)
        return builder.bitcast(moved, items.type)
    if _has("avx2") and kind == ir.DoubleType():  # as two halves
        halves = builder.bitcast(items, ir.VectorType(ints.element, 2 * LANES))
        picks = list(range(2 * LANES))
        low, high = (
            permuted(builder, shuffle(builder, halves, halves, picks[odd::2]), order)
            for odd in (0, 1)
        )
        zipped = shuffle(builder, low, high, [i // 2 + i % 2 * LANES for i in picks])
        return builder.bitcast(zipped, items.type)
    moved = items.type(None)
    for lane in map(WORD, range(LANES)):  # LLVM makes this one permutation, if a register holds it
        own = builder.extract_element(items, builder.extract_element(order, lane))
        moved = builder.insert_element(moved, own, lane)
    return moved


def _move_chosen(context: Any, builder: Any, given: Any, to: Any, bits: Any, item: Any) -> None:
    orders = [sorted(range(LANES), key=lambda i: ~own >> i & 1) for own in range(1 << LANES)]
    kind, vector = ir.VectorType(BYTE, LANES), ir.VectorType(item, LANES)
    table = ir.ArrayType(kind, len(orders))([kind(order) for order in orders])
    table = context.insert_unique_const(builder.module, "lane_orders", table)
    order = builder.zext(builder.load(builder.gep(table, [WORD(0), bits])), vector)
    items = builder.load(builder.bitcast(given, vector.as_pointer()), align=4)
    moved = permuted(builder, items, order)
    builder.store(moved, builder.bitcast(to, vector.as_pointer()), align=4)


@intrinsic
def store_chosen(_: Any, target: Any, index: Any, source: Any, first: Any, flags: Any) -> Any:
    """Write the items of `source[first : first + LANES]` whose bit is set, padded to `LANES`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        to = item_pointer(context, builder, source, args[0], args[1], LANES)
        given = item_pointer(context, builder, source, args[2], args[3], LANES)
        if source.item.bitwidth == 32 or not _has_avx2_alone():
            _move_chosen(context, builder, given, to, args[4], ir.IntType(source.item.bitwidth))
            return
        for start in 0, LANES // 2:  # four items at a time, as eight halves
            bits = doubled = builder.and_(builder.lshr(args[4], WORD(start)), WORD(15))
            for shift, mask in (2, 0x33), (1, 0x55), (1, 0xFF):
                doubled = builder.or_(doubled, builder.shl(doubled, WORD(shift)))
                doubled = builder.and_(doubled, WORD(mask))
            own = builder.gep(given, [WORD(start)])
            _move_chosen(context, builder, own, to, doubled, ir.IntType(32))
            to = builder.gep(to, [builder.ctpop(bits)])

    return types.void(source, types.int64, source, types.int64, types.int64), emit


def _conversion(instruction: str, source: _LanesType, target: _LanesType) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return getattr(builder, instruction)(args[0], context.get_value_type(target))

    return intrinsic(lambda _, lanes: (target(source), emit))


def _llvm_function(name: str, source: _LanesType, result: Any, **options: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return call_llvm(builder, f"llvm.{name}", context.get_value_type(result), *args, **options)

    return intrinsic(lambda _, lanes: (result(source), emit))


@intrinsic
def to_floats(_: Any, lanes: Any) -> Any:
    """The nearest floats."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        ints, floats = args[0].type, context.get_value_type(_FLOATS)
        if not _has_avx2_alone():
            return builder.sitofp(args[0], floats)
        # Each half of a word becomes the fraction of a float. Only their sum is rounded.
        low = builder.or_(builder.and_(args[0], ints(2**32 - 1)), ints(_exponent_bits(52)))
        high = builder.xor(builder.lshr(args[0], ints(32)), ints(_exponent_bits(84) | 2**31))
        high = builder.fsub(builder.bitcast(high, floats), floats(2.0**84 + 2.0**63 + 2.0**52))
        return builder.fadd(high, builder.bitcast(low, floats))

    return _FLOATS(_INTS), emit


@intrinsic
def short_to_floats(_: Any, lanes: Any) -> Any:
    """A quicker `to_floats`, for integers from 0 to `SHORT_LIMIT`, exclusive."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        floats = context.get_value_type(_FLOATS)
        if not _has_avx2_alone():
            return builder.sitofp(args[0], floats)
        raised = builder.or_(args[0], args[0].type(_exponent_bits(52)))
        return builder.fsub(builder.bitcast(raised, floats), floats(2.0**52))

    return _FLOATS(_INTS), emit


def _exponent_bits(exponent: int) -> int:
    return (1023 + exponent) << 52


as_bits = _conversion("bitcast", _FLOATS, _INTS)
from_bits = _conversion("bitcast", _INTS, _FLOATS)
rounded = _llvm_function("rint.v8f64", _FLOATS, _FLOATS)
largest = _llvm_function("vector.reduce.fmax.v8f64", _FLOATS, types.float64, fastmath=["nnan"])
smallest = _llvm_function("vector.reduce.smin.v8i64", _INTS, types.int64)
