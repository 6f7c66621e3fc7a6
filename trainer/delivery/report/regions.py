"""Places that are found as regions of a raster: gaps in the ground, low buildings and low confidence."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from fractalgen.generator.io.classes import BUILDING, OWN_CODES, WATER
from fractalgen.trainer.delivery.report.frame import Coverage, Frame
from fractalgen.trainer.delivery.report.places import Place, merged

LOW_CONFIDENCE = 0.7
"""A point whose class has a lower probability is uncertain."""

_BRIDGE = 17
_GAP_RADIUS, _GAP_PIXELS = 12.0, 3  # a gap holds a circle of this many metres, and of this many pixels
_LEVEL, _LOW_BUILDING_AREA = 0.5, 25.0
_UNSURE_WINDOW, _UNSURE_SHARE, _UNSURE_AREA = 6.0, 0.4, 100.0
_TOUCHING = np.ones((3, 3))


def regions(cells: NDArray[np.void], coverage: Coverage, tops: NDArray, terrain: NDArray) -> list[Place]:
    """``tops`` is the highest cell in each pixel of the picture, or -1, and ``terrain`` the ground there."""
    frame, codes = coverage.frame, cells["top_code"]
    heights = coverage.total(cells["bottom"]) / np.maximum(coverage.total(np.ones(len(cells))), 1)

    explained = (cells["ground"] > 0) | np.isin(codes, (BUILDING, WATER, _BRIDGE))
    explained |= cells["bottom_code"] >= OWN_CODES  # such as a vendor's synthetic points on water
    bare = np.pad(coverage.occupied & (coverage.total(explained) == 0), 1)
    reach = ndimage.distance_transform_edt(bare)[1:-1, 1:-1] * frame.pixel
    least = max(_GAP_RADIUS, _GAP_PIXELS * frame.pixel)
    places = []
    if reach.max() >= least:
        wide = reach >= least
        gaps = bare[1:-1, 1:-1] & (ndimage.distance_transform_edt(~wide) * frame.pixel <= least)
        places += _places("gap", frame, gaps, 2 * reach, heights, 0.0)

    top = np.append(cells["top"], np.nan)[tops]
    low = (np.append(codes, 0)[tops] == BUILDING) & (np.abs(top - terrain) < _LEVEL)
    if low.any():  # the opening removes lines of points at the foot of a wall
        low = ndimage.binary_opening(low, np.ones((2, 2)))
        places += _places("low_building", coverage.picture, low, np.ones(low.shape), top, _LOW_BUILDING_AREA)

    if cells["unsure"].any():
        window = 2 * int(_UNSURE_WINDOW / frame.pixel / 2) + 1
        unsure, rated = (
            ndimage.uniform_filter(coverage.total(cells[n]), window) for n in ("unsure", "rated")
        )
        share = np.minimum(unsure / np.maximum(rated, 1), 1)
        doubtful = coverage.occupied & (share >= _UNSURE_SHARE)
        places += _places("low_confidence", frame, doubtful, share, heights, _UNSURE_AREA)
    return places


def _places(kind: str, frame: Frame, mask: NDArray, sizes: NDArray, z: NDArray, least: float) -> list[Place]:
    """A place for each region of at least ``least`` square metres, at the pixel that lies deepest in it."""
    labels = ndimage.label(mask, _TOUCHING)[0]
    areas = np.bincount(labels.ravel()) * frame.pixel**2
    pixels = np.flatnonzero(mask & (areas >= least)[labels])
    if not len(pixels):
        return []
    depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    pixels = pixels[np.argsort(-depth.take(pixels), kind="stable")]
    chosen, first = np.unique(labels.take(pixels), return_index=True)
    pixels = pixels[first]
    return merged(
        kind, np.column_stack([frame.centres(pixels), z.take(pixels)]), sizes.take(pixels), areas[chosen]
    )
