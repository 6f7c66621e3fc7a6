"""More of ``lanes``: reductions across the sixteen, and what a softmax needs."""

import math
from typing import Any

from llvmlite import ir
from numba import types

from fractalgen.trainer.ops.cpu.lanes import WIDTH, intrinsic

_WORDS = ir.VectorType(ir.IntType(32), WIDTH)
_LOWEST_EXPONENT = -60.0
"""Below this a power is as good as zero, and its products would be slow denormal numbers."""
_SERIES_TERMS = 7


def _across(build: Any) -> Any:
    """Folds lanes to one number, in halves."""

    @intrinsic
    def operation(_: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            folded = args[0]
            for half in (8, 4, 2, 1):
                partners = _WORDS([lane ^ half for lane in range(WIDTH)])
                folded = build(builder, folded, builder.shuffle_vector(folded, folded, partners))
            return builder.extract_element(folded, ir.IntType(32)(0))

        return types.float32(value), emit

    return operation


total = _across(lambda builder, a, b: builder.fadd(a, b))
greatest = _across(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def reciprocal(_: Any, value: Any) -> Any:
    return value(value), lambda context, builder, signature, args: builder.fdiv(args[0].type(1.0), args[0])


@intrinsic
def exp(_: Any, value: Any) -> Any:
    """Of lanes that are at most zero: a whole power of two, times a series for the rest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats = args[0].type
        lowest = floats(_LOWEST_EXPONENT)
        x = builder.select(builder.fcmp_ordered("<", args[0], lowest), lowest, args[0])
        whole = builder.fptosi(builder.fsub(builder.fmul(x, floats(1 / math.log(2))), floats(0.5)), _WORDS)
        rest = builder.fsub(x, builder.fmul(builder.sitofp(whole, floats), floats(math.log(2))))
        series = floats(0.0)
        for term in reversed(range(_SERIES_TERMS)):
            series = builder.fadd(builder.fmul(series, rest), floats(1 / math.factorial(term)))
        power = builder.bitcast(builder.shl(builder.add(whole, _WORDS(127)), _WORDS(23)), floats)
        return builder.fmul(series, power)

    return value(value), emit
