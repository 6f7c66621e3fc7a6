"""The softmax and weighted sum of vector attention on the CPU. e is as in ``cpu.edges``."""

import numpy as np
import torch
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from fractalgen.trainer.ops.cpu import lane_maths, lanes
from fractalgen.trainer.ops.cpu.arrays import inlined, threaded, view
from fractalgen.trainer.ops.cpu.edges import CHUNK, terms, value
from fractalgen.trainer.ops.cpu.lanes import WIDTH
from fractalgen.trainer.ops.edges import Edges


def attend(logits: Tensor, edges: Edges) -> Tensor:
    """``out[i, ch] = sum over slots s of w[i, s, ch % g] * e[i, s, ch]``: (q, c), in the source's type.

    w is the softmax over s of the (q * k, g) logits; g is a multiple of 16 that divides c.
    """
    out = edges.source.new_empty(len(edges.graph.index), edges.source.shape[1])
    _attend(terms(edges), view(logits), view(out))
    return out


def attend_backward(grad: Tensor, logits: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
    """From the (q, c) gradient of ``attend``, those of the logits, (q * k, g), and of e, (q * k, c)."""
    logits_grad, edges_grad = torch.empty_like(logits), grad.new_empty(len(logits), grad.shape[1])
    _attend_backward(terms(edges), view(logits), view(grad), view(logits_grad), view(edges_grad))
    return logits_grad, edges_grad


@inlined
def _softmax(logits: NDArray, at: int, k: int, weights: NDArray) -> None:
    """Of sixteen columns over k rows, from flat place ``at``."""
    most, total = lanes.load(logits, at), lanes.filled(0.0)
    for slot in range(1, k):
        most = lanes.maximum(most, lanes.load(logits, at + slot * logits.shape[1]))
    for slot in range(k):
        power = lane_maths.exp(lanes.load(logits, at + slot * logits.shape[1]) - most)
        lanes.store(weights, slot * WIDTH, power)
        total = total + power
    share = lane_maths.reciprocal(total)
    for slot in range(k):
        lanes.store(weights, slot * WIDTH, lanes.load(weights, slot * WIDTH) * share)


@threaded
def _attend(arrays: tuple, logits: NDArray, out: NDArray) -> None:
    (q, k), width, groups = arrays[0].shape, out.shape[1], logits.shape[1]
    for chunk in prange((q + CHUNK - 1) // CHUNK):
        weights = np.empty(k * WIDTH, np.float32)
        for i in range(chunk * CHUNK, min((chunk + 1) * CHUNK, q)):
            for group in range(0, groups, WIDTH):
                _softmax(logits, i * k * groups + group, k, weights)
                for channel in range(group, width, groups):
                    total = lanes.filled(0.0)
                    for slot in range(k):
                        total = total + value(arrays, i, slot, channel) * lanes.load(weights, slot * WIDTH)
                    lanes.store(out, i * width + channel, total)


@threaded
def _attend_backward(
    arrays: tuple, logits: NDArray, grad: NDArray, logits_grad: NDArray, edges_grad: NDArray
) -> None:
    (q, k), width, groups = arrays[0].shape, grad.shape[1], logits.shape[1]
    for chunk in prange((q + CHUNK - 1) // CHUNK):
        weights, pulls = np.empty(k * WIDTH, np.float32), np.empty(k * WIDTH, np.float32)
        for i in range(chunk * CHUNK, min((chunk + 1) * CHUNK, q)):
            for group in range(0, groups, WIDTH):
                _softmax(logits, i * k * groups + group, k, weights)
                mean = lanes.filled(0.0)
                for slot in range(k):
                    weight, pull = lanes.load(weights, slot * WIDTH), lanes.filled(0.0)
                    for channel in range(group, width, groups):
                        g = lanes.load(grad, i * width + channel)
                        pull = pull + g * value(arrays, i, slot, channel)
                        lanes.store(edges_grad, (i * k + slot) * width + channel, g * weight)
                    lanes.store(pulls, slot * WIDTH, pull)
                    mean = mean + pull * weight
                for slot in range(k):
                    change = (lanes.load(pulls, slot * WIDTH) - mean) * lanes.load(weights, slot * WIDTH)
                    lanes.store(logits_grad, (i * k + slot) * groups + group, change)
