"""The kernels of each operation on the CPU, in numba. ``ops.cuda`` has the same names and signatures."""

from fractalgen.trainer.ops.cpu.attention import attend, attend_backward
from fractalgen.trainer.ops.cpu.deformable import deformed, deformed_backward
from fractalgen.trainer.ops.cpu.depthwise import depthwise, depthwise_backward
from fractalgen.trainer.ops.cpu.edges import edge_backward, edge_moments, edge_sums, edge_values
from fractalgen.trainer.ops.cpu.farthest import farthest
from fractalgen.trainer.ops.cpu.feature_search import search_features
from fractalgen.trainer.ops.cpu.grid import grid
from fractalgen.trainer.ops.cpu.kernel_points import aggregate, influences
from fractalgen.trainer.ops.cpu.lists import add, largest, largest_backward, reverse
from fractalgen.trainer.ops.cpu.norm import activate, activate_backward, combine, moments, norm_scaling
from fractalgen.trainer.ops.cpu.search import search
from fractalgen.trainer.ops.cpu.segments import blend, extremes, extremes_backward

__all__ = [
    "activate",
    "activate_backward",
    "add",
    "aggregate",
    "attend",
    "attend_backward",
    "blend",
    "combine",
    "deformed",
    "deformed_backward",
    "depthwise",
    "depthwise_backward",
    "edge_backward",
    "edge_moments",
    "edge_sums",
    "edge_values",
    "extremes",
    "extremes_backward",
    "farthest",
    "grid",
    "influences",
    "largest",
    "largest_backward",
    "moments",
    "norm_scaling",
    "reverse",
    "search",
    "search_features",
]
