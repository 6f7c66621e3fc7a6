"""The scene that the ``paper`` and ``cad`` recipes share: objects scattered over a fractal terrain."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fractalgen.generator.io.classes import GROUND, UNCLASSIFIED, ClassMap, PointClass
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.support.config import require
from fractalgen.generator.support.interpolation import bilinear
from fractalgen.generator.terrain.window import Terrain, window_heights

MOST_CATEGORIES = 2**16 - 1
"""Codes have 16 bits, and 0 is the ground."""

_TRIES = 48
"""The number of places tried for an object before it is hung above the others."""

Shape = Callable[[int, int, np.random.Generator], NDArray[np.floating]]
"""Given a category and a count, (count, 3) points about 2 m across and centred on the origin."""


@dataclass(frozen=True, kw_only=True)
class ScatterConfig:
    """Lengths are metres. Each object draws a value between the two numbers of a pair."""

    points: int = 40_000
    side: float = 30.0
    ground_density: float = 10.0
    objects: int = 15
    extra_objects: float = 5.0
    spread: float = 7.5
    size: tuple[float, float] = (0.75, 1.25)
    aspect: tuple[float, float] = (0.9, 1.1)
    gap: float = 0.05
    floating: float = 0.25
    lift: tuple[float, float] = (0.0, 2.0)
    terrain: Terrain = field(default_factory=Terrain)

    def __post_init__(self) -> None:
        widest = self.terrain.side / 2
        require(1 <= self.side <= widest, "side", self.side, f"from 1 to half of terrain.side ({widest:g})")
        half = self.side / 2
        require(0 <= self.spread <= half, "spread", self.spread, f"from 0 to half of side ({half:g})")
        for name, least, most in (
            ("points", 1, 10**7),
            ("ground_density", 0, 10**6),
            ("objects", 1, 1000),
            ("extra_objects", 0, 1000),
            ("gap", 0, 100),
            ("floating", 0, 1),
        ):
            value = getattr(self, name)
            require(least <= value <= most, name, value, f"from {least} to {most:,}")
        for name, smallest in (("size", 0.01), ("aspect", 0.01), ("lift", 0)):
            low, high = pair = getattr(self, name)
            require(
                smallest <= low <= high <= 100, name, pair, f"a low and a high value from {smallest} to 100"
            )
        fewest = self.ground_points + self.objects
        rule = f"{fewest:,} or more, since ground_density gives {self.ground_points:,} to the ground"
        require(self.points >= fewest, "points", self.points, rule)

    @property
    def ground_points(self) -> int:
        return round(self.ground_density * self.side**2)

    @property
    def most_object_points(self) -> int:
        """The points of one object in a scene with the fewest objects."""
        return math.ceil((self.points - self.ground_points) / self.objects)


def classes_of(categories: Iterable[str]) -> ClassMap:
    """The ground, with code 0, and then the named categories from code 1."""
    objects = (
        PointClass(name=name, codes=(code,), asprs=UNCLASSIFIED) for code, name in enumerate(categories, 1)
    )
    return ClassMap((PointClass(name="ground", codes=(0,), asprs=GROUND), *objects))


def arrange(config: ScatterConfig, categories: int, shape: Shape, seed: int, index: int) -> Scene:
    """Scene ``index``, centred on the origin. Its ground and poses do not depend on what the shapes are."""
    rng, shape_rng = map(np.random.default_rng, np.random.SeedSequence(seed, spawn_key=(1, index)).spawn(2))
    heights = window_heights(config.terrain, config.side, rng)
    xyz, ground = np.empty((config.points, 3)), config.ground_points
    xyz[:ground, :2] = rng.uniform(-config.side / 2, config.side / 2, (ground, 2))
    _drape(xyz[:ground], heights, float(config.side))

    count = min(config.objects + rng.poisson(config.extra_objects), config.points - ground)
    starts = ground + np.arange(count + 1) * (config.points - ground) // count
    chosen = shape_rng.integers(categories, size=count)
    for category, start, end in zip(chosen.tolist(), starts.tolist(), starts[1:].tolist(), strict=False):
        xyz[start:end] = shape(category, end - start, shape_rng)

    scales = (
        rng.uniform(*config.size, (count, 1)) * np.c_[np.ones(count), rng.uniform(*config.aspect, (count, 2))]
    )
    yaws = rng.uniform(-math.pi, math.pi, count)
    lifts = rng.uniform(*config.lift, count) * (rng.random(count) < config.floating)
    places = rng.uniform(-config.spread, config.spread, (count, _TRIES, 2))
    boxes = np.empty((count, 2, 3))
    for number in range(count):
        points = xyz[starts[number] : starts[number + 1]]
        _pose(points, scales[number], yaws[number], boxes[number])
        _place(
            points,
            boxes[: number + 1],
            places[number],
            lifts[number],
            float(config.gap),
            heights,
            float(config.side),
        )

    sizes = np.diff(starts, prepend=0)
    return Scene(
        xyz=xyz,
        codes=np.r_[0, chosen + 1].astype(np.uint16).repeat(sizes),
        columns={"instance": np.arange(count + 1, dtype=np.uint32).repeat(sizes)},
    )


@njit(cache=True, nogil=True, error_model="numpy")
def _ground(heights: NDArray, side: float, x: float, y: float) -> float:
    """The height of a grid that is centred on the origin."""
    last = len(heights) - 1.0
    return bilinear(heights, x * (last / side) + last / 2, y * (last / side) + last / 2)


@njit(cache=True, nogil=True)
def _drape(points: NDArray, heights: NDArray, side: float) -> None:
    for row in range(len(points)):
        points[row, 2] = _ground(heights, side, points[row, 0], points[row, 1])


@njit(cache=True, nogil=True)
def _pose(points: NDArray, scale: NDArray, yaw: float, box: NDArray) -> None:
    """Centre, scale and turn a shape in place, and write its lowest and highest corner into ``box``."""
    x0 = y0 = 0.0
    for row in range(len(points)):
        x0, y0 = x0 + points[row, 0], y0 + points[row, 1]
    x0, y0, cos, sin = x0 / len(points), y0 / len(points), math.cos(yaw), math.sin(yaw)
    west = south = bottom = np.inf
    east = north = top = -np.inf
    for row in range(len(points)):
        x, y, z = (
            (points[row, 0] - x0) * scale[0],
            (points[row, 1] - y0) * scale[1],
            points[row, 2] * scale[2],
        )
        x, y = cos * x - sin * y, sin * x + cos * y
        points[row, 0], points[row, 1], points[row, 2] = x, y, z
        west, south, bottom = min(west, x), min(south, y), min(bottom, z)
        east, north, top = max(east, x), max(north, y), max(top, z)
    box[0, 0], box[0, 1], box[0, 2], box[1, 0], box[1, 1], box[1, 2] = west, south, bottom, east, north, top


@njit(cache=True, nogil=True)
def _place(
    points: NDArray, boxes: NDArray, places: NDArray, lift: float, gap: float, heights: NDArray, side: float
) -> None:
    """Move a shape, and the last box, to the first place that is clear of the other boxes in plan.

    It rests ``lift`` above the ground. If no place is clear, it hangs over what stands at the last one.
    """
    box = boxes[-1]
    x = y = z = 0.0
    for attempt in range(len(places)):
        x, y, z = places[attempt, 0], places[attempt, 1], -np.inf
        for other in range(len(boxes) - 1):
            clear_x = max(boxes[other, 0, 0] - box[1, 0] - x, box[0, 0] + x - boxes[other, 1, 0])
            clear_y = max(boxes[other, 0, 1] - box[1, 1] - y, box[0, 1] + y - boxes[other, 1, 1])
            if max(clear_x, clear_y) < gap:
                z = max(z, boxes[other, 1, 2] + gap - box[0, 2])
        if z == -np.inf:
            break
    for row in range(len(points)):
        z = max(z, _ground(heights, side, points[row, 0] + x, points[row, 1] + y) + lift - points[row, 2])
    for moved in (points, box):
        for row in range(len(moved)):
            moved[row, 0], moved[row, 1], moved[row, 2] = (
                moved[row, 0] + x,
                moved[row, 1] + y,
                moved[row, 2] + z,
            )
