"""PointNet (Qi et al. 2017): one network for every point, and a maximum over the cloud.

``out[i] = g(f(x[i]), max over j of h(f(x[j])))``. Two smaller PointNets predict matrices for each cloud,
which turn its positions and its 64-wide features.
"""

import torch
from torch import Tensor, nn

from fractalgen.trainer import ops
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.inputs import Inputs
from fractalgen.trainer.models.base import Backbone, Encoding
from fractalgen.trainer.models.cells import BLOCK_DEFAULTS, placed, placed_widths
from fractalgen.trainer.models.layers import ByFeature, Dense, DenseMax, DenseWithCloud, Linear, Norm

LOCAL, MIDDLE, GLOBAL = 64, 128, 1024
ORTHOGONALITY = 0.001
"""The weight of ``|I - A A^T|^2`` in the loss, for the features' matrix A."""


class _First(nn.Module):
    """``Dense`` over the input features."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.linear, self.norm = ByFeature(placed_widths(spec), LOCAL), Norm(LOCAL, 0.0)
        self.bias = nn.Parameter(torch.zeros(LOCAL))

    def forward(self, values: Tensor) -> Tensor:
        return self.norm(ops.linear(values, self.linear.weight.T, self.bias))


class _Transform(nn.Module):
    """From (n, 64) features, a float32 matrix for each cloud, which starts as the identity."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.middle = Dense(LOCAL, MIDDLE, 0.0, bias=True)
        self.pool = DenseMax(MIDDLE, GLOBAL, 0.0, bias=True)
        self.hidden = nn.Sequential(Dense(GLOBAL, 512, 0.0, bias=True), Dense(512, 256, 0.0, bias=True))
        self.change = Linear(256, size * size)
        for parameter in self.change.parameters():
            nn.init.zeros_(parameter)

    def forward(self, values: Tensor, offsets: Tensor) -> Tensor:
        change = self.change(self.hidden(self.pool(self.middle(values), offsets).float()))
        return change.view(-1, self.size, self.size) + torch.eye(self.size, device=values.device)


def _turned(values: Tensor, matrices: Tensor, sizes: list[int]) -> Tensor:
    return torch.cat([ops.linear(*pair) for pair in zip(values.split(sizes), matrices, strict=True)])


class PointNet(Backbone):
    defaults = BLOCK_DEFAULTS
    width, encoder_width = 128, GLOBAL
    stem: nn.ModuleDict
    encoder: nn.ModuleDict
    decoder: nn.ModuleDict

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.stem = nn.ModuleDict({"transform": _First(spec), "trunk": _First(spec)})
        self.encoder = nn.ModuleDict(
            {
                "turn_positions": _Transform(3),
                "before_turning": Dense(LOCAL, LOCAL, 0.0, bias=True),
                "turn_features": _Transform(LOCAL),
                "middle": Dense(LOCAL, MIDDLE, 0.0, bias=True),
                "pool": DenseMax(MIDDLE, GLOBAL, 1.0, bias=True),
            }
        )
        hidden = nn.Sequential(Dense(512, 256, 0.0, bias=True), Dense(256, self.width, 0.0, bias=True))
        self.decoder = nn.ModuleDict(
            {"join": DenseWithCloud(LOCAL + GLOBAL, 512, 0.0, bias=True), "hidden": hidden}
        )

    def encode(self, inputs: Inputs) -> Encoding:
        (values, centroids), offsets, parts = placed(inputs, self.spec), inputs.cells.offsets, self.encoder
        sizes = offsets.diff().tolist()
        turn = parts["turn_positions"](self.stem["transform"](values), offsets)
        values = self.stem["trunk"](torch.cat([_turned(values[:, :3], turn, sizes), values[:, 3:]], 1))
        turn = parts["turn_features"](parts["before_turning"](values), offsets)
        values = _turned(values, turn, sizes)
        skew = turn @ turn.mT - torch.eye(LOCAL, device=turn.device)
        return Encoding(
            points=[inputs.cells, centroids],
            features=[values, parts["pool"](parts["middle"](values), offsets)],
            penalty=ORTHOGONALITY * skew.square().sum((1, 2)).mean(),
        )

    def decode(self, inputs: Inputs, encoding: Encoding) -> Tensor:
        values = self.decoder["hidden"](self.decoder["join"](*encoding.features, inputs.cells.offsets))
        return ops.gather(values, inputs.parents).squeeze(1)


BACKBONE = PointNet
