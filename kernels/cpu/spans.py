"""Teaches Numba to take a `Struct` by pointer, and its arrays as spans.

A span is a pointer and a length. It has indexing, `len` and slicing, without negative indices or
steps, and reads every integer type as int64. Beside Numba's arrays it compiles several times faster
and costs two words in a call, not seven. `NUMBA_BOUNDSCHECK=1` checks it like any array.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import config, from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
    typeof_impl,
    unbox,
)

from gputree.kernels.struct import Struct

BYTE = ir.IntType(8)
WORD = ir.IntType(64)


class SpanType(types.Type):
    """The Numba type of a span of `item`."""

    def __init__(self, item: Any) -> None:
        self.item = item
        self.value = types.int64 if isinstance(item, types.Integer) else item
        super().__init__(f"Span({item})")


class StructType(types.Type):
    """The Numba type of a pointer to a packed `Struct`."""

    def __init__(self, kind: type[Struct]) -> None:
        scalars = {int: types.int64, bool: types.boolean, float: types.float64}
        self.fields = {}
        for name, annotation in kind.__annotations__.items():
            if (item := kind.item_types()[name]) is not None:
                field = SpanType(from_dtype(item))
            else:
                field = scalars.get(annotation) or StructType(annotation)
            self.fields[name] = field, kind.layout().fields[name][1]  # type: ignore[index]
        super().__init__(f"{kind.__module__}.{kind.__name__}")  # Numba tells types apart by name


@register_model(SpanType)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, span: SpanType) -> None:
        super().__init__(manager, span, [("data", types.voidptr), ("length", types.int64)])


register_model(StructType)(models.OpaqueModel)


@typeof_impl.register(Struct)
def _typeof_struct(struct: Struct, _: Any) -> StructType:
    kind: Any = type(struct)
    kind._numba_type_ = StructType(kind)  # the dispatcher looks here first from now on
    return kind._numba_type_


@unbox(StructType)
def _unbox_struct(_: StructType, struct: Any, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(struct, "address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _StructFields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.fields[name][0] if name in struct.fields else None


@lower_getattr_generic(StructType)
def _load_field(context: Any, builder: Any, struct: StructType, pointer: Any, name: str) -> Any:
    kind, offset = struct.fields[name]

    def load(stored: Any, at: int) -> Any:
        value = builder.load(builder.bitcast(builder.gep(pointer, [WORD(at)]), stored.as_pointer()))
        # Structs are frozen; saying so lets LLVM lift these loads out of loops that store.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(kind, StructType):
        return builder.gep(pointer, [WORD(offset)])
    if isinstance(kind, SpanType):
        parts = [load(BYTE.as_pointer(), offset), load(WORD, offset + 8)]
        return cgutils.make_anonymous_struct(builder, parts)
    if kind == types.boolean:
        return builder.icmp_signed("!=", load(WORD, offset), WORD(0))
    return load(context.get_value_type(kind), offset)


def item_pointer(
    context: Any, builder: Any, kind: SpanType, span: Any, index: Any, count: int = 1
) -> Any:
    """Emit the address of `span[index]`, where `count` items will be touched."""
    if config.BOUNDSCHECK and count:
        length = builder.extract_value(span, 1)
        for edge in (index, builder.add(index, WORD(count - 1))):
            cgutils.do_boundscheck(context, builder, edge, length)
    stored = context.get_data_type(kind.item).as_pointer()
    return builder.gep(builder.bitcast(builder.extract_value(span, 0), stored), [index], True)


def vector_at(context: Any, builder: Any, kind: SpanType, span: Any, start: int, count: int) -> Any:
    """Emit the address of `span[start : start + count]`, as a vector."""
    pointer = item_pointer(context, builder, kind, span, WORD(start), count)
    return builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, count).as_pointer())


@type_callable(operator.getitem)
def _type_getitem(_: Any) -> Any:
    def typer(span: Any, index: Any) -> Any:
        if not isinstance(span, SpanType):
            return None
        return span if isinstance(index, types.SliceType) else span.value

    return typer


@lower_builtin(operator.getitem, SpanType, types.Integer)
def _getitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.args[0]
    index = context.cast(builder, args[1], signature.args[1], types.int64)
    pointer = item_pointer(context, builder, kind, args[0], index)
    item = context.unpack_value(builder, kind.item, pointer)
    return context.cast(builder, item, kind.item, kind.value)


@lower_builtin(operator.getitem, SpanType, types.SliceType)
def _slice(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, bounds = signature.args[0], context.make_helper(builder, signature.args[1], args[1])
    if config.BOUNDSCHECK:  # a start past the end leaves no item, but one below 0 would add some
        cgutils.do_boundscheck(context, builder, bounds.start, WORD(2**63 - 1))
    length = builder.extract_value(args[0], 1)
    stop = builder.select(builder.icmp_signed("<", bounds.stop, length), bounds.stop, length)
    first = item_pointer(context, builder, kind, args[0], bounds.start, count=0)
    parts = [builder.bitcast(first, BYTE.as_pointer()), builder.sub(stop, bounds.start)]
    return cgutils.make_anonymous_struct(builder, parts)


@type_callable(operator.setitem)
def _type_setitem(_: Any) -> Any:
    return lambda span, index, value: types.none if isinstance(span, SpanType) else None


@lower_builtin(operator.setitem, SpanType, types.Integer, types.Any)
def _setitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, index_type, value_type = signature.args
    index = context.cast(builder, args[1], index_type, types.int64)
    value = context.cast(builder, args[2], value_type, kind.item)
    pointer = item_pointer(context, builder, kind, args[0], index)
    context.pack_value(builder, kind.item, value, pointer)
    return context.get_dummy_value()


@type_callable(len)
def _type_len(_: Any) -> Any:
    return lambda span: types.int64 if isinstance(span, SpanType) else None


@lower_builtin(len, SpanType)
def _len(_: Any, builder: Any, __: Any, args: Any) -> Any:
    return builder.extract_value(args[0], 1)
