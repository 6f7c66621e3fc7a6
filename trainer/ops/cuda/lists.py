"""Reductions over lists of rows on CUDA.

A program holds a tile of (lists, places in a list, channels). Short lists lie side by side and are walked a
place at a time; a long one, such as a whole cloud, gets the tile to itself.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from fractalgen.trainer.ops.cuda.launch import (
    INFINITY,
    MISSING,
    TILE,
    Kernel,
    block_and_channels,
    blocks,
    by_channel,
    channel_block,
    count_below,
    list_bounds,
    list_rows,
    load_rows,
    own_rows,
)
from fractalgen.trainer.ops.layout import Lists

_LONG = 256
"""The mean length from which each list gets a program."""
_MOST_LISTS = 128
"""Of a program: one a thread."""
_KEYS = 512


def reverse(index: Tensor, size: int) -> Lists:
    """For each of ``size`` rows, the flat places of ``index`` that name it, in rising order.

    The missing links stay in front of the first list, since to cut them off the host would have to wait.
    """
    return grouped(index.reshape(-1), size, torch.int64)


def grouped(keys: Tensor, size: int, dtype: torch.dtype) -> Lists:
    """The places of the (n,) keys that equal each number below ``size``, with starts of this type."""
    keys, order = keys.sort(stable=True)
    lists = Lists(keys.new_empty(size + 1, dtype=dtype), keys.new_empty(len(keys), dtype=torch.int32))
    _group(blocks(max(len(keys), size + 1), _KEYS), keys, order, *lists, len(keys), size, ROWS=_KEYS)
    return lists


def add(values: Tensor, lists: Lists) -> Tensor:
    """The sum of each list's rows of (n, c) values, accumulated in float32."""
    return blend(values, lists, None)


def blend(values: Tensor, lists: Lists, weights: Tensor | None) -> Tensor:
    """The sum of each list's rows, each times the float32 weight at its place in the lists."""
    out = values.new_empty(len(lists.starts) - 1, values.shape[1])
    over_lists(_add, values, *lists, weights, out)
    return out


def largest(values: Tensor, lists: Lists) -> Tensor:
    """The maximum of each list's rows of (n, c) values; 0 for an empty list."""
    out = values.new_empty(len(lists.starts) - 1, values.shape[1])
    over_lists(largest_signed, values, *lists, None, out)
    return out


def largest_backward(grad: Tensor, values: Tensor, lists: Lists) -> Tensor:
    """The gradient of ``largest`` for its values; the first of equal maxima takes it."""
    out = values.new_zeros(values.shape, dtype=torch.float32)
    over_lists(_largest_backward, values, *lists, grad.contiguous(), out)
    return out.to(values.dtype)


def over_lists(
    kernel: Kernel, values: Tensor, starts: Tensor, rows: Tensor | None, *tensors: Any, **constants: Any
) -> None:
    """Without ``rows``, the lists are runs of the values' own rows."""
    count, width = len(starts) - 1, values.shape[1]
    channels = channel_block(width)
    long = len(values if rows is None else rows) >= _LONG * count
    side_by_side, step = (1, TILE // channels) if long else (min(TILE // channels, _MOST_LISTS), 1)
    programs = blocks(count, side_by_side) * blocks(width, channels)
    shape = {"LISTS": side_by_side, "STEP": step, "CHANNELS": channels}
    kernel(programs, values.contiguous(), starts, rows, *tensors, count, width, **shape, **constants)


@triton.jit
def places(
    which: tl.tensor, channel: tl.tensor, count: tl.tensor, width: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Where some lists' channels lie in a (count, width) result, and which of them exist."""
    return which[:, None] * width + channel[None, :], (which[:, None] < count) & (channel[None, :] < width)


@Kernel
def _group(
    keys: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    rows: tl.tensor,
    n: tl.int64,
    size: tl.int64,
    ROWS: tl.constexpr,
) -> None:
    """Find where each number starts among the sorted keys, and narrow their ``order`` to int32."""
    at = own_rows(ROWS)
    tl.store(starts + at, count_below(keys, n, at), at <= size)
    tl.store(rows + at, tl.load(order + at, at < n, 0).to(tl.int32), at < n)


@Kernel
def _add(
    values: tl.tensor,
    starts: tl.tensor,
    rows: tl.tensor,
    weights: tl.tensor,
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
    total = tl.zeros((LISTS, STEP, CHANNELS), tl.float32)
    for first in range(0, tl.max(length, 0), STEP):
        place = first + tl.arange(0, STEP)
        row = list_rows(rows, start, length, place)
        value = load_rows(values, row, channel, width, 0.0).to(tl.float32)
        if weights is not None:
            value *= tl.load(weights + start[:, None] + place[None, :], row != MISSING, 0.0)[:, :, None]
        total += value
    at, inside = places(which, channel, count, width)
    tl.store(out + at, tl.sum(total, 1), inside)


@Kernel
def largest_signed(
    values: tl.tensor,
    starts: tl.tensor,
    rows: tl.tensor,
    signs: tl.tensor,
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
    sign = tl.full((1, CHANNELS), 1.0, tl.float32) if signs is None else by_channel(signs, channel, width)
    most = tl.full((LISTS, STEP, CHANNELS), -INFINITY, tl.float32)
    for first in range(0, tl.max(length, 0), STEP):
        row = list_rows(rows, start, length, first + tl.arange(0, STEP))
        value = load_rows(values, row, channel, width, 0.0).to(tl.float32) * sign[:, None, :]
        most = tl.where(row[:, :, None] != MISSING, tl.maximum(most, value), most)
    filled = list_rows(rows, start, length, tl.arange(0, 1)) != MISSING
    at, inside = places(which, channel, count, width)
    tl.store(out + at, tl.where(filled, tl.max(most, 1) * sign, 0.0), inside)


@Kernel
def _largest_backward(
    values: tl.tensor,
    starts: tl.tensor,
    rows: tl.tensor,
    grad: tl.tensor,
    out: tl.tensor,
    count: tl.int64,
    width: tl.int32,
    LISTS: tl.constexpr,
    STEP: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """Finds each maximum again. One atomic sum a result moves far less than a walk of the reversed lists."""
    block, channel = block_and_channels(width, CHANNELS)
    which = block * LISTS + tl.arange(0, LISTS)
    start, length = list_bounds(starts, which, which < count)
    longest = tl.max(length, 0)
    most = tl.full((LISTS, STEP, CHANNELS), -INFINITY, tl.float32)
    found = tl.zeros((LISTS, STEP, CHANNELS), tl.int32)
    for first in range(0, longest, STEP):
        place = first + tl.arange(0, STEP)
        row = list_rows(rows, start, length, place)
        value = load_rows(values, row, channel, width, -INFINITY).to(tl.float32)
        found = tl.where(value > most, place[None, :, None], found)
        most = tl.maximum(most, value)
    winner = tl.min(tl.where(most == tl.max(most, 1)[:, None, :], found, longest), 1)
    at, inside = places(which, channel, count, width)
    row = tl.load(rows + start[:, None] + winner, inside & (winner < length[:, None]), MISSING).to(tl.int64)
    share = tl.load(grad + at, inside, 0.0).to(tl.float32)
    tl.atomic_add(out + row * width + channel[None, :], share, row != MISSING, sem="relaxed")
