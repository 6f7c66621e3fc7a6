"""A scene before it is scanned: land, and tables of the blocks and plants that stand on it."""

from array import array
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.footprint import Footprint
from fractalgen.generator.terrain.land import Land


class SurveyClass(IntEnum):
    """The classes of a survey scene, by raw code."""

    GROUND = 0
    VEGETATION = 1
    BUILDING = 2
    WATER = 3
    VEHICLE = 4
    FENCE = 5
    POLE = 6
    WIRE = 7
    BRIDGE = 8
    NOISE = 9


class Form(IntEnum):
    """How a plant grows."""

    BROADLEAF = 0
    CONIFER = 1
    COLUMN = 2
    PARASOL = 3
    SHRUB = 4
    PALM = 5
    EVERGREEN = 6  # a broadleaf of closed forest, with a dense and shallow crown
    THICKET = 7  # a dense evergreen shrub


TEMPERATE = {Form.BROADLEAF: 0.68, Form.CONIFER: 0.2, Form.COLUMN: 0.05, Form.PARASOL: 0.07}


CLASS_BITS = 4
"""A tag is an instance number shifted left by this, plus a ``SurveyClass``."""
FOOTING = 1.0
"""Metres that things standing on the ground reach into it."""
FEWEST_HITS = 0.25
"""Details that fewer pulses than this would hit are left out."""


class Material(NamedTuple):
    """What a pulse does on meeting a block."""

    opacity: float  # chance that it ends there
    echo: float  # chance of a return
    give: float = 0.0  # mean metres that it sinks in first
    reflectance: float = 0.0  # from 0 to 1 in the near infrared; at 0, each object draws its own by class


SOLID = Material(opacity=1.0, echo=1.0)
DARK = Material(opacity=1.0, echo=0.2)
GLASS = Material(opacity=0.5, echo=0.65)
RAILING = Material(opacity=0.15, echo=0.5)

BLOCK_FIELDS = (
    *Footprint._fields, "base", "eave", "top", "side_pitch", "end_pitch", "rise_along", "rise_across",
    "rounded", *Material._fields, "tag",
)  # fmt: skip


class Site:
    """What the functions of this package add to.

    Attributes:
        density: Pulses per square metre, which decides how small a detail is worth making.
        trees: The forms of tree that grow in this climate, with their shares.
    """

    def __init__(self, land: Land, rng: Rng, density: float) -> None:
        self.land, self.rng, self.density = land, rng, density
        self.trees = TEMPERATE
        self._blocks = array("d")
        self._block_tables: list[NDArray[np.float64]] = []
        self._plants = array("d")
        self._instances = 0

    def tag(self, kind: SurveyClass) -> int:
        """The tag of a new object."""
        self._instances += 1
        return (self._instances << CLASS_BITS) + kind

    def tags(self, kind: SurveyClass, count: int) -> NDArray[np.int64]:
        self._instances += count
        return (np.arange(self._instances - count + 1, self._instances + 1) << CLASS_BITS) + int(kind)

    def shows(self, area: float) -> bool:
        """Whether the scan can see a detail of this many square metres."""
        return area * self.density > FEWEST_HITS

    def block(
        self,
        footprint: Footprint,
        base: float,
        top: float,
        tag: int,
        *,
        eave: float = 0.0,
        pitch: tuple[float, float] = (0.0, 0.0),
        rise: tuple[float, float] = (0.0, 0.0),
        rounded: bool = False,
        material: Material = SOLID,
    ) -> None:
        """Add a convex solid, the one shape that everything but foliage is made of.

        Args:
            base, top: Heights of the flat underside and the flat top.
            eave, pitch: Above ``eave``, the sides and the ends lean in at these gradients; 0 is upright.
            rise: Gradients along and across that tilt the whole solid.
            rounded: Cut it to the ellipse inside the footprint.
        """
        self._blocks.fromlist([*footprint, base, eave, top, *pitch, *rise, rounded, *material, tag])

    def stand(
        self,
        footprint: Footprint,
        height: float,
        tag: int,
        *,
        rounded: bool = False,
        material: Material = SOLID,
    ) -> None:
        """Add an upright block on the ground."""
        level = self.land.level(footprint)
        self.block(footprint, level - FOOTING, level + height, tag, rounded=rounded, material=material)

    def add_blocks(self, **fields: NDArray | float) -> None:
        """Add many blocks, by ``BLOCK_FIELDS``."""
        self._block_tables.append(table(BLOCK_FIELDS, **fields))

    def plant(self, footprint: Footprint, height: float, form: Form) -> None:
        """Add a plant at the footprint's centre. It takes root once the earthworks are done."""
        self._plants.fromlist([footprint.x, footprint.y, height, form])

    def add_plants(self, x: NDArray, y: NDArray, height: NDArray, form: NDArray) -> None:
        self._plants.frombytes(np.column_stack([x, y, height, form]).astype(np.float64).tobytes())

    def keep_plants(self, which: NDArray[np.bool_]) -> None:
        """Keep only these rows of ``plants()``."""
        self._plants = array("d", self.plants()[which].tobytes())

    def blocks(self) -> NDArray[np.float64]:
        """(n, len(BLOCK_FIELDS))."""
        return np.concatenate([np.array(self._blocks).reshape(-1, len(BLOCK_FIELDS)), *self._block_tables])

    def plants(self) -> NDArray[np.float64]:
        """(n, 4): x, y, height and ``Form``."""
        return np.array(self._plants).reshape(-1, 4)


def table(names: tuple[str, ...], **fields: NDArray | float) -> NDArray[np.float64]:
    """(n, len(names)) from named columns; those not given are 0."""
    rows = np.zeros((np.size(fields["x"]), len(names)))
    for name, column in fields.items():
        rows[:, names.index(name)] = column
    return rows
