"""What the Triton kernels share: how they are declared and launched, and how they tile (n, c) values."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from fractalgen.trainer.ops import layout

MISSING = tl.constexpr(layout.MISSING)
INFINITY = tl.constexpr(float("inf"))

TILE = 2048
"""Numbers that a program of four warps holds at a time: two 16-byte loads a thread in bfloat16."""
_WIDEST, _NARROWEST = 64, 4
_OPTIONS = {"enable_fp_fusion": True}
"""Stated, since Triton's default differs between versions."""


class Kernel:
    """A Triton kernel over contiguous tensors, called as ``kernel(programs, *arguments)``.

    An argument annotated ``tl.int64`` is a count that differs from step to step, so the compiled code never
    depends on it. One annotated ``tl.int32`` is a width, whose divisibility by 16 allows wide loads.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        counts = [name for name, kind in inspect.get_annotations(function).items() if kind is tl.int64]
        self.jitted = triton.jit(function, do_not_specialize=counts)

    def __call__(self, programs: int, *arguments: Any, **constants: Any) -> None:
        assert all(argument.is_contiguous() for argument in arguments if isinstance(argument, Tensor))
        if programs:
            with torch.cuda.device_of(arguments[0]):
                self.jitted[(programs,)](*arguments, **(_OPTIONS | constants))


def blocks(count: int, size: int) -> int:
    """How many blocks of ``size`` cover ``count``."""
    return -(-count // size)


def power_of_two(count: int) -> int:
    """The least that is ``count`` or more."""
    return 1 << max(count - 1, 0).bit_length()


def channel_block(width: int) -> int:
    """How many of a row's channels one program takes."""
    return min(max(power_of_two(width), _NARROWEST), _WIDEST)


@triton.jit
def block_and_channels(width: tl.tensor, CHANNELS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """This program's block of rows, as int64 so that offsets from it cannot overflow, and its channels.

    Programs that share rows are launched next to each other, and so meet in the cache.
    """
    across = (width + CHANNELS - 1) // CHANNELS
    program = tl.program_id(0)
    return (program // across).to(tl.int64), program % across * CHANNELS + tl.arange(0, CHANNELS)


@triton.jit
def own_rows(ROWS: tl.constexpr) -> tl.tensor:
    """This program's rows, where programs do not divide the channels: int64."""
    return tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)


@triton.jit
def load_points(xyz: tl.tensor, row: tl.tensor, mask: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """x, y and z of some rows of (n, 3) points; 0 where masked."""
    at = xyz + row.to(tl.int64) * 3
    return tl.load(at, mask, 0.0), tl.load(at + 1, mask, 0.0), tl.load(at + 2, mask, 0.0)


@triton.jit
def count_below(rising: tl.tensor, length: tl.tensor, value: tl.tensor) -> tl.tensor:
    """How many of ``length`` sorted numbers are below each value, by bisection: int64."""
    count, span = tl.zeros(value.shape, tl.int64), length + 1
    while span > 1:
        half = span // 2
        count = tl.where(tl.load(rising + count + half - 1) < value, count + half, count)
        span -= half
    return count


@triton.jit
def cloud_of(offsets: tl.tensor, clouds: tl.tensor, row: tl.tensor) -> tl.tensor:
    """The cloud of some rows: int64. A row past the end is in the last one."""
    return count_below(offsets + 1, clouds - 1, row + 1)


@triton.jit
def list_bounds(starts: tl.tensor, which: tl.tensor, mask: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Where some lists start, and their int32 lengths; 0 where masked."""
    start = tl.load(starts + which, mask, 0)
    return start, (tl.load(starts + which + 1, mask, 0) - start).to(tl.int32)


@triton.jit
def list_rows(rows: tl.tensor, start: tl.tensor, length: tl.tensor, place: tl.tensor) -> tl.tensor:
    """The rows at some places of some lists: (lists, places) int64, and ``MISSING`` past a list's end.

    Where ``rows`` is None, each place stands for the row of that number.
    """
    at, listed = start[:, None] + place[None, :], place[None, :] < length[:, None]
    return tl.where(listed, at, MISSING) if rows is None else tl.load(rows + at, listed, MISSING).to(tl.int64)


@triton.jit
def load_rows(
    values: tl.tensor, row: tl.tensor, channel: tl.tensor, width: tl.tensor, other: float
) -> tl.tensor:
    """(a, b) rows of (n, width) values: (a, b, channels), and ``other`` where a row is ``MISSING``."""
    row, channel = row[:, :, None], channel[None, None, :]
    return tl.load(values + row * width + channel, (row != MISSING) & (channel < width), other)


@triton.jit
def load_floats(values: tl.tensor, at: tl.tensor, inside: tl.tensor) -> tl.tensor:
    """As float32; 0 where not inside."""
    return tl.load(values + at, inside, 0.0).to(tl.float32)


@triton.jit
def by_channel(vector: tl.tensor, channel: tl.tensor, width: tl.tensor) -> tl.tensor:
    """Some channels of a (width,) vector: (1, channels) float32."""
    return load_floats(vector, channel[None, :], channel[None, :] < width)
