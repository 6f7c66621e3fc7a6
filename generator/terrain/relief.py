"""The lie of the land: eroded fractal relief, from flat to alpine."""

import math
from typing import Literal

import numpy as np

from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.erosion import hydraulic_erosion, thermal_erosion
from fractalgen.generator.terrain.fbm import fbm
from fractalgen.generator.terrain.land import Land, Use

Relief = Literal["flat", "rolling", "hilly", "alpine"]

GRADIENTS: dict[Relief, tuple[float, float]] = {
    "flat": (0.002, 0.025),
    "rolling": (0.025, 0.15),
    "hilly": (0.15, 0.5),
    "alpine": (0.5, 1.15),
}
KNOTS = 64
"""The side of the grid that the relief is eroded on."""
HURST = (0.75, 1.4)
RIDGED_CHANCE = 0.3
RAIN_CHANCE = 0.5
SCREE_CHANCE = 0.3
ROUGHNESS = {9.0: (0.01, 0.2), 2.0: (0.004, 0.05)}
"""For each wavelength, the range of the height of bumps on level land. Metres."""
CRAGS = (0.03, 0.8)
"""The same for faces steeper than ``ROCK``."""
ROCK = 0.9
FURROW_SPACING, FURROW_HEIGHT, CLODS = (0.7, 6.0), (0.02, 0.16), (0.01, 0.05)
WEAR = (0.003, 0.035)
STEEPEST_BUMP = 0.07
"""The greatest height of a bump over its wavelength."""


def raise_relief(land: Land, rng: Rng, gradient: float, tilt_share: float, uphill: float) -> None:
    """Give the land a typical ``gradient``, ``tilt_share`` of it as one slope up towards ``uphill``."""
    cell = 2 * land.half / KNOTS
    hills = fbm(rng.arrays, KNOTS, rng.uniform(*HURST))
    if rng.chance(RIDGED_CHANCE):
        hills = -np.abs(hills)
    steepness = float(np.abs(np.diff(hills)).mean()) * math.pi / 2 / cell
    axis = (np.arange(KNOTS) - KNOTS / 2) * (2 * land.half / (KNOTS - 3))
    tilt = math.cos(uphill) * axis + math.sin(uphill) * axis[:, None]
    height = gradient * (
        tilt_share * tilt + math.sqrt(1 - tilt_share**2) / steepness * (hills - hills.mean())
    )
    if tilt_share < 1 and gradient > GRADIENTS["flat"][1]:
        if rng.chance(RAIN_CHANCE):
            height = hydraulic_erosion(height, cell, strength=rng.log_uniform(0.02, 0.25), steps=2)
        if rng.chance(SCREE_CHANCE):
            height = thermal_erosion(height, cell, talus=rng.uniform(33, 50), steps=4)
    land.height += land.resampled(height)


def roughen(land: Land, rng: Rng, gradient: float, roughness: float = 1.0) -> None:
    """Add bumps, in patches and larger on steep land, and crags where it is bare rock.

    ``roughness`` multiplies the bumps, as on a forest floor.
    """
    rock = np.clip(land.gradient() - ROCK, 0, 2)
    if rock.any():
        crags = np.abs(land.noise(rng, rng.uniform(2, 8))) - 0.8 + 0.4 * land.noise(rng, 1.2)
        land.height += crags * rock * rng.log_uniform(*CRAGS)
    patches = np.clip(land.noise(rng, 50) * 0.6 + 1, 0.1, None)
    for wavelength, heights in ROUGHNESS.items():
        height = min(rng.log_uniform(*heights) * (1 + 3 * gradient) * roughness, STEEPEST_BUMP * wavelength)
        land.height += land.noise(rng, wavelength) * patches * height


def plough(land: Land, rng: Rng, yaw: float) -> None:
    """Put furrows that run along ``yaw``, and clods, on some of the fields."""
    spacing = max(rng.log_uniform(*FURROW_SPACING), 3 * land.cell)
    furrows = np.sin(land.along(yaw + math.pi / 2) * (math.tau / spacing)) * rng.log_uniform(*FURROW_HEIGHT)
    furrows += land.noise(rng, 0.7) * rng.log_uniform(*CLODS)
    land.height += furrows * ((land.use == float(Use.FIELD)) & (land.noise(rng, 120) > -0.4))


def wear(land: Land, rng: Rng) -> None:
    """Leave no finished surface a perfect plane, and put ripples on the water."""
    bumps = land.noise(rng, rng.log_uniform(1.5, 8)) * rng.log_uniform(*WEAR)
    land.height += np.where(land.use < float(Use.PAVED), bumps, bumps / 2)
