"""What hangs on a building's walls, and makes them look like foliage from above. Metres."""

from fractalgen.generator.objects.roofs import SLAB
from fractalgen.generator.objects.site import RAILING, SOLID, Material, Site
from fractalgen.generator.terrain.footprint import Footprint

TRIM_CHANCE = 0.6
TRIM_DEPTH = (0.08, 0.4)
BALCONY_DEPTH = (0.8, 2.2)
BAY_DEPTH = (0.5, 1.5)
AWNING_DEPTH = (1.0, 3.0)


def trim(site: Site, footprint: Footprint, floor: float, eave: float, tag: int) -> None:
    """Sills, shutters, pipes and cornices, as a skin that scatters returns down the walls."""
    rng = site.rng
    if site.shows(0.25) and eave > floor + 2.5 and rng.chance(TRIM_CHANCE):
        skin = Material(opacity=rng.uniform(0.2, 0.7), echo=0.9, give=(eave - floor) * rng.uniform(0.3, 1))
        site.block(footprint.grown(rng.uniform(*TRIM_DEPTH)), floor + 0.8, eave - SLAB, tag, material=skin)


def bay_window(site: Site, wall: Footprint, base: float, top: float, tag: int) -> None:
    depth = site.rng.uniform(*BAY_DEPTH)
    bay = wall.somewhere(site.rng, min(site.rng.uniform(2, 4), wall.length), 0.0)
    site.block(bay._replace(width=2 * depth), base, top, tag, rounded=site.rng.chance(0.3))


def awning(site: Site, wall: Footprint, top: float, tag: int) -> None:
    depth = site.rng.uniform(*AWNING_DEPTH)
    sheet = wall.part(0.0, -depth / 2, wall.length * site.rng.uniform(0.3, 1), depth)
    site.block(sheet, top - 0.1, top, tag, rise=(0.0, site.rng.uniform(0, 0.4)))


def balconies(site: Site, wall: Footprint, floor: float, storey: float, storeys: int, tag: int) -> None:
    """Stacks of balconies on the front of a wall."""
    rng = site.rng
    depth, share = rng.uniform(*BALCONY_DEPTH), rng.uniform(0.35, 1)
    if not site.shows(depth):
        return
    clutter = site.shows(0.1) and rng.chance(0.5)
    parapet = rng.choice({RAILING: 0.6, SOLID: 0.4})
    for bay in wall.pieces(max(rng.uniform(5, 14), wall.length / 5)):
        deck = bay.part(0.0, -depth / 2, bay.length * share, depth)
        rail = deck.side(0, 0.08)
        for level in range(1, storeys):
            height = floor + level * storey
            site.block(deck, height - SLAB, height, tag)
            site.block(rail, height, height + 1, tag, material=parapet)
            if clutter:
                site.block(deck.somewhere(rng, 1.0, 0.6), height, height + rng.uniform(0.4, 1.8), tag)
