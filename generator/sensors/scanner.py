"""An airborne laser scanner: a site in, labelled returns out."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter

from fractalgen.generator.io.scene import Scene, concatenate
from fractalgen.generator.objects.site import CLASS_BITS, Site, SurveyClass
from fractalgen.generator.sensors import rays
from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.land import Land, Raster

Pattern = Literal["line", "zigzag", "ellipse"]

PATTERNS: dict[Pattern, float] = {"line": 0.45, "zigzag": 0.3, "ellipse": 0.25}
SPARSE = 1.5
"""Pulses per square metre below which a survey is flown high, or with an old scanner."""
DENSE = 10.0
STRIPS = {1: 0.3, 2: 0.4, 3: 0.2, 4: 0.1}
SPARSE_STRIPS = {1: 0.55, 2: 0.35, 3: 0.1}
MOST_RETURNS = {1: 0.04, 2: 0.08, 4: 0.23, 5: 0.35, 7: 0.3}
SPARSE_MOST_RETURNS = {1: 0.35, 2: 0.35, 4: 0.15, 5: 0.15}
TALLEST = 30.0
"""Metres above the land up to which the tile is filled to its edges."""

NO_HIT = -1e6
PART_STRIP_CHANCE = 0.35  # that a strip after the first ends inside the tile
THINNED_CHANCE = 0.12  # of pulses with no pattern left, as in a file that was thinned at random
WATER_SHINES_CHANCE = 0.25
OUTLIER_CHANCE = 0.4  # each of low, high and clustered ones
OUTLIER_SHARE = (5e-5, 2e-3)


@dataclass(frozen=True, kw_only=True)
class Scanner:
    """A sensor and a flight plan. Lengths are in metres."""

    density: float
    """Pulses per square metre, over all strips."""
    pattern: Pattern = "line"
    strips: int = 1
    scan_angle: float = 20.0
    """Degrees from the vertical at the edge of a strip."""
    line_spacing: float = 1.0
    """The distance between scan lines over the distance between pulses in one."""
    jitter: float = 0.1
    """The scatter of pulses about the pattern, over the distance between them."""
    beam: float = 0.2
    """The width of a pulse, as far as it can give a return."""
    dead_zone: float = 1.0
    most_returns: int = 5
    """The last return is always among them."""
    range_noise: float = 0.03
    strip_offset: float = 0.02
    """The standard deviation of a strip's error in height; it is three times this in plan."""
    dropout: float = 0.0
    """The share of pulses that are lost."""
    sward_echo: float = 0.5
    """The chance of a return from grass or crops."""
    ground_band: float = 0.2
    """Plants are labelled as ground up to this height."""

    @classmethod
    def draw(cls, rng: Rng, density: float, ground_band: tuple[float, float]) -> "Scanner":
        """A scanner of the kind that is flown at this density.

        Args:
            ground_band: Its values in dense and in sparse surveys.
        """
        sparse = density < SPARSE
        return cls(
            density=density,
            pattern=rng.choice(PATTERNS),
            strips=rng.choice(SPARSE_STRIPS if sparse else STRIPS),
            scan_angle=rng.uniform(8, 22) if sparse else rng.uniform(12, 35),
            line_spacing=rng.log_uniform(0.6, 1.8) if rng.chance(0.7) else rng.log_uniform(0.3, 5),
            jitter=3.0 if rng.chance(THINNED_CHANCE) else rng.log_uniform(0.03, 0.6),
            beam=rng.uniform(0.1, 0.5 if sparse else 0.35),
            dead_zone=rng.log_uniform(1.0, 4.5) if sparse else rng.log_uniform(0.25, 2.0),
            most_returns=rng.choice(SPARSE_MOST_RETURNS if sparse else MOST_RETURNS),
            range_noise=rng.log_uniform(0.02, 0.15) if sparse else rng.log_uniform(0.01, 0.04),
            strip_offset=rng.log_uniform(0.01, 0.08) if sparse else rng.log_uniform(0.003, 0.03),
            dropout=rng.log_uniform(0.002, 0.15),
            sward_echo=rng.uniform(0.15, 0.9),
            ground_band=float(np.interp(-math.log(density), -np.log([DENSE, SPARSE]), ground_band)),
        )


def scan(site: Site, crowns: NDArray[np.float64], species: NDArray[np.float32], scanner: Scanner) -> Scene:
    """The returns from the site's tile, which is centred on the origin.

    Args:
        crowns: The foliage, as rows of ``CROWN_FIELDS``.
        species: (kinds, points, 3), the points that the crowns refer to.
    """
    rng, land = site.rng, site.land
    blocks, ceiling = site.blocks(), _ceiling(land)
    looks = (-1, 1) if scanner.pattern == "ellipse" else (1,)
    ends = [math.inf] + [
        rng.around(land.width / 2) if rng.chance(PART_STRIP_CHANCE) else math.inf
        for _ in range(scanner.strips - 1)
    ]
    cover = sum(min(0.5 + end / land.width, 1) for end in ends) * len(looks) * (1 - scanner.dropout)
    spacing = math.sqrt(cover / scanner.density)
    heading, sweeps = rng.angle(), []
    for end in ends:
        heading += rng.choice({math.pi: 0.8, math.pi / 2: 0.2}) + rng.around(0.05)
        place = rng.around(0.95)
        offset = rng.arrays.normal(0, scanner.strip_offset, 3) * (3, 3, 1)
        water_echo = rng.uniform(0.2, 0.9) if rng.chance(WATER_SHINES_CHANCE) else rng.log_uniform(0.002, 0.1)
        for look in looks:
            sweep = _aim(land, scanner, heading, place, look, spacing)
            pattern = _pattern(rng, scanner, sweep, heading, place, look, end - _drift(land, sweep, heading))
            starts, pulses = _binned(sweep, pattern)
            heights = np.full((len(pulses), rays.SLOTS), NO_HIT, np.float32)
            tags = np.empty(heights.shape, np.int32)
            rays.hit_land(
                sweep, pulses, heights, tags, land.height, ceiling, land.use, land.grass_height, land.cell,
                float(ceiling.max()),
                scanner.sward_echo, water_echo, rng.seed(),
            )  # fmt: skip
            rays.hit_blocks(sweep, pulses, starts, heights, tags, blocks, scanner.beam)
            rays.hit_plants(sweep, starts, heights, tags, crowns, species)
            returns = _returns(land, scanner, sweep, pulses, heights, tags)
            _blur(rng, returns.xyz, sweep, scanner.range_noise, offset)
            sweeps.append(returns)
    return _with_outliers(rng, concatenate(sweeps))


def _ceiling(land: Land) -> Raster:
    highest = land.height
    for _ in range(2):
        blocks = -(-len(highest) // rays.CEILING_CELLS)
        pooled = highest[:: rays.CEILING_CELLS].copy()
        for shift in range(1, rays.CEILING_CELLS + 1):
            rows = highest[shift :: rays.CEILING_CELLS][:blocks]
            np.maximum(pooled[: len(rows)], rows, out=pooled[: len(rows)])
        highest = pooled.T
    return np.ascontiguousarray(maximum_filter(highest, 3))


def _aim(land: Land, scanner: Scanner, heading: float, place: float, look: int, spacing: float) -> rays.Sweep:
    """The sweep that sees the tile from ``place`` in the strip: -1 at its left edge, 1 at its right."""
    edge = math.tan(math.radians(scanner.scan_angle))
    across = edge * place
    along = look * edge * math.sqrt(1 - place**2) if scanner.pattern == "ellipse" else 0.0
    lean_x = along * math.cos(heading) - across * math.sin(heading)
    lean_y = along * math.sin(heading) + across * math.cos(heading)
    lowest, highest = float(land.height.min()), float(land.height.max()) + TALLEST
    west, south = (-land.width / 2 - max(lean * lowest, lean * highest) for lean in (lean_x, lean_y))
    columns, rows = (
        math.ceil((land.width + abs(lean) * (highest - lowest)) / spacing) for lean in (lean_x, lean_y)
    )
    return rays.Sweep(lean_x, lean_y, west, south, spacing, columns, rows)


def _drift(land: Land, sweep: rays.Sweep, heading: float) -> float:
    """How far across the strip the middle of the sweep's grid is from the tile's centre, on the ground."""
    level = float(land.height[land.size // 2, land.size // 2])
    x = sweep.west + sweep.columns * sweep.cell / 2 + sweep.lean_x * level
    y = sweep.south + sweep.rows * sweep.cell / 2 + sweep.lean_y * level
    return y * math.cos(heading) - x * math.sin(heading)


def _pattern(
    rng: Rng, scanner: Scanner, sweep: rays.Sweep, heading: float, place: float, look: int, end: float
) -> NDArray[np.float32]:
    """(2, n) pulses that cover the sweep's grid, up to ``end`` metres across the strip from its middle."""
    cos, sin = math.cos(heading), math.sin(heading)
    wide, deep = sweep.columns * sweep.cell / 2, sweep.rows * sweep.cell / 2
    line_step = sweep.cell * math.sqrt(scanner.line_spacing)
    pulse_step = sweep.cell**2 / line_step
    reach_along, reach_across = abs(cos) * wide + abs(sin) * deep, abs(sin) * wide + abs(cos) * deep
    lines = np.arange(-reach_along - line_step, reach_along + line_step, line_step, dtype=np.float32)[:, None]
    across = np.arange(-reach_across - pulse_step, min(reach_across, end), pulse_step, dtype=np.float32)

    half_swath = max(rng.uniform(200, 600), 2 * reach_across)
    in_swath = np.clip(place + across / half_swath, -0.98, 0.98)
    pitching = rng.uniform(0, 0.5) * np.sin(lines / line_step / rng.uniform(2, 12))
    along = lines + line_step * pitching
    if scanner.pattern == "zigzag":
        along = along + np.resize(np.array([0.5, -0.5], np.float32), lines.shape) * (line_step * in_swath)
    elif scanner.pattern == "ellipse":
        along = along + look * half_swath * np.sqrt(1 - in_swath**2) % line_step
    across = across + rng.arrays.random(lines.shape, np.float32) * (pulse_step * rng.uniform(0.2, 1))

    pulses = rng.arrays.random((2, *across.shape), np.float32)
    lost = pulses[0] * 1024 % 1 < scanner.dropout
    pulses -= 0.5
    pulses *= sweep.cell * scanner.jitter
    pulses[0] += along * cos - across * sin + (sweep.west + wide)
    pulses[1] += along * sin + across * cos + (sweep.south + deep)
    pulses[0][lost] = sweep.west - 1
    return pulses.reshape(2, -1)


def _binned(sweep: rays.Sweep, pulses: NDArray[np.float32]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    starts = np.zeros(sweep.columns * sweep.rows + 2, np.int64)
    ordered = np.empty((pulses.shape[1], 2))
    rays.sort_into_bins(sweep, pulses, starts, np.empty(len(ordered), np.int32), ordered)
    return starts, ordered[: starts[-1]]


def _returns(
    land: Land, scanner: Scanner, sweep: rays.Sweep, pulses: NDArray, heights: NDArray, tags: NDArray
) -> Scene:
    room = np.count_nonzero(heights > NO_HIT)
    xyz, found = np.empty((room, 3)), np.empty((3, room), np.int32)
    count = rays.collect_returns(
        sweep, pulses, heights, tags, scanner.dead_zone, scanner.most_returns, land.width / 2, xyz, found
    )
    xyz, (tag, number, returns) = xyz[:count], found[:, :count]
    plants = np.flatnonzero(tag & (2**CLASS_BITS - 1) == int(SurveyClass.VEGETATION))
    x, y, z = xyz.take(plants, axis=0).T
    tag[plants[z - land.levels(x, y) < scanner.ground_band]] = SurveyClass.GROUND
    return Scene(
        xyz=xyz,
        codes=(tag & (2**CLASS_BITS - 1)).astype(np.uint16),
        columns={
            "instance": (tag >> CLASS_BITS).astype(np.uint32),
            "return_number": number.astype(np.uint8),
            "number_of_returns": returns.astype(np.uint8),
        },
    )


def _blur(rng: Rng, xyz: NDArray[np.float64], sweep: rays.Sweep, noise: float, offset: NDArray) -> None:
    """Add range noise and the strip's offset, in place."""
    error = rng.arrays.standard_normal(len(xyz), np.float32) * noise
    for axis, lean in enumerate((sweep.lean_x, sweep.lean_y, 1.0)):
        xyz[:, axis] += error * lean + float(offset[axis])


def _with_outliers(rng: Rng, scene: Scene) -> Scene:
    """Turn some returns into birds and haze above, and into reflections below, singly and in clusters."""
    if not len(scene):
        return scene
    xyz, arrays = scene.xyz, rng.arrays

    def move(rows: NDArray[np.int64], heights: NDArray[np.float64]) -> None:
        xyz[rows, 2] += heights
        scene.codes[rows], scene.columns["instance"][rows] = SurveyClass.NOISE, 0

    def some() -> NDArray[np.int64]:
        return arrays.integers(len(scene), size=1 + int(len(scene) * rng.log_uniform(*OUTLIER_SHARE)))

    ground = scene.codes == int(SurveyClass.GROUND)
    if rng.chance(OUTLIER_CHANCE):
        rows = some()
        move(rows, 25 + arrays.exponential(rng.log_uniform(10, 150), len(rows)))
    if rng.chance(OUTLIER_CHANCE):
        rows = some()
        rows = rows[ground[rows]]
        move(rows, -1 - arrays.exponential(rng.log_uniform(1, 20), len(rows)))
    if rng.chance(OUTLIER_CHANCE / 2):
        for centre in arrays.integers(len(scene), size=rng.count(1, 3)):
            near = np.hypot(xyz[:, 0] - xyz[centre, 0], xyz[:, 1] - xyz[centre, 1]) < rng.log_uniform(1, 6)
            rows = arrays.permutation(np.flatnonzero(near & ground))[: rng.count(3, 40)]
            depth = rng.log_uniform(2, 35)
            move(rows, -depth * (1 + rng.uniform(0, 0.5) * arrays.random(len(rows))))
    return scene
