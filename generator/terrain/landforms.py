"""Sharp forms of the bare earth, which a ground filter tends to cut off. Lengths are in metres."""

import math
from collections.abc import Callable

import numpy as np

from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.footprint import Footprint
from fractalgen.generator.terrain.land import WALL, Land, Raster, Use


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
    """A pit, cut down in benches, which may leave a pillar or a spur standing."""
    bench_height, bench_width, face = rng.log_uniform(2.5, 18), rng.uniform(4, 18), rng.log_uniform(1.2, 10)
    inside = _inside_blob(land, rng, rng.uniform(25, max(land.width / 2, 40)))
    if rng.chance(0.4):
        inside = np.minimum(inside, -_inside_blob(land, rng, rng.log_uniform(5, 30)))
    for bench in range(rng.count(1, 5)):
        run = bench * (bench_width + bench_height / face)
        land.height -= np.clip((inside - run) * face, 0, bench_height)


def cutting(land: Land, rng: Rng, uphill: float) -> None:
    """One to three straight trenches with level beds, which leave strips and corners of land standing."""
    depth, side, yaw = rng.log_uniform(2, 14), rng.log_uniform(0.5, 6), rng.angle()
    away = np.full_like(land.height, np.inf)
    for _ in range(rng.choice({1: 3, 2: 2, 3: 1})):
        bed = np.abs(land.along(yaw) + rng.around(0.4 * land.width)) - rng.log_uniform(2, 15)
        away, yaw = np.minimum(away, bed), yaw + rng.choice({rng.around(0.3): 1, rng.angle(): 1})
    land.height -= np.clip(depth - away * side, 0, depth)


def platform(land: Land, rng: Rng, uphill: float) -> None:
    """Made ground with straight banks and a flat top, such as a landfill, a dam or an empty building site."""
    length = rng.log_uniform(12, max(0.7 * land.width, 25))
    top = _anywhere(land, rng, length, length * rng.log_uniform(0.1, 1))
    bank, rise = rng.log_uniform(0.4, 1.5), (rng.around(0.08) * rng.chance(0.4), 0.0)
    for _ in range(rng.choice({1: 3, 2: 1})):
        land.grade(top, land.level(top) + rng.log_uniform(1.5, 10), rise, bank=bank, over=Use.WILD)
        top = top.somewhere(rng, top.length / 2, top.width / 2)


def stockpiles(land: Land, rng: Rng, uphill: float) -> None:
    """Cones and windrows of gravel, ore or spoil at their angle of repose."""
    yard, size = _anywhere(land, rng, land.width / 2, land.width / 2), rng.log_uniform(1.5, 10)
    for _ in range(rng.count(2, 12)):
        crest = yard.somewhere(rng, rng.log_uniform(0.3, 25), rng.log_uniform(0.3, 4))
        height = land.level(crest) + size * rng.uniform(0.4, 1.2)
        land.grade(crest, height, bank=rng.uniform(0.55, 0.85), over=Use.WILD)


def dunes(land: Land, rng: Rng, uphill: float) -> None:
    """Waves of sand, with a long back and a steep slip face."""
    wavelength, back = rng.log_uniform(12, 120), rng.uniform(0.6, 0.8)
    phase = land.along(rng.angle()) / wavelength + land.noise(rng, 2 * wavelength) * rng.uniform(0.1, 0.5)
    phase -= np.floor(phase)
    profile = np.minimum(np.sin(phase * (math.pi / 2 / back)) ** 2, (1 - phase) / (1 - back))
    strength = np.clip(land.noise(rng, 1.5 * wavelength) * 0.35 + 0.7, 0, 1.2)
    land.height += profile * strength * (wavelength * (1 - back) * rng.uniform(0.3, 0.62))


def broken_rock(land: Land, rng: Rng, uphill: float) -> None:
    """Jointed bedrock in patches: slabs, ribs and ledges with sharp edges, at several sizes."""
    size, relief = rng.log_uniform(4, 25), rng.uniform(0.05, 0.22)
    where = np.clip(land.noise(rng, rng.log_uniform(25, 120)) * 2 + rng.uniform(-0.5, 2.5), 0, 1)
    while size > max(2 * land.cell, 0.8):
        joints = land.along(rng.angle()) * (rng.uniform(0, 2) / size) + land.noise(rng, 2 * size)
        joints -= np.floor(joints)
        face = rng.uniform(0.05, 0.5)
        land.height += (np.minimum(joints / face, (1 - joints) / (1 - face)) - 0.5) * where * (size * relief)
        size /= rng.uniform(2.2, 3.5)


def badlands(land: Land, rng: Rng, uphill: float) -> None:
    """Soft ground that rain has cut into a maze of sharp ridges and gullies."""
    size = rng.log_uniform(15, 70)
    cuts = np.abs(land.noise(rng, size)) + 0.35 * np.abs(land.noise(rng, size / 3))
    land.height += np.minimum(cuts, rng.uniform(0.6, 3)) * (rng.sign() * size * rng.uniform(0.05, 0.16))


def sinkholes(land: Land, rng: Rng, uphill: float) -> None:
    """Dolines, craters and borrow pits, whose floors are ground and no false echo."""
    size = rng.log_uniform(1, 7)
    for _ in range(rng.count(1, 10)):
        floor = _anywhere(land, rng, size * rng.uniform(0.3, 2), size * rng.uniform(0.3, 2))
        depth = size * rng.uniform(0.4, 1.2)
        land.grade(floor, land.level(floor) - depth, bank=rng.log_uniform(0.5, 2), over=Use.WILD)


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
    cliff: 3, mesa: 2, quarry: 1.5, ridge: 1, gully: 2, outcrops: 2, terraces: 1, domes: 1.5, escarpment: 2.5,
    cutting: 3, platform: 2, stockpiles: 1.5, dunes: 1, broken_rock: 1, badlands: 0.7, sinkholes: 1,
}  # fmt: skip
ON_SLOPES: dict[Landform, float] = {
    cliff: 4, mesa: 1, quarry: 1, ridge: 2, gully: 2.5, outcrops: 2, terraces: 5, domes: 1.5, escarpment: 2,
    cutting: 1, platform: 0.5, broken_rock: 2, badlands: 1, sinkholes: 0.4,
}  # fmt: skip
WORKINGS: dict[Landform, float] = {quarry: 0.75, platform: 0.35, cutting: 0.2, stockpiles: 0.75}
"""The chance of each in a mine or a quarry."""


def _anywhere(land: Land, rng: Rng, length: float, width: float) -> Footprint:
    return Footprint(rng.around(0.4 * land.width), rng.around(0.4 * land.width), rng.angle(), length, width)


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
