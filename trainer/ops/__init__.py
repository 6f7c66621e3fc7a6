"""Operations on ragged clouds: one signature each, with Triton kernels on CUDA and numba kernels on the CPU.

Models call them as ``ops.name``, so that tests and benchmarks can put ``reference`` in their place.
"""

from fractalgen.trainer.ops.attention import Neighbourhoods, position_code, vector_attention
from fractalgen.trainer.ops.convolution import Stencil, kpconv
from fractalgen.trainer.ops.deformable import deformable_kpconv
from fractalgen.trainer.ops.dense import linear, norm
from fractalgen.trainer.ops.edges import Edges, edge_linear, edge_max
from fractalgen.trainer.ops.graph import Graph, gather, neighbours, pool, reduce, subsample
from fractalgen.trainer.ops.layout import MISSING, Points
from fractalgen.trainer.ops.sampling import farthest, feature_neighbours, interpolate, link_offsets
from fractalgen.trainer.ops.segments import members, norm_max, segment
from fractalgen.trainer.ops.voxels import Voxels, depthwise, voxel_pyramid

__all__ = [
    "MISSING",
    "Edges",
    "Graph",
    "Neighbourhoods",
    "Points",
    "Stencil",
    "Voxels",
    "deformable_kpconv",
    "depthwise",
    "edge_linear",
    "edge_max",
    "farthest",
    "feature_neighbours",
    "gather",
    "interpolate",
    "kpconv",
    "linear",
    "link_offsets",
    "members",
    "neighbours",
    "norm",
    "norm_max",
    "pool",
    "position_code",
    "reduce",
    "segment",
    "subsample",
    "vector_attention",
    "voxel_pyramid",
]
