"""Bridge decks, on piers and between parapets. Metres."""

from fractalgen.generator.objects import vehicles
from fractalgen.generator.objects.site import RAILING, SOLID, Site, SurveyClass
from fractalgen.generator.terrain.footprint import Stretch

DECK_DEPTH = (0.5, 1.5)
PARAPETS = {RAILING: 0.6, SOLID: 0.4}
PARAPET_HEIGHT = 1.05
PIECES_A_SPAN = 10
PIER_DEPTH = 60.0
CAR_CHANCE = 0.1
NARROWEST_ROAD = 4.5


def bridge(site: Site, pieces: list[Stretch]) -> None:
    rng, tag = site.rng, site.tag(SurveyClass.BRIDGE)
    depth, parapet = rng.uniform(*DECK_DEPTH), rng.choice(PARAPETS)
    for index, (deck, level, rise) in enumerate(pieces, 1):
        site.block(deck, level - depth, level, tag, rise=(rise, 0.0))
        for side in (0, 2):
            site.block(deck.side(side, 0.25, -0.15), level, level + PARAPET_HEIGHT, tag, material=parapet)
        if index % PIECES_A_SPAN == 0:
            site.block(
                deck._replace(length=1.2, width=deck.width * 0.7), level - PIER_DEPTH, level - depth, tag
            )
        if index % 3 == 0 and deck.width > NARROWEST_ROAD and rng.chance(CAR_CHANCE):
            vehicles.car(site, deck.part(0.0, rng.around(deck.width / 4), 1.0, 1.0), (level, rise, 0.0))
