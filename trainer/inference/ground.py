"""Which of a block's lowest points are terrain: a surface grown from the network's probabilities.

It starts from wide sheets that the network is sure of, and from the lowest points deep under a canopy. A
point joins it more freely the likelier it is, and the more stands above it. Roofs and crowns, whose edges all
drop, cannot start it, and pits never join it.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.trainer.inference.cells import LowPoints
from fractalgen.trainer.inference.densification import Limits, densify
from fractalgen.trainer.inference.evidence import CERTAIN, LIKELY, PASSED, ROLE, TERRAIN, Role
from fractalgen.trainer.inference.sheets import find_sheets
from fractalgen.trainer.inference.tin import FRAME, Tin
from fractalgen.trainer.inference.windows import highest_near, sum_near


@dataclass(frozen=True, kw_only=True)
class GroundRules:
    """Lengths are metres, areas square metres, and chances probabilities of ground."""

    drop: float = 1.5  # a step between sheets that is a wall
    dropping: float = 0.6  # a raised sheet drops at this share of its edge; a terrace drops at half
    sure: float = 0.9  # the mean chance of a wide sheet that is terrain although raised
    hill: float = 10.0  # the relief of a sheet at the survey's edge that is terrain although raised
    hill_chance: float = 0.2  # the least mean chance of such a sheet
    small: float = 20.0  # the area of a sheet that may be a pit, and is no seed unless it lies deep
    wide: float = 100.0  # the area of a sheet whose good points are all seeds
    good: float = 0.7  # the chance of such a point
    possible: float = 0.3  # the chance from which a last return may continue the surface
    doubtful: float = 0.3  # the chance from which a point that lies flush with the surface is ground
    window: float = 10.0  # the side of the squares whose lowest point is a seed
    cover: float = 2.0  # of plants over a point that is not bare, in cells
    deep: float = 4.0  # of plants over a seed
    roughness: float = 0.15
    rises: tuple[float, float] = (0.15, 0.5)  # as in ``Limits``, at a chance of a half and of one
    bends: tuple[float, ...] = (0.05, 0.2, 0.8)  # as in ``Limits``, for possible, likely and sure points
    gap: float = 5.0  # this and the next three are as in ``Limits``
    gap_rise: float = 0.5
    most: float = 1.5  # plus the height of the plants over the point
    reach: float = 2.5  # in cells
    walled: float = 0.1  # the share of roofs around a point from which it may be a low roof or a light well


FINE_TUNED = GroundRules(possible=0.5, doubtful=0.5)
"""A model that learned a survey's labels knows where that survey's ground ends, so its doubts stand."""


class Ground(NamedTuple):
    """The triangulation of the terrain, and (n,) which of the lowest points are its vertices."""

    tin: Tin
    chosen: NDArray[np.bool_]


def triangulate(low: LowPoints) -> Ground:
    """The terrain through the ground that is final."""
    tin, chosen = Tin.empty(low.places), low.evidence[:, ROLE] == Role.GROUND
    tin.insert(np.flatnonzero(chosen))
    return Ground(tin, chosen)


def grow(low: LowPoints, rules: GroundRules) -> Ground:
    """The terrain through the points that the network's probabilities and their neighbours speak for."""
    side, role = low.grid.side, low.evidence[:, ROLE]
    chance, likely = low.evidence[:, TERRAIN] / np.float32(CERTAIN), low.evidence[:, TERRAIN] >= LIKELY
    cover = np.maximum(highest_near(low.tops).take(low.cells) - low.z, 0)
    sheet = _judge_sheets(low, chance, cover > rules.cover * side, rules)
    built = ~likely & ((role == Role.BUILDING.value) | (role == Role.BRIDGE.value))
    walled = (_share_near(low, built) > rules.walled) & (chance < rules.sure) & ~sheet.hill
    cover[walled] = 0
    covered, deep = cover > rules.cover * side, cover > max(rules.deep, rules.cover * side)
    last = (low.evidence[:, PASSED] == 0) & (role != Role.BRIDGE.value) & ~sheet.pit
    last[:FRAME] = False
    possible, upright = last & (chance > rules.possible), likely & ~sheet.pit & ~sheet.raised
    firm = upright & ~walled & (covered | sheet.ground)
    glimpsed = deep & (role == Role.VEGETATION.value) & _lowest(low, last, rules.window / 2)

    lowest = _lowest(low, upright, rules.window)
    chosen = firm & sheet.ground & (sheet.area > rules.wide) & (chance > rules.good)
    chosen |= firm & lowest & (deep | (sheet.ground & (sheet.area > rules.small)))
    if not chosen.any():
        chosen = lowest if lowest.any() else _lowest(low, likely, rules.window)

    least, most = rules.rises
    rise = np.select(
        [firm, upright, covered & ~sheet.raised],
        [least + (most - least) * (2 * chance - 1), least, least / 2],
    )
    bend = np.select([upright & (chance > rules.sure), likely], rules.bends[:0:-1], rules.bends[0])
    continues = (likely | (possible & ~covered)) & ~(sheet.raised & (sheet.area > rules.wide))
    limits = Limits(
        rise=rise.astype(np.float32),
        gap_rise=glimpsed * np.float32(rules.gap_rise),
        most=np.where((firm | covered) & ~sheet.raised, rules.most + cover, rules.most / 3).astype(
            np.float32
        ),
        fall=np.where(likely, np.float32(np.inf), np.float32(1)),
        bend=(bend * continues).astype(np.float32),
        roughness=rules.roughness,
        gap=max(rules.gap, 2 * side),
        reach=rules.reach * side,
    )
    return Ground(densify(low, chosen, (likely & ~sheet.pit) | possible | glimpsed, limits), chosen)


def _share_near(low: LowPoints, marked: NDArray[np.bool_]) -> NDArray[np.floating]:
    """(n,) the share of marked cells within three of each point, the nearer counting more."""
    return sum_near(low.raster(marked, marked, 0), 3).take(low.cells) / 9**3


class _Sheet(NamedTuple):
    """(n,) what holds for the sheet of each point."""

    area: NDArray[np.float64]
    ground: NDArray[np.bool_]
    hill: NDArray[np.bool_]
    raised: NDArray[np.bool_]
    pit: NDArray[np.bool_]


def _judge_sheets(
    low: LowPoints, chance: NDArray[np.floating], covered: NDArray[np.bool_], rules: GroundRules
) -> _Sheet:
    sheets, likely = find_sheets(low), chance > 0.5
    size = np.bincount(sheets.of)
    count = partial(np.bincount, minlength=len(size))
    area, mean = size * low.grid.side**2, count(sheets.of, chance) / size
    upper, lower = sheets.of[sheets.upper], sheets.of[sheets.lower]
    wall = low.z[sheets.upper] - low.z[sheets.lower] > rules.drop

    sunken = wall & (mean[upper] > rules.good) & (size[upper] > 10 * size[lower])
    pit = (area < rules.small) & (count(lower[sunken]) > rules.dropping * (count(upper) + count(lower)))

    top, bottom = np.full(len(size), -np.inf), np.full(len(size), np.inf)
    np.maximum.at(top, sheets.of, low.z)
    np.minimum.at(bottom, sheets.of, low.z)
    hill = (top - bottom > rules.hill) & (count(sheets.of[sheets.outer]) > 0) & (mean > rules.hill_chance)
    wooded = (2 * count(sheets.of[covered]) > size) & (mean > 0.5)
    exempt = hill | wooded | ((mean > rules.sure) & (area > rules.wide))

    drops, ledges = count(upper[wall & ~pit[lower]]), count(upper[~wall & likely[sheets.lower]])
    exempt |= drops < 2 * np.sqrt(size)  # too few for its outline, as around a hole in a field
    raised = np.zeros(len(size), np.bool_)
    for _ in range(3):  # a low roof stands out once the high roofs beside it are known
        rises = count(lower[likely[sheets.upper] & (mean[upper] > 0.5) & ~raised[upper]])
        raised = ~exempt & (drops > rules.dropping * (drops + ledges + rises))
    return _Sheet._make(values[sheets.of] for values in (area, hill | (mean > 0.5), hill, raised, pit))


def _lowest(low: LowPoints, among: NDArray[np.bool_], window: float) -> NDArray[np.bool_]:
    """Which of some points are the lowest in their square. The squares start from the survey's origin."""
    grid, points = low.grid, np.flatnonzero(among)
    cells = max(round(window / grid.side), 4)
    rows, columns = np.divmod(low.cells[points], grid.columns)
    rows, columns = (
        rows + round(grid.south / grid.side) % cells,
        columns + round(grid.west / grid.side) % cells,
    )
    squares = rows // cells * (grid.columns // cells + 2) + columns // cells
    bottoms = np.full(squares.max(initial=0) + 1, np.inf)
    np.minimum.at(bottoms, squares, low.z[points])
    lowest = np.zeros(len(among), np.bool_)
    lowest[points] = low.z[points] == bottoms[squares]
    return lowest
