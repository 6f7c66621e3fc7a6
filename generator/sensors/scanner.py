"""An airborne laser scanner: a site in, labelled returns out."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Scene, concatenate
from fractalgen.generator.objects.site import Site, SurveyClass
from fractalgen.generator.sensors import intensity, rays
from fractalgen.generator.sensors.target import Hits, Target, labelled
from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain import water
from fractalgen.generator.terrain.land import Land

Pattern = Literal["line", "zigzag", "ellipse"]

PATTERNS: dict[Pattern, float] = {"line": 0.45, "zigzag": 0.3, "ellipse": 0.25}
SPARSE = 1.5
"""Pulses per square metre below which a survey is flown high, or with an old scanner."""
DENSE = 10.0
DRONE = 60.0
"""Pulses per square metre above which a survey is flown low, by a drone or a helicopter."""
STRIPS = {1: 0.3, 2: 0.4, 3: 0.2, 4: 0.1}
SPARSE_STRIPS = {1: 0.55, 2: 0.35, 3: 0.1}
MOST_RETURNS = {1: 0.05, 2: 0.08, 3: 0.1, 4: 0.25, 5: 0.27, 7: 0.25}
SPARSE_MOST_RETURNS = {1: 0.35, 2: 0.35, 4: 0.15, 5: 0.15}
TALLEST = 70.0
"""Metres above the land up to which the tile is filled to its edges."""

PART_STRIP_CHANCE = 0.35  # that a strip after the first ends inside the tile
THINNED_CHANCE = 0.12  # of pulses with no pattern left, as in a file that was thinned at random
TURBULENCE_CHANCE = 0.2  # that the aircraft pitches enough to bunch the scan lines
MISMATCH_CHANCE = 0.12  # of strips that were never adjusted to each other
LARGEST_OFFSET = 0.125
"""Metres by which a strip may be too high or too low."""
SAME_WATER_CHANCE = 0.6  # that water gives a later strip as many returns as the first
TIDE_CHANCE = 0.3  # that water stands at another level under a strip
TIDE, RIPPLE = 0.1, 0.03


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
    plan_noise: float = 0.0
    """The greatest error of a return in x and in y, which thickens slopes and frays edges."""
    strip_offset: float = 0.02
    """The standard deviation of a strip's error in height; it is three times this in plan."""
    dropout: float = 0.0
    """The share of pulses that are lost."""
    grass_echo: float = 0.5
    """The chance of a return from grass or heath."""
    crop_echo: float = 0.8
    ground_band: float = 0.2
    """Plants are labelled as ground up to this height."""

    @classmethod
    def draw(cls, rng: Rng, density: float, ground_band: tuple[float, float]) -> "Scanner":
        """A scanner of the kind that is flown at this density.

        Args:
            ground_band: Its values in dense and in sparse surveys.
        """
        sparse = density < SPARSE
        scanner = cls(
            density=density,
            pattern=rng.choice(PATTERNS),
            strips=rng.choice(SPARSE_STRIPS if sparse else STRIPS),
            scan_angle=rng.uniform(8, 22) if sparse else rng.uniform(12, 35),
            line_spacing=rng.log_uniform(0.6, 1.8) if rng.chance(0.7) else rng.log_uniform(0.15, 8),
            jitter=3.0 if rng.chance(THINNED_CHANCE) else rng.log_uniform(0.03, 0.6),
            beam=rng.uniform(0.1, 0.5 if sparse else 0.35),
            dead_zone=rng.log_uniform(1.0, 4.5) if sparse else rng.log_uniform(0.3, 3.0),
            most_returns=rng.choice(SPARSE_MOST_RETURNS if sparse else MOST_RETURNS),
            range_noise=rng.log_uniform(0.02, 0.15) if sparse else rng.log_uniform(0.007, 0.06),
            plan_noise=rng.log_uniform(0.05, 0.5) if sparse else rng.uniform(0, 0.15) * rng.chance(0.3),
            strip_offset=rng.log_uniform(0.01, 0.08) if sparse else rng.log_uniform(0.003, 0.03),
            dropout=rng.log_uniform(0.002, 0.15),
            grass_echo=rng.uniform(0.15, 0.92),
            crop_echo=1 - rng.log_uniform(0.01, 0.7),
            ground_band=band_at(density, ground_band),
        )
        if density > DRONE:
            scanner = replace(
                scanner,
                scan_angle=rng.uniform(20, 45),
                beam=rng.uniform(0.03, 0.2),
                range_noise=rng.log_uniform(0.008, 0.06),
            )
        if rng.chance(MISMATCH_CHANCE):
            scanner = replace(scanner, strips=max(scanner.strips, 2), strip_offset=rng.uniform(0.05, 0.2))
        return scanner

    def counting_photons(self, rng: Rng) -> "Scanner":
        """This flight with a single-photon or Geiger-mode sensor: thick surfaces, and no pattern."""
        return replace(
            self,
            pattern="ellipse",
            jitter=3.0,
            plan_noise=rng.uniform(0.05, 0.3),
            dead_zone=rng.log_uniform(0.3, 2),
            most_returns=rng.choice({1: 1, 3: 1}),
            range_noise=rng.log_uniform(0.04, 0.15),
        )


def band_at(density: float, ground_band: tuple[float, float]) -> float:
    """The height up to which plants are ground, from its values in dense and in sparse surveys."""
    return float(np.interp(-math.log(density), -np.log([DENSE, SPARSE]), ground_band))


def scan(site: Site, crowns: NDArray[np.float64], species: NDArray[np.float32], scanner: Scanner) -> Scene:
    """The returns from the site's tile, which is centred on the origin.

    Args:
        crowns: The foliage, as rows of ``CROWN_FIELDS``.
        species: (kinds, points, 3), the points that the crowns refer to.
    """
    rng, land = site.rng, site.land
    echoes = scanner.grass_echo, scanner.crop_echo, water.echo_chance(land, rng)
    target = Target(site, site.blocks(), crowns, species, *echoes)
    lowest, highest = float(land.height.min()), float(land.height.max())
    heights = lowest, highest + min(max(target.summit - highest, 0), TALLEST)
    receiver = intensity.Receiver.draw(rng)
    looks = (-1, 1) if scanner.pattern == "ellipse" else (1,)
    ends = [math.inf] + [
        rng.around(land.width / 2) if rng.chance(PART_STRIP_CHANCE) else math.inf
        for _ in range(scanner.strips - 1)
    ]
    cover = sum(min(0.5 + end / land.width, 1) for end in ends) * len(looks) * (1 - scanner.dropout)
    spacing = math.sqrt(cover / scanner.density)
    heading, ripple = rng.angle(), rng.uniform(0, RIPPLE)
    sweeps: list[Scene] = []
    for end in ends:
        heading += rng.choice({math.pi: 0.8, math.pi / 2: 0.2}) + rng.around(0.05)
        place = rng.around(0.95)
        offset = rng.arrays.normal(0, scanner.strip_offset, 3).clip(-LARGEST_OFFSET, LARGEST_OFFSET)
        water_share = 1.0 if not sweeps or rng.chance(SAME_WATER_CHANCE) else rng.uniform(0, 1)
        tide = rng.around(TIDE) * rng.chance(TIDE_CHANCE)
        for look in looks:
            sweep = _aim(land, scanner, heading, place, look, spacing, heights)
            pattern = _pattern(rng, scanner, sweep, heading, place, look, end - _drift(land, sweep, heading))
            starts, pulses = _binned(sweep, pattern)
            hits = target.trace(sweep, pulses, starts, scanner.beam, water_share)
            returns = _returns(rng, target, scanner, receiver, sweep, pulses, hits)
            _blur(rng, returns.xyz, sweep, scanner, offset * (3, 3, 1))
            wet = np.flatnonzero(returns.codes == int(SurveyClass.WATER))
            returns.xyz[wet, 2] += rng.arrays.normal(tide, ripple, len(wet))
            sweeps.append(returns)
    return concatenate(sweeps)


def _aim(
    land: Land,
    scanner: Scanner,
    heading: float,
    place: float,
    look: int,
    spacing: float,
    heights: tuple[float, float],
) -> rays.Sweep:
    """The sweep that sees the tile from ``place`` in the strip: -1 at its left edge, 1 at its right."""
    edge = math.tan(math.radians(scanner.scan_angle))
    across = edge * place
    along = look * edge * math.sqrt(1 - place**2) if scanner.pattern == "ellipse" else 0.0
    lean_x = along * math.cos(heading) - across * math.sin(heading)
    lean_y = along * math.sin(heading) + across * math.cos(heading)
    lowest, highest = heights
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
    period = rng.uniform(2, 12)
    sway = period * rng.uniform(0.2, 0.9) if rng.chance(TURBULENCE_CHANCE) else rng.uniform(0, 0.5)
    reach_along += sway * line_step
    lines = np.arange(-reach_along - line_step, reach_along + line_step, line_step, dtype=np.float32)[:, None]
    across = np.arange(-reach_across - pulse_step, min(reach_across, end), pulse_step, dtype=np.float32)

    half_swath = max(rng.uniform(200, 600), 2 * reach_across)
    in_swath = np.clip(place + across / half_swath, -0.98, 0.98)
    along = lines + line_step * sway * np.sin(lines / (line_step * period))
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
    rng: Rng,
    target: Target,
    scanner: Scanner,
    receiver: intensity.Receiver,
    sweep: rays.Sweep,
    pulses: NDArray,
    hits: Hits,
) -> Scene:
    room = len(pulses) * scanner.most_returns
    xyz, found = np.empty((room, 3)), np.empty((4, room), np.uint32)
    count = rays.collect_returns(
        sweep, pulses, *hits, target.terrain, scanner.dead_zone, scanner.most_returns, target.width / 2,
        scanner.ground_band, rng.seed(), xyz, found,
    )  # fmt: skip
    tag, number, returns, strength = found[:, :count]
    return labelled(xyz[:count], tag, number, returns, receiver.record(rng, strength))


def _blur(rng: Rng, xyz: NDArray[np.float64], sweep: rays.Sweep, scanner: Scanner, offset: NDArray) -> None:
    """Add noise and the strip's offset, in place."""
    error = rng.arrays.standard_normal(len(xyz), np.float32) * scanner.range_noise
    for axis, lean in enumerate((sweep.lean_x, sweep.lean_y, 1.0)):
        xyz[:, axis] += error * lean + float(offset[axis])
        if axis < 2 and scanner.plan_noise:
            xyz[:, axis] += (rng.arrays.random(len(xyz), np.float32) - 0.5) * (2 * scanner.plan_noise)
