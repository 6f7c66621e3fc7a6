"""The kernels of each operation on CUDA, in Triton. ``ops.cpu`` has the same names and signatures."""

from fractalgen.trainer.ops.cuda.grid import grid
from fractalgen.trainer.ops.cuda.kernel_points import aggregate, influences
from fractalgen.trainer.ops.cuda.lists import add, largest, largest_backward, reverse
from fractalgen.trainer.ops.cuda.norm import activate, activate_backward, combine, moments
from fractalgen.trainer.ops.cuda.search import search

__all__ = [
    "activate",
    "activate_backward",
    "add",
    "aggregate",
    "combine",
    "grid",
    "influences",
    "largest",
    "largest_backward",
    "moments",
    "reverse",
    "search",
]
