"""What every training objective provides."""

from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fractalgen.trainer.data.augment import AugmentConfig, augment
from fractalgen.trainer.data.batch import Batch
from fractalgen.trainer.features import Inputs, inputs
from fractalgen.trainer.models.backbone import Backbone


class Outcome(NamedTuple):
    loss: Tensor
    accuracy: Tensor


class Objective(nn.Module):
    """A backbone, the head that this objective puts on it, and a loss."""

    parts: ClassVar[tuple[str, ...]] = ("stem", "encoder", "decoder")
    """The parts of the backbone that it trains."""

    head: nn.Module

    def __init__(self, backbone: Backbone, augmentation: AugmentConfig, dtype: torch.dtype) -> None:
        super().__init__()
        self.backbone, self.augmentation, self.dtype = backbone, augmentation, dtype

    def view(self, batch: Batch, rng: np.random.Generator) -> Inputs:
        """The batch as the backbone sees it, augmented."""
        spec = self.backbone.spec
        return inputs(augment(batch, self.augmentation, spec.cell, rng), spec, self.dtype)

    def forward(self, batch: Batch, rng: np.random.Generator) -> Outcome:
        raise NotImplementedError
