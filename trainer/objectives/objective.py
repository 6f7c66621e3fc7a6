"""What every training objective provides."""

from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fractalgen.trainer.data.augment import AugmentConfig, augment
from fractalgen.trainer.data.batch import Batch
from fractalgen.trainer.features import declared
from fractalgen.trainer.features.inputs import Inputs
from fractalgen.trainer.models.base import Backbone


class Loss(NamedTuple):
    """The loss of a batch, and the share of right answers for the log."""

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
        changes = [feature.augment for feature in declared(spec.features) if feature.augment]
        return Inputs(augment(batch, self.augmentation, spec.cell, rng, changes), spec, self.dtype)

    def forward(self, batch: Batch, rng: np.random.Generator) -> Loss:
        raise NotImplementedError
