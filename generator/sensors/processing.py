"""What is done to a survey between the sensor and the file: clipping, thinning and lost columns. Metres."""

import math
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Scene
from fractalgen.generator.objects.site import SurveyClass
from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.land import Land

Step = Callable[[Rng, Scene, Land], Scene]
"""Returns the processed scene, and may change the one that it is given."""

CUT_OUTLINE_CHANCE = 0.12
NOTCH_CHANCE = 0.04
CORRIDOR_CHANCE = 0.03
GAP_CHANCE = 0.12
NO_INTENSITY_CHANCE = 0.3
LOST_RETURNS_CHANCE = (0.12, 0.35)
"""In other surveys, and in sparse ones, which are older."""


def clipped(rng: Rng, scene: Scene, width: float) -> Scene:
    """Cut some tiles to a polygon or a corridor, as at the edge of a survey, and leave a gap in some."""
    x, y, keep = scene.xyz[:, 0], scene.xyz[:, 1], np.ones(len(scene), np.bool_)

    def across() -> NDArray[np.float64]:
        yaw = rng.angle()
        return x * (math.cos(yaw) / width) + y * (math.sin(yaw) / width)

    if rng.chance(CUT_OUTLINE_CHANCE):
        for _ in range(rng.count(1, 3)):
            keep &= across() < rng.uniform(0.15, 0.5)
    if rng.chance(NOTCH_CHANCE):
        keep &= (across() < rng.uniform(-0.1, 0.3)) | (across() < rng.uniform(-0.1, 0.3))
    if rng.chance(CORRIDOR_CHANCE):
        keep &= np.abs(across()) < rng.uniform(0.12, 0.35)
    if rng.chance(GAP_CHANCE):
        band = np.abs(across() - rng.around(0.4)) < rng.log_uniform(0.01, 0.1)
        keep &= ~(band & (np.abs(across() - rng.around(0.3)) < rng.log_uniform(0.05, 1)))
    return scene if keep.all() else scene.take(keep)


def first_returns(rng: Rng, scene: Scene, land: Land) -> Scene:
    return scene.take(scene.columns["return_number"] == 1)


def last_returns(rng: Rng, scene: Scene, land: Land) -> Scene:
    return scene.take(scene.columns["return_number"] == scene.columns["number_of_returns"])


def voxel_thinned(rng: Rng, scene: Scene, land: Land) -> Scene:
    """One point for each cube, which thins surfaces more than foliage."""
    cells = np.floor(scene.xyz / (_spacing(scene, land) * rng.uniform(0.8, 1.6))).astype(np.int64)
    return scene.take(np.sort(np.unique(cells @ (1, 2**20, 2**40), return_index=True)[1]))


def gridded(rng: Rng, scene: Scene, land: Land) -> Scene:
    """The lowest or the highest point of each cell, which may be moved to the cell's centre."""
    cell = _spacing(scene, land) * rng.uniform(1, 1.6)
    scene = scene.take(np.argsort(scene.xyz[:, 2] * rng.sign(), kind="stable"))
    cells = np.floor(scene.xyz[:, :2] / cell).astype(np.int64)
    rows = np.unique(cells @ (1, 2**20), return_index=True)[1]
    scene = scene.take(rows)
    if rng.chance(0.6):
        scene.xyz[:, :2] = (cells[rows] + 0.5) * cell
    return scene


def ground_thinned(rng: Rng, scene: Scene, land: Land) -> Scene:
    """Only some of the ground, as when a file keeps its key points."""
    kept = rng.arrays.random(len(scene)) < rng.log_uniform(0.15, 0.6)
    return scene.take(kept | (scene.codes != int(SurveyClass.GROUND)))


def height_normalised(rng: Rng, scene: Scene, land: Land) -> Scene:
    """Heights above the ground in place of elevations, as foresters keep them."""
    scene.xyz[:, 2] -= land.levels(scene.xyz[:, 0], scene.xyz[:, 1])
    if rng.chance(0.7):
        scene.xyz[scene.codes == int(SurveyClass.GROUND), 2] = 0
    return scene


def rounded(rng: Rng, scene: Scene, land: Land) -> Scene:
    """Coordinates that went through single precision or a text file with one decimal."""
    step = np.array(rng.choice({(0.1, 0.1, 0.1): 1, (0.03, 0.5, 0.01): 1, (0.06, 0.25, 0.01): 1}))
    scene.xyz[:] = np.round(scene.xyz / step) * step
    return scene


STEPS: Mapping[Step, float] = {
    first_returns: 0.02, last_returns: 0.03, voxel_thinned: 0.04, gridded: 0.025, ground_thinned: 0.015,
    height_normalised: 0.025, rounded: 0.03,
}  # fmt: skip
"""The chance of each step in a scene."""


def processed(rng: Rng, scene: Scene, land: Land, sparse: bool) -> Scene:
    """Take some of the ``STEPS``, and lose the return numbers or set them all alike in some scenes."""
    for step, chance in STEPS.items():
        if len(scene) and rng.chance(chance):
            scene = step(rng, scene, land)
    if rng.chance(LOST_RETURNS_CHANCE[sparse]):
        number, returns = rng.choice({(0, 0): 5, (1, 1): 4, (1, 0): 0.5, (1, 2): 0.25, (4, 4): 0.25})
        scene.columns["return_number"][:], scene.columns["number_of_returns"][:] = number, returns
    return scene


def _spacing(scene: Scene, land: Land) -> float:
    return land.width / math.sqrt(len(scene))
