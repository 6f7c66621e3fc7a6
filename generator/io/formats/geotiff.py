"""Elevation models as GeoTIFF, on a grid that all tiles in one CRS share."""

import math
import warnings
import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats.raster_crs import RasterCrs
from fractalgen.generator.io.scene import Box
from fractalgen.generator.support.errors import FractalgenError

NO_DATA = -9999.0
BLOCK = 256
"""The side of the squares in which a GeoTIFF is stored, in pixels."""

_CACHE_BYTES = 2**26
_MOST_DENSE_PIXELS = 2**28  # a larger raster stores no empty blocks, which a few readers need


class Pixels(NamedTuple):
    """A rectangle of pixels, whose edges count cells from the origin of the CRS."""

    west: int
    south: int
    east: int
    north: int

    @classmethod
    def over(cls, bounds: Box, cell: float, seams: Box | None = None) -> "Pixels":
        """Those that hold some points, up to those ``seams`` with other tiles that are not NaN.

        A pixel across a seam goes to the side that has its centre, so a very small tile may get none.
        """
        west, south, east, north = (round(edge / cell, 6) for edge in bounds)
        edges = [math.floor(west), math.floor(south), math.ceil(east), math.ceil(north)]
        edges[2:] = max(edges[2], edges[0] + 1), max(edges[3], edges[1] + 1)
        for side, seam in enumerate(seams or ()):
            edges[side] = edges[side] if math.isnan(seam) else round(seam / cell)
        return cls(*edges)

    @classmethod
    def around(cls, rectangles: Iterable["Pixels"]) -> "Pixels":
        west, south, east, north = zip(*rectangles, strict=True)
        return cls(min(west), min(south), max(east), max(north))

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and the columns."""
        return max(self.north - self.south, 0), max(self.east - self.west, 0)

    def within(self, other: "Pixels") -> "Pixels":
        return Pixels(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def slices(self, whole: "Pixels") -> tuple[slice, slice]:
        """Where these pixels lie in the array of a rectangle around them. Rows run from the north."""
        rows = slice(whole.north - self.north, whole.north - self.south)
        return rows, slice(self.west - whole.west, self.east - whole.west)

    def windows(self, side: int) -> Iterator["Pixels"]:
        """Its parts of at most a side, in rows from the north-west corner."""
        for north, west in product(range(self.north, self.south, -side), range(self.west, self.east, side)):
            yield Pixels(west, north - side, west + side, north).within(self)


def write_raster(
    path: Path,
    pixels: Pixels,
    cell: float,
    crs: RasterCrs,
    blocks: Iterable[tuple[Pixels, NDArray[np.float32]]],
) -> None:
    """Write a compressed GeoTIFF, and read it back, since GDAL does not report every write that fails.

    Args:
        blocks: Any of ``pixels.windows(BLOCK)``, each with its values. NaN and the rest become ``NO_DATA``.
    """
    import rasterio

    rows, columns = pixels.shape
    corner = rasterio.Affine(cell, 0, pixels.west * cell, 0, -cell, pixels.north * cell)
    content = {"width": columns, "height": rows, "count": 1, "dtype": "float32", "nodata": NO_DATA}
    storage: dict[str, Any] = {"compress": "deflate", "zlevel": 1, "predictor": 3, "bigtiff": "if_safer"}
    if max(rows, columns) > BLOCK:
        storage |= {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK}
        storage |= {"sparse_ok": rows * columns > _MOST_DENSE_PIXELS}
    problem, checksums = FractalgenError(f"cannot write {path} whole; check the free space"), []
    with (
        warnings.catch_warnings(),
        rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, GDAL_DISABLE_READDIR_ON_OPEN=True),
    ):
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        try:
            with rasterio.open(
                path.absolute(),
                "w",
                driver="GTiff",
                crs=_gdal_crs(crs.wkt),
                transform=corner,
                **content,
                **storage,
            ) as raster:
                raster.units = (crs.unit,)
                for block, values in blocks:
                    window = tuple((span.start, span.stop) for span in block.slices(pixels))
                    stored = np.where(np.isnan(values), np.float32(NO_DATA), values)
                    raster.write(stored, 1, window=window)
                    checksums.append((window, zlib.crc32(stored.data)))
            with rasterio.open(path.absolute(), driver="GTiff", GEOREF_SOURCES="NONE") as raster:
                if any(zlib.crc32(raster.read(1, window=window)) != crc for window, crc in checksums):
                    raise problem
                _require_blocks(raster, path.stat().st_size, problem)
        except (rasterio.errors.RasterioError, rasterio._err.CPLE_BaseError) as error:
            raise problem from error
        except UnicodeEncodeError as error:
            raise FractalgenError(f"GDAL cannot write {path}; give its folder a name in UTF-8") from error


def _require_blocks(raster: Any, size: int, problem: FractalgenError) -> None:
    """GDAL adds the empty blocks as it closes a file, so they are the first to be lost."""
    height, width = raster.block_shapes[0]
    if raster.width * raster.height <= _MOST_DENSE_PIXELS:
        for row, column in product(range(-(-raster.height // height)), range(-(-raster.width // width))):
            at, length = (
                raster.get_tag_item(f"BLOCK_{tag}_{column}_{row}", "TIFF", 1) for tag in ("OFFSET", "SIZE")
            )
            if at is None or int(at) + int(length) > size:
                raise problem


@lru_cache
def _gdal_crs(wkt: str) -> Any:
    import rasterio

    return rasterio.CRS.from_wkt(wkt) if wkt else None
