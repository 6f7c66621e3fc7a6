"""Coasts: sea cliffs, rocky shores, islets and beaches. Lengths are in metres."""

import numpy as np

from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain import landforms, relief
from fractalgen.generator.terrain.land import Land, Use

BEACH_CHANCE = 0.25
CLIFF_HEIGHT = (2.0, 50.0)
CLIFF_FACE = (0.8, 8.0)
ISLETS_CHANCE = 0.65
CHOP = (0.005, 0.2)


def shape_coast(land: Land, rng: Rng, uphill: float) -> None:
    """Put the sea, at height 0, on the downhill side of land that has its relief."""
    reach = min(land.width, 150)
    inland = land.along(uphill) + rng.uniform(-0.15, 0.3) * land.width
    inland += land.noise(rng, reach * rng.uniform(0.4, 1)) * (reach * rng.uniform(0.03, 0.2))
    hinterland = land.height - land.height.min()
    if rng.chance(BEACH_CHANCE):
        land.height[:] = 0
        landforms.dunes(land, rng, uphill)
        behind = np.clip((inland - rng.uniform(5, 30)) / 25, 0, 1)
        beach = np.minimum(inland * rng.log_uniform(0.02, 0.15), 3)
        land.height[:] = beach + (land.height + hinterland / 3) * behind
    else:
        if rng.chance(ISLETS_CHANCE):
            size = rng.log_uniform(12, 60)
            inland = np.maximum(inland, (land.noise(rng, size) - rng.uniform(0.3, 1.3)) * (size / 4))
        inland += land.noise(rng, 7) * rng.log_uniform(0.2, 1.5)
        top, face = rng.log_uniform(*CLIFF_HEIGHT) + hinterland / 2, rng.log_uniform(*CLIFF_FACE)
        rise = inland * face
        # Some cliffs have a sharp rim, and others round off into the land behind.
        height = np.minimum(rise, top) if rng.chance(0.5) else top * np.tanh(rise / top)
        land.height[:] = np.maximum(height, -rng.uniform(1, 5))
        landforms.broken_rock(land, rng, uphill)
        relief.roughen(land, rng, 0.3)
    sea = land.height <= 0
    land.use[sea] = Use.WATER
    np.copyto(land.height, land.noise(rng, rng.log_uniform(2, 15)) * rng.log_uniform(*CHOP), where=sea)
