"""What the backbones without kernel points read from the cells.

They open with a linear layer and a batch norm, which would erase the constant channel, so it is left out.
"""

import torch
from torch import Tensor

from fractalgen.trainer import ops
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features import Inputs, feature_widths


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
