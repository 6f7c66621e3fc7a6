"""A class for each whole scene, as in ModelNet. It trains the encoder alone."""

import numpy as np
import torch
from torch.nn import functional

from fractalgen.trainer import ops
from fractalgen.trainer.data.augment import AugmentConfig
from fractalgen.trainer.data.batch import Batch
from fractalgen.trainer.models.base import Backbone
from fractalgen.trainer.models.layers import Linear
from fractalgen.trainer.objectives.objective import Loss, Objective


class Classification(Objective):
    parts = ("stem", "encoder")

    def __init__(
        self, backbone: Backbone, augmentation: AugmentConfig, dtype: torch.dtype, classes: int
    ) -> None:
        super().__init__(backbone, augmentation, dtype)
        self.head = Linear(backbone.encoder_width, classes)

    def forward(self, batch: Batch, rng: np.random.Generator) -> Loss:
        encoding = self.backbone.encode(self.view(batch, rng))
        crops = ops.Graph(encoding.points[-1].owners().int()[:, None], len(batch.sizes))
        logits = self.head(ops.pool(encoding.features[-1], crops, "mean")).float()
        loss = functional.cross_entropy(logits, batch.scene_labels)
        return Loss(loss + encoding.penalty, (logits.argmax(1) == batch.scene_labels).float().mean())
