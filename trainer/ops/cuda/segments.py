"""The extremes of runs of rows on CUDA. A run is a list whose rows need not be read: see ``cuda.lists``."""

import torch
import triton.language as tl
from torch import Tensor

from fractalgen.trainer.ops.cuda.launch import (
    MISSING,
    Kernel,
    block_and_channels,
    by_channel,
    list_bounds,
    list_rows,
    load_floats,
    load_rows,
)
from fractalgen.trainer.ops.cuda.lists import largest_signed, over_lists, places


def extremes(values: Tensor, starts: Tensor, signs: Tensor) -> Tensor:
    """Each segment's maximum where the (c,) float32 ``signs`` are 1, and its minimum where -1; 0 if empty."""
    out = values.new_empty(len(starts) - 1, values.shape[1])
    over_lists(largest_signed, values, starts, None, signs, out)
    return out


def extremes_backward(
    grad: Tensor, picked: Tensor, values: Tensor, starts: Tensor, factors: Tensor
) -> Tensor:
    """``claimed * factors[0] + values * factors[1] + factors[2]``: (n, c), with (3, c) float32 factors.

    ``claimed`` is the segment's ``grad`` in its first row that equals its ``picked``, channel by channel, and
    0 in the rest.
    """
    out = torch.empty_like(values)
    over_lists(_extremes_backward, values, starts, None, grad, picked, factors, out)
    return out


@Kernel
def _extremes_backward(
    values: tl.tensor,
    starts: tl.tensor,
    rows: tl.tensor,
    grad: tl.tensor,
    picked: tl.tensor,
    factors: tl.tensor,
    out: tl.tensor,
    count: tl.int64,
    width: tl.int32,
    LISTS: tl.constexpr,
    STEP: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    block, channel = block_and_channels(width, CHANNELS)
    which = block * LISTS + tl.arange(0, LISTS)
    start, length = list_bounds(starts, which, which < count)
    at, inside = places(which, channel, count, width)
    best = load_floats(picked, at, inside)[:, None, :]
    share = (load_floats(grad, at, inside) * by_channel(factors, channel, width))[:, None, :]
    by_value = by_channel(factors + width, channel, width)[:, None, :]
    constant = by_channel(factors + 2 * width, channel, width)[:, None, :]
    longest = tl.max(length, 0)
    winner = tl.zeros((LISTS, 1, CHANNELS), tl.int32) + longest
    for first in range(0, longest, STEP):
        place = first + tl.arange(0, STEP)
        row = list_rows(rows, start, length, place)
        value = load_rows(values, row, channel, width, 0.0).to(tl.float32)
        equal = tl.where(value == best, place[None, :, None], longest)
        winner = tl.minimum(winner, tl.min(equal, 1)[:, None, :])
        tl.store(
            out + row[:, :, None] * width + channel[None, None, :],
            tl.where(place[None, :, None] == winner, share, 0.0) + value * by_value + constant,
            (row[:, :, None] != MISSING) & (channel[None, None, :] < width),
        )
