"""Exact farthest-point sampling on the CPU, in n log n.

A cloud is sorted along a Morton curve into a tree with sixteen entries a node. An entry is a box, or at the
leaves a point, and knows the farthest point within it. A new sample visits only the boxes that are nearer
to it than their farthest point is to the earlier samples.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fractalgen.trainer.ops.cpu import lane_maths, lanes
from fractalgen.trainer.ops.cpu.arrays import serial, view
from fractalgen.trainer.ops.cpu.lanes import WIDTH
from fractalgen.trainer.ops.layout import Points

_BITS = 20
"""Of each coordinate on the curve."""


def farthest(points: Points, offsets: Tensor) -> Tensor:
    """``offsets[i + 1] - offsets[i]`` distinct rows of cloud i, at most its size: (offsets[-1],) int32.

    The first is the cloud's first row. Each next is the one whose float32 ``dx * dx + dy * dy + dz * dz`` to
    its nearest earlier sample is greatest, the lower row among equals. They come in the order chosen.
    """
    xyz, rows = view(points.xyz), np.empty(int(offsets[-1]), np.int32)
    for (lo, hi), (a, b) in zip(pairwise(points.offsets.tolist()), pairwise(offsets.tolist()), strict=True):
        if b > a:
            _sample(*_tree(xyz[lo:hi]), rows[a:b])
            rows[a:b] += lo
    return torch.from_numpy(rows)


def _tree(xyz: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Each entry's box, squared distance and farthest row, and each row's entry. Entry e holds node e + 1."""
    inner_nodes = 0
    while ((WIDTH - 1) * inner_nodes + 1) * WIDTH < len(xyz):
        inner_nodes = inner_nodes * WIDTH + 1
    planes = np.ascontiguousarray(xyz.T)
    shifted = planes - planes.min(1, keepdims=True)
    order = _curve((shifted * ((2**_BITS - 1) / max(float(shifted.max()), 1e-6))).astype(np.int64)).argsort()
    first, size = inner_nodes * WIDTH, (inner_nodes + -(-len(xyz) // WIDTH)) * WIDTH
    leaves = slice(first, first + len(xyz))
    boxes = np.full((6, size), -np.inf, np.float32)  # minus the lower corner, then the upper
    boxes[3:, leaves] = planes.take(order, 1)
    boxes[:3, leaves] = -boxes[3:, leaves]
    squares, rows = np.full(size, -np.inf, np.float32), np.zeros(size, np.int32)
    squares[leaves], rows[leaves] = np.inf, order
    entries = np.empty(len(xyz), np.int64)
    entries[order] = np.arange(leaves.start, leaves.stop)
    return boxes, squares, rows, entries


@serial
def _curve(cells: NDArray) -> NDArray:
    keys = np.zeros(cells.shape[1], np.int64)
    for bit in range(_BITS):
        for axis in range(3):
            for i in range(len(keys)):
                keys[i] |= ((cells[axis, i] >> bit) & 1) << (3 * bit + axis)
    return keys


@serial
def _sample(boxes: NDArray, squares: NDArray, rows: NDArray, entries: NDArray, out: NDArray) -> None:
    size = len(squares)
    first_leaf = (size - len(entries)) // WIDTH
    for node in range(size // WIDTH - 1, 0, -1):
        squares[node - 1] = lane_maths.greatest(lanes.load(squares, node * WIDTH))
        for side in range(6):
            boxes[side, node - 1] = lane_maths.greatest(lanes.load(boxes, side * size + node * WIDTH))
    visits, row = np.zeros(size // WIDTH, np.int64), 0
    for sample in range(len(out)):
        out[sample], entry = row, entries[row]
        x, y, z = boxes[3, entry], boxes[4, entry], boxes[5, entry]
        squares[entry] = -1
        while entry >= WIDTH:  # so that its boxes are visited even among duplicates
            entry = entry // WIDTH - 1
            squares[entry] = np.inf
        done, listed = 0, 1
        while done < listed:
            at = visits[done] * WIDTH
            dx = _outside(lanes.load(boxes, at), lanes.load(boxes, 3 * size + at), x)
            dy = _outside(lanes.load(boxes, size + at), lanes.load(boxes, 4 * size + at), y)
            dz = _outside(lanes.load(boxes, 2 * size + at), lanes.load(boxes, 5 * size + at), z)
            square, held = dx * dx + dy * dy + dz * dz, lanes.load(squares, at)
            if visits[done] >= first_leaf:
                lanes.store(squares, at, lanes.where_positive(held - square, square, held))
            else:
                nearer = lanes.below(square, held)
                while nearer:
                    visits[listed] = at + lanes.first(nearer) + 1
                    listed += 1
                    nearer &= nearer - 1
            done += 1
        for visit in range(listed - 1, -1, -1):
            node = visits[visit]
            held = lanes.load(squares, node * WIDTH)
            most, row = lane_maths.greatest(held), len(entries) - 1
            equals = lanes.at_most(most, held)
            while equals:
                row = min(row, rows[node * WIDTH + lanes.first(equals)])
                equals &= equals - 1
            if node:
                squares[node - 1], rows[node - 1] = most, row


@serial
def _outside(minus_low: Any, high: Any, x: float) -> Any:
    """How far x lies outside each interval."""
    return lanes.maximum(lanes.maximum(lanes.filled(-x) - minus_low, lanes.filled(x) - high), 0.0)
