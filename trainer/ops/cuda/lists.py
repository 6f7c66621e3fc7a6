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
    channel_block,
    list_bounds,
    list_rows,
    load_rows,
)
from fractalgen.trainer.ops.layout import Lists

_LONG = 256
"""The mean length from which each list gets a program."""


def reverse(index: Tensor, size: int) -> Lists:
    """For each of ``size`` rows, the flat places of ``index`` that name it, in rising order.

    The missing links stay in front of the first list, since to cut them off the host would have to wait.
    """
    named, places = index.reshape(-1).sort(stable=True)
    rows = torch.arange(size + 1, dtype=index.dtype, device=index.device)
    return Lists(torch.searchsorted(named, rows), places.int())


def add(values: Tensor, lists: Lists) -> Tensor:
    """The sum of each list's rows of (n, c) values, accumulated in float32, or in float64 if they are."""
    out = values.new_empty(len(lists.starts) - 1, values.shape[1])
    _over_lists(_add, values, lists, out, SUM=tl.float64 if values.dtype == torch.float64 else tl.float32)
    return out


def largest(values: Tensor, lists: Lists) -> Tensor:
    """The maximum of each list's rows of (n, c) values; 0 for an empty list."""
    out = values.new_empty(len(lists.starts) - 1, values.shape[1])
    _over_lists(_largest, values, lists, out)
    return out


def largest_backward(grad: Tensor, values: Tensor, lists: Lists) -> Tensor:
    """The gradient of ``largest`` for its values; the first of equal maxima takes it."""
    out = values.new_zeros(values.shape, dtype=torch.float32)
    _over_lists(_largest_backward, values, lists, grad.contiguous(), out)
    return out.to(values.dtype)


def _over_lists(kernel: Kernel, values: Tensor, lists: Lists, *tensors: Tensor, **constants: Any) -> None:
    count, width = len(lists.starts) - 1, values.shape[1]
    channels = channel_block(width)
    rows = min(TILE // channels, 128)
    side_by_side, step = (1, TILE // channels) if len(lists.rows) >= _LONG * count else (rows, 1)
    programs = blocks(count, side_by_side) * blocks(width, channels)
    shape = {"LISTS": side_by_side, "STEP": step, "CHANNELS": channels}
    kernel(programs, values.contiguous(), *lists, *tensors, count, width, **shape, **constants)


@triton.jit
def _places(
    which: tl.tensor, channel: tl.tensor, count: tl.tensor, width: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Where some lists' channels lie in a (count, width) result, and which of them exist."""
    return which[:, None] * width + channel[None, :], (which[:, None] < count) & (channel[None, :] < width)


@Kernel
def _add(
    values: tl.tensor,
    starts: tl.tensor,
    rows: tl.tensor,
    out: tl.tensor,
    count: tl.int64,
    width: tl.int32,
    LISTS: tl.constexpr,
    STEP: tl.constexpr,
    CHANNELS: tl.constexpr,
    SUM: tl.constexpr,
) -> None:
    block, channel = block_and_channels(width, CHANNELS)
    which = block * LISTS + tl.arange(0, LISTS)
    start, length = list_bounds(starts, which, which < count)
    total = tl.zeros((LISTS, STEP, CHANNELS), SUM)
    for place in range(0, tl.max(length, 0), STEP):
        row = list_rows(rows, start, length, place + tl.arange(0, STEP))
        total += load_rows(values, row, channel, width, 0.0).to(SUM)
    at, inside = _places(which, channel, count, width)
    tl.store(out + at, tl.sum(total, 1), inside)


@Kernel
def _largest(
    values: tl.tensor,
    starts: tl.tensor,
    rows: tl.tensor,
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
    most = tl.full((LISTS, STEP, CHANNELS), -INFINITY, tl.float32)
    for place in range(0, tl.max(length, 0), STEP):
        row = list_rows(rows, start, length, place + tl.arange(0, STEP))
        most = tl.maximum(most, load_rows(values, row, channel, width, -INFINITY).to(tl.float32))
    filled = tl.load(rows + start, length > 0, MISSING) != MISSING
    at, inside = _places(which, channel, count, width)
    tl.store(out + at, tl.where(filled[:, None], tl.max(most, 1), 0.0), inside)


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
        value = load_rows(values, list_rows(rows, start, length, place), channel, width, -INFINITY).to(
            tl.float32
        )
        found = tl.where(value > most, place[None, :, None], found)
        most = tl.maximum(most, value)
    winner = tl.min(tl.where(most == tl.max(most, 1)[:, None, :], found, longest), 1)
    at, inside = _places(which, channel, count, width)
    row = tl.load(rows + start[:, None] + winner, inside & (winner < length[:, None]), MISSING).to(tl.int64)
    share = tl.load(grad + at, inside, 0.0).to(tl.float32)
    tl.atomic_add(out + row * width + channel[None, :], share, row != MISSING, sem="relaxed")
