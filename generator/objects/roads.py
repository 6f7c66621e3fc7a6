"""Roads: their cuttings and embankments, and what lines them. Metres."""

from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.objects import bridges, furniture, lines, vegetation, vehicles
from fractalgen.generator.objects.site import Site, SurveyClass
from fractalgen.generator.terrain.footprint import QUARTER_TURN, Footprint, Route, Stretch
from fractalgen.generator.terrain.land import WALL, Use

HEADROOM = {Use.TRUNK: (5.5, 7.5), Use.WATER: (1.5, 5.0)}
"""The height of a bridge's deck over what it crosses."""
RAMP = (0.05, 0.11)
LONGEST_CROSSING = 90.0
DECK_PIECE = 2.0
VIADUCT_CHANCE = 0.35
WALLED_CHANCE = 0.3
BANK = (0.5, 1.3)
KERB = (0.08, 0.18)


def lay(site: Site, route: Route, use: Use = Use.STREET, lift: float = 0.0) -> list[Footprint]:
    """Build a road ``lift`` above the land, with bridges over trunk routes and water.

    Returns:
        The legs that lie on the ground.
    """
    rng, land = site.rng, site.land
    under = _obstacles(site, route)
    levels = _profile(site, route, under, lift).tolist()
    bank = WALL if rng.chance(WALLED_CHANCE) else rng.uniform(*BANK)
    viaduct = lift > HEADROOM[Use.TRUNK][0] and rng.chance(VIADUCT_CHANCE)
    abutment = rng.uniform(2.5, 4 if viaduct else 8)
    grounded = []
    earth: list[Stretch] = []
    decks: list[Stretch] = []
    for index, leg in enumerate(route.legs):
        if under[index] == Use.RESERVED:
            continue
        level, rise = (
            (levels[index] + levels[index + 1]) / 2,
            (levels[index + 1] - levels[index]) / leg.length,
        )
        if not viaduct and not any(each in HEADROOM for each in under[max(index - 2, 0) : index + 3]):
            grounded.append(leg)
            earth.append((leg, level, rise))
            continue
        pieces = list(leg.pieces(DECK_PIECE))
        for place, piece in enumerate(pieces):
            height = level + rise * piece.length * (place + 0.5 - len(pieces) / 2)
            aloft = land.highest_use(piece) >= Use.TRUNK or height - land.level(piece) > abutment
            (decks if aloft else earth).append((piece, height, rise))
    for leg, level, rise in earth:
        land.grade(_overlapping(leg), level, (rise, 0.0), bank=bank, over=Use.STREET)
    for leg, _, _ in earth + decks:
        land.claim(_overlapping(leg), use)
    bridges.bridge(site, [(_overlapping(piece), level, rise) for piece, level, rise in decks])
    return grounded


def street(site: Site, route: Route, legs: list[Footprint], busy: float) -> None:
    """Line a street with kerbs, parked cars, lamps and trees; ``busy`` runs from 0 to 1."""
    rng, land = site.rng, site.land
    kerb = rng.uniform(*KERB) if route.width > 7 and site.shows(0.1) else 0.0
    edge = route.width / 2 - (1.5 if route.width > 7 else 0.0)
    parked = [busy * rng.uniform(0.3, 1) * rng.chance(0.7) for _ in range(2)]
    lamps, lamp_height = rng.chance(0.3 + busy) and site.shows(0.3), rng.uniform(4, 10)
    avenue = {side for side in (-1, 1) if rng.chance(0.25)}
    height, form = rng.log_uniform(5, 22), rng.choice(vegetation.TREES)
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
    if rng.chance(0.25):
        lines.pole_line(site, route, rng.sign() * (route.width / 2 + 0.5))


def highway(site: Site, route: Route, lift: float) -> None:
    """A wide road with barriers and traffic."""
    rng = site.rng
    traffic, barrier = rng.uniform(0.03, 0.3), site.tag(SurveyClass.FENCE)
    for leg in lay(site, route, Use.TRUNK, lift):
        level, along, _ = site.land.plane(leg)
        for across in (-0.48, 0.0, 0.48):
            rail = leg.part(0.0, across * leg.width, leg.length, 0.2)
            site.block(rail, level + 0.3, level + 0.8, barrier, rise=(along, 0.0))
        for lane in leg.rows(4.0, 1.0):
            if rng.chance(traffic):
                (vehicles.lorry if rng.chance(0.25) else vehicles.car)(site, lane)


def _overlapping(leg: Footprint) -> Footprint:
    """A leg long enough to close the gap on the outside of a bend."""
    return Footprint(leg.x, leg.y, leg.yaw, leg.length + 0.06 * leg.width + 0.2, leg.width)


def _obstacles(site: Site, route: Route) -> list[float]:
    """The highest use under each leg; ``RESERVED`` where the road cannot be built."""
    land, reserved = site.land, float(Use.RESERVED)
    under: list[float] = []
    uses = [(land.highest_use(leg) if land.covers(leg) else reserved, leg) for leg in route.legs]
    for crossing, group in groupby(uses, key=lambda pair: pair[0] in HEADROOM):
        stretch = list(group)
        grazes = crossing and all(land.highest_use(leg._replace(width=0.1)) < Use.TRUNK for _, leg in stretch)
        blocked = grazes or (crossing and len(stretch) * route.step > LONGEST_CROSSING)
        under += [reserved if blocked else use for use, _ in stretch]
    return under


def _profile(site: Site, route: Route, under: list[float], lift: float) -> NDArray[np.float64]:
    """The road's height at each node: the land's, smoothed, with ramps up to each bridge."""
    rng = site.rng
    ground = site.land.levels(*route.nodes.T)
    distance = np.arange(len(ground)) * route.step
    crossed = np.isin(under, list(HEADROOM))
    firm = ~(np.append(crossed, False) | np.append(False, crossed))
    firm[[0, -1]] = True
    levels = np.interp(distance, distance[firm], ground[firm])
    for _ in range(rng.count(1, 3) + 8 * (lift != 0)):
        levels[1:-1] = (levels[:-2] + levels[1:-1] + levels[2:]) / 3
    levels += lift
    headroom, ramp = {use: rng.uniform(*span) for use, span in HEADROOM.items()}, rng.uniform(*RAMP)
    for index in np.flatnonzero(crossed).tolist():
        deck = (
            min(ground[index], ground[index + 1], site.land.level(route.legs[index]))
            + headroom[Use(int(under[index]))]
        )
        away = np.maximum(np.abs(distance - (index + 0.5) * route.step) - route.step / 2, 0)
        levels = np.maximum(levels, deck - ramp * away)
    return levels
