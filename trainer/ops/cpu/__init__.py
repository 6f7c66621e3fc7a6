"""The kernels of each operation on the CPU, in numba. ``ops.cuda`` has the same names and signatures."""

from fractalgen.trainer.ops.cpu.grid import grid
from fractalgen.trainer.ops.cpu.kernel_points import aggregate, influences
from fractalgen.trainer.ops.cpu.lists import add, largest, largest_backward, reverse
from fractalgen.trainer.ops.cpu.norm import activate, activate_backward, combine, moments
from fractalgen.trainer.ops.cpu.search import search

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
