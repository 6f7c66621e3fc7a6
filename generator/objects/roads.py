"""Roads and railways: their cuttings, embankments and bridges, and what lines them. Metres."""

from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.objects import furniture, lines, vegetation, vehicles
from fractalgen.generator.objects.site import RAILING, SOLID, Kind, Site
from fractalgen.generator.terrain.land import WALL, Use
from fractalgen.generator.terrain.plot import QUARTER_TURN, Plot, Route

HEADROOM = {Use.TRUNK: (5.5, 7.5), Use.WATER: (1.5, 5.0)}
"""The height of a bridge's deck over what it crosses."""
RAMP = (0.05, 0.11)
LONGEST_CROSSING = 90.0
DECK_PIECE = 2.0
WALLED_CHANCE = 0.3
BANK = (0.5, 1.3)
KERB = (0.08, 0.18)
TRACK_SPACING = 4.5


def lay(site: Site, route: Route, use: Use = Use.STREET, lift: float = 0.0) -> list[Plot]:
    """Build a road ``lift`` above the land, with bridges over trunk routes and water.

    Returns:
        The legs that lie on the ground.
    """
    dice, land = site.dice, site.land
    under = _obstacles(site, route)
    levels = _profile(site, route, under, lift).tolist()
    bank = WALL if dice.chance(WALLED_CHANCE) else dice.between(*BANK)
    abutment, tag = dice.between(2.5, 8), site.tag(Kind.BRIDGE)
    grounded, earth, decks = [], [], []
    for index, leg in enumerate(route.legs):
        if under[index] == Use.RESERVED:
            continue
        level, rise = (
            (levels[index] + levels[index + 1]) / 2,
            (levels[index + 1] - levels[index]) / leg.length,
        )
        if not any(each in HEADROOM for each in under[max(index - 2, 0) : index + 3]):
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
    for leg, _, _ in earth:
        land.claim(_overlapping(leg), use)
    _bridge(site, decks, tag)
    return grounded


def street(site: Site, route: Route, legs: list[Plot], busy: float) -> None:
    """Line a street with kerbs, parked cars, lamps and trees; ``busy`` runs from 0 to 1."""
    dice, land = site.dice, site.land
    kerb = dice.between(*KERB) if route.width > 7 and site.shows(0.1) else 0.0
    edge = route.width / 2 - (1.5 if route.width > 7 else 0.0)
    parked = [busy * dice.between(0.3, 1) * dice.chance(0.7) for _ in range(2)]
    lamps, lamp_height = dice.chance(0.3 + busy) and site.shows(0.3), dice.between(4, 10)
    avenue = {side for side in (-1, 1) if dice.chance(0.25)}
    height, form = dice.log_between(5, 22), dice.pick(vegetation.TREES)
    for index, leg in enumerate(legs):
        if kerb:
            level, along, _ = land.plane(leg._replace(length=leg.length / 2))
            land.grade(leg._replace(width=2 * edge), level - kerb, (along, 0.0), bank=WALL, over=Use.STREET)
        for side, share in zip((-1, 1), parked, strict=True):
            for bay in leg.pieces(vehicles.BAY_LENGTH) if share else ():
                if dice.chance(share):
                    vehicles.car(site, bay.part(0.0, side * (edge - 1), 1.0, 1.0))
            verge = leg.part(0.0, side * (route.width / 2 - 0.6), leg.length, 1.0, QUARTER_TURN * (1 - side))
            if side in avenue and dice.chance(0.85):
                site.plant(verge, height * dice.between(0.8, 1.15), form)
            if lamps and index % 4 == side + 1:
                furniture.lamp(site, verge.somewhere(dice, 1.0, 1.0), lamp_height)
            if site.shows(0.1) and dice.chance(0.15 * busy):
                furniture.sign(site, verge.somewhere(dice, 1.0, 1.0))
            if dice.chance(0.3 * busy):
                furniture.clutter(site, verge, dice.count(1, 3))
        if dice.chance(0.03 + 0.08 * busy):
            (vehicles.lorry if dice.chance(0.15) else vehicles.car)(site, leg)
    if dice.chance(0.25):
        lines.pole_line(site, route, dice.sign() * (route.width / 2 + 0.5))


def highway(site: Site, route: Route, lift: float) -> None:
    """A wide road with barriers and traffic."""
    dice = site.dice
    traffic, barrier = dice.between(0.03, 0.3), site.tag(Kind.FENCE)
    for leg in lay(site, route, Use.TRUNK, lift):
        level, along, _ = site.land.plane(leg)
        for across in (-0.48, 0.0, 0.48):
            rail = leg.part(0.0, across * leg.width, leg.length, 0.2)
            site.block(rail, level + 0.3, level + 0.8, barrier, rise=(along, 0.0))
        for lane in leg.rows(4.0, 1.0):
            if dice.chance(traffic):
                (vehicles.lorry if dice.chance(0.25) else vehicles.car)(site, lane)


def railway(site: Site, route: Route, lift: float) -> None:
    """Tracks on ballast, with trains, overhead wires and perhaps a platform."""
    dice, land = site.dice, site.land
    legs = lay(site, route, Use.TRUNK, lift)
    planes = [land.plane(leg) for leg in legs]
    tracks = max(round(route.width / TRACK_SPACING), 1)
    for track in range(tracks):
        offset = (track + 0.5 - tracks / 2) * route.width / tracks
        platform = tracks > 2 and dice.chance(0.2)
        first = dice.count(0, len(legs))
        train = range(first, first + dice.count(3, 16) * dice.chance(0.35))
        height, roofed, tag = dice.between(2.8, 4.3), dice.chance(0.6), site.tag(Kind.BUILDING)
        for index, (leg, (level, along, _)) in enumerate(zip(legs, planes, strict=True)):
            bed = leg.part(0.0, offset, leg.length, 3.0)
            top, bank = (level + 0.9, WALL) if platform else (level + 0.35, 0.7)
            land.grade(bed, top, (along, 0.0), bank=bank, over=Use.TRUNK)
            if platform and roofed and abs(index - len(legs) / 2) < 5:
                site.block(bed._replace(width=5.5), top + 3.6, top + 3.9, tag, rise=(along, 0.0))
            elif not platform and index in train:
                vehicles.carriage(site, bed._replace(length=leg.length - 0.4, width=2.9), height)
    if dice.chance(0.6):
        lines.pole_line(site, route, route.width / 2)


def _overlapping(leg: Plot) -> Plot:
    """A leg long enough to close the gap on the outside of a bend."""
    return Plot(leg.x, leg.y, leg.yaw, leg.length + 0.06 * leg.width + 0.2, leg.width)


def _obstacles(site: Site, route: Route) -> list[float]:
    """The highest use under each leg; ``RESERVED`` where the road cannot be built."""
    land, under = site.land, []
    uses = [land.highest_use(leg) if land.covers(leg) else Use.RESERVED for leg in route.legs]
    for crossing, group in groupby(uses, key=HEADROOM.__contains__):
        stretch = list(group)
        too_long = crossing and len(stretch) * route.step > LONGEST_CROSSING
        under += [float(Use.RESERVED)] * len(stretch) if too_long else stretch
    return under


def _profile(site: Site, route: Route, under: list[float], lift: float) -> NDArray[np.float64]:
    """The road's height at each node: the land's, smoothed, with ramps up to each bridge."""
    dice = site.dice
    ground = site.land.levels(*route.nodes.T)
    distance = np.arange(len(ground)) * route.step
    crossed = np.isin(under, list(HEADROOM))
    firm = ~(np.append(crossed, False) & np.append(False, crossed))
    levels = np.interp(distance, distance[firm], ground[firm])
    for _ in range(dice.count(1, 3) + 8 * (lift != 0)):
        levels[1:-1] = (levels[:-2] + levels[1:-1] + levels[2:]) / 3
    levels += lift
    headroom, ramp = {use: dice.between(*span) for use, span in HEADROOM.items()}, dice.between(*RAMP)
    for index in np.flatnonzero(crossed).tolist():
        deck = (
            min(ground[index], ground[index + 1], site.land.level(route.legs[index]))
            + headroom[Use(under[index])]
        )
        away = np.maximum(np.abs(distance - (index + 0.5) * route.step) - route.step / 2, 0)
        levels = np.maximum(levels, deck - ramp * away)
    return levels


def _bridge(site: Site, decks: list[tuple[Plot, float, float]], tag: int) -> None:
    """Deck pieces, each with its height and gradient, on piers and between parapets."""
    dice = site.dice
    depth, parapet = dice.between(0.5, 1.5), dice.pick({RAILING: 0.6, SOLID: 0.4})
    for index, (piece, level, rise) in enumerate(decks):
        deck = _overlapping(piece)
        site.block(deck, level - depth, level, tag, rise=(rise, 0.0))
        for side in (0, 2):
            site.block(deck.side(side, 0.25, -0.15), level, level + 1.05, tag, material=parapet)
        if index % 10 == 9:
            site.block(deck._replace(length=1.2, width=deck.width * 0.7), level - 60, level - depth, tag)
        if index % 3 == 1 and dice.chance(0.1):
            vehicles.car(site, deck.part(0.0, dice.around(deck.width / 4), 1.0, 1.0), (level, rise, 0.0))
