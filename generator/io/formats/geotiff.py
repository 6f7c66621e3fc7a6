"""Terrain models as GeoTIFF, on a grid that all tiles in one CRS share."""

import math
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats.las.crs import GeoKeys
from fractalgen.generator.io.scene import Box
from fractalgen.generator.io.units import Units
from fractalgen.generator.support.errors import FractalgenError

NO_DATA = -9999.0
MOST_PIXELS = 2**31

Window = tuple[tuple[int, int], tuple[int, int]]
"""A range of rows from the north, and one of columns."""

_WINDOW_SIDE = 1024
_CACHE_BYTES = 2**27
_ASCII, _SHORT, _DOUBLE = 2, 3, 12  # TIFF's types


@dataclass(frozen=True, kw_only=True)
class Grid:
    """Pixels of ``cell`` file units, whose edges are multiples of it: ``west`` and ``north`` count cells."""

    west: int
    north: int
    columns: int
    rows: int
    cell: float
    units: Units

    @classmethod
    def over(cls, bounds: Box, cell: float, units: Units, name: str | Path) -> "Grid":
        """The pixels that hold the points of a file, from their bounds in metres."""
        edges = [edge / units.horizontal / cell for edge in bounds]
        if not (edges[2] - edges[0] + 1) * (edges[3] - edges[1] + 1) <= MOST_PIXELS:
            raise FractalgenError(
                f"{name}: cells of {cell:g} give a terrain model of over {MOST_PIXELS:,} pixels; raise --dtm"
            )
        west, south, east, north = (math.floor(round(edge, 6)) for edge in edges)
        columns, rows = east - west + 1, north - south + 1
        return cls(west=west, north=north + 1, columns=columns, rows=rows, cell=cell, units=units)


class RasterWriter:
    """An open GeoTIFF. It takes metres, and stores values in the point file's units."""

    def __init__(self, grid: Grid, dataset: Any) -> None:
        self._grid, self._dataset = grid, dataset

    def windows(self, box: Box) -> Iterator[tuple[Window, NDArray[np.float64]]]:
        """The pixels whose centres lie in a box, in windows of bounded size, each with its (n, 2) centres."""
        grid = self._grid
        step = grid.cell * grid.units.horizontal
        west, south, east, north = (math.ceil(edge / step - 0.5) for edge in box)
        rows = _spans(max(0, grid.north - north), min(grid.rows, grid.north - south))
        columns = _spans(max(0, west - grid.west), min(grid.columns, east - grid.west))
        for window in product(rows, columns):
            x, y = grid.west + np.arange(*window[1]) + 0.5, grid.north - np.arange(*window[0]) - 0.5
            yield window, np.stack(np.meshgrid(x * step, y * step), axis=-1).reshape(-1, 2)

    def write(self, window: Window, heights: NDArray[np.float64]) -> None:
        """Store a window's (n,) heights, NaN where there is none."""
        values = np.nan_to_num(heights / self._grid.units.vertical, nan=NO_DATA).astype(np.float32)
        self._dataset.write(values.reshape(window[0][1] - window[0][0], -1), 1, window=window)


@contextmanager
def new_raster(path: Path, grid: Grid, crs: str | GeoKeys | None) -> Iterator[RasterWriter]:
    """Create a compressed GeoTIFF. Pixels that are never written hold ``NO_DATA``."""
    import rasterio

    corner = rasterio.Affine(grid.cell, 0, grid.west * grid.cell, 0, -grid.cell, grid.north * grid.cell)
    with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, GTIFF_REPORT_COMPD_CS=True):
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        if isinstance(crs, GeoKeys):
            with rasterio.MemoryFile(_tiff_with(crs)) as memory, memory.open() as keyed:
                crs = keyed.crs
        shape = {"width": grid.columns, "height": grid.rows, "count": 1, "dtype": "float32"}
        storage = {"tiled": True, "compress": "deflate", "predictor": 3, "bigtiff": "if_safer"}
        with rasterio.open(
            path, "w", driver="GTiff", crs=crs, transform=corner, nodata=NO_DATA, **shape, **storage
        ) as dataset:
            yield RasterWriter(grid, dataset)


def _spans(start: int, stop: int) -> list[tuple[int, int]]:
    return [(at, min(at + _WINDOW_SIDE, stop)) for at in range(start, stop, _WINDOW_SIDE)]


def _tiff_with(keys: GeoKeys) -> bytes:
    """A TIFF of one pixel with these keys, from which GDAL reads even a user's own projection."""
    entries = np.frombuffer(keys.directory, "<u2", len(keys.directory) // 8 * 4).reshape(-1, 4)[1:]
    entries = entries[entries[:, 0] > 0]  # some writers pad the directory with zeros
    directory = np.array([(1, 1, 0, len(entries)), *entries], "<u2").tobytes()
    image = {256: 1, 257: 1, 258: 8, 262: 1, 273: 1, 279: 1}  # size, depth, grey, and where its byte is
    arrays = {
        34735: (_SHORT, 2, directory),
        34736: (_DOUBLE, 8, keys.doubles.ljust(8, b"\0")),
        34737: (_ASCII, 1, keys.texts.rstrip(b"\0").replace(b"\0", b"|").ljust(8, b"|") + b"\0"),
    }
    tags = [struct.pack("<2H2I", tag, _SHORT, 1, value) for tag, value in image.items()]
    place = 8 + 2 + 12 * (len(image) + len(arrays)) + 4
    for tag, (kind, size, data) in arrays.items():
        tags.append(struct.pack("<2H2I", tag, kind, len(data) // size, place))
        place += len(data)
    head = struct.pack("<2sHIH", b"II", 42, 8, len(tags))
    return b"".join([head, *tags, bytes(4), *(data for _, _, data in arrays.values())])
