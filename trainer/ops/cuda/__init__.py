"""The kernels of each operation on CUDA, in Triton. ``ops.cpu`` has the same names and signatures."""

from fractalgen.trainer.ops.cuda.attention import attend, attend_backward
from fractalgen.trainer.ops.cuda.deformable import deformed, deformed_backward
from fractalgen.trainer.ops.cuda.depthwise import depthwise, depthwise_backward
from fractalgen.trainer.ops.cuda.edges import edge_backward, edge_moments, edge_sums, edge_values
from fractalgen.trainer.ops.cuda.farthest import farthest
from fractalgen.trainer.ops.cuda.feature_search import search_features
from fractalgen.trainer.ops.cuda.grid import grid
from fractalgen.trainer.ops.cuda.kernel_points import aggregate, influences
from fractalgen.trainer.ops.cuda.lists import add, blend, largest, largest_backward, reverse
from fractalgen.trainer.ops.cuda.norm import activate, activate_backward, combine, moments, norm_scaling
from fractalgen.trainer.ops.cuda.search import search
from fractalgen.trainer.ops.cuda.segments import extremes, extremes_backward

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
