"""The nearest points in feature space on the CPU: tiles of a matrix product, and a selection on each."""

from itertools import pairwise

import numpy as np
import torch
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from fractalgen.trainer.ops.cpu import lanes
from fractalgen.trainer.ops.cpu.arrays import threaded, view
from fractalgen.trainer.ops.cpu.lanes import WIDTH
from fractalgen.trainer.ops.layout import MISSING

_TILE_ROWS = 128
"""For each thread."""
_NOWHERE = -1e30
"""The score of the columns that fill a row to whole groups."""


def search_features(values: Tensor, offsets: Tensor, k: int) -> Tensor:
    """For each row of (n, c) values, the ``k`` nearest rows of its cloud, itself included: (n, k) int32.

    Nearest first, the lower row first among equals, and ``MISSING`` last in a cloud of fewer. Row j is
    ranked for row i by ``values[i] @ values[j] - |values[j]|^2 / 2`` in float32, so near ties may swap.
    """
    found, groups = np.full((len(values), k), MISSING, np.int32), 2 * WIDTH * -(-k // (2 * WIDTH))
    height = _TILE_ROWS * torch.get_num_threads()
    for lo, hi in pairwise(offsets.tolist()):
        cloud = values[lo:hi].float()
        queries = torch.cat([cloud, cloud.new_ones(hi - lo, 1)], 1)
        known = cloud.new_zeros(queries.shape[1], hi - lo + (lo - hi) % groups)
        known[:-1, : hi - lo], known[-1, : hi - lo] = cloud.T, cloud.square().sum(1) / -2
        known[-1, hi - lo :] = _NOWHERE
        for start in range(0, hi - lo, height):
            scores = queries[start : start + height] @ known
            _best(view(scores), groups, lo, hi - lo, found[lo + start :])
    return torch.from_numpy(found)


@threaded
def _best(scores: NDArray, groups: int, first_row: int, size: int, found: NDArray) -> None:
    """The k-th best of the maxima of interleaved groups is a bar that little more than k columns pass."""
    width, k = scores.shape[1], min(found.shape[1], size)
    for i in prange(len(scores)):
        best = np.empty(groups, np.float32)
        for group in range(0, groups, 2 * WIDTH):
            low, high = lanes.filled(_NOWHERE), lanes.filled(_NOWHERE)
            for at in range(i * width + group, (i + 1) * width, groups):
                low = lanes.maximum(lanes.load(scores, at), low)
                high = lanes.maximum(lanes.load(scores, at + WIDTH), high)
            lanes.store(best, group, low)
            lanes.store(best, group + WIDTH, high)
        bar = np.float32(np.inf)
        for group in range(groups):
            better = 0
            for at in range(0, groups, WIDTH):
                better += lanes.count(lanes.below(best[group], lanes.load(best, at)))
            bar = min(bar, best[group] if better < k else bar)
        held = 0
        for at in range(0, size, WIDTH):
            passed = ~lanes.below(lanes.load(scores, i * width + at), bar) & (
                (1 << min(size - at, WIDTH)) - 1
            )
            while passed:
                column = at + lanes.first(passed)
                passed &= passed - 1
                slot, score = held, scores[i, column]
                while slot and best[slot - 1] < score:
                    if slot < k:
                        best[slot], found[i, slot] = best[slot - 1], found[i, slot - 1]
                    slot -= 1
                if slot < k:
                    best[slot], found[i, slot] = score, first_row + column
                held = min(held + 1, k)
