"""The nearest points in feature space on CUDA: tiles of a matrix product, ranked while still in registers."""

import torch
import triton.language as tl
from torch import Tensor

from fractalgen.trainer.ops.cuda.launch import INFINITY, Kernel, blocks, own_rows, power_of_two
from fractalgen.trainer.ops.cuda.ranking import any_of, key_of, offer, store_ranked, vacant

_ROWS = 128
_COLUMNS = 16
_CHANNELS = 16
_NEVER = tl.constexpr(2**63 - 1)


def search_features(values: Tensor, offsets: Tensor, k: int) -> Tensor:
    """For each row of (n, c) values, the ``k`` nearest rows of its cloud, itself included: (n, k) int32.

    Nearest first, the lower row first among equals, and ``MISSING`` last in a cloud of fewer. Row j is
    ranked for row i by ``values[i] @ values[j] - |values[j]|^2 / 2`` in float32, so near ties may swap.
    """
    n, width = values.shape
    found = values.new_empty(n, k, dtype=torch.int32)
    owners = torch.repeat_interleave(offsets.diff(), output_size=n)
    _search_features(
        blocks(n, _ROWS),
        *(values, values.float().square().sum(1) / 2, owners, offsets, found, n, k),
        WIDTH=width,
        ROWS=_ROWS,
        COLUMNS=_COLUMNS,
        CHANNELS=_CHANNELS,
        SLOTS=power_of_two(k),
        num_stages=1,
    )
    return found


@Kernel
def _search_features(
    values: tl.tensor,
    half_squares: tl.tensor,
    owners: tl.tensor,
    offsets: tl.tensor,
    found: tl.tensor,
    n: tl.int64,
    k: tl.int64,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    CHANNELS: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    """A NaN ranks as infinitely far, so that a run that diverges still gets rows that exist."""
    query = own_rows(ROWS)
    row = tl.minimum(query, n - 1)
    cloud = tl.load(owners + row)
    lo, hi = tl.load(offsets + cloud).to(tl.int32), tl.load(offsets + cloud + 1).to(tl.int32)
    best, worst = vacant(k, SLOTS, ROWS)
    for first in range(tl.min(lo, 0), tl.max(hi, 0), COLUMNS):
        column = first + tl.arange(0, COLUMNS)
        known = tl.minimum(column.to(tl.int64), n - 1)
        products = tl.zeros((ROWS, COLUMNS), tl.float32)
        for start in range(0, WIDTH, CHANNELS):
            channel = start + tl.arange(0, CHANNELS)
            a = tl.load(values + row[:, None] * WIDTH + channel[None, :], channel[None, :] < WIDTH, 0.0)
            b = tl.load(values + known[None, :] * WIDTH + channel[:, None], channel[:, None] < WIDTH, 0.0)
            products = tl.dot(a, b, products, input_precision="ieee")
        distance = tl.load(half_squares + known)[None, :] - products
        distance = tl.where(distance < INFINITY, distance, INFINITY)
        own = (column[None, :] >= lo[:, None]) & (column[None, :] < hi[:, None])
        keys = tl.where(own, key_of(distance, column[None, :]), _NEVER)
        nearest = tl.min(keys, 1)
        while any_of(nearest < worst):
            best, worst = offer(best, worst, nearest)
            keys = tl.where(keys == nearest[:, None], _NEVER, keys)
            nearest = tl.min(keys, 1)
    store_ranked(found + query * k, best, k.to(tl.int32), query < n)
