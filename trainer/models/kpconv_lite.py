"""KP-FCNN at a size for laptops."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from fractalgen.trainer import ops
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.inputs import Inputs, feature_widths
from fractalgen.trainer.models.base import Defaults, Encoding
from fractalgen.trainer.models.kpconv import SLOPE, Architecture, KPConv, UNet
from fractalgen.trainer.models.layers import ByFeature, Dense, Linear, Norm


class KPConvLite(UNet):
    """Narrower than KPConv, and a level deeper so that it sees across a roof in a sparse survey.

    Each point is told apart from the rest of its cell by its own features and offset, which is what
    separates grass from the ground under it.
    """

    ARCHITECTURE = Architecture(
        stem=32,
        widths=(32, 64, 96, 128, 192, 256),
        inner=(16, 32, 48, 64, 96, 96),
        blocks=(1, 1, 2, 2, 1, 1),
        decoder_blocks=(1, 1, 1, 1, 0),
        limits=(16, 20, 24, 24, 24, 24),
    )
    defaults: ClassVar = {
        **KPConv.defaults,
        "airborne": Defaults(cell=0.5, crop=256.0, points=24_000, features=("heights", "walls", "returns")),
    }
    block_points = 600_000
    training_bytes = 8_000
    width = 32

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, self.ARCHITECTURE)
        self.stem["points"] = ByFeature(feature_widths(spec) | {"offset": 3}, self.width)
        self.decoder["cell"] = Linear(self.ARCHITECTURE.widths[0], self.width, bias=False)
        self.decoder["join"] = Norm(self.width, SLOPE)
        self.decoder["hidden"] = Dense(self.width, self.width, SLOPE)

    def decode(self, inputs: Inputs, encoding: Encoding) -> Tensor:
        offsets = (inputs.points.xyz - ops.gather(inputs.cells.xyz, inputs.parents).squeeze(1)) * (
            4 / self.spec.cell
        )
        own = self.stem["points"](torch.cat([inputs.point_features, offsets.to(inputs.features.dtype)], 1))
        cell = ops.gather(self.decoder["cell"](self.cell_features(encoding)), inputs.parents).squeeze(1)
        return self.decoder["hidden"](self.decoder["join"](own, cell))

    def decoding(self) -> list[nn.Module]:
        return [self.decoder, self.stem["points"]]


BACKBONE = KPConvLite
