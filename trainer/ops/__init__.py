"""Operations on ragged clouds: one signature each, with Triton kernels on CUDA and numba kernels on the CPU.

Models call them as ``ops.name``, so that tests and benchmarks can put ``reference`` in their place.
"""

from fractalgen.trainer.ops.convolution import Stencil, kpconv
from fractalgen.trainer.ops.dense import linear, norm
from fractalgen.trainer.ops.graph import Graph, gather, neighbours, pool, reduce, subsample
from fractalgen.trainer.ops.layout import MISSING, Points

__all__ = [
    "MISSING",
    "Graph",
    "Points",
    "Stencil",
    "gather",
    "kpconv",
    "linear",
    "neighbours",
    "norm",
    "pool",
    "reduce",
    "subsample",
]
