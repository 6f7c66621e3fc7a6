"""A class for each point, by cross-entropy."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fractalgen.generator.io.classes import IGNORED
from fractalgen.trainer.data.augment import AugmentConfig
from fractalgen.trainer.data.batch import Batch
from fractalgen.trainer.models.base import Backbone
from fractalgen.trainer.models.layers import Linear
from fractalgen.trainer.objectives.objective import Loss, Objective

_LOGITS_A_POINT = 64
"""With more logits than this, the loss takes a sample of the points, so that its cost stays constant."""


class Supervised(Objective):
    """``logit_classes`` gives the class of each logit. A class with several sums their probabilities."""

    head: Linear
    logit_classes: Tensor

    def __init__(
        self,
        backbone: Backbone,
        augmentation: AugmentConfig,
        dtype: torch.dtype,
        logit_classes: Sequence[int],
    ) -> None:
        super().__init__(backbone, augmentation, dtype)
        self.head = Linear(backbone.width, len(logit_classes))
        self.register_buffer(
            "logit_classes", torch.tensor(logit_classes, dtype=torch.int32), persistent=False
        )

    def forward(self, batch: Batch, rng: np.random.Generator) -> Loss:
        features, penalty = self.backbone(self.view(batch, rng))
        stride = min(-(-len(self.logit_classes) // _LOGITS_A_POINT), len(features))
        sample = slice(int(rng.integers(stride)), None, stride)
        labels = batch.labels[sample]
        probabilities = logit_probabilities(self.head, features[sample])
        right = (probabilities * (self.logit_classes[:, None] == labels)).sum(0)
        labelled = labels != IGNORED
        count = labelled.sum().clamp(min=1)
        loss = -((right + math.exp(-30)).log() * labelled).sum() / count
        return Loss(loss + penalty, (right >= probabilities.detach().amax(0)).sum() / count)


def logit_probabilities(head: Linear, features: Tensor) -> Tensor:
    """(logits, n) float32. With the points along the last axis, a short softmax vectorises."""
    return head(features).T.to(torch.float32, memory_format=torch.contiguous_format).softmax(0)
