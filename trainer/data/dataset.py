"""Shards as a torch data set, for another trainer."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from fractalgen.generator.io.shards import Shards


class SceneDataset(Dataset):
    """Whole scenes, each a dict of tensors.

    "xyz" is (n, 3) float32 in metres from "origin", the (3,) float64 lowest corner. "labels" is (n,) int64,
    the place in ``classes``, or -1. Each stored column follows by name, as int64 or float32.
    """

    def __init__(self, location: str | Path, split: str = "train") -> None:
        self.shards = Shards(location)
        self.shards.code_counts(split)  # refuses an unknown split
        self.classes, self._scenes = self.shards.manifest.classes, self.shards.manifest.splits[split]

    def __len__(self) -> int:
        return len(self._scenes)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        scene = self.shards.read(self._scenes[index])
        origin = scene.xyz.min(0) if len(scene) else np.zeros(3)
        named = {"labels": self.classes.indices(scene.codes), "xyz": scene.xyz - origin, **scene.columns}
        typed = {name: a.astype(np.float32 if a.dtype.kind == "f" else np.int64) for name, a in named.items()}
        return {name: torch.from_numpy(array) for name, array in (typed | {"origin": origin}).items()}
