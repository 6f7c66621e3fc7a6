"""The units of a file's coordinates. Everything in memory is in metres."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.support.errors import FractalgenError

METRES_PER = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937}

_LONGITUDES, _LATITUDES = 360.0, 90.0
_WIDEST_SURVEY_DEGREES = 2.0
_TALLEST_SHAPE = 20.0  # nothing that is scanned in one unit is this many times as tall as it is wide
_FEWEST_SAMPLES, _MOST_SAMPLES = 10, 10_000


@dataclass(frozen=True, kw_only=True)
class Units:
    """Metres per unit of x and y, and of z."""

    horizontal: float = 1.0
    vertical: float = 1.0

    @classmethod
    def parse(cls, text: str | None) -> Self:
        """Read ``"us-ft"`` or ``"HORIZONTAL,VERTICAL"``. None means metres."""
        if text is None:
            return cls()
        names = [name.strip() for name in text.lower().split(",")]
        if len(names) > 2 or not all(name in METRES_PER for name in names):
            raise FractalgenError(
                f"cannot read the units {text!r}; give one of {', '.join(METRES_PER)}, "
                "or two as HORIZONTAL,VERTICAL"
            )
        return cls(horizontal=METRES_PER[names[0]], vertical=METRES_PER[names[-1]])

    @property
    def factors(self) -> NDArray[np.float64]:
        """(3,) what x, y and z are multiplied by to give metres."""
        return np.array([self.horizontal, self.horizontal, self.vertical])


def look_like_degrees(xyz: NDArray[np.float64]) -> bool:
    """Whether (n, 3) points can only be longitude, latitude and height, apart from a few outliers."""
    sample = xyz[:: max(1, len(xyz) // _MOST_SAMPLES)]
    sample = sample[np.isfinite(sample).all(axis=1)]
    if len(sample) < _FEWEST_SAMPLES:
        return False
    low, high = np.sort(sample, axis=0)[[len(sample) // 20, -1 - len(sample) // 20]]
    reach = np.maximum(np.abs(low), np.abs(high))[:2]
    width, height = (high - low)[:2].max(), high[2] - low[2]
    on_the_globe = reach.max() <= _LONGITUDES and reach.min() <= _LATITUDES
    return bool(on_the_globe and 0 < width < min(_WIDEST_SURVEY_DEGREES, height / _TALLEST_SHAPE))


def degrees_error(path: str | Path, xyz: NDArray[np.float64], *, declared: bool = False) -> FractalgenError:
    """The refusal of (n, 3) points in degrees, with the command that takes them to their UTM zone.

    Unless the file has ``declared`` its own, the command takes the datum to be WGS 84.
    """
    longitude, latitude = np.nanmedian(xyz[:, :2], axis=0)
    if abs(longitude) > _LONGITUDES or abs(latitude) > _LATITUDES:
        return FractalgenError(
            f"{path}: x and y should be degrees, but lie near {longitude:.0f}, {latitude:.0f}; "
            "give their real unit with --units"
        )
    zone = (32601 if latitude >= 0 else 32701) + int((longitude + 180) % 360 // 6)
    source = "" if declared else "--filters.reprojection.in_srs=EPSG:4326 "
    return FractalgenError(
        f"{path}: x and y are in degrees; reproject them with: pdal translate INPUT projected.laz "
        f"reprojection {source}--filters.reprojection.out_srs=EPSG:{zone} "
        "--writers.las.forward=dataformat_id,minor_version --writers.las.extra_dims=all"
    )
