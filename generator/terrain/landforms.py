"""Sharp forms of the bare earth, which a ground filter tends to cut off. Lengths are in metres."""

import math
from collections.abc import Callable

import numpy as np

from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.land import WALL, Land, Raster


def cliff(land: Land, rng: Rng, uphill: float) -> None:
    """A step across the tile, which may die out along its length or come in ledges."""
    height, face = rng.log_uniform(1.5, 30), rng.log_uniform(1, 12)
    beyond = _beyond_line(land, rng, uphill + rng.around(0.8))
    strength = np.clip(land.noise(rng, 90) * rng.uniform(0, 0.6) + 0.8, 0, 1.2)
    ledges, ledge_width = rng.choice({1: 0.7, 2: 0.2, 3: 0.1}), rng.uniform(2, 12)
    for ledge in range(ledges):
        run = ledge * (ledge_width + height / ledges / face)
        land.height += strength * np.clip((beyond - run) * face, 0, height / ledges)


def split_level(land: Land, rng: Rng, uphill: float) -> None:
    """Straight retaining walls between the levels of a town, with a bend, and a ramp at one end."""
    beyond, along = land.along(uphill) + rng.around(0.35 * land.width), land.along(uphill + math.pi / 2)
    for _ in range(rng.count(1, 3)):
        height, face = rng.log_uniform(0.8, 8), rng.choice({WALL: 0.7, rng.uniform(0.7, 3): 0.3})
        corner = np.clip(
            (along - rng.around(land.width / 2)) * rng.log_uniform(0.2, 10), 0, rng.uniform(0, 30)
        )
        ramp = np.clip((rng.sign() * along + rng.uniform(0, land.width)) * rng.uniform(0.05, 0.15), 0, height)
        land.height += np.clip((beyond - corner) * face, 0, ramp)
        beyond = beyond - rng.log_uniform(5, 50)


def terraces(land: Land, rng: Rng, uphill: float) -> None:
    """Level strips along the contours, held by walls or steep banks."""
    gradient = float(np.abs(np.diff(land.height[::4, ::4])).mean()) / (4 * land.cell) * math.pi / 2
    step = min(max(gradient * rng.log_uniform(4, 25), 0.6), 6)
    riser_share, levelness = rng.log_uniform(0.02, 0.35), rng.uniform(0.7, 1)
    steps = land.height / step
    within = steps - np.floor(steps)
    where = np.clip(land.noise(rng, 70) * 3 + rng.uniform(0, 4), 0, 1)
    land.height += (np.minimum(within / riser_share, 1) - within) * where * (step * levelness)


def mesa(land: Land, rng: Rng, uphill: float) -> None:
    """A flat top with steep sides and a ragged outline."""
    height, side = rng.log_uniform(2, 25), rng.log_uniform(0.8, 4)
    inside = _inside_blob(land, rng, rng.log_uniform(15, max(land.width / 2, 20)))
    land.height += np.clip(inside * side + height, 0, height)


def quarry(land: Land, rng: Rng, uphill: float) -> None:
    """A pit, cut down in benches."""
    bench_height, bench_width, face = rng.uniform(3, 14), rng.uniform(5, 18), rng.log_uniform(1.2, 8)
    inside = _inside_blob(land, rng, rng.uniform(25, max(land.width / 2, 40)))
    for bench in range(rng.count(1, 4)):
        run = bench * (bench_width + bench_height / face)
        land.height -= np.clip((inside - run) * face, 0, bench_height)


def ridge(land: Land, rng: Rng, uphill: float) -> None:
    """A knife edge, or a spur with a narrow top."""
    height, side, top = rng.log_uniform(3, 45), rng.uniform(0.5, 1.5), max(rng.uniform(-4, 5), 0)
    away = np.abs(_beyond_line(land, rng, rng.angle()))
    land.height += np.clip(height - (away - top) * side, 0, height)


def gully(land: Land, rng: Rng, uphill: float) -> None:
    """A dry ravine or a stream bed."""
    depth, side, bed = rng.log_uniform(1, 15), rng.log_uniform(0.6, 3), rng.uniform(0, 4)
    away = np.abs(_beyond_line(land, rng, uphill + math.pi / 2 + rng.around(0.5)))
    land.height -= np.clip(depth - (away - bed) * side, 0, depth)


def outcrops(land: Land, rng: Rng, uphill: float) -> None:
    """Rocks, dunes or spoil heaps, in patches."""
    size = rng.log_uniform(3, 20)
    lumps = land.noise(rng, size) + 0.4 * land.noise(rng, size / 3) - rng.uniform(0.3, 1.5)
    where = np.clip(land.noise(rng, 60) + 0.3, 0, 1)
    land.height += np.clip(lumps, 0, rng.uniform(0.6, 3)) * where * (size * rng.uniform(0.08, 0.3))


def domes(land: Land, rng: Rng, uphill: float) -> None:
    """Smooth bare rock, from heaps of boulders to tors and stacks, steepest at the foot."""
    radius, aspect = rng.log_uniform(2, 30), rng.uniform(0.3, 1.2)
    inside = land.noise(rng, 3 * radius) + 0.25 * land.noise(rng, radius) - rng.uniform(-0.3, 1)
    land.height += np.sqrt(np.clip(inside, 0, None)) * (radius * aspect)


def escarpment(land: Land, rng: Rng, uphill: float) -> None:
    """A long, gentle rise that ends in a drop, as behind a sea cliff or a quarry's rim."""
    height, face = rng.log_uniform(2, 25), rng.log_uniform(0.6, 8)
    beyond = _beyond_line(land, rng, rng.angle())
    land.height += np.clip(np.minimum(beyond * face, height - beyond * rng.log_uniform(0.02, 0.3)), 0, None)


Landform = Callable[[Land, Rng, float], None]
"""Changes the land, given the direction that it rises in."""

ON_LEVEL_LAND: dict[Landform, float] = {
    cliff: 3,
    mesa: 2,
    quarry: 1.5,
    ridge: 1,
    gully: 2,
    outcrops: 2,
    terraces: 1,
    domes: 2,
    escarpment: 2.5,
}
ON_SLOPES: dict[Landform, float] = {
    cliff: 4,
    mesa: 1,
    quarry: 1,
    ridge: 2,
    gully: 2,
    outcrops: 2,
    terraces: 5,
    domes: 2,
    escarpment: 2,
}


def _wobble(land: Land, rng: Rng, scale: float) -> Raster:
    wavelength, raggedness = scale * rng.uniform(0.6, 1.6), rng.log_uniform(0.1, 1.2)
    return land.noise(rng, wavelength) * (scale * rng.uniform(0.03, 0.25)) + land.noise(rng, 7) * raggedness


def _beyond_line(land: Land, rng: Rng, normal: float) -> Raster:
    """The signed distance from a wandering line."""
    return land.along(normal) + _wobble(land, rng, 60) + rng.around(0.4 * land.width)


def _inside_blob(land: Land, rng: Rng, radius: float) -> Raster:
    """The signed distance inside a ragged oval."""
    yaw, stretch = rng.angle(), rng.uniform(1, 2)
    along = (land.along(yaw) - rng.around(0.4 * land.width)) / stretch
    across = land.along(yaw + math.pi / 2) - rng.around(0.4 * land.width)
    return radius - np.sqrt(along * along + across * across) + _wobble(land, rng, radius)
