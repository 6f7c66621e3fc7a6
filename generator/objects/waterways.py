"""Which waters a landscape has, and the boats on them. Metres."""

from fractalgen.generator.objects import equipment, vehicles
from fractalgen.generator.objects.site import Site
from fractalgen.generator.terrain import water
from fractalgen.generator.terrain.footprint import QUARTER_TURN, Footprint, Route
from fractalgen.generator.terrain.land import WALL

RIVER_WIDTH = (2.0, 120.0)
HARBOUR_WIDTH = (25.0, 400.0)


def lake(site: Site, course: Footprint) -> None:
    water.flood(site.land, site.rng)


def ponds(site: Site, course: Footprint) -> None:
    for _ in range(site.rng.count(1, 3)):
        water.pond(site.land, site.rng)


def marsh(site: Site, course: Footprint) -> None:
    water.marsh(site.land, site.rng)


def basins(site: Site, course: Footprint) -> None:
    side = min(site.land.width, 400) * site.rng.uniform(0.4, 1.2)
    water.basins(site.land, site.rng, course._replace(length=side + 20, width=side * 0.7 + 20))


def river(site: Site, course: Footprint) -> None:
    width = _width(site, RIVER_WIDTH, 0.6)
    depth = site.rng.log_uniform(0.3, 3 + width / 4)
    water.river(site.land, site.rng, course._replace(width=width), depth)


def ravine(site: Site, course: Footprint) -> None:
    """A dry river bed or a gorge."""
    width, depth = _width(site, (1.5, 30), 0.3), site.rng.log_uniform(1.5, 3 + min(site.land.width / 8, 35))
    water.river(site.land, site.rng, course._replace(width=width), depth, wet=False)


def canal(site: Site, course: Footprint) -> None:
    rng = site.rng
    route = Route.winding(rng, course._replace(width=_width(site, (3, 60), 0.6)), rng.uniform(0, 0.4))
    level = water.channel(site.land, rng, route, WALL if rng.chance(0.4) else rng.log_uniform(0.3, 1.5))
    if route.width > 12 and rng.chance(0.4):
        moor(site, route, level)


def harbour(site: Site, course: Footprint) -> None:
    """Wide water beside a straight quay or a dike, with jetties and boats."""
    rng = site.rng
    width = max(_width(site, HARBOUR_WIDTH, 1.5), site.land.width / 3)
    dock = course.part(0.0, width / 2 * (1 if course.y * course.x > 0 else -1), course.length, width)
    route = Route.winding(rng, dock, 0.0, step=dock.length / 2)
    level = water.channel(site.land, rng, route, WALL if rng.chance(0.6) else rng.uniform(0.25, 0.8))
    if rng.chance(0.5):
        moor(site, Route.winding(rng, dock, 0.0), level)
    reach = min(rng.uniform(8, 50), width / 3)
    for berth in dock.pieces(rng.uniform(20, 60)) if rng.chance(0.4) else ():
        across = rng.sign() * (width - reach) / 2
        equipment.jetty(site, berth.part(0.0, across, reach, rng.uniform(1, 2.5), QUARTER_TURN), level)


def moor(site: Site, route: Route, level: float) -> None:
    """Boats along both sides of a waterway."""
    rng, share = site.rng, site.rng.uniform(0, 0.6)
    for leg in route.legs:
        for side in (-1, 1):
            if site.land.covers(leg) and rng.chance(share):
                length = rng.log_uniform(4, max(min(route.width / 2, 70), 20))
                width = min(1.2 + length / 6, route.width / 3)
                vehicles.boat(site, leg.part(0.0, side * (route.width - width - 1) / 2, length, width), level)


def _width(site: Site, limits: tuple[float, float], share: float) -> float:
    """A width between the limits, which is more in a wide tile but at most this share of it."""
    least = max(limits[0], site.land.width / 60)
    return site.rng.log_uniform(least, max(min(limits[1], share * site.land.width), least))
