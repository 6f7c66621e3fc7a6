"""Roads: their cuttings and embankments, and what lines them. Metres."""

import math
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import grey_closing, maximum_filter1d

from fractalgen.generator.objects import bridges, furniture, vehicles
from fractalgen.generator.objects.site import Site, SurveyClass
from fractalgen.generator.terrain.footprint import QUARTER_TURN, Footprint, Route, Stretch
from fractalgen.generator.terrain.land import WALL, Use

HEADROOM = {Use.TRUNK: (4.5, 7.5), Use.WATER: (0.7, 6.0)}
"""The least height of a bridge's deck over what it crosses."""
RAMP = (0.04, 0.11)
LONGEST_CROSSING = 90.0
DECK_PIECE = 1.5
VIADUCT_CHANCE = 0.35
STEEPEST_DECK = 0.22
HIGHEST_EMBANKMENT = 10.0
WIDEST_VALLEY = (30.0, 160.0)
"""Of those that a road crosses on the level, and does not dip into."""
WALLED_CHANCE = 0.3
BANK = (0.5, 1.3)
KERB = (0.08, 0.18)


def lay(
    site: Site,
    route: Route,
    use: Use = Use.STREET,
    lift: float | NDArray[np.float64] = 0.0,
    *,
    longest: float = LONGEST_CROSSING,
) -> list[Footprint]:
    """Build a road above the land, with bridges over trunk routes, water and the valleys that they lie in.

    Args:
        lift: Its height above the land, throughout or at each node. A high road may be a viaduct.
        longest: The road stops at anything that would need a longer bridge.

    Returns:
        The legs that lie on the ground.
    """
    rng, land, highest = site.rng, site.land, float(np.max(lift))
    viaduct = highest > HIGHEST_EMBANKMENT or (highest > 4.5 and rng.chance(VIADUCT_CHANCE))
    under = [0.0] * len(route.legs) if viaduct and np.ndim(lift) else _obstacles(site, route, longest)
    rims, levels = (each.tolist() for each in _profile(site, route, under, lift))
    bank = WALL if rng.chance(WALLED_CHANCE) else rng.uniform(*BANK)
    abutment, dip, margin = rng.uniform(2.5, 5), rng.log_uniform(0.3, 2), rng.log_uniform(0.5, 10)
    reach = round(WIDEST_VALLEY[0] / route.step) + 1
    grounded = []
    stretches: list[tuple[bool | None, Stretch]] = []  # whether each is a deck; None where there is no road
    for index, leg in enumerate(route.legs):
        level, rise = (
            (levels[index] + levels[index + 1]) / 2,
            (levels[index + 1] - levels[index]) / leg.length,
        )
        rim = (rims[index] + rims[index + 1]) / 2
        if under[index] == Use.RESERVED or not land.covers(leg):
            stretches.append((None, (leg, level, rise)))
        elif viaduct or any(each in HEADROOM for each in under[max(index - reach, 0) : index + reach + 1]):
            pieces = list(leg.pieces(max(DECK_PIECE, 3 * land.cell)))
            for place, piece in enumerate(pieces):
                along = piece.length * (place + 0.5 - len(pieces) / 2)
                height, ground = level + rise * along, land.level(piece)
                span = piece._replace(length=piece.length + margin * (height > ground + 1.5))
                aloft = (
                    Use.TRUNK <= land.highest_use(span) < Use.RESERVED
                    or min(rim + (rims[index + 1] - rims[index]) * along / leg.length, height) > ground + dip
                    or (viaduct and height > ground + abutment)
                )
                stretches.append((aloft and height > ground + 0.3, (piece, height, rise)))
        else:
            grounded.append(leg)
            stretches.append((False, (leg, level, rise)))
    for aloft, group in groupby(stretches, key=lambda pair: pair[0]):
        if aloft is None:
            continue
        run = [(_overlapping(leg), level, rise) for _, (leg, level, rise) in group]
        if aloft and (viaduct or _spans(site, run)):
            bridges.bridge(site, run)
        else:
            for leg, level, rise in run:
                land.grade(leg, level, (rise, 0.0), bank=bank, over=Use.STREET)
    for aloft, (leg, _, _) in stretches:
        if aloft is not None:
            land.claim(_overlapping(leg), use)
    return grounded


def street(site: Site, route: Route, legs: list[Footprint], busy: float) -> None:
    """Line a street with kerbs, parked cars, lamps and trees; ``busy`` runs from 0 to 1."""
    rng, land = site.rng, site.land
    kerb = rng.uniform(*KERB) if route.width > 7 and site.shows(0.1) else 0.0
    edge = route.width / 2 - (1.5 if route.width > 7 else 0.0)
    parked = [busy * rng.uniform(0.3, 1) * rng.chance(0.7) for _ in range(2)]
    lamps, lamp_height = rng.chance(0.3 + busy) and site.shows(0.3), rng.uniform(4, 10)
    avenue = {side for side in (-1, 1) if rng.chance(0.25)}
    height, form = rng.log_uniform(5, 22), rng.choice(site.trees)
    for index, leg in enumerate(legs):
        if kerb:
            level, along, _ = land.plane(leg._replace(length=leg.length / 2))
            land.grade(leg._replace(width=2 * edge), level - kerb, (along, 0.0), bank=WALL, over=Use.STREET)
        for side, share in zip((-1, 1), parked, strict=True):
            for bay in leg.pieces(vehicles.BAY_LENGTH) if share else ():
                if rng.chance(share):
                    vehicles.car(site, bay.part(0.0, side * (edge - 1), 1.0, 1.0))
            verge = leg.part(0.0, side * (route.width / 2 - 0.6), leg.length, 1.0, QUARTER_TURN * (1 - side))
            if side in avenue and rng.chance(0.85):
                site.plant(verge, height * rng.uniform(0.8, 1.15), form)
            if lamps and index % 4 == side + 1:
                furniture.lamp(site, verge.somewhere(rng, 1.0, 1.0), lamp_height)
            if site.shows(0.1) and rng.chance(0.15 * busy):
                furniture.sign(site, verge.somewhere(rng, 1.0, 1.0))
            if rng.chance(0.3 * busy):
                furniture.clutter(site, verge, rng.count(1, 3))
            if rng.chance(0.06 * busy):
                furniture.bicycles(site, verge)
        if rng.chance(0.03 + 0.08 * busy):
            (vehicles.lorry if rng.chance(0.15) else vehicles.car)(site, leg)


def highway(site: Site, route: Route, lift: float) -> None:
    """A wide road with barriers and traffic."""
    rng = site.rng
    traffic, barrier = rng.uniform(0.03, 0.3), site.tag(SurveyClass.FENCE)
    for leg in lay(site, route, Use.TRUNK, lift, longest=math.inf):
        level, along, _ = site.land.plane(leg)
        for across in (-0.48, 0.0, 0.48):
            rail = leg.part(0.0, across * leg.width, leg.length, 0.2)
            site.block(rail, level + 0.3, level + 0.8, barrier, rise=(along, 0.0))
        for lane in leg.rows(4.0, 1.0):
            if rng.chance(traffic):
                (vehicles.lorry if rng.chance(0.25) else vehicles.car)(site, lane)


def _spans(site: Site, run: list[Stretch]) -> bool:
    """Whether a raised run of road is a bridge: gentle enough, and over water or a trunk route."""
    gentle = abs(run[-1][1] - run[0][1]) <= STEEPEST_DECK * sum(leg.length for leg, _, _ in run)
    return gentle and any(site.land.highest_use(leg) >= Use.TRUNK for leg, _, _ in run)


def _overlapping(leg: Footprint) -> Footprint:
    """A leg long enough to close the gap on the outside of a bend."""
    return Footprint(leg.x, leg.y, leg.yaw, leg.length + 0.06 * leg.width + 0.2, leg.width)


def _obstacles(site: Site, route: Route, longest: float) -> list[float]:
    """The highest use under each leg; ``RESERVED`` where the road cannot be built.

    A road does not bridge what it only grazes or runs along.
    """
    land, reserved = site.land, float(Use.RESERVED)
    under: list[float] = []
    uses = [(land.highest_use(leg) if land.covers(leg) else reserved, leg) for leg in route.legs]
    for crossing, group in groupby(uses, key=lambda pair: pair[0] in HEADROOM):
        stretch = list(group)
        blocked = crossing and (
            len(stretch) * route.step > longest or not _crosses(site, [leg for _, leg in stretch])
        )
        under += [reserved if blocked else use for use, _ in stretch]
    return under


def _crosses(site: Site, legs: list[Footprint]) -> bool:
    """Whether what lies under the legs goes on for some way to both sides of them."""
    aside = legs[0].width / 2 + min(3 + len(legs) * legs[0].length / 5, site.land.width / 8)
    return all(
        any(site.land.highest_use(leg.part(0.0, across, leg.length, 0.1)) >= Use.TRUNK for leg in legs)
        for across in (-aside, 0.0, aside)
    )


def _profile(
    site: Site, route: Route, under: list[float], lift: float | NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """At each node, the height of the land with its crossed valleys filled in, and that of the road.

    The road's is smoothed, with ramps up to each bridge.
    """
    rng = site.rng
    rims = ground = site.land.levels(*route.nodes.T)
    distance = np.arange(len(ground)) * route.step
    crossed = np.array([use in HEADROOM for use in under])
    if crossed.any():
        near = maximum_filter1d(np.append(crossed, False), 3)
        window = round(rng.log_uniform(*WIDEST_VALLEY) / route.step) + np.count_nonzero(near)
        filled = grey_closing(ground, window, mode="nearest")
        rims = np.where(maximum_filter1d(near, window), filled, ground)
    levels = rims.copy()
    for _ in range(rng.count(1, 3) + 8 * bool(np.any(lift))):
        levels[1:-1] = (levels[:-2] + levels[1:-1] + levels[2:]) / 3
    levels += lift
    headroom, ramp = {use: rng.log_uniform(*span) for use, span in HEADROOM.items()}, rng.uniform(*RAMP)
    for index in np.flatnonzero(crossed).tolist():
        below = min(ground[index], ground[index + 1], site.land.level(route.legs[index]))
        away = np.maximum(np.abs(distance - (index + 0.5) * route.step) - route.step / 2, 0)
        levels = np.maximum(levels, below + headroom[Use(int(under[index]))] - ramp * away)
    return rims, levels
