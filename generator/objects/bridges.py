"""Bridges: decks between parapets, on piers or under trusses, arches and stays. Metres."""

import numpy as np

from fractalgen.generator.objects import batches, furniture, vehicles
from fractalgen.generator.objects.batches import Points
from fractalgen.generator.objects.site import RAILING, SOLID, Material, Site, SurveyClass
from fractalgen.generator.terrain.footprint import Stretch

DECK_DEPTH = (0.3, 2.0)
PARAPETS = {RAILING: 0.5, Material(opacity=0.05, echo=0.15): 0.2, SOLID: 0.3}
PARAPET_HEIGHT = (0.4, 1.4)
SPAN = (12.0, 60.0)
NARROWEST_ROAD = 4.5
NARROWEST_TWIN = 16.0
TWIN_CHANCE = 0.5
SHORTEST_FRAMED = 20.0
FRAME_CHANCE = 0.2
STEEL = Material(opacity=0.7, echo=0.9)


def bridge(site: Site, pieces: list[Stretch]) -> None:
    """One bridge, from the pieces of its deck in order from abutment to abutment."""
    rng, tag, width = site.rng, site.tag(SurveyClass.BRIDGE), pieces[0][0].width
    depth = min(rng.uniform(*DECK_DEPTH), width / 5)
    parapet, guard, thickness = rng.choice(PARAPETS), rng.uniform(*PARAPET_HEIGHT), rng.uniform(0.1, 0.45)
    gap = rng.uniform(1, 4) if width > NARROWEST_TWIN and rng.chance(TWIN_CHANCE) else 0.0
    lanes = [(side * (width + gap) / 4, (width - gap) / 2) for side in (-1, 1)] if gap else [(0.0, width)]
    span, traffic = rng.log_uniform(*SPAN), rng.uniform(0, 0.006) * (width > NARROWEST_ROAD)
    lamps, distance = rng.chance(0.3) and site.shows(0.3), 0.0
    for piece, level, rise in pieces:
        pier = (distance + piece.length) // span > distance // span
        distance += piece.length
        for across, wide in lanes:
            deck, tilt = piece.part(0.0, across, piece.length, wide), (rise, 0.0)
            site.block(deck, level - depth, level, tag, rise=tilt)
            for side in (-1, 1):
                rail = deck.part(0.0, side * (wide - thickness) / 2, deck.length, thickness)
                site.block(rail, level, level + guard, tag, rise=tilt, material=parapet)
            if pier:
                column = deck._replace(length=1.2, width=wide * 0.7)
                site.block(column, min(site.land.level(deck), level - depth) - 3, level - depth, tag)
            if rng.chance(traffic * deck.area):
                vehicles.car(site, deck.part(0.0, rng.around(wide / 2 - 1.3), 1.0, 1.0), (level, rise, 0.0))
        if pier and lamps:
            furniture.lamp(site, piece.part(0.0, width / 2 - 0.3, 1.0, 1.0), 8.0, level)
    if distance > SHORTEST_FRAMED and rng.chance(FRAME_CHANCE):
        joints = pieces[:: max(len(pieces) // 14, round(4 / pieces[0][0].length), 1)]
        sides = [
            [(*piece.part(0.0, side * width / 2, 0.0, 0.0)[:2], z) for piece, z, _ in joints]
            for side in (-1, 1)
        ]
        rng.choice({_truss: 2, _arch: 1.5, _stays: 1})(site, np.array(sides), distance, tag)


def _truss(site: Site, edges: Points, length: float, tag: int) -> None:
    """Girders on the (2, n, 3) edges of a deck, braced overhead if they are tall enough."""
    height, thickness = site.rng.uniform(2, 9), site.rng.uniform(0.2, 0.5)
    tops = (edges[:, 1:] + edges[:, :-1]) / 2 + np.array([0, 0, height])
    batches.chains(site, tops, thickness, tag, STEEL)
    for feet in (edges[:, 1:], edges[:, :-1]):
        batches.struts(site, feet, tops, thickness, tag, STEEL)
    if height > 5:
        batches.struts(site, tops[0], tops[1], thickness, tag, STEEL)


def _arch(site: Site, edges: Points, length: float, tag: int) -> None:
    ribs = edges.copy()
    ribs[..., 2] += (
        (1 - np.linspace(-1, 1, edges.shape[1]) ** 2) * min(length, 150) * site.rng.uniform(0.1, 0.22)
    )
    batches.chains(site, ribs, site.rng.uniform(0.4, 1.3), tag)
    batches.struts(site, edges, ribs, 0.1, tag, RAILING)


def _stays(site: Site, edges: Points, length: float, tag: int) -> None:
    feet = edges[:, site.rng.count(0, edges.shape[1] - 1), None]
    heads = feet + np.array([0, 0, min(length, 200) * site.rng.uniform(0.2, 0.35)])
    batches.struts(site, feet, heads, 0.6 + min(length, 200) / 100, tag)
    batches.struts(site, edges, np.broadcast_to(heads, edges.shape), 0.1, tag, RAILING)
