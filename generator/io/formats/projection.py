"""How far a map projection is from true scale at a place."""

import math
from functools import lru_cache
from itertools import product

import numpy as np

_SCALE_STEP = 1.02  # scales are rounded to its powers, so that adjacent tiles share a frame
MOST_STRETCH = 1.1  # of one direction against another


class Projection:
    """A map projection. A place is a longitude and a latitude."""

    def __init__(self, wkt: str) -> None:
        import pyproj

        crs = pyproj.CRS(wkt)
        self._project, self._ellipsoid = pyproj.Proj(crs), pyproj.Geod(ellps="WGS84")
        self._unit = crs.axis_info[0].unit_conversion_factor
        west, south, east, north = crs.area_of_use.bounds if crs.area_of_use else (-180, -90, 180, 90)
        self.west, self.south, self.east, self.north = west, south, east + 360 * (east < west), north

    def place(self, x: float, y: float) -> tuple[float, float]:
        """Where the map's metres lie."""
        return self._project(x / self._unit, y / self._unit, inverse=True)

    def covers(self, longitude: float, latitude: float, margin: float = 5.0) -> bool:
        """Whether a place is within ``margin`` degrees of the area that the projection is meant for."""
        width, inside = self.east - self.west, self.south - margin <= latitude <= self.north + margin
        return inside and (longitude - self.west + margin) % 360 <= width + 2 * margin

    def distortion(self, longitude: float, latitude: float) -> tuple[float, float]:
        """``Crs.scale`` and ``Crs.stretch`` at a place, from a metre's step north and one east."""
        ends = [self._ellipsoid.fwd(longitude, latitude, azimuth, 1.0)[:2] for azimuth in (0, 90)]
        origin, *steps = (np.array(self._project(*place)) for place in [(longitude, latitude), *ends])
        if not (np.isfinite([origin, *steps]).all() and np.linalg.det(steps - origin)):
            return 1.0, 1.0
        most, least = np.linalg.svd((steps - origin) * self._unit, compute_uv=False)
        return _SCALE_STEP ** round(math.log(most * least, _SCALE_STEP) / -2), float(most / least)


projection_of = lru_cache(Projection)


def distorts(wkt: str) -> bool:
    """Whether a projection needs its scale corrected, or is stretched, anywhere in its area of use."""
    from pyproj.exceptions import ProjError

    try:
        projection = projection_of(wkt)
    except ProjError:  # PROJ can describe more projections than it can compute
        return False
    longitudes = np.linspace(projection.west, projection.east, 5)
    places = product(longitudes, np.linspace(projection.south, projection.north, 5))
    found = (projection.distortion(*place) for place in places)
    return any(scale != 1 or stretch > MOST_STRETCH for scale, stretch in found)
