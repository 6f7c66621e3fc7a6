"""The softmax and weighted sum of vector attention on CUDA. e is as in ``cpu.edges``.

A program takes sixteen columns of the logits, with all the channels that share them.
"""

import torch
import triton.language as tl
from torch import Tensor

from fractalgen.trainer.ops.cuda.edges import TILE, open_tile, terms, value
from fractalgen.trainer.ops.cuda.launch import (
    INFINITY,
    Kernel,
    block_and_channels,
    blocks,
    load_floats,
    power_of_two,
)
from fractalgen.trainer.ops.edges import Edges

_COLUMNS = tl.constexpr(16)


def attend(logits: Tensor, edges: Edges) -> Tensor:
    """``out[i, ch] = sum over slots s of w[i, s, ch % g] * e[i, s, ch]``: (q, c), in the source's type.

    w is the softmax over s of the (q * k, g) logits; g is a multiple of 16 that divides c.
    """
    out = edges.source.new_empty(len(edges.graph.index), edges.source.shape[1])
    _launch(logits, edges, out, None, None)
    return out


def attend_backward(grad: Tensor, logits: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
    """From the (q, c) gradient of ``attend``, those of the logits, (q * k, g), and of e, (q * k, c)."""
    logits_grad, edges_grad = torch.empty_like(logits), grad.new_empty(len(logits), grad.shape[1])
    _launch(logits, edges, grad, logits_grad, edges_grad)
    return logits_grad, edges_grad


def _launch(logits: Tensor, edges: Edges, *tensors: Tensor | None) -> None:
    groups = logits.shape[1]
    sharing = power_of_two(edges.source.shape[1] // groups)
    rows = blocks(TILE, sharing * _COLUMNS.value)
    programs = blocks(len(edges.graph.index), rows) * (groups // _COLUMNS.value)
    _attend(programs, *terms(edges), logits, groups, *tensors, ROWS=rows, SHARING=sharing)


@Kernel
def _attend(
    source: tl.tensor,
    target: tl.tensor,
    code: tl.tensor,
    projection: tl.tensor,
    index: tl.tensor,
    q: tl.int64,
    k: tl.int64,
    width: tl.int32,
    logits: tl.tensor,
    groups: tl.int32,
    by_row: tl.tensor,
    logits_grad: tl.tensor,
    edges_grad: tl.tensor,
    ROWS: tl.constexpr,
    SHARING: tl.constexpr,
) -> None:
    """``by_row`` takes the result; or it holds the result's gradient, if the other two are asked for."""
    block, column = block_and_channels(groups, _COLUMNS)
    row, lane = block * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, SHARING * _COLUMNS)
    shared = tl.program_id(0) % (groups // _COLUMNS) * _COLUMNS + lane % _COLUMNS
    channel = lane // _COLUMNS * groups + shared
    inside, tile = open_tile(target, projection, row, channel, q, width)
    most = tl.full((ROWS, SHARING * _COLUMNS), -INFINITY, tl.float32)
    total, result = tl.zeros_like(most), tl.zeros_like(most)
    for slot in range(k):
        edge = row * k + slot
        logit = load_floats(logits, edge * groups + shared[None, :], inside)
        raised = tl.maximum(most, logit)
        kept, power = tl.exp(most - raised), tl.exp(logit - raised)
        result = result * kept + power * value(source, code, index, tile, edge, q * k)
        most, total = raised, total * kept + power
    share = 1 / total
    result *= share
    if logits_grad is None:
        tl.store(by_row + row * width + channel[None, :], result, inside)
    else:
        grad = load_floats(by_row, row * width + channel[None, :], inside) * share
        for slot in range(k):
            edge = row * k + slot
            pull = grad * tl.exp(load_floats(logits, edge * groups + shared[None, :], inside) - most)
            change = pull * (value(source, code, index, tile, edge, q * k) - result)
            tl.store(edges_grad + edge * width + channel[None, :], pull, inside)
            by_column = tl.sum(tl.reshape(change, (ROWS, SHARING, _COLUMNS)), 1)
            tl.store(logits_grad + edge * groups + column[None, :], by_column, row < q)
