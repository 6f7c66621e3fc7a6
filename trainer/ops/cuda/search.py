"""Neighbour search on CUDA.

A thread takes a query and holds its best so far in registers. It walks the columns within reach, and doubles
the reach until it has enough. To weigh a candidate against the best costs several times what measuring it
does, and the whole warp pays when one thread must. So the candidates that are near enough are only noted, in
the query's own row of the result, and all threads weigh theirs together when a row is full.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from fractalgen.trainer.ops.cuda.columns import column, columns, load_frame
from fractalgen.trainer.ops.cuda.launch import (
    Kernel,
    blocks,
    cloud_of,
    list_bounds,
    load_points,
    own_rows,
    power_of_two,
)
from fractalgen.trainer.ops.cuda.ranking import VACANT, any_of, key_of, offer, store_ranked, vacant
from fractalgen.trainer.ops.layout import Points

_WARP = 32
_KEYS_A_WARP = 2048
"""What its registers can hold."""


def search(queries: Points, support: Points, k: int, radius: float) -> Tensor:
    """The nearest ``k`` within ``radius``: (q, k) int32, nearest first, the lower row first among equals."""
    count, slots = len(queries.xyz), power_of_two(k)
    found = queries.xyz.new_empty(count, k, dtype=torch.int32)
    rows = max(min(_WARP, _KEYS_A_WARP // slots), 1)
    _search(
        blocks(count, rows),
        *(*queries, support.offsets, *columns(support), found),
        *(count, len(queries.offsets) - 1, k, radius * radius),
        ROWS=rows,
        SLOTS=slots,
        num_warps=1,
        maxnreg=255,  # left to itself, ptxas spills to reach a rounder number
        enable_fp_fusion=False,  # distances round as on the CPU, so both devices break ties alike
    )
    return found


@triton.jit
def _square(
    xyz: tl.tensor, place: tl.tensor, mask: tl.tensor, x: tl.tensor, y: tl.tensor, z: tl.tensor
) -> tl.tensor:
    px, py, pz = load_points(xyz, place, mask)
    dx, dy, dz = px - x, py - y, pz - z
    return dx * dx + dy * dy + dz * dz


@Kernel
def _search(
    queries: tl.tensor,
    query_offsets: tl.tensor,
    offsets: tl.tensor,
    frames: tl.tensor,
    table: tl.tensor,
    xyz: tl.tensor,
    rows: tl.tensor,
    found: tl.tensor,
    count: tl.int64,
    clouds: tl.int64,
    k: tl.int64,
    limit: tl.float32,
    ROWS: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    """Each round takes the ring from ``inner`` to ``outer``. They, and ``limit``, are squared distances."""
    query = own_rows(ROWS)
    asked, own, wanted = query < count, found + query * k, k.to(tl.int32)
    x, y, z = load_points(queries, query, asked)
    cloud = cloud_of(query_offsets, clouds, query)
    west, south, per_metre, nx, ny, first = load_frame(frames, offsets, cloud)
    unseen = list_bounds(offsets, cloud, asked)[1]
    best, worst = vacant(wanted, SLOTS, ROWS)
    inner = tl.full((ROWS,), -1.0, tl.float32)
    outer = wanted / (2 * per_metre * per_metre)  # holds 1.6 k points of even ground
    outer = tl.where(4 * outer < limit, outer, limit)
    searching = unseen > 0
    while any_of(searching):
        reach = tl.sqrt(outer) * 1.0001
        stride, first_y = ny.to(tl.int32), column(y - reach, south, per_metre, ny)
        span = column(y + reach, south, per_metre, ny) - first_y + 1
        strip = first + column(x - reach, west, per_metre, nx) * stride + first_y
        last = tl.where(searching, first + column(x + reach, west, per_metre, nx) * stride + first_y, -1)
        place, end = tl.zeros((ROWS,), tl.int32), tl.zeros((ROWS,), tl.int32)
        while any_of((place < end) | (strip <= last)):
            bound = tl.where(worst < VACANT, (worst >> 32).to(tl.int32).to(tl.float32, bitcast=True), outer)
            noted = tl.zeros((ROWS,), tl.int32)
            while any_of((place < end) | (strip <= last)) & (tl.max(noted, 0) < wanted):
                turn = (place >= end) & (strip <= last)
                place, end = tl.load(table + strip, turn, place), tl.load(table + strip + span, turn, end)
                strip += tl.where(turn, stride, 0)
                square = _square(xyz, place, place < end, x, y, z)
                near = (place < end) & (square > inner) & (square <= bound)
                tl.store(own + noted, place, near)
                noted += near.to(tl.int32)
                place += 1
            unseen -= noted
            tl.debug_barrier()
            for note in range(tl.max(noted, 0)):
                held = note < noted
                at = tl.load(own + note, held, 0)
                key = key_of(_square(xyz, at, held, x, y, z), tl.load(rows + at, held, 0))
                best, worst = offer(best, worst, tl.where(held, key, worst))
            tl.debug_barrier()
        searching = searching & (worst >= VACANT) & (unseen > 0) & (outer < limit)
        inner, outer = outer, tl.minimum(4 * outer, limit)
    store_ranked(own, best, wanted, asked)
