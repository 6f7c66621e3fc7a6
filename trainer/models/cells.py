"""What the backbones without kernel points read from the cells.

They open with a linear layer and BatchNorm, which would erase the constant channel, so it is left out.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from fractalgen.generator.io.scene import Scale
from fractalgen.trainer import ops
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.inputs import Inputs, feature_widths
from fractalgen.trainer.models.base import Defaults

BLOCK_DEFAULTS: Mapping[Scale, Defaults] = {
    "airborne": Defaults(cell=0.25, crop=32.0, points=8192, features=("heights", "returns", "xyz")),
    "indoor": Defaults(cell=0.04, crop=1.5, points=8192, features=("heights", "colour", "xyz")),
    "objects": Defaults(cell=0.08, crop=8.0, points=8192, features=("heights", "xyz")),
}
"""Small blocks, as PointNet and its successors were published with."""


def varying_widths(spec: ModelSpec) -> dict[str, int]:
    """The channels of ``varying``."""
    return {name: width for name, width in feature_widths(spec).items() if name != "one" or not spec.features}


def varying(inputs: Inputs, spec: ModelSpec) -> Tensor:
    """The cells' features without the constant, unless it is the only one."""
    return inputs.features[:, 1:] if spec.features else inputs.features


def placed_widths(spec: ModelSpec) -> dict[str, int]:
    """The channels of ``placed``."""
    return {"position": 3} | {name: width for name, width in feature_widths(spec).items() if name != "one"}


def placed(inputs: Inputs, spec: ModelSpec) -> tuple[Tensor, ops.Points]:
    """The cells' features, for a model that sees geometry only through them, and each cloud's centroid.

    In place of the constant is the position from the centroid, in half crop widths.
    """
    xyz, offsets = inputs.cells
    centroids = ops.segment(xyz, offsets, "mean").contiguous()
    position = (xyz - ops.gather(centroids, ops.members(offsets, len(xyz))).squeeze(1)) * (2 / spec.crop)
    features = torch.cat([position.to(inputs.features.dtype), inputs.features[:, 1:]], 1)
    return features, ops.Points(centroids, torch.arange(len(offsets), device=offsets.device))
