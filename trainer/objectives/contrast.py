"""Learning without labels, by matching points between two views of a crop.

PointContrast (Xie et al. 2020) contrasts each match with all others of the batch. Contrastive Scene Contexts
(Hou et al. 2021) does so within each crop and each part of the space around the anchor, and averages.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fractalgen.trainer import ops
from fractalgen.trainer.data.augment import AugmentConfig
from fractalgen.trainer.data.batch import Batch
from fractalgen.trainer.models.base import Backbone
from fractalgen.trainer.models.layers import Linear
from fractalgen.trainer.objectives.objective import Loss, Objective

WIDTH = 32
PAIRS = 4096
TEMPERATURE = 0.4
MATCH_CELLS = 1.5
NEVER_NEGATIVE_CELLS = 2.0
NEAR_CELLS = 20.0

_KEPT = 0.7
"""The share of a crop's points in each view, so that the two are different samples of its surfaces."""


class _Matches(NamedTuple):
    """For p pairs: (p, WIDTH) unit features from each view, and the anchors' (p, 3) places and (p,) crops."""

    anchors: Tensor
    others: Tensor
    xyz: Tensor
    crops: Tensor


class PointContrast(Objective):
    def __init__(self, backbone: Backbone, augmentation: AugmentConfig, dtype: torch.dtype) -> None:
        super().__init__(backbone, augmentation, dtype)
        self.head = Linear(backbone.width, WIDTH)

    def forward(self, batch: Batch, rng: np.random.Generator) -> Loss:
        kept = torch.from_numpy(rng.random((2, sum(batch.sizes))) < _KEPT).to(batch.labels.device)
        kept[:, batch.points.offsets[:-1]] = True  # so that every crop has a match
        first, second = batch.select(kept[0]), batch.select(kept[1])
        nearest = ops.neighbours(first.points, second.points, 1, MATCH_CELLS * self.backbone.spec.cell).index[
            :, 0
        ]
        matched = (nearest != ops.MISSING).nonzero()[:, 0]
        rows = matched[np.sort(rng.choice(len(matched), min(PAIRS, len(matched)), replace=False))]
        (anchors, penalty), (others, other_penalty) = (
            self.backbone(self.view(view, rng)) for view in (first, second)
        )
        matches = _Matches(
            functional.normalize(self.head(anchors[rows]).float()),
            functional.normalize(self.head(others[nearest[rows]]).float()),
            first.points.xyz[rows],
            first.points.owners()[rows],
        )
        loss, accuracy = self.contrast(matches)
        return Loss(loss + penalty + other_penalty, accuracy)

    def contrast(self, matches: _Matches) -> Loss:
        return _info_nce(matches.anchors @ matches.others.T / TEMPERATURE)


class SceneContexts(PointContrast):
    """Four parts: above or below the anchor, and near or far."""

    def contrast(self, matches: _Matches) -> Loss:
        sizes, losses = matches.crops.unique_consecutive(return_counts=True)[1].tolist(), []
        for anchors, others, xyz in zip(*(tensor.split(sizes) for tensor in matches[:3]), strict=True):
            logits = anchors @ others.T / TEMPERATURE
            cells = torch.cdist(xyz, xyz) / self.backbone.spec.cell
            part = (xyz[:, 2] > xyz[:, 2:]) * 2 + (cells > NEAR_CELLS)
            own = torch.eye(len(xyz), dtype=torch.bool, device=xyz.device)
            for i in range(4):
                counted = own | ((part == i) & (cells > NEVER_NEGATIVE_CELLS))
                losses.append(_info_nce(logits.masked_fill(~counted, -torch.inf)))
        return Loss(*(torch.stack(values).mean() for values in zip(*losses, strict=True)))


def _info_nce(logits: Tensor) -> Loss:
    """Each row's right answer is on the diagonal."""
    right = torch.arange(len(logits), device=logits.device)
    return Loss(functional.cross_entropy(logits, right), (logits.diagonal() >= logits.amax(1)).float().mean())
