"""How ragged clouds, and the links between their points, lie in tensors."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

MISSING = -1
"""Fills a row of neighbours that is shorter than its table is wide."""

Reduction = Literal["sum", "mean", "min", "max"]


class Points(NamedTuple):
    """Clouds end to end. No operation links points of different clouds.

    Attributes:
        xyz: (n, 3) float32, contiguous, in metres from the origin of the cloud's grids.
        offsets: (clouds + 1,) int64; cloud i is ``xyz[offsets[i]:offsets[i + 1]]``.
    """

    xyz: Tensor
    offsets: Tensor

    def owners(self) -> Tensor:
        """The cloud of each point: (n,) int64."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=len(self.xyz))


class Lists(NamedTuple):
    """Lists of row numbers, end to end.

    Attributes:
        starts: (lists + 1,) int64; list i is ``rows[starts[i]:starts[i + 1]]``.
        rows: int32. ``MISSING`` may end a list, and is skipped.
    """

    starts: Tensor
    rows: Tensor
