"""What every backbone provides."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from fractalgen.generator.io.scene import Scale
from fractalgen.trainer import ops
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.inputs import Inputs


@dataclass(kw_only=True, eq=False)
class Encoding:
    """The encoder's output at each level, finest first, and any loss that the backbone adds of its own."""

    points: list[ops.Points]
    features: list[Tensor]
    penalty: Tensor | float = 0.0


class Defaults(NamedTuple):
    """A backbone's default values for these fields of ``ModelSpec``, at one scale."""

    cell: float
    crop: float
    points: int
    features: tuple[str, ...]


class Backbone(nn.Module):
    """A network that gives each input point a feature; an objective adds the head.

    All parameters lie in three parts. Those whose shape depends on the input features are ``ByFeature``
    weights in the stem.
    """

    defaults: ClassVar[Mapping[Scale, Defaults]]
    local: ClassVar[bool] = False
    """Whether a point's feature depends only on its surroundings, so that blocks may have any size."""
    block_points: ClassVar[int] = 150_000
    """The most points in an inference block of a local backbone."""
    frozen_share: ClassVar[float] = 0.3
    """The last share of a run, in which BatchNorm statistics are frozen. Otherwise a backbone can come to
    rely on the statistics of the few crops in a batch, which inference does not have."""
    period: ClassVar[int] = 32
    """All its grids repeat after this many cells. Blocks are moved by multiples of it, so they share them."""
    training_bytes: ClassVar[int] = 32_000
    """The memory that training needs for each input point: twice that in bfloat16, so that float32 fits."""

    stem: nn.Module
    encoder: nn.Module
    decoder: nn.Module
    width: int
    """Channels of ``decode``."""
    encoder_width: int
    """Channels of the encoding's last level."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec

    def encode(self, inputs: Inputs) -> Encoding:
        raise NotImplementedError

    def decode(self, inputs: Inputs, encoding: Encoding) -> Tensor:
        """(input points, width)."""
        raise NotImplementedError

    def decoding(self) -> list[nn.Module]:
        """The modules that only ``decode`` uses."""
        return [self.decoder]

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor | float]:
        """Each input point's feature, and the backbone's penalty."""
        encoding = self.encode(inputs)
        return self.decode(inputs, encoding), encoding.penalty
