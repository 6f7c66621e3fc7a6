"""Earthworks on a lot: pads, terraces, steps and ramps. They are all ground. Metres."""

from fractalgen.generator.objects.site import Site
from fractalgen.generator.terrain.footprint import Footprint
from fractalgen.generator.terrain.land import WALL, Use

RETAINING_WALL_CHANCE = 0.6


def pad(site: Site, footprint: Footprint, lift: float = 0.0) -> float:
    """Cut and fill a level pad, held by banks or walls, and return its height."""
    rng = site.rng
    height = site.land.level(footprint) + lift
    bank = WALL if rng.chance(RETAINING_WALL_CHANCE) else rng.uniform(0.6, 1.6)
    site.land.grade(footprint, height, bank=bank, over=Use.FIELD)
    return height


def terrace(site: Site, footprint: Footprint) -> None:
    """Level a footprint in strips across its slope."""
    _, along, across = site.land.plane(footprint)
    footprint = footprint.turned() if abs(along) > abs(across) else footprint
    width = footprint.width / max(round(footprint.width / site.rng.uniform(5, 18)), 1)
    strips = [(strip, site.land.level(strip)) for strip in footprint.rows(width, width)]
    bank = WALL if site.rng.chance(RETAINING_WALL_CHANCE) else site.rng.uniform(1.2, 3)
    for strip, height in strips:
        site.land.grade(strip, height, bank=bank, over=Use.FIELD)


def steps(site: Site, footprint: Footprint, height: float) -> None:
    """A raised or sunken floor, with a flight of steps to its front."""
    ground, count = site.land.level(footprint), max(round(abs(height) / 0.25), 1)
    for step in range(1, count):
        tread = footprint.side(0, 0.4, 0.4 * (count - step - 0.5))._replace(length=footprint.length / 2)
        site.land.grade(tread, ground + height * step / count, bank=WALL, over=Use.GARDEN)
    site.land.grade(footprint, ground + height, bank=WALL, over=Use.GARDEN)


def ramp(site: Site, footprint: Footprint) -> None:
    """A walled ramp down to a cellar or up to a loading dock, which ends in a drop."""
    rng = site.rng
    footprint = footprint.somewhere(rng, min(rng.uniform(15, 50), footprint.length), footprint.width)
    climb = rng.sign() * footprint.length * rng.uniform(0.05, 0.15)
    rise = (rng.sign() * climb / footprint.length, 0.0)
    site.land.grade(footprint, site.land.level(footprint) + climb / 2, rise, bank=WALL, over=Use.GARDEN)
