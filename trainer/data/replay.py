"""A survey's crops with generated ones among them, which show a model what the survey lacks."""

import math
from dataclasses import dataclass

import numpy as np

from fractalgen.generator.io.classes import IGNORED
from fractalgen.generator.io.scene import COLUMNS
from fractalgen.trainer.data.batch import Crop
from fractalgen.trainer.data.crops import Crops


@dataclass(frozen=True, kw_only=True, eq=False)
class ReplayedCrops(Crops):
    """An evenly spread ``share`` of the crops comes from ``generated``, and has no labels."""

    generated: Crops
    share: float

    def __getitem__(self, number: int) -> Crop:
        replayed = math.floor(number * self.share)
        if math.floor((number + 1) * self.share) > replayed:
            crop = self.generated[replayed]
            crop.labels[:] = IGNORED
        else:
            crop = super().__getitem__(number - replayed)
        blank = {name: np.zeros(len(crop.xyz), _kind(name)) for name in self.columns}
        return crop._replace(columns=blank | dict(crop.columns))


def _kind(column: str) -> type[np.generic]:
    return np.float32 if column == "intensity" else COLUMNS[column]
