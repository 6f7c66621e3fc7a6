"""Labels that allow sets of classes, for a model that is anchored to its initial predictions."""

import copy
from collections.abc import Collection, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fractalgen.generator.io.classes import IGNORED
from fractalgen.trainer.data.batch import Batch
from fractalgen.trainer.objectives.objective import Loss, Objective
from fractalgen.trainer.objectives.supervised import Supervised, class_rarity

_UNLABELLED_WEIGHT = 0.1
"""Of an unlabelled point beside labelled ones. It is low, since the initial model is wrong on some."""
_NEW_CLASS_WEIGHT = 0.1
"""Of the penalty on a new class at an unlabelled point of a class that the initial model mistakes it for."""
_RULED_OUT = -1e4


class Anchored(Objective):
    """Cross-entropy against the initial model's probabilities, restricted to the classes that a label allows.

    A label that allows one class is an ordinary label. One that allows several keeps the initial model's
    choice among them, and a point without a label keeps its whole prediction.

    Args:
        initial: The model to train. A frozen copy of it is the anchor.
        allowed: For each label, the classes that it allows.
        new: The classes that the anchor does not know.
        parents: The logits of the classes that it mistakes those for.
    """

    penalties: Tensor
    is_new: Tensor

    def __init__(
        self,
        initial: Supervised,
        allowed: Sequence[Collection[int]],
        new: Collection[int],
        parents: Sequence[int],
    ) -> None:
        super().__init__(initial.backbone, initial.augmentation, initial.dtype)
        self.head, self.class_weighting = initial.head, initial.class_weighting
        self._parents = sorted(set(parents))
        # The tuple keeps the anchor out of the parameters and the checkpoint.
        self._anchor = (copy.deepcopy(initial).requires_grad_(False).eval(),)
        classes = initial.logit_classes.tolist()
        is_new = torch.tensor([index in new for index in classes])
        ruled_out = torch.tensor([[index not in own for own in allowed] for index in classes])
        # The last column is that of ``IGNORED``, which is -1.
        penalties = _RULED_OUT * torch.cat([ruled_out, is_new[:, None]], 1).float()
        self.register_buffer("penalties", penalties, persistent=False)
        self.register_buffer("is_new", is_new, persistent=False)

    def train(self, mode: bool = True) -> Self:
        """It stays in evaluation mode: with BatchNorm frozen and no dropout, it starts at the anchor."""
        return super().train(False)

    def forward(self, batch: Batch, rng: np.random.Generator) -> Loss:
        inputs, labelled = self.view(batch, rng), batch.labels != IGNORED
        with torch.no_grad():
            anchor = self._anchor[0].to(batch.labels.device)
            initial = _logits(anchor.head(anchor.backbone(inputs)[0]))
            targets = (initial + self.penalties[:, batch.labels.long()]).softmax(0)
            weights = self._weights(batch, targets, labelled)
        features, penalty = self.backbone(inputs)
        logs = _logits(self.head(features)).log_softmax(0)
        losses = -(targets * logs).sum(0)
        if self._parents:
            excused = (1 - _NEW_CLASS_WEIGHT) * ~labelled * targets[self._parents].sum(0)
            losses = losses + excused * logs[~self.is_new].logsumexp(0)
        right = (logs.detach() * targets.ge(targets.amax(0))).amin(0) >= logs.detach().amax(0)
        return Loss(
            (losses * weights).sum() + penalty, (right & labelled).sum() / labelled.sum().clamp(min=1)
        )

    def _weights(self, batch: Batch, targets: Tensor, labelled: Tensor) -> Tensor:
        """(n,) weights that sum to 1, with an equal share for each crop.

        Among the points without a label, those of rare classes weigh more, as they are the first to be lost.
        """
        crops = len(batch.sizes)
        members, shares, rarity = class_rarity(targets, batch.points.owners(), crops, self.class_weighting)
        held = ((rarity / (rarity * shares).sum(0)) @ members * targets).sum(0)
        # A new class spreads to whatever nothing holds, so with one, only its parents are held loosely.
        loose = targets[self._parents].sum(0) if self._parents else 1.0
        weights = torch.where(labelled, 1.0, (1 - (1 - _UNLABELLED_WEIGHT) * loose) * held)
        return weights / ((members @ weights) @ members * crops)


def _logits(by_point: Tensor) -> Tensor:
    """(logits, n) float32."""
    return by_point.T.to(torch.float32, memory_format=torch.contiguous_format)
