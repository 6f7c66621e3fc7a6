"""Equipment that looks like roofs, bridges or pylons, and is classed with fences. Metres."""

import numpy as np

from fractalgen.generator.objects import batches, towers
from fractalgen.generator.objects.site import FOOTING, RAILING, SOLID, Material, Site, SurveyClass
from fractalgen.generator.terrain.footprint import Footprint
from fractalgen.generator.terrain.land import Use

TABLE_WIDTH, TABLE_LENGTH, TABLE_TILT = (1.8, 6.5), (6.0, 24.0), (0.1, 0.65)
STEEL = Material(opacity=0.4, echo=0.8)


def solar_farm(site: Site, area: Footprint) -> None:
    """Rows of tilted panels that follow the ground, on open land."""
    rng, land = site.rng, site.land
    width, length, tilt = (rng.uniform(*span) for span in (TABLE_WIDTH, TABLE_LENGTH, TABLE_TILT))
    x, y = batches.grid(site, area, length + rng.uniform(0, 1), width * rng.uniform(1.4, 2.8))
    dx, dy = np.cos(area.yaw) * length / 2, np.sin(area.yaw) * length / 2
    free = np.max([land.values(land.use, x + k * dx, y + k * dy) for k in (-1, 0, 1)], axis=0) < Use.BUILT
    x, y = x[free], y[free]
    ahead, behind = land.levels(x + dx, y + dy), land.levels(x - dx, y - dy)
    top = (ahead + behind) / 2 + rng.uniform(0.5, 1.3) + tilt * width / 2
    glass = Material(opacity=1.0, echo=min(rng.uniform(0.4, 1.6), 1), reflectance=rng.uniform(0.03, 0.2))
    site.add_blocks(
        x=x, y=y, yaw=area.yaw, length=length, width=width, base=top - 0.06, top=top,
        rise_along=(ahead - behind) / length, rise_across=tilt, tag=site.tags(SurveyClass.FENCE, len(x)),
        **glass._asdict(),
    )  # fmt: skip
    land.claim(area, Use.GARDEN, rng.log_uniform(0.03, 0.5))


def conveyor(site: Site, area: Footprint) -> None:
    """An inclined belt or a level pipe rack, on trestles."""
    rng, tag = site.rng, site.tag(SurveyClass.FENCE)
    belt = area.somewhere(rng, area.length * rng.uniform(0.6, 1), rng.uniform(0.7, 2.2))
    rise = min(rng.uniform(0.1, 0.33), 20 / belt.length) * rng.chance(0.6)
    top = site.land.level(belt) + (rise * belt.length / 2 + 1 if rise else rng.uniform(1, 7))
    site.block(belt, top - 0.5, top, tag, rise=(rise, 0.0), material=SOLID if rise else STEEL)
    for along in np.arange(2 - belt.length / 2, belt.length / 2, 8.0).tolist():
        trestle = belt.part(along, 0.0, 0.2, belt.width)
        site.block(trestle, site.land.level(trestle) - FOOTING, top + rise * along, tag, material=RAILING)


def crane(site: Site, area: Footprint) -> None:
    """A tower crane."""
    rng, tag = site.rng, site.tag(SurveyClass.FENCE)
    place, height = area._replace(yaw=rng.angle()), rng.uniform(18, 55)
    level, jib = site.land.level(area), rng.uniform(25, 60)
    towers.framework(site, place, level, (-FOOTING, height + 4), (0.9, 0.9), tag, STEEL)
    top = level + height
    site.block(
        place.part(jib * 0.37, 0.0, jib * 1.26, 1.2), top - 1.4, top, tag, material=STEEL._replace(give=0.7)
    )
    site.block(place.part(-jib * 0.22, 0.0, 3.5, 1.6), top - 3, top, tag)


def jetty(site: Site, footprint: Footprint, water: float) -> None:
    """A narrow pontoon or landing stage, just above the water."""
    top = water + site.rng.uniform(0.3, 1.0)
    site.block(footprint, top - 0.3, top, site.tag(SurveyClass.FENCE))
