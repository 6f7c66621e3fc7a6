"""Grid subsampling on CUDA: one radix sort of all clouds by cell."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn import functional

from fractalgen.trainer.ops.cuda.launch import Kernel, blocks, load_points, own_rows
from fractalgen.trainer.ops.cuda.lists import add
from fractalgen.trainer.ops.layout import Lists, Points

_ROWS = 512


def grid(points: Points, cell: float) -> tuple[Points, Tensor, Lists]:
    """The barycentres of occupied cells, each point's cell as (n,) int32, and each cell's points.

    The host waits once, for the number of cells. Sums are in float64, which holds a cell's float32
    coordinates exactly and so ignores their order.
    """
    xyz, n = points.xyz, len(points.xyz)
    keys = points.owners()
    if n:
        _append_cells(blocks(n, _ROWS), xyz, *xyz.aminmax(dim=0), keys, n, 1 / cell, ROWS=_ROWS)
    keys, order = keys.sort(stable=True)
    _, cells, counts = keys.unique_consecutive(return_inverse=True, return_counts=True)
    members = Lists(functional.pad(counts.cumsum(0), (1, 0)), order.int())
    centres = (add(xyz.double(), members) / counts[:, None]).float()
    parents = torch.empty_like(members.rows).scatter_(0, order, cells.int())
    return Points(centres, torch.searchsorted(members.starts, points.offsets)), parents, members


@triton.jit
def _append(
    key: tl.tensor, value: tl.tensor, low: tl.tensor, high: tl.tensor, per_metre: tl.tensor
) -> tl.tensor:
    """The key with one more digit: the cell along an axis, among those from ``low`` to ``high``."""
    first = tl.floor(tl.load(low) * per_metre).to(tl.int64)
    last = tl.floor(tl.load(high) * per_metre).to(tl.int64)
    return key * (last - first + 1) + tl.floor(value * per_metre).to(tl.int64) - first


@Kernel
def _append_cells(
    xyz: tl.tensor,
    low: tl.tensor,
    high: tl.tensor,
    keys: tl.tensor,
    n: tl.int64,
    per_metre: tl.float32,
    ROWS: tl.constexpr,
) -> None:
    """Turn each point's cloud into a key that sorts by cloud, x, y and z."""
    row = own_rows(ROWS)
    x, y, z = load_points(xyz, row, row < n)
    key = _append(tl.load(keys + row, row < n, 0), x, low, high, per_metre)
    key = _append(key, y, low + 1, high + 1, per_metre)
    tl.store(keys + row, _append(key, z, low + 2, high + 2, per_metre), row < n)
