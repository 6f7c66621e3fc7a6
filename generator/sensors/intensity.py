"""Intensity: how much light each material reflects, and what a receiver of unknown gain makes of it.

The ranges overlap widely, as they do between wavelengths, seasons and countries, so that no class can be told
by its intensity alone.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.objects.site import BLOCK_FIELDS, CLASS_BITS, SurveyClass
from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.land import Use

LAND = {
    Use.WILD: (0.2, 0.55),
    Use.FIELD: (0.2, 0.6),
    Use.GARDEN: (0.25, 0.6),
    Use.STREET: (0.06, 0.35),
    Use.TRUNK: (0.06, 0.35),
    Use.WATER: (0.015, 0.25),
}
PAVING = (0.08, 0.45)
"""The range of reflectance of the other uses."""
OBJECTS = {
    SurveyClass.VEGETATION: (0.15, 0.5),
    SurveyClass.BUILDING: (0.06, 0.7),
    SurveyClass.VEHICLE: (0.03, 0.7),
    SurveyClass.FENCE: (0.08, 0.5),
    SurveyClass.POLE: (0.05, 0.45),
    SurveyClass.WIRE: (0.015, 0.15),
}
"""Each object draws from its class's range. Boulders are as bright as wild land, and bridges as streets."""
FULL_SCALES = {255: 0.45, 4_095: 0.25, 65_535: 0.3}
LINEAR_CHANCE = 0.55
_TABLE = 4096
"""Strengths, in thousandths of the light sent, from this one up all saturate the receiver."""


def land_reflectances(rng: Rng) -> NDArray[np.float64]:
    """One scene's reflectance for each ``Use``."""
    return np.array([rng.log_uniform(*LAND.get(use, PAVING)) for use in Use])


def with_reflectances(
    rng: Rng, blocks: NDArray[np.float64], land: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Give a reflectance, in place, to the rows of ``BLOCK_FIELDS`` whose material has none."""
    ranges = np.array([OBJECTS.get(kind, (land[Use.WILD],) * 2) for kind in SurveyClass])
    ranges[SurveyClass.BRIDGE] = land[Use.STREET] * np.array([0.8, 1.6])
    tags = blocks[:, BLOCK_FIELDS.index("tag")].astype(np.int64)
    low, high = ranges[tags & (2**CLASS_BITS - 1)].T
    by_object = rng.arrays.random(1024)[(tags >> CLASS_BITS) % 1024]
    drawn = low * (high / low) ** by_object * rng.arrays.uniform(0.85, 1.15, len(tags))
    reflectance = blocks[:, BLOCK_FIELDS.index("reflectance")]
    np.copyto(reflectance, drawn, where=reflectance == 0)
    return blocks


class Receiver(NamedTuple):
    """What turns the strength of an echo into the number in a file."""

    full_scale: int
    gain: float
    gamma: float  # 1 is linear, and a small one is close to decibels
    speckle: float  # the greatest relative error of one return
    drift: float  # the greatest relative change of gain between strips

    @classmethod
    def draw(cls, rng: Rng) -> "Receiver":
        return cls(
            full_scale=rng.choice(FULL_SCALES),
            gain=rng.log_uniform(0.4, 2),
            gamma=1.0 if rng.chance(LINEAR_CHANCE) else rng.log_uniform(0.2, 1.5),
            speckle=rng.log_uniform(0.06, 0.7),
            drift=rng.log_uniform(0.02, 0.5),
        )

    def record(self, rng: Rng, strength: NDArray[np.uint32]) -> NDArray[np.uint16]:
        """The intensities of one strip's (n,) echoes, whose strength is in thousandths."""
        light = np.arange(_TABLE) * (self.gain * (1 + rng.around(self.drift)) / 1000)
        levels = np.clip(light**self.gamma * self.full_scale, 1, self.full_scale).astype(np.uint16)
        speckle = rng.arrays.random(len(strength), np.float32) * (2 * self.speckle) + (1 - self.speckle)
        return levels.take((strength.astype(np.float32) * speckle).astype(np.intp), mode="clip")
