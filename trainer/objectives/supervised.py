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
_RAREST_SHARE = 0.002
"""Classes that are rarer than this in a crop weigh hardly more."""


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
        class_weighting: float = 0.0,
    ) -> None:
        super().__init__(backbone, augmentation, dtype)
        self.head, self.class_weighting = Linear(backbone.width, len(logit_classes)), class_weighting
        self.register_buffer(
            "logit_classes", torch.tensor(logit_classes, dtype=torch.int32), persistent=False
        )

    def forward(self, batch: Batch, rng: np.random.Generator) -> Loss:
        features, penalty = self.backbone(self.view(batch, rng))
        stride = min(-(-len(self.logit_classes) // _LOGITS_A_POINT), len(features))
        sample = slice(int(rng.integers(stride)), None, stride)
        labels = batch.labels[sample]
        probabilities = logit_probabilities(self.head, features[sample])
        allowed, labelled = (self.logit_classes[:, None] == labels).float(), labels != IGNORED
        right = (probabilities * allowed).sum(0)
        accuracy = (right >= probabilities.detach().amax(0)).sum() / labelled.sum().clamp(min=1)
        weights = labelled.float()
        if self.class_weighting:
            by_logit = self._logit_weights(allowed, batch.points.owners()[sample], len(batch.sizes))
            weights = (by_logit * allowed).amax(0)
            right = right * weights / (probabilities * by_logit).sum(0)
        loss = -((right + math.exp(-30)).log() * weights).sum() / weights.sum().clamp(min=1)
        return Loss(loss + penalty, accuracy)

    def _logit_weights(self, allowed: Tensor, crops: Tensor, count: int) -> Tensor:
        """(logits, n): the weight that each class has in each point's crop.

        The loss scales the probabilities by the same weights (logit adjustment), so rare classes get more of
        the gradient and the model's own probabilities still do not favour them.
        """
        members, _, rarity = class_rarity(allowed, crops, count, self.class_weighting)
        return rarity @ members


def class_rarity(targets: Tensor, crops: Tensor, count: int, power: float) -> tuple[Tensor, Tensor, Tensor]:
    """From (logits, n) targets and each point's crop: the (count, n) members of each crop, and each class's
    (logits, count) share of it and weight in it."""
    members = (torch.arange(count, device=crops.device)[:, None] == crops).float()
    shares = targets @ members.T / members.sum(1).clamp(min=1)
    return members, shares, (shares + _RAREST_SHARE) ** -power


def logit_probabilities(head: Linear, features: Tensor) -> Tensor:
    """(logits, n) float32. With the points along the last axis, a short softmax vectorises."""
    return head(features).T.to(torch.float32, memory_format=torch.contiguous_format).softmax(0)
