"""The rasters of a group of files, drawn from each block of its terrain."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import VEGETATION, ClassMap
from fractalgen.generator.io.formats.geotiff import Pixels, write_raster
from fractalgen.generator.io.formats.raster_crs import RasterCrs
from fractalgen.generator.io.scene import Box
from fractalgen.generator.io.units import Units
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.delivery import canopy
from fractalgen.trainer.delivery.canvas import Canvas
from fractalgen.trainer.inference.class_mapping import usual_codes
from fractalgen.trainer.inference.neighbours import Survey
from fractalgen.trainer.inference.output_codes import OutputCodes
from fractalgen.trainer.inference.terrain import TerrainBlock
from fractalgen.trainer.inference.tile import Extent

MOST_PIXELS, MOST_SPANNED_PIXELS = 2**31, 2**36
"""Of one raster: over its points, and with the empty ground between them."""

_WINDOW_SIDE = 1536  # pixels that are computed at once


class Raster(NamedTuple):
    """A GeoTIFF in the output folder. ``cell`` is in the point file's horizontal unit."""

    name: str
    pixels: Pixels
    cell: float
    crs: RasterCrs


def require_fit(extent: Extent, cells: Mapping[str, float], units: Units) -> None:
    """Refuse cells so small that a raster would take hours, or not fit."""
    west, south, east, north = extent.bounds
    for product, cell in cells.items():
        step = cell * units.horizontal
        spanned = ((east - west) / step + 1) * ((north - south) / step + 1)
        if min(spanned, extent.area / step / step) > MOST_PIXELS or spanned > MOST_SPANNED_PIXELS:
            raise FractalgenError(
                f"cells of {cell:g} give a raster of {spanned:.2g} pixels; raise --{product}"
            )


def point_kinds(classes: ClassMap, output_codes: OutputCodes) -> NDArray[np.uint8]:
    """Each code's kind in ``canopy``, for points that the terrain stage does not mark as vegetation.

    With a model that has no class of vegetation, what is unclassified counts as it.
    """
    low, unclassified, high = output_codes.outliers
    names = [name for name, codes in usual_codes(classes).items() if set(codes) <= set(VEGETATION)]
    plants = {code for name in names for code in output_codes.written[name]} & set(VEGETATION)
    kinds = np.full(2**16, canopy.SOLID, np.uint8)
    kinds[list(plants) if names else [unclassified]] = canopy.PLANT
    kinds[[code for code in VEGETATION if code in output_codes.kept]] = canopy.PLANT
    kinds[list({low, high} - {unclassified})] = canopy.NOISE
    kinds[output_codes.ground] = canopy.SOLID
    return kinds


class GroupRasters:
    """Takes the terrain of a group of files, and then writes each file's part.

    Args:
        wanted: The product, the side of a pixel in metres and the pixels of each raster that will be written.
        kinds: For each class code, its kind of point in ``canopy``.
    """

    def __init__(
        self,
        wanted: Iterable[tuple[str, float, Pixels]],
        survey: Survey,
        kinds: NDArray[np.uint8],
        folder: Path,
    ) -> None:
        self._survey, self._kinds = survey, kinds
        self._canvases: dict[float, dict[str, Canvas]] = defaultdict(dict)
        self._pixels: dict[float, Pixels] = {}
        for index, (product, step, pixels) in enumerate(wanted):
            self._pixels[step] = Pixels.around([pixels, self._pixels.get(step, pixels)])
            if product not in self._canvases[step]:
                self._canvases[step][product] = Canvas(folder / str(index))

    def add(self, block: TerrainBlock) -> None:
        box = Box(*(block.box + np.tile(self._survey.origin[:2], 2)))
        for step, canvases in self._canvases.items():
            centred = Pixels(*(math.ceil(edge / step - 0.5) for edge in box))
            for window in centred.within(self._pixels[step]).windows(_WINDOW_SIDE):
                for product, values in self._products(block, window, step).items():
                    if product in canvases:
                        canvases[product].write(window, values)

    def write(self, product: str, raster: Raster, units: Units, path: Path) -> None:
        blocks = self._canvases[raster.cell * units.horizontal][product].blocks(raster.pixels)
        unit = np.float32(units.vertical if product == "chm" else units.factors[2])  # negative for depths
        in_units = ((window, metres / unit) for window, metres in blocks)
        write_raster(path, raster.pixels, raster.cell, raster.crs, in_units)

    def _products(self, block: TerrainBlock, window: Pixels, step: float) -> dict[str, NDArray[np.float32]]:
        """Metres, with NaN outside the survey."""
        origin, centres = self._survey.origin, np.empty((*window.shape, 2))
        centres[..., 0] = (np.arange(window.west, window.east) + 0.5) * step - origin[0]
        centres[..., 1] = (np.arange(window.north, window.south, -1)[:, None] - 0.5) * step - origin[1]
        covered = block.surface.covers(centres.reshape(-1, 2)).reshape(window.shape)
        if not covered.any():
            return {}
        ground = block.surface.at(centres.reshape(-1, 2)).reshape(window.shape)
        products = {"dtm": ground + origin[2]}
        if self._canvases[step].keys() - {"dtm"}:
            parts = (
                (points, np.where(plants, np.uint8(canopy.PLANT), self._kinds.take(codes)))
                for points, codes, plants in block.points()
            )
            top, plants = canopy.highest(parts, block.surface.at, window, step, origin, self._survey.density)
            products |= {
                "dsm": np.fmax(top, ground) + origin[2],
                "chm": np.where(np.isnan(ground), np.nan, plants),
            }
        return {
            name: np.where(covered, values, np.nan).astype(np.float32) for name, values in products.items()
        }
