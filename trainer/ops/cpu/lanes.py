"""Sixteen float32 lanes as one numba value.

numba's own vectoriser gives up on gathers of short rows, which is all that point-cloud kernels do. These
are plain LLVM vectors, so they compile to AVX-512, AVX2 or NEON alike. Arrays must be contiguous and are
indexed flat, unchecked; a uint16 array stands for bfloat16.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

WIDTH = 16

intrinsic: Any = extending.intrinsic  # untyped, since callers do not pass the first parameter

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_WORDS = ir.VectorType(ir.IntType(32), WIDTH)
_HALVES = ir.VectorType(ir.IntType(16), WIDTH)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _address(context: Any, builder: Any, array_type: Any, args: Any, vector: Any) -> Any:
    """Of ``args[0][args[1]]``."""
    data = context.make_array(array_type)(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """Lanes as they are, or a number in every lane."""
    if kind == _lanes:
        return value
    one = builder.insert_element(
        _FLOATS(None), context.cast(builder, value, kind, types.float32), ir.IntType(32)(0)
    )
    return builder.shuffle_vector(one, one, _WORDS(None))


def _lanewise(build: Callable[..., Any], result: Any = _lanes) -> Any:
    """An operation on two values, each lanes or a number."""

    @intrinsic
    def operation(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return build(
                builder, _spread(context, builder, args[0], a), _spread(context, builder, args[1], b)
            )

        return result(a, b), emit

    return operation


def _operator(symbol: Callable[..., Any], operation: Any) -> None:
    overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if _lanes in (a, b) else None)


def _bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(64))


_operator(operator.add, _lanewise(lambda builder, a, b: builder.fadd(a, b)))
_operator(operator.sub, _lanewise(lambda builder, a, b: builder.fsub(a, b)))
_operator(operator.mul, _lanewise(lambda builder, a, b: builder.fmul(a, b)))

below = _lanewise(lambda builder, a, b: _bits(builder, builder.fcmp_ordered("<", a, b)), types.int64)
"""A bit for each lane where a < b."""
at_most = _lanewise(lambda builder, a, b: _bits(builder, builder.fcmp_ordered("<=", a, b)), types.int64)
"""A bit for each lane where a <= b."""
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def where_positive(_: Any, test: Any, a: Any, b: Any) -> Any:
    """``a`` in the lanes where ``test`` is above zero, and ``b`` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        test, a, b = (_spread(context, builder, *pair) for pair in zip(args, signature.args, strict=True))
        return builder.select(builder.fcmp_ordered(">", test, _FLOATS(None)), a, b)

    return _lanes(test, a, b), emit


@intrinsic
def filled(_: Any, value: Any) -> Any:
    return _lanes(value), lambda context, builder, signature, args: _spread(context, builder, args[0], value)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f32"), args
        )

    return _lanes(_lanes), emit


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if array.dtype == types.float32:
            return builder.load(_address(context, builder, array, args, _FLOATS), align=4)
        halves = builder.load(_address(context, builder, array, args, _HALVES), align=2)
        return builder.bitcast(builder.shl(builder.zext(halves, _WORDS), _WORDS(16)), _FLOATS)

    return _lanes(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if array.dtype == types.float32:
            builder.store(args[2], _address(context, builder, array, args, _FLOATS), align=4)
            return
        words = builder.bitcast(args[2], _WORDS)
        to_even = builder.add(builder.and_(builder.lshr(words, _WORDS(16)), _WORDS(1)), _WORDS(0x7FFF))
        halves = builder.trunc(builder.lshr(builder.add(words, to_even), _WORDS(16)), _HALVES)
        builder.store(halves, _address(context, builder, array, args, _HALVES), align=2)

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def count(_: Any, bits: Any) -> Any:
    """How many bits are set."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def first(_: Any, bits: Any) -> Any:
    """The lowest bit that is set; 64 if none is."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(
        args[0], cgutils.false_bit
    )
