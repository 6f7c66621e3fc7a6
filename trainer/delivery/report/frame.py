"""Rasters over a file's cells, and what they say about its coverage."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Box

_VOID_SPACINGS = 4.0
"""The USGS Lidar Base Specification's void: a square of this many pulse spacings with no first return."""
_MOST_PIXELS, _PICTURE_PIXELS = 2048, 1024  # on the longer side


@dataclass(frozen=True, kw_only=True)
class Frame:
    """Square pixels over a box, in metres. Its rasters have rows from the south."""

    box: Box
    pixel: float

    @property
    def shape(self) -> tuple[int, int]:
        west, south, east, north = self.box
        return round((north - south) / self.pixel), round((east - west) / self.pixel)

    def index(self, xy: NDArray[np.float64]) -> NDArray[np.intp]:
        """The place in a flattened raster of each of (n, 2 or more) points, or that of the nearest edge."""
        rows, columns = self.shape
        column = ((xy[:, 0] - self.box.west) / self.pixel).clip(0, columns - 1).astype(np.intp)
        return ((xy[:, 1] - self.box.south) / self.pixel).clip(0, rows - 1).astype(np.intp) * columns + column

    def centres(self, index: NDArray[np.integer]) -> NDArray[np.float64]:
        """(n, 2) x and y of places in a flattened raster."""
        rows, columns = np.divmod(index, self.shape[1])
        return np.column_stack([columns + 0.5, rows + 0.5]) * self.pixel + np.array(self.box[:2])

    def total(self, index: NDArray[np.intp], values: NDArray) -> NDArray:
        return np.bincount(index, values, math.prod(self.shape)).reshape(self.shape)

    def resampled(self, raster: NDArray, other: "Frame") -> NDArray:
        """A raster of this frame at the pixels of another over the same box."""
        rows, columns = (
            ((np.arange(n) + 0.5) * other.pixel / self.pixel).astype(np.intp) for n in other.shape
        )
        return raster.take(rows, axis=0).take(columns, axis=1)


@dataclass(frozen=True, kw_only=True, eq=False)
class Coverage:
    """Where a file has points, in pixels of the size of the smallest void.

    Attributes:
        picture: A frame over the same box, with the pixels of the file's pictures.
        index: The pixel of each cell.
        pulses: The number of first returns in each pixel.
        footprint: The pixels that hold points, or lie between some along a row or a column.
        rim: The footprint's outermost pixels, and all that lie outside it.
        area: Square metres of the footprint. The pixels at its edge count by the pulses that they hold.
    """

    frame: Frame
    picture: Frame
    index: NDArray[np.intp]
    pulses: NDArray[np.float64]
    occupied: NDArray[np.bool_]
    footprint: NDArray[np.bool_]
    rim: NDArray[np.bool_]
    area: float

    @classmethod
    def of(cls, cells: NDArray[np.void], centres: NDArray[np.float64], side: float, density: float) -> Self:
        """From one or more cells, their (n, 2) centres and their side, and pulses per square metre."""
        from scipy import ndimage

        low, high = (np.array([of(axis) for axis in centres.T]) for of in (np.min, np.max))

        def doubled(least: float) -> float:
            return side * 2 ** max(0, math.ceil(math.log2(least / side)))

        width = (high - low).max() + side
        pixel = doubled(max(_VOID_SPACINGS / math.sqrt(density), width / _MOST_PIXELS))
        fine = doubled(width / _PICTURE_PIXELS)
        step = max(pixel, fine)
        box = Box(*(np.append(np.floor(low / step), np.ceil(high / step)) * step).tolist())
        frame = Frame(box=box, pixel=pixel)
        index = frame.index(centres)
        occupied, pulses = frame.total(index, cells["points"]) > 0, frame.total(index, cells["pulses"])
        footprint = _between(occupied) | _between(occupied.T).T
        footprint = ndimage.binary_opening(footprint, np.ones((5, 5))) | occupied  # no lines to stray points
        rim = ~ndimage.binary_erosion(footprint, np.ones((3, 3)))
        edge, whole = rim & footprint, pulses[occupied & ~rim]
        filled = min(edge.sum(), pulses[edge].sum() / whole.mean()) if whole.any() else edge.sum()
        return cls(
            frame=frame,
            picture=replace(frame, pixel=fine),
            index=index,
            pulses=pulses,
            occupied=occupied,
            footprint=footprint,
            rim=rim,
            area=float((~rim).sum() + filled) * pixel**2,
        )

    @property
    def voids(self) -> NDArray[np.bool_]:
        """Pixels with no first return. Those at the edge do not count, since the survey ends within them."""
        return ~self.rim & (self.pulses == 0)

    def total(self, values: NDArray) -> NDArray[np.float64]:
        """The sum in each pixel of a value of each cell."""
        return self.frame.total(self.index, values)


def _between(occupied: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.logical_or.accumulate(occupied) & np.logical_or.accumulate(occupied[::-1])[::-1]
