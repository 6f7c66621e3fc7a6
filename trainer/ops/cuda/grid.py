"""Grid subsampling on CUDA: one radix sort of all clouds by cell."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from fractalgen.trainer.ops.cuda.columns import Cells
from fractalgen.trainer.ops.cuda.launch import Kernel, blocks, cloud_of, count_below, load_points, own_rows
from fractalgen.trainer.ops.layout import Lists, Points

_ROWS = 256
_CELLS = 128
"""Of a program: one a thread."""


def grid(points: Points, cell: float) -> tuple[Points, Tensor, Lists]:
    """The barycentres of occupied cells, each point's cell as (n,) int32, and each cell's points.

    The host waits once, for the number of cells. Sums are in float64, which holds a cell's float32
    coordinates exactly and so ignores their order.
    """
    (xyz, offsets), n = points, len(points.xyz)
    keys = xyz.new_empty(n, dtype=torch.int64)
    if n:
        extent = xyz.aminmax(dim=0)
        _cell_keys(blocks(n, _ROWS), xyz, offsets, *extent, keys, n, len(offsets) - 1, 1 / cell, ROWS=_ROWS)
    keys, order = keys.sort(stable=True)
    cells = keys.unique_consecutive()
    count = len(cells)
    centres, starts = xyz.new_empty(count, 3), keys.new_empty(count + 1) if n else keys.new_zeros(1)
    rows, parents = (xyz.new_empty(n, dtype=torch.int32) for _ in range(2))
    _barycentres(
        blocks(count, _CELLS), xyz, keys, order, cells, centres, starts, rows, parents, n, count, ROWS=_CELLS
    )
    return Cells(centres, torch.searchsorted(starts, offsets)), parents, Lists(starts, rows)


@triton.jit
def _append(
    key: tl.tensor, value: tl.tensor, low: tl.tensor, high: tl.tensor, per_metre: tl.tensor
) -> tl.tensor:
    """The key with one more digit: the cell along an axis, among those from ``low`` to ``high``."""
    first = tl.floor(tl.load(low) * per_metre).to(tl.int64)
    last = tl.floor(tl.load(high) * per_metre).to(tl.int64)
    return key * (last - first + 1) + tl.floor(value * per_metre).to(tl.int64) - first


@Kernel
def _cell_keys(
    xyz: tl.tensor,
    offsets: tl.tensor,
    low: tl.tensor,
    high: tl.tensor,
    keys: tl.tensor,
    n: tl.int64,
    clouds: tl.int64,
    per_metre: tl.float32,
    ROWS: tl.constexpr,
) -> None:
    """Give each point a key that sorts by cloud, x, y and z."""
    row = own_rows(ROWS)
    x, y, z = load_points(xyz, row, row < n)
    key = _append(cloud_of(offsets, clouds, row), x, low, high, per_metre)
    key = _append(key, y, low + 1, high + 1, per_metre)
    tl.store(keys + row, _append(key, z, low + 2, high + 2, per_metre), row < n)


@Kernel
def _barycentres(
    xyz: tl.tensor,
    keys: tl.tensor,
    order: tl.tensor,
    cells: tl.tensor,
    centres: tl.tensor,
    starts: tl.tensor,
    rows: tl.tensor,
    parents: tl.tensor,
    n: tl.int64,
    count: tl.int64,
    ROWS: tl.constexpr,
) -> None:
    """A thread finds its cell's run of the sorted keys, lists those points, and links them to the cell."""
    cell = own_rows(ROWS)
    key = tl.load(cells + cell, cell < count, -1)
    start, end = count_below(keys, n, key), count_below(keys, n, key + 1)
    tl.store(starts + cell, start, cell < count)
    tl.store(starts + cell + 1, end, cell == count - 1)
    length = tl.where(cell < count, end - start, 0).to(tl.int32)
    sum_x, sum_y, sum_z = (
        tl.zeros((ROWS,), tl.float64),
        tl.zeros((ROWS,), tl.float64),
        tl.zeros((ROWS,), tl.float64),
    )
    for place in range(tl.max(length, 0)):
        held = place < length
        row = tl.load(order + start + place, held, 0)
        tl.store(rows + start + place, row.to(tl.int32), held)
        tl.store(parents + row, cell.to(tl.int32), held)
        x, y, z = load_points(xyz, row, held)
        sum_x, sum_y, sum_z = sum_x + x.to(tl.float64), sum_y + y.to(tl.float64), sum_z + z.to(tl.float64)
    points = length.to(tl.float64)
    tl.store(centres + 3 * cell, (sum_x / points).to(tl.float32), cell < count)
    tl.store(centres + 3 * cell + 1, (sum_y / points).to(tl.float32), cell < count)
    tl.store(centres + 3 * cell + 2, (sum_z / points).to(tl.float32), cell < count)
